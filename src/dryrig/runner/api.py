"""Functions that run cases without a real model, as `dryrig run`, pytest and the demo do."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence

from msgspec.structs import replace

from dryrig.cases.case import Case, ExperimentCase, FixtureCase, ScriptedCase, without_models
from dryrig.config import Config
from dryrig.core.outcomes import CheckResult
from dryrig.core.secrets.redactor import Redactor
from dryrig.core.trace import Trace
from dryrig.pipelines.settings import Pipeline
from dryrig.runner.budget import Budget
from dryrig.runner.executor import Executor
from dryrig.runner.runner import DEFAULT_CONCURRENCY, Runner
from dryrig.runner.targets.base import Target
from dryrig.runner.trial import ScoredTrial, TraceGrader, run_scripted_trial, score_trial
from dryrig.runs.results import CaseResult, RunResult
from dryrig.runs.scoring import case_result, score_case, with_reruns

NEEDS_A_MODEL = CheckResult("run", "skipped", observed="the case needs a real model, so only `dryrig eval` runs it")


def run_case(case: Case, on_unmet: Callable[[Trace], None] = lambda _: None) -> CaseResult:
    """Run one hook or agent case on the current thread, and save nothing.

    `on_unmet` is given the masked trace of each trial that does not pass.
    """
    case = without_models(case)
    if case.needs_a_model:
        return skipped_for_eval(case)
    redactor = Redactor(case.secrets)
    results = []
    for number in range(1, case.trials + 1):
        result, trace = run_scripted_trial(Executor(), TraceGrader(None, redactor), case, number)
        own_redactor = trace.redactor(redactor) if trace else redactor
        results.append(own_redactor.clean(result))
        if trace and result.outcome != "pass":
            on_unmet(own_redactor.clean(trace))
    return redactor.clean(score_case(case, {case.id: results}))


def run_fixtures(
    cases: Sequence[Case], pipeline: Pipeline, *, trials: int | None = None, config: Config | None = None
) -> RunResult:
    """Send fixtures to a pipeline, and save nothing. `config` sets the concurrency and the embedding model."""
    check_turns(cases, pipeline)
    runner = free_runner([without_models(case) for case in cases], pipeline, config, Executor(), trials)
    result = runner.run((config and config.settings.concurrency) or DEFAULT_CONCURRENCY)
    if result.interrupted:
        raise KeyboardInterrupt
    return with_reruns(result, runner.cases, [])


def score_trace(case: Case, trace: Trace) -> CaseResult:
    """Score a case on one trace that has already been recorded."""
    return score_case(case, {case.id: [score_trial(case, 1, trace)]})


def skipped_for_eval(case: Case) -> CaseResult:
    return replace(case_result(case, [NEEDS_A_MODEL]), command="eval")


def check_turns(cases: Iterable[Case], pipeline: Pipeline) -> None:
    """Raise InvalidInput unless each fixture has a value for every placeholder in the pipeline's request."""
    if pipeline.placeholders:
        for case in cases:
            if isinstance(case, FixtureCase):
                with case.document.blame((*case.path, "input")):
                    pipeline.check_turn(case.turn)


def make_redactor(cases: Iterable[Case], pipeline: Pipeline | None = None, keys: Iterable[str] = ()) -> Redactor:
    """Return the redactor for a run, which knows the secrets of its cases, its pipeline and its models' `keys`."""
    secrets = {secret for case in cases for secret in case.secrets}
    if pipeline:
        return Redactor(secrets | pipeline.secrets, {*keys, *pipeline.credentials})
    return Redactor(secrets, set(keys))


def make_targets(
    cases: Sequence[Case],
    pipeline: Pipeline | None,
    executor: Executor,
    grader: TraceGrader,
    run_paid_trial: Callable[[Case, int], ScoredTrial] | None = None,
) -> dict[type[Case], Target]:
    """Return the target for each class of case. Each is slow to import, so only those in use are."""
    targets: dict[type[Case], Target] = {}
    if pipeline:
        from dryrig.runner.targets.pipeline import PipelineTarget

        targets[FixtureCase] = PipelineTarget(pipeline, grader, executor.sender)
    if not all(isinstance(case, FixtureCase) for case in cases):
        from dryrig.runner.targets.process import ProcessTarget

        run_trial = run_paid_trial or functools.partial(run_scripted_trial, executor, grader)
        targets[ScriptedCase] = targets[ExperimentCase] = ProcessTarget(run_trial, is_paid=bool(run_paid_trial))
    return targets


def free_runner(
    cases: Sequence[Case],
    pipeline: Pipeline | None,
    config: Config | None,
    executor: Executor,
    trials: int | None,
    max_cost: float | None = None,
) -> Runner:
    """Return a runner for cases from `without_models`. It skips those that still need a model."""
    redactor = make_redactor(cases, pipeline)
    grader = None
    if config and any(case.graded for case in cases):
        from dryrig.llm.grader import Grader

        # Similarity needs no judge. Grading it off the event loop keeps it out of other calls' latency.
        grader = Grader(config)
    targets = make_targets(cases, pipeline, executor, TraceGrader(grader, redactor))
    budget = Budget(max_cost, pipeline.settings.price_per_call if pipeline else None)
    runner = Runner(cases, targets, redactor, executor=executor, budget=budget, trials=trials)
    runner.decided = {case.id: NEEDS_A_MODEL for case in cases if case.needs_a_model}
    return runner
