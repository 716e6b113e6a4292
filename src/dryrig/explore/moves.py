"""`Move`, one change to a scenario that may reach new code, and the moves that the steps of a run suggest."""

from __future__ import annotations

import json
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import takewhile
from typing import NamedTuple

import msgspec

from dryrig.explore import assumptions, state
from dryrig.explore.observation import Compared, FieldRead, FileUsed, Line, ProgramUsed, Step, VariableRead
from dryrig.explore.run import InputKind, Run
from dryrig.explore.runner import Runner
from dryrig.explore.scenario import FILE_FIELDS, REMOVED, Address, Scenario
from dryrig.explore.slots import Slot, slots_of
from dryrig.explore.solver import WEAK_SUBJECTS, Source, examples_of, has_matched, resized, solutions, sources_of, typed
from dryrig.explore.state import Request

# The search takes the cheapest move first. Each further way to the same goal costs `RETRY` more.
SOLVED, SUPPLIED, NEGATED, ASSUMED, GUESSED, RETRY = 0.0, 1.0, 2.0, 2.5, 4.0, 2.0
_MAX_TESTS, _MAX_TESTS_PER_LINE, _MAX_KEPT, _RECENT = 200, 24, 20, 6


class Move(NamedTuple):
    """`goal` is what the move is for. Once a run has shown that, the move is of no use."""

    scenario: Scenario
    goal: Hashable
    cost: float
    at: Line | None = None
    kind: InputKind = "derived"
    position: int = 0  # That of the step which suggests it, in its run.


def feature(step: Step, *, turned: bool = False) -> Hashable | None:
    """Return what a step shows, or with `turned` what it would show with its other result."""
    if isinstance(step, Compared):
        return step.at, step.operator, step.pattern, has_matched(step) != turned
    if isinstance(step, FieldRead):
        return step.at, step.path, step.found != turned
    if isinstance(step, VariableRead):
        return step.at, step.name, step.found != turned
    if isinstance(step, FileUsed):
        return step.at, "file", step.found != turned
    if isinstance(step, ProgramUsed):
        return step.at, step.argv[0], step.found != turned, step.exit_code, bool(step.stdout)
    return None


