"""What a trace of dryrig 0.1 has only as text. Saved traces hold these very words, so never reword them."""

from __future__ import annotations

import re
from typing import Literal

from msgspec.structs import replace

from dryrig.core.events import AnyEvent, Guard, ToolCall

# The notes that it wrote in place of `Trace.truncated`.
TRUNCATIONS: dict[str, Literal["processes-killed", "async-hook-running"]] = {
    "processes that outstayed the run were killed, so what they would have done later is not recorded": (
        "processes-killed"
    ),
    "an async hook was still running when the run ended, so what it does later is not seen": "async-hook-running",
}
# For each status, the results by which the Claude Code that it pinned tells a guard from a lack of approval.
_GUARDS: dict[str, tuple[Guard, str]] = {
    "denied": (
        "rule",
        r"(?s)Permission to use Bash with command .* has been denied\.\Z"
        r"|<tool_use_error>File is in a directory that is denied by your permission settings\.",
    ),
    "rejected": (
        "tool-list",
        r"<tool_use_error>Error: No such tool available: \S+ \S+ is (disabled for this session|not among the tools)",
    ),
}


def with_guard(event: AnyEvent) -> AnyEvent:
    """Return the event, with `stopped_by` if it is a call whose result shows what stopped it."""
    if not isinstance(event, ToolCall) or event.stopped_by or event.status not in _GUARDS:
        return event
    guard, result = _GUARDS[event.status]
    return replace(event, stopped_by=guard) if re.match(result, event.result) else event
