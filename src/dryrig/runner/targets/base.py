"""The protocol between the runner and the things that cases run against."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager
from typing import NamedTuple, Protocol

from dryrig.cases.case import Case
from dryrig.runner.trial import ScoredTrial


class TrialAborted(Exception):
    """Raised when the run is stopping and a trial has no result. A resumed run starts it again."""

    def __init__(self, cost_usd: float | None) -> None:
        self.cost_usd = cost_usd


class Attempt(NamedTuple):
    """One try at one trial of a conversation. A case that is in no conversation is a conversation of one turn."""

    # Runs and scores one turn. Anything that goes wrong in the target is an `error` result, not an exception.
    run: Callable[[Case, int], Awaitable[ScoredTrial]]
    # A unique name under which the costs are recorded, or "" if the attempt cannot cost money.
    id: str
    # The cost of one turn without its grading, if that is known in advance.
    price: float | None
    # Whether another attempt would be unaffected by this one.
    is_repeatable: bool = True


class Target(Protocol):
    """Something that cases of one kind run against: a hook, an agent or a pipeline."""

    @property
    def stopped(self) -> str | None:
        """Why the target accepts no more trials, or None while it does."""

    @property
    def notes(self) -> Sequence[str]:
        """Remarks for the run's report."""

    def open(self, concurrency: int) -> AbstractAsyncContextManager[object]:
        """Acquire what the trials share. Leaving the block stops any that are still running."""

    def attempt(self, cases: Sequence[Case]) -> AbstractAsyncContextManager[Attempt]:
        """Start an attempt at the conversation that `cases` form. Leaving the block cleans up after it."""
