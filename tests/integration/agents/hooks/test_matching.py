import json
import random
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dryrig import InvalidInput
from dryrig.agents.clis.claude.hooks.matching import why_never, why_skipped
from dryrig.agents.hooks.js_regex import InvalidRegex, UnsupportedRegex, search
from dryrig.agents.plugin import Hook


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
def test_a_hook_that_can_never_fire_is_told_the_fix(entry, fix):
    assert fix in why_never(entry)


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
def test_a_hook_that_can_fire_is_not_accused(entry):
    assert why_never(entry) is None


def test_a_pattern_with_a_back_reference_is_an_error_and_not_a_miss():
    with pytest.raises(InvalidInput, match="use run_agent"):
        why_skipped(hook(matcher=r"(a)\1"), call("Bash"))


def test_a_pattern_that_would_hang_a_backtracking_engine_is_answered():
    assert "does not match" in why_skipped(hook(matcher="(.*)*(.*)*(.*)*!"), call("mcp__plugin_demo_server__a_tool"))


@given(st.text(alphabet="ab $`'\"\\(){}<>|&;#\n=*", max_size=30))
def test_a_command_that_comes_first_is_seen_whatever_follows(rest):
    assert why_skipped(hook(condition="Bash(git push *)"), call("Bash", command=f"git push; {rest}")) is None


REGEX_PIECES = [
    *"ab-.^$|*+?()[]{}\\,2",
    "(?:",
    "(?<=",
    "(?<!",
    ")",
    "(?=",
    "(?!",
    "(?<n>",
    "(?P<n>",
    "(?>",
    "[^",
    "{2}",
    "{,2}",
    "{1,}",
]
REGEX_PIECES += [r"\w", r"\d", r"\s", r"\b", r"\B", r"\A", r"\Z", r"\x61", r"\p"]
SUBJECTS = ["a", "ab", "aab", "a-b", "b2", "A", "Z", "p", "a b", "a{,2}", "é", "a]"]


@pytest.mark.needs("node")
def test_regexes_agree_with_javascript():
    rng = random.Random(0)
    sources = ["".join(rng.choices(REGEX_PIECES, k=rng.randint(1, 6))) for _ in range(10_000)]
    script = """const [sources, subjects] = JSON.parse(require("fs").readFileSync(0, "utf8"));
        console.log(JSON.stringify(sources.map(source => {
            try { return subjects.map(subject => new RegExp(source).test(subject)) } catch { return null } })))"""
    node = subprocess.run(["node", "-e", script], input=json.dumps([sources, SUBJECTS]), capture_output=True, text=True)
    compared = 0
    for source, expected in zip(sources, json.loads(node.stdout), strict=True):
        try:
            ours = [search(source, subject) for subject in SUBJECTS]
        except InvalidRegex:
            ours = None
        except UnsupportedRegex:
            continue
        assert ours == expected, source
        compared += 1
    assert compared > 9900
