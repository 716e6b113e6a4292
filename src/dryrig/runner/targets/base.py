"""The protocol between the runner and the things that cases run against."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager
from typing import NamedTuple, Protocol

from dryrig.cases.case import Case
from dryrig.core.trace import Trace
from dryrig.runs.results import TrialResult


class ScoredTrial(NamedTuple):
    """A trial's result, with its trace if it has one."""

    result: TrialResult
    trace: Trace | None = None
    # Asks the runner to start the whole conversation again. This result then only keeps the cost on record.
    retry: bool = False


class TrialAborted(Exception):
    """Raised by an attempt when the run is stopping and the trial has no result. A resumed run starts it again."""

    def __init__(self, cost_usd: float | None) -> None:
        self.cost_usd = cost_usd


class Attempt(Protocol):
    """One try at one trial of a conversation. A case that is in no conversation is a conversation of one turn."""

    @property
    def id(self) -> str:
        """A unique name under which the costs are recorded. An attempt that cannot cost money has an empty one."""

    @property
    def price(self) -> float | None:
        """The cost of running one turn, without grading, if that is known in advance."""

    @property
    def is_repeatable(self) -> bool:
        """Whether another attempt would be unaffected by this one."""

    async def run(self, case: Case, number: int) -> ScoredTrial:
        """Run and score one turn. Anything that goes wrong in the target is an `error` result, not an exception."""


class Target(Protocol):
    """Something that cases of one kind run against: a hook, an agent or a pipeline."""

    @property
    def stopped(self) -> str | None:
        """Why the target accepts no more trials, or None while it does."""

    @property
    def notes(self) -> Sequence[str]:
        """Remarks for the run's report."""

    def open(self, concurrency: int) -> AbstractAsyncContextManager[None]:
        """Acquire what the trials share. Leaving the block stops any that are still running."""

    def attempt(self, cases: Sequence[Case]) -> AbstractAsyncContextManager[Attempt]:
        """Start an attempt at the conversation that `cases` form. Leaving the block cleans up after it."""
