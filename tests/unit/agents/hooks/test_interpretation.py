"""The engine gives the outcomes that were observed in Copilot CLI and Gemini CLI, from sketches of their dialects."""

import json

import pytest

from dryrig.agents.hooks.matching import diagnose_hook, sample_event, why_skipped
from dryrig.agents.hooks.output import interpret
from dryrig.agents.hooks.precedence import combine
from dryrig.agents.plugin import Hook
from dryrig.core.events import HookFiring
from support.hook_outputs import interpret_output, nested
from support.sketches.copilot_hooks import HOOKS as COPILOT
from support.sketches.gemini_hooks import HOOKS as GEMINI

BLOCK = {"decision": "block", "reason": "why"}
NESTED_DENY = nested("PreToolUse", permissionDecision="deny", permissionDecisionReason="why")
TOP_LEVEL_DENY = {"permissionDecision": "deny", "permissionDecisionReason": "why"}


@pytest.mark.parametrize(
    ("event", "stdout", "stderr", "exit_code", "stops", "model_text"),
    [
        *(("PreToolUse", "", "why", status, True, "") for status in (1, 2, 3, 127, -9, None)),
        ("PreToolUse", "", "", 2, True, ""),
        ("PreToolUse", TOP_LEVEL_DENY, "", 0, True, "why"),
        ("PreToolUse", NESTED_DENY, "", 0, True, "why"),
        ("PreToolUse", nested("PreToolUse", permissionDecision="ask"), "", 0, True, ""),
        ("PreToolUse", BLOCK, "", 0, False, ""),
        ("PreToolUse", {"continue": False}, "", 0, False, ""),
        ("PreToolUse", f"log\n{json.dumps(TOP_LEVEL_DENY)}", "", 0, False, ""),
        ("PermissionRequest", {"behavior": "deny"}, "", 0, True, ""),
        ("PermissionRequest", nested("PermissionRequest", decision={"behavior": "deny"}), "", 0, False, ""),
        ("PermissionRequest", "plain", "", 0, True, ""),
        ("PermissionRequest", "", "", 1, True, ""),
        ("PostToolUse", BLOCK, "", 0, False, "why"),
        ("UserPromptSubmit", BLOCK, "", 0, True, ""),
        ("Stop", BLOCK, "", 0, True, "why"),
        *((event, "", "why", 2, False, "") for event in ("PostToolUse", "UserPromptSubmit", "Stop")),
    ],
)
def test_copilots_decisions(event, stdout, stderr, exit_code, stops, model_text):
    effect = interpret_output(COPILOT, event, stdout, stderr, exit_code)
    assert (effect.stops, effect.model_text, effect.halted) == (stops, model_text, False)


@pytest.mark.parametrize(
    ("event", "stdout", "stderr", "exit_code", "stops", "model_text"),
    [
        *(("PreToolUse", "", "why", status, True, "why") for status in (2, 3, 127)),
        ("PreToolUse", "why", "", 2, True, "why"),
        ("PreToolUse", {"decision": "deny"}, "", 0, True, ""),
        ("PreToolUse", BLOCK, "", 1, True, "why"),
        ("PreToolUse", "", json.dumps(BLOCK), 0, True, "why"),
        ("PreToolUse", "", "", 2, False, ""),
        ("PreToolUse", {}, "why", 2, False, ""),
        ("PreToolUse", NESTED_DENY, "", 2, False, ""),
        ("PreToolUse", TOP_LEVEL_DENY, "", 0, False, ""),
        *(("PreToolUse", "", "why", status, False, "") for status in (1, -9, None)),
        ("PreToolUse", f"log\n{json.dumps(BLOCK)}", "", 0, False, ""),
        ("PreToolUse", {"decision": "ask"}, "", 0, True, ""),
        ("PreToolUse", {"continue": False}, "", 0, True, ""),
        ("PostToolUse", "", "why", 2, False, "why"),
        ("PostToolUse", BLOCK, "", 0, False, "why"),
        ("UserPromptSubmit", "", "why", 2, True, ""),
        ("Stop", "", "why", 2, True, "why"),
        ("Stop", BLOCK, "", 0, True, "why"),
    ],
)
def test_geminis_decisions(event, stdout, stderr, exit_code, stops, model_text):
    effect = interpret_output(GEMINI, event, stdout, stderr, exit_code)
    assert (effect.stops, effect.model_text) == (stops, model_text)


