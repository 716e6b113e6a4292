"""The rules for which of a run's saved trials are still valid when it is resumed."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator, Sequence
from datetime import datetime
from pathlib import Path
from urllib.parse import urlsplit

from dryrig.cases.case import Case, FixtureCase
from dryrig.checks.evidence.causes import names
from dryrig.core.endpoints import THIS_MACHINE
from dryrig.runner.inputs.setup_hashes import SetupHasher
from dryrig.runs.folder import RunFolder
from dryrig.runs.hashes import SETUP_PARTS, parse_setup
from dryrig.runs.selection import Selection

# The files of a copied project get their modification times in any order, within about this long.
_COPY_SECONDS = 2.0


def setups_after_resume(
    folder: RunFolder, selection: Selection, cases: Sequence[Case], hasher: SetupHasher
) -> tuple[dict[str, str], list[str]]:
    """Return the setup under which each case continues, and notes on the cases whose trials must run again.

    A saved trial is kept if it has its case's setup, so a case with no change that matters keeps its old one.
    """
    saved = [trial.result for trial in folder.saved_trials()]
    saved_setups = {result.case: result.setup for result in saved}
    was_rejected = any(result.refused for result in saved)
    setups: dict[str, str] = {}
    changed: dict[str, list[str]] = {}
    for case in cases:
        new = hasher.setup_of(case)
        old = saved_setups.get(case.id, new)
        before, after = parse_setup(old), parse_setup(new)
        if before:
            parts = {name for name, _ in before.items() ^ after.items()}
            if was_rejected:
                parts.discard("credentials")  # A new key is how a rejected run continues.
            if "cli" not in before or "cli" not in after:
                parts.discard("cli")  # The CLI may be installed only on the workers.
            causes = {SETUP_PARTS.get(name, name) for name in parts}
        elif _is_unchanged_by_time(case, old, folder, selection, hasher):
            causes = set()
        else:
            causes = {"a file or an address"}
        setups[case.id] = new if causes else old
        for cause in causes:
            changed.setdefault(cause, []).append(case.id)
    notes = [f"earlier trials are not kept, since {cause} changed: {names(ids)}" for cause, ids in changed.items()]
    return setups, sorted(notes)


def _is_unchanged_by_time(case: Case, setup: str, folder: RunFolder, selection: Selection, hasher: SetupHasher) -> bool:
    """Judge a trial of dryrig 0.1, which hashed little or nothing, by its addresses and its files' times."""
    if selection.live and setup != hasher.inputs_of(case).digest:
        return False
    if _addresses(folder.first_selection, case) != _addresses(selection, case):
        return False
    started = (folder.path / "run.json").stat().st_mtime
    with contextlib.suppress(ValueError):
        if abs(started - datetime.fromisoformat(folder.header.started_at).timestamp()) > _COPY_SECONDS:
            started += _COPY_SECONDS
    paths = _watched_paths(case, hasher)
    return all(os.path.exists(path) and os.stat(path).st_mtime <= started for path in paths)


def _watched_paths(case: Case, hasher: SetupHasher) -> Iterator[Path]:
    if isinstance(case, FixtureCase):
        config = hasher.config
        if config.file:
            yield config.file
        yield from map(config.resolve, config.settings.pipeline.tone.files)
        return
    inputs = hasher.inputs_of(case)
    for folder in (*inputs.folders.values(), inputs.sources):
        files = [folder.path / name for name in folder.files]
        # A folder's time shows that a file in it was deleted. The top folder may hold the run itself.
        yield from {*files, *(file.parent for file in files)} - {folder.path}


def _addresses(selection: Selection, case: Case) -> list[object]:
    """Return the URLs that the options give a case. All the ports of this machine count as one."""
    urls = [selection.base_url, selection.judge_url, selection.url if isinstance(case, FixtureCase) else None]
    parsed = [(url, urlsplit(url or "")) for url in urls]
    return [(parts.path, parts.query) if parts.hostname in THIS_MACHINE else url for url, parts in parsed]
