"""A whole run, from case files to reports. `dryrig run` and `dryrig.replay` are its two fronts."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import msgspec

from dryrig.cases.case import MAX_TRIALS, Case
from dryrig.cases.discovery import find_cases, left_out, select
from dryrig.checks.causes import listed
from dryrig.config import Config, find_config
from dryrig.core.errors import InvalidInput, Place
from dryrig.core.version import __version__
from dryrig.evals.setups import Setups
from dryrig.files.documents import display_path
from dryrig.files.storage import write_whole, writing
from dryrig.files.validation import convert
from dryrig.pipelines.settings import Pipeline, is_safe_to_save, pipeline_from
from dryrig.reports.json_report import json_chunks
from dryrig.runner.runner import DEFAULT_CONCURRENCY, Run, free_grader, skipped_for_eval
from dryrig.runs.folder import RunFolder, Selection
from dryrig.runs.plan import plan_of, target_of, write_plan
from dryrig.runs.results import RunResult, TrialResult, as_argument

if TYPE_CHECKING:
    from dryrig.runner.dask.cluster import Cluster

PathName = str | os.PathLike[str]


class Job:
    """Making one reads and checks everything, so that a mistake costs no call and leaves no run folder."""

    def __init__(
        self,
        config: Config,
        selection: Selection,
        *,
        url: str | None = None,
        max_cost: float | None = None,
        output: Path | None = None,
        resumed: RunFolder | None = None,
        dask: str | None = None,
        no_sandbox: bool = False,
        warn: Callable[[str], None],
    ) -> None:
        if resumed and (resumed.header.selection.live, resumed.header.selection.from_lock) != (selection.live, False):
            made_by = resumed.header.selection
            advice = f"resume it with `dryrig {'eval' if made_by.live else 'run'}`"
            cause = "this run only scored the lock, so there is nothing to resume" if made_by.from_lock else advice
            raise InvalidInput(cause, Place(display_path(resumed.path)))
        if max_cost is None and resumed:
            max_cost = _cost_limit_of(resumed)
        max_cost = None if max_cost == math.inf else max_cost
        selection = msgspec.structs.replace(selection, max_cost=max_cost, is_max_cost_known=True)
        self.config, self._output, self._trials, self._max_cost = config, output, selection.trials, max_cost
        # Files that hold no case. The reports name them too, since one may have been meant to.
        self._passed_over: list[str] = []
        found = self.find([Path(path) for path in selection.paths], self._passed_over.append)
        for remark in self._passed_over:
            warn(remark)
        cases = select(found, selection.filters, selection.shard, live=selection.live)
        suite = select(found, selection.filters, None, live=selection.live) if selection.shard else ()
        others = left_out(found, selection.filters, live=selection.live)
        self._left_out = [] if cases[0] in others else others
        self._is_all_for_eval = all(case.spends for case in suite or cases)
        if no_sandbox:
            from dryrig.runner.no_sandbox import without_sandbox

            cases = list(map(without_sandbox, cases))
        pipeline, rerun_options = None, ["--trials", str(selection.trials)] if selection.trials else []
        if not selection.from_lock and any(case.turn for case in cases):
            if url is None and selection.url == "":
                raise InvalidInput("this run's --url may hold a key, so it was not saved; give --url again")
            url = url or selection.url
            pipeline = pipeline_from(config, url)
            if url:
                selection = msgspec.structs.replace(selection, url=url if is_safe_to_save(url, pipeline) else "")
                rerun_options += ["--url", selection.url or "URL"]
        # Whether every call of the run is plain HTTP.
        self.without_tls = bool(pipeline and not pipeline.uses_tls and all(case.turn for case in cases))
        self._saved_selection = selection
        self.setups = self.read_setups(suite or cases, url, pipeline)
        self._setup_of, self._notes = self._settle_setups(suite or cases, cases, resumed)
        self.run = self.arrange(cases, pipeline, rerun_options)
        self._plan = plan_of(cases, self.run.trials_planned, suite, self._setup_of, target_of(pipeline))
        self._resume_arguments = [*_arguments_to_resume(selection, resumed), *(["--dask", dask] if dask else [])]
        self._resume_arguments += ["--no-sandbox"] if no_sandbox else []
        self.cluster: Cluster | None = None
        if dask is not None:
            from dryrig.runner.dask import cluster

            self.cluster = cluster.Cluster(dask, [case for case in cases if selection.live or not case.needs_a_model])
        try:
            if output:
                with writing(output):
                    output.mkdir(parents=True, exist_ok=True)
            self._folder = resumed or RunFolder.create(config.root, selection, __version__)
        except BaseException:
            self._leave_cluster()
            raise

    def _leave_cluster(self) -> None:
        if self.cluster:
            self.cluster.close()

    def find(self, paths: list[Path], warn: Callable[[str], None]) -> list[Case]:
        return find_cases(paths, self.config, warn, each_path=True)

    def arrange(self, cases: list[Case], pipeline: Pipeline | None, rerun_options: list[str]) -> Run:
        return Run(
            cases,
            pipeline=pipeline,
            trials=self._trials,
            max_cost=self._max_cost,
            rerun_options=rerun_options,
            grader=free_grader(cases, self.config),
            setups=self._setup_of,
        )

    def read_setups(self, cases: Sequence[Case], url: str | None, pipeline: Pipeline | None) -> Setups:
        return Setups(self.config, self._saved_selection, cases, url=url, pipeline=pipeline)

    def _settle_setups(
        self, suite: Sequence[Case], cases: Sequence[Case], resumed: RunFolder | None
    ) -> tuple[dict[str, str], list[str]]:
        """The setup that each case's trials are saved with, and notes on those that a resumed run does not keep."""
        if self._saved_selection.from_lock:
            return {}, []
        setups = {case.id: self.setups.of(case) for case in suite}
        if not resumed:
            return setups, []
        from dryrig.evals.resume import carried_over

        kept, notes = carried_over(resumed, self.config, self._saved_selection, cases, self.setups)
        return setups | kept, notes

    @property
    def planned(self) -> int:
        return self.run.planned

    def concurrency(self, asked: int | None) -> int:
        return asked or self.config.settings.concurrency or DEFAULT_CONCURRENCY

    def rehearse(self, concurrency: int) -> None:
        """Settle the cases whose trials would measure nothing."""

    def execute(self, concurrency: int | None, on_trial: Callable[[TrialResult], None] = lambda _: None) -> RunResult:
        def on_start() -> None:
            self._folder.keep_options(self._saved_selection)
            write_plan(self._folder.path, self._plan)

        concurrency = self.concurrency(concurrency)
        try:
            self.rehearse(concurrency)
            result = self.run.execute(self._folder, concurrency, on_trial, on_start, self.cluster)
        finally:
            self._leave_cluster()
        # A run in which no case could pass is no success, so its skipped cases count.
        undecided = () if self._is_all_for_eval else result.left_out
        notes = [*result.notes, *self._notes]
        notes += [listed(self._passed_over, separator="; ")] if self._passed_over else []
        return msgspec.structs.replace(
            result,
            left_out=(*undecided, *(case.id for case in self._left_out)),
            eval_cases=tuple(skipped_for_eval(case) for case in self._left_out if case.needs_a_model),
            notes=tuple(notes),
            resume_arguments=tuple(self._resume_arguments),
        )

    def finish(self, concurrency: int | None) -> RunResult:
        """Run it for a caller in Python."""
        result = self.execute(concurrency)
        self.write_reports(result)
        if result.interrupted:
            raise KeyboardInterrupt
        return result

    def write_reports(self, result: RunResult) -> list[Path]:
        """Returns the files that went to the output folder."""
        document = self._folder.path / "results.json"
        write_whole(document, json_chunks(result))
        if not self._output:
            return []
        from dryrig.reports.artifacts import write_artifacts

        return write_artifacts(result.with_eval_cases(), document, self.run.saved_trials(), self._output)