@pytest.mark.parametrize(
    ("dialect", "event", "stdout", "stderr", "exit_code", "code"),
    [
        (GEMINI, "PreToolUse", "", "", 2, "block-without-reason"),
        (GEMINI, "PreToolUse", "", "why", 1, "exit-status"),
        (GEMINI, "PreToolUse", {"decision": 1}, "", 0, "invalid-output"),
        (GEMINI, "PreToolUse", nested("PreToolUse", additionalContext="hint"), "", 0, "context-undelivered"),
        (GEMINI, "PreToolUse", nested("PreToolUse", permissionDecision="deny"), "", 0, "ignored-verdict"),
        (GEMINI, "SessionStart", {"additionalContext": "hint"}, "", 0, "ignored-context"),
        (GEMINI, "PreToolUse", nested("PreToolUse", updatedInput="b"), "", 0, "ignored-key"),
        (COPILOT, "PreToolUse", {"decision": "deny"}, "", 0, "ignored-verdict"),
        (COPILOT, "SessionStart", {"hookSpecificOutput": {"additionalContext": "hint"}}, "", 0, "ignored-context"),
        (COPILOT, "Stop", "", "why", 2, "exit-status"),
        (COPILOT, "SessionStart", "hint", "", 0, "plain-stdout"),
    ],
)
def test_output_without_effect_is_reported(dialect, event, stdout, stderr, exit_code, code):
    assert interpret_output(dialect, event, stdout, stderr, exit_code).lost_codes == (code,)


@pytest.mark.parametrize(
    ("dialect", "top_level_on", "nested_on"),
    [
        (
            COPILOT,
            {"SessionStart", "UserPromptSubmit", "PreToolUse", "PostToolUse", "PostToolUseFailure", "SubagentStart"},
            {"PreToolUse"},
        ),
        (GEMINI, set(), {"SessionStart", "UserPromptSubmit", "PostToolUse"}),
    ],
)
def test_where_context_is_delivered(dialect, top_level_on, nested_on):
    def delivering(stdout):
        return {event for event in dialect.events if interpret_output(dialect, event, stdout).model_text == "hint"}

    assert delivering({"additionalContext": "hint"}) == top_level_on
    assert delivering(nested("Stop", additionalContext="hint")) == nested_on
    assert delivering("hint") == set()


def test_gemini_delivers_long_context_whole_but_escaped():
    effect = interpret_output(GEMINI, "SessionStart", nested("SessionStart", additionalContext="<b>" + "x" * 20_000))
    assert effect.model_text == "&lt;b&gt;" + "x" * 20_000


@pytest.mark.parametrize(("event", "texts"), [("UserPromptSubmit", ["", "b"]), ("SessionStart", ["a", "b"])])
def test_copilot_keeps_only_the_last_context_for_a_prompt(event, texts):
    effects = [interpret_output(COPILOT, event, {"additionalContext": text}) for text in "ab"]
    firings = combine(COPILOT, [HookFiring(event=event, effect=effect) for effect in effects])
    assert [firing.effect.model_text for firing in firings] == texts


@pytest.mark.parametrize(
    ("dialect", "tool", "answer", "new_input"),
    [
        (COPILOT, "Read", {"modifiedArgs": {"path": "b"}}, {"path": "b"}),
        (COPILOT, "Bash", nested("PreToolUse", updatedInput={"command": "b"}), {"command": "b"}),
        (GEMINI, "run_shell_command", nested("PreToolUse", tool_input={"command": "b"}), {"command": "b"}),
        (GEMINI, "run_shell_command", nested("PreToolUse", updatedInput={"command": "b"}), None),
    ],
)
def test_rewrites(dialect, tool, answer, new_input):
    effect = interpret_output(dialect, "PreToolUse", answer, tool_name=tool)
    assert (effect.updated_input, effect.blocked) == (new_input, False)


@pytest.mark.parametrize("dialect", [COPILOT, GEMINI])
def test_a_guard_that_times_out_lets_the_call_run(dialect):
    hook = Hook(event="PreToolUse", command="guard", timeout=10)
    effect = interpret(dialect, hook, {}, exit_code=None, stdout="", stderr="why", timed_out=True)
    assert (effect.blocked, effect.crash, effect.lost_codes) == (False, "it timed out after 10 s", ("timeout",))


def test_copilot_waits_for_an_async_hook():
    assert interpret_output(COPILOT, "PreToolUse", TOP_LEVEL_DENY, is_async=True).blocked


@pytest.mark.parametrize(
    ("dialect", "tool", "matching", "missing"),
    [
        (COPILOT, "Write", ["Edit|Write", "Wr.*"], ["Wr", "ri."]),
        (COPILOT, "Agent", ["Agent", "Task"], ["task"]),
        (COPILOT, "Skill", ["skill"], ["Skill"]),
        (COPILOT, "mcp__notes__add", ["notes-add"], ["mcp__.*"]),
        (GEMINI, "Bash", ["shell", "run_shell_command"], ["Bash"]),
        (GEMINI, "mcp__notes__add", ["mcp_notes_add"], ["mcp__.*"]),
    ],
)
def test_tool_matchers(dialect, tool, matching, missing):
    hooks = [Hook(event="PreToolUse", command="", matcher=matcher) for matcher in matching + missing]
    assert [hook.matcher for hook in hooks if not why_skipped(dialect, hook, {"tool_name": tool})] == matching


def test_other_matchers():
    hook = Hook(event="SessionStart", command="", matcher="startup|clear|compact")
    assert "never matches" in diagnose_hook(GEMINI, hook).message
    assert why_skipped(COPILOT, hook, {"source": "new"}) is None
    hook = Hook(event="PreToolUse", command="", matcher="write_file")
    assert sample_event(GEMINI, hook) == {"hook_event_name": "PreToolUse", "tool_name": "Write"}
