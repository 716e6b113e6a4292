"""The throttle that slows a whole run down when the pipeline answers 429."""

from __future__ import annotations

import asyncio
import math
import time


class Throttle:
    """Limits the calls in flight. A 429 pauses every call and halves the limit, and served calls raise it again."""

    def __init__(self) -> None:
        self._resume_at = 0.0
        self._allowed = math.inf
        self._in_flight = 0
        self._retries_waiting = 0
        self._changed = asyncio.Event()

    async def enter(self, *, is_retry: bool) -> None:
        """Wait until a call may start. Retries go first, so that no single call uses up its attempts."""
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
        """Record that a call has ended. `pause` is the time to wait if it was rate limited, and otherwise None."""
        if pause is None:
            self._allowed += 1 / self._allowed
        else:
            self._resume_at = max(self._resume_at, time.monotonic() + pause)
            self._allowed = max(min(self._allowed, self._in_flight) / 2, 1)
        self._in_flight -= 1
        self._changed.set()
