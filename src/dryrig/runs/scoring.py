"""The rules that combine a case's trials into one result. They read only results, so they work on saved runs too."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from dryrig.cases.case import EXPERIMENT_KINDS, Case
from dryrig.checks.general.trials import Sample, TrialsCheck, differs
from dryrig.core.outcomes import CheckResult, Outcome, worst
from dryrig.runs.plan import PlannedCase
from dryrig.runs.results import CaseResult, TrialResult
from dryrig.runs.summaries import TrialsByCase, percentiles, total_cost

_UNSCORED = CheckResult(
    "run", "skipped", observed="the run did not finish, so checks over several trials were not scored"
)


def skipped_trial(case: Case, number: int, reason: str, cost: float | None = 0.0) -> TrialResult:
    check = CheckResult("run", "skipped", observed=reason)
    return TrialResult(case=case.id, trial=number, fingerprint="", outcome="skipped", checks=(check,), cost_usd=cost)


def score_case(case: Case, trials_by_case: TrialsByCase, rows: Sequence[CheckResult] | None = None) -> CaseResult:
    """Return the result of a case, with one row for each check.

    Args:
        case: The case to score.
        trials_by_case: Its trials, and those of the cases that it must differ from.
        rows: The rows for the checks of single trials. By default, each shows its worst trial.
    """
    trials = trials_by_case[case.id]
    if rows is None:
        rows = trials[0].checks if len(trials) == 1 else worst_rows([trial.checks for trial in trials])
    rows = list(rows) if case.pass_rate is None else _apply_pass_rate(rows, trials, case.pass_rate)
    samples = _samples_of(trials)
    finished = [sample for sample in samples if sample.finished]
    if finished:
        undecided = {row.name for row in rows if row.outcome == "inconclusive"}
        for named in case.checks:
            if isinstance(named.check, TrialsCheck) and named.name not in undecided:
                rows.append(replace(named.check.evaluate_trials(samples), name=named.name, dimension=named.dimension))
        rows += [_score_contrast(samples, partner, trials_by_case[partner]) for partner in case.differs_from]
    rows += case.skipped_rubrics
    outcome = worst([row.outcome for row in rows])
    latencies = [sample.latency_ms for sample in finished]
    routes = [sample.route for sample in finished if sample.route is not None]
    return CaseResult(
        id=case.id,
        kind=case.kind,
        file=case.document.file,
        # Finding the line means parsing the file again, so it is done only for a case that needs attention.
        line=None if outcome == "pass" else case.place.line,
        tags=case.tags,
        cli=case.cli,
        outcome=outcome,
        trials=len(trials),
        passed_trials=[trial.outcome for trial in trials].count("pass"),
        duration_ms=round(sum(latencies), 1),
        checks=tuple(rows),
        notes=tuple(dict.fromkeys([note for trial in trials for note in trial.notes])),
        latency_ms=percentiles(latencies),
        cost_usd=total_cost(trials),
        expected_classes=case.classes,
        classes=dict(Counter(routes).most_common()) if len(routes) > 1 else dict.fromkeys(routes, 1),
    )


def result_without_trials(case: Case, row: CheckResult) -> CaseResult:
    """Return the result of a case that is not run because `row` already decides it."""
    return CaseResult(
        id=case.id,
        kind=case.kind,
        file=case.document.file,
        line=case.place.line,
        tags=case.tags,
        cli=case.cli,
        outcome=row.outcome,
        trials=0,
        passed_trials=0,
        duration_ms=0.0,
        checks=(row,),
        notes=(),
        latency_ms=percentiles([]),
        cost_usd=0.0,
    )


def score_unfinished_case(planned: PlannedCase, saved: Sequence[TrialResult], reason: str) -> CaseResult:
    """Return the result of a case that has no saved result. It can fail, but cannot pass, as its checks are unknown."""
    case = planned.without_checks()
    by_number = {trial.trial: trial for trial in saved}
    # A missing trial may have been in flight, or have run in a missing shard, so its cost is unknown.
    numbers = range(1, max(planned.trials, 1) + 1)
    trials = [by_number.get(number) or skipped_trial(case, number, reason, cost=None) for number in numbers]
    if planned.kind in EXPERIMENT_KINDS:
        # Rates decide these cases, so a trial that missed is not a failure.
        result = result_without_trials(case, _UNSCORED if saved else trials[0].checks[0])
        return replace(result, cost_usd=total_cost(trials))
    result = score_case(case, {case.id: trials})
    if result.outcome != "pass":
        return result
    return replace(result, outcome=_UNSCORED.outcome, checks=(*result.checks, _UNSCORED))


def worst_rows(rows_by_trial: Sequence[Iterable[CheckResult]]) -> list[CheckResult]:
    """Return the worst result of each check, with a note on how many trials had that outcome."""
    by_check: dict[tuple[int, str], list[CheckResult]] = {}
    for rows in rows_by_trial:
        for position, row in enumerate(rows):
            by_check.setdefault((position, row.name), []).append(row)
    return [_worst_of(results, len(rows_by_trial)) for results in by_check.values()]


def _worst_of(results: list[CheckResult], trials: int) -> CheckResult:
    outcome = worst({result.outcome for result in results})
    matching = [result for result in results if result.outcome == outcome]
    if outcome == "pass":
        return matching[0]
    share = f"{outcome} in {len(matching)} of {trials} trials"
    return replace(matching[0], note="; ".join(filter(None, (matching[0].note, share))))


def tolerate(row: CheckResult, reason: str) -> CheckResult:
    """Turn a row into a pass, with a note that says what happened and why it is tolerated."""
    return replace(row, outcome="pass", note=f"{row.note}, {reason}: {row.observed or row.cause}")


def _apply_pass_rate(rows: Sequence[CheckResult], trials: Sequence[TrialResult], rate: float) -> list[CheckResult]:
    """Turn the misses that the rate allows into notes. A trial that errored has not passed, but fails nothing."""
    counts = Counter(trial.outcome for trial in trials)
    needed = max(math.ceil(rate * len(trials) - 1e-9), 1)
    outcome: Outcome
    tolerated: tuple[Outcome, ...] = ("fail",)
    if len(trials) - counts["fail"] < needed:
        outcome, tolerated = "fail", ()
    elif counts["skipped"]:
        outcome = "skipped"
    elif counts["pass"] >= needed:
        outcome, tolerated = "pass", ("fail", "error", "inconclusive")
    else:
        outcome = worst(other for other in counts if other != "fail")
    rows = [tolerate(row, "left to the pass rate to decide") if row.outcome in tolerated else row for row in rows]
    if outcome == "skipped":
        return rows
    expected = f"at least {needed} of {len(trials)} trials to pass"
    return [*rows, CheckResult("pass_rate", outcome, expected, f"{counts['pass']} of {len(trials)} passed")]


def _samples_of(trials: Sequence[TrialResult]) -> list[Sample]:
    return [
        Sample(trial.failed_after_ms or 0.0, finished=False)
        if trial.latency_ms is None
        else Sample(trial.latency_ms, trial.first_content_ms, trial.route)
        for trial in trials
    ]


def _score_contrast(samples: list[Sample], partner: str, partner_trials: Sequence[TrialResult]) -> CheckResult:
    row = differs(samples, partner, _samples_of(partner_trials))
    if all(trial.outcome == "skipped" for trial in partner_trials):
        return replace(row, outcome="skipped", observed=partner_trials[0].checks[0].observed)
    return row
