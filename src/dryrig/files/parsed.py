"""`Document`, which is what every parser returns, and the limits that its data must meet."""

from __future__ import annotations

import contextlib
import functools
import sys
import unicodedata
from collections.abc import Callable, Iterator
from typing import Any

import msgspec

from dryrig.core.errors import InvalidInput, Place
from dryrig.core.text import SURROGATE

MAX_BYTES = 32 * 2**20
# Parsing YAML takes far more time and memory than parsing JSON.
MAX_YAML_CHARACTERS = 8 * 2**20
MAX_DEPTH = 100
MAX_VALUES = 2_000_000

TOO_DEEP = f"nested deeper than the limit of {MAX_DEPTH} levels"
TOO_MANY_VALUES = f"holds more than the limit of {MAX_VALUES:,} values"
BACKSLASH_HINT = "; put a regular expression or a Windows path in 'single quotes'"
_PASTING_HINTS = {
    ("```",): "; remove the Markdown fence (```) around the content",
    ("<<<<<<<",): "; the file holds a merge conflict",
    ("\u201c", "\u201d", "\u201e", "\u2018", "\u2019"): "; replace the typographic quotes with plain ones",
}

KeyPath = tuple[str | int, ...]


class Document(msgspec.Struct, frozen=True, dict=True):
    """Parsed data and its file. Line numbers are computed only when an error needs one, so valid files load fast."""

    file: str
    data: Any
    find_lines: Callable[[], dict[KeyPath, int]]

    @functools.cached_property
    def _lines(self) -> dict[KeyPath, int]:
        return self.find_lines()

    def place(self, path: KeyPath = ()) -> Place:
        """Return the file and line of the value at `path`, or else of the closest value that contains it."""
        while path and path not in self._lines:
            path = path[:-1]
        return Place(self.file, self._lines.get(path))

    @contextlib.contextmanager
    def blame(self, path: KeyPath = ()) -> Iterator[None]:
        """Add a file and line to an InvalidInput that is raised while the block reads the value at `path`."""
        try:
            yield
        except InvalidInput as error:
            if error.place:
                raise
            raise InvalidInput(error.cause, self.place(path + error.path)) from None


def check_size(data: Any, place: Place | None) -> None:
    """Raise InvalidInput if data is too deep or too large. A value that is referenced many times counts each time."""
    level, values = [data], 0
    for _ in range(MAX_DEPTH + 1):
        below: list[Any] = []
        for value in level:
            if isinstance(value, dict | list | tuple):
                values += len(value)
                if values > MAX_VALUES:
                    raise InvalidInput(TOO_MANY_VALUES, place)
                below.extend(value.values() if isinstance(value, dict) else value)
        if not below:
            return
        level = below
    raise InvalidInput(TOO_DEEP, place)


def check_scalars(document: Document) -> None:
    """Raise InvalidInput for a string or number that could not be sent or saved as JSON."""

    def walk(value: Any, path: KeyPath) -> None:
        if isinstance(value, dict | list):
            for key, item in value.items() if isinstance(value, dict) else enumerate(value):
                walk(key, (*path, key))
                walk(item, (*path, key))
        elif isinstance(value, str) and (half := SURROGATE.search(value)):
            cause = f"\\u{ord(half[0]):x} is a lone surrogate: half of a character, as when an emoji is cut in two"
            raise InvalidInput(cause, document.place(path))
        elif isinstance(value, int | float) and not abs(value) <= sys.float_info.max:
            raise InvalidInput("the number is too large, or is not a number", document.place(path))

    walk(document.data, ())


def pasting_hint(rest: str) -> str:
    """Return the end of a syntax error's message if `rest` starts with what a chat, a merge or an editor left."""
    return next((hint for starts, hint in _PASTING_HINTS.items() if rest.startswith(starts)), "")


def syntax_hint(rest: str) -> str:
    """Return the end of the message for an error at the start of `rest`, which may be invisible or a look-alike."""
    name = "" if rest[0].isascii() else unicodedata.name(rest[0], "").lower()
    return f"; found {rest[0]!r}" + (f" ({name})" if name else "") + pasting_hint(rest)
