"""A poller that waits for Zep to turn messages into memory, by whichever sign of progress the server gives."""

from __future__ import annotations

import asyncio
import time
from collections.abc import AsyncIterator

from dryrig.http.service import ServiceError, error_message
from dryrig.pipelines.memory.zep_api import PAGE_SIZE, JsonObject, ZepApi, ZepResource

_FIRST_PAUSE_SECONDS = 0.02
_LONGEST_PAUSE_SECONDS = 4.0
_SUCCEEDED = ("succeeded", "completed")
_FAILED = ("failed", "partial", "canceled", "cancelled", "error")


class IngestionPoller:
    """Polls Zep until ingestion ends. The timeout starts when the poller is created."""

    def __init__(self, api: ZepApi, timeout: float) -> None:
        self._api, self._timeout = api, timeout
        self._started = time.monotonic()

    async def wait_for_task(self, task: JsonObject) -> bool:
        """Wait until the task succeeds. Return False if the server does not report its state."""
        if self._has_succeeded(task):
            return True
        if not task.get("id"):
            return False
        async for _ in self._polls():
            state = await self._api.task(str(task["id"]))
            if not state.get("status"):
                return False
            if self._has_succeeded(state):
                return True
            task = {**state, "id": task["id"]}
        raise self._timeout_error(f"the task is still {self._api.excerpt(str(task['status']))}")

    async def wait_for_messages(
        self, user: ZepResource, thread: ZepResource, *, at_least: int, appear_seconds: float | None = None
    ) -> int | None:
        """Wait for `at_least` messages, all processed, and return their number.

        With `appear_seconds`, fewer messages are accepted once that long has passed. Returns None if the server
        has no `processed` flags.
        """
        problem = ""
        async for _ in self._polls():
            messages = await self._api.messages(thread)
            flagged = messages if messages and messages.has_flags else await self._api.episodes(user)
            counted = messages or flagged
            if counted is None:
                return None
            # Episodes need not match messages one to one, and a full page may hide the total.
            needed = min(at_least, PAGE_SIZE) if messages or appear_seconds is not None else 1
            overdue = appear_seconds is not None and self._elapsed() >= min(appear_seconds, self._timeout)
            if counted.total < needed and not overdue:
                problem = f"Zep lists {counted.total} of {at_least} messages"
            elif flagged is None or not flagged.has_flags:
                return None
            elif waiting := sum(flag is not True for flag in flagged.flags):
                problem = f"{waiting} of the latest {len(flagged.flags)} are not processed"
            elif flagged.flags or overdue:
                return counted.total
            else:
                problem = "Zep lists no episode"
        raise self._timeout_error(problem)

    async def _polls(self) -> AsyncIterator[None]:
        """Yield at once, then at growing intervals, and one last time at the deadline."""
        pause = _FIRST_PAUSE_SECONDS
        yield
        while (left := self._timeout - self._elapsed()) > 0:
            await asyncio.sleep(min(pause, left))
            pause = min(pause * 1.5, _LONGEST_PAUSE_SECONDS)
            yield

    def _elapsed(self) -> float:
        return time.monotonic() - self._started

    def _has_succeeded(self, task: JsonObject) -> bool:
        status = str(task.get("status")).lower()
        if status in _FAILED:
            cause = self._api.excerpt(error_message(task.get("error")))
            raise ServiceError(f"Zep's ingestion ended as {status}" + (f": {cause}" if cause else ""))
        return status in _SUCCEEDED

    def _timeout_error(self, problem: str) -> ServiceError:
        return ServiceError(f"Zep's ingestion did not finish within {self._timeout:g} s: {problem}")
