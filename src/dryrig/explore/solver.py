"""Values that turn a comparison round: it finds the slot that the tested text came from, and what to put there."""

from __future__ import annotations

import contextlib
import fnmatch
import functools
import json
import posixpath
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import regex

from dryrig.explore.examples import glob_example, regex_examples
from dryrig.explore.observation import MAX_TEXT, Compared
from dryrig.explore.scenario import FILE_FIELDS
from dryrig.explore.slots import SAMPLE, Slot

# A subject like these could have come from anywhere.
WEAK_SUBJECTS = ("", "null", "false", "true", "0", "1")
_MAX_PADDING = 200_000
_OTHER_TEXT = "something else"
# A hook that searches the raw event has the field's name in front of the value.
_JSON_KEY = re.compile(r'^.*?"\w+"\s*:\s*"(?=[^"])|(?<=[^"\\])"[,}]?$')

_TEXT_TESTS: dict[str, Callable[[str, str], bool]] = {
    "equals": str.__eq__,
    "contains": str.__contains__,
    "prefix": str.startswith,
    "suffix": str.endswith,
    "glob": fnmatch.fnmatchcase,
}

View = Callable[[str], str]


class Source(NamedTuple):
    """Where a subject came from. `view` gives the subject for another text of the slot, unless it is just a `part`."""

    slot: Slot
    view: View | None
    part: str = ""


def sources_of(subject: str, slots: Sequence[Slot], project: str) -> list[Source]:
    """Return the slots that `subject` is a view of, or else those that it contains, or else those that it is in."""
    wanted = subject.strip()
    exact, inside, around = [], [], []
    for slot in slots:
        text = slot.text[:MAX_TEXT].strip()
        if view := next((view for view in _views(slot, project) if view(text).strip() == wanted), None):
            exact.append(Source(slot, view))
        elif text in WEAK_SUBJECTS or wanted in WEAK_SUBJECTS:
            continue
        elif found := _find(text, subject) or _find(json.dumps(text)[1:-1], subject):
            # A hook that searches the whole event is after its texts, and not its model or mode.
            if slot.address[0] == "event" and len(slot.address) == 2 and " " not in text and slot is not slots[0]:
                continue
            head, tail = subject[: found.start()], subject[found.end() :]
            inside.append(Source(slot, lambda new, head=head, tail=tail: head + new + tail))  # type: ignore[misc]
        elif found := _find(wanted, text):
            around.append(Source(slot, None, found[0]))
    return exact or inside or around


def _find(part: str, whole: str) -> re.Match[str] | None:
    if part.lower() not in whole.lower():
        return None
    return (
        re.search(rf"(?i)(?<![^\W_]){re.escape(part)}(?![^\W_])", whole)
        if part[0].isalnum()
        else (re.search(f"(?i){re.escape(part)}", whole))
    )


def _views(slot: Slot, project: str) -> Iterator[View]:
    yield from (str, str.lower, str.upper)
    if slot.kind == "path":
        for view in (
            lambda path: path.removeprefix(f"{project}/"),
            posixpath.basename,
            posixpath.dirname,
            lambda path: posixpath.splitext(path)[1] or path,
            lambda path: path.rpartition(".")[2],
            lambda path: posixpath.splitext(posixpath.basename(path))[0],
        ):
            yield from (view, lambda path, view=view: view(path).lower())


def holds(test: Compared, subject: str) -> bool:
    """Return the result that a comparison would have for another subject."""
    return _holds(test.operator, test.pattern, subject)


@functools.lru_cache(maxsize=2**14)
def _holds(operator: str, pattern: str, subject: str) -> bool:
    if operator == "regex":
        with contextlib.suppress(TimeoutError):
            return bool((compiled := _compiled(pattern)) and compiled.search(subject, timeout=0.05))
        return False
    if operator in ("less", "greater"):
        left, right = _number(subject), _number(pattern)
        return left is not None and right is not None and (left < right if operator == "less" else left > right)
    if operator == "truthy":
        return subject not in ("", "null", "false", "0")
    return bool(_TEXT_TESTS[operator](subject, pattern))


@functools.lru_cache(maxsize=2**11)
def _compiled(pattern: str) -> regex.Pattern[str] | None:
    try:
        return regex.compile(pattern)
    except (regex.error, RecursionError):
        return None


def has_matched(test: Compared) -> bool:
    return holds(test, test.subject) if test.matched is None else test.matched


def examples_of(test: Compared) -> list[str]:
    """Return texts that satisfy a comparison's pattern."""
    if test.operator == "regex":
        return regex_examples(test.pattern)
    if test.operator in ("less", "greater"):
        limit = _number(test.pattern)
        return [] if limit is None else [str(int(limit) + (1 if test.operator == "greater" else -1))]
    if test.operator == "glob":
        return [glob_example(test.pattern)]
    return ["true" if test.operator == "truthy" else test.pattern]


