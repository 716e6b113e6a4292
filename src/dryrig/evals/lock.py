"""The lock: for each case, hashes of what the model was shown and the evidence of every trial."""

from __future__ import annotations

import contextlib
import fcntl
import json
import os
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any

import msgspec

from dryrig.cases.case import GIVEN, MAX_TRIALS, Case
from dryrig.checks.causes import listed
from dryrig.core.errors import InvalidInput, Place
from dryrig.core.outcomes import CheckResult
from dryrig.core.text import quote
from dryrig.evals.addresses import Address
from dryrig.evals.cli_versions import installed_version
from dryrig.evals.digests import digest
from dryrig.evals.evidence import LockedTrial, cell_key, locked, rescored, trace_of
from dryrig.evals.inputs import PROMPTS, Inputs
from dryrig.evals.listings import Folder, Listing, hash_of
from dryrig.files.documents import display_path, read_text
from dryrig.files.storage import refuse_newer, write_whole, writing
from dryrig.runner.trial import folder_of
from dryrig.runs.folder import SavedTrial
from dryrig.runs.results import CaseResult, TrialResult

LOCK_FORMAT = 1

_REMEDY = "run `dryrig eval --update`, and commit the lock"
# Deeper values go on one line, so that each trial is one line of a diff.
_SPREAD_LEVELS = 4
# Follows the hash of a file that another checkout may lack.
_LOCAL = " local"


class LockedCase(msgspec.Struct, frozen=True, kw_only=True):
    """`trials` were run for each prompt, while the case asked for `written_trials`.

    Each of `folders` is a key of the lock's own: a hash of the files, a space, and the folder's path from the lock.
    The entries of the first release have no `sources` and no `addresses`.
    """

    file: str = ""
    models: dict[str, str]
    trials: Annotated[int, msgspec.Meta(ge=1, le=MAX_TRIALS)]
    written_trials: int
    settings: dict[str, str]
    folders: dict[str, str]
    sources: Listing | None = None
    addresses: dict[str, Address] = {}
    contexts: list[dict[str, Any]]
    evidence: list[LockedTrial]
    # Shows a slip of the hand or a mixed merge. Anyone can work it out, so it does not stop a forger.
    checksum: str = ""

    def summed(self) -> str:
        trials = [
            [one.cell, one.error, one.context, one.trace, one.results_cut, _outcomes(one)] for one in self.evidence
        ]
        more = [] if self.sources is None else [self.sources, self.addresses]
        text = json.dumps([self.models, self.trials, self.settings, self.folders, self.contexts, trials, *more])
        # A formatter may write 2.0 as 2.
        return digest(json.loads(text, parse_int=float))


def _outcomes(trial: LockedTrial) -> dict[str, str]:
    return {key: row.outcome for key, row in trial.verdicts.items()}


class Lock(msgspec.Struct, kw_only=True):
    format: int = LOCK_FORMAT
    cases: dict[str, LockedCase] = {}
    folders: dict[str, Listing] = {}


def read_lock(path: Path) -> Lock | None:
    if not os.path.lexists(path):
        return None
    text, place = read_text(path), Place(display_path(path))
    refuse_newer(text, LOCK_FORMAT, place)
    try:
        if msgspec.json.decode(text, type=dict).get("format") is None:
            raise InvalidInput("this is not a lock of dryrig's: it has no `format`", place)
        lock = msgspec.json.decode(text, type=Lock)
        for case in lock.cases.values():
            for kept in case.evidence:
                if kept.error is None:
                    trace_of(kept, case.contexts)
        return lock
    except (msgspec.MsgspecError, UnicodeError, LookupError, TypeError, RecursionError) as error:
        cause = "it holds a merge conflict" if "\n<<<<<<< " in text else str(error)
        if at := re.search(r" \(byte (\d+)\)$", cause):
            cause, place = cause[: at.start()], Place(place.file, text.encode().count(b"\n", 0, int(at[1])) + 1)
        raise InvalidInput(f"the lock is damaged: {cause}; restore it, or delete it and {_REMEDY}", place) from None


