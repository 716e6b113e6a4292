"""Progress on stderr: a live bar on a terminal, and an occasional line anywhere else."""

from __future__ import annotations

import contextlib
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator

from dryrig.core.outcomes import Outcome
from dryrig.reports.phrases import PAST_TENSE
from dryrig.runs.results import TrialResult

_QUIET_SECONDS = 10


@contextlib.contextmanager
def progress(total: int) -> Iterator[Callable[[TrialResult], None]]:
    seen: Counter[Outcome] = Counter()
    with _bar(total) if sys.stderr.isatty() else _lines(total) as show:

        def on_trial(result: TrialResult) -> None:
            seen[result.outcome] += 1
            show(seen)

        yield on_trial


def _tally(seen: Counter[Outcome]) -> str:
    return ", ".join(f"{number} {PAST_TENSE[outcome]}" for outcome, number in seen.items())


@contextlib.contextmanager
def _bar(total: int) -> Iterator[Callable[[Counter[Outcome]], None]]:
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

    columns = (BarColumn(24), MofNCompleteColumn(), TimeElapsedColumn(), "{task.description}")
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("", total=total)
        yield lambda seen: bar.update(task, completed=seen.total(), description=_tally(seen))


@contextlib.contextmanager
def _lines(total: int) -> Iterator[Callable[[Counter[Outcome]], None]]:
    last = time.monotonic()

    def show(seen: Counter[Outcome]) -> None:
        nonlocal last
        if time.monotonic() - last >= _QUIET_SECONDS:
            last = time.monotonic()
            print(f"{seen.total()}/{total} trials: {_tally(seen)}", file=sys.stderr)

    yield show
