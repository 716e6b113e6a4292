"""URL validation, and the rule for which parts of a URL may be a secret."""

from __future__ import annotations

import base64
import re
from urllib.parse import SplitResult, parse_qsl, unquote, urlsplit

from dryrig.core.errors import InvalidInput

# A path segment of this length could be a key, so its URL is never saved.
_MIN_KEY_LENGTH = 12
# Shorter segments are masked only if they have a digit or a capital, because words such as `conversations` are common.
_MIN_WORDLIKE_KEY_LENGTH = 16


def check_url(url: object, name: str, *, lenient: bool = False) -> str:
    """Return a valid HTTP or HTTPS URL, stripped. An error calls it `name`, since the URL itself may hold a key.

    `lenient` also allows a login, spaces and non-ASCII text, for a client that encodes them itself.
    """
    text = url.strip() if isinstance(url, str) else ""
    allowed = "[^\x00-\x08\x0a-\x1f\x7f\ud800-\udfff]+" if lenient else "[!-~]+"
    if not re.fullmatch(allowed, text) or origin_of(text) is None:
        raise InvalidInput(f"{name} is not valid; write it as http://HOST:PORT/PATH or https://HOST/PATH")
    if not lenient and "@" in urlsplit(text).netloc:
        raise InvalidInput(f"{name} holds a user or password; give the key in a variable instead")
    return text


def origin_of(url: str) -> tuple[str, str, int] | None:
    """Return the scheme, host and port of an HTTP or HTTPS URL, or None for anything else."""
    try:
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
            return None
        parts.hostname.encode("idna")
    except ValueError:
        return None
    return parts.scheme, parts.hostname, parts.port or (443 if parts.scheme == "https" else 80)


class SecretUrl:
    """A valid URL that may hold a key in its login, path, query or fragment. Its repr does not show the URL."""

    def __init__(self, url: str) -> None:
        self._url = url.strip()
        self._parts = urlsplit(self._url)

    @property
    def may_hold_secret(self) -> bool:
        """Whether any part could be a key, in which case the URL must not be saved."""
        has_long_segment = any(len(segment) >= _MIN_KEY_LENGTH for segment in self._parts.path.split("/"))
        return has_long_segment or bool(self.secrets)

    @property
    def secrets(self) -> set[str]:
        """The parts to mask, raw and decoded: the login, query values, fragment and token-like path segments."""
        parts = self._parts
        found = {pair.split("=", 1)[-1] for pair in parts.query.split("&")}
        found.update(value for _, value in parse_qsl(parts.query))
        found.update(filter(_looks_like_token, parts.path.split("/")))
        found.add(parts.fragment)
        return {*found, *map(unquote, found), *self.login_secrets} - {""}

    @property
    def login_secrets(self) -> set[str]:
        """The password (or else the user name), and the login as a Basic `Authorization` header encodes it."""
        if "@" not in self._parts.netloc:
            return set()
        user, password = unquote(self._parts.username or ""), unquote(self._parts.password or "")
        pairs = (f"{user}:{password}".encode(encoding, "replace") for encoding in ("utf-8", "latin-1"))
        return {password or user, *(base64.b64encode(pair).decode() for pair in pairs)}

    @property
    def webhook_secrets(self) -> set[str]:
        """The parts to mask when the URL is itself the key: also the whole URL, its path and its pieces."""
        target = SplitResult("", "", *self._parts[2:]).geturl()
        pieces = re.findall("[^/?&=]+", target)
        return {self._url, target, *pieces[-1:], *filter(_looks_like_token, pieces), *self.secrets}


def _looks_like_token(segment: str) -> bool:
    if len(segment) >= _MIN_WORDLIKE_KEY_LENGTH:
        return True
    return len(segment) >= _MIN_KEY_LENGTH and bool(re.search("[0-9A-Z]", segment))
