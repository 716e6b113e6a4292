"""The plan of a sync: what to do with each fixture, given its file, its row, and what both held at the last sync."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from dryrig.core.errors import InvalidInput
from dryrig.core.typos import nearest
from dryrig.files.validation import as_json
from dryrig.integrations.sync.files import FixtureFiles
from dryrig.integrations.sync.git import CheckoutGuard
from dryrig.integrations.sync.state import OTHER_SIDE, FixtureRow, Side, SyncEntry, SyncStep, decode_row, digest

_MAX_FIXTURE_MIB = 1


class SyncOptions(NamedTuple):
    """The user's choices. `winners` gives the side that wins for some ids, whatever has changed."""

    # Whether a fixture that one side has deleted is deleted from the other, or copied back. By default it is kept.
    delete: bool
    restore: bool
    winners: Mapping[str, Side]
    dry_run: bool


def plan(
    files: FixtureFiles,
    rows: Sequence[FixtureRow],
    record: Mapping[str, SyncEntry],
    options: SyncOptions,
    guard: CheckoutGuard,
) -> list[SyncStep]:
    """Return a step for each fixture on either side, in order of id. Nothing is written."""
    rows_by_id: dict[str, list[FixtureRow]] = {}
    for row in rows:
        rows_by_id.setdefault(row.id, []).append(row)
    unselected = {name for name, case in files.other_cases.items() if case.kind == "pipeline"} - files.fixtures.keys()
    names = sorted({*files.fixtures, *rows_by_id} - unselected)
    if missing := sorted(options.winners.keys() - set(names)):
        guess = nearest(missing[0], names[:2000])
        raise InvalidInput(f"unknown fixture {missing[0][:200]!r}" + (f"; did you mean {guess!r}?" if guess else ""))

    steps = [_plan_step(name, files, rows_by_id.get(name, []), record.get(name), options) for name in names]
    for step in steps:
        # With `--restore`, a file that has not changed is written to the table too.
        is_edit = step.writes_to("table") and step.id not in options.winners and step.new_digest != step.base_digest
        if is_edit and step.id in record and (reason := guard.conflict(step, record[step.id])):
            step.reject("conflict", reason)
    _reject_dangling_references(steps, files)
    # An empty side is more often a new database or a wrong folder than a wish to delete everything.
    deletions = sum(step.action == "delete" and step.id not in options.winners for step in steps)
    if deletions > 1 and not (rows and files.fixtures):
        cause, option = ("there are no fixture files", "--use-file") if rows else ("the table is empty", "--use-table")
        raise InvalidInput(
            f"{cause}, so --delete would remove {deletions} fixtures from the other side. "
            f"--restore copies them back; {option} ID deletes one"
        )
    for step in steps:
        if (step.action, step.side) == ("add", "file"):
            step.file = files.reserve_path(step.id)
    return steps


def _plan_step(
    name: str, files: FixtureFiles, rows: list[FixtureRow], entry: SyncEntry | None, options: SyncOptions
) -> SyncStep:
    """Validate both sides of one fixture, and choose its action."""
    case = files.fixtures.get(name)
    step = SyncStep(name, files.paths.get(name), next(iter(rows), None), {"file": files.content(name), "table": None})
    step.secrets = case.secrets if case else frozenset()
    try:
        if len(rows) > 1:
            raise InvalidInput(f"the table has {len(rows)} rows with this id; delete all but one")
        if name in files.other_cases and not case:
            raise InvalidInput(f"the case at {files.other_cases[name].place} has this id, and is not a fixture")
        try:
            _read_row(step, files)
        except InvalidInput as error:
            if options.winners.get(name) != "file":
                raise InvalidInput(f"its row cannot be used: {error.cause}") from None
            step.action, step.side = "update" if case else "delete", "table"
        else:
            _choose_action(step, entry, options)
        if step.writes_to("table"):
            _check_storable(step.new_content)
    except InvalidInput as error:
        step.reject("invalid", error.cause)
    return step


def _read_row(step: SyncStep, files: FixtureFiles) -> None:
    if step.row:
        content = decode_row(step.row.content)
        _check_storable(content)
        step.row_case, step.content["table"] = files.parse_row(step.id, content), content
        step.secrets |= step.row_case.secrets


def _choose_action(step: SyncStep, entry: SyncEntry | None, options: SyncOptions) -> None:
    """Make the three-way comparison, and set the step's action and side."""
    digests = {side: digest(fixture) if fixture else None for side, fixture in step.content.items()}
    if digests["file"] == digests["table"]:
        step.base_digest = digests["file"]
        return
    step.base_digest = entry.base_digest(digests) if entry else None
    changed = [side for side in digests if digests[side] != step.base_digest]
    missing = next((side for side in digests if not digests[side]), None)
    if step.id in options.winners:
        step.copy_from(options.winners[step.id])
    elif len(changed) == 2 and missing:
        step.reject("conflict", f"deleted from the {missing}, but changed in the {OTHER_SIDE[missing]}")
    elif len(changed) == 2 and step.base_digest:
        step.reject("conflict", "changed on both sides")
    elif len(changed) == 2:
        step.reject("conflict", "the two differ, and were never synced from this clone")
    elif missing != changed[0] or options.delete:
        step.copy_from(changed[0])
    elif options.restore:
        step.copy_from(OTHER_SIDE[changed[0]])
    else:
        step.action, step.side, step.reason = "kept", OTHER_SIDE[changed[0]], f"deleted from the {missing}"


def _reject_dangling_references(steps: list[SyncStep], files: FixtureFiles) -> None:
    """Reject file writes that would leave an `after` or `differs_from` dangling, which stops every run of the folder.

    Rejecting one write can leave another dangling, so this repeats until nothing changes.
    """
    while True:
        writes = {step.id: step for step in steps if step.writes_to("file")}
        cases = files.other_cases | files.fixtures
        cases.update((name, step.row_case) for name, step in writes.items() if step.row_case)
        cases = {name: case for name, case in cases.items() if name not in writes or writes[name].new_content}
        for name, case in cases.items():
            for reference in (*case.after, *case.differs_from):
                if reference in cases and reference != name:
                    continue
                if name in writes:
                    writes[name].reject("invalid", f"its row refers to {reference!r}, which is not another fixture")
                elif reference in writes and not writes[reference].new_content:
                    writes[reference].reject("conflict", f"deleted from the table, but {name!r} refers to it")
        if all(step.writes for step in writes.values()):
            return


def _check_storable(content: Any) -> None:
    try:
        size = len(json.dumps(as_json(content, "the fixture"), ensure_ascii=False).encode())
    except UnicodeEncodeError:
        raise InvalidInput("the fixture holds half of a surrogate pair, which cannot be saved") from None
    if size > _MAX_FIXTURE_MIB * 2**20:
        raise InvalidInput(f"the fixture is larger than the limit of {_MAX_FIXTURE_MIB} MiB")
