"""Running each drafted case before it is saved, so that it keeps only checks that pass on the audited files."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import Any

from dryrig.agents.generated_cases import body_checks, with_repository
from dryrig.agents.plugin import Plugin
from dryrig.audit.observations import CaseDraft
from dryrig.cases.parser import cases_from_mappings
from dryrig.checks.framework.base import parse_check
from dryrig.config import Config
from dryrig.core.errors import DryrigError, InvalidInput
from dryrig.core.trace import Trace
from dryrig.sandbox.policy import SandboxMode


def validate_draft(draft: CaseDraft, plugin: Plugin, sandbox: SandboxMode) -> CaseDraft:
    """Return the draft with its passing pins as checks, or with the reason why the case itself fails."""
    draft = _with_body_pinned(draft, plugin)
    if draft.shows_error:
        return draft
    section = {draft.source_key: plugin.root, "cli": plugin.cli, "sandbox": sandbox, **draft.arguments}
    try:
        [case] = cases_from_mappings(
            [{"id": "probe", draft.target: section, "checks": draft.checks}], Config(plugin.root)
        )
        traces = [case.as_scripted().run() for _ in range(draft.tries)]
    except DryrigError as error:
        return replace(draft, failure=str(error))
    for result in (named.check.evaluate(trace) for named in case.checks for trace in traces):
        if result.outcome != "pass":
            return replace(draft, failure=f"expected {result.expected}, but {result.observed}")
    pinned = [check for pin in draft.pins for check in _passing_checks(pin, traces)]
    return replace(draft, checks=[*draft.checks, *pinned], pins=[])


def _with_body_pinned(draft: CaseDraft, plugin: Plugin) -> CaseDraft:
    """Add pins for the text of the skill, command or agent that the draft is about, if any."""
    for kind, components in {"skill": plugin.skills, "command": plugin.commands, "agent": plugin.agents}.items():
        for component in components:
            if draft.id == f"{kind}-{component.name}":
                pins = body_checks(component)
                if kind != "agent":
                    description = component.description.partition("\n")[0]
                    pins.insert(0, {"skill_offered": {"name": component.name, "description": description}})
                return replace(draft, arguments=with_repository(draft.arguments, component), pins=pins)
    return draft


def _passing_checks(pin: dict[str, Any], traces: list[Trace]) -> list[Any]:
    """Return the pin itself, or else checks for the pieces of its text that neither vary nor are secret."""
    redactor = traces[0].redactor()
    if _passes(pin, traces) and not redactor.holds_secret_in(pin):
        return [pin]
    pieces = re.split(r"\n|\*{4,}", redactor.text(pin.get("request_contains", "")))
    checks = [{"request_contains": piece.strip()} for piece in pieces] if len(pieces) > 1 else []
    return [check for check in checks if _passes(check, traces)]


def _passes(check: Any, traces: list[Trace]) -> bool:
    try:
        parsed = parse_check(check)
        return all(parsed.evaluate(trace).outcome == "pass" for trace in traces)
    except InvalidInput:
        return False
