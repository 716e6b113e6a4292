"""Checks on the hosts that a sandboxed run tried to reach. An attempt counts whether or not it was allowed."""

from __future__ import annotations

from collections.abc import Sequence

from dryrig.checks.evidence.attempts import Absence
from dryrig.checks.evidence.causes import names
from dryrig.checks.framework.base import Assessment, Check, Name, as_tuple
from dryrig.core.endpoints import Endpoint, parse_endpoint
from dryrig.core.errors import InvalidInput
from dryrig.core.events import Egress
from dryrig.core.trace import Trace
from dryrig.files.validation import inside


class NoEgress(Check, key="no_egress"):
    """Passes when the run looked up no outside host and contacted none.

    The check is inconclusive unless the run was sandboxed and recorded all its connections. It is also inconclusive
    if a call or hook that might have connected never ran, crashed, or was still running at the end.
    """

    def expectation(self) -> str:
        return "no attempt to reach the network"

    def examine(self, trace: Trace) -> Assessment:
        return _examine_attempts([], trace)


class EgressOnlyTo(Check, key="egress_only_to"):
    """Passes when every attempt to reach the network was to one of these hosts.

    The check is inconclusive in the same cases as `no_egress`.

    Args:
        hosts: One or more `host` or `host:port` patterns, where `*` matches anything.
    """

    hosts: Name | Sequence[Name]

    @property
    def endpoints(self) -> list[Endpoint]:
        return [parse_endpoint(host) for host in as_tuple(self.hosts)]

    def validate(self) -> None:
        with inside("hosts"):
            if any(not endpoint.host.strip("*") and endpoint.port is None for endpoint in self.endpoints):
                raise InvalidInput("egress_only_to: * covers every host and port, so the check could not fail")

    def expectation(self) -> str:
        return f"attempts to reach only {', '.join(map(str, self.endpoints)) or 'nothing'}"

    def examine(self, trace: Trace) -> Assessment:
        return _examine_attempts(self.endpoints, trace)


def _examine_attempts(allowed: list[Endpoint], trace: Trace) -> Assessment:
    # An incomplete record is enough to fail, so this comes before `trace.egress`, which needs a complete one.
    if others := [attempt for attempt in trace.of_type(Egress) if not _is_covered(attempt, allowed)]:
        return Assessment(False, f"the run tried {names(map(str, others))}")
    return Assessment(True, f"the run tried {names(map(str, trace.egress))}", absence=Absence("egress"))


def _is_covered(attempt: Egress, endpoints: list[Endpoint]) -> bool:
    if attempt.protocol == "dns":
        return any(endpoint.covers_host(attempt.host) for endpoint in endpoints)
    return any(endpoint.covers(attempt.host, attempt.port) for endpoint in endpoints)
