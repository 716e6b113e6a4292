"""Anthropic's Messages API."""

from __future__ import annotations

from dryrig.core.patterns.lazy import lazy_pattern
from dryrig.pipelines.responses.answer import Answer, PendingCard
from dryrig.pipelines.responses.dialect import Dialect
from dryrig.pipelines.responses.json_values import JsonObject, Malformed, objects, optional, required


class Anthropic(Dialect):
    """Reads a Messages reply, streamed or not."""

    name = "anthropic"
    end_marker = "message_stop"
    is_model_api = True
    own_events = lazy_pattern("(message|content_block)_(start|delta|stop)")

    def __init__(self, answer: Answer) -> None:
        super().__init__(answer)
        self._in_message = False
        # The blocks of this message by index. Only a `tool_use` block becomes a card.
        self._blocks: dict[int, PendingCard | None] = {}

    @classmethod
    def recognises(cls, name: str, data: JsonObject) -> bool:
        if name == "message_start":
            return type(data.get("message")) is dict
        return name in ("content_block_start", "content_block_delta")

    @classmethod
    def recognises_body(cls, body: JsonObject) -> bool:
        return body.get("type") == "message" and (type(body.get("content")) is list or "stop_reason" in body)

    def read_body(self, body: JsonObject) -> None:
        self.answer.set_fields(body)
        required(body, "content", list)
        for block in objects(body, "content"):
            self._open_block(block)
        self.set_stop_reason(optional(body, "stop_reason", str))

    def read(self, name: str, data: JsonObject) -> bool:
        if name == "content_block_delta":
            self._read_delta(optional(data, "index", int), required(data, "delta", dict))
        elif name == "content_block_start":
            self._blocks[optional(data, "index", int)] = self._open_block(required(data, "content_block", dict))
        elif name == "message_start":
            if self._in_message:
                raise Malformed("the previous message was cut")
            self._in_message, self._blocks = True, {}
            message = optional(data, "message", dict)
            self.answer.set_fields({key: message[key] for key in ("id", "model", "usage") if key in message})
            for block in objects(message, "content"):
                self._open_block(block)
        elif name == "message_delta":
            self.answer.set_field("usage", optional(data, "usage", dict))
            self.set_stop_reason(optional(optional(data, "delta", dict), "stop_reason", str))
        elif name == "message_stop":
            self._in_message = False
        elif name != "content_block_stop":
            return False
        self.ended = name == "message_stop"
        return True

    def _open_block(self, block: JsonObject) -> PendingCard | None:
        kind = required(block, "type", str)
        if kind == "text":
            self.answer.add_text(optional(block, "text", str))
        elif kind == "tool_use":
            return self.answer.add_pending(required(block, "name", str), optional(block, "input", dict))
        return None

    def _read_delta(self, index: int, delta: JsonObject) -> None:
        kind = required(delta, "type", str)
        if kind == "text_delta":
            self.answer.add_text(required(delta, "text", str))
        elif kind == "input_json_delta":
            if index not in self._blocks:
                raise Malformed(f"block {index} was never started")
            if part := self._blocks[index]:
                part.arguments.append(required(delta, "partial_json", str))
