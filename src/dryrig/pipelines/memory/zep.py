"""Zep as the memory of a run. It tracks what it created, and deletes nothing else."""

from __future__ import annotations

import asyncio
import contextlib
import re
from collections import defaultdict
from collections.abc import Callable, Coroutine, Iterator
from typing import Any

import aiohttp
import msgspec
from msgspec.structs import replace

from dryrig.config import MemoryConfig
from dryrig.core.errors import DryrigError
from dryrig.http.service import ServiceError
from dryrig.pipelines.memory.ingestion import IngestionPoller
from dryrig.pipelines.memory.zep_api import ZepApi, ZepResource, ZepV4Api, check_id
from dryrig.pipelines.turns import read_seeds

MESSAGES_PER_CALL = 30
CHARACTERS_PER_MESSAGE = 4096
# How long a cancelled run waits for a create or a delete that is in progress.
GRACE_SECONDS = 5.0

_UNCONFIRMED = "the memory server reports no task and no `processed` flag, so ingestion was not waited for"

# A collection ("users" or "threads") and a name in it.
_Key = tuple[str, str]


class MemoryThread(msgspec.Struct):
    """A conversation's thread in Zep, with the ids to send to the pipeline. If `fresh`, it and its user are new."""

    user_id: str
    thread_id: str
    fresh: bool
    notes: list[str] = []
    # The user and then the thread, for as long as this conversation holds them.
    keys: list[_Key] = []
    message_count: int = 0

    def add_note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)


class _SharedResource(msgspec.Struct):
    """A reference-counted user or thread. Without isolation conversations share them, and the last one deletes."""

    resource: ZepResource
    created_by_us: bool
    references: int = 1


