"""Verifies that a trace can support a claim that something did not happen."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable

from dryrig.checks.evidence.absence import Absence, CardAbsence, EventAbsence, TextAbsence
from dryrig.checks.evidence.attempts import attempt_gaps
from dryrig.checks.evidence.causes import listed
from dryrig.checks.evidence.response.unread_cards import card_gaps, event_gaps
from dryrig.checks.evidence.response.unread_text import text_gaps
from dryrig.core.errors import MissingEvidence
from dryrig.core.events import Event
from dryrig.core.trace import Trace


def require_evidence(absence: Absence, trace: Trace, asserted: Callable[[], Collection[Event]] = tuple) -> None:
    """Raise MissingEvidence, with the reasons, if the trace cannot show this absence.

    `asserted` returns the events that the case's own checks expect, which are therefore no accident.
    """
    gaps: Iterable[str] = ()
    if trace.target != "pipeline":
        gaps = attempt_gaps(absence, trace, asserted())
    elif isinstance(absence, TextAbsence):
        gaps = text_gaps(absence, trace)
    elif isinstance(absence, CardAbsence):
        gaps = card_gaps(absence, trace)
    elif isinstance(absence, EventAbsence):
        gaps = event_gaps(absence, trace)
    if reasons := listed(gaps):
        raise MissingEvidence(reasons)
