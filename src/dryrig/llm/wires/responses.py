"""The OpenAI Responses wire format: reading a request, and writing a turn as a reply.

A tool in a namespace is named `NAMESPACE.TOOL`. The input of a tool that takes plain text is `{"input": TEXT}`.
"""

from __future__ import annotations

import json
import re
import time
import uuid
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from dryrig.core.events import ModelRequest, Part, RequestKind
from dryrig.core.text import SURROGATE
from dryrig.llm.script import ApiError, Call
from dryrig.llm.server import Response
from dryrig.llm.wires.messages import estimate_tokens

CALL_ITEMS = ("function_call", "custom_tool_call", "tool_search_call")
RESULT_ITEMS = ("function_call_output", "custom_tool_call_output", "tool_search_output")

# Codex runs these whether or not a request lists them.
_TEXT_TOOLS = ("apply_patch", "exec")
_SKILL_ROOT = re.compile(r"^- `(\w+)` = `(.*)`$", re.MULTILINE)
_SKILL_LINE = re.compile(r"^- (.+?): (?:(.*) )?\(file: (.+)\)$", re.MULTILINE)


class ListedSkill(NamedTuple):
    description: str
    path: str


def new_call_id() -> str:
    return f"call_{uuid.uuid4().hex[:24]}"


def read_request(headers: Mapping[str, str], body: dict[str, Any]) -> ModelRequest:
    """Codex says what a request is for in a header. From any other client, all are the conversation's."""
    about = json.loads(headers.get("x-codex-turn-metadata", "{}"))
    declared, in_subagent = about.get("request_kind", "turn"), "x-codex-parent-thread-id" in headers
    kind: RequestKind = "compaction" if declared == "compaction" else "side"
    if declared == "turn" and headers.get("x-openai-subagent", "collab_spawn") == "collab_spawn":
        kind = "subagent" if in_subagent else "main"
    parts = tuple(Part(role, text if text.isascii() else SURROGATE.sub("\ufffd", text)) for role, text in _texts(body))
    return ModelRequest(
        agent_id=about.get("thread_id") if in_subagent else None,
        kind=kind,
        model=str(body.get("model", "")),
        parts=parts,
        tools=tuple(dict(_tools(body))),
        skills={name: skill.description for name, skill in listed_skills(parts).items()},
    )


def listed_skills(parts: Sequence[Part]) -> dict[str, ListedSkill]:
    """The skills in the list that Codex shows the model."""
    skills = {}
    for part in parts:
        if part.role == "system" and part.text.startswith("<skills_instructions>"):
            roots = dict(_SKILL_ROOT.findall(part.text))
            for name, description, path in _SKILL_LINE.findall(part.text):
                root, _, rest = path.partition("/")
                skills[name] = ListedSkill(description, f"{roots[root]}/{rest}" if root in roots else path)
    return skills


def items_of(body: dict[str, Any]) -> list[dict[str, Any]]:
    given = body["input"]
    return [{"role": "user", "content": given}] if isinstance(given, str) else list(given)


def text_of(content: Any) -> str:
    return "\n".join(_pieces(content))


def call_in(item: dict[str, Any]) -> Call:
    """Arguments that are no JSON object are kept as `input`, since the model did send them."""
    if item["type"] == "tool_search_call":
        return Call("tool_search", dict(item.get("arguments") or {}))
    name = ".".join(filter(None, (item.get("namespace"), item["name"]))).removeprefix("functions.")
    written = item.get("input" if item["type"] == "custom_tool_call" else "arguments") or ""
    try:
        given = json.loads(written or "{}") if item["type"] == "function_call" else None
    except (ValueError, RecursionError):
        given = None
    return Call(name, given if isinstance(given, dict) else {"input": written})


def whole_reply(body: dict[str, Any], text: str, calls: Mapping[str, Call], input_tokens: int) -> dict[str, Any]:
    """`calls` are by their ids."""
    output: list[dict[str, Any]] = []
    if text:
        content = [{"type": "output_text", "text": text, "annotations": []}]
        output.append({"type": "message", "id": f"msg_{uuid.uuid4().hex}", "role": "assistant", "content": content})
    takes_text = {*_TEXT_TOOLS, *(name for name, tool in _tools(body) if tool.get("type") == "custom")}
    for call_id, call in calls.items():
        namespace, _, name = call.tool.rpartition(".")
        item: dict[str, Any] = {"call_id": call_id, "name": name, **({"namespace": namespace} if namespace else {})}
        if call.tool == "tool_search":
            item = {"type": "tool_search_call", "call_id": call_id, "execution": "client", "arguments": call.input}
        elif call.tool in takes_text and isinstance(call.input.get("input"), str):
            item |= {"type": "custom_tool_call", "id": f"ctc_{uuid.uuid4().hex}", "input": call.input["input"]}
        else:
            item |= {"type": "function_call", "id": f"fc_{uuid.uuid4().hex}", "arguments": json.dumps(call.input)}
        output.append(item)
    output_tokens = estimate_tokens(len(json.dumps(output)))
    return {
        "id": f"resp_{uuid.uuid4().hex}",
        "object": "response",
        "created_at": int(time.time()),
        "status": "completed",
        "model": str(body.get("model", "")),
        "output": [{**item, "status": "completed"} for item in output],
        "usage": {
            "input_tokens": input_tokens,
            "output_tokens": output_tokens,
            "total_tokens": input_tokens + output_tokens,
        },
    }


