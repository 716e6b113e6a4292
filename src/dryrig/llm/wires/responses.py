"""The OpenAI Responses API, with the headers in which Codex says what a request is for.

A tool in a namespace is named `NAMESPACE.TOOL`. The input of a tool that takes plain text is `{"input": TEXT}`.
"""

from __future__ import annotations

import json
import re
import time
import uuid
from collections.abc import Iterator, Mapping
from typing import Any

from dryrig.core.events import ModelRequest, RequestKind
from dryrig.core.reported_costs import reported_cost
from dryrig.http.urls import check_url
from dryrig.llm.costs import openai_tokens
from dryrig.llm.destination import Destination, api_url, bearer_destination, getenv
from dryrig.llm.remote import ModelAnswer, RemoteModel
from dryrig.llm.script import ApiError, Call, ModelTurn
from dryrig.llm.wires import base
from dryrig.llm.wires.base import HttpRequest, HttpResponse, TurnRequest, Wire

OPENAI_URL = "https://api.openai.com"
CALL_ITEMS = ("function_call", "custom_tool_call", "tool_search_call")
RESULT_ITEMS = ("function_call_output", "custom_tool_call_output", "tool_search_output")

_NO_KEY = "there is no key for the model: set OPENAI_API_KEY, or give the base URL of a local server"
_FINAL_EVENTS = ("response.completed", "response.incomplete", "response.failed")
_ROLES = {"developer": "system", "system": "system", "assistant": "assistant"}
# Codex runs these whether or not a request lists them.
_TEXT_TOOLS = ("apply_patch", "exec")
_SKILL_LIST = "<skills_instructions>"
_SKILL_LINE = re.compile(r"^- (.+?): (?:(.*) )?\(file: .+\)$", re.MULTILINE)


class ResponsesWire(Wire):
    """The OpenAI Responses API."""

    name = "Responses"
    path = "/v1/responses"
    forwarded_headers = (
        *("openai-", "x-codex-", "x-openai-"),
        *("session-id", "thread-id", "originator", "user-agent", "accept"),
    )

    def handles(self, path: str) -> bool:
        # OpenAI's clients add no `/v1` to a base URL that lacks it.
        return path.endswith("/responses")

    def subagent_started_by(self, call: Call) -> tuple[Any, Any] | None:
        if call.tool.endswith(".spawn_agent"):
            return call.input.get("agent_type", "default"), call.input.get("message")
        return super().subagent_started_by(call)

    def read_request(self, request: HttpRequest) -> TurnRequest:
        headers, body = request.headers, json.loads(request.body)
        metadata = json.loads(headers.get("x-codex-turn-metadata", "{}"))
        declared_kind = metadata.get("request_kind", "turn")
        in_subagent = "x-codex-parent-thread-id" in headers
        kind: RequestKind = "compaction" if declared_kind == "compaction" else "side"
        if declared_kind == "turn" and headers.get("x-openai-subagent", "collab_spawn") == "collab_spawn":
            kind = "subagent" if in_subagent else "main"
        parts = base.make_parts(_texts_in(body))
        skill_lists = [part.text for part in parts if part.role == "system" and part.text.startswith(_SKILL_LIST)]
        event = ModelRequest(
            agent_id=metadata.get("thread_id") if in_subagent else None,
            kind=kind,
            model=str(body.get("model", "")),
            parts=parts,
            tools=tuple(dict(_tools_in(body))),
            skills=dict(_SKILL_LINE.findall("\n".join(skill_lists))),
        )
        return TurnRequest(request, body, event, bool(body.get("stream")))

    def write_reply(
        self, request: TurnRequest, text: str, calls: Mapping[str, Call], input_tokens: int | None
    ) -> tuple[HttpResponse, int]:
        reply = build_response(request.body, text, calls, input_tokens or 0)
        output_tokens = reply["usage"]["output_tokens"]
        if input_tokens is None:
            reply["usage"], output_tokens = None, 0
        return stream_response(reply) if request.stream else HttpResponse.json(reply), output_tokens

    def write_error(self, error: ApiError) -> HttpResponse:
        kind = "server_error" if error.status >= 500 else "invalid_request_error"
        details = {"message": error.message, "type": kind, "param": None, "code": None}
        return HttpResponse.json({"error": details}, error.status)

    def destination(self, model: RemoteModel) -> Destination:
        base_url = model.base_url or check_url(getenv("OPENAI_BASE_URL") or OPENAI_URL, "OPENAI_BASE_URL")
        url = api_url(base_url, self.path)
        return bearer_destination(model, url, ("OPENAI_API_KEY", "CODEX_API_KEY"), no_key=_NO_KEY)

    def read_answer(self, body: bytes) -> ModelAnswer:
        # Codex reads only streams, so an answer in one document would reach it as no answer.
        reply, items = _assemble_stream(body)
        calls = [item for item in items if item["type"] in CALL_ITEMS and item.get("call_id")]
        text = "\n".join(text_of(item["content"]) for item in items if item["type"] == "message")
        usage = reply.get("usage") or {}
        return ModelAnswer(
            turn=ModelTurn(text, tuple(map(call_in, calls))),
            call_ids=tuple(str(call["call_id"]) for call in calls),
            tokens=openai_tokens(usage, "input_tokens", "output_tokens"),
            cost_usd=reported_cost(usage),
        )


