"""What a run needs from any memory service."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from dryrig.core.errors import SetupError


class MemoryServiceError(SetupError):
    """The service refused a call or could not be reached. `status` is its HTTP status, if it answered."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class IngestionError(MemoryServiceError):
    """Messages were accepted, but did not all become memory in time."""


@dataclass(eq=False)
class Thread:
    """`user_id` and `thread_id` are the ids to send to the pipeline. `notes` belong in the report."""

    user_id: str
    thread_id: str
    notes: list[str] = field(default_factory=list)

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)


class Memory(Protocol):
    async def open(self, user_id: str, thread_id: str, *, fresh: bool) -> Thread:
        """Create the user and the thread; unless `fresh`, either may exist. On failure it cleans up by itself."""

    async def seed(self, thread: Thread, messages: Sequence[Mapping[str, Any]]) -> None:
        """Store `messages` and wait until they are ingested."""

    async def settle(self, thread: Thread) -> None:
        """Wait until what the pipeline has stored on the thread is ingested."""

    async def close(self, thread: Thread) -> None:
        """Delete what `open` created. Call it in a `finally`: it finishes even if the task is cancelled."""
