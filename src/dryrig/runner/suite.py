"""A whole run, from case files to reports. `dryrig run` and `dryrig.replay` both call `run_suite`."""

from __future__ import annotations

import contextlib
import math
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec.structs import replace

from dryrig.cases.case import MAX_TRIALS, Case, FixtureCase
from dryrig.cases.conversations import check_references
from dryrig.cases.discovery import find_cases, left_out, select
from dryrig.cases.free_checks import without_models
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
from dryrig.runner.executor import open_executor
from dryrig.runner.inputs.resume import setups_after_resume
from dryrig.runner.inputs.setups import SetupHasher
from dryrig.runner.reruns import resume_arguments, with_reruns
from dryrig.runner.runner import DEFAULT_CONCURRENCY, Runner
from dryrig.runs.folder import RunFolder
from dryrig.runs.jsonl import complete_lines
from dryrig.runs.plan import make_plan, write_plan
from dryrig.runs.results import RunResult, TrialResult
from dryrig.runs.selection import Selection
from dryrig.runs.targets import pipeline_name

PathName = str | os.PathLike[str]
# Takes the number of trials, and gives a block whose value is called after each trial.
Progress = Callable[[int], contextlib.AbstractContextManager[Callable[[TrialResult], None]]]


@dataclass(frozen=True, kw_only=True)
class RunOptions:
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

    @property
    def may_repeat_trials(self) -> bool:
        return bool(self.resumed or self.dask)


class Suite:
    """The cases that one command selects. Creating it validates them, so a mistake costs no call and leaves no folder.

    Attributes:
        found: Every case under the selected paths, and every one of `python_cases`.
        all_shards: The cases that pass the filters and are for this command.
        cases: Those of `all_shards` that belong to this shard.
        selection: The selection as it is saved.
    """

    def __init__(
        self, config: Config, selection: Selection, options: RunOptions, python_cases: Sequence[Case] = ()
    ) -> None:
        self.config = config
        self.options = options
        self.concurrency = options.concurrency or config.settings.concurrency or DEFAULT_CONCURRENCY
        if options.resumed:
            _check_resumable(options.resumed, selection)
        self.selection = replace(selection, max_cost=_cost_limit(options), is_max_cost_known=True)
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
        hasher: SetupHasher | None,
        around_trials: contextlib.AbstractContextManager[None] | None = None,
        rerun_arguments: Sequence[str] = (),
    ) -> RunResult:
        """Run the trials, and save them in a new or resumed folder.

        Args:
            runner: The runner of this suite's cases.
            hasher: Gives the setup that each trial is saved with. It is None if nothing really runs.
            around_trials: A block to enter once the costs of a resumed run are known, and to leave after the trials.
            rerun_arguments: Arguments for each case's rerun command, besides those of the selection.
        """
        selection, options = self.selection, self.options
        setups, resume_notes = self._setups(hasher)
        all_shards = self.all_shards if selection.shard else ()
        plan = make_plan(self.cases, runner.trial_counts, all_shards, setups, pipeline_name(self.pipeline))
        to_resume = resume_arguments(selection, options.resumed.selection if options.resumed else selection)
        if options.dask:
            to_resume += ["--dask", options.dask]
        if options.no_sandbox:
            to_resume.append("--no-sandbox")
        make_output_folder(options.output)
        folder = options.resumed or RunFolder.create(self.config.root, selection)
        with runner.saved_in(folder, setups), options.progress(runner.total_trials) as on_trial:
            folder.save_options(selection)
            write_plan(folder.path, plan)
            with around_trials or contextlib.nullcontext():
                result = runner.run(self.concurrency, on_trial)

        result = replace(result, command=selection.command)
        result = with_reruns(result, runner.cases, [*selection.rerun_arguments(), *rerun_arguments])
        # If no case could pass without a model, the skipped ones count, so that the run is not a success.
        excused = () if all(case.spends for case in self.all_shards) else result.left_out
        notes = [*result.notes, *resume_notes]
        if self._file_warnings:
            notes.append(listed(self._file_warnings, separator="; "))
        return replace(
            result,
            run_dir=str(folder.path),
            started_at=folder.header.started_at,
            left_out=(*excused, *(case.id for case in self._for_other_command)),
            eval_cases=tuple(skipped_for_eval(case) for case in self._for_other_command if case.needs_a_model),
            notes=tuple(notes),
            resume_arguments=tuple(to_resume),
        )

    def _setups(self, hasher: SetupHasher | None) -> tuple[dict[str, str], list[str]]:
        """Return the setup of each case, and notes on the earlier trials that a resumed run does not keep."""
        if not hasher:
            return {}, []
        setups = {case.id: hasher.setup_of(case) for case in self.all_shards}
        if not self.options.resumed:
            return setups, []
        kept, notes = setups_after_resume(self.options.resumed, self.config, self.selection, self.cases, hasher)
        return setups | kept, notes


