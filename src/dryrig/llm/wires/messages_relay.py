"""The Anthropic Messages API, as the relay speaks it."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from dryrig.core.events import ModelRequest
from dryrig.core.reported_costs import amount, reported_cost
from dryrig.core.text import shorten
from dryrig.http.sse import parse_sse
from dryrig.llm.keys import Keys
from dryrig.llm.live import LiveModel, Tokens, checked_url
from dryrig.llm.relay import Served
from dryrig.llm.script import ApiError, Call, Turn
from dryrig.llm.server import Request, Response
from dryrig.llm.upstream import Destination, Received, api_url, variable
from dryrig.llm.wires import messages as anthropic

DEFAULT_URL = "https://api.anthropic.com"

_PASSED_ON = ("anthropic-", "x-stainless-", "x-claude-code-", "x-app", "user-agent")
# Servers label their answers carelessly, so a stream is known by its start.
_STREAM = re.compile(rb"(\xef\xbb\xbf)?\s*(event|data|id|retry|):")
_TOKEN_FIELDS = ("input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")


def is_subscription(key: str | None) -> bool:
    return key is not None and key.strip().startswith("sk-ant-oat")


def subscription_token(model: LiveModel) -> str:
    """The token of a subscription, if that is the key that is sent. The CLI words its requests differently for one."""
    return _subscription(model, Keys(model, _url(model)))


def _subscription(model: LiveModel, keys: Keys) -> str:
    if model.key is not None:
        return keys.given() if is_subscription(model.key) else ""
    has_key = variable("ANTHROPIC_API_KEY") or variable("ANTHROPIC_AUTH_TOKEN")
    return "" if has_key else keys.from_variable("CLAUDE_CODE_OAUTH_TOKEN")


def _url(model: LiveModel) -> str:
    base = model.base_url or checked_url(variable("ANTHROPIC_BASE_URL") or DEFAULT_URL, "ANTHROPIC_BASE_URL")
    return api_url(base, "messages")


class MessagesWire:
    def destination(self, model: LiveModel) -> Destination:
        keys = Keys(model, _url(model))
        bearer, key = _subscription(model, keys), ""
        if not bearer and model.key is None:
            bearer, key = keys.from_variable("ANTHROPIC_AUTH_TOKEN"), keys.from_variable("ANTHROPIC_API_KEY")
        elif not bearer:
            key = keys.given()
        lines = (line.partition(":") for line in variable("ANTHROPIC_CUSTOM_HEADERS").splitlines())
        custom = {name.strip().lower(): value.strip() for name, colon, value in lines if colon and name.strip()}
        headers = {name: value for name, value in custom.items() if keys.custom_header(name, value) == value}
        headers |= {"x-api-key": key} if key else {}
        headers |= {"authorization": f"Bearer {bearer}"} if bearer else {}
        no_key = (
            "there is no key for the model: set ANTHROPIC_API_KEY, ANTHROPIC_AUTH_TOKEN or "
            "CLAUDE_CODE_OAUTH_TOKEN, or give the base URL of a local server"
        )
        return keys.destination(headers, no_key=no_key)

    def answer_locally(self, incoming: Request) -> Response | None:
        if incoming.method == "POST" and incoming.path == "/v1/messages":
            return None
        if incoming.method == "POST" and incoming.path == "/v1/messages/count_tokens":
            return Response.json({"input_tokens": anthropic.estimate_tokens(len(incoming.body))})
        return self.refusal(ApiError(404, "only POST /v1/messages is relayed"))

    def read_request(self, headers: Mapping[str, str], body: dict[str, Any]) -> ModelRequest:
        return replace(anthropic.read_request(headers, body), agent=headers.get("x-claude-code-agent-type"))

    def passed_on(self, headers: Mapping[str, str]) -> dict[str, str]:
        plain = {name: value for name, value in headers.items() if (name + value).isascii() and value.isprintable()}
        return {name: value for name, value in plain.items() if name.startswith(_PASSED_ON)}

    def read_answer(self, received: Received) -> Served:
        is_stream = bool(_STREAM.match(received.body))
        message = _from_stream(received.body) if is_stream else _parsed(received.body.decode(errors="replace"))
        blocks = message["content"]
        calls = [block for block in blocks if block["type"] == "tool_use"]
        text = "".join(block["text"] for block in blocks if block["type"] == "text")
        usage = message.get("usage") or {}
        counts = [int(amount(usage.get(name)) or 0) for name in _TOKEN_FIELDS]
        whole = {"stop_reason": "tool_use" if calls else "end_turn", **message}
        whole["usage"] = dict(zip(_TOKEN_FIELDS, counts, strict=True))
        return Served(
            Turn(text, tuple(Call(str(call["name"]), dict(call["input"])) for call in calls)),
            tuple(str(call["id"]) for call in calls),
            Tokens(*counts) if any(counts) else None,
            reported_cost(usage),
            None if is_stream else lambda: anthropic.as_stream(whole),
        )

    def closing(self, body: dict[str, Any], text: str) -> Response:
        message = anthropic.message(Turn(text), str(body.get("model", "")), 0)
        message["usage"]["output_tokens"] = 0
        if body.get("stream"):
            return Response(anthropic.as_stream(message), headers={"content-type": "text/event-stream"})
        return Response.json(message)

    def refusal(self, error: ApiError) -> Response:
        return Response.json(anthropic.error_body(error), error.status)


def _from_stream(body: bytes) -> dict[str, Any]:
    usage: dict[str, Any] = {}
    blocks: dict[int, dict[str, Any]] = {}
    pieces: dict[int, list[str]] = {}
    ended = False
    for _, data, _ in parse_sse([(0.0, body)]).events:
        if data.strip() == "[DONE]":
            continue
        event = _parsed(data)
        kind = event.get("type")
        used = (event["message"] if kind == "message_start" else event).get("usage") or {}
        # A later event repeats some counts, and some servers then give them as zero or null.
        usage |= {name: value for name, value in used.items() if value or usage.get(name) is None}
        if kind == "content_block_start":
            blocks[event["index"]], pieces[event["index"]] = event["content_block"], []
        elif kind == "content_block_delta":
            pieces[event["index"]].append(event["delta"].get("text") or event["delta"].get("partial_json") or "")
        ended |= kind == "message_stop" or (kind == "message_delta" and bool(event["delta"].get("stop_reason")))
    if not ended:
        raise ValueError("the stream was cut before its end")
    for index, block in blocks.items():
        joined = "".join(pieces[index])
        if block["type"] == "text":
            block["text"] = (block.get("text") or "") + joined
        elif block["type"] == "tool_use":
            block["input"] = _json(joined, "a tool call's input") if joined.strip() else block.get("input") or {}
    return {"content": list(blocks.values()), "usage": usage}


def _parsed(text: str) -> dict[str, Any]:
    data: dict[str, Any] = _json(text, "it")
    if data.get("error") or data.get("type") == "error":
        raise ValueError(f"it reports the error {shorten(json.dumps(data.get('error')), 300)}")
    return data


def _json(text: str, what: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        raise ValueError(f"{what} is not JSON: {shorten(text, 100) or 'it is empty'}") from None
