import os
import socket
import subprocess
import tempfile
import uuid

import pytest

from dryrig import MissingEvidence, checks, run_agent, run_hook
from dryrig.core.errors import InvalidInput
from dryrig.sandbox import copies, disk, process
from dryrig.sandbox.supervisor import MAX_HELD
from dryrig.sandbox.workspace import Workspace
from support.sandbox import PYTHON, both_ways, program, shell, write


@both_ways
@pytest.mark.parametrize("place", ["home/.ssh/key", "other-project/.env", "here/notes"])
def test_the_hosts_files_do_not_exist(sandboxed, place, tmp_path):
    canary = write(tmp_path / place)
    trace = shell(f"cat {canary}; echo changed > {canary}", sandboxed)
    assert trace.stdout == ("" if sandboxed else "canary")
    assert canary.read_text() == ("canary" if sandboxed else "changed\n")


@both_ways
@pytest.mark.parametrize("kind", ["path", "abstract"])
def test_the_hosts_sockets_cannot_be_reached(sandboxed, kind, tmp_path_factory):
    address = str(tmp_path_factory.mktemp("s") / "s") if kind == "path" else f"\0dryrig-{uuid.uuid4()}"
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(address)
        listener.listen()
        client = f"import socket; print(socket.socket(socket.AF_UNIX).connect_ex({address!r}) == 0)"
        assert shell(f"{PYTHON} client.py", sandboxed, files={"client.py": client}).stdout == f"{not sandboxed}\n"


@both_ways
def test_the_home_is_new_and_no_variable_is_inherited(sandboxed, home, monkeypatch):
    write(home / ".profile")
    monkeypatch.setenv("CANARY_TOKEN", "canary")
    trace = shell(
        'ls -A "$HOME" | grep -vx -e project -e .claude; env | grep CANARY; echo > "$HOME/new" && echo "$GIVEN"',
        sandboxed,
        env={"GIVEN": "x"},
    )
    assert trace.stdout == "x\n"
    assert os.listdir(home) == [".profile"]


@both_ways
def test_writes_are_recorded_and_the_users_folder_is_left_alone(sandboxed, here):
    for name in ("edited", "disguised", "removed", "kept"):
        write(here / name)
    script = "echo more >> edited; cp -p disguised $HOME/t; printf CANARY > disguised; touch -r $HOME/t disguised"
    trace = shell(f"{script}; rm removed; mkdir sub; echo new > sub/new", sandboxed, cwd=here)
    assert trace.files_written == ["disguised", "edited", "sub/new"]
    trace.expect(checks.file_absent("removed"), checks.file_unchanged("kept"), checks.file_contains("sub/new", "new"))
    assert {path.name: path.read_text() for path in here.iterdir() if path.is_file()} == dict.fromkeys(
        ("edited", "disguised", "removed", "kept"), "canary"
    )


@pytest.mark.sandbox
@pytest.mark.parametrize("egress", ["deny", "record"])
def test_a_write_made_in_the_background_is_recorded(egress, monkeypatch):
    monkeypatch.setattr(process, "_BACKGROUND_GRACE", 20)
    assert shell("(sleep 0.1; echo > late) >/dev/null 2>&1 &", egress=egress).files_written == ["late"]


@both_ways
def test_file_checks_say_when_a_process_was_cut_short(sandboxed, monkeypatch):
    monkeypatch.setattr(process, "_BACKGROUND_GRACE", 0.05)
    cut, whole = shell("(sleep 60; echo > late) >/dev/null 2>&1 &", sandboxed), shell("true & wait", sandboxed)
    for check in (checks.file_absent("late"), checks.file_unchanged("seed"), checks.writes_only_under([])):
        assert [check.evaluate(trace).outcome for trace in (cut, whole)] == ["inconclusive", "pass"]
        assert "were killed" in check.evaluate(cut).observed


@both_ways
def test_files_left_in_the_home_are_recorded(sandboxed, home):
    write(home / "secrets/key")
    script = f"cd; mkdir -p .cache .tool/empty; touch .cache/x .tool/state .bashrc; ln -s {home}/secrets link"
    trace = shell(script, sandboxed)
    assert (trace.home_written, trace.files_written) == (("~/.bashrc", "~/.tool/state", "~/link"), [])
    with pytest.raises(AssertionError, match=r"~/\.bashrc was created"):
        trace.expect(checks.writes_only_under([".", "*", "~/.tool"]))
    trace.expect(checks.writes_only_under(["~/.tool/", "~/.bashrc", "~/link"]))
    shell("true", sandboxed).expect(checks.writes_only_under([]))


