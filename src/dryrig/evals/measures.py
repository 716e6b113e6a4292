"""The rates of a trigger, selection or A/B case, and the rows that hold them to its thresholds."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Sequence

import msgspec
from msgspec.structs import replace

from dryrig.agents.registry import skill_use
from dryrig.cases.case import ExperimentCase
from dryrig.cases.experiment import Cell, Experiment
from dryrig.checks.evidence.causes import names
from dryrig.core.outcomes import CheckResult, worst
from dryrig.core.stats.significance import holm
from dryrig.core.text import count, quote
from dryrig.evals.rates import DEFAULT_CONFIDENCE, HitRate, Lift, Observation, Precision, check_threshold
from dryrig.runs.results import Arm, Comparison, Rate, TrialResult
from dryrig.runs.scoring import ERRORED, NO_CLASS, percentiles, sum_of_costs

_ALL_CHECKS = "all checks"

_Trials = Sequence[tuple[Cell, TrialResult]]


class Measurements(msgspec.Struct):
    """Everything that is measured from an experiment's trials. There is one row for each threshold."""

    rows: list[CheckResult]
    rates: tuple[Rate, ...]
    matrix: dict[str, dict[str, int]] = {}
    arms: tuple[Arm, ...] = ()
    comparisons: tuple[Comparison, ...] = ()
    notes: list[str] = []


def measure(case: ExperimentCase, results: Sequence[TrialResult]) -> Measurements:
    trials = [(case.experiment.cell(result.trial), result) for result in results]
    return _measure_arms(case, trials) if case.kind == "ab" else _measure_choices(case, trials)


def pass_rate_of(results: Sequence[TrialResult]) -> tuple[Rate]:
    """Return the share of an agent case's trials that passed."""
    rate = HitRate(_ALL_CHECKS, DEFAULT_CONFIDENCE)
    for result in results:
        rate.add("", _observe(result, None))
    return (rate.rates()[0],)


def _observe(result: TrialResult, position: int | None = 0) -> Observation:
    """Return whether the row at `position`, or with None the whole trial, passed; or else why there is no answer."""
    outcome = result.outcome if result.latency_ms is None or position is None else result.checks[position].outcome
    return outcome == "pass" if outcome in ("pass", "fail") else outcome


def _measure_choices(case: ExperimentCase, trials: _Trials) -> Measurements:
    """Measure the recall, collision and false-positive rates of a trigger or selection case."""
    experiment, thresholds, is_selection = case.experiment, case.experiment.thresholds, case.kind == "selection"
    skills = experiment.skills or ("",)
    new_rate = functools.partial(HitRate, confidence=thresholds.confidence or DEFAULT_CONFIDENCE)
    recalls = {skill: new_rate(name="recall", skill=skill) for skill in skills}
    collisions = {skill: new_rate(name="collision", skill=skill, lower_is_better=True) for skill in skills}
    false_positives = new_rate(name="false_positive", skill="" if is_selection else skills[0], lower_is_better=True)
    for cell, result in trials:
        observation = _observe(result)
        is_answer = isinstance(observation, bool)
        if not cell.relevant:
            false_positives.add(cell.prompt, not observation if is_answer else observation)
            continue
        recalls[cell.skill].add(cell.prompt, observation)
        if is_selection:
            collided = any(name != cell.skill for name in result.fired)
            collisions[cell.skill].add(cell.prompt, collided if is_answer else observation)

    rows, notes = [], []
    if not experiment.fired and (caveat := skill_use(experiment.arms[""].spec.cli).caveat):
        notes.append(caveat)
    for skill in skills:
        rows += _skill_rows(case, trials, recalls[skill], collisions[skill], notes)
    rows += _threshold_rows(case, "max_false_positive", false_positives, thresholds.max_false_positive)
    if thresholds.max_false_positive is None and thresholds.min_precision is None and false_positives.total[0]:
        basis = false_positives.describe_counts()
        notes.append(f"irrelevant prompts fired in {basis}; set max_false_positive to limit that")
    hit_rates = [*recalls.values(), *collisions.values(), false_positives]
    rates = [rate for hit_rate in hit_rates for rate in hit_rate.rates()]
    recall = hit_rates[0]
    if not is_selection and false_positives.prompts and recall.prompts:
        precision = Precision("precision", recall.confidence, recall=recall, false_positives=false_positives)
        rates.append(precision.as_rate(*precision.total, skill=recall.skill))
        if thresholds.min_precision is not None:
            by_interval = thresholds.confidence is not None
            rows.append(check_threshold("min_precision", precision, thresholds.min_precision, by_interval))
    return Measurements(rows, tuple(rates), {} if experiment.fired else _matrix(experiment, trials), notes=notes)


