"""The `host:port` patterns of allowlists and egress checks."""

from __future__ import annotations

import ipaddress
from dataclasses import dataclass
from fnmatch import fnmatchcase

from dryrig.core.errors import InvalidInput
from dryrig.core.patterns.lazy import lazy_pattern
from dryrig.core.text import shorten

# These are interchangeable, because a client chooses between them by itself.
THIS_MACHINE = ("localhost", "127.0.0.1", "::1")

_MAX_WILDCARDS = 8
_ENDPOINT = lazy_pattern(r"(?:\[(?P<v6>[0-9a-f:.]+)\]|(?P<name>[\w*-]+(?:\.[\w*-]+)*)\.?)(?::(?P<port>[0-9]{1,5}|\*))?")


@dataclass(frozen=True)
class Endpoint:
    """An address, or a host name in which `*` matches anything, dots included. A `port` of None matches any port."""

    host: str
    port: int | None

    def __str__(self) -> str:
        return show_endpoint(self.host, self.port)

    def covers_host(self, host: str) -> bool:
        return fnmatchcase(host, self.host) or (host in THIS_MACHINE and self.host in THIS_MACHINE)

    def covers(self, host: str, port: int | None) -> bool:
        return self.covers_host(host) and self.port in (None, port)


def parse_endpoint(text: object) -> Endpoint:
    """Parse `HOST` or `HOST:PORT`. Raises InvalidInput for anything else."""
    found = _ENDPOINT.fullmatch(text.lower()) if isinstance(text, str) and len(text) <= 260 else None
    try:
        if found and found[0].count("*") <= _MAX_WILDCARDS:
            host = str(ipaddress.IPv6Address(found["v6"])) if found["v6"] else found["name"].encode("idna").decode()
            port = None if found["port"] in (None, "*") else int(found["port"])
            if port is None or 0 < port < 2**16:
                return Endpoint(host, port)
    except ValueError:
        pass
    raise InvalidInput(
        f"{shorten(repr(text), 80)} is not host:port; write it as api.example.com:443, *.example.com:443 or [::1]:8080"
    )


def show_endpoint(host: str, port: int | None) -> str:
    """Return `host:port`, with an IPv6 address in brackets."""
    shown = f"[{host}]" if ":" in host else host
    return shown if port is None else f"{shown}:{port}"


def is_address(host: str) -> bool:
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return False
    return True
