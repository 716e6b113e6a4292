"""A run's result, put together from saved parts."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import msgspec

from dryrig.cases.case import MEASURING_KEYS
from dryrig.core.outcomes import CheckResult
from dryrig.runner.scoring import case_result, not_run, settled_result
from dryrig.runs.plan import Planned
from dryrig.runs.results import CaseResult, RunResult, TrialResult
from dryrig.runs.summaries import confusion, dimensions, histogram, percentiles, total_cost

TrialsOf = Mapping[str, Sequence[TrialResult]]

_UNSCORED = CheckResult(
    "run", "skipped", observed="the run did not reach its end, so checks over several trials were not scored"
)


def assembled(cases: Sequence[CaseResult], trials_of: TrialsOf) -> RunResult:
    """Every figure is worked out from the trials, since percentiles cannot be added up."""
    every_trial = [trial for case in cases for trial in trials_of[case.id]]
    classified = (_planned(case).without_checks() for case in cases if case.expected_classes)
    return RunResult(
        run_dir="",
        started_at="",
        duration_ms=0.0,
        interrupted=False,
        cases=tuple(cases),
        dimensions=dimensions(cases),
        latency_ms=percentiles(trial.latency_ms for trial in every_trial),
        first_content_ms=percentiles(trial.first_content_ms for trial in every_trial),
        latency_histogram=histogram(trial.latency_ms for trial in every_trial),
        confusion=confusion(classified, trials_of),
        cost_usd=None if any(case.cost_usd is None for case in cases) else total_cost(every_trial),
        cost_sources=tuple(sorted({trial.cost_source for trial in every_trial} - {""})),
        known_cost_usd=round(sum((trial.cost_usd or 0.0 for trial in every_trial), 0.0), 12),
    )


def _planned(case: CaseResult) -> Planned:
    return Planned(case.id, case.kind, case.file, "", case.trials, None, case.expected_classes)


def unscored(planned: Planned, saved: Sequence[TrialResult], reason: str) -> CaseResult:
    """A case with no saved result. It can have failed, but with its checks unknown it cannot be said to pass."""
    case, by_number = planned.without_checks(), {trial.trial: trial for trial in saved}
    # A trial that is not here may have been in flight, or have run in a shard that is not.
    numbers = range(1, max(planned.trials, 1) + 1)
    trials = [by_number.get(number) or not_run(case, number, reason, cost=None) for number in numbers]
    if planned.kind in MEASURING_KEYS:
        # Their rates decide, so a trial that missed has failed nothing.
        settled = settled_result(case, _UNSCORED if saved else trials[0].checks[0])
        return msgspec.structs.replace(settled, cost_usd=total_cost(trials))
    result = case_result(case, {case.id: trials})
    if result.outcome != "pass":
        return result
    return msgspec.structs.replace(result, outcome=_UNSCORED.outcome, checks=(*result.checks, _UNSCORED))
