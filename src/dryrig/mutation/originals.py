"""`Original`, the unchanged copy of a plugin or project, with what the explorer has seen its hooks do."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterable

from dryrig.agents.loader.api import load_plugin
from dryrig.agents.plugin import Hook
from dryrig.audit.hooks.private import PrivateText
from dryrig.audit.hooks.record import HookRecord
from dryrig.changes.hooks.api import KnownRuns
from dryrig.changes.hooks.pairs import read_records
from dryrig.core.errors import DryrigError
from dryrig.explore.hints import Hints
from dryrig.explore.observation import Line
from dryrig.explore.run import Run
from dryrig.explore.scenario import Scenario
from dryrig.explore.search import Search, size_of
from dryrig.explore.thorough import ThoroughSearch
from dryrig.mutation.alternatives import users_of
from dryrig.mutation.copies import Copy
from dryrig.mutation.mutant import Mutant
from dryrig.mutation.subjects import Subject

_JUMP = re.compile(r"\b(while|until|break|continue|return|exit)\b")
_RUNS, _RUNS_PER_MUTANT, _MAX_RUNS = 40, 6, 400
_NEAR = 3  # Statements.


class Original:
    """Each hook is explored once, for all the survivors in its code. Threads may share it."""

    def __init__(self, subject: Subject, unchanged: Copy) -> None:
        self._subject = subject
        self.plugin = load_plugin(unchanged.of(subject.root), cli=subject.cli)
        self.known, self._hints = KnownRuns(), Hints(self.plugin.root)
        records = read_records(self.plugin, self.known.sources(self.plugin.root))
        self.runners = {record.hook: record.runner for record in records if not record.events.why_never}

    def explore(self, hook: Hook, survivors: Iterable[Mutant], budget: float) -> None:
        """Search for inputs that reach the hook's lines and alternatives, if any survivor is among them."""
        runner = self.runners[hook]
        paths = {script.path for script in runner.named_scripts}
        if number := sum(mutant.relative_path in paths for mutant in survivors):
            sharing = sum(other.named_scripts[1:] == runner.named_scripts[1:] for other in self.runners.values())
            search = Search(runner, list(self.runners.values()), self._hints)
            runs = round(min(_RUNS + _RUNS_PER_MUTANT * number / sharing, _MAX_RUNS) * budget)
            with contextlib.suppress(DryrigError):
                if (first := search.start()) and not (first.abandoned or first.timed_out):
                    ThoroughSearch(search).explore(runs, self._hints)
            self.known.remember(hook, search.runs)

    def private_text(self, hook: Hook, scenario: Scenario) -> PrivateText:
        """Return what a hook reads on an input that no clone of its repository has, and so must not be printed."""
        record = HookRecord(hook.event, self.runners[hook])
        record.search = Search(record.runner)
        record.search.runs.append(self.known.run(record.runner, scenario, "derived"))
        return PrivateText(record)

    def gate(self, mutant: Mutant) -> list[Line]:
        """Return the lines of which a run must reach one to be affected, if the mutant is in a script."""
        numbers = self._subject.statements_for(mutant) if mutant.column else ()
        return [Line(mutant.relative_path, number) for number in numbers]

    def is_out_of_reach(self, mutant: Mutant) -> bool:
        """Return whether the exploration came nowhere near a mutant in a script, so that a search for it is futile."""
        runs = [run for hook in self.runners for run in self.known.runs(hook)]
        statements = sorted(self._subject.scripts[mutant.path].statements) if mutant.column else []
        before = [Line(mutant.relative_path, number) for number in statements if number <= mutant.line][-_NEAR:]
        if not before or not any(run.observation.lines for run in runs):
            return False
        is_untested = mutant.operator == "drop-alternative" and not users_of(mutant.subject, runs)
        return is_untested or all(run.observation.lines.isdisjoint(before) for run in runs)

    def decides_a_jump(self, mutant: Mutant) -> bool:
        """Return whether a mutant negates the condition of a loop, or of code that starts by leaving."""
        if mutant.operator != "negate-condition" or not mutant.column:
            return False
        script = self._subject.scripts[mutant.path]
        guarded = (first for first, condition in script.conditions.items() if mutant.line in condition)
        lines = script.text.split("\n")
        return any(_JUMP.search(line) for number in (mutant.line, *guarded) for line in lines[number - 1 : number])

    def likely_inputs(self, mutant: Mutant) -> list[tuple[Hook, Run]]:
        """Return the known runs that use the mutated code, one for each way through it, the most telling first."""
        gate, ways = self.gate(mutant), dict[object, tuple[Hook, Run]]()
        for hook in self.runners:
            runs = [run for run in self.known.runs(hook) if not run.observation.lines.isdisjoint(gate)]
            groups = users_of(mutant.subject, runs).values() if mutant.operator == "drop-alternative" else [runs]
            for index, group in enumerate(groups):
                for run in sorted(group, key=_rank):
                    ways.setdefault((hook, index, run.outcome, run.observation.lines), (hook, run))
        return sorted(ways.values(), key=lambda way: _rank(way[1]))


def _rank(run: Run) -> tuple[object, ...]:
    return not run.has_effect, run.kind == "combined", size_of(run), run.scenario.key
