"""The retrying of trials whose worker died."""

from __future__ import annotations

import contextlib
import os
from collections import Counter
from collections.abc import AsyncIterator, Sequence
from typing import Protocol

from msgspec.structs import replace

from dryrig.cases.case import Case
from dryrig.core.errors import RunError
from dryrig.core.text import count
from dryrig.runner.targets.base import Attempt, ScoredTrial, Target
from dryrig.runner.trial import error_trial

MAX_ATTEMPTS = 3


class WorkLost(BaseException):
    """Raised when a worker took some work and never answered, so the work may have been done.

    It is not an Exception, so that a target does not take it for an outcome.
    """


class ClusterStatus(Protocol):
    """Why the cluster accepts no more work, if so, and remarks for the run's report."""

    @property
    def stopped(self) -> str | None: ...

    @property
    def notes(self) -> Sequence[str]: ...


class RetryingTarget:
    """A wrapper around a target that turns lost work into a retry, or in the end into an error."""

    def __init__(self, target: Target, cluster: ClusterStatus) -> None:
        self._target = target
        self._cluster = cluster
        # The number of lost attempts, by the id of a conversation's first case and by trial number.
        self._losses: dict[str, Counter[int]] = {}
        self.open = target.open

    @property
    def stopped(self) -> str | None:
        return self._target.stopped or self._cluster.stopped

    @property
    def notes(self) -> Sequence[str]:
        return [*self._target.notes, *self._cluster.notes]

    @contextlib.asynccontextmanager
    async def attempt(self, cases: Sequence[Case]) -> AsyncIterator[Attempt]:
        async with self._target.attempt(cases) as attempt:
            yield _RetryingAttempt(attempt, self._losses.setdefault(cases[0].id, Counter()))


class _RetryingAttempt:
    """An attempt that counts its losses in `losses`, by trial number."""

    def __init__(self, attempt: Attempt, losses: Counter[int]) -> None:
        self._attempt = attempt
        self._losses = losses
        self.id = attempt.id
        self.price = attempt.price
        self.is_repeatable = attempt.is_repeatable

    async def run(self, case: Case, number: int) -> ScoredTrial:
        try:
            trial = await self._attempt.run(case, number)
        except WorkLost:
            self._losses[number] += 1
            return self._lost_trial(case, number, self._losses[number])
        if not (losses := self._losses[number]):
            return trial
        note = f"trial {number} was restarted after the loss of {count(losses, 'worker')}, and counts once"
        return trial._replace(result=replace(trial.result, notes=(*trial.result.notes, note)))

    def _lost_trial(self, case: Case, number: int, losses: int) -> ScoredTrial:
        """Return an error that keeps the attempt's cost on record, until a later attempt replaces it."""
        cause = "the cluster lost this trial" + (f" {losses} times" if losses > 1 else "")
        if self.is_repeatable:
            advice = "--resume tries it again"
        else:
            advice = "the turn may have reached its thread, so it is not sent again"
        result = error_trial(case, number, RunError(f"{cause}; {advice}"), self.price).result
        result = replace(result, conversation=os.urandom(6).hex(), refused=self.is_repeatable)
        return ScoredTrial(result, retry=self.is_repeatable and losses < MAX_ATTEMPTS)
