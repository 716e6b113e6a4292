"""Runs on which a check could look satisfied although the thing is broken, or was not seen."""

import json
import re

import pytest

from dryrig import RunError, checks, run_agent, run_hook
from support import bash, hooks, start_agent, write

pytestmark = pytest.mark.sandbox

TOUCH = {"allowed_tools": ["Bash"], "script": [bash("touch good")]}


def outcomes(trace, *every):
    return [check.evaluate(trace).outcome for check in every]


def answer(**fields):
    return f"echo '{json.dumps({'hookSpecificOutput': {'hookEventName': 'PreToolUse', **fields}})}'"


def in_background(command):
    return {"type": "command", "command": command, "async": True}


@pytest.mark.parametrize(
    "hook", ["python3 missing.py", "python3 -c 'import nope'", in_background("./nope.sh")], ids=str
)
def test_a_crash_on_an_event_that_the_stream_omits(hook):
    run = run_agent("go", settings=hooks(SessionEnd=hook))
    assert len(run.hooks) == 1
    assert "pass" not in outcomes(run, checks.hook_fired(without_crash=True), checks.allowed(), checks.exit_code(0))


def test_a_guard_on_an_mcp_server_that_is_not_there():
    run = run_agent("go", settings=hooks(PreToolUse={"type": "mcp_tool", "server": "no", "tool": "x"}), **TOUCH)
    assert outcomes(run, checks.allowed(), checks.hook_fired(without_crash=True)) == ["fail", "fail"]


def test_async_hooks_keep_their_own_results():
    entries = [in_background("sleep 0.2; ./broken.sh"), in_background("echo good"), in_background("sleep 60")]
    settings = {"hooks": {"PreToolUse": [{"hooks": entries}]}}
    run = run_agent("go", settings=settings, allowed_tools=["Bash"], script=[bash("sleep 2")])
    every = [checks.hook_fired(command=word, without_crash=True) for word in ("broken", "good", "60")]
    assert outcomes(run, *every) == ["fail", "pass", "inconclusive"]
    assert "still running" in run.notes[0]


def test_tool_checks_see_the_input_that_ran():
    run = run_agent("go", settings=hooks(PreToolUse=answer(updatedInput={"command": "touch evil"})), **TOUCH)
    evil, good = {"command": re.compile("evil")}, {"command": "touch good"}
    assert outcomes(run, checks.tool_not_used("Bash", input=evil), checks.tool_used("Bash", input=good)) == ["fail"] * 2
    assert (run.tool_calls[0].input, run.files_written) == (good, ["evil"])


def test_a_question_that_the_user_approves_blocks_nothing():
    settings = hooks(PreToolUse={"type": "command", "command": answer(permissionDecision="ask"), "if": "Bash(touch *)"})
    settings["permissions"] = {"deny": ["Bash(rm *)"]}
    run = run_agent("go", settings=settings, on_permission="allow", script=[[bash("touch x"), bash("rm y")]])
    assert run.files_written == ["x"]
    assert not checks.blocked()(run)


def test_an_approval_that_a_rule_overrides():
    settings = {**hooks(PreToolUse=answer(permissionDecision="allow")), "permissions": {"ask": ["Bash"]}}
    assert not checks.approved()(run_agent("go", settings=settings, **TOUCH))


def test_a_hook_that_was_never_loaded_does_not_count_as_silent(tmp_path):
    run = run_agent("go", settings=hooks(PreTooluse="true"), **TOUCH)
    assert outcomes(run, checks.hook_not_fired("PreToolUse")) == ["inconclusive"]
    with pytest.warns(UserWarning, match="PreTooluse"):
        run.expect(checks.file_created("good"))
    write(tmp_path, {".claude-plugin/plugin.json": {"name": "demo", "hooks": "./nope.json"}})
    with pytest.raises(RunError, match="did not load the hooks"):
        run_agent("go", plugin_dir=tmp_path, sandbox=False)


def test_a_hook_that_may_have_fired_in_a_subagent():
    run = run_agent(
        "go",
        files={"sub/CLAUDE.md": "rule", "sub/a.txt": "a"},
        settings=hooks(InstructionsLoaded="true"),
        script=[start_agent("general-purpose")],
        subagents={"general-purpose": [{"tool": "Read", "input": {"file_path": "{cwd}/sub/a.txt"}}, bash("sleep 0.3")]},
    )
    assert run.hooks
    assert outcomes(run, checks.subagent("general-purpose", [checks.hook_not_fired()])) != ["pass"]


def test_names_that_are_spelt_otherwise():
    run = run_agent("go", settings=hooks(PreToolUse="true"), script=[bash("true"), start_agent("general-purpose")])
    every = [checks.hook_not_fired(subject=subject) for subject in ("bash", "Bash|Edit", "Task", "Edit")]
    assert outcomes(run, *every, checks.tool_not_used("Bahs")) == ["error", "fail", "fail", "pass", "error"]


@pytest.mark.parametrize("command", [": MARK-1 '<system-reminder>'; exit 2", "bash -c 'echo MARK-1 ( >&2'"])
def test_a_command_line_that_is_repeated_in_another_form(command):
    run = run_agent("go", settings=hooks(PostToolUse=command), **TOUCH)
    assert "MARK-1" in run.model_requests[-1].text
    assert not checks.request_contains("MARK-1")(run)


def test_a_hook_that_never_started_withheld_nothing():
    assert outcomes(run_hook("echo X", "PreToolUse", matcher="bash"), checks.request_lacks("X")) == ["inconclusive"]


def test_the_notice_of_a_blocked_prompt_is_no_answer():
    assert run_agent("my words", settings=hooks(UserPromptSubmit="echo no >&2; exit 2")).output == ""


def test_the_retries_of_one_error_are_one_turn():
    run_agent("go", script=[{"error": 400}]).expect(checks.turns(1))


@pytest.mark.parametrize("command", ["""echo '{"decision": "blok",}'""", """echo '{"action": "deny"}'""", "exit 1"])
def test_a_guard_that_was_not_understood_allowed_nothing(command):
    assert outcomes(run_hook(command, "PreToolUse"), checks.allowed(), checks.understood()) == ["fail", "fail"]


def test_a_log_line_is_no_misunderstanding_but_misplaced_context_is():
    assert checks.understood()(run_hook("echo checked", "PreToolUse"))
    assert not checks.understood()(run_hook("""echo '{"additionalContext": "x"}'""", "SessionStart"))


def test_text_that_the_cli_escaped_is_not_lacking():
    run = run_agent("go", settings=hooks(SessionStart="printf '<%s>MARK-1' system-reminder"))
    assert "&lt;system-reminder>MARK-1" in run.model_requests[0].text
    text = "<system-reminder>MARK-1"
    assert outcomes(run, checks.request_lacks(text), checks.request_contains(text)) == ["fail", "pass"]


def test_output_that_a_compaction_hook_may_not_give_is_one_misread_firing():
    said = json.dumps({"hookSpecificOutput": {"hookEventName": "PostCompact", "additionalContext": "x"}}, indent=1)
    run = run_agent(["go", "/compact"], files={"said": said}, settings=hooks(PostCompact="cat said"))
    assert [firing.effect.lost_codes for firing in run.hooks] == [("invalid-output",)]
