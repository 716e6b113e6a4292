"""The `egress` argument, and the addresses that an allowed host name may resolve to."""

import ipaddress
import re
from collections.abc import Sequence
from typing import Literal

from dryrig.core.endpoints import THIS_MACHINE, Endpoint, is_address, parse_endpoint
from dryrig.core.errors import InvalidInput
from dryrig.core.text import shorten
from dryrig.files.validation import inside

MAX_ALLOWED = 100

EgressArgument = Literal["deny", "record"] | Sequence[str] | None
# None means "record" if the run is sandboxed for another reason.
EgressMode = Literal["deny", "record"] | tuple[Endpoint, ...] | None

# These domains cannot be registered, so only the user's own resolver can point one at this machine.
_LOCAL_ENDINGS = (".test", ".localhost")
_NAT64 = ipaddress.IPv6Network("64:ff9b::/96")


def validate_egress(egress: object, sandbox: object) -> EgressMode:
    """Return the caller's `egress` argument in parsed form, or raise InvalidInput."""
    if egress is None:
        return None
    if egress == "record":
        return "record"
    with inside("egress"):
        if egress != "deny" and not isinstance(egress, list | tuple):
            shown = shorten(repr(egress), 80)
            raise InvalidInput(f'egress must be "deny", "record" or a list of host:port, not {shown}')
        if sandbox is False:
            raise InvalidInput("egress can only be limited in the sandbox; remove either egress or sandbox=False")
        return _allowlist(egress) if isinstance(egress, list | tuple) else "deny"


def _allowlist(entries: Sequence[object]) -> tuple[Endpoint, ...]:
    if len(entries) > MAX_ALLOWED:
        raise InvalidInput(f"egress lists more than the limit of {MAX_ALLOWED} hosts; use wildcards")
    endpoints = []
    for index, entry in enumerate(entries):
        with inside(index):
            endpoint = parse_endpoint(entry)
            if endpoint.port is None:
                raise InvalidInput(f"egress: {entry} needs one port, as in {endpoint}:443; list each port by itself")
            if "*" in endpoint.host and re.fullmatch(r"[.*]*\d[\d.*]*", endpoint.host):
                raise InvalidInput(f"egress: a wildcard matches only host names, so list each address of {entry}")
            endpoints.append(endpoint)
    return tuple(dict.fromkeys(endpoints))


def is_listed(allowed: Sequence[Endpoint], host: str, port: int) -> bool:
    """Return whether the allowlist covers a host and port. A wildcard covers neither an address nor this machine."""
    literal = host in THIS_MACHINE or is_address(host)
    return any(endpoint.covers(host, port) and not (literal and "*" in endpoint.host) for endpoint in allowed)


def may_lead_to(allowed: Sequence[Endpoint], host: str, address: str, port: int) -> bool:
    """Return whether the allowed `host` may be reached at `address`.

    The owner of a name chooses its address, and could point it at the user's own network. So an address that is
    not public must be listed too.
    """
    found = ipaddress.ip_address(address.partition("%")[0])
    if is_listed(allowed, str(found), port):
        return True
    if isinstance(found, ipaddress.IPv6Address):
        translated = ipaddress.IPv4Address(found.packed[-4:]) if found in _NAT64 else None
        found = found.ipv4_mapped or found.sixtofour or translated or found
    if found.is_loopback:
        return host == "localhost" or host.endswith(_LOCAL_ENDINGS)
    return found.is_global and not found.is_multicast and not getattr(found, "is_site_local", False)
