"""The grading and scoring of one trial."""

from __future__ import annotations

import errno
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

from msgspec.structs import replace

from dryrig.cases.case import PYTHON_SOURCE, Case
from dryrig.checks.general.trials import MAX_MS, Latency, sample_of
from dryrig.core.errors import DryrigError, RunError
from dryrig.core.events import Grade
from dryrig.core.judge_access import collecting_grades
from dryrig.core.outcomes import CheckResult, worst
from dryrig.core.secrets.redactor import Redactor
from dryrig.core.trace import Trace, Usage
from dryrig.runner.executor import Executor
from dryrig.runs.results import TrialResult
from dryrig.runs.scoring import named_row, sum_of_costs

if TYPE_CHECKING:
    from dryrig.llm.grader import Grader
    from dryrig.llm.live import LiveModel

# A trial's result, and its trace if it has one.
ScoredTrial = tuple[TrialResult, Trace | None]

# The only row of a trial whose checks are all over several trials.
_FINISHED = CheckResult("run", "pass", "the run to finish", "it finished")
_OUT_OF_RESOURCES = (errno.ENOSPC, errno.EDQUOT, errno.EROFS, errno.EMFILE)


class TraceGrader:
    """Adds to each trace the grades that its case's checks read, and notices when a judge can grade no more."""

    def __init__(self, grader: Grader | None, redactor: Redactor, judges: Sequence[LiveModel] = ()) -> None:
        self._grader = grader
        self._redactor = redactor
        self._judges = judges
        # Why no further trial should be paid for.
        self.stopped: str | None = None

    def grade(self, case: Case, trace: Trace) -> Trace:
        """Return the trace with its grades. This blocks."""
        if not self._grader or not case.graded:
            return trace
        if case.kind == "hook":
            # A hook reports no cost, and an unknown cost would hide the judge's.
            trace = replace(trace, usage=Usage(cost_usd=0.0))
        trace = self._grader.graded(trace, case.every_check, self._redactor)
        self.stopped = self.stopped or self.why_ungraded(trace)
        return trace

    def why_ungraded(self, trace: Trace) -> str | None:
        """Return why the trace lacks a grade that a resumed run could give it, or None."""
        failed_models = {grade.model for grade in trace.of_type(Grade) if grade.error}
        for judge in self._judges:
            if judge.name in failed_models and (judge.stopped or judge.is_over_budget):
                return judge.stopped or "the cost limit was reached while a trial was graded"
        return None


def run_scripted_trial(executor: Executor, grader: TraceGrader, case: Case, number: int) -> ScoredTrial:
    """Run and score one trial of a hook or a scripted agent."""
    try:
        trace = grader.grade(case, executor.run_scripted(case.as_scripted()))
        return score_trial(case, number, trace), trace
    except Exception as error:
        return error_trial(case, number, error)


def score_trial(
    case: Case, number: int, trace: Trace, first_row: Callable[[], CheckResult] | None = None
) -> TrialResult:
    """Evaluate the case's checks on one trace. `first_row` evaluates a check that goes before them."""
    if case.document.file != PYTHON_SOURCE:
        return _score(case, number, trace, first_row)
    # A user's Python function may call a judge, which is part of the trial's cost.
    with collecting_grades() as grades:
        result = _score(case, number, trace, first_row)
    return replace(result, cost_usd=sum_of_costs([result.cost_usd, *(grade.cost_usd for grade in grades)]))


def _score(case: Case, number: int, trace: Trace, first_row: Callable[[], CheckResult] | None) -> TrialResult:
    checks = case.trace_checks
    results = trace.results([named.check for named in checks])
    rows = [named_row(row, named.name, named.dimension) for row, named in zip(results, checks, strict=True)]
    if first_row:
        rows.insert(0, first_row())
    rows = rows or [_FINISHED]
    if trace.target != "pipeline":
        rows += [*_untimed_rows(case, trace), *trace.script_failures()]
    sample = sample_of(trace)
    return TrialResult(
        case=case.id,
        trial=number,
        fingerprint=case.fingerprint,
        input_fingerprint=case.input_fingerprint,
        outcome=worst([row.outcome for row in rows]),
        checks=tuple(rows),
        latency_ms=round(trace.duration_ms, 3),
        first_content_ms=sample.first_content_ms,
        route=sample.route,
        cost_usd=trace.usage.cost_usd,
        cost_source=trace.usage.cost_source,
        notes=(*trace.notes, f"the workspace is kept at {trace.workspace}") if trace.workspace else trace.notes,
    )


def _untimed_rows(case: Case, trace: Trace) -> Iterator[CheckResult]:
    """Yield a row for each latency check whose subject never ran, which only a single trial's trace can show."""
    for named in case.checks:
        if isinstance(named.check, Latency):
            row = Latency(MAX_MS).evaluate(trace, case.every_check)
            if row.outcome == "inconclusive":
                yield replace(row, name=named.name, dimension=named.dimension, expected=named.check.expectation())


def error_trial(case: Case, number: int, error: Exception, default_cost: float | None = None) -> ScoredTrial:
    """Return the result of a trial that could not run. `default_cost` applies if the error has no trace."""
    trace = error.trace if isinstance(error, RunError) else None
    if isinstance(error, OSError) and error.errno in _OUT_OF_RESOURCES:
        cause = f"the run could not be set up: {error.strerror}"
    elif isinstance(error, DryrigError):
        cause = str(error)
    else:
        cause = f"dryrig itself failed: {type(error).__name__}: {error}"
    result = TrialResult(
        case=case.id,
        trial=number,
        fingerprint=case.fingerprint,
        input_fingerprint=case.input_fingerprint,
        outcome="error",
        checks=(CheckResult("run", "error", cause=cause, where=case.where_rejected(error)),),
        failed_after_ms=trace.duration_ms if trace else None,
        cost_usd=trace.usage.cost_usd if trace else default_cost,
        cost_source=trace.usage.cost_source if trace else "",
    )
    return result, trace


def after_failed_turn(result: TrialResult, earlier_id: str) -> TrialResult:
    """Keep a turn from passing, because an earlier turn of its conversation did not."""
    observed = f"{earlier_id} did not pass, so this turn may not have had the history that it relies on"
    row = CheckResult("earlier_turns", "inconclusive", "every earlier turn to pass", observed)
    return with_rows(result, [*result.checks, row])


def with_rows(result: TrialResult, rows: Sequence[CheckResult]) -> TrialResult:
    """Return the result with these rows, and the outcome that they give."""
    return replace(result, checks=tuple(rows), outcome=worst(row.outcome for row in rows))
