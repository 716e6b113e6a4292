"""JSON calls to GitHub, Slack and Xano: bounded retries, no secret in an error, and no request to another host."""

from __future__ import annotations

import contextlib
import http.client
import json
import re
import time
import urllib.request
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import urljoin, urlsplit

from dryrig.core.errors import InvalidInput, SetupError
from dryrig.core.redaction import Redactor
from dryrig.core.text import printable, shorten
from dryrig.core.version import __version__
from dryrig.http.client import TooLarge, send
from dryrig.http.retry import asked_pause

MAX_REPLY_BYTES = 64 * 2**20

_TRIES_AFTER_A_FAULT = 3
_MOST_REDIRECTS = 3
# None of the three services allows more than about one write a second.
_FIRST_PAUSE_SECONDS = 1.0
_LONGEST_PAUSE_SECONDS = 10.0


class ServiceError(SetupError):
    """`status` is None if no answer came."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status

    @property
    def may_have_happened(self) -> bool:
        return self.status is None or self.status >= 500


@dataclass(frozen=True)
class Reply:
    status: int
    # Names are in lower case.
    headers: Mapping[str, str]
    text: str

    @property
    def data(self) -> Any:
        """None unless the body is JSON."""
        try:
            return json.loads(self.text)
        except (ValueError, RecursionError):
            return None


class Service:
    """`hints` say what to do about a status. With `secret_url`, errors do not name the path."""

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
        secret_url: bool = False,
    ) -> None:
        self.name, self.url = name, url.strip()
        self._origin = _origin(self.url)
        if self._origin is None:
            raise InvalidInput(f"the {name} URL must be like https://host/path, with no password or space")
        self._headers = {"User-Agent": f"dryrig/{__version__}", "Accept": "application/json", **(headers or {})}
        if not all(value.isascii() and value.isprintable() for value in self._headers.values()):
            raise InvalidInput(f"the {name} token or a setting holds a character that cannot go in an HTTP header")
        self._redactor = Redactor(credentials=[*secrets, *(url_secrets(self.url) if secret_url else ())])
        self._timeout, self._max_retry_wait = timeout, max_retry_wait
        self._hints, self._secret_url = hints or {}, secret_url

    def call(self, method: str, url: str, body: Any = None, *, repeatable: bool | None = None) -> Reply:
        """A rate limit is waited out. After any other fault, a POST is repeated only if it is `repeatable`."""
        tries_left = _TRIES_AFTER_A_FAULT if (method != "POST" if repeatable is None else repeatable) else 1
        waited, pause = 0.0, _FIRST_PAUSE_SECONDS
        while True:
            try:
                reply = self._follow(method, url, body)
            except (OSError, ValueError, http.client.HTTPException) as error:
                failure, wait = self._unanswered(self._label(method, url), error), None
            else:
                if 200 <= reply.status < 300:
                    return reply
                failure, wait = self._refused(self._label(method, url), reply), _rate_limit_wait(reply)
            if wait is None:
                tries_left -= 1
                if not tries_left or not failure.may_have_happened or waited + pause > self._max_retry_wait:
                    raise failure
            elif waited + max(wait, pause) > self._max_retry_wait:
                limit = f"its rate limit would take longer than max_retry_wait, {self._max_retry_wait:g} s"
                raise self.error(f"{failure}; {limit}", failure.status)
            time.sleep(wait := max(wait or 0, pause))
            waited, pause = waited + wait, min(pause * 2, _LONGEST_PAUSE_SECONDS)

    def pause(self) -> None:
        """For a caller that repeats a write itself."""
        time.sleep(min(_FIRST_PAUSE_SECONDS, self._max_retry_wait))

    def error(self, message: str, status: int | None = None) -> ServiceError:
        return ServiceError(printable(self._redactor.text(message)), status)

    def unexpected(self, reply: Reply, wanted: str) -> ServiceError:
        """For a success that is not what the service would send, as from a wrong URL or a login page."""
        return self.error(f"{self.name} did not answer with {wanted}, but: {self._words(reply)}", reply.status)

    def _follow(self, method: str, url: str, body: Any) -> Reply:
        for _ in range(_MOST_REDIRECTS + 1):
            if _origin(url) != self._origin:
                raise self.error(f"{self.name} pointed to another host, which dryrig does not follow", 300)
            reply = self._exchange(method, url, body)
            if reply.status not in (301, 302, 307, 308) or "location" not in reply.headers:
                break
            url = resolve(url, reply.headers["location"])
        return reply

    def _exchange(self, method: str, url: str, body: Any) -> Reply:
        data = None if body is None else json.dumps(body, allow_nan=False).encode()
        headers = {**self._headers, **({} if data is None else {"Content-Type": "application/json"})}
        request = urllib.request.Request(url, data, headers, method=method)
        try:
            response = send(request, timeout=self._timeout, max_bytes=MAX_REPLY_BYTES)
        except TooLarge:
            raise self.error(f"{self.name}'s reply is over the limit of {MAX_REPLY_BYTES // 2**20} MiB") from None
        return Reply(response.status, response.headers, response.body.decode(errors="replace"))

    def _label(self, method: str, url: str) -> str:
        return "the message" if self._secret_url else f"{method} {shorten(urlsplit(url).path)}"

    def _unanswered(self, label: str, error: Exception) -> ServiceError:
        cause = getattr(error, "reason", error)
        if isinstance(cause, TimeoutError):
            return self.error(f"{self.name} did not answer {label} within {self._timeout:g} s")
        words = self._redactor.text(getattr(cause, "strerror", None) or str(cause) or type(cause).__name__)
        return self.error(f"could not reach {self.name} for {label}: {shorten(words)}")

    def _refused(self, label: str, reply: Reply) -> ServiceError:
        hint = self._hints.get(reply.status) if _rate_limit_wait(reply) is None else None
        message = f"{self.name} answered {label} with {reply.status}: {self._words(reply)}"
        return self.error(f"{message}; {hint}" if hint else message, reply.status)

    def _words(self, reply: Reply) -> str:
        message = data.get("message") if isinstance(data := reply.data, dict) else None
        # Masked before it is shortened, which could cut a secret in two.
        return shorten(self._redactor.text((message if isinstance(message, str) else reply.text)[:20_000])) or "nothing"


def url_secrets(url: str) -> list[str]:
    """A URL that is itself the key, and the parts of it that a server may quote."""
    rest = re.sub(r"^\w+://[^/]*", "", url.strip())
    pieces = [piece for piece in re.split("[/?&=]", rest) if piece]
    return [url.strip(), rest, *pieces[-1:], *(piece for piece in pieces if len(piece) >= 16)]


def resolve(base: str, link: str) -> str:
    """Empty for a link that is no URL."""
    try:
        return urljoin(base, link)
    except ValueError:
        return ""


def _origin(url: str) -> tuple[str, str, int] | None:
    with contextlib.suppress(ValueError):
        parts = urlsplit(url)
        plain = re.fullmatch("[!-~]+", url) and "@" not in parts.netloc
        if plain and parts.scheme in ("http", "https") and parts.hostname and parts.hostname.encode("idna"):
            return parts.scheme, parts.hostname, parts.port or (443 if parts.scheme == "https" else 80)
    return None


def _rate_limit_wait(reply: Reply) -> float | None:
    """The seconds that a rate limit asks for, 0 if it does not say, and None for any other refusal."""
    asked = asked_pause(reply.headers)
    if reply.status not in (403, 429):
        return asked if reply.status == 503 else None
    if asked is None and reply.headers.get("x-ratelimit-remaining") == "0":
        reset = reply.headers.get("x-ratelimit-reset", "")
        return max(int(reset) - time.time(), 0) + 1 if re.fullmatch("[0-9]{1,12}", reset) else 0
    # GitHub gives its secondary limit as a 403, at times with no header.
    if asked is None and (reply.status == 429 or "rate limit" in reply.text.lower()):
        return 0 if reply.status == 429 else 60
    return asked
