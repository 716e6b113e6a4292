"""The UI message stream of the Vercel AI SDK."""

from __future__ import annotations

import re

from dryrig.core.text import quote
from dryrig.pipelines.dialects.draft import Draft, Part
from dryrig.pipelines.dialects.protocol import StreamProtocol
from dryrig.pipelines.dialects.values import Malformed, Object, optional, required

HEADER = "x-vercel-ai-ui-message-stream"


class Vercel(StreamProtocol):
    dialect = "vercel"
    end_marker = "finish or [DONE]"
    # `start`, `finish` and `file` are left out, as home-made streams use those words too.
    own_names = re.compile(
        "(text|reasoning)-(start|delta|end)|(start|finish)-step|source-(url|document)|message-metadata"
        "|(data|tool-input|tool-output|tool-approval)-.+"
    )

    def __init__(self, draft: Draft) -> None:
        super().__init__(draft)
        self._seen = self._done = self._in_step = False
        self._passages: dict[str, object] = {}
        self._data_parts: dict[tuple[str, str], Part] = {}
        self._calls: dict[str, Part] = {}
        self._awaiting_input: set[str] = set()
        self._open_texts: set[str] = set()

    def read(self, name: str, data: Object) -> bool:
        if data.get("type") != name:
            return False
        if name == "text-delta":
            passage = self._passages.setdefault(optional(data, "id", str), object())
            self.draft.add_text(required(data, "delta", str), passage)
        elif name == "text-start":
            # Each step numbers its text parts anew.
            self._passages.pop(optional(data, "id", str), None)
            self._open_texts.add(optional(data, "id", str))
        elif name == "text-end":
            self._open_texts.discard(optional(data, "id", str))
        elif name.startswith("data-"):
            self._read_data(name.removeprefix("data-"), data)
        elif name.startswith(("tool-input-", "tool-output-")):
            self._read_tool(name, data)
        elif name in ("start", "finish", "message-metadata"):
            if type(data.get("messageMetadata")) is dict:
                self.draft.set_fields(data["messageMetadata"])
            reason = optional(data, "finishReason", str)
            self.stopped(reason)
            # When the model's own stream breaks off, the SDK still ends its message in good order.
            if self._open_texts and reason in ("other", "unknown"):
                self.draft.refuse("the model's stream was cut inside a text part")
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
            self.draft.refuse("the stream holds no part of a Vercel AI message")
        elif not self._done:
            super().close()
            if self.ended:
                self.draft.note("the stream ends after finish, without [DONE]")
        if self._in_step or self._awaiting_input:
            self.draft.refuse(f"the stream was cut inside a {'tool call' if self._awaiting_input else 'step'}")

    def _read_data(self, name: str, data: Object) -> None:
        part_id = optional(data, "id", str)
        if optional(data, "transient", bool):
            self.draft.add_part(name, data.get("data")).shown = False
        elif part := self._data_parts.get((name, part_id)):
            part.value = data.get("data")
        else:
            part = self.draft.add_part(name, data.get("data"))
            if part_id:
                self._data_parts[name, part_id] = part

    def _read_tool(self, name: str, data: Object) -> None:
        call_id = required(data, "toolCallId", str)
        part = self._calls.get(call_id)
        if name in ("tool-input-start", "tool-input-available", "tool-input-error") and part is None:
            part = self._calls[call_id] = self.draft.add_part(required(data, "toolName", str), {})
        if part is None:
            if name.startswith("tool-input-"):
                raise Malformed(f"the tool call {quote(call_id)} was never started")
            # After an approval, the call itself was in the previous response.
            self.draft.note("the output of a tool call that is not in this response is no card")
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
        else:
            part.shown, part.value, part.output = False, None, None
            why = quote(optional(data, "errorText", str) or name)
            self.draft.note(f"a call of the tool {quote(part.name)} failed and is no card: {why}")
