"""In which model request each hook's text first stands."""

from __future__ import annotations

import functools
import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import msgspec

from dryrig.core.events import HookFiring, ModelRequest, Part, Prompt, Reply, ToolCall
from dryrig.core.trace import Trace

_AROUND, _LONGEST_SHOWN, _START, _SHORT = 160, 600, 80, 12


class Landing(msgspec.Struct, frozen=True):
    """`request` counts from 1. `whole` is False if only the start of the text was found."""

    request: int
    role: str
    before: str
    text: str
    after: str
    whole: bool


class _Arrival(NamedTuple):
    number: int
    request: ModelRequest
    part: Part
    span: tuple[int, int]


def landings(trace: Trace) -> dict[int, Landing]:
    """By the position of the firing among the trace's events."""
    unclaimed = functools.cache(lambda text: list(_arrivals(trace, text)))
    found = {}
    for position, firing in enumerate(trace.events):
        if not isinstance(firing, HookFiring):
            continue
        if not (text := (firing.effect.model_text or firing.effect.later_text).strip()):
            continue
        # Requests are timed on another thread than hooks, so one may seem to come just before the hook whose text it
        # carries. What set the hook off is a safer bound.
        causes = (event.at_ms for event in trace.events if isinstance(event, Prompt | Reply | ToolCall))
        since = max((at_ms for at_ms in causes if at_ms <= firing.at_ms), default=0.0)
        for sought in (text, text.splitlines()[0].strip()[:_START]):
            if arrival := next((one for one in unclaimed(sought) if one.request.at_ms >= since), None):
                unclaimed(sought).remove(arrival)
                found[position] = _landing(arrival, whole=sought == text)
                break
    return found


def _arrivals(trace: Trace, text: str) -> Iterator[_Arrival]:
    """Each place where `text` is new to a conversation, other than in the test's own words or a quoted command."""
    prompts = {prompt.text.strip() for prompt in trace.of_type(Prompt)}
    # A hook that says "ok" did not land in the word "hook".
    pattern = re.compile(rf"(?<!\w){re.escape(text)}(?!\w)" if len(text) < _SHORT else re.escape(text))

    @functools.cache
    def spans(part: Part) -> list[tuple[int, int]]:
        if part.role in ("assistant", "tool_definition") or part.text.strip() in prompts:
            return []
        every = (match.span() for match in pattern.finditer(part.text))
        return [span for span in every if not any(start <= span[0] and span[1] <= end for start, end in part.quoted)]

    known: Counter[str | None] = Counter()
    for number, request in enumerate(trace.of_type(ModelRequest), start=1):
        if request.kind not in ("hook", "side"):
            here = [_Arrival(number, request, part, span) for part in request.parts for span in spans(part)]
            yield from here[known[request.agent_id] :]
            known[request.agent_id] = len(here)


def _landing(arrival: _Arrival, *, whole: bool) -> Landing:
    (start, end), text = arrival.span, arrival.part.text
    is_long = end - start > _LONGEST_SHOWN
    return Landing(
        request=arrival.number,
        role=arrival.part.role,
        before=("..." if start > _AROUND else "") + text[max(start - _AROUND, 0) : start],
        text=text[start : min(end, start + _LONGEST_SHOWN)],
        after="..." if is_long else text[end : end + _AROUND] + ("..." if len(text) > end + _AROUND else ""),
        whole=whole,
    )
