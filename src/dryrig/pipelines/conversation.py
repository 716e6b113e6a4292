"""Playing the turns of a conversation, with ids and memory of its own."""

from __future__ import annotations

import asyncio
import contextlib
import os
from collections import defaultdict
from collections.abc import AsyncIterator, Sequence
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from dryrig.core.errors import DryrigError
from dryrig.core.trace import Trace
from dryrig.pipelines.client import Client, Courier, Refused, Stopped
from dryrig.pipelines.placeholders import fill
from dryrig.pipelines.settings import Pipeline
from dryrig.pipelines.turns import SEEDS, Turn

if TYPE_CHECKING:
    from dryrig.pipelines.memory import Memory, Thread

_NO_WAY_TO_SEED = (
    f"the fixture has {SEEDS}, but nothing is set up to deliver them, so it was not sent. In dryrig.toml, add "
    '[memory] with kind = "zep", or with kind = "body" to send them in the request'
)


class Replayer:
    """What the conversations of a run share. Make it inside the event loop."""

    def __init__(self, client: Client) -> None:
        self.client, self.settings = client, client.pipeline.settings
        self.memory: Memory | None = None
        # Where the seeds go, if they travel in the request.
        self.seed_field: str | None = None
        self.placeholders = set[str]().union(*client.pipeline.placeholders.values())
        # What could not be cleaned up.
        self.leftovers: list[str] = []
        self._locks: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        config = client.pipeline.memory
        if config and config.kind == "body":
            self.seed_field = config.field
        elif config:
            from dryrig.pipelines.memory import zep_memory

            self.memory = zep_memory(
                api=config.api,
                url=config.url,
                key=config.key,
                session=client.session,
                wait_seconds=config.wait_seconds,
                appear_seconds=config.appear_seconds,
                extra_wait_seconds=config.extra_wait_seconds,
            )

    def locks_for(self, turns: Sequence[Turn]) -> list[asyncio.Lock]:
        """Trials that cannot have a thread each take turns, or they would talk over each other."""
        kept = [turn for turn in turns if not (self.settings.isolate and isinstance(turn.input.get("thread_id"), str))]
        return [self._locks[name] for name in sorted({turn.thread for turn in kept if turn.thread})] if kept else []


@contextlib.asynccontextmanager
async def replaying(pipeline: Pipeline, courier: Courier | None = None) -> AsyncIterator[Replayer]:
    client = Client(pipeline, courier)
    async with client.session:
        yield Replayer(client)


class Conversation:
    """One trial of a conversation. Leaving the block deletes what was created in the memory service."""

    def __init__(self, replayer: Replayer, turns: Sequence[Turn]) -> None:
        self._replayer, self._locks = replayer, replayer.locks_for(turns)
        self.id = os.urandom(6).hex()
        self._threads: dict[str, Thread] = {}
        self._users: set[str] = set()
        self._unsettled: Thread | None = None
        self._history: dict[str | None, list[dict[str, Any]]] = {}

    @property
    def has_own_threads(self) -> bool:
        """Whether playing it again would start with no history."""
        return not self._locks

    async def __aenter__(self) -> Conversation:
        # Only a cancellation can interrupt this, and it ends every other conversation too.
        for lock in self._locks:
            await lock.acquire()
        return self

    async def __aexit__(self, *_: object) -> None:
        try:
            if memory := self._replayer.memory:
                closing = (memory.close(thread) for thread in reversed(self._threads.values()))
                failures = await asyncio.gather(*closing, return_exceptions=True)
                self._replayer.leftovers += [str(failure) for failure in failures if isinstance(failure, Exception)]
        finally:
            for lock in self._locks:
                lock.release()

    async def ask(self, turn: Turn) -> Trace:
        replayer = self._replayer
        notes: list[str] = []
        if replayer.client.stopped:
            raise Stopped
        pipeline, values = replayer.client.pipeline, dict(turn.input)
        for key in ("thread_id", "user_id") if replayer.settings.isolate else ():
            if isinstance(values.get(key), str) and values[key]:
                values[key] = f"{values[key]}-{self.id}"
            elif type(values.get(key)) is int:
                notes.append(f"{key} is a number, so it is sent as it is, and history may carry over between trials")
        if replayer.memory and turn.thread:
            notes += await self._prepare(replayer.memory, turn, values)
        elif turn.seeds and not (replayer.seed_field or replayer.placeholders & {SEEDS, "messages"} - values.keys()):
            raise Refused(f"{SEEDS} need a thread_id in the input to go to Zep" if replayer.memory else _NO_WAY_TO_SEED)
        available = self._with_extras(turn, values) if replayer.placeholders else values
        body = values if replayer.settings.body is None else fill(replayer.settings.body, available)
        if replayer.seed_field and turn.seeds:
            body = {**body, replayer.seed_field: turn.seeds}
        trace = await replayer.client.call(pipeline.addressed(available), body, notes)
        if "messages" in replayer.placeholders:
            self._history[turn.thread].append({"role": "assistant", "content": trace.final_text})
        return trace

    def _with_extras(self, turn: Turn, values: dict[str, Any]) -> dict[str, Any]:
        """All that a placeholder can name."""
        history = self._history.setdefault(turn.thread, [])
        history += [
            {"role": seed.get("role_type", seed.get("role")), "content": seed["content"]} for seed in turn.seeds
        ]
        history.append({"role": "user", "content": values.get("query")})
        return {"input": values, SEEDS: turn.seeds, "messages": list(history), "run_id": os.urandom(8).hex(), **values}

    async def _prepare(self, memory: Memory, turn: Turn, values: dict[str, Any]) -> list[str]:
        """Bring the memory up to date, and put the ids that it gave into `values`."""
        isolate, name = self._replayer.settings.isolate, str(values["thread_id"])
        user = (turn.user or "dryrig") + (f"-{self.id}" if isolate else "")
        try:
            if earlier := self._unsettled:
                await memory.settle(earlier)
            if name not in self._threads:
                fresh = isolate and isinstance(values["thread_id"], str) and user not in self._users
                self._threads[name] = await memory.open(user, name, fresh=fresh)
                self._users.add(user)
            thread = self._unsettled = self._threads[name]
            if turn.seeds:
                await memory.seed(thread, turn.seeds)
        except DryrigError as error:
            self._replayer.client.stop_on(getattr(error, "status", None), "the memory service")
            raise Refused(self._replayer.client.redactor.text(str(error))) from None
        if thread.thread_id != name:
            values["thread_id"] = thread.thread_id
        if isinstance(values.get("user_id"), str) and len(self._users) == 1:
            values["user_id"] = thread.user_id
        return list(dict.fromkeys([*(earlier.notes if earlier else ()), *thread.notes]))


async def send_turn(pipeline: Pipeline, turn: Turn) -> Trace:
    """Send one turn as a conversation of its own. The trace's notes name anything that could not be cleaned up."""
    pipeline.check_turn(turn)
    async with replaying(pipeline) as replayer, Conversation(replayer, [turn]) as conversation:
        trace = await conversation.ask(turn)
    return replace(trace, notes=(*trace.notes, *replayer.leftovers))
