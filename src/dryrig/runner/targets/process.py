"""The target for hook and agent cases, whose trials each block a thread while a process runs."""

from __future__ import annotations

import asyncio
import contextlib
import os
import threading
from collections.abc import AsyncIterator, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from dryrig.cases.case import Case
from dryrig.runner.targets.base import Attempt, ScoredTrial, TrialAborted
from dryrig.sandbox.process import Cancelled, cancellation

RunTrial = Callable[[Case, int], ScoredTrial]


class ProcessTarget:
    """A target that runs each trial on a pool of threads.

    Args:
        run_trial: Runs and scores one trial, blocking until it has finished.
        is_paid: Whether a trial may cost money, and so counts toward the cost limit.
        price: The cost of a trial without its grading, or None if that is not known in advance.
    """

    stopped = None
    notes = ()

    def __init__(self, run_trial: RunTrial, *, is_paid: bool = False, price: float | None = 0.0) -> None:
        self._run_trial = run_trial
        self._is_paid = is_paid
        self._price = price
        self._cancel = threading.Event()

    @contextlib.asynccontextmanager
    async def open(self, concurrency: int) -> AsyncIterator[None]:
        self._pool = ThreadPoolExecutor(concurrency, "dryrig-trial", cancellation.set, (self._cancel,))
        try:
            yield
        finally:
            self._cancel.set()
            self._pool.shutdown(cancel_futures=True)

    def attempt(self, cases: Sequence[Case]) -> contextlib.nullcontext[Attempt]:
        return contextlib.nullcontext(_ProcessAttempt(self, os.urandom(6).hex() if self._is_paid else "", self._price))

    async def run(self, case: Case, number: int) -> ScoredTrial:
        future = asyncio.wrap_future(self._pool.submit(self._run_trial, case, number))
        try:
            try:
                return await asyncio.shield(future)
            except asyncio.CancelledError:
                # Stop the process, but return a trial that finishes anyway, since it may have been paid for.
                self._cancel.set()
                return await future
        except Cancelled:
            raise TrialAborted(cost_usd=None) from None


@dataclass(frozen=True)
class _ProcessAttempt:
    """An attempt at a hook or agent trial, which needs no clean-up."""

    target: ProcessTarget
    id: str
    price: float | None
    is_repeatable: bool = True

    async def run(self, case: Case, number: int) -> ScoredTrial:
        return await self.target.run(case, number)
