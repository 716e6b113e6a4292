"""The OpenAI Responses API, as the relay speaks it."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from dryrig.core.events import ModelRequest
from dryrig.core.reported_costs import reported_cost
from dryrig.core.text import shorten
from dryrig.http.sse import parse_sse
from dryrig.llm.costs import openai_tokens
from dryrig.llm.keys import Keys
from dryrig.llm.live import LiveModel, checked_url
from dryrig.llm.relay import Served
from dryrig.llm.script import ApiError, Turn
from dryrig.llm.server import Request, Response
from dryrig.llm.upstream import Destination, Received, api_url, variable
from dryrig.llm.wires import responses

DEFAULT_URL = "https://api.openai.com"

_PASSED_ON = ("openai-", "x-codex-", "x-openai-", "session-id", "thread-id", "originator", "user-agent", "accept")
_ENDINGS = ("response.completed", "response.incomplete", "response.failed")


def with_openai_key(model: LiveModel, url: str, variables: tuple[str, ...], no_key: str) -> Destination:
    """The key is the model's own, or else that of the first of `variables` that is set."""
    keys = Keys(model, url)
    key = keys.from_variable(next(filter(variable, variables), variables[0])) if model.key is None else keys.given()
    return keys.destination({"authorization": f"Bearer {key}"} if key else {}, no_key=no_key)


class ResponsesWire:
    def destination(self, model: LiveModel) -> Destination:
        base = model.base_url or checked_url(variable("OPENAI_BASE_URL") or DEFAULT_URL, "OPENAI_BASE_URL")
        no_key = "there is no key for the model: set OPENAI_API_KEY, or give the base URL of a local server"
        return with_openai_key(model, api_url(base, "responses"), ("OPENAI_API_KEY", "CODEX_API_KEY"), no_key)

    def answer_locally(self, incoming: Request) -> Response | None:
        if incoming.method == "POST" and incoming.path == "/v1/responses":
            return None
        return self.refusal(ApiError(404, "only POST /v1/responses is relayed"))

    def read_request(self, headers: Mapping[str, str], body: dict[str, Any]) -> ModelRequest:
        return responses.read_request(headers, body)

    def passed_on(self, headers: Mapping[str, str]) -> dict[str, str]:
        plain = {name: value for name, value in headers.items() if (name + value).isascii() and value.isprintable()}
        return {name: value for name, value in plain.items() if name.startswith(_PASSED_ON) and "encoding" not in name}

    def read_answer(self, received: Received) -> Served:
        # Codex takes only a stream, so an answer in one piece would reach it as no answer.
        whole = _from_stream(received.body)
        if whole.get("error") or whole.get("status") in ("failed", "incomplete"):
            why = whole.get("error") or whole.get("incomplete_details") or whole["status"]
            raise ValueError(f"it reports the error {shorten(json.dumps(why), 300)}")
        items = whole["output"]
        calls = [item for item in items if item["type"] in responses.CALL_ITEMS and item.get("call_id")]
        text = "\n".join(responses.text_of(item["content"]) for item in items if item["type"] == "message")
        usage = whole.get("usage") or {}
        return Served(
            Turn(text, tuple(map(responses.call_in, calls))),
            tuple(str(call["call_id"]) for call in calls),
            openai_tokens(usage, "input_tokens", "output_tokens"),
            reported_cost(usage),
        )

    def closing(self, body: dict[str, Any], text: str) -> Response:
        return responses.as_response(body, {**responses.whole_reply(body, text, {}, 0), "usage": None})

    def refusal(self, error: ApiError) -> Response:
        return responses.refusal(error)


def _from_stream(body: bytes) -> dict[str, Any]:
    """The items are those that were streamed, since some servers leave them out of the last event."""
    items = []
    for _, data, _ in parse_sse([(0.0, body)]).events:
        if data.strip() == "[DONE]":
            continue
        try:
            event = json.loads(data)
        except ValueError:
            raise ValueError(f"an event is not JSON: {shorten(data, 100)}") from None
        if event.get("type") == "error" or event.get("error"):
            return {"error": event.get("error") or event.get("message") or "with no message"}
        if event.get("type") == "response.output_item.done":
            items.append(event["item"])
        elif event.get("type") in _ENDINGS:
            if event["response"].get("output") and not items:
                raise ValueError("the stream has no response.output_item.done events, which are all that the CLI reads")
            return {**event["response"], "output": items, "status": event["type"].removeprefix("response.")}
    raise ValueError("the stream was cut before its end, or is no stream")