RESPONSES = ResponsesWire()


def items_of(body: dict[str, Any]) -> list[dict[str, Any]]:
    """Return the input items of a request."""
    items = body["input"]
    return [{"role": "user", "content": items}] if isinstance(items, str) else list(items)


def text_of(content: Any) -> str:
    """Return the text of an item's content."""
    return "\n".join(_text_pieces(content))


def call_in(item: dict[str, Any]) -> Call:
    """Return the call in one of `CALL_ITEMS`. Arguments that are not a JSON object are kept, under `input`."""
    if item["type"] == "tool_search_call":
        return Call("tool_search", dict(item.get("arguments") or {}))
    name = ".".join(filter(None, (item.get("namespace"), item["name"]))).removeprefix("functions.")
    raw = item.get("input" if item["type"] == "custom_tool_call" else "arguments") or ""
    try:
        arguments = json.loads(raw or "{}") if item["type"] == "function_call" else None
    except (ValueError, RecursionError):
        arguments = None
    return Call(name, arguments if isinstance(arguments, dict) else {"input": raw})


def _tools_in(body: dict[str, Any]) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield each tool with its name. Items hold tools too: those called from JavaScript, and those a search found."""
    for holder in (body, *items_of(body)):
        for tool in holder.get("tools") or ():
            if tool.get("type") != "namespace":
                yield str(tool.get("name") or tool.get("type")), tool
                continue
            for member in tool.get("tools") or ():
                yield f"{tool['name']}.{member['name']}".removeprefix("functions."), member


def _texts_in(body: dict[str, Any]) -> Iterator[tuple[str, str]]:
    for text in _text_pieces(body.get("instructions")):
        yield "system", text
    for name, tool in _tools_in(body):
        yield base.describe_tool(name, tool.get("description", ""), tool.get("parameters", {}))
    for item in items_of(body):
        if item.get("type") in CALL_ITEMS:
            call = call_in(item)
            yield "assistant", f"{call.tool} {json.dumps(call.input, ensure_ascii=False)}"
        elif item.get("type") in RESULT_ITEMS:
            yield "tool_result", text_of(item.get("output"))
        else:
            for text in _text_pieces(item.get("content")):
                yield _ROLES.get(item.get("role", ""), "user"), text


def _text_pieces(content: Any) -> Iterator[str]:
    pieces = [content] if isinstance(content, str) else content
    for piece in pieces or ():
        # The scripted model does not encrypt, so `encrypted_content` is the plain text that it sent.
        text = piece if isinstance(piece, str) else piece.get("text", piece.get("encrypted_content"))
        if isinstance(text, str):
            yield text


def build_response(body: dict[str, Any], text: str, calls: Mapping[str, Call], input_tokens: int) -> dict[str, Any]:
    """Return the reply to the request `body`, as one document."""
    output: list[dict[str, Any]] = []
    if text:
        content = [{"type": "output_text", "text": text, "annotations": []}]
        output.append({"type": "message", "id": f"msg_{uuid.uuid4().hex}", "role": "assistant", "content": content})
    text_tools = {*_TEXT_TOOLS, *(name for name, tool in _tools_in(body) if tool.get("type") == "custom")}
    output += [_call_item(call_id, call, text_tools) for call_id, call in calls.items()]
    output_tokens = base.estimate_tokens(len(json.dumps(output)))
    usage = {"input_tokens": input_tokens, "output_tokens": output_tokens, "total_tokens": input_tokens + output_tokens}
    return {
        "id": f"resp_{uuid.uuid4().hex}",
        "object": "response",
        "created_at": int(time.time()),
        "status": "completed",
        "model": str(body.get("model", "")),
        "output": [{**item, "status": "completed"} for item in output],
        "usage": usage,
    }


def _call_item(call_id: str, call: Call, text_tools: set[str]) -> dict[str, Any]:
    if call.tool == "tool_search":
        return {"type": "tool_search_call", "call_id": call_id, "execution": "client", "arguments": call.input}
    namespace, _, name = call.tool.rpartition(".")
    item = {"call_id": call_id, "name": name}
    if namespace:
        item["namespace"] = namespace
    if call.tool in text_tools and isinstance(call.input.get("input"), str):
        return item | {"type": "custom_tool_call", "id": f"ctc_{uuid.uuid4().hex}", "input": call.input["input"]}
    return item | {"type": "function_call", "id": f"fc_{uuid.uuid4().hex}", "arguments": json.dumps(call.input)}


def stream_response(reply: dict[str, Any]) -> HttpResponse:
    """Return a reply as a stream of events."""
    start: dict[str, Any] = {**reply, "status": "in_progress", "output": [], "usage": None}
    events: list[dict[str, Any]] = [{"type": "response.created", "response": start}]
    for index, item in enumerate(reply["output"]):
        if item["type"] != "tool_search_call":
            events += _delta_events(index, item)
        events.append({"type": "response.output_item.done", "output_index": index, "item": item})
    events.append({"type": "response.completed", "response": reply})
    return HttpResponse.event_stream({**event, "sequence_number": number} for number, event in enumerate(events))


def _delta_events(index: int, item: dict[str, Any]) -> Iterator[dict[str, Any]]:
    field = {"message": "content", "function_call": "arguments", "custom_tool_call": "input"}[item["type"]]
    empty = {**item, "status": "in_progress", field: [] if field == "content" else ""}
    position = {"output_index": index, "item_id": item["id"]}
    yield {"type": "response.output_item.added", "output_index": index, "item": empty}
    if field == "content":
        position["content_index"] = 0
        part = item["content"][0]
        yield {"type": "response.content_part.added", **position, "part": {**part, "text": ""}}
        yield {"type": "response.output_text.delta", **position, "delta": part["text"]}
        yield {"type": "response.output_text.done", **position, "text": part["text"]}
        yield {"type": "response.content_part.done", **position, "part": part}
    else:
        yield {"type": f"response.{item['type']}_{field}.delta", **position, "delta": item[field]}
        yield {"type": f"response.{item['type']}_{field}.done", **position, field: item[field]}


def _assemble_stream(body: bytes) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    """Return the final response and the streamed items, which some servers leave out of that response."""
    items: list[dict[str, Any]] = []
    for event in base.read_events(body):
        kind = event.get("type")
        if kind == "response.output_item.done":
            items.append(event["item"])
        elif kind in _FINAL_EVENTS:
            reply, status = event["response"], kind.removeprefix("response.")
            if reply.get("output") and not items:
                raise ValueError("the stream has no response.output_item.done events, which are all that the CLI reads")
            if reply.get("error") or status != "completed":
                raise base.reported_error(reply.get("error") or reply.get("incomplete_details") or status)
            return reply, items
    raise ValueError("the stream was cut before its end, or the answer is not a stream")
