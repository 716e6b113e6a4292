import contextlib
import glob
import os
import signal
import subprocess
import uuid

import pytest

from dryrig.sandbox import copies, launcher_main, supervisor_main
from support.sandbox import PYTHON, both_ways, eventually, processes_named, shell, write

pytestmark = pytest.mark.needs("setsid")

# A plain child, a daemon that ignores SIGTERM, and one that forks twice. Each holds no stream of the hook's.
CHILDREN = """exec >/dev/null 2>&1 </dev/null
sleep $TOKEN &
setsid sh -c "trap '' TERM HUP; exec sleep $TOKEN" &
(setsid sh -c "sleep $TOKEN &" &)
"""
RUNNER = """
import sys
from dryrig import RunError, run_hook
from dryrig.sandbox import supervisor_main
script, token, sandboxed, timeout, supervisor_main.__file__ = sys.argv[1:]
try:
    run_hook(script, "Stop", env={"TOKEN": token}, files={"seed": ""}, trusted=not sandboxed, timeout=float(timeout))
except (RunError, KeyboardInterrupt) as error:
    print(type(error).__name__, flush=True)
else:
    print("exit", flush=True)
sys.stdin.read()
"""
AS_MACOS = f"""
import runpy, socket, subprocess, shutil, sys
sys.platform = "darwin"
runpy.run_path({supervisor_main.__file__!r}, run_name="__main__")
"""
ENDINGS = {"exit": "exit", "timeout": "RunError", "ctrl-c": "KeyboardInterrupt", "sigkill": None}


@pytest.fixture
def token():
    """A number of seconds that no other `sleep` has."""
    seconds = f"100.{uuid.uuid4().int % 10**15}"
    yield seconds
    for pid in processes_named(seconds):
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)


def end_a_run(ending, token, temp, *, sandboxed, supervisor=supervisor_main.__file__):
    script = CHILDREN + "until [ -e go ]; do sleep 0.01; done"
    argv = [PYTHON, "-c", RUNNER, script, token, "yes" * sandboxed, "3" if ending == "timeout" else "20", supervisor]
    with subprocess.Popen(
        argv,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        # A suite that runs in the background would hand down an ignored Ctrl-C.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as runner:
        eventually(lambda: len(processes_named(token)) == 3)
        if ending == "exit":
            write(next(temp.glob("*/**/project")) / "go")
        elif ending != "timeout":
            runner.send_signal(signal.SIGINT if ending == "ctrl-c" else signal.SIGKILL)
        if ending == "sigkill":
            eventually(lambda: not list(temp.iterdir()))
        else:
            # The runner stays alive, so this is the run's own clean-up and not that of the exit.
            assert runner.stdout.readline().strip() == ENDINGS[ending]
            assert not list(temp.iterdir())
        return processes_named(token)


@both_ways
@pytest.mark.parametrize("ending", ENDINGS)
def test_no_process_and_no_folder_survives(sandboxed, ending, token, temp):
    assert end_a_run(ending, token, temp, sandboxed=sandboxed) == []


def test_these_daemons_do_survive_the_usual_clean_up(token):
    with subprocess.Popen(["sh", "-c", CHILDREN + "wait"], env={**os.environ, "TOKEN": token}, process_group=0) as hook:
        eventually(lambda: len(processes_named(token)) == 3)
        os.killpg(hook.pid, signal.SIGKILL)
    eventually(lambda: len(processes_named(token)) == 2)


@pytest.mark.needs("ps")
@pytest.mark.parametrize("ending", ["exit", "sigkill"])
def test_daemons_are_found_without_a_subreaper_as_on_macos(ending, token, temp, tmp_path):
    end_a_run(ending, token, temp, sandboxed=False, supervisor=str(write(tmp_path / "as_macos.py", AS_MACOS)))
    eventually(lambda: not processes_named(token), seconds=5)


@both_ways
def test_a_signal_that_the_caller_ignores_still_ends_a_hook(sandboxed):
    hook = f"dryrig.run_hook('kill -USR1 $$; exit 0', 'Stop', trusted={not sandboxed})"
    script = f"import dryrig, signal; signal.signal(signal.SIGUSR1, signal.SIG_IGN); print({hook}.exit_code)"
    ran = subprocess.run([PYTHON, "-c", script], capture_output=True, text=True, check=True)
    assert int(ran.stdout) == 128 + signal.SIGUSR1


@both_ways
def test_a_python_built_for_an_old_c_library_can_run_hooks(sandboxed, tmp_path):
    old = """import os, runpy, sys
spawn = os.posix_spawn
os.posix_spawn = lambda *given, setsid=False, **more: 1 / 0 if setsid else spawn(*given, **more)
vars(os).pop("pidfd_open", None)
runpy.run_path({!r}, run_name="__main__")"""
    script = ["import dryrig", "from dryrig.sandbox import copies, launcher_main, supervisor_main"]
    for module in (launcher_main, supervisor_main):
        name = module.__name__.rpartition(".")[2]
        script.append(f"{name}.__file__ = {str(write(tmp_path / f'old_{name}.py', old.format(module.__file__)))!r}")
    script.append(f"print(dryrig.run_hook('exit 3', 'Stop', trusted={not sandboxed}).exit_code)")
    assert subprocess.run([PYTHON, "-c", "\n".join(script)], stdout=subprocess.PIPE, check=True).stdout == b"3\n"


@both_ways
def test_ctrl_c_while_background_processes_are_waited_for_spoils_no_later_run(sandboxed, token, monkeypatch):
    def interrupted(channel):
        if waiting:
            raise KeyboardInterrupt
        return receive(channel)

    def send_and_note(channel, message, *descriptors):
        waiting.extend(message.keys() & {"kill_after"})
        send(channel, message, *descriptors)

    waiting, send, receive = [], supervisor_main.send, supervisor_main.receive
    with monkeypatch.context() as patch:
        patch.setattr(supervisor_main, "send", send_and_note)
        patch.setattr(supervisor_main, "receive", interrupted)
        with pytest.raises(KeyboardInterrupt):
            shell(CHILDREN, sandboxed, env={"TOKEN": token})
    assert processes_named(token) == []
    assert shell("exit 4", sandboxed).exit_code == 4


@pytest.mark.sandbox
@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_no_folder_survives_in_memory(ending, token):
    argv = [PYTHON, "-c", RUNNER, "touch $TOKEN; sleep $TOKEN", token, "yes", "20", supervisor_main.__file__]
    with subprocess.Popen(
        argv,
        stdin=subprocess.PIPE,
        env={**os.environ, "TMPDIR": "/tmp"},
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as runner:
        eventually(lambda: processes_named(token))
        (folder,) = glob.glob(f"{'/dev/shm' if copies._memory_has_room() else '/tmp'}/dryrig-*/project/{token}")
        runner.send_signal(ending)
        eventually(lambda: not os.path.exists(folder.partition("/project/")[0]))
        assert processes_named(token) == []
