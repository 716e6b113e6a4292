"""An audit as SARIF 2.1.0, with all that GitHub's code scanning requires."""

from __future__ import annotations

import hashlib
import os
from collections import Counter
from pathlib import Path
from typing import Any
from urllib.parse import quote

from dryrig.audit.codes import FIXES
from dryrig.audit.findings import Finding
from dryrig.audit.result import Audit
from dryrig.core.text import printable
from dryrig.core.version import __version__
from dryrig.files.documents import MAX_BYTES
from dryrig.reports.audit_formats import finding_text, repository_path
from dryrig.sandbox.trees import read_regular_file


def audit_sarif(audit: Audit, *, strict: bool = False) -> dict[str, Any]:
    codes = list(dict.fromkeys(finding.code for finding in audit.findings))
    gap = audit.gap(strict=strict)
    gaps = [{"level": "error", "message": _message(gap)}] if gap else []
    seen = Counter[str]()
    run = {
        "tool": {"driver": {"name": "dryrig", "version": __version__, "rules": list(map(_rule, codes))}},
        "invocations": [{"executionSuccessful": not gaps, "toolExecutionNotifications": gaps}],
        "columnKind": "unicodeCodePoints",
        "results": [_result(audit, finding, codes.index(finding.code), seen) for finding in audit.findings],
    }
    return {"$schema": "https://json.schemastore.org/sarif-2.1.0.json", "version": "2.1.0", "runs": [run]}


def _rule(code: str) -> dict[str, Any]:
    title = code.replace("-", " ").capitalize()
    fix = f" The usual fix: {FIXES[code]}." if code in FIXES else ""
    return {
        "id": code,
        "shortDescription": _message(title),
        "fullDescription": _message(f"{title}, as found by dryrig's audit of an agent's plugin or project.{fix}"),
        "help": _message(f"See {code} in dryrig's docs/findings.md."),
    }


def _result(audit: Audit, finding: Finding, rule: int, seen: Counter[str]) -> dict[str, Any]:
    file = _file_of(audit, finding)
    number = (finding.line or 1) if file == finding.file else 1
    line = _line(audit, file, number)
    location = {
        "artifactLocation": {"uri": quote(repository_path(audit, file), errors="replace")},
        "region": {"startLine": number, "startColumn": 1, "endLine": number, "endColumn": len(line) + 1},
    }
    # GitHub follows an alert by this alone. So it holds no line number, and no message, in which counts and times vary.
    identity = "\0".join((finding.code, finding.cli, finding.plugin, file, "".join(line.split())))
    digest = hashlib.sha256(identity.encode(errors="replace")).hexdigest()[:16]
    seen[digest] += 1
    return {
        "ruleId": finding.code,
        "ruleIndex": rule,
        "level": finding.severity,
        "message": _message(finding_text(audit, finding, with_file=file != finding.file)),
        "locations": [{"physicalLocation": location}],
        "partialFingerprints": {"primaryLocationLineHash": f"{digest}:{seen[digest]}"},
    }


def _file_of(audit: Audit, finding: Finding) -> str:
    """An alert needs a file, so one about a folder, or about what is missing, goes to the nearest that there is."""
    if os.path.isfile(audit.root / finding.file):
        return finding.file
    root = audit.root.resolve()
    for folder in (finding.file, os.path.dirname(finding.file), "."):
        path = Path(os.path.realpath(root / folder))
        if path.is_relative_to(root) and (found := _first_file(path)):
            return str(found.relative_to(root))
    return finding.file


def _first_file(folder: Path) -> Path | None:
    """A plugin's or marketplace's manifest, or else the first file by name."""
    for pattern in (".*-plugin/plugin.json", ".*-plugin/*.json", "*", "*/*", "*/*/*"):
        files = [path for path in folder.glob(pattern) if os.path.isfile(path)]
        if tracked := [path for path in files if path.relative_to(folder).parts[0] not in (".git", ".dryrig")]:
            return min(tracked)
    return None


def _line(audit: Audit, file: str, number: int) -> str:
    """A link out of the source is not followed, since its target may be private."""
    real = Path(os.path.realpath(audit.root / file))
    text = read_regular_file(real, MAX_BYTES) if real.is_relative_to(audit.root.resolve()) else None
    lines = (text or "").split("\n")
    return lines[number - 1].rstrip("\r") if number <= len(lines) else ""


def _message(text: str) -> dict[str, str]:
    # In SARIF, square brackets make a link and braces a placeholder.
    escapes = {"\\": "\\\\", "[": "\\[", "]": "\\]", "{": "{{", "}": "}}"}
    return {"text": printable(text).translate(str.maketrans(escapes))}
