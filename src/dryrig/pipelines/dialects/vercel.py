"""The UI message stream of the Vercel AI SDK."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from dryrig.core.events import StreamEvent
from dryrig.core.patterns.lazy import lazy_pattern
from dryrig.core.text import quote
from dryrig.pipelines.responses.answer import Answer, PendingCard
from dryrig.pipelines.responses.dialect import Dialect
from dryrig.pipelines.responses.json_values import JsonObject, Malformed, optional, required


class Vercel(Dialect):
    """Reads the text, data parts and tool calls of one UI message."""

    name = "vercel"
    end_marker = "finish or [DONE]"
    # `start`, `finish` and `file` are left out, because custom streams use those words too.
    own_events = lazy_pattern(
        "(text|reasoning)-(start|delta|end)|(start|finish|reset)-step|source-(url|document)|message-metadata"
        "|(data|tool-input|tool-output|tool-approval)-.+"
    )

    def __init__(self, answer: Answer) -> None:
        super().__init__(answer)
        self._seen = self._done = self._in_step = False
        self._passages: dict[str, object] = {}
        self._data_parts: dict[tuple[str, str], PendingCard] = {}
        self._calls: dict[str, PendingCard] = {}
        self._awaiting_input: set[str] = set()
        self._open_texts: set[str] = set()
        # What `reset-step` would discard.
        self._step_passages: set[object] = set()
        self._step_parts: list[PendingCard] = []

    @classmethod
    def claims_stream(cls, events: Sequence[StreamEvent], headers: Mapping[str, str]) -> bool:
        # A stream with nothing but `start` was cut, whoever sent it.
        return "x-vercel-ai-ui-message-stream" in headers or (len(events) == 1 and events[0].name == "start")

    def read(self, name: str, data: JsonObject) -> bool:
        if data.get("type") != name:
            return False
        if name == "text-delta":
            text_id = optional(data, "id", str)
            if text_id not in self._passages:
                self._passages[text_id] = object()
                self._step_passages.add(self._passages[text_id])
            self.answer.add_text(required(data, "delta", str), self._passages[text_id])
        elif name == "text-start":
            # Each step numbers its text parts from the start.
            self._passages.pop(optional(data, "id", str), None)
            self._open_texts.add(optional(data, "id", str))
        elif name == "text-end":
            self._open_texts.discard(optional(data, "id", str))
        elif name.startswith("data-"):
            self._read_data(name.removeprefix("data-"), data)
        elif name.startswith(("tool-input-", "tool-output-")) or name == "tool-approval-request":
            self._read_tool(name, data)
        elif name == "start-step":
            self._step_passages, self._step_parts = set(), []
        elif name == "reset-step":
            self._discard_step()
        elif name in ("start", "finish", "message-metadata"):
            if type(data.get("messageMetadata")) is dict:
                self.answer.set_fields(data["messageMetadata"])
            reason = optional(data, "finishReason", str)
            self.set_stop_reason(reason)
            # When the model's own stream is cut, the SDK still ends its message normally.
            if self._open_texts and reason in ("other", "unknown"):
                self.answer.mark_damaged("the model's stream was cut inside a text part")
        elif name != "file" and not self.recognises(name, data):
            return False
        if name in ("start-step", "finish-step", "finish"):
            self._in_step = name == "start-step"
        # A server may add data of its own after the model's `finish`.
        self.ended = name == "finish" or (self.ended and name.startswith(("data-", "message-metadata")))
        self._seen, self._done = True, False
        return True

    def read_done(self) -> None:
        self._done = True

    def close(self) -> None:
        if not self._seen:
            self.answer.mark_damaged("the stream holds no part of a Vercel AI message")
        elif not self._done:
            super().close()
            if self.ended:
                self.answer.note("the stream ends after finish, without [DONE]")
        if self._in_step or self._awaiting_input:
            self.answer.mark_damaged(f"the stream was cut inside a {'tool call' if self._awaiting_input else 'step'}")

    def _discard_step(self) -> None:
        for passage in self._step_passages:
            self.answer.replace_text("", passage)
        for part in self._step_parts:
            part.discarded = True
        self._data_parts = {key: part for key, part in self._data_parts.items() if not part.discarded}
        self._calls = {key: part for key, part in self._calls.items() if not part.discarded}
        self._step_passages, self._step_parts, self._passages = set(), [], {}
        self._awaiting_input, self._open_texts = set(), set()

    def _add_to_step(self, name: str, value: Any) -> PendingCard:
        self._step_parts.append(self.answer.add_pending(name, value))
        return self._step_parts[-1]

    def _read_data(self, name: str, data: JsonObject) -> None:
        part_id = optional(data, "id", str)
        if optional(data, "transient", bool):
            self.answer.add_pending(name, data.get("data")).is_only_a_field = True
        elif part := self._data_parts.get((name, part_id)):
            part.value = data.get("data")
        else:
            part = self._add_to_step(name, data.get("data"))
            if part_id:
                self._data_parts[name, part_id] = part

    def _read_tool(self, name: str, data: JsonObject) -> None:
        call_id = required(data, "toolCallId", str)
        part = self._calls.get(call_id)
        if name in ("tool-input-start", "tool-input-available", "tool-input-error") and part is None:
            part = self._calls[call_id] = self._add_to_step(required(data, "toolName", str), {})
        if part is None:
            if name.startswith("tool-input-"):
                raise Malformed(f"the tool call {quote(call_id)} was never started")
            # After an approval, the call itself was in the previous response.
            self.answer.note("the output of a tool call that is not in this response does not count as a card")
            return
        if name in ("tool-input-start", "tool-input-delta"):
            self._awaiting_input.add(call_id)
            return
        self._awaiting_input.discard(call_id)
        if name == "tool-input-available":
            value = data.get("input")
            part.value = value if type(value) is dict else {"input": value}
        elif name == "tool-output-available":
            part.output = data.get("output")
            part.not_a_card_because = "gave only a preliminary output" if data.get("preliminary") else ""
        elif name == "tool-approval-request":
            part.not_a_card_because = "is waiting for approval"
        else:
            part.value = part.output = None
            why = quote(optional(data, "errorText", str) or name)
            part.not_a_card_because = "was denied" if name == "tool-output-denied" else f"failed: {why}"
