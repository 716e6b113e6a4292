"""`KnownRuns`, which lets many diffs against the same old version share its runs."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from dryrig.agents.plugin import Hook
from dryrig.changes.hooks.edits import Edits
from dryrig.explore.run import InputKind, Run
from dryrig.explore.runner import Runner
from dryrig.explore.scenario import Scenario
from dryrig.explore.sources import Sources

_MAX_REUSED = 40


class KnownRuns:
    """The instrumented runs of one version. Several threads may use it at once."""

    def __init__(self) -> None:
        self._sources: dict[Path, Sources] = {}
        self._runs: dict[Hook, dict[bytes, Run]] = defaultdict(dict)
        self._given: dict[Hook, list[Scenario]] = defaultdict(list)

    def sources(self, root: Path) -> Sources:
        return self._sources.setdefault(root, Sources(root))

    def add(self, hook: Hook, scenario: Scenario) -> None:
        """Add an input that every diff of this hook is to try."""
        self._given[hook].append(scenario)

    def run(self, runner: Runner, scenario: Scenario, kind: InputKind) -> Run:
        runs = self._runs[runner.hook]
        if scenario.key not in runs:
            runs[scenario.key] = runner.run(scenario, kind, traced=True)
        runner._add_scripts(runs[scenario.key])
        return runs[scenario.key]

    def reaching(self, hook: Hook, edits: Edits) -> Iterator[Scenario]:
        """Yield the inputs that were added, and one for each known way through the edited lines."""
        yield from self._given[hook]
        runs = [run for run in list(self._runs[hook].values()) if not edits.lines.isdisjoint(run.observation.lines)]
        runs.sort(key=lambda run: (not run.has_effect, len(run.scenario.key), run.scenario.key))
        ways: dict[object, Scenario] = {}
        for run in runs:
            ways.setdefault((run.outcome, run.observation.lines), run.scenario)
        yield from list(ways.values())[:_MAX_REUSED]
