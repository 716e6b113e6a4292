"""Which of a run's saved trials still stand when it is resumed."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator, Sequence
from datetime import datetime
from pathlib import Path
from urllib.parse import urlsplit

from dryrig.cases.case import Case
from dryrig.checks.causes import names
from dryrig.config import Config
from dryrig.core.endpoints import THIS_MACHINE
from dryrig.evals.setups import CLI, CREDENTIALS, NAMES, Setups, parts_of
from dryrig.runs.folder import RunFolder, Selection

# The files of a copied project get their times in any order.
_COPYING_SECONDS = 2.0


def carried_over(
    folder: RunFolder, config: Config, selection: Selection, cases: Sequence[Case], setups: Setups
) -> tuple[dict[str, str], list[str]]:
    """The setup under which each case goes on, and notes on those whose trials are run again.

    A trial stands if it has its case's setup, so a case that is as good as unchanged keeps the one that it had.
    """
    saved: dict[str, str] = {}
    was_turned_away = False
    for trial in folder.saved_trials():
        saved[trial.result.case] = trial.result.setup
        was_turned_away |= trial.result.refused
    chosen: dict[str, str] = {}
    changed: dict[str, list[str]] = {}
    for case in cases:
        now = setups.of(case)
        then = saved.get(case.id, now)
        before, after = parts_of(then), parts_of(now)
        if before:
            # A new key is how a run that was refused goes on, and a CLI may be only on the workers.
            excused = {CREDENTIALS} if was_turned_away else set()
            excused |= set() if CLI in before and CLI in after else {CLI}
            causes = {NAMES.get(name, name) for name, _ in before.items() ^ after.items() if name not in excused}
        else:
            is_same = _seems_unchanged(case, then, folder, config, selection, setups)
            causes = set() if is_same else {"a file or an address"}
        chosen[case.id] = now if causes else then
        for cause in causes:
            changed.setdefault(cause, []).append(case.id)
    notes = [f"earlier trials are not kept, since {cause} changed: {names(ids)}" for cause, ids in changed.items()]
    return chosen, sorted(notes)


def _seems_unchanged(
    case: Case, setup: str, folder: RunFolder, config: Config, selection: Selection, setups: Setups
) -> bool:
    """For a trial of the first release, which hashed little or nothing. The times of the files have to tell."""
    was = folder.first_selection
    if selection.live and setup != setups.inputs(case).digest:
        return False
    options = ("base_url", "judge_url", *(["url"] if case.turn else []))
    if any(_address(getattr(was, option)) != _address(getattr(selection, option)) for option in options):
        return False
    started = (folder.path / "run.json").stat().st_mtime
    with contextlib.suppress(ValueError):
        is_a_copy = abs(started - datetime.fromisoformat(folder.header.started_at).timestamp()) > _COPYING_SECONDS
        started += _COPYING_SECONDS if is_a_copy else 0.0
    return all(os.path.exists(path) and os.stat(path).st_mtime <= started for path in _watched(case, config, setups))


def _watched(case: Case, config: Config, setups: Setups) -> Iterator[Path]:
    if case.turn:
        yield from filter(None, [config.file])
        yield from map(config.resolve, config.settings.pipeline.tone.files)
        return
    inputs = setups.inputs(case)
    for watched in (*inputs.folders.values(), inputs.sources):
        files = [watched.path / name for name in watched.files]
        # A folder's time shows that a file in it is gone. The top one may hold the run itself.
        yield from {*files, *(file.parent for file in files)} - {watched.path}


def _address(url: str | None) -> object:
    """That release took this machine for one target, whatever the port."""
    parts = urlsplit(url or "")
    return (parts.path, parts.query) if parts.hostname in THIS_MACHINE else url
