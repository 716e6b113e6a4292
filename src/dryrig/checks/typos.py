"""Telling whether one name in a fixture or a response is a typo for another."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterable

MAX_DISTANCE = 2

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[^\W_]+?(?=[A-Z_\W]|$)")
# `contact`, `contact_card` and `data-contact` are likely to mean the same thing.
_FILLERS = ("card", "cards", "tpl", "data", "tool", "functions")


@functools.lru_cache(maxsize=4096)
def words_of(name: str) -> tuple[str, ...]:
    """The words of a name in snake_case, kebab-case or camelCase, in lower case."""
    return tuple(word.lower() for word in _WORD.findall(name[:200]))


def near_miss(name: str, others: Iterable[str]) -> str | None:
    """The first of `others` that is not `name`, but is likely to be meant by it."""
    return next((other for other in others if other != name and is_same_name(name, other)), None)


@functools.lru_cache(maxsize=4096)
def is_same_name(one: str, other: str) -> bool:
    """Whether they differ at most in case, separators, a namespace, a plural or a typo."""
    whole = ["".join(words_of(name)) for name in (one, other)]
    bare = [_bare(name) for name in (one, other)]
    return one == other or _is_typo(*whole) or _is_typo(*bare)


def _bare(name: str) -> str:
    words = words_of(re.split(r"__|[.:/]", name)[-1])
    return "".join(word for word in words if word not in _FILLERS).removesuffix("s")


def _is_typo(one: str, other: str) -> bool:
    if one == other or not one or not other:
        return bool(one and other)
    # Versions differ in a digit, and opposites such as get and set, or lock and unlock, at the start.
    if re.sub(r"\D", "", one) != re.sub(r"\D", "", other):
        return False
    shorter, longer = sorted((one, other), key=len)
    if sorted(one) == sorted(other):
        return len(one) >= 3 and distance(one, other) == 1
    if one[0] != other[0]:
        return len(shorter) >= 5 and shorter == longer[1:]
    return len(longer) >= 4 and distance(one, other) <= (MAX_DISTANCE if len(shorter) >= 10 else 1)


def distance(one: str, other: str) -> int:
    """How many letters must be added, dropped, changed or swapped. Past the limit, the number is not exact."""
    if abs(len(one) - len(other)) > MAX_DISTANCE or len(set(one) ^ set(other)) > 2 * MAX_DISTANCE:
        return MAX_DISTANCE + 1
    rows = [list(range(len(other) + 1))]
    for i, letter in enumerate(one, start=1):
        row = [i]
        for j, facing in enumerate(other, start=1):
            cost = min(rows[-1][j] + 1, row[-1] + 1, rows[-1][j - 1] + (letter != facing))
            if i > 1 and j > 1 and letter == other[j - 2] and one[i - 2] == facing:
                cost = min(cost, rows[-2][j - 2] + 1)
            row.append(cost)
        rows.append(row)
    return rows[-1][-1]
