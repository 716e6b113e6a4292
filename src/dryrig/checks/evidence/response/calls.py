"""Finds the tool calls in a pipeline's response by their shape. Not every call becomes a card."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec.structs import replace

from dryrig.checks.evidence.response.tree import RawResponse, ResponseNode, decoded
from dryrig.core.events import Card
from dryrig.core.trace import Trace
from dryrig.core.typos import words_of

ARGUMENT_KEYS = ("args", "arguments", "input", "tool_input", "tool_args")

# The dialects in which a card holds both the arguments and the output of a call.
_DIALECTS_WITH_OUTPUTS = ("vercel", "ag-ui")
_ID_KEYS = ("toolCallId", "tool_call_id", "call_id", "id")
_TOOL_WORDS = frozenset({"tool", "tools", "function", "functions"})


class RawCall(msgspec.Struct):
    """A tool call, merged from all its fragments. `name` is empty if an earlier response started the call."""

    name: str = ""
    input: Any = None
    input_pieces: list[str] = []
    output: Any = None
    # Whether the model's provider runs it, as it does a web search.
    is_built_in: bool = False

    def merge(self, fragment: dict[str, Any], name: str) -> None:
        self.name = name or self.name
        self.is_built_in = fragment.get("type") in ("server_tool_use", f"{name}_call")
        self.input = next(filter(None, map(fragment.get, ARGUMENT_KEYS)), self.input)
        if type(fragment.get("delta")) is str:
            self.input_pieces.append(fragment["delta"])
        if "output" in fragment:
            self.output = fragment["output"]
        elif "content" in fragment:
            content = fragment["content"]
            if type(content) is list:
                content = "".join(str(block.get("text") or "") for block in content if type(block) is dict)
            self.output = decoded(content)


def find_calls(response: RawResponse) -> list[RawCall]:
    calls: dict[str, RawCall] = {}
    for root in response.roots():
        if not response.is_excluded(root.path):
            for fragment, name, call_id in _fragments(response, root):
                calls.setdefault(call_id or name, RawCall()).merge(fragment, name)
    return list(calls.values())


def _fragments(response: RawResponse, node: ResponseNode, outer_id: str = "") -> Iterator[tuple[Any, str, str]]:
    """Yield each object that is part of a call, with the tool's name and the call's id."""
    node = node.parsed()
    value, call_id = node.value, ""
    if type(value) is dict:
        call_id = next((value[key] for key in _ID_KEYS if value.get(key) and type(value[key]) is str), outer_id)
        name = tool_name_of(value, node.key)
        # The Responses API names a call again, with an `item_id`, where its arguments end.
        if (name or ("toolCallId" in value and call_id)) and "item_id" not in value:
            yield value, name or "", call_id
            return
    for child in response.children(node):
        if type(value) is list:
            # Without a step for the list, `metadata` also matches the keys of the objects in an event's list.
            yield from _fragments(response, replace(child, path=node.path))
        else:
            yield from _fragments(response, child, call_id if child.key in ("function", "custom") else "")


def tool_name_of(item: dict[str, Any], key: str) -> str | None:
    """Return the tool's name if this object, found under `key`, is a call or its result."""
    name = item.get("toolName") or item.get("toolCallName") or item.get("tool_name")
    if type(name) is str:
        return name
    kind = item["type"] if type(item.get("type")) is str else ""
    name = item.get("name") or item.get("tool")
    if type(name) is not str:
        return kind.removesuffix("_call") if kind.endswith("_call") and "id" in item else None
    is_labelled = not _TOOL_WORDS.isdisjoint((*words_of(key), *words_of(kind)))
    is_definition = "description" in item and not item.keys().isdisjoint(("parameters", "input_schema", "inputSchema"))
    has_arguments = not item.keys().isdisjoint((*ARGUMENT_KEYS, "tool", "tool_call_id"))
    return name if has_arguments or (is_labelled and not is_definition) else None


def cards_with_arguments(trace: Trace) -> list[Card]:
    """Return the cards as they would be if a call's arguments took precedence over its output.

    Calls that gave no card get one at the end. The list is empty if it would equal `trace.cards`.
    """
    if trace.response.dialect not in _DIALECTS_WITH_OUTPUTS:
        return []
    cards = trace.cards
    for call in find_calls(RawResponse(trace)):
        arguments, output = decoded(call.input or "".join(call.input_pieces)), call.output
        # An output that is a list gives one card for each row, and those hold no arguments.
        if type(arguments) is not dict or not arguments or type(output) is list:
            continue
        if type(output) is not dict:
            output = {} if output is None else {"output": output}
        as_read = Card(template=call.name, props={**arguments, **output})
        with_arguments = Card(template=call.name, props={**output, **arguments})
        if as_read in cards:
            cards[cards.index(as_read)] = with_arguments
        else:
            cards.append(with_arguments)
    return [] if cards == trace.cards else cards
