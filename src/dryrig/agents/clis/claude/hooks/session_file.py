"""The format of Claude Code's session files: a chain of records, with one for each block of a message."""

from __future__ import annotations

import uuid
from collections.abc import Iterator
from typing import Any

import msgspec

from dryrig.agents.clis.claude.hooks.event_specs import EVENTS
from dryrig.agents.transcripts import HookContext, Said, TokenUsage, ToolResult, ToolUse, TranscriptWriter, timestamp


class ClaudeTranscriptWriter(TranscriptWriter):
    """Writes the records of the conversation itself, and none of the CLI's bookkeeping."""

    _parent: str | None = None
    _model = EVENTS["Stop"].fields["model"]
    # The id of the answer that is being written, which its blocks share.
    _message_id = ""

    def records_for(self, entry: Said | HookContext | ToolUse | ToolResult) -> list[dict[str, Any]]:
        own_id = str(uuid.uuid4())
        is_answer = isinstance(entry, ToolUse) or (isinstance(entry, Said) and entry.role == "assistant")
        self._message_id = (self._message_id or f"msg_{own_id.replace('-', '')}") if is_answer else ""
        record = {
            "parentUuid": self._parent,
            "isSidechain": False,
            **self._body(entry),
            "uuid": own_id,
            "timestamp": timestamp(),
            "userType": "external",
            "cwd": self.cwd,
            "sessionId": self.session_id,
        }
        self._parent = own_id
        return [record]

    def continue_after(self, record: dict[str, Any]) -> Iterator[Said | TokenUsage]:
        if record.get("isSidechain"):
            return
        self._parent = record.get("uuid", self._parent)
        message = record.get("message", record)
        role, content = message["role"], message["content"]
        self._model = message.get("model", self._model)
        blocks = [{"text": content}] if isinstance(content, str) else content
        for block in blocks:
            # A call or a result only shows that the conversation went on after the last answer.
            yield Said(role, block["text"]) if "text" in block else Said("user", "")
        if usage := message.get("usage"):
            yield TokenUsage(*(int(usage.get(name) or 0) for name in TokenUsage.__struct_fields__))

    def _body(self, entry: Said | HookContext | ToolUse | ToolResult) -> dict[str, Any]:
        match entry:
            case Said(role="user"):
                return {"type": "user", "message": {"role": "user", "content": entry.text}}
            case Said():
                return self._answer({"type": "text", "text": entry.text}, "end_turn")
            case ToolUse():
                use = {"type": "tool_use", "id": entry.id, "name": entry.tool, "input": entry.input}
                return self._answer(use, "tool_use")
            case ToolResult():
                result = {"tool_use_id": entry.call.id, "type": "tool_result", "content": entry.text}
                message = {"role": "user", "content": [{**result, "is_error": entry.is_error}]}
                details = {} if entry.response is None else {"toolUseResult": entry.response}
                return {"type": "user", "message": message, **details}
            case HookContext(event="Stop"):
                message = {"role": "user", "content": f"Stop hook feedback:\n{entry.text}"}
                return {"type": "user", "message": message, "isMeta": True}
        context = {"type": "hook_additional_context", "content": [entry.text]}
        return {"type": "attachment", "attachment": {**context, "hookName": entry.event, "hookEvent": entry.event}}

    def _answer(self, block: dict[str, Any], stop_reason: str) -> dict[str, Any]:
        message = {
            "id": self._message_id,
            "type": "message",
            "role": "assistant",
            "model": self._model,
            "content": [block],
            "stop_reason": stop_reason,
            "stop_sequence": None,
            "usage": msgspec.structs.asdict(self.usage),
        }
        return {"message": message, "type": "assistant"}
