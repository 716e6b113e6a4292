"""Progress on stderr: a live bar on a terminal, and an occasional line anywhere else."""

from __future__ import annotations

import contextlib
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from typing import TypeVar

from dryrig.reports.phrases import outcome_counts
from dryrig.runs.results import TrialResult

_K = TypeVar("_K")
_SECONDS_BETWEEN_LINES = 10


@contextlib.contextmanager
def progress(total: int) -> Iterator[Callable[[TrialResult], None]]:
    """Show the progress of `total` trials. Yields the function to call as each trial finishes."""
    with counted_progress(total, "trials", outcome_counts) as add:
        yield lambda result: add(result.outcome)


@contextlib.contextmanager
def counted_progress(total: int, noun: str, describe: Callable[[Counter[_K]], str]) -> Iterator[Callable[[_K], None]]:
    """Show the progress of `total` things. Yields the function to call with the outcome of each."""
    counts: Counter[_K] = Counter()
    last_printed = time.monotonic()

    def print_line(outcome: _K) -> None:
        nonlocal last_printed
        counts[outcome] += 1
        if time.monotonic() - last_printed >= _SECONDS_BETWEEN_LINES:
            last_printed = time.monotonic()
            print(f"{counts.total()}/{total} {noun}: {describe(counts)}", file=sys.stderr)

    if not sys.stderr.isatty():
        yield print_line
        return

    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

    columns = (BarColumn(24), MofNCompleteColumn(), TimeElapsedColumn(), "{task.description}")
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("", total=total)

        def update_bar(outcome: _K) -> None:
            counts[outcome] += 1
            bar.update(task, advance=1, description=describe(counts))

        yield update_bar
