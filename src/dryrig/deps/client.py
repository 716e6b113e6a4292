"""`RegistryClient`, which reads from registries on the host, with the user's logins, proxy and certificates."""

from __future__ import annotations

import contextlib
import functools
import http.client
import os
import socket
import ssl
import threading
import urllib.error
import urllib.request
from collections.abc import Iterator
from typing import Any
from urllib.parse import urlsplit

from dryrig.agents.sources.clients import without_credentials
from dryrig.core.errors import SetupError
from dryrig.core.text import shorten
from dryrig.core.version import __version__
from dryrig.deps.registries import Access

TIMEOUT = 60


class NotFound(SetupError):
    """Raised when a registry answers that it has no such page or file."""


class _Logins(urllib.request.BaseHandler):
    """Adds its own login to each request, so that a redirect to another host carries none."""

    def __init__(self, access: Access) -> None:
        self._logins, self._encrypted = access.logins, access.encrypted

    def http_request(self, request: urllib.request.Request) -> urllib.request.Request:
        if request.type == "http" and urlsplit(request.full_url).netloc in self._encrypted:
            return request
        address = f"//{request.full_url.partition('//')[2]}/"
        if prefix := max(filter(address.startswith, self._logins), key=len, default=None):
            request.add_unredirected_header("Authorization", self._logins[prefix])
        return request

    https_request = http_request


class _Redirects(urllib.request.HTTPRedirectHandler):
    def redirect_request(self, request: urllib.request.Request, *arguments: Any) -> urllib.request.Request | None:
        redirected = super().redirect_request(request, *arguments)
        # After HTTPS, plain HTTP could show the login to the network.
        return redirected if redirected and redirected.type in ("https", request.type) else None


class _Hosts:
    """Looks each host up once. An install makes hundreds of requests, and a resolver may drop so many queries."""

    def __init__(self) -> None:
        self._lock, self._look_up = threading.Lock(), functools.cache(socket.getaddrinfo)

    def connect(self, address: tuple[str, int], *options: Any) -> socket.socket:
        with self._lock:
            *earlier, last = (str(found[4][0]) for found in self._look_up(*address, type=socket.SOCK_STREAM))
        for host in earlier:
            with contextlib.suppress(OSError):
                return socket.create_connection((host, address[1]), *options)
        return socket.create_connection((last, address[1]), *options)


class _Connections(urllib.request.HTTPHandler, urllib.request.HTTPSHandler):
    def __init__(self, hosts: _Hosts, context: ssl.SSLContext) -> None:
        super().__init__(context=context)
        self._hosts = hosts

    def do_open(self, http_class: Any, req: urllib.request.Request, **options: Any) -> http.client.HTTPResponse:
        def connection(*arguments: Any, **keywords: Any) -> Any:
            made = http_class(*arguments, **keywords)
            # Only the socket gets the address, so the certificate is still checked against the name.
            made._create_connection = self._hosts.connect
            return made

        return super().do_open(connection, req, **options)


class RegistryClient:
    """Sends only GET requests."""

    def __init__(self, access: Access) -> None:
        self._access, self._hosts = access, _Hosts()
        self._verified, self._unverified = ssl.create_default_context(), ssl.create_default_context()
        self._unverified.check_hostname, self._unverified.verify_mode = False, ssl.CERT_NONE
        try:
            for path in map(os.path.expanduser, access.ca_files):
                self._verified.load_verify_locations(*((None, path) if os.path.isdir(path) else (path,)))
            if access.ca_text:
                self._verified.load_verify_locations(cadata=access.ca_text)
            if access.client_certificate:
                for context in (self._verified, self._unverified):
                    context.load_cert_chain(os.path.expanduser(access.client_certificate))
        except OSError as error:
            raise SetupError(f"a certificate file in your registry configuration cannot be used: {error}") from None

    @contextlib.contextmanager
    def get(self, url: str, accept: str = "*/*") -> Iterator[Any]:
        """Yield the response. Raises NotFound or SetupError, which name only the host, since a path may be a token."""
        parts = urlsplit(url)
        host = parts.netloc.rpartition("@")[2]
        request = urllib.request.Request(
            parts._replace(netloc=host, fragment="").geturl(),
            headers={"Accept": accept, "User-Agent": f"dryrig/{__version__}"},
        )
        try:
            with self._opener(host).open(request, timeout=TIMEOUT) as response:
                yield response
        except urllib.error.HTTPError as error:
            error.close()
            advice = "; check your login for it" if error.code in (401, 403) else ""
            kind = NotFound if error.code in (404, 410) else SetupError
            raise kind(f"{host} answered {error.code}{advice}") from None
        except (OSError, ValueError, http.client.HTTPException) as error:
            reason = getattr(error, "reason", error)
            if isinstance(reason, FileNotFoundError):
                raise NotFound("the file does not exist") from None
            cause = shorten(without_credentials(str(reason).replace(parts.path or url, "")))
            raise SetupError(f"cannot read from {host or 'a local index'}: {cause}") from None

    def _opener(self, host: str) -> urllib.request.OpenerDirector:
        access = self._access
        unverified = {name.rpartition("//")[2].rstrip("/") for name in access.unverified}
        context = self._verified if unverified.isdisjoint(("*", host, host.rpartition(":")[0])) else self._unverified
        proxies = dict.fromkeys(("http", "https"), access.proxy) if access.proxy else urllib.request.getproxies()
        if urllib.request.proxy_bypass_environment(host, {"no": access.no_proxy}):  # type: ignore[attr-defined]
            proxies = {}
        handlers = (urllib.request.ProxyHandler(proxies), _Connections(self._hosts, context))
        return urllib.request.build_opener(*handlers, _Redirects(), _Logins(access))
