"""`Script`, one parsed file of a hook, and `Language`, which parses and instruments such files."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Literal, NamedTuple, Protocol


class Constant(NamedTuple):
    """A string or pattern in the code, with its escapes resolved. Comments, docstrings and imports have none."""

    line: int
    text: str  # A regular expression is in Python's syntax.
    kind: Literal["text", "regex", "glob"] = "text"
    is_tested: bool = False  # It is an operand of a comparison, or a member of a collection.


class Outline(NamedTuple):
    """The lines of a script that a run can be measured against."""

    statements: frozenset[int]  # The lines for which a run can record `Reached`.
    # The first line of each block of statements that runs on a condition, with the lines of that condition.
    conditions: Mapping[int, range]


class Token(NamedTuple):
    """A node of a syntax tree, without its layout. A `header` starts a definition or a branch that no run records."""

    depth: int
    line: int
    text: str
    role: Literal["syntax", "header", "string", "number"] = "syntax"


class Script(NamedTuple):
    """One file of a hook's own code, or its command line, for which `path` is ""."""

    path: str  # Relative to the plugin or project.
    text: str
    language: Language
    constants: tuple[Constant, ...]
    references: tuple[str, ...]  # Paths that it may import, source or start, relative to its folder or to the root.
    exits: Mapping[int, int]  # The lines that exit with a constant status, or return one from the main function.
    outline: Callable[[], Outline]  # It may take as long as instrumenting the file, and only runs need it.

    @property
    def statements(self) -> frozenset[int]:
        return self.outline().statements

    @property
    def conditions(self) -> Mapping[int, range]:
        return self.outline().conditions


class Tracing(NamedTuple):
    """The paths that an instrumented hook sees."""

    root: str  # The plugin or project.
    tools: str  # A read-only folder with the `tools` of every language.
    log: str  # The file to which steps are appended.


class Language(Protocol):
    """The parser and the instrument of one language."""

    name: str

    def claims(self, path: str, first_line: str) -> bool:
        """Return whether a file is in this language."""

    def parse(self, path: str, text: str) -> Script:
        """Parse a file. One with syntax errors gives what can be made out."""

    def tokens(self, script: Script) -> Iterator[Token]:
        """Yield the nodes of a script, each before those inside it. Comments and docstrings have none."""

    def rewrite(self, script: Script) -> str | None:
        """Return an instrumented copy with the same line numbers, or None if the file is traced as it is."""

    def tools(self) -> Mapping[str, str]:
        """Return the files that the instrument needs, by relative path. Those in bin/ go first on PATH."""

    def environment(self, tracing: Tracing, env: Mapping[str, str]) -> Iterable[tuple[str, str]]:
        """Yield the variables that switch the instrument on, given those that the hook would have."""
