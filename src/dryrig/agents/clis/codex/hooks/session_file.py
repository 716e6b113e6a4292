"""The format of Codex's session files, which it calls rollouts: the model's items, among the CLI's own events."""

from __future__ import annotations

import json
from collections.abc import Iterator
from datetime import datetime
from typing import Any

from dryrig.agents.clis.codex.hooks.tool_map import PATCH, TOOLS
from dryrig.agents.transcripts import HookContext, Said, TokenUsage, ToolResult, ToolUse, TranscriptWriter, timestamp

_CONTEXT_WINDOW = 258_400


class CodexTranscriptWriter(TranscriptWriter):
    """Writes the model's items and the token counts, and none of the CLI's other events."""

    def header(self) -> list[dict[str, Any]]:
        session = {"id": self.session_id, "timestamp": timestamp(), "cwd": self.cwd}
        return [_record("session_meta", {**session, "originator": "dryrig", "cli_version": "0"})]

    def records_for(self, entry: Said | HookContext | ToolUse | ToolResult) -> list[dict[str, Any]]:
        records = [_record("response_item", _item(entry))]
        is_answer = isinstance(entry, ToolUse) or self.ends_with_answer
        if is_answer and self.usage != TokenUsage():
            records.append(_record("event_msg", self._token_count()))
        return records

    def continue_after(self, record: dict[str, Any]) -> Iterator[Said | TokenUsage]:
        payload = record["payload"]
        if record["type"] == "session_meta" and not self.has_messages:
            # Codex resumes a file under the id that is in it.
            self.session_id = str(payload["id"])
        elif payload.get("type") == "token_count":
            usage = payload["info"]["last_token_usage"]
            cached = int(usage["cached_input_tokens"])
            yield TokenUsage(int(usage["input_tokens"]) - cached, 0, cached, int(usage["output_tokens"]))
        elif record["type"] == "response_item" and payload.get("role") == "assistant":
            yield Said("assistant", "".join(piece["text"] for piece in payload["content"]))
        elif record["type"] == "response_item":
            yield Said("user", "")

    def _token_count(self) -> dict[str, Any]:
        usage = self.usage
        input_tokens = usage.input_tokens + usage.cache_creation_input_tokens + usage.cache_read_input_tokens
        counts = {
            "input_tokens": input_tokens,
            "cached_input_tokens": usage.cache_read_input_tokens,
            "output_tokens": usage.output_tokens,
            "reasoning_output_tokens": 0,
            "total_tokens": input_tokens + usage.output_tokens,
        }
        info = {"total_token_usage": counts, "last_token_usage": counts, "model_context_window": _CONTEXT_WINDOW}
        return {"type": "token_count", "info": info, "rate_limits": None}


def model_items(content: bytes) -> Iterator[tuple[float, dict[str, Any]]]:
    """Yield each of the model's items in a session file, with its time as a value of `time.time`."""
    for line in content.splitlines():
        try:
            record = json.loads(line)
            if record["type"] == "response_item" and "type" in record["payload"]:
                yield datetime.fromisoformat(record["timestamp"]).timestamp(), record["payload"]
        except (ValueError, LookupError, TypeError, RecursionError):
            continue


def _record(kind: str, payload: dict[str, Any]) -> dict[str, Any]:
    return {"timestamp": timestamp(), "type": kind, "payload": payload}


def _item(entry: Said | HookContext | ToolUse | ToolResult) -> dict[str, Any]:
    match entry:
        case ToolUse():
            return _call(entry)
        case ToolResult():
            return {"type": f"{_call(entry.call)['type']}_output", "call_id": entry.call.id, "output": entry.text}
        case Said():
            return _message(entry.role, entry.text)
        case HookContext(event="Stop"):
            return _message("user", f"<hook_prompt>{entry.text}</hook_prompt>")
    return _message("developer", entry.text)


def _message(role: str, text: str) -> dict[str, Any]:
    piece = {"type": "output_text" if role == "assistant" else "input_text", "text": text}
    return {"type": "message", "role": role, "content": [piece]}


def _call(use: ToolUse) -> dict[str, Any]:
    name, arguments = TOOLS.native_call(use.tool, use.input)
    if name == PATCH:
        return {"type": "custom_tool_call", "name": PATCH, "input": str(arguments["command"]), "call_id": use.id}
    if name == "Bash":
        name, arguments = "exec_command", {"cmd": arguments["command"]}
    return {"type": "function_call", "name": name, "arguments": json.dumps(arguments), "call_id": use.id}
