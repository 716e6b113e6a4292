"""`Search`, which looks for scenarios that reach new lines of one hook, as a coverage-guided fuzzer does."""

from __future__ import annotations

import bisect
import contextlib
import math
import random
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import NamedTuple

from dryrig.core.errors import InvalidInput, SetupError
from dryrig.explore import seeds
from dryrig.explore.hints import Hints
from dryrig.explore.moves import GUESSED, RETRY, SOLVED, Move, MoveFinder, feature
from dryrig.explore.observation import (
    Compared,
    Ended,
    FieldRead,
    FileUsed,
    InputRead,
    Line,
    ProgramUsed,
    Step,
    VariableRead,
)
from dryrig.explore.programs import does_work
from dryrig.explore.run import InputKind, Run
from dryrig.explore.runner import Runner
from dryrig.explore.scenario import REMOVED, Scenario
from dryrig.explore.solver import has_matched

# A hook is out of time once its runs have taken this much longer, in all, than they would on a busy machine.
_MAX_EXCESS_MS, _USUAL_MS = 6_000, 1_000
_MAX_TRIES, _MAX_SHRINKS, _MAX_ASSUMPTIONS = 3, 4, 3
_LOOK_AHEAD = 3


class _Pending(NamedTuple):
    move: Move
    parent: Run | None
    distance: float  # How far from the end of its parent's run the step is.


