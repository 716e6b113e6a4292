"""The effect of a hook's output under Codex's rules."""

from functools import partial

import pytest

from dryrig.agents.clis.codex.hooks import HOOKS
from support.hook_outputs import interpret_output, nested

DENY = {"permissionDecision": "deny", "permissionDecisionReason": "no"}


def specific(event="PreToolUse", **fields):
    return nested(event, **fields)


effect_of = partial(interpret_output, HOOKS, tool_name="Bash")


@pytest.mark.parametrize(
    ("event", "output", "code", "words"),
    [
        ("PreToolUse", (specific(permissionDecision="deny"),), "block-without-reason", "permissionDecisionReason"),
        ("PreToolUse", (specific(**DENY), "", 2), "block-without-reason", "stdout is not read"),
        ("PreToolUse", (specific(**DENY), "", 1), "output-with-failure", "exit with status 0"),
        ("PreToolUse", (specific(permissionDecision="ask"),), "ask-ignored", 'use "deny"'),
        ("PreToolUse", ({**specific(**DENY), "version": 1},), "invalid-output", '"version" on PreToolUse; remove it'),
        ("PreToolUse", ({**specific(**DENY), "suppressOutput": True},), "invalid-output", "suppressOutput"),
        ("PreToolUse", ({"continue": False},), "halt-voids", "exit with status 2"),
        ("PreToolUse", (specific(permissionDecision="allow"),), "approval-ignored", "leave it out"),
        ("PreToolUse", (specific(permissionDecision="allow", additionalContext="x"),), "invalid-output", '"allow"'),
        ("PostToolUse", ({"suppressOutput": True},), "void-output", "remove it"),
        ("SessionStart", ({"additionalContext": "x"},), "invalid-output", "inside hookSpecificOutput"),
        ("SessionStart", ("[notes] Be brief.",), "context-undelivered", "starts with ["),
        ("Stop", (specific("Stop", additionalContext="x"),), "invalid-output", '"decision": "block"'),
        ("PreCompact", ("", "no", 2), "cannot-block", '{"continue": false}'),
        ("SessionEnd", ("bye",), "plain-stdout", "reads no output"),
    ],
)
def test_each_loss_has_a_code_a_cause_and_a_fix(event, output, code, words):
    effect = effect_of(event, *output)
    assert (effect.blocked, effect.model_text, effect.lost_codes) == (False, "", (code,))
    assert words in effect.lost[0]
    assert "; " in effect.lost[0]


def test_an_async_hook_decides_nothing_and_its_context_comes_later():
    effect = effect_of("PreToolUse", specific(**DENY, additionalContext="later"), is_async=True)
    assert (effect.blocked, effect.model_text, effect.later_text) == (False, "", "later")
    assert effect.lost_codes == ("async-verdict", "async-context")


def test_the_limit_of_context_is_the_hooks_own_to_set():
    assert "middle" not in effect_of("SessionStart", "middle".center(10_001, "x")).model_text
    assert "middle" in effect_of("SessionStart", "middle".center(10_000, "x")).model_text
    assert (
        "middle" in effect_of("SessionStart", "middle".center(20_000), entry={"additionalContextLimit": 0}).model_text
    )
