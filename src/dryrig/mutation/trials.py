"""`Trials`, which runs cases on mutants, and takes a failure for a kill only once it is shown to be the mutant's."""

from __future__ import annotations

import json
import re
import time
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from dryrig.cases.case import Case
from dryrig.core.batch import Batch
from dryrig.core.errors import InvalidInput, RunError
from dryrig.core.trace import Trace
from dryrig.mutation.copies import Copy
from dryrig.mutation.mutant import Mutant, MutantResult
from dryrig.runner.api import run_case
from dryrig.runs.results import CaseResult

# A mutant may take this many times as long as the unchanged code, and this many seconds more: at first, and again.
_FIRST_LIMIT, _SECOND_LIMIT = (3, 3.0), (10, 10.0)
# How often a hook case must pass again before its first kill counts, and after it failed only once on a mutant.
_CONTROLS = 3


class Attempt(NamedTuple):
    """One run of a case. `problem` says why it did not pass. It `is_void` if the code under test is not the cause."""

    problem: str
    is_void: bool
    seconds: float


def problem_of(result: CaseResult) -> str:
    """Return why a case did not pass, or ""."""
    for row in result.checks if result.outcome != "pass" else ():
        if row.outcome == result.outcome:
            return f"{row.name}: {row.observed or row.cause}"
    return "" if result.outcome == "pass" else result.outcome


def attempt(case: Case, copy: Copy, timeout: float | None = None, batch: Batch | None = None) -> Attempt:
    """Run a case on a copy. `batch` must be as old as the copy's last change."""
    moved, errors, started = copy.case(case, timeout), list[Exception](), time.monotonic()

    def run() -> Trace:
        try:
            if batch is None or case.kind != "hook":
                return moved.run()
            with batch.joined():
                return moved.run()
        except Exception as error:
            errors.append(error)
            raise

    problem = copy.original(problem_of(run_case(replace(moved, run=run))))
    is_void = bool(problem) and not all(isinstance(error, RunError | InvalidInput) for error in errors)
    return Attempt(problem, is_void, time.monotonic() - started)


class Trials:
    """Tries mutants on the cases that passed on the unchanged copy, which took `seconds`. Threads may share it."""

    def __init__(self, seconds: dict[str, float]) -> None:
        self._seconds = seconds
        self.unstable: dict[str, str] = {}  # The cases that have since failed without a mutant, and how.
        # For each case, the mutants that it killed.
        self._kills: dict[str, list[Mutant]] = {}

    def try_mutant(self, mutant: Mutant, cases: Iterable[Case], copy: Copy) -> MutantResult:
        """Run cases until one kills the mutant."""
        pending, tried, void = self._in_order(mutant, cases), 0, ""
        while pending:
            with copy.mutated(mutant):
                batch, failed = Batch(), None
                while pending and not failed:
                    if (case := pending.pop(0)).id not in self.unstable:
                        tried += 1
                        limit = _limit(self._seconds[case.id], _FIRST_LIMIT)
                        failed = case if attempt(case, copy, limit, batch).problem else None
            if failed and (last := self._confirm(mutant, failed, copy)).problem:
                if not last.is_void:
                    self._kills.setdefault(failed.id, []).append(mutant)
                    return MutantResult(
                        mutant=mutant, outcome="killed", reason=last.problem, killed_by=failed.id, cases_run=tried
                    )
                void = f"the case {failed.id} could not run: {last.problem}"
        return MutantResult(mutant=mutant, outcome="undecided" if void else "survived", reason=void, cases_run=tried)

    def _confirm(self, mutant: Mutant, case: Case, copy: Copy) -> Attempt:
        """Run a case that failed once more without the mutant, and once more with it. Return what counts."""
        control = self._control(case, copy, _CONTROLS if case.kind == "hook" and case.id not in self._kills else 1)
        if control.problem:
            return control if control.is_void else control._replace(problem="")
        with copy.mutated(mutant):
            again = attempt(case, copy, _limit(max(control.seconds, self._seconds[case.id]), _SECOND_LIMIT))
        if not again.problem:
            self._control(case, copy, _CONTROLS)
        return again

    def _control(self, case: Case, copy: Copy, times: int) -> Attempt:
        for _ in range(times):
            if (control := attempt(case, copy)).problem:
                if not control.is_void:
                    self.unstable[case.id] = control.problem
                break
        return control

    def _in_order(self, mutant: Mutant, cases: Iterable[Case]) -> list[Case]:
        """Put the cases that take least time first. Among similar ones, prefer those that are likely to kill."""
        words = [word.lower() for word in re.findall(r"(?<!\\)[^\W\d_]{2,}", mutant.subject)]

        def cost(case: Case) -> float:
            text = json.dumps(case.written, default=str).lower()
            mentioned = sum(word in text for word in words) / max(len(words), 1)
            return self._seconds[case.id] / (
                1 + 20 * mentioned**2 + 5 * _nearness(mutant, self._kills.get(case.id, ()))
            )

        return sorted(cases, key=cost)


def _nearness(mutant: Mutant, others: Sequence[Mutant]) -> float:
    return max((1 / (1 + abs(other.line - mutant.line)) for other in others if other.path == mutant.path), default=0)


def _limit(seconds: float, limit: tuple[int, float]) -> float:
    return round(limit[0] * seconds + limit[1], 1)
