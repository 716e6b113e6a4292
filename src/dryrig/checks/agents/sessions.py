"""The rule that keeps a check on a hook's decision from passing on the wrong event of a hook session."""

from __future__ import annotations

from collections.abc import Callable

from dryrig.checks.agents.tools import has_name
from dryrig.checks.framework.base import Assessment
from dryrig.core.errors import MissingEvidence
from dryrig.core.events import SentEvent
from dryrig.core.trace import Trace


def require_each_event(
    examine: Callable[[Trace], Assessment], trace: Trace, event: str | None, subject: str | None = None
) -> None:
    """Raise MissingEvidence unless a check that a hook session meets is met by each event that it may be about.

    Those are the events named `event`, or by default named like the last one, that have the `subject`, if any.
    """
    sent = trace.of_type(SentEvent)
    if len(sent) < 2:
        return
    candidates = {
        number: one.event
        for number, one in enumerate(sent, start=1)
        if event in (None, one.event)
        and (subject in (None, one.subject) or has_name(one.subject, subject or "", trace))
    }
    for number, name in candidates.items():
        if name != candidates[max(candidates)]:
            continue
        try:
            found = examine(trace.turn(number))
            problem = "" if found.met else "; ".join(filter(None, (found.observed, found.cause)))
        except MissingEvidence as error:
            problem = str(error)
        if problem:
            raise MissingEvidence(
                f"it holds for some of the events, but not for event {number} ({name}): {problem}; "
                "say which event is meant, with `turn`"
            )
