"""Fakes in case files and evals, and with the rest of a test's world."""

import subprocess

import pytest

from dryrig import ScriptedModel, checks, run_agent, run_guard, run_hook
from dryrig.agents.registry import CLIS
from support import bash, dryrig, hooks, start_agent, write
from support.fake_models import evaluate

FAKES = {"fake_programs": {"gh": {"args": "pr view", "stdout": "OPEN"}}, "fake_mcp": {"notes": {"search": "three"}}}
AGENT = {"allowed_tools": ["Bash"], **FAKES}


def outcomes(report):
    return [case["outcome"] for case in report["cases"]]


def test_a_bad_value_names_its_line(tmp_path):
    case = "id: a\nhook:\n  command: gh\n  event: Stop\n  fake_programs:\n    gh:\n      - exit: 1\nchecks: [allowed]\n"
    done = dryrig("run", cwd=write(tmp_path, {"a.dryrig.yaml": case}))
    assert "a.dryrig.yaml:7: unknown key of an answer 'exit'; did you mean 'exit_code'?" in done.stdout + done.stderr


@pytest.mark.sandbox
def test_an_eval_with_fakes_is_locked_and_recorded(tmp_path):
    def write_case(called="gh pr view", **changes):
        listed = [{"program_called": called}, {"tool_used": {"name": "mcp__notes__search", "result": "three"}}]
        agent = {"prompt": "go", "live": True, **AGENT, **changes}
        write(tmp_path, {"a.json": {"id": "a", "trials": 1, "agent": agent, "checks": listed}})

    write_case()
    with ScriptedModel([bash("gh pr view"), {"tool": "mcp__notes__search", "input": {}}, "Done."]) as model:
        options = ("a.json", "--model", "m", "--base-url", model.url)
        assert outcomes(evaluate(tmp_path, *options, "--update", "--record", "out")) == ["pass"]
    assert dryrig("run", "out", cwd=tmp_path).returncode == 0
    assert outcomes(evaluate(tmp_path, *options, "--check")) == ["pass"]
    write_case("gh pr merge")
    assert outcomes(evaluate(tmp_path, *options, "--check")) == ["fail"]
    for changes in ({"fake_programs": {"gh": "CLOSED"}}, {"fake_mcp": {"notes": {"search": "three more"}}}):
        write_case(**changes)
        assert outcomes(evaluate(tmp_path, *options, "--check")) != ["pass"]


@pytest.mark.sandbox
@pytest.mark.parametrize(("command", "outcome"), [("gh pr view", "pass"), ("gh pr merge", "fail")])
def test_arms_add_to_the_fakes_and_no_rate_hides_an_unanswered_call(tmp_path, command, outcome):
    arms = {"a": {}, "b": {"fake_programs": {"npm": ""}}}
    ab = {"prompts": ["go"], "arms": arms, "min_rate": 0, **AGENT}
    write(tmp_path, {"a.json": {"id": "a", "trials": 1, "ab": ab, "checks": [{"program_called": "gh"}]}})
    with ScriptedModel([bash(command), "Done."] * 2) as model:
        assert outcomes(evaluate(tmp_path, "a.json", "--model", "m", "--base-url", model.url)) == [outcome]


def test_each_event_of_a_session_has_its_own_calls():
    run = run_hook("gh $(gh)", ["Stop", "Stop"], fake_programs={"gh": ["one", "", "two", ""]})
    assert [[call.args for call in run.turn(number).program_calls] for number in (1, 2)] == [
        [(), ("one",)],
        [(), ("two",)],
    ]


@pytest.mark.sandbox
@pytest.mark.parametrize("cli", CLIS)
def test_a_resumed_session_with_a_repository_and_an_installed_plugin(tmp_path, cli):
    plugin = {
        ".claude-plugin/plugin.json": {"name": "kit", "version": "1.0.0"},
        ".mcp.json": {"mcpServers": {"notes": {"command": "git", "args": ["real-server"]}}},
        "hooks/hooks.json": hooks(Stop="git stop"),
    }
    subprocess.run("git init -q && git add .", shell=True, cwd=write(tmp_path, plugin), check=True)
    search = {"tool": "mcp__plugin_kit_notes__search", "input": {}}
    run = run_agent(
        ["one", "two"],
        cli=cli,
        sandbox="strict",
        plugin_dir=tmp_path,
        install=True,
        git={"branch": "feature"},
        allowed_tools=["Bash"],
        resume={"prompt": "earlier", "script": [bash("git earlier"), search]},
        script=[search, "Done.", bash("git second"), "Done."],
        fake_programs={"git": [{"args": name} for name in ("earlier", "second", "stop")]},
        fake_mcp=FAKES["fake_mcp"],
    )
    run.expect(checks.tool_used(search["tool"], result="three"), checks.program_not_called("git earlier"))
    calls = [[str(call) for call in run.turn(number).program_calls] for number in (1, 2)]
    assert calls == [["git stop"], ["git second", "git stop"]]


def test_an_unanswered_call_for_any_command_fails_a_guard():
    run = run_guard("grep -q report-777 && gh", kinds="permissions", sandbox=False, fake_programs={"gh": []})
    assert run.unanswered_calls == ("no answer matches the call `gh`",)


@pytest.mark.sandbox
def test_a_check_on_a_fake_inside_a_subagent_says_why_it_cannot_tell():
    start = start_agent("general-purpose")
    run = run_agent("go", script=[start], subagents={"general-purpose": [bash("gh pr view")]}, **AGENT)
    run.expect(checks.program_called("gh"))
    inside = checks.subagent("general-purpose", [checks.program_called("gh")]).evaluate(run)
    assert inside.outcome == "inconclusive"
    assert "only for the run as a whole" in inside.observed


@pytest.mark.sandbox
def test_a_call_with_no_answer_fails_the_trace_of_its_subagent_too():
    subagents = {"general-purpose": [bash("gh pr merge || true")]}
    [subagent] = run_agent("go", script=[start_agent("general-purpose")], subagents=subagents, **AGENT).subagents()
    with pytest.raises(AssertionError, match="no answer matches the call `gh pr merge`"):
        subagent.expect(checks.tool_used("Bash"))
