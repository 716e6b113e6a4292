"""Replacing text in a file, also inside the quoted strings of JSON, TOML and front matter, and nothing around it."""

from __future__ import annotations

import contextlib
import json
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

from dryrig.core.edits import Replace

_DOUBLE_QUOTED = r'"(?:[^"\\\n]|\\.)*+"'
_FRONT_MATTER = re.compile(r"\A\ufeff?---\s*\n(.*?)^---", re.DOTALL | re.MULTILINE)
_YAML_VALUE = re.compile(
    rf"""^[ \t]*+(?:(?:- +)*+[\w-]++: +|(?:- +)+)({_DOUBLE_QUOTED}|'(?:[^'\n]|'')*+'|[^\s\[{{|>#"'].*?)(?= #|\r?$)"""
    rf"""|(?<=[\[,{{]) *({_DOUBLE_QUOTED}|'(?:[^'\n]|'')*+')""",
    re.MULTILINE,
)
_NOT_PLAIN = re.compile(r"""^["'\[{*&!|>%@`#]|: | #|\n""")
# One character of a quoted string, as it is written, by the string's quote.
_CHARACTER = {
    '"': re.compile(r"\\u[dD][89abAB]\w\w\\u\w{4}|\\u[0-9a-fA-F]{4}|\\.|.", re.DOTALL),
    "'": re.compile(r"''|.", re.DOTALL),
}


class Span(NamedTuple):
    """The characters from `start` to `end` of a file become `text`."""

    start: int
    end: int
    text: str


class _Match(NamedTuple):
    offset: int
    is_whole_string: bool
    span: Span


def spans_for(edit: Replace, text: str) -> list[Span]:
    """Return what a replacement changes in a file's text. It is empty if the old text is not there."""
    start = sum(len(line) + 1 for line in text.split("\n")[: (edit.line or 1) - 1])
    end = _last_offset(edit, text, start)
    matches = [match for match in _matches(edit, text) if start <= match.offset <= end]
    if not edit.old or not matches:
        return []
    line_end = (text + "\n").index("\n", min(match.offset for match in matches))
    on_line = [match for match in matches if match.offset <= line_end]
    # In minified JSON, the matcher "bash" shares its line with commands that start with that word.
    return [match.span for match in [match for match in on_line if match.is_whole_string] or on_line]


def _last_offset(edit: Replace, text: str, start: int) -> int:
    """Return where the search ends. Only in data may a value be below the line that a finding points to."""
    if edit.line is None or edit.file.endswith((".json", ".toml")):
        return len(text)
    header = _FRONT_MATTER.match(text)
    return header.end() if header and start < header.end() else (text + "\n").find("\n", start)


def _matches(edit: Replace, text: str) -> Iterator[_Match]:
    strings = list(_strings(edit.file, text))
    for start, end in strings:
        yield from _matches_in_string(edit, text[start:end], start)
    new = edit.new.replace("\n", "\r\n") if "\r\n" in text else edit.new
    for found in _pattern(edit.old).finditer(text):
        if not any(
            start <= found.start() and found.end() <= end and found.span() != (start, end) for start, end in strings
        ):
            is_plain_value = found.span() in strings and found[0][0] not in _CHARACTER
            if not is_plain_value:
                yield _Match(found.start(), False, Span(*found.span(), new))


def _pattern(old: str) -> re.Pattern[str]:
    before = r"(?<![\w-])" if re.match(r"\w", old) else ""
    after = r"(?!\d)" if old[-1:].isdigit() else r"(?![\w-])" if re.search(r"\w\Z", old) else ""
    return re.compile(before + re.escape(old).replace("\\\n", r"\r?\n") + after)


def _strings(file: str, text: str) -> Iterator[tuple[int, int]]:
    """Yield the start and end of each string of a data file, with its quotes if it has any."""
    if file.endswith((".json", ".toml")):
        literal = r"|'[^'\n]*+'" if file.endswith(".toml") else ""
        yield from (found.span() for found in re.finditer(_DOUBLE_QUOTED + literal, text))
    elif file.lower().endswith(".md") and (header := _FRONT_MATTER.match(text)):
        yield from (found.span(found.lastindex or 0) for found in _YAML_VALUE.finditer(text, *header.span(1)))


def _matches_in_string(edit: Replace, written: str, offset: int) -> Iterator[_Match]:
    pattern, quote = _pattern(edit.old), written[0]
    if quote not in _CHARACTER:
        if pattern.search(written):
            value = pattern.sub(lambda _: edit.new, written)
            if _NOT_PLAIN.search(value) and not _NOT_PLAIN.search(written):
                value = json.dumps(value, ensure_ascii=False)
            yield _Match(offset, written == edit.old, Span(offset, offset + len(written), value))
        return
    if "\\" not in written and "''" not in written and edit.old not in written:
        return
    units = list(_CHARACTER[quote].finditer(written, 1, len(written) - 1))
    value = "".join(_decoded(unit[0]) for unit in units)
    for found in pattern.finditer(value):
        # Only what differs is written anew, so the rest keeps its escapes.
        head, tail = _shared_ends(found[0], edit.new)
        starts = [*(unit.start() for unit in units), len(written) - 1]
        new = edit.new[head : len(edit.new) - tail]
        new = json.dumps(new, ensure_ascii=False)[1:-1] if quote == '"' else new.replace("'", "''")
        span = Span(offset + starts[found.start() + head], offset + starts[found.end() - tail], new)
        yield _Match(offset, value == edit.old, span)


def _decoded(unit: str) -> str:
    try:
        return json.loads(f'"{unit}"')[0] if unit[0] == "\\" and len(unit) > 1 else unit[0]
    except ValueError:
        return "\ufffd"  # An escape that only YAML or TOML has.


def _shared_ends(old: str, new: str) -> tuple[int, int]:
    limit = min(len(old), len(new))
    head = next((index for index in range(limit) if old[index] != new[index]), limit)
    return head, next((index for index in range(limit - head) if old[-1 - index] != new[-1 - index]), limit - head)


def repeated_keys(file: str, text: str) -> int:
    """Return how many keys of JSON or front matter repeat another, whose value a CLI would then lose."""
    repeats = 0

    def count(pairs: list[tuple[str, Any]]) -> None:
        nonlocal repeats
        repeats += len(pairs) - len(dict(pairs))

    if header := _FRONT_MATTER.match(text):
        keys = Counter(re.findall(r"(?m)^([\w-]+):", header[1]))
        return keys.total() - len(keys)
    if file.endswith(".json"):
        with contextlib.suppress(ValueError, RecursionError):
            json.loads(text.removeprefix("\ufeff"), object_pairs_hook=count)
    return repeats
