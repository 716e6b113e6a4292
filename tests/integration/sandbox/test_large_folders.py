"""However a large folder is provided, a run must leave the same trace as it would on a plain copy."""

import os
import socket

import pytest

from dryrig import checks, run_agent
from dryrig.core.events import FileState
from dryrig.sandbox import copies, overlay, supervisor, trees
from dryrig.sandbox.probe import probe_sandbox
from support.sandbox import PYTHON, program, shell, write

pytestmark = pytest.mark.sandbox

SCRIPTS = {
    "nothing": "find . | sort; cat inside/a absolute/a given/new src/b; ./tool",
    "edit": "echo more >> src/a; echo new > src/deep/new; chmod +x top; touch src/deep/c",
    "disguised": "cp -p top $HOME/t; printf CANARY > top; touch -r $HOME/t top",
    "opened": ": >> top; : >> src/b",
    "delete": "rm top; rm -r src/deep",
    "replace": "rm -r src; mkdir -p src/deep; echo again > src/a",
    "retype": "rm -r src top; echo file > src; mkdir top; rm inside; ln -s top inside",
    "locked": "echo new > src/deep/new; chmod 0 src/deep",
    "through": "echo linked > absolute/a; mkfifo pipe; mv top src/moved",
}
FILES = {"given/new": "given", "inside/b": "through a link", "outside/new": "not outside", "tool": "echo replaced"}


@pytest.fixture
def repository(tmp_path, home):
    root = tmp_path / "repository"
    for path in ("top", "src/a", "src/b", "src/deep/c", ".dryrig/runs/old", "module/.git"):
        write(root / path)
    program(root / "tool", "echo original")
    (root / "inside").symlink_to("src")
    (root / "absolute").symlink_to(root / "src")
    (root / "outside").symlink_to(write(home / "elsewhere/file").parent)
    return root


@pytest.fixture(params=["best", "reused"])
def large(request, monkeypatch):
    """Call it to make every folder count as large. `best` is an overlay wherever bubblewrap has them."""
    if request.param == "reused":
        monkeypatch.setattr(overlay, "is_supported", lambda *_: False)
    return lambda: monkeypatch.setattr(copies, "SMALL_FOLDER", 0)


def content(root):
    return {path: path.is_file() and path.read_text() for path in root.rglob("*")}


@pytest.mark.parametrize("sandboxed", [True, False])
def test_the_trace_is_that_of_a_plain_copy(sandboxed, large, repository, home):
    def traces():
        runs = {name: shell(script, sandboxed, cwd=repository, files=FILES) for name, script in SCRIPTS.items()}
        return {name: (run.stdout, run.stderr, run.of_type(FileState)) for name, run in runs.items()}

    before, expected = (content(repository), content(home)), traces()
    large()
    assert traces() == expected
    assert (content(repository), content(home)) == before


def test_nothing_is_copied_twice(large, repository, monkeypatch):
    large()
    shell("echo changed > top; chmod 700 src/deep", cwd=repository)
    write(repository / "src/a", "edited by the user")
    (repository / "src/b").unlink()
    copied, copy = [], trees._copy_file
    monkeypatch.setattr(trees, "_copy_file", lambda source, *rest: copied.append(source) or copy(source, *rest))
    assert shell("cat top src/a src/b src/deep/c", cwd=repository).stdout == "canaryedited by the usercanary"
    assert str(repository / "tool") not in copied


def test_what_one_run_locked_or_planted_does_not_reach_the_next(large, repository, home):
    large()
    shell(f"chmod 0 src/deep; rm -r module; ln -s {home}/elsewhere module", cwd=repository)
    assert shell("cat src/deep/c; ls -A module; test -L module", cwd=repository).stdout == "canary"
    assert os.listdir(home / "elsewhere") == ["file"]


def test_the_overlay_is_used_exactly_where_the_probe_finds_one(repository, monkeypatch):
    monkeypatch.setattr(copies, "SMALL_FOLDER", 0)
    found = {ability.name: ability.works for ability in probe_sandbox()}["overlay"]
    assert ("userxattr" in shell("grep ' /project ' /proc/self/mounts", cwd=repository).stdout) == found


def test_a_socket_in_the_folder_cannot_be_reached(large, tmp_path_factory):
    large()
    root = tmp_path_factory.mktemp("s")
    write(root / "client.py", "import socket; print(socket.socket(socket.AF_UNIX).connect_ex('s') == 0)")
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(root / "s"))
        listener.listen()
        assert shell(f"{PYTHON} client.py", cwd=root).stdout == "False\n"
        assert shell(f"{PYTHON} client.py", sandboxed=False, cwd=root, files=None).stdout == "True\n"


def test_a_large_plugin_runs_in_the_real_cli(large, repository):
    large()
    write(repository / ".claude-plugin/plugin.json", '{"name": "demo"}')
    entry = {"type": "command", "command": 'cd "$CLAUDE_PLUGIN_ROOT" && echo > top && cp src/a /project/copied'}
    files = {"hooks/hooks.json": {"hooks": {"SessionStart": [{"hooks": [entry]}]}}}
    trace = run_agent("go", plugin=repository, files=files)
    trace.expect(checks.file_contains("copied", "canary"), checks.file_unchanged("top"))
    assert (repository / "top").read_text() == "canary"


def test_nothing_outlasts_the_supervisor(large, repository, temp, monkeypatch):
    large()
    monkeypatch.setattr(supervisor, "_idle", [])
    memory = temp.with_name("memory")
    memory.mkdir()
    monkeypatch.setattr(copies, "_MEMORY", str(memory))
    shell("echo > top", cwd=repository)
    supervisor.Supervisor.lease().close()
    assert os.listdir(temp) == os.listdir(memory) == []


def test_a_note_explains_a_rename_that_only_an_overlay_rejects(repository, monkeypatch):
    monkeypatch.setattr(copies, "SMALL_FOLDER", 0)
    has_overlay = {feature.name: feature.works for feature in probe_sandbox()}["overlay"]
    renamed = shell(f"""{PYTHON} -c 'import os; os.rename("src", "lib")'""", cwd=repository)
    assert (renamed.exit_code != 0) == has_overlay
    assert any("EXDEV" in note for note in renamed.notes) == has_overlay
    assert not any("EXDEV" in note for note in shell("true", cwd=repository).notes)
