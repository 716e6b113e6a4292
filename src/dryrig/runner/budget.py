"""Keeping a run's calls within `--max-cost`."""

from __future__ import annotations

import asyncio
from collections.abc import Iterable

# So many calls may end in an error before any cost is known.
_BLIND_CALLS = 3
_ROUNDING = 1e-9
_PIPELINE_REMEDY = "have the pipeline report usage.cost, or set price_per_call under [pipeline]"


class Budget:
    """A call in flight, or one whose cost is unknown, counts as much as the dearest so far; never as nothing."""

    def __init__(self, limit: float | None, price: float | None, *, remedy: str = _PIPELINE_REMEDY) -> None:
        self._limit, self._price, self._remedy = limit, price, remedy
        # Why nothing more may start, whatever it would cost.
        self.halted: str | None = None
        self.known, self.unknown_calls = 0.0, 0
        self._dearest = price
        # Calls of unknown cost that never ended.
        self._lost_calls = 0
        # What the requests of earlier attempts came to, beyond what their trials account for.
        self._uncounted = 0.0
        self._answered_without_cost = False
        self._in_flight = 0
        self._changed = asyncio.Event()

    @property
    def why_spent(self) -> str | None:
        """Why no further paid call may start, whatever those in flight turn out to cost."""
        if self.halted or self._limit is None:
            return self.halted
        if self._dearest is None and (self._answered_without_cost or self.unknown_calls >= _BLIND_CALLS):
            return f"the cost of a call is unknown, so --max-cost cannot be kept; {self._remedy}"
        return None if self._has_room(0) else f"the cost limit of {self._limit:g} USD was reached"

    @property
    def left(self) -> float | None:
        return None if self._limit is None else max(self._limit - self.spent, 0.0)

    @property
    def spent(self) -> float:
        """With what is assumed for the calls whose cost is unknown."""
        return self.known + (self.unknown_calls + self._lost_calls) * (self._dearest or 0.0) + self._uncounted

    @property
    def is_used_up(self) -> bool:
        return not self._has_room(0)

    def _has_room(self, in_flight: int) -> bool:
        if self._limit is None or (self._price == 0 and self._dearest == 0):
            return True
        if self._dearest is None:
            return not in_flight and self._limit > self.spent
        committed = self.spent + in_flight * self._dearest
        return committed + _ROUNDING < self._limit and committed + (self._price or 0) <= self._limit + _ROUNDING

    async def reserve(self) -> bool:
        """Wait until there is room for one more call, or certainly none. After True, call `release`."""
        while not self.why_spent:
            if self._has_room(self._in_flight):
                self._in_flight += 1
                return True
            self._changed.clear()
            await self._changed.wait()
        return False

    def release(self) -> None:
        self._in_flight -= 1
        self._changed.set()

    def carry_over(self, unrecorded: Iterable[float | None], requested: float) -> None:
        """For a resumed run, once its saved trials are charged: the calls that have none, and all its requests."""
        for cost in unrecorded:
            self._lost_calls += cost is None
            self.known += cost or 0.0
        self._uncounted = max(requested - self.spent, 0.0)

    def charge(self, cost: float | None, *, answered: bool) -> None:
        if cost is None:
            self.unknown_calls += 1
            self._answered_without_cost |= answered
            return
        self.known += cost
        # A call that was turned away is free, which says nothing of the others.
        if answered or cost:
            self._dearest = max(self._dearest or 0.0, cost)
