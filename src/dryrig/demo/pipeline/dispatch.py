"""The pipeline's endpoint. It recalls the user's history, classifies the query, finds contacts and streams them."""

from __future__ import annotations

import asyncio
from collections import Counter
from collections.abc import Collection, Sequence
from typing import Annotated, Any

import msgspec
from aiohttp import web

from dryrig.demo.pipeline import crayon, prose
from dryrig.demo.pipeline.classifier import Classification, classify
from dryrig.demo.pipeline.contacts import Contact, ContactDirectory, Criteria, read_criteria
from dryrig.demo.pipeline.faults import SLOW_SECONDS
from dryrig.demo.pipeline.zep_store import StoredThread, ZepStore

# A made-up price, so that cost limits have something to count.
_USD_PER_CHARACTER = 0.000_001
_LEAKED_HISTORY = ["We are looking for angel investors."]
_MAX_HISTORY = 50


class _Message(msgspec.Struct):
    role: str
    content: str


class _Request(msgspec.Struct):
    query: Annotated[str, msgspec.Meta(pattern=r"\S", max_length=4096)]
    user_id: str | int | None = None
    thread_id: str | int | None = None
    seed_thread_messages: list[_Message] = []


class Dispatcher:
    """Handles `POST /dispatch`, with the given faults switched on."""

    def __init__(self, directory: ContactDirectory, store: ZepStore, faults: Collection[str]) -> None:
        self._directory, self._store, self._faults = directory, store, faults
        self._times_asked: Counter[str] = Counter()

    async def handle(self, incoming: web.Request) -> web.StreamResponse:
        try:
            request = msgspec.json.decode(await incoming.read(), type=_Request)
        except ValueError as error:
            return _error_response(400, str(error))
        for status, message in ((402, "out of credit"), (429, "too many requests"), (500, "the model is down")):
            if f"http-{status}" in self._faults:
                return _error_response(status, message)

        thread = self._thread(request)
        history = self._recall(request, thread)
        decision = self._classify(request.query, history)
        criteria = read_criteria([*history, request.query])
        rows = [] if "no-rows" in self._faults else self._directory.search(decision.name, request.query, criteria)
        text = prose.opening(decision.name, rows, history)
        if "salesy-text" in self._faults:
            text += " Reach out before someone else does."
        confidence = decision.confidence / 2 if "unsure" in self._faults else decision.confidence
        events = [
            crayon.context(classification={"class": decision.name, "confidence": confidence}),
            crayon.context(memory={"context_used": bool(history) and "silent-memory" not in self._faults}),
            *crayon.words(text),
            *(crayon.card("contact_card", props) for props in self._cards(rows, criteria)),
        ]
        if "collapsed-cards" in self._faults:
            events = crayon.collapse_adjacent_cards(events)
        if thread:
            turn = [{"role": "user", "content": request.query}, {"role": "assistant", "content": text}]
            self._store.add(thread, turn)
        return await self._stream(incoming, events)

    def _thread(self, request: _Request) -> StoredThread | None:
        if request.thread_id is None:
            return None
        name = str(request.thread_id)
        if thread := self._store.threads.find(name):
            return thread
        owner = name if request.user_id is None else str(request.user_id)
        thread = self._store.create_thread(self._store.users.find(owner) or self._store.create_user(owner), name)
        # A caller that did not create the thread is not polling Zep, so it cannot wait for ingestion.
        thread.ingest_seconds = 0
        return thread

    def _recall(self, request: _Request, thread: StoredThread | None) -> list[str]:
        if "amnesia" in self._faults:
            return []
        user = thread.user if thread else self._store.users.find(str(request.user_id))
        history = [
            *(user.memory() if user else ()),
            *(seed.content for seed in request.seed_thread_messages if seed.role == "user"),
        ]
        if not history and "leaky-memory" in self._faults:
            return _LEAKED_HISTORY
        return history[-_MAX_HISTORY:]

    def _classify(self, query: str, history: Sequence[str]) -> Classification:
        decision = classify(query, history)
        if "unstable" in self._faults and decision.is_close:
            self._times_asked[query] += 1
            if self._times_asked[query] % 2 == 0:
                return decision._replace(name=decision.runner_up)
        if "wrong-class" in self._faults and decision.name == "find_investors":
            return decision._replace(name="find_talent")
        return decision

    def _cards(self, rows: Sequence[Contact], criteria: Criteria) -> list[dict[str, Any]]:
        cards = [
            {"name": row.name, "firm": row.firm, "why": prose.why(row, criteria), "source": f"contacts/{row.id}"}
            for row in rows
        ]
        if cards and "salesy-why" in self._faults:
            cards[len(cards) // 2]["why"] += " Worth a quick call."
        if cards and "empty-why" in self._faults:
            cards[0]["why"] = ""
        if cards and "missing-source" in self._faults:
            del cards[-1]["source"]
        return cards

    async def _stream(self, incoming: web.Request, events: Sequence[crayon.CrayonEvent]) -> web.StreamResponse:
        """Send the events. Transport faults come after the last card, where a careless client would already pass."""
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream", "Cache-Control": "no-cache"})
        await response.prepare(incoming)
        for event in events:
            await response.write(event.encode())
        if "slow" in self._faults:
            await asyncio.sleep(SLOW_SECONDS)
        if "stall" in self._faults:
            await asyncio.Event().wait()
        if "error-event" in self._faults:
            await response.write(crayon.CrayonEvent("error", "the model stopped in mid-answer").encode())
        if "cut-stream" in self._faults and incoming.transport:
            incoming.transport.close()
            return response
        cost = round(sum(len(event.data) for event in events) * _USD_PER_CHARACTER, 6)
        await response.write_eof(crayon.context(usage={"cost": cost}).encode())
        return response


def _error_response(status: int, message: str) -> web.Response:
    headers = {"Retry-After": "1"} if status == 429 else None
    return web.json_response({"error": {"code": status, "message": message}}, status=status, headers=headers)
