"""Checks that are built from a user's function or from other checks."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import KW_ONLY
from typing import Any

from msgspec.structs import replace

from dryrig.checks.evidence.causes import call_problems, listed, names
from dryrig.checks.framework.base import Assessment, Check, Name, asserted_by
from dryrig.core.errors import InvalidInput, MissingEvidence
from dryrig.core.events import Event, SubagentStart
from dryrig.core.outcomes import CheckResult, worst
from dryrig.core.text import count, shorten
from dryrig.core.trace import Trace
from dryrig.core.turns import TurnNumber, turn_index, went_wrong
from dryrig.files.validation import inside

# A user's function that returns one of these strings means to fail, although the string is truthy.
_NEGATIVE_WORDS = ("fail", "failed", "false", "no", "error", "inconclusive", "skipped")


def call_predicate(function: Callable[[Any], object], argument: object) -> Assessment:
    """Call a user's function. Raise InvalidInput if it crashes, or returns a value that is true by accident."""
    try:
        answer = function(argument)
    except AssertionError as failure:
        return Assessment(False, shorten(str(failure), 400) or "an assert in the function failed")
    except MissingEvidence:
        raise
    except Exception as error:
        raise InvalidInput(f"the function raised {type(error).__name__}: {error}") from error
    if callable(answer) or hasattr(answer, "__await__") or hasattr(answer, "__next__"):
        raise InvalidInput(f"the function returned {shorten(repr(answer), 60)}, which is always true")
    is_negative_word = isinstance(answer, str) and answer.partition(":")[0].strip().lower() in _NEGATIVE_WORDS
    is_collection = isinstance(answer, Collection) and not isinstance(answer, str | bytes) and len(answer) > 0
    if is_negative_word or is_collection or isinstance(answer, CheckResult | BaseException):
        raise InvalidInput(
            f"the function returned {shorten(repr(answer), 60)}, which counts as true whatever it holds; "
            "return True or False, as with all(...), any(...), bool(...) or check(trace)"
        )
    return Assessment(bool(answer), f"the function returned {shorten(repr(answer))}")


class Custom(Check, key="custom"):
    """Passes when a Python function, given the trace, returns a true value. It is not available in case files.

    A failed `assert` in the function fails the check. Any other exception is an error, and so is returning a list,
    tuple, mapping or check result, which is true whatever it holds. The check is inconclusive if the function reads
    something that the trace did not record.

    Args:
        function: The function to call with the trace.
        description: What the function expects, for the report.
    """

    function: Callable[[Trace], object]
    _: KW_ONLY
    description: Name | None = None

    def expectation(self) -> str:
        return self.description or f"{getattr(self.function, '__name__', 'the function')} to return true"

    def examine(self, trace: Trace) -> Assessment:
        return call_predicate(self.function, trace)


class ScopedCheck(Check):
    """A check that passes when some parts of a run took place, and its `checks` pass inside each of them."""

    @property
    def inner_checks(self) -> Sequence[Check]:
        # Subclasses declare `checks`, because the order of arguments is part of the hashes in locks.
        return tuple(self.arguments.get("checks", ()))

    def scopes(self, trace: Trace) -> Sequence[Trace]:
        """Return a trace for each part of the run that the inner checks are about."""
        raise NotImplementedError

    def asserted(self, trace: Trace) -> Iterable[Event]:
        return [event for inner in self.scopes(trace) for event in asserted_by(self.inner_checks, inner)]

    def inner_results(self, trace: Trace, beside: Sequence[Check]) -> list[CheckResult]:
        all_checks = (*self.inner_checks, *beside)
        return [check.evaluate(inner, all_checks) for inner in self.scopes(trace) for check in self.inner_checks]

    def evaluate(self, trace: Trace, beside: Sequence[Check] = ()) -> CheckResult:
        started = super().evaluate(trace, beside)
        if started.outcome != "pass":
            return started
        results = self.inner_results(trace, beside)
        unmet = [result for result in results if result.outcome != "pass"]
        if not unmet:
            untried = bool(results) and all(result.untried for result in results)
            note = listed(result.note for result in results if result.note)
            return replace(started, note=note, untried=untried)
        observed = listed((f"{result.name}: expected {result.expected}; {result.observed}" for result in unmet), 20)
        cause = listed(result.cause for result in unmet if result.cause)
        return CheckResult(self.key, worst(result.outcome for result in unmet), self.expectation(), observed, cause)


class Subagent(ScopedCheck, key="subagent"):
    """Passes when the subagent started, and the checks pass inside each start of it.

    Checks on files and the network are inconclusive inside a subagent, because those are recorded only for the whole
    run.

    Args:
        name: The subagent's name. A plugin's agent is named `PLUGIN:NAME`.
        checks: Checks on what happened inside the subagent.
    """

    name: Name
    checks: Sequence[Check] = ()

    def expectation(self) -> str:
        passing = f" and pass {count(len(self.checks), 'check')}" if self.checks else ""
        return f"the subagent {self.name} to start{passing}"

    def examine(self, trace: Trace) -> Assessment:
        if starts := trace.subagents(self.name):
            return Assessment(True, f"the subagent started {count(len(starts), 'time')}")
        started = names(str(start.agent) for start in trace.of_type(SubagentStart))
        return Assessment(False, f"the subagent did not start; started: {started}", listed(call_problems(trace)))

    def scopes(self, trace: Trace) -> Sequence[Trace]:
        return trace.subagents(self.name)


class Turn(ScopedCheck, key="turn"):
    """Passes when this turn took place, and the checks pass inside it.

    A turn is one prompt of an agent run, with all that follows it, or one event of a hook session. Checks on the
    network are inconclusive inside one of several turns, and so are checks on files in an agent run.

    Args:
        number: The turn's number, from 1. `last` or a negative number counts from the end.
        checks: Checks on what happened in the turn.
    """

    number: TurnNumber
    checks: Sequence[Check]

    def validate(self) -> None:
        with inside("number"):
            turn_index(self.number)

    def expectation(self) -> str:
        which = f"the {self.number} turn" if isinstance(self.number, str) else f"turn {self.number}"
        return f"{which} to pass {count(len(self.checks), 'check')}"

    def examine(self, trace: Trace) -> Assessment:
        turns = trace.turn_count
        return Assessment(-turns <= turn_index(self.number) < turns, f"the run has {count(turns, 'turn')}")

    def scopes(self, trace: Trace) -> Sequence[Trace]:
        return [trace.turn(self.number)]

    def inner_results(self, trace: Trace, beside: Sequence[Check]) -> list[CheckResult]:
        turn = trace.turn(self.number)
        # A crash or a denial that another turn's checks expect is no accident there, but is no evidence in this one.
        if any(map(went_wrong, turn.earlier)):
            expected = asserted_by(beside, trace)
            turn = replace(turn, earlier=tuple(event for event in turn.earlier if event not in expected))
        all_checks = (*self.checks, *(check for check in beside if not isinstance(check, Turn)))
        return [check.evaluate(turn, all_checks) for check in self.checks]
