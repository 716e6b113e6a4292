"""`Survivors`, which looks for what a surviving mutant does differently, and for a case that shows it."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from pathlib import Path

from dryrig.agents.loader.api import load_plugin
from dryrig.agents.plugin import Plugin
from dryrig.changes.components.api import compare_components
from dryrig.changes.hooks.api import KnownRuns, compare_hooks
from dryrig.changes.result import Change, DiffPart
from dryrig.changes.versions import Versions
from dryrig.core.errors import DryrigError
from dryrig.core.text import quote
from dryrig.explore.observation import Line
from dryrig.explore.run import Run
from dryrig.explore.search import size_of
from dryrig.mutation.alternatives import users_of
from dryrig.mutation.code_operators import CODE_OPERATORS
from dryrig.mutation.copies import Copy
from dryrig.mutation.mutant import Mutant, MutantResult
from dryrig.mutation.subjects import Subject

# The answer always differs if this code runs, so equal answers only show that it did not, as in `[ -f a ] && exit 2`.
_NEVER_EQUIVALENT = ("exit-2-to-1", "deny-to-ask", "unnest-context")
_INPUTS_PER_PATTERN = 3


class Survivors:
    """Compares survivors with the `unchanged` copy. Threads other than those of `pool` may share it."""

    def __init__(self, subjects: Sequence[Subject], unchanged: Copy, folder: Path, pool: Executor) -> None:
        self._unchanged, self._folder, self._pool = unchanged, folder, pool
        self._originals = {
            (subject.root, subject.cli): load_plugin(unchanged.of(subject.root), cli=subject.cli)
            for subject in subjects
            if subject.is_whole
        }
        self._subjects = {(subject.root, subject.cli): subject for subject in subjects}
        self._known = KnownRuns()

    def examine(self, result: MutantResult, copy: Copy) -> MutantResult:
        """Return a survivor with its difference and its case, or as equivalent, or with the reason for neither."""
        mutant = result.mutant
        if not (old := self._originals.get((mutant.root, mutant.cli))):
            return dataclasses.replace(result, difference="only the scripts of a plugin or project are explored")
        subject = self._subjects[mutant.root, mutant.cli]
        gate = (
            [Line(mutant.relative_path, number) for number in subject.statements_for(mutant)] if mutant.column else []
        )
        known = self._known.fork(gate)
        for hook in old.hooks if mutant.operator == "drop-alternative" else ():
            for users in users_of(mutant.subject, self._known.runs(hook)).values():
                for run in sorted(users, key=size_of)[:_INPUTS_PER_PATTERN]:
                    known.add(hook, run.scenario)
        try:
            with copy.mutated(mutant):
                found = self._compare(mutant, old, load_plugin(copy.of(mutant.root), cli=mutant.cli), known)
        except DryrigError as error:
            return dataclasses.replace(result, difference=f"it could not be explored: {copy.original(str(error))}")
        if found.changes:
            changes = sorted(found.changes, key=lambda change: change.rank)
            difference = self._unchanged.original(copy.original(_describe(changes[0])))
            return dataclasses.replace(result, difference=difference)
        if doubt := next(_doubts(mutant, found, known.used, gate), None):
            return dataclasses.replace(result, difference=f"no difference was found, but {doubt}")
        return dataclasses.replace(result, outcome="equivalent", difference="no observable difference was found")

    def _compare(self, mutant: Mutant, old: Plugin, new: Plugin, known: KnownRuns) -> DiffPart:
        versions = Versions(old, new, frozenset([mutant.relative_path]), self._pool, first_only=True)
        found = DiffPart() if mutant.column else compare_components(versions)
        return found if found.changes else DiffPart.join([found, compare_hooks(versions, known)])


def _doubts(mutant: Mutant, found: DiffPart, runs: list[Run], gate: list[Line]) -> Iterator[str]:
    """Yield the reasons why equal behaviour does not show a mutant to be equivalent."""
    yield from (gap.reason for gap in found.gaps)
    if mutant.relative_path not in found.files:
        yield "no hook or component was seen to use this file"
    if mutant.operator in _NEVER_EQUIVALENT:
        yield "no input led to this answer"
    if mutant.operator not in CODE_OPERATORS:
        return
    groups = [[run for run in runs if not gate or not run.observation.lines.isdisjoint(gate)]]
    if mutant.operator == "drop-alternative":
        groups = list(users_of(mutant.subject, runs).values())
    if not groups or not all(groups):
        yield "no input used this code"
    # Where the hook does nothing anyway, any break goes unseen.
    if not all(any(run.has_effect for run in group) for group in groups):
        yield "the hook did nothing on the inputs that used this code"


def _describe(change: Change) -> str:
    where = change.when if change.scenario else " ".join(filter(None, (change.component, change.when)))
    if change.kind in ("decision", "permission", "fires"):
        return f"{where}: {change.old} -> {change.new}"
    old, new = (quote(text, 80) if text else "nothing" for text in (change.old, change.new))
    return f"{where}: {change.kind} {old} -> {new}"
