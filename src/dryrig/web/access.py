"""Who may ask what. Any page in the user's browser can send requests to a loopback port, so each is held to these."""

from __future__ import annotations

import hmac
import re
import secrets
from collections.abc import Iterable

from aiohttp import web

from dryrig.core.errors import InvalidInput

# The paths that spend or write. They alone are open to an allowed origin.
ACTIONS = ("/query", "/capture")
# The paths that need no token. They are the same for every project.
_PUBLIC = ("/page.css", "/page.js", "/sign-in.js")

# With any port, since a tunnel may change it.
_LOOPBACK_HOST = re.compile(r"(?:127\.0\.0\.1|localhost|\[::1\])(?::[0-9]{1,5})?", re.IGNORECASE)
_ORIGIN = re.compile(r"https?://(?:[a-z0-9._-]+|\[[0-9a-f:]+\])(?::[0-9]{1,5})?")
_TOKEN = re.compile(r"[\x21-\x7e]{16,200}")


class Refusal(Exception):
    def __init__(self, status: int, reason: str) -> None:
        super().__init__(reason)
        self.status = status


class Access:
    def __init__(self, token: str, origins: Iterable[str] = ()) -> None:
        if not _TOKEN.fullmatch(token):
            raise InvalidInput("the token must be 16 to 200 ASCII characters, with no space")
        self._origins = frozenset(map(_origin, origins))
        # What a browser keeps in place of the token. The next server on this port can read it, and by then it is void.
        self.session = secrets.token_urlsafe(18)
        self._accepted = (token.encode(), self.session.encode())

    def admit(self, request: web.Request) -> None:
        host, origin = request.headers.get("Host", ""), request.headers.get("Origin")
        if not _LOOPBACK_HOST.fullmatch(host):
            raise Refusal(403, "this server answers only as 127.0.0.1 or localhost")
        if origin is not None and origin != f"http://{host.lower()}" and not self.is_guest(request):
            raise Refusal(403, "this origin is refused; --allow-origin lets one use POST /query and POST /capture")
        is_foreign = origin is None and request.headers.get("Sec-Fetch-Site", "none") not in ("none", "same-origin")
        if is_foreign and request.headers.get("Sec-Fetch-Dest") != "document":
            raise Refusal(403, "another site may link to this page, but not load parts of it")
        is_public = request.method == "OPTIONS" or (request.method in ("GET", "HEAD") and request.path in _PUBLIC)
        if not is_public and not self._has_token(request):
            raise Refusal(401, "send the token that `dryrig serve` printed, as `Authorization: Bearer TOKEN`")

    def _has_token(self, request: web.Request) -> bool:
        """Never from a cookie, which a browser would send to every other port of this machine too."""
        scheme, _, given = request.headers.get("Authorization", "").partition(" ")
        matches = [hmac.compare_digest(given.encode(errors="replace"), accepted) for accepted in self._accepted]
        return scheme.lower() == "bearer" and any(matches)

    def is_guest(self, request: web.Request) -> bool:
        return request.path in ACTIONS and request.headers.get("Origin") in self._origins

    def headers(self, request: web.Request) -> dict[str, str]:
        headers = {
            "Cache-Control": "no-store",
            "X-Content-Type-Options": "nosniff",
            "X-Frame-Options": "DENY",
            "Referrer-Policy": "same-origin",
        }
        if self.is_guest(request):
            headers |= {
                "Access-Control-Allow-Origin": request.headers["Origin"],
                "Access-Control-Allow-Methods": "POST",
                "Access-Control-Allow-Headers": "Authorization, Content-Type",
                "Access-Control-Allow-Private-Network": "true",
            }
        return headers


def _origin(text: str) -> str:
    """As a browser spells it."""
    origin = text.lower().removesuffix("/")
    if not _ORIGIN.fullmatch(origin):
        raise InvalidInput("--allow-origin takes one exact origin, such as https://app.example.com, with no path or *")
    return origin.removesuffix(":443" if origin.startswith("https") else ":80")
