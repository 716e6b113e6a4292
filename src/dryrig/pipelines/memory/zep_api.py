"""The routes and bodies of Zep's two APIs. v2 addresses users and threads by name, and v4 by its own UUIDs."""

from __future__ import annotations

import asyncio
import re
import time
import uuid
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple
from urllib.parse import quote

import aiohttp
from yarl import URL

from dryrig.config import MemoryConfig
from dryrig.core.errors import InvalidInput
from dryrig.http.client import Response
from dryrig.http.retry import RetryPolicy
from dryrig.http.service import MAX_RESPONSE_BYTES, Service, ServiceError
from dryrig.http.urls import check_url
from dryrig.pipelines.turns import Seed

TIMEOUT_SECONDS = 30.0
MAX_RETRY_WAIT = 60.0
# How many of the latest messages or episodes are fetched.
PAGE_SIZE = 100

JsonObject = dict[str, Any]

# How a server says that it has no such route or resource.
_ABSENT = (404, 405, 501)
_LATEST_IN_V2 = {"lastn": PAGE_SIZE}
_LATEST_IN_V4 = {"page_size": PAGE_SIZE, "order_by": "created_at", "order": "desc"}


class ZepResource(NamedTuple):
    """A user or a thread. `key` is its id in paths, and `graph` is the graph that holds a user's episodes."""

    key: str
    graph: str | None = None


class IngestionStatus(NamedTuple):
    """The `processed` flag of each of the latest messages or episodes (None where absent), and their total number."""

    flags: list[bool | None]
    total: int

    @property
    def has_flags(self) -> bool:
        """Whether the server reports the flag. An empty list gives no reason to doubt it."""
        return not self.flags or any(flag is not None for flag in self.flags)


class ZepApi(Service):
    """The calls of Zep's v2 API, on the run's connections. A method returns None where the server lacks the route."""

    policy = RetryPolicy(statuses=(429,), first_backoff=0.2, max_backoff=5.0)
    time_field = "created_at"

    def __init__(self, settings: MemoryConfig, get_session: Callable[[], aiohttp.ClientSession]) -> None:
        key = settings.key.strip()
        headers = {"Authorization": f"Api-Key {key}"} if key else {}
        super().__init__(
            "Zep",
            _base_url(settings),
            timeout=TIMEOUT_SECONDS,
            max_retry_wait=MAX_RETRY_WAIT,
            headers=headers,
            secrets=[key],
        )
        self._get_session = get_session
        # A rate limit pauses every call until this time.
        self._resume_at = 0.0

    async def create_user(self, name: str) -> ZepResource:
        await self._call("POST", "users", body={"user_id": name})
        return ZepResource(name)

    async def existing_user(self, name: str) -> ZepResource:
        return ZepResource(name)

    async def create_thread(self, name: str, user: ZepResource) -> ZepResource:
        await self._call("POST", "threads", body={"thread_id": name, "user_id": user.key})
        return ZepResource(name)

    async def find_thread(self, name: str) -> ZepResource | None:
        """Return the thread, or None if it is missing or only an attempt to create it can tell."""
        return None

    async def messages(self, thread: ZepResource) -> IngestionStatus | None:
        page = await self._call("GET", "threads", thread.key, "messages", query=_LATEST_IN_V2, ignore=_ABSENT)
        return _status_in(page, "messages")

    async def episodes(self, user: ZepResource) -> IngestionStatus | None:
        page = await self._call("GET", "graph", "episodes", "user", user.key, query=_LATEST_IN_V2, ignore=_ABSENT)
        return _status_in(page, "episodes")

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

    def _headers_for(self, method: str) -> dict[str, str]:
        return self.headers

    async def _call(
        self,
        method: str,
        *path: str,
        body: JsonObject | None = None,
        query: JsonObject | None = None,
        read_only: bool = False,
        ignore: tuple[int, ...] = (),
    ) -> JsonObject:
        """Make a call and return its JSON object. That is empty for a status in `ignore`."""
        segments = (quote(check_id(name), safe="", errors="surrogatepass") for name in path)
        url = URL("/".join([self.url, *segments]), encoded=True).with_query(query)
        call, headers = self.start_call(method, str(url), repeatable=read_only), self._headers_for(method)
        delay = 0.0
        while True:
            await asyncio.sleep(max(delay, self._resume_at - time.monotonic()))
            try:
                response = await self._send(method, url, body, headers)
            except TimeoutError as error:
                call.failures_left = 1
                delay = self.delay_after_silence(call, error)
            except aiohttp.ClientError as error:
                # The full text of a response error quotes the request.
                delay = self.delay_after_silence(call, getattr(error, "message", None) or error)
            else:
                if response.status in ignore:
                    return {}
                if 200 <= response.status < 300:
                    break
                delay = self.delay_after_rejection(call, response)
                if response.status == 429:
                    self._resume_at = max(self._resume_at, time.monotonic() + delay)
        data = response.json()
        # A web page means a wrong URL, whereas a bare "OK" is a valid response to a write.
        if data is None and response.text.lstrip().startswith(("<", "{", "[")):
            raise self.unexpected(response, "JSON")
        return data if isinstance(data, dict) else {}

    async def _send(self, method: str, url: URL, body: JsonObject | None, headers: dict[str, str]) -> Response:
        timeout, content = aiohttp.ClientTimeout(total=self.timeout), bytearray()
        async with self._get_session().request(
            method, url, json=body, headers=headers, timeout=timeout, allow_redirects=False
        ) as response:
            async for chunk in response.content.iter_any():
                content += chunk
                if len(content) > MAX_RESPONSE_BYTES:
                    raise self.too_large()
        return Response(response.status, response.headers, bytes(content))


