"""The tool calls in a pipeline's response, found by their shape. Not every call becomes a card."""

from __future__ import annotations

from typing import Any

import msgspec

from dryrig.checks.raw_response import embedded_json, part_name, parts_to_leave_out, sections, this_turn
from dryrig.checks.typos import words_of
from dryrig.core.events import Card
from dryrig.core.trace import Trace
from dryrig.files.documents import MAX_DEPTH

ARGUMENT_KEYS = ("args", "arguments", "input", "tool_input", "tool_args")
# The dialects in which a card holds both the arguments and the output of a call.
WITH_OUTPUTS = ("vercel", "ag-ui")

_ID_KEYS = ("toolCallId", "tool_call_id", "call_id", "id")


class RawCall(msgspec.Struct):
    """`name` is empty for the output of a call that an earlier response started."""

    name: str = ""
    input: Any = None
    input_pieces: list[str] = []
    output: Any = None
    # Run by the model's provider, as a web search is.
    is_built_in: bool = False

    @property
    def arguments(self) -> dict[str, Any]:
        value = _decoded(self.input or "".join(self.input_pieces))
        return value if type(value) is dict else {}


def calls_in(trace: Trace) -> list[RawCall]:
    finder = _Finder(trace)
    for section in sections(trace):
        finder.visit(section.value, section.name, section.where, "", 0)
    return list(finder.calls.values())


def tool_named_by(item: dict[str, Any], key: str) -> str | None:
    """The tool's name, if this object, found under `key`, is a call or its result."""
    name = item.get("toolName") or item.get("toolCallName") or item.get("tool_name")
    if type(name) is str:
        return name
    kind = item["type"] if type(item.get("type")) is str else ""
    name = item.get("name") or item.get("tool")
    if type(name) is not str:
        return kind.removesuffix("_call") if kind.endswith("_call") and "id" in item else None
    is_labelled = not {"tool", "tools", "function", "functions"}.isdisjoint((*words_of(key), *words_of(kind)))
    is_definition = "description" in item and not item.keys().isdisjoint(("parameters", "input_schema", "inputSchema"))
    has_arguments = not item.keys().isdisjoint((*ARGUMENT_KEYS, "tool", "tool_call_id"))
    return name if has_arguments or (is_labelled and not is_definition) else None


def cards_as_asked(trace: Trace) -> list[Card] | None:
    """The cards with the arguments that an output replaced put back, and then those of the calls that gave no card.

    None if there is no such call. A call whose output is a list gives rows, which hold no arguments.
    """
    if trace.response.dialect not in WITH_OUTPUTS:
        return None
    cards = trace.cards
    for call in calls_in(trace):
        arguments, output = call.arguments, call.output
        if not arguments or type(output) is list:
            continue
        if type(output) is not dict:
            output = {} if output is None else {"output": output}
        shown, asked = (Card(template=call.name, props=p) for p in ({**arguments, **output}, {**output, **arguments}))
        if shown in cards:
            cards[cards.index(shown)] = asked
        else:
            cards.append(asked)
    return None if cards == trace.cards else cards


class _Finder:
    def __init__(self, trace: Trace) -> None:
        self._trace, self._left_out = trace, parts_to_leave_out(trace)
        self.calls: dict[str, RawCall] = {}

    def visit(self, value: Any, key: str, where: str, outer_id: str, depth: int) -> None:
        if (self._left_out and part_name(where) in self._left_out) or depth > MAX_DEPTH:
            return
        value = _decoded(value)
        if type(value) is list:
            for item in this_turn(value, self._trace):
                self.visit(item, key, where, "", depth + 1)
        elif type(value) is dict:
            call_id = next((value[name] for name in _ID_KEYS if value.get(name) and type(value[name]) is str), outer_id)
            name = tool_named_by(value, key)
            # The Responses API names a call again where its arguments end.
            if (name or ("toolCallId" in value and call_id)) and "item_id" not in value:
                self._add(value, name or "", call_id)
                return
            for inner, item in value.items():
                inner_id = call_id if inner in ("function", "custom") else ""
                self.visit(item, inner, f"{where}.{inner}", inner_id, depth + 1)

    def _add(self, item: dict[str, Any], name: str, call_id: str) -> None:
        call = self.calls.setdefault(call_id or name, RawCall())
        call.name = name or call.name
        call.is_built_in = item.get("type") in ("server_tool_use", f"{name}_call")
        call.input = next(filter(None, map(item.get, ARGUMENT_KEYS)), call.input)
        if type(item.get("delta")) is str:
            call.input_pieces.append(item["delta"])
        if "output" in item:
            call.output = item["output"]
        elif "content" in item:
            call.output = _decoded(_text_of(item["content"]))


def _text_of(content: Any) -> Any:
    if type(content) is list:
        return "".join(str(block.get("text") or "") for block in content if type(block) is dict)
    return content


def _decoded(value: Any) -> Any:
    inner = embedded_json(value) if type(value) is str else None
    return value if inner is None else inner
