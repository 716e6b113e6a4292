"""A whole sync. Each write is whole and checks what it replaces, so it can be stopped anywhere and run again."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from dryrig.config import Config
from dryrig.core.errors import SetupError
from dryrig.integrations.sync.checkouts import Checkouts
from dryrig.integrations.sync.files import Files
from dryrig.integrations.sync.model import CHANGED_MEANWHILE, Table, digest
from dryrig.integrations.sync.plan import Choices, Step, plan
from dryrig.integrations.sync.record import Entry, Intent, Record


def reconcile(config: Config, table: Table, paths: Sequence[Path], choices: Choices, *, dry_run: bool) -> list[Step]:
    record = Record(config.root, table.identity)
    with contextlib.nullcontext() if dry_run else record.held(), contextlib.ExitStack() as stack:
        checkouts = Checkouts(config.root, stack)
        earlier = record.read()
        files = Files(config, paths, (entry.file for entry in earlier.values()))
        steps = plan(files, table.rows(), earlier, choices, checkouts)
        if dry_run:
            return steps
        entries = {name: entry for name, entry in earlier.items() if name in files.others}
        # These are gone from both sides, unless a step says otherwise.
        for name in earlier.keys() - entries.keys():
            was = earlier[name]
            if deleted := checkouts.entry(was.file, None) if was.digest or was.intent else was:
                entries[name] = deleted
        root = os.path.realpath(config.root)

        def save(*, finished: bool) -> None:
            for step in steps:
                entries.pop(step.id, None)
                if entry := _entry(step, earlier.get(step.id), root, checkouts, finished):
                    entries[step.id] = entry
            record.write(entries)

        if any(step.writes for step in steps):
            save(finished=False)
            _write_files([step for step in steps if step.writes and step.side == "file"], files, table)
            _write_table([step for step in steps if step.writes and step.side == "table"], table)
        save(finished=True)
    return steps


def _entry(step: Step, earlier: Entry | None, root: str, checkouts: Checkouts, finished: bool) -> Entry | None:
    if step.action == "invalid":
        return earlier
    file = os.path.relpath(step.file, root) if step.file else earlier.file if earlier else ""
    file = file.encode(errors="replace").decode()
    unsettled = replace(earlier or Entry(file), file=file, digest=step.agreed, intent=None)
    if step.action == "unchanged":
        is_own = bool(earlier and earlier.is_own and earlier.digest == step.agreed)
        return checkouts.entry(file, step.agreed, is_own=is_own)
    if step.side and (step.writes or step.action == "failed"):
        wanted = digest(step.wanted) if step.wanted else None
        if finished and step.writes:
            is_own = step.side == "table" and (earlier.is_own if earlier else step.row is None)
            return checkouts.entry(file, wanted, is_own=is_own)
        # A write that seemed to fail may have arrived.
        return replace(unsettled, intent=Intent(step.side, wanted), is_own=False)
    return unsettled if step.agreed or (earlier and earlier.commit) else None


def _write_files(steps: list[Step], files: Files, table: Table) -> None:
    if doomed := [step for step in steps if step.action == "delete"]:
        # A row can slip between two pages of a list, so its absence is confirmed first.
        present = {row.id for row in table.rows()}
        _refuse(doomed, dict.fromkeys(present, CHANGED_MEANWHILE))
    by_file: dict[Path, list[Step]] = {}
    for step in steps:
        if step.writes and step.file:
            by_file.setdefault(step.file, []).append(step)
    for file, its_steps in by_file.items():
        _refuse(its_steps, files.write(file, {step.id: step.wanted for step in its_steps}))


def _write_table(steps: list[Step], table: Table) -> None:
    new = [step for step in steps if not step.row]
    waiting = {step.id for step in steps}
    try:
        if new:
            _refuse(new, table.add({step.id: step.wanted for step in new if step.wanted}))
            waiting -= {step.id for step in new}
        for step in steps:
            if step.row and (reason := table.replace(step.row, step.wanted)):
                step.refuse("failed", reason)
            waiting.discard(step.id)
    except SetupError as error:
        _refuse(steps, dict.fromkeys(waiting, str(error)))


def _refuse(steps: list[Step], reasons: dict[str, str]) -> None:
    for step in steps:
        if step.id in reasons:
            step.refuse("failed", reasons[step.id])
