"""Running every trial of a run, several at a time, and saving each as it finishes."""

from __future__ import annotations

import asyncio
import contextlib
import functools
import os
import threading
import time
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

import msgspec

from dryrig.cases.case import Case
from dryrig.cases.conversations import conversations
from dryrig.cases.free_checks import with_free_checks
from dryrig.config import Config
from dryrig.core.event_loop import run_to_end
from dryrig.core.outcomes import CheckResult
from dryrig.core.redaction import Redactor
from dryrig.core.trace import Trace
from dryrig.evals.evaluation import Evaluation, why_ungraded
from dryrig.runner.budget import Budget
from dryrig.runner.commands import left_for_eval, with_rerun
from dryrig.runner.dask.losses import MAX_ATTEMPTS, Lost, after_losses, lost_trial
from dryrig.runner.scoring import case_result, not_run, settled_result
from dryrig.runner.trial import run_trial
from dryrig.runs.expenses import Expense, Spending
from dryrig.runs.folder import RunFolder, SavedTrial, with_class_of
from dryrig.runs.results import CaseResult, RunResult, TrialResult
from dryrig.runs.summaries import confusion, dimensions, histogram, percentiles, sum_of_costs

if TYPE_CHECKING:
    from dryrig.llm.grader import Grader
    from dryrig.pipelines.settings import Pipeline
    from dryrig.runner.dask.cluster import Cluster

DEFAULT_CONCURRENCY = 4

NEEDS_A_MODEL = CheckResult("run", "skipped", observed="it needs a real model, so only `dryrig eval` runs it")

_MOST_LEFTOVERS = 10
_PRICE_REMEDY = "set price under [eval] and [judge], and price_per_call under [pipeline]"
# Runs one trial of a conversation, or of a case that stands alone. It is told how often a cluster has lost that trial,
# and says whether to start it again.
_Player = Callable[[Sequence[Case], int, int], Awaitable[bool]]


def run_case(case: Case) -> CaseResult:
    """Run one hook or agent case on this thread, saving nothing and spending nothing."""
    case = with_free_checks(case)
    if case.needs_a_model:
        return skipped_for_eval(case)
    redactor = Redactor(case.secrets)
    runs = (run_trial(case, number) for number in range(1, case.trials + 1))
    trials = [(trace.redactor(redactor) if trace else redactor).clean(result) for result, trace in runs]
    return redactor.clean(case_result(case, {case.id: trials}))


def _masked(results: list[CaseResult], redactor: Redactor) -> tuple[CaseResult, ...]:
    """Most rows of a large run are alike, so each is looked at once."""
    rows = list({row for result in results for row in result.checks})
    rest = [msgspec.structs.replace(result, checks=()) for result in results]
    return tuple(results) if redactor.are_clean([*rows, *rest]) else redactor.clean_each(results)


def skipped_for_eval(case: Case) -> CaseResult:
    return msgspec.structs.replace(settled_result(case, NEEDS_A_MODEL), command="eval")


def free_grader(cases: Sequence[Case], config: Config) -> Grader | None:
    """It has no judge. Similarity needs none, and is worked out here so as not to hold up other calls' clocks."""
    if not any(case.graded for case in cases):
        return None
    from dryrig.llm.grader import Grader

    return Grader(config)


