"""The scoring of experiments, on top of the runner's scoring. Any other case is scored as the runner does."""

from __future__ import annotations

from msgspec.structs import replace

from dryrig.agents.registry import skill_use
from dryrig.cases.case import Case, ExperimentCase
from dryrig.cases.experiment import Cell, Experiment
from dryrig.checks.evidence.causes import describe_call, describe_firing, likely_cause, listed, names
from dryrig.core.events import HookFiring, ModelRequest, SkillLoad, ToolCall
from dryrig.core.outcomes import CheckResult, worst
from dryrig.core.text import shorten
from dryrig.core.trace import UNANSWERED, Trace
from dryrig.evals.measures import measure, pass_rate_of
from dryrig.runner.trial import score_trial
from dryrig.runs.results import CaseResult, TrialResult
from dryrig.runs.scoring import TrialsByCase, score_case, tolerate, worst_rows

# The name of the first row of a trigger or selection trial, which passes if the model chose as it should.
CHOICE = "choice"


def score_eval_trial(case: Case, number: int, trace: Trace) -> TrialResult:
    """Score one trial, and record which skills the model was offered and which it chose."""
    if not isinstance(case, ExperimentCase) or not case.experiment.cells:
        return score_trial(case, number, trace)
    experiment = case.experiment
    if case.kind == "ab":
        result = score_trial(case, number, trace)
    else:
        result = score_trial(case, number, trace, lambda: _score_choice(experiment, experiment.cell(number), trace))
    descriptions = skills_offered(trace)
    offered = tuple((name, shorten(descriptions[name], 160)) for name in experiment.skills if name in descriptions)
    return with_cell(case, replace(result, fired=_skills_fired(trace), offered=offered))


def with_cell(case: Case, result: TrialResult) -> TrialResult:
    """Add the prompt and the arm that a trial of an experiment ran."""
    if not isinstance(case, ExperimentCase):
        return result
    cell = case.experiment.cell(result.trial)
    return replace(result, prompt=cell.prompt, arm=cell.arm)


def score_eval_case(case: Case, trials_by_case: TrialsByCase) -> CaseResult:
    """Combine a case's trials into its result, with an experiment's rates and thresholds."""
    if not isinstance(case, ExperimentCase):
        return score_case(case, trials_by_case)
    trials = trials_by_case[case.id]
    model = ", ".join(dict.fromkeys(trial.model for trial in trials if trial.model))
    if not case.experiment.cells:
        return replace(score_case(case, trials_by_case), model=model, rates=pass_rate_of(trials) if model else ())
    measured = measure(case, trials)
    # The other rows are verdicts by themselves, and not just a hit or a miss in some rate.
    other_rows = worst_rows([[row for row in trial.checks if not _is_in_a_rate(case, row)] for trial in trials])
    # Errors become notes only if every prompt has an answer, and every threshold would hold whatever they had been.
    is_complete = all(rate.trials for rate in measured.rates if rate.prompt)
    if is_complete and {row.outcome for row in measured.rows} == {"pass"} and (case.kind == "ab" or not case.checks):
        reason = "too few to change the outcome"
        other_rows = [tolerate(row, reason) if row.outcome == "error" else row for row in other_rows]
    result = score_case(case, trials_by_case, [*measured.rows, *other_rows])
    return replace(
        result,
        model=model,
        notes=tuple(dict.fromkeys([*measured.notes, *result.notes])),
        rates=measured.rates,
        matrix=measured.matrix,
        arms=measured.arms,
        comparisons=measured.comparisons,
    )


def _is_in_a_rate(case: Case, row: CheckResult) -> bool:
    is_measured = row.name != UNANSWERED if case.kind == "ab" else row.name == CHOICE
    return is_measured and row.outcome in ("pass", "fail")


def skills_offered(trace: Trace) -> dict[str, str]:
    """Return the description that the model received of each skill, by name."""
    return {name: text for request in trace.of_type(ModelRequest) for name, text in request.skills.items()}


def _skills_fired(trace: Trace) -> tuple[str, ...]:
    return tuple(dict.fromkeys(load.name for load in trace.of_type(SkillLoad)))


def _score_choice(experiment: Experiment, cell: Cell, trace: Trace) -> CheckResult:
    """Return whether the model chose the skill that a relevant prompt is for, or none for an irrelevant one."""
    if experiment.fired:
        return _score_fired_checks(experiment, cell, trace)
    wanted = [cell.skill] if cell.relevant else experiment.skills
    expected = f"{' or '.join(wanted)} {'to' if cell.relevant else 'not to'} fire"
    fired = _skills_fired(trace)
    if not fired and (error := _error_if_never_asked(expected, trace)):
        return error
    asks_for = skill_use(trace.cli).asks_for
    for skill in experiment.skills:
        for call in trace.of_type(ToolCall):
            if skill not in fired and call.status != "ok" and asks_for(call.name, call.input, skill):
                observed = f"the model chose {skill}, which did not load"
                return CheckResult(CHOICE, "error", expected, observed, describe_call(call))
    is_right = any(skill in fired for skill in wanted) == cell.relevant
    return CheckResult(CHOICE, "pass" if is_right else "fail", expected, f"fired: {names(fired)}")


def _score_fired_checks(experiment: Experiment, cell: Cell, trace: Trace) -> CheckResult:
    rows = [check.evaluate(trace) for check in experiment.fired]
    outcome = worst(row.outcome for row in rows)
    row = next(row for row in rows if row.outcome == outcome)
    expected = row.expected if cell.relevant else f"not: {row.expected}"
    if outcome == "fail" and (error := _error_if_never_asked(expected, trace)):
        return error
    if outcome in ("pass", "fail"):
        outcome = "pass" if (outcome == "pass") == cell.relevant else "fail"
    return CheckResult(CHOICE, outcome, expected, row.observed, row.cause)


def _error_if_never_asked(expected: str, trace: Trace) -> CheckResult | None:
    if any(request.kind == "main" for request in trace.of_type(ModelRequest)):
        return None
    blocks = (f"{describe_firing(firing)} blocked the prompt" for firing in trace.of_type(HookFiring) if firing.blocked)
    return CheckResult(CHOICE, "error", expected, "the model was never asked", listed(blocks) or likely_cause(trace))
