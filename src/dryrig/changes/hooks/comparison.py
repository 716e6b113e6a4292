"""`Comparison`, the search for inputs on which the two versions of one hook differ."""

from __future__ import annotations

import contextlib
import functools
import itertools
import os
import re
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

from dryrig.audit.hooks.record import HookRecord
from dryrig.changes.hooks.aimed_moves import AimedMoves
from dryrig.changes.hooks.behaviour import Aspect, Behaviour, behaviour_of, differing
from dryrig.changes.hooks.edits import code_edits, data_edits
from dryrig.changes.hooks.known_runs import KnownRuns
from dryrig.changes.hooks.pairs import Pair, fires, one_sided_events
from dryrig.changes.hooks.targets import Targets
from dryrig.changes.hooks.written_inputs import ChangedTests, texts_of_code
from dryrig.core.errors import InvalidInput, SetupError
from dryrig.explore.frontier import Candidate
from dryrig.explore.moves import Move
from dryrig.explore.observation import FileUsed, ModuleLoaded
from dryrig.explore.run import InputKind, Run
from dryrig.explore.scenario import Scenario
from dryrig.explore.script import Script
from dryrig.explore.sources import MAX_FILES

_MAX_ONE_SIDED, _FIRST_AIMED = 6, 40
_MANIFEST = re.compile(r"(?:package(?:-lock)?\.json|pyproject\.toml|requirements[\w-]*\.txt|\.lockb?)$")
_DATA = (".json", ".jsonl", ".yaml", ".yml", ".toml", ".md", ".txt")


class Trial(NamedTuple):
    """One scenario on both sides. A side's run is None if its hook does not fire."""

    scenario: Scenario
    old: Run | None
    new: Run | None
    behaviours: tuple[Behaviour, Behaviour]

    @property
    def differences(self) -> list[Aspect]:
        return differing(*self.behaviours)

    @property
    def run(self) -> Run:
        run = self.new or self.old
        assert run
        return run


