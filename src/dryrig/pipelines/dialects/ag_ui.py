"""The AG-UI protocol."""

from __future__ import annotations

import contextlib
import re
from typing import Any

from dryrig.core.text import quote
from dryrig.pipelines.dialects.draft import Draft, Part
from dryrig.pipelines.dialects.json_patch import Patcher, clone
from dryrig.pipelines.dialects.protocol import StreamProtocol
from dryrig.pipelines.dialects.values import (
    Malformed,
    NotJson,
    Object,
    check_limits,
    decode,
    excerpt,
    expect,
    objects,
    optional,
    required,
)

_MAY_FOLLOW_THE_END = ("CUSTOM", "RAW", "MESSAGES_SNAPSHOT", "STATE_SNAPSHOT")


class AgUi(StreamProtocol):
    dialect = "ag-ui"
    end_marker = "RUN_FINISHED"
    own_names = re.compile(
        "(TEXT_MESSAGE|TOOL_CALL|REASONING)_.+|(RUN|STEP|SUBAGENT)_(STARTED|FINISHED|ERROR)"
        "|(STATE|ACTIVITY|MESSAGES)_(SNAPSHOT|DELTA)|CUSTOM|RAW"
    )

    def __init__(self, draft: Draft) -> None:
        super().__init__(draft)
        self._patcher = Patcher()
        self._state: Any = {}
        self._calls: dict[str, Part] = {}
        self._open_calls: set[str] = set()
        self._activities: dict[str, Part] = {}
        self._roles: dict[str, str] = {}
        # The messages that came in events of their own, and those that only a snapshot held.
        self._streamed: set[str] = set()
        self._from_snapshots: set[str] = set()
        self._streamed_calls: set[str] = set()
        # The call that each tool message answers.
        self._answered: dict[str, Part] = {}
        # A chunk without an id continues the one before it.
        self._message_id = self._call_id = ""

    def read(self, name: str, data: Object) -> bool:
        if not self.own_names.fullmatch(name):
            return False
        if name.startswith("TEXT_MESSAGE_"):
            self._read_text(name, data)
        elif name.startswith("TOOL_CALL_"):
            self._read_call(name, data)
        elif name.startswith("ACTIVITY_"):
            self._read_activity(name, data)
        elif name == "CUSTOM":
            self.draft.add_part(required(data, "name", str), data.get("value"))
        elif name == "STATE_SNAPSHOT":
            self._state = clone(data.get("snapshot"))
        elif name == "STATE_DELTA":
            self._state = self._patcher.apply(self._state, objects(data, "delta"))
        elif name == "MESSAGES_SNAPSHOT":
            self._read_snapshot(objects(data, "messages"))
        elif name == "REASONING_ENCRYPTED_VALUE":
            self._read_outcome(optional(data, "entityId", str), data)
        elif name == "SUBAGENT_ERROR":
            self.draft.note(f"a subagent failed: {quote(optional(data, 'message', str))}")
        elif name in ("RUN_FINISHED", "RUN_ERROR"):
            self._read_end(name, data)
        self.ended = name == "RUN_FINISHED" or (self.ended and name in _MAY_FOLLOW_THE_END)
        return True

    def close(self) -> None:
        super().close()
        if self._open_calls:
            self.draft.refuse("the stream was cut inside a tool call")
        for part in self._activities.values():
            try:
                check_limits(part.value)
            except Malformed as error:
                part.value = None
                self.draft.refuse(f"the activity {quote(part.name)}: {error}")
        check_limits(self._state)
        if self._state:
            self.draft.set_field("state", self._state)
            if type(self._state) is dict:
                self.draft.set_fields(self._state)

    def _read_text(self, name: str, data: Object) -> None:
        self._message_id = optional(data, "messageId", str) or self._message_id
        role = self._roles.setdefault(self._message_id, optional(data, "role", str) or "assistant")
        delta = required(data, "delta", str) if name == "TEXT_MESSAGE_CONTENT" else optional(data, "delta", str)
        if role == "assistant":
            self._streamed.add(self._message_id)
            self.draft.add_text(delta, passage=("message", self._message_id))

    def _read_call(self, name: str, data: Object) -> None:
        call_id = self._call_id = optional(data, "toolCallId", str) or self._call_id
        if name == "TOOL_CALL_START" or (name == "TOOL_CALL_CHUNK" and call_id not in self._calls):
            if call_id in self._calls:
                self._calls[call_id].shown = False
            self._calls[call_id] = self.draft.add_part(required(data, "toolCallName", str), {})
            self._streamed_calls.add(call_id)
        part = self._calls.get(call_id)
        if part is None:
            if name != "TOOL_CALL_RESULT":
                raise Malformed(f"the tool call {quote(call_id)} was never started")
            self.draft.note("the output of a tool call that is not in this response is no card")
        elif name == "TOOL_CALL_START":
            self._open_calls.add(call_id)
        elif name == "TOOL_CALL_END":
            self._open_calls.discard(call_id)
        elif name == "TOOL_CALL_RESULT":
            self._read_result(part, optional(data, "messageId", str), data)
        else:
            part.arguments.append(optional(data, "delta", str))

    def _read_result(self, part: Part, message_id: str, message: Object) -> None:
        part.output = _result(message)
        self._answered[message_id] = part
        if message.get("error"):
            part.unfinished = f"failed: {excerpt(message['error'])}"
        self._read_outcome(message_id, message)

    def _read_outcome(self, message_id: str, data: Object) -> None:
        """A result has no place for its outcome, so pydantic-ai sends any but success as an encrypted value."""
        with contextlib.suppress(Malformed):
            value = expect(decode(optional(data, "encryptedValue", str)), dict, "the value")
            outcome = optional(optional(value, "pydantic_ai", dict), "outcome", str)
            if outcome not in ("", "success") and message_id in self._answered:
                self._answered[message_id].unfinished = f"has the outcome {quote(outcome)}"

    def _read_activity(self, name: str, data: Object) -> None:
        message_id = required(data, "messageId", str)
        part = self._activities.get(message_id)
        if name == "ACTIVITY_SNAPSHOT":
            kind, content = required(data, "activityType", str), clone(required(data, "content", dict))
            if part is None:
                self._activities[message_id] = self.draft.add_part(kind, content)
            elif data.get("replace") is not False:
                part.name, part.value, part.discarded = kind, content, False
        elif part is not None:
            part.value = self._patcher.apply(part.value, objects(data, "patch"))

    def _read_end(self, name: str, data: Object) -> None:
        for key in ("result", "usage"):
            if data.get(key) is not None:
                self.draft.set_field(key, data[key])
        outcome = data.get("outcome")
        kind = outcome.get("type") if type(outcome) is dict else outcome
        if name == "RUN_ERROR":
            self.draft.report(data)
        elif kind == "interrupt":
            self.draft.note("the run stopped to wait for a person, so its answer may be incomplete")
            for part in self._calls.values():
                if part.output is None:
                    part.unfinished = part.unfinished or "is waiting for approval"
        elif kind not in (None, "success"):
            self.draft.report(f"the run's outcome is {kind}")

    def _read_snapshot(self, messages: list[Object]) -> None:
        """The client replaces its messages with these. Those up to the last user message are earlier turns."""
        asked = max((index for index, item in enumerate(messages) if item.get("role") == "user"), default=-1)
        texts: dict[str, str] = {}
        calls: set[str] = set()
        activities: set[str] = set()
        for index, message in enumerate(messages):
            message_id, role = optional(message, "id", str) or f"at {index}", message.get("role")
            if role == "assistant":
                if index > asked or message_id in self._streamed:
                    texts[message_id] = _content(message)
                for position, call in enumerate(objects(message, "toolCalls")):
                    call_id = optional(call, "id", str) or f"at {index}.{position}"
                    if index > asked or call_id in self._streamed_calls:
                        calls.add(call_id)
                        self._replace_call(call_id, required(call, "function", dict))
            elif role == "tool" and (part := self._calls.get(optional(message, "toolCallId", str))):
                self._read_result(part, message_id, message)
            elif role == "activity":
                activities.add(message_id)
                if index > asked or message_id in self._activities:
                    self._read_activity("ACTIVITY_SNAPSHOT", {**message, "messageId": message_id})
        for message_id in (self._streamed | self._from_snapshots) - texts.keys():
            self.draft.replace_text("", ("message", message_id))
        for message_id, text in texts.items():
            self.draft.replace_text(text, ("message", message_id))
        self._from_snapshots = set(texts)
        for call_id, part in self._calls.items():
            part.discarded = call_id not in calls
        # A server that keeps no activities leaves them all out, and the client then keeps its own.
        if activities:
            for message_id, part in self._activities.items():
                part.discarded = message_id not in activities

    def _replace_call(self, call_id: str, function: Object) -> None:
        name = required(function, "name", str)
        if call_id not in self._calls:
            self._calls[call_id] = self.draft.add_part(name, {})
        part = self._calls[call_id]
        part.name, part.arguments = name, [optional(function, "arguments", str)]


def _content(message: Object) -> str:
    if type(message.get("content")) is list:
        return "".join(optional(block, "text", str) for block in objects(message, "content"))
    return optional(message, "content", str)


def _result(data: Object) -> Any:
    """A tool's result: a string that often holds JSON, or a list of content parts."""
    content = _content(data) if type(data.get("content")) is list else data.get("content")
    try:
        return decode(content) if type(content) is str else content
    except NotJson:
        return content