def _cost_limit_of(folder: RunFolder) -> float | None:
    from dryrig.runs.reader import SavedRun

    if SavedRun(folder.path).may_have_lost_its_limit:
        raise InvalidInput(
            "this run stopped early, and the release that made it did not save its cost limit; "
            "give --max-cost for the whole run, or --max-cost inf for none",
            Place(display_path(folder.path)),
        )
    return folder.header.selection.max_cost


def _arguments_to_resume(selection: Selection, resumed: RunFolder | None) -> Iterator[str]:
    """What the run's folder does not keep. The cost limit is kept, and is there to be seen and raised."""
    first = resumed.selection if resumed else selection
    if selection.paths != first.paths:
        yield from [as_argument(display_path(path)) for path in selection.paths] or ["--all"]
    for text in selection.filters if selection.filters != first.filters else ():
        yield from ("--filter", text)
    if selection.trials != first.trials:
        yield from ("--trials", str(selection.trials))
    if selection.shard and selection.shard != first.shard:
        yield from ("--shard", "{}/{}".format(*selection.shard))
    for name in ("url", "base_url", "judge_url"):
        if getattr(selection, name) == "":
            yield from (f"--{name.replace('_', '-')}", "URL")
    if selection.max_cost is not None:
        yield from ("--max-cost", f"{selection.max_cost:.15g}")