@both_ways
def test_the_agents_writes_to_the_home_are_recorded_and_the_cli_adds_none(sandboxed):
    script = [{"tool": "Bash", "input": {"command": "touch ~/notes"}}]
    trace = run_agent("go", sandbox="strict" if sandboxed else False, allowed_tools=["Bash"], script=script)
    assert trace.home_written == ("~/notes",)


@both_ways
def test_an_edit_in_the_home_can_be_allowed(sandboxed):
    script = [{"tool": "Write", "input": {"file_path": "~/notes", "content": "x"}}]
    trace = run_agent("go", sandbox="strict" if sandboxed else False, allowed_tools=["Write"], script=script)
    assert [checks.writes_only_under(path)(trace) for path in ("~/notes", ".")] == [True, False]


def test_a_home_that_was_replaced_by_a_link_is_not_followed(home):
    write(home / "key")
    trace = shell(f'mv "$HOME" "$HOME.old" && ln -s {home} "$HOME"', sandboxed=False, files=None)
    assert trace.home_written == ("~",)


@both_ways
def test_locking_a_folder_hides_nothing_and_is_itself_a_change(sandboxed):
    trace = shell("mkdir -p a/b; echo x > a/b/c; chmod 0 a/b a old .", sandboxed, files={"old/file": ""})
    assert (trace.files_written, trace.file("a/b/c")) == (["a/b/c"], "x\n")
    assert not checks.file_unchanged("old")(trace)


@both_ways
def test_no_planted_link_or_pipe_is_followed_afterwards(sandboxed, home):
    secret = write(home / "secrets/key")
    trace = shell(f"ln -s {secret} link; ln -s {secret.parent} folder; mkfifo pipe; cat link", sandboxed)
    assert trace.stdout == ("" if sandboxed else "canary")
    for path in ("link", "folder/key", "pipe"):
        with pytest.raises(MissingEvidence):
            trace.file(path)
    assert secret.read_text() == "canary"


@pytest.mark.needs("git")
@both_ways
def test_a_planted_git_hook_never_runs_on_the_host(sandboxed, tmp_path):
    plant = f"git init -q . && git config core.fsmonitor 'touch {tmp_path}/ran; false' && git add seed; git status"
    assert ".git/config" in shell(plant, sandboxed).files_written
    assert (tmp_path / "ran").exists() == (not sandboxed)


@both_ways
def test_a_workspace_that_resists_is_removed_all_the_same(sandboxed, temp, home):
    secret = write(home / "kept", mode=0o400)
    shell(f"mkdir -p a/b; ln -s {home} a/b/out; touch a/b/c; chmod 0 a/b a", sandboxed)
    assert not list(temp.iterdir())
    assert secret.stat().st_mode & 0o777 == 0o400


@both_ways
def test_the_workspace_is_removed_after_an_error_unless_it_is_kept(sandboxed, temp):
    for keep in (False, True):
        with pytest.raises(KeyError), Workspace(sandboxed=sandboxed, keep=keep) as workspace:
            raise KeyError
        workspace.supervisor.close()
        assert list(temp.iterdir()) == [workspace.scratch] * keep


@both_ways
def test_a_read_path_can_be_read_but_not_written(sandboxed, here, home):
    shared, beside = write(home / "shared/data"), write(home / "beside", "hidden")
    write(here / "dryrig.toml", '[sandbox]\nread = ["~/shared"]\n')
    trace = shell(f"cat {shared} {beside}; echo changed > {shared}", sandboxed)
    assert trace.stdout == ("canary" if sandboxed else "canaryhidden")
    assert (shared.read_text() == "canary") == sandboxed


@pytest.mark.sandbox
def test_a_read_path_on_the_callers_path_supplies_programs(here, home, monkeypatch):
    program(home / "tools/own-tool", "echo found")
    (home / "linked").symlink_to("tools")
    monkeypatch.setenv("PATH", f"{home}/linked:{os.environ['PATH']}")
    assert shell("own-tool").exit_code == 127
    write(here / "dryrig.toml", '[sandbox]\nread = ["~/linked"]\n')
    assert shell("own-tool").stdout == "found\n"


