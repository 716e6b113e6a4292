"""What a sync did, for a terminal and as JSON."""

from __future__ import annotations

import itertools
import json
import shlex
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, get_args

from dryrig.core.redaction import Redactor
from dryrig.core.text import printable, shorten
from dryrig.files.documents import display_path
from dryrig.integrations.sync.plan import Action, Step

_MOST_DIFFERENCES = 10
_DONE = {"add": "added", "update": "updated", "delete": "deleted"}


def exit_status(steps: Sequence[Step]) -> int:
    actions = {step.action for step in steps}
    return 1 if actions & {"conflict", "invalid"} else 3 if "failed" in actions else 0


def sync_json(steps: Sequence[Step], table: str, *, dry_run: bool) -> bytes:
    counts = Counter(step.action for step in steps)
    fixtures = [
        {
            "id": step.id,
            "action": step.action,
            "side": step.side,
            "file": step.file and display_path(step.file),
            "reason": step.reason,
            "differences": [{"key": key, **values} for key, values in step.differences()],
        }
        for step in steps
    ]
    summary = {action: counts[action] for action in get_args(Action)}
    document: dict[str, Any] = {"format": 1, "table": table, "dry_run": dry_run, "summary": summary}
    return _redactor(steps).encode({**document, "fixtures": fixtures})


def sync_lines(steps: Sequence[Step], table: str, *, dry_run: bool) -> list[str]:
    redactor = _redactor(steps)
    lines = [f"{'Dry run' if dry_run else 'Sync'} with {table}"]
    changed = sorted((step for step in steps if step.action != "unchanged"), key=lambda step: not step.writes)
    failures: Counter[str] = Counter()
    for step in changed:
        place = {"table": "row", "file": "file", None: ""}[step.side if step.writes else None]
        verb = step.action if dry_run else _DONE.get(step.action, step.action)
        file = f"  {display_path(step.file)}" if step.file else ""
        lines.append(f"  {f'{verb} {place}':<13} {shorten(step.id)}{file}")
        failures[step.reason] += step.action == "failed"
        # A table that is down fails every fixture for one reason.
        if step.reason and failures[step.reason] < 2:
            lines.append(f"    {shorten(redactor.text(step.reason), 600)}")
        if step.action == "conflict":
            lines += _differences(step, redactor)
    counts = Counter(step.action if dry_run else _DONE.get(step.action, step.action) for step in steps)
    tally = ", ".join(f"{number} {'to ' * (word in _DONE)}{word}" for word, number in counts.items())
    lines += ["", tally or "No fixtures on either side."]
    if conflict := next((step for step in steps if step.action == "conflict"), None):
        name = shlex.quote(shorten(conflict.id))
        lines += ["Settle each conflict by naming the side that wins:"]
        lines += [f"  --use-{side} {name}" for side in ("file", "table")]
    if counts["kept"]:
        lines.append("Add --delete to delete what was kept, or --restore to copy it back.")
    return [printable(redactor.text(line)) for line in lines]


def _differences(step: Step, redactor: Redactor) -> Iterator[str]:
    found = step.differences()
    for key, values in itertools.islice(found, _MOST_DIFFERENCES):
        yield f"    {shorten(key)}"
        for side in ("file", "table"):
            shown = json.dumps(redactor.clean(values[side]), ensure_ascii=False) if side in values else "(absent)"
            yield f"      {side + ':':<6} {shorten(shown)}"
    if more := sum(1 for _ in found):
        yield f"    and {more} more, which --json lists"


def _redactor(steps: Sequence[Step]) -> Redactor:
    return Redactor(secret for step in steps for secret in step.secrets)
