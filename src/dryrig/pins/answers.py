"""`AnswerRecorder`, which runs inputs as their cases will, and gives the pin that each one's answer gets."""

from __future__ import annotations

import json
import os
import re
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from dryrig.agents.registry import DEFAULT_CLI
from dryrig.cases.hook_tables import text_of
from dryrig.cases.target_sections import parse_hook
from dryrig.checks.agents.pins import INPUT, unmet, with_input_filled
from dryrig.checks.agents.snapshots import snapshot_of
from dryrig.core.batch import Batch
from dryrig.core.errors import DryrigError
from dryrig.core.events import HookFiring
from dryrig.core.templates import ANY, map_texts
from dryrig.core.text import shorten
from dryrig.core.trace import Trace
from dryrig.pins.authors import AuthoredText
from dryrig.pins.open_parts import OpenParts

# A `hook:` section with one input.
Section = dict[str, Any]
# Like `map`, but it may use threads.
Mapper = Callable[[Callable[[Any], Any], Iterable[Any]], Iterable[Any]]

# A hook that chooses at random is run this often, so that no single choice is pinned.
_RUNS_IF_RANDOM = 12
_RANDOM = re.compile(r"(?i)\brandom\b|\brand(?:int|range|om\w*)?\(|\bshuf\b|\bsort -R")
_MAX_FILE_TEXT = 4_000
_FIXED_KEYS = ("decision", "ends_turn", "exit_code", "ignored", "rewrites")
_MISSING = re.compile(r"(?m)(?:command not found|: not found)$|No module named|Cannot find (?:module|package)")
# The second run has this further file, which shows whether the hook lists or counts those of the project.
_FURTHER_FILE = "a-further-file.md"


class Answer(NamedTuple):
    """What one input gave. If it cannot be pinned, `problem` says why."""

    section: Section
    pin: dict[str, Any]
    problem: str = ""


def input_text(section: Section) -> str:
    event = section["event"][-1] if isinstance(section["event"], list) else section["event"]
    return text_of(event, section.get("cli") or DEFAULT_CLI) if isinstance(event, dict) else ""


class AnswerRecorder:
    """Runs sections whose paths are relative to `folder`. `overrides` are arguments that are not written."""

    def __init__(self, folder: Path, overrides: Callable[[Section], Section], mapper: Mapper = map) -> None:
        self._folder, self._overrides, self._map = folder, overrides, mapper
        self._batch = Batch()

    def observe(self, sections: Sequence[Section]) -> list[Answer]:
        """Run each section once, and return its snapshot as it is."""
        return list(self._map(self._observe, sections))

    def pinned(self, observed: Sequence[Answer], authored: AuthoredText) -> list[Answer]:
        """Return the answers with pins in place of snapshots. Each distinct one is run again, to see what varies."""
        parts, answers = OpenParts(authored), list(observed)
        runs = _RUNS_IF_RANDOM if _RANDOM.search(authored.code) else 1

        def masked(answer: Answer) -> dict[str, Any]:
            return parts.masked(answer.pin, json.dumps(answer.section, ensure_ascii=False, default=str))

        def confirm(group: tuple[dict[str, Any], list[int]]) -> None:
            pin, indexes = group
            first = answers[indexes[0]]
            text, problem = input_text(first.section), ""
            if pin.keys() != {"decision"}:
                again = [self._observe(_elsewhen(first.section)) for _ in range(runs)]
                samples = [masked(one) for one in again]
                if INPUT in repr(pin):
                    samples = [
                        pin if with_input_filled(pin, text) == one else _with_input(one, text) for one in samples
                    ]
                problem = next((one.problem for one in again if one.problem), "")
                if any(sample.get(key) != pin.get(key) for sample in samples for key in _FIXED_KEYS[:-1]):
                    problem = problem or "its decision differs from run to run, or with the time of day"
                pin = _finished(parts.merged([pin, *samples])) if not problem else pin
            for index in indexes:
                section, snapshot, _ = answers[index]
                is_stable = not unmet(pin, snapshot, input_text(section))
                answers[index] = Answer(section, pin, problem or ("" if is_stable else "its answer is not stable"))

        usable = {index: masked(answer) for index, answer in enumerate(answers) if not answer.problem}
        list(self._map(confirm, _groups(usable, [input_text(answer.section) for answer in answers])))
        return answers

    def _observe(self, section: Section) -> Answer:
        try:
            with self._batch.joined():
                trace = parse_hook(self._overrides(section) | {"watch_files": True}, self._folder, ())()
        except DryrigError as error:
            return Answer(section, {}, shorten(str(error), 300))
        snapshot = snapshot_of(trace)
        if trace.truncated:
            # What a process in the background does depends on how far it got.
            snapshot |= dict.fromkeys(("files", "programs"), ANY) | ({"hosts": ANY} if "hosts" in snapshot else {})
        return Answer(section, snapshot, shorten(_problem(trace, section), 300))


