"""`AimedMoves`: the inputs that are made from the change itself, beside those that the explorer finds."""

from __future__ import annotations

import heapq
import itertools
import re
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Any

import msgspec

from dryrig.changes.hooks.edits import Value
from dryrig.changes.hooks.targets import Targets, test_of
from dryrig.changes.hooks.witnesses import witnesses
from dryrig.explore.events import EventFactory
from dryrig.explore.hints import fit_event
from dryrig.explore.observation import Compared, InputRead
from dryrig.explore.run import Run
from dryrig.explore.scenario import Assumption, HookEvent, Scenario, merged
from dryrig.explore.slots import Slot, slots_of
from dryrig.explore.solver import WEAK_SUBJECTS, Source, examples_of, holds, solutions, sources_of, typed
from dryrig.explore.variations import AWKWARD, COMMAND_FORMS, after_mishaps, variations

_MAX_NEW_TESTS, _MAX_SLOTS, _MAX_PARTNERS, _MAX_WORDS = 40, 3, 6, 6
_MAX_APPROACHES, _MAX_SIZE, _MAX_LINES = 5, 200_000, 1_100
_TEXT_FORMS = ("```\n{}\n```\n", "# {}\n", "Use `{}` here.\n", "{0}\n{0}\n{0}\n")
_PATH_FORMS = ("tests/{}", "docs/{}", "node_modules/x/{}", ".claude/{}", "{}.example", "/tmp/{}")