def replay(
    *paths: PathName,
    filter: str | Sequence[str] = (),
    trials: int | None = None,
    concurrency: int | None = None,
    max_cost: float | None = None,
    output: PathName | None = None,
    project: PathName | None = None,
    memory: Mapping[str, Any] | None = None,
    dask: str | None = None,
    sandbox: Literal["auto", False] = "auto",
    **options: Any,
) -> RunResult:
    """Run fixture files and folders as `dryrig run` does, and return the result. Outcomes raise nothing.

    `options` and `memory` are those of `run_pipeline`. `project` is the folder whose dryrig.toml applies, and that
    holds the run folders; by default it is found from the current one. `dask` is the address of a Dask scheduler,
    whose workers then run the trials. `sandbox=False` is `--no-sandbox`.
    """
    from dryrig.pipelines.api import overridden

    selection, concurrency, max_cost = checked_options(paths, (output, project), filter, trials, concurrency, max_cost)
    config, url = overridden(find_config(Path(project) if project else None), options, memory), options.get("url")
    job = Job(
        config,
        selection,
        # The run's folder then knows that the configured URL was not the one asked.
        url=url if url and not config.variables_in(url) else None,
        max_cost=max_cost,
        output=Path(output) if output else None,
        dask=dask,
        no_sandbox=opts_out(sandbox),
        warn=lambda _: None,
    )
    return job.finish(concurrency)


def opts_out(sandbox: object) -> bool:
    if sandbox is not False and sandbox != "auto":
        raise InvalidInput(f'sandbox must be "auto" or False, not {sandbox!r}')
    return sandbox is False


def checked_options(
    paths: Sequence[Any], places: Sequence[Any], filter: Any, trials: Any, concurrency: Any, max_cost: Any
) -> tuple[Selection, int | None, float | None]:
    """What the command line's own types would have checked. `places` are the paths that may be None."""
    if not all(isinstance(path, str | os.PathLike) for path in (*paths, *(place or "" for place in places))):
        raise InvalidInput("give each path as text or as a Path, one argument each")
    selection = Selection(
        paths=tuple(map(os.path.abspath, paths)),
        filters=convert([filter] if isinstance(filter, str) else filter, tuple[str, ...], "filter"),
        trials=convert(trials, Annotated[int, msgspec.Meta(ge=1, le=MAX_TRIALS)] | None, "trials"),
    )
    return (
        selection,
        convert(concurrency, Annotated[int, msgspec.Meta(ge=1, le=1024)] | None, "concurrency"),
        convert(max_cost, Annotated[float, msgspec.Meta(ge=0)] | None, "max_cost"),
    )
