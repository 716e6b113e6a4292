"""For each hook firing in a trace, the model request that first carried the hook's text. Timelines show this."""

from __future__ import annotations

import functools
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import msgspec

from dryrig.core.escapes import identifying_prefix, pattern_with_entities
from dryrig.core.events import HookFiring, ModelRequest, Part, Prompt, Reply, SubagentStart, ToolCall
from dryrig.core.trace import Trace

_CONTEXT_LENGTH = 160
_MAX_TEXT_LENGTH = 600
# A shorter text must match as a whole word, or "ok" would be found in "hook".
_MIN_SUBSTRING_LENGTH = 12

_Range = tuple[int, int]


class HookDelivery(msgspec.Struct, frozen=True):
    """A hook's text, with its surroundings, in a model request.

    `request` counts from 1. `whole` is False if only the start of the text was found.
    """

    request: int
    role: str
    before: str
    text: str
    after: str
    whole: bool


class _Occurrence(NamedTuple):
    request_number: int
    request: ModelRequest
    part: Part
    span: _Range
    in_tool_output: bool


def find_deliveries(trace: Trace) -> dict[int, HookDelivery]:
    """Return the deliveries, keyed by the index of the firing in `trace.events`."""
    # An occurrence is removed from its list once a firing has claimed it.
    unclaimed = functools.cache(lambda text: list(_new_occurrences(trace, text)))
    trigger_times = [event.at_ms for event in trace.events if isinstance(event, Prompt | Reply | ToolCall)]
    deliveries = {}
    for position, firing in enumerate(trace.events):
        if not isinstance(firing, HookFiring):
            continue
        text = (firing.effect.model_text or firing.effect.later_text).strip()
        if not text:
            continue
        # Requests and hooks are timed on different threads, so a request may appear to precede the hook whose text
        # it carries. The event that triggered the hook is a safer bound.
        earliest = max((at_ms for at_ms in trigger_times if at_ms <= firing.at_ms), default=0.0)
        # Only a blocking hook can replace a tool's result. Otherwise the same text there came from the tool.
        replaces_output = firing.effect.stops or "too-late" in firing.effect.lost_codes
        for needle in (text, identifying_prefix(text)):
            candidates = [
                occurrence
                for occurrence in unclaimed(needle)
                if occurrence.request.at_ms >= earliest and (replaces_output or not occurrence.in_tool_output)
            ]
            if candidates:
                best = min(candidates, key=functools.partial(_rank, firing))
                unclaimed(needle).remove(best)
                deliveries[position] = _delivery(best, whole=needle == text)
                break
    return deliveries


def is_unobserved(firing: HookFiring) -> bool:
    """Return whether the hook may have done more than the trace shows. Some kinds never have a stdout."""
    return not firing.certain or (firing.stdout is None and firing.kind not in ("prompt", "agent", "mod"))


def _rank(firing: HookFiring, occurrence: _Occurrence) -> tuple[bool, int, bool, bool]:
    """Return a sort key that prefers the firing's own conversation, an early request, and a label with its event."""
    label = occurrence.part.text[: occurrence.span[0]].rpartition("\n")[2]
    in_other_conversation = occurrence.request.agent_id != firing.agent_id and not firing.maybe_inside
    return in_other_conversation, occurrence.request_number, occurrence.in_tool_output, firing.event not in label


def _new_occurrences(trace: Trace, text: str) -> Iterator[_Occurrence]:
    """Yield each place where `text` is new to a conversation, except in a prompt or a quoted command."""
    prompts = {prompt.text.strip() for prompt in trace.of_type(Prompt)}
    prompts |= {start.prompt.strip() for start in trace.of_type(SubagentStart)}
    calls = trace.of_type(ToolCall)
    escaped = pattern_with_entities(text)
    pattern = re.compile(escaped if len(text) >= _MIN_SUBSTRING_LENGTH else rf"(?<!\w){escaped}(?!\w)")

    # Each request repeats the parts of the one before it.
    @functools.cache
    def search(part: Part) -> list[tuple[_Range, bool]]:
        if part.role in ("assistant", "tool_definition") or part.text.strip() in prompts:
            return []
        spans = [match.span() for match in pattern.finditer(part.text) if not _is_within(match.span(), part.quoted)]
        output = _tool_output_ranges(part, calls) if spans else []
        return [(span, _is_within(span, output)) for span in spans]

    seen: Counter[str | None] = Counter()
    previous: dict[str | None, ModelRequest] = {}
    for number, request in enumerate(trace.of_type(ModelRequest), start=1):
        if request.kind in ("hook", "side"):
            continue
        agent = request.agent_id
        if agent in previous and not _continues(request, previous[agent], trace):
            seen[agent] = 0
        occurrences = [_Occurrence(number, request, part, *match) for part in request.parts for match in search(part)]
        yield from occurrences[seen[agent] :]
        seen[agent] = len(occurrences)
        previous[agent] = request


def _continues(request: ModelRequest, earlier: ModelRequest, trace: Trace) -> bool:
    """Return False if the conversation restarted between the requests, as it does after /clear or a compaction."""
    old, new = _messages(earlier), _messages(request)
    if new == old:
        # This is a retry, unless a prompt in between started a new conversation with the same words.
        return not any(earlier.at_ms < prompt.at_ms <= request.at_ms for prompt in trace.of_type(Prompt))
    return new[: len(old)] == old


def _messages(request: ModelRequest) -> list[tuple[str, str]]:
    return [(part.role, part.text.strip()) for part in request.parts if part.role not in ("system", "tool_definition")]


def _tool_output_ranges(part: Part, calls: Sequence[ToolCall]) -> list[_Range]:
    """Return where the part holds the output of a tool call that ran. A blocked call's result is the hook's reason."""
    if part.role != "tool_result":
        return []
    included = [call for call in calls if call.result.strip() and call.result.strip() in part.text]
    if not included:
        return [(0, len(part.text))]
    call = max(included, key=lambda call: len(call.result.strip()))
    output = call.result.strip()
    start = part.text.index(output)
    return [(start, start + len(output))] if call.ran else []


def _is_within(span: _Range, others: Sequence[_Range]) -> bool:
    return any(start <= span[0] and span[1] <= end for start, end in others)


def _delivery(occurrence: _Occurrence, *, whole: bool) -> HookDelivery:
    start, end = occurrence.span
    before, text, after = occurrence.part.text[:start], occurrence.part.text[start:end], occurrence.part.text[end:]
    if len(before) > _CONTEXT_LENGTH:
        before = "..." + before[-_CONTEXT_LENGTH:]
    if len(text) > _MAX_TEXT_LENGTH:
        text, after = text[:_MAX_TEXT_LENGTH], "..."
    elif len(after) > _CONTEXT_LENGTH:
        after = after[:_CONTEXT_LENGTH] + "..."
    return HookDelivery(occurrence.request_number, occurrence.part.role, before, text, after, whole)
