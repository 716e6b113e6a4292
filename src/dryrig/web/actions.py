"""`POST /query` and `POST /capture`. Their bodies and answers are a public contract."""

from __future__ import annotations

import asyncio
import secrets
from typing import Any

import msgspec
from aiohttp import web

from dryrig.core.errors import InvalidInput
from dryrig.files.documents import display_path, parse_json
from dryrig.files.validation import convert
from dryrig.web.access import Refusal
from dryrig.web.capture import Answer, Capturer

LARGEST_BODY = 256 * 2**10
MOST_KEPT, MOST_AT_ONCE = 32, 4


class _Query(msgspec.Struct, forbid_unknown_fields=True):
    query: str | None = None
    input: dict[str, Any] | None = None
    # In place of a query: an answer that was given before.
    answer_id: str | None = None
    # Unset, it is as it last was for that answer.
    no_cards: bool | None = None


class _Capture(_Query):
    id: str | None = None


class Actions:
    """Answers are kept here, so that what is captured is what was seen, and not what a client says that it was."""

    def __init__(self, capturer: Capturer | str) -> None:
        """`capturer` is text where there is none, and then says why."""
        self._capturer = capturer
        self._kept: dict[str, tuple[Answer, bool]] = {}
        self._calls = asyncio.Semaphore(MOST_AT_ONCE)

    @property
    def capturer(self) -> Capturer:
        if isinstance(self._capturer, str):
            raise Refusal(503, self._capturer)
        return self._capturer

    async def query(self, request: web.Request) -> web.Response:
        asked: _Query = await _body(request, _Query)
        answer, no_cards = await self._answer(asked)
        draft = self.capturer.draft(answer, no_cards=no_cards)
        answer_id = asked.answer_id or secrets.token_urlsafe(12)
        self._kept[answer_id] = (answer, no_cards)
        while len(self._kept) > MOST_KEPT:
            del self._kept[next(iter(self._kept))]
        return _json(200, {"answer_id": answer_id, **draft.as_document()})

    async def capture(self, request: web.Request) -> web.Response:
        asked: _Capture = await _body(request, _Capture)
        if asked.id is not None:
            await asyncio.to_thread(self.capturer.check_name, asked.id)
        answer, no_cards = await self._answer(asked)
        draft = self.capturer.draft(answer, name=asked.id, no_cards=no_cards)
        file = self.capturer.save(draft)
        # A second fixture of it would share the first one's thread, and so become its next turn.
        self._kept.pop(asked.answer_id or "", None)
        return _json(201, {"file": display_path(file), **draft.as_document()})

    async def _answer(self, asked: _Query) -> tuple[Answer, bool]:
        """The answer, and whether no cards are expected of it."""
        if asked.answer_id is None:
            return await self._ask(asked), bool(asked.no_cards)
        if (asked.query, asked.input) != (None, None):
            raise InvalidInput("give `answer_id`, or else `query` or `input`, but not both")
        if asked.answer_id not in self._kept:
            raise Refusal(410, "this answer is already captured, or no longer kept; send the query again")
        answer, no_cards = self._kept[asked.answer_id]
        return answer, no_cards if asked.no_cards is None else asked.no_cards

    async def _ask(self, asked: _Query) -> Answer:
        given = asked.input or {}
        if asked.query is not None and "query" in given:
            raise InvalidInput("the query is given twice: as `query`, and in `input`")
        if self._calls.locked():
            raise Refusal(429, f"{MOST_AT_ONCE} queries are under way; try again when one has ended")
        async with self._calls:
            return await self.capturer.ask(given if asked.query is None else {"query": asked.query, **given})


async def _body(request: web.Request, kind: type[_Query]) -> Any:
    try:
        text = (await request.read()).decode()
    except web.HTTPRequestEntityTooLarge:
        raise Refusal(413, f"the body is larger than {LARGEST_BODY:,} bytes") from None
    except (UnicodeDecodeError, web.RequestPayloadError):
        raise InvalidInput("the body is not JSON in UTF-8") from None
    return convert(parse_json(text, "the body", forgiving=False).data, kind)


def _json(status: int, document: dict[str, Any]) -> web.Response:
    body = msgspec.json.encode({"format": 1, **document})
    return web.Response(status=status, body=body, content_type="application/json")
