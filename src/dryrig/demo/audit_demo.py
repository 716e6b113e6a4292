"""The audit of the bundled plugin, and what it must find."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from dryrig.audit.marketplace import audit
from dryrig.audit.result import Audit


def audit_the_plugin() -> Audit:
    """It is our own code, so it needs no sandbox."""
    return replace(audit(Path(__file__).parent / "plugin", sandbox=False), source="bundled")


def went_as_expected(result: Audit) -> bool:
    faults = [finding.code for finding in result.findings if finding.severity != "note"]
    statuses = sorted(component.status for component in result.components)
    return faults == ["hook-context-lost"] and statuses == ["broken", "working"]
