"""Runs share a launcher, so each test here has one hook leave something behind and another look for it."""

import json
import os
import re
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from dryrig import RunError, SetupError, load_plugin, run_hook
from dryrig.core.batch import Batch
from dryrig.sandbox import seccomp, supervisor
from dryrig.sandbox.launcher_main import WRITABLE_HOST
from dryrig.sandbox.probe import probe_sandbox
from dryrig.sandbox.process import ChildProcess, run_process
from dryrig.sandbox.workspace import Workspace
from support.sandbox import PYTHON, eventually, program, shell, write

pytestmark = pytest.mark.sandbox


def python(code):
    return f"{PYTHON} -I -S -c 'import ctypes, os, socket, time; c = ctypes.CDLL(None); {code}'"


def daemon(code):
    return python(f"{code}; os.fork() or (os.setsid(), os.closerange(0, 3), time.sleep(60))")


def file_in(folder):
    return f"echo x > {folder}/left", f"test -e {folder}/left"


ROOT = "$CLAUDE_PLUGIN_ROOT"
# A command that leaves something, and one that succeeds if it finds that.
TRACES = {
    "project": file_in("/project"),
    "plugin": file_in(ROOT),
    "plugin's folder": file_in(f"{ROOT}/hooks"),
    "plugin's parent": (f"echo x > {ROOT}/../left || echo x > /tmp/left", f"test -e {ROOT}/../left -o -e /tmp/left"),
    "plugin's file": (f"printf b | dd of={ROOT}/data conv=notrunc; touch -d @5 {ROOT}/data", f"grep b {ROOT}/data"),
    "plugin's deleted file": (f"rm {ROOT}/data", f"test ! -e {ROOT}/data"),
    "plugin's mode": (f"chmod 700 {ROOT}", f"test $(stat -c %a {ROOT}) = 700"),
    "plugin's time": (f"touch -d @7 {ROOT}/hooks", f"test $(stat -c %Y {ROOT}/hooks) = 7"),
    "plugin's data": file_in("$CLAUDE_PLUGIN_DATA"),
    "home": file_in("$HOME"),
    "config": file_in("$CLAUDE_CONFIG_DIR"),
    "temp": file_in("/tmp"),
    "shared memory": file_in("/dev/shm"),
    "process": ("setsid sleep 987 >/dev/null 2>&1 & sleep 0.1", "grep -qa '^sleep.98[7]' /proc/[0-9]*/cmdline"),
    "port": (
        daemon('s = socket.create_server(("127.0.0.1", 8123))'),
        python('socket.create_connection(("127.0.0.1", 8123))'),
    ),
    "abstract socket": (daemon('s = socket.socket(1); s.bind("\\0left")'), "grep @left /proc/net/unix"),
    "closed connection": (
        python('s = socket.create_server(("", 8124)); socket.create_connection(("127.0.0.1", 8124)); s.accept()'),
        "grep :1FBC /proc/net/tcp",
    ),
    "terminal": (daemon("os.openpty()"), "test -e /dev/pts/0"),
    "System V memory": (python("c.shmget(7, 64, 0o1600)"), python("os._exit(c.shmget(7, 0, 0) < 0)")),
    "System V semaphore": (python("c.semget(7, 1, 0o1600)"), python("os._exit(c.semget(7, 0, 0) < 0)")),
    "System V queue": (python("c.msgget(7, 0o1600)"), python("os._exit(c.msgget(7, 0) < 0)")),
    "POSIX queue": (python('c.mq_open(b"/q", 66, 0o600, None)'), python('os._exit(c.mq_open(b"/q", 0) < 0)')),
    "variable": ("export LEFT=1", 'test -n "$LEFT"'),
    "current folder": ("cd /usr", 'test "$(pwd -P)" = /usr'),
    "limit": ("ulimit -n 77", "test $(ulimit -n) = 77"),
    "mask": ("umask 0123", "test $(umask) = 0123"),
}


