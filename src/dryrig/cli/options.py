"""The options that `run` and `eval` share, and the steps that both commands take around a run."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar

import click

from dryrig.cli.common_options import (
    history_options,
    json_option,
    output_option,
    paths_argument,
    reject_nan,
    url_option,
    warn_only_option,
)
from dryrig.cli.console import warn

if TYPE_CHECKING:
    from dryrig.config import Config
    from dryrig.runner.suite import RunOptions
    from dryrig.runs.results import RunResult
    from dryrig.runs.selection import Selection

_Options = TypeVar("_Options", bound="RunOptions")


def reject_empty(_context: click.Context, _option: click.Parameter, text: str | None) -> str | None:
    if text == "":
        raise click.BadParameter("it is empty")
    return text


def _parse_shard(_context: click.Context, _option: click.Parameter, text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    match = re.fullmatch(r"(\d{1,6})/(\d{1,6})", text)
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise click.BadParameter("give I/N, such as 2/4; shards count from 1")
    return int(match[1]), int(match[2])


_OPTIONS = (
    paths_argument,
    click.option(
        "--filter",
        "filters",
        multiple=True,
        metavar="TEXT",
        help="Run only the cases with TEXT in their id, or as their class or a tag. id=ID matches one id exactly. "
        "May be repeated.",
    ),
    click.option("--all", "everything", is_flag=True, help="Run every case of the project, as with no PATH."),
    url_option,
    click.option(
        "--trials", type=click.IntRange(1, 10_000), metavar="N", help="Run each case N times, whatever its file says."
    ),
    click.option(
        "--concurrency", type=click.IntRange(1, 1024), metavar="N", help="Run N trials at once.  [default: 4]"
    ),
    output_option,
    json_option,
    warn_only_option,
    click.option(
        "--max-cost",
        type=click.FloatRange(0),
        callback=reject_nan,
        metavar="USD",
        help="Start no paid call once this much is spent. A scripted model costs nothing.",
    ),
    click.option(
        "--resume",
        type=click.Path(path_type=Path),
        metavar="RUN_DIR",
        help="Run the trials that an earlier run (its folder, or `latest`) did not finish, and those of the cases "
        "that have changed. The run keeps its cost limit, URLs and models unless you give others.",
    ),
    click.option("--shard", callback=_parse_shard, metavar="I/N", help="Run only the Ith of N shards, counted from 1."),
    click.option("--dask", metavar="ADDRESS", help="Run the trials on this Dask scheduler's workers."),
    click.option(
        "--no-sandbox",
        is_flag=True,
        help="Run hooks and agents without the sandbox, unless their case asks for it. Use it only for code that you "
        "trust, and give it again with --resume.",
    ),
    history_options,
)


def run_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add the options that `run_and_exit` takes to a command."""
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def run_and_exit(
    run: Callable[[Config, Selection, _Options], RunResult],
    options_type: type[_Options],
    eval_selection: dict[str, Any],
    *,
    resume: Path | None,
    as_json: bool,
    failed: bool = False,
    watched: Path | None = None,
    **options: Any,
) -> NoReturn:
    """Call `run` with the command's options, report the result, and exit with its status.

    `eval_selection` holds the fields of `Selection` that only `eval` sets. A resumed run supplies any that are None.
    """
    from msgspec.structs import replace

    from dryrig.cli.post_run import RunFinisher
    from dryrig.config import find_config
    from dryrig.reports.progress import progress
    from dryrig.runs.folder import RunFolder
    from dryrig.runs.selection import Selection

    config = find_config()
    if resume and re.fullmatch(r"(latest|last)(~\d+)?", str(resume)):
        from dryrig.runs.reader import open_run

        resume = open_run(resume, config.root).path
    folder = RunFolder.open(resume) if resume else None
    saved = folder.selection if folder else Selection()
    choices = {name: options.pop(name) or getattr(saved, name) for name in ("filters", "trials", "shard")}
    choices |= {name: getattr(saved, name) if value is None else value for name, value in eval_selection.items()}
    default_paths = () if options.pop("everything") else saved.paths
    paths = tuple(map(os.path.abspath, options.pop("paths"))) or default_paths
    selection = Selection(paths=paths, url=saved.url, **choices)
    asked_for = selection
    if failed:
        from dryrig.runs.last_failed import only_failed

        selection = only_failed(selection, config, warn)
    history = {name: options.pop(name) for name in ("baseline", "gate", "store", "warn_only")}
    # A configured gate waits for fixtures to be stable, which is no reason to accept a stale lock.
    finisher = RunFinisher(config, gated=not (selection.from_lock or watched), indexed=not watched, **history)
    command_options = options_type(resumed=folder, warn=warn, progress=progress, **options)
    result = run(config, selection, command_options)
    if selection is not asked_for:
        result = replace(result, notes=(*result.notes, "--failed ran only a part of the suite"))
    if watched:
        watched.write_bytes(os.fsencode(result.run_dir))
    status = finisher.conclude(result, command_options.write_reports, as_json=as_json)
    if result.interrupted:
        raise KeyboardInterrupt
    sys.exit(status)
