"""The loop that runs every trial of a run, several at a time, within its budget."""

from __future__ import annotations

import asyncio
import contextlib
import os
import time
from collections.abc import Callable, Mapping, Sequence

from msgspec.structs import replace

from dryrig.cases.case import Case
from dryrig.cases.conversations import conversations
from dryrig.core.errors import RunError, SetupError
from dryrig.core.event_loop import run_coroutine
from dryrig.core.outcomes import CheckResult
from dryrig.core.secrets.redactor import Redactor
from dryrig.core.text import count
from dryrig.core.trace import Trace
from dryrig.runner.budget import Budget
from dryrig.runner.executor import MAX_ATTEMPTS, Executor, WorkLost
from dryrig.runner.targets.base import Attempt, Target, TrialAborted
from dryrig.runner.trial import ScoredTrial, after_failed_turn, error_trial
from dryrig.runner.trial_log import TrialLog
from dryrig.runs.folder import Expense, RunFolder
from dryrig.runs.results import CaseResult, RunResult, TrialResult
from dryrig.runs.scoring import TrialsByCase, case_result, score_case, skipped_trial, summarize_run

DEFAULT_CONCURRENCY = 4


class Runner:
    """Runs cases against the target for their class, and combines the trials into the run's result.

    `trials` replaces each case's own number of rounds. `score` combines a case's trials.
    """

    def __init__(
        self,
        cases: Sequence[Case],
        targets: Mapping[type[Case], Target],
        redactor: Redactor,
        *,
        executor: Executor | None = None,
        budget: Budget | None = None,
        trials: int | None = None,
        score: Callable[[Case, TrialsByCase], CaseResult] = score_case,
    ) -> None:
        self.cases = cases
        self.budget = budget or Budget()
        self.log = TrialLog(redactor)
        # The result of each case that must not be run, by id. The rest of its conversation is not run either.
        self.decided: dict[str, CheckResult] = {}
        self._targets = targets
        self._distinct_targets = list(dict.fromkeys(targets.values()))
        self._redactor = redactor
        self._executor = executor or Executor()
        self._score = score
        self._conversations = conversations(cases)
        # The turns of a conversation repeat together, as often as any of them asks.
        self.trial_counts: dict[str, int] = {}
        for turns in self._conversations:
            total = max([case.planned(trials) for case in turns])
            self.trial_counts |= {case.id: total for case in turns}
        self._setups: Mapping[str, str] = {}
        self._reported: set[tuple[str, int]] = set()
        self._is_ending = False

    @property
    def total_trials(self) -> int:
        return sum(number for name, number in self.trial_counts.items() if name not in self.decided)

    def saved_in(self, folder: RunFolder, setups: Mapping[str, str]) -> contextlib.AbstractContextManager[None]:
        """Save trials in `folder` during a block. One that it holds is kept, unless its case or setup has changed."""
        self._setups = setups
        fingerprints = {case.id: case.fingerprint for case in self.cases}

        def is_current(result: TrialResult) -> bool:
            is_unchanged = result.fingerprint == fingerprints.get(result.case)
            is_planned = 1 <= result.trial <= self.trial_counts.get(result.case, 0)
            return is_unchanged and is_planned and result.setup == setups.get(result.case, "")

        return self.log.saved_in(folder, self.budget, is_current)

    def run(self, concurrency: int, on_trial: Callable[[TrialResult], None] = lambda _: None) -> RunResult:
        """Run the remaining trials. On Ctrl-C, stop those in flight and return a result that shows them as skipped."""
        self._on_trial = on_trial
        started, interrupted = time.monotonic(), False
        try:
            run_coroutine(self._run_all(concurrency))
        except KeyboardInterrupt:
            interrupted = True
        return self._result(interrupted, duration_ms=round((time.monotonic() - started) * 1000, 1))

    def _pending_trials(self) -> list[tuple[list[Case], int]]:
        """Return each conversation and trial number that is still to run, and report those that have finished."""
        pending = []
        for turns in self._conversations:
            if self.decided and any(case.id in self.decided for case in turns):
                continue
            for number in range(1, self.trial_counts[turns[0].id] + 1):
                finished = self.log.finished_turns(turns, number) if self.log.trials else []
                for result in finished:
                    self._on_trial(result)
                if not finished:
                    pending.append((turns, number))
        return pending

    async def _run_all(self, concurrency: int) -> None:
        """Run the pending trials on `concurrency` tasks. If one task raises, the others are cancelled."""
        pending = self._pending_trials()
        if not pending:
            return
        queue = iter(pending)

        async def work() -> None:
            for turns, number in queue:
                losses = 0
                while not self._is_ending and await self._run_conversation(turns, number, losses):
                    losses += 1

        async with contextlib.AsyncExitStack() as stack:
            for target in self._distinct_targets:
                await stack.enter_async_context(target.open(concurrency))
            workers = [asyncio.create_task(work()) for _ in range(min(concurrency, len(pending)))]
            try:
                await asyncio.wait(workers, return_when=asyncio.FIRST_EXCEPTION)
            finally:
                self._is_ending = True
                for worker in workers:
                    worker.cancel()
                endings = await asyncio.gather(*workers, return_exceptions=True)
            for ending in endings:
                if isinstance(ending, Exception):
                    raise ending

    async def _run_conversation(self, turns: Sequence[Case], number: int, losses: int) -> bool:
        """Make an attempt at a trial that the executor has lost `losses` times. Returns whether to make another.

        Turns that a stopped run or a spent budget leaves out are not recorded, so a resumed run starts them.
        """
        target = self._targets[type(turns[0])]
        # The first turn that did not finish, and the first that finished and did not pass.
        errored: TrialResult | None = None
        failed: TrialResult | None = None
        async with target.attempt(turns) as attempt:
            for case in turns:
                # A conversation that a served call broke is recorded to its end, so that it is not sent again.
                if (target.stopped or self._executor.stopped) and (not errored or errored.refused):
                    return False
                if errored:
                    error = SetupError(f"not sent, because the earlier turn {errored.case} ended in an error")
                    await self._record(attempt, *error_trial(case, number, error, 0.0))
                    continue
                try:
                    result, trace = await self._run_turn(attempt, case, number)
                    if losses:
                        note = f"trial {number} was restarted after the loss of {count(losses, 'worker')}"
                        result = replace(result, notes=(*result.notes, f"{note}, and counts once"))
                except TrialAborted:
                    return False
                except WorkLost:
                    result, trace = _lost_trial(attempt, case, number, losses + 1), None
                    self.budget.charge(result)
                    if attempt.is_repeatable and losses + 1 < MAX_ATTEMPTS:
                        await self._record(attempt, result, None, is_final=False)
                        return True
                if result.latency_ms is None:
                    errored = result
                elif failed:
                    result = after_failed_turn(result, failed.case)
                elif result.outcome != "pass":
                    failed = result
                await self._record(attempt, result, trace)
        return False

    async def _run_turn(self, attempt: Attempt, case: Case, number: int) -> ScoredTrial:
        """Run one turn within the budget. Raises TrialAborted if it was not run, or did not finish."""
        if not attempt.id:
            return await attempt.run(case, number)
        if not await self.budget.reserve():
            raise TrialAborted(cost_usd=0.0)
        try:
            self.log.add_attempt(Expense(attempt.id, case.id, number, None if case.judged else attempt.price))
            result, trace = await attempt.run(case, number)
        except TrialAborted as aborted:
            self.log.add_attempt(Expense(attempt.id, case.id, number, aborted.cost_usd))
            raise
        finally:
            self.budget.release()
        self.budget.charge(result)
        return result, trace

    async def _record(self, attempt: Attempt, result: TrialResult, trace: Trace | None, is_final: bool = True) -> None:
        result = replace(
            result, conversation=attempt.id or result.conversation, setup=self._setups.get(result.case, "")
        )
        if len(self._distinct_targets) == 1:
            result = self.log.add_trial(result, trace)
        else:
            # Masking one target's large trace must not add to the latency that another measures on this loop.
            result = await asyncio.shield(asyncio.to_thread(self.log.add_trial, result, trace))
        if is_final and (result.case, result.trial) not in self._reported:
            self._reported.add((result.case, result.trial))
            self._on_trial(result)

    def _result(self, interrupted: bool, duration_ms: float) -> RunResult:
        """Return the masked result of the run, in which each trial that never ran is skipped."""
        sources: list[Target | Executor] = [*self._distinct_targets, self._executor]
        reason = next((source.stopped for source in sources if source.stopped), self.budget.stopped)
        reason = "the run was interrupted" if interrupted else reason or "the trial never ran"
        # After a second Ctrl-C, trials may still be ending.
        done, unfinished = dict(self.log.trials), list(self.log.open_attempts.values())
        cut_off = {(attempt.case, attempt.trial): attempt.cost_usd for attempt in unfinished}
        trials = {
            case.id: [
                done.get((case.id, number)) or skipped_trial(case, number, reason, cut_off.get((case.id, number), 0.0))
                for number in range(1, self.trial_counts[case.id] + 1)
            ]
            for case in self.cases
        }
        cases = [
            case_result(case, [self.decided[case.id]]) if case.id in self.decided else self._score(case, trials)
            for case in self.cases
        ]
        paid = [*done.values(), *self.log.superseded]
        costs = [trial.cost_usd for trial in paid] + [attempt.cost_usd for attempt in unfinished]
        result = summarize_run(cases, trials, costs=costs, label=self._redactor.label)
        return replace(
            result,
            cases=_mask_cases(cases, self._redactor),
            duration_ms=duration_ms,
            interrupted=interrupted,
            confusion=self._redactor.clean(result.confusion),
            cost_sources=tuple(sorted({trial.cost_source for trial in paid} - {""})),
            is_at_cost_limit=self.budget.is_used_up,
            notes=self._redactor.clean(tuple(note for source in sources for note in source.notes)),
        )


def _lost_trial(attempt: Attempt, case: Case, number: int, losses: int) -> TrialResult:
    """Return an error that keeps the attempt's cost on record, until a later attempt replaces it."""
    cause = "the cluster lost this trial" + (f" {losses} times" if losses > 1 else "")
    if attempt.is_repeatable:
        cause += "; --resume tries it again"
    else:
        cause += "; the turn may have reached its thread, so it is not sent again"
    result, _ = error_trial(case, number, RunError(cause), attempt.price)
    return replace(result, conversation=os.urandom(6).hex(), refused=attempt.is_repeatable)


def _mask_cases(cases: list[CaseResult], redactor: Redactor) -> tuple[CaseResult, ...]:
    """Mask the results. Most rows of a large run are equal, so each distinct one is searched only once."""
    rows = {row for case in cases for row in case.checks}
    if redactor.are_clean([*rows, *(replace(case, checks=()) for case in cases)]):
        return tuple(cases)
    return redactor.clean_each(cases)
