"""`dryrig run --watch`, as a real process."""

import contextlib
import json
import signal
import subprocess

import pytest

from dryrig.cli import watch
from dryrig.core.errors import SetupError
from dryrig.runs.folder import RunFolder
from dryrig.runs.plan import Plan, PlannedCase, write_plan
from dryrig.runs.reader import SavedRun
from dryrig.runs.selection import Selection
from support import dryrig, dryrig_command, hooks, serving, wait_until, write


def case(name, command, **hook):
    return {"id": name, "hook": {"command": command, "event": "PreToolUse", **hook}, "checks": ["blocked"]}


@contextlib.contextmanager
def watching(root, *arguments):
    """Yield a function that returns all the output up to the next time that the watcher is idle."""
    command = dryrig_command("run", "--watch", *arguments)
    with subprocess.Popen(command, cwd=root, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:

        def until_idle():
            lines = []
            for line in process.stdout:
                if line.startswith("Watching for changes"):
                    return "".join(lines)
                lines.append(line)
            raise AssertionError("".join(lines))

        try:
            yield until_idle
        finally:
            process.send_signal(signal.SIGINT)
        assert "Traceback" not in process.stdout.read()
        assert process.wait() == 130


@pytest.mark.sandbox
def test_each_kind_of_input_starts_one_run(tmp_path):
    entry = {"type": "command", "command": "sh ${CLAUDE_PLUGIN_ROOT}/guard.sh"}
    files = {
        "plugin/.claude-plugin/plugin.json": {"name": "demo"},
        "plugin/hooks/hooks.json": {"hooks": {"PreToolUse": [{"hooks": [entry]}]}},
        "plugin/guard.sh": "exit 0",
        "project/a.dryrig.json": {
            "id": "a",
            "hook": {"plugin": "../plugin", "event": "PreToolUse"},
            "checks": ["blocked"],
        },
    }
    project = write(tmp_path, files) / "project"
    with watching(project) as until_idle:
        assert "1 failed" in until_idle()
        write(tmp_path, {"project/notes.txt": "not an input", "plugin/guard.sh": "exit 2"})
        assert "1 passed" in until_idle()
        write(project, {"new/b.dryrig.json": "{"})
        assert "error: new/b.dryrig.json" in until_idle()
        write(project, {"new/b.dryrig.json": case("b", "exit 2")})
        assert "2 passed" in until_idle()
        write(project, {"dryrig.toml": 'paths = ["new"]'})
        assert "1 passed" in until_idle()
    assert len(list(project.glob(".dryrig/runs/*"))) == 4


@pytest.mark.sandbox
def test_adding_a_file_of_an_installed_plugin_to_git_starts_a_run(tmp_path):
    files = {
        "plugin/.claude-plugin/plugin.json": {"name": "demo"},
        "plugin/hooks/hooks.json": hooks(PreToolUse="sh ${CLAUDE_PLUGIN_ROOT}/guard.sh"),
        "plugin/guard.sh": "exit 2",
        "a.dryrig.json": {
            "id": "a",
            "hook": {"plugin": "plugin", "install": True, "event": "PreToolUse"},
            "checks": ["blocked"],
        },
    }
    write(tmp_path, files)
    subprocess.run("git init -q && git add plugin/hooks plugin/.claude-plugin", shell=True, cwd=tmp_path, check=True)
    with watching(tmp_path) as until_idle:
        assert "1 failed" in until_idle()
        subprocess.run(["git", "add", "."], cwd=tmp_path, check=True)
        output = until_idle()
    assert "Changed: plugin/guard.sh\n" in output
    assert "1 passed" in output


@pytest.mark.parametrize("earlier", [{}, {"count": ""}], ids=["new", "existing"])
def test_a_hooks_own_file_starts_no_run_and_an_edit_during_a_run_does(tmp_path, earlier):
    command = "echo >>{here}/count; while [ ! -e go ]; do sleep 0.05; done; sh {here}/guard.sh"
    write(tmp_path, {"a.dryrig.json": case("a", command), "guard.sh": "exit 0", **earlier})
    with watching(tmp_path) as until_idle:
        wait_until(lambda: (tmp_path / "count").exists() and (tmp_path / "count").read_text())
        write(tmp_path, {"guard.sh": "exit 2", "go": ""})
        assert until_idle().count("Changed: guard.sh\n") == 1
        assert (tmp_path / "count").read_text() == "\n\n"


def test_with_failed_it_narrows_to_what_still_fails(tmp_path):
    write(tmp_path, {"a.dryrig.json": [case("a", "exit 2"), case("b", "exit 0")]})
    with watching(tmp_path, "--failed") as until_idle:
        assert "1 passed, 1 failed" in until_idle()
        write(tmp_path, {"a.dryrig.json": [case("a", "exit 2"), case("b", "exit 2")]})
        assert "\n1 passed in" in until_idle()


def test_ctrl_c_during_a_run_saves_it(tmp_path):
    with watching(write(tmp_path, {"a.dryrig.json": case("a", "touch started; sleep 60")})):
        wait_until((tmp_path / "started").exists)
    (results,) = tmp_path.glob(".dryrig/runs/*/results.json")
    assert json.loads(results.read_text())["interrupted"]


def test_a_run_that_cost_money_is_not_repeated_without_a_limit(tmp_path):
    with serving(lambda *_: (200, {"content-type": "application/json"}, b'{"text": "hi"}')) as server:
        files = {
            "dryrig.toml": f'[pipeline]\nurl = "{server.url}"\nprice_per_call = 0.5\n',
            "fixtures/a.json": {"id": "a", "input": {"query": "q"}, "checks": [{"output_contains": "hi"}]},
        }
        unlimited = dryrig("run", "--watch", cwd=write(tmp_path, files))
        limited = dryrig("run", "--watch", "--max-cost", 0.5, cwd=tmp_path)
    assert (unlimited.returncode, limited.returncode) == (3, 3)
    assert "give --max-cost" in unlimited.stderr
    assert "which is the limit" in limited.stderr


def test_nor_is_a_run_of_unknown_cost_on_another_machine(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    folder = RunFolder.create(tmp_path, Selection()).path
    write_plan(folder, Plan(cases=(PlannedCase("a", "pipeline", "a.json", "", 1),), target="example.test/chat"))
    with pytest.raises(SetupError, match="its cost is unknown"):
        watch.Watcher([], Selection(), None, None)._account_for(SavedRun(folder))


def test_only_its_own_old_runs_are_removed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    folders = [RunFolder.create(tmp_path, Selection()).path for _ in range(watch.KEPT_RUNS + 2)]
    watcher = watch.Watcher([], Selection(), None, None)
    for folder in folders[1:]:
        watcher._account_for(SavedRun(folder))
    assert [folder for folder in folders if not folder.exists()] == [folders[1]]
