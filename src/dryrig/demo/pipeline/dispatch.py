"""The pipeline's endpoint, and the faults that can be switched on in it.

It recalls the user's history, classifies the query, finds contacts, and streams them as Crayon events.
"""

from __future__ import annotations

import asyncio
import json
import re
import sqlite3
from collections import Counter
from collections.abc import Collection, Sequence
from typing import Annotated, NamedTuple

import msgspec
from aiohttp import web

from dryrig.core.text import count, shorten
from dryrig.demo.pipeline.classifier import classify
from dryrig.demo.pipeline.contacts import contact_cards
from dryrig.demo.pipeline.zep_store import StoredThread, ZepStore

_SLOW_SECONDS = 3.2
# A made-up price, so that cost limits have something to count.
_USD_PER_CHARACTER = 0.000_001
_MAX_HISTORY = 50
_HTTP_ERRORS = {402: "out of credit", 429: "too many requests", 500: "the model is down"}


class PlantedFault(NamedTuple):
    """A fault, and the dimension that must catch it. A transport fault has none: it makes the trial an error."""

    dimension: str | None
    effect: str


FAULTS = {
    "wrong-class": PlantedFault("route", "sends investor searches to find_talent"),
    "unsure": PlantedFault("route", "halves its confidence"),
    "collapsed-cards": PlantedFault("yield", "sends only the last of adjacent cards"),
    "no-rows": PlantedFault("yield", "finds no rows"),
    "salesy-why": PlantedFault("tone", "ends one why paragraph with a banned phrase"),
    "salesy-text": PlantedFault("tone", "streams a banned phrase, a word at a time"),
    "amnesia": PlantedFault("memory", "never reads the user's memory, and so misroutes follow-ups"),
    "silent-memory": PlantedFault("memory", "reports context_used as false, whatever it used"),
    "leaky-memory": PlantedFault("memory", "gives a new user someone else's history"),
    "slow": PlantedFault("latency", f"starts at once, but ends after {_SLOW_SECONDS} s"),
    "unstable": PlantedFault("stability", "picks the runner-up of a close call every second time"),
    "missing-source": PlantedFault("schema", "leaves the source off the last card"),
    "empty-why": PlantedFault("schema", "leaves the first card's why blank"),
    "cut-stream": PlantedFault(None, "drops the connection after the last card"),
    "error-event": PlantedFault(None, "sends an error event after the last card"),
    "stall": PlantedFault(None, "goes silent after the last card"),
    "http-500": PlantedFault(None, "responds with 500"),
    "http-429": PlantedFault(None, "responds with 429 and Retry-After: 1"),
    "http-402": PlantedFault(None, "responds with 402, as when credit runs out"),
}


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

    def __init__(self, contacts: sqlite3.Connection, store: ZepStore, faults: Collection[str]) -> None:
        self._contacts, self._store, self._faults = contacts, store, faults
        self._times_asked: Counter[str] = Counter()

    async def handle(self, incoming: web.Request) -> web.StreamResponse:
        try:
            request = msgspec.json.decode(await incoming.read(), type=_Request)
        except ValueError as error:
            return _error_response(400, str(error))
        for status, message in _HTTP_ERRORS.items():
            if f"http-{status}" in self._faults:
                return _error_response(status, message)

        thread = self._thread(request)
        history = self._recall(request, thread)
        name, confidence = self._classify(request.query, history)
        cards = self._cards(name, request.query, history)
        text = _opening(name, len(cards), history)
        if "salesy-text" in self._faults:
            text += " Reach out before someone else does."
        if "collapsed-cards" in self._faults:
            # Crayon's `crayonStream()` buffers one card at a time, so only the last of adjacent cards is sent.
            cards = cards[-1:]
        if thread:
            self._store.add(
                thread, [{"role": "user", "content": request.query}, {"role": "assistant", "content": text}]
            )
        events = [
            ("context_append", _json(classification={"class": name, "confidence": confidence})),
            ("context_append", _json(memory={"context_used": bool(history) and "silent-memory" not in self._faults})),
            # Each word has a leading space, like a model's tokens.
            *(("text", word) for word in re.findall(r"\s*\S+|\s+", text)),
            *(("tpl", _json(name="contact_card", templateProps=card)) for card in cards),
        ]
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
        history = user.memory() if user else []
        history += [seed.content for seed in request.seed_thread_messages if seed.role == "user"]
        if not history and "leaky-memory" in self._faults:
            return ["We are looking for angel investors."]
        return history[-_MAX_HISTORY:]

    def _classify(self, query: str, history: Sequence[str]) -> tuple[str, float]:
        name, confidence, close_second = classify(query, history)
        if "unstable" in self._faults and close_second:
            self._times_asked[query] += 1
            name = name if self._times_asked[query] % 2 else close_second
        if "wrong-class" in self._faults and name == "find_investors":
            name = "find_talent"
        return name, confidence / 2 if "unsure" in self._faults else confidence

    def _cards(self, class_name: str, query: str, history: Sequence[str]) -> list[dict[str, str]]:
        cards = [] if "no-rows" in self._faults else contact_cards(self._contacts, class_name, query, history)
        if cards and "salesy-why" in self._faults:
            cards[len(cards) // 2]["why"] += " Worth a quick call."
        if cards and "empty-why" in self._faults:
            cards[0]["why"] = ""
        if cards and "missing-source" in self._faults:
            del cards[-1]["source"]
        return cards

    async def _stream(self, incoming: web.Request, events: Sequence[tuple[str, str]]) -> web.StreamResponse:
        """Send the events. Transport faults come after the last card, where a careless client would already pass."""
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream", "Cache-Control": "no-cache"})
        await response.prepare(incoming)
        for name, data in events:
            await response.write(_event(name, data))
        if "slow" in self._faults:
            await asyncio.sleep(_SLOW_SECONDS)
        if "stall" in self._faults:
            await asyncio.Event().wait()
        if "error-event" in self._faults:
            await response.write(_event("error", "the model stopped in mid-answer"))
        if "cut-stream" in self._faults and incoming.transport:
            incoming.transport.close()
        else:
            cost = round(sum(len(data) for _, data in events) * _USD_PER_CHARACTER, 6)
            await response.write_eof(_event("context_append", _json(usage={"cost": cost})))
        return response


def _opening(class_name: str, cards: int, history: Sequence[str]) -> str:
    """Return the text that comes before the cards. A real pipeline would call a model."""
    if class_name == "summarize_meeting":
        if not history:
            return "I have no notes from that meeting. Paste them here and ask again."
        return "From your notes:\n" + "\n".join(f"- {shorten(note, 100)}" for note in history[-5:])
    if not cards:
        return "I found nobody who fits."
    if class_name == "plan_outcome":
        return "Name the result you want and a date for it. These people can help you work back from there:\n"
    return f"I found {count(cards, 'contact')}.\nBest fit first:\n"


def _json(**fields: object) -> str:
    return json.dumps(fields, ensure_ascii=False)


def _event(name: str, data: str) -> bytes:
    lines = "".join(f"data: {line}\n" for line in re.split(r"\r\n|\r|\n", data))
    return f"event: {name}\n{lines}\n".encode()


def _error_response(status: int, message: str) -> web.Response:
    headers = {"Retry-After": "1"} if status == 429 else None
    return web.json_response({"error": {"code": status, "message": message}}, status=status, headers=headers)
