"""Progress on stderr: a live bar on a terminal, and an occasional line anywhere else."""

from __future__ import annotations

import contextlib
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator

from dryrig.core.outcomes import Outcome
from dryrig.reports.phrases import outcome_counts
from dryrig.runs.results import TrialResult

_SECONDS_BETWEEN_LINES = 10


@contextlib.contextmanager
def progress(total: int) -> Iterator[Callable[[TrialResult], None]]:
    """Show the progress of `total` trials. Yields the function to call as each trial finishes."""
    counts: Counter[Outcome] = Counter()
    last_printed = time.monotonic()

    def print_line(result: TrialResult) -> None:
        nonlocal last_printed
        counts[result.outcome] += 1
        if time.monotonic() - last_printed >= _SECONDS_BETWEEN_LINES:
            last_printed = time.monotonic()
            print(f"{counts.total()}/{total} trials: {outcome_counts(counts)}", file=sys.stderr)

    if not sys.stderr.isatty():
        yield print_line
        return

    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

    columns = (BarColumn(24), MofNCompleteColumn(), TimeElapsedColumn(), "{task.description}")
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("", total=total)

        def update_bar(result: TrialResult) -> None:
            counts[result.outcome] += 1
            bar.update(task, advance=1, description=outcome_counts(counts))

        yield update_bar
