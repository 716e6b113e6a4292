"""A whole run, from case files to reports. `dryrig run` and `dryrig.replay` both call `run_suite`."""

from __future__ import annotations

import contextlib
import functools
import math
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import msgspec
from msgspec.structs import replace

from dryrig.cases.case import MAX_TRIALS, Case, FixtureCase, without_models
from dryrig.cases.conversations import check_references
from dryrig.cases.discovery import find_cases, left_out, select
from dryrig.cases.parser import reject_duplicate_ids
from dryrig.checks.evidence.causes import listed
from dryrig.config import Config, find_config
from dryrig.core.errors import InvalidInput, Place
from dryrig.files.documents import display_path
from dryrig.files.storage import write_atomically, writing
from dryrig.files.validation import convert
from dryrig.pipelines.settings import Pipeline, is_safe_to_save, pipeline_from
from dryrig.reports.json_report import json_chunks
from dryrig.runner.api import check_turns, free_runner, skipped_for_eval
from dryrig.runner.executor import Executor
from dryrig.runner.executor_factory import open_executor
from dryrig.runner.inputs.setup_hashes import SetupHasher
from dryrig.runner.runner import DEFAULT_CONCURRENCY, Runner
from dryrig.runs.folder import RunFolder
from dryrig.runs.jsonl import complete_lines
from dryrig.runs.plan import make_plan, write_plan
from dryrig.runs.results import RunResult, TrialResult
from dryrig.runs.scoring import excused_cases, with_reruns
from dryrig.runs.selection import Selection
from dryrig.runs.targets import pipeline_name

PathName = str | os.PathLike[str]
# Takes the number of trials, and gives a block whose value is called after each trial.
Progress = Callable[[int], contextlib.AbstractContextManager[Callable[[TrialResult], None]]]


class RunOptions(msgspec.Struct, frozen=True, kw_only=True):
    """The options of one command, as opposed to the `Selection` that a run saves."""

    # These two replace the values in the selection.
    url: str | None = None
    max_cost: float | None = None
    concurrency: int | None = None
    output: Path | None = None
    resumed: RunFolder | None = None
    dask: str | None = None
    no_sandbox: bool = False
    warn: Callable[[str], None] = lambda _: None
    progress: Progress = lambda _: contextlib.nullcontext(lambda _: None)

    @classmethod
    def from_python(cls, concurrency: Any, max_cost: Any, output: Any, sandbox: Any, **others: Any) -> Self:
        """Validate the arguments that `replay` and `evaluate` share."""
        if sandbox is not False and sandbox != "auto":
            raise InvalidInput(f'sandbox must be "auto" or False, not {sandbox!r}')
        return cls(
            concurrency=convert(concurrency, Annotated[int, msgspec.Meta(ge=1, le=1024)] | None, "concurrency"),
            max_cost=convert(max_cost, Annotated[float, msgspec.Meta(ge=0)] | None, "max_cost"),
            output=parse_path(output) if output else None,
            no_sandbox=sandbox is False,
            **others,
        )

    def make_output_folder(self) -> None:
        """Create the folder for the reports before the work starts, so that a bad path costs nothing."""
        if self.output:
            with writing(self.output):
                self.output.mkdir(parents=True, exist_ok=True)

    def write_reports(self, result: RunResult) -> list[Path]:
        """Write `results.json`, and the reports if there is an `output` folder. Returns the paths of the reports."""
        folder = Path(result.run_dir)
        write_atomically(folder / "results.json", json_chunks(result))
        if not self.output:
            return []
        from dryrig.reports.artifacts import write_artifacts

        trials = complete_lines(folder / "trials.jsonl")
        if self.resumed or self.dask:
            from dryrig.runs.reader import SavedRun

            # The file may hold trials that later attempts replaced.
            trials = SavedRun(folder).lines()
        return write_artifacts(result.with_eval_cases(), folder / "results.json", trials, self.output)

    def finish_python_call(self, result: RunResult) -> RunResult:
        """Write the reports, and raise KeyboardInterrupt if the run was interrupted."""
        self.write_reports(result)
        if result.interrupted:
            raise KeyboardInterrupt
        return result


