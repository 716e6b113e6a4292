"""What the instruments record in one run of a hook: lines, comparisons, and what the hook asked for."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, TypeVar

import msgspec

# An instrument cuts each text to this length, and records a line's comparisons at most this often in a process.
MAX_TEXT, MAX_REPEATS = 2_000, 200


class Line(NamedTuple):
    """A line of a hook's own code. `file` is relative to the plugin or project, and is "" for the command line."""

    file: str
    number: int


class _Step(msgspec.Struct, frozen=True, kw_only=True, tag=str.lower):
    at: Line  # The innermost line of the hook's own code. In an inline program, the line that starts it.


class Reached(_Step, frozen=True):
    """A statement ran, for the first time in its process."""


class Ended(_Step, frozen=True):
    """A process of the hook ended. `at` is the last statement that decided anything, such as an early `return`."""


class Compared(_Step, frozen=True):
    """A value was tested against a pattern.

    Of two values that are tested for equality, the pattern is the one that is more evidently a constant. A test against
    a collection, or a `case`, gives one step for each member. `truthy` tests whether a value is set, and has no
    pattern. Numbers and booleans are written as in JSON, null as "", and the length of a value as a number.
    """

    operator: Literal["equals", "contains", "prefix", "suffix", "glob", "regex", "less", "greater", "truthy"]
    subject: str
    pattern: str = ""  # A regular expression is in Python's syntax, with its flags in front, as in (?i).
    matched: bool | None = None  # None if the instrument cannot tell.


class FieldRead(_Step, frozen=True):
    """A key of a parsed JSON document was asked for."""

    path: tuple[str, ...]  # From the document's top. "0" is any item of a list.
    found: bool
    document: str = ""  # "" for the event, and otherwise the start of the text that was parsed.
    holder: Literal["object", "list", "string", "other"] = "object"  # What the key was looked for in.


class VariableRead(_Step, frozen=True):
    """An environment variable was asked for. A shell variable counts if the script has not set it."""

    name: str
    found: bool


class FileUsed(_Step, frozen=True):
    """A path was tested, read, written or listed. `path` is absolute, and is a glob if a glob was expanded."""

    path: str
    found: bool  # Whether it existed beforehand.
    use: Literal["test", "read", "write", "list"]
    kind: Literal["file", "folder", "any"] = "any"


class ModuleLoaded(_Step, frozen=True):
    """Code was imported, sourced or started. `name` is an absolute path, or the name of a package."""

    name: str
    found: bool


class ProgramUsed(_Step, frozen=True):
    """A program was started, or with `is_lookup` only looked for. The result is there if the instrument saw it."""

    argv: tuple[str, ...]
    found: bool
    is_lookup: bool = False
    exit_code: int | None = None
    stdout: str | None = None
    stderr: str | None = None  # Also if the hook discards it.


class Raised(_Step, frozen=True):
    """An exception passed through the hook's own code, whether or not it was caught."""

    name: str
    message: str


class Exited(_Step, frozen=True):
    """The code asked for an exit status, which the hook as a whole may not end with."""

    status: int


class Printed(_Step, frozen=True):
    """The code wrote to its own stdout or stderr, which the CLI may not get."""

    text: str
    stream: Literal["stdout", "stderr"] = "stdout"


class InputRead(_Step, frozen=True):
    """The code read its standard input."""

    empty: bool


Step = (
    Reached
    | Ended
    | Compared
    | FieldRead
    | VariableRead
    | FileUsed
    | ModuleLoaded
    | ProgramUsed
    | Raised
    | Exited
    | Printed
    | InputRead
)
_S = TypeVar("_S", bound=_Step)


class Observation:
    """The steps of one run, from all its processes, in the order in which they happened."""

    def __init__(self, steps: Sequence[Step] = ()) -> None:
        self.steps = steps

    def of(self, kind: type[_S]) -> list[_S]:
        return self._by_kind.get(kind, [])

    @functools.cached_property
    def _by_kind(self) -> dict[type, list[Any]]:
        steps: dict[type, list[Any]] = {}
        for step in self.steps:
            steps.setdefault(type(step), []).append(step)
        return steps

    @functools.cached_property
    def lines(self) -> frozenset[Line]:
        return frozenset(step.at for step in self.of(Reached))
