"""The HTTP connections to a pipeline, and single timed requests over them."""

from __future__ import annotations

import asyncio
import contextlib
import json
import math
import time
import weakref
from collections import Counter
from contextvars import ContextVar
from typing import Any

import aiohttp
import msgspec
from aiohttp.connector import Connection
from yarl import URL

from dryrig.core.errors import InvalidInput
from dryrig.core.secrets.redactor import Redactor
from dryrig.core.text import count, shorten
from dryrig.pipelines.placeholders import as_text
from dryrig.pipelines.responses.to_trace import ReceivedResponse
from dryrig.pipelines.settings import Pipeline

# When the current task's request got its connection. Until then nothing was sent, and no latency counts.
_connected_at: ContextVar[float | None] = ContextVar("connected_at", default=None)

# Shorter than the time after which any common server drops an idle connection.
_IDLE_SECONDS = 1.0
_WATCH_SECONDS = 0.05
_RESOLUTION_MS = 0.001
_CONNECTIONS_TO_WATCH = 4
_MAX_ERROR_BYTES = 64 * 1024


class _WatchingConnector(aiohttp.TCPConnector):
    """A connector that detects servers which close the connection after a response without announcing it.

    A request sent just then fails, and cannot be told from one that was served, so it cannot be retried. The first few
    reused connections are therefore watched for a moment, and none is reused once a server has closed one.
    """

    def __init__(self) -> None:
        super().__init__(limit=0, keepalive_timeout=_IDLE_SECONDS)
        self.times_watched: Counter[Any] = Counter()
        self._used: weakref.WeakSet[Any] = weakref.WeakSet()
        self._closing_servers: set[Any] = set()

    async def connect(self, req: aiohttp.ClientRequest, *args: Any, **options: Any) -> Connection:
        while True:
            connection = await super().connect(req, *args, **options)
            try:
                usable = connection.protocol not in self._used or await self._stays_open(connection, req.connection_key)
            except BaseException:
                connection.close()
                raise
            if usable:
                self._used.add(connection.protocol)
                _connected_at.set(time.perf_counter())
                return connection
            connection.close()

    async def _stays_open(self, connection: Connection, server: Any) -> bool:
        if server not in self._closing_servers and self.times_watched[server] < _CONNECTIONS_TO_WATCH:
            await asyncio.sleep(_WATCH_SECONDS)
            if connection.closed:
                self._closing_servers.add(server)
            self.times_watched[server] += 1
        return server not in self._closing_servers


class HttpSender:
    """Sends requests from this process, with no throttle and no retry. Use it in an `async with` block."""

    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline
        self._url_and_headers = _url_and_headers(pipeline)
        self.redactor = Redactor(pipeline.secrets, pipeline.credentials)

    async def __aenter__(self) -> HttpSender:
        self._connector = _WatchingConnector()
        self.session = aiohttp.ClientSession(
            connector=self._connector,
            # No cookies may pass between trials.
            cookie_jar=aiohttp.DummyCookieJar(),
            # Without the threshold, aiohttp rounds a long timeout up to a whole second.
            timeout=aiohttp.ClientTimeout(total=self._pipeline.settings.timeout, ceil_threshold=math.inf),
        )
        # aiohttp would repeat a GET or a PUT whose connection drops, and has no public switch for that.
        self.session._retry_connection = False
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.session.close()

    def slot(self) -> contextlib.nullcontext[None]:
        return contextlib.nullcontext()

    def watch_connections(self) -> None:
        """Watch the next reused connections again, since a server is most likely to close one after an error."""
        self._connector.times_watched.clear()

    async def send(self, pipeline: Pipeline, body: Any) -> ReceivedResponse:
        """Send one request to `pipeline`, which has this request's own URL and headers, and record the response."""
        settings, raw = pipeline.settings, ReceivedResponse()
        url, headers = self._url_and_headers if pipeline is self._pipeline else _url_and_headers(pipeline)
        data = None
        if settings.method == "GET":
            url = url.update_query({key: as_text(value) for key, value in body.items()})
        else:
            data = _encode_body(body)
        _connected_at.set(None)
        try:
            request = self.session.request(settings.method, url, data=data, headers=headers, allow_redirects=False)
            async with request as response:
                raw.status = response.status
                raw.headers = {name.lower(): value for name, value in response.headers.items()}
                await self._read_body(response, raw)
        except TimeoutError:
            action = "send its whole answer" if _connected_at.get() else "accept the connection"
            raw.fault = f"timeout: {self._pipeline.host} did not {action} within {settings.timeout:g} s"
            # The timeout also covers connecting, which the latency leaves out. The call is late all the same.
            raw.elapsed_ms = settings.timeout * 1000 + _RESOLUTION_MS
        except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError) as error:
            raw.fault = self._describe(error, raw)
        if started := _connected_at.get():
            raw.sent = True
            raw.elapsed_ms = max(raw.elapsed_ms, round((time.perf_counter() - started) * 1000, 3))
        return raw

    async def _read_body(self, response: aiohttp.ClientResponse, raw: ReceivedResponse) -> None:
        started = _connected_at.get() or 0.0
        limit = self._pipeline.settings.max_response_bytes if response.status < 300 else _MAX_ERROR_BYTES
        while raw.size <= limit and (chunk := await response.content.readany()):
            raw.size += len(chunk)
            raw.chunks.append((round((time.perf_counter() - started) * 1000, 3), chunk))
        if raw.size > limit and response.status < 300:
            raw.chunks.clear()
            raw.fault = f"the response is larger than max_response_bytes, {limit:,}"

    def _describe(self, error: Exception, raw: ReceivedResponse) -> str:
        # The full text of a response error quotes the request, with its URL and headers.
        detail = getattr(error, "os_error", None) or getattr(error, "message", None) or error
        cause = shorten(self.redactor.text(str(detail))) or type(error).__name__
        if not _connected_at.get():
            return f"could not connect to {self._pipeline.host}: {cause}"
        if raw.status is None:
            return f"no valid response came ({cause}); the request may have been served, so it is not sent again"
        return f"the stream was cut after {count(raw.size, 'byte')} ({cause})"


def _url_and_headers(pipeline: Pipeline) -> tuple[URL, dict[str, str]]:
    try:
        url = URL(pipeline.url)
    except ValueError:
        raise InvalidInput("the pipeline's URL is not valid") from None
    defaults = {"User-Agent": "dryrig"}
    if pipeline.settings.method != "GET":
        defaults["Content-Type"] = "application/json"
    configured = {name.lower() for name in pipeline.settings.headers}
    headers = {name: value for name, value in defaults.items() if name.lower() not in configured}
    return url, headers | pipeline.settings.headers


def _encode_body(body: Any) -> bytes:
    try:
        return msgspec.json.encode(body)
    except UnicodeEncodeError:
        # Half of a surrogate pair can be sent only as an escape.
        return json.dumps(body).encode()
