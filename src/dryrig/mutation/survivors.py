"""`Survivors`, which looks for what a surviving mutant does differently, and for a case that shows it."""

from __future__ import annotations

from collections.abc import Iterator
from concurrent.futures import Executor
from dataclasses import replace
from pathlib import Path

from dryrig.agents.loader.api import load_plugin
from dryrig.changes.components.api import compare_components
from dryrig.changes.hooks.api import KnownRuns, compare_hooks
from dryrig.changes.result import Change, DiffPart
from dryrig.changes.versions import Versions
from dryrig.core.errors import DryrigError
from dryrig.core.text import quote
from dryrig.explore.observation import Line
from dryrig.explore.run import Run
from dryrig.mutation.alternatives import users_of
from dryrig.mutation.code_operators import CODE_OPERATORS
from dryrig.mutation.copies import Copy
from dryrig.mutation.killing_cases import KillingCases
from dryrig.mutation.mutant import Mutant, MutantResult
from dryrig.mutation.originals import Original
from dryrig.mutation.subjects import Subject

# The answer always differs if this code runs, so equal answers only show that it did not, as in `[ -f a ] && exit 2`.
_NEVER_EQUIVALENT = ("exit-2-to-1", "deny-to-ask", "unnest-context")
# How many known inputs are tried as cases before a search, how many it starts with, and how many of its finds are.
_TRIED_FIRST, _GIVEN, _CHANGES = 2, 12, 3
# The search for one mutant starts from what is known of the original, which that of a diff does not.
_SHARE_OF_A_DIFF = 0.4


class Survivors:
    """Compares the survivors of one plugin or project with its `unchanged` copy, and writes cases for `folder`.

    Threads other than those of `pool` may share it.
    """

    def __init__(self, subject: Subject, unchanged: Copy, folder: Path, pool: Executor, budget: float) -> None:
        self.original = Original(subject, unchanged)
        self._cases = KillingCases(self.original, subject.root, folder)
        self._unchanged, self._pool, self._budget = unchanged, pool, budget

    def examine(self, result: MutantResult, copy: Copy) -> MutantResult:
        """Return a survivor with its difference and its case, or as equivalent, or with the reason for neither."""
        try:
            result = self._examine(result, copy)
        except Exception as error:
            # It stays a survivor, and the results of the others are not lost.
            cause = error if isinstance(error, DryrigError) else f"dryrig itself failed: {error!r}"
            result = replace(result, difference=f"it could not be explored: {cause}")
        return replace(result, difference=self._unchanged.original(copy.original(result.difference)))

    def _examine(self, result: MutantResult, copy: Copy) -> MutantResult:
        mutant, cases = result.mutant, self._cases
        inputs = self.original.likely_inputs(mutant)
        # This takes a few runs, and a search takes dozens.
        for hook, run in inputs[:_TRIED_FIRST]:
            if failure := cases.failure(text := cases.for_input(hook, run.scenario), mutant, copy):
                where = self.original.runners[hook].events.describe(run.event)
                failure = self.original.private_text(hook, run.scenario).mask(failure.removeprefix("pinned: "))
                return replace(result, difference=f"{where}: {failure}", case=text)
        if self.original.is_out_of_reach(mutant):
            return replace(result, difference="no difference was found, but no input reached this code")
        gate = self.original.gate(mutant)
        known = self.original.known.fork(gate)
        for hook, run in inputs[:_GIVEN]:
            known.add(hook, run.scenario)
        found = self._compare(mutant, copy, known)
        if changes := sorted(found.changes, key=lambda change: change.rank):
            texts = dict.fromkeys(map(cases.for_change, changes[:_CHANGES]))
            if text := next((text for text in texts if cases.failure(text, mutant, copy)), ""):
                return replace(result, difference=_describe(changes[0]), case=text)
            return replace(result, difference=f"{_describe(changes[0])}; no case was found that shows it")
        if doubt := next(_doubts(mutant, found, known.used, gate), None):
            return replace(result, difference=f"no difference was found, but {doubt}")
        if self.original.decides_a_jump(mutant):
            # Skipping other code matters on some input, such as one that takes a loop round twice.
            return replace(result, difference="no difference was found, but this condition decides what else runs")
        return replace(result, outcome="equivalent", difference="no observable difference was found")

    def _compare(self, mutant: Mutant, copy: Copy, known: KnownRuns) -> DiffPart:
        with copy.mutated(mutant):
            plugins = self.original.plugin, load_plugin(copy.of(mutant.root), cli=mutant.cli)
            budget = self._budget * _SHARE_OF_A_DIFF
            versions = Versions(*plugins, frozenset([mutant.relative_path]), self._pool, budget, first_only=True)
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
        groups = list(users_of(mutant.subject, groups[0]).values())
    if not groups or not all(groups):
        yield "no input used this code"
    # Where the hook has no answer anyway, any break goes unseen. A file that it writes on every input is none.
    if not all(any(run.acted for run in group) for group in groups):
        yield "the hook gave no answer on the inputs that used this code"
    if mutant.operator == "drop-alternative" and len({run.outcome.decisions for run in runs}) < 2:
        yield "the hook decided alike on every input, whether or not it matched"


def _describe(change: Change) -> str:
    where = change.when if change.scenario else " ".join(filter(None, (change.component, change.when)))
    if change.kind in ("decision", "permission", "fires"):
        return f"{where}: {change.old} -> {change.new}"
    old, new = (quote(text, 80) if text else "nothing" for text in (change.old, change.new))
    return f"{where}: {change.kind} {old} -> {new}"