class Comparison:
    """Both sides get every input that either side's search, or the change itself, suggests."""

    def __init__(self, pair: Pair, twins: Sequence[Sequence[HookRecord]], changed: frozenset[str], known: KnownRuns):
        self.pair, self._twins, self._changed, self._known = pair, twins, changed, known
        self.record = pair.sides[0]
        self.targets = old, new = tuple(Targets(side.runner if side else None) for side in pair)
        old.other, new.other = new, old
        for side, targets in zip(pair, self.targets, strict=True):
            if side:
                side.search.frontier.aim = targets.aim
        named = (side.runner.sources.paths_from(side.runner.named_scripts[:1]) for side in pair.sides)
        self._named = {path for paths in named for path in itertools.islice(paths, MAX_FILES)}
        self.trials: list[Trial] = []
        self.read: set[str] = set()  # The changed files that a run has used.
        self.fruitless = 0  # How many trials in a row have shown nothing new.
        self.is_exhausted, self.failure = False, ""
        self._aimed, self._tried, self._seen = AimedMoves(), set[bytes](), set[Hashable]()
        self._first = list(self._first_moves())
        self._turns = itertools.cycle((None, pair.sides[0], None, pair.sides[-1]))
        self._edited: object = None
        self._tests: ChangedTests | None = None

    def scripts(self, index: int) -> list[Script]:
        """Return the scripts of one side that the other side does not have as they are."""
        own, other = self.pair[index], self.pair[1 - index]
        known = {(script.path, script.text) for script in other.runner.scripts} if other else set()
        # A script that only one side was seen to load so far is no edit.
        scripts = own.runner.scripts if own else []
        named = {script.path for script in own.runner.named_scripts} if own else set()
        return [s for s in scripts if (s.path, s.text) not in known and (s.path in self._changed or s.path in named)]

    @property
    def changed_files(self) -> set[str]:
        """The changed files that the hook's code leads to, or that a run has used."""
        scripts = (script.path for side in self.pair.sides for script in side.runner.scripts)
        return self.read | self._changed.intersection([*scripts, *self._named])

    @property
    def measured_files(self) -> set[str]:
        """The files for which the runs show how much of a change they have tried."""
        scripts = [script for side in self.pair.sides for script in side.runner.scripts]
        blind = {script.path for script in scripts if not script.statements and any(script.language.tokens(script))}
        return (self._data_files | {script.path for script in scripts}) - blind

    @property
    def _data_files(self) -> set[str]:
        """The changed files that were read and are no code. Code without an instrument is not among them."""
        scripts = {script.path for side in self.pair.sides for script in side.runner.scripts}
        return {path for path in self.read - scripts if path not in self._named or path.endswith(_DATA)}

    @property
    def is_affected(self) -> bool:
        return not self.pair.is_registered_alike or bool(self.changed_files)

    @property
    def has_edits(self) -> bool:
        """Whether more than layout and comments has changed."""
        is_edited = any(targets.edits.lines or targets.edits.values for targets in self.targets)
        return is_edited or not self.pair.is_registered_alike or not self.changed_files <= self.measured_files

    def lacking_packages(self, trial: Trial) -> str:
        """Return why a side crashed, if that may be because only the other side's packages were fetched."""
        effects = [run.effect for run in (trial.old, trial.new) if run]
        lacking = [effect for effect in effects if effect.missing_dependency in ("package", "download")]
        has_other_packages = any(_MANIFEST.search(path) for path in self._changed)
        return lacking[0].crash if has_other_packages and len(lacking) == 1 < len(effects) else ""

    def aim(self, tests: ChangedTests) -> None:
        """Begin the search in earnest."""
        self._tests = tests
        self._aimed.texts = tests.inputs.texts
        self._update_edits()
        if self.pair.old:
            self._aimed.add(self._known.reaching(self.pair.old.hook, self.targets[0].edits), -1, 0.2)
        for trial in self.trials:
            self._suggest(trial)

    def propose(self, number: int) -> list[Candidate]:
        """Return up to this many moves that have not been made."""
        moves: list[Candidate] = []
        misses = 0
        while len(moves) < number and misses < 4:
            candidate = self._first.pop(0) if self._first else self._next() if self._tests else None
            misses = 0 if candidate else misses + 1
            if candidate and self._is_new(candidate.move.scenario):
                moves.append(candidate)
        self.is_exhausted = not moves
        return moves

    def run(self, index: int, scenario: Scenario, kind: InputKind, *, traced: bool, again: bool = False) -> Run | None:
        """Run one side, on any thread. Raises InvalidInput or SetupError if the scenario cannot be built."""
        if not (side := self.pair[index]) or not fires(side, scenario.event):
            return None
        if index == 0 and traced and not again:
            return self._known.run(side.runner, scenario, kind)
        old = self.pair.old if traced and not again else None
        same = old and self._known.unaffected(old.runner, scenario, kind)
        return same or side.runner.run(scenario, kind, traced=traced)

    @functools.cached_property
    def _has_commits(self) -> bool:
        return not self.record.hook.plugin_root and self.record.source.has(r"\bgit\b")

    def trial(self, scenario: Scenario, old: Run | None, new: Run | None) -> Trial:
        before, after = (
            behaviour_of(run, is_guard=self.record.events.is_guard, has_commits=self._has_commits) for run in (old, new)
        )
        return Trial(scenario, old, new, (before, after))

    def learn(self, trial: Trial, parent: Run | None) -> None:
        self.trials.append(trial)
        is_evidence = not (trial.scenario.assumed and trial.differences)
        known_lines = sum(len(targets.reached) for targets in self.targets)
        for side, run, targets in zip(self.pair, (trial.old, trial.new), self.targets, strict=True):
            # No move can follow from input that is no event.
            if side and run and run.scenario.stdin is None:
                side.search.learn(run, parent if parent in (*side.runs, *side.search.imagined) else None)
            if run and is_evidence:
                targets.learn(run, differs=bool(trial.differences))
                self.read |= self._changed.intersection(_files_used(run))
        self._update_edits()
        shows_change = self._suggest(trial) if self._tests and not trial.scenario.assumed else False
        is_new = shows_change or sum(len(targets.reached) for targets in self.targets) > known_lines
        self.fruitless = 0 if is_new else self.fruitless + 1

    def _suggest(self, trial: Trial) -> bool:
        """Queue the aimed moves that a trial suggests, and return whether it showed anything new of the change."""
        assert self._tests
        runs, shows_any = (trial.old, trial.new), False
        for index in (1, 0):
            if run := runs[index]:
                targets = self.targets[index]
                features = {(index, feature) for feature in targets.features(run)}
                shows_change = not features <= self._seen
                self._seen |= features
                self._aimed.learn(run, runs[1 - index], targets, shows_change=shows_change)
                shows_any |= shows_change
                if run.is_ordinary and targets.runner:
                    self._aimed.add_events(self._tests.inputs.events, run, targets.runner.events)
        return shows_any

    def _update_edits(self) -> None:
        """A run may have loaded a further script, or read a further file."""
        scripts = self.scripts(0), self.scripts(1)
        data = sorted(self._data_files)
        if (edited := ([[script.path for script in own] for own in scripts], data)) == self._edited:
            return
        self._edited, edits = edited, code_edits(*scripts)
        for path in data:
            texts = [side.runner.sources.text(path) if side else "" for side in self.pair]
            for own, found in zip(edits, (data_edits(path, *texts), data_edits(path, *texts[::-1])), strict=True):
                own.values += found.values
                own.neighbours += found.neighbours
        for targets, own in zip(self.targets, edits, strict=True):
            targets.set_edits(own)
        words = (texts_of_code(scripts[index], scripts[1 - index], edits[index]) for index in (1, 0))
        self._aimed.words = list(dict.fromkeys(itertools.chain(*words)))
        if self.record.events.spec.about_tool:
            names = (name for word in self._aimed.words for name in re.findall(r"\b(?:[A-Z]|mcp__)[\w-]+", word))
            self._aimed.add((Scenario(event=call) for call in map(self.record.events.call_of, names) if call), 0)

    def _first_moves(self) -> Iterator[Candidate]:
        """One call of each tool comes first, with the events on which only one side fires."""
        ordinary = [event for side in self.pair.sides if not side.events.why_never for event in side.runner.ordinary]
        one_sided = [] if self.pair.is_registered_alike else list(one_sided_events(self.pair))
        one_sided = [event for event in one_sided if not self._is_taken_over(event)]
        subjects = {str(event.get(self.record.events.spec.subject or "")): event for event in reversed(one_sided)}
        self.one_sided = list(subjects.values())[::-1]
        by_tool = {event.get("tool_name", repr(event)): event for event in reversed(ordinary)}
        first = [*list(by_tool.values())[::-1], *self.one_sided[:_MAX_ONE_SIDED]]
        yield from (Candidate(Move(Scenario(event=event), None, 0, kind="ordinary")) for event in first)
        later = [*ordinary, *(event for side in self.pair.sides for event in side.events.calls)]
        self._aimed.add((Scenario(event=event) for event in later), 3, 0.5)

    def _is_new(self, scenario: Scenario) -> bool:
        if scenario.key in self._tried:
            return False
        self._tried.add(scenario.key)
        with contextlib.suppress(InvalidInput, SetupError):
            is_possible = any(side.events.is_possible(scenario.event) for side in self.pair.sides)
            return is_possible and not self._is_taken_over(scenario.event)
        return False

    def _is_taken_over(self, event: dict[str, object]) -> bool:
        """Return whether another entry with the same command fires in the place of a side that does not."""
        sides = zip(self.pair, self._twins, strict=True)
        return any(not fires(side, event) and any(fires(twin, event) for twin in twins) for side, twins in sides)

    def _next(self) -> Candidate | None:
        """Every other move is an aimed one, and the sides' own searches share the rest."""
        side = next(self._turns)
        if not side and not self._seen and len(self.trials) > _FIRST_AIMED:
            # Inputs that are made from the change are of little use until a run gets there.
            side = next(self._turns) if len(self.trials) % 4 else None
        if side:
            return side.search.propose() if side.runs else None
        while (scenario := self._aimed.pop()) and scenario.key in self._tried:
            pass
        return Candidate(Move(scenario, None, 0)) if scenario else None


def _files_used(run: Run) -> Iterator[str]:
    paths = [step.path for step in run.observation.of(FileUsed) if step.found and step.use == "read"]
    paths += [step.name for step in run.observation.of(ModuleLoaded) if step.found]
    made_up = () if run.plugin_root else run.scenario.files
    relative = (os.path.relpath(path, run.root) for path in paths if path.startswith(f"{run.root}/"))
    return (path for path in relative if path not in made_up)
