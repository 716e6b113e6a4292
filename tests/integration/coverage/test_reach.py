"""What one case reaches, for each way of running a hook or an agent."""

import json
import os
from pathlib import Path

import pytest

from dryrig import run_agent, run_hook
from dryrig.cases.discovery import find_cases
from dryrig.config import find_config
from dryrig.core.batch import Batch
from dryrig.coverage.api import measure_cases
from dryrig.coverage.recorder import Recorder
from dryrig.coverage.repeats import HookRepeat
from support import bash, hooks, start_agent, write
from support.covered_plugin import GUARD, call, covered_plugin, hook_case, markdown
from support.hook_entries import MCP_SERVER
from support.installs import git, repository

pytestmark = [pytest.mark.sandbox, pytest.mark.needs("node")]

SUDO = call("Bash", command="sudo ls")


@pytest.fixture
def measure(tmp_path, monkeypatch):
    """Run one case from the folder tests/, and return its outcome, its lines and the items that it reached."""
    monkeypatch.chdir(tmp_path)

    def measure(case):
        write(tmp_path, {"tests/a.dryrig.json": case})
        (measured,) = measure_cases(find_cases([], find_config(), print))
        assert not measured.reach.errors
        measure.unmeasured = {Path(path).name: reason for path, reason in measured.reach.unmeasured.items()}
        lines = {os.path.relpath(path, tmp_path): sorted(lines) for path, lines in measured.reach.lines.items()}
        return measured.result.outcome, lines, sorted(f"{item.kind} {item.name}" for item in measured.reach.items)

    return measure


def agent_case(check, **section):
    return {"id": "agent", "agent": {"prompt": "go", **section}, "checks": [check]}


def files_of(folder):
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in folder.glob("hooks/*.*")}


@pytest.mark.parametrize(
    "section",
    [
        {"command": "../hooks/guard.sh"},
        {"command": "bash {here}/../hooks/guard.sh"},
        {"command": "../hooks/guard.sh", "sandbox": "strict"},
        {"command": "hooks/guard.sh", "cwd": "..", "sandbox": "strict"},
        {"command": '"$CLAUDE_PROJECT_DIR"/hooks/guard.sh', "cwd": "..", "git": {"branch": "topic"}},
        {"plugin": "..", "trusted": True},
        {"plugin": "..", "install": True},
        {"plugin": "..", "cli": "codex"},
    ],
    ids=str,
)
def test_a_script_is_measured_however_it_is_started(tmp_path, measure, section):
    repository(covered_plugin(tmp_path), {})
    before = files_of(tmp_path)
    matcher = ["matcher PreToolUse Bash"] if "plugin" in section else []
    reached = {"hooks/guard.sh": [2, 3, 8, 9]}, ["hook PreToolUse(Bash) guard.sh", *matcher]
    assert measure(hook_case("a", SUDO, **section)) == ("pass", *reached)
    assert files_of(tmp_path) == before


def test_a_script_is_measured_behind_a_link(tmp_path, tmp_path_factory, measure):
    (link := tmp_path_factory.mktemp("elsewhere") / "link").symlink_to(covered_plugin(tmp_path))
    assert measure(hook_case("a", SUDO, command=f"{link}/hooks/guard.sh"))[1] == {"hooks/guard.sh": [2, 3, 8, 9]}


def test_a_hook_in_place_is_repeated_in_its_repository_and_commits_nothing_more_to_it(tmp_path, measure):
    commit = "git -c user.name=a -c user.email=a@example.invalid commit -qam x --allow-empty"
    script = f"#!/bin/sh\nset -e\ngit log -1 --format=%s\n{commit}\n"
    repository(tmp_path, {"tests/commit.sh": script})
    case = hook_case("a", "Stop", {"hook_fired": "Stop"}, command="./commit.sh")
    assert measure(case)[1] == {"tests/commit.sh": [2, 3, 4]}
    assert git(tmp_path, "log", "--all", "--format=%s").split() == ["x", "Start"]


def test_a_script_started_on_another_event_does_not_cover_its_hook(tmp_path, measure):
    covered_plugin(tmp_path)
    case = hook_case("a", call("Read", file_path="sudo"), command="../hooks/guard.sh")
    assert measure(case) == ("pass", {"hooks/guard.sh": [2, 3, 8, 9]}, [])


