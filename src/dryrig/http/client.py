"""A single blocking HTTP request, limited in time and size. It follows no redirect and raises on no status."""

from __future__ import annotations

import contextlib
import functools
import http.client
import ipaddress
import json
import os
import ssl
import threading
import time
import urllib.request
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

# Names a file of extra certificates to trust. Users of an agent CLI behind a private CA have already set it.
CA_VARIABLE = "NODE_EXTRA_CA_CERTS"


@dataclass(frozen=True)
class Response:
    """A complete HTTP response. Header names are in lower case."""

    status: int
    headers: Mapping[str, str]
    body: bytes

    @property
    def text(self) -> str:
        return self.body.decode(errors="replace")

    def json(self) -> Any:
        """Return the parsed body, or None if it is not JSON."""
        try:
            return json.loads(self.text.removeprefix("\ufeff"))
        except (ValueError, RecursionError):
            return None


class ResponseTooLarge(Exception):
    """Raised when a response body exceeds the caller's limit."""


class IncompleteResponse(http.client.HTTPException):
    """Raised when the connection ends before the body does. `received` is the number of bytes that arrived."""

    def __init__(self, received: int) -> None:
        super().__init__("the reply was cut short")
        self.received = received


def send(
    request: urllib.request.Request, *, timeout: float, max_bytes: int, abandoned: threading.Event | None = None
) -> Response:
    """Send a request once and read the whole response. Another thread can set `abandoned` to stop the reading.

    Raises ResponseTooLarge, IncompleteResponse, TimeoutError (also if abandoned), or whatever urllib raises.
    """
    deadline, body = time.monotonic() + timeout, bytearray()
    with _opener_for(request.full_url).open(request, timeout=timeout) as response:
        try:
            while chunk := response.read1(2**16):
                body += chunk
                if len(body) > max_bytes:
                    raise ResponseTooLarge
                if time.monotonic() > deadline or (abandoned and abandoned.is_set()):
                    raise TimeoutError
        except TimeoutError:
            raise
        except (http.client.HTTPException, OSError, ValueError):
            raise IncompleteResponse(len(body)) from None
        if response.length:
            raise IncompleteResponse(len(body))
        return Response(response.status, {name.lower(): value for name, value in response.headers.items()}, bytes(body))


def _opener_for(url: str) -> urllib.request.OpenerDirector:
    parts = urlsplit(url)
    proxies = {} if _is_loopback(parts.hostname or "") else urllib.request.getproxies()
    trusted = None
    if parts.scheme == "https" or proxies:
        trusted = tuple(os.environ.get(name) for name in (CA_VARIABLE, "SSL_CERT_FILE", "SSL_CERT_DIR"))
    return _build_opener(tuple(proxies.items()), trusted)


@functools.lru_cache(maxsize=8)
def _build_opener(
    proxies: tuple[tuple[str, str], ...], trusted: tuple[str | None, ...] | None
) -> urllib.request.OpenerDirector:
    """Build an opener without urllib's default handlers, which follow redirects and open files.

    Loading certificates is slow, so `trusted` (the variables that locate them) is None if TLS is not needed.
    """
    opener = urllib.request.OpenerDirector()
    opener.add_handler(urllib.request.ProxyHandler(dict(proxies)))
    opener.add_handler(urllib.request.HTTPHandler())
    opener.add_handler(urllib.request.UnknownHandler())
    if trusted:
        context = ssl.create_default_context()
        if extra_certificates := trusted[0]:
            # As in Node, an unreadable file only affects the connections that need it.
            with contextlib.suppress(OSError):
                context.load_verify_locations(extra_certificates)
        opener.add_handler(urllib.request.HTTPSHandler(context=context))
    return opener


def _is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False
