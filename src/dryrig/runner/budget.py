"""The accounting that keeps a run within `--max-cost`."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Iterable

from dryrig.runs.results import TrialResult

# This many calls may fail before any cost is known.
_MAX_UNPRICED_FAILURES = 3
_ROUNDING = 1e-9


class Budget:
    """A cost limit in USD. A call in flight, or one of unknown cost, counts as much as the most expensive call so far.

    `price` is the configured cost of a call, and `fix` what the user should do if that cost turns out to be unknown.
    `halt_reason` returns any other reason to pay for nothing more.
    """

    def __init__(
        self,
        limit: float | None = None,
        price: float | None = None,
        *,
        fix: str = "have the pipeline report usage.cost, or set price_per_call under [pipeline]",
        halt_reason: Callable[[], str | None] = lambda: None,
    ) -> None:
        self._limit = limit
        self._price = price
        self._fix = fix
        self._halt_reason = halt_reason
        self._highest_cost = price
        self._known_cost = 0.0
        # Calls of unknown cost: those that ended, and those that an earlier kill cut off.
        self._unpriced_calls = 0
        self._unfinished_calls = 0
        self._answered_without_cost = False
        self._in_flight = 0
        self._changed = asyncio.Event()

    @property
    def spent(self) -> float:
        """The cost so far, including the estimates for calls of unknown cost."""
        return self._known_cost + (self._unpriced_calls + self._unfinished_calls) * (self._highest_cost or 0.0)

    @property
    def remaining(self) -> float | None:
        return None if self._limit is None else max(self._limit - self.spent, 0.0)

    @property
    def is_used_up(self) -> bool:
        return not self._has_room(0)

    @property
    def stopped(self) -> str | None:
        """Why no further paid call may start, whatever the calls in flight turn out to cost."""
        if (reason := self._halt_reason()) or self._limit is None:
            return reason
        is_unpriced = self._answered_without_cost or self._unpriced_calls >= _MAX_UNPRICED_FAILURES
        if self._highest_cost is None and is_unpriced:
            return f"the cost of a call is unknown, so --max-cost cannot be enforced; {self._fix}"
        return f"the cost limit of {self._limit:g} USD was reached" if self.is_used_up else None

    def _has_room(self, in_flight: int) -> bool:
        if self._limit is None or (self._price == 0 and self._highest_cost == 0):
            return True
        if self._highest_cost is None:
            return not in_flight and self._limit > self.spent
        committed = self.spent + in_flight * self._highest_cost
        return committed + _ROUNDING < self._limit and committed + (self._price or 0) <= self._limit + _ROUNDING

    async def reserve(self) -> bool:
        """Wait for room for one more call, and return False if there never will be. After True, call `release`."""
        while not self.stopped:
            if self._has_room(self._in_flight):
                self._in_flight += 1
                return True
            self._changed.clear()
            await self._changed.wait()
        return False

    def release(self) -> None:
        self._in_flight -= 1
        self._changed.set()

    def charge(self, trial: TrialResult) -> None:
        is_answered = trial.latency_ms is not None
        if trial.cost_usd is None:
            self._unpriced_calls += 1
            self._answered_without_cost |= is_answered
            return
        self._known_cost += trial.cost_usd
        # A rejected call is free, which says nothing about the cost of the others.
        if is_answered or trial.cost_usd:
            self._highest_cost = max(self._highest_cost or 0.0, trial.cost_usd)

    def charge_unsaved(self, attempt_costs: Iterable[float | None], cost_of_requests: float) -> None:
        """Add a resumed run's attempts that have no trial, after its trials. It spent at least what its requests
        cost.
        """
        for cost in attempt_costs:
            if cost is None:
                self._unfinished_calls += 1
            else:
                self._known_cost += cost
        self._known_cost += max(cost_of_requests - self.spent, 0.0)