class Run:
    """Trials that `folder` already holds are not run again, unless their case or its entry in `setups` has changed.

    Fixtures run as coroutines and other cases on threads, under one limit. With no folder, nothing is saved.
    """

    def __init__(
        self,
        cases: Sequence[Case],
        *,
        pipeline: Pipeline | None = None,
        trials: int | None = None,
        max_cost: float | None = None,
        rerun_options: Sequence[str] = (),
        grader: Grader | None = None,
        evaluation: Evaluation | None = None,
        setups: Mapping[str, str] = {},
    ) -> None:
        if not evaluation:
            cases = list(map(with_free_checks, cases))
        self._cases, self._pipeline, self._rerun_options = cases, pipeline, tuple(rerun_options)
        self._grader, self._evaluation = grader, evaluation
        self._setups = setups
        self._settled = {} if evaluation else {case.id: NEEDS_A_MODEL for case in cases if case.needs_a_model}
        self._conversations = conversations(cases)
        # The turns of a conversation are repeated together, as often as the most demanding asks.
        self._plan: dict[str, range] = {}
        for turns in self._conversations:
            numbers = range(1, max(case.planned(trials) for case in turns) + 1)
            self._plan |= {case.id: numbers for case in turns}
        if pipeline and pipeline.placeholders:
            for case in cases:
                if case.turn:
                    with case.document.blame((*case.path, "input")):
                        pipeline.check_turn(case.turn)
        secrets = {secret for case in cases for secret in case.secrets}
        keys = {*(pipeline.credentials if pipeline else ()), *(evaluation.secrets if evaluation else ())}
        self._redactor = Redactor(secrets | pipeline.secrets if pipeline else secrets, keys)
        price = pipeline.settings.price_per_call if pipeline else None
        self._budget = Budget(max_cost, None, remedy=_PRICE_REMEDY) if evaluation else Budget(max_cost, price)
        self._spending = Spending()
        self._folder: RunFolder | None = None
        self._cluster: Cluster | None = None
        self._announced: set[tuple[str, int]] = set()
        self._on_trial: Callable[[TrialResult], None] = lambda _: None
        self._done: dict[tuple[str, int], TrialResult] = {}
        # Trials that were paid for, and whose place a later one took.
        self._superseded: list[TrialResult] = []
        self._has_strays = False
        self._lock = threading.Lock()
        self._stopped: str | None = None
        self._leftovers: list[str] = []

    @property
    def planned(self) -> int:
        return sum(len(numbers) for name, numbers in self._plan.items() if name not in self._settled)

    @property
    def trials_planned(self) -> dict[str, int]:
        return {name: len(numbers) for name, numbers in self._plan.items()}

    def settle(self, case: Case, row: CheckResult) -> None:
        """Give a case its result beforehand, so that it is not run; nor is the rest of its conversation."""
        self._settled[case.id] = row

    def grade(self, case: Case, trace: Trace) -> Trace:
        if not self._grader:
            return trace
        trace = self._grader.graded(trace, case.every_check, self._redactor)
        if self._evaluation:
            self._budget.halted = self._budget.halted or why_ungraded(trace, self._evaluation.judges)
        return trace

    def execute(
        self,
        folder: RunFolder | None = None,
        concurrency: int = DEFAULT_CONCURRENCY,
        on_trial: Callable[[TrialResult], None] = lambda _: None,
        on_start: Callable[[], None] = lambda: None,
        cluster: Cluster | None = None,
    ) -> RunResult:
        """`on_start` is called once the folder is held against other writers.

        On Ctrl-C, what is in flight is stopped and the result says which trials never ran.
        """
        self._folder, self._on_trial, self._cluster = folder, on_trial, cluster
        started, interrupted = time.monotonic(), False
        with contextlib.ExitStack() as stack:
            if folder:
                stack.enter_context(folder.appending())
                stack.enter_context(self._spending.kept_in(folder))
                self._take_saved(folder)
            on_start()
            if self._evaluation and self._evaluation.limited:
                stack.enter_context(self._evaluation.limited(self._budget.left, self._charged))
            try:
                run_to_end(self._run_the_rest(concurrency))
            except KeyboardInterrupt:
                interrupted = True
        return self._result(round((time.monotonic() - started) * 1000, 1), interrupted)

    def _charged(self, cost: float) -> None:
        if cost:
            self._spending.add(Expense(os.urandom(6).hex(), cost_usd=cost))

    def saved_trials(self) -> Iterator[bytes]:
        """The JSON of each saved trial that is part of the result, without those that a later one replaced."""
        assert self._folder
        if not self._superseded and not self._has_strays:
            return self._folder.lines()
        return map(msgspec.json.encode, self.counted_trials())

    def counted_trials(self) -> Iterator[SavedTrial]:
        assert self._folder
        return (saved for saved in self._folder.saved_trials() if self._counts(saved.result))

    def _counts(self, result: TrialResult) -> bool:
        done = self._done.get((result.case, result.trial))
        if done is None:
            return False
        return all(getattr(done, name) == getattr(result, name) for name in ("fingerprint", "setup", "conversation"))

    def _take_saved(self, folder: RunFolder) -> None:
        by_id = {case.id: case for case in self._cases}
        for saved in folder.saved_trials():
            result, case = saved.result, by_id.get(saved.result.case)
            if result.conversation:
                self._budget.charge(result.cost_usd, answered=result.latency_ms is not None)
                self._spending.settle(result)
            is_current = case and (result.fingerprint, result.setup) == (
                case.fingerprint,
                self._setups.get(case.id, ""),
            )
            if is_current and result.trial in self._plan[result.case]:
                self._keep(result)
            else:
                self._has_strays = True
                self._superseded += [result] if result.conversation else []
        self._budget.carry_over([one.cost_usd for one in self._spending.unrecorded], self._spending.requested)
        for turns in self._conversations:
            for number in self._plan[turns[0].id]:
                for result in self._whole(turns, number):
                    self._on_trial(result)

    def _keep(self, result: TrialResult) -> None:
        if earlier := self._done.get((result.case, result.trial)):
            self._superseded.append(earlier)
        self._done[result.case, result.trial] = result

    def _whole(self, turns: Sequence[Case], number: int) -> list[TrialResult]:
        """The results of a conversation that was played to its end. Half of one has no history left to go on from."""
        results = [result for case in turns if (result := self._done.get((case.id, number))) and not result.refused]
        is_whole = len(results) == len(turns) and len({result.conversation for result in results}) == 1
        return results if is_whole else []

    def _record(self, result: TrialResult, trace: Trace | None) -> None:
        if self._setups:
            result = msgspec.structs.replace(result, setup=self._setups[result.case])
        if self._folder:
            result = self._folder.append(result, trace, self._redactor)
        elif trace:
            cleaned = result if result.outcome == "pass" else trace.redactor(self._redactor).clean(result)
            result = with_class_of(result, cleaned, self._redactor)
        self._spending.settle(result)
        with self._lock:
            self._keep(result)
            # On a cluster a trial may be recorded again, and progress counts it once.
            if self._cluster:
                if result.refused or (result.case, result.trial) in self._announced:
                    return
                self._announced.add((result.case, result.trial))
            self._on_trial(result)

    async def _run_the_rest(self, concurrency: int) -> None:
        waiting = (
            (turns, number)
            for turns in self._conversations
            if not self._settled or self._settled.keys().isdisjoint(case.id for case in turns)
            for number in self._plan[turns[0].id]
            if not self._whole(turns, number)
        )
        if not self.planned:
            return
        async with contextlib.AsyncExitStack() as stack:
            players: dict[bool, _Player] = {}
            if not self._pipeline or not all(case.turn for case in self._cases):
                players[False] = stack.enter_context(self._threads(concurrency))
            if self._pipeline and any(case.turn for case in self._cases):
                players[True] = await self._coroutines(stack)

            async def work() -> None:
                for turns, number in waiting:
                    player, losses = players[bool(turns[0].turn and self._pipeline)], 0
                    while not (self._cluster and self._cluster.stopped) and await player(turns, number, losses):
                        losses += 1

            workers = [asyncio.create_task(work()) for _ in range(min(concurrency, self.planned))]
            try:
                await asyncio.wait(workers, return_when=asyncio.FIRST_EXCEPTION)
            finally:
                for worker in workers:
                    worker.cancel()
                endings = await asyncio.gather(*workers, return_exceptions=True)
            for ending in endings:
                if isinstance(ending, Exception):
                    raise ending

    @contextlib.contextmanager
    def _threads(self, concurrency: int) -> Iterator[_Player]:
        from concurrent.futures import ThreadPoolExecutor

        from dryrig.sandbox.process import Cancelled, cancellation

        def attempt(case: Case, number: int, losses: int) -> tuple[TrialResult | None, bool]:
            live, again = self._evaluation, False
            if self._cluster and case.run:
                case = msgspec.structs.replace(case, run=functools.partial(self._cluster.run_case, case))
            # Paid attempts at one trial are told apart by their conversation.
            conversation = os.urandom(6).hex() if live and live.limited else ""
            if conversation:
                self._spending.add(Expense(conversation, case.id, number))
            try:
                result, trace = live.attempt(case, number) if live else run_trial(case, number, self.grade)
                result = after_losses(result, losses)
            except Cancelled:
                return None, False
            except Lost:
                result, trace = lost_trial(case, number, None if live and case.experiment else 0.0, losses + 1), None
                again = losses + 1 < MAX_ATTEMPTS
            self._record(msgspec.structs.replace(result, conversation=conversation or result.conversation), trace)
            return result, again

        async def play(turns: Sequence[Case], number: int, losses: int) -> bool:
            for case in turns:
                if self._evaluation and not await self._budget.reserve():
                    return False
                result, again = await asyncio.wrap_future(pool.submit(attempt, case, number, losses))
                if self._evaluation:
                    self._budget.release()
                if self._evaluation and result:
                    self._budget.charge(result.cost_usd, answered=result.latency_ms is not None)
                if again:
                    return True
            return False

        cancel = threading.Event()
        pool = ThreadPoolExecutor(concurrency, "dryrig-trial", initializer=cancellation.set, initargs=(cancel,))
        try:
            yield play
        finally:
            cancel.set()
            pool.shutdown(cancel_futures=True)

    async def _coroutines(self, stack: contextlib.AsyncExitStack) -> _Player:
        from dryrig.pipelines.conversation import replaying
        from dryrig.runner.turns import play

        assert self._pipeline
        replayer = await stack.enter_async_context(replaying(self._pipeline, self._cluster))
        self._leftovers = replayer.leftovers
        stack.callback(lambda: setattr(self, "_stopped", replayer.client.stopped))
        return functools.partial(
            play, replayer=replayer, budget=self._budget, spending=self._spending, record=self._record, grade=self.grade
        )

    def _result(self, duration_ms: float, interrupted: bool) -> RunResult:
        stopped = self._stopped or (self._cluster.stopped if self._cluster else None)
        reason = "the run was interrupted" if interrupted else stopped or self._budget.why_spent or "it never ran"
        with self._lock:
            done, unrecorded = dict(self._done), self._spending.unrecorded
        cut_off = {(one.case, one.trial): one.cost_usd for one in unrecorded}
        trials_of = {
            case.id: [
                done.get((case.id, number)) or not_run(case, number, reason, cut_off.get((case.id, number), 0.0))
                for number in self._plan[case.id]
            ]
            for case in self._cases
        }
        results = [
            settled_result(case, self._settled[case.id]) if case.id in self._settled else case_result(case, trials_of)
            for case in self._cases
        ]
        rerunnable = with_rerun(self._cases, results, self._rerun_options, live=bool(self._evaluation))
        cases = _masked(list(rerunnable), self._redactor)
        every_trial = [trial for trials in trials_of.values() for trial in trials]
        paid = [*done.values(), *self._superseded]
        costs = [*(trial.cost_usd for trial in paid), *(expense.cost_usd for expense in unrecorded)]
        more = len(self._leftovers) - _MOST_LEFTOVERS
        notes = (*self._leftovers[:_MOST_LEFTOVERS], *([f"and {more} more like these"] if more > 0 else ()))
        notes += tuple(self._cluster.notes if self._cluster else ())
        return RunResult(
            run_dir=str(self._folder.path) if self._folder else "",
            started_at=self._folder.header.started_at if self._folder else "",
            duration_ms=duration_ms,
            interrupted=interrupted,
            cases=cases,
            dimensions=dimensions(cases),
            latency_ms=percentiles(trial.latency_ms for trial in every_trial),
            first_content_ms=percentiles(trial.first_content_ms for trial in every_trial),
            latency_histogram=histogram(trial.latency_ms for trial in every_trial),
            confusion=self._redactor.clean(confusion(self._cases, trials_of, self._redactor.label)),
            cost_usd=sum_of_costs(costs),
            known_cost_usd=round(sum(filter(None, costs), 0.0), 12),
            is_at_cost_limit=self._budget.is_used_up,
            notes=self._redactor.clean(notes),
            command="eval" if self._evaluation else "run",
            cost_sources=tuple(sorted({trial.cost_source for trial in paid} - {""})),
            left_out=() if self._evaluation else left_for_eval(self._cases, results),
        )