class Suite:
    """The cases that a command selects. They are validated first, so a mistake costs no call and leaves no folder."""

    def __init__(
        self, config: Config, selection: Selection, options: RunOptions, python_cases: Sequence[Case] = ()
    ) -> None:
        self.config = config
        self.options = options
        self.concurrency = options.concurrency or config.settings.concurrency or DEFAULT_CONCURRENCY
        max_cost = _resumed_cost_limit(options.resumed, selection, options) if options.resumed else options.max_cost
        # The selection as it is saved.
        self.selection = replace(selection, max_cost=None if max_cost == math.inf else max_cost, is_max_cost_known=True)
        # The reports name the files that hold no case, since one may have been meant to.
        self._file_warnings: list[str] = []
        self.found = self._find_cases(python_cases)
        cases = select(self.found, selection.filters, selection.shard, live=selection.live)
        self.all_shards = select(self.found, selection.filters, None, live=selection.live) if selection.shard else cases
        for_other_command = left_out(self.found, selection.filters, live=selection.live)
        self._for_other_command = [] if cases[0] in for_other_command else for_other_command
        if options.no_sandbox:
            from dryrig.runner.no_sandbox import without_sandbox

            cases = [without_sandbox(case) for case in cases]
        self.cases = cases
        self.url = options.url
        self.pipeline: Pipeline | None = None
        if not selection.from_lock and any(isinstance(case, FixtureCase) for case in cases):
            self._configure_pipeline()

    def _find_cases(self, python_cases: Sequence[Case]) -> list[Case]:
        paths = [Path(path) for path in self.selection.paths]
        cases = []
        if paths or not python_cases:
            cases = find_cases(paths, self.config, self._file_warnings.append, each_path=True)
        if python_cases:
            cases += python_cases
            reject_duplicate_ids(cases)
            check_references(cases)
        for warning in self._file_warnings:
            self.options.warn(warning)
        return cases

    def _configure_pipeline(self) -> None:
        if self.url is None and self.selection.url == "":
            raise InvalidInput("this run's --url may hold a key, so it was not saved; give --url again")
        self.url = self.url or self.selection.url
        self.pipeline = pipeline_from(self.config, self.url)
        check_turns(self.cases, self.pipeline)
        if self.url:
            self.selection = replace(self.selection, url=self.url if is_safe_to_save(self.url, self.pipeline) else "")

    def execute(
        self,
        runner: Runner,
        hasher: SetupHasher,
        around_trials: contextlib.AbstractContextManager[None] | None = None,
        rerun_arguments: Sequence[str] = (),
    ) -> RunResult:
        """Run the trials in a new or resumed folder. `around_trials` is entered once the earlier costs are known."""
        selection, options = self.selection, self.options
        setups = {} if selection.from_lock else {case.id: hasher.setup_of(case) for case in self.all_shards}
        notes: list[str] = []
        if options.resumed:
            from dryrig.runner.inputs.resume import setups_after_resume

            kept, notes = setups_after_resume(options.resumed, selection, self.cases, hasher)
            setups |= kept
        if self._file_warnings:
            notes.append(listed(self._file_warnings, separator="; "))
        all_shards = self.all_shards if selection.shard else ()
        plan = make_plan(self.cases, runner.trial_counts, all_shards, setups, pipeline_name(self.pipeline))
        to_resume = selection.resume_arguments(options.resumed.selection if options.resumed else selection)
        if options.dask:
            to_resume += ["--dask", options.dask]
        if options.no_sandbox:
            to_resume.append("--no-sandbox")

        options.make_output_folder()
        folder = options.resumed or RunFolder.create(self.config.root, selection)
        with runner.saved_in(folder, setups), options.progress(runner.total_trials) as on_trial:
            folder.save_options(selection)
            write_plan(folder.path, plan)
            with around_trials or contextlib.nullcontext():
                result = runner.run(self.concurrency, on_trial)

        result = replace(result, command=selection.command)
        result = with_reruns(result, runner.cases, [*selection.rerun_arguments(), *rerun_arguments])
        excused = excused_cases(result, self.all_shards)
        return replace(
            result,
            run_dir=str(folder.path),
            started_at=folder.header.started_at,
            left_out=(*excused, *(case.id for case in self._for_other_command)),
            eval_cases=tuple(skipped_for_eval(case) for case in self._for_other_command if case.needs_a_model),
            notes=(*result.notes, *notes),
            resume_arguments=tuple(to_resume),
        )