class Search:
    """The search for one hook. Call `start`, and then `explore` as often as there are runs to spare.

    It is repeatable: what it tries next depends only on `seed` and on what the hook did.
    """

    def __init__(self, runner: Runner, siblings: Sequence[Runner] = (), hints: Hints | None = None, seed: int = 0):
        self.runner, self.events = runner, runner.events
        self.runs: list[Run] = []  # Those whose scenario can really happen.
        self.imagined: list[Run] = []  # Those with an assumption.
        self.reached: set[Line] = set()  # In `runs`.
        self.spent = 0
        self.is_traced = True  # False once the instruments were seen to change what the hook does.
        self._siblings, self._hints, self._random = siblings, hints, random.Random(seed)
        self._jitter = 0.5 if seed else 0.0
        self._pending: list[_Pending] = []
        self._unexpanded: list[tuple[Run, Run | None, bool]] = []
        self._tried: dict[bytes, Run | None] = {}
        self._confirmed: dict[bytes, Run] = {}
        self._seen: set[Hashable] = set()
        self._seen_imagined: set[Hashable] = set()
        self._tries, self._tries_at = Counter[Hashable](), Counter[Line | None]()
        self._texts: list[str] | None = None
        self._excess_ms = 0.0

    @property
    def is_out_of_time(self) -> bool:
        return self._excess_ms > _MAX_EXCESS_MS

    @property
    def lines(self) -> tuple[int, int] | None:
        """How many statements were reached, and how many the files have in which any was."""
        files = {line.file for line in self.reached}
        scripts = [script for script in self.runner.scripts if script.path in files]
        statements = {Line(script.path, number) for script in scripts for number in script.statements}
        return (len(statements & self.reached), len(statements)) if statements else None

    def start(self) -> Run | None:
        """Run the hook on its first ordinary event, and return that run, or None if it fires on none."""
        first, *others = self.runner.ordinary or [{}]
        if not first:
            return None
        scenario = Scenario(event=first)
        plain = self._confirmed[scenario.key] = self._run(scenario, "ordinary", traced=False)
        self.is_traced = not plain.abandoned and not plain.timed_out
        run = self.run(scenario, "ordinary")
        for index, event in enumerate(others):
            is_same_tool = event.get("tool_name") == first.get("tool_name")
            cost = GUESSED if is_same_tool and not plain.effect.stops else SOLVED + index
            self._pending.append(_Pending(Move(Scenario(event=event), repr(event), cost, kind="ordinary"), None, 0))
        return self.confirm(run)

    def explore(self, runs: int, until: Callable[[], object] = bool, *, at_random: bool = False) -> None:
        """Make at most this many further runs. With `at_random`, mix earlier inputs once no move is left."""
        limit = self.spent + runs
        for _ in range(20 * runs):
            if self.spent >= limit or self.is_out_of_time or until():
                return
            move: Move | None
            if pending := self._cheapest():
                move = pending.move
            elif at_random:
                move = seeds.spliced(self.runs, self._texts or (), self.events, self._random)
            else:
                return
            if not move or move.scenario.key in self._tried:
                continue
            self._tried[move.scenario.key] = None
            if self.runner.may_run(move.scenario):
                # A made-up path may clash with a file of the project.
                with contextlib.suppress(InvalidInput, SetupError):
                    self.run(move.scenario, move.kind, pending and pending.parent)

    def run(self, scenario: Scenario, kind: InputKind, parent: Run | None = None) -> Run:
        """Run a scenario, unless that was done already, and learn from it."""
        if known := self._tried.get(scenario.key):
            return known
        run = None if self.is_traced else self._confirmed.get(scenario.key)
        run = self._tried[scenario.key] = run or self._run(scenario, kind, traced=self.is_traced)
        (self.imagined if scenario.assumed else self.runs).append(run)
        shown = {*run.observation.lines, *map(feature, run.observation.steps), run.outcome}
        seen = self._seen | self._seen_imagined if scenario.assumed else self._seen
        is_new, new_lines = not shown <= seen, len(run.observation.lines - seen)
        (self._seen_imagined if scenario.assumed else self._seen).update(shown)
        if scenario.assumed:
            self._seen_imagined |= {(item, scenario.assumed) for item in shown}
        else:
            self.reached |= run.observation.lines
        # New state may show nothing new, and yet be what the next move needs.
        if is_new or (parent and _parts(scenario) > _parts(parent.scenario)):
            self._unexpanded.append((run, parent, bool(new_lines)))
        return run

    def probe(self, scenario: Scenario, kind: InputKind) -> Run:
        """Run a scenario without instruments, and keep the run. Nothing is learnt from it."""
        if known := self._tried.get(scenario.key):
            return self.confirm(known)
        run = self._tried[scenario.key] = self._run(scenario, kind, traced=False)
        self.runs.append(run)
        return run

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

    def confirm(self, run: Run) -> Run:
        """Return the run of the same scenario without instruments, which takes its place among the runs."""
        if not run.traced:
            return run
        plain = self._confirmed.get(key := run.scenario.key) or self._run(run.scenario, run.kind, traced=False)
        if (plain.exit_code, plain.outcome.decisions) == (run.exit_code, run.outcome.decisions):
            plain.observation = run.observation
        elif run is self.runs[0]:
            self.is_traced = False
        self._confirmed[key] = self._tried[key] = plain
        for runs in (self.runs, self.imagined):
            runs[:] = [plain if other is run else other for other in runs]
        return plain

    def behaviours(self) -> list[Run]:
        """Return the run with the smallest scenario for each distinct behaviour, in the order of their discovery."""
        smallest: dict[object, Run] = {}
        for run in self.runs:
            smallest[run.behaviour] = min(smallest.get(run.behaviour, run), run, key=size_of)
        return list(smallest.values())

    def shrink(self, run: Run) -> Run:
        """Return a run with the same behaviour, without the parts of its state that make no difference."""
        parts = run.scenario.state
        for address in parts[:-1][:_MAX_SHRINKS] if not self.is_out_of_time else ():
            with contextlib.suppress(InvalidInput, SetupError):
                smaller = self.run(run.scenario.put(address, REMOVED), run.kind)
                run = smaller if smaller.behaviour == run.behaviour else run
        return run

    def _run(self, scenario: Scenario, kind: InputKind, *, traced: bool) -> Run:
        run = self.runner.run(scenario, kind, traced=traced)
        if run.timed_out and not traced:  # One timeout may be due to a busy machine.
            run = self.runner.run(scenario, kind)
        self.spent += 1
        self._excess_ms += max(run.duration_ms - _USUAL_MS, 0)
        return run

    def _expand(self, run: Run, parent: Run | None, made_progress: bool) -> None:
        seen = self._seen | self._seen_imagined if run.scenario.assumed else self._seen
        moves = list(MoveFinder(run, self.runner, seen).moves())
        moves += seeds.with_earlier_event(run, self.runner, self._siblings)
        moves = [move for move in moves if len(move.scenario.assumed) <= _MAX_ASSUMPTIONS]
        # What stopped the hook is most likely the last thing that it tested.
        order = {step.at: index for index, step in enumerate(run.observation.steps) if feature(step)}
        places = sorted({move.at for move in moves if move.at in order}, key=lambda at: -order[at])
        rank: dict[Line | None, float] = {at: math.log2(1 + index) for index, at in enumerate(places)}
        # Beyond a failure or a decision there is less to find.
        handicap = (not made_progress) + 2 * bool(run.effect.crash) + run.acted + len(run.scenario.state) / 3
        steps, before = run.observation.steps, set(parent.observation.steps if parent else ())
        if parent and not made_progress and len(run.observation.lines) < len(parent.observation.lines):
            handicap += RETRY
        # What this run has in common with its parent is better changed there, in a smaller scenario.
        fork = next((index for index, step in enumerate(steps) if step not in before), len(steps))
        for move in moves:
            is_inherited = move.position < fork and move.at is not None
            self._pending.append(_Pending(move, run, rank.get(move.at, 0) + handicap + RETRY * is_inherited))

    def _cheapest(self) -> _Pending | None:
        while self._unexpanded:
            self._expand(*self._unexpanded.pop(0))
        self._pending = [item for item in self._pending if self._is_open(item)]
        gains = self._gains({item.move.at for item in self._pending if item.move.at})

        def cost(item: _Pending) -> float:
            move = item.move
            repeats = RETRY * self._tries[move.goal] + self._tries_at[move.at] * (1 if move.at else 0.25)
            # Only a fault needs what no CLI sends, and most hooks have none.
            if assumed := move.scenario.assumed:
                repeats += len(self.imagined) / 2 - (2 * RETRY if all(item.is_likely for item in assumed) else 0)
            return move.cost + item.distance + repeats - gains.get(move.at, 0) + self._jitter * self._random.random()

        # The latest of equally cheap moves goes deepest.
        best = min(reversed(self._pending), key=cost, default=None)
        if self._texts is None and (not best or cost(best) >= GUESSED - 1):
            self._pending += [_Pending(move, None, 0) for move in self._guessed_moves()]
            return self._cheapest()
        if best:
            self._tries[best.move.goal] += 1
            self._tries_at[best.move.at] += 1
        return best

    def _is_open(self, item: _Pending) -> bool:
        move = item.move
        is_reached = move.goal in self._seen or (move.scenario.assumed and move.goal in self._seen_imagined)
        return not is_reached and self._tries[move.goal] < _MAX_TRIES + 1 and move.scenario.key not in self._tried

    def _gains(self, places: Iterable[Line]) -> dict[Line | None, float]:
        """Return how promising each place is, by the length of the stretch of unreached code that follows it."""
        gains: dict[Line | None, float] = {}
        for at in places:
            numbers = self.runner.statements(at.file)
            start = bisect.bisect_left(numbers, at.number)
            unreached = [Line(at.file, number) not in self.reached for number in numbers[start : start + 40]]
            first = next((index for index, is_new in enumerate(unreached[: _LOOK_AHEAD + 1]) if is_new), None)
            length = 0 if first is None else [*unreached[first:], False].index(False)
            gains[at] = min(math.log2(1 + length), 3) if length else -1
        return gains

    def _may_read(self, field: str | int) -> bool:
        """Return False if the hook was seen to take its event apart, or to ignore it, without asking for a field."""
        steps = [step for run in self.runs for step in run.observation.steps]
        fields = {step.path[0] for step in steps if isinstance(step, FieldRead) and step.path and not step.document}
        reads_input = self.runner.foreign_code or not steps or any(isinstance(step, InputRead) for step in steps)
        return field in fields if fields and not self.runner.foreign_code else bool(reads_input)

    def _guessed_moves(self) -> Iterable[Move]:
        files = {line.file for line in self.reached}
        scripts = [script for script in self.runner.scripts if script.path in files] or self.runner.scripts
        hinted, texts = self._hints.for_hook(self.runner.hook.event, scripts) if self._hints else ([], [])
        self._texts = seeds.texts_of(self.runner, [constant for script in scripts for constant in script.constants])
        ordinary = {event.get("tool_name"): event for event in reversed(self.runner.ordinary)}
        bases = [Scenario(event=event) for event in ordinary.values() if self.events.target(event) != "none"][::-1]
        bases = [base for base in bases if self._may_read(self.events.text_address(base.event)[1])]
        yield from seeds.with_events(hinted, self.runs[0].event, self.events)
        yield from seeds.with_texts(bases, self._texts, self.events, GUESSED)
        yield from seeds.with_texts(bases, texts, self.events, GUESSED + 0.5)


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


def size_of(run: Run) -> tuple[bool, int, int]:
    """Order runs by how little their scenario takes."""
    return not run.is_ordinary, len(run.scenario.state), len(run.scenario.key)
