"""Which hooks Codex starts, and the advice for those that it never does."""

import pytest

from dryrig.agents.clis.codex.hooks import HOOKS
from dryrig.agents.hooks.matching import diagnose_hook, why_skipped
from dryrig.agents.plugin import Hook
from dryrig.core.events import as_sentence


@pytest.mark.parametrize(
    ("matcher", "words"),
    [
        ("Read|Grep", "no Read tool"),
        ("Edit, Write", 'write "Edit|Write"'),
        ("exec_command", "write Bash"),
        ("^(?!Read)", "look-ahead"),
        ("mcp__plugin_demo_notes__.*", "without its plugin"),
        ("mcp__my-notes__.*", "writes _ for each -"),
        ("Bash(git *)", "only the tool's name"),
    ],
)
def test_a_dead_matcher_is_explained(matcher, words):
    assert words in as_sentence(diagnose_hook(HOOKS, Hook(event="PreToolUse", command="", matcher=matcher)))


@pytest.mark.parametrize("matcher", ["(?x) B a s h", "[[A-Z]&&[^C]]ash", r"\p{Latin}ash", "(.*)*(.*)*sh"])
def test_any_pattern_that_rust_accepts_is_evaluated(matcher):
    hook = Hook(event="PreToolUse", command="", matcher=matcher)
    assert why_skipped(HOOKS, hook, {"tool_name": "Bash"}) is None
    assert "does not match" in why_skipped(HOOKS, hook, {"tool_name": "Agent"})


@pytest.mark.parametrize("matcher", ["\ud800|Bash", "(a{1000}){1000}|Bash", "(" * 5000])
def test_a_pattern_that_rust_rejects_matches_nothing(matcher):
    hook = Hook(event="PreToolUse", command="", matcher=matcher)
    assert "not a valid Rust regular expression" in why_skipped(HOOKS, hook, {"tool_name": "Bash"})
