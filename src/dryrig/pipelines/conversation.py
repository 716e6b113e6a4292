"""Conversations with a pipeline, each with its own ids and its own memory."""

from __future__ import annotations

import asyncio
import os
from collections import defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from dryrig.core.errors import DryrigError
from dryrig.core.trace import Trace
from dryrig.pipelines.client import CallNotServed, ClientStopped, PipelineClient, Sender
from dryrig.pipelines.placeholders import fill
from dryrig.pipelines.settings import Pipeline
from dryrig.pipelines.turns import SEEDS, PipelineTurn

if TYPE_CHECKING:
    from dryrig.pipelines.memory.zep import MemoryThread, ZepMemory

_NO_WAY_TO_SEED = (
    f"the fixture has {SEEDS}, but nothing is set up to deliver them, so it was not sent. In dryrig.toml, add "
    '[memory] with kind = "zep", or with kind = "body" to send them in the request'
)


class PipelineSession:
    """The state that all the conversations of a run share."""

    def __init__(self, pipeline: Pipeline, sender: Sender | None = None) -> None:
        self.client = PipelineClient(pipeline, sender)
        self.settings = pipeline.settings
        self.placeholders = set[str]().union(*pipeline.placeholders.values())
        self.cleanup_failures: list[str] = []
        self.memory: ZepMemory | None = None
        # The field of the request that carries the seeds, if they are sent that way.
        self.seed_field: str | None = None
        self._thread_locks: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        if pipeline.memory and pipeline.memory.kind == "body":
            self.seed_field = pipeline.memory.field
        elif pipeline.memory:
            from dryrig.pipelines.memory import zep

            self.memory = zep.ZepMemory(pipeline.memory, lambda: self.client.http.session)

    def locks_for(self, turns: Sequence[PipelineTurn]) -> list[asyncio.Lock]:
        """Return a lock for each thread that trials must share, and on which they must therefore take turns."""
        if self.settings.isolate:
            turns = [turn for turn in turns if not isinstance(turn.input.get("thread_id"), str)]
        return [self._thread_locks[name] for name in sorted({turn.thread for turn in turns if turn.thread})]


class Conversation:
    """One trial of a conversation. Leaving its `async with` block deletes what it created in the memory service."""

    def __init__(self, session: PipelineSession, turns: Sequence[PipelineTurn]) -> None:
        self.id = os.urandom(6).hex()
        self._session = session
        self._locks = session.locks_for(turns)
        # Whether another trial would start with no history from this one.
        self.is_isolated = not self._locks
        self._threads: dict[str, MemoryThread] = {}
        self._users: set[str] = set()
        self._previous_thread: MemoryThread | None = None
        self._history: dict[str | None, list[dict[str, Any]]] = {}

    async def __aenter__(self) -> Conversation:
        # Only a cancellation can interrupt this, and that ends every other conversation too.
        for lock in self._locks:
            await lock.acquire()
        return self

    async def __aexit__(self, *_: object) -> None:
        try:
            if memory := self._session.memory:
                closing = map(memory.close, reversed(self._threads.values()))
                endings = await asyncio.gather(*closing, return_exceptions=True)
                self._session.cleanup_failures += [str(error) for error in endings if isinstance(error, Exception)]
        finally:
            for lock in self._locks:
                lock.release()

    async def send(self, turn: PipelineTurn) -> Trace:
        """Send the next turn, and return its trace. Raises RunError if the call fails."""
        session, client = self._session, self._session.client
        if client.stopped:
            raise ClientStopped
        values = dict(turn.input)
        notes = self._isolate_ids(values) if session.settings.isolate else []
        if session.memory and turn.thread:
            notes += await self._prepare_memory(session.memory, turn, values)
        elif turn.seeds and not (session.seed_field or session.placeholders & {SEEDS, "messages"} - values.keys()):
            no_thread = f"{SEEDS} need a thread_id in the input to go to Zep"
            raise CallNotServed(no_thread if session.memory else _NO_WAY_TO_SEED)
        available = self._placeholder_values(turn, values) if session.placeholders else values
        body = values if session.settings.body is None else fill(session.settings.body, available)
        if session.seed_field and turn.seeds:
            body = {**body, session.seed_field: turn.seeds}
        trace = await client.call(client.pipeline.addressed(available), body, notes)
        if "messages" in session.placeholders:
            self._history[turn.thread].append({"role": "assistant", "content": trace.final_text})
        return trace

    def _isolate_ids(self, values: dict[str, Any]) -> list[str]:
        """Make the thread and user ids in `values` unique to this trial, and return a note on any that cannot be."""
        notes = []
        for key in ("thread_id", "user_id"):
            if isinstance(value := values.get(key), str) and value:
                values[key] = f"{value}-{self.id}"
            elif type(value) is int:
                notes.append(f"{key} is a number, so it is sent as it is, and history may carry over between trials")
        return notes

    def _placeholder_values(self, turn: PipelineTurn, values: dict[str, Any]) -> dict[str, Any]:
        """Add the turn to the chat history, and return every value that a placeholder can name."""
        history = self._history.setdefault(turn.thread, [])
        for seed in turn.seeds:
            history.append({"role": seed.get("role_type", seed.get("role")), "content": seed["content"]})
        history.append({"role": "user", "content": values.get("query")})
        return {"input": values, SEEDS: turn.seeds, "messages": list(history), "run_id": os.urandom(8).hex(), **values}

    async def _prepare_memory(self, memory: ZepMemory, turn: PipelineTurn, values: dict[str, Any]) -> list[str]:
        """Bring the memory up to date, put the ids that it assigned into `values`, and return its notes."""
        isolate, client = self._session.settings.isolate, self._session.client
        name, previous = str(values["thread_id"]), self._previous_thread
        user = (turn.user or "dryrig") + (f"-{self.id}" if isolate else "")
        try:
            if previous:
                await memory.settle(previous)
            if name not in self._threads:
                fresh = isolate and isinstance(values["thread_id"], str) and user not in self._users
                self._threads[name] = await memory.open(user, name, fresh=fresh)
                self._users.add(user)
            thread = self._previous_thread = self._threads[name]
            if turn.seeds:
                await memory.seed(thread, turn.seeds)
        except DryrigError as error:
            client.stop_on(getattr(error, "status", None), "the memory service")
            raise CallNotServed(client.redactor.text(str(error))) from None
        if thread.thread_id != name:
            values["thread_id"] = thread.thread_id
        if isinstance(values.get("user_id"), str) and len(self._users) == 1:
            values["user_id"] = thread.user_id
        return list(dict.fromkeys([*(previous.notes if previous else ()), *thread.notes]))


async def send_turn(pipeline: Pipeline, turn: PipelineTurn) -> Trace:
    """Send one turn as a conversation of its own. The trace's notes name anything that could not be cleaned up."""
    pipeline.check_turn(turn)
    session = PipelineSession(pipeline)
    async with session.client.http, Conversation(session, [turn]) as conversation:
        trace = await conversation.send(turn)
    return replace(trace, notes=(*trace.notes, *session.cleanup_failures))
