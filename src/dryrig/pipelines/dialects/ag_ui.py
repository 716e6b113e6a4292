"""The AG-UI protocol."""

from __future__ import annotations

import contextlib
import functools
from typing import TYPE_CHECKING, Any

from dryrig.core.patterns.lazy import lazy_pattern
from dryrig.core.text import quote
from dryrig.pipelines.responses.answer import Answer, PendingCard
from dryrig.pipelines.responses.dialect import Dialect
from dryrig.pipelines.responses.json_values import (
    JsonObject,
    Malformed,
    NotJson,
    check_limits,
    clone,
    decode,
    excerpt,
    expect,
    message_text,
    objects,
    optional,
    required,
)

if TYPE_CHECKING:
    from dryrig.pipelines.responses.json_patch import Patcher

_MAY_FOLLOW_THE_END = ("CUSTOM", "RAW", "MESSAGES_SNAPSHOT", "STATE_SNAPSHOT")


class AgUi(Dialect):
    """Reads AG-UI events as its client does: messages, tool calls, activities and patched state."""

    name = "ag-ui"
    end_marker = "RUN_FINISHED"
    own_events = lazy_pattern(
        "(TEXT_MESSAGE|TOOL_CALL|REASONING)_.+|(RUN|STEP|SUBAGENT)_(STARTED|FINISHED|ERROR)"
        "|(STATE|ACTIVITY|MESSAGES)_(SNAPSHOT|DELTA)|CUSTOM|RAW"
    )

    def __init__(self, answer: Answer) -> None:
        super().__init__(answer)
        self._state: Any = {}
        self._calls: dict[str, PendingCard] = {}
        self._open_calls: set[str] = set()
        self._activities: dict[str, PendingCard] = {}
        self._roles: dict[str, str] = {}
        # The ids of the messages that were streamed, and of those that came in a snapshot.
        self._streamed: set[str] = set()
        self._from_snapshots: set[str] = set()
        self._streamed_calls: set[str] = set()
        # The call that each tool message answers.
        self._calls_by_result: dict[str, PendingCard] = {}
        # A chunk without an id continues the one before it.
        self._message_id = self._call_id = ""

    @functools.cached_property
    def _patcher(self) -> Patcher:
        from dryrig.pipelines.responses.json_patch import Patcher

        return Patcher()

    def read(self, name: str, data: JsonObject) -> bool:
        if not self.own_events.fullmatch(name):
            return False
        if name.startswith("TEXT_MESSAGE_"):
            self._read_text(name, data)
        elif name.startswith("TOOL_CALL_"):
            self._read_call(name, data)
        elif name.startswith("ACTIVITY_"):
            self._read_activity(name, data)
        elif name == "CUSTOM":
            self.answer.add_pending(required(data, "name", str), data.get("value"))
        elif name == "STATE_SNAPSHOT":
            self._state = clone(data.get("snapshot"))
        elif name == "STATE_DELTA":
            self._state = self._patcher.apply(self._state, objects(data, "delta"))
        elif name == "MESSAGES_SNAPSHOT":
            self._read_snapshot(objects(data, "messages"))
        elif name == "REASONING_ENCRYPTED_VALUE":
            self._read_outcome(optional(data, "entityId", str), data)
        elif name == "SUBAGENT_ERROR":
            self.answer.note(f"a subagent failed: {quote(optional(data, 'message', str))}")
        elif name in ("RUN_FINISHED", "RUN_ERROR"):
            self._read_end(name, data)
        self.ended = name == "RUN_FINISHED" or (self.ended and name in _MAY_FOLLOW_THE_END)
        return True

    def close(self) -> None:
        super().close()
        if self._open_calls:
            self.answer.mark_damaged("the stream was cut inside a tool call")
        for part in self._activities.values():
            try:
                check_limits(part.value)
            except Malformed as error:
                part.value = None
                self.answer.mark_damaged(f"the activity {quote(part.name)}: {error}")
        check_limits(self._state)
        if self._state:
            self.answer.set_field("state", self._state)
            if type(self._state) is dict:
                self.answer.set_fields(self._state)

    def _read_text(self, name: str, data: JsonObject) -> None:
        self._message_id = optional(data, "messageId", str) or self._message_id
        role = self._roles.setdefault(self._message_id, optional(data, "role", str) or "assistant")
        delta = required(data, "delta", str) if name == "TEXT_MESSAGE_CONTENT" else optional(data, "delta", str)
        if role == "assistant":
            self._streamed.add(self._message_id)
            self.answer.add_text(delta, passage=("message", self._message_id))

    def _read_call(self, name: str, data: JsonObject) -> None:
        call_id = self._call_id = optional(data, "toolCallId", str) or self._call_id
        if name == "TOOL_CALL_START" or (name == "TOOL_CALL_CHUNK" and call_id not in self._calls):
            if call_id in self._calls:
                self._calls[call_id].is_only_a_field = True
            self._calls[call_id] = self.answer.add_pending(required(data, "toolCallName", str), {})
            self._streamed_calls.add(call_id)
        part = self._calls.get(call_id)
        if part is None:
            if name != "TOOL_CALL_RESULT":
                raise Malformed(f"the tool call {quote(call_id)} was never started")
            self.answer.note("the output of a tool call that is not in this response does not count as a card")
        elif name == "TOOL_CALL_START":
            self._open_calls.add(call_id)
        elif name == "TOOL_CALL_END":
            self._open_calls.discard(call_id)
        elif name == "TOOL_CALL_RESULT":
            self._read_result(part, optional(data, "messageId", str), data)
        else:
            part.arguments.append(optional(data, "delta", str))

    def _read_result(self, part: PendingCard, message_id: str, message: JsonObject) -> None:
        part.output = _result(message)
        self._calls_by_result[message_id] = part
        if message.get("error"):
            part.not_a_card_because = f"failed: {excerpt(message['error'])}"
        self._read_outcome(message_id, message)

    def _read_outcome(self, message_id: str, data: JsonObject) -> None:
        """Read a tool's outcome. A result has no field for it, so pydantic-ai sends it as an encrypted value."""
        with contextlib.suppress(Malformed):
            value = expect(decode(optional(data, "encryptedValue", str)), dict, "the value")
            outcome = optional(optional(value, "pydantic_ai", dict), "outcome", str)
            if outcome not in ("", "success") and message_id in self._calls_by_result:
                self._calls_by_result[message_id].not_a_card_because = f"has the outcome {quote(outcome)}"

    def _read_activity(self, name: str, data: JsonObject) -> None:
        message_id = required(data, "messageId", str)
        part = self._activities.get(message_id)
        if name == "ACTIVITY_SNAPSHOT":
            kind, content = required(data, "activityType", str), clone(required(data, "content", dict))
            if part is None:
                self._activities[message_id] = self.answer.add_pending(kind, content)
            elif data.get("replace") is not False:
                part.name, part.value, part.discarded = kind, content, False
        elif part is not None:
            part.value = self._patcher.apply(part.value, objects(data, "patch"))

    def _read_end(self, name: str, data: JsonObject) -> None:
        for key in ("result", "usage"):
            if data.get(key) is not None:
                self.answer.set_field(key, data[key])
        outcome = data.get("outcome")
        kind = outcome.get("type") if type(outcome) is dict else outcome
        if name == "RUN_ERROR":
            self.answer.report_failure(data)
        elif kind == "interrupt":
            self.answer.note("the run stopped to wait for a person, so its answer may be incomplete")
            for part in self._calls.values():
                if part.output is None:
                    part.not_a_card_because = part.not_a_card_because or "is waiting for approval"
        elif kind not in (None, "success"):
            self.answer.report_failure(f"the run's outcome is {kind}")

    def _read_snapshot(self, messages: list[JsonObject]) -> None:
        """Replace the messages with a snapshot. Those up to the last user message belong to earlier turns."""
        last_user_index = max((index for index, item in enumerate(messages) if item.get("role") == "user"), default=-1)
        texts: dict[str, str] = {}
        calls: set[str] = set()
        activities: set[str] = set()
        for index, message in enumerate(messages):
            message_id, role = optional(message, "id", str) or f"at {index}", message.get("role")
            if role == "assistant":
                if index > last_user_index or message_id in self._streamed:
                    texts[message_id] = message_text(message)
                for position, call in enumerate(objects(message, "toolCalls")):
                    call_id = optional(call, "id", str) or f"at {index}.{position}"
                    if index > last_user_index or call_id in self._streamed_calls:
                        calls.add(call_id)
                        self._replace_call(call_id, required(call, "function", dict))
            elif role == "tool" and (part := self._calls.get(optional(message, "toolCallId", str))):
                self._read_result(part, message_id, message)
            elif role == "activity":
                activities.add(message_id)
                if index > last_user_index or message_id in self._activities:
                    self._read_activity("ACTIVITY_SNAPSHOT", {**message, "messageId": message_id})
        for message_id in (self._streamed | self._from_snapshots) - texts.keys():
            self.answer.replace_text("", ("message", message_id))
        for message_id, text in texts.items():
            self.answer.replace_text(text, ("message", message_id))
        self._from_snapshots = set(texts)
        for call_id, part in self._calls.items():
            part.discarded = call_id not in calls
        # If a snapshot has no activities at all, the client keeps the ones that it has.
        if activities:
            for message_id, part in self._activities.items():
                part.discarded = message_id not in activities

    def _replace_call(self, call_id: str, function: JsonObject) -> None:
        name = required(function, "name", str)
        if call_id not in self._calls:
            self._calls[call_id] = self.answer.add_pending(name, {})
        part = self._calls[call_id]
        part.name, part.arguments = name, [optional(function, "arguments", str)]


def _result(data: JsonObject) -> Any:
    """Return a tool's result, which comes as a string that often holds JSON, or as a list of content parts."""
    content = message_text(data) if type(data.get("content")) is list else data.get("content")
    try:
        return decode(content) if type(content) is str else content
    except NotJson:
        return content