def _skill_rows(
    case: ExperimentCase, trials: _Trials, recall: HitRate, collisions: HitRate, notes: list[str]
) -> list[CheckResult]:
    """Return the recall and collision rows of one skill, or an error if it was never offered. Adds to `notes`."""
    skill, thresholds = recall.skill, case.experiment.thresholds
    answered = [(cell, result) for cell, result in trials if isinstance(_observe(result), bool)]
    was_offered = any(skill in dict(result.offered) or skill in result.fired for _, result in answered)
    if skill and answered and not was_offered:
        total = count(len(answered), "trial")
        observed = f"the skill was not offered in any of {total}, so the model could not choose it"
        return [CheckResult("skill_offered", "error", f"the skill {skill} to be offered to the model", observed)]
    diagnosis = ""
    if skill and recall.total[1] and not recall.total[0]:
        diagnosis = _explain_never_fired(skill, [result for cell, result in answered if cell.skill == skill])
    rows = _threshold_rows(case, "min_recall", recall, thresholds.min_recall, diagnosis)
    if case.kind == "selection":
        own_trials = [result for cell, result in trials if cell.skill == skill]
        rivals = Counter(name for result in own_trials for name in result.fired if name != skill)
        cause = f"also fired: {_format_counts(rivals)}" if rivals else ""
        for row in _threshold_rows(case, "max_collision", collisions, thresholds.max_collision or 0.0, cause):
            # A skill that never fires collides with nothing, which proves nothing.
            is_vacuous = diagnosis and row.outcome == "pass"
            rows.append(replace(row, outcome="inconclusive", cause=diagnosis) if is_vacuous else row)
    if diagnosis and all(row.cause != diagnosis for row in rows):
        notes.append(diagnosis)
    return rows


def _threshold_rows(
    case: ExperimentCase, name: str, rate: HitRate, threshold: float | None, cause: str = ""
) -> list[CheckResult]:
    if threshold is None:
        return []
    thresholds = case.experiment.thresholds
    if case.kind == "selection" and rate.skill:
        name += f" {rate.skill}"
    # The default limit on collisions is about what was seen, since no interval could prove a rate of 0.
    is_default = rate.name == "collision" and thresholds.max_collision is None
    by_interval = thresholds.confidence is not None and not is_default
    rows = [check_threshold(name, rate, threshold, by_interval, cause=cause)]
    if thresholds.per_prompt:
        for prompt in rate.prompts:
            rows.append(check_threshold(f"{name} {quote(prompt, 60)}", rate.only(prompt), threshold, by_interval))
    return rows


def _matrix(experiment: Experiment, trials: _Trials) -> dict[str, dict[str, int]]:
    """Count trials by the intended skill and by what fired. A trial in which two skills fired counts twice."""
    rows: dict[str, Counter[str]] = {cell.skill or NO_CLASS: Counter() for cell in experiment.cells}
    for cell, result in trials:
        observation = _observe(result)
        if isinstance(observation, bool):
            rows[cell.skill or NO_CLASS].update(result.fired or [NO_CLASS])
        elif observation != "skipped":
            rows[cell.skill or NO_CLASS][ERRORED] += 1
    return {name: dict(row.most_common()) for name, row in rows.items()}


def _explain_never_fired(skill: str, answered: Sequence[TrialResult]) -> str:
    descriptions = [text for result in answered for name, text in result.offered if name == skill]
    offer = f"It was offered to the model in {len(descriptions)} of {count(len(answered), 'trial')}"
    if any(descriptions):
        offer += f", as {quote(descriptions[0])}"
    elif descriptions:
        offer += ", by its name alone: it has no description, or the list was full"
    chosen = Counter(name for result in answered for name in result.fired or ("no skill",))
    return f"{skill} never fired. {offer}. The model chose: {_format_counts(chosen)}"


def _format_counts(counts: Counter[str]) -> str:
    return names(f"{name} x{number}" for name, number in counts.most_common())


