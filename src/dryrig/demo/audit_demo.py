"""The audit of the bundled plugin, and what it must find."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from dryrig.audit.api import audit
from dryrig.audit.result import Audit


def audit_the_plugin() -> Audit:
    """Audit the bundled plugin. It is dryrig's own code, so it needs no sandbox."""
    return replace(audit(Path(__file__).parent / "plugin", sandbox=False), source="bundled")


def went_as_expected(result: Audit) -> bool:
    """Return whether the audit found the one fault that the plugin has."""
    faults = [finding.code for finding in result.findings if finding.severity != "note"]
    statuses = sorted(component.status for component in result.components)
    return faults == ["hook-context-lost"] and statuses == ["broken", "working"]
