"""`Trials`, which runs cases on mutants, and takes a failure for a kill only once it is shown to be the mutant's."""

from __future__ import annotations

import time
from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from dryrig.cases.case import Case
from dryrig.core.batch import Batch
from dryrig.core.errors import InvalidInput, RunError
from dryrig.core.text import count
from dryrig.core.trace import Trace
from dryrig.mutation.copies import Copy
from dryrig.mutation.mutant import Mutant, MutantResult
from dryrig.mutation.selection import Baseline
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
    """Tries mutants on cases that passed on the unchanged copy. Threads may share it."""

    def __init__(self) -> None:
        self.unstable: dict[str, str] = {}  # The cases that have since failed without a mutant, and how.
        self.kills: dict[Case, list[Mutant]] = {}

    def try_mutant(self, mutant: Mutant, cases: Sequence[Baseline], copy: Copy) -> MutantResult:
        """Run cases until one kills the mutant."""
        pending, tried, void = list(cases), set[str](), ""
        while pending:
            with copy.mutated(mutant):
                batch, failed = Batch(), None
                while pending and not failed:
                    if (each := pending.pop(0)).case.id not in self.unstable:
                        tried.add(each.case.id)
                        limit = _limit(each.seconds, _FIRST_LIMIT)
                        failed = each if attempt(each.case, copy, limit, batch).problem else None
            if failed and (last := self._confirm(mutant, failed, copy)).problem:
                name = failed.case.id
                if not last.is_void:
                    self.kills.setdefault(failed.case, []).append(mutant)
                    return MutantResult(mutant, "killed", last.problem, killed_by=name, cases_run=len(tried))
                void = f"the case {name} could not run: {last.problem}"
        reason = f"it passes {count(len(tried), 'case')}" if tried else "no case covers it"
        return MutantResult(mutant, "undecided" if void else "survived", void or reason, cases_run=len(tried))

    def _confirm(self, mutant: Mutant, failed: Baseline, copy: Copy) -> Attempt:
        """Run a case that failed once more without the mutant, and once more with it. Return what counts."""
        case = failed.case
        is_first = all(other.id != case.id for other in list(self.kills))
        control = self._control(case, copy, _CONTROLS if case.kind == "hook" and is_first else 1)
        if control.problem:
            return control if control.is_void else control._replace(problem="")
        with copy.mutated(mutant):
            again = attempt(case, copy, _limit(max(control.seconds, failed.seconds), _SECOND_LIMIT))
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


def _limit(seconds: float, limit: tuple[int, float]) -> float:
    return round(limit[0] * seconds + limit[1], 1)
