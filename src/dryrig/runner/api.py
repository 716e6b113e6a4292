"""Functions that run cases in memory, without a run folder and without a real model."""

from __future__ import annotations

from collections.abc import Sequence

from dryrig.cases.case import Case
from dryrig.core.trace import Trace
from dryrig.pipelines.settings import Pipeline
from dryrig.runner import runner
from dryrig.runner.scoring import case_result
from dryrig.runner.trial import scored
from dryrig.runs.results import CaseResult, RunResult


def run_case(case: Case) -> CaseResult:
    """Run one hook or agent case on the current thread."""
    return runner.run_case(case)


def run_fixtures(cases: Sequence[Case], pipeline: Pipeline, *, trials: int | None = None) -> RunResult:
    """Send fixtures to a pipeline. Ctrl-C raises KeyboardInterrupt."""
    result = runner.Run(cases, pipeline=pipeline, trials=trials).execute()
    if result.interrupted:
        raise KeyboardInterrupt
    return result


def score_trace(case: Case, trace: Trace) -> CaseResult:
    """Score a case on one trace that has already been recorded."""
    return case_result(case, {case.id: [scored(case, 1, trace)]})
