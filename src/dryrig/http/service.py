"""Web services with a JSON API: the rules for retries and errors that all share, and a blocking client."""

from __future__ import annotations

import http.client
import json
import re
import time
import urllib.request
from collections.abc import Iterable, Mapping
from typing import Any
from urllib.parse import urljoin, urlsplit

import msgspec

from dryrig.core.errors import InvalidInput, SetupError
from dryrig.core.secrets.redactor import Redactor
from dryrig.core.text import printable, shorten
from dryrig.core.version import __version__
from dryrig.http.client import Response, ResponseTooLarge, send
from dryrig.http.retry import RetryPolicy, requested_delay
from dryrig.http.urls import SecretUrl, check_url, origin_of

MAX_RESPONSE_BYTES = 64 * 2**20

_MAX_FAILED_ATTEMPTS = 3
_MAX_REDIRECTS = 3


class ServiceError(SetupError):
    """Raised when a service rejects a request, with its own message as `detail`, or does not answer (no `status`)."""

    def __init__(self, message: str, status: int | None = None, detail: str = "") -> None:
        super().__init__(message)
        self.status = status
        self.detail = detail

    @property
    def may_have_happened(self) -> bool:
        """Whether the service may have carried out the request despite the error."""
        return self.status is None or self.status >= 500


class ServiceCall(msgspec.Struct):
    """What the attempts at one request have used up so far."""

    label: str
    failures_left: int
    retries: int = 0
    waited: float = 0.0


class Service:
    """Decides when a request to one service is retried, and words its errors. A subclass sends the requests.

    Errors mask `secrets`, and the path of the URL if it `is_webhook`. `hints` has advice for them by HTTP status.
    """

    # GitHub, Slack and Xano each allow about one write a second. GitHub reports its rate limits as 403.
    policy = RetryPolicy(statuses=(429,), statuses_if_asked=(403, 503), first_backoff=1.0, max_backoff=10.0)

    def __init__(
        self,
        name: str,
        url: str,
        *,
        timeout: float,
        max_retry_wait: float,
        headers: Mapping[str, str] = {},
        secrets: Iterable[str] = (),
        hints: Mapping[int, str] = {},
        is_webhook: bool = False,
    ) -> None:
        self.name = name
        self.url = check_url(url, f"the {name} URL")
        self.headers = {"User-Agent": f"dryrig/{__version__}", "Accept": "application/json", **headers}
        if not all(value.isascii() and value.isprintable() for value in self.headers.values()):
            raise InvalidInput(f"the {name} token or a setting holds a character that cannot go in an HTTP header")
        url_secrets = SecretUrl(self.url).webhook_secrets if is_webhook else ()
        self._redactor = Redactor(credentials=[*secrets, *url_secrets])
        self.timeout, self._max_retry_wait = timeout, max_retry_wait
        self._hints, self._is_webhook = hints, is_webhook

    def start_call(self, method: str, url: str, *, repeatable: bool) -> ServiceCall:
        """Begin a request. After a failure, a POST is sent again only if it is `repeatable`."""
        label = "the message" if self._is_webhook else f"{method} {shorten(urlsplit(url).path)}"
        return ServiceCall(label, _MAX_FAILED_ATTEMPTS if repeatable or method != "POST" else 1)

    def delay_after_rejection(self, call: ServiceCall, response: Response) -> float:
        """Return the seconds to wait before the next attempt, or raise ServiceError if there must be none."""
        status, detail = response.status, self._detail(response)
        message = f"{self.name} answered {call.label} with {status}: {detail}"
        rate_limit = self.policy.delay(status, _with_retry_after(response), call.retries)
        if rate_limit is not None:
            limit = f"the rate limit would take longer than max_retry_wait, {self._max_retry_wait:g} s"
            return self._next_delay(call, self.error(f"{message}; {limit}", status), rate_limit)
        if status in self._hints:
            message += f"; {self._hints[status]}"
        call.failures_left = call.failures_left - 1 if status >= 500 and status != 501 else 0
        return self._next_delay(call, self.error(message, status, detail))

    def delay_after_silence(self, call: ServiceCall, cause: object) -> float:
        """Do as `delay_after_rejection`, for an attempt that got no response."""
        call.failures_left -= 1
        if isinstance(cause, TimeoutError):
            message = f"{self.name} did not answer {call.label} within {self.timeout:g} s"
        else:
            reason = getattr(cause, "strerror", None) or str(cause) or type(cause).__name__
            message = f"could not reach {self.name} for {call.label}: {self.excerpt(reason)}"
        return self._next_delay(call, self.error(message))

    def error(self, message: str, status: int | None = None, detail: str = "") -> ServiceError:
        """Return an error whose message is masked and safe to print."""
        return ServiceError(printable(self._redactor.text(message)), status, detail)

    def unexpected(self, response: Response, wanted: str) -> ServiceError:
        """Return the error for a successful response with the wrong content, as from a wrong URL or a login page."""
        return self.error(f"{self.name} did not answer with {wanted}, but: {self._detail(response)}", response.status)

    def too_large(self) -> ServiceError:
        return self.error(f"{self.name}'s response is over the limit of {MAX_RESPONSE_BYTES // 2**20} MiB")

    def excerpt(self, text: str) -> str:
        """Return the service's text, ready for a message. It is masked first, as shortening could split a secret."""
        return printable(shorten(self._redactor.text(text[:20_000])))

    def _next_delay(self, call: ServiceCall, failure: ServiceError, at_least: float = 0.0) -> float:
        delay = max(at_least, self.policy.backoff(call.retries))
        call.retries += 1
        call.waited += delay
        if not call.failures_left or call.waited > self._max_retry_wait:
            raise failure from None
        return delay

    def _detail(self, response: Response) -> str:
        data = response.json()
        message = error_message(data) if isinstance(data, dict) else ""
        return self.excerpt(message or response.text) or "nothing"


class JsonClient(Service):
    """A blocking client for a service, which never leaves the origin of its URL."""

    def call(self, method: str, url: str, body: Any = None, *, repeatable: bool = False) -> Response:
        """Send `body` as JSON, and return the successful response. Raises ServiceError if no attempt gets one."""
        call = self.start_call(method, url, repeatable=repeatable)
        while True:
            try:
                response = self._send(method, url, body)
            except ResponseTooLarge:
                raise self.too_large() from None
            except (OSError, ValueError, http.client.HTTPException) as error:
                time.sleep(self.delay_after_silence(call, getattr(error, "reason", error)))
                continue
            if 200 <= response.status < 300:
                return response
            time.sleep(self.delay_after_rejection(call, response))

    def pause(self) -> None:
        """Wait briefly, for a caller that is about to repeat a write itself."""
        time.sleep(min(self.policy.first_backoff, self._max_retry_wait))

    def _send(self, method: str, url: str, body: Any) -> Response:
        """Make one attempt, following redirects within the origin."""
        data, headers = None, dict(self.headers)
        if body is not None:
            data = json.dumps(body, allow_nan=False).encode()
            headers["Content-Type"] = "application/json"
        for _ in range(_MAX_REDIRECTS + 1):
            if origin_of(url) != origin_of(self.url) or "@" in urlsplit(url).netloc:
                raise self.error(f"{self.name} pointed to another host, which dryrig does not follow", 300)
            request = urllib.request.Request(url, data, headers, method=method)
            response = send(request, timeout=self.timeout, max_bytes=MAX_RESPONSE_BYTES)
            if response.status not in (301, 302, 307, 308) or "location" not in response.headers:
                break
            url = resolve_link(url, response.headers["location"])
        return response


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