def _problem(trace: Trace, section: Section) -> str:
    """Return why a run shows a fault of the hook or of this machine, and not a behaviour."""
    faked = section.get("fake_programs") or ()
    for firing in trace.of_type(HookFiring):
        if firing.effect.crash:
            return f"it crashes: {firing.effect.crash}"
        lines = (line for line in (firing.stderr or "").split("\n") if not any(name in line for name in faked))
        if missing := next(filter(_MISSING.search, lines), None):
            return f"it lacks something on this machine: {missing}"
    if "package-missing" in trace.truncated:
        return "it lacks a package on this machine"
    return next(iter((*trace.unplayed, *trace.unanswered_calls)), trace.unobserved.get("files", ""))


def _elsewhen(section: Section) -> Section:
    """Return a section for the same input on another day and hour, in a project that has a further file."""
    hours = -14 if time.gmtime().tm_hour >= 11 else 12
    zone = f"Etc/GMT{hours:+}" if os.path.isdir("/usr/share/zoneinfo/Etc") else f"GMT{hours:+}"
    env, files = {"TZ": zone, **section.get("env", {})}, {_FURTHER_FILE: "", **section.get("files", {})}
    return section | {"env": env, "files": files}


def _with_input(pin: dict[str, Any], text: str) -> dict[str, Any]:
    if len(text := text.strip()) < 2:
        return pin
    pattern = re.compile(rf"(?<![\w{{-]){re.escape(text)}(?![\w}}-])")
    changed = {
        key: map_texts(lambda value: pattern.sub(INPUT, value), pin[key]) for key in pin.keys() - _FIXED_KEYS[:-1]
    }
    return pin | changed


def _groups(pins: dict[int, dict[str, Any]], texts: Sequence[str]) -> list[tuple[dict[str, Any], list[int]]]:
    """Return each distinct pin with the inputs that have it. Answers that only repeat their input are the same."""
    choices = {index: [json.dumps(pin), json.dumps(_with_input(pin, texts[index]))] for index, pin in pins.items()}
    inputs: dict[str, set[str]] = defaultdict(set)
    for index, forms in choices.items():
        for form in forms:
            inputs[form].add(texts[index])
    # A text may also have an input's words by itself, as a rule that quotes its own example does.
    shared = {form: json.loads(form) for form, own in inputs.items() if INPUT in form and len(own) > 1}
    groups: dict[str, list[int]] = defaultdict(list)
    for index, forms in choices.items():
        fitting = (form for form, pin in shared.items() if with_input_filled(pin, texts[index]) == pins[index])
        groups[max((*forms, *fitting), key=lambda form: len(inputs[form]))].append(index)
    return [(json.loads(form), indexes) for form, indexes in groups.items()]


def _finished(pin: dict[str, Any]) -> dict[str, Any]:
    if isinstance(files := pin.get("files"), dict):
        pin["files"] = {path: ANY if len(text or "") > _MAX_FILE_TEXT else text for path, text in files.items()}
    return {key: value for key, value in pin.items() if (key, value) != ("log", ANY)}
