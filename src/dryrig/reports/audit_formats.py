"""An audit for programs: JSON, SARIF and GitHub's annotations."""

from __future__ import annotations

import hashlib
import os
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any
from urllib.parse import quote

from dryrig import __version__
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
            "undecided": audit.gap,
            "exit_status": audit.exit_status(strict=strict),
            "duration_ms": round(audit.duration_ms),
        },
        "findings": list(map(asdict, audit.findings)),
        "components": list(map(asdict, audit.components)),
        "plugins": [{"name": one.name, "status": one.status, "detail": one.skipped} for one in audit.plugins],
    }


def audit_sarif(audit: Audit) -> dict[str, Any]:
    codes = list(dict.fromkeys(finding.code for finding in audit.findings))
    rules = [
        {
            "id": code,
            "shortDescription": {"text": code.replace("-", " ").capitalize()},
            "help": {"text": f"See {code} in dryrig's docs/findings.md."},
        }
        for code in codes
    ]
    gaps = [{"level": "error", "message": {"text": audit.gap}}] if audit.gap else []
    run = {
        "tool": {"driver": {"name": "dryrig", "version": __version__, "rules": rules}},
        "invocations": [{"executionSuccessful": not gaps, "toolExecutionNotifications": gaps}],
        "results": [_result(audit, finding, codes.index(finding.code)) for finding in audit.findings],
    }
    return {"$schema": "https://json.schemastore.org/sarif-2.1.0.json", "version": "2.1.0", "runs": [run]}


def github_annotations(audit: Audit) -> Iterator[str]:
    """Errors and warnings only, since GitHub shows few annotations for a step."""
    for finding in audit.findings:
        if finding.severity != "note":
            place = {} if audit.is_remote else {"file": _path(audit, finding), "line": str(finding.line or 1)}
            values = {**place, "title": f"dryrig: {finding.code}"}
            properties = ",".join(f"{key}={_property(value)}" for key, value in values.items())
            yield f"::{finding.severity} {properties}::{_data(_text(audit, finding, with_file=audit.is_remote))}"
    if audit.gap:
        yield f"::warning title=dryrig::Undecided: {audit.gap}"


def _result(audit: Audit, finding: Finding, rule: int) -> dict[str, Any]:
    # In SARIF, square brackets make a link and braces a placeholder.
    text = _text(audit, finding).translate({ord(mark): f"\\{mark}" for mark in "\\[]"})
    uri = quote(_path(audit, finding), errors="replace")
    location = {"artifactLocation": {"uri": uri}, "region": {"startLine": finding.line or 1}}
    identity = "\0".join(
        (finding.code, finding.file, finding.component, finding.message, *[finding.cli] * (len(audit.clis) > 1))
    )
    return {
        "ruleId": finding.code,
        "ruleIndex": rule,
        "level": finding.severity,
        "message": {"text": text.replace("{", "{{").replace("}", "}}")},
        "locations": [{"physicalLocation": location}],
        "partialFingerprints": {"dryrig/v1": hashlib.sha256(identity.encode(errors="replace")).hexdigest()[:32]},
    }


def _text(audit: Audit, finding: Finding, *, with_file: bool = False) -> str:
    parts = (
        (f"({finding.cli}) " * (len(audit.clis) > 1), finding.message),
        ("In: ", finding.file * with_file),
        ("Seen: ", finding.evidence),
    )
    return printable("\n".join(label + text for label, text in (*parts, ("Fix: ", finding.fix)) if text))


def _path(audit: Audit, finding: Finding) -> str:
    """From the repository's root, where GitHub looks for it; a source that lies elsewhere is its own root."""
    base = os.environ.get("GITHUB_WORKSPACE") or os.getcwd()
    path = Path(os.path.normpath(audit.root / finding.file))
    return str(path.relative_to(base)) if not audit.is_remote and path.is_relative_to(base) else finding.file


def _data(text: str) -> str:
    return printable(text).replace("%", "%25").replace("\n", "%0A")


def _property(text: str) -> str:
    return _data(text).replace(":", "%3A").replace(",", "%2C")
