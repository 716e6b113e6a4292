"""`Targets`: what one side of a hook has that is new, and how much of that its runs have put to the test."""

from __future__ import annotations

import bisect
import math
import re
from collections import defaultdict
from collections.abc import Hashable, Iterator
from itertools import pairwise

from dryrig.changes.hooks.calls import Calls
from dryrig.changes.hooks.edits import Edits, Value
from dryrig.explore.frontier import Candidate
from dryrig.explore.observation import (
    Compared,
    FieldRead,
    FileUsed,
    Line,
    Printed,
    ProgramUsed,
    Reached,
    Step,
    VariableRead,
)
from dryrig.explore.run import Run
from dryrig.explore.runner import Runner
from dryrig.explore.solver import has_matched

# What a hook fills in, or a shell or JSON resolves, and so is not in the output as it is written.
_FILLED_IN = re.compile(r"\$\{[^}]*\}|\$\([^)]*\)|\$\w+|%[-\d.]*[a-z]|\{\w*\}|\[:\w+:\]|\\u\w{4}|\\[a-zA-Z]")
_WORD = re.compile(r"[^\W\d_]+")
_PHRASE = re.compile(r"[^\W\d_]+(?:[,:]? [^\W\d_]+){2}")
_IMPORT = re.compile(r"\s*(?:import |from \S+ import |const .*= *require\()")
_NUMBER = re.compile(r"[-\d.]+")
_MAX_SHOWN, _NEAR_STATEMENTS, _MAX_LAG = 200_000, 4, 4

Test = tuple[str, str]  # An operator with its pattern, or a kind of request with what it asks for.


def test_of(step: Step, run: Run) -> tuple[Test, bool] | None:
    """Return what a step tests, in terms that both versions share, and the result."""
    if isinstance(step, Compared):
        return (step.operator, step.pattern), has_matched(step)
    if isinstance(step, VariableRead):
        return ("variable", step.name), step.found
    if isinstance(step, FieldRead):
        return ("field", ".".join(step.path)), step.found
    if isinstance(step, FileUsed) and step.use != "write":
        return ("file", step.path), step.found
    if isinstance(step, ProgramUsed):
        return ("program", " ".join(step.argv[:2])), step.found and not step.exit_code
    return None


