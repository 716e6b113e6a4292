"""From the trials of a trigger, selection or A/B case to its rates and its gates."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from dryrig.agents.skill_use import skill_use
from dryrig.cases.case import Case
from dryrig.cases.experiment import Cell, Experiment
from dryrig.checks.causes import names
from dryrig.core.outcomes import CheckResult, Outcome, worst
from dryrig.core.significance import holm
from dryrig.core.text import count, quote
from dryrig.evals.choices import CHOICE
from dryrig.evals.rates import DEFAULT_CONFIDENCE, Lift, Measure, Precision, as_rate, described, gate
from dryrig.runs.results import Arm, Comparison, Rate, TrialResult
from dryrig.runs.summaries import ERRORED, NO_CLASS, percentiles, total_cost

ALL_CHECKS = "all checks"

_Trials = Sequence[tuple[Cell, TrialResult]]


@dataclass
class Measured:
    """`answered` is whether every prompt has an answer in every arm."""

    gates: list[CheckResult]
    rates: list[Rate]
    answered: bool
    matrix: dict[str, dict[str, int]] = field(default_factory=dict)
    arms: list[Arm] = field(default_factory=list)
    comparisons: list[Comparison] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def measure(case: Case, results: Sequence[TrialResult]) -> Measured:
    assert case.experiment
    trials = [(case.experiment.cell(result.trial), result) for result in results]
    return (_ab if case.kind == "ab" else _choices)(case, case.experiment, trials)


def is_measured(case: Case, row: CheckResult) -> bool:
    """Whether a trial's row is a hit or a miss of some rate, and so no verdict by itself."""
    return row.outcome in ("pass", "fail") and (case.kind == "ab" or row.name == CHOICE)


def _answer(result: TrialResult, position: int | None = 0) -> bool | Outcome:
    outcome = result.outcome if result.latency_ms is None or position is None else result.checks[position].outcome
    return outcome == "pass" if outcome in ("pass", "fail") else outcome


def _choices(case: Case, experiment: Experiment, trials: _Trials) -> Measured:
    gates, is_matrix = experiment.gates, case.kind == "selection"
    level = gates.confidence or DEFAULT_CONFIDENCE
    skills = experiment.skills or ("",)
    recalls = {skill: Measure(name="recall", skill=skill, confidence=level) for skill in skills}
    collisions = {
        skill: Measure(name="collision", skill=skill, confidence=level, lower_is_better=True) for skill in skills
    }
    unwanted = Measure(
        name="false_positive", skill="" if is_matrix else skills[0], confidence=level, lower_is_better=True
    )
    for cell, result in trials:
        answer = _answer(result)
        if not cell.relevant:
            unwanted.add(cell.prompt, not answer if isinstance(answer, bool) else answer)
            continue
        recalls[cell.skill].add(cell.prompt, answer)
        if is_matrix:
            collided = any(name != cell.skill for name in result.fired)
            collisions[cell.skill].add(cell.prompt, collided if isinstance(answer, bool) else answer)

    def held(name: str, figure: Measure, threshold: float | None, cause: str = "") -> Iterator[CheckResult]:
        if threshold is None:
            return
        name += f" {figure.skill}" if is_matrix and figure.skill else ""
        # The collision gate that nobody asked for is about what was seen: no interval could prove a rate of 0.
        by_interval = gates.confidence is not None and (figure.name != "collision" or gates.max_collision is not None)
        yield gate(name, figure, threshold, by_interval=by_interval, cause=cause)
        for prompt in figure.prompts if gates.per_prompt else ():
            yield gate(f"{name} {quote(prompt, 60)}", figure.only(prompt), threshold, by_interval=by_interval)

    rows, notes = [], [skill_use(experiment.setups[""].spec.cli).caveat if not experiment.fired else ""]
    for skill, recall in recalls.items():
        own = [result for cell, result in trials if cell.relevant and cell.skill == skill]
        diagnosis = _diagnosis(skill, own) if skill and not recall.total[0] and recall.total[1] else ""
        mine = [*held("min_recall", recall, gates.min_recall, diagnosis)]
        if is_matrix:
            rivals = Counter(name for result in own for name in result.fired if name != skill)
            cause = f"also fired: {_spread(rivals)}" if rivals else ""
            apart = [*held("max_collision", collisions[skill], gates.max_collision or 0.0, cause)]
            mine += [_unproven(row, diagnosis) if diagnosis else row for row in apart]
        if unoffered := _never_offered(skill, [result for _, result in trials]):
            mine = [unoffered]
        elif diagnosis and all(row.cause != diagnosis for row in mine):
            notes.append(diagnosis)
        rows += mine
    rows += held("max_false_positive", unwanted, gates.max_false_positive)
    if gates.max_false_positive is None and gates.min_precision is None and unwanted.total[0]:
        notes.append(f"it fired on irrelevant prompts in {unwanted.basis()}; max_false_positive would gate that")
    measures = [*recalls.values(), *collisions.values(), unwanted]
    rates = [rate for one in measures for rate in one.rates()]
    if not is_matrix and unwanted.prompts and recalls[skills[0]].prompts:
        precision = Precision(name="precision", confidence=level, recall=recalls[skills[0]], false_positive=unwanted)
        rates.append(as_rate(precision, *precision.total, skill=skills[0]))
        if gates.min_precision is not None:
            rows.append(gate("min_precision", precision, gates.min_precision, by_interval=gates.confidence is not None))
    answered = all(tally.trials for one in measures for tally in one.tallies)
    matrix = _matrix(experiment, trials) if not experiment.fired else {}
    return Measured(rows, rates, answered, matrix, notes=[note for note in notes if note])