class ZepMemory:
    """Creates, seeds and deletes the Zep users and threads of a run. Its methods raise ServiceError."""

    def __init__(self, settings: MemoryConfig, get_session: Callable[[], aiohttp.ClientSession]) -> None:
        self._api = (ZepV4Api if settings.api == "v4" else ZepApi)(settings, get_session)
        self._settings = settings
        self._shared: dict[_Key, _SharedResource] = {}
        self._locks: defaultdict[_Key, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def open(self, user_id: str, thread_id: str, *, fresh: bool) -> MemoryThread:
        """Create the user and the thread. Unless `fresh`, either may already exist. A failure leaves nothing behind."""
        thread = MemoryThread(check_id(user_id), check_id(thread_id), fresh)
        try:
            await _shielded(self._acquire(thread, ("users", user_id)))
            await _shielded(self._acquire(thread, ("threads", thread_id)))
        except BaseException:
            with contextlib.suppress(DryrigError):
                await self.close(thread)
            raise
        thread.thread_id = self._shared["threads", thread_id].resource.key
        return thread

    async def seed(self, thread: MemoryThread, messages: list[dict[str, Any]]) -> None:
        """Store `messages` and wait until they are ingested."""
        user, target = (self._shared[key].resource for key in thread.keys)
        seeds = [replace(seed, content=piece) for seed in read_seeds(messages) for piece in split_text(seed.content)]
        if len(seeds) > len(messages):
            thread.add_note(f"a seed over Zep's limit of {CHARACTERS_PER_MESSAGE:,} characters was sent in pieces")
        for start in range(0, len(seeds), MESSAGES_PER_CALL):
            batch = seeds[start : start + MESSAGES_PER_CALL]
            task = await self._api.add_messages(target, batch)
            thread.message_count += len(batch)
            poller = self._poller()
            if await poller.wait_for_task(task):
                continue
            if await poller.wait_for_messages(user, target, at_least=len(batch)) is None:
                thread.add_note(_UNCONFIRMED)
        if seeds:
            await asyncio.sleep(self._settings.extra_wait_seconds)

    async def settle(self, thread: MemoryThread) -> None:
        """Wait until what the pipeline has stored on the thread is ingested."""
        user, target = (self._shared[key].resource for key in thread.keys)
        total = await self._poller().wait_for_messages(
            user, target, at_least=thread.message_count + 1, appear_seconds=self._settings.appear_seconds
        )
        if total is None:
            thread.add_note(_UNCONFIRMED)
        elif total <= thread.message_count:
            thread.add_note("the pipeline stored nothing on the Zep thread after the previous turn")
        thread.message_count = max(thread.message_count, total or 0)
        await asyncio.sleep(self._settings.extra_wait_seconds)

    async def close(self, thread: MemoryThread) -> None:
        """Delete what `open` created. Call it in a `finally` block: it finishes even if the task is cancelled."""
        keys, thread.keys = thread.keys, []
        await _shielded(self._release(keys, wait=not thread.fresh))

    def _poller(self) -> IngestionPoller:
        return IngestionPoller(self._api, self._settings.wait_seconds)

    async def _acquire(self, thread: MemoryThread, key: _Key) -> None:
        async with self._locks[key]:
            if key not in self._shared:
                self._shared[key] = await self._find_or_create(thread, *key)
            elif thread.fresh:
                raise ServiceError(f"{key[1]!r} is in use by another conversation, so it is not fresh")
            else:
                self._shared[key].references += 1
            thread.keys.append(key)

    async def _find_or_create(self, thread: MemoryThread, collection: str, name: str) -> _SharedResource:
        api, is_user = self._api, collection == "users"
        if not is_user and not thread.fresh and (found := await api.find_thread(name)):
            return _SharedResource(found, created_by_us=False)
        try:
            if is_user:
                return _SharedResource(await api.create_user(name), created_by_us=True)
            user = self._shared["users", thread.user_id].resource
            return _SharedResource(await api.create_thread(name, user), created_by_us=True)
        except ServiceError as error:
            if thread.fresh or not _is_duplicate(error):
                raise
        return _SharedResource(await api.existing_user(name) if is_user else ZepResource(name), created_by_us=False)

    async def _release(self, keys: list[_Key], *, wait: bool) -> None:
        """Drop references, and delete what is left unused. `wait` is for names that will be created again."""
        failures: dict[str, ServiceError] = {}
        for collection, name in reversed(keys):
            async with self._locks[collection, name]:
                shared = self._shared[collection, name]
                shared.references -= 1
                if shared.references or not self._shared.pop((collection, name)).created_by_us:
                    continue
                try:
                    task = await self._api.delete(collection, shared.resource)
                    if wait:
                        await self._poller().wait_for_task(task)
                except ServiceError as error:
                    failures[f"{collection}/{shared.resource.key}"] = error
        if failures:
            cause = list(failures.values())[-1]
            raise ServiceError(f"{' and '.join(failures)} may be left in Zep: {cause}", cause.status)


def split_text(text: str) -> Iterator[str]:
    """Split a message that is over Zep's length limit, at a line, a sentence or a word if possible."""
    start = 0
    while len(text) - start > CHARACTERS_PER_MESSAGE:
        limit = start + CHARACTERS_PER_MESSAGE
        gaps = (text.rfind(gap, limit - CHARACTERS_PER_MESSAGE // 2, limit) for gap in ("\n", ". ", " "))
        end = next((gap + 1 for gap in gaps if gap >= 0), limit)
        yield text[start:end]
        start = end
    yield text[start:]


def _is_duplicate(error: ServiceError) -> bool:
    return error.status == 409 or (error.status == 400 and bool(re.search(r"already.exists", error.detail, re.I)))


async def _shielded(work: Coroutine[Any, Any, None]) -> None:
    """Let `work` finish despite a cancellation, since an interrupted create or delete leaves data behind."""
    task = asyncio.ensure_future(work)
    try:
        await asyncio.wait([task])
    except asyncio.CancelledError:
        with contextlib.suppress(DryrigError, TimeoutError):
            await asyncio.wait_for(task, GRACE_SECONDS)
        raise
    task.result()
