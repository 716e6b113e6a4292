"""The Anthropic Messages wire format: reading a request, and writing a turn as a reply."""

from __future__ import annotations

import json
import re
import uuid
from collections.abc import Iterator, Mapping
from typing import Any

from dryrig.core.events import ModelRequest, Part, RequestKind
from dryrig.core.text import SURROGATE
from dryrig.llm.script import ApiError, Turn

VERDICT_TOOL = "StructuredOutput"

_ERROR_TYPES = {
    400: "invalid_request_error",
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    529: "overloaded_error",
}
_SKILL_LIST = re.compile(r"The following skills are available for use with the Skill tool:\n\n((?:- .*\n?)+)")
_SKILL_LINE = re.compile(r"^- (.+?)(?: \([^()]*\))?(?:: (.*))?$", re.MULTILINE)


def read_request(headers: Mapping[str, str], body: dict[str, Any]) -> ModelRequest:
    parts = parts_of(body)
    return ModelRequest(
        agent_id=headers.get("x-claude-code-agent-id"),
        kind=request_kind(headers, body),
        model=str(body.get("model", "")),
        parts=parts,
        tools=tool_names(body),
        skills=offered_skills(parts),
    )


def request_kind(headers: Mapping[str, str], body: dict[str, Any]) -> RequestKind:
    """Claude Code says what a request is for in a header. From any other client, all are the conversation's."""
    declared = headers.get("x-claude-code-request-class", "main")
    if declared == "subagent":
        # An agent hook is a subagent with no type, which must answer through one tool.
        is_hook = VERDICT_TOOL in tool_names(body) and "x-claude-code-agent-type" not in headers
        return "hook" if is_hook else "subagent"
    if declared == "auxiliary":
        asked_for = (body.get("output_config") or {}).get("format") or {}
        return "hook" if "ok" in asked_for.get("schema", {}).get("properties", {}) else "side"
    return "main" if declared == "main" else "compaction" if declared == "compaction" else "side"


def tool_names(body: dict[str, Any]) -> tuple[str, ...]:
    return tuple(str(tool.get("name")) for tool in body.get("tools") or ())


def parts_of(body: dict[str, Any]) -> tuple[Part, ...]:
    def pieces(role: Any, content: Any) -> Iterator[tuple[Any, str]]:
        for block in [content] if isinstance(content, str) else content or ():
            if isinstance(block, str):
                yield role, block
            elif block.get("type") == "tool_result":
                yield from pieces("tool_result", block.get("content"))
            elif block.get("type") == "tool_use":
                yield role, f"{block.get('name')} {json.dumps(block.get('input'), ensure_ascii=False)}"
            elif "text" in block:
                yield role, block["text"]

    found = list(pieces("system", body.get("system")))
    for tool in body.get("tools") or ():
        schema = json.dumps(tool.get("input_schema", {}), ensure_ascii=False)
        found.append(("tool_definition", f"{tool.get('name')}: {tool.get('description', '')}\n{schema}"))
    for message in body["messages"]:
        found += pieces(message["role"] if message["role"] in ("system", "assistant") else "user", message["content"])
    return tuple(Part(role, text if text.isascii() else SURROGATE.sub("\ufffd", text)) for role, text in found)


def offered_skills(parts: tuple[Part, ...]) -> dict[str, str]:
    """The skills in the list that Claude Code shows the model, with their descriptions."""
    lists = (found[1] for part in parts if part.role in ("system", "user") for found in _SKILL_LIST.finditer(part.text))
    return {line[1]: line[2] or "" for text in lists for line in _SKILL_LINE.finditer(text)}


def message(turn: Turn, model: str, input_tokens: int) -> dict[str, Any]:
    content: list[dict[str, Any]] = [{"type": "text", "text": turn.text}] if turn.text else []
    content += [
        {"type": "tool_use", "id": f"toolu_{uuid.uuid4().hex[:24]}", "name": call.tool, "input": call.input}
        for call in turn.calls
    ]
    return {
        "id": f"msg_{uuid.uuid4().hex[:24]}",
        "type": "message",
        "role": "assistant",
        "model": model,
        "content": content,
        "stop_reason": "tool_use" if turn.calls else "end_turn",
        "stop_sequence": None,
        "usage": {"input_tokens": input_tokens, "output_tokens": estimate_tokens(len(json.dumps(content)))},
    }


def as_stream(whole: dict[str, Any]) -> bytes:
    start: dict[str, Any] = {
        **whole,
        "content": [],
        "stop_reason": None,
        "usage": {**whole["usage"], "output_tokens": 0},
    }
    events: list[dict[str, Any]] = [{"type": "message_start", "message": start}]
    for index, block in enumerate(whole["content"]):
        empty, deltas = _in_pieces(block)
        events += [
            {"type": "content_block_start", "index": index, "content_block": {**block, **empty}},
            *({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas),
            {"type": "content_block_stop", "index": index},
        ]
    ending = {"stop_reason": whole["stop_reason"], "stop_sequence": None}
    events.append(
        {"type": "message_delta", "delta": ending, "usage": {"output_tokens": whole["usage"]["output_tokens"]}}
    )
    events.append({"type": "message_stop"})
    return "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events).encode()


def _in_pieces(block: dict[str, Any]) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    """The fields that start empty, and the deltas that fill them."""
    if "input" in block:
        return {"input": {}}, [{"type": "input_json_delta", "partial_json": json.dumps(block["input"])}]
    names = [name for name in ("text", "thinking", "signature") if name in block]
    return dict.fromkeys(names, ""), [{"type": f"{name}_delta", name: block[name]} for name in names]


def error_body(error: ApiError) -> dict[str, Any]:
    return {"type": "error", "error": {"type": _ERROR_TYPES.get(error.status, "api_error"), "message": error.message}}


def estimate_tokens(characters: int) -> int:
    return characters // 4 + 1