def _resumed_cost_limit(folder: RunFolder, selection: Selection, options: RunOptions) -> float | None:
    """Return the limit under which a run continues. Raises InvalidInput if this command cannot resume it."""
    from dryrig.runs.reader import SavedRun

    saved, place = folder.header.selection, Place(display_path(folder.path))
    if saved.from_lock:
        raise InvalidInput("this run only scored the lock, so there is nothing to resume", place)
    if saved.live != selection.live:
        raise InvalidInput(f"resume this run with `dryrig {saved.command}`", place)
    if options.max_cost is not None:
        return options.max_cost
    if SavedRun(folder.path).may_have_lost_its_limit:
        advice = "give --max-cost for the whole run, or --max-cost inf for none"
        raise InvalidInput(
            f"this run stopped early, and the release that made it did not save its cost limit; {advice}", place
        )
    return saved.max_cost


def run_suite(config: Config, selection: Selection, options: RunOptions) -> RunResult:
    """Run the selected cases that need no real model, and save the trials."""
    return run_free_cases(Suite(config, selection, options), functools.partial(open_executor, options.dask))


def run_free_cases(
    suite: Suite, executor_for: Callable[[Sequence[Case]], contextlib.AbstractContextManager[Executor]]
) -> RunResult:
    """Do the work of `run_suite`, on the executor that `executor_for` opens for the cases."""
    config, selection = suite.config, suite.selection
    hasher = SetupHasher(config, suite.all_shards, url=suite.url, pipeline=suite.pipeline)
    cases = [without_models(case) for case in suite.cases]
    with executor_for([case for case in cases if not case.needs_a_model]) as executor:
        runner = free_runner(cases, suite.pipeline, config, executor, selection.trials, selection.max_cost)
        return suite.execute(runner, hasher)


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
    """Run case files and folders as `dryrig run` does, and return the result.

    Args:
        *paths: The files and folders. With none, the project's default paths are run.
        filter: Run only the cases with this text in their id, or as their class or a tag. May be a list.
        trials: The number of times to run each case, in place of its own.
        concurrency: The number of trials to run at once. The default is the configured one, or 4.
        max_cost: Start no paid call once this many USD are spent.
        output: A folder for the JSON, Markdown, JUnit and HTML reports.
        project: The folder whose dryrig.toml applies, and that holds the run folders. By default it is found from
            the current folder.
        memory: Keys of `[memory]`, which replace the configured values.
        dask: The address of a Dask scheduler, whose workers then run the trials.
        sandbox: False has the effect of `--no-sandbox`.
        **options: Keys of `[pipeline]`, such as `url` and `headers`, which replace the configured values.

    Returns:
        The result of the run. A case that fails or errors raises nothing.

    Raises:
        InvalidInput: An argument, a case file or the configuration is invalid. Nothing was run.
        SetupError: The run's folder or reports cannot be written, or the Dask cluster cannot be used.
    """
    from dryrig.pipelines.api import override_config

    selection = parse_selection(paths, filter, trials)
    config = override_config(find_config(parse_path(project) if project else None), options, memory)
    url = options.get("url")
    # Passing the URL on lets the run's folder record that the configured one was not used.
    literal_url = url if url and not config.variables_in(url) else None
    run_options = RunOptions.from_python(concurrency, max_cost, output, sandbox, url=literal_url, dask=dask)
    return run_options.finish_python_call(run_suite(config, selection, run_options))


def parse_path(path: object) -> Path:
    """Validate a path that was passed from Python."""
    if not isinstance(path, str | os.PathLike):
        raise InvalidInput("give each path as text or as a Path, one argument each")
    return Path(path)


def parse_selection(paths: Sequence[Any], filter: Any, trials: Any) -> Selection:
    """Validate the Python arguments that choose cases and trials."""
    return Selection(
        paths=tuple(os.path.abspath(parse_path(path)) for path in paths),
        filters=convert([filter] if isinstance(filter, str) else filter, tuple[str, ...], "filter"),
        trials=convert(trials, Annotated[int, msgspec.Meta(ge=1, le=MAX_TRIALS)] | None, "trials"),
    )
