"""Anthropic's Messages API."""

from __future__ import annotations

import re

from dryrig.pipelines.dialects.draft import Draft, Part
from dryrig.pipelines.dialects.protocol import StreamProtocol
from dryrig.pipelines.dialects.values import Malformed, Object, objects, optional, required


class Anthropic(StreamProtocol):
    dialect = "anthropic"
    end_marker = "message_stop"
    own_names = re.compile("(message|content_block)_(start|delta|stop)")

    def __init__(self, draft: Draft) -> None:
        super().__init__(draft)
        self._in_message = False
        # The blocks of this message by index. Only a `tool_use` block has a part.
        self._blocks: dict[int, Part | None] = {}

    @classmethod
    def recognises(cls, name: str, data: Object) -> bool:
        if name == "message_start":
            return type(data.get("message")) is dict
        return name in ("content_block_start", "content_block_delta")

    @staticmethod
    def is_reply(body: Object) -> bool:
        return body.get("type") == "message" and (type(body.get("content")) is list or "stop_reason" in body)

    def read_reply(self, body: Object) -> None:
        self.draft.set_fields(body)
        required(body, "content", list)
        for block in objects(body, "content"):
            self._open_block(block)
        self.stopped(optional(body, "stop_reason", str))

    def read(self, name: str, data: Object) -> bool:
        if name == "content_block_delta":
            self._read_delta(optional(data, "index", int), required(data, "delta", dict))
        elif name == "content_block_start":
            self._blocks[optional(data, "index", int)] = self._open_block(required(data, "content_block", dict))
        elif name == "message_start":
            if self._in_message:
                raise Malformed("the message before it was cut")
            self._in_message, self._blocks = True, {}
            message = optional(data, "message", dict)
            self.draft.set_fields({key: message[key] for key in ("id", "model", "usage") if key in message})
            for block in objects(message, "content"):
                self._open_block(block)
        elif name == "message_delta":
            self.draft.set_field("usage", optional(data, "usage", dict))
            self.stopped(optional(optional(data, "delta", dict), "stop_reason", str))
        elif name == "message_stop":
            self._in_message = False
        elif name != "content_block_stop":
            return False
        self.ended = name == "message_stop"
        return True

    def _open_block(self, block: Object) -> Part | None:
        kind = required(block, "type", str)
        if kind == "text":
            self.draft.add_text(optional(block, "text", str))
        elif kind == "tool_use":
            return self.draft.add_part(required(block, "name", str), optional(block, "input", dict))
        return None

    def _read_delta(self, index: int, delta: Object) -> None:
        kind = required(delta, "type", str)
        if kind == "text_delta":
            self.draft.add_text(required(delta, "text", str))
        elif kind == "input_json_delta":
            if index not in self._blocks:
                raise Malformed(f"block {index} was never started")
            if part := self._blocks[index]:
                part.arguments.append(required(delta, "partial_json", str))
