"""Every error that dryrig raises, other than the AssertionError of a failed check."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from dryrig.core.trace import Trace


@dataclass(frozen=True)
class Place:
    """A position in a file that a person can open."""

    file: str
    line: int | None = None

    def __str__(self) -> str:
        return self.file if self.line is None else f"{self.file}:{self.line}"


class DryrigError(Exception):
    """The root of dryrig's errors. Its message is written for the user."""


class InvalidInput(DryrigError, ValueError):
    """An argument or a file is wrong. `path` leads to the wrong value, so that a caller can find its line."""

    def __init__(self, cause: str, place: Place | None = None, *, path: tuple[str | int, ...] = ()) -> None:
        super().__init__(f"{place}: {cause}" if place else cause)
        self.cause = cause
        self.place = place
        self.path = path


class SetupError(DryrigError):
    """Something that a run needs is missing or refused: a CLI, a sandbox, a download, disk space."""


class RunError(DryrigError):
    """A run started but proves nothing. `trace` holds what was seen up to that point."""

    def __init__(self, message: str, trace: Trace | None = None) -> None:
        super().__init__(message)
        self.trace = trace


class MissingEvidence(DryrigError):
    """The trace cannot answer this question, because its target did not observe it."""


def nearest(word: str, choices: Iterable[str]) -> str | None:
    """The choice that `word` is most likely a misspelling of."""
    import difflib

    by_folded = {_fold(choice): choice for choice in choices}
    close = difflib.get_close_matches(_fold(word)[:200], by_folded, n=1, cutoff=0.6)
    return by_folded[close[0]] if close else None


def unknown(what: str, word: object, choices: Iterable[str]) -> str:
    """The cause to give for a name that is not among `choices`: it offers the nearest one, or else all of them."""
    valid = sorted(choices)
    guess = nearest(str(word), valid)
    advice = f"did you mean {guess!r}?" if guess else f"valid: {', '.join(valid) or 'none'}"
    return f"unknown {what} {str(word)[:200]!r}; {advice}"


def _fold(word: str) -> str:
    return word.lower().replace("_", "").replace("-", "")
