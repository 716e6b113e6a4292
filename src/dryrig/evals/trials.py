"""One trial with a real model, and the free rehearsal that comes before any."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

from msgspec.structs import replace

from dryrig.agents.api import run_agent_spec
from dryrig.agents.loader.api import load_plugin
from dryrig.agents.skill_use import skill_use
from dryrig.agents.spec import LIVE_TIMEOUT, AgentSpec
from dryrig.cases.case import Case
from dryrig.cases.experiment import Experiment
from dryrig.checks.causes import listed, names
from dryrig.core.errors import DryrigError, RunError, nearest
from dryrig.core.events import ModelRequest, Session
from dryrig.core.outcomes import CheckResult
from dryrig.core.trace import Trace
from dryrig.evals.choices import skills_offered
from dryrig.evals.evaluation import why_ungraded
from dryrig.evals.models import Models
from dryrig.llm.live import LiveModel, ModelRefused, OverBudget
from dryrig.llm.relay import StopAt
from dryrig.runner import trial
from dryrig.runs.results import TrialResult

# Runs a spec that was made from the set-up of a case's arm.
Launch = Callable[[Case, str, AgentSpec], Trace]


def launch_here(_case: Case, _arm: str, spec: AgentSpec) -> Trace:
    return run_agent_spec(spec)


def attempt(
    case: Case, number: int, models: Models, grade: trial.Grade, judges: Sequence[LiveModel], launch: Launch
) -> tuple[TrialResult, Trace | None]:
    if case.experiment:
        result, trace = _with_a_model(case, case.experiment, number, models, grade, launch)
    else:
        result, trace = trial.run_trial(case, number, grade)
    ungraded = bool(trace and why_ungraded(trace, judges))
    return replace(result, refused=result.refused or ungraded), trace


def _with_a_model(
    case: Case, experiment: Experiment, number: int, models: Models, grade: trial.Grade, launch: Launch
) -> tuple[TrialResult, Trace | None]:
    cell = experiment.cell(number)
    setup = experiment.setups[cell.arm]
    model = models.for_setup(case, setup)
    spec = dataclasses.replace(
        setup.spec,
        prompt=(cell.prompt,) if cell.prompt else setup.spec.prompt,
        model=model.name,
        live=model,
        stop_at=_at_selection(experiment, setup.spec.cli),
        timeout=setup.spec.timeout if "timeout" in setup.written else LIVE_TIMEOUT,
    )
    trace: Trace | None = None
    try:
        if model.stopped:
            raise ModelRefused(f"not sent, because {model.stopped}")
        trace = launch(case, cell.arm, spec)
        trace = grade(case, trace) if case.graded else trace
        result = trial.scored(case, number, trace)
    except Exception as error:
        has_run = trace is not None
        result, trace = trial.errored(case, number, error)
        unsent = not has_run and trace is None and isinstance(error, DryrigError) and type(error) is not RunError
        result = replace(result, refused=unsent or isinstance(error, ModelRefused))
        result = replace(result, cost_usd=0.0) if unsent else result
        if isinstance(error, OverBudget):
            reason = CheckResult("run", "skipped", observed="the cost limit was reached in the middle of a trial")
            result = replace(result, outcome="skipped", checks=(reason,))
    return replace(result, model=model.name), trace


def _at_selection(experiment: Experiment, cli: str) -> StopAt | None:
    """Only a skill that the case is about ends the run, since it may be chosen after any other."""
    if not experiment.stop_at_selection:
        return None
    return functools.partial(_asks_for_any, cli, experiment.skills)


def _asks_for_any(cli: str, skills: tuple[str, ...], tool: str, given: dict[str, Any]) -> bool:
    return any(skill_use(cli).asks_for(tool, given, skill) for skill in skills)


def rehearse(case: Case, launch: Launch) -> CheckResult | None:
    """Start each set-up once against the scripted model. Returns why paying for trials would measure nothing."""
    experiment = case.experiment
    for arm, setup in experiment.setups.items() if experiment and experiment.cells else ():
        assert experiment
        spec = dataclasses.replace(setup.spec, prompt=("Hello.",), strict=False, keep=False)
        try:
            trace = launch(case, arm, spec)
            for skill in experiment.skills:
                if fault := _not_offered(skill, spec, trace):
                    return fault
        except DryrigError as error:
            observed = f"{f'the arm {arm}' if arm else 'it'} does not start, so no trial was paid for"
            return CheckResult("run", "error", observed=observed, cause=str(error))
    return None


def _not_offered(skill: str, spec: AgentSpec, trace: Trace) -> CheckResult | None:
    offered = skills_offered(trace)
    if skill in offered or not trace.of_type(ModelRequest):
        return None
    plugins = [load_plugin(source, cli=spec.cli) for source in spec.sources]
    parts = {part.name: part for plugin in plugins for part in (*plugin.skills, *plugin.commands)}
    loaded = {name for session in trace.of_type(Session) for name in (*session.skills, *session.commands)}
    loose = [text for name, text in spec.files.items() if name.endswith(f"/{skill}/SKILL.md")]
    # A skill with `paths` is offered only once the model has touched a matching file.
    if (skill in parts and parts[skill].front_matter.get("paths")) or any("\\npaths:" in repr(text) for text in loose):
        return None
    if skill in parts or skill in loaded:
        cause = "it is installed, but the model is not told of it; does its front matter set disable-model-invocation?"
    elif guess := next((name for name in offered if name.endswith(f":{skill}")), None) or nearest(skill, offered):
        cause = f"did you mean {guess}?"
    else:
        cause = listed(trace.notes) or "is it in skills/NAME/SKILL.md of a plugin, or in a folder under `skills`?"
    observed = f"it is not offered, so no trial was paid for; offered: {names(offered)}"
    return CheckResult("skill_offered", "error", f"the skill {skill} to be offered to the model", observed, cause)
