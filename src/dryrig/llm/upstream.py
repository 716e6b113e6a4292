"""Posting to a real model. Only a 429 or an overload is sent again: any other request may have been served."""

from __future__ import annotations

import http.client
import json
import os
import ssl
import threading
import time
import urllib.error
import urllib.request
from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from dryrig.core.errors import InvalidInput, RunError
from dryrig.core.redaction import Redactor, secrets_in
from dryrig.core.text import count, shorten
from dryrig.http.client import CA_VARIABLE, CutShort, Response, TooLarge, send
from dryrig.http.retry import WAITING_STATUSES, pause_after, why_stop
from dryrig.http.sse import parse_sse
from dryrig.llm.live import LiveModel, ModelRefused

MAX_ANSWER_BYTES = 32 * 2**20
_LONGEST_ERROR = 65_536
# What a stream may hold before any of the answer.
_OPENING_EVENTS = ("ping", "message_start", "response.created", "response.in_progress")


@dataclass(frozen=True)
class Destination:
    """`headers` hold the key. `withheld` says which keys they lack, and why."""

    url: str
    headers: Mapping[str, str] = field(repr=False)
    withheld: str = ""

    def __post_init__(self) -> None:
        for name, value in self.headers.items():
            if not (name + value).isascii() or not (name + value).isprintable():
                raise InvalidInput(f"the key for the header {name!r} has a line break or another odd character in it")

    @property
    def host(self) -> str:
        return urlsplit(self.url).netloc


@dataclass(frozen=True)
class Received(Response):
    # The seconds spent on 429s and overloads, which are no part of the latency.
    waited: float = 0.0


def api_url(base: str, path: str) -> str:
    """People give a base with `/v1`, without it, or with the whole path. `path` is such as `messages`."""
    parts = urlsplit(base)
    start = parts.path.rstrip("/").removesuffix(f"/v1/{path}").removesuffix("/v1")
    return parts._replace(path=f"{start}/v1/{path}", fragment="").geturl()


def variable(name: str) -> str:
    return os.environ.get(name, "").strip()


def post(
    model: LiveModel,
    to: Destination,
    body: bytes,
    *,
    timeout: float,
    abandoned: threading.Event | None = None,
) -> Received:
    """Returns any answer but a redirect, and one that says to wait or to stop.

    Raises ModelRefused if the request was not served, and RunError if it may have been.
    """
    abandoned = abandoned or threading.Event()
    first, asked_to_wait, retries = time.monotonic(), 0.0, 0
    while True:
        while model.pause_left and not abandoned.wait(model.pause_left):
            pass
        if model.stopped or abandoned.is_set():
            raise ModelRefused(model.stopped or "the run ended before the model was asked")
        model.check_budget()
        waited = time.monotonic() - first
        answer = _once(to, body, timeout, abandoned)
        error = _error_in(answer)
        if why := why_stop(answer.status, error):
            model.stopped = (
                model.stopped or f"the run was stopped: the model's endpoint answered {answer.status} ({why})"
            )
            raise ModelRefused(complaint(model, to, answer))
        if 300 <= answer.status < 400:
            raise ModelRefused(f"{to.host} answered HTTP {answer.status}; redirects are not followed with a key")
        if answer.status not in WAITING_STATUSES and "overloaded_error" not in error:
            return Received(answer.status, answer.headers, answer.body, waited)
        pause = pause_after(answer.headers, retries)
        asked_to_wait, retries = asked_to_wait + pause, retries + 1
        if retries > model.retries:
            raise ModelRefused(f"{complaint(model, to, answer)}; it held through {count(retries, 'attempt')}")
        if asked_to_wait > model.max_retry_wait:
            limit = f"a wait of {asked_to_wait:g} s is over max_retry_wait, {model.max_retry_wait:g} s"
            raise ModelRefused(f"{complaint(model, to, answer)}; {limit}")
        model.pause(pause)


def _error_in(answer: Response) -> str:
    """The error that came in place of an answer. A stream has the status 200 before it comes to one."""
    if answer.status != 200:
        return answer.body[:_LONGEST_ERROR].decode(errors="replace") if answer.status >= 400 else ""
    try:
        for _, data, _ in parse_sse([(0.0, answer.body[:_LONGEST_ERROR])]).events:
            kind = json.loads(data).get("type")
            if kind not in _OPENING_EVENTS:
                return data if kind in ("error", "response.failed") else ""
    except (ValueError, AttributeError, RecursionError):
        pass
    return ""


def complaint(model: LiveModel, to: Destination, answer: Response) -> str:
    said = redactor_for(model, to).text(answer.body[:_LONGEST_ERROR].decode(errors="replace"))
    words = f"the model at {to.host} answered HTTP {answer.status}: {shorten(said, 300) or 'no body'}"
    return f"{words}; {to.withheld}" if to.withheld and answer.status in (401, 403) else words


def redactor_for(model: LiveModel, to: Destination) -> Redactor:
    return Redactor(secrets_in(to.headers), model.secrets)


def _once(to: Destination, body: bytes, timeout: float, abandoned: threading.Event) -> Response:
    headers = {"content-type": "application/json", "user-agent": "dryrig", **to.headers}
    try:
        request = urllib.request.Request(to.url, body, headers)
        return send(request, timeout=timeout, max_bytes=MAX_ANSWER_BYTES, abandoned=abandoned)
    except TooLarge:
        raise RunError(f"the model's answer is larger than the limit of {MAX_ANSWER_BYTES // 2**20} MiB") from None
    except urllib.error.URLError as error:
        is_untrusted = isinstance(error.reason, ssl.SSLCertVerificationError)
        remedy = f"; to trust a private CA, set {CA_VARIABLE} to a readable PEM file" if is_untrusted else ""
        raise ModelRefused(f"could not reach the model at {to.host}: {error.reason}{remedy}") from None
    except TimeoutError:
        raise RunError(f"timeout: the model at {to.host} did not send its whole answer within {timeout:g} s") from None
    except CutShort as error:
        raise RunError(f"the model's answer was cut after {count(error.received, 'byte')}") from None
    except (http.client.HTTPException, OSError, ValueError) as error:
        raise RunError(f"the model's answer was cut after 0 bytes ({type(error).__name__})") from None
