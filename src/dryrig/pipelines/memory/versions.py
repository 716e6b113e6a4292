"""The routes and bodies of Zep's two APIs: v2 addresses things by the caller's names, v4 by its own UUIDs."""

from __future__ import annotations

import uuid
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from dryrig.pipelines.memory.base import MemoryServiceError
from dryrig.pipelines.memory.seeds import Seed
from dryrig.pipelines.memory.transport import Reply, Transport

# How many of the latest messages or episodes are looked at.
WINDOW = 100


@dataclass(frozen=True)
class Resource:
    """A user or a thread. `key` is its id in paths; `graph` is where a user's episodes are."""

    key: str
    graph: str | None = None


@dataclass(frozen=True)
class Listing:
    """The latest messages or episodes: the `processed` flag of each, or None where it is left out."""

    flags: tuple[bool | None, ...]
    total: int


class Version(ABC):
    time_field: ClassVar[str]

    def __init__(self, transport: Transport) -> None:
        self.transport = transport

    @abstractmethod
    async def create_user(self, name: str) -> Resource: ...

    @abstractmethod
    async def existing_user(self, name: str) -> Resource: ...

    @abstractmethod
    async def create_thread(self, name: str, user: Resource) -> Resource: ...

    @abstractmethod
    async def find_thread(self, name: str) -> Resource | None:
        """None also where trying to create it is the way to find out."""

    @abstractmethod
    async def messages(self, thread: Resource) -> Listing | None: ...

    @abstractmethod
    async def episodes(self, user: Resource) -> Listing | None: ...

    async def add(self, thread: Resource, seeds: Sequence[Seed]) -> Reply:
        """Returns the task that ingests them, which is empty if the server names none."""
        messages = [self._message(seed) for seed in seeds]
        return _task_in(await self._write("POST", "threads", thread.key, "messages", body={"messages": messages}))

    async def task(self, task_id: str) -> Reply | None:
        return await _if_present(self.transport.call("GET", "tasks", task_id))

    async def delete(self, collection: str, resource: Resource) -> Reply:
        """Returns the task that does it, if any. What is gone already is no error."""
        return _task_in(await _if_present(self._write("DELETE", collection, resource.key), (404,)) or {})

    async def _write(self, method: str, *path: str, body: Reply | None = None) -> Reply:
        return await self.transport.call(method, *path, body=body)

    def _message(self, seed: Seed) -> Reply:
        optional = {"name": seed.name, self.time_field: seed.created_at, "metadata": seed.metadata}
        given = {name: value for name, value in optional.items() if value is not None}
        return {"role": seed.role, "content": seed.content, **given}


class V2(Version):
    time_field = "created_at"

    async def create_user(self, name: str) -> Resource:
        await self._write("POST", "users", body={"user_id": name})
        return Resource(name)

    async def existing_user(self, name: str) -> Resource:
        return Resource(name)

    async def create_thread(self, name: str, user: Resource) -> Resource:
        await self._write("POST", "threads", body={"thread_id": name, "user_id": user.key})
        return Resource(name)

    async def find_thread(self, name: str) -> Resource | None:
        return None

    async def messages(self, thread: Resource) -> Listing | None:
        call = self.transport.call("GET", "threads", thread.key, "messages", query={"lastn": WINDOW})
        return _listing(await _if_present(call), "messages")

    async def episodes(self, user: Resource) -> Listing | None:
        call = self.transport.call("GET", "graph", "episodes", "user", user.key, query={"lastn": WINDOW})
        return _listing(await _if_present(call), "episodes")


class V4(Version):
    time_field = "reference_time"
    _LATEST: ClassVar[dict[str, str | int]] = {"page_size": WINDOW, "order_by": "created_at", "order": "desc"}

    async def create_user(self, name: str) -> Resource:
        return _resource(await self._write("POST", "users", body={"user_id": name}), "user")

    async def existing_user(self, name: str) -> Resource:
        return _resource(await self._ask("users", "lookup", body={"user_id": name}), "user")

    async def create_thread(self, name: str, user: Resource) -> Resource:
        return _resource(await self._write("POST", "threads", body={"user_uuid": user.key}), "thread")

    async def find_thread(self, name: str) -> Resource | None:
        reply = await _if_present(self.transport.call("GET", "threads", name)) if _is_uuid(name) else None
        reply = reply or await _if_present(self._ask("threads", "lookup", body={"thread_id": name}))
        return _resource(reply, "thread") if reply else None

    async def messages(self, thread: Resource) -> Listing | None:
        call = self.transport.call("GET", "threads", thread.key, "messages", query=self._LATEST)
        return _listing(await _if_present(call), "items", "messages")

    async def episodes(self, user: Resource) -> Listing | None:
        if not user.graph:
            return None
        call = self._ask("graphs", user.graph, "episodes", "list", body={}, query=self._LATEST)
        return _listing(await _if_present(call), "items", "episodes")

    async def _write(self, method: str, *path: str, body: Reply | None = None) -> Reply:
        return await self.transport.call(method, *path, body=body, headers=_idempotency_key())

    async def _ask(self, *path: str, body: Reply, query: dict[str, str | int] | None = None) -> Reply:
        headers = _idempotency_key()
        return await self.transport.call("POST", *path, body=body, query=query, headers=headers, only_reads=True)


VERSIONS: dict[str, type[V2 | V4]] = {"v2": V2, "v4": V4}


async def _if_present(call: Awaitable[Reply], absent: tuple[int, ...] = (404, 405, 501)) -> Reply | None:
    try:
        return await call
    except MemoryServiceError as error:
        if error.status in absent:
            return None
        raise


def _idempotency_key() -> dict[str, str]:
    return {"Idempotency-Key": str(uuid.uuid4())}


def _is_uuid(text: str) -> bool:
    try:
        return str(uuid.UUID(text)) == text.lower()
    except ValueError:
        return False


def _resource(reply: Reply, what: str) -> Resource:
    key, graph = reply.get("uuid"), reply.get("graph_uuid")
    if not key or not isinstance(key, str):
        raise MemoryServiceError(f'Zep gave no uuid for the {what}; does this server speak api = "v4"?')
    return Resource(key, graph if isinstance(graph, str) else None)


def _task_in(reply: Reply) -> Reply:
    task: Any = reply.get("task") or reply.get("task_id")
    if isinstance(task, dict):
        return {**task, "id": task.get("uuid") or task.get("task_id") or task.get("id")}
    return {"id": task} if task else {}


def _listing(reply: Reply | None, *names: str) -> Listing | None:
    name = next((name for name in names if name in (reply or {})), None)
    if reply is None or name is None or not isinstance(items := reply[name] or [], list):
        return None
    flags = (item.get("processed") if isinstance(item, dict) else None for item in items)
    total = reply.get("total_count") or reply.get("total_size")
    return Listing(
        tuple(flag if isinstance(flag, bool) else None for flag in flags),
        max(total if isinstance(total, int) else 0, len(items)),
    )
