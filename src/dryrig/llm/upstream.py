"""Sending one request to a real model. Only a 429 or an overload is retried: anything else may have been charged."""

from __future__ import annotations

import http.client
import json
import ssl
import threading
import time
import urllib.error
import urllib.request

from dryrig.core.errors import RunError
from dryrig.core.text import count, shorten
from dryrig.http.client import CA_VARIABLE, IncompleteResponse, Response, ResponseTooLarge, send
from dryrig.http.retry import RetryPolicy, why_stop
from dryrig.http.sse import parse_sse
from dryrig.llm.destination import Destination
from dryrig.llm.remote import ModelRefused, RemoteModel

MAX_ANSWER_BYTES = 32 * 2**20
_MAX_ERROR_BYTES = 65_536
_OVERLOADED = 529
# The events that a stream may send before any of the answer.
_OPENING_EVENTS = ("ping", "message_start", "response.created", "response.in_progress")


def post(
    model: RemoteModel,
    destination: Destination,
    body: bytes,
    *,
    timeout: float,
    abandoned: threading.Event | None = None,
) -> tuple[Response, float]:
    """Send the request, and return the response with the seconds that were spent waiting out rate limits.

    Raises:
        ModelRefused: If the request was not served.
        RunError: If it may have been served, but no complete response arrived.
    """
    abandoned = abandoned or threading.Event()
    started_at = time.monotonic()
    total_delay = 0.0
    retries = 0
    while True:
        while model.pause_left and not abandoned.wait(model.pause_left):
            pass
        if model.stopped or abandoned.is_set():
            raise ModelRefused(model.stopped or "the run ended before the model was asked")
        model.check_budget()
        waited = time.monotonic() - started_at
        response = _send(destination, body, timeout, abandoned)
        status, error = response.status, _error_text(response)
        if reason := why_stop(status, error):
            model.stopped = model.stopped or f"the run was stopped: the model's endpoint answered {status} ({reason})"
            raise ModelRefused(describe_error(model, destination, response))
        if 300 <= status < 400:
            raise ModelRefused(f"{destination.host} answered HTTP {status}; redirects are not followed with a key")
        delay = RetryPolicy().delay(_OVERLOADED if "overloaded_error" in error else status, response.headers, retries)
        if delay is None:
            return response, waited
        total_delay += delay
        retries += 1
        problem = describe_error(model, destination, response)
        if retries > model.retries:
            raise ModelRefused(f"{problem}; gave up after {count(retries, 'attempt')}")
        if total_delay > model.max_retry_wait:
            limit = f"a wait of {total_delay:g} s is over max_retry_wait, {model.max_retry_wait:g} s"
            raise ModelRefused(f"{problem}; {limit}")
        model.pause(delay)


def describe_error(model: RemoteModel, destination: Destination, response: Response) -> str:
    """Return the message for an error response, with keys masked."""
    body = destination.redactor(model).text(response.body[:_MAX_ERROR_BYTES].decode(errors="replace"))
    message = f"the model at {destination.host} answered HTTP {response.status}: {shorten(body, 300) or 'no body'}"
    if destination.withheld and response.status in (401, 403):
        return f"{message}; {destination.withheld}"
    return message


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


def _send(destination: Destination, body: bytes, timeout: float, abandoned: threading.Event) -> Response:
    host = destination.host
    headers = {"content-type": "application/json", "user-agent": "dryrig", **destination.headers}
    try:
        request = urllib.request.Request(destination.url, body, headers)
        return send(request, timeout=timeout, max_bytes=MAX_ANSWER_BYTES, abandoned=abandoned)
    except ResponseTooLarge:
        raise RunError(f"the model's answer is larger than the limit of {MAX_ANSWER_BYTES // 2**20} MiB") from None
    except urllib.error.URLError as error:
        is_untrusted = isinstance(error.reason, ssl.SSLCertVerificationError)
        remedy = f"; to trust a private CA, set {CA_VARIABLE} to a readable PEM file" if is_untrusted else ""
        raise ModelRefused(f"could not reach the model at {host}: {error.reason}{remedy}") from None
    except TimeoutError:
        raise RunError(f"timeout: the model at {host} did not send its whole answer within {timeout:g} s") from None
    except IncompleteResponse as error:
        raise RunError(f"the model's answer was cut after {count(error.received, 'byte')}") from None
    except (http.client.HTTPException, OSError, ValueError) as error:
        raise RunError(f"the model's answer was cut after 0 bytes ({type(error).__name__})") from None