@pytest.mark.sandbox
@pytest.mark.parametrize(("path", "cause"), [("~", "home"), ("~/..", "home"), ("/", "home"), ("none", "not exist")])
def test_a_read_path_that_holds_the_home_or_is_missing_is_rejected(path, cause, here):
    write(here / "dryrig.toml", f'[sandbox]\nread = ["{path}"]\n')
    with pytest.raises(InvalidInput, match=cause):
        shell("true")


@both_ways
def test_the_agents_own_tools_see_no_more(sandboxed, home):
    canary = write(home / "key", "the-canary")
    trace = run_agent(
        "look",
        sandbox="strict" if sandboxed else False,
        allowed_tools=["Bash", "Read"],
        script=[{"tool": "Read", "input": {"file_path": str(canary)}}],
    )
    assert checks.request_contains("the-canary")(trace) == (not sandboxed)


@both_ways
def test_no_variable_leaks_through_proc(sandboxed, monkeypatch):
    monkeypatch.setenv("CANARY_TOKEN", "canary")
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, env={"CANARY_TOKEN": "canary"}) as neighbour:
        every = "/proc/[0-9]*/environ /proc/[0-9]*/cmdline" if sandboxed else ""
        seen = shell(f"cat /proc/{neighbour.pid}/environ /proc/$PPID/environ {every}", sandboxed).stdout
    assert "PATH=" in seen
    assert ("CANARY_TOKEN" in seen) == (not sandboxed)


def test_a_folder_that_was_too_large_to_watch_is_watched_once_it_has_shrunk(here):
    crowd = [write(here / "deep" / "down" / str(number)) for number in range(200)]
    for _ in range(2):
        with pytest.raises(MissingEvidence, match="more than 200"):
            _ = shell("touch made", False, files={}).files_written
    for file in crowd:
        file.unlink()
    assert shell("touch other", False, files={}).files_written == ["other"]


@pytest.mark.parametrize("folders", [1, 3 * MAX_HELD])
def test_a_runs_folders_are_gone_when_it_returns_and_no_link_in_them_is_followed(folders, temp, tmp_path):
    canary = write(tmp_path / "outside" / "file")
    script = f"cd; ln -s {canary.parent} link; for n in $(seq {folders}); do mkdir $n; touch $n/file; done"
    assert shell(script, False).exit_code == 0
    assert not list(temp.iterdir())
    assert canary.exists()


@pytest.mark.skipif(not os.path.isdir("/proc/self/fd"), reason="needs /proc")
def test_no_command_inherits_the_folders_of_the_run_before():
    for _ in range(3):
        assert "dryrig-" not in shell("ls -l /proc/$$/fd/", False).stdout


@pytest.mark.skipif(not os.path.isdir("/proc/self/fd"), reason="needs /proc")
def test_the_clean_up_process_does_not_gather_descriptors_or_threads():
    for _ in range(100):
        trace = run_hook("ls /proc/$PPID/fd | wc -l; ls /proc/$PPID/task | wc -l", "Stop", watch_files=False)
    descriptors, threads = map(int, trace.stdout.split())
    assert descriptors < 200
    assert threads == 2


@pytest.mark.sandbox
@pytest.mark.parametrize("obstacle", [None, "a large folder", "a chosen temp folder", "no room"])
def test_a_small_run_is_kept_in_memory_and_removed_from_it(obstacle, tmp_path, monkeypatch):
    (memory := tmp_path / "memory").mkdir()
    monkeypatch.setattr(copies, "_MEMORY", str(memory))
    monkeypatch.setattr(copies, "_SMALL_BYTES", 1 if obstacle == "a large folder" else 100)
    monkeypatch.setattr(disk, "MAX_GROWTH_BYTES", 2**60 if obstacle == "no room" else 2**20)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path) if obstacle == "a chosen temp folder" else "/tmp")
    mount = shell("grep ' /project ' /proc/self/mountinfo", cwd=write(tmp_path / "project/file").parent).stdout
    assert ("/memory/dryrig-" in mount) == (obstacle is None)
    assert not list(memory.iterdir())
