"""From the results of trials to those of cases. It reads nothing but results, so saved ones serve as well."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec

from dryrig.cases.case import Case
from dryrig.checks.trials import OverTrials, Sample, differs
from dryrig.core.outcomes import CheckResult, Outcome, worst
from dryrig.runner.trial import labelled
from dryrig.runs.results import CaseResult, Rate, TrialResult
from dryrig.runs.summaries import percentiles, total_cost


def not_run(case: Case, trial: int, reason: str, cost: float | None = 0.0) -> TrialResult:
    check = CheckResult("run", "skipped", observed=reason)
    return TrialResult(case=case.id, trial=trial, fingerprint="", outcome="skipped", checks=(check,), cost_usd=cost)


def case_result(case: Case, trials_of: Mapping[str, Sequence[TrialResult]]) -> CaseResult:
    """One row for each check, showing its worst trial. `trials_of` also has the cases that this one differs from."""
    trials = trials_of[case.id]
    measured: dict[str, Any] = {}
    notes: Sequence[str] = ()
    if case.experiment and case.experiment.cells:
        rows, notes, measured = _measured(case, trials)
    else:
        rows = list(trials[0].checks) if len(trials) == 1 else _worst_rows(trials)
        measured = {"rates": _pass_share(trials)} if case.experiment and any(one.model for one in trials) else {}
    if case.experiment:
        measured["model"] = ", ".join(dict.fromkeys(trial.model for trial in trials if trial.model))
    if case.pass_rate is not None:
        rows = _under_pass_rate(rows, trials, case.pass_rate)
    samples = _samples(trials)
    finished = [sample for sample in samples if sample.finished]
    times = [sample.latency_ms for sample in finished]
    if finished:
        undecided = {row.name for row in rows if row.outcome == "inconclusive"}
        for named in case.checks:
            if isinstance(named.check, OverTrials) and named.name not in undecided:
                rows.append(labelled(named.check.evaluate_trials(samples), named))
        rows += [_contrast(samples, partner, trials_of[partner]) for partner in case.differs_from]
    rows += case.left_for_eval
    outcome = worst([row.outcome for row in rows])
    routes = [sample.route for sample in finished if sample.route is not None]
    return CaseResult(
        id=case.id,
        kind=case.kind,
        file=case.document.file,
        # Finding a line means parsing the file again, which only a case that needs attention is worth.
        line=None if outcome == "pass" else case.place.line,
        tags=case.tags,
        cli=case.cli,
        outcome=outcome,
        trials=len(trials),
        passed_trials=[trial.outcome for trial in trials].count("pass"),
        duration_ms=round(sum(times), 1),
        checks=tuple(rows),
        notes=tuple(dict.fromkeys([*notes, *[note for trial in trials for note in trial.notes]])),
        latency_ms=percentiles(times),
        cost_usd=total_cost(trials),
        expected_classes=case.classes,
        classes=dict(Counter(routes).most_common()) if len(routes) > 1 else dict.fromkeys(routes, 1),
        **measured,
    )


def settled_result(case: Case, row: CheckResult) -> CaseResult:
    """For a case that is not run, because `row` already says all there is to say."""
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


def waits_only_for_eval(case: Case, result: CaseResult) -> bool:
    """Whether all that can be scored without a real model has passed, and something that needs one is left."""
    if result.outcome != "skipped":
        return False
    return case.needs_a_model or tuple(result.unmet) == case.left_for_eval


def _measured(case: Case, trials: Sequence[TrialResult]) -> tuple[list[CheckResult], list[str], dict[str, Any]]:
    """The gates, and then whatever else the trials have to say.

    Errors become notes only if every prompt has an answer, and every gate would hold whatever they had been.
    """
    from dryrig.evals.measures import is_measured, measure

    found = measure(case, trials)
    verdicts = (tuple(row for row in trial.checks if not is_measured(case, row)) for trial in trials)
    rest = _worst_rows([msgspec.structs.replace(trials[0], checks=rows) for rows in verdicts])
    decided = found.answered and found.gates and all(row.outcome == "pass" for row in found.gates)
    if decided and (case.kind == "ab" or not case.checks):
        rest = [_excused(row, "too few to change the outcome") if row.outcome == "error" else row for row in rest]
    stored = {"rates": tuple(found.rates), "arms": tuple(found.arms), "comparisons": tuple(found.comparisons)}
    return [*found.gates, *rest], found.notes, {**stored, "matrix": found.matrix}


def _pass_share(trials: Sequence[TrialResult]) -> tuple[Rate, ...]:
    from dryrig.evals.measures import ALL_CHECKS
    from dryrig.evals.rates import DEFAULT_CONFIDENCE, Measure

    share = Measure(name=ALL_CHECKS, confidence=DEFAULT_CONFIDENCE)
    for trial in trials:
        share.add("", trial.outcome == "pass" if trial.outcome in ("pass", "fail") else trial.outcome)
    return tuple(share.rates()[:1])


def _samples(trials: Sequence[TrialResult]) -> list[Sample]:
    return [
        Sample(trial.failed_after_ms or 0.0, finished=False)
        if trial.latency_ms is None
        else Sample(trial.latency_ms, trial.first_content_ms, trial.route)
        for trial in trials
    ]


def _contrast(samples: list[Sample], partner: str, theirs: Sequence[TrialResult]) -> CheckResult:
    row = differs(samples, partner, _samples(theirs))
    if all(trial.outcome == "skipped" for trial in theirs):
        return msgspec.structs.replace(row, outcome="skipped", observed=theirs[0].checks[0].observed)
    return row


def _worst_rows(trials: Sequence[TrialResult]) -> list[CheckResult]:
    rows: dict[tuple[int, str], list[CheckResult]] = {}
    for trial in trials:
        for position, check in enumerate(trial.checks):
            rows.setdefault((position, check.name), []).append(check)
    return [_worst_of(results, len(trials)) for results in rows.values()]


def _worst_of(results: list[CheckResult], trials: int) -> CheckResult:
    outcome = worst({result.outcome for result in results})
    alike = [result for result in results if result.outcome == outcome]
    if outcome == "pass":
        return alike[0]
    share = f"{outcome} in {len(alike)} of {trials} trials"
    return msgspec.structs.replace(alike[0], note="; ".join(filter(None, (alike[0].note, share))))


def _under_pass_rate(rows: list[CheckResult], trials: Sequence[TrialResult], rate: float) -> list[CheckResult]:
    """Misses that the rate allows become notes. A trial that errored counts as not passed, but fails nothing."""
    counts = Counter(trial.outcome for trial in trials)
    needed = max(math.ceil(rate * len(trials) - 1e-9), 1)
    outcome: Outcome
    if len(trials) - counts["fail"] < needed:
        outcome = "fail"
    elif counts["skipped"]:
        outcome = "skipped"
    elif counts["pass"] >= needed:
        outcome = "pass"
    else:
        outcome = worst(other for other in counts if other != "fail")
    excused = {"fail": (), "pass": ("fail", "error", "inconclusive")}.get(outcome, ("fail",))
    rows = [_excused(row) if row.outcome in excused else row for row in rows]
    if outcome == "skipped":
        return rows
    expected = f"at least {needed} of {len(trials)} trials to pass"
    return [*rows, CheckResult("pass_rate", outcome, expected, f"{counts['pass']} of {len(trials)} passed")]


def _excused(row: CheckResult, why: str = "left to the pass rate to decide") -> CheckResult:
    note = f"{row.note}, {why}: {row.observed or row.cause}"
    return msgspec.structs.replace(row, outcome="pass", note=note)
