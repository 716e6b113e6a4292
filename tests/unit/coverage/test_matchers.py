import pytest

from dryrig.agents.plugin import Hook
from dryrig.agents.registry import profile_for
from dryrig.coverage.matchers import alternatives

DIALECT = profile_for("claude").load_hooks()


@pytest.mark.parametrize(
    ("matcher", "subject", "expected"),
    [
        ("Read|Write", "Write", {"Read": False, "Write": True}),
        ("Read, Write", "Read", {"Read": True, "Write": False}),
        ("^(Read|Write)$", "Read", {"Read": True, "Write": False}),
        ("Bash|mcp__.*", "mcp__a__b", {"Bash": False, "mcp__.*": True}),
        ("mcp__(a|b)__(?:get|put)", "mcp__a__put", {"a": True, "b": False, "get": False, "put": True}),
        ("^(?!Read|Write).*", "Bash", {"^(?!Read|Write).*": True}),
        ("^(a|b)+$", "ab", {"^(a|b)+$": True}),
        (r"^[|B]ash|x\|y", "Bash", {"^[|B]ash": True, r"x\|y": False}),
        ("(Bash", "Bash", {"(Bash": False}),
        ("*", "Bash", {}),
    ],
)
def test_each_alternative_is_matched_by_itself(matcher, subject, expected):
    found = alternatives(DIALECT, Hook(event="PreToolUse", command="true", matcher=matcher))
    assert {choice.text: choice.matches(DIALECT, subject) for choice in found} == expected


def test_a_matcher_that_the_cli_ignores_has_no_alternatives():
    assert alternatives(DIALECT, Hook(event="Stop", command="true", matcher="a|b")) == []
