"""Typos: suggesting the name that a user meant, and deciding whether two names are the same but for a typo.

`nearest` is lenient, and only words a suggestion. The other functions are strict, because verdicts depend on them.
"""

from __future__ import annotations

import difflib
import functools
import os
import re
from collections.abc import Iterable

MAX_EDITS = 2
# A name of at least this length may have two edits and still be a typo.
LONG_NAME = 10

_MAX_LENGTH = 200
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[^\W_]+?(?=[A-Z_\W]|$)")
# `contact`, `contact_card` and `data-contact` probably mean the same thing.
_FILLER_WORDS = ("card", "cards", "tpl", "data", "tool", "functions")


def fold(name: str) -> str:
    """Return `name` in lower case and without `_` or `-`, so that `allowedTools` equals `allowed-tools`."""
    return name.lower().replace("_", "").replace("-", "")


def nearest(word: str, choices: Iterable[str], *, cutoff: float = 0.6) -> str | None:
    """Return the choice that `word` most resembles, or None if no choice is at least `cutoff` similar (0 to 1)."""
    by_folded = {fold(choice): choice for choice in choices}
    close = difflib.get_close_matches(fold(word)[:_MAX_LENGTH], by_folded, n=1, cutoff=cutoff)
    return by_folded[close[0]] if close else None


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """Return the end of a message that suggests the nearest choice, or an empty string if none is near."""
    guess = nearest(word, choices)
    return f"; did you mean {guess!r}?" if guess else ""


def unknown(what: str, word: object, choices: Iterable[str]) -> str:
    """Return the message for a name that is not among `choices`. It suggests the nearest one, or else lists them."""
    valid = sorted(choices)
    advice = did_you_mean(str(word), valid) or f"; valid: {', '.join(valid) or 'none'}"
    return f"unknown {what} {str(word)[:_MAX_LENGTH]!r}{advice}"


def edit_distance(first: str, second: str, limit: int = MAX_EDITS) -> int:
    """Return how many letters must be added, dropped, changed or swapped, or `limit + 1` if that is more.

    difflib cannot serve here: it does not find the shortest edit, so it misses typos beside a repeated letter.
    """
    if first == second:
        return 0
    if limit == 0 or abs(len(first) - len(second)) > limit:
        return limit + 1
    shared = len(os.path.commonprefix([first, second]))  # noqa: RUF071 (these are not paths)
    first, second = first[shared:], second[shared:]
    remainders = [(first[1:], second), (first, second[1:]), (first[1:], second[1:])]
    if first[:2] == second[:2][::-1]:
        remainders.append((first[2:], second[2:]))
    return 1 + min(edit_distance(*remainder, limit - 1) for remainder in remainders)


def is_typo(first: str, second: str) -> bool:
    """Return whether two words are equal, or one is probably a typo for the other."""
    # Versions differ in a digit.
    if not first or not second or re.sub(r"\D", "", first) != re.sub(r"\D", "", second):
        return False
    if first == second:
        return True
    shorter, longer = sorted((first, second), key=len)
    if sorted(first) == sorted(second):
        return len(first) >= 3 and edit_distance(first, second) == 1
    # Opposites, such as get and set or lock and unlock, differ at the start.
    if first[0] != second[0]:
        return len(shorter) >= 5 and shorter == longer[1:]
    allowed_edits = MAX_EDITS if len(shorter) >= LONG_NAME else 1
    return len(longer) >= 4 and edit_distance(first, second) <= allowed_edits


def only_correction(word: str, choices: Iterable[str]) -> str | None:
    """Return the choice that `word` is a typo for, if no other is as close. That is sure enough to rewrite a file."""
    folded = fold(word)
    close = sorted((edit_distance(folded, fold(one)), one) for one in set(choices) if is_typo(folded, fold(one)))
    return close[0][1] if close and (len(close) == 1 or close[0][0] < close[1][0]) else None


@functools.lru_cache(maxsize=4096)
def is_same_name(first: str, second: str) -> bool:
    """Return whether two names differ at most in case, separators, a namespace, a plural or a typo."""
    whole_names = "".join(words_of(first)), "".join(words_of(second))
    return first == second or is_typo(*whole_names) or is_typo(_stem(first), _stem(second))


def near_miss(name: str, others: Iterable[str]) -> str | None:
    """Return the first of `others` that differs from `name`, but is probably what `name` was meant to be."""
    return next((other for other in others if other != name and is_same_name(name, other)), None)


@functools.lru_cache(maxsize=4096)
def words_of(name: str) -> tuple[str, ...]:
    """Return the lower-case words of a name in snake_case, kebab-case or camelCase."""
    return tuple(word.lower() for word in _WORD.findall(name[:_MAX_LENGTH]))


def word_set(text: str) -> frozenset[str]:
    return frozenset(text.split())


def _stem(name: str) -> str:
    """Return a name without its namespace, filler words and plural."""
    words = words_of(re.split(r"__|[.:/]", name)[-1])
    return "".join(word for word in words if word not in _FILLER_WORDS).removesuffix("s")