def test_a_hook_in_place_changes_its_folder_once_and_is_measured_from_the_state_before(tmp_path, measure):
    script = '#!/bin/sh\nif [ -e seen ] || [ -e "$LOG" ]; then\n  exit 0\nfi\necho x >>seen\necho x >>"$LOG"\n'
    write(tmp_path, {"tests/once.sh": script, "elsewhere/keep": ""})
    section = {"command": "./once.sh", "env": {"LOG": str(tmp_path / "elsewhere/log")}}
    assert measure(hook_case("a", "Stop", {"hook_fired": "Stop"}, **section))[1] == {"tests/once.sh": [2, 5, 6]}
    assert [(tmp_path / name).read_text() for name in ("tests/seen", "elsewhere/log")] == ["x\n", "x\n"]


def test_a_hook_that_notices_the_instruments_keeps_its_verdict_and_covers_no_line(tmp_path, measure):
    covered_plugin(
        tmp_path, {"hooks/guard.sh": GUARD.replace("input=", '[ -z "$DRYRIG_TRACE_LOG" ] || exit 0\ninput=')}
    )
    assert measure(hook_case("a", SUDO))[:2] == ("pass", {})
    assert measure.unmeasured == {
        "guard.sh": "in a, the hooks ended differently when the run was repeated with instruments"
    }


def test_a_case_that_errors_covers_no_line(tmp_path, measure):
    covered_plugin(tmp_path, {"hooks/guard.sh": "sleep 30\nexit 2\n"})
    assert measure(hook_case("a", SUDO, plugin="..", timeout=0.3))[:2] == ("error", {})
    assert measure.unmeasured == {"guard.sh": "in a, the run ended in an error"}


def test_a_hook_whose_program_is_missing_is_not_covered(tmp_path, measure):
    write(tmp_path, {".claude/settings.json": hooks(Stop="no-such-python stop.py"), "stop.py": "print('{}')\n"})
    assert measure(hook_case("a", "Stop", {"hook_fired": "Stop"}))[1:] == ({}, [])


def test_a_script_that_runs_without_the_instruments_is_not_measured(tmp_path, measure):
    write(tmp_path, {".claude/settings.json": hooks(Stop="env -i /bin/sh stop.sh"), "stop.sh": "true\n"})
    assert measure(hook_case("a", "Stop", {"hook_fired": "Stop"}))[1] == {}
    assert measure.unmeasured == {"stop.sh": "in a, it was started in a way that loads no instrument"}


def test_a_script_that_the_case_replaces_is_not_covered(tmp_path, measure):
    write(tmp_path, {".claude/settings.json": hooks(Stop="python3 stop.py"), "stop.py": "print('{}')\n"})
    case = hook_case("a", "Stop", {"hook_fired": "Stop"}, plugin="..", files={"stop.py": "print('{ }')\n"})
    assert measure(case) == ("pass", {}, ["hook Stop stop.py"])


def test_of_two_registrations_of_one_command_only_the_one_that_fired_is_covered(tmp_path, measure):
    entries = [{"type": "command", "command": "exit 2", "if": f"Bash({name} *)"} for name in ("git", "sudo")]
    write(tmp_path, {".claude/settings.json": {"hooks": {"PreToolUse": [{"hooks": entries}]}}})
    assert measure(hook_case("a", SUDO))[2] == ['hook PreToolUse "exit 2" if Bash(sudo *)']


def test_a_status_line_is_covered_like_a_hook(tmp_path, measure):
    settings = {"statusLine": {"type": "command", "command": "sh .claude/line.sh"}}
    write(tmp_path, {".claude/settings.json": settings, ".claude/line.sh": "echo ok\n"})
    case = hook_case("a", "StatusLine", {"output_equals": "ok"})
    assert measure(case) == ("pass", {".claude/line.sh": [1]}, ["statusline statusLine"])


@pytest.mark.parametrize("cli", ["claude", "codex"])
def test_the_real_cli_covers_the_hooks_that_it_fires_and_not_the_skills_that_it_lists(tmp_path, measure, cli):
    covered_plugin(tmp_path)
    write_file = {"tool": "Write", "input": {"file_path": "{cwd}/a.txt", "content": "x"}}
    script = [bash("sudo ls"), write_file, {"tool": "Skill", "input": {"skill": "demo:notes"}}, "done"]
    case = agent_case("blocked", cli=cli, plugin_dir="..", script=script, allowed_tools=["Bash", "Write", "Skill"])
    outcome, lines, items = measure(case)
    assert outcome == "pass"
    assert {8, 9} <= set(lines.pop("hooks/guard.sh")) - {5, 6}
    assert lines == {"hooks/files.py": [1, 2, 3, 6], "hooks/paths.py": [1, 3, 5], "hooks/prompt.js": [1, 2, 5]}
    assert items == [
        *("hook PreToolUse(Bash) guard.sh", "hook PreToolUse(Read|Write) files.py", "hook UserPromptSubmit prompt.js"),
        *("matcher PreToolUse Bash", "matcher PreToolUse Write", "skill demo:notes"),
    ]


