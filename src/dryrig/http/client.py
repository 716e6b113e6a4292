"""One HTTP request that blocks. It follows no redirect, raises on no status, and is bounded in time and size."""

from __future__ import annotations

import contextlib
import http.client
import ipaddress
import os
import ssl
import threading
import time
import urllib.request
from collections.abc import Mapping
from dataclasses import dataclass
from urllib.parse import urlsplit

# Names certificates to trust beside the usual ones. Users of an agent CLI behind a private CA have set it already.
CA_VARIABLE = "NODE_EXTRA_CA_CERTS"


@dataclass(frozen=True)
class Response:
    status: int
    # Names are in lower case.
    headers: Mapping[str, str]
    body: bytes


class TooLarge(Exception):
    """The body is over the caller's limit."""


class CutShort(http.client.HTTPException):
    def __init__(self, received: int) -> None:
        super().__init__("the reply was cut short")
        self.received = received


def send(
    request: urllib.request.Request, *, timeout: float, max_bytes: int, abandoned: threading.Event | None = None
) -> Response:
    """`timeout` is for the whole answer. Raises TooLarge, CutShort, TimeoutError, or what urllib does."""
    deadline, body = time.monotonic() + timeout, bytearray()
    with _opener(request.full_url).open(request, timeout=timeout) as response:
        try:
            while chunk := response.read1(2**16):
                body += chunk
                if len(body) > max_bytes:
                    raise TooLarge
                if time.monotonic() > deadline or (abandoned and abandoned.is_set()):
                    raise TimeoutError
        except TimeoutError:
            raise
        except (http.client.HTTPException, OSError, ValueError):
            raise CutShort(len(body)) from None
        if response.length:
            raise CutShort(len(body))
        return Response(response.status, {name.lower(): value for name, value in response.headers.items()}, bytes(body))


def _opener(url: str) -> urllib.request.OpenerDirector:
    """Built by hand, so that it has no handler that follows redirects or opens files."""
    parts = urlsplit(url)
    is_direct = _is_local(parts.hostname or "")
    opener = urllib.request.OpenerDirector()
    opener.add_handler(urllib.request.ProxyHandler({} if is_direct else None))
    opener.add_handler(urllib.request.HTTPHandler())
    opener.add_handler(urllib.request.UnknownHandler())
    # Making this one loads the system's certificates.
    if parts.scheme == "https" or not is_direct:
        opener.add_handler(urllib.request.HTTPSHandler(context=_tls_context()))
    return opener


def _tls_context() -> ssl.SSLContext:
    context = ssl.create_default_context()
    if file := os.environ.get(CA_VARIABLE):
        # As in Node, a file that cannot be read stops no connection that does not need it.
        with contextlib.suppress(OSError):
            context.load_verify_locations(file)
    return context


def _is_local(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False
