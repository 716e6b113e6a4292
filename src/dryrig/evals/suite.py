"""A whole run with a real model, or from the lock. `dryrig eval` and `dryrig.evaluate` are its two fronts."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal
from urllib.parse import urlsplit

from msgspec.structs import replace

from dryrig.cases.case import Case
from dryrig.cases.conversations import check_references
from dryrig.cases.discovery import LOCK_NAME, find_cases
from dryrig.cases.parser import given_cases, refuse_duplicates
from dryrig.checks.base import Name
from dryrig.checks.graded import own_judges
from dryrig.config import Config, find_config
from dryrig.core.errors import InvalidInput
from dryrig.core.redaction import Redactor
from dryrig.core.text import count
from dryrig.core.trace import Trace
from dryrig.evals import trials
from dryrig.evals.evaluation import Evaluation
from dryrig.evals.limits import limited
from dryrig.evals.lock import Lock, LockedTrials, locked_case, read_lock, staleness, update_lock
from dryrig.evals.models import Models
from dryrig.evals.recorder import record, recording_path
from dryrig.evals.setups import Setups
from dryrig.files.documents import display_path
from dryrig.files.validation import convert
from dryrig.llm.grader import Grader
from dryrig.pipelines.settings import Pipeline
from dryrig.runner.runner import Run
from dryrig.runner.suite import Job, PathName, checked_options, opts_out
from dryrig.runs.folder import SavedTrial, Selection
from dryrig.runs.results import RunResult, TrialResult

MAX_PLANNED = 100_000
_MOST_LISTED = 20


@dataclass(frozen=True, kw_only=True)
class EvalOptions:
    update: bool = False
    lock: Path | None = None
    record: Path | None = None
    key: str | None = None
    # Cases that are in no file.
    given: Sequence[Mapping[str, Any]] = ()


class EvalJob(Job):
    """With `selection.from_lock` it starts no CLI, and needs no model or key."""

    def __init__(self, config: Config, selection: Selection, options: EvalOptions, **job: Any) -> None:
        if selection.from_lock and (options.update or options.record or job.get("resumed")):
            raise InvalidInput("--check runs nothing, so it goes with none of --update, --record and --resume")
        if selection.from_lock and job.get("dask") is not None:
            raise InvalidInput("--check runs nothing, so it has no use for --dask")
        for name, url in (("--base-url", selection.base_url), ("--judge-url", selection.judge_url)):
            if url == "":
                raise InvalidInput(f"this run's {name} may hold a key, so it was not saved; give {name} again")
        self._options, self._selection = options, selection
        self._is_resumed = bool(job.get("resumed"))
        self._lock_path = options.lock or config.root / LOCK_NAME
        self._models = Models(config, selection, options.key)
        saved = replace(selection, base_url=_savable(selection.base_url), judge_url=_savable(selection.judge_url))
        super().__init__(config, saved, **job)
        self._resume_arguments += ["--update"] if options.update else []
        for name, path in (("--lock", options.lock), ("--record", options.record)):
            self._resume_arguments += [name, display_path(path)] if path else []

    def find(self, paths: list[Path], warn: Callable[[str], None]) -> list[Case]:
        given = given_cases(self._options.given, self.config)
        self._found = [*(find_cases(paths, self.config, warn, each_path=True) if paths or not given else ()), *given]
        refuse_duplicates(self._found)
        check_references(self._found)
        return self._found

    def arrange(self, cases: list[Case], pipeline: Pipeline | None, rerun_options: list[str]) -> Run:
        self._cases, selection = cases, self._selection
        if (planned := sum(case.planned(selection.trials) for case in cases)) > MAX_PLANNED:
            raise InvalidInput(f"this would be {planned:,} trials, and the limit of one run is {MAX_PLANNED:,}")
        self._inputs = {case.id: self.setups.inputs(case) for case in cases}
        rerun_options = [*rerun_options, *self._rerun_options()]
        # A damaged lock is found before the spending, not after it.
        lock = read_lock(self._lock_path) if selection.from_lock or self._options.update else None
        if selection.from_lock:
            return self._from_lock(cases, lock, rerun_options)
        for case in cases:
            for setup in case.experiment.setups.values() if case.experiment else ():
                self._models.for_setup(case, setup)
            if case.experiment and self._options.record:
                recording_path(case, self._options.record)
        self._judge = judge = self._models.judge() if any(case.judged for case in cases) else None
        grader = Grader(self.config, judge)
        grader.prepare(check for case in cases if case.graded for check in case.every_check)
        models = list(self._models.by_name.values())
        judges = [*filter(None, [judge]), *(own for case in cases for own in own_judges(case.every_check))]

        def attempt(case: Case, number: int) -> tuple[TrialResult, Trace | None]:
            launch = self.cluster.run_setup if self.cluster else trials.launch_here
            return trials.attempt(case, number, self._models, run.grade, judges, launch)

        evaluation = Evaluation(
            attempt=attempt,
            secrets=frozenset(secret for model in (*models, *judges) for secret in model.secrets),
            judges=judges,
            limited=functools.partial(limited, models, judges),
        )
        run = Run(
            cases,
            pipeline=pipeline,
            trials=selection.trials,
            max_cost=self._max_cost,
            rerun_options=rerun_options,
            grader=grader,
            evaluation=evaluation,
            setups=self._setup_of,
        )
        return run

    def read_setups(self, cases: Sequence[Case], url: str | None, pipeline: Pipeline | None) -> Setups:
        return Setups(
            self.config, self._selection, cases, url=url, pipeline=pipeline, models=self._models, lock=self._lock_path
        )

    def _from_lock(self, cases: list[Case], lock: Lock | None, rerun_options: list[str]) -> Run:
        asked = self._selection.trials
        stale = {case.id: staleness(lock, self._lock_path, case, self._inputs[case.id], asked) for case in cases}
        lock = lock or Lock()
        cases = [case if stale[case.id] else replace(case, trials=lock.cases[case.id].trials) for case in cases]
        self._locked = LockedTrials(lock)
        run = Run(cases, rerun_options=rerun_options, evaluation=Evaluation(attempt=self._locked.attempt))
        for case in cases:
            if row := stale[case.id]:
                run.settle(case, row)
        return run

    def _rerun_options(self) -> Iterator[str]:
        selection = self._selection
        for name, value in (("--model", selection.model), ("--judge-model", selection.judge_model)):
            yield from (name, value) if value else ()
        for name, url in (("--base-url", selection.base_url), ("--judge-url", selection.judge_url)):
            yield from (name, _savable(url) or "URL") if url else ()
        yield from ("--lock", str(self._options.lock)) if self._options.lock else ()
        yield from ["--check"] if selection.from_lock else []

    def plan(self) -> Iterator[str]:
        """What is about to be paid for."""
        if self._selection.from_lock:
            return
        limit = "no cost limit (--max-cost sets one)" if self._max_cost is None else f"up to {self._max_cost:g} USD"
        yield f"Plan: {count(self.planned, 'trial')} in {count(len(self._cases), 'case')}, {limit}"
        if self._is_resumed:
            yield "  less those that this run already has, whose cost counts toward a limit"
        for role, model in (*(("model", one) for one in self._models.by_name.values()), ("judge", self._judge)):
            if model:
                where = urlsplit(model.base_url).netloc if model.base_url else "the CLI's usual endpoint"
                yield f"  {role}: {model.name} at {where}"
        for case in self._cases[:_MOST_LISTED]:
            arms = len(case.experiment.setups) if case.experiment else 1
            prompts = [count(case.planned(1) // arms, "prompt")] if case.experiment and case.experiment.cells else []
            repeats = count(self._selection.trials or case.trials, "trial")
            yield f"  {case.id}: {' x '.join([*prompts, *([count(arms, 'arm')] if arms > 1 else []), repeats])}"
        if len(self._cases) > _MOST_LISTED:
            yield f"  and {len(self._cases) - _MOST_LISTED} more cases"

    def execute(self, concurrency: int | None, on_trial: Callable[[TrialResult], None] = lambda _: None) -> RunResult:
        if self._selection.from_lock:
            result = super().execute(1, on_trial)
            note = f"scored from {display_path(self._lock_path)}; nothing ran"
            return replace(
                result, cases=tuple(map(self._locked.with_arm_costs, result.cases)), notes=(*result.notes, note)
            )
        result = super().execute(concurrency, on_trial)
        notes = list(result.notes)
        if self._options.update or self._options.record:
            saved: dict[str, list[SavedTrial]] = {}
            for one in self.run.counted_trials():
                saved.setdefault(one.result.case, []).append(one)
            notes += self._update(result, saved) if self._options.update else ()
            for case in self._cases:
                if case.experiment and self._options.record and case.id in saved:
                    notes += record(case, saved[case.id], self._options.record)
        return replace(result, notes=Redactor().clean(tuple(notes)))

    def rehearse(self, concurrency: int) -> None:
        """Cases with the same set-ups and skills share one rehearsal."""
        alike: dict[str, list[Case]] = {}
        for case in () if self._selection.from_lock else self._cases:
            if case.experiment and case.experiment.cells:
                specs = [(name, setup.spec) for name, setup in case.experiment.setups.items()]
                alike.setdefault(repr((specs, case.experiment.skills)), []).append(case)
        launch = self.cluster.rehearse if self.cluster else trials.launch_here
        pool = ThreadPoolExecutor(concurrency, "dryrig-rehearsal")
        try:
            faults = pool.map(lambda cases: trials.rehearse(cases[0], launch), alike.values())
            for cases, fault in zip(alike.values(), faults, strict=True):
                for case in cases if fault else ():
                    assert fault
                    self.run.settle(case, fault)
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    def _update(self, result: RunResult, saved: Mapping[str, list[SavedTrial]]) -> Iterator[str]:
        """A case that did not finish keeps the entry that it had."""
        entries = {}
        for case, ended in zip(self._cases, result.cases, strict=True):
            own = [one for one in saved.get(case.id, ()) if one.result.outcome != "skipped"]
            if ended.outcome == "error" or not own or len(own) < ended.trials:
                yield f"not locked: {case.id}, which {'errored' if ended.outcome == 'error' else 'did not finish'}"
            else:
                entries[case.id] = locked_case(case, self._inputs[case.id], own, self._lock_path)
        if entries:
            is_whole = not self._selection.paths and not self._options.given
            keep = {case.id for case in self._found} if is_whole and not self._selection.filters else None
            update_lock(self._lock_path, entries, self._inputs.values(), keep)
            yield f"locked {count(len(entries), 'case')} in {display_path(self._lock_path)}; commit it"


def _savable(url: str | None) -> str | None:
    """Empty for a URL in which a key could be."""
    if not url:
        return url
    is_plain = not {"@", "?", "#"} & set(url) and all(len(step) < 20 for step in url.split("/")[3:])
    return url if is_plain else ""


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
    """Run cases with a real model, as `dryrig eval` does, and return the result. Outcomes raise nothing.

    Each of `cases` is a file, a folder, or a mapping in the shape of a case. In a mapping, checks may be Python's, and
    `fired` any function of a trace. `sandbox=False` is `--no-sandbox`. Unless `check` is set, this spends.
    """
    paths = [case for case in cases if not isinstance(case, Mapping)]
    selection, concurrency, max_cost = checked_options(
        paths, (output, project, lock, record), filter, trials, concurrency, max_cost
    )
    names = {"model": model, "base_url": base_url, "judge_model": judge_model, "judge_url": judge_url}
    given = {name: convert(value, Name | None, name) for name, value in names.items()}
    options = EvalOptions(
        update=update,
        lock=Path(lock) if lock else None,
        record=Path(os.path.abspath(record)) if record else None,
        key=key,
        given=[case for case in cases if isinstance(case, Mapping)],
    )
    job = EvalJob(
        find_config(Path(project) if project else None),
        replace(selection, live=True, from_lock=bool(check), **given),
        options,
        url=url,
        max_cost=max_cost,
        output=Path(output) if output else None,
        dask=dask,
        no_sandbox=opts_out(sandbox),
        warn=lambda _: None,
    )
    return job.finish(concurrency)
