"""The parts of a pipeline's response that were not read as text or cards."""

from __future__ import annotations

from collections.abc import Iterator

from dryrig.checks.absence import Absence
from dryrig.core.trace import Trace


def gaps(absence: Absence, trace: Trace) -> Iterator[str]:
    """Why the response may hold what the check did not find."""
    if absence.of == "text" and not trace.output and not trace.cards:
        yield "no text was found in the response; name it under [pipeline.fields]"
