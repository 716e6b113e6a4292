"""The loop that runs every trial of a run, several at a time, within its budget."""

from __future__ import annotations

import asyncio
import contextlib
import time
from collections.abc import Callable, Iterator, Mapping, Sequence

from msgspec.structs import replace

from dryrig.cases.case import Case
from dryrig.cases.conversations import conversations
from dryrig.core.errors import SetupError
from dryrig.core.event_loop import run_coroutine
from dryrig.core.outcomes import CheckResult
from dryrig.core.secrets.redactor import Redactor
from dryrig.runner.budget import Budget
from dryrig.runner.targets.base import Attempt, ScoredTrial, Target, TrialAborted
from dryrig.runner.trial import after_failed_turn, error_trial
from dryrig.runner.trial_log import TrialLog
from dryrig.runs.expenses import Expense
from dryrig.runs.folder import RunFolder
from dryrig.runs.results import CaseResult, RunResult, TrialResult
from dryrig.runs.scoring import result_without_trials, score_case, skipped_trial
from dryrig.runs.summaries import TrialsByCase, summarize_run

DEFAULT_CONCURRENCY = 4


class Runner:
    """Runs cases against their targets, and combines the trials into the run's result.

    Args:
        cases: The cases, with all the turns of their conversations.
        targets: The target for each class of case.
        redactor: Masks secrets in everything that is saved or returned.
        trials: The number of rounds, in place of each case's own.
        budget: The cost limit.
        decided: The result of each case that must not be run, by id. The rest of its conversation is not run either.
        score: Combines a case's trials into its result.
        stop_reason: Returns why no further trial should be paid for, apart from the budget.
        check_earlier_turns: Whether a turn is inconclusive if an earlier turn of its conversation did not pass.
    """

    def __init__(
        self,
        cases: Sequence[Case],
        targets: Mapping[type[Case], Target],
        redactor: Redactor,
        *,
        trials: int | None = None,
        budget: Budget | None = None,
        decided: Mapping[str, CheckResult] = {},
        score: Callable[[Case, TrialsByCase], CaseResult] = score_case,
        stop_reason: Callable[[], str | None] = lambda: None,
        check_earlier_turns: bool = True,
    ) -> None:
        self.cases = cases
        self.budget = budget or Budget()
        self.log = TrialLog(redactor)
        self._redactor = redactor
        self._decided = decided
        self._score = score
        self._stop_reason = stop_reason
        self._check_earlier_turns = check_earlier_turns
        # The number of trials of each case. The turns of a conversation repeat together, as often as any of them asks.
        self.trial_counts: dict[str, int] = {}
        self._conversations = []
        for turns in conversations(cases):
            ids = [case.id for case in turns]
            self.trial_counts |= dict.fromkeys(ids, max(case.planned(trials) for case in turns))
            if decided.keys().isdisjoint(ids):
                self._conversations.append(turns)
        self._targets = {kind: targets[kind] for kind in dict.fromkeys(type(turns[0]) for turns in self._conversations)}
        self._setups: Mapping[str, str] = {}
        self._on_trial: Callable[[TrialResult], None] = lambda _: None
        self._reported: set[tuple[str, int]] = set()
        self._is_ending = False

    @property
    def total_trials(self) -> int:
        return sum(self.trial_counts[turns[0].id] * len(turns) for turns in self._conversations)

    @contextlib.contextmanager
    def saved_in(self, folder: RunFolder, setups: Mapping[str, str]) -> Iterator[None]:
        """Save trials in `folder` during this block, each with its case's entry in `setups`.

        A trial that the folder already holds is not run again, unless its case or its setup has changed.
        """
        self._setups = setups
        fingerprints = {case.id: case.fingerprint for case in self.cases}

        def is_current(result: TrialResult) -> bool:
            is_unchanged = result.fingerprint == fingerprints.get(result.case)
            is_planned = 1 <= result.trial <= self.trial_counts.get(result.case, 0)
            return is_unchanged and is_planned and result.setup == setups.get(result.case, "")

        with self.log.saved_in(folder, is_current) as paid_trials:
            for result in paid_trials:
                self.budget.charge(result)
            self.budget.charge_unsaved(
                [expense.cost_usd for expense in self.log.open_attempts.values()], self.log.cost_of_earlier_requests
            )
            yield

    def run(
        self, concurrency: int = DEFAULT_CONCURRENCY, on_trial: Callable[[TrialResult], None] = lambda _: None
    ) -> RunResult:
        """Run the remaining trials. On Ctrl-C, stop those in flight and return a result that shows them as skipped."""
        self._on_trial = on_trial
        started, interrupted = time.monotonic(), False
        pending = []
        for turns in self._conversations:
            for number in range(1, self.trial_counts[turns[0].id] + 1):
                finished = self.log.finished_turns(turns, number) if self.log.trials else []
                for result in finished:
                    on_trial(result)
                if not finished:
                    pending.append((turns, number))
        try:
            run_coroutine(self._run_all(pending, concurrency))
        except KeyboardInterrupt:
            interrupted = True
        duration_ms = round((time.monotonic() - started) * 1000, 1)
        return replace(self._result(interrupted), duration_ms=duration_ms, interrupted=interrupted)

    async def _run_all(self, pending: list[tuple[list[Case], int]], concurrency: int) -> None:
        """Run the pending trials on `concurrency` tasks. If one task raises, the others are cancelled."""
        queue = iter(pending)

        async def work() -> None:
            for turns, number in queue:
                while not self._is_ending and await self._run_conversation(turns, number):
                    pass

        async with contextlib.AsyncExitStack() as stack:
            for target in dict.fromkeys(self._targets.values()):
                await stack.enter_async_context(target.open(concurrency))
            workers = [asyncio.create_task(work()) for _ in range(min(concurrency, len(pending)))]
            try:
                if workers:
                    await asyncio.wait(workers, return_when=asyncio.FIRST_EXCEPTION)
            finally:
                self._is_ending = True
                for worker in workers:
                    worker.cancel()
                endings = await asyncio.gather(*workers, return_exceptions=True)
            for ending in endings:
                if isinstance(ending, Exception):
                    raise ending

    async def _run_conversation(self, turns: Sequence[Case], number: int) -> bool:
        """Make one attempt at a trial, and return whether it must be made again.

        Turns that a stopped run or a spent budget leaves out are not recorded, so a resumed run starts them.
        """
        target = self._targets[type(turns[0])]
        # The ids of the first turn that did not finish, and of the first that did not pass.
        errored_turn = failed_turn = ""
        was_served = True
        async with target.attempt(turns) as attempt:
            for case in turns:
                # A conversation that a served call broke is recorded to its end, so that it is not sent again.
                if target.stopped and not (errored_turn and was_served):
                    return False
                if errored_turn:
                    error = SetupError(f"not sent, because the earlier turn {errored_turn} ended in an error")
                    trial: ScoredTrial | None = error_trial(case, number, error, default_cost=0.0)
                else:
                    trial = await self._run_turn(attempt, case, number)
                if trial is None:
                    return False
                result = trial.result
                if failed_turn and self._check_earlier_turns and result.latency_ms is not None:
                    result = after_failed_turn(result, failed_turn)
                conversation = attempt.id or result.conversation
                await self._record(
                    replace(result, conversation=conversation, setup=self._setups.get(case.id, "")), trial
                )
                if trial.retry:
                    return True
                if result.latency_ms is None and not errored_turn:
                    errored_turn, was_served = case.id, not result.refused
                elif result.outcome != "pass" and not failed_turn:
                    failed_turn = case.id
        return False

    async def _run_turn(self, attempt: Attempt, case: Case, number: int) -> ScoredTrial | None:
        """Run one turn within the budget. Returns None if it was not run, or did not finish."""
        if not attempt.id:
            with contextlib.suppress(TrialAborted):
                return await attempt.run(case, number)
            return None
        if not await self.budget.reserve():
            return None
        try:
            if self._stop_reason():
                return None
            self.log.add_attempt(Expense(attempt.id, case.id, number, None if case.judged else attempt.price))
            trial = await attempt.run(case, number)
        except TrialAborted as aborted:
            self.log.add_attempt(Expense(attempt.id, case.id, number, aborted.cost_usd))
            return None
        finally:
            self.budget.release()
        self.budget.charge(trial.result)
        return trial

    async def _record(self, result: TrialResult, trial: ScoredTrial) -> None:
        if len(self._targets) == 1:
            result = self.log.add_trial(result, trial.trace)
        else:
            # Masking one target's large trace must not add to the latency that another measures on this loop.
            result = await asyncio.shield(asyncio.to_thread(self.log.add_trial, result, trial.trace))
        if not trial.retry and (result.case, result.trial) not in self._reported:
            self._reported.add((result.case, result.trial))
            self._on_trial(result)

    def _result(self, interrupted: bool) -> RunResult:
        """Return the masked result of the run, in which each trial that never ran is skipped."""
        reasons = [*(target.stopped for target in self._targets.values()), self._stop_reason(), self.budget.stopped]
        reason = "the run was interrupted" if interrupted else next(filter(None, reasons), "the trial never ran")
        done, cut_off = self.log.trials, self.log.cut_off_costs()
        trials = {
            case.id: [
                done.get((case.id, number)) or skipped_trial(case, number, reason, cut_off.get((case.id, number), 0.0))
                for number in range(1, self.trial_counts[case.id] + 1)
            ]
            for case in self.cases
        }
        cases = [
            result_without_trials(case, self._decided[case.id])
            if case.id in self._decided
            else self._score(case, trials)
            for case in self.cases
        ]
        notes = dict.fromkeys(note for target in self._targets.values() for note in target.notes)
        result = summarize_run(cases, trials, costs=self.log.costs(), label=self._redactor.label)
        return replace(
            result,
            cases=_mask_cases(cases, self._redactor),
            confusion=self._redactor.clean(result.confusion),
            cost_sources=tuple(
                sorted({*result.cost_sources, *(old.cost_source for old in self.log.superseded)} - {""})
            ),
            is_at_cost_limit=self.budget.is_used_up,
            notes=self._redactor.clean(tuple(notes)),
        )


def _mask_cases(cases: list[CaseResult], redactor: Redactor) -> tuple[CaseResult, ...]:
    """Mask the results. Most rows of a large run are equal, so each distinct one is searched only once."""
    rows = {row for case in cases for row in case.checks}
    if redactor.are_clean([*rows, *(replace(case, checks=()) for case in cases)]):
        return tuple(cases)
    return redactor.clean_each(cases)
