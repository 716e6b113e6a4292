"""An audit as SARIF 2.1.0, with all that GitHub's code scanning requires."""

from __future__ import annotations

import hashlib
import os
from collections import Counter
from pathlib import Path
from typing import Any
from urllib.parse import quote

from dryrig.audit.result import Audit
from dryrig.core.diagnostics import Diagnostic, Rule
from dryrig.core.text import printable
from dryrig.core.version import __version__
from dryrig.files.documents import MAX_BYTES
from dryrig.reports.audit.formats import finding_text, repository_path
from dryrig.rules import rule_of
from dryrig.sandbox.trees import read_regular_file


def audit_sarif(audit: Audit, *, strict: bool = False) -> dict[str, Any]:
    """Return the SARIF document for an audit."""
    rules = {finding.code: rule_of(finding) for finding in audit.findings}
    reason = audit.why_undecided(strict=strict)
    notifications = [{"level": "error", "message": _message(reason)}] if reason else []
    seen = Counter[str]()
    run = {
        "tool": {"driver": {"name": "dryrig", "version": __version__, "rules": list(map(_descriptor, rules.values()))}},
        "invocations": [{"executionSuccessful": not reason, "toolExecutionNotifications": notifications}],
        "columnKind": "unicodeCodePoints",
        "results": [_result(audit, finding, list(rules).index(finding.code), seen) for finding in audit.findings],
    }
    return {"$schema": "https://json.schemastore.org/sarif-2.1.0.json", "version": "2.1.0", "runs": [run]}


def _descriptor(rule: Rule) -> dict[str, Any]:
    return {
        "id": rule.code,
        "shortDescription": _message(rule.code.replace("-", " ").capitalize()),
        "fullDescription": _message(f"{rule.summary}."),
        "help": _message(f"The usual fix: {rule.fix}."),
        "defaultConfiguration": {"level": rule.severity},
    }


def _result(audit: Audit, finding: Diagnostic, rule_index: int, seen: Counter[str]) -> dict[str, Any]:
    file = _file_of(audit, finding)
    number = (finding.line or 1) if file == finding.file else 1
    line = _read_line(audit, file, number)
    location = {
        "artifactLocation": {"uri": quote(repository_path(audit, file), errors="replace")},
        "region": {"startLine": number, "startColumn": 1, "endLine": number, "endColumn": len(line) + 1},
    }
    # GitHub tracks an alert by this alone, so it has no line number, and no message, in which counts and times vary.
    identity = "\0".join((finding.code, finding.cli, finding.plugin, file, "".join(line.split())))
    digest = hashlib.sha256(identity.encode(errors="replace")).hexdigest()[:16]
    seen[digest] += 1
    return {
        "ruleId": finding.code,
        "ruleIndex": rule_index,
        "level": finding.severity,
        "message": _message(finding_text(audit, finding, with_file=file != finding.file)),
        "locations": [{"physicalLocation": location}],
        "partialFingerprints": {"primaryLocationLineHash": f"{digest}:{seen[digest]}"},
    }


def _file_of(audit: Audit, finding: Diagnostic) -> str:
    """Return the file for an alert. A finding about a folder or a missing file gets the nearest existing file."""
    if os.path.isfile(audit.root / finding.file):
        return finding.file
    root = audit.root.resolve()
    for folder in (finding.file, os.path.dirname(finding.file), "."):
        path = Path(os.path.realpath(root / folder))
        if path.is_relative_to(root) and (found := _first_file(path)):
            return str(found.relative_to(root))
    return finding.file


def _first_file(folder: Path) -> Path | None:
    """Return a plugin's or marketplace's manifest, or else the first file by name."""
    for pattern in (".*-plugin/plugin.json", ".*-plugin/*.json", "*", "*/*", "*/*/*"):
        files = [path for path in folder.glob(pattern) if os.path.isfile(path)]
        if tracked := [path for path in files if path.relative_to(folder).parts[0] not in (".git", ".dryrig")]:
            return min(tracked)
    return None


def _read_line(audit: Audit, file: str, number: int) -> str:
    """Return one line of a file. A link out of the source is not followed, since its target may be private."""
    real = Path(os.path.realpath(audit.root / file))
    text = read_regular_file(real, MAX_BYTES) if real.is_relative_to(audit.root.resolve()) else None
    lines = (text or "").split("\n")
    return lines[number - 1].rstrip("\r") if number <= len(lines) else ""


def _message(text: str) -> dict[str, str]:
    # In SARIF, square brackets make a link and braces a placeholder.
    escapes = {"\\": "\\\\", "[": "\\[", "]": "\\]", "{": "{{", "}": "}}"}
    return {"text": printable(text).translate(str.maketrans(escapes))}
