"""Upgrades the traces that dryrig 0.1 saved. This is the only code that reads the text of a note."""

from __future__ import annotations

# The exact notes that 0.1 wrote in place of `Trace.truncated`. Saved traces hold them, so never reword them.
_RELEASED_NOTES = {
    "processes that outstayed the run were killed, so what they would have done later is not recorded": (
        "processes-killed"
    ),
    "an async hook was still running when the run ended, so what it does later is not seen": "async-hook-running",
}


def split_released_notes(notes: tuple[str, ...]) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Return the truncation codes that the notes of an old trace stand for, and the remaining notes."""
    codes = tuple(_RELEASED_NOTES[note] for note in notes if note in _RELEASED_NOTES)
    return codes, tuple(note for note in notes if note not in _RELEASED_NOTES)
