"""`Sites`, the places in a piece of code that an operator can change. Offsets count characters."""

from __future__ import annotations

import abc
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal, NamedTuple

from dryrig.audit.fixes.replacements import Span
from dryrig.explore.languages.shell.words import UNKNOWN

# A `tested` string is compared with a value, or is a key. In a `basic` regex, alternatives are separated by `\|`.
Role = Literal["text", "tested", "regex", "basic"]

WRAPPER = "hookSpecificOutput"
STATUS_NAME = re.compile(r"(?i)exit|^(rc|ret|result|status|code)$|return_?code|block")
_PATTERN_NAME = re.compile(r"(?i)pattern|regex|(^|_)(re|rx)(_|$)")
_PATTERN_SYNTAX = re.compile(r"\((\?:)?[^\s()|]+\|[^()]*\)|\\[sSbwd.]|\.\*|\[\[:")


class Site(NamedTuple):
    """The code from `start` to `end`, and the edits that break it."""

    start: int
    end: int
    spans: tuple[Span, ...]

    @classmethod
    def replacing(cls, start: int, end: int, text: str) -> Site:
        return cls(start, end, (Span(start, end, text),))

    @classmethod
    def wrapping(cls, start: int, end: int, before: str, after: str) -> Site:
        return cls(start, end, (Span(start, start, before), Span(end, end, after)))


class String(NamedTuple):
    """A string in the code. `places` has the start and end at which each character of its value is written."""

    value: str
    places: Sequence[tuple[int, int]]
    role: Role = "text"

    @classmethod
    def of(cls, characters: Iterable[tuple[str, int, int]], role: Role = "text") -> String:
        listed = list(characters)
        return cls("".join(item[0] for item in listed), [item[1:] for item in listed], role)

    def in_code(self, spans: Iterable[Span]) -> tuple[Span, ...]:
        """Return edits of the value as edits of the code. Their texts must need no escapes, and all quotes stay."""
        moved = []
        for start, end, text in spans:
            if start == end:
                at = self.places[start][0] if start < len(self.places) else self.places[-1][1]
                moved.append(Span(at, at, text))
            moved += [Span(*self.places[index], text if index == start else "") for index in range(start, end)]
        return tuple(moved)


class Sites(abc.ABC):
    """The sites of one file, command line or inline program. A subclass fills the lists for its language."""

    def __init__(self, text: str, path: str = "") -> None:
        self.text, self.path = text, path
        self.conditions: list[Site] = []
        self.blocking_statuses: list[Site] = []
        self.members: list[Site] = []  # Of a list of patterns, or of a `case`.
        self.wrappers: list[Site] = []  # The uses of WRAPPER as a key in the language itself.
        self.strings: list[String] = []
        self.programs: list[tuple[str, String]] = []  # The inline programs, each after the name of its language.
        self.read()

    @abc.abstractmethod
    def read(self) -> None: ...

    @abc.abstractmethod
    def is_valid(self, text: str) -> bool:
        """Return whether a version of this code has no syntax error."""

    def part_around(self, start: int, end: int) -> tuple[int, int]:
        """Return a part of the code that holds a range, and whose syntax can be checked by itself."""
        return 0, len(self.text)


def characters(text: str, start: int, end: int, unit: re.Pattern[str]) -> Iterator[tuple[str, int, int]]:
    """Yield each character of a string's text with its place. `unit` matches one, and any group is what it means."""
    for found in unit.finditer(text, start, end):
        yield found[found.lastindex or 0] if found.lastindex or len(found[0]) == 1 else UNKNOWN, *found.span()


def as_ascii(text: str) -> str:
    """Return the text with one byte for each character, since the parsers count bytes."""
    return re.sub(r"[^\x00-\x7f]", "_", re.sub("^\ufeff", "\f", text))


def looks_like_a_pattern(value: str, name: str = "") -> bool:
    """Return whether a string is a regex, if the code passes it on before it is used. `name` is its variable."""
    return bool(_PATTERN_NAME.search(name) or ("\n" not in value and _PATTERN_SYNTAX.search(value)))