def test_an_agent_covers_the_parts_of_a_project_that_it_uses(tmp_path, measure):
    server = {"command": "python3", "args": ["server.py"]}
    tools = '[{"name": "go", "inputSchema": {"type": "object"}}]'
    settings = {"enableAllProjectMcpServers": True, "permissions": {"allow": ["mcp__used", "Bash(make *)"]}}
    settings["env"] = {"NODE_OPTIONS": "--no-warnings"}
    own_hook = json.dumps(hooks(Stop='node "${CLAUDE_PLUGIN_ROOT}/stop.js"'))[1:-1]
    parts = {f".claude/{kind}/{name}.md": markdown(name) for kind in ("agents", "commands") for name in ("a", "b")}
    files = {
        ".claude/settings.json": settings,
        ".mcp.json": {"mcpServers": {"used": server, "idle": server}},
        "server.py": MCP_SERVER.replace('"tools": []', f'"tools": {tools}'),
        ".claude/skills/s/SKILL.md": markdown("s").replace("\n---", f"\n{own_hook}\n---"),
        ".claude/skills/s/stop.js": "require('fs').readFileSync(0);\n",
        "CLAUDE.md": "Be brief.\n",
        ".claude/rules/sql.md": "---\npaths: ['*.sql']\n---\nQuote names.\n",
    }
    write(tmp_path, parts | files)
    script = [start_agent("b"), {"tool": "mcp__used__go", "input": {}}, "done", "done"]
    case = agent_case(
        {"tool_used": "mcp__used__go"}, plugin="..", prompt=["/a", "/s"], script=script, subagents={"b": ["ok"]}
    )
    reached = ["agent b", "command a", "hook Stop stop.js", "instructions CLAUDE.md", "mcp used"]
    lines = {".claude/skills/s/stop.js": [1]}
    assert measure(case) == ("pass", lines, [*reached, "permission allow mcp__used", "skill s"])


def test_a_rule_is_covered_only_if_the_projects_own_one_decides(tmp_path, measure):
    rules = {"deny": ["Bash(rm *)", "Bash(curl *)"], "ask": ["Bash(git push *)"], "allow": ["Bash(make *)"]}
    write(tmp_path, {".claude/settings.json": {"permissions": rules}})
    own = {"permissions": {"deny": ["Bash(make *)"]}}
    table = {"project": "..", "settings": own, "deny": ["rm x", "make all"], "ask": ["git push"]}
    reached = ["permission ask Bash(git push *)", "permission deny Bash(rm *)"]
    assert measure({"id": "a", "permissions": table}) == ("pass", {}, reached)


def test_a_skill_that_a_case_copies_in_is_covered(tmp_path, measure):
    covered_plugin(tmp_path)
    case = agent_case({"skill_resolved": "notes"}, skills="../skills", prompt="/notes", script=["done"])
    assert measure(case) == ("pass", {}, ["skill demo:notes"])


def test_two_plugins_with_the_same_command_are_kept_apart_and_a_scripts_function_is_called_once(tmp_path):
    command = 'python3 "${CLAUDE_PLUGIN_ROOT}/same.py"'
    for name, matcher in {"one": "Bash", "two": "Read"}.items():
        table = hooks(matcher, PreToolUse=command)
        files = {".claude-plugin/plugin.json": {"name": name}, "hooks/hooks.json": table, "same.py": "print('{}')\n"}
        write(tmp_path / name, files)
    recorder, requests = Recorder(Batch(), "test"), []
    with recorder.observing():
        script = [lambda request: requests.append(request) or bash("true"), "done"]
        run_agent("go", plugin_dir=[tmp_path / "one", tmp_path / "two"], script=script, allowed_tools=["Bash"])
    reach = recorder.finish()
    assert (reach.lines, len(requests)) == ({str(tmp_path / "one/same.py"): {1}}, 1)
    assert {item.file for item in reach.items} == {str(tmp_path / "one/hooks/hooks.json")}


@pytest.mark.parametrize("step", ["__init__", "reached", "measure"])
def test_a_fault_in_measuring_is_reported_and_leaves_the_run_alone(tmp_path, monkeypatch, step):
    monkeypatch.setattr(HookRepeat, step, lambda *_: 1 / 0)
    recorder = Recorder(Batch(), "test")
    with recorder.observing():
        assert run_hook(covered_plugin(tmp_path) / "hooks/guard.sh", SUDO, cwd=tmp_path).hooks[0].blocked
    assert recorder.finish().errors == {"test could not be measured: ZeroDivisionError: division by zero"}
