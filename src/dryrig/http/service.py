"""The blocking JSON client for web services: GitHub, Slack, Xano and Zep."""

from __future__ import annotations

import http.client
import itertools
import json
import re
import threading
import time
import urllib.request
from collections.abc import Iterable, Mapping
from typing import Any
from urllib.parse import urljoin, urlsplit

from dryrig.core.errors import InvalidInput, SetupError
from dryrig.core.secrets.redactor import Redactor
from dryrig.core.text import printable, shorten
from dryrig.core.version import __version__
from dryrig.http.client import Response, ResponseTooLarge, send
from dryrig.http.retry import RetryPolicy, requested_delay
from dryrig.http.urls import SecretUrl, check_url, origin_of

MAX_RESPONSE_BYTES = 64 * 2**20

_MAX_FAILED_ATTEMPTS = 3
# GitHub, Slack and Xano each allow about one write a second. GitHub reports its rate limits as 403.
_PUBLISHING_POLICY = RetryPolicy(statuses=(429,), statuses_if_asked=(403, 503), first_backoff=1.0, max_backoff=10.0)


class ServiceError(SetupError):
    """Raised when a web service rejects a request or cannot be reached.

    Attributes:
        status: The HTTP status, or None if there was no response.
        detail: The service's own error message, masked.
    """

    def __init__(self, message: str, status: int | None = None, detail: str = "") -> None:
        super().__init__(message)
        self.status = status
        self.detail = detail

    @property
    def may_have_happened(self) -> bool:
        """Whether the service may have carried out the request despite the error."""
        return self.status is None or self.status >= 500


