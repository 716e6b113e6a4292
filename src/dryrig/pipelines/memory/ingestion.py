"""Waiting for Zep to turn messages into memory, by whichever sign of progress the server gives."""

from __future__ import annotations

import asyncio
import time
from collections.abc import AsyncIterator

from dryrig.pipelines.memory.base import IngestionError
from dryrig.pipelines.memory.transport import Reply, message_in
from dryrig.pipelines.memory.versions import WINDOW, Listing, Resource, Version

_FIRST_PAUSE_SECONDS = 0.02
_LONGEST_PAUSE_SECONDS = 4.0
_SUCCEEDED = ("succeeded", "completed")
_FAILED = ("failed", "partial", "canceled", "cancelled", "error")


class Wait:
    """One wait, with one deadline. Its methods return False or None when the server gives no such sign."""

    def __init__(self, version: Version, seconds: float) -> None:
        self._version, self._seconds = version, seconds
        self._started = time.monotonic()

    async def for_task(self, task: Reply) -> bool:
        if self._finished(task):
            return True
        if not task.get("id"):
            return False
        async for _ in self._polls():
            state = await self._version.task(str(task["id"]))
            if not state or not state.get("status"):
                return False
            if self._finished(state):
                return True
            task = {**state, "id": task["id"]}
        raise self._too_slow(f"its task is still {self._version.transport.quotable(str(task['status']))}")

    async def for_flags(
        self, user: Resource, thread: Resource, *, at_least: int, appear_seconds: float | None = None
    ) -> int | None:
        """Wait for `at_least` messages, all processed, and return their number.

        With `appear_seconds`, fewer messages are accepted once that long has passed.
        """
        problem = ""
        async for _ in self._polls():
            messages = await self._version.messages(thread)
            flagged = messages if _tells(messages) else await self._version.episodes(user)
            counted = messages or flagged
            if counted is None:
                return None
            # Episodes need not match messages one to one, and a full window may hide the total.
            enough = counted.total >= (min(at_least, WINDOW) if messages or appear_seconds is not None else 1)
            overdue = appear_seconds is not None and self._elapsed() >= min(appear_seconds, self._seconds)
            if not enough and not overdue:
                problem = f"it lists {counted.total} of {at_least} messages"
            elif flagged is None or not _tells(flagged):
                return None
            elif waiting := sum(flag is not True for flag in flagged.flags):
                problem = f"{waiting} of the latest {len(flagged.flags)} are not processed"
            elif flagged.flags or overdue:
                return counted.total
            else:
                problem = "it lists no episode"
        raise self._too_slow(problem)

    async def _polls(self) -> AsyncIterator[None]:
        """At once, then ever more slowly, and one last time at the deadline."""
        pause = _FIRST_PAUSE_SECONDS
        yield
        while (left := self._seconds - self._elapsed()) > 0:
            await asyncio.sleep(min(pause, left))
            pause = min(pause * 1.5, _LONGEST_PAUSE_SECONDS)
            yield

    def _elapsed(self) -> float:
        return time.monotonic() - self._started

    def _finished(self, task: Reply) -> bool:
        status = str(task.get("status")).lower()
        if status in _FAILED:
            cause = self._version.transport.quotable(message_in(task.get("error")))
            raise IngestionError(f"Zep's ingestion ended as {status}" + (f": {cause}" if cause else ""))
        return status in _SUCCEEDED

    def _too_slow(self, problem: str) -> IngestionError:
        return IngestionError(f"Zep's ingestion did not finish within {self._seconds:g} s: {problem}")


def _tells(listing: Listing | None) -> bool:
    return listing is not None and (not listing.flags or any(flag is not None for flag in listing.flags))
