"""Holding a run to what its adapter declares that the CLI cannot do."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TypeVar

import msgspec

from dryrig.agents.spec import AgentSpec, agent_spec
from dryrig.core.errors import InvalidInput
from dryrig.core.trace import Trace

_T = TypeVar("_T", bound=Trace)
_OF_AGENTS = ("hooks", "tools", "requests", "output", "session", "files", "egress")


def refuse_arguments(spec: AgentSpec, limits: Mapping[str, str]) -> None:
    """Raise InvalidInput for an argument that is not at its default, and that the CLI has no use for."""
    names = [key.removeprefix("argument:") for key in limits if key.startswith("argument:")]
    plain = agent_spec({"prompt": "any", "cli": spec.cli}) if names else spec
    for name in names:
        if getattr(spec, name, None) != getattr(plain, name, None):
            raise InvalidInput(f"{name} cannot be used with {spec.cli}: {limits[f'argument:{name}']}", path=(name,))


def with_limits(trace: _T, limits: Mapping[str, str]) -> _T:
    """`trace` with the limits that checks consult. They are saved with it, so that it scores the same later."""
    unreported = dict.fromkeys(_OF_AGENTS, f"the adapter of {trace.cli} does not report them")
    unobserved = {name: why for name, why in (unreported | trace.unobserved).items() if name not in trace.observed}
    return msgspec.structs.replace(trace, limits={**limits, **trace.limits}, unobserved=unobserved)
