"""A whole eval, with a real model or from the lock. `dryrig eval` and `dryrig.evaluate` both call `run_evals`."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal
from urllib.parse import urlsplit

from msgspec.structs import replace

from dryrig.cases.case import ExperimentCase
from dryrig.cases.discovery import LOCK_NAME
from dryrig.cases.parser import cases_from_mappings
from dryrig.checks.framework.base import Name
from dryrig.checks.general.graded import own_judges
from dryrig.config import Config, find_config
from dryrig.core.errors import InvalidInput
from dryrig.core.secrets.redactor import Redactor
from dryrig.core.text import count
from dryrig.evals.lock import Lock, lock_case, read_lock, update_lock
from dryrig.evals.lock_check import LockScorer, find_staleness
from dryrig.evals.models import ModelPool, arms_of, shared_cost_limit
from dryrig.evals.recordings import record_case, recording_path
from dryrig.evals.scoring import score_eval_case
from dryrig.evals.trials import rehearse, run_eval_trial
from dryrig.files.documents import display_path
from dryrig.files.validation import convert
from dryrig.http.urls import SecretUrl, origin_of
from dryrig.llm.grader import Grader
from dryrig.llm.live import LiveModel
from dryrig.runner.api import make_redactor, make_targets
from dryrig.runner.budget import Budget
from dryrig.runner.executor_factory import open_executor
from dryrig.runner.inputs.setup_hashes import SetupHasher
from dryrig.runner.runner import Runner
from dryrig.runner.suite import PathName, RunOptions, Suite, parse_path, parse_selection
from dryrig.runner.targets.process import ProcessTarget
from dryrig.runner.trial import TraceGrader
from dryrig.runs.folder import SavedTrial
from dryrig.runs.reader import SavedRun
from dryrig.runs.results import RunResult
from dryrig.runs.selection import Selection

MAX_PLANNED = 100_000
_MAX_CASES_SHOWN = 20
_PRICE_FIX = "set price under [eval] and [judge], and price_per_call under [pipeline]"


class EvalOptions(RunOptions, frozen=True, kw_only=True):
    """The options of one eval."""

    update: bool = False
    lock: Path | None = None
    record: Path | None = None
    key: str | None = None
    python_cases: Sequence[Mapping[str, Any]] = ()
    # Called with the lines that say what is about to be paid for.
    show_plan: Callable[[list[str]], None] = lambda _: None

    @property
    def lock_arguments(self) -> list[str]:
        return ["--lock", display_path(self.lock)] if self.lock else []


def run_evals(config: Config, selection: Selection, options: EvalOptions) -> RunResult:
    """Run the selected cases with real models or, if `selection.from_lock` is set, score them from the lock."""
    if selection.from_lock and (options.update or options.record or options.resumed):
        raise InvalidInput("--check runs nothing, so it cannot be used with --update, --record or --resume")
    if selection.from_lock and options.dask is not None:
        raise InvalidInput("--check runs nothing, so it cannot be used with --dask")
    saved = replace(
        selection,
        base_url=_url_to_save(selection.base_url, "--base-url"),
        judge_url=_url_to_save(selection.judge_url, "--judge-url"),
    )
    models = ModelPool(config, selection, options.key)
    suite = Suite(config, saved, options, cases_from_mappings(options.python_cases, config))
    planned = sum(case.planned(selection.trials) for case in suite.cases)
    if planned > MAX_PLANNED:
        raise InvalidInput(f"this would be {planned:,} trials, and the limit of one run is {MAX_PLANNED:,}")
    path = options.lock or config.root / LOCK_NAME
    hasher = SetupHasher(config, suite.all_shards, url=suite.url, pipeline=suite.pipeline, models=models, lock=path)
    # Both come before any trial: the lock must hold the inputs as they were, and a damaged lock must cost nothing.
    for case in suite.cases:
        hasher.inputs_of(case)
    lock = read_lock(path) if selection.from_lock or options.update else None

    if selection.from_lock:
        result = _score_lock(suite, hasher, options, lock, path)
    else:
        result = _run_live(suite, hasher, options, models)
        notes = (*result.notes, *_save_evidence(suite, hasher, options, result, path))
        result = replace(result, notes=Redactor().clean(notes))
    to_resume = [*result.resume_arguments, *(["--update"] if options.update else []), *options.lock_arguments]
    if options.record:
        to_resume += ["--record", display_path(options.record)]
    return replace(result, resume_arguments=tuple(to_resume))


def _url_to_save(url: str | None, option: str) -> str | None:
    """Return a model's URL, or "" if it may hold a key. Paths such as /compatible-mode/v1 are common, and are kept."""
    if url == "":
        raise InvalidInput(f"this run's {option} may hold a key, so it was not saved; give {option} again")
    if url and (origin_of(url.strip()) is None or SecretUrl(url).secrets):
        return ""
    return url


