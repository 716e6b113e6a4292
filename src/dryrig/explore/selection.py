"""What each run of a hook shows, and the few runs that show it all."""

from __future__ import annotations

import re
import time
from collections import defaultdict
from collections.abc import Container, Hashable, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from dryrig.explore.alternatives import Alternative, alternatives
from dryrig.explore.moves import feature
from dryrig.explore.observation import Compared, Line, ProgramUsed
from dryrig.explore.run import Run
from dryrig.explore.scenario import SESSION_ID
from dryrig.explore.search import Search, size_of
from dryrig.explore.solver import has_matched, holds

STRONGEST = 3
_MAX_READABLE, _MIN_SUBJECTS = 200, 4
_DAY, _DATE_FORMS = 86_400, ("%Y-%m-%d", "%Y%m%d", "%Y/%m/%d")


class Test(NamedTuple):
    """One pattern, as it is tested at one line."""

    at: Line
    operator: str
    pattern: str

    @classmethod
    def of(cls, step: Compared) -> Test:
        return cls(step.at, step.operator, step.pattern)


def fewest(runs: Sequence[Run], search: Search, kept: Container[bytes]) -> list[Run]:
    """Return few of `runs` that show all that these do, the smallest first. `kept` scenarios stay in any case."""
    runs = [run for run in runs if not is_dated(run.scenario.key.decode())]
    if search.reached and not search.runner.foreign_code:
        runs = [run for run in runs if run.observation.steps or run.is_ordinary]
    runs = sorted(runs, key=lambda run: reading_order(run, search))
    rules = rules_among(runs, search)
    # Many inputs in one are hard to read, so they are kept only for code that no single one reaches.
    features = [
        {item for item in features_of(run, rules) if not _is_many(run) or isinstance(item[0], Line)} for run in runs
    ]
    with_effect = {item[0] for own in features for item in own if item[1]}
    # That a line or a test was passed means little in a run that then does nothing.
    features = [{item for item in own if item[1] or item[0] not in with_effect} for own in features]
    chosen = [index for index, run in enumerate(runs) if run.scenario.key in kept or not index]
    covered = set().union(*(features[index] for index in chosen))
    for index, own in enumerate(features):
        if not own <= covered:
            chosen.append(index)
            covered |= own
    # A later and larger run may show all that an earlier one does, but it would be harder to read.
    return [runs[index] for index in sorted(chosen)]


def rules_among(runs: Sequence[Run], search: Search) -> set[Test]:
    """Return the tests whose pattern is the hook's own, as opposed to a part of the input that it compares with."""
    code = "\n".join(script.text for script in search.runner.scripts)
    subjects: dict[Test, set[str]] = defaultdict(set)
    for run in runs:
        for step in run.observation.of(Compared):
            subjects[Test.of(step)].update(() if step.pattern in run.text else [step.subject])
    # A text that is computed from one input is compared with few others.
    return {
        test
        for test, own in subjects.items()
        if test.pattern in code or len(own) >= (_MIN_SUBJECTS if test.operator == "equals" else 1)
    }


def _is_many(run: Run) -> bool:
    return run.kind == "combined" or (len(run.text) > _MAX_READABLE and " ; " in run.text)


def reading_order(run: Run, search: Search) -> tuple[object, ...]:
    """Order runs by how easy they are to read."""
    is_derived, parts, length = size_of(run)
    return (
        _is_many(run),
        is_derived,
        parts,
        run.tool != search.runs[0].tool,
        length,
        run.scenario.key,
    )


def alternatives_of(operator: str, pattern: str) -> tuple[Alternative, ...]:
    return alternatives(pattern) if operator == "regex" else ()


def is_decided_by(test: Test, alternative: Alternative | None, subject: str) -> bool:
    step = Compared(operator=test.operator, pattern=test.pattern, subject=subject, at=test.at)  # type: ignore[arg-type]
    is_match = holds(step, subject)
    return is_match != holds(replace(step, pattern=alternative.without), subject) if alternative else is_match


def strength_of(run: Run) -> int:
    """Rank a run's effect: none, files or programs, words, or a refusal."""
    return STRONGEST if run.effect.stops else 2 if run.outcome.decisions else int(run.has_effect)


def features_of(run: Run, rules: Container[Test] | None = None) -> set[tuple[Hashable, int]]:
    """Return what a run shows, each with the strength of the run's effect. Of its tests, only `rules` count."""
    steps = [
        step
        for step in run.observation.steps
        if rules is None or not isinstance(step, Compared) or Test.of(step) in rules
    ]
    # Whether a program printed anything matters only if other code then runs.
    steps = [replace(step, stdout="") if isinstance(step, ProgramUsed) else step for step in steps]
    shown: set[Hashable] = {*run.observation.lines, *filter(None, map(feature, steps))}
    for step in {step for step in steps if isinstance(step, Compared)}:
        test = Test.of(step)
        if has_matched(step):
            shown.add((test, 0))
        for number, alternative in enumerate(alternatives_of(step.operator, step.pattern), start=1):
            if (has_matched(step) or "(?!" in step.pattern) and is_decided_by(test, alternative, step.subject):
                shown.add((test, number))
    if not any(line.file for line in run.observation.lines):
        # In code without instruments, only the words of its answer tell one rule from another.
        shown.add(re.sub(r"\d+", "", (run.effect.model_text + run.effect.user_text).replace(run.text, "")))
    strength = strength_of(run)
    return {(item, strength) for item in shown} | {(run.behaviour, STRONGEST)}


def is_dated(text: str) -> bool:
    """Return whether a text has a time near the present or a random id, and so would differ in the next search."""
    now = time.time()
    days = {time.strftime(form, time.gmtime(now + shift * _DAY)) for shift in (-1, 0, 1) for form in _DATE_FORMS}
    seconds = re.findall(r"(?<![\d.])(\d{10})(?:\d{3}){0,3}(?!\d)", text)
    has_id = re.search(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-", text.replace(SESSION_ID, ""))
    return bool(has_id) or any(day in text for day in days) or any(abs(int(one) - now) < 400 * _DAY for one in seconds)
