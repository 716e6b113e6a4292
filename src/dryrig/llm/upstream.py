"""`Upstream`: sends requests to a real model, and charges them."""

from __future__ import annotations

import http.client
import json
import ssl
import threading
import time
import urllib.error
import urllib.request
from collections.abc import Callable, Mapping

from dryrig.core.errors import RunError
from dryrig.core.secrets.redactor import MIN_SECRET_LENGTH, Redactor, secrets_in
from dryrig.core.text import count, shorten
from dryrig.http.client import CA_VARIABLE, IncompleteResponse, Response, ResponseTooLarge, send
from dryrig.http.retry import RetryPolicy, why_stop
from dryrig.http.sse import parse_sse
from dryrig.llm.costs import CostMeter
from dryrig.llm.destination import Destination
from dryrig.llm.remote import ModelAnswer, ModelRefused, Price, RemoteModel
from dryrig.llm.wires.base import SHAPE_ERRORS

MAX_ANSWER_BYTES = 32 * 2**20
_MAX_ERROR_BYTES = 65_536
_OVERLOADED = 529
# The events that a stream may send before any of the answer.
_OPENING_EVENTS = ("ping", "message_start", "response.created", "response.in_progress")


class Upstream:
    """A real model's endpoint, for one run or one grade. `read_answer` parses the body of a successful response."""

    def __init__(
        self,
        model: RemoteModel,
        destination: Destination,
        meter: CostMeter,
        read_answer: Callable[[bytes], ModelAnswer],
        timeout: float,
    ) -> None:
        self.redactor = Redactor(secrets_in(destination.headers), model.secrets)
        # The seconds spent waiting out rate limits.
        self.waited = 0.0
        self.abandoned = threading.Event()
        self._model, self._destination, self._meter = model, destination, meter
        self._read_answer, self._timeout = read_answer, timeout

    def ask(
        self, body: bytes, headers: Mapping[str, str], model_name: str, price: Price | None
    ) -> tuple[Response, ModelAnswer | None]:
        """Return the response, with keys masked, and its answer. There is no answer if the status is 4xx.

        Raises:
            ModelRefused: If the request was not served, and sending it in another form would not help.
            RunError: If it may have been served, but no complete answer arrived.
        """
        self._meter.start()
        try:
            response = self._post(self._destination.url_for(model_name), body, headers)
            if response.status >= 500:
                raise RunError(self.describe_error(response))
            answer = self._read(response.body) if response.status < 400 else None
        except ModelRefused:
            self._meter.refund()
            raise
        except RunError:
            self._meter.settle(model_name, price, len(body), None)
            raise
        if answer:
            self._meter.settle(model_name, price, len(body), answer)
        else:
            self._meter.refund()
        return response, answer

    def describe_error(self, response: Response) -> str:
        """Return the message for an error response, with keys masked."""
        host, withheld = self._destination.host, self._destination.withheld
        body = self.redactor.text(response.body[:_MAX_ERROR_BYTES].decode(errors="replace"))
        message = f"the model at {host} answered HTTP {response.status}: {shorten(body, 300) or 'no body'}"
        return f"{message}; {withheld}" if withheld and response.status in (401, 403) else message

    def _post(self, url: str, body: bytes, headers: Mapping[str, str]) -> Response:
        """Send the request. Only a 429 or an overload is retried, since anything else may have been charged."""
        model = self._model
        started_at = time.monotonic()
        total_delay = 0.0
        retries = 0
        while True:
            while model.pause_left and not self.abandoned.wait(model.pause_left):
                pass
            if model.stopped or self.abandoned.is_set():
                raise ModelRefused(model.stopped or "the run ended before the model was asked")
            model.check_budget()
            waited = time.monotonic() - started_at
            response = self._send(url, body, headers)
            status, error = response.status, _error_text(response)
            if reason := why_stop(status, error):
                stopped = f"the run was stopped: the model's endpoint answered {status} ({reason})"
                model.stopped = model.stopped or stopped
                raise ModelRefused(self.describe_error(response))
            if 300 <= status < 400:
                host = self._destination.host
                raise ModelRefused(f"{host} answered HTTP {status}; redirects are not followed with a key")
            if "overloaded_error" in error:
                status = _OVERLOADED
            delay = RetryPolicy().delay(status, response.headers, retries)
            if delay is None:
                self.waited += waited
                return Response(response.status, response.headers, self._without_keys(response.body))
            total_delay += delay
            retries += 1
            if retries > model.retries:
                raise ModelRefused(f"{self.describe_error(response)}; gave up after {count(retries, 'attempt')}")
            if total_delay > model.max_retry_wait:
                limit = f"a wait of {total_delay:g} s is over max_retry_wait, {model.max_retry_wait:g} s"
                raise ModelRefused(f"{self.describe_error(response)}; {limit}")
            model.pause(delay)

    def _send(self, url: str, body: bytes, headers: Mapping[str, str]) -> Response:
        host, timeout = self._destination.host, self._timeout
        headers = {"content-type": "application/json", "user-agent": "dryrig", **headers, **self._destination.headers}
        try:
            request = urllib.request.Request(url, body, dict(headers))
            return send(request, timeout=timeout, max_bytes=MAX_ANSWER_BYTES, abandoned=self.abandoned)
        except ResponseTooLarge:
            raise RunError(f"the model's answer is larger than the limit of {MAX_ANSWER_BYTES // 2**20} MiB") from None
        except urllib.error.URLError as error:
            is_untrusted = isinstance(error.reason, ssl.SSLCertVerificationError)
            remedy = f"; to trust a private CA, set {CA_VARIABLE} to a readable PEM file" if is_untrusted else ""
            raise ModelRefused(f"could not reach the model at {host}: {error.reason}{remedy}") from None
        except TimeoutError:
            problem = f"the model at {host} did not send its whole answer within {timeout:g} s"
            raise RunError(f"timeout: {problem}") from None
        except IncompleteResponse as error:
            raise RunError(f"the model's answer was cut after {count(error.received, 'byte')}") from None
        except (http.client.HTTPException, OSError, ValueError) as error:
            raise RunError(f"the model's answer was cut after 0 bytes ({type(error).__name__})") from None

    def _without_keys(self, body: bytes) -> bytes:
        """Mask any key that the endpoint echoes, since a response may go into the sandbox."""
        for secret in (*self._model.secrets, *secrets_in(self._destination.headers)):
            if len(secret) >= MIN_SECRET_LENGTH:
                body = body.replace(secret.encode(), b"*" * len(secret))
        return body

    def _read(self, body: bytes) -> ModelAnswer:
        try:
            return self._read_answer(body)
        except ValueError as error:
            raise RunError(f"the model at {self._destination.host} gave no complete answer: {error}") from None
        except SHAPE_ERRORS:
            raise RunError(f"the answer of {self._destination.host} is not in the form of this API") from None


def _error_text(response: Response) -> str:
    """Return the error that came in place of an answer, or "". A stream that starts with an error has status 200."""
    start = response.body[:_MAX_ERROR_BYTES]
    if response.status != 200:
        return start.decode(errors="replace") if response.status >= 400 else ""
    try:
        for _, data, _ in parse_sse([(0.0, start)]).events:
            kind = json.loads(data).get("type")
            if kind not in _OPENING_EVENTS:
                return data if kind in ("error", "response.failed") else ""
    except (ValueError, AttributeError, RecursionError):
        pass
    return ""