class MoveFinder:
    """Walks through the steps of one run, and keeps track of which slot the hook read last."""

    def __init__(self, run: Run, runner: Runner, seen: set[Hashable]) -> None:
        self.run, self.runner, self.events, self.seen = run, runner, runner.events, seen
        self.slots = slots_of(run, self.events)
        self.read: list[Slot | None] = []  # The latest last. None is a value that cannot be changed.
        self.file: Address | None = None  # The made-up file that was read last.
        self.tests: dict[Address, list[Compared]] = defaultdict(list)
        self.keys: list[Request] = []
        self._counts = Counter[Line]()
        self._sources: dict[str, list[Source]] = {}

    def moves(self) -> Iterator[Move]:
        steps = self.run.observation.steps
        for position, step in enumerate(steps):
            yield from (move._replace(position=position) for move in self._for_step(step))
        others = [*self._for_all_keys()]
        others += [Move(scenario, "patch", SUPPLIED) for scenario in assumptions.for_patch(self.run, self.events)]
        if again := state.with_written_files(self.run):
            others.append(Move(again, ("again", tuple(self.run.written)), SUPPLIED))
        yield from (move._replace(position=len(steps)) for move in others)

    def _for_step(self, step: Step) -> Iterable[Move]:
        if isinstance(step, Compared):
            if self._counts[step.at] >= _MAX_TESTS_PER_LINE or self._counts.total() >= _MAX_TESTS:
                return ()
            moves = list(self._for_test(step))
            self._counts[step.at] += bool(moves)
            return moves
        if request := self._request(step):
            self.read += filter(None, [request.slot])
            return _ranked(request.scenarios, ("supply", _subject(step)), _cost_of(step, request), step.at)
        if isinstance(step, FieldRead) and not step.document:
            return _ranked(assumptions.for_shape(step, self.run), "shape", GUESSED, step.at)
        return ()

    def _request(self, step: Step) -> Request | None:
        run, scenario = self.run, self.run.scenario
        if isinstance(step, VariableRead):
            self._note_read(("env", step.name))
            if step.found or self.events.is_set_by_cli(step.name):
                return None
            return assumptions.for_variable(step, run, self.events) or state.for_variable(step, scenario)
        if isinstance(step, FileUsed):
            address = state.file_address(step.path, run)
            if address and address[1] in scenario.get(address[0]) and step.use == "read":
                self.file = address
                self._note_read(address)
            if step.found and step.use == "test" and (absent := state.without_file(step, run)):
                return absent
            return assumptions.for_own_file(step, run, self.runner) or state.for_file(step, run, self.runner)
        if isinstance(step, ProgramUsed):
            self.read += [None] * (step.argv[:1] == ("git",))
            return state.for_program(step, run) if step.argv else None
        if isinstance(step, FieldRead) and step.path:
            return self._for_field(step)
        return None

    def _for_field(self, step: FieldRead) -> Request | None:
        if not step.document:
            self._note_read(("event", *step.path), ("sent", *step.path))
            return None if step.found else assumptions.for_field(step, self.run, self.events)
        if not (holder := self._holder_of(step)):
            self.read.append(None)
            return None
        self._note_read(holder)
        if step.found:
            return None
        self.keys.append(state.for_key(holder, self.run.scenario))
        return self.keys[-1]

    def _holder_of(self, step: FieldRead) -> Address | None:
        """Return the address of a key in made-up JSON: a file, a program's answer, or a call in the transcript."""
        scenario, start = self.run.scenario, "".join(step.document.split())
        documents: dict[Address, object] = {
            (field, name): content for field in FILE_FIELDS for name, content in scenario.get(field).items()
        }
        for name, answer in scenario.fake_programs.items():
            documents["fake_programs", name, "stdout"] = answer.get("stdout", "")
        for address in sorted(documents, key=lambda address: address != self.file):
            content = documents[address]
            if not isinstance(content, str) and "".join(json.dumps(content).split()).startswith(start):
                return *address, *step.path
        calls = [index for index, message in enumerate(scenario.transcript) if "tool" in message]
        if calls and "input" in step.path[:-1]:
            return "transcript", calls[0], *step.path[step.path.index("input") :]
        return None

    def _note_read(self, *addresses: Address) -> None:
        wanted = [tuple(map(str, address)) for address in addresses]
        self.read += [slot for slot in self.slots if tuple(map(str, slot.address)) in wanted]

    def _for_all_keys(self) -> Iterator[Move]:
        """A state file is often of use only once it has all its keys."""
        scenario = self.run.scenario
        slots = {request.slot.address: request.slot for request in self.keys if request.slot}
        for address in sorted(slots, key=len):
            scenario = scenario.put(address, state.key_values(str(address[-1]))[0])
        if len(slots) > 1:
            yield Move(scenario, ("supply", tuple(slots)), SOLVED)

    def _for_test(self, test: Compared) -> Iterator[Move]:
        goal, matched = feature(test, turned=True), has_matched(test)
        is_name = test.subject in (self.run.payload.get("tool_name"), self.run.payload["hook_event_name"])
        sources = [] if is_name else self._sources_of(test)
        earlier = {source.slot.address: _telling(self.tests[source.slot.address]) for source in sources}
        for source in sources:
            self.tests[source.slot.address].append(test)
        if any(source.slot.address[0] == "sent" for source in sources[:1]) and not matched:
            # That the test passed for another tool's real field says nothing about this one.
            goal = goal, self.run.scenario.assumed
        if goal in self.seen:
            return
        if is_name and not matched:
            for scenario in assumptions.for_name(test, self.run, self.events):
                is_renamed = self.events.dialect.tools.former_names.get(test.pattern) == test.subject
                yield Move(scenario, goal, ASSUMED if scenario.assumed and not is_renamed else SOLVED, test.at)
        elif test.subject == self.run.tool and not self.run.scenario.assumed:
            # A branch for another tool is not even tested once this one has matched.
            script, tools = self.runner.sources.script(test.at.file), self.events.dialect.tools.specs
            for item in script.constants if script else ():
                if item.is_tested and item.text in tools and item.line > test.at.number:
                    other = msgspec.structs.replace(test, operator="equals", pattern=item.text)
                    for scenario in assumptions.for_name(other, self.run, self.events):
                        if scenario.assumed:
                            yield Move(scenario, goal, ASSUMED, test.at)
        for number, source in enumerate(sources[:3]):
            slot, cost = source.slot, (NEGATED if matched else SOLVED) + number * RETRY / 2
            groups = solutions(test, source, earlier[slot.address], self.run.project)
            for index, values in enumerate(groups):
                # Each alternative of a pattern is an input of its own, even once another has matched.
                own_goal = (goal, index) if index else goal
                yield from _ranked(map(slot.put, values), own_goal, cost + bool(index) * GUESSED, test.at)
            if matched and slot.address[0] in (*FILE_FIELDS, "env") and not slot.is_absent:
                yield Move(self.run.scenario.put(slot.address, REMOVED), goal, cost, test.at)
            if not groups and not matched:
                yield from _ranked(assumptions.for_relative_path(test, slot, self.run), goal, ASSUMED, test.at)
        if test.operator in ("less", "greater") and not sources:
            files_first = sorted(self.slots, key=lambda slot: slot.kind != "lines")
            yield from _ranked((slot.put(text) for slot, text in resized(test, files_first)), goal, SOLVED, test.at)
        if not sources and not is_name:
            yield from _ranked(self._guesses(test), goal, GUESSED, test.at)

    def _sources_of(self, test: Compared) -> list[Source]:
        subject = test.subject.strip()
        if subject in WEAK_SUBJECTS:
            # Shells and defaults turn a missing value into any of these.
            is_unset = subject not in ("true", "1")
            recent = takewhile(bool, reversed(self.read[-_RECENT:]))
            latest = (
                slot for slot in recent if slot and (slot.text.strip() == subject or (slot.is_absent and is_unset))
            )
            return [Source(slot, str) for slot in latest][:1]
        if test.subject not in self._sources:
            found = sources_of(test.subject, self.slots, self.run.project)
            # An imagined run is there to show what the imagined value does.
            self._sources[test.subject] = sorted(found, key=lambda source: source.slot.address[0] != "sent")
        return self._sources[test.subject]

    def _guesses(self, test: Compared) -> Iterator[Scenario | None]:
        """The subject was computed, or is a default, so try the state that was read last."""
        made_up = [slot for slot in self.read[-2:] if slot and slot.address[0] != "event"]
        is_number = test.operator in ("less", "greater")
        if not made_up or (has_matched(test) and not is_number):
            return
        slot = made_up[-1]
        for example in [test.pattern] if has_matched(test) else examples_of(test)[:1]:
            is_appended = slot.kind == "lines" and not is_number and not slot.is_absent
            yield slot.put(f"{slot.text}{example}\n" if is_appended else typed(example, like=slot))


