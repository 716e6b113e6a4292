"""What `Trace.expect` says about the results of its checks."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator, Sequence

from dryrig.core.events import HookFiring
from dryrig.core.outcomes import CheckResult


def failure_message(results: Sequence[CheckResult], notes: Sequence[str]) -> str:
    """Return each result that is not a pass, followed by the notes. It is empty if all passed."""
    unmet = [result for result in results if result.outcome != "pass"]
    if not unmet:
        return ""
    lines = [f"{len(unmet)} of {len(results)} checks did not pass"]
    for result in unmet:
        lines += [f"{result.outcome.upper()} {result.name}", textwrap.indent(result.message, "  ")]
    return "\n".join([*lines, *(f"note: {note}" for note in notes)])


def setup_warnings(not_loaded: Sequence[str], firings: Sequence[HookFiring]) -> Iterator[str]:
    """Yield what is wrong with a run even if its checks pass."""
    if not_loaded:
        yield "\n".join(["part of the set-up did not load:", *not_loaded])
    if failed := [firing for firing in firings if firing.kind == "mod" and firing.effect.crash]:
        yield f"the mod {failed[0].command} failed: {failed[0].effect.crash}"
