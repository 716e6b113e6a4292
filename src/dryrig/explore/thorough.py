"""A search beyond a hook's lines: each alternative of its patterns, their near misses, and other states."""

from __future__ import annotations

import contextlib
import functools
import heapq
import itertools
import math
import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from typing import Any, NamedTuple

from msgspec.structs import replace

from dryrig.core.errors import InvalidInput, SetupError
from dryrig.explore import seeds
from dryrig.explore.alternatives import Alternative
from dryrig.explore.examples import regex_examples
from dryrig.explore.hints import Hints
from dryrig.explore.moves import feature
from dryrig.explore.neighbours import (
    can_be_a_case,
    changed_state,
    is_a_word_of,
    matched_part,
    near_misses,
    with_scripts,
    words_in,
)
from dryrig.explore.observation import Compared, Line
from dryrig.explore.run import InputKind, Run
from dryrig.explore.scenario import FILE_FIELDS, REMOVED, Address, HookEvent, Scenario
from dryrig.explore.search import Search
from dryrig.explore.selection import (
    STRONGEST,
    Test,
    alternatives_of,
    features_of,
    fewest,
    is_dated,
    is_decided_by,
    reading_order,
    rules_among,
    strength_of,
)
from dryrig.explore.slots import slots_of
from dryrig.explore.solver import WEAK_SUBJECTS, examples_of, has_matched, holds, solutions, sources_of
from dryrig.explore.variations import COMMAND_FORMS, after_mishaps

_PATIENCE, _MAX_BASES, _MAX_KEPT, _MAX_ROUNDS, _MAX_TOOLS = 50, 3, 60, 6, 12

_HINT_SCALE, _MAX_HINTED_EVENTS, _MAX_ALIKE, _MAX_SILENT_ALIKE = 6, 40, 2, 12
_TEXT_OPERATORS = ("equals", "contains", "prefix", "suffix", "glob", "regex")
_OTHER_MCP_TOOL = "mcp__sample__search"


class _Use(NamedTuple):
    """A run that makes a test."""

    run: Run
    step: Compared


