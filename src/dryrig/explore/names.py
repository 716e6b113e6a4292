"""Which real field a hook means by a name that its CLI never sends, judged by the words of the two names."""

from __future__ import annotations

from collections.abc import Iterable

from dryrig.core.typos import is_same_name, words_of

_VAGUE = {"id", "name", "type", "path"}


def intended_name(name: str, real: Iterable[str], *, loosely: bool = False) -> str:
    """Return the real name that `name` respells, shortens or extends, or "". `loosely`, one common word will do."""
    words, best, best_score = _words(name), "", 0.0
    for other in sorted(real, key=lambda other: (other.endswith("_id"), other)):
        theirs = _words(other)
        common = words & theirs
        is_close = is_same_name(name, other) or (
            bool(common) and (common in (words, theirs) or (loosely and _is_alike(words, theirs)))
        )
        score = 2.0 if is_same_name(name, other) else len(common) / len(words | theirs)
        if is_close and score > best_score:
            best, best_score = other, score
    return best


def _is_alike(words: set[str], theirs: set[str]) -> bool:
    """`tool_output` may stand for `tool_response`, but not for `tool_name`."""
    return bool((words & theirs) - _VAGUE) and (bool(words & _VAGUE) or not theirs & _VAGUE)


def _words(name: str) -> set[str]:
    return {word.removesuffix("s").removeprefix("sub") for word in words_of(name)}
