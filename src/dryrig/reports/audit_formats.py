"""An audit for programs: JSON and GitHub's annotations."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

from dryrig.audit.findings import Finding
from dryrig.audit.result import Audit
from dryrig.core.text import printable

_STATUSES = ("working", "suspect", "broken", "not-exercised")


def audit_json(audit: Audit, *, strict: bool = False) -> dict[str, Any]:
    statuses = Counter[str](component.status for component in audit.components)
    return {
        "format": 1,
        "source": audit.source,
        "cli": audit.cli,
        "static": audit.static,
        "summary": {
            **{severity: audit.severities[severity] for severity in ("error", "warning", "note")},
            "ignored": len(audit.ignored),
            "components": {status: statuses[status] for status in _STATUSES},
            "undecided": audit.gap(strict=strict),
            "exit_status": audit.exit_status(strict=strict),
            "duration_ms": round(audit.duration_ms),
        },
        "findings": list(map(asdict, audit.findings)),
        "components": list(map(asdict, audit.components)),
        "plugins": [{"name": one.name, "status": one.status, "detail": one.skipped} for one in audit.plugins],
    }


def github_annotations(audit: Audit, *, strict: bool = False) -> Iterator[str]:
    """Errors and warnings only, since GitHub shows few annotations for a step."""
    for finding in audit.findings:
        if finding.severity != "note":
            place = (
                {}
                if audit.is_remote
                else {"file": repository_path(audit, finding.file), "line": str(finding.line or 1)}
            )
            values = {**place, "title": f"dryrig: {finding.code}"}
            properties = ",".join(f"{key}={_property(value)}" for key, value in values.items())
            yield f"::{finding.severity} {properties}::{_data(finding_text(audit, finding, with_file=audit.is_remote))}"
    if gap := audit.gap(strict=strict):
        yield f"::warning title=dryrig::Undecided: {_data(gap)}"


def finding_text(audit: Audit, finding: Finding, *, with_file: bool = False) -> str:
    parts = (
        (f"({finding.cli}) " * (len(audit.clis) > 1), finding.message),
        ("In: ", finding.file * with_file),
        ("Seen: ", finding.evidence),
    )
    return printable("\n".join(label + text for label, text in (*parts, ("Fix: ", finding.fix)) if text))


def repository_path(audit: Audit, file: str) -> str:
    """From the repository's root, where GitHub looks for it; a source that lies elsewhere is its own root."""
    base = os.environ.get("GITHUB_WORKSPACE") or os.getcwd()
    path = Path(os.path.normpath(audit.root / file))
    return str(path.relative_to(base)) if not audit.is_remote and path.is_relative_to(base) else file


def _data(text: str) -> str:
    return printable(text).replace("%", "%25").replace("\n", "%0A")


def _property(text: str) -> str:
    return _data(text).replace(":", "%3A").replace(",", "%2C")
