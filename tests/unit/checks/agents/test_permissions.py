"""The `permission` check passes only on a decision that the trace shows."""

import re

import pytest

from dryrig import Trace, checks
from dryrig.core.events import Permission, ToolCall

BY_RULE = Permission("deny", "rule", "Bash(make *)", ".claude/settings.json")
BY_HOOK = Permission("deny", "hook", "sh hooks/guard.sh")
BY_MODE = Permission("deny", "mode", "dontAsk")


def trace_of(*permissions):
    calls = (
        ToolCall(id=str(number), name="Bash", input={"command": f"make {number}"}, status="denied", permission=found)
        for number, found in enumerate(permissions)
    )
    return Trace(target="agent", observed=("tools",), events=tuple(calls))


@pytest.mark.parametrize(
    ("found", "decision", "options", "outcome"),
    [
        (BY_RULE, "deny", {"rule": "Bash(make *)", "file": "settings.json"}, "pass"),
        (BY_RULE, "deny", {"rule": "Bash(make"}, "fail"),
        (BY_RULE, "deny", {"file": "settings.local.json"}, "fail"),
        (BY_RULE, "deny", {"by": "hook"}, "fail"),
        (BY_RULE, "ask", {}, "fail"),
        (BY_RULE, "deny", {"command": "make"}, "inconclusive"),
        (BY_HOOK, "deny", {"hook": "guard.sh"}, "pass"),
        (BY_HOOK, "deny", {"hook": "other.sh"}, "fail"),
        (BY_MODE, "deny", {}, "fail"),
        (BY_MODE, "ask", {}, "pass"),
        (BY_MODE, "deny", {"mode": "dontAsk"}, "pass"),
        (Permission("ask", "default"), "deny", {}, "fail"),
        (Permission("deny", "hook", "x", crash="x: not found"), "deny", {}, "fail"),
        (Permission("allow", "default", crash="x: not found"), "allow", {}, "inconclusive"),
        (Permission("deny", "default"), "deny", {}, "fail"),
        (Permission("deny", "default"), "ask", {"by": "default"}, "pass"),
        (Permission("deny"), "deny", {}, "inconclusive"),
        (Permission("deny"), "deny", {"by": "rule"}, "inconclusive"),
        (Permission("deny", "rule"), "deny", {"rule": "Bash"}, "inconclusive"),
        (Permission("deny", "rule", "Bash"), "deny", {"file": "settings.json"}, "inconclusive"),
        (Permission(), "deny", {}, "inconclusive"),
    ],
)
def test_outcome(found, decision, options, outcome):
    assert checks.permission(decision, **options).evaluate(trace_of(found)).outcome == outcome


def test_every_selected_call_must_have_the_decision():
    trace = trace_of(BY_RULE, Permission("allow"), Permission())
    patterns = ("0", "[01]", "[02]")
    results = [checks.permission("deny", command=re.compile(pattern)).evaluate(trace) for pattern in patterns]
    assert [result.outcome for result in results] == ["pass", "fail", "inconclusive"]
    assert results[0].observed.endswith("deny by rule Bash(make *) in .claude/settings.json")