class AimedMoves:
    """A queue of scenarios, the cheapest first."""

    def __init__(self) -> None:
        self._queue: list[tuple[float, int, Scenario]] = []
        self._order = itertools.count()
        self._done: set[Hashable] = set()
        self._stopping: list[Run] = []  # Runs in which the hook acted, each for another reason.
        self._changing: list[Run] = []  # Runs that showed something new of the changed code.
        self._parting: list[Run] = []  # Runs in which the sides went different ways.
        self._deep: list[Run] = []  # Runs whose state made the hook act, or took it further than before.
        self.texts: list[str] = []  # From changed tests and documents.
        self.words: list[str] = []  # From the changed code.

    def pop(self) -> Scenario | None:
        return heapq.heappop(self._queue)[-1] if self._queue else None

    def add(self, scenarios: Iterable[Scenario | None], cost: float, step: float = 0.25) -> None:
        for index, scenario in enumerate(filter(None, scenarios)):
            heapq.heappush(self._queue, (cost + index * step, next(self._order), scenario))

    def add_events(self, written: Sequence[HookEvent], run: Run, events: EventFactory) -> None:
        fitted = filter(None, (fit_event(event, events.hook.event) for event in written))
        real = ({**run.event, **events.real_part(event)} for event in fitted)
        self.add((Scenario(event=event) for event in real if events.is_possible(event)), 0.5)

    def learn(self, run: Run, other: Run | None, targets: Targets, *, shows_change: bool) -> None:
        """Add the moves that a run suggests. `other` is the other side's run of the same scenario."""
        assert targets.runner
        events = targets.runner.events
        slots = slots_of(run, events)
        self._add_witnesses(run, other, targets, slots)
        self._add_approaches(run, targets, slots)
        is_new_answer = run.has_effect and self._is_first((run.outcome, _digest(run), run.tool))
        if self._is_first((tuple(run.scenario.state), run.observation.lines)):
            cost: float = 2 if shows_change or any(targets.approach(run)) else 3
            self.add(after_mishaps(run), cost + targets.lag(run), 0.5)
        self._add_crossings(run, other, targets, is_new_answer=is_new_answer)
        if run.is_ordinary and (reads := run.observation.of(InputRead)) and self._is_first("unreadable"):
            unreadable = run.scenario.assuming(Assumption("shape", "text that is not JSON", "", reads[0].at))
            self.add((unreadable.replace(stdin=text) for text in ("not JSON", "", "{}")), 3, 1)
        if targets.edits.tweaks and not targets.edits.lines.isdisjoint(run.observation.lines):
            texts = (slot for slot in slots if isinstance(slot.value, str))
            main = events.text_address(run.event)
            for slot in (slot for slot in texts if slot.kind == "lines" or slot.address == main):
                if slot.kind != "path" and self._is_first(("untidy", targets, slot.address, run.tool, run.outcome)):
                    self.add(map(slot.put, _untidy(slot.text, targets.edits.values)), 1.5, 1)
        if run.changed_files and targets.edits.lines and self._is_first(("twice", run.tool, len(run.changed_files))):
            # Only a second event shows whether a file is added to or replaced.
            self.add([run.scenario.replace(earlier=(*run.scenario.earlier, run.event))], 2)
        if not (shows_change or is_new_answer or run.is_ordinary):
            return
        lateness = len(self._changing if shows_change else self._stopping) / 4 + targets.lag(run)
        tested = _tested_slots(run, events, slots)
        for rank, slot in enumerate(tested):
            if self._is_first((slot.address, run.tool, bool(run.observation.lines & targets.edits.lines))):
                self.add(_with_all(slot, [*self.texts, *self.words]), 1 + rank)
                self.add((_with(slot, text) for text in self.texts), 1 + rank)
                self.add((_with(slot, text) for text in self.words), 2 + rank)
        if shows_change or is_new_answer:
            cost = (2.5 if shows_change and run.has_effect else 4) + lateness
            if self._is_first(("forms", run.scenario.key)):
                self.add(_other_forms(run, events, tested, self.words), cost, 0.5)
        if shows_change:
            self.add(
                (mix for partner in self._stopping[:_MAX_PARTNERS] for mix in _mixed(run, partner, events)),
                3 + lateness,
            )
            self._changing.append(run)
        if is_new_answer:
            self.add(
                (mix for partner in self._changing[-_MAX_PARTNERS:] for mix in _mixed(partner, run, events)),
                3 + lateness,
            )
            self._stopping.append(run)

    def _is_first(self, key: Hashable) -> bool:
        is_first = key not in self._done
        self._done.add(key)
        return is_first

    def _add_crossings(self, run: Run, other: Run | None, targets: Targets, *, is_new_answer: bool) -> None:
        """An event on which the sides part shows no difference until the state lets one of them act."""
        pairs = []
        is_deeper = all(len(run.observation.lines) > len(known.observation.lines) for known in self._deep)
        if run.scenario.state and (is_new_answer or is_deeper):
            self._deep.append(run)
            pairs += [(parting, run) for parting in self._parting]
        if other and len(self._parting) < _MAX_PARTNERS and targets.parts_ways(run, other):
            self._parting.append(run)
            pairs += [(run, deep) for deep in self._deep[: -_MAX_PARTNERS - 1 : -1]]
        for parting, deep in pairs:
            crossed = _with_state_of(parting.scenario, deep.scenario.replace(event=parting.event))
            self.add([crossed], 0 if deep.has_effect else 1.5)

    def _add_approaches(self, run: Run, targets: Targets, slots: Sequence[Slot]) -> None:
        """The explorer tries only the first patterns of a long table, and a goal may lie behind a later one."""
        tests = {test.pattern: test for test in targets.approach(run) if test.subject.strip() not in WEAK_SUBJECTS}
        untried = [test for test in tests.values() if True not in targets.results[test.operator, test.pattern]]
        for index, test in enumerate(untried[:: -max(len(untried) // _MAX_APPROACHES, 1)]):
            sources = sources_of(test.subject, slots, run.project)[:1]
            if sources and self._is_first((test.operator, test.pattern, sources[0].slot.address, run.tool)):
                self.add((_placed(text, test, sources[0], run) for text in examples_of(test)[:1]), 1 + index / 2)

    def _add_witnesses(self, run: Run, other: Run | None, targets: Targets, slots: Sequence[Slot]) -> None:
        tests = [step for step in run.observation.of(Compared) if step.subject.strip() not in WEAK_SUBJECTS]
        new = [step for step in tests if (found := test_of(step, run)) and targets.is_new(found[0])]
        rivals = other.observation.of(Compared) if other else []
        for test in new[:_MAX_NEW_TESTS]:
            sources = sources_of(test.subject, slots, run.project)[:1]
            if test.operator in ("less", "greater") and self._is_first((test.operator, test.pattern, test.subject)):
                self.add(_at_limit(test, slots), 0.5, 1)
            if not sources or test.operator == "truthy":
                continue
            if self._is_first((test.operator, test.pattern, sources[0].slot.address, run.tool)):
                alike = list({r.pattern: r for r in rivals if r.subject == test.subject}.values())
                texts = witnesses(test, alike)
                if texts and alike and not any(holds(rival, texts[0]) for rival in alike):
                    targets.wider.add((test.operator, test.pattern))
                self.add((_placed(text, test, sources[0], run) for text in texts), 0, 1.5)


def _digest(run: Run) -> str:
    """Return the start of a run's answer, without the input that it may repeat."""
    text = run.effect.model_text + run.effect.user_text
    return re.sub(r"\d", "", text.replace(run.text, "") if run.text else text)[:300]


def _placed(text: str, test: Compared, source: Source, run: Run) -> Scenario | None:
    """Return the scenario in which the subject of a test is a given text, or has it."""
    if test.operator in ("less", "greater"):
        return source.slot.put(typed(text, like=source.slot))
    for operator in ("equals", "suffix", "contains"):
        wanted = msgspec.structs.replace(test, operator=operator, pattern=text, matched=False)
        for values in solutions(wanted, source, (), run.project):
            return source.slot.put(values[0])
    return None


def _at_limit(test: Compared, slots: Sequence[Slot]) -> Iterator[Scenario | None]:
    """If a number is the size of a text, yield that text just above a limit and at it."""
    if not (test.subject.isdecimal() and test.pattern.isdecimal() and 0 < int(test.pattern) < _MAX_SIZE):
        return
    size, limits = int(test.subject), (int(test.pattern) + 1, int(test.pattern), int(test.pattern) - 1)
    for slot in (slot for slot in slots if isinstance(slot.value, str) and slot.kind in ("line", "lines")):
        text = slot.text
        if size in (len(text), len(text.strip())):
            yield from (slot.put(f"{text.strip()} ".ljust(limit, "x")[:limit]) for limit in limits)
        elif size == len(text.split()):
            yield from (slot.put(text.strip() + " x" * (limit - size)) for limit in limits)
        elif size in (len(text.splitlines()), text.count("\n") + 1):
            yield from (slot.put("x\n" * (limit - size) + text) for limit in limits)


def _untidy(text: str, values: Sequence[Value]) -> Iterator[str]:
    """Yield forms of a text that a filter would alter: past each changed number, repeated, unsorted and padded."""
    line = text.strip().split("\n")[-1]
    numbers = {int(number) for value in values if value.is_number for number in re.findall(r"\d{1,6}", value.text)}
    for size in sorted((number + 2 for number in numbers if 2 < number < _MAX_SIZE), reverse=True)[:2]:
        if size < _MAX_LINES:
            yield text.rstrip("\n") + "".join(f"\n{line} {index}" for index in range(size)) + "\n"
        yield text.rstrip("\n") + " more" * (size // 5 + 1)
    yield f"  {text.strip()}  \n\nZebra\napple\napple\n{line}\n"
    yield from (f"  {text.strip()}  ", "")
    yield from (text.strip() + value.text for value in values[:_MAX_WORDS] if not value.is_number)


def _tested_slots(run: Run, events: EventFactory, slots: Sequence[Slot]) -> list[Slot]:
    """Return the texts of a scenario that the hook is likeliest to decide on."""
    tool, main = events.tool_of(run.event), events.text_address(run.event)
    subjects = list(dict.fromkeys(step.subject for step in reversed(run.observation.of(Compared))))[:20]
    sources = (sources_of(subject, slots, run.project) for subject in subjects if subject.strip() not in WEAK_SUBJECTS)
    tested = [found[0].slot for found in sources if found]
    named = [slot for slot in slots if slot.address == main or (tool and slot.address[-1] == tool.content_key)]
    texts = (slot for slot in (*tested, *named) if isinstance(slot.value, str) and slot.kind != "name")
    return list({slot.address: slot for slot in texts}.values())[:_MAX_SLOTS]


def _with(slot: Slot, text: str) -> Scenario | None:
    if slot.kind != "path":
        return slot.put(f"{text}\n" if slot.kind == "lines" else text)
    is_path = not re.search(r"[\s*$|]", text) and re.search(r"\w", text)
    return slot.put(f"notes{text}" if re.fullmatch(r"\.\w{1,4}", text) else text) if is_path else None


def _with_all(slot: Slot, texts: Sequence[str]) -> Iterator[Scenario | None]:
    """A scan of a file reports every line that it objects to, so one run tries them all."""
    if slot.kind == "lines" and texts:
        yield slot.put("".join(f"{text}\n" for text in texts))


def _other_forms(
    run: Run, events: EventFactory, slots: Sequence[Slot], words: Sequence[str]
) -> Iterator[Scenario | None]:
    """Yield the scenario with its text in other surroundings, some of which are words of the change."""
    by_slot = []
    for slot in slots[:2]:
        text, is_command = slot.text.strip(), events.target(run.event) == "command" and slot.kind == "line"
        if slot.kind == "path":
            name = text.removeprefix(f"{run.project}/")
            texts = [*(f"{word.strip('/')}/{name}" for word in words[:_MAX_WORDS] if " " not in word)]
            texts += [*(form.format(name) for form in _PATH_FORMS), name.upper()]
        else:
            mixes = ((f'{word} "{text}"', f"{text} {word}", f"{word} {text}") for word in words[:_MAX_WORDS])
            forms = (form.format(text) for form in (COMMAND_FORMS if is_command else _TEXT_FORMS))
            texts = [*_alternated([[*itertools.chain(*mixes)], [*forms]]), text.upper(), f"{text} " * 400]
            texts.insert(2, f"{text} {AWKWARD}")
        by_slot.append([slot.put(each) for each in texts])
    yield from _alternated([*by_slot, [variation.scenario for variation in variations(run, events)]])


def _with_state_of(giver: Scenario, scenario: Scenario) -> Scenario:
    fields = {address[0] for address in giver.state}
    return scenario.replace(**{str(field): merged(scenario.get(field), giver.get(field)) for field in fields})


def _mixed(changing: Run, acting: Run, events: EventFactory) -> Iterator[Scenario]:
    """Yield mixes of a scenario that reaches changed code with one that makes the hook act. It may be an exemption."""
    first, second = changing.scenario, acting.scenario
    if first.key == second.key:
        return
    yield _with_state_of(first, second)
    if changing.tool != acting.tool:
        return
    yield second.replace(event=merged(first.event, {**second.event, "tool_input": {}} if acting.tool else second.event))
    if acting.text and acting.text != changing.text:
        is_path = events.target(acting.event) in ("read", "write")
        yield (
            second.put(events.text_address(acting.event), changing.text)
            if is_path
            else first.put(events.text_address(acting.event), acting.text)
        )
        texts = (
            f"{acting.text} {changing.text}",
            f"{changing.text} && {acting.text}",
            f'{changing.text} "{acting.text}"',
        )
        if is_path:
            texts = (f"{changing.text.rpartition('/')[0] or 'src'}/{acting.text.rpartition('/')[2]}",) * 3
        yield from (second.put(events.text_address(acting.event), text) for text in texts)


def _alternated(lists: Sequence[Sequence[Any]]) -> Iterator[Any]:
    return filter(None, itertools.chain(*itertools.zip_longest(*lists)))
