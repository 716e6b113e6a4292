"""`HookSession`: the ids, open calls and transcript that a CLI would carry from one hook event to the next."""

from __future__ import annotations

import itertools
import json
import uuid
from collections.abc import Sequence
from typing import Any

from dryrig.agents.hooks.dialect import HookDialect, Payload
from dryrig.agents.hooks.events import EventKind
from dryrig.agents.session_files import SessionFile
from dryrig.agents.transcripts import Entry, HookContext, Said, ToolResult, ToolUse, Transcript
from dryrig.core.events import HookFiring
from dryrig.sandbox.workspace import Workspace

_ENDS_A_CALL = (EventKind.AFTER_TOOL, EventKind.AFTER_TOOL_FAILURE)


class HookSession:
    """The events of one session id. Call `complete`, `before` and `after` for each of them, in that order."""

    def __init__(
        self, dialect: HookDialect, workspace: Workspace, session_id: str, transcript: Transcript | None
    ) -> None:
        self._dialect, self._session_id = dialect, session_id
        self._file = SessionFile(dialect, workspace, session_id, transcript)
        self._has_history = transcript is not None
        # The first event finds the test's transcript as it is, so a Stop event there is about its last answer.
        self._is_as_given = transcript is not None
        self._turn_id = str(uuid.uuid4())
        self._last_kind = EventKind.OTHER
        self._stop_was_blocked = False
        self._call_numbers = itertools.count(1)
        # The calls that have had no result, each with the event that the test wrote for it.
        self._open_calls: dict[str, Payload] = {}

    def complete(self, event: Payload) -> dict[str, Any]:
        """Return an event that the test wrote, with the fields that follow from the session so far."""
        spec, writer = self._dialect.events[event["hook_event_name"]], self._file.writer
        fields: dict[str, Any] = {"session_id": self._session_id, "transcript_path": self._file.inner_path}
        if spec.kind.is_prompt and self._last_kind is not EventKind.SLASH_COMMAND:
            self._turn_id, self._stop_was_blocked = str(uuid.uuid4()), False
        if spec.in_turn:
            fields |= {key: self._turn_id for key in self._dialect.header if key not in (*fields, "cwd")}
        if spec.kind is EventKind.STOP:
            fields["stop_hook_active"] = self._stop_was_blocked
            if self._is_as_given or writer.ends_with_answer:
                fields["last_assistant_message"] = writer.last_answer
        if spec.about_tool and spec.kind is not EventKind.BEFORE_TOOL:
            fields |= self._open_call_for(event)
        if "tool_use_id" not in spec.fields:
            fields.pop("tool_use_id", None)
        elif "tool_use_id" not in fields:
            fields["tool_use_id"] = f"{spec.fields['tool_use_id'][:-4]}{next(self._call_numbers):04}"
        return fields | dict(event)

    def before(self, payload: Payload) -> None:
        """Write the transcript as the hooks of an event find it."""
        spec, writer = self._dialect.events[payload["hook_event_name"]], self._file.writer
        if spec.in_turn and "prompt" not in payload and not self._has_history:
            writer.add(Said("user", "hello"))
            self._has_history = True
        answer = payload.get("last_assistant_message")
        if spec.kind is EventKind.STOP and isinstance(answer, str) and answer:
            is_written = answer == writer.last_answer and (writer.ends_with_answer or self._is_as_given)
            if not is_written:
                writer.add(Said("assistant", answer))
        self._file.save()

    def after(self, event: Payload, payload: Payload, firings: Sequence[HookFiring]) -> None:
        """Record what an event, as `complete` returned it, and its hooks add to the conversation."""
        name = payload["hook_event_name"]
        kind, is_blocked = self._dialect.events[name].kind, any(firing.blocked for firing in firings)
        texts = [firing.effect.model_text for firing in firings if firing.effect.model_text]
        entries: list[Entry] = []
        if kind is EventKind.PROMPT and not is_blocked:
            entries.append(Said("user", payload["prompt"]))
            self._has_history = True
        elif kind is EventKind.STOP:
            self._stop_was_blocked = is_blocked
        elif kind is EventKind.BEFORE_TOOL or kind in _ENDS_A_CALL:
            call = ToolUse(str(payload.get("tool_use_id", "")), payload["tool_name"], payload["tool_input"])
            if self._open_calls.pop(call.id, None) is None:
                entries.append(call)
            if kind in _ENDS_A_CALL:
                entries.append(_result_of(call, payload))
            elif is_blocked:
                entries.append(ToolResult(call, "\n".join(texts), is_error=True))
                texts = []
            else:
                self._open_calls[call.id] = event
        # A subagent has a transcript of its own.
        if "agent_id" not in payload:
            self._file.writer.add(*entries, *(HookContext(name, text) for text in texts))
        self._last_kind = kind
        self._is_as_given = self._is_as_given and not entries and kind is not EventKind.STOP

    def _open_call_for(self, event: Payload) -> dict[str, Any]:
        """Return the id, tool and input of the latest open call with which an event agrees, if there is one."""
        keys = ("tool_use_id", "tool_name", "tool_input")
        for earlier in reversed(self._open_calls.values()):
            call = {"tool_name": "Bash"} | {key: earlier[key] for key in keys if key in earlier}
            if all(event[key] == call.get(key) for key in keys if key in event):
                return call
        return {}


def _result_of(call: ToolUse, payload: Payload) -> ToolResult:
    if "tool_response" not in payload:
        return ToolResult(call, str(payload.get("error", "")), is_error=True)
    response = payload["tool_response"]
    text = response.get("stdout", response) if isinstance(response, dict) else response
    return ToolResult(call, text if isinstance(text, str) else json.dumps(text), response=response)