def _unproven(row: CheckResult, diagnosis: str) -> CheckResult:
    """A skill that never fires collides with nothing, which says nothing for it."""
    return replace(row, outcome="inconclusive", cause=diagnosis) if row.outcome == "pass" else row


def _never_offered(skill: str, results: Sequence[TrialResult]) -> CheckResult | None:
    finished = [result for result in results if isinstance(_answer(result), bool)]
    if not skill or not finished or any(skill in dict(result.offered) or skill in result.fired for result in finished):
        return None
    observed = f"it was not offered in any of {count(len(finished), 'trial')}, so the model could not choose it"
    return CheckResult("skill_offered", "error", f"the skill {skill} to be offered to the model", observed)


def _diagnosis(skill: str, results: Sequence[TrialResult]) -> str:
    finished = [result for result in results if isinstance(_answer(result), bool)]
    told = [told for result in finished for name, told in result.offered if name == skill]
    how = f", as {quote(told[0])}" if any(told) else ", by its name alone: it has no description, or the list was full"
    instead = Counter(name for result in finished for name in result.fired or ("no skill",))
    return (
        f"{skill} never fired. It was offered to the model in {len(told)} of {count(len(finished), 'trial')}"
        f"{how if told else ''}. The model chose: {_spread(instead)}"
    )


def _spread(counted: Counter[str]) -> str:
    return names(f"{name} x{number}" for name, number in counted.most_common())


def _matrix(experiment: Experiment, trials: _Trials) -> dict[str, dict[str, int]]:
    """A trial in which two skills fired counts under both."""
    rows: dict[str, Counter[str]] = {cell.skill or NO_CLASS: Counter() for cell in experiment.cells}
    for cell, result in trials:
        if (answer := _answer(result)) != "skipped":
            rows[cell.skill or NO_CLASS].update((result.fired or [NO_CLASS]) if isinstance(answer, bool) else [ERRORED])
    return {name: dict(row.most_common()) for name, row in rows.items()}


