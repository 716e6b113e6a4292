"""`compare_hooks`, which runs the old and the new version of each affected hook on the same inputs."""

from __future__ import annotations

import time
from collections.abc import Sequence
from typing import NamedTuple

from dryrig.changes.hooks.changes import component_of, declaration_of, hook_changes, hook_gaps, tweak_gaps, unmet
from dryrig.changes.hooks.comparison import Comparison, Trial
from dryrig.changes.hooks.findings import Findings
from dryrig.changes.hooks.known_runs import KnownRuns
from dryrig.changes.hooks.pairs import pair_up, read_records, twins_of
from dryrig.changes.hooks.written_inputs import ChangedTests
from dryrig.changes.result import DiffPart, Gap
from dryrig.changes.versions import Versions
from dryrig.core.errors import InvalidInput, RunError, SetupError
from dryrig.explore.hints import Hints
from dryrig.explore.run import InputKind
from dryrig.explore.scenario import Scenario
from dryrig.explore.search import Search
from dryrig.explore.sources import Sources

__all__ = ["KnownRuns", "compare_hooks"]

# The search ends after this long, times the budget. What it has not tried by then is undecided.
MAX_SECONDS = 120
_AT_ONCE, _FEW_HOOKS, _SHRUNK = 2, 3, 4


class _Effort(NamedTuple):
    """How many inputs a hook gets at most, and how many in a row may show nothing new."""

    inputs: int
    patience: int


# By whether a difference was found, and whether some of the change has yet to be put to the test.
_EFFORTS = {
    (False, True): _Effort(300, 120),
    (False, False): _Effort(160, 80),
    (True, True): _Effort(48, 16),
    (True, False): _Effort(24, 6),
}
# For a hook whose code differs only in layout and comments.
_LEAST_EFFORT = _Effort(12, 4)


def compare_hooks(versions: Versions, known: KnownRuns | None = None) -> DiffPart:
    """Return how the command hooks and status lines differ. The caller must not be one of the pool's threads."""
    known = known or KnownRuns()
    old_sources, new_sources = known.sources(versions.old.root), Sources(versions.new.root)
    records = read_records(versions.old, old_sources), read_records(versions.new, new_sources)
    hints = (
        Hints(versions.working_folders[0] or versions.old.root),
        Hints(versions.working_folders[1] or versions.new.root),
    )
    comparisons = []
    for pair in pair_up(*records):
        for side, others, own_hints in zip(pair, records, hints, strict=True):
            if side:
                side.search = Search(side.runner, [other.runner for other in others], own_hints, versions.seed)
        twins = [twins_of(side, others) if side else [] for side, others in zip(pair, records, strict=True)]
        comparisons.append(Comparison(pair, twins, versions.changed, known))
    declaring = {declaration_of(record).file for own in records for record in own}
    with old_sources.batch.joined(), new_sources.batch.joined():
        search = _Rounds(versions, ChangedTests(old_sources, new_sources, versions.changed, versions.nearby_tests))
        findings = search.run(comparisons, declaring)
    files = declaring.union(*(item.comparison.changed_files for item in findings))
    changes = [change for item in findings for change in hook_changes(item)]
    gaps = list(hook_gaps(findings))
    # Every mutant is a tweak, and the question about one is only whether a difference can be observed.
    gaps += [] if versions.first_only else list(tweak_gaps(findings, gaps))
    if search.is_late:
        gaps.append(Gap(file="", reason="the search of the hooks ran out of time; --budget gives it more"))
    return DiffPart(changes=changes, gaps=gaps, files=files & versions.changed, runs=search.runs)


class _Rounds:
    """Gives the hooks their inputs in rounds. The runs of a round are parallel, and the result is repeatable."""

    def __init__(self, versions: Versions, tests: ChangedTests) -> None:
        self._versions, self._tests, self.runs, self.is_late = versions, tests, 0, False

    def run(self, comparisons: Sequence[Comparison], declaring: set[str]) -> list[Findings]:
        versions = self._versions
        deadline = time.monotonic() + MAX_SECONDS * versions.budget
        # Any hook may read a changed file that no hook names, such as a skill that it adds to the context.
        unclaimed = versions.changed - declaring.union(*(each.changed_files for each in comparisons))
        everyone = [Findings(each, self._run_both) for each in comparisons if each.is_affected or unclaimed]
        self._round(everyone)
        affected = [item for item in everyone if item.comparison.is_affected or item.found]
        for item in affected:
            item.comparison.aim(self._tests)
        running = affected
        while running and time.monotonic() < deadline:
            if versions.first_only and any(item.found for item in affected):
                break
            done = [item for item in running if self._is_done(item, affected)]
            running = [item for item in running if item not in done]
            for item in done:
                versions.on_progress(component_of(item.comparison.record))
            self._round(running)
        self.is_late = not versions.first_only and any(not item.found for item in running)
        for item in affected:
            for finding in item.found[: max(_SHRUNK // len(affected), 1)]:
                item.shrink(finding)
        return affected

    def _is_done(self, findings: Findings, affected: Sequence[Findings]) -> bool:
        comparison = findings.comparison
        is_open = any(unmet(comparison, [item.comparison for item in affected]))
        effort = _EFFORTS[bool(findings.found), is_open] if comparison.has_edits or findings.found else _LEAST_EFFORT
        # Hooks that share a changed library also share the work of trying it.
        factor = self._versions.budget * min(_FEW_HOOKS / len(affected), 1) ** 0.7
        explained = {path for item in affected if item.found for path in item.comparison.changed_files}
        if not findings.found and comparison.changed_files and comparison.changed_files <= explained:
            effort = _EFFORTS[True, is_open]
        if findings.found and any(script.language.name != "shell" for script in comparison.record.runner.scripts):
            factor *= 2 / 3  # An interpreter is slow to start, and the verdict is known.
        is_spent = len(comparison.trials) >= effort.inputs * factor or comparison.fruitless >= effort.patience * factor
        return is_spent or comparison.is_exhausted or bool(comparison.failure)

    def _round(self, running: Sequence[Findings]) -> None:
        moves = [(item, candidate) for item in running for candidate in item.comparison.propose(_AT_ONCE)]
        jobs = [(item.comparison, candidate.move.scenario, candidate.move.kind) for item, candidate in moves]
        for (item, candidate), trial in zip(moves, self._run_all(jobs, traced=True, again=False), strict=True):
            if trial:
                item.comparison.learn(trial, candidate.parent)
                item.consider(trial)

    def _run_both(self, comparison: Comparison, scenarios: Sequence[Scenario], traced: bool) -> list[Trial | None]:
        return self._run_all([(comparison, scenario, "derived") for scenario in scenarios], traced=traced, again=True)

    def _run_all(
        self, jobs: Sequence[tuple[Comparison, Scenario, InputKind]], *, traced: bool, again: bool
    ) -> list[Trial | None]:
        submit = self._versions.pool.submit
        futures = [
            [submit(comparison.run, index, scenario, kind, traced=traced, again=again) for index in (0, 1)]
            for comparison, scenario, kind in jobs
        ]
        trials: list[Trial | None] = []
        for (comparison, scenario, kind), sides in zip(jobs, futures, strict=True):
            try:
                old, new = (future.result() for future in sides)
            except (InvalidInput, SetupError, RunError) as error:
                # A made-up path may clash with a file of the project, whereas an ordinary event must work.
                comparison.failure = comparison.failure or (str(error) if kind == "ordinary" else "")
                old = new = None
            self.runs += bool(old) + bool(new)
            trials.append(comparison.trial(scenario, old, new) if old or new else None)
        return trials
