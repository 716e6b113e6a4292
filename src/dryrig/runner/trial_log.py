"""The record of a run's trials and costs, in memory and in its folder."""

from __future__ import annotations

import contextlib
import os
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence

import msgspec

from dryrig.cases.case import Case
from dryrig.core.secrets.redactor import Redactor
from dryrig.core.trace import Trace
from dryrig.runs.expenses import EXPENSES_FILE, Expense, read_expenses
from dryrig.runs.folder import RunFolder, with_labelled_route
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
        # The total of all the requests to models that were made before this run was resumed.
        self.cost_of_earlier_requests = 0.0
        self._save_trial: Callable[[TrialResult, Trace | None], TrialResult] = self._mask
        self._save_expense: Callable[[bytes], None] = lambda _: None
        self._lock = threading.Lock()

    @contextlib.contextmanager
    def saved_in(self, folder: RunFolder, is_current: Callable[[TrialResult], bool]) -> Iterator[list[TrialResult]]:
        """Lock `folder`, load what it holds, and save to it from then on. Yields the saved trials that were paid for.

        Saved trials for which `is_current` is false count only as cost.
        """
        with folder.open_trials(self._redactor) as self._save_trial:
            for expense in read_expenses(folder).values():
                if expense.case:
                    self.open_attempts[expense.key] = expense
                else:
                    self.cost_of_earlier_requests += expense.cost_usd or 0.0
            saved = [trial.result for trial in folder.saved_trials()]
            for result in saved:
                self._keep(result, is_current=is_current(result))
            with open_appender(folder.path / EXPENSES_FILE) as self._save_expense:
                yield [result for result in saved if result.conversation]

    def add_attempt(self, expense: Expense) -> None:
        """Record that a trial is about to be paid for, or correct such a record."""
        self.open_attempts[expense.key] = expense
        self._save_expense(msgspec.json.encode(expense))

    def add_request(self, cost: float) -> None:
        """Record the cost of one request to a model."""
        if cost:
            self._save_expense(msgspec.json.encode(Expense(os.urandom(6).hex(), cost_usd=cost)))

    def add_trial(self, result: TrialResult, trace: Trace | None) -> TrialResult:
        """Mask and record a trial, and return the masked result."""
        result = self._save_trial(result, trace)
        with self._lock:
            self._keep(result)
        return result

    def finished_turns(self, turns: Sequence[Case], number: int) -> list[TrialResult]:
        """Return the results of a conversation that ran to its end, or none: half of one cannot be continued."""
        results = [result for case in turns if (result := self.trials.get((case.id, number))) and not result.refused]
        is_whole = len(results) == len(turns) and len({result.conversation for result in results}) == 1
        return results if is_whole else []

    def costs(self) -> list[float | None]:
        """Return the cost of everything that the run has attempted."""
        attempts: list[TrialResult | Expense] = [*self.trials.values(), *self.superseded, *self.open_attempts.values()]
        return [attempt.cost_usd for attempt in attempts]

    def cut_off_costs(self) -> Mapping[tuple[str, int], float | None]:
        """Return the cost of each trial that was started and has no result, by case id and trial number."""
        return {(expense.case, expense.trial): expense.cost_usd for expense in self.open_attempts.values()}

    def _keep(self, result: TrialResult, *, is_current: bool = True) -> None:
        self.open_attempts.pop((result.conversation, result.case), None)
        if is_current:
            if earlier := self.trials.get((result.case, result.trial)):
                self.superseded.append(earlier)
            self.trials[result.case, result.trial] = result
        elif result.conversation:
            self.superseded.append(result)

    def _mask(self, result: TrialResult, trace: Trace | None) -> TrialResult:
        if not trace:
            return result
        masked = result if result.outcome == "pass" else trace.redactor(self._redactor).clean(result)
        return with_labelled_route(masked, result.route, self._redactor)