def _telling(tests: list[Compared]) -> list[Compared]:
    """Return the earlier tests whose results matter most: those that let the run get this far, and the latest."""
    return [
        *[test for test in tests if test.matched][-_MAX_KEPT:],
        *(test for test in tests[-_MAX_KEPT:] if not test.matched),
    ]


def _ranked(scenarios: Iterable[Scenario | None], goal: Hashable, cost: float, at: Line) -> Iterator[Move]:
    for index, scenario in enumerate(filter(None, scenarios)):
        yield Move(scenario, goal, cost + index * RETRY, at)


def _subject(step: Step) -> Sequence[object]:
    if isinstance(step, ProgramUsed):
        return step.argv[:2] if step.argv[0] == "git" else (*step.argv[:1], step.found, step.is_lookup)
    return [getattr(step, "name", None) or getattr(step, "path", None)][0], type(step).__name__


def _cost_of(step: Step, request: Request) -> float:
    if any(scenario.assumed for scenario in request.scenarios[:1]):
        return ASSUMED
    if isinstance(step, FileUsed) and step.found and step.path.endswith(".md"):
        return GUESSED
    # Most variables, and most fields that a CLI sends only at times, are options that a hook does without.
    is_option = isinstance(step, VariableRead) or (isinstance(step, FieldRead) and not step.document)
    return NEGATED if is_option else SUPPLIED
