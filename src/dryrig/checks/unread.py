"""The parts of a pipeline's response that were not read as text or cards."""

from __future__ import annotations

from collections.abc import Iterator

from dryrig.checks import unread_cards, unread_text
from dryrig.checks.absence import Absence
from dryrig.core.trace import Trace


def gaps(absence: Absence, trace: Trace) -> Iterator[str]:
    """Why the response may hold what the check did not find."""
    if isinstance(absence, unread_text.TextAbsence):
        yield from unread_text.gaps(absence, trace)
    elif isinstance(absence, unread_cards.CardAbsence):
        yield from unread_cards.gaps(absence, trace)
    elif isinstance(absence, unread_cards.EventAbsence):
        yield from unread_cards.event_gaps(absence, trace)
