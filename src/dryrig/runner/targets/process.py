"""The target for hook and agent cases, whose trials each block a thread while a process runs."""

from __future__ import annotations

import asyncio
import contextlib
import os
import threading
from collections.abc import AsyncIterator, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

from dryrig.cases.case import Case, ExperimentCase
from dryrig.runner.targets.base import Attempt, TrialAborted
from dryrig.runner.trial import ScoredTrial
from dryrig.sandbox.process import Cancelled, cancellation


class ProcessTarget:
    """A target that calls `run_trial` on a pool of threads. If `is_paid`, its trials count toward the cost limit."""

    stopped = None
    notes = ()

    def __init__(self, run_trial: Callable[[Case, int], ScoredTrial], *, is_paid: bool = False) -> None:
        self._run_trial = run_trial
        self._is_paid = is_paid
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
        price = None if any(isinstance(case, ExperimentCase) for case in cases) else 0.0
        return contextlib.nullcontext(Attempt(self._run, os.urandom(6).hex() if self._is_paid else "", price))

    async def _run(self, case: Case, number: int) -> ScoredTrial:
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
