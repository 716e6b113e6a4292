"""Tells a difference between two versions from what varies between runs of one: times, random ids and paths."""

from __future__ import annotations

import re
from collections.abc import Sequence

from dryrig.changes.hooks.behaviour import Passage, passages

VARIES = "…"
# The parts of a time, an id or a duration vary together, though two runs may differ in only the last.
_WHOLE = re.compile(r"\w*\d\w*(?:[-:.,+/]\w*\d\w*)*")
# A commit's id follows from all its files, so it differs whenever any file does.
_COMMIT = re.compile(r"[0-9a-f]{7,40}")


def shape(passage: Passage) -> tuple[str, ...]:
    """Return what stays the same when a passage differs only by chance again."""
    return tuple(_WHOLE.sub("#", text) for text in (passage.before[-4:], passage.old, passage.new))


def steady_difference(
    old: Sequence[str], new: Sequence[str], *, has_commits: bool = False
) -> tuple[str, str, list[Passage]]:
    """Return a text for each side's samples, with what varies masked, and the passages in which the sides differ."""
    if not set(old).isdisjoint(new):
        return old[0], old[0], []
    varying, other_varying = _varying(old), _varying(new)
    steady = []
    for passage in passages(old[0], new[0]):
        is_chance = _is_within(passage.span, varying, old[0]) and _is_within(passage.other_span, other_varying, new[0])
        is_commit = has_commits and _COMMIT.fullmatch(passage.old) and _COMMIT.fullmatch(passage.new)
        if is_commit:
            varying.update(passage.span)
            other_varying.update(passage.other_span)
        elif not is_chance or (_is_patterned(passage) and shape(passage)[1] != shape(passage)[2]):
            steady.append(passage)
    return _masked(old[0], varying), _masked(new[0], other_varying), steady


def _is_patterned(passage: Passage) -> bool:
    """Return whether one side has a time or an id where the other has nothing."""
    return not (passage.old and passage.new) and bool(_WHOLE.search(passage.old + passage.new))


def _varying(samples: Sequence[str]) -> set[int]:
    """Return the offsets in the first sample at which another one differs."""
    first = samples[0]
    offsets = {offset for other in set(samples) - {first} for item in passages(first, other) for offset in item.span}
    for whole in _WHOLE.finditer(first) if offsets else ():
        if not offsets.isdisjoint(span := range(*whole.span())):
            offsets.update(span)
    return offsets


def _is_within(span: range, offsets: set[int], text: str) -> bool:
    if not span:
        return span.start in offsets or span.start - 1 in offsets
    return not offsets.isdisjoint(span) and all(offset in offsets or text[offset].isspace() for offset in span)


def _masked(text: str, offsets: set[int]) -> str:
    if not offsets:
        return text
    return "".join(
        character if offset not in offsets else "" if offset - 1 in offsets else VARIES
        for offset, character in enumerate(text)
    )
