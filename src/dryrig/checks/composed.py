"""Checks built from a function of the user's, or from other checks."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import KW_ONLY, field
from typing import Any

import msgspec

from dryrig.checks.base import CHECKS, FUNCTION, Check, Finding, Name, asserted_by
from dryrig.checks.causes import call_troubles, listed, names
from dryrig.core.errors import InvalidInput, MissingEvidence
from dryrig.core.events import Event, SubagentStart
from dryrig.core.outcomes import CheckResult, worst
from dryrig.core.text import count, shorten
from dryrig.core.trace import Trace

_NOT_A_PASS = ("fail", "failed", "false", "no", "error", "inconclusive", "skipped")


def ask(function: Callable[[Any], object], subject: object) -> tuple[bool, str]:
    """What a function of the user's says of `subject`, and its words. A crash is no answer either way."""
    try:
        answer = function(subject)
    except AssertionError as failure:
        return False, shorten(str(failure), 400) or "an assert in it failed"
    except MissingEvidence:
        raise
    except Exception as error:
        raise InvalidInput(f"the function raised {type(error).__name__}: {error}") from error
    if callable(answer) or hasattr(answer, "__await__") or hasattr(answer, "__next__"):
        raise InvalidInput(f"the function returned {shorten(repr(answer), 60)}, which is always true")
    is_verdict = isinstance(answer, str) and answer.partition(":")[0].strip().lower() in _NOT_A_PASS
    if is_verdict or isinstance(answer, CheckResult | BaseException) or _is_collection(answer):
        raise InvalidInput(
            f"the function returned {shorten(repr(answer), 60)}, which counts as true whatever it holds; "
            "return True or False, as with all(...), any(...), bool(...) or check(trace)"
        )
    return bool(answer), f"it returned {shorten(repr(answer))}"


def _is_collection(value: object) -> bool:
    return isinstance(value, Collection) and not isinstance(value, str | bytes) and len(value) > 0


class Custom(Check, key="custom"):
    """A Python function that is given the trace returns something true."""

    function: Callable[[Trace], object] = field(metadata=FUNCTION)
    _: KW_ONLY
    description: Name | None = None

    def expectation(self) -> str:
        return self.description or f"{getattr(self.function, '__name__', 'the function')} to return true"

    def examine(self, trace: Trace) -> Finding:
        return Finding(*ask(self.function, trace))


class Subagent(Check, key="subagent"):
    """This subagent started, and `checks` hold for what happened inside it, each time that it did."""

    name: Name
    checks: Sequence[Check] = field(default=(), metadata=CHECKS)

    def expectation(self) -> str:
        return f"the subagent {self.name} to start" + (
            f" and pass {count(len(self.checks), 'check')}" if self.checks else ""
        )

    def examine(self, trace: Trace) -> Finding:
        if starts := trace.subagents(self.name):
            return Finding(True, f"it started {count(len(starts), 'time')}")
        started = names(str(start.agent) for start in trace.of_type(SubagentStart))
        return Finding(False, f"it did not start; started: {started}", listed(call_troubles(trace)))

    def asserted(self, trace: Trace) -> Iterable[Event]:
        return [event for inner in trace.subagents(self.name) for event in asserted_by(self.checks, inner)]

    def evaluate(self, trace: Trace, beside: Sequence[Check] = ()) -> CheckResult:
        started = super().evaluate(trace, beside)
        if started.outcome != "pass":
            return started
        together = (*self.checks, *beside)
        results = [check.evaluate(inner, together) for inner in trace.subagents(self.name) for check in self.checks]
        unmet = [result for result in results if result.outcome != "pass"]
        if not unmet:
            untried = bool(results) and all(result.untried for result in results)
            note = listed(result.note for result in results if result.note)
            return msgspec.structs.replace(started, note=note, untried=untried)
        observed = listed((f"{result.name}: expected {result.expected}; {result.observed}" for result in unmet), 20)
        cause = listed(result.cause for result in unmet if result.cause)
        return CheckResult(self.key, worst(result.outcome for result in unmet), self.expectation(), observed, cause)
