"""OpenAI's Responses API and its chat completions, which OpenRouter and many other servers also send."""

from __future__ import annotations

from dryrig.core.patterns.lazy import lazy_pattern
from dryrig.pipelines.responses.answer import Answer, PendingCard
from dryrig.pipelines.responses.dialect import Dialect
from dryrig.pipelines.responses.framing import UNNAMED
from dryrig.pipelines.responses.json_values import JsonObject, message_text, objects, optional, required

_RESPONSE_ENDS = ("response.completed", "response.incomplete", "response.failed")


class OpenAIChat(Dialect):
    """Reads the first choice of a chat completion, streamed or not."""

    name = "openai"
    aliases = ("openrouter",)
    is_model_api = True
    end_marker = "a finish_reason or [DONE]"
    own_events = lazy_pattern(r"chat\.completion\.chunk")

    def __init__(self, answer: Answer) -> None:
        super().__init__(answer)
        self._finished: dict[int, bool] = {}
        self._calls: dict[int, tuple[str, PendingCard]] = {}
        # The keys of the last chunk, most of which every chunk repeats.
        self._repeated: JsonObject = {}

    @classmethod
    def recognises(cls, name: str, data: JsonObject) -> bool:
        if data.get("object") == "chat.completion.chunk":
            return True
        choices = data.get("choices")
        if not choices or type(choices) is not list or type(choices[0]) is not dict:
            return False
        return "delta" in choices[0] or (name == UNNAMED and "finish_reason" in choices[0])

    @classmethod
    def recognises_body(cls, body: JsonObject) -> bool:
        choices = body.get("choices")
        first = choices[0] if choices and type(choices) is list else None
        if type(first) is dict and type(first.get("message")) is dict:
            return True
        return body.get("object") == "chat.completion" or (body.get("object") == "text_completion" and "usage" in body)

    def read_body(self, body: JsonObject) -> None:
        self.answer.set_fields(body)
        if not objects(body, "choices"):
            self.answer.mark_damaged("the reply has no choices")
        for choice in body.get("choices") or ():
            self._read_choice(choice, optional(choice, "message", dict), whole=True)

    def read(self, name: str, data: JsonObject) -> bool:
        if not ((name == UNNAMED and "choices" in data) or self.recognises(name, data)):
            return False
        extras = data.copy()
        extras.pop("choices", None)
        if extras != self._repeated:
            self._repeated = extras
            self.answer.set_fields({key: value for key, value in extras.items() if value is not None})
        for choice in objects(data, "choices"):
            self._read_choice(choice, optional(choice, "delta", dict), whole=False)
        return True

    def read_done(self) -> None:
        self.ended = True
        self._calls = {}

    def close(self) -> None:
        finished = all(self._finished.values())
        if not self._finished:
            self.answer.mark_damaged("the stream holds no OpenAI choice")
        elif finished and not self.ended:
            self.answer.note("the stream ends after its finish_reason, without [DONE]")
        elif self.ended and not finished:
            self.answer.note("the stream ends with [DONE], without a finish_reason")
        else:
            super().close()

    def _read_choice(self, choice: JsonObject, message: JsonObject, *, whole: bool) -> None:
        index, reason = optional(choice, "index", int), optional(choice, "finish_reason", str)
        if choice.get("error"):
            self.answer.report_failure(choice)
        text = message_text(message) + optional(message, "refusal", str) or optional(choice, "text", str)
        calls = objects(message, "tool_calls")
        if message.get("function_call"):
            calls = [*calls, {"index": -1, "function": message["function_call"]}]
        if text or calls or message.get("role") or index not in self._finished:
            # OpenRouter's usage chunk comes after the finish_reason and repeats the role.
            self._finished[index] = self._finished.get(index, False) and not text and not calls
            self.ended = False
        if index:
            self.answer.note("only the first of several choices is read")
        else:
            self.answer.add_text(text)
            for call in calls:
                self._read_call(call, whole=whole)
        if reason:
            self._finished[index] = True
            if not index:
                self._calls = {}
                self.set_stop_reason(reason)

    def _read_call(self, call: JsonObject, *, whole: bool) -> None:
        index, call_id = optional(call, "index", int), optional(call, "id", str)
        function = optional(call, "function", dict)
        name = optional(function, "name", str)
        known_id, part = self._calls.get(index, ("", None))
        # Some servers give every call the same index, or none.
        is_new = call_id != known_id if call_id else bool(name) and "index" not in call
        if part is None or whole or (is_new and name):
            part = self.answer.add_pending(name, {})
            self._calls[index] = call_id, part
        part.name = part.name or name
        if call.get("type") == "custom":
            custom = required(call, "custom", dict)
            part.name, part.value = required(custom, "name", str), {"input": custom.get("input")}
        elif type(function.get("arguments")) is dict:
            part.value = function["arguments"]
        else:
            part.arguments.append(optional(function, "arguments", str))


class OpenAIResponses(Dialect):
    """Reads a reply of the Responses API, streamed or not."""

    name = "openai"
    is_model_api = True
    end_marker = "response.completed"
    own_events = lazy_pattern(r"response\..+")

    def __init__(self, answer: Answer) -> None:
        super().__init__(answer)
        self._streamed_text = False
        self._streamed_calls = False

    @classmethod
    def recognises_body(cls, body: JsonObject) -> bool:
        return body.get("object") == "response"

    def read_body(self, body: JsonObject) -> None:
        self.answer.set_fields({key: value for key, value in body.items() if key != "text"})
        status = optional(body, "status", str)
        if status == "incomplete":
            self.set_stop_reason(optional(optional(body, "incomplete_details", dict), "reason", str) or status)
        elif status not in ("", "completed"):
            self.answer.report_failure(f"the response's status is {status}")
        for item in objects(body, "output"):
            if item.get("type") == "message" and not self._streamed_text:
                for block in objects(item, "content"):
                    self.answer.add_text(optional(block, "text", str) or optional(block, "refusal", str))
            elif not self._streamed_calls:
                self._read_call(item)

    def read(self, name: str, data: JsonObject) -> bool:
        if not name.startswith("response."):
            return False
        if name in ("response.output_text.delta", "response.refusal.delta"):
            self._streamed_text = True
            self.answer.add_text(required(data, "delta", str), passage=("item", optional(data, "item_id", str)))
        elif name == "response.created":
            # An agent's stream holds one response for each turn of the model.
            self._streamed_text = self._streamed_calls = False
        elif name == "response.output_item.done":
            self._streamed_calls |= self._read_call(required(data, "item", dict))
        elif name in _RESPONSE_ENDS:
            self.read_body(required(data, "response", dict))
            if name == "response.failed":
                self.answer.report_failure(None)
        self.ended = name in _RESPONSE_ENDS
        return True

    def _read_call(self, item: JsonObject) -> bool:
        """Read an output item if it is a tool call, and return whether it was one."""
        if item.get("type") == "custom_tool_call":
            self.answer.add_pending(required(item, "name", str), {"input": item.get("input")})
            return True
        if item.get("type") != "function_call":
            return False
        self.answer.add_pending(required(item, "name", str), {}).arguments.append(optional(item, "arguments", str))
        return True
