"""Finds the name that a user probably meant to type."""

from __future__ import annotations

import difflib
from collections.abc import Iterable

_MAX_LENGTH = 200


def fold(name: str) -> str:
    """Return `name` in lower case and without `_` or `-`, so that `allowedTools` equals `allowed-tools`."""
    return name.lower().replace("_", "").replace("-", "")


def nearest(word: str, choices: Iterable[str], *, cutoff: float = 0.6) -> str | None:
    """Return the choice that `word` most resembles, or None if no choice is at least `cutoff` similar (0 to 1)."""
    by_folded = {fold(choice): choice for choice in choices}
    close = difflib.get_close_matches(fold(word)[:_MAX_LENGTH], by_folded, n=1, cutoff=cutoff)
    return by_folded[close[0]] if close else None


def unknown(what: str, word: object, choices: Iterable[str]) -> str:
    """Return the message for a name that is not among `choices`. It suggests the nearest one, or else lists them."""
    valid = sorted(choices)
    guess = nearest(str(word), valid)
    advice = f"did you mean {guess!r}?" if guess else f"valid: {', '.join(valid) or 'none'}"
    return f"unknown {what} {str(word)[:_MAX_LENGTH]!r}; {advice}"
