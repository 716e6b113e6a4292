"""`Frontier`: what the runs of one hook have shown so far, and the moves that may show more, the cheapest first."""

from __future__ import annotations

import bisect
import math
import random
from collections import Counter
from collections.abc import Callable, Container, Hashable, Iterable, Sequence
from typing import NamedTuple

from dryrig.explore import seeds
from dryrig.explore.moves import RETRY, Move, MoveFinder, feature
from dryrig.explore.observation import Compared, Ended, FieldRead, FileUsed, Line, ProgramUsed, Step, VariableRead
from dryrig.explore.programs import does_work
from dryrig.explore.run import Run
from dryrig.explore.runner import Runner
from dryrig.explore.scenario import Scenario
from dryrig.explore.solver import has_matched

_MAX_TRIES, _MAX_ASSUMPTIONS = 4, 3
# Unreached code counts for a test if it starts within this many statements, and up to this length.
_LOOK_AHEAD, _MAX_STRETCH = 3, 8


class Candidate(NamedTuple):
    """A move, with the run that suggests it and what that run adds to its cost."""

    move: Move
    parent: Run | None = None
    handicap: float = 0


class Frontier:
    """The coverage of one hook. `siblings` are the runners of its plugin's hooks, which may leave state for it."""

    def __init__(self, runner: Runner, siblings: Sequence[Runner], jitter: random.Random | None) -> None:
        self.reached: set[Line] = set()  # On what can really happen.
        # A caller that is after certain lines lowers the cost of the candidates that lead there. It can drop one too.
        self.aim: Callable[[Candidate], float] = lambda candidate: 0
        self._runner, self._siblings, self._jitter = runner, siblings, jitter
        self._seen: set[Hashable] = set()
        self._seen_imagined: set[Hashable] = set()
        self._imagined_runs = 0
        self._candidates: list[Candidate] = []
        # Finding moves takes longer than a run, so it waits until one is wanted.
        self._unexpanded: list[tuple[Run, Run | None, bool]] = []
        self._tries, self._tries_at = Counter[Hashable](), Counter[Line | None]()

    def add(self, moves: Iterable[Move]) -> None:
        self._candidates += map(Candidate, moves)

    def learn(self, run: Run, parent: Run | None) -> None:
        """Take in what a run has shown."""
        scenario, lines = run.scenario, run.observation.lines
        shown, seen = {*lines, *map(feature, run.observation.steps), run.outcome}, self._seen_by(scenario)
        # New state may show nothing new, and yet be what the next move needs.
        if not shown <= seen or (parent and _parts(scenario) > _parts(parent.scenario)):
            self._unexpanded.append((run, parent, not lines <= seen))
        if scenario.assumed:
            self._seen_imagined |= shown | {(item, scenario.assumed) for item in shown}
            self._imagined_runs += 1
        else:
            self._seen |= shown
            self.reached |= lines

    def cheapest(self, tried: Container[bytes]) -> tuple[float, Candidate] | None:
        """Return the cheapest candidate that is still of use, with its cost."""
        while self._unexpanded:
            self._expand(*self._unexpanded.pop(0))
        self._candidates = [item for item in self._candidates if self._is_open(item.move, tried)]
        gains = self._gains({item.move.at for item in self._candidates if item.move.at})
        # The latest of equally cheap moves goes deepest.
        costs = ((self._cost(item) - gains.get(item.move.at, 0), item) for item in reversed(self._candidates))
        return min((pair for pair in costs if pair[0] < math.inf), key=lambda pair: pair[0], default=None)

    def take(self, move: Move) -> None:
        """Make further moves for the same goal, or at the same line, dearer."""
        self._tries[move.goal] += 1
        self._tries_at[move.at] += 1

    def obstacle(self, run: Run) -> Step | None:
        """Return the test or request that kept a run from the most code, among those that no run got past."""
        steps = [step for step in run.observation.steps if _is_unmet(step)]
        steps = [step for step in steps if feature(step, turned=True) not in self._seen]
        gains = self._gains({step.at for step in steps})
        unmet = [step for step in steps if gains[step.at] > 0] or steps
        ends = {step.at.file for step in run.observation.of(Ended)}
        unmet = [step for step in unmet if step.at.file in ends] or unmet
        # A test of an empty value follows from the request that left it empty.
        telling = [step for step in unmet if not isinstance(step, Compared) or step.subject] or steps[-2:-1]
        return next(reversed(telling or unmet), None)

    def _seen_by(self, scenario: Scenario) -> set[Hashable]:
        return self._seen | self._seen_imagined if scenario.assumed else self._seen

    def _expand(self, run: Run, parent: Run | None, made_progress: bool) -> None:
        moves = list(MoveFinder(run, self._runner, self._seen_by(run.scenario)).moves())
        moves += seeds.with_earlier_event(run, self._runner, self._siblings)
        moves = [move for move in moves if len(move.scenario.assumed) <= _MAX_ASSUMPTIONS]
        steps, before = run.observation.steps, set(parent.observation.steps if parent else ())
        # What stopped the hook is most likely the last thing that it tested.
        order = {step.at: index for index, step in enumerate(steps) if feature(step)}
        places = sorted({move.at for move in moves if move.at in order}, key=lambda at: -order[at])
        distance: dict[Line | None, float] = {at: math.log2(1 + index) for index, at in enumerate(places)}
        # Beyond a failure or a decision there is less to find.
        handicap = (not made_progress) + RETRY * bool(run.effect.crash) + run.acted + len(run.scenario.state) / 3
        if parent and not made_progress and len(run.observation.lines) < len(parent.observation.lines):
            handicap += RETRY
        # What this run has in common with its parent is better changed there, in a smaller scenario.
        fork = next((index for index, step in enumerate(steps) if step not in before), len(steps))
        for move in moves:
            is_inherited = move.position < fork and move.at is not None
            self._candidates.append(Candidate(move, run, handicap + distance.get(move.at, 0) + RETRY * is_inherited))

    def _is_open(self, move: Move, tried: Container[bytes]) -> bool:
        is_reached = move.goal in self._seen or (move.scenario.assumed and move.goal in self._seen_imagined)
        return not is_reached and self._tries[move.goal] < _MAX_TRIES and move.scenario.key not in tried

    def _cost(self, candidate: Candidate) -> float:
        move = candidate.move
        cost = move.cost + candidate.handicap + self.aim(candidate) + RETRY * self._tries[move.goal]
        cost += self._tries_at[move.at] * (1 if move.at else 0.25)
        # Only a fault needs what no CLI sends, and most hooks have none.
        if assumed := move.scenario.assumed:
            cost += self._imagined_runs / 2 - (2 * RETRY if all(item.is_likely for item in assumed) else 0)
        return cost + (self._jitter.random() / 2 if self._jitter else 0)

    def _gains(self, places: Iterable[Line]) -> dict[Line | None, float]:
        """Return how promising each place is, by the length of the stretch of unreached code that follows it."""
        gains: dict[Line | None, float] = {}
        for at in places:
            numbers = self._runner.statements(at.file)
            following = numbers[bisect.bisect_left(numbers, at.number) :][: _LOOK_AHEAD + _MAX_STRETCH]
            unreached = [Line(at.file, number) not in self.reached for number in following]
            first = next((index for index, is_new in enumerate(unreached[: _LOOK_AHEAD + 1]) if is_new), None)
            length = 0 if first is None else [*unreached[first:], False].index(False)
            gains[at] = math.log2(min(1 + length, _MAX_STRETCH)) if length else -1
        return gains


def _parts(scenario: Scenario) -> int:
    return len(scenario.state) + len(scenario.assumed)


def _is_unmet(step: Step) -> bool:
    if isinstance(step, ProgramUsed):
        return not step.found or bool(step.exit_code and step.at.file and does_work(step.argv, ""))
    if isinstance(step, FileUsed):
        return not step.found and step.use != "write"
    if isinstance(step, VariableRead | FieldRead):
        return not step.found
    return isinstance(step, Compared) and not has_matched(step)
