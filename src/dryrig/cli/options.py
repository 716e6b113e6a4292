"""The arguments that `run` and `eval` share."""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click


def _shard(_context: click.Context, _option: click.Parameter, text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    found = re.fullmatch(r"(\d{1,6})/(\d{1,6})", text)
    if not found or not 1 <= int(found[1]) <= int(found[2]):
        raise click.BadParameter("give I/N, such as 2/4; shards count from 1")
    return int(found[1]), int(found[2])


def _not_empty(_context: click.Context, _option: click.Parameter, text: str | None) -> str | None:
    if text == "":
        raise click.BadParameter("it is empty")
    return text


def _a_number(_context: click.Context, _option: click.Parameter, number: float | None) -> float | None:
    if number is not None and math.isnan(number):
        raise click.BadParameter("not a number")
    return number


def _run_folder(_context: click.Context, _option: click.Parameter, path: Path | None) -> Path | None:
    if path is None or not re.fullmatch(r"latest(~\d+)?", str(path)):
        return path
    from dryrig.config import find_config
    from dryrig.runs.reader import open_run

    return open_run(path, find_config().root).path


_OPTIONS = (
    click.argument("paths", nargs=-1, type=click.Path(path_type=Path), metavar="[PATH]..."),
    click.option(
        "--filter",
        "filters",
        multiple=True,
        metavar="TEXT",
        help="Only cases with TEXT in their id, or as their class or a tag. id=ID is one exact id. May be repeated.",
    ),
    click.option("--all", "everything", is_flag=True, help="Every case of the project, as with no PATH."),
    click.option(
        "--url",
        callback=_not_empty,
        metavar="URL",
        help="The pipeline that fixtures are sent to, in place of the configured one.",
    ),
    click.option("--trials", type=click.IntRange(1, 10_000), metavar="N", help="Run each case N times."),
    click.option("--concurrency", type=click.IntRange(1, 1024), metavar="N", help="Trials at once.  [default: 4]"),
    click.option(
        "--output",
        type=click.Path(file_okay=False, path_type=Path),
        metavar="DIR",
        help="Write JSON, Markdown, JUnit and HTML reports here.",
    ),
    click.option("--json", "as_json", is_flag=True, help="Print the result as one JSON document."),
    click.option("--warn-only", is_flag=True, help="Exit with 0 whatever the outcomes are."),
    click.option(
        "--max-cost",
        type=click.FloatRange(0),
        callback=_a_number,
        metavar="USD",
        help="Start no paid call once this much is spent.",
    ),
    click.option(
        "--resume",
        type=click.Path(path_type=Path),
        callback=_run_folder,
        metavar="RUN_DIR",
        help="Finish an interrupted run: its folder, or `latest`.",
    ),
    click.option("--shard", callback=_shard, metavar="I/N", help="Run only the Ith of N equal parts."),
    click.option("--dask", metavar="ADDRESS", help="Run the trials on this Dask scheduler's workers."),
    click.option(
        "--no-sandbox",
        is_flag=True,
        help="Run hooks and agents without the sandbox, unless their case asks for it. Only for code that you trust.",
    ),
)


def run_options(command: Callable[..., Any]) -> Callable[..., Any]:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command