class JsonClient:
    """A thread-safe client for one service. It bounds retries, masks secrets in errors and never leaves the origin.

    Args:
        name: The service's name in messages.
        url: Any URL of the service. Requests to another origin are rejected.
        timeout: The seconds allowed for each request.
        max_retry_wait: The total seconds that one call may wait between its attempts.
        headers: Headers for every request.
        secrets: The keys to mask in errors.
        hints: Advice to add to an error, by HTTP status.
        is_webhook: Whether the URL is itself the key, so that errors must not show its path.
        policy: Which responses are rate limits, and how long to back off.
        max_redirects: How many redirects to follow within the origin.
        retry_timeouts: Whether a repeatable request is sent again after a timeout.

    Raises:
        InvalidInput: If the URL or a header is invalid.
    """

    def __init__(
        self,
        name: str,
        url: str,
        *,
        timeout: float,
        max_retry_wait: float,
        headers: Mapping[str, str] | None = None,
        secrets: Iterable[str] = (),
        hints: Mapping[int, str] | None = None,
        is_webhook: bool = False,
        policy: RetryPolicy = _PUBLISHING_POLICY,
        max_redirects: int = 3,
        retry_timeouts: bool = True,
    ) -> None:
        self.name = name
        self.url = check_url(url, f"the {name} URL")
        self._headers = {"User-Agent": f"dryrig/{__version__}", "Accept": "application/json", **(headers or {})}
        if not all(value.isascii() and value.isprintable() for value in self._headers.values()):
            raise InvalidInput(f"the {name} token or a setting holds a character that cannot go in an HTTP header")
        url_secrets = SecretUrl(self.url).webhook_secrets if is_webhook else ()
        self._redactor = Redactor(credentials=[*secrets, *url_secrets])
        self._timeout, self._max_retry_wait = timeout, max_retry_wait
        self._hints, self._is_webhook = hints or {}, is_webhook
        self._policy, self._max_redirects, self._retry_timeouts = policy, max_redirects, retry_timeouts
        # A rate limit pauses the calls of every thread until this time.
        self._resume_at = 0.0

    def call(
        self,
        method: str,
        url: str,
        body: Any = None,
        *,
        headers: Mapping[str, str] | None = None,
        repeatable: bool = False,
        abandoned: threading.Event | None = None,
    ) -> Response:
        """Send a request and return its successful response, waiting out rate limits.

        Args:
            method: The HTTP method.
            url: The full URL.
            body: The data to send as JSON, or None for no body.
            headers: Extra headers for this request.
            repeatable: Whether a POST is safe to send twice. Other methods are always retried after a server error.
            abandoned: Set this event from another thread to prevent any further attempt.

        Raises:
            ServiceError: If no attempt succeeds.
        """
        label = "the message" if self._is_webhook else f"{method} {shorten(urlsplit(url).path)}"
        failures_left = _MAX_FAILED_ATTEMPTS if repeatable or method != "POST" else 1
        waited = 0.0
        for attempt in itertools.count():
            if (pause := self._resume_at - time.monotonic()) > 0:
                time.sleep(pause)
            if abandoned and abandoned.is_set():
                break
            try:
                response = self._send(method, url, body, headers or {})
            except (OSError, ValueError, http.client.HTTPException) as error:
                cause = getattr(error, "reason", error)
                failure, rate_limit = self._no_response(label, cause), None
                is_transient = self._retry_timeouts or not isinstance(cause, TimeoutError)
            else:
                if 200 <= response.status < 300:
                    return response
                rate_limit = self._policy.delay(response.status, _with_retry_after(response), attempt)
                failure = self._rejection(label, response, is_rate_limit=rate_limit is not None)
                is_transient = response.status >= 500 and response.status != 501

            delay = max(rate_limit or 0.0, self._policy.backoff(attempt))
            waited += delay
            if rate_limit is None:
                failures_left -= 1
                if not failures_left or not is_transient or waited > self._max_retry_wait:
                    raise failure
                time.sleep(delay)
            elif waited > self._max_retry_wait:
                limit = f"the rate limit would take longer than max_retry_wait, {self._max_retry_wait:g} s"
                raise self.error(f"{failure}; {limit}", failure.status)
            else:
                self._resume_at = max(self._resume_at, time.monotonic() + delay)
        raise self.error(f"{label} to {self.name} was cancelled")

    def pause(self) -> None:
        """Wait briefly, for a caller that is about to repeat a write itself."""
        time.sleep(min(self._policy.first_backoff, self._max_retry_wait))

    def error(self, message: str, status: int | None = None, detail: str = "") -> ServiceError:
        """Return an error whose message is masked and safe to print."""
        return ServiceError(printable(self._redactor.text(message)), status, detail)

    def unexpected(self, response: Response, wanted: str) -> ServiceError:
        """Return the error for a successful response with the wrong content, as from a wrong URL or a login page."""
        message = f"{self.name} did not answer with {wanted}, but: {self._detail(response)}"
        return self.error(message, response.status)

    def excerpt(self, text: str) -> str:
        """Return the service's text, ready for a message. It is masked first, as shortening could split a secret."""
        return printable(shorten(self._redactor.text(text[:20_000])))

    def _send(self, method: str, url: str, body: Any, extra_headers: Mapping[str, str]) -> Response:
        """Make one attempt, following redirects within the origin."""
        data, headers = None, {**self._headers, **extra_headers}
        if body is not None:
            data = json.dumps(body, allow_nan=False).encode()
            headers["Content-Type"] = "application/json"
        for _ in range(self._max_redirects + 1):
            if origin_of(url) != origin_of(self.url) or "@" in urlsplit(url).netloc:
                raise self.error(f"{self.name} pointed to another host, which dryrig does not follow", 300)
            request = urllib.request.Request(url, data, headers, method=method)
            try:
                response = send(request, timeout=self._timeout, max_bytes=MAX_RESPONSE_BYTES)
            except ResponseTooLarge:
                limit = MAX_RESPONSE_BYTES // 2**20
                raise self.error(f"{self.name}'s response is over the limit of {limit} MiB") from None
            if response.status not in (301, 302, 307, 308) or "location" not in response.headers:
                break
            url = resolve_link(url, response.headers["location"])
        return response

    def _no_response(self, label: str, cause: object) -> ServiceError:
        if isinstance(cause, TimeoutError):
            return self.error(f"{self.name} did not answer {label} within {self._timeout:g} s")
        reason = getattr(cause, "strerror", None) or str(cause) or type(cause).__name__
        return self.error(f"could not reach {self.name} for {label}: {self.excerpt(reason)}")

    def _rejection(self, label: str, response: Response, *, is_rate_limit: bool) -> ServiceError:
        detail = self._detail(response)
        message = f"{self.name} answered {label} with {response.status}: {detail}"
        if response.status in self._hints and not is_rate_limit:
            message += f"; {self._hints[response.status]}"
        return self.error(message, response.status, detail)

    def _detail(self, response: Response) -> str:
        data = response.json()
        message = error_message(data) if isinstance(data, dict) else ""
        return self.excerpt(message or response.text) or "nothing"


def error_message(error: object) -> str:
    """Return the message in a service's JSON error, which may be nested, or "" if there is none."""
    while isinstance(error, dict):
        error = error.get("message") or error.get("error") or error.get("code")
    return error if isinstance(error, str) else ""


def resolve_link(base: str, link: str) -> str:
    """Return `link` as an absolute URL, or "" if it is malformed."""
    try:
        return urljoin(base, link)
    except ValueError:
        return ""


def _with_retry_after(response: Response) -> Mapping[str, str]:
    """Return the response's headers, with GitHub's other signs of a rate limit translated into `retry-after`."""
    headers = response.headers
    if response.status not in (403, 429) or requested_delay(headers) is not None:
        return headers
    if headers.get("x-ratelimit-remaining") == "0":
        reset = headers.get("x-ratelimit-reset", "")
        seconds = max(int(reset) - time.time(), 0) + 1 if re.fullmatch("[0-9]{1,12}", reset) else 0
        return {"retry-after": str(seconds)}
    # A secondary rate limit may come with no header. GitHub's documentation says to wait a minute.
    if response.status == 403 and "rate limit" in response.text.lower():
        return {"retry-after": "60"}
    return headers
