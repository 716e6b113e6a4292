"""`fake_mcp`: MCP servers with scripted tools. This module validates them, and `mcp_server.py` serves them."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from typing import Any, Self

import msgspec

from dryrig.agents.world.answers import Answer, Times, checked_output, parse_answers
from dryrig.checks.agents.tools import validate_input
from dryrig.checks.framework.base import as_data, map_leaves
from dryrig.core.errors import InvalidInput
from dryrig.core.text import shorten
from dryrig.core.typos import is_typo, unknown
from dryrig.files.validation import as_json, convert, inside

_SERVER_NAME = re.compile(r"[\w-][\w.: -]{0,127}", re.ASCII)
_TOOL_NAME = re.compile(r"[\w.-]{1,128}", re.ASCII)
_ANSWER_KEYS = ("args", "times", "result", "error", "content", "structured_content", "is_error")
_TOOL_KEYS = (*_ANSWER_KEYS, "answers", "description", "input_schema", "annotations")
# A mapping with one of these is not itself a JSON result.
_CERTAIN_KEYS = frozenset({"result", "error", "answers", "input_schema"})
# The protocol's own spellings, and the name that a script gives to arguments.
_ALIASES = {
    "input": "args",
    "arguments": "args",
    "inputSchema": "input_schema",
    "isError": "is_error",
    "structuredContent": "structured_content",
}
# The fields that each type of content block requires.
_BLOCK_FIELDS: dict[str, dict[str, Any]] = {
    "text": {"text": str},
    "image": {"data": bytes, "mimeType": str},
    "audio": {"data": bytes, "mimeType": str},
    "resource": {"resource": dict},
    "resource_link": {"uri": str, "name": str},
}


class ToolAnswer(Answer, frozen=True, kw_only=True):
    """The protocol's `CallToolResult` for the calls that have these `args`, at most `times` times."""

    result: dict[str, Any]
    args: dict[str, Any] = msgspec.field(default_factory=dict)

    def covers(self, other: Self) -> bool:
        # By `==`, True would equal 1.
        return all(key in other.args and repr(value) == repr(other.args[key]) for key, value in self.args.items())


class FakeTool(msgspec.Struct, frozen=True, kw_only=True):
    """One tool. `listing` is its entry in the reply to `tools/list`."""

    listing: dict[str, Any]
    answers: tuple[ToolAnswer, ...]


FakeServers = dict[str, dict[str, FakeTool]]


def parse_fake_mcp(value: object) -> FakeServers:
    """Validate the `fake_mcp` argument. The path of an error starts inside it."""
    example = "as in {notes: {search: three notes}}"
    if not isinstance(value, Mapping):
        raise InvalidInput(f"fake_mcp must map each server to its tools, {example}")
    servers: FakeServers = {}
    for server, tools in value.items():
        with inside(str(server)):
            _check_name(server, _SERVER_NAME, "a server")
            if not isinstance(tools, Mapping):
                raise InvalidInput(f"fake_mcp: {server} must map each of its tools to a result, {example}")
            servers[server] = {}
            for name, written in tools.items():
                with inside(str(name)):
                    _check_name(name, _TOOL_NAME, "a tool")
                    servers[server][name] = _parse_tool(name, as_json(map_leaves(as_data, written), name))
    return servers


def text_result(text: str, *, is_error: bool = False) -> dict[str, Any]:
    return {"content": [{"type": "text", "text": text}], **({"isError": True} if is_error else {})}


def _check_name(name: object, pattern: re.Pattern[str], what: str) -> None:
    if not isinstance(name, str) or not pattern.fullmatch(name) or name.startswith("mcp__"):
        advice = "use letters, digits, _ and -, without the prefix mcp__"
        raise InvalidInput(f"fake_mcp: {shorten(repr(name), 80)} cannot be the name of {what}; {advice}")


def _parse_tool(name: str, written: Any) -> FakeTool:
    listing: dict[str, Any] = {"name": name, "description": name}
    if isinstance(written, list) and any(_has_keys_of(item, _ANSWER_KEYS) for item in written):
        answers = _parse_answers(written)
    elif _has_keys_of(written, _TOOL_KEYS):
        fields = _fields(written, _TOOL_KEYS)
        for key, listed_as, kind in (
            ("description", "description", str),
            ("input_schema", "inputSchema", dict),
            ("annotations", "annotations", dict),
        ):
            if key in fields:
                listing[listed_as] = _checked(fields, key, kind)
                del fields[key]
        if "answers" not in fields:
            answers = (_parse_answer(fields),)
        elif len(fields) > 1:
            raise InvalidInput(f"beside `answers`, `{min(fields.keys() - {'answers'})}` belongs in one of the answers")
        else:
            items = _checked(fields, "answers", list)
            with inside("answers"):
                answers = _parse_answers(items)
    else:
        answers = (ToolAnswer(result={"content": _content(written)}),)
    listing["inputSchema"] = _input_schema(listing.get("inputSchema"), answers)
    return FakeTool(listing=listing, answers=answers)