class ThoroughSearch:
    """Continues a search that has started. What it tries depends only on what the hook did."""

    def __init__(self, search: Search) -> None:
        self._search, self._events = search, search.events
        self._tried: set[Hashable] = set()
        self._shown: dict[Hashable, int] = {}  # The strongest effect of a run that shows each thing.
        self._read = 0
        self._uses: dict[Test, list[_Use]] = defaultdict(list)
        self._acting: dict[Line, list[_Use]] = defaultdict(list)  # The tests that match in a run with an effect.
        # Scenarios that are worth keeping although they reach nothing new.
        self._telling: set[bytes] = set()
        self._mishaps: set[bytes] = set()
        self._limit = 0
        self._order = functools.cache(functools.partial(reading_order, search=search))

    def explore(self, runs: int, hints: Hints) -> None:
        """Make at most about three times this many runs."""
        search = self._search
        search.fruitless = 0
        search.frontier.aim = lambda candidate: 0 if can_be_a_case(candidate.move.scenario) else math.inf
        self._limit = search.spent + runs
        for event in self._subjects():
            self._keep(self._run(Scenario(event=event), "ordinary"))
        search.explore(runs // 2, lambda: search.fruitless >= _PATIENCE)
        self._limit = search.spent + runs // 3
        self._try_hints(hints)
        self._limit = search.spent + 2 * runs
        for _ in range(_MAX_ROUNDS):
            before = len(search.reached), len(self._uses)
            self._shrink_states()
            self._try_alternatives()
            self._try_further_words()
            self._try_other_states()
            # An alternative may have led to code that asks for more.
            search.fruitless = 0
            search.explore(min(runs // 4, self._limit - search.spent), lambda: search.fruitless >= _PATIENCE // 4)
            self._read_runs()
            if before == (len(search.reached), len(self._uses)):
                break
        self._limit = search.spent + runs // 8
        self._try_settings()
        self._limit = search.spent + runs // 2
        self._try_other_forms()
        self._try_near_misses()
        self._try_other_tools()
        self._replace_left_state()

    def fewest(self, runs: Sequence[Run]) -> list[Run]:
        return fewest(runs, self._search, self._telling)

    def _run(self, scenario: Scenario | None, kind: InputKind = "derived", parent: Run | None = None) -> Run | None:
        search = self._search
        if (
            scenario
            and can_be_a_case(scenario)
            and search.spent < self._limit
            and not search.is_out_of_time
            and search.runner.may_run(scenario)
        ):
            with contextlib.suppress(InvalidInput, SetupError):
                return search.run(scenario, kind, parent)
        return None

    def _keep(self, run: Run | None) -> None:
        if run:
            self._telling.add(run.scenario.key)

    def _subjects(self) -> Iterator[HookEvent]:
        """Yield an event for each tool, or other subject, that the matcher names. For any tool, a few will do."""
        events, spec = self._events, self._events.spec
        yield from self._search.runner.ordinary[:1]
        if spec.subject and not spec.about_tool:
            named = spec.subjects or regex_examples(events.hook.matcher or "")
            fields = ({spec.subject: subject} for subject in named if subject)
            yield from ({**self._search.runs[0].event, **field} for field in fields if events.fires_on(field))
        elif spec.about_tool and not events.has_input_rule:
            matcher, tools = events.hook.matcher or "", events.dialect.tools
            names = [name + "sample" * name.endswith("__") for name in regex_examples(matcher, 2 * _MAX_TOOLS)]
            if events.fires_on({"tool_name": _OTHER_MCP_TOOL}) and len(events.calls) == len(tools.specs):
                names = ["Bash", "Read", "Write", "Edit", _OTHER_MCP_TOOL]
            else:
                names += [*tools.specs, *tools.other_tools]
            yield from list(filter(None, map(events.call_of, dict.fromkeys(names))))[:_MAX_TOOLS]

    def _try_hints(self, hints: Hints) -> None:
        """Try the inputs of the repository's own tests. Their author had a reason for each, so many are kept."""
        search, events = self._search, self._events
        files = {line.file for line in search.reached}
        scripts = [script for script in search.runner.scripts if script.path in files] or search.runner.scripts
        written, texts = hints.for_hook(events.hook.event, scripts, _HINT_SCALE)
        scenarios = [move.scenario for move in seeds.with_events(written, search.runs[0].event, events)]
        alike, rules = Counter[Hashable](), rules_among(search.runs, search)
        for scenario in [*scenarios[:_MAX_HINTED_EVENTS], *self._with_texts(texts, rules)]:
            if run := self._run(scenario):
                matched = frozenset(Test.of(step) for step in run.observation.of(Compared) if has_matched(step))
                alike[path := (run.observation.lines, matched & rules)] += 1
                self._keep(run if alike[path] <= (_MAX_ALIKE if run.acted else _MAX_SILENT_ALIKE) else None)

    def _with_texts(self, texts: Sequence[str], rules: set[Test]) -> Iterator[Scenario]:
        """Put each text where it has most to do with the hook's patterns, in the state that the hook needs to act."""
        self._read_runs()
        acting = [run for run in self._search.runs if run.acted and run.kind != "combined"]
        base = min(acting, key=self._order, default=self._search.runs[0])
        slots = {slot.address: slot for slot in slots_of(base, self._events) if slot.kind != "name"}
        patterns: dict[Address, list[set[str]]] = defaultdict(list)
        for test, [(run, step), *_] in self._uses.items():
            for source in sources_of(step.subject, slots_of(run, self._events), run.project)[:1]:
                if test in rules and source.slot.address in slots and isinstance(source.slot.value, str):
                    patterns[source.slot.address].append(words_in(re.sub(r"\\[a-zA-Z]", " ", test.pattern)))
        ranked = []
        for text in texts:
            is_path = " " not in text and ("/" in text or "." in text)
            fitting = (address for address in patterns if (slots[address].kind == "path") == is_path)
            scores = [(max(len(words & words_in(text)) for words in patterns[address]), address) for address in fitting]
            if scores and (best := max(scores, key=lambda score: score[0]))[0]:
                ranked.append((-min(best[0], 2), slots[best[1]].put(text)))
        yield from (scenario for _, scenario in sorted(ranked, key=lambda item: item[0]) if scenario)

    def _read_runs(self) -> None:
        for run in self._search.runs[self._read :]:
            if run.effect.crash or run.kind == "combined":
                continue
            self._shown |= {item: level for item, level in features_of(run) if level > self._shown.get(item, 0)}
            for step in dict.fromkeys(run.observation.of(Compared)):
                if step.operator in _TEXT_OPERATORS and step.pattern and step.subject.strip() not in WEAK_SUBJECTS:
                    self._uses[Test.of(step)].append(_Use(run, step))
                    if run.has_effect and has_matched(step):
                        self._acting[step.at].append(_Use(run, step))
        self._read = len(self._search.runs)

    def _shrink_states(self) -> None:
        """Further inputs are made from the smallest runs, so first drop what is in their state only by the way."""
        for run in sorted(self._search.behaviours(), key=self._order):
            if not run.has_effect or (attempt := ("shrink", run.behaviour)) in self._tried:
                continue
            self._tried.add(attempt)
            files = [(field, name, text) for field in FILE_FIELDS for name, text in run.scenario.get(field).items()]
            fillers = [(field, name, "id") for field, name, text in files if isinstance(text, dict) and "id" in text]
            smallest = run
            for address in [*(run.scenario.state[:-1]), *fillers][:_MAX_BASES]:
                if address[:2] in smallest.scenario.state or address in smallest.scenario.state:
                    other = self._run(smallest.scenario.put(address, REMOVED), run.kind)
                    smallest = other if other and other.behaviour == run.behaviour else smallest

    def _try_alternatives(self) -> None:
        """Seek, for each alternative of each test, an input on which it decides what the hook does."""
        self._read_runs()
        done: set[Test] = set()
        while waiting := [test for test in self._uses if test not in done]:
            done.update(waiting)
            rules = rules_among(self._search.runs, self._search)
            for test in filter(rules.__contains__, waiting):
                for number, alternative in enumerate([None, *alternatives_of(test.operator, test.pattern)]):
                    self._try_alternative(test, number, alternative)

    def _try_alternative(self, test: Test, number: int, alternative: Alternative | None) -> None:
        # A hook that logs every call has an effect on any input, so aim for the strongest that this line leads to.
        goal = max((strength_of(use.run) for use in self._acting[test.at]), default=STRONGEST)
        is_open = self._shown.get((test, number), 0) < goal and self._search.spent < self._limit
        for base, step in self._bases(test, goal) if is_open else ():
            if self._shown.get((test, number), 0) >= goal or self._search.spent >= self._limit:
                return
            if (attempt := (test, number, base.scenario.key)) in self._tried:
                continue
            self._tried.add(attempt)
            for scenario in self._satisfying(test, alternative, base, step):
                if self._shown.get((test, number), 0) >= goal or not (run := self._run(scenario, parent=base)):
                    break
                self._read_runs()
                if strength_of(run) < strength_of(base) and not has_matched(step) and not is_a_word_of(step, base):
                    # The alternative is an exception to a rule.
                    self._keep(run)
                    self._shown[test, number] = STRONGEST
                elif strength_of(run) > strength_of(base):
                    goal = min(goal, strength_of(run))

    def _bases(self, test: Test, goal: int) -> list[_Use]:
        """Return runs to derive an input from: one in which a test of that line leads to an effect, and others."""

        def smallest(uses: Sequence[_Use], number: int) -> list[_Use]:
            return heapq.nsmallest(number, uses, key=lambda use: self._order(use.run))

        unmatched = [use for use in self._uses[test] if not has_matched(use.step)]
        acting = [use for use in self._acting[test.at] if strength_of(use.run) >= goal]
        own = [use for use in acting if use.step.pattern == test.pattern]
        with_effect = [use for use in unmatched if use.run.has_effect]
        if own:
            return [*smallest(own, 1), *smallest(unmatched, 1)]
        # An exception shows only on an input of the rule that it is an exception to, which is likely to share words.
        words = words_in(re.sub(r"\\[a-zA-Z]", " ", test.pattern))
        with_effect.sort(
            key=lambda use: (-strength_of(use.run), -len(words & words_in(use.step.subject)), self._order(use.run))
        )
        return [*smallest(unmatched, 1), *smallest(acting, 1), *with_effect[: _MAX_BASES - 1]]

    def _satisfying(self, test: Test, alternative: Alternative | None, base: Run, step: Compared) -> Iterator[Scenario]:
        """Yield scenarios like that of `base`, in which the test matches only because of the alternative."""
        slots = slots_of(base, self._events)
        wanted = replace(step, pattern=alternative.alone if alternative else test.pattern, matched=False)
        for source in sources_of(step.subject, slots, base.project)[:1]:
            slot, view = source.slot, source.view
            if has_matched(step):
                part = matched_part(step)
                values: list[Any] = [
                    slot.text.replace(part, new, 1) for new in examples_of(wanted) if part in slot.text
                ]
                values += [new for new in examples_of(wanted) if slot.kind != "path"]
            else:
                values = []
            # What the hook tests next should come out as before, so that this test alone makes the difference.
            others = [other for other in base.observation.of(Compared) if other.subject == step.subject]
            kept = sorted((other for other in others if other.at != step.at), key=has_matched)[-_MAX_KEPT:]
            values += [value for group in solutions(wanted, source, kept, base.project) for value in group]
            for value in values:
                is_fit = not view or is_decided_by(test, alternative, view(str(value)))
                if is_fit and value != slot.text and (scenario := slot.put(value)):
                    yield scenario
                    break
            if not view and base.has_effect and slot.kind == "line":
                # A word that the hook skips, such as `sudo`, matters in front of the one that it tests.
                longer = (slot.text.replace(source.part, f"{new} {source.part}", 1) for new in examples_of(wanted)[:1])
                yield from filter(None, map(slot.put, longer))

    def _try_further_words(self) -> None:
        """Where a hook tests a part of a text that is not there, such as a command's next word, add that part."""
        for run in self._search.runs:  # It goes on to the runs that it adds.
            if (attempt := ("words", run.scenario.key)) in self._tried:
                continue
            self._tried.add(attempt)
            slots = [slot for slot in slots_of(run, self._events) if slot.address[0] == "event" and slot.text.strip()]
            slot = None
            for step in run.observation.of(Compared) if run.kind != "combined" else ():
                if step.subject not in ("", "0"):
                    # Such a test comes after one that matched the part before it.
                    if has_matched(step) and step.operator != "truthy":
                        slot = next((one for one in slots if step.subject in (one.text, *one.text.split())), slot)
                    continue
                goal = feature(step, turned=True)
                if not slot or goal in self._tried or self._shown.get(goal, 0) >= STRONGEST - 1:
                    continue
                self._tried.add(goal)
                is_word = step.operator in _TEXT_OPERATORS and step.pattern.strip("*0")
                if word := next(iter(examples_of(step)), "") if is_word else ".":
                    joint = " " if slot.kind in ("line", "lines") and slot.text[-1] not in ":=" else ""
                    # Only a text that starts with a separator lacks a part in front.
                    texts = [f"{slot.text}{joint}{word}", *([word + slot.text] if slot.text[0] in ":=/" else [])]
                    for text in texts:
                        self._run(slot.put(text), parent=run)
                    self._read_runs()

    def _try_other_states(self) -> None:
        """Take away the programs that the hook looks for, damage its state, and supply scripts that it looks for."""
        talks = (run for run in self._search.runs if run.scenario.transcript and run.acted)
        for run in [*sorted(self._search.behaviours(), key=self._order), *heapq.nsmallest(1, talks, key=self._order)]:
            if run.kind == "combined" or run.effect.crash or run.scenario.key in self._mishaps:
                continue
            # A case may pin what the hook does on another system.
            for scenario in (each.replace(assumed=()) for each in (*after_mishaps(run), *with_scripts(run))):
                changes = changed_state(run.scenario, scenario)
                if (attempt := repr((changes, run.acted and run.outcome))) not in self._tried:
                    self._tried.add(attempt)
                    self._mishaps.add(scenario.key)
                    other = self._run(scenario, parent=run)
                    self._keep(
                        other if other and run.acted and scenario.transcript != run.scenario.transcript else None
                    )

    def _try_settings(self) -> None:
        """A setting may switch off one rule alone, so try each that reaches code of its own with each rule's input."""
        self._read_runs()
        runs = sorted((run for run in self._search.runs if run.acted and run.kind != "combined"), key=self._order)
        plain = [run for run in runs if not (run.scenario.env or run.scenario.home)]
        reached = {line for run in plain for line in run.observation.lines}
        by_rules: dict[frozenset[Test], Run] = {}
        for run in plain:
            by_rules.setdefault(frozenset(map(Test.of, filter(has_matched, run.observation.of(Compared)))), run)
        settings = []
        for run in sorted(runs, key=lambda run: (len(run.scenario.state), -len(run.observation.lines - reached))):
            if not run.observation.lines <= reached:
                reached |= run.observation.lines
                settings.append(run.scenario)
        for base, setting in itertools.product(by_rules.values(), settings[:_MAX_BASES]):
            self._run(base.scenario.replace(env=setting.env, home=setting.home), parent=base)

    def _try_other_forms(self) -> None:
        """Pin whether a guard sees a command inside another, as in `sudo ...`, or takes it for data there."""
        events = self._events
        refused = (run for run in self._search.runs if run.effect.stops and events.target(run.event) == "command")
        for base in heapq.nsmallest(1, (run for run in refused if " " in run.text.strip()), key=self._order):
            for form in COMMAND_FORMS:
                if event := events.with_text(base.event, form.format(base.text)):
                    self._keep(self._run(base.scenario.replace(event=event), parent=base))

    def _try_near_misses(self) -> None:
        """For each pattern that makes the hook act, try inputs that it almost matches."""
        for test, uses in list(self._uses.items()):
            acting = [use for use in uses if use.run.acted and has_matched(use.step)]
            if not acting or test.operator == "equals":
                continue
            base, step = min(acting, key=lambda use: self._order(use.run))
            for source in sources_of(step.subject, slots_of(base, self._events), base.project)[:1]:
                misses = (text for text in near_misses(source.slot, matched_part(step)) if text.strip())
                text = next((text for text in misses if source.view and not holds(step, source.view(text))), None)
                run = self._run(source.slot.put(text), parent=base) if text else None
                self._keep(run if run and not run.acted else None)

    def _try_other_tools(self) -> None:
        """Send what made the hook act to the other tools that take the same kind of input."""
        events, acting = self._events, [run for run in self._search.runs if run.acted and run.kind != "combined"]
        for event in self._subjects() if acting else ():
            alike = [run for run in acting if {events.target(run.event), events.target(event)} <= {"read", "write"}]
            if alike and all(run.tool != event.get("tool_name") for run in acting):
                base = min(alike, key=self._order)
                tool = events.tool_of(base.event)
                content = base.event["tool_input"].get(tool.content_key) if tool else None
                if moved := events.with_text(event, base.text, content):
                    self._keep(self._run(base.scenario.replace(event=moved), parent=base))

    def _replace_left_state(self) -> None:
        """State that a run left may hold its time, so let an earlier event leave it instead."""
        self._limit = self._search.spent + _MAX_TOOLS
        for run in sorted(self._search.runs, key=self._order):
            scenario = run.scenario
            for field, name in (address for address in run.scenario.state if address[0] in FILE_FIELDS):
                if is_dated(repr([name, run.scenario.get(field)[name]])):
                    scenario = scenario.put((field, name), REMOVED)
            if scenario is not run.scenario and not scenario.earlier:
                self._run(scenario.replace(earlier=(scenario.event,)), parent=run)
