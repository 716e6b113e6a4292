"""An audit for programs: as JSON, as annotations for GitHub Actions, and as SARIF 2.1.0 for code scanning."""

from __future__ import annotations

import hashlib
import os
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any, get_args
from urllib.parse import quote

from dryrig.audit.hooks.static_analysis.scripts import read_line
from dryrig.audit.observations import ComponentStatus
from dryrig.audit.result import Audit, Fixes
from dryrig.core.diagnostics import SEVERITIES, Diagnostic, Rule
from dryrig.core.errors import Place
from dryrig.core.text import printable
from dryrig.core.version import __version__
from dryrig.reports.annotations import annotation, repository_path
from dryrig.rules import rule_of

_FINDING_KEYS = "code severity message file line evidence fix component components plugin cli works_in"


def audit_json(audit: Audit, *, strict: bool = False) -> dict[str, Any]:
    """Return the document that `--json` prints."""
    statuses = Counter[str](component.status for component in audit.components)
    return {
        "format": 1,
        "source": audit.source,
        "cli": ",".join(audit.clis),
        "static": audit.static,
        "partial": audit.is_partial,
        "summary": {
            **{severity: audit.severities[severity] for severity in SEVERITIES},
            "ignored": len(audit.ignored),
            "components": {status: statuses[status] for status in get_args(ComponentStatus)},
            "undecided": audit.why_undecided(strict=strict),
            "exit_status": audit.exit_status(strict=strict),
            "duration_ms": round(audit.duration_ms),
        },
        "findings": list(map(_finding_json, audit.findings)),
        "components": list(map(asdict, audit.components)),
        "plugins": [{"name": item.name, "status": item.status, "detail": item.skipped} for item in audit.plugins],
        **(_fixes_json(audit.fixes) if audit.fixes else {}),
    }


def _finding_json(finding: Diagnostic) -> dict[str, Any]:
    return {key: getattr(finding, key) for key in _FINDING_KEYS.split()} | {"fixable": finding.is_fixable}


def _fixes_json(fixes: Fixes) -> dict[str, Any]:
    return {
        "fixed": list(map(_finding_json, fixes.fixed)),
        "not_fixed": [_finding_json(finding) | {"reason": reason} for finding, reason in fixes.rejected],
        **({"patch": fixes.patch} if fixes.dry_run else {}),
    }


def github_annotations(audit: Audit, *, strict: bool = False) -> Iterator[str]:
    """Yield a workflow command for each error and warning. Notes are left out, since GitHub shows few annotations."""
    for finding in audit.findings:
        if finding.severity == "note":
            continue
        place = None if audit.is_remote else Place(_repository_path(audit, finding.file), finding.line)
        text = _finding_text(audit, finding, with_file=audit.is_remote)
        yield annotation(finding.severity, text, f"dryrig: {finding.code}", place)
    if reason := audit.why_undecided(strict=strict):
        yield annotation("warning", f"Undecided: {reason}")


def audit_sarif(audit: Audit, *, strict: bool = False) -> dict[str, Any]:
    """Return the SARIF document for an audit."""
    rules = {finding.code: rule_of(finding) for finding in audit.findings}
    reason = audit.why_undecided(strict=strict)
    notifications = [{"level": "error", "message": _sarif_message(reason)}] if reason else []
    descriptors, seen = list(map(_sarif_rule, rules.values())), Counter[str]()
    run = {
        "tool": {"driver": {"name": "dryrig", "version": __version__, "rules": descriptors}},
        "invocations": [{"executionSuccessful": not reason, "toolExecutionNotifications": notifications}],
        "columnKind": "unicodeCodePoints",
        "results": [_sarif_result(audit, item, list(rules).index(item.code), seen) for item in audit.findings],
    }
    return {"$schema": "https://json.schemastore.org/sarif-2.1.0.json", "version": "2.1.0", "runs": [run]}


def _sarif_rule(rule: Rule) -> dict[str, Any]:
    return {
        "id": rule.code,
        "shortDescription": _sarif_message(rule.code.replace("-", " ").capitalize()),
        "fullDescription": _sarif_message(f"{rule.summary}."),
        "help": _sarif_message(f"The usual fix: {rule.fix}."),
        "defaultConfiguration": {"level": rule.severity},
    }


def _sarif_result(audit: Audit, finding: Diagnostic, rule_index: int, seen: Counter[str]) -> dict[str, Any]:
    file = _file_of(audit, finding)
    number = (finding.line or 1) if file == finding.file else 1
    line = read_line(audit.root, audit.root / file, number)
    location = {
        "artifactLocation": {"uri": quote(_repository_path(audit, file), errors="replace")},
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
        "message": _sarif_message(_finding_text(audit, finding, with_file=file != finding.file)),
        "locations": [{"physicalLocation": location}],
        "partialFingerprints": {"primaryLocationLineHash": f"{digest}:{seen[digest]}"},
    }


def _file_of(audit: Audit, finding: Diagnostic) -> str:
    """Return the file for an alert. A folder or a missing file gets the nearest manifest, or else any file."""
    if os.path.isfile(audit.root / finding.file):
        return finding.file
    root = audit.root.resolve()
    folders = [Path(os.path.realpath(root / name)) for name in (finding.file, os.path.dirname(finding.file), ".")]
    for folder in (folder for folder in folders if folder.is_relative_to(root)):
        for pattern in (".*-plugin/plugin.json", ".*-plugin/*.json", "*", "*/*", "*/*/*"):
            files = [path for path in folder.glob(pattern) if os.path.isfile(path)]
            if tracked := [path for path in files if path.relative_to(folder).parts[0] not in (".git", ".dryrig")]:
                return str(min(tracked).relative_to(root))
    return finding.file


def _sarif_message(text: str) -> dict[str, str]:
    # In SARIF, square brackets make a link and braces a placeholder.
    escapes = {"\\": "\\\\", "[": "\\[", "]": "\\]", "{": "{{", "}": "}}"}
    return {"text": printable(text).translate(str.maketrans(escapes))}


def _finding_text(audit: Audit, finding: Diagnostic, *, with_file: bool = False) -> str:
    """Return a finding as plain text, with one line for each part."""
    parts = {
        f"({finding.cli}) " if audit.compares_clis else "": finding.message,
        "In: ": finding.file if with_file else "",
        "For: ": audit.components_to_name(finding),
        "Seen: ": finding.evidence,
        "Fix: ": finding.fix,
    }
    return printable("\n".join(label + text for label, text in parts.items() if text))


def _repository_path(audit: Audit, file: str) -> str:
    """Return a file's path from the repository's root, as GitHub needs it. A source elsewhere is its own root."""
    return file if audit.is_remote else repository_path(audit.root, file)
