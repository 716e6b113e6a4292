"""The lock file: for each case, hashes of what the model was shown, and the evidence of every trial."""

from __future__ import annotations

import contextlib
import fcntl
import json
import os
import re
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any

import msgspec

from dryrig.cases.case import MAX_TRIALS, PYTHON_SOURCE, Case
from dryrig.core.errors import InvalidInput, Place
from dryrig.evals.evidence import LockedTrial, lock_trial, restore_trace
from dryrig.files.documents import display_path, read_text
from dryrig.files.storage import reject_newer_format, write_atomically, writing
from dryrig.runner.inputs.addresses import Address
from dryrig.runner.inputs.files import FolderHashes
from dryrig.runner.inputs.reader import Inputs
from dryrig.runs.folder import SavedTrial
from dryrig.runs.hashes import digest

LOCK_FORMAT = 1
UPDATE_ADVICE = "run `dryrig eval --update`, and commit the lock"
# Follows the hash of a file that another checkout may lack.
LOCAL_SUFFIX = " local"
# Deeper values are written on one line, so that each trial is one line of a diff.
_INDENTED_LEVELS = 4


class LockedCase(msgspec.Struct, frozen=True, kw_only=True):
    """One case's entry in the lock. An entry from dryrig 0.1 has no `sources` and no `addresses`."""

    file: str = ""
    models: dict[str, str]
    # The number of trials that ran for each prompt, and the number that the case file asked for.
    trials: Annotated[int, msgspec.Meta(ge=1, le=MAX_TRIALS)]
    written_trials: int
    settings: dict[str, str]
    # Each value is a key of `Lock.folders`: a hash of the files, a space, and the folder's path from the lock.
    folders: dict[str, str]
    sources: dict[str, str] | None = None
    addresses: dict[str, Address] = {}
    contexts: list[dict[str, Any]]
    evidence: list[LockedTrial]
    # Reveals an accidental edit or a bad merge. Anyone can compute it, so it does not stop forgery.
    checksum: str = ""

    def compute_checksum(self) -> str:
        trials = []
        for trial in self.evidence:
            outcomes = {key: row.outcome for key, row in trial.verdicts.items()}
            trials.append([trial.cell, trial.error, trial.context, trial.trace, trial.results_cut, outcomes])
        content = [self.models, self.trials, self.settings, self.folders, self.contexts, trials]
        if self.sources is not None:
            content += [self.sources, self.addresses]
        # A formatter may write 2.0 as 2.
        return digest(json.loads(json.dumps(content), parse_int=float))


class Lock(msgspec.Struct, kw_only=True):
    """The content of the lock file. `folders` has the hash of each file in each folder that a case names."""

    format: int = LOCK_FORMAT
    cases: dict[str, LockedCase] = {}
    folders: dict[str, dict[str, str]] = {}


def read_lock(path: Path) -> Lock | None:
    """Return the lock, or None if there is no such file. Raises InvalidInput if any part of it is damaged."""
    if not os.path.lexists(path):
        return None
    text, place = read_text(path), Place(display_path(path))
    reject_newer_format(text, LOCK_FORMAT, place)
    try:
        if msgspec.json.decode(text, type=dict).get("format") is None:
            raise InvalidInput("this is not a dryrig lock: it has no `format`", place)
        lock = msgspec.json.decode(text, type=Lock)
        for case in lock.cases.values():
            for trial in case.evidence:
                if trial.error is None:
                    restore_trace(trial, case.contexts)
        return lock
    except (msgspec.MsgspecError, UnicodeError, LookupError, TypeError, RecursionError) as error:
        cause = "it has a merge conflict" if "\n<<<<<<< " in text else str(error)
        # msgspec gives the position only in its message.
        if offset := re.search(r" \(byte (\d+)\)$", cause):
            cause = cause[: offset.start()]
            place = Place(place.file, text.encode().count(b"\n", 0, int(offset[1])) + 1)
        message = f"the lock is damaged: {cause}; restore it, or delete it and {UPDATE_ADVICE}"
        raise InvalidInput(message, place) from None


def lock_case(case: Case, inputs: Inputs, trials: Iterable[SavedTrial], lock: Path) -> LockedCase:
    """Return the entry for a case and its trials in the lock file at `lock`."""
    contexts: list[dict[str, Any]] = []
    ordered = sorted(trials, key=lambda saved: saved.result.trial)
    evidence = [lock_trial(case, saved.result, saved.read_trace(), contexts) for saved in ordered]
    entry = LockedCase(
        file="" if case.document.file == PYTHON_SOURCE else os.path.relpath(case.document.file, lock.parent),
        models=inputs.models,
        trials=len(evidence) // case.trials_per_round,
        written_trials=case.trials,
        settings=dict(sorted(inputs.settings.items())),
        folders={name: _folder_key(lock, folder) for name, folder in inputs.folders.items()},
        sources=_listing_of(inputs.sources),
        addresses=inputs.addresses,
        contexts=contexts,
        evidence=sorted(evidence, key=lambda trial: (trial.prompt, trial.arm)),
    )
    return msgspec.structs.replace(entry, checksum=entry.compute_checksum())


def update_lock(
    path: Path, entries: Mapping[str, LockedCase], inputs: Iterable[Inputs], keep: Collection[str] | None
) -> None:
    """Write `entries` to the lock, keeping the other cases, or only those in `keep`. Shards may do this at once."""
    with writing(path.parent), contextlib.ExitStack() as stack:
        path.parent.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(path.parent, os.O_RDONLY)
        stack.callback(os.close, descriptor)
        with contextlib.suppress(OSError):  # Some network file systems have no locks.
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        lock = read_lock(path) or Lock()
        cases = {name: case for name, case in lock.cases.items() if keep is None or name in keep} | dict(entries)
        folders = dict(lock.folders)
        for case_inputs in inputs:
            for folder in case_inputs.folders.values():
                listing = _listing_of(folder).items()
                relative = {os.path.relpath(folder.path / name, path.parent): hashed for name, hashed in listing}
                folders[_folder_key(path, folder)] = relative
        lock.cases = dict(sorted(cases.items()))
        used = (key for case in lock.cases.values() for key in case.folders.values())
        lock.folders = {key: folders[key] for key in used if key in folders}
        write_atomically(path, _format_json(msgspec.to_builtins(lock)).encode(errors="backslashreplace"), b"\n")


def _folder_key(lock: Path, folder: FolderHashes) -> str:
    return f"{digest(folder.files)} {os.path.relpath(folder.path, lock.parent)}"


def _listing_of(folder: FolderHashes) -> dict[str, str]:
    return {name: hashed + LOCAL_SUFFIX if name in folder.local else hashed for name, hashed in folder.files.items()}


def _format_json(value: Any, level: int = 0) -> str:
    if level == _INDENTED_LEVELS or not value or not isinstance(value, dict | list):
        return json.dumps(value, ensure_ascii=False)
    indent = "  " * level
    if isinstance(value, dict):
        lines = [f"{indent}  {_format_json(key)}: {_format_json(item, level + 1)}" for key, item in value.items()]
        return "{\n" + ",\n".join(lines) + f"\n{indent}}}"
    lines = [f"{indent}  {_format_json(item, level + 1)}" for item in value]
    return "[\n" + ",\n".join(lines) + f"\n{indent}]"
