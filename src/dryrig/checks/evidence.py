"""The one rule for checks that something did not happen: the attempt took place, and was observed in full."""

from __future__ import annotations

from collections.abc import Callable, Collection

from dryrig.checks import attempts, unread
from dryrig.checks.absence import Absence
from dryrig.checks.causes import listed
from dryrig.core.errors import MissingEvidence
from dryrig.core.events import Event
from dryrig.core.trace import Trace


def require_evidence(absence: Absence, trace: Trace, asserted: Callable[[], Collection[Event]] = tuple) -> None:
    """Raise MissingEvidence, with the cause, if the trace cannot show this absence.

    `asserted` gives the calls and hooks whose ending the case itself checks, and so means.
    """
    gaps = unread.gaps(absence, trace) if trace.target == "pipeline" else attempts.gaps(absence, trace, asserted())
    if causes := listed(gaps):
        raise MissingEvidence(causes)