def run_suite(config: Config, selection: Selection, options: RunOptions) -> RunResult:
    """Run the selected cases that need no real model, and save the trials."""
    suite = Suite(config, selection, options)
    hasher = SetupHasher(config, suite.all_shards, url=suite.url, pipeline=suite.pipeline)
    cases = [without_models(case) for case in suite.cases]
    with contextlib.closing(
        open_executor(options.dask, [case for case in cases if not case.needs_a_model])
    ) as executor:
        limit = suite.selection.max_cost
        runner = free_runner(cases, suite.pipeline, config, executor, trials=selection.trials, max_cost=limit)
        return suite.execute(runner, hasher)


def make_output_folder(output: Path | None) -> None:
    """Create the folder for the reports before the work starts, so that a bad path costs nothing."""
    if output:
        with writing(output):
            output.mkdir(parents=True, exist_ok=True)


def write_reports(result: RunResult, output: Path | None, *, may_have_repeats: bool = False) -> list[Path]:
    """Write `results.json`, and the reports if there is an `output` folder. Returns the paths of the reports.

    Set `may_have_repeats` if the run's folder can hold trials that later attempts replaced.
    """
    folder = Path(result.run_dir)
    write_atomically(folder / "results.json", json_chunks(result))
    if not output:
        return []
    from dryrig.reports.artifacts import write_artifacts

    trials = complete_lines(folder / "trials.jsonl")
    if may_have_repeats:
        from dryrig.runs.reader import SavedRun

        trials = SavedRun(folder).lines()
    return write_artifacts(result.with_eval_cases(), folder / "results.json", trials, output)


def _check_resumable(folder: RunFolder, selection: Selection) -> None:
    saved, place = folder.header.selection, Place(display_path(folder.path))
    if saved.from_lock:
        raise InvalidInput("this run only scored the lock, so there is nothing to resume", place)
    if saved.live != selection.live:
        raise InvalidInput(f"resume this run with `dryrig {saved.command}`", place)


def _cost_limit(options: RunOptions) -> float | None:
    """Return the limit that the command gives, or else that of the resumed run."""
    if options.max_cost is not None or not options.resumed:
        return None if options.max_cost == math.inf else options.max_cost
    from dryrig.runs.reader import SavedRun

    if SavedRun(options.resumed.path).may_have_lost_its_limit:
        raise InvalidInput(
            "this run stopped early, and the release that made it did not save its cost limit; "
            "give --max-cost for the whole run, or --max-cost inf for none",
            Place(display_path(options.resumed.path)),
        )
    return options.resumed.header.selection.max_cost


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
    config = override_config(find_config(parse_path(project)), options, memory)
    url = options.get("url")
    # Passing the URL on lets the run's folder record that the configured one was not used.
    literal_url = url if url and not config.variables_in(url) else None
    run_options = parse_run_options(literal_url, concurrency, max_cost, output, dask, sandbox)
    return finish_python_call(run_options, run_suite(config, selection, run_options))


def finish_python_call(options: RunOptions, result: RunResult) -> RunResult:
    """Write the reports, and raise KeyboardInterrupt if the run was interrupted."""
    write_reports(result, options.output, may_have_repeats=options.may_repeat_trials)
    if result.interrupted:
        raise KeyboardInterrupt
    return result


def parse_path(path: object) -> Path | None:
    """Validate an optional path that was passed from Python."""
    if path and not isinstance(path, str | os.PathLike):
        raise InvalidInput("give each path as text or as a Path, one argument each")
    return Path(path) if isinstance(path, str | os.PathLike) and path else None


def parse_selection(paths: Sequence[Any], filter: Any, trials: Any) -> Selection:
    """Validate the Python arguments that choose cases and trials."""
    if not all(isinstance(path, str | os.PathLike) for path in paths):
        raise InvalidInput("give each path as text or as a Path, one argument each")
    return Selection(
        paths=tuple(map(os.path.abspath, paths)),
        filters=convert([filter] if isinstance(filter, str) else filter, tuple[str, ...], "filter"),
        trials=convert(trials, Annotated[int, msgspec.Meta(ge=1, le=MAX_TRIALS)] | None, "trials"),
    )


def parse_run_options(
    url: str | None, concurrency: Any, max_cost: Any, output: Any, dask: str | None, sandbox: Any
) -> RunOptions:
    """Validate the other Python arguments that `replay` and `evaluate` share."""
    if sandbox is not False and sandbox != "auto":
        raise InvalidInput(f'sandbox must be "auto" or False, not {sandbox!r}')
    return RunOptions(
        url=url,
        concurrency=convert(concurrency, Annotated[int, msgspec.Meta(ge=1, le=1024)] | None, "concurrency"),
        max_cost=convert(max_cost, Annotated[float, msgspec.Meta(ge=0)] | None, "max_cost"),
        output=parse_path(output),
        dask=dask,
        no_sandbox=sandbox is False,
    )
