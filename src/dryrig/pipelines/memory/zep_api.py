"""The routes and bodies of Zep's two APIs. v2 addresses users and threads by name, and v4 by its own UUIDs."""

from __future__ import annotations

import asyncio
import re
import threading
import uuid
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any, ClassVar
from urllib.parse import quote, urlencode, urlsplit

from dryrig.core.errors import InvalidInput
from dryrig.http.client import Response
from dryrig.http.retry import RetryPolicy
from dryrig.http.service import JsonClient, ServiceError
from dryrig.http.urls import check_url
from dryrig.pipelines.memory.seeds import Seed

# How many of the latest messages or episodes are fetched.
PAGE_SIZE = 100

JsonObject = dict[str, Any]

_RETRY_POLICY = RetryPolicy(statuses=(429,), first_backoff=0.2, max_backoff=5.0)
# How a server says that it has no such route or resource.
_ABSENT = (404, 405, 501)


@dataclass(frozen=True)
class ZepResource:
    """A user or a thread. `key` is its id in paths, and `graph` is the graph that holds a user's episodes."""

    key: str
    graph: str | None = None


@dataclass(frozen=True)
class IngestionStatus:
    """The `processed` flag of each of the latest messages or episodes (None where absent), and their total number."""

    flags: tuple[bool | None, ...]
    total: int

    @property
    def has_flags(self) -> bool:
        """Whether the server reports the flag. An empty list gives no reason to doubt it."""
        return not self.flags or any(flag is not None for flag in self.flags)


class ZepApi(ABC):
    """The calls that dryrig makes to Zep. A method returns None where the server lacks the route."""

    version: ClassVar[str]
    time_field: ClassVar[str]

    def __init__(self, url: str, key: str, *, timeout: float, max_retry_wait: float) -> None:
        key = key.strip()
        self.client = JsonClient(
            "Zep",
            _base_url(url, self.version),
            timeout=timeout,
            max_retry_wait=max_retry_wait,
            headers={"Authorization": f"Api-Key {key}"} if key else {},
            secrets=[key],
            policy=_RETRY_POLICY,
            max_redirects=0,
            retry_timeouts=False,
        )

    @abstractmethod
    async def create_user(self, name: str) -> ZepResource: ...

    @abstractmethod
    async def existing_user(self, name: str) -> ZepResource: ...

    @abstractmethod
    async def create_thread(self, name: str, user: ZepResource) -> ZepResource: ...

    @abstractmethod
    async def find_thread(self, name: str) -> ZepResource | None:
        """Return the thread, or None if it is missing or only an attempt to create it can tell."""

    @abstractmethod
    async def messages(self, thread: ZepResource) -> IngestionStatus | None: ...

    @abstractmethod
    async def episodes(self, user: ZepResource) -> IngestionStatus | None: ...

    async def add_messages(self, thread: ZepResource, seeds: Sequence[Seed]) -> JsonObject:
        """Store messages, and return the task that ingests them. It is empty if the server names none."""
        messages = [self._message(seed) for seed in seeds]
        return _task_in(await self._call("POST", "threads", thread.key, "messages", body={"messages": messages}))

    async def task(self, task_id: str) -> JsonObject:
        """Return the state of a task, which is empty if the server does not report it."""
        return await self._call("GET", "tasks", task_id, ignore=_ABSENT)

    async def delete(self, collection: str, resource: ZepResource) -> JsonObject:
        """Delete a user or thread if it exists, and return the task that does so, if any."""
        return _task_in(await self._call("DELETE", collection, resource.key, ignore=(404,)))

    def _message(self, seed: Seed) -> JsonObject:
        fields = {"name": seed.name, self.time_field: seed.created_at, "metadata": seed.metadata}
        optional = {name: value for name, value in fields.items() if value is not None}
        return {"role": seed.role, "content": seed.content, **optional}

    def _headers(self, method: str) -> dict[str, str]:
        return {}

    async def _call(
        self,
        method: str,
        *path: str,
        body: JsonObject | None = None,
        query: Mapping[str, str | int] | None = None,
        read_only: bool = False,
        ignore: tuple[int, ...] = (),
    ) -> JsonObject:
        """Make a call and return its JSON object. That is empty for a status in `ignore`."""
        segments = (quote(check_id(name), safe="", errors="surrogatepass") for name in path)
        url = "/".join([self.client.url, *segments])
        if query:
            url += f"?{urlencode(query)}"
        try:
            response = await self._call_on_thread(method, url, body, read_only)
        except ServiceError as error:
            if error.status in ignore:
                return {}
            raise
        data = response.json()
        # A web page means a wrong URL, whereas a bare "OK" is a valid response to a write.
        if data is None and response.text.lstrip().startswith(("<", "{", "[")):
            raise self.client.unexpected(response, "JSON")
        return data if isinstance(data, dict) else {}

    async def _call_on_thread(self, method: str, url: str, body: JsonObject | None, repeatable: bool) -> Response:
        """Run the blocking client on a daemon thread. A pool would limit concurrency, and delay exit after Ctrl-C."""
        result: Future[Response] = Future()
        result.set_running_or_notify_cancel()
        headers, abandoned = self._headers(method), threading.Event()

        def run() -> None:
            try:
                result.set_result(
                    self.client.call(method, url, body, headers=headers, repeatable=repeatable, abandoned=abandoned)
                )
            except Exception as error:
                result.set_exception(error)

        threading.Thread(target=run, name="dryrig-zep", daemon=True).start()
        try:
            return await asyncio.wrap_future(result)
        finally:
            abandoned.set()


