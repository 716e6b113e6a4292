"""Slowing a whole run down when the pipeline answers 429."""

from __future__ import annotations

import asyncio
import math
import time


class Throttle:
    """A 429 pauses every call and halves the number that may be in flight. Served calls raise it again."""

    def __init__(self) -> None:
        self._resume_at = 0.0
        self._allowed = math.inf
        self._in_flight = 0
        self._retries_waiting = 0
        self._changed = asyncio.Event()

    async def enter(self, *, is_retry: bool) -> None:
        """A retry goes first, so that no one call uses up its tries."""
        self._retries_waiting += is_retry
        try:
            while True:
                if (pause := self._resume_at - time.monotonic()) > 0:
                    await asyncio.sleep(pause)
                elif self._in_flight + 1 > self._allowed or (self._retries_waiting and not is_retry):
                    self._changed.clear()
                    await self._changed.wait()
                else:
                    break
        finally:
            self._retries_waiting -= is_retry
            if is_retry:
                self._changed.set()
        self._in_flight += 1

    def leave(self, pause: float | None) -> None:
        """`pause` is None unless the call was refused for its rate."""
        if pause is None:
            self._allowed += 1 / self._allowed
        else:
            self._resume_at = max(self._resume_at, time.monotonic() + pause)
            self._allowed = max(min(self._allowed, self._in_flight) / 2, 1)
        self._in_flight -= 1
        self._changed.set()