def locked_case(case: Case, inputs: Inputs, trials: Iterable[SavedTrial], lock: Path) -> LockedCase:
    contexts: list[dict[str, Any]] = []
    ordered = sorted(trials, key=lambda saved: saved.result.trial)
    evidence = [locked(case, saved.result, saved.read_trace(), contexts) for saved in ordered]
    entry = LockedCase(
        file="" if case.document.file == GIVEN else _from(lock, case.document.file),
        models=inputs.models,
        trials=len(evidence) // case.planned(1),
        written_trials=case.trials,
        settings=dict(sorted(inputs.settings.items())),
        folders={name: _folder_key(lock, folder) for name, folder in inputs.folders.items()},
        sources=_marked(inputs.sources),
        addresses=inputs.addresses,
        contexts=contexts,
        evidence=sorted(evidence, key=lambda kept: (kept.prompt, kept.arm)),
    )
    return msgspec.structs.replace(entry, checksum=entry.summed())


def _from(lock: Path, path: Path | str) -> str:
    return os.path.relpath(path, lock.parent)


def _folder_key(lock: Path, folder: Folder) -> str:
    return f"{digest(folder.files)} {_from(lock, folder.path)}"


def _marked(folder: Folder) -> Listing:
    return {name: hashed + _LOCAL if name in folder.local else hashed for name, hashed in folder.files.items()}


def update_lock(
    path: Path, entries: Mapping[str, LockedCase], inputs: Iterable[Inputs], keep: Collection[str] | None
) -> None:
    """Other cases stay as they are; with `keep`, only those named in it. Shards may do this side by side."""
    with _held(path.parent):
        lock = read_lock(path) or Lock()
        cases = {name: case for name, case in lock.cases.items() if keep is None or name in keep} | dict(entries)
        folders = dict(lock.folders)
        for folder in (folder for one in inputs for folder in one.folders.values()):
            listing = {_from(path, folder.path / name): hashed for name, hashed in _marked(folder).items()}
            folders[_folder_key(path, folder)] = listing
        lock.cases = dict(sorted(cases.items()))
        used = (name for case in lock.cases.values() for name in case.folders.values())
        lock.folders = {name: folders[name] for name in used if name in folders}
        write_whole(path, _spread(msgspec.to_builtins(lock)).encode(errors="backslashreplace"), b"\n")


@contextlib.contextmanager
def _held(folder: Path) -> Iterator[None]:
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(folder, os.O_RDONLY)
    try:
        with contextlib.suppress(OSError):  # Some network file systems have no locks.
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def _spread(value: Any, level: int = 0) -> str:
    if level == _SPREAD_LEVELS or not value or not isinstance(value, dict | list):
        return json.dumps(value, ensure_ascii=False)
    if isinstance(value, dict):
        brackets, items = "{}", [f"{_spread(key)}: {_spread(item, level + 1)}" for key, item in value.items()]
    else:
        brackets, items = "[]", [_spread(item, level + 1) for item in value]
    indent = "\n" + "  " * (level + 1)
    return f"{brackets[0]}{indent}{f',{indent}'.join(items)}{indent[:-2]}{brackets[1]}"


def staleness(lock: Lock | None, path: Path, case: Case, inputs: Inputs, trials: int | None) -> CheckResult | None:
    """Why the lock does not speak for the case as it is now. `trials` is what the option gave."""
    if lock is None:
        observed = f"the lock {display_path(path)} is missing"
    elif case.id not in lock.cases:
        observed = f"this case is missing from the lock {display_path(path)}"
    elif changes := [*_changes(lock, case, inputs, trials)] or [*_gaps(lock.cases[case.id], case)]:
        observed = f"the lock is stale:\n{listed(changes, 12)}"
    else:
        return None
    return CheckResult("lock", "fail", "evidence of this case as it is now", observed, _REMEDY)


def _changes(lock: Lock, case: Case, now: Inputs, trials: int | None) -> Iterator[str]:
    then = lock.cases[case.id]
    for name, model in now.models.items():
        if then.models.get(name, model) != model:
            yield f"the {name} changed from {then.models[name]} to {model}"
    wanted = trials or case.trials
    # More trials than the case asks for are no fault, so long as it asks for what it did.
    if wanted != then.trials and (trials or wanted > then.trials or wanted != then.written_trials):
        yield f"trials changed: the lock has {then.trials}, and {wanted} are asked for"
    for name, change in _differences(then.settings, now.settings):
        yield from _prompt_changes(then, case) if name == PROMPTS else [f"{name} {change}"]
    for name, address in now.addresses.items():
        if address.differs_from(then.addresses.get(name, address)):
            yield f"{name} changed"
    yield from _cli_changes(then)
    for name in sorted(then.folders.keys() | now.folders.keys()):
        yield from _folder_changes(lock, then, name, now.folders.get(name) or Folder(folder_of(case), {}))
    if then.sources is not None:
        yield from _file_changes(then.sources, now.sources)