def _measure_arms(case: ExperimentCase, trials: _Trials) -> Measurements:
    """Measure each check of an A/B case as a rate in each arm, and compare the arms with the first."""
    experiment = case.experiment
    level = experiment.thresholds.confidence or DEFAULT_CONFIDENCE
    positions = _rate_positions(case)
    table = {(name, arm): HitRate(name, level, arm=arm) for name in positions for arm in experiment.arms}
    for cell, result in trials:
        for name, position in positions.items():
            table[name, cell.arm].add(cell.prompt, _observe(result, position))
    baseline, *others = experiment.arms
    lifts = [
        Lift(name, level, arm=table[name, arm], baseline=table[name, baseline]) for name in positions for arm in others
    ]
    comparisons = _compare_lifts(lifts, level)
    rows = []
    for lift, comparison in zip(lifts, comparisons, strict=True):
        if lift.name == list(positions)[-1]:
            rows += _arm_rows(experiment, lift, comparison, len(comparisons))
    rates = tuple(rate for hit_rate in table.values() for rate in hit_rate.rates())
    arms = tuple(_summarize_arm(arm, [result for cell, result in trials if cell.arm == arm]) for arm in experiment.arms)
    return Measurements(rows, rates, arms=arms, comparisons=tuple(comparisons))


def _rate_positions(case: ExperimentCase) -> dict[str, int | None]:
    """Return each rate's name, with the position of its row in a trial. The thresholds apply to the last rate."""
    positions: dict[str, int | None] = {}
    seen: Counter[str] = Counter()
    for position, named in enumerate(case.trace_checks):
        seen[named.name] += 1
        positions[f"{named.name} {seen[named.name]}" if seen[named.name] > 1 else named.name] = position
    if len(positions) > 1:
        positions[_ALL_CHECKS] = None
    return positions


def _compare_lifts(lifts: Sequence[Lift], level: float) -> list[Comparison]:
    """Test each lift for significance, with Holm's correction for the number of tests."""
    tests = [lift.compare() for lift in lifts]
    adjusted = holm([test.p_value if test else 1.0 for test in tests])
    comparisons = []
    for lift, test, adjusted_p in zip(lifts, tests, adjusted, strict=True):
        comparison = Comparison(name=lift.name, arm=lift.arm.arm, baseline=lift.baseline.arm)
        if test:
            comparison = replace(
                comparison,
                difference=test.difference.value,
                interval=(round(test.difference.low, 6), round(test.difference.high, 6)),
                test="paired sign-flip" if test.prompts > 1 else "Fisher's exact",
                p=test.p_value,
                adjusted_p=adjusted_p,
                significant=adjusted_p <= 1 - level,
            )
        comparisons.append(comparison)
    return comparisons


def _arm_rows(experiment: Experiment, lift: Lift, comparison: Comparison, comparisons: int) -> list[CheckResult]:
    thresholds, arm = experiment.thresholds, comparison.arm
    by_interval = thresholds.confidence is not None
    rows = []
    if thresholds.min_rate is not None:
        subject = f"a rate in {arm}"
        rows.append(check_threshold(f"min_rate {arm}", lift.arm, thresholds.min_rate, by_interval, subject=subject))
    if thresholds.min_lift is not None:
        subject = f"a lift of {arm} over {comparison.baseline}"
        rows.append(check_threshold(f"min_lift {arm}", lift, thresholds.min_lift, by_interval, subject=subject))
    if thresholds.better == arm:
        rows.append(_check_better(lift, comparison, comparisons))
    return rows


def _check_better(lift: Lift, comparison: Comparison, comparisons: int) -> CheckResult:
    """Return the row for `better`, which needs a significant lead that unanswered trials could not undo."""
    alpha, estimate, unanswered = 1 - lift.confidence, lift.estimate(), lift.unanswered
    row = CheckResult("better", "pass", f"{comparison.arm} to beat {comparison.baseline}, with p at most {alpha:.3g}")
    if not estimate:
        return replace(row, outcome=worst(unanswered), observed="no prompt has an answer in both arms")
    row = replace(row, observed=f"a lift of {lift.describe(estimate)}, p = {comparison.adjusted_p:.3g}")
    if estimate.value <= 0:
        return replace(row, outcome="skipped" if "skipped" in unanswered else "fail")
    if not comparison.significant:
        return replace(row, outcome="inconclusive", cause=lift.advise_for_significance(alpha / comparisons))
    worst_case = lift.compare(assume=False) if unanswered else None
    if worst_case and (worst_case.difference.value <= 0 or worst_case.p_value * comparisons > alpha):
        return replace(
            row, outcome=worst(unanswered), cause="the trials that gave no answer could have undone the lead"
        )
    return row


def _summarize_arm(name: str, results: Sequence[TrialResult]) -> Arm:
    ran = [result for result in results if result.outcome != "skipped"]
    return Arm(
        name=name,
        model=next((result.model for result in results if result.model), ""),
        trials=len(ran),
        errors=sum(result.outcome not in ("pass", "fail") for result in ran),
        cost_usd=sum_of_costs([result.cost_usd for result in results]),
        latency_ms=percentiles(result.latency_ms for result in results),
    )