def _has_keys_of(written: object, valid: tuple[str, ...]) -> bool:
    """Return whether a value describes a tool or an answer, perhaps with a typo, and is not itself a result."""
    if not isinstance(written, dict):
        return False
    keys = {_ALIASES.get(key) or str(key) for key in written}
    is_close = all(any(is_typo(key, name) for name in valid) for key in keys)
    return bool(keys & _CERTAIN_KEYS) or (is_close and not keys.isdisjoint(valid))


def _fields(written: dict[str, Any], valid: tuple[str, ...]) -> dict[str, Any]:
    for key in written:
        if _ALIASES.get(key, key) not in valid:
            raise InvalidInput(
                f"{unknown('key', key, valid)} (to return this mapping, put it under `result`)", path=(key,)
            )
    return {_ALIASES.get(key, key): value for key, value in written.items() if value is not None}


def _checked(fields: dict[str, Any], key: str, kind: Any) -> Any:
    with inside(key):
        return convert(fields.get(key), kind, key)


def _parse_answers(written: list[Any]) -> tuple[ToolAnswer, ...]:
    def parse(item: Any) -> ToolAnswer:
        return _parse_answer(_fields(item, _ANSWER_KEYS) if isinstance(item, dict) else {"result": item})

    return parse_answers(written, parse)


def _parse_answer(fields: dict[str, Any]) -> ToolAnswer:
    given: list[str] = [key for key in ("result", "error", "content") if key in fields]
    key, *others = given or ["structured_content"]
    if others:
        raise InvalidInput(f"an answer has either `{key}` or `{others[0]}`, not both", path=(others[0],))
    value = fields.get(key)
    with inside(key):
        if isinstance(value, bool) and key == "error":
            raise InvalidInput("error is the text of the error")
        is_blocks = key == "content" and isinstance(value, list)
        result: dict[str, Any] = {"content": _checked_blocks(value) if is_blocks else _content(value)}
    if "structured_content" in fields:
        result["structuredContent"] = _checked(fields, "structured_content", dict)
    if _checked(fields, "is_error", bool | None) or key == "error":
        result["isError"] = True
    args = _checked(fields, "args", dict | None) or {}
    with inside("args"):
        validate_input(args)
    return ToolAnswer(result=result, args=args, times=_checked(fields, "times", Times | None))


def _content(value: Any) -> list[Any]:
    """Return the content blocks for a result: those that it is made of, or else its text or JSON."""
    blocks = value if isinstance(value, list) else [value]
    if blocks and all(map(_is_block, blocks)):
        return _checked_blocks(blocks)
    value = checked_output(value, "result")
    return [{"type": "text", "text": value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)}]


def _is_block(value: Any) -> bool:
    required = _BLOCK_FIELDS.get(str(value.get("type"))) if isinstance(value, dict) else None
    return required is not None and required.keys() <= value.keys()


def _checked_blocks(blocks: Any) -> list[Any]:
    for index, block in enumerate(blocks):
        with inside(index):
            kind = _checked(convert(block, dict, "a content block"), "type", str)
            if kind not in _BLOCK_FIELDS:
                raise InvalidInput(unknown("type of content", kind, _BLOCK_FIELDS), path=("type",))
            for key, field_type in _BLOCK_FIELDS[kind].items():
                _checked(block, key, field_type)
            if kind == "resource":
                with inside("resource"):
                    for key in ("uri", "blob" if "blob" in block["resource"] else "text"):
                        _checked(block["resource"], key, str)
    return list(blocks)


def _input_schema(written: dict[str, Any] | None, answers: tuple[ToolAnswer, ...]) -> dict[str, Any]:
    """Return the tool's schema. Without one, a model is told the names of the arguments that the answers mention."""
    if written is None:
        properties: dict[str, Any] = {name: {} for answer in answers for name in answer.args}
        return {"type": "object", "properties": properties, "additionalProperties": True}
    with inside("input_schema"):
        if written.get("type", "object") != "object" or (written and not written.keys() & {"type", "properties"}):
            example = "{type: object, properties: {query: {type: string}}}"
            raise InvalidInput(f"input_schema must be the JSON Schema of an object, such as {example}")
        _checked(written, "properties", dict[str, dict[str, Any]] | None)
        _checked(written, "required", list[str] | None)
    return {"type": "object", **written}
