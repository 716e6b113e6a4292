"""`Search`, which looks for scenarios that reach new lines of one hook, as a coverage-guided fuzzer does."""

from __future__ import annotations

import contextlib
import random
from collections.abc import Callable, Iterable, Sequence

from dryrig.core.errors import InvalidInput, SetupError
from dryrig.explore import seeds
from dryrig.explore.frontier import Candidate, Frontier
from dryrig.explore.hints import Hints
from dryrig.explore.moves import GUESSED, SOLVED, Move
from dryrig.explore.observation import FieldRead, InputRead, Line, ProgramUsed, Step
from dryrig.explore.run import InputKind, Run
from dryrig.explore.runner import Runner
from dryrig.explore.scenario import REMOVED, Scenario

# A hook is out of time once its runs have taken this much longer, in all, than they would on a busy machine.
_MAX_EXCESS_MS, _USUAL_MS = 6_000, 1_000
_MAX_SHRINKS, _MAX_REPEATED = 4, 200


class Search:
    """The search for one hook. Call `start`, and then `explore` as often as there are runs to spare.

    It is repeatable: what it tries next depends only on `seed` and on what the hook did.
    """

    def __init__(self, runner: Runner, siblings: Sequence[Runner] = (), hints: Hints | None = None, seed: int = 0):
        self.runner, self.events = runner, runner.events
        self.runs: list[Run] = []  # Those whose scenario can really happen.
        self.imagined: list[Run] = []  # Those with an assumption.
        self.spent = 0
        self.fruitless = 0  # How many runs in a row have reached no new line.
        self.is_traced = True  # False once the instruments were seen to change what the hook does.
        self._hints, self._random = hints, random.Random(seed)
        self.frontier = Frontier(runner, siblings, self._random if seed else None)
        self.reached = self.frontier.reached
        self._tried: dict[bytes, Run | None] = {}
        self._confirmed: dict[bytes, Run] = {}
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
            self.frontier.add([Move(Scenario(event=event), repr(event), cost, kind="ordinary")])
        return self.confirm(run)

    def explore(self, runs: int, until: Callable[[], object] = bool, *, at_random: bool = False) -> None:
        """Make at most this many further runs. With `at_random`, mix earlier inputs once no move is left."""
        limit = self.spent + runs
        for _ in range(20 * runs):
            if self.spent >= limit or self.is_out_of_time or until():
                return
            if not (candidate := self.propose(at_random=at_random)):
                return
            # A made-up path may clash with a file of the project.
            with contextlib.suppress(InvalidInput, SetupError):
                self.run(candidate.move.scenario, candidate.move.kind, candidate.parent)

    def propose(self, *, at_random: bool = False) -> Candidate | None:
        """Return the most promising move that has not been proposed or run, or None if there is none."""
        for _ in range(_MAX_REPEATED):
            if not (candidate := self._next() or (at_random and self._at_random())):
                break
            scenario = candidate.move.scenario
            is_untried = scenario.key not in self._tried
            self._tried.setdefault(scenario.key)
            if is_untried and self.runner.may_run(scenario):
                return candidate
        return None

    def run(self, scenario: Scenario, kind: InputKind, parent: Run | None = None) -> Run:
        """Run a scenario, unless that was done already, and learn from it."""
        if known := self._tried.get(scenario.key):
            return known
        run = None if self.is_traced else self._confirmed.get(scenario.key)
        return self.learn(run or self._run(scenario, kind, traced=self.is_traced), parent)

    def learn(self, run: Run, parent: Run | None = None) -> Run:
        """Keep a run, whoever made it, and find the moves that it suggests."""
        self._tried[run.scenario.key] = run
        (self.imagined if run.scenario.assumed else self.runs).append(run)
        known_lines = len(self.reached)
        self.frontier.learn(run, parent)
        self.fruitless = self.fruitless + 1 if len(self.reached) == known_lines else 0
        return run

    def probe(self, scenario: Scenario, kind: InputKind) -> Run:
        """Run a scenario without instruments, and keep the run. Nothing is learnt from it."""
        if known := self._tried.get(scenario.key):
            return self.confirm(known)
        run = self._tried[scenario.key] = self._run(scenario, kind, traced=False)
        self.runs.append(run)
        return run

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

    def _next(self) -> Candidate | None:
        best = self.frontier.cheapest(self._tried)
        if self._texts is None and (not best or best[0] >= GUESSED - 1):
            self.frontier.add(self._guessed_moves())
            return self._next()
        if best:
            self.frontier.take(best[1].move)
        return best and best[1]

    def _at_random(self) -> Candidate:
        return Candidate(seeds.spliced(self.runs, self._texts or (), self.events, self._random))

    def _may_read(self, field: str | int) -> bool:
        """Return False if the hook was seen to take its event apart, or to ignore it, without asking for a field."""
        steps = [step for run in self.runs for step in run.observation.steps]
        fields = {step.path[0] for step in steps if isinstance(step, FieldRead) and step.path and not step.document}
        reads_input = self.runner.foreign_code or not steps or any(map(_may_take_input, steps))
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


def _may_take_input(step: Step) -> bool:
    """A program that replaces the shell inherits its input, which no instrument then sees."""
    return isinstance(step, InputRead) or (isinstance(step, ProgramUsed) and step.found and step.exit_code is None)


def size_of(run: Run) -> tuple[bool, int, int]:
    """Order runs by how little their scenario takes."""
    return not run.is_ordinary, len(run.scenario.state), len(run.scenario.key)
