"""Deciding what to do with each fixture, from its file, its row, and what both held at the last sync."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from dryrig.cases.case import Case
from dryrig.core.errors import InvalidInput, unknown
from dryrig.files.validation import as_json
from dryrig.integrations.sync.checkouts import Checkouts
from dryrig.integrations.sync.files import Files
from dryrig.integrations.sync.model import MAX_FIXTURE_BYTES, Fixture, Row, digest, fixture_in, same
from dryrig.integrations.sync.record import Entry, Side

Action = Literal["unchanged", "add", "update", "delete", "kept", "conflict", "invalid", "failed"]

_OTHER: dict[Side, Side] = {"file": "table", "table": "file"}


@dataclass(frozen=True, kw_only=True)
class Choices:
    """What to do where one side has deleted a fixture, and the ids that are settled in favour of a side."""

    deleted: Literal["keep", "delete", "restore"] = "keep"
    winners: Mapping[str, Side] = field(default_factory=dict)


@dataclass
class Step:
    """`side` is the one that is written to, or that keeps what the other has deleted."""

    id: str
    file: Path | None = None
    action: Action = "unchanged"
    side: Side | None = None
    reason: str = ""
    row: Row | None = None
    held: dict[Side, Fixture | None] = field(default_factory=dict)
    # The digest of what both sides held at the last sync.
    agreed: str | None = None
    # The row as a case, and the secrets of both sides.
    case: Case | None = None
    secrets: frozenset[str] = frozenset()

    @property
    def writes(self) -> bool:
        return self.action in ("add", "update", "delete")

    @property
    def wanted(self) -> Fixture | None:
        return self.held[_OTHER[self.side or "table"]]

    def refuse(self, action: Action, reason: str) -> None:
        self.action, self.reason = action, reason
        self.side = self.side if action == "failed" else None

    def differences(self) -> Iterator[tuple[str, dict[Side, Any]]]:
        """Each key that differs, with its value on the sides that have it."""
        return _differences("", dict(self.held)) if all(self.held.values()) else iter(())


def plan(
    files: Files, rows: Sequence[Row], record: Mapping[str, Entry], choices: Choices, checkouts: Checkouts
) -> list[Step]:
    rows_of: dict[str, list[Row]] = {}
    for row in rows:
        rows_of.setdefault(row.id, []).append(row)
    elsewhere = {name for name, case in files.others.items() if case.turn} - files.fixtures.keys()
    names = sorted({*files.fixtures, *rows_of} - elsewhere)
    for name in choices.winners.keys() - set(names):
        raise InvalidInput(unknown("fixture", name, names[:2000]).partition("; valid")[0])
    steps = [_step(name, files, rows_of.get(name, []), record.get(name), choices) for name in names]
    for step in steps:
        if step.writes and step.side == "table" and step.id in record and step.id not in choices.winners:
            _refuse_a_checkout(step, record[step.id], checkouts)
    _keep_references_whole(steps, files)
    _refuse_emptying(steps, files, rows, choices)
    for step in steps:
        if step.action == "add" and step.side == "file":
            step.file = files.new_file(step.id)
    return steps


def _step(name: str, files: Files, rows: list[Row], entry: Entry | None, choices: Choices) -> Step:
    filed, winner = files.fixtures.get(name), choices.winners.get(name)
    step = Step(name, filed.file if filed else None, row=rows[0] if rows else None)
    step.held = {"file": filed.content if filed else None, "table": None}
    step.secrets = filed.case.secrets if filed else frozenset()
    if len(rows) > 1:
        step.refuse("invalid", f"the table has {len(rows)} rows with this id; delete all but one")
        return step
    if name in files.others and not filed:
        step.refuse("invalid", f"the case at {files.others[name].place} has this id, and is no fixture")
        return step
    if rows:
        try:
            content = _within_limits(fixture_in(rows[0].content))
            step.case, step.held["table"] = files.check(name, content), content
            step.secrets |= step.case.secrets
        except InvalidInput as error:
            if winner == "file":
                step.action, step.side = "update" if filed else "delete", "table"
            else:
                step.refuse("invalid", f"its row cannot be used: {error.cause}")
            return step
    _decide(step, entry, winner, choices)
    if step.writes and step.side == "table":
        try:
            _within_limits(step.wanted)
        except InvalidInput as error:
            step.refuse("invalid", error.cause)
    return step


def _decide(step: Step, entry: Entry | None, winner: Side | None, choices: Choices) -> None:
    digests = {side: digest(fixture) if fixture else None for side, fixture in step.held.items()}
    if digests["file"] == digests["table"]:
        step.agreed = digests["file"]
        return
    step.agreed = entry.agreed(digests["file"], digests["table"]) if entry else None
    changed = [side for side, now in digests.items() if now != step.agreed]
    if not winner and len(changed) == 2:
        gone = next((side for side, now in digests.items() if not now), None)
        reason = "changed on both sides" if step.agreed else "the two differ, and were never synced from this clone"
        step.refuse("conflict", f"deleted from the {gone}, but changed in the {_OTHER[gone]}" if gone else reason)
        return
    source = winner or changed[0]
    if not winner and not digests[source]:
        if choices.deleted == "keep":
            step.action, step.side, step.reason = "kept", _OTHER[source], f"deleted from the {source}"
            return
        source = _OTHER[source] if choices.deleted == "restore" else source
    step.side = _OTHER[source]
    step.action = "delete" if not digests[source] else "update" if digests[step.side] else "add"


def _refuse_a_checkout(step: Step, entry: Entry, checkouts: Checkouts) -> None:
    synced, now = step.held["table"], step.held["file"]
    # `--restore` copies back a file that has not changed.
    has_changed = step.agreed != (digest(now) if now else None)
    if has_changed and (why := checkouts.why_no_edit(step.id, entry, step.file, synced=synced, now=now)):
        step.refuse("conflict", why)


def _keep_references_whole(steps: list[Step], files: Files) -> None:
    """One `after` or `differs_from` that leads nowhere would stop every run of the folder."""
    while True:
        to_files = {step.id: step for step in steps if step.writes and step.side == "file"}
        cases = {**files.others, **{name: filed.case for name, filed in files.fixtures.items()}}
        cases.update((name, step.case) for name, step in to_files.items() if step.case)
        cases = {name: case for name, case in cases.items() if name not in to_files or to_files[name].wanted}
        for name, case in cases.items():
            for needed in (*case.after, *case.differs_from):
                if needed in cases and needed != name:
                    continue
                if name in to_files:
                    to_files[name].refuse("invalid", f"its row refers to {needed!r}, which is no other fixture")
                elif needed in to_files and not to_files[needed].wanted:
                    to_files[needed].refuse("conflict", f"deleted from the table, but {name!r} refers to it")
        if all(step.writes for step in to_files.values()):
            return


def _refuse_emptying(steps: list[Step], files: Files, rows: Sequence[Row], choices: Choices) -> None:
    """A side with nothing at all is more often a new database or a wrong folder than a wish to delete everything."""
    doomed = [step for step in steps if step.action == "delete" and step.id not in choices.winners]
    if len(doomed) > 1 and not (rows and files.fixtures):
        raise InvalidInput(
            f"{'there are no fixture files' if rows else 'the table is empty'}, so --delete would remove "
            f"{len(doomed)} fixtures from the other side. --restore copies them back; "
            f"{'--use-file' if rows else '--use-table'} ID deletes one"
        )


def _within_limits(content: Any) -> Any:
    try:
        size = len(json.dumps(as_json(content, "it"), ensure_ascii=False).encode())
    except UnicodeEncodeError:
        raise InvalidInput("it holds half of a surrogate pair, which cannot be saved") from None
    if size > MAX_FIXTURE_BYTES:
        raise InvalidInput(f"it is larger than the limit of {MAX_FIXTURE_BYTES // 2**20} MiB")
    return content


def _differences(path: str, values: dict[Side, Any]) -> Iterator[tuple[str, dict[Side, Any]]]:
    if len(values) == 2 and all(isinstance(value, dict) for value in values.values()):
        for key in {**values["file"], **values["table"]}:
            inner = {side: value[key] for side, value in values.items() if key in value}
            yield from _differences(f"{path}.{key}" if path else key, inner)
    elif len(values) < 2 or not same(*values.values()):
        yield path, values
