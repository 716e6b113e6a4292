"""Which hooks Claude Code starts, and the advice for those that it never does."""

import pytest

from dryrig import InvalidInput
from dryrig.agents.clis.claude.hooks import HOOKS
from dryrig.agents.hooks.matching import diagnose_hook, why_skipped
from dryrig.agents.plugin import Hook
from dryrig.core.events import as_sentence


def hook(event="PreToolUse", **options):
    return Hook(event=event, command="true", **options)


def call(tool, **tool_input):
    return {"hook_event_name": "PreToolUse", "cwd": "/project", "tool_name": tool, "tool_input": tool_input}


@pytest.mark.parametrize(
    ("entry", "fix"),
    [
        (hook(matcher="bash"), 'write "Bash"'),
        (hook(matcher="Edit Write"), 'write "Edit|Write"'),
        (hook(matcher="Bash(git *)"), 'use the matcher "Bash"'),
        (hook(matcher="Bash(rm:*)|Write(*.env)"), 'use the matcher "Bash|Write"'),
        (hook(matcher="*.py"), 'write ".*"'),
        (hook(matcher="(?i)bash"), "not a valid JavaScript"),
        (hook(matcher="mcp__github"), 'write "mcp__github__.*"'),
        (hook("SessionStart", matcher="start"), "startup, resume"),
        (hook("UserPromptSubmit", condition="Bash(*)"), "remove the `if`"),
        (hook(condition="Bash(git *)|Bash(rm *)"), "exactly one rule"),
        (hook(condition="bash(git *)"), 'write "Bash"'),
        (hook(condition="mcp__github__*"), "one whole tool name"),
        (hook(condition="WebFetch(domain:example.com)"), "test inside the hook"),
        (hook(matcher="Write", condition="Edit(*.py)"), "make them agree"),
        (hook("PreTooluse"), "did you mean 'PreToolUse'"),
    ],
)
def test_a_hook_that_can_never_fire_is_reported_with_the_fix(entry, fix):
    assert fix in as_sentence(diagnose_hook(HOOKS, entry))


@pytest.mark.parametrize(
    "entry",
    [
        *(hook(matcher=text) for text in (None, "", "*", "Task", "MultiEdit|Edit", "bash|Bash", "mcp__a__b", "Todo.*")),
        hook(matcher="Bash(.*)"),
        hook(matcher="Write|Edit", condition="Edit(*.py)"),
        hook(matcher="Task", condition="Agent"),
        hook(condition="Bash(echo (a) | b)"),
        hook("Stop", matcher="anything("),
        hook("SessionStart", matcher="startup|nonsense"),
        hook("SubagentStop", matcher="my-plugin:my agent"),
    ],
)
def test_a_hook_that_can_fire_is_not_reported(entry):
    assert diagnose_hook(HOOKS, entry) is None


def test_a_pattern_with_a_back_reference_is_an_error_and_not_a_miss():
    with pytest.raises(InvalidInput, match="use run_agent"):
        why_skipped(HOOKS, hook(matcher=r"(a)\1"), call("Bash"))


def test_a_path_rule_that_would_hang_a_backtracking_engine_is_answered():
    entry = hook(condition=f"Write({'*a' * 30}*b)")
    assert "does not match" in why_skipped(HOOKS, entry, call("Write", file_path=f"/project/{'a' * 100}"))


def test_a_pattern_that_would_hang_a_backtracking_engine_is_answered():
    assert "does not match" in why_skipped(
        HOOKS, hook(matcher="(.*)*(.*)*(.*)*!"), call("mcp__plugin_demo_server__a_tool")
    )
