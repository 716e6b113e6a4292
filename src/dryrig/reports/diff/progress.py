"""A diff's progress on stderr: a live line on a terminal, and an occasional line anywhere else."""

from __future__ import annotations

import contextlib
import sys
import time
from collections.abc import Callable, Iterator

from dryrig.core.text import count, shorten
from dryrig.reports.audit.terminal import one_line

_SECONDS_BETWEEN_LINES = 10


@contextlib.contextmanager
def diff_progress() -> Iterator[Callable[[str], None]]:
    """Yield the function to call with each component that is done."""
    done, last_printed = 0, time.monotonic()

    def describe(component: str) -> str:
        nonlocal done
        done += 1
        return f"{count(done, 'component')} compared, last {one_line(shorten(component))}"

    def print_line(component: str) -> None:
        nonlocal last_printed
        line = describe(component)
        if time.monotonic() - last_printed >= _SECONDS_BETWEEN_LINES:
            last_printed = time.monotonic()
            print(line, file=sys.stderr)

    if not sys.stderr.isatty():
        yield print_line
        return

    from rich.console import Console
    from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    columns = (SpinnerColumn(), TimeElapsedColumn(), TextColumn("{task.description}", markup=False))
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("comparing both versions", total=None)
        yield lambda component: bar.update(task, description=describe(component))
