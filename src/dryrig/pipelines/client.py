"""Calling the pipeline. Only a 429 is ever sent again: any other request may have been served."""

from __future__ import annotations

import asyncio
import json
import math
import time
from contextlib import AbstractAsyncContextManager
from typing import Any, Protocol

import aiohttp
import msgspec
from yarl import URL

from dryrig.core.errors import InvalidInput, RunError
from dryrig.core.redaction import Redactor
from dryrig.core.text import count, shorten
from dryrig.core.trace import Trace
from dryrig.http.retry import STOPPING_STATUSES, pause_after
from dryrig.pipelines.answer import Answer
from dryrig.pipelines.connections import CarefulConnector, connected_at, open_session
from dryrig.pipelines.dialects import read_answer
from dryrig.pipelines.placeholders import as_text
from dryrig.pipelines.response_trace import Reception, trace_of
from dryrig.pipelines.settings import Pipeline
from dryrig.pipelines.throttle import Throttle

_COMPLAINT_BYTES = 64 * 1024
# A larger body is read on a thread, so that the time this takes does not count as other calls' latency.
_INLINE_BYTES = 256 * 1024
_NO_ANSWER = Answer(dialect="")


class Refused(RunError):
    """The call was not served, or could not be made, so a resumed run sends it."""


class Stopped(Exception):
    """The run was stopped before this call was sent."""


class Courier(Protocol):
    """Makes the requests somewhere else."""

    def slot(self) -> AbstractAsyncContextManager[None]:
        """Waits until a request would start at once."""

    async def send(self, pipeline: Pipeline, body: Any) -> Reception: ...


