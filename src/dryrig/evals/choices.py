"""What a real model chose in one trial of a trigger or selection case."""

from __future__ import annotations

from dryrig.agents.skill_use import skill_use
from dryrig.cases.experiment import Cell, Experiment
from dryrig.checks.causes import fate, likely_cause, listed, names, the_hook
from dryrig.core.events import HookFiring, ModelRequest, SkillLoad, ToolCall
from dryrig.core.outcomes import CheckResult, worst
from dryrig.core.text import shorten
from dryrig.core.trace import Trace

# The first row of such a trial. It passes if the model did as the prompt's kind asks.
CHOICE = "choice"


def skills_fired(trace: Trace) -> tuple[str, ...]:
    return tuple(dict.fromkeys(load.name for load in trace.of_type(SkillLoad)))


def skills_offered(trace: Trace) -> dict[str, str]:
    return {name: told for request in trace.of_type(ModelRequest) for name, told in request.skills.items()}


def offered_of(experiment: Experiment, trace: Trace) -> tuple[tuple[str, str], ...]:
    offered = skills_offered(trace)
    return tuple((name, shorten(offered[name], 160)) for name in experiment.skills if name in offered)


def choice(experiment: Experiment, cell: Cell, trace: Trace) -> CheckResult:
    if experiment.fired:
        return _by_checks(experiment, cell, trace)
    wanted = [cell.skill] if cell.relevant else experiment.skills
    expected = f"{' or '.join(wanted)} {'to' if cell.relevant else 'not to'} fire"
    fired = skills_fired(trace)
    if not fired and (unasked := _never_asked(expected, trace)):
        return unasked
    asks_for = skill_use(trace.cli).asks_for
    for skill in (skill for skill in experiment.skills if skill not in fired):
        for call in trace.of_type(ToolCall):
            if call.status != "ok" and asks_for(call.name, call.input, skill):
                return CheckResult(
                    CHOICE, "error", expected, f"the model chose {skill}, which did not load", fate(call)
                )
    met = any(skill in fired for skill in wanted) == cell.relevant
    return CheckResult(CHOICE, "pass" if met else "fail", expected, f"fired: {names(fired)}")


def _by_checks(experiment: Experiment, cell: Cell, trace: Trace) -> CheckResult:
    rows = [check.evaluate(trace) for check in experiment.fired]
    outcome = worst(row.outcome for row in rows)
    row = next(row for row in rows if row.outcome == outcome)
    expected = row.expected if cell.relevant else f"not: {row.expected}"
    if outcome == "fail" and (unasked := _never_asked(expected, trace)):
        return unasked
    if outcome in ("pass", "fail"):
        outcome = "pass" if (outcome == "pass") == cell.relevant else "fail"
    return CheckResult(CHOICE, outcome, expected, row.observed, row.cause)


def _never_asked(expected: str, trace: Trace) -> CheckResult | None:
    if any(request.kind == "main" for request in trace.of_type(ModelRequest)):
        return None
    blocks = (f"{the_hook(firing)} blocked the prompt" for firing in trace.of_type(HookFiring) if firing.blocked)
    return CheckResult(CHOICE, "error", expected, "the model was never asked", listed(blocks) or likely_cause(trace))
