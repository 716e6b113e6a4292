"""The fake Zep server's data. As in Zep, ingestion takes time, and memory belongs to the user, not the thread."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, Generic, TypeVar
from uuid import uuid4


@dataclass(kw_only=True)
class _Stored:
    uuid: str = field(default_factory=lambda: str(uuid4()))


@dataclass
class IngestionTask(_Stored):
    done_at: float

    @property
    def done(self) -> bool:
        return time.monotonic() >= self.done_at


@dataclass
class StoredMessage(_Stored):
    fields: dict[str, Any]
    task: IngestionTask


@dataclass
class StoredUser(_Stored):
    name: str | None
    graph_uuid: str = field(default_factory=lambda: str(uuid4()))
    episodes: list[StoredMessage] = field(default_factory=list)

    def memory(self) -> list[str]:
        """Return the user's ingested messages from all threads, including deleted ones."""
        ingested = [message.fields for message in self.episodes if message.task.done]
        return [fields["content"] for fields in ingested if fields["role"] == "user"]


@dataclass
class StoredThread(_Stored):
    name: str | None
    user: StoredUser
    ingest_seconds: float
    messages: list[StoredMessage] = field(default_factory=list)


_Item = TypeVar("_Item", StoredUser, StoredThread)


class NamedItems(Generic[_Item]):
    """Users or threads, indexed by UUID and by name."""

    def __init__(self) -> None:
        self.by_uuid: dict[str, _Item] = {}
        self.by_name: dict[str, _Item] = {}

    def __iter__(self) -> Iterator[_Item]:
        return iter(list(self.by_uuid.values()))

    def find(self, name_or_uuid: str) -> _Item | None:
        return self.by_name.get(name_or_uuid) or self.by_uuid.get(name_or_uuid)

    def add(self, item: _Item) -> _Item:
        self.by_uuid[item.uuid] = item
        if item.name is not None:
            self.by_name[item.name] = item
        return item

    def remove(self, item: _Item) -> None:
        del self.by_uuid[item.uuid]
        self.by_name.pop(item.name or "", None)


class ZepStore:
    """All users, threads and ingestion tasks."""

    def __init__(self) -> None:
        self.ingest_seconds = 0.05
        self.users: NamedItems[StoredUser] = NamedItems()
        self.threads: NamedItems[StoredThread] = NamedItems()
        self.tasks: dict[str, IngestionTask] = {}

    def create_user(self, name: str | None) -> StoredUser:
        return self.users.add(StoredUser(name))

    def create_thread(self, user: StoredUser, name: str | None) -> StoredThread:
        return self.threads.add(StoredThread(name, user, self.ingest_seconds))

    def add(self, thread: StoredThread, messages: Sequence[dict[str, Any]]) -> list[StoredMessage]:
        task = self.start_task(thread.ingest_seconds)
        stored = [StoredMessage({"created_at": datetime.now(UTC).isoformat(), **message}, task) for message in messages]
        thread.messages += stored
        thread.user.episodes += stored
        return stored

    def delete_user(self, user: StoredUser) -> None:
        self.users.remove(user)
        for thread in self.threads:
            if thread.user is user:
                self.threads.remove(thread)

    def start_task(self, seconds: float) -> IngestionTask:
        task = IngestionTask(time.monotonic() + seconds)
        self.tasks[task.uuid] = task
        return task