def _cli_changes(then: LockedCase) -> Iterator[str]:
    for context in then.contexts:
        for version in (event.get("version") for event in context["events"] if event["type"] == "session"):
            if version and (installed := installed_version(context.get("cli", ""))) not in (None, version):
                yield f"the version of {context['cli']} changed from {version} to {installed}"


def _folder_changes(lock: Lock, then: LockedCase, name: str, now: Folder) -> list[str]:
    key = then.folders.get(name, "")
    hashed, _, root = key.partition(" ")
    if digest(now.files) == hashed:
        return []
    before = {os.path.relpath(file or ".", root or "."): one for file, one in lock.folders.get(key, {}).items()}
    is_intact = not key or digest({file: one.removesuffix(_LOCAL) for file, one in before.items()}) == hashed
    if then.sources is None:
        # The first release watched more kinds of file, such as case files and personal settings.
        unwatched = {file: hash_of(now.path / file) for file in before.keys() - now.files.keys()}
        before = {file: one for file, one in before.items() if unwatched.get(file) != one}
    return list(_file_changes(before, now)) or ([] if is_intact else [f"{name} changed"])


def _file_changes(before: Listing, now: Folder) -> Iterator[str]:
    """A fresh clone lacks the files that git ignores, so such a file is compared only if it is there."""
    expected = {
        name: hashed.removesuffix(_LOCAL)
        for name, hashed in before.items()
        if not hashed.endswith(_LOCAL) or os.path.lexists(now.path / name)
    }
    for name, change in _differences(expected, now.files):
        yield f"{display_path(os.path.normpath(now.path / name))} {change}"


def _differences(then: Mapping[str, str], now: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    for name in sorted(then.keys() | now.keys()):
        if then.get(name) != now.get(name):
            yield name, "was added" if name not in then else "was removed" if name not in now else "changed"


def _prompt_changes(then: LockedCase, case: Case) -> list[str]:
    before = {kept.prompt: "" for kept in then.evidence}
    after = {cell.prompt: "" for cell in case.experiment.cells} if case.experiment else {}
    changes = [f"prompts: {quote(prompt, 60)} {change}" for prompt, change in _differences(before, after)]
    return changes or ["prompts changed"]


def _gaps(then: LockedCase, case: Case) -> Iterator[str]:
    wanted = Counter(cell_key(case, number) for number in range(1, case.planned(then.trials) + 1))
    if Counter(kept.cell for kept in then.evidence) != wanted:
        yield f"it does not hold {then.trials} trials of every prompt, as it says"
    elif then.checksum != then.summed():
        yield "its entry is not as dryrig wrote it: it was edited by hand, or mixed in a merge"


class LockedTrials:
    """Scores the trials of cases that are not stale."""

    def __init__(self, lock: Lock) -> None:
        self._lock = lock
        self._by_cell: dict[tuple[str, str], list[LockedTrial]] = {}
        for name, case in lock.cases.items():
            for kept in case.evidence:
                self._by_cell.setdefault((name, kept.cell), []).append(kept)

    def attempt(self, case: Case, number: int) -> tuple[TrialResult, None]:
        """No trace is handed on: what the lock keeps is safe to score only with the rest of its entry."""
        repeats = self._by_cell[case.id, cell_key(case, number)]
        kept = repeats[(number - 1) // case.planned(1) % len(repeats)]
        result = rescored(case, number, kept, self._lock.cases[case.id].contexts)
        if case.turn:
            note = "these are the locked answers: the lock cannot tell whether the pipeline has changed since"
            result = msgspec.structs.replace(result, notes=(*result.notes, note))
        return result, None

    def with_arm_costs(self, result: CaseResult) -> CaseResult:
        """Scoring the lock is free, but what each arm cost when it ran is part of the comparison."""

        def cost(arm: str) -> float | None:
            own = (kept for kept in self._lock.cases[result.id].evidence if kept.arm == arm)
            costs = [kept.trace.get("usage", {}).get("cost_usd") for kept in own]
            return None if None in costs else round(sum(costs), 12)

        arms = tuple(msgspec.structs.replace(arm, cost_usd=cost(arm.name)) for arm in result.arms)
        return msgspec.structs.replace(result, arms=arms)