class Targets:
    """The changed code of one side. `other` is the opposite side, which gets the same inputs."""

    def __init__(self, runner: Runner | None) -> None:
        self.runner, self.edits, self.other = runner, Edits(), self
        self.reached: set[Line] = set()
        self.results: dict[Test, set[bool]] = defaultdict(set)
        self.places: dict[Test, Line] = {}
        self.wider: set[Test] = set()  # The patterns that match a text which none of the other side's does.
        self._results_at: dict[Line, set[bool]] = defaultdict(set)
        self._consequences: set[Test] = set()  # First made in a run that the other side ended differently.
        self._shown: set[Hashable] = set()
        self._named: dict[Test, bool] = {}
        self._goals: set[Line] | None = None
        self._distances: dict[Run, float] = {}
        self._calls, self._statements = Calls(()), dict[str, list[int]]()

    def set_edits(self, edits: Edits) -> None:
        self.edits, self._named, self._goals = edits, {}, None
        self._calls = Calls(self.runner.scripts if self.runner else ())

    @property
    def goals(self) -> set[Line]:
        """The changed lines that no run has reached, and the calls on the way to them."""
        if self._goals is None:
            unreached = self.edits.lines - self.reached
            self._goals = unreached | (self._calls.leading_to(unreached) - self.reached)
            self._distances.clear()
        return self._goals

    def approach(self, run: Run) -> Iterator[Compared]:
        """Yield the tests that a run made just before it passed a goal by, also those in a function that it called."""
        goal: Line | None = None
        for step in run.observation.steps if self.goals else ():
            if isinstance(step, Reached) and (ahead := self._ahead(step.at))[1] <= _NEAR_STATEMENTS:
                goal = ahead[0]
            elif isinstance(step, Reached) and goal and step.at.file == goal.file and step.at.number > goal.number:
                goal = None
            elif isinstance(step, Compared) and goal:
                yield step

    def learn(self, run: Run, *, differs: bool) -> None:
        if not self.reached >= run.observation.lines:
            self.reached |= run.observation.lines
            self._goals = None
        texts = [run.effect.model_text, run.effect.user_text, run.stdout, run.stderr, *run.written.values()]
        texts += [*run.written, *run.side_effects]
        for step in run.observation.steps:
            if found := test_of(step, run):
                test, result = found
                if differs and test not in self.places:
                    self._consequences.add(test)
                self.results[test].add(result)
                self.places.setdefault(test, step.at)
                if _decides(step, run):
                    self._results_at[step.at].add(result)
                texts += [test[1]] if not isinstance(step, ProgramUsed) else [w for w in step.argv if "\n" not in w]
            elif isinstance(step, Printed):
                texts.append(step.text)
        for text in set(texts):
            self._shown.update(_word_pairs(text[:_MAX_SHOWN]), _WORD.findall(_FILLED_IN.sub(" ", text[:_MAX_SHOWN])))

    def is_new(self, test: Test) -> bool:
        """Return whether only this side makes a test, or its pattern is a changed value or stands beside one."""
        if test not in self._named:
            values = (*self.edits.values, *self.edits.neighbours)
            self._named[test] = any(
                _is_near(value.text, test[1]) and test[0] != "field"
                if value.is_number
                else _is_pattern(value.text, test[1])
                for value in values
                if value.text not in ("0", "1")
            )
        # A number that no edit names is most often a time.
        is_own = test not in self.other.results and test not in self._consequences and not _NUMBER.fullmatch(test[1])
        return self._named[test] or (is_own and self.other.runner is not None)

    def features(self, run: Run) -> Iterator[Hashable]:
        """Yield what a run shows of the changed code."""
        yield from run.observation.lines & self.edits.lines
        for step in run.observation.steps:
            if (found := test_of(step, run)) and self.is_new(found[0]):
                yield found
            elif found and step.at in self.edits.lines:
                yield step.at, found[1]

    def causes(self, run: Run) -> list[Line]:
        """Return the changed patterns that matched and the changed texts that were shown, or else a changed line."""
        found = filter(None, (test_of(step, run) for step in run.observation.of(Compared)))
        matched = [test[1] for test, result in found if result and self.is_new(test)]
        shown = f"{run.effect.model_text}\n{run.effect.user_text}"
        values = [value for value in self.edits.values if not value.is_number]
        places = [value.at for value in values if any(_is_pattern(value.text, pattern) for pattern in matched)]
        places += [value.at for value in values if _PHRASE.search(value.text) and value.text.strip("' \n") in shown]
        return places or [step.at for step in reversed(run.observation.steps) if step.at in self.edits.lines][:1]

    def aim(self, candidate: Candidate) -> float:
        """Return what to add to the cost of a move. It is less the nearer the move is to changed code."""
        move, parent = candidate.move, candidate.parent
        if move.scenario.assumed:
            # What no CLI sends can show that changed lines do the same, and never that they differ.
            return 2 if self.goals else float("inf")
        if not (move.at and parent and self.runner):
            return 0
        step = parent.observation.steps[move.position : move.position + 1]
        if step and (found := test_of(step[0], parent)) and self.is_new(found[0]):
            return -6 if len(self.results[found[0]]) < 2 else -3
        if move.at in self.edits.lines:
            return -4 if len(self._results_at.get(move.at, ())) < 2 else -1
        between = self._ahead(move.at)[1]
        if between == math.inf:
            is_idle = not self.goals and self.edits.lines.isdisjoint(parent.observation.lines)
            return self.lag(parent) + is_idle
        return self.lag(parent) + (-3 if between <= _NEAR_STATEMENTS else -1)

    def lag(self, run: Run) -> float:
        """Return how much further from the goals a run ended than the nearest run did, as a cost."""
        files = {goal.file for goal in self.goals}
        if run not in self._distances:
            distances = (self._ahead(line)[1] for line in run.observation.lines if line.file in files)
            self._distances[run] = min(distances, default=math.inf)
        nearest = min(self._distances.values())
        return 0 if nearest == math.inf else min((self._distances[run] - nearest) / 3, _MAX_LAG)

    def parts_ways(self, run: Run, other: Run) -> bool:
        """Return whether a run went another way than the other side's, through code that both sides have."""
        own, others = (
            set(filter(None, (test_of(step, each) for step in each.observation.steps))) for each in (run, other)
        )
        return any(test in self.other.results and not self.is_new(test) for test, _ in own - others)

    def _ahead(self, at: Line) -> tuple[Line | None, float]:
        """Return the next goal in a file, and how many statements lie between."""
        goal = min((line for line in self.goals if line.file == at.file and line.number > at.number), default=None)
        if not (goal and self.runner):
            return None, math.inf
        if at.file not in self._statements:
            self._statements[at.file] = self.runner.statements(at.file)
        numbers = self._statements[at.file]
        return goal, bisect.bisect_left(numbers, goal.number) - bisect.bisect_right(numbers, at.number)

    def unmet(self) -> Iterator[tuple[str, Line, Hashable]]:
        """Yield each part of the change that no run put to the test: why, where, and what `met` would have for it."""
        for line in self.edits.lines:
            if line not in self.reached and not self._calls.is_never_called(line):
                yield "no input reached these changed lines", line, line
            elif len(self._results_at.get(line, (0, 1))) < 2:
                yield "every input gave the changed condition the same result", line, (line, "both")
        patterns = [test for test in self.results if test[0] in _PATTERN_TESTS and test[1]]
        for test in patterns:
            if True not in self.results[test] and self.is_new(test):
                values = (value.at for value in self.edits.values if _is_pattern(value.text, test[1]))
                # A test that only the other side's early exit makes new is no part of the change.
                if at := next(values, self.places[test] if self._is_edited(test) else None):
                    yield "no input matched the changed pattern", at, test
        for value in self.edits.values:
            is_pattern = any(_is_pattern(value.text, pattern) for _, pattern in patterns) and not value.is_number
            if not (is_pattern or self._is_shown(value) or self._calls.is_never_called(value.at)):
                yield "no run showed what the changed value does", value.at, value

    def tweaks(self) -> set[Line]:
        """Return the lines whose edit is no refactoring, so that equal runs do not clear it."""
        swapped = (value for value in self.edits.values if value.is_swapped and not value.is_number)
        wider = {value.at for value in swapped if any(_is_pattern(value.text, test[1]) for test in self.wider)}
        patterns = [pattern for operator, pattern in self.results if operator in _PATTERN_TESTS]
        # A message that was shown, or the JSON around it, has been compared.
        texts = (value for value in self.edits.reworded if not _PHRASE.search(value.text) and '":' not in value.text)
        unseen = {value.at for value in texts if not any(_is_pattern(value.text, pattern) for pattern in patterns)}
        lines = self.edits.tweaks | wider | unseen | self._without_counterpart()
        return {line for line in lines if not self._calls.is_never_called(line)}

    def _without_counterpart(self) -> set[Line]:
        """A refactoring replaces code, and takes the same inputs. Return the edits that do not."""
        if not (self.runner and self.other.runner):
            return set()
        if not self.other.edits.lines:
            return {line for line in self.edits.lines if not _IMPORT.match(self.runner.code_at(line))}
        inputs = (test for test in self.results if test[0] == "variable" and False in self.results[test])
        return {self.places[test] for test in inputs if test not in self.other.results} & self.edits.lines

    def has_met(self, need: Hashable) -> bool:
        """Return whether this hook's runs provide what `unmet` yielded for another hook with the same code."""
        if isinstance(need, Value):
            matched = (test for test, results in self.results.items() if True in results)
            return need in self.edits.values and (
                self._is_shown(need) or any(_is_pattern(need.text, pattern) for _, pattern in matched)
            )
        if isinstance(need, Line):
            return bool(need.file) and need in self.reached
        assert isinstance(need, tuple)
        if isinstance(need[0], Line):
            return bool(need[0].file) and len(self._results_at.get(need[0], ())) == 2
        return True in self.results.get(need, ())

    def _is_edited(self, test: Test) -> bool:
        return self._named[test] or self.places[test] in self.edits.lines

    def _is_shown(self, value: Value) -> bool:
        if value.is_number:
            limits = (test for test in self.results if test[0] in ("less", "greater", "equals"))
            is_tried = any(_is_near(value.text, test[1]) and len(self.results[test]) == 2 for test in limits)
            return is_tried or (not value.is_swapped and value.text in ("0", "1", "2")) or value.text in ("0", "1")
        if _PHRASE.search(value.text):
            return self._shown.issuperset(_word_pairs(value.text))
        return not value.is_swapped or self._shown.issuperset(_WORD.findall(_FILLED_IN.sub(" ", value.text)))


_PATTERN_TESTS = ("equals", "contains", "prefix", "suffix", "glob", "regex")


def _decides(step: Step, run: Run) -> bool:
    """Return whether a step is a condition. A hook's own files are the same in every run."""
    if isinstance(step, FileUsed):
        return step.use == "test" and not (step.found and f"{step.path}/".startswith(f"{run.root}/"))
    return isinstance(step, Compared) or (isinstance(step, ProgramUsed) and step.is_lookup)


def _is_pattern(text: str, pattern: str) -> bool:
    text = text.strip("'")
    return bool(text) and (text == pattern or (len(text) > 3 and text in pattern))


def _is_near(number: str, pattern: str) -> bool:
    try:
        return abs(float(number) - float(pattern)) <= 1
    except ValueError:
        return False


def _word_pairs(text: str) -> Iterator[tuple[str, str]]:
    for part in _FILLED_IN.split(text):
        yield from pairwise(_WORD.findall(part))