class ZepV4Api(ZepApi):
    """The calls that differ in Zep's v4 API."""

    time_field = "reference_time"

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
        page = await self._call("GET", "threads", thread.key, "messages", query=_LATEST_IN_V4, ignore=_ABSENT)
        return _status_in(page, "items", "messages")

    async def episodes(self, user: ZepResource) -> IngestionStatus | None:
        if not user.graph:
            return None
        path = ("graphs", user.graph, "episodes", "list")
        page = await self._call("POST", *path, body={}, query=_LATEST_IN_V4, read_only=True, ignore=_ABSENT)
        return _status_in(page, "items", "episodes")

    def _headers_for(self, method: str) -> dict[str, str]:
        return self.headers if method == "GET" else {**self.headers, "Idempotency-Key": str(uuid.uuid4())}


def check_id(name: str) -> str:
    """Return `name` if it can be a path segment. Dots cannot be escaped, and would send a delete to the parent."""
    if name in ("", ".", ".."):
        raise InvalidInput(f"{name!r} cannot be the id of a Zep user or thread")
    return name


def _base_url(settings: MemoryConfig) -> str:
    """Return the root of the API. The configured URL may already end in `/api` or `/api/VERSION`."""
    try:
        url = URL(check_url(settings.url, "the memory url", lenient=True))
    except ValueError:
        raise InvalidInput("the memory url is not valid; write it as https://api.getzep.com") from None
    if url.query or url.fragment:
        raise InvalidInput("the memory url must not have a query or a fragment")
    base = str(url).rstrip("/")
    if suffix := re.search(r"/api(?:/(v\d+))?$", url.raw_path.rstrip("/")):
        if suffix[1] not in (None, settings.api):
            raise InvalidInput(f'the memory url ends in {suffix[0]}, but api is "{settings.api}"')
        base = base.removesuffix(suffix[0])
    return f"{base}/api/{settings.api}"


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
    total = max(total if isinstance(total, int) else 0, len(items))
    return IngestionStatus([flag if isinstance(flag, bool) else None for flag in flags], total)