@pytest.fixture
def run(tmp_path):
    """Run a script as the hook of one and the same plugin, in one batch as `dryrig run` does."""
    hooks = {"hooks": {"Stop": [{"hooks": [{"type": "command", "command": 'eval "$SCRIPT"'}]}]}}
    write(tmp_path / "plugin/.claude-plugin/plugin.json", '{"name": "p"}')
    write(tmp_path / "plugin/hooks/hooks.json", json.dumps(hooks))
    os.utime(write(tmp_path / "plugin/data", "a"), (5, 5))
    batch = Batch()

    def run(script):
        with batch.joined():
            return run_hook(load_plugin(tmp_path / "plugin"), "Stop", env={"SCRIPT": script})

    return run


def last_launcher():
    return supervisor._idle[-1].launcher


def looks_for(names):
    return "\n".join(f'({TRACES[name][1]}) >/dev/null 2>&1 && echo "{name}"' for name in names) + "\ntrue"


def leaves(names):
    return "\n".join(f"{{ {TRACES[name][0]}\n}} >/dev/null 2>&1" for name in names)


@pytest.mark.parametrize("name", TRACES)
def test_the_next_run_finds_nothing(name, run):
    # Whatever is reused from run to run is in use by the third.
    assert [run("true").exit_code for _ in range(2)] == [0, 0]
    assert run(f"{leaves([name])}\n{looks_for([name])}").stdout == f"{name}\n"
    assert run(looks_for([name])).stdout == ""


def test_a_run_at_the_same_time_finds_nothing(run, temp):
    names = [name for name in TRACES if name != "plugin's file"]
    script = f"{leaves(names)}\ntouch /project/ready; until [ -e /project/go ]; do sleep 0.01; done\n{looks_for(names)}"
    with ThreadPoolExecutor() as pool:
        first = pool.submit(run, script)
        eventually(lambda: first.done() or list(temp.glob("*/project/ready")))
        try:
            assert run(looks_for(names)).stdout == ""
        finally:
            write(next(temp.glob("*/project/ready")).with_name("go"))
        assert first.result().stdout.splitlines() == names


def test_no_key_can_be_left_in_a_keyring():
    add_key = seccomp.DENIED_CALLS["add_key"][list(seccomp.MACHINES).index(os.uname().machine)]
    leave = python(f'[print(c.syscall({add_key}, b"user", b"left", b"x", 1, ring)) for ring in (-3, -4, -5)]')
    assert shell(leave).stdout.split() == ["-1"] * 3
    assert "left" not in shell("cat /proc/keys").stdout


def test_a_variable_of_one_run_is_nowhere_in_the_next():
    search = "cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline | grep -ac 'canar[y]'"
    assert shell(search, env={"LEFT": "canary"}).stdout == "1\n"
    assert shell(search).stdout == "0\n"


def test_a_hook_sees_only_itself_and_an_init_without_privileges():
    seen = shell("echo /proc/[0-9]*; ls /proc/self/fd; grep -E '^Cap(Prm|Eff|Bnd)' /proc/1/status").stdout.splitlines()
    assert seen[:5] == ["/proc/1 /proc/2", "0", "1", "2", "3"]
    assert [int(line.split()[1], 16) for line in seen[5:]] == [0, 0, 0]


@pytest.mark.parametrize(
    "reach",
    [
        "head -c1 /proc/$pid/environ",
        ": < /proc/$pid/mem",
        "ls /proc/$pid/root/",
        "readlink /proc/$pid/fd/0",
        python("import resource, sys; resource.prlimit(int(sys.argv[1]), resource.RLIMIT_CPU, (9, 9))") + " $pid",
    ],
)
def test_the_init_is_out_of_reach(reach):
    assert shell(f"for pid in $$ 1; do ({reach}) >/dev/null && echo yes || echo no; done").stdout == "yes\nno\n"


def test_no_signal_stops_the_init_or_the_launcher():
    script = f"for n in $(seq {signal.SIGRTMAX}); do kill -$n 1; kill -$n -1; done 2>/dev/null; exit 5"
    shell("true")
    before = last_launcher()
    assert [shell(script).exit_code, shell("exit 6").exit_code] == [5, 6]
    assert last_launcher() is before


