"""Access control. Any page in the user's browser can send requests to a loopback port, so every request is checked."""

from __future__ import annotations

import hmac
import re
import secrets
from collections.abc import Iterable

from aiohttp import web

from dryrig.core.errors import InvalidInput

# The paths that cost money or write files. An allowed origin can use only these.
ACTIONS = ("/query", "/capture")
# These need no token, since they hold nothing about the project.
_PUBLIC_PATHS = ("/page.css", "/page.js", "/sign-in.js")

# Any port is accepted, since a tunnel may change it.
_LOOPBACK_HOST = re.compile(r"(?:127\.0\.0\.1|localhost|\[::1\])(?::[0-9]{1,5})?", re.IGNORECASE)
_ORIGIN = re.compile(r"https?://(?:[a-z0-9._-]+|\[[0-9a-f:]+\])(?::[0-9]{1,5})?")
_TOKEN = re.compile(r"[\x21-\x7e]{16,200}")


class AccessPolicy:
    """Checks the host, origin and token of each request."""

    def __init__(self, token: str, origins: Iterable[str] = ()) -> None:
        if not _TOKEN.fullmatch(token):
            raise InvalidInput("the token must be 16 to 200 ASCII characters, with no space")
        self._origins = frozenset(map(_normalise_origin, origins))
        # A browser stores this, not the token. A later server on this port can read it, but by then it is invalid.
        self.session = secrets.token_urlsafe(18)
        self._accepted = (token.encode(), self.session.encode())

    def check(self, request: web.Request) -> None:
        """Raise an HTTP error unless the request is allowed."""
        host, origin = request.headers.get("Host", ""), request.headers.get("Origin")
        if not _LOOPBACK_HOST.fullmatch(host):
            raise web.HTTPForbidden(text="this server answers only as 127.0.0.1 or localhost")
        if origin is not None and origin != f"http://{host.lower()}" and not self._is_allowed_origin(request):
            raise web.HTTPForbidden(text="this origin is not allowed; --allow-origin opens /query and /capture to one")
        is_cross_site = origin is None and request.headers.get("Sec-Fetch-Site", "none") not in ("none", "same-origin")
        if is_cross_site and request.headers.get("Sec-Fetch-Dest") != "document":
            raise web.HTTPForbidden(text="another site may link to this page, but not load parts of it")
        is_public = request.method == "OPTIONS" or (request.method in ("GET", "HEAD") and request.path in _PUBLIC_PATHS)
        if not is_public and not self._has_token(request):
            raise web.HTTPUnauthorized(
                text="send the token that `dryrig serve` printed, as `Authorization: Bearer TOKEN`"
            )

    def _has_token(self, request: web.Request) -> bool:
        """Read only the Authorization header. A browser would send a cookie to every other local port too."""
        scheme, _, token = request.headers.get("Authorization", "").partition(" ")
        matches = [hmac.compare_digest(token.encode(errors="replace"), accepted) for accepted in self._accepted]
        return scheme.lower() == "bearer" and any(matches)

    def _is_allowed_origin(self, request: web.Request) -> bool:
        return request.path in ACTIONS and request.headers.get("Origin") in self._origins

    def response_headers(self, request: web.Request) -> dict[str, str]:
        """Return the security headers, and the CORS headers for an allowed origin."""
        headers = {
            "Cache-Control": "no-store",
            "X-Content-Type-Options": "nosniff",
            "X-Frame-Options": "DENY",
            "Referrer-Policy": "same-origin",
        }
        if self._is_allowed_origin(request):
            headers |= {
                "Access-Control-Allow-Origin": request.headers["Origin"],
                "Access-Control-Allow-Methods": "POST",
                "Access-Control-Allow-Headers": "Authorization, Content-Type",
                "Access-Control-Allow-Private-Network": "true",
            }
        return headers


def _normalise_origin(text: str) -> str:
    """Return an origin in the form that a browser sends."""
    origin = text.lower().removesuffix("/")
    if not _ORIGIN.fullmatch(origin):
        raise InvalidInput("--allow-origin takes one exact origin, such as https://app.example.com, with no path or *")
    return origin.removesuffix(":443" if origin.startswith("https") else ":80")
