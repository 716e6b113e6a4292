"""`dryrig eval --check`: whether the lock is still valid for a case, and the scores that its evidence gives."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path

from msgspec.structs import replace

from dryrig.cases.case import Case, ExperimentCase, FixtureCase
from dryrig.checks.evidence.causes import listed
from dryrig.core.outcomes import CheckResult
from dryrig.core.text import quote
from dryrig.evals.evidence import LockedTrial, cell_key, score_evidence
from dryrig.evals.lock import LOCAL_SUFFIX, UPDATE_ADVICE, Lock, LockedCase
from dryrig.evals.scoring import score_eval_case
from dryrig.files.documents import display_path
from dryrig.runner.inputs.files import FolderHashes, hash_file
from dryrig.runner.inputs.reader import Inputs, installed_version
from dryrig.runner.trial import ScoredTrial
from dryrig.runs.hashes import digest
from dryrig.runs.results import CaseResult
from dryrig.runs.scoring import TrialsByCase, sum_of_costs


def find_staleness(lock: Lock | None, path: Path, case: Case, inputs: Inputs, trials: int | None) -> CheckResult | None:
    """Return a failed row if the lock has no valid evidence for the case as it is now. `trials` is from `--trials`."""
    if lock is None:
        observed = f"the lock {display_path(path)} is missing"
    elif case.id not in lock.cases:
        observed = f"this case is missing from the lock {display_path(path)}"
    elif problems := list(_changes(lock, case, inputs, trials)) or list(_damage(lock.cases[case.id], case)):
        observed = f"the lock is stale:\n{listed(problems, 12)}"
    else:
        return None
    return CheckResult("lock", "fail", "evidence of this case as it is now", observed, UPDATE_ADVICE)


class LockScorer:
    """Scores the trials of cases that are not stale, from their entries in the lock."""

    def __init__(self, entries: Mapping[str, LockedCase]) -> None:
        self._entries = entries
        self._by_cell: dict[tuple[str, str], list[LockedTrial]] = {}
        for name, entry in entries.items():
            for trial in entry.evidence:
                self._by_cell.setdefault((name, trial.cell), []).append(trial)

    def score_trial(self, case: Case, number: int) -> ScoredTrial:
        """Score one trial. Its trace is not returned, since that is safe to score only with the rest of its entry."""
        repeats = self._by_cell[case.id, cell_key(case, number)]
        trial = repeats[(number - 1) // case.trials_per_round % len(repeats)]
        result = score_evidence(case, number, trial, self._entries[case.id].contexts)
        if isinstance(case, FixtureCase):
            note = "these are the locked answers: the lock cannot tell whether the pipeline has changed since"
            result = replace(result, notes=(*result.notes, note))
        return result, None

    def score_case(self, case: Case, trials_by_case: TrialsByCase) -> CaseResult:
        """Combine the trials. Scoring them was free, but what each arm cost when it ran is part of the comparison."""
        result, evidence, arms = score_eval_case(case, trials_by_case), self._entries[case.id].evidence, []
        for arm in result.arms:
            costs = [trial.trace.get("usage", {}).get("cost_usd") for trial in evidence if trial.arm == arm.name]
            arms.append(replace(arm, cost_usd=sum_of_costs(costs)))
        return replace(result, arms=tuple(arms))


def _changes(lock: Lock, case: Case, inputs: Inputs, trials: int | None) -> Iterator[str]:
    """Describe each way in which the case's inputs differ from those in the lock."""
    entry = lock.cases[case.id]
    for name, model in inputs.models.items():
        if entry.models.get(name, model) != model:
            yield f"the {name} changed from {entry.models[name]} to {model}"
    wanted = trials or case.trials
    # The lock may have more trials than the case asks for, as long as the case still asks for what it did.
    if wanted != entry.trials and (trials or wanted > entry.trials or wanted != entry.written_trials):
        yield f"trials changed: the lock has {entry.trials}, and {wanted} are asked for"
    for name, change in _differences(entry.settings, inputs.settings):
        prompt_changes = []
        if name == "prompts" and isinstance(case, ExperimentCase):
            before = {trial.prompt: "" for trial in entry.evidence}
            after = {cell.prompt: "" for cell in case.experiment.cells}
            prompt_changes = [f"prompts: {quote(prompt, 60)} {how}" for prompt, how in _differences(before, after)]
        yield from prompt_changes or [f"{name} {change}"]
    for name, address in inputs.addresses.items():
        if address.differs_from(entry.addresses.get(name, address)):
            yield f"{name} changed"
    for context in entry.contexts:
        for version in (event.get("version") for event in context["events"] if event["type"] == "session"):
            if version and (installed := installed_version(context.get("cli", ""))) not in (None, version):
                yield f"the version of {context['cli']} changed from {version} to {installed}"
    for name in sorted(entry.folders.keys() | inputs.folders.keys()):
        yield from _folder_changes(lock, entry, name, inputs.folders.get(name) or FolderHashes(case.folder, {}))
    if entry.sources is not None:
        yield from _file_changes(entry.sources, inputs.sources)


def _folder_changes(lock: Lock, entry: LockedCase, name: str, folder: FolderHashes) -> list[str]:
    key = entry.folders.get(name, "")
    locked_digest, _, root = key.partition(" ")
    if digest(folder.files) == locked_digest:
        return []
    before = {os.path.relpath(file or ".", root or "."): hashed for file, hashed in lock.folders.get(key, {}).items()}
    listing_digest = digest({file: hashed.removesuffix(LOCAL_SUFFIX) for file, hashed in before.items()})
    if entry.sources is None:
        # dryrig 0.1 hashed more kinds of file, such as case files and personal settings.
        unwatched = {file: hash_file(folder.path / file) for file in before.keys() - folder.files.keys()}
        before = {file: hashed for file, hashed in before.items() if unwatched.get(file) != hashed}
    if changes := list(_file_changes(before, folder)):
        return changes
    return [f"{name} changed"] if key and listing_digest != locked_digest else []


def _file_changes(before: Mapping[str, str], folder: FolderHashes) -> Iterator[str]:
    # A fresh clone lacks the files that git ignores, so such a file is compared only if it exists.
    expected = {
        name: hashed.removesuffix(LOCAL_SUFFIX)
        for name, hashed in before.items()
        if not hashed.endswith(LOCAL_SUFFIX) or os.path.lexists(folder.path / name)
    }
    for name, change in _differences(expected, folder.files):
        yield f"{display_path(os.path.normpath(folder.path / name))} {change}"


def _differences(before: Mapping[str, str], after: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    for name in sorted(before.keys() | after.keys()):
        if name not in before:
            yield name, "was added"
        elif name not in after:
            yield name, "was removed"
        elif before[name] != after[name]:
            yield name, "changed"


def _damage(entry: LockedCase, case: Case) -> Iterator[str]:
    wanted = Counter(cell_key(case, number) for number in range(1, case.planned(entry.trials) + 1))
    if Counter(trial.cell for trial in entry.evidence) != wanted:
        yield f"the entry does not hold {entry.trials} trials of every prompt, as it claims to"
    elif entry.checksum != entry.compute_checksum():
        yield "the entry's checksum is wrong: it was edited by hand, or mixed in a merge"