def solutions(test: Compared, source: Source, kept: Sequence[Compared], project: str) -> list[list[Any]]:
    """Return values for the slot that give `test` its other result: one list for each example, the best value first.

    `kept` are earlier comparisons of the same slot. The best value leaves most of their results as they were.
    """
    slot, view = source.slot, source.view
    if has_matched(test):
        return [_failing_values(test, source)]
    if test.operator == "truthy" and slot.is_absent and slot.address[0] in FILE_FIELDS and len(slot.address) > 2:
        # A later test of `true` could not be traced back to this key.
        return [[f"{SAMPLE}-{str(slot.address[-1]).lower()}", True]]
    if test.operator == "truthy" or not isinstance(slot.value, str) or test.operator in ("less", "greater"):
        return [[typed(example, like=slot)] for example in examples_of(test)]
    by_subject = {subject: sources_of(subject, [slot], project) for subject in {other.subject for other in kept}}
    views = [(other, found[0].view) for other in kept if (found := by_subject[other.subject])]

    def changes(text: str) -> int:
        return sum(holds(other, seen(text)) != has_matched(other) for other, seen in views if seen)

    groups = []
    for example in examples_of(test):
        if '":' in example and '":' not in slot.text:
            example = _JSON_KEY.sub("", example)
        if view:
            placed = list(_placements(slot, example, project))
            values = [text for text in placed if holds(test, view(text))]
        else:
            values = list(_within_part(slot, source.part, example, test))
        ranked = sorted(dict.fromkeys(values), key=changes)
        groups.append([typed(value, like=slot) for value in ranked if value != slot.text][:2])
    return list(filter(None, groups))


def _placements(slot: Slot, example: str, project: str) -> Iterator[str]:
    """Yield texts for a slot that hold an example, the simplest first."""
    old = slot.text
    if slot.kind == "path":
        if "\n" in example or len(example) > 200 or not example.strip("./"):
            return
        folder, name = posixpath.split(old)
        stem, extension = posixpath.splitext(name)
        bare, base = example.strip("/ "), f"{project}/" if old.startswith("/") else ""
        here = f"{folder}/" if folder else ""
        is_extension = re.fullmatch(r"\.?\w{1,5}", bare) and bare != ".env"
        paths = [f"{here}{stem}.{bare.lstrip('.')}"] if is_extension else []
        if not example.endswith("/"):
            paths += [here + bare, base + bare]
        paths += [f"{base}{bare}/{name}", f"{here}{bare}/{name}", f"{here}{stem}{bare}", f"{here}{bare}{name}"]
        paths += [f"{here}{stem}{bare}{extension}", f"{base}src/{bare}", f"{base}src/{bare}/{name}"]
        if example.startswith("/"):
            paths += [f"/{bare}/{name}", example]
        yield from (path for path in paths if not path.endswith("/"))
    elif slot.kind == "name" or slot.is_absent:
        yield from (example, f"{example}x")
    elif slot.kind == "lines":
        yield from (f"{example}\n", f"{old.rstrip()}\n{example}\n", f"{example}\n{old}", example)
    else:
        words = example.strip()
        yield from (words, f"{old} {words}", f"{words} {old}", f"{words} notes.txt", example, f"{old}\n{example}")
        yield from (f"{example}x", f"{old} {example}x", f"{old}{example}")


def _within_part(slot: Slot, part: str, example: str, test: Compared) -> Iterator[str]:
    """Yield texts in which the word or line that was tested is replaced, or has a neighbour."""
    old = slot.text
    grown = {"prefix": example + part, "suffix": part + example}.get(test.operator, example)
    start = old.rfind(part) if slot.kind == "path" else old.find(part)
    for new in dict.fromkeys((grown, example)):
        yield old[:start] + new + old[start + len(part) :]
        if slot.kind != "path":
            yield f"{old.rstrip()}\n{new}\n" if slot.kind == "lines" else f"{old} {new}"


def _failing_values(test: Compared, source: Source) -> list[Any]:
    slot = source.slot
    if test.operator in ("less", "greater"):
        return [typed(test.pattern, like=slot)]
    if isinstance(slot.value, bool | int):
        return [type(slot.value)(not slot.value)]
    if source.view is None and isinstance(slot.value, str):
        other = "" if test.operator == "truthy" else _OTHER_TEXT.replace(" ", "-")
        return [] if holds(test, other) or slot.kind != "lines" else [slot.text.replace(source.part, other, 1)]
    if test.operator == "truthy" or source.view is None:
        return []
    other = posixpath.join(posixpath.dirname(slot.text), "main.py") if slot.kind == "path" else _OTHER_TEXT
    other = other.replace(" ", "-") if slot.kind == "name" else other
    return [] if holds(test, source.view(other)) else [other]


def resized(test: Compared, slots: Sequence[Slot]) -> Iterator[tuple[Slot, str]]:
    """If a number is the size of a slot, in characters, lines or words, yield a text that is long enough."""
    size, limit = _number(test.subject), _number(test.pattern)
    if not size or limit is None or not size <= limit < _MAX_PADDING:
        return
    for slot in slots:
        if isinstance(slot.value, str) and slot.kind in ("line", "lines") and (text := slot.value):
            if size in (len(text.splitlines()), text.count("\n") + 1) and limit < _MAX_PADDING / len(text):
                yield slot, f"{text.rstrip()}\n" * (int(limit) + 1)
            elif size in (len(text), len(text.strip()), len(text.split())):
                yield slot, ((text if text.endswith("\n") else f"{text} ") * (int(limit // size) + 1)).strip(" ")


def typed(text: str, *, like: Slot) -> Any:
    """Return a text as the JSON value that it spells, where a slot can hold one."""
    holds_json = (
        like.kind == "line" and like.address[0] != "env" and (like.is_absent or not isinstance(like.value, str))
    )
    if holds_json and (text in ("true", "false") or re.fullmatch(r"-?\d{1,15}", text)):
        return json.loads(text) if text in ("true", "false") else int(text)
    return text


def _number(text: str) -> float | None:
    return float(text) if re.fullmatch(r"\s*-?\d{1,15}(?:\.\d+)?\s*", text) else None
