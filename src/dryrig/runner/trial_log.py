"""The record of a run's trials and costs, in memory and in its folder."""

from __future__ import annotations

import contextlib
import os
import threading
from collections.abc import Callable, Iterator, Sequence

import msgspec

from dryrig.cases.case import Case
from dryrig.core.secrets.redactor import Redactor
from dryrig.core.trace import Trace
from dryrig.files.storage import STATE_FOLDER, make_private
from dryrig.runner.budget import Budget
from dryrig.runs.folder import Expense, RunFolder, mask_trial
from dryrig.runs.jsonl import open_appender
from dryrig.runs.results import TrialResult


class TrialLog:
    """Every trial and expense of a run. It is thread-safe, and saves nothing outside a `saved_in` block."""

    def __init__(self, redactor: Redactor) -> None:
        self._redactor = redactor
        # The last attempt at each trial, by case id and trial number.
        self.trials: dict[tuple[str, int], TrialResult] = {}
        # Trials that may have been paid for, and that were replaced or are out of date.
        self.superseded: list[TrialResult] = []
        # Attempts that may have been paid for, and that have no trial.
        self.open_attempts: dict[tuple[str, str], Expense] = {}
        self._save_trial: Callable[[bytes], None] = lambda _: None
        self._save_expense: Callable[[bytes], None] = lambda _: None
        self._lock = threading.Lock()

    @contextlib.contextmanager
    def saved_in(self, folder: RunFolder, budget: Budget, is_current: Callable[[TrialResult], bool]) -> Iterator[None]:
        """Lock `folder`, charge what it has spent, and save to it. A trial that is not current counts only as cost."""
        # A resumed run may have been copied here, or made by a release that left its folders readable.
        if (state := folder.path.parent.parent).name == STATE_FOLDER:
            make_private(state)
            make_private(folder.path)
        with open_appender(folder.trials_file) as self._save_trial:
            expenses = folder.expenses()
            self.open_attempts = {key: expense for key, expense in expenses.items() if expense.case}
            for saved in folder.saved_trials():
                self._keep(saved.result, is_current=is_current(saved.result))
                if saved.result.conversation:
                    budget.charge(saved.result)
            requests = sum(expense.cost_usd or 0.0 for expense in expenses.values() if not expense.case)
            budget.charge_unsaved([attempt.cost_usd for attempt in self.open_attempts.values()], requests)
            with open_appender(folder.expenses_file) as self._save_expense:
                yield

    def add_attempt(self, expense: Expense) -> None:
        """Record that a trial is about to be paid for, or correct such a record."""
        self.open_attempts[expense.conversation, expense.case] = expense
        self._save_expense(msgspec.json.encode(expense))

    def add_request(self, cost: float) -> None:
        """Record the cost of one request to a model."""
        if cost:
            self._save_expense(msgspec.json.encode(Expense(os.urandom(6).hex(), cost_usd=cost)))

    def add_trial(self, result: TrialResult, trace: Trace | None) -> TrialResult:
        """Record a trial, and return its result as saved, so that a run and its resumption score the same thing."""
        result, line = mask_trial(result, trace, self._redactor)
        self._save_trial(line)
        with self._lock:
            self._keep(result)
        return result

    def finished_turns(self, turns: Sequence[Case], number: int) -> list[TrialResult]:
        """Return the results of a conversation that ran to its end, or none: half of one cannot be continued."""
        results = [result for case in turns if (result := self.trials.get((case.id, number))) and not result.refused]
        is_whole = len(results) == len(turns) and len({result.conversation for result in results}) == 1
        return results if is_whole else []

    def _keep(self, result: TrialResult, *, is_current: bool = True) -> None:
        self.open_attempts.pop((result.conversation, result.case), None)
        if is_current:
            if earlier := self.trials.get((result.case, result.trial)):
                self.superseded.append(earlier)
            self.trials[result.case, result.trial] = result
        elif result.conversation:
            self.superseded.append(result)
