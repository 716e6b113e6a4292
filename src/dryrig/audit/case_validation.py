"""Running each case before it is saved, so that it holds only checks that pass on the audited files."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from dryrig.agents.generated_cases import body_checks, with_repository
from dryrig.agents.plugin import Plugin
from dryrig.audit.findings import Probe
from dryrig.cases.parser import given_cases
from dryrig.checks.base import parse_check
from dryrig.config import Config
from dryrig.core.errors import DryrigError, InvalidInput
from dryrig.core.trace import Trace
from dryrig.sandbox.policy import SandboxMode


def with_body(probe: Probe, plugin: Plugin) -> Probe:
    """The probe of a skill, command or agent, with its text pinned."""
    kinds = {"skill": plugin.skills, "command": plugin.commands, "agent": plugin.agents}
    for kind, components in kinds.items():
        for component in components:
            if probe.id == f"{kind}-{component.name}":
                description = component.description.partition("\n")[0]
                offered = {"skill_offered": {"name": component.name, "description": description}}
                pins = [*([offered] if kind != "agent" else []), *body_checks(component)]
                return replace(probe, arguments=with_repository(probe.arguments, component), pins=pins)
    return probe


def proven(probe: Probe, root: Path, cli: str, sandbox: SandboxMode) -> Probe:
    """The probe with those of its pins that hold as checks, or with the reason why it does not pass by itself."""
    if probe.shows_error:
        return probe
    section = {probe.source_key: root, "cli": cli, "sandbox": sandbox, **probe.arguments}
    try:
        [case] = given_cases([{"id": "probe", probe.target: section, "checks": probe.checks}], Config(root))
        assert case.run
        traces = [case.run() for _ in range(probe.tries)]
    except DryrigError as error:
        return replace(probe, failure=str(error))
    for result in (named.check.evaluate(trace) for named in case.checks for trace in traces):
        if result.outcome != "pass":
            return replace(probe, failure=f"expected {result.expected}, but {result.observed}")
    held = [check for pin in probe.pins for check in _what_holds(pin, traces)]
    return replace(probe, checks=[*probe.checks, *held], pins=[])


def _what_holds(pin: dict[str, Any], traces: list[Trace]) -> Iterator[Any]:
    """The check itself, or else the pieces of its text that neither vary nor are secret."""
    redactor = traces[0].redactor()
    if _passes(pin, traces) and not redactor.holds_secret_in(pin):
        yield pin
    elif len(pieces := re.split(r"\n|\*{4,}", redactor.text(pin.get("request_contains", "")))) > 1:
        lines = ({"request_contains": piece.strip()} for piece in pieces)
        yield from (line for line in lines if _passes(line, traces))


def _passes(written: Any, traces: list[Trace]) -> bool:
    with contextlib.suppress(InvalidInput):
        check = parse_check(written)
        return all(check.evaluate(trace).outcome == "pass" for trace in traces)
    return False
