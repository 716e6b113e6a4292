"""The effect of a hook's output under Claude Code's rules."""

import json
from functools import partial

import pytest

from dryrig.agents.clis.claude.hooks import HOOKS
from support.hook_outputs import interpret_output, nested

read = partial(interpret_output, HOOKS)
DENY = nested("PreToolUse", permissionDecision="deny", permissionDecisionReason="no")
CONTEXT = nested("SessionStart", additionalContext="text")


@pytest.mark.parametrize(
    ("effect", "reason", "fix"),
    [
        (read("SessionStart", {"additionalContext": "text"}), "top-level key", '"hookEventName": "SessionStart"'),
        (read("SessionStart", {"additional_context": "text"}), "additional_context", '"additionalContext"'),
        (read("SessionStart", {"hookSpecificOutput": {"additionalContext": "x"}}), "no hookEventName", "add"),
        (read("SessionStart", nested("Stop", additionalContext="x")), 'is "Stop"', 'must be "SessionStart"'),
        (read("SessionStart", "x" * 10_001), "over 10,000", "shorten"),
        (read("SessionStart", CONTEXT, is_async=True), "misses this request", 'remove "async"'),
        (read("SessionStart", {"systemMessage": "text"}), "never reaches the model", "additionalContext"),
        (read("SessionStart", stderr="no", exit_code=2), "block is ignored", "UserPromptSubmit"),
        (read("PreToolUse", f"checking\n{json.dumps(DENY)}"), "other text around it", "logs to stderr"),
        (read("PreToolUse", stderr=json.dumps(DENY), exit_code=2), "JSON on stderr", "print it on stdout"),
        (read("PreToolUse", stderr="no", exit_code=1), "status 1 blocks nothing", "status 2"),
        (read("PreToolUse", "the reason", exit_code=2), "stdout is dropped", "on stderr"),
        (read("PreToolUse", {"decision": "deny"}), "whole output is discarded", 'write "block"'),
        (read("PreToolUse", {"block": True}), '"block" is ignored', "permissionDecision"),
        (read("PreToolUse", {"permissionDecision": "deny"}), "top-level key", "inside hookSpecificOutput"),
        (read("PreToolUse", nested("PreToolUse", permisionDecision="deny")), "ignored", '"permissionDecision"'),
        (read("PreToolUse", {"continue": False}), "after the tool has run", "to block"),
        (read("PreToolUse", '{"decision": "block",}'), "not valid JSON", "encoder"),
        (read("PreToolUse", f'{{"async": true}}\n{json.dumps(DENY)}'), "cannot block", 'remove "async"'),
        (read("PostToolUse", stderr="no", exit_code=2), "after the call", "PreToolUse"),
        (read("PostToolUse", "some context"), "plain stdout", "additionalContext"),
        (read("PermissionRequest", stderr="no", exit_code=2), "ignored", '"behavior": "deny"'),
        (read("Stop", nested("Stop", decision="block")), '"decision" in hookSpecificOutput', "top level"),
        (read("Stop", stderr="x: No such file", exit_code=2), "missing script", '"decision": "block"'),
        (read("PreCompact", nested("PreCompact", additionalContext="x")), "takes no hookSpecificOutput", "remove"),
        (read("Setup", nested("Setup", additionalContext="x")), "not delivered", "SessionStart"),
    ],
)
def test_lost_output_gets_one_sentence_with_reason_and_fix(effect, reason, fix):
    [sentence] = effect.lost
    [diagnostic] = effect.diagnostics
    assert sentence == f"{diagnostic.message}; {diagnostic.fix}"
    assert reason in sentence
    assert fix in sentence


@pytest.mark.parametrize(
    "effect",
    [
        read("PreToolUse"),
        read("PreToolUse", {}),
        read("PreToolUse", DENY, stderr="a log line"),
        read("PreToolUse", stderr="no", exit_code=2),
        read("PreToolUse", nested("PreToolUse", permissionDecision="allow", permissionDecisionReason="fine")),
        read("SessionStart", "text"),
        read("SessionStart", {**CONTEXT, "continue": True, "suppressOutput": True}),
        read("Stop", {"decision": "block", "reason": "go on"}),
        read("PostToolUse", is_async=True),
    ],
)
def test_a_correct_hook_loses_nothing(effect):
    assert (effect.lost, effect.crash) == ((), "")


@pytest.mark.parametrize(
    ("stdout", "blocked"),
    [
        ('\xa0{"decision": "block"}\u2028', True),
        ('\x1c{"decision": "block"}', False),
        ('{"decision": "block", "x": NaN}', False),
        ('{"decision": "approve", "decision": "block"}', True),
        ('{"decision": "block", "reason": "a\nb"}', False),
        ('{"decision": "block", "x": ' + "9" * 5000 + "}", True),
    ],
    ids=range(6),
)
def test_json_is_read_as_javascript_reads_it(stdout, blocked):
    assert read("PreToolUse", stdout).blocked is blocked


@pytest.mark.parametrize(
    ("effect", "blocked", "model_text"),
    [
        (read("PreCompact", "keep", trigger="auto"), False, "keep"),
        (read("PreCompact", stderr="no", exit_code=2, trigger="auto"), True, ""),
        (read("PostCompact", "note", trigger="auto"), False, ""),
        (read("Elicitation", nested("Elicitation", action="decline")), True, ""),
        (read("Elicitation", nested("Elicitation", action="decline"), exit_code=1), False, ""),
        (read("ConfigChange", {"decision": "block", "reason": "no"}), True, ""),
        (read("WorktreeCreate", "making it\n/work/tree\n"), False, "/work/tree"),
        (read("WorktreeCreate", stderr="no", exit_code=1), True, "no"),
        (read("WorktreeCreate"), True, ""),
        (read("Notification", nested("Notification", additionalContext="x")), False, ""),
        (read("PostToolUse", nested("PostToolUse", updatedMCPToolOutput="new"), tool_name="mcp__s__t"), False, "new"),
        (read("PostToolUse", nested("PostToolUse", updatedMCPToolOutput="new"), tool_name="Bash"), False, ""),
    ],
)
def test_events_outside_the_conformance_scenarios(effect, blocked, model_text):
    assert (effect.blocked, effect.model_text) == (blocked, model_text)


@pytest.mark.parametrize(
    ("event", "answer", "model_text"),
    [
        ("PreToolUse", {"decision": "block", "reason": "its own"}, "its own"),
        ("PermissionRequest", {"decision": "block", "reason": "its own"}, "failed"),
        ("PermissionRequest", nested("PermissionRequest", decision={"behavior": "deny", "message": "no"}), "no"),
    ],
)
def test_a_hook_that_fails_closed_keeps_only_a_block_that_the_event_accepts(event, answer, model_text):
    effect = read(event, answer, "failed", 1, entry={"onFailure": "block"})
    assert (effect.blocked, effect.model_text) == (True, model_text)


def test_the_clis_report_of_rejected_json_is_not_taken_for_a_crash():
    report = "Failed to run: Hook returned incorrect event name: expected 'Stop' but got 'SessionStart'. Full stdout: "
    effect = read("Stop", stderr=report + json.dumps(CONTEXT, indent=2), exit_code=1)
    assert effect == read("Stop", CONTEXT)
    assert effect.lost
