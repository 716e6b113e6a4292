"""`spending.jsonl`: the costs of a run that its saved trials do not show.

A line is written before each attempt that may cost money, so an attempt that never ended is still known after a kill.
"""

from __future__ import annotations

from collections.abc import Iterable

import msgspec

from dryrig.files.storage import write_atomically
from dryrig.runs.folder import RunFolder
from dryrig.runs.jsonl import decode_lines

EXPENSES_FILE = "spending.jsonl"


class Expense(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    """An attempt at a trial or, if `case` is empty, one request to a model. The last line with a given `key` counts."""

    conversation: str
    case: str = ""
    trial: int = 0
    # A request's cost is negative if it corrects an estimate for earlier requests.
    cost_usd: float | None = None

    @property
    def key(self) -> tuple[str, str]:
        return self.conversation, self.case


def read_expenses(folder: RunFolder) -> dict[tuple[str, str], Expense]:
    return {expense.key: expense for expense in decode_lines(folder.path / EXPENSES_FILE, Expense)}


def copy_expenses(sources: Iterable[RunFolder], destination: RunFolder) -> None:
    """Give a merged or rescored run all the costs of its sources, including those of the trials that it drops."""
    expenses: dict[tuple[str, str], Expense] = {}
    for source in sources:
        expenses |= read_expenses(source)
        for saved in source.saved_trials():
            result = saved.result
            if result.conversation:
                expense = Expense(result.conversation, result.case, result.trial, result.cost_usd)
                expenses[expense.key] = expense
    if expenses:
        lines = (msgspec.json.encode(expense) + b"\n" for expense in expenses.values())
        write_atomically(destination.path / EXPENSES_FILE, lines)
