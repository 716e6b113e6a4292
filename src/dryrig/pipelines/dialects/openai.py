"""OpenAI's chat completions, as OpenRouter and many other servers also send them, and its Responses API."""

from __future__ import annotations

import re

from dryrig.pipelines.dialects.draft import Draft, Part
from dryrig.pipelines.dialects.frames import UNNAMED
from dryrig.pipelines.dialects.protocol import StreamProtocol
from dryrig.pipelines.dialects.values import Object, expect, objects, optional, required

_RESPONSE_ENDS = ("response.completed", "response.incomplete", "response.failed")


class OpenAIChat(StreamProtocol):
    dialect = "openai"
    end_marker = "a finish_reason or [DONE]"
    own_names = re.compile(r"chat\.completion\.chunk")

    def __init__(self, draft: Draft) -> None:
        super().__init__(draft)
        self._finished: dict[int, bool] = {}
        self._calls: dict[int, tuple[str, Part]] = {}
        # The keys of the last chunk, most of which every chunk repeats.
        self._repeated: Object = {}

    @classmethod
    def recognises(cls, name: str, data: Object) -> bool:
        if data.get("object") == "chat.completion.chunk":
            return True
        choices = data.get("choices")
        if not choices or type(choices) is not list or type(choices[0]) is not dict:
            return False
        return "delta" in choices[0] or (name == UNNAMED and "finish_reason" in choices[0])

    @staticmethod
    def is_reply(body: Object) -> bool:
        choices = body.get("choices")
        first = choices[0] if choices and type(choices) is list else None
        if type(first) is dict and type(first.get("message")) is dict:
            return True
        return body.get("object") == "chat.completion" or (body.get("object") == "text_completion" and "usage" in body)

    def read_reply(self, body: Object) -> None:
        self.draft.set_fields(body)
        if not objects(body, "choices"):
            self.draft.refuse("the reply has no choices")
        for choice in body.get("choices") or ():
            self._read_choice(choice, optional(choice, "message", dict), whole=True)

    def read(self, name: str, data: Object) -> bool:
        if not ((name == UNNAMED and "choices" in data) or self.recognises(name, data)):
            return False
        extras = data.copy()
        extras.pop("choices", None)
        if extras != self._repeated:
            self._repeated = extras
            self.draft.set_fields({key: value for key, value in extras.items() if value is not None})
        for choice in objects(data, "choices"):
            self._read_choice(choice, optional(choice, "delta", dict), whole=False)
        return True

    def read_done(self) -> None:
        self.ended = True
        self._calls = {}

    def close(self) -> None:
        finished = all(self._finished.values())
        if not self._finished:
            self.draft.refuse("the stream holds no OpenAI choice")
        elif finished and not self.ended:
            self.draft.note("the stream ends after its finish_reason, without [DONE]")
        elif self.ended and not finished:
            self.draft.note("the stream ends with [DONE], without a finish_reason")
        else:
            super().close()

    def _read_choice(self, choice: Object, message: Object, *, whole: bool) -> None:
        index, reason = optional(choice, "index", int), optional(choice, "finish_reason", str)
        if choice.get("error"):
            self.draft.report(choice)
        text = _content(message) + optional(message, "refusal", str) or optional(choice, "text", str)
        calls = objects(message, "tool_calls")
        if message.get("function_call"):
            calls = [*calls, {"index": -1, "function": message["function_call"]}]
        if text or calls or message.get("role") or index not in self._finished:
            # OpenRouter's usage chunk comes after the finish_reason and repeats the role.
            self._finished[index] = self._finished.get(index, False) and not text and not calls
            self.ended = False
        if index:
            self.draft.note("only the first of several choices is read")
        else:
            self.draft.add_text(text)
            for call in calls:
                self._read_call(call, whole=whole)
        if reason:
            self._finished[index] = True
            if not index:
                self._calls = {}
                self.stopped(reason)

    def _read_call(self, call: Object, *, whole: bool) -> None:
        index, call_id = optional(call, "index", int), optional(call, "id", str)
        function = optional(call, "function", dict)
        name = optional(function, "name", str)
        known_id, part = self._calls.get(index, ("", None))
        # Some servers give every call the same index, or none.
        is_new = call_id != known_id if call_id else bool(name) and "index" not in call
        if part is None or whole or (is_new and name):
            part = self.draft.add_part(name, {})
            self._calls[index] = call_id, part
        part.name = part.name or name
        if call.get("type") == "custom":
            custom = required(call, "custom", dict)
            part.name, part.value = required(custom, "name", str), {"input": custom.get("input")}
        elif type(function.get("arguments")) is dict:
            part.value = function["arguments"]
        else:
            part.arguments.append(optional(function, "arguments", str))


class OpenAIResponses(StreamProtocol):
    dialect = "openai"
    end_marker = "response.completed"
    own_names = re.compile(r"response\..+")

    def __init__(self, draft: Draft) -> None:
        super().__init__(draft)
        self._streamed_text = False
        self._streamed_calls = False

    @staticmethod
    def is_reply(body: Object) -> bool:
        return body.get("object") == "response"

    def read_reply(self, body: Object) -> None:
        self.draft.set_fields({key: value for key, value in body.items() if key != "text"})
        status = optional(body, "status", str)
        if status == "incomplete":
            self.stopped(optional(optional(body, "incomplete_details", dict), "reason", str) or status)
        elif status not in ("", "completed"):
            self.draft.report(f"its status is {status}")
        for item in objects(body, "output"):
            if item.get("type") == "message" and not self._streamed_text:
                for block in objects(item, "content"):
                    self.draft.add_text(optional(block, "text", str) or optional(block, "refusal", str))
            elif not self._streamed_calls:
                self._read_call(item)

    def read(self, name: str, data: Object) -> bool:
        if not name.startswith("response."):
            return False
        if name in ("response.output_text.delta", "response.refusal.delta"):
            self._streamed_text = True
            self.draft.add_text(required(data, "delta", str), passage=("item", optional(data, "item_id", str)))
        elif name == "response.created":
            # An agent's stream holds one response for each turn of the model.
            self._streamed_text = self._streamed_calls = False
        elif name == "response.output_item.done":
            self._streamed_calls |= self._read_call(required(data, "item", dict))
        elif name in _RESPONSE_ENDS:
            self.read_reply(required(data, "response", dict))
            if name == "response.failed":
                self.draft.report(None)
        self.ended = name in _RESPONSE_ENDS
        return True

    def _read_call(self, item: Object) -> bool:
        if item.get("type") == "custom_tool_call":
            self.draft.add_part(required(item, "name", str), {"input": item.get("input")})
            return True
        if item.get("type") != "function_call":
            return False
        self.draft.add_part(required(item, "name", str), {}).arguments.append(optional(item, "arguments", str))
        return True


def _content(message: Object) -> str:
    content = message.get("content")
    if type(content) is list:
        return "".join(optional(block, "text", str) for block in objects(message, "content"))
    return "" if content is None else expect(content, str, "`content`")
