"""The client that calls a pipeline. It retries only a 429, since any other request may have been served."""

from __future__ import annotations

import asyncio
from contextlib import AbstractAsyncContextManager
from typing import Any, Protocol

from dryrig.core.errors import RunError
from dryrig.core.text import count, shorten
from dryrig.core.trace import Trace
from dryrig.http.retry import STOPPING_STATUSES, RetryPolicy
from dryrig.pipelines.connections import HttpSender
from dryrig.pipelines.responses.answer import Answer
from dryrig.pipelines.responses.reader import read_answer
from dryrig.pipelines.responses.to_trace import ReceivedResponse, build_trace
from dryrig.pipelines.settings import Pipeline
from dryrig.pipelines.throttle import Throttle

_RETRY_POLICY = RetryPolicy(statuses=(429,))
# A larger body is parsed on a thread, so that the time does not count as other calls' latency.
_MAX_INLINE_BYTES = 256 * 1024


class CallNotServed(RunError):
    """Raised when a call was rejected or could not be made. A resumed run sends it again."""


class ClientStopped(Exception):
    """Raised instead of sending a call once the run has been stopped."""


class Sender(Protocol):
    """Something that delivers single requests to a pipeline."""

    def slot(self) -> AbstractAsyncContextManager[None]:
        """Wait until a request could start at once, and hold that place for the block."""

    async def send(self, pipeline: Pipeline, body: Any) -> ReceivedResponse: ...


class PipelineClient:
    """Makes the calls of one run, under a shared throttle. Enter `http` before the first call."""

    def __init__(self, pipeline: Pipeline, sender: Sender | None = None) -> None:
        self.pipeline = pipeline
        self.http = HttpSender(pipeline)
        self.redactor = self.http.redactor
        # Why no further call is made.
        self.stopped: str | None = None
        self._sender = sender or self.http
        self._settings = pipeline.settings
        self._throttle = Throttle()
        self._max_retries = self._settings.retries

    def stop_on(self, status: int | None, service: str) -> bool:
        """Stop the run if `status` means that no later call would be served either, and return whether it does."""
        if status not in STOPPING_STATUSES:
            return False
        self.stopped = self.stopped or f"the run was stopped: {service} answered {status} ({STOPPING_STATUSES[status]})"
        return True

    async def call(self, addressed: Pipeline, body: Any, notes: list[str]) -> Trace:
        """Send `body` to `addressed`, which is the pipeline with this request's own URL and headers.

        Raises RunError, with the partial trace, unless the whole answer arrived and reports no error.
        """
        waited, retries, max_wait = 0.0, 0, self._settings.max_retry_wait
        async with self._sender.slot():
            while True:
                raw, answer, delay = await self._send_throttled(addressed, body, retries)
                waited += delay or 0.0
                if raw.status != 429 or retries >= self._max_retries or waited > max_wait:
                    break
                retries += 1
        if raw.status != 429:
            self._max_retries = self._settings.retries
            if retries:
                notes = [*notes, f"sent again after a 429, {count(retries, 'time')}; the wait is not in the latency"]
        elif waited > max_wait and retries < self._max_retries:
            raw.fault = f"a wait of {waited:g} s is over max_retry_wait, {max_wait:g} s"
        else:
            # Until a call gets through again, the others need not each wait through every retry.
            self._max_retries = min(self._max_retries, 1)
            raw.fault = f"still rate limited after {count(retries + 1, 'attempt')}"
        trace = build_trace(self.pipeline, body, raw, answer, notes)
        if problem := self._find_problem(raw, answer):
            self.http.watch_connections()
            stops = self.stop_on(answer.error_status or raw.status, "the pipeline")
            error_type = CallNotServed if stops or not raw.may_have_cost else RunError
            raise error_type(self.redactor.text(problem), trace)
        return trace

    async def _send_throttled(
        self, addressed: Pipeline, body: Any, retries: int
    ) -> tuple[ReceivedResponse, Answer, float | None]:
        """Send one request. The third result is the delay that a rate limit asks for."""
        await asyncio.sleep(0)
        await self._throttle.enter(is_retry=retries > 0)
        delay = None
        try:
            if self.stopped:
                raise ClientStopped
            raw = await self._sender.send(addressed, body)
            # Let every call that has ended stop its clock before any answer is parsed.
            await asyncio.sleep(0)
            answer = await asyncio.to_thread(self._parse, raw) if raw.size > _MAX_INLINE_BYTES else self._parse(raw)
            delay = _RETRY_POLICY.delay(answer.error_status or raw.status, raw.headers, retries)
            return raw, answer, delay
        finally:
            # A delay that will not be waited out pauses no other call either.
            self._throttle.leave(0.0 if delay and delay > self._settings.max_retry_wait else delay)

    def _parse(self, raw: ReceivedResponse) -> Answer:
        if raw.status is None or raw.status >= 300:
            return Answer()
        return read_answer(
            raw.chunks,
            headers=raw.headers,
            dialect=self._settings.dialect,
            metadata=self._settings.metadata,
            remaps=self.pipeline.remaps,
        )

    def _find_problem(self, raw: ReceivedResponse, answer: Answer) -> str | None:
        status = raw.status
        if status is None or status < 300:
            return raw.fault or answer.error
        if status < 400:
            return f"HTTP {status}: redirects are not followed, as one would send the request and its headers on"
        text = self.redactor.text(b"".join(chunk for _, chunk in raw.chunks).decode(errors="replace"))
        return "; ".join(filter(None, (f"HTTP {status}: {shorten(text, 300) or 'no body'}", raw.fault)))
