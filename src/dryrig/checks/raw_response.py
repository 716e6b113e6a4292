"""A pipeline's response as it came, from the events and fields of its trace, whatever its dialect."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import msgspec

from dryrig.core.errors import InvalidInput
from dryrig.core.events import StreamEvent
from dryrig.core.lazy_regex import lazy_pattern
from dryrig.core.trace import Trace
from dryrig.files.documents import MAX_DEPTH, check_size

# Parts with these names describe the answer. Counted as cards, they would pass a yield check that should fail.
METADATA = frozenset({"classification", "memory", "usage", "metadata", "status", "progress", "context"})
# The dialects whose tool calls are read as cards.
PROTOCOLS = ("openai", "anthropic", "vercel", "ag-ui")
# The field with the lines of an event stream that a client would ignore.
IGNORED_LINES = "ignored_lines"

_METADATA_LIMIT, _SOURCE_LIMIT = "metadata:", "card-source:"
_USER_ROLES = ("user", "human", "ROLE_USER", "HumanMessage", "HumanMessageChunk")
# The Responses API repeats these parts of its request.
_OPENAI_STATES = ("created", "queued", "in_progress", "completed", "incomplete", "done")
_OPENAI_REQUEST = {
    holder + key
    for holder in ("", *(f"response.{state}.response." for state in _OPENAI_STATES))
    for key in ("instructions", "tools", "tool_choice", "prompt")
}
# The keys of these events are fields too.
_WRAPPERS = lazy_pattern(r"\Aevents\.(?!\*)(?:tpl\.|context_append\.|message\.|data-)?")


class Section(msgspec.Struct, frozen=True, gc=False):
    """An event, or a top-level field. `where` is its path in a fixture."""

    name: str
    value: Any
    where: str


# A trace's `limits` tell a check what the configuration said of the response, so that a saved one stands alone.
def metadata_limits(names: Iterable[str]) -> dict[str, str]:
    return {_METADATA_LIMIT + name: f"{name} is metadata, and so neither text nor a card" for name in names}


def source_limit(template: str, path: str) -> dict[str, str]:
    return {_SOURCE_LIMIT + template: f"{template} cards are read only from {path}"}


def named_as_metadata(trace: Trace) -> set[str]:
    return {key.removeprefix(_METADATA_LIMIT) for key in trace.limits if key.startswith(_METADATA_LIMIT)}


def has_named_source(trace: Trace, template: str | None) -> bool:
    """Of this template, or of any."""
    if template:
        return _SOURCE_LIMIT + template in trace.limits
    return any(key.startswith(_SOURCE_LIMIT) for key in trace.limits)


def sections(trace: Trace, leave_out: Callable[[StreamEvent], bool] = lambda _: False) -> list[Section]:
    """Each event that was not taken back, but for those to `leave_out`, and each field that repeats none."""
    response = trace.response
    dialect, fields = response.dialect, response.fields
    events = [event for event in trace.events if type(event) is StreamEvent]
    if dialect == "vercel":
        events = _without_reset_steps(events)
    found = [Section(event.name, event.data, f"events.{event.name}") for event in events if not leave_out(event)]
    if not events:
        names: Iterable[str] = fields
    elif dialect in PROTOCOLS:
        names = fields.keys() & {IGNORED_LINES}
    else:
        repeated = {event.name for event in events}
        for section in found if dialect != "events" else ():
            if type(section.value) is dict:
                repeated.update(section.value)
        names = [name for name in fields if name not in repeated and name != "events"]
    return found + [Section(name, fields[name], name) for name in names]


def _without_reset_steps(events: list[StreamEvent]) -> list[StreamEvent]:
    kept: list[StreamEvent] = []
    step_start = 0
    for event in events:
        if event.name == "reset-step":
            del kept[step_start:]
            continue
        kept.append(event)
        if event.name == "start-step":
            step_start = len(kept)
    return kept


def parts_to_leave_out(trace: Trace) -> set[str]:
    """What is no part of the answer, each by its `part_name`."""
    names: set[str] = set()
    for name in named_as_metadata(trace) if trace.limits else ():
        names |= {name, part_name(name)}
    return names | _OPENAI_REQUEST if trace.response.dialect == "openai" else names


@functools.lru_cache(maxsize=4096)
def part_name(path: str) -> str:
    """A path as `metadata` names it: from a field, an event or a template down, with no steps for lists."""
    return _WRAPPERS.sub("", path).replace(".*", "")


def container_of(path: str) -> str:
    """What to name under `metadata` for the value at `path`: the list whose rows hold it, or else the value itself."""
    holder = path.rpartition(".")[0]
    return part_name(holder if holder.endswith(".*") else path)


def is_from_user(item: Any) -> bool:
    """Gemini and Anthropic send a tool's result in a message of the user's too."""
    if type(item) is not dict or item.get("role", item.get("type")) not in _USER_ROLES:
        return False
    if item.keys().isdisjoint(("content", "parts", "text")):
        return False
    blocks = item.get("parts") or item.get("content")
    return type(blocks) is not list or any(type(block) is not dict or "text" in block for block in blocks)


def this_turn(items: list[Any], trace: Trace) -> list[Any]:
    """Of a list of messages, those that follow the query. Any other list is kept whole."""
    asked = [index for index, item in enumerate(items) if is_from_user(item)]
    if not asked:
        return items
    sent = set(strings_in(trace.response.body)).difference(_USER_ROLES, ["text"])
    # A graph may add user messages of its own after the query.
    queries = [index for index in asked if not sent.isdisjoint(strings_in(items[index]))]
    return [item for item in items[(queries or asked)[-1] + 1 :] if not is_from_user(item)]


def strings_in(value: Any) -> Iterator[str]:
    if type(value) is str:
        yield value
    elif type(value) is dict or type(value) is list:
        for item in value.values() if type(value) is dict else value:
            yield from strings_in(item)


def embedded_json(text: str) -> Any:
    """The object or list that `text` holds, in a Markdown fence or not, or else None."""
    if text[:1] not in "{[` \n":
        return None
    bare = text.strip().removeprefix("```json").strip("`").strip()
    if not bare.startswith(("{", "[")):
        return None
    try:
        value = msgspec.json.decode(bare)
    except (msgspec.MsgspecError, RecursionError, UnicodeError):
        return None
    if bare.count("{") + bare.count("[") > MAX_DEPTH:
        try:
            check_size(value, None)
        except InvalidInput:
            return None
    return value
