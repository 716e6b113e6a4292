"""A pipeline's response as a tree, in any dialect.

Every search for unread data walks this tree, so they all agree on paths, on what is configured as metadata, and on
which messages belong to the current turn.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import msgspec

from dryrig.core.errors import InvalidInput
from dryrig.core.events import StreamEvent
from dryrig.core.trace import Trace
from dryrig.files.documents import MAX_DEPTH, check_size

# Parts with these names describe the answer. Counted as cards, they would pass a yield check that should fail.
METADATA = frozenset({"classification", "memory", "usage", "metadata", "status", "progress", "context"})
# The dialects whose tool calls are read as cards.
PROTOCOLS = ("openai", "anthropic", "vercel", "ag-ui")
# The field that holds the lines of an event stream that a client would ignore.
IGNORED_LINES = "ignored_lines"

# Prefixes of keys in `Trace.limits`. They record the configuration, so that a saved trace can be scored without it.
_METADATA_LIMIT = "metadata:"
_SOURCE_LIMIT = "card-source:"
_USER_ROLES = ("user", "human", "ROLE_USER", "HumanMessage", "HumanMessageChunk")
_OPENAI_STATES = ("created", "queued", "in_progress", "completed", "incomplete", "done")
# The Responses API repeats these parts of the request.
_OPENAI_REQUEST_PARTS = {
    prefix + key
    for prefix in ("", *(f"response.{state}.response." for state in _OPENAI_STATES))
    for key in ("instructions", "tools", "tool_choice", "prompt")
}
# The keys of these events are also fields, so `metadata` names them without this prefix.
_EVENT_PREFIX = r"\Aevents\.(?!\*)(?:tpl\.|context_append\.|message\.|data-)?"


def metadata_limits(names: Iterable[str]) -> dict[str, str]:
    return {_METADATA_LIMIT + name: f"{name} is metadata, and so neither text nor a card" for name in names}


def source_limit(template: str, path: str) -> dict[str, str]:
    return {_SOURCE_LIMIT + template: f"{template} cards are read only from {path}"}


class ResponseNode(msgspec.Struct, frozen=True, gc=False):
    """A value in a response. `path` is written as in a fixture, and the items of a list share its `key`."""

    key: str
    value: Any
    path: str
    depth: int = 0

    def parsed(self) -> ResponseNode:
        return ResponseNode(self.key, decoded(self.value), self.path, self.depth) if type(self.value) is str else self


class RawResponse:
    """The events and fields of a pipeline's trace, as they were received."""

    def __init__(self, trace: Trace) -> None:
        self.trace, self.exchange = trace, trace.response
        self.dialect = self.exchange.dialect
        self.configured_metadata = self._configured(_METADATA_LIMIT) if trace.limits else set()
        # The `part_name` of everything that is not part of the answer.
        self.excluded = {*self.configured_metadata, *map(part_name, self.configured_metadata)}
        if self.dialect == "openai":
            self.excluded |= _OPENAI_REQUEST_PARTS

    def _configured(self, prefix: str) -> set[str]:
        return {key.removeprefix(prefix) for key in self.trace.limits if key.startswith(prefix)}

    def is_excluded(self, path: str) -> bool:
        return bool(self.excluded) and part_name(path) in self.excluded

    def has_configured_source(self, template: str | None) -> bool:
        """Return whether the configuration says where the cards of this template, or of any, are."""
        templates = self._configured(_SOURCE_LIMIT)
        return template in templates if template else bool(templates)

    def roots(self, skip: Callable[[StreamEvent], bool] = lambda _: False) -> list[ResponseNode]:
        """Return a node for each event that was not retracted or skipped, and for each field that repeats no event."""
        fields = self.exchange.fields
        events = [event for event in self.trace.events if type(event) is StreamEvent]
        if self.dialect == "vercel":
            events = _without_reset_steps(events)
        nodes = [ResponseNode(event.name, event.data, f"events.{event.name}") for event in events if not skip(event)]
        if not events:
            names: Iterable[str] = fields
        elif self.dialect in PROTOCOLS:
            names = fields.keys() & {IGNORED_LINES}
        else:
            repeated = {event.name for event in events}
            if self.dialect != "events":
                for node in nodes:
                    if type(node.value) is dict:
                        repeated.update(node.value)
            names = [name for name in fields if name not in repeated and name != "events"]
        return nodes + [ResponseNode(name, fields[name], name) for name in names]

    def children(self, node: ResponseNode) -> Iterator[ResponseNode]:
        """Yield the values inside an object or a list, without metadata and without messages of earlier turns."""
        if node.depth > MAX_DEPTH:
            return
        if type(node.value) is dict:
            for key, item in node.value.items():
                if not self.is_excluded(path := f"{node.path}.{key}"):
                    yield ResponseNode(key, item, path, node.depth + 1)
        elif type(node.value) is list:
            for item in self._current_turn(node.value):
                yield ResponseNode(node.key, item, f"{node.path}.*", node.depth + 1)

    def _current_turn(self, items: list[Any]) -> list[Any]:
        """Return the messages that follow the query. A list that holds no user message is returned whole."""
        from_user = [index for index, item in enumerate(items) if is_from_user(item)]
        if not from_user:
            return items
        sent = set(strings_in(self.exchange.body)).difference(_USER_ROLES, ["text"])
        # A graph may add user messages of its own after the query.
        queries = [index for index in from_user if not sent.isdisjoint(strings_in(items[index]))]
        last_query = (queries or from_user)[-1]
        return [item for item in items[last_query + 1 :] if not is_from_user(item)]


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


@functools.lru_cache(maxsize=4096)
def part_name(path: str) -> str:
    """Return a path as `metadata` names it: from a field, an event or a template down, with no steps for lists."""
    return re.sub(_EVENT_PREFIX, "", path).replace(".*", "")


def is_from_user(item: Any) -> bool:
    """Return whether `item` is a user's message, and not a tool result that has the user's role."""
    if type(item) is not dict or item.get("role", item.get("type")) not in _USER_ROLES:
        return False
    if item.keys().isdisjoint(("content", "parts", "text")):
        return False
    blocks = item.get("parts") or item.get("content")
    return type(blocks) is not list or any(type(block) is not dict or "text" in block for block in blocks)


def leaves_of(value: Any) -> Iterator[Any]:
    if type(value) not in (dict, list):
        yield value
        return
    items = value.values() if type(value) is dict else value
    for item in items:
        yield from leaves_of(item)


def strings_in(value: Any) -> Iterator[str]:
    return (leaf for leaf in leaves_of(value) if type(leaf) is str)


def embedded_json(text: str) -> Any:
    """Return the object or list that `text` holds, with or without a Markdown fence, or else None."""
    if text[:1] not in "{[` \n":
        return None
    bare = text.strip().removeprefix("```json").strip("`").strip()
    if not bare.startswith(("{", "[")):
        return None
    try:
        value = msgspec.json.decode(bare)
        if bare.count("{") + bare.count("[") > MAX_DEPTH:
            check_size(value, None)
    except (msgspec.MsgspecError, RecursionError, UnicodeError, InvalidInput):
        return None
    return value


def decoded(value: Any) -> Any:
    """Return the object or list that a string of JSON holds. Any other value is returned as it is."""
    inner = embedded_json(value) if type(value) is str else None
    return value if inner is None else inner
