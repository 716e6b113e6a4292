"""A diff as JSON."""

from __future__ import annotations

from typing import Any

from dryrig.changes.result import Diff

_CHANGE_KEYS = "component file kind input old new line when loosens tokens others plugin"
_GAP_KEYS = "file reason lines side component plugin"


def diff_json(diff: Diff) -> dict[str, Any]:
    """Return the document that `--json` prints."""
    return {
        "format": 1,
        "old": diff.old,
        "new": diff.new,
        "cli": diff.cli,
        "verdict": diff.verdict,
        "partial": diff.is_partial,
        "summary": {
            "changes": len(diff.changes),
            "loosening": sum(change.loosens for change in diff.changes),
            "undecided": len(diff.gaps),
            "changed_files": len(diff.changed_files),
            "inert_files": len(diff.inert_files),
            "runs": diff.runs,
            "exit_status": diff.exit_status,
            "duration_ms": round(diff.duration_ms),
        },
        "changes": [{key: getattr(change, key) for key in _CHANGE_KEYS.split()} for change in diff.changes],
        "undecided": [{key: getattr(gap, key) for key in _GAP_KEYS.split()} for gap in diff.gaps],
        "changed_files": diff.changed_files,
        "inert_files": diff.inert_files,
    }
