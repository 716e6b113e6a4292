"""In which model request each hook's text first stands."""

from __future__ import annotations

import functools
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import msgspec

from dryrig.core.escapes import however_escaped, start_of
from dryrig.core.events import HookFiring, ModelRequest, Part, Prompt, Reply, SubagentStart, ToolCall
from dryrig.core.trace import Trace

_AROUND, _LONGEST_SHOWN, _SHORT = 160, 600, 12

_Span = tuple[int, int]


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
    span: _Span
    # Whether it lies in the result of a call that ran.
    in_output: bool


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
        # Only a refusal can take the place of a tool's result. Otherwise the same words there are the tool's own.
        refuses = firing.effect.stops or "too-late" in firing.effect.lost_codes
        for sought in (text, start_of(text)):
            later = [one for one in unclaimed(sought) if one.request.at_ms >= since and (refuses or not one.in_output)]
            if later:
                arrival = min(later, key=functools.partial(_distance, firing))
                unclaimed(sought).remove(arrival)
                found[position] = _landing(arrival, whole=sought == text)
                break
    return found


def is_unobserved(firing: HookFiring) -> bool:
    """Whether the hook may have done more than the trace knows. A model's verdict is all that a prompt hook says."""
    return not firing.certain or (firing.stdout is None and firing.kind not in ("prompt", "agent"))


def _distance(firing: HookFiring, arrival: _Arrival) -> tuple[bool, int, bool, bool]:
    """Least for the copy that is most likely this firing's: in its own conversation, early, and labelled as its."""
    label = arrival.part.text[: arrival.span[0]].rpartition("\n")[2]
    is_elsewhere = arrival.request.agent_id != firing.agent_id and not firing.maybe_inside
    return is_elsewhere, arrival.number, arrival.in_output, firing.event not in label


def _arrivals(trace: Trace, text: str) -> Iterator[_Arrival]:
    """Each place where `text` is new to a conversation, other than in a prompt or a quoted command."""
    prompts = {prompt.text.strip() for prompt in trace.of_type(Prompt)}
    prompts |= {start.prompt.strip() for start in trace.of_type(SubagentStart)}
    calls = trace.of_type(ToolCall)
    # A hook that says "ok" did not land in the word "hook".
    pattern = re.compile(rf"(?<!\w){however_escaped(text)}(?!\w)" if len(text) < _SHORT else however_escaped(text))

    @functools.cache
    def places(part: Part) -> list[tuple[_Span, bool]]:
        if part.role in ("assistant", "tool_definition") or part.text.strip() in prompts:
            return []
        spans = [match.span() for match in pattern.finditer(part.text) if not _is_within(match.span(), part.quoted)]
        output = _output_in(part, calls) if spans else []
        return [(span, _is_within(span, output)) for span in spans]

    known: Counter[str | None] = Counter()
    previous: dict[str | None, ModelRequest] = {}
    for number, request in enumerate(trace.of_type(ModelRequest), start=1):
        if request.kind in ("hook", "side"):
            continue
        if request.agent_id in previous and not _continues(request, previous[request.agent_id], trace):
            known[request.agent_id] = 0
        here = [_Arrival(number, request, part, *place) for part in request.parts for place in places(part)]
        yield from here[known[request.agent_id] :]
        known[request.agent_id], previous[request.agent_id] = len(here), request


def _continues(request: ModelRequest, earlier: ModelRequest, trace: Trace) -> bool:
    """False where the conversation started over, as after /clear or a compaction, so that all of it is new."""
    old, new = (
        [(part.role, part.text.strip()) for part in one.parts if part.role not in ("system", "tool_definition")]
        for one in (earlier, request)
    )
    if new == old:
        # A conversation that opens with the same words as the last one. With no prompt between them, it is a retry.
        return not any(earlier.at_ms < prompt.at_ms <= request.at_ms for prompt in trace.of_type(Prompt))
    return new[: len(old)] == old


def _output_in(part: Part, calls: Sequence[ToolCall]) -> list[_Span]:
    """Where the part holds the result of a call that ran. That of a refused call is the refusal."""
    if part.role != "tool_result":
        return []
    held = [call for call in calls if call.result.strip() and call.result.strip() in part.text]
    if not held:
        return [(0, len(part.text))]
    call = max(held, key=lambda call: len(call.result.strip()))
    start = part.text.index(result := call.result.strip())
    return [(start, start + len(result))] if call.ran else []


def _is_within(span: _Span, others: Sequence[_Span]) -> bool:
    return any(start <= span[0] and span[1] <= end for start, end in others)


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
