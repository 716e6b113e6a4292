"""`reconcile`, which carries out a sync.

Each write is atomic, verifies what it replaces, and is recorded first, so a sync can be killed and rerun at any point.
"""

from __future__ import annotations

import contextlib
import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from msgspec.structs import replace

from dryrig.config import Config
from dryrig.core.errors import SetupError
from dryrig.integrations.sync.files import FixtureFiles
from dryrig.integrations.sync.git import CheckoutGuard
from dryrig.integrations.sync.plan import SyncOptions, plan
from dryrig.integrations.sync.state import (
    CONCURRENT_CHANGE,
    FixtureTable,
    PendingWrite,
    SyncEntry,
    SyncRecord,
    SyncStep,
)


def reconcile(config: Config, table: FixtureTable, paths: Sequence[Path], options: SyncOptions) -> list[SyncStep]:
    """Sync the fixtures in `paths`, or all of the project's, with the table. Return what was done with each."""
    record = SyncRecord(config.root, table.identity)
    with contextlib.nullcontext() if options.dry_run else record.lock(), contextlib.ExitStack() as stack:
        guard = CheckoutGuard(config.root, stack)
        previous = record.read()
        files = FixtureFiles(config, paths, (entry.file for entry in previous.values()))
        steps = plan(files, table.rows(), previous, options, guard)
        if options.dry_run:
            return steps

        entries: dict[str, SyncEntry | None] = dict(previous)
        for name, entry in previous.items():
            if name not in files.other_cases and (entry.digest or entry.intent):
                # Unless a step replaces this entry, both sides have deleted the fixture.
                entries[name] = guard.new_entry(entry.file, None)
        root = os.path.realpath(config.root)

        def save_record(*, finished: bool) -> None:
            entries.update((step.id, _next_entry(step, previous.get(step.id), root, guard, finished)) for step in steps)
            record.write({name: entry for name, entry in entries.items() if entry})

        if any(step.writes for step in steps):
            save_record(finished=False)
            _write_files([step for step in steps if step.writes_to("file")], files, table)
            _write_table([step for step in steps if step.writes_to("table")], table)
        save_record(finished=True)
    return steps


def _next_entry(
    step: SyncStep, previous: SyncEntry | None, root: str, guard: CheckoutGuard, finished: bool
) -> SyncEntry | None:
    """Return a step's entry in the record, either before the writes or after they have `finished`."""
    if step.action == "invalid":
        return previous
    old = previous or SyncEntry("")
    file = os.path.relpath(step.file, root).encode(errors="replace").decode() if step.file else old.file
    if step.action == "unchanged":
        return guard.new_entry(file, step.base_digest, is_own=old.is_own and old.digest == step.base_digest)
    unresolved = replace(old, file=file, digest=step.base_digest, intent=None)
    if step.side and (step.writes or step.action == "failed"):
        if finished and step.writes:
            is_own = step.side == "table" and (previous.is_own if previous else step.row is None)
            return guard.new_entry(file, step.new_digest, is_own=is_own)
        # A write that appeared to fail may still have been applied.
        return replace(unresolved, intent=PendingWrite(step.side, step.new_digest), is_own=False)
    return unresolved if step.base_digest or old.commit else None


def _write_files(steps: list[SyncStep], files: FixtureFiles, table: FixtureTable) -> None:
    if deletions := [step for step in steps if step.action == "delete"]:
        # A paged listing can miss a row, so its absence is confirmed before its file is deleted.
        _mark_failed(deletions, {row.id: CONCURRENT_CHANGE for row in table.rows()})
    by_file: dict[Path, list[SyncStep]] = {}
    for step in steps:
        if step.writes and step.file:
            by_file.setdefault(step.file, []).append(step)
    for file, file_steps in by_file.items():
        _mark_failed(file_steps, files.write(file, {step.id: step.new_content for step in file_steps}))


def _write_table(steps: list[SyncStep], table: FixtureTable) -> None:
    additions = {step.id: step.new_content for step in steps if not step.row and step.new_content}
    pending = {step.id for step in steps}
    try:
        if additions:
            _mark_failed(steps, table.add(additions))
            pending -= additions.keys()
        for step in steps:
            if step.row and (reason := table.replace(step.row, step.new_content)):
                _mark_failed([step], {step.id: reason})
            pending.discard(step.id)
    except SetupError as error:
        _mark_failed(steps, dict.fromkeys(pending, str(error)))


def _mark_failed(steps: list[SyncStep], reasons: Mapping[str, str]) -> None:
    for step in steps:
        if step.id in reasons:
            step.action, step.reason = "failed", reasons[step.id]
