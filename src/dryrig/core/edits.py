"""The edits of a mechanical fix, as data that a `Diagnostic` carries. `dryrig.audit.fixes` applies them.

Files are named as in the diagnostic's place. An edit is only a proposal: `audit --fix` keeps the edits of a finding,
all or none, if a rerun shows the finding gone. So attach them only where there is one evident way to fix the problem.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Literal, Self

import msgspec

from dryrig.core.errors import Place


class _Edit(msgspec.Struct, frozen=True, tag=True):
    file: str

    def at(self, place: Place) -> Self:
        """Return the edit with its file, and its line if it takes one, filled in if they are empty."""
        own = {name: value for name, value in vars(place).items() if name in self.__struct_fields__}
        return self if self.file else msgspec.structs.replace(self, **own)

    def moved(self, new_path: Callable[[str], str]) -> Self:
        """Return the same edit for files that are elsewhere."""
        paths = {name: new_path(getattr(self, name)) for name in ("file", "to") if name in self.__struct_fields__}
        return msgspec.structs.replace(self, **paths)


class Replace(_Edit, frozen=True):
    """Replace `old` wherever it is on the first line that has it, from `line` on. It does not match inside a word.

    Lines after `line` count only in JSON, TOML and front matter, where a value may be below its key.

    Write both texts as the CLI reads them. In a quoted string of JSON, TOML or front matter they are escaped to suit,
    and line endings follow the file's. To leave another use on the same line alone, include some context in both.
    """

    line: int | None
    old: str
    new: str


class RemoveKey(_Edit, frozen=True):
    """Remove a key of the object that a JSON file holds, with its value."""

    key: str


class Move(_Edit, frozen=True):
    """Move a file or folder to a path that does not exist yet."""

    to: str


class MakeExecutable(_Edit, frozen=True):
    """Set a file's execute bit."""


class Repair(_Edit, frozen=True):
    """Repair the form of a whole file.

    `encoding` saves it as UTF-8 without a byte-order mark, and `line-endings` with LF. `trailing-commas` removes them
    from JSON. `front-matter` quotes the values that are not valid YAML. `wrap-hooks` puts a JSON object under `hooks`.
    """

    what: Literal["encoding", "line-endings", "trailing-commas", "front-matter", "wrap-hooks"]


Edit = Replace | RemoveKey | Move | MakeExecutable | Repair


def replacing(old: str, new: str | None) -> tuple[Edit, ...]:
    """Return the edits for a problem whose place is not known yet, which `Rule.report` fills in. None without `new`."""
    return () if new is None else (Replace("", None, old, new),)