def _ab(case: Case, experiment: Experiment, trials: _Trials) -> Measured:
    gates, level = experiment.gates, experiment.gates.confidence or DEFAULT_CONFIDENCE
    positions = _measure_names(case)
    table = {
        (name, arm): Measure(name=name, arm=arm, confidence=level) for name in positions for arm in experiment.setups
    }
    for cell, result in trials:
        for name, position in positions.items():
            table[name, cell.arm].add(cell.prompt, _answer(result, position))
    baseline, *others = experiment.setups
    lifts = {
        (name, arm): Lift(name=name, confidence=level, arm=table[name, arm], baseline=table[name, baseline])
        for name in positions
        for arm in others
    }
    comparisons = _comparisons(list(lifts.values()), level)
    main, rows, by_interval = list(positions)[-1], [], gates.confidence is not None
    for arm in others:
        if gates.min_rate is not None:
            what = f"a rate in {arm}"
            rows.append(gate(f"min_rate {arm}", table[main, arm], gates.min_rate, by_interval=by_interval, what=what))
        if gates.min_lift is not None:
            what = f"a lift of {arm} over {baseline}"
            rows.append(gate(f"min_lift {arm}", lifts[main, arm], gates.min_lift, by_interval=by_interval, what=what))
        if gates.better == arm:
            compared = next(one for one in comparisons if (one.name, one.arm) == (main, arm))
            rows.append(_better(lifts[main, arm], compared, len(comparisons)))
    arms = [_arm(arm, [result for cell, result in trials if cell.arm == arm]) for arm in experiment.setups]
    rates = [rate for one in table.values() for rate in one.rates()]
    answered = all(tally.trials for one in table.values() for tally in one.tallies)
    return Measured(rows, rates, answered, arms=arms, comparisons=comparisons)


def _measure_names(case: Case) -> dict[str, int | None]:
    """Each rate's name, and its row in a trial. The last is the one that gates hold."""
    positions: dict[str, int | None] = {}
    seen: Counter[str] = Counter()
    for position, named in enumerate(case.trace_checks):
        seen[named.name] += 1
        positions[named.name + (f" {seen[named.name]}" if seen[named.name] > 1 else "")] = position
    return positions | ({ALL_CHECKS: None} if len(positions) > 1 else {})


def _comparisons(lifts: Sequence[Lift], level: float) -> list[Comparison]:
    tests = [lift.compared() for lift in lifts]
    adjusted = holm([test.p_value if test else 1.0 for test in tests])
    rows = []
    for lift, test, corrected in zip(lifts, tests, adjusted, strict=True):
        row = Comparison(name=lift.name, arm=lift.arm.arm, baseline=lift.baseline.arm)
        if test:
            row = replace(
                row,
                difference=test.difference.value,
                interval=(round(test.difference.low, 6), round(test.difference.high, 6)),
                test="paired sign-flip" if test.prompts > 1 else "Fisher's exact",
                p=test.p_value,
                adjusted_p=corrected,
                significant=corrected <= 1 - level,
            )
        rows.append(row)
    return rows


def _better(lift: Lift, compared: Comparison, family: int) -> CheckResult:
    alpha, found, lost = 1 - lift.confidence, lift.estimate(), lift.lost
    row = CheckResult("better", "pass", f"{compared.arm} to beat {compared.baseline}, with p at most {alpha:.3g}")
    if not found:
        return replace(row, outcome=worst(lost), observed="no prompt has an answer in both arms")
    row = replace(row, observed=f"a lift of {described(lift, found)}, p = {compared.adjusted_p:.3g}")
    if found.value <= 0:
        return replace(row, outcome="skipped" if "skipped" in lost else "fail")
    if not compared.significant:
        return replace(row, outcome="inconclusive", cause=lift.to_tell_apart(alpha / family))
    at_worst = lift.compared(False) if lost else None
    if at_worst and (at_worst.difference.value <= 0 or at_worst.p_value * family > alpha):
        return replace(row, outcome=worst(lost), cause="the trials that gave no answer could have undone the lead")
    return row


def _arm(name: str, results: Sequence[TrialResult]) -> Arm:
    ran = [result for result in results if result.outcome != "skipped"]
    return Arm(
        name=name,
        model=next((result.model for result in results if result.model), ""),
        trials=len(ran),
        errors=sum(result.outcome not in ("pass", "fail") for result in ran),
        cost_usd=total_cost(results),
        latency_ms=percentiles(result.latency_ms for result in results),
    )
