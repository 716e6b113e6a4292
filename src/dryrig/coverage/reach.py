"""`Reach`, what some runs reached, and `Item`, one thing that a plugin or project declares."""

from __future__ import annotations

from collections.abc import Iterable

import msgspec


class Item(msgspec.Struct, frozen=True):
    """A component, one alternative of a matcher, or a permission rule."""

    kind: str
    name: str
    file: str  # The real path of the file that declares it.
    line: int = 0  # 0 if it is the whole file.
    text: str = ""  # A hook's command, the alternative or the rule.


class Reach(msgspec.Struct):
    """What some runs reached. All paths are real ones."""

    # Each plugin or project that took part, with the CLI that it was loaded for.
    roots: set[tuple[str, str]] = set()
    items: set[Item] = set()
    # The scripts that the tests' own command lines lead to.
    named: set[str] = set()
    # The statements that ran.
    lines: dict[str, set[int]] = {}
    # Scripts that may have run although `lines` does not show it, each with the reason.
    unmeasured: dict[str, str] = {}
    # Why it is not known at all what some run reached.
    errors: set[str] = set()

    def add(self, other: Reach) -> None:
        self.roots |= other.roots
        self.named |= other.named
        self.errors |= other.errors
        self.items |= other.items
        self.unmeasured |= other.unmeasured
        for path, numbers in other.lines.items():
            self.lines.setdefault(path, set()).update(numbers)


def union(reaches: Iterable[Reach]) -> Reach:
    total = Reach()
    for reach in reaches:
        total.add(reach)
    return total
