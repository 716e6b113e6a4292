"""What the rewriter knows about each place that it instruments, and the decoder needs to read its records."""

from __future__ import annotations

from typing import Literal, NamedTuple

from dryrig.explore.languages.shell.words import Piece
from dryrig.explore.observation import Line


class Probe(NamedTuple):
    """A value that is recorded when a statement starts. `word` is the argument of `_dr_note` that gives it."""

    kind: Literal["variable", "read", "write", "list", "source", "number", "program", "argument"]
    name: str
    word: str


class Note(NamedTuple):
    """The start of a statement."""

    at: Line
    probes: list[Probe]
    arithmetic: str = ""  # The expression of `(( ))`, whose operands are the probes of the kind "number".
    returned: int | None = None  # The status of a `return` that evidently is meant for the CLI.
    is_cleanup: bool = False  # It is in a function that a trap calls.


class Call(NamedTuple):
    """A simple command."""

    at: Line
    mode: str  # As `_dr_run` takes it, or "q" for `_dr_say` and "t" for `_dr_ask`, which record no end.
    literals: frozenset[str]  # The arguments that have no expansion.
    upstream: str  # The site of the `echo` or `printf` whose output it reads, or "".
    inherits_stdin: bool
    stream: Literal["stdout", "stderr"] | None  # None if its output goes to a file, a pipe or a substitution.
    document: str  # Its here-document, or the script that it gives to `sh -c`, as written.


class Leaf(NamedTuple):
    """One test in `[[ ]]`. Numbers are those of the variables that capture the operands."""

    operator: str
    left: int
    right: tuple[tuple[Piece, int], ...]
    is_reversed: bool  # The constant is on the left.
    is_negated: bool
    connective: str  # The token after it, or "" if the status of the whole says nothing about it.


class Test(NamedTuple):
    at: Line
    leaves: tuple[Leaf, ...]


class Case(NamedTuple):
    """A `case`. The values of `variables`, which its patterns use, are recorded before its subject."""

    at: Line
    patterns: tuple[tuple[Line, tuple[Piece, ...]], ...]
    variables: tuple[str, ...]


Site = Note | Call | Test | Case
