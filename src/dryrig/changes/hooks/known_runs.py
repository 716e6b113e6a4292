"""`KnownRuns`, which lets many diffs against the same old version share its runs."""

from __future__ import annotations

import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

from dryrig.agents.plugin import Hook
from dryrig.changes.hooks.edits import Edits
from dryrig.explore.observation import Line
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
        self.used: list[Run] = []  # The runs that diffs have asked this object for.
        self._locks: dict[tuple[Hook, bytes], threading.Lock] = {}
        self._gate: frozenset[Line] = frozenset()

    def fork(self, gate: Iterable[Line] = ()) -> KnownRuns:
        """Return an object that shares the runs, and has its own added inputs and its own `used`.

        `gate` has lines of one script, if the new version can differ only in runs that reach one of them.
        """
        fork = KnownRuns()
        fork._sources, fork._runs, fork._locks, fork._gate = self._sources, self._runs, self._locks, frozenset(gate)
        return fork

    def unaffected(self, runner: Runner, scenario: Scenario, kind: InputKind) -> Run | None:
        """Return the old version's run if it misses the gate, since the new version then has the same."""
        # The lines that earlier events reach are not recorded.
        if not self._gate or scenario.earlier:
            return None
        run, file = self.run(runner, scenario, kind), next(iter(self._gate)).file
        is_measured = any(line.file == file for line in run.observation.lines)
        return run if is_measured and self._gate.isdisjoint(run.observation.lines) else None

    def runs(self, hook: Hook) -> list[Run]:
        return list(self._runs[hook].values())

    def sources(self, root: Path) -> Sources:
        return self._sources.setdefault(root, Sources(root))

    def remember(self, hook: Hook, runs: Iterable[Run]) -> None:
        """Keep the instrumented runs of another search."""
        self._runs[hook].update({run.scenario.key: run for run in runs if run.traced})

    def add(self, hook: Hook, scenario: Scenario) -> None:
        """Add an input that every diff of this hook is to try."""
        self._given[hook].append(scenario)

    def run(self, runner: Runner, scenario: Scenario, kind: InputKind) -> Run:
        runs = self._runs[runner.hook]
        with self._locks.setdefault((runner.hook, scenario.key), threading.Lock()):
            if scenario.key not in runs:
                runs[scenario.key] = runner.run(scenario, kind, traced=True)
        runner.add_scripts(runs[scenario.key])
        self.used.append(runs[scenario.key])
        return runs[scenario.key]

    def reaching(self, hook: Hook, edits: Edits) -> Iterator[Scenario]:
        """Yield the inputs that were added, and one for each known way through the edited lines."""
        yield from self._given[hook]
        runs = [run for run in self.runs(hook) if not edits.lines.isdisjoint(run.observation.lines)]
        runs.sort(key=lambda run: (not run.has_effect, len(run.scenario.key), run.scenario.key))
        ways: dict[object, Scenario] = {}
        for run in runs:
            ways.setdefault((run.outcome, run.observation.lines), run.scenario)
        yield from list(ways.values())[:_MAX_REUSED]