def _score_lock(suite: Suite, hasher: SetupHasher, options: EvalOptions, lock: Lock | None, path: Path) -> RunResult:
    """Score each case from the lock's evidence. This starts no CLI, and needs no model or key."""
    stale = {}
    for case in suite.cases:
        if row := find_staleness(lock, path, case, hasher.inputs_of(case), suite.selection.trials):
            stale[case.id] = row
    entries = lock.cases if lock else {}
    cases = [case if case.id in stale else replace(case, trials=entries[case.id].trials) for case in suite.cases]
    scorer = LockScorer(entries)
    targets = dict.fromkeys(map(type, cases), ProcessTarget(scorer.score_trial))
    runner = Runner(cases, targets, make_redactor(cases), score=scorer.score_case)
    runner.decided = stale
    suite.concurrency = 1
    result = suite.execute(runner, hasher, rerun_arguments=[*options.lock_arguments, "--check"])
    return replace(result, notes=(*result.notes, f"scored from {display_path(path)}; nothing ran"))


def _run_live(suite: Suite, hasher: SetupHasher, options: EvalOptions, pool: ModelPool) -> RunResult:
    """Run the suite with real models. Everything that can fail for free is tried before the first paid call."""
    cases, selection = suite.cases, suite.selection
    for case in cases:
        for arm in arms_of(case).values():
            pool.model_for(case, arm)
        if options.record and isinstance(case, ExperimentCase):
            recording_path(case, options.record)
    models = list(pool.by_name.values())
    judge = pool.new_judge() if any(case.judged for case in cases) else None
    judges = [*([judge] if judge else []), *(own for case in cases for own in own_judges(case.every_check))]
    redactor = make_redactor(cases, suite.pipeline, [key for model in models + judges for key in model.secrets])
    model_grader = Grader(suite.config, judge)
    model_grader.prepare(check for case in cases if case.graded for check in case.every_check)
    grader = TraceGrader(model_grader, redactor, judges)
    budget = Budget(selection.max_cost, fix=_PRICE_FIX, halt_reason=lambda: grader.stopped)

    with open_executor(options.dask, cases) as executor:
        run_trial = functools.partial(run_eval_trial, executor, pool, grader)
        targets = make_targets(cases, suite.pipeline, executor, grader, run_trial)
        runner = Runner(
            cases, targets, redactor, executor=executor, budget=budget, trials=selection.trials, score=score_eval_case
        )
        options.show_plan(list(_describe_plan(suite, runner.total_trials, models, judge)))
        runner.decided = rehearse(executor, cases, suite.concurrency)
        cost_limit = shared_cost_limit(models, judges, budget, runner.log.add_request)
        return suite.execute(runner, hasher, cost_limit, options.lock_arguments)


