"""An audit as JSON, and as annotations for GitHub Actions."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any, get_args

from dryrig.audit.observations import ComponentStatus
from dryrig.audit.result import Audit
from dryrig.core.diagnostics import SEVERITIES, Diagnostic
from dryrig.core.text import printable

_FINDING_KEYS = (
    "code",
    "severity",
    "message",
    "file",
    "line",
    "evidence",
    "fix",
    "component",
    "plugin",
    "cli",
    "works_in",
)


def audit_json(audit: Audit, *, strict: bool = False) -> dict[str, Any]:
    """Return the document that `--json` prints."""
    statuses = Counter[str](component.status for component in audit.components)
    return {
        "format": 1,
        "source": audit.source,
        "cli": audit.cli,
        "static": audit.static,
        "summary": {
            **{severity: audit.severities[severity] for severity in SEVERITIES},
            "ignored": len(audit.ignored),
            "components": {status: statuses[status] for status in get_args(ComponentStatus)},
            "undecided": audit.why_undecided(strict=strict),
            "exit_status": audit.exit_status(strict=strict),
            "duration_ms": round(audit.duration_ms),
        },
        "findings": [{key: getattr(finding, key) for key in _FINDING_KEYS} for finding in audit.findings],
        "components": list(map(asdict, audit.components)),
        "plugins": [{"name": item.name, "status": item.status, "detail": item.skipped} for item in audit.plugins],
    }


def github_annotations(audit: Audit, *, strict: bool = False) -> Iterator[str]:
    """Yield a workflow command for each error and warning. Notes are left out, since GitHub shows few annotations."""
    for finding in audit.findings:
        if finding.severity == "note":
            continue
        properties = {"title": f"dryrig: {finding.code}"}
        if not audit.is_remote:
            properties = {"file": repository_path(audit, finding.file), "line": str(finding.line or 1), **properties}
        joined = ",".join(f"{key}={_escape_property(value)}" for key, value in properties.items())
        yield f"::{finding.severity} {joined}::{_escape(finding_text(audit, finding, with_file=audit.is_remote))}"
    if reason := audit.why_undecided(strict=strict):
        yield f"::warning title=dryrig::Undecided: {_escape(reason)}"


def finding_text(audit: Audit, finding: Diagnostic, *, with_file: bool = False) -> str:
    """Return a finding as plain text, with one line for each part."""
    parts = {
        f"({finding.cli}) " if audit.compares_clis else "": finding.message,
        "In: ": finding.file if with_file else "",
        "Seen: ": finding.evidence,
        "Fix: ": finding.fix,
    }
    return printable("\n".join(label + text for label, text in parts.items() if text))


def repository_path(audit: Audit, file: str) -> str:
    """Return a file's path from the repository's root, as GitHub needs it. A source elsewhere is its own root."""
    base = os.environ.get("GITHUB_WORKSPACE") or os.getcwd()
    path = Path(os.path.normpath(audit.root / file))
    return str(path.relative_to(base)) if not audit.is_remote and path.is_relative_to(base) else file


def _escape(text: str) -> str:
    return printable(text).replace("%", "%25").replace("\n", "%0A")


def _escape_property(text: str) -> str:
    return _escape(text).replace(":", "%3A").replace(",", "%2C")
