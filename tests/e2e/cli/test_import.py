"""`dryrig import`, on transcripts that the real CLI writes, and on those of other machines."""

import shutil
from pathlib import Path

import pytest

from dryrig import run_agent
from support import bash, dryrig, hooks, start_agent, write
from support.transcripts import read, result, says, transcript, user, uses

pytestmark = pytest.mark.sandbox

GUARD = "grep -q 'push -f' && { echo 'no force pushes' >&2; exit 2; }; true"
PLUGIN = {
    ".claude-plugin/plugin.json": {"name": "demo"},
    "commands/greet.md": "Greet $ARGUMENTS",
    "agents/checker.md": "---\nname: checker\ndescription: Checks\n---\nCheck it.",
    "hooks/hooks.json": hooks(
        PreToolUse=GUARD,
        PostToolUse="grep -q old_string && { echo 'format it' >&2; exit 2; }; true",
        UserPromptSubmit="grep -q forbidden && { echo 'not that' >&2; exit 2; }; echo house rule",
        Stop="test -e /tmp/seen || { touch /tmp/seen; echo 'run the tests' >&2; exit 2; }",
    ),
}


def call(tool, **tool_input):
    return {"tool": tool, "input": tool_input}


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    """A folder with a plugin, and the transcript of a session with it."""
    folder = tmp_path_factory.mktemp("recorded")
    trace = run_agent(
        ["fix it", "/demo:greet the team", "forbidden", "/compact", "more"],
        plugin_dir=write(folder / "demo", PLUGIN),
        files={"a.py": 'print(f"{cwd}/{here}")\n'},
        git={"branch": "feature/fix"},
        fake_mcp={"notes": {"search": ["three notes", {"error": "offline"}]}},
        allowed_tools=["Edit", "mcp__notes", "Skill"],
        script=[
            [call("Read", file_path="{cwd}/a.py"), bash("echo hi")],
            call("Edit", file_path="{cwd}/a.py", old_string="{{cwd}}/{here}", new_string="two"),
            bash("git push -f"),
            bash("touch refused && echo $(date)"),
            call("mcp__notes__search", query="a"),
            call("mcp__notes__search", query="b"),
            [start_agent("demo:checker", "first"), start_agent("demo:checker", "second")],
            call("Skill", skill="demo:greet"),
            *("done", "really done", "hello", "bye"),
        ],
        subagents={"demo:checker": [bash("echo first"), "one"], "demo:checker#2": [bash("echo second"), "two"]},
        sandbox="strict",
        keep=True,
    )
    assert not trace.script_faults
    scratch = Path(trace.workspace).parent
    (session,) = scratch.glob("home/.claude/projects/*/*.jsonl")
    shutil.copytree(session.parent, folder / "sessions")
    shutil.rmtree(scratch)
    return folder, f"sessions/{session.name}"


def import_and_run(folder, *arguments):
    done = dryrig("import", *arguments, cwd=folder)
    assert done.returncode == 0, done.stderr
    write(folder, {"case.dryrig.yaml": done.stdout})
    return done.stdout, dryrig("run", "case.dryrig.yaml", cwd=folder)


def test_the_case_runs_as_it_is(recorded):
    text, run = import_and_run(*recorded)
    assert run.returncode == 0, text + run.stdout
    for part in ("sandbox: strict", "/demo:greet the team", "branch: feature/fix", "three notes", "name: Edit"):
        assert part in text


def test_with_its_plugin_the_case_passes_until_a_hook_breaks(recorded, tmp_path):
    folder = shutil.copytree(recorded[0], tmp_path / "copy")
    text, run = import_and_run(folder, recorded[1], "--plugin", "demo")
    assert run.returncode == 0, text + run.stdout
    assert "  # -" not in text
    for check in ("request_contains: format it", "reason: run the tests", "reason: not that"):
        assert f"{check}\n" in text
    file = folder / "demo/hooks/hooks.json"
    file.write_text(file.read_text().replace("push -f", "push --force"))
    broken = dryrig("run", "case.dryrig.yaml", cwd=folder)
    assert broken.returncode == 1
    assert "no force pushes" in broken.stdout


def test_a_masked_session_from_windows_runs_sandboxed_in_a_trusted_project(tmp_path):
    key, path = "ghp_" + "a1B2c3D4e5" * 3 + "f6G7h8", r"C:\Users\Casey\shop\src\my keys.py"
    rows = [
        user(rf"look at {path}"),
        *read("a", path, f'TOKEN = "{key}"\r\nDEBUG = 1\r\n'.replace("\r", "")),
        uses("MultiEdit", "b", file_path=path, edits=[{"old_string": f'"{key}"', "new_string": "None"}]),
        result("b"),
        uses("Bash", "c", command=f"touch {tmp_path}/escaped"),
        result("c"),
        uses("Bash", "d", command="rm -rf src"),
        result("d", "The user doesn't want to proceed with this tool use.", error=True),
        user("[Request interrupted by user for tool use]"),
        user("stop"),
        says("Stopped."),
    ]
    files = {"s.jsonl": transcript(rows, r"C:\Users\Casey\shop"), "dryrig.toml": '[sandbox]\ntrusted = ["."]\n'}
    text = dryrig("import", "s.jsonl", cwd=write(tmp_path, files)).stdout
    more = "  - file_contains: {path: src/my keys.py, text: TOKEN = None}\n"
    run = dryrig("run", "--no-sandbox", "c.dryrig.yaml", cwd=write(tmp_path, {"c.dryrig.yaml": text + more}))
    assert run.returncode == 0, text + run.stdout
    assert "Casey" not in text
    assert not (tmp_path / "escaped").exists()


def test_a_project_must_deny_by_its_own_rule(tmp_path):
    rows = [
        user("go"),
        uses("Bash", "a", command="touch a"),
        result("a", "Permission to use Bash has been denied.", True),
    ]
    rule = {"permissions": {"deny": ["Bash(touch:*)"]}}
    write(tmp_path, {"s.jsonl": transcript(rows), "team/.claude/settings.json": rule})
    assert dryrig("import", "s.jsonl", "--project", "team", "-o", "tests/a.dryrig.yaml", cwd=tmp_path).returncode == 0
    assert dryrig("run", "tests", cwd=tmp_path).returncode == 0
    write(tmp_path, {"team/.claude/settings.json": {}})
    assert dryrig("run", "tests", cwd=tmp_path).returncode == 1


def test_a_file_is_written_over_only_when_asked(tmp_path):
    write(tmp_path, {"s.jsonl": transcript([user("go")]), "a.dryrig.yaml": "mine"})
    assert dryrig("import", "s.jsonl", "--output", "a.dryrig.yaml", cwd=tmp_path).returncode == 2
    assert (tmp_path / "a.dryrig.yaml").read_text() == "mine"
    assert dryrig("import", "s.jsonl", "--output", "a.dryrig.yaml", "--force", cwd=tmp_path).returncode == 0
    assert "prompt: go" in (tmp_path / "a.dryrig.yaml").read_text()
