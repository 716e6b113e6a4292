"""The alternatives of a regular expression, at any depth, each with the patterns that tell whether it matters."""

from __future__ import annotations

import functools
import re
from dataclasses import dataclass, field
from typing import NamedTuple

_TOKEN = re.compile(r"\\.|\[\^?\]?(?:\[:\w+:\]|\\.|[^\]\\])*\]|\((?:\?(?:<?[=!]|P?<\w+>|[a-z-]*:|>))?|.", re.DOTALL)
_FLAGS = re.compile(r"(?:\(\?[a-zA-Z]+\))*")
_POSITIVE = {"(?!": "(?=", "(?<!": "(?<="}
_MAX_PATTERN = 4_000


class Alternative(NamedTuple):
    """`alone` is the pattern with only this choice, and `without` the pattern that lacks it.

    In `alone`, a lookaround that forbids the alternative demands it instead.
    """

    alone: str
    without: str


@dataclass
class _Group:
    """The positions of a group's opening token, of each of its own `|`, and of its closing token."""

    marks: list[int]
    parent: _Group | None = None
    position: int = 0  # The branch of `parent` that it is in.
    branches: list[range] = field(default_factory=list)


@functools.lru_cache(maxsize=2048)
def alternatives(pattern: str) -> tuple[Alternative, ...]:
    """Return each alternative of a pattern in Python's syntax."""
    flags = found[0] if (found := _FLAGS.match(pattern)) else ""
    if "|" not in pattern or len(pattern) > _MAX_PATTERN:
        return ()
    tokens = ["", *_TOKEN.findall(pattern.removeprefix(flags)), ""]
    result = []
    for group in _groups(tokens):
        for position, branch in enumerate(group.branches if group.branches[1:] else ()):
            without = [*tokens[: branch.start], "(?!)", *tokens[branch.stop :]]
            result.append(Alternative(flags + _alone(tokens, group, position), flags + "".join(without)))
    return tuple(result)


def _groups(tokens: list[str]) -> list[_Group]:
    groups = [current := _Group([0])]
    for index, token in enumerate(tokens):
        if token == "|":
            current.marks.append(index)
        elif token.startswith("("):
            groups.append(current := _Group([index], current, len(current.marks) - 1))
        elif token == ")" and current.parent:
            current.marks.append(index)
            current = current.parent
    groups[0].marks.append(len(tokens) - 1)
    for group in groups:
        group.branches = [range(start + 1, end) for start, end in zip(group.marks, group.marks[1:], strict=False)]
    return groups if current is groups[0] else []


def _alone(tokens: list[str], group: _Group | None, position: int) -> str:
    kept = list(tokens)
    while group:
        start, end, branch = group.marks[0], group.marks[-1], group.branches[position]
        for index in (*range(start + 1, branch.start), *range(branch.stop, end)):
            kept[index] = ""
        kept[start] = _POSITIVE.get(kept[start], kept[start])
        if group.parent and kept[end + 1] in ("?", "*"):
            kept[end + 1] = "" if kept[end + 1] == "?" else "+"
        position, group = group.position, group.parent
    return "".join(kept)
