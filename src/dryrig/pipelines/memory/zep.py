"""Zep as a run's memory. It keeps track of what it created, and deletes nothing else."""

from __future__ import annotations

import asyncio
import contextlib
import re
from collections import defaultdict
from collections.abc import Awaitable, Callable, Coroutine, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import aiohttp

from dryrig.core.errors import DryrigError, InvalidInput, unknown
from dryrig.pipelines.memory.base import Memory, MemoryServiceError, Thread
from dryrig.pipelines.memory.ingestion import Wait
from dryrig.pipelines.memory.seeds import CHARACTERS_PER_MESSAGE, MESSAGES_PER_CALL, read_seeds, split_long
from dryrig.pipelines.memory.transport import Transport, check_id
from dryrig.pipelines.memory.versions import VERSIONS, Resource, Version

# How long a cancelled run waits for a create or a delete that is under way.
GRACE_SECONDS = 5.0

_UNCONFIRMED = "the memory server reports no task and no `processed` flag, so ingestion was not waited for"

_Name = tuple[str, str]


def zep_memory(
    *,
    api: str,
    url: str,
    key: str,
    session: aiohttp.ClientSession,
    wait_seconds: float = 120.0,
    appear_seconds: float = 2.0,
    extra_wait_seconds: float = 0.0,
    request_seconds: float = 30.0,
    retry_seconds: float = 60.0,
) -> Memory:
    """Makes no call. The limits, in seconds, are for:

    wait: the ingestion of one batch or turn. appear: a pipeline that stores a turn after it has answered.
    extra_wait: a pause after ingestion, for search to catch up. request: one call. retry: one call's 429s.
    """
    if api not in VERSIONS:
        raise InvalidInput(unknown("memory api", api, VERSIONS))
    transport = Transport(
        session, api=api, url=url, key=key, request_seconds=request_seconds, retry_seconds=retry_seconds
    )
    return _Zep(VERSIONS[api](transport), wait_seconds, appear_seconds, extra_wait_seconds)


@dataclass
class _Held:
    """With isolation off, conversations share users and threads, so the last to close does the deleting."""

    resource: Resource
    ours: bool
    holders: int = 1


@dataclass
class _Opened:
    fresh: bool
    # The user, then the thread, as far as opening got.
    names: list[_Name] = field(default_factory=list)
    messages: int = 0


class _Zep:
    def __init__(self, version: Version, wait_seconds: float, appear_seconds: float, extra_seconds: float) -> None:
        self._version = version
        self._wait_seconds, self._appear_seconds, self._extra_seconds = wait_seconds, appear_seconds, extra_seconds
        self._opened: dict[Thread, _Opened] = {}
        self._held: dict[_Name, _Held] = {}
        self._locks: defaultdict[_Name, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def open(self, user_id: str, thread_id: str, *, fresh: bool) -> Thread:
        user_id, thread_id = check_id(str(user_id)), check_id(str(thread_id))
        opened = _Opened(fresh)
        try:
            await _uninterrupted(self._hold(opened, ("users", user_id), lambda: self._user(user_id, fresh)))
            user = self._held["users", user_id].resource
            await _uninterrupted(
                self._hold(opened, ("threads", thread_id), lambda: self._thread(thread_id, user, fresh))
            )
        except BaseException:
            with contextlib.suppress(DryrigError):
                await _uninterrupted(self._release(opened))
            raise
        thread = Thread(user_id, self._held["threads", thread_id].resource.key)
        self._opened[thread] = opened
        return thread

    async def seed(self, thread: Thread, messages: Sequence[Mapping[str, Any]]) -> None:
        opened = self._opened[thread]
        user, target = (self._held[name].resource for name in opened.names)
        seeds = split_long(read_seeds(messages))
        if len(seeds) > len(messages):
            thread.note(f"a seed over Zep's limit of {CHARACTERS_PER_MESSAGE:,} characters was sent in pieces")
        for start in range(0, len(seeds), MESSAGES_PER_CALL):
            batch = seeds[start : start + MESSAGES_PER_CALL]
            task = await self._version.add(target, batch)
            opened.messages += len(batch)
            wait = Wait(self._version, self._wait_seconds)
            if not await wait.for_task(task) and await wait.for_flags(user, target, at_least=len(batch)) is None:
                thread.note(_UNCONFIRMED)
        if seeds:
            await asyncio.sleep(self._extra_seconds)

    async def settle(self, thread: Thread) -> None:
        opened = self._opened[thread]
        user, target = (self._held[name].resource for name in opened.names)
        total = await Wait(self._version, self._wait_seconds).for_flags(
            user, target, at_least=opened.messages + 1, appear_seconds=self._appear_seconds
        )
        if total is None:
            thread.note(_UNCONFIRMED)
        elif total <= opened.messages:
            thread.note("the pipeline stored nothing on the Zep thread after the previous turn")
        opened.messages = max(opened.messages, total or 0)
        await asyncio.sleep(self._extra_seconds)

    async def close(self, thread: Thread) -> None:
        if opened := self._opened.pop(thread, None):
            await _uninterrupted(self._release(opened))

    async def _user(self, name: str, fresh: bool) -> _Held:
        try:
            return _Held(await self._version.create_user(name), ours=True)
        except MemoryServiceError as error:
            if fresh or not _is_duplicate(error):
                raise
        return _Held(await self._version.existing_user(name), ours=False)

    async def _thread(self, name: str, user: Resource, fresh: bool) -> _Held:
        if not fresh and (found := await self._version.find_thread(name)):
            return _Held(found, ours=False)
        try:
            return _Held(await self._version.create_thread(name, user), ours=True)
        except MemoryServiceError as error:
            if fresh or not _is_duplicate(error):
                raise
        return _Held(Resource(name), ours=False)

    async def _hold(self, opened: _Opened, name: _Name, obtain: Callable[[], Awaitable[_Held]]) -> None:
        async with self._locks[name]:
            if name not in self._held:
                self._held[name] = await obtain()
            elif opened.fresh:
                raise MemoryServiceError(f"{name[1]!r} is in use by another conversation, so it is not fresh")
            else:
                self._held[name].holders += 1
            opened.names.append(name)

    async def _release(self, opened: _Opened) -> None:
        failures: list[tuple[str, MemoryServiceError]] = []
        for name in reversed(opened.names):
            async with self._locks[name]:
                held = self._held[name]
                held.holders -= 1
                if held.holders or not self._held.pop(name).ours:
                    continue
                try:
                    task = await self._version.delete(name[0], held.resource)
                    # A name that is kept will be created again, which a deletion still under way would refuse.
                    if not opened.fresh:
                        await Wait(self._version, self._wait_seconds).for_task(task)
                except MemoryServiceError as error:
                    failures.append((f"{name[0]}/{held.resource.key}", error))
        if failures:
            left, cause = " and ".join(path for path, _ in failures), failures[-1][1]
            raise MemoryServiceError(f"{left} may be left in Zep: {cause}", cause.status)


def _is_duplicate(error: MemoryServiceError) -> bool:
    return error.status == 409 or (error.status == 400 and bool(re.search(r"already.exists", str(error), re.I)))


async def _uninterrupted(work: Coroutine[Any, Any, None]) -> None:
    """A create that is cut off leaves us unsure what is ours, and a delete leaves it behind; so let them end."""
    task = asyncio.ensure_future(work)
    try:
        await asyncio.wait([task])
    except asyncio.CancelledError:
        with contextlib.suppress(DryrigError, TimeoutError):
            await asyncio.wait_for(task, GRACE_SECONDS)
        raise
    task.result()
