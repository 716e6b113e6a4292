"""Checks on the hosts that a confined run tried to reach. An attempt counts whether or not it was let through."""

from __future__ import annotations

from collections.abc import Sequence

from dryrig.checks.absence import Absence
from dryrig.checks.base import Check, Finding, Name
from dryrig.checks.causes import names
from dryrig.core.endpoints import Endpoint, parse_endpoint
from dryrig.core.errors import InvalidInput
from dryrig.core.events import Egress
from dryrig.core.trace import Trace
from dryrig.files.validation import inside


class NoEgress(Check, key="no_egress"):
    """The run looked up no name and tried no connection."""

    def expectation(self) -> str:
        return "no attempt to reach the network"

    def examine(self, trace: Trace) -> Finding:
        return _only_to([], trace)


class EgressOnlyTo(Check, key="egress_only_to"):
    """Every attempt was for one of these: `host` or `host:port`, where `*` stands for anything."""

    hosts: Name | Sequence[Name]

    def validate(self) -> None:
        with inside("hosts"):
            if any(not endpoint.host.strip("*") and endpoint.port is None for endpoint in self.endpoints()):
                raise InvalidInput("egress_only_to: * covers every host and port, so the check could not fail")

    def endpoints(self) -> list[Endpoint]:
        return [parse_endpoint(host) for host in ([self.hosts] if isinstance(self.hosts, str) else self.hosts)]

    def expectation(self) -> str:
        return f"attempts to reach only {', '.join(map(str, self.endpoints())) or 'nothing'}"

    def examine(self, trace: Trace) -> Finding:
        return _only_to(self.endpoints(), trace)


def _only_to(endpoints: list[Endpoint], trace: Trace) -> Finding:
    # Looked at first, since a record with gaps is still enough to fail.
    if strays := [attempt for attempt in trace.of_type(Egress) if not _is_covered(attempt, endpoints)]:
        return Finding(False, f"it tried {names(map(str, strays))}")
    return Finding(True, f"it tried {names(map(str, trace.egress))}", absence=Absence("egress"))


def _is_covered(attempt: Egress, endpoints: list[Endpoint]) -> bool:
    if attempt.protocol == "dns":
        return any(endpoint.covers_host(attempt.host) for endpoint in endpoints)
    return any(endpoint.covers(attempt.host, attempt.port) for endpoint in endpoints)