class Client:
    def __init__(self, pipeline: Pipeline, courier: Courier | None = None) -> None:
        self.pipeline, self._settings, self._courier = pipeline, pipeline.settings, courier
        self.redactor = Redactor(pipeline.secrets, pipeline.credentials)
        # Why no further call is made.
        self.stopped: str | None = None
        self._url, self._headers = _url_of(pipeline), _headers_of(pipeline)
        self._throttle, self._retries = Throttle(), self._settings.retries
        # aiohttp would round a long limit up to a whole second.
        self._timeout = aiohttp.ClientTimeout(total=self._settings.timeout, ceil_threshold=math.inf)
        self._connector = CarefulConnector()
        self.session = open_session(self._connector)

    def stop_on(self, status: int | None, service: str) -> bool:
        if status not in STOPPING_STATUSES:
            return False
        self.stopped = self.stopped or f"the run was stopped: {service} answered {status} ({STOPPING_STATUSES[status]})"
        return True

    async def call(self, addressed: Pipeline, body: Any, notes: list[str]) -> Trace:
        """Raises RunError, with the trace so far, unless the whole answer came and reports no error.

        `addressed` is the pipeline with this request's own URL and headers.
        """
        if not self._courier:
            return await self._call(addressed, body, notes)
        async with self._courier.slot():
            return await self._call(addressed, body, notes)

    async def _call(self, addressed: Pipeline, body: Any, notes: list[str]) -> Trace:
        waited, retries = 0.0, 0
        while True:
            await asyncio.sleep(0)
            await self._throttle.enter(is_retry=retries > 0)
            pause = None
            try:
                if self.stopped:
                    raise Stopped
                reception = await (self._courier.send(addressed, body) if self._courier else self.send(body, addressed))
                # Every call that has ended stops its clock before any answer is worked on.
                await asyncio.sleep(0)
                is_large = sum([len(chunk) for _, chunk in reception.chunks]) > _INLINE_BYTES
                answer = await asyncio.to_thread(self._read, reception) if is_large else self._read(reception)
                if 429 in (reception.status, answer.error_status):
                    wanted = pause_after(reception.headers, retries)
                    pause = wanted if wanted <= self._settings.max_retry_wait else 0.0
            finally:
                self._throttle.leave(pause)
            if reception.status != 429:
                self._retries = self._settings.retries
                break
            waited += wanted
            if retries >= self._retries:
                # Until a call gets through again, the others need not each sit through every retry.
                self._retries = min(self._retries, 1)
                reception.fault = f"the rate limit held through {count(retries + 1, 'attempt')}"
            elif waited > self._settings.max_retry_wait:
                reception.fault = f"a wait of {waited:g} s is over max_retry_wait, {self._settings.max_retry_wait:g} s"
            else:
                retries += 1
                continue
            break
        if retries and reception.status != 429:
            notes = [*notes, f"sent again after a 429, {count(retries, 'time')}; the wait is not in the latency"]
        trace = trace_of(self.pipeline, body, reception, answer, notes)
        if problem := self._problem(reception, answer):
            self._connector.watch_again()
            stops = self.stop_on(answer.error_status or reception.status, "the pipeline")
            raise (Refused if stops or not reception.may_have_cost else RunError)(self.redactor.text(problem), trace)
        return trace

    async def send(self, body: Any, addressed: Pipeline | None = None) -> Reception:
        """One request from this process, with no throttle and no retry."""
        settings, reception = self._settings, Reception()
        url, headers, data = self._url, self._headers, None
        if addressed and addressed is not self.pipeline:
            url, headers = _url_of(addressed), _headers_of(addressed)
        if settings.method == "GET":
            url = url.update_query({key: as_text(value) for key, value in body.items()})
        else:
            data = _encoded(body)
        connected_at.set(None)
        try:
            async with self.session.request(
                settings.method, url, data=data, headers=headers, allow_redirects=False, timeout=self._timeout
            ) as response:
                reception.status = response.status
                reception.headers = {name.lower(): value for name, value in response.headers.items()}
                await self._receive(response, reception)
        except TimeoutError:
            doing = "send its whole answer" if connected_at.get() else "take the connection"
            reception.fault = f"timeout: {self.pipeline.host} did not {doing} within {settings.timeout:g} s"
        except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError) as error:
            reception.fault = self._describe(error, reception)
        if started := connected_at.get():
            reception.sent, reception.elapsed_ms = True, round((time.perf_counter() - started) * 1000, 3)
        return reception

    async def _receive(self, response: aiohttp.ClientResponse, reception: Reception) -> None:
        started, size = connected_at.get() or 0.0, 0
        limit = self._settings.max_response_bytes if response.status < 300 else _COMPLAINT_BYTES
        while chunk := await response.content.readany():
            size += len(chunk)
            if size > limit and response.status < 300:
                reception.chunks.clear()
                reception.fault = f"the response is larger than max_response_bytes, {limit:,}"
                return
            reception.chunks.append((round((time.perf_counter() - started) * 1000, 3), chunk))
            if size > limit:
                return

    def _read(self, reception: Reception) -> Answer:
        if reception.status is None or reception.status >= 300:
            return _NO_ANSWER
        return read_answer(
            reception.chunks,
            headers=reception.headers,
            dialect=self._settings.dialect,
            metadata=self._settings.metadata,
            remaps=self.pipeline.remaps,
        )

    def _describe(self, error: Exception, reception: Reception) -> str:
        # The text of a response error quotes the request, with its URL and headers.
        said = getattr(error, "os_error", None) or getattr(error, "message", None) or error
        cause = shorten(self.redactor.text(str(said))) or type(error).__name__
        if not connected_at.get():
            return f"could not connect to {self.pipeline.host}: {cause}"
        if reception.status is None:
            return f"no valid response came ({cause}); the request may have been served, so it is not sent again"
        size = sum(len(chunk) for _, chunk in reception.chunks)
        return f"the stream was cut after {count(size, 'byte')} ({cause})"

    def _problem(self, reception: Reception, answer: Answer) -> str | None:
        if reception.status is None or reception.status < 300:
            return reception.fault or answer.error
        if reception.status < 400:
            return (
                f"HTTP {reception.status}: redirects are not followed, as one would send the request and its headers on"
            )
        text = self.redactor.text(b"".join(chunk for _, chunk in reception.chunks).decode(errors="replace"))
        return "; ".join(filter(None, (f"HTTP {reception.status}: {shorten(text, 300) or 'no body'}", reception.fault)))


def _url_of(pipeline: Pipeline) -> URL:
    try:
        return URL(pipeline.url)
    except ValueError:
        raise InvalidInput("the pipeline's URL is not valid") from None


def _headers_of(pipeline: Pipeline) -> dict[str, str]:
    defaults = {"User-Agent": "dryrig"}
    if pipeline.settings.method != "GET":
        defaults["Content-Type"] = "application/json"
    given = {name.lower() for name in pipeline.settings.headers}
    return {name: value for name, value in defaults.items() if name.lower() not in given} | pipeline.settings.headers


def _encoded(body: Any) -> bytes:
    try:
        return msgspec.json.encode(body)
    except UnicodeEncodeError:
        # Half of a surrogate pair can travel only as an escape.
        return json.dumps(body).encode()