def as_response(body: dict[str, Any], whole: dict[str, Any]) -> Response:
    """A stream or one document, as the request asked."""
    if not body.get("stream"):
        return Response.json(whole)
    records = (
        f"event: {event['type']}\ndata: {json.dumps({**event, 'sequence_number': number})}\n\n"
        for number, event in enumerate(_events(whole))
    )
    return Response("".join(records).encode(), headers={"content-type": "text/event-stream"})


def refusal(error: ApiError) -> Response:
    kind = "server_error" if error.status >= 500 else "invalid_request_error"
    return Response.json({"error": {"message": error.message, "type": kind, "param": None, "code": None}}, error.status)


def _events(whole: dict[str, Any]) -> Iterator[dict[str, Any]]:
    yield {"type": "response.created", "response": {**whole, "status": "in_progress", "output": [], "usage": None}}
    for index, item in enumerate(whole["output"]):
        if item["type"] == "tool_search_call":
            yield {"type": "response.output_item.done", "output_index": index, "item": item}
            continue
        field = {"message": "content", "function_call": "arguments", "custom_tool_call": "input"}[item["type"]]
        empty = {**item, "status": "in_progress", field: [] if field == "content" else ""}
        at = {"output_index": index, "item_id": item["id"]}
        yield {"type": "response.output_item.added", "output_index": index, "item": empty}
        if field == "content":
            at["content_index"], part = 0, item["content"][0]
            yield {"type": "response.content_part.added", **at, "part": {**part, "text": ""}}
            yield {"type": "response.output_text.delta", **at, "delta": part["text"]}
            yield {"type": "response.output_text.done", **at, "text": part["text"]}
            yield {"type": "response.content_part.done", **at, "part": part}
        else:
            yield {"type": f"response.{item['type']}_{field}.delta", **at, "delta": item[field]}
            yield {"type": f"response.{item['type']}_{field}.done", **at, field: item[field]}
        yield {"type": "response.output_item.done", "output_index": index, "item": item}
    yield {"type": "response.completed", "response": whole}


def _tools(body: dict[str, Any]) -> Iterator[tuple[str, dict[str, Any]]]:
    """Tools also come as items: for a model that calls them from JavaScript, and as what a tool search found."""
    for holder in (body, *items_of(body)):
        for tool in holder.get("tools") or ():
            if tool.get("type") == "namespace":
                named = ((f"{tool['name']}.{member['name']}", member) for member in tool.get("tools") or ())
                yield from ((name.removeprefix("functions."), member) for name, member in named)
            else:
                yield str(tool.get("name") or tool.get("type")), tool


def _texts(body: dict[str, Any]) -> Iterator[tuple[Any, str]]:
    yield from (("system", text) for text in _pieces(body.get("instructions")))
    for name, tool in _tools(body):
        schema = json.dumps(tool.get("parameters", {}), ensure_ascii=False)
        yield "tool_definition", f"{name}: {tool.get('description', '')}\n{schema}"
    for item in items_of(body):
        if item.get("type") in CALL_ITEMS:
            call = call_in(item)
            yield "assistant", f"{call.tool} {json.dumps(call.input, ensure_ascii=False)}"
        elif item.get("type") in RESULT_ITEMS:
            yield "tool_result", text_of(item.get("output"))
        else:
            role = {"developer": "system", "system": "system", "assistant": "assistant"}.get(item.get("role", ""))
            yield from ((role or "user", text) for text in _pieces(item.get("content")))


def _pieces(content: Any) -> Iterator[str]:
    for piece in [content] if isinstance(content, str) else content or ():
        # With a model that dryrig plays, what Codex takes for encrypted is the plain text that it was given.
        text = piece if isinstance(piece, str) else piece.get("text", piece.get("encrypted_content"))
        if isinstance(text, str):
            yield text
