"""The Anthropic Messages API, with the headers in which Claude Code says what a request is for."""

from __future__ import annotations

import json
import re
import uuid
from collections.abc import Iterator, Mapping
from typing import Any

from dryrig.core.events import ModelRequest, Part, RequestKind
from dryrig.core.reported_costs import amount, reported_cost
from dryrig.http.urls import check_url
from dryrig.llm.destination import Destination, KeySelector, api_url, getenv
from dryrig.llm.remote import ModelAnswer, RemoteModel, Tokens
from dryrig.llm.script import ApiError, Call, ModelTurn
from dryrig.llm.wires import base
from dryrig.llm.wires.base import HttpRequest, HttpResponse, TurnRequest, Wire

_DEFAULT_URL = "https://api.anthropic.com"
_NO_KEY = (
    "there is no key for the model: set ANTHROPIC_API_KEY, ANTHROPIC_AUTH_TOKEN or "
    "CLAUDE_CODE_OAUTH_TOKEN, or give the base URL of a local server"
)
_ERROR_TYPES = {
    400: "invalid_request_error",
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    529: "overloaded_error",
}
_TOKEN_FIELDS = ("input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
_SKILL_ROLES = ("system", "user")
_SKILL_LIST = re.compile(r"The following skills are available for use with the Skill tool:\n\n((?:- .*\n?)+)")
_SKILL_LINE = re.compile(r"^- (.+?)(?: \([^()]*\))?(?:: (.*))?$", re.MULTILINE)
# Servers often send the wrong content type, so a stream is recognised by its start.
_STREAM_START = re.compile(rb"(\xef\xbb\xbf)?\s*(event|data|id|retry|):")


class MessagesWire(Wire):
    """The Anthropic Messages API."""

    name = "Messages"
    path = "/v1/messages"
    forwarded_headers = ("anthropic-", "x-stainless-", "x-claude-code-", "x-app", "user-agent")
    resent_statuses = (400, 404)
    verdict_tool = "StructuredOutput"

    def handles(self, path: str) -> bool:
        return path.removesuffix("/count_tokens").endswith(self.path)

    def answer_auxiliary(self, request: HttpRequest) -> HttpResponse | None:
        if request.path.endswith("/count_tokens"):
            return HttpResponse.json({"input_tokens": base.estimate_tokens(len(request.body))})
        return None

    def read_request(self, request: HttpRequest) -> TurnRequest:
        headers, body = request.headers, json.loads(request.body)
        parts = parts_of(body)
        skill_lists = [text for part in parts if part.role in _SKILL_ROLES for text in _SKILL_LIST.findall(part.text)]
        tools = tuple(str(tool.get("name")) for tool in body.get("tools") or ())
        event = ModelRequest(
            agent=headers.get("x-claude-code-agent-type"),
            agent_id=headers.get("x-claude-code-agent-id"),
            kind=self._request_kind(headers, body, tools),
            model=str(body.get("model", "")),
            parts=parts,
            tools=tools,
            skills=dict(_SKILL_LINE.findall("\n".join(skill_lists))),
        )
        return TurnRequest(request, body, event, bool(body.get("stream")), headers.get("x-claude-code-prompt-id"))

    def _request_kind(self, headers: Mapping[str, str], body: dict[str, Any], tools: tuple[str, ...]) -> RequestKind:
        match headers.get("x-claude-code-request-class", "main"):
            case "main":
                return "main"
            case "compaction":
                return "compaction"
            case "subagent":
                # An agent hook is a subagent with no type, which must answer through the verdict tool.
                is_hook = self.verdict_tool in tools and "x-claude-code-agent-type" not in headers
                return "hook" if is_hook else "subagent"
            case "auxiliary":
                output_format = (body.get("output_config") or {}).get("format") or {}
                return "hook" if "ok" in output_format.get("schema", {}).get("properties", {}) else "side"
        return "side"

    def new_call_id(self) -> str:
        return f"toolu_{uuid.uuid4().hex[:24]}"

    def write_reply(
        self, request: TurnRequest, text: str, calls: Mapping[str, Call], input_tokens: int | None
    ) -> tuple[HttpResponse, int]:
        message = build_message(request.event.model, text, calls, input_tokens)
        response = HttpResponse.event_stream(stream_events(message)) if request.stream else HttpResponse.json(message)
        return response, message["usage"]["output_tokens"]

    def write_error(self, error: ApiError) -> HttpResponse:
        details = {"type": _ERROR_TYPES.get(error.status, "api_error"), "message": error.message}
        return HttpResponse.json({"type": "error", "error": details}, error.status)

    def destination(self, model: RemoteModel) -> Destination:
        keys = self._key_selector(model)
        bearer, api_key = _subscription_token(model, keys), ""
        if not bearer and model.key is None:
            bearer, api_key = keys.from_variable("ANTHROPIC_AUTH_TOKEN"), keys.from_variable("ANTHROPIC_API_KEY")
        elif not bearer:
            api_key = keys.from_argument()
        headers = {}
        for line in getenv("ANTHROPIC_CUSTOM_HEADERS").splitlines():
            name, colon, value = map(str.strip, line.partition(":"))
            label = f"the header {name.lower()} of ANTHROPIC_CUSTOM_HEADERS"
            if name and colon and keys.from_header(label, value, "ANTHROPIC_BASE_URL") == value:
                headers[name.lower()] = value
        if api_key:
            headers["x-api-key"] = api_key
        if bearer:
            headers["authorization"] = f"Bearer {bearer}"
        return keys.destination(headers, no_key=_NO_KEY)

    def uses_subscription(self, model: RemoteModel) -> bool:
        """Return whether the key that would be sent is a subscription's token, which only the CLI may use."""
        return bool(_subscription_token(model, self._key_selector(model)))

    def _key_selector(self, model: RemoteModel) -> KeySelector:
        base_url = model.base_url or check_url(getenv("ANTHROPIC_BASE_URL") or _DEFAULT_URL, "ANTHROPIC_BASE_URL")
        return KeySelector(model, api_url(base_url, self.path))

    def read_answer(self, body: bytes) -> ModelAnswer:
        is_stream = bool(_STREAM_START.match(body))
        message = _assemble_stream(body) if is_stream else base.read_document(body.decode(errors="replace"), "it")
        calls = [block for block in message["content"] if block["type"] == "tool_use"]
        text = "".join(block["text"] for block in message["content"] if block["type"] == "text")
        usage = message.get("usage") or {}
        counts = {name: int(amount(usage.get(name)) or 0) for name in _TOKEN_FIELDS}
        complete = {"stop_reason": "tool_use" if calls else "end_turn", **message, "usage": counts}
        return ModelAnswer(
            turn=ModelTurn(text, tuple(Call(str(call["name"]), dict(call["input"])) for call in calls)),
            call_ids=tuple(str(call["id"]) for call in calls),
            tokens=Tokens(*counts.values()) if any(counts.values()) else None,
            cost_usd=reported_cost(usage),
            as_events=None if is_stream else lambda: stream_events(complete),
        )


MESSAGES = MessagesWire()


def is_subscription_token(key: str | None) -> bool:
    return key is not None and key.strip().startswith("sk-ant-oat")


def _subscription_token(model: RemoteModel, keys: KeySelector) -> str:
    if model.key is not None:
        return keys.from_argument() if is_subscription_token(model.key) else ""
    has_key = getenv("ANTHROPIC_API_KEY") or getenv("ANTHROPIC_AUTH_TOKEN")
    return "" if has_key else keys.from_variable("CLAUDE_CODE_OAUTH_TOKEN")


def parts_of(body: dict[str, Any]) -> tuple[Part, ...]:
    """Return all the text in a request's body, in order."""
    texts = list(_texts_in("system", body.get("system")))
    for tool in body.get("tools") or ():
        texts.append(base.describe_tool(tool.get("name"), tool.get("description", ""), tool.get("input_schema", {})))
    for message in body["messages"]:
        role = message["role"] if message["role"] in ("system", "assistant") else "user"
        texts += _texts_in(role, message["content"])
    return base.make_parts(texts)


def _texts_in(role: str, content: Any) -> Iterator[tuple[str, str]]:
    blocks = [content] if isinstance(content, str) else content
    for block in blocks or ():
        if isinstance(block, str):
            yield role, block
        elif block.get("type") == "tool_result":
            yield from _texts_in("tool_result", block.get("content"))
        elif block.get("type") == "tool_use":
            yield role, f"{block.get('name')} {json.dumps(block.get('input'), ensure_ascii=False)}"
        elif "text" in block:
            yield role, block["text"]


def build_message(model: str, text: str, calls: Mapping[str, Call], input_tokens: int | None) -> dict[str, Any]:
    """Return a reply as one document."""
    content: list[dict[str, Any]] = [{"type": "text", "text": text}] if text else []
    for call_id, call in calls.items():
        content.append({"type": "tool_use", "id": call_id, "name": call.tool, "input": call.input})
    output_tokens = 0 if input_tokens is None else base.estimate_tokens(len(json.dumps(content)))
    return {
        "id": f"msg_{uuid.uuid4().hex[:24]}",
        "type": "message",
        "role": "assistant",
        "model": model,
        "content": content,
        "stop_reason": "tool_use" if calls else "end_turn",
        "stop_sequence": None,
        "usage": {"input_tokens": input_tokens or 0, "output_tokens": output_tokens},
    }


def stream_events(message: dict[str, Any]) -> list[dict[str, Any]]:
    """Return the events that stream a reply."""
    usage = message["usage"]
    start: dict[str, Any] = {**message, "content": [], "stop_reason": None, "usage": {**usage, "output_tokens": 0}}
    events: list[dict[str, Any]] = [{"type": "message_start", "message": start}]
    for index, block in enumerate(message["content"]):
        empty_fields, deltas = _split_block(block)
        events.append({"type": "content_block_start", "index": index, "content_block": block | empty_fields})
        events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
        events.append({"type": "content_block_stop", "index": index})
    stop = {"stop_reason": message["stop_reason"], "stop_sequence": None}
    events.append({"type": "message_delta", "delta": stop, "usage": {"output_tokens": usage["output_tokens"]}})
    return [*events, {"type": "message_stop"}]


def _split_block(block: dict[str, Any]) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    """Return the fields of a content block that start empty, and the deltas that fill them."""
    if "input" in block:
        return {"input": {}}, [{"type": "input_json_delta", "partial_json": json.dumps(block["input"])}]
    names = [name for name in ("text", "thinking", "signature") if name in block]
    return dict.fromkeys(names, ""), [{"type": f"{name}_delta", name: block[name]} for name in names]


def _assemble_stream(body: bytes) -> dict[str, Any]:
    """Return the `content` and `usage` of a streamed reply."""
    usage: dict[str, Any] = {}
    blocks: dict[int, dict[str, Any]] = {}
    deltas: dict[int, list[str]] = {}
    has_ended = False
    for event in base.read_events(body):
        kind = event.get("type")
        counts = (event["message"] if kind == "message_start" else event).get("usage") or {}
        # A later event repeats some counts, and some servers then give them as zero or null.
        usage |= {name: value for name, value in counts.items() if value or usage.get(name) is None}
        if kind == "content_block_start":
            blocks[event["index"]] = event["content_block"]
            deltas[event["index"]] = []
        elif kind == "content_block_delta":
            deltas[event["index"]].append(event["delta"].get("text") or event["delta"].get("partial_json") or "")
        elif kind == "message_stop" or (kind == "message_delta" and event["delta"].get("stop_reason")):
            has_ended = True
    if not has_ended:
        raise ValueError("the stream was cut before its end")
    for index, block in blocks.items():
        text = "".join(deltas[index])
        if block["type"] == "text":
            block["text"] = (block.get("text") or "") + text
        elif block["type"] == "tool_use":
            block["input"] = base.parse_json(text, "a tool call's input") if text.strip() else block.get("input") or {}
    return {"content": list(blocks.values()), "usage": usage}
