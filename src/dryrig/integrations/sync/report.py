"""The terminal and JSON reports of a sync."""

from __future__ import annotations

import json
import shlex
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, get_args

from dryrig.core.secrets.redactor import Redactor
from dryrig.core.text import printable, shorten
from dryrig.files.documents import display_path
from dryrig.integrations.sync.state import Action, Side, SyncStep, same_json

_MAX_DIFFERENCES = 10
_PAST_TENSE = {"add": "added", "update": "updated", "delete": "deleted"}


def exit_status(steps: Sequence[SyncStep]) -> int:
    """Return 1 if a conflict or an invalid row remains, 3 if a write failed, and otherwise 0."""
    actions = {step.action for step in steps}
    if actions & {"conflict", "invalid"}:
        return 1
    return 3 if "failed" in actions else 0


def sync_json(steps: Sequence[SyncStep], table: str, *, dry_run: bool) -> bytes:
    """Return the output of `dryrig sync --json`, with secrets masked."""
    counts = Counter(step.action for step in steps)
    fixtures = [
        {
            "id": step.id,
            "action": step.action,
            "side": step.side,
            "file": step.file and display_path(step.file),
            "reason": step.reason,
            "differences": [{"key": key, **values} for key, values in _differences(step)],
        }
        for step in steps
    ]
    summary = {action: counts[action] for action in get_args(Action)}
    document = {"format": 1, "table": table, "dry_run": dry_run, "summary": summary, "fixtures": fixtures}
    return _redactor(steps).encode(document)


def sync_lines(steps: Sequence[SyncStep], table: str, *, dry_run: bool) -> list[str]:
    """Return the lines of the terminal report, with secrets masked."""
    redactor = _redactor(steps)
    lines = [f"{'Dry run' if dry_run else 'Sync'} with {table}"]
    # A table that is down fails every fixture for the same reason, which is printed once.
    failure_reasons = set()
    for step in sorted((step for step in steps if step.action != "unchanged"), key=lambda step: not step.writes):
        label: str = step.action
        if step.writes:
            label = f"{label if dry_run else _PAST_TENSE[label]} {'row' if step.side == 'table' else 'file'}"
        file = f"  {display_path(step.file)}" if step.file else ""
        lines.append(f"  {label:<13} {shorten(step.id)}{file}")
        if step.reason and step.reason not in failure_reasons:
            lines.append(f"    {shorten(redactor.text(step.reason), 600)}")
        if step.action == "failed":
            failure_reasons.add(step.reason)
        if step.action == "conflict":
            lines += _difference_lines(step, redactor)

    counts = Counter(step.action for step in steps)
    labels = {action: f"to {action}" for action in _PAST_TENSE} if dry_run else _PAST_TENSE
    tally = ", ".join(f"{number} {labels.get(action, action)}" for action, number in counts.items())
    lines += ["", tally or "No fixtures on either side."]
    if conflict := next((step for step in steps if step.action == "conflict"), None):
        name = shlex.quote(shorten(conflict.id))
        lines.append(f"Resolve each conflict by naming the side that wins:\n  --use-file {name}\n  --use-table {name}")
    if counts["kept"]:
        lines.append("Add --delete to delete what was kept, or --restore to copy it back.")
    return [printable(redactor.text(line)) for line in lines]


def _difference_lines(step: SyncStep, redactor: Redactor) -> Iterator[str]:
    differences = _differences(step)
    for key, values in differences[:_MAX_DIFFERENCES]:
        yield f"    {shorten(key)}"
        for side in get_args(Side):
            value = json.dumps(redactor.clean(values[side]), ensure_ascii=False) if side in values else "(absent)"
            yield f"      {side + ':':<6} {shorten(value)}"
    if len(differences) > _MAX_DIFFERENCES:
        yield f"    and {len(differences) - _MAX_DIFFERENCES} more, which --json lists"


def _differences(step: SyncStep) -> list[tuple[str, dict[Side, Any]]]:
    """Return each dotted key that differs between the sides, with its value on the sides that have it."""

    def walk(path: str, values: dict[Side, Any]) -> Iterator[tuple[str, dict[Side, Any]]]:
        if len(values) == 2 and all(isinstance(value, dict) for value in values.values()):
            for key in values["file"] | values["table"]:
                inner = {side: value[key] for side, value in values.items() if key in value}
                yield from walk(f"{path}.{key}" if path else key, inner)
        elif len(values) < 2 or not same_json(*values.values()):
            yield path, values

    return list(walk("", step.content)) if all(step.content.values()) else []


def _redactor(steps: Sequence[SyncStep]) -> Redactor:
    return Redactor(secret for step in steps for secret in step.secrets)
