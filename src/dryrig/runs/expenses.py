"""`spending.jsonl`: what a run spent that its saved trials do not show.

A line is written before each attempt that may cost, so one that never ended is still known after a kill.
"""

from __future__ import annotations

import contextlib
import os
import threading
from collections.abc import Iterable, Iterator
from pathlib import Path

import msgspec

from dryrig.files.storage import open_private, write_whole, writing
from dryrig.runs.folder import RunFolder, read_lines
from dryrig.runs.results import TrialResult

_FILE = "spending.jsonl"


class Expense(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    """An attempt at a trial, or with no `case` one request to a model. Of lines with one `key`, the last holds."""

    conversation: str
    case: str = ""
    trial: int = 0
    # A request's is negative where it corrects what was assumed for earlier ones.
    cost_usd: float | None = None

    @property
    def key(self) -> tuple[str, str]:
        return self.conversation, self.case


class Spending:
    """It may be shared between threads."""

    def __init__(self) -> None:
        # The attempts that have no saved trial, and the sum of the requests to models.
        self._open: dict[tuple[str, str], Expense] = {}
        self.requested = 0.0
        self._file: Path | None = None
        self._descriptor = -1
        self._lock = threading.Lock()

    @property
    def unrecorded(self) -> list[Expense]:
        with self._lock:
            return list(self._open.values())

    @contextlib.contextmanager
    def kept_in(self, folder: RunFolder) -> Iterator[None]:
        """The folder must be held against other writers."""
        for expense in _read(folder).values():
            self._enter(expense)
        self._file = folder.path / _FILE
        try:
            yield
        finally:
            with self._lock:
                if self._descriptor >= 0:
                    os.close(self._descriptor)
                self._file, self._descriptor = None, -1

    def add(self, expense: Expense) -> None:
        with self._lock:
            self._enter(expense)
            if self._file:
                with writing(self._file):
                    self._write(self._file, msgspec.json.encode(expense) + b"\n")

    def settle(self, result: TrialResult) -> None:
        """The attempt has become a saved trial, which holds its cost."""
        with self._lock:
            self._open.pop((result.conversation, result.case), None)

    def _enter(self, expense: Expense) -> None:
        if expense.case:
            self._open[expense.key] = expense
        else:
            self.requested += expense.cost_usd or 0.0

    def _write(self, file: Path, line: bytes) -> None:
        if self._descriptor < 0:
            self._descriptor = open_private(file, os.O_RDWR | os.O_CREAT | os.O_APPEND)
            os.ftruncate(self._descriptor, file.read_bytes().rfind(b"\n") + 1)
        while line:
            line = line[os.write(self._descriptor, line) :]


def carry_spending(sources: Iterable[RunFolder], to: RunFolder) -> None:
    """A run that is made from others has spent what they did, also on the trials that it does not keep."""
    expenses: dict[tuple[str, str], Expense] = {}
    for source in sources:
        expenses |= _read(source)
        for result in (saved.result for saved in source.saved_trials() if saved.result.conversation):
            expense = Expense(result.conversation, result.case, result.trial, result.cost_usd)
            expenses[expense.key] = expense
    if expenses:
        write_whole(to.path / _FILE, (msgspec.json.encode(expense) + b"\n" for expense in expenses.values()))


def _read(folder: RunFolder) -> dict[tuple[str, str], Expense]:
    return {expense.key: expense for expense in read_lines(folder.path / _FILE, Expense)}
