"""`POST /query` and `POST /capture`. Their requests and responses are a public contract."""

from __future__ import annotations

import asyncio
import secrets
from typing import Any

import msgspec
from aiohttp import web

from dryrig.core.errors import InvalidInput
from dryrig.files.documents import parse_json
from dryrig.files.validation import convert
from dryrig.web.capture import CapturedAnswer, Capturer

MAX_BODY_BYTES = 256 * 2**10
MAX_KEPT_ANSWERS = 32
MAX_CONCURRENT_QUERIES = 4


class _QueryBody(msgspec.Struct, forbid_unknown_fields=True):
    query: str | None = None
    input: dict[str, Any] | None = None
    # An earlier answer to use instead of a query.
    answer_id: str | None = None
    # Defaults to the last value sent for that answer.
    no_cards: bool | None = None


class _CaptureBody(_QueryBody):
    id: str | None = None


class CaptureApi:
    """The two handlers. Answers are kept on the server, so that a client cannot alter the answer that it captures."""

    def __init__(self, capturer: Capturer) -> None:
        self._capturer = capturer
        self._kept: dict[str, tuple[CapturedAnswer, bool]] = {}
        self._calls = asyncio.Semaphore(MAX_CONCURRENT_QUERIES)

    async def query(self, request: web.Request) -> web.Response:
        """Propose a fixture for a new or a kept answer."""
        body: _QueryBody = await _parse_body(request, _QueryBody)
        answer, no_cards = await self._answer(body)
        draft = self._capturer.draft(answer, no_cards=no_cards)
        answer_id = body.answer_id or secrets.token_urlsafe(12)
        self._kept[answer_id] = (answer, no_cards)
        while len(self._kept) > MAX_KEPT_ANSWERS:
            del self._kept[next(iter(self._kept))]
        return web.json_response(body=msgspec.json.encode({"answer_id": answer_id, **draft.document}))

    async def capture(self, request: web.Request) -> web.Response:
        """Save a fixture for a new or a kept answer."""
        body: _CaptureBody = await _parse_body(request, _CaptureBody)
        if body.id is not None:
            await asyncio.to_thread(self._capturer.check_id, body.id)
        answer, no_cards = await self._answer(body)
        draft = self._capturer.draft(answer, name=body.id, no_cards=no_cards)
        file = self._capturer.save(draft.document["fixture"])
        # A second fixture from this answer would share the first one's thread, and so become its next turn.
        self._kept.pop(body.answer_id or "", None)
        return web.json_response(body=msgspec.json.encode({"file": file, **draft.document}), status=201)

    async def _answer(self, body: _QueryBody) -> tuple[CapturedAnswer, bool]:
        """Return the answer, and whether it is expected to have no cards."""
        if body.answer_id is None:
            return await self._send(body), bool(body.no_cards)
        if (body.query, body.input) != (None, None):
            raise InvalidInput("`answer_id` cannot be used with `query` or `input`")
        if body.answer_id not in self._kept:
            raise web.HTTPGone(text="this answer is already captured, or no longer kept; send the query again")
        answer, no_cards = self._kept[body.answer_id]
        return answer, no_cards if body.no_cards is None else body.no_cards

    async def _send(self, body: _QueryBody) -> CapturedAnswer:
        fields = body.input or {}
        if body.query is not None and "query" in fields:
            raise InvalidInput("the query is given twice: as `query`, and in `input`")
        if self._calls.locked():
            raise web.HTTPTooManyRequests(text=f"{MAX_CONCURRENT_QUERIES} queries are in progress; try again later")
        async with self._calls:
            return await self._capturer.send(fields if body.query is None else {"query": body.query, **fields})


async def _parse_body(request: web.Request, kind: type[_QueryBody]) -> Any:
    try:
        text = (await request.read()).decode()
    except (UnicodeDecodeError, web.RequestPayloadError):
        raise InvalidInput("the body is not JSON in UTF-8") from None
    return convert(parse_json(text, "the body", forgiving=False).data, kind)
