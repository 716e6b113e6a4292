"""JSON calls to Zep, with bounded retries and errors that never hold the key."""

from __future__ import annotations

import asyncio
import json
import re
import time
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote

import aiohttp
from yarl import URL

from dryrig.core.errors import InvalidInput
from dryrig.core.redaction import MIN_SECRET_LENGTH
from dryrig.core.text import printable, shorten
from dryrig.http.retry import asked_pause
from dryrig.pipelines.memory.base import MemoryServiceError

MAX_REPLY_BYTES = 16 * 2**20

_FIRST_PAUSE_SECONDS = 0.2
_TRIES_AFTER_A_FAULT = 3

Reply = dict[str, Any]


class Transport:
    def __init__(
        self,
        session: aiohttp.ClientSession,
        *,
        api: str,
        url: str,
        key: str,
        request_seconds: float,
        retry_seconds: float,
    ) -> None:
        self._session = session
        self._base = _base_url(url, api)
        self._key = key.strip()
        if not (self._key.isascii() and self._key.isprintable()):
            raise InvalidInput("the memory key holds a character that cannot go in an HTTP header")
        self._timeout = aiohttp.ClientTimeout(total=request_seconds)
        self._retry_seconds = retry_seconds
        self._resume_at = 0.0

    async def call(
        self,
        method: str,
        *path: str,
        body: Reply | None = None,
        query: Mapping[str, str | int] | None = None,
        headers: Mapping[str, str] | None = None,
        only_reads: bool = False,
    ) -> Reply:
        """A 429 pauses every call. After any other fault, only a call that is safe to repeat is repeated."""
        url = URL("/".join([self._base, *map(_segment, path)]), encoded=True).with_query(query)
        sent = {**(headers or {}), **({"Authorization": f"Api-Key {self._key}"} if self._key else {})}
        label = f"{method} {shorten(url.raw_path)}"
        tries_left = _TRIES_AFTER_A_FAULT if only_reads or method != "POST" else 1
        give_up_at, pause = time.monotonic() + self._retry_seconds, _FIRST_PAUSE_SECONDS
        while True:
            await asyncio.sleep(max(self._resume_at - time.monotonic(), 0))
            try:
                status, reply_headers, content = await self._exchange(method, url, body, sent)
            except TimeoutError:
                raise self._error(f"Zep did not answer {label} within {self._timeout.total:g} s") from None
            except aiohttp.ClientError as error:
                # The text of a response error quotes the request, key included.
                cause = error.message if isinstance(error, aiohttp.ClientResponseError) else str(error)
                failure = self._error(f"could not reach Zep for {label}: {cause or type(error).__name__}")
            else:
                if 200 <= status < 300:
                    return self._reply(content, label, status)
                failure = self._error(f"Zep answered {label} with {status}: {self._complaint(content)}", status)
                if status == 429:
                    resume_at = time.monotonic() + max(asked_pause(reply_headers) or 0, pause)
                    if resume_at > give_up_at:
                        raise self._error(f"{failure} (dryrig retries for {self._retry_seconds:g} s at most)", status)
                    self._resume_at, pause = max(self._resume_at, resume_at), min(pause * 2, 5)
                    continue
                if status < 500 or status == 501:
                    raise failure
            tries_left -= 1
            if not tries_left:
                raise failure
            await asyncio.sleep(_FIRST_PAUSE_SECONDS)

    def quotable(self, text: str) -> str:
        """Text from the server, made fit for an error message."""
        return printable(shorten(self._masked(text), 400))

    async def _exchange(
        self, method: str, url: URL, body: Reply | None, headers: Mapping[str, str]
    ) -> tuple[int, Mapping[str, str], bytes]:
        request = self._session.request(
            method,
            url,
            json=body,
            headers=headers,
            timeout=self._timeout,
            allow_redirects=False,
            raise_for_status=False,
        )
        async with request as response:
            content = bytearray()
            async for chunk in response.content.iter_any():
                content += chunk
                if len(content) > MAX_REPLY_BYTES:
                    raise self._error(f"Zep's reply is over {MAX_REPLY_BYTES // 2**20} MiB", response.status)
            return response.status, response.headers, bytes(content)

    def _reply(self, content: bytes, label: str, status: int) -> Reply:
        try:
            reply = json.loads(content) if content.strip() else {}
        except (ValueError, RecursionError):
            # A web page here means a wrong URL, whereas a bare "OK" is a fair answer to a write.
            if content.lstrip().startswith((b"<", b"{", b"[")):
                raise self._error(f"Zep's reply to {label} is not JSON: {self._complaint(content)}", status) from None
            return {}
        return reply if isinstance(reply, dict) else {}

    def _complaint(self, content: bytes) -> str:
        text = content.decode(errors="replace")
        try:
            return self.quotable(message_in(json.loads(text)) or text)
        except (ValueError, RecursionError):
            return self.quotable(text) or "no details"

    def _error(self, message: str, status: int | None = None) -> MemoryServiceError:
        return MemoryServiceError(self._masked(message), status)

    def _masked(self, text: str) -> str:
        # A dummy key such as "x" is masked only as a whole word, or it would blot out the message.
        edge = r"\b" if len(self._key) < MIN_SECRET_LENGTH else ""
        return re.sub(edge + re.escape(self._key) + edge, "***", text) if self._key else text


def message_in(reply: object) -> str:
    """The words of an error, which v2 and v4 nest differently."""
    if isinstance(reply, dict):
        return message_in(reply.get("message") or reply.get("error") or reply.get("code"))
    return reply if isinstance(reply, str) else ""


def check_id(name: str) -> str:
    """Dots cannot be escaped reliably, and would turn a delete on to the parent path."""
    if name in ("", ".", ".."):
        raise InvalidInput(f"{name!r} cannot be the id of a Zep user or thread")
    return name


def _segment(name: str) -> str:
    return quote(check_id(name), safe="", errors="surrogatepass")


def _base_url(text: str, api: str) -> str:
    try:
        url = URL(text.strip())
    except ValueError:
        url = URL()
    if url.scheme not in ("http", "https") or not url.host or url.user or url.password or url.query or url.fragment:
        raise InvalidInput("the memory url must be like https://api.getzep.com, with no password or query")
    base = str(url).rstrip("/")
    ending = re.search(r"/api(?:/(v\d+))?$", url.raw_path.rstrip("/"))
    if ending and ending[1] not in (None, api):
        raise InvalidInput(f'the memory url ends in {ending[0]}, but api is "{api}"')
    return f"{base.removesuffix(ending[0]) if ending else base}/api/{api}"