class ZepV2(ZepApi):
    """Zep's v2 API."""

    version = "v2"
    time_field = "created_at"

    async def create_user(self, name: str) -> ZepResource:
        await self._call("POST", "users", body={"user_id": name})
        return ZepResource(name)

    async def existing_user(self, name: str) -> ZepResource:
        return ZepResource(name)

    async def create_thread(self, name: str, user: ZepResource) -> ZepResource:
        await self._call("POST", "threads", body={"thread_id": name, "user_id": user.key})
        return ZepResource(name)

    async def find_thread(self, name: str) -> ZepResource | None:
        return None

    async def messages(self, thread: ZepResource) -> IngestionStatus | None:
        path = ("threads", thread.key, "messages")
        return _status_in(await self._call("GET", *path, query={"lastn": PAGE_SIZE}, ignore=_ABSENT), "messages")

    async def episodes(self, user: ZepResource) -> IngestionStatus | None:
        path = ("graph", "episodes", "user", user.key)
        return _status_in(await self._call("GET", *path, query={"lastn": PAGE_SIZE}, ignore=_ABSENT), "episodes")


class ZepV4(ZepApi):
    """Zep's v4 API."""

    version = "v4"
    time_field = "reference_time"
    _LATEST: ClassVar[dict[str, str | int]] = {"page_size": PAGE_SIZE, "order_by": "created_at", "order": "desc"}

    async def create_user(self, name: str) -> ZepResource:
        return _resource_in(await self._call("POST", "users", body={"user_id": name}), "user")

    async def existing_user(self, name: str) -> ZepResource:
        return _resource_in(await self._call("POST", "users", "lookup", body={"user_id": name}, read_only=True), "user")

    async def create_thread(self, name: str, user: ZepResource) -> ZepResource:
        return _resource_in(await self._call("POST", "threads", body={"user_uuid": user.key}), "thread")

    async def find_thread(self, name: str) -> ZepResource | None:
        found: JsonObject = {}
        if re.fullmatch(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", name.lower()):
            found = await self._call("GET", "threads", name, ignore=_ABSENT)
        if not found:
            body = {"thread_id": name}
            found = await self._call("POST", "threads", "lookup", body=body, read_only=True, ignore=_ABSENT)
        return _resource_in(found, "thread") if found else None

    async def messages(self, thread: ZepResource) -> IngestionStatus | None:
        page = await self._call("GET", "threads", thread.key, "messages", query=self._LATEST, ignore=_ABSENT)
        return _status_in(page, "items", "messages")

    async def episodes(self, user: ZepResource) -> IngestionStatus | None:
        if not user.graph:
            return None
        path = ("graphs", user.graph, "episodes", "list")
        page = await self._call("POST", *path, body={}, query=self._LATEST, read_only=True, ignore=_ABSENT)
        return _status_in(page, "items", "episodes")

    def _headers(self, method: str) -> dict[str, str]:
        return {} if method == "GET" else {"Idempotency-Key": str(uuid.uuid4())}


ZEP_APIS: dict[str, type[ZepV2 | ZepV4]] = {"v2": ZepV2, "v4": ZepV4}


def check_id(name: str) -> str:
    """Return `name` if it can be a path segment. Dots cannot be escaped, and would send a delete to the parent."""
    if name in ("", ".", ".."):
        raise InvalidInput(f"{name!r} cannot be the id of a Zep user or thread")
    return name


def _base_url(url: str, version: str) -> str:
    """Return the root of the API. The configured URL may already end in `/api` or `/api/VERSION`."""
    parts = urlsplit(check_url(url, "the memory url"))
    if parts.query or parts.fragment:
        raise InvalidInput("the memory url must not have a query or a fragment")
    path = parts.path.rstrip("/")
    if suffix := re.search(r"/api(?:/(v\d+))?$", path):
        if suffix[1] not in (None, version):
            raise InvalidInput(f'the memory url ends in {suffix[0]}, but api is "{version}"')
        path = path.removesuffix(suffix[0])
    return parts._replace(path=f"{path}/api/{version}").geturl()


def _resource_in(data: JsonObject, kind: str) -> ZepResource:
    key, graph = data.get("uuid"), data.get("graph_uuid")
    if not key or not isinstance(key, str):
        raise ServiceError(f'Zep gave no uuid for the {kind}; does this server support api = "v4"?')
    return ZepResource(key, graph if isinstance(graph, str) else None)


def _task_in(data: JsonObject) -> JsonObject:
    task = data.get("task") or data.get("task_id")
    if isinstance(task, dict):
        return {**task, "id": task.get("uuid") or task.get("task_id") or task.get("id")}
    return {"id": task} if task else {}


def _status_in(page: JsonObject, *keys: str) -> IngestionStatus | None:
    """Read the list under the first of `keys` that the page has."""
    items = next((page[key] or [] for key in keys if key in page), None)
    if not isinstance(items, list):
        return None
    flags = (item.get("processed") if isinstance(item, dict) else None for item in items)
    total = page.get("total_count") or page.get("total_size")
    return IngestionStatus(
        tuple(flag if isinstance(flag, bool) else None for flag in flags),
        max(total if isinstance(total, int) else 0, len(items)),
    )
