"""Pinned values, in whose texts a placeholder such as `{time}` stands for a part that varies."""

from __future__ import annotations

import difflib
import functools
import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from dryrig.core.patterns.search import TimedPattern

# As a whole value it matches any other, and also none.
ANY = "{any}"
WEEKDAY = r"(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun|Monday|Tuesday|Wednesday|Thursday|Friday|Saturday|Sunday)"
MONTH = (
    r"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec"
    r"|January|February|March|April|June|July|August|September|October|November|December)"
)
_CLOCK_PART = rf"(?:\d|{WEEKDAY}|{MONTH}|[AaPp][Mm]|UTC|GMT|[A-Z]{{1,2}}[DS]T|CET|T|Z)"
CLOCK = rf"{_CLOCK_PART}(?:[ ,:./_+-]{{0,3}}{_CLOCK_PART}){{0,60}}"
_OPEN = {
    "{time}": CLOCK,
    "{number}": r"-?\d(?:[\d.,]*\d)?",
    "{word}": r"\S+",
    "{line}": r"[^\n]*",
    ANY: r"(?s:.*)",
    # A hook may print these paths of the sandbox because they are in its source.
    "{cwd}": "/project",
    "{temp}": "/tmp",
}
_PLACEHOLDER = re.compile(f"({'|'.join(map(re.escape, _OPEN))})")
_CONTEXT_LINES = 2


def matches(pinned: Any, observed: Any) -> bool:
    """Return whether a value is the pinned one, apart from what the placeholders leave open."""
    if pinned == ANY:
        return True
    if isinstance(pinned, str) and isinstance(observed, str):
        return pinned == observed or bool(_PLACEHOLDER.search(pinned) and _pattern(pinned).fullmatch(observed))
    if isinstance(pinned, Mapping) and isinstance(observed, Mapping):
        left = dict(observed)
        for key, value in sorted(pinned.items(), key=lambda item: item[0] not in observed):
            found = next((other for other in left if matches(key, other) and matches(value, left[other])), None)
            if found is not None:
                del left[found]
            elif value != ANY:
                return False
        return not left
    if isinstance(pinned, list | tuple) and isinstance(observed, list | tuple):
        return len(pinned) == len(observed) and all(map(matches, pinned, observed))
    return bool(pinned == observed) and isinstance(pinned, bool) == isinstance(observed, bool)


@functools.lru_cache(maxsize=1024)
def _pattern(text: str) -> TimedPattern:
    pieces = _PLACEHOLDER.split(text)
    source = (f"(?:{_OPEN[piece]}|{re.escape(piece)})" if piece in _OPEN else re.escape(piece) for piece in pieces)
    return TimedPattern(re.compile("".join(source)))


def map_texts(function: Any, value: Any) -> Any:
    """Return a copy of JSON data with `function` applied to each text and each key."""
    if isinstance(value, Mapping):
        return {function(key): map_texts(function, item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [map_texts(function, item) for item in value]
    return function(value) if isinstance(value, str) else value


def with_placeholders_of(pinned: Any, observed: Any) -> Any:
    """Return `observed` with the pinned form of each value and line that still matches."""
    if matches(pinned, observed):
        return pinned
    if isinstance(pinned, Mapping) and isinstance(observed, Mapping):
        keys = {
            key: key if key in pinned else next((old for old in pinned if matches(old, key)), key) for key in observed
        }
        kept = {key: value for key, value in pinned.items() if value == ANY}
        merged = {keys[key]: with_placeholders_of(pinned.get(keys[key]), item) for key, item in observed.items()} | kept
        # In the pin's order, so that a difference shows no line as moved.
        return {key: merged[key] for key in (*pinned, *merged) if key in merged}
    if isinstance(pinned, str) and isinstance(observed, str):
        old_lines = pinned.split("\n")
        # A line that is open as a whole would match each new line.
        open_lines = [line for line in old_lines if _PLACEHOLDER.search(line) and _PLACEHOLDER.sub("", line).strip()]
        lines = (
            line if line in old_lines else next((old for old in open_lines if matches(old, line)), line)
            for line in observed.split("\n")
        )
        return "\n".join(lines)
    return observed


def difference(pinned: Any, observed: Any) -> list[str]:
    """Return the lines in which two values differ, marked with `-` and `+`, among a few that they share."""
    old, new = list(_lines(pinned)), list(_lines(with_placeholders_of(pinned, observed)))
    lines: list[str] = []
    for group in difflib.SequenceMatcher(None, old, new).get_grouped_opcodes(_CONTEXT_LINES):
        # An indented line means little without its key.
        start = group[0][1]
        if heading := next((line for line in old[start::-1] if line[:1] != " "), "") if start else "":
            lines += [f"  {heading}", "    ..."] if old[start][:1] == " " else []
        for tag, old_start, old_end, new_start, new_end in group:
            lines += (f"{' ' if tag == 'equal' else '-'} {line}" for line in old[old_start:old_end])
            lines += (f"+ {line}" for line in new[new_start:new_end] if tag != "equal")
    return lines


def _lines(value: Any, label: str = "", indent: str = "") -> Iterator[str]:
    inner = f"{indent}  " if label else indent
    if isinstance(value, Mapping) and (value or not label):
        yield from [indent + label] if label else []
        for key, item in value.items():
            yield from _lines(item, f"{key}:", inner)
    elif isinstance(value, list | tuple) and value:
        yield indent + label
        for item in value:
            yield from _lines(item, "-", inner)
    elif isinstance(value, str) and "\n" in value:
        yield indent + label
        yield from (inner + line for line in value.split("\n"))
    else:
        is_plain = isinstance(value, str) and value and value == value.strip()
        yield f"{indent}{label} {value if is_plain else json.dumps(value, ensure_ascii=False)}"
