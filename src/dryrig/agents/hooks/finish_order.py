"""The order in which hooks would finish if they ran side by side, as they do in a CLI."""

from __future__ import annotations

from collections.abc import Sequence

from dryrig.core.events import HookFiring

# Hooks whose durations differ by less than this count as finishing in the order of their declaration.
_TIE_MS = 150


def in_finish_order(firings: Sequence[HookFiring]) -> list[HookFiring]:
    """`firings` are in the order of their declaration."""
    waiting = list(firings)
    ordered = []
    while waiting:
        durations = [firing.duration_ms or 0 for firing in waiting]
        fastest = min(durations)
        first_tied = next(index for index, duration in enumerate(durations) if duration - fastest < _TIE_MS)
        ordered.append(waiting.pop(first_tied))
    return ordered