def test_the_launchers_view_of_the_host_cannot_be_shown(tmp_path):
    for number, target in enumerate(("/dev", f"{WRITABLE_HOST}{tmp_path}")):
        (link := tmp_path / f"link-{number}").symlink_to(target)
        with Workspace(sandboxed=True) as workspace:
            workspace.reads.append(str(link))
            with pytest.raises(SetupError, match="cannot be made readable"):
                run_process(workspace, ["true"], env=workspace.environment(), timeout=30)


def test_a_replaced_file_is_shown_as_it_is_now(tmp_path):
    for text in ("old", "new"):
        write(tmp_path / "next", text).rename(tmp_path / "shown")
        with Workspace(sandboxed=True) as workspace:
            workspace.allow_reading(tmp_path / "shown", "/shown")
            assert run_process(workspace, ["cat", "/shown"], env=workspace.environment(), timeout=30).stdout == text


@pytest.mark.needs("unshare")
def test_a_later_mount_of_the_host_is_shown_and_read_only(tmp_path):
    (below := tmp_path / "read/below").mkdir(parents=True)
    write(Path("dryrig.toml"), f'[sandbox]\nread = ["{below.parent}"]\n')
    script = f"""import dryrig, subprocess
look = lambda: print(dryrig.run_hook("cd {below}; touch new; echo *", "Stop", trusted=False).stdout, end="")
look()
subprocess.run("mount -t tmpfs tmpfs {below} && touch {below}/mounted", shell=True, check=True)
look()"""
    argv = ["unshare", "--map-root-user", "--mount", "--propagation", "shared", PYTHON, "-c", script]
    assert subprocess.run(argv, stdout=subprocess.PIPE, text=True, check=True).stdout == "*\nmounted\n"


@pytest.mark.needs("unshare")
def test_a_folder_of_user_data_below_the_systems_is_hidden_whenever_it_was_made():
    script = """import dryrig.sandbox.layout, subprocess
dryrig.sandbox.layout.HIDDEN_FOLDERS = ("/usr/share/src",)
subprocess.run("mount -t tmpfs tmpfs /usr/share", shell=True, check=True)
for change in ("touch shown", "mkdir src; touch src/private", "rm -r src; mkdir src; touch src/private"):
    subprocess.run(change, shell=True, cwd="/usr/share", check=True)
    print(dryrig.run_hook("cd /usr/share; echo sh* src/*", "Stop", trusted=False).stdout, end="")"""
    argv = ["unshare", "--map-root-user", "--mount", PYTHON, "-c", script]
    assert subprocess.run(argv, stdout=subprocess.PIPE, text=True, check=True).stdout == "shown src/*\n" * 3


def test_a_launcher_that_has_ended_is_replaced():
    shell("true")
    (process,) = last_launcher()._processes
    os.killpg(process.pid, signal.SIGKILL)
    eventually(lambda: not last_launcher().is_current())
    assert shell("exit 4").exit_code == 4


def test_a_bubblewrap_that_passes_on_no_capabilities_still_gives_a_sandbox(tmp_path, monkeypatch):
    drop = 'for word; do shift; [ "$word" = --cap-add ] && word=--cap-drop; set -- "$@" "$word"; done'
    program(tmp_path / "bin/bwrap", f'{drop}\nPATH={os.environ["PATH"]} exec bwrap "$@"')
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")
    assert [feature.works for feature in probe_sandbox()[:2]] == [True, True]
    assert len(last_launcher()._processes) == 2
    script = "id -u; uname -n; unshare --user true || test -w /usr || echo refused"
    assert shell(script).stdout == "1000\nsandbox\nrefused\n"


def test_a_sandbox_that_is_killed_from_outside_is_an_error_of_that_run_alone():
    def run_and_kill(workspace):
        with ChildProcess(workspace, ["sleep", "60"], env={}, timeout=30) as child:
            about_init = Path(f"/proc/self/fdinfo/{workspace.last_sandbox}").read_text()
            os.kill(int(re.search(r"^Pid:\s*([1-9]\d*)", about_init, re.MULTILINE)[1]), signal.SIGKILL)
            while child.wait():
                pass

    with Workspace(sandboxed=True) as workspace, pytest.raises(RunError, match="killed from outside"):
        run_and_kill(workspace)
    assert shell("exit 4").exit_code == 4
