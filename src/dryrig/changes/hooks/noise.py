"""`Noise`, which tells a difference between two versions from what varies between the runs of one."""

from __future__ import annotations

import re
from collections.abc import Sequence

from dryrig.changes.hooks.behaviour import passages

VARIES = "…"
# The parts of a time, an id or a duration vary together, though two runs may differ in only the last.
_WHOLE = re.compile(r"\w*\d\w*(?:[-:.,+/]\w*\d\w*)*")
_CONTEXT, _MAX_FORMS = 10, 50


class Noise:
    """What was seen to vary in one effect of one hook: times, random ids and paths, and a choice among texts."""

    def __init__(self) -> None:
        self._forms: dict[str, re.Pattern[str]] = {}  # Each varying part, with the text before it.
        self._choices: set[str] = set()

    def explains(self, old: str, new: str) -> bool:
        """Return whether two texts differ only in what has varied before. That saves running them again."""
        if {old, new} <= self._choices:
            return True
        for form in self._forms.values():
            old, new = form.sub(VARIES, old), form.sub(VARIES, new)
        return old == new

    def steady_difference(self, old: Sequence[str], new: Sequence[str]) -> tuple[str, str] | None:
        """Return each side's text with what varies masked, or None if the sides' samples differ only by chance."""
        varying, other_varying = self._learn(old), self._learn(new)
        if not set(old).isdisjoint(new):
            return None
        before, after = _masked(old[0], varying), _masked(new[0], other_varying)
        # A part that varies on one side may happen to be steady in the other side's few samples.
        is_chance = (
            _is_within(item.span, varying, old[0]) or _is_within(item.other_span, other_varying, new[0])
            if _form(item.old) == _form(item.new)
            else _is_within(item.span, varying, old[0]) and _is_within(item.other_span, other_varying, new[0])
            for item in passages(old[0], new[0])
        )
        if before == after or all(is_chance):
            # Both vary, and one may be a date where the other is a time.
            shapes = [{re.sub(r"\w+", "w", text) for text in side} for side in (old, new)]
            is_reshaped = len(shapes[0]) == len(shapes[1]) == 1 and shapes[0] != shapes[1] and _WHOLE.search(old[0])
            return (old[0], new[0]) if is_reshaped else None
        return before, after

    def _learn(self, samples: Sequence[str]) -> set[int]:
        """Return the offsets in the first sample at which another one differs."""
        first, others = samples[0], set(samples) - {samples[0]}
        if not others:
            return set()
        self._choices.update(samples)
        offsets = {offset for other in others for item in passages(first, other) for offset in item.span}
        for whole in _WHOLE.finditer(first):
            if not offsets.isdisjoint(span := range(*whole.span())):
                offsets.update(span)
        end = 0
        for part in re.finditer("1+", "".join("1" if offset in offsets else "0" for offset in range(len(first)))):
            before, text = first[max(part.start() - _CONTEXT, end) : part.start()], first[part.start() : part.end()]
            start = "^" if len(before) == part.start() else VARIES if len(before) < _CONTEXT else ""
            if " " not in text and len(self._forms) < _MAX_FORMS:
                form = f"(?<={start}{re.escape(before)}){_form(text)}(?!\\w)"
                self._forms.setdefault(form, re.compile(form))
            end = part.end()
        return offsets


def _form(text: str) -> str:
    """Return a pattern for texts like this one. A counter grows, whereas an id keeps its length."""
    if re.fullmatch(r"[\d\W]+", text):
        return r"\d+".join(map(re.escape, re.split(r"\d+", text)))
    return "".join(rf"\w{{{len(word)}}}" if word else re.escape(rest) for word, rest in re.findall(r"(\w+)|(\W)", text))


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
