"""The one rule for checks that something did not happen: the attempt took place, and was observed in full."""

from __future__ import annotations

from dryrig.checks import unread
from dryrig.checks.absence import Absence
from dryrig.checks.causes import listed
from dryrig.core.errors import MissingEvidence
from dryrig.core.trace import Trace


def require_evidence(absence: Absence, trace: Trace) -> None:
    """Raise MissingEvidence, with the cause, if the trace cannot show this absence."""
    if trace.target == "pipeline" and (gaps := listed(unread.gaps(absence, trace))):
        raise MissingEvidence(gaps)
