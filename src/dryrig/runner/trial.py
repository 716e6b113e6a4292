"""One trial: run the target, then score its trace."""

from __future__ import annotations

import errno
import functools
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import msgspec

from dryrig.cases.case import GIVEN, Case, Named
from dryrig.checks.trials import MAX_MS, Latency, sample_of
from dryrig.core.errors import DryrigError, RunError
from dryrig.core.judge_access import collecting_grades
from dryrig.core.outcomes import CheckResult, worst
from dryrig.core.trace import Trace, Usage
from dryrig.runs.results import TrialResult
from dryrig.runs.summaries import sum_of_costs

# Adds to a trace the grades that the case's checks read. It blocks.
Grade = Callable[[Case, Trace], Trace]
# For a case whose checks are all over its trials.
_FINISHED = CheckResult("run", "pass", "the run to finish", "it finished")


def folder_of(case: Case) -> Path:
    return Path.cwd() if case.document.file == GIVEN else Path(os.path.abspath(case.document.file)).parent


def run_trial(case: Case, number: int, grade: Grade | None = None) -> tuple[TrialResult, Trace | None]:
    """A hook or scripted agent trial. Never raises for what a target does."""
    assert case.run
    try:
        trace = case.run()
        if grade and case.graded:
            # A hook's run has no cost to report, and must not hide the judge's.
            usage = Usage(cost_usd=0.0) if case.kind == "hook" else trace.usage
            trace = grade(case, msgspec.structs.replace(trace, usage=usage))
        return scored(case, number, trace), trace
    except Exception as error:
        return errored(case, number, error)


def scored(case: Case, number: int, trace: Trace, more: Sequence[CheckResult] = ()) -> TrialResult:
    if case.document.file != GIVEN:
        return _scored(case, number, trace, more)
    # A function of the user's may ask a judge, and that is part of the trial's cost.
    with collecting_grades() as grades:
        result = _scored(case, number, trace, more)
    costs = [result.cost_usd, *(grade.cost_usd for grade in grades)]
    return msgspec.structs.replace(result, cost_usd=sum_of_costs(costs))


def _scored(case: Case, number: int, trace: Trace, more: Sequence[CheckResult]) -> TrialResult:
    own = case.trace_checks
    rows = trace.results([named.check for named in own])
    checks = [_shared(row, named.name, named.dimension) for row, named in zip(rows, own, strict=True)]
    seen: dict[str, Any] = {}
    if case.experiment and case.experiment.cells:
        from dryrig.evals.choices import choice, offered_of, skills_fired

        seen = {"fired": skills_fired(trace), "offered": offered_of(case.experiment, trace), **_cell(case, number)}
        if case.kind != "ab":
            checks.insert(0, choice(case.experiment, case.experiment.cell(number), trace))
    checks = checks or [_FINISHED]
    if trace.target != "pipeline":
        checks += [*_untimed(case, trace), *trace.script_failures()]
    checks += more
    sample = sample_of(trace)
    return TrialResult(
        case=case.id,
        trial=number,
        fingerprint=case.fingerprint,
        input_fingerprint=case.input_fingerprint,
        outcome=worst([check.outcome for check in checks]),
        checks=tuple(checks),
        latency_ms=round(trace.duration_ms, 3),
        first_content_ms=sample.first_content_ms,
        route=sample.route,
        cost_usd=trace.usage.cost_usd,
        notes=(*trace.notes, *([f"the workspace is kept at {trace.workspace}"] if trace.workspace else ())),
        cost_source=trace.usage.cost_source,
        **seen,
    )


def _untimed(case: Case, trace: Trace) -> Iterator[CheckResult]:
    """Latency is scored over all trials, but only a trial's trace shows whether it ran what was to be timed."""
    for named in case.checks:
        if isinstance(named.check, Latency):
            row = Latency(MAX_MS).evaluate(trace, case.every_check)
            if row.outcome == "inconclusive":
                yield labelled(msgspec.structs.replace(row, expected=named.check.expectation()), named)


def errored(case: Case, number: int, error: Exception) -> tuple[TrialResult, Trace | None]:
    """A trial that could not run is an `error`, and has no check scored."""
    trace = error.trace if isinstance(error, RunError) else None
    ours = isinstance(error, DryrigError)
    cause = str(error) if ours else f"dryrig itself failed: {type(error).__name__}: {error}"
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EROFS, errno.EMFILE):
        cause = f"the run could not be set up: {error.strerror}"
    result = TrialResult(
        case=case.id,
        trial=number,
        fingerprint=case.fingerprint,
        input_fingerprint=case.input_fingerprint,
        outcome="error",
        checks=(CheckResult("run", "error", cause=cause),),
        failed_after_ms=trace.duration_ms if trace else None,
        # A fixture's error with no trace came before its call.
        cost_usd=trace.usage.cost_usd if trace else 0.0 if case.turn and ours else None,
        cost_source=trace.usage.cost_source if trace else "",
        **_cell(case, number),
    )
    return result, trace


def _cell(case: Case, number: int) -> dict[str, Any]:
    cell = case.experiment.cell(number) if case.experiment else None
    return {"prompt": cell.prompt, "arm": cell.arm} if cell else {}


def labelled(result: CheckResult, named: Named) -> CheckResult:
    return _shared(result, named.name, named.dimension)


@functools.lru_cache(maxsize=1024)
def _shared(result: CheckResult, name: str, dimension: str) -> CheckResult:
    """Most rows of a large run are alike, and are then kept only once."""
    return msgspec.structs.replace(result, name=name, dimension=dimension)
