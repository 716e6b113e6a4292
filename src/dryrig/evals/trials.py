"""Trials with a real model, and the free rehearsal that comes before them."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from msgspec.structs import replace

from dryrig.agents.loader.api import load_plugin
from dryrig.agents.registry import skill_use
from dryrig.agents.spec import LIVE_TIMEOUT, AgentSpec
from dryrig.cases.case import Case, ExperimentCase
from dryrig.checks.evidence.causes import listed, names
from dryrig.core.errors import DryrigError, RunError
from dryrig.core.events import ModelRequest, Session
from dryrig.core.outcomes import CheckResult
from dryrig.core.trace import Trace
from dryrig.core.typos import nearest
from dryrig.evals.models import ModelPool
from dryrig.evals.scoring import score_eval_trial, skills_offered, with_cell
from dryrig.llm.live import LiveModel
from dryrig.llm.remote import ModelRefused, OverBudget
from dryrig.runner.executor import Executor
from dryrig.runner.trial import ScoredTrial, TraceGrader, error_trial, run_scripted_trial, with_rows


def run_eval_trial(executor: Executor, models: ModelPool, grader: TraceGrader, case: Case, number: int) -> ScoredTrial:
    """Run, grade and score one trial of a hook or an agent. A resumed run repeats a trial that was left ungraded."""
    if isinstance(case, ExperimentCase):
        model = models.model_for(case, case.experiment.arms[case.experiment.cell(number).arm])
        result, trace = _run_with_model(executor, model, grader, case, number)
        result = replace(result, model=model.name)
    else:
        result, trace = run_scripted_trial(executor, grader, case, number)
    if trace and grader.why_ungraded(trace):
        result = replace(result, refused=True)
    return result, trace


def _run_with_model(
    executor: Executor, model: LiveModel, grader: TraceGrader, case: ExperimentCase, number: int
) -> ScoredTrial:
    """Run one cell of an experiment. A trial that the model never served is marked for a resumed run."""
    experiment, cell = case.experiment, case.experiment.cell(number)
    arm = experiment.arms[cell.arm]
    # Only a skill under test ends the run, since it may be chosen after any other.
    stop_at = functools.partial(_asks_for_any, arm.spec.cli, experiment.skills)
    spec = dataclasses.replace(
        arm.spec,
        prompt=(cell.prompt,) if cell.prompt else arm.spec.prompt,
        model=model.name,
        live=model,
        stop_at=stop_at if experiment.stop_at_selection else None,
        timeout=arm.spec.timeout if "timeout" in arm.arguments else LIVE_TIMEOUT,
    )
    has_run = False
    try:
        if model.stopped:
            raise ModelRefused(f"not sent, because {model.stopped}")
        trace = executor.run_arm(case, cell.arm, spec)
        has_run = True
        trace = grader.grade(case, trace)
        return score_eval_trial(case, number, trace), trace
    except Exception as error:
        result, partial = error_trial(case, number, error)
        # A plain RunError may come from a run that started, even if it has no trace.
        if not has_run and partial is None and isinstance(error, DryrigError) and type(error) is not RunError:
            result = replace(result, refused=True, cost_usd=0.0)
        if isinstance(error, ModelRefused):
            result = replace(result, refused=True)
        if isinstance(error, OverBudget):
            reason = CheckResult("run", "skipped", observed="the cost limit was reached in the middle of a trial")
            result = with_rows(result, [reason])
        return with_cell(case, result), partial


def _asks_for_any(cli: str, skills: tuple[str, ...], tool: str, tool_input: dict[str, Any]) -> bool:
    return any(skill_use(cli).asks_for(tool, tool_input, skill) for skill in skills)


def rehearse(executor: Executor, cases: Sequence[Case], concurrency: int) -> dict[str, CheckResult]:
    """Start each arm once against the scripted model. Returns, by case id, why paid trials would measure nothing."""
    # Cases with the same arms and skills share one rehearsal.
    groups: dict[str, list[ExperimentCase]] = {}
    for case in cases:
        if isinstance(case, ExperimentCase) and case.experiment.cells:
            specs = [(name, arm.spec) for name, arm in case.experiment.arms.items()]
            groups.setdefault(repr((specs, case.experiment.skills)), []).append(case)
    pool = ThreadPoolExecutor(concurrency, "dryrig-rehearsal")
    try:
        errors = pool.map(lambda group: _rehearse_case(executor, group[0]), groups.values())
        return {case.id: error for group, error in zip(groups.values(), errors, strict=True) if error for case in group}
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def _rehearse_case(executor: Executor, case: ExperimentCase) -> CheckResult | None:
    for name, arm in case.experiment.arms.items():
        spec = dataclasses.replace(arm.spec, prompt=("Hello.",), strict=False, keep=False)
        try:
            trace = executor.run_arm(case, name, spec)
            for skill in case.experiment.skills:
                if error := _error_if_not_offered(skill, spec, trace):
                    return error
        except DryrigError as failure:
            subject = f"the arm {name}" if name else "the agent"
            observed = f"{subject} does not start, so no trial was paid for"
            where = case.where_rejected(failure, name)
            return CheckResult("run", "error", observed=observed, cause=str(failure), where=where)
    return None


def _error_if_not_offered(skill: str, spec: AgentSpec, trace: Trace) -> CheckResult | None:
    """Return an error, with its likely cause, if the rehearsal did not offer the skill to the model."""
    offered = skills_offered(trace)
    if skill in offered or not trace.of_type(ModelRequest):
        return None
    plugins = [load_plugin(source, cli=spec.cli) for source in spec.sources]
    parts = {part.name: part for plugin in plugins for part in (*plugin.skills, *plugin.commands)}
    loaded = {name for session in trace.of_type(Session) for name in (*session.skills, *session.commands)}
    loose = [text for name, text in spec.files.items() if name.endswith(f"/{skill}/SKILL.md")]
    # A skill with `paths` is offered only once the model has touched a matching file.
    has_paths = skill in parts and parts[skill].front_matter.get("paths")
    if has_paths or any("\\npaths:" in repr(text) for text in loose):
        return None
    if skill in parts or skill in loaded:
        cause = "the skill is installed, but hidden from the model; does its front matter set disable-model-invocation?"
    elif guess := next((name for name in offered if name.endswith(f":{skill}")), None) or nearest(skill, offered):
        cause = f"did you mean {guess}?"
    else:
        cause = listed(trace.notes) or "is it in skills/NAME/SKILL.md of a plugin, or in a folder under `skills`?"
    observed = f"the skill is not offered, so no trial was paid for; offered: {names(offered)}"
    return CheckResult("skill_offered", "error", f"the skill {skill} to be offered to the model", observed, cause)