def _describe_plan(suite: Suite, total: int, models: Sequence[LiveModel], judge: LiveModel | None) -> Iterator[str]:
    """Yield the lines that say what is about to be paid for."""
    cases, trials, max_cost = suite.cases, suite.selection.trials, suite.selection.max_cost
    limit = "no cost limit (--max-cost sets one)" if max_cost is None else f"up to {max_cost:g} USD"
    yield f"Plan: {count(total, 'trial')} in {count(len(cases), 'case')}, {limit}"
    if suite.options.resumed:
        yield "  minus the trials that this run already has, whose cost counts toward a limit"
    for model in filter(None, [*models, judge]):
        host = urlsplit(model.base_url).netloc if model.base_url else "the CLI's usual endpoint"
        yield f"  {'judge' if model is judge else 'model'}: {model.name} at {host}"
    for case in cases[:_MAX_CASES_SHOWN]:
        factors = []
        if isinstance(case, ExperimentCase) and case.experiment.cells:
            arms = len(case.experiment.arms)
            factors.append(count(case.trials_per_round // arms, "prompt"))
            if arms > 1:
                factors.append(count(arms, "arm"))
        yield f"  {case.id}: {' x '.join([*factors, count(trials or case.trials, 'trial')])}"
    if len(cases) > _MAX_CASES_SHOWN:
        yield f"  and {len(cases) - _MAX_CASES_SHOWN} more cases"


def _save_evidence(
    suite: Suite, hasher: SetupHasher, options: EvalOptions, result: RunResult, lock_path: Path
) -> Iterator[str]:
    """Update the lock and write recordings, if asked to, and yield notes on what was done."""
    if not options.update and not options.record:
        return
    saved: dict[str, list[SavedTrial]] = {}
    for trial in SavedRun(Path(result.run_dir)).saved_trials():
        saved.setdefault(trial.result.case, []).append(trial)
    if options.update:
        # A case that did not finish keeps the entry that it had.
        entries = {}
        for case, case_result in zip(suite.cases, result.cases, strict=True):
            trials = [trial for trial in saved.get(case.id, ()) if trial.result.outcome != "skipped"]
            if case_result.outcome == "error":
                yield f"not locked: {case.id}, which errored"
            elif not trials or len(trials) < case_result.trials:
                yield f"not locked: {case.id}, which did not finish"
            else:
                entries[case.id] = lock_case(case, hasher.inputs_of(case), trials, lock_path)
        if entries:
            is_whole_project = not (suite.selection.paths or suite.selection.filters or options.python_cases)
            keep = {case.id for case in suite.found} if is_whole_project else None
            update_lock(lock_path, entries, map(hasher.inputs_of, suite.cases), keep)
            yield f"locked {count(len(entries), 'case')} in {display_path(lock_path)}; commit it"
    for case in suite.cases:
        if options.record and isinstance(case, ExperimentCase) and case.id in saved:
            yield from record_case(case, saved[case.id], options.record)


def evaluate(
    *cases: PathName | Mapping[str, Any],
    model: str | None = None,
    base_url: str | None = None,
    key: str | None = None,
    judge_model: str | None = None,
    judge_url: str | None = None,
    url: str | None = None,
    filter: str | Sequence[str] = (),
    trials: int | None = None,
    concurrency: int | None = None,
    max_cost: float | None = None,
    update: bool = False,
    check: bool = False,
    lock: PathName | None = None,
    record: PathName | None = None,
    output: PathName | None = None,
    project: PathName | None = None,
    dask: str | None = None,
    sandbox: Literal["auto", False] = "auto",
) -> RunResult:
    """Run cases with a real model, as `dryrig eval` does. Unless `check` is set, this makes paid API calls.

    Args:
        *cases: Files, folders, or mappings in the shape of a case. In a mapping, checks may be Python objects, and
            `fired` may be any function of a trace. With none, the project's default paths are run.
        model: The model to use, in place of the configured one.
        base_url: The model's endpoint.
        key: The model's API key. By default it comes from the configuration or the CLI's usual variables.
        judge_model: The model that grades rubrics.
        judge_url: The judge's endpoint.
        url: The pipeline that fixtures are sent to, in place of the configured one.
        filter: Run only the cases with this text in their id, or as their class or a tag. May be a list.
        trials: The number of times to run each prompt of each case, in place of the case's own.
        concurrency: The number of trials to run at once. The default is the configured one, or 4.
        max_cost: Start no paid call once this many USD are spent.
        update: Write the evidence to the lock.
        check: Score the lock instead of running anything. This needs no model, key or CLI.
        lock: The lock's file. The default is dryrig.lock.json in the project.
        record: A folder in which to write the trials as scripted cases.
        output: A folder for the JSON, Markdown, JUnit and HTML reports.
        project: The folder whose dryrig.toml applies, and that holds the run folders. By default it is found from
            the current folder.
        dask: The address of a Dask scheduler, whose workers then run the trials.
        sandbox: False has the effect of `--no-sandbox`.

    Returns:
        The result of the run. A case that fails or errors raises nothing.

    Raises:
        InvalidInput: An argument, a case, the lock or the configuration is invalid. Nothing was run.
        SetupError: A judge or a model for grading is missing, the Dask cluster cannot be used, or a file cannot be
            written.
    """
    selection = parse_selection([case for case in cases if not isinstance(case, Mapping)], filter, trials)
    names = {"model": model, "base_url": base_url, "judge_model": judge_model, "judge_url": judge_url}
    checked_names = {name: convert(value, Name | None, name) for name, value in names.items()}
    selection = replace(selection, live=True, from_lock=bool(check), **checked_names)
    options = EvalOptions.from_python(
        concurrency,
        max_cost,
        output,
        sandbox,
        url=url,
        dask=dask,
        update=update,
        lock=parse_path(lock) if lock else None,
        record=Path(os.path.abspath(parse_path(record))) if record else None,
        key=key,
        python_cases=[case for case in cases if isinstance(case, Mapping)],
    )
    config = find_config(parse_path(project) if project else None)
    return options.finish_python_call(run_evals(config, selection, options))
