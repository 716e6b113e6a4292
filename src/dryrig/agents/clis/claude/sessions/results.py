"""What the result of a tool call in a transcript says: how the call ended, and what a file held before it."""

from __future__ import annotations

import re
from typing import Any

from dryrig.agents.clis.claude.sessions.rows import Block, Row
from dryrig.agents.recorded_session import RecordedCall, RecordedFile
from dryrig.core.events import ToolStatus

SYSTEM_REMINDER = re.compile(r"\n{0,2}<system-reminder>.*?</system-reminder>\s*", re.DOTALL)

_BLOCKED = re.compile(
    r"(?:Error: )?(?:PreToolUse:\S+ hook [\w ]*error:|\S+ operation blocked by hook:|Hook PreToolUse:)"
)
_BY_RULE = re.compile(r"Permission to \w+ .* has been denied|.*denied by (your )?permission (rule|settings)", re.DOTALL)
_BY_USER = re.compile(
    r"The user (doesn't want|declined)|Claude requested permissions|Permission for this"
    r"|.{0,200} (needs|requires) approval"
)
_INTERRUPTED = re.compile(r"\[Request interrupted by user|Interrupted by user")
# An exit status of 2 is reported as `[COMMAND]: STDERR`.
_HOOK_COMMAND = re.compile(r"\A\s*(?:- )?\[.*?\]: ", re.DOTALL)
# What the CLI adds to a hook's reason, or to a tool's error.
_CLI_REMARK = re.compile(
    r"\n*+(?:This hook comes from the \S+ plugin\.|This tool's input schema was not in your (?s:.*))"
)
_NUMBERED_LINE = re.compile(r"^ *(\d+)[\t→](.*)$", re.MULTILINE)


def add_result(call: RecordedCall, row: Row, block: Block) -> None:
    """Complete a call with its result."""
    details = row.tool_use_result if isinstance(row.tool_use_result, dict) else {}
    call.result = SYSTEM_REMINDER.sub("", text_of(block.content))
    if block.is_error:
        call.result = _CLI_REMARK.sub("", call.result)
    decision = row.permission_decision or {}
    call.status = _error_status(call.result, decision) if block.is_error else "ok"
    if details.get("interrupted"):
        call.status = "unfinished"
    call.by_rule = call.status == "denied" and bool(decision.get("ruleSource") or _BY_RULE.match(call.result))
    if call.status == "blocked":
        call.result = hook_reason(_BLOCKED.sub("", call.result, count=1))
    elif call.status == "ok" and call.name == "Agent":
        call.result = text_of(details.get("content")) or call.result
    elif call.status == "ok" and isinstance(path := call.input.get("file_path"), str):
        call.file = _file_before(call, path, details)


def text_of(content: Any) -> str:
    """Return the text in a string or a list of blocks."""
    if isinstance(content, list):
        return "\n".join(str(block["text"]) for block in content if isinstance(block, dict) and "text" in block)
    return content if isinstance(content, str) else ""


def hook_reason(text: str) -> str:
    """Return what a hook said, without its command."""
    return _CLI_REMARK.sub("", _HOOK_COMMAND.sub("", text)).strip()


def file_read(path: str, details: Any) -> RecordedFile | None:
    """Return the text that a Read call or an attachment got, if it was text."""
    file = details.get("file") if isinstance(details, dict) else None
    if not isinstance(file, dict) or not isinstance(file.get("content"), str):
        return None
    start = file.get("startLine")
    first_line = max(start, 1) if isinstance(start, int) else 1
    is_whole = first_line == 1 and file.get("numLines") == file.get("totalLines")
    return RecordedFile(path, file["content"], first_line, is_whole)


def _error_status(text: str, decision: dict[str, Any]) -> ToolStatus:
    if _INTERRUPTED.match(text):
        return "unfinished"
    if decision.get("decision") == "accept":
        return "failed"
    if _BLOCKED.match(text) or "hook" in (decision.get("source"), decision.get("reasonType")):
        return "blocked"
    if decision or _BY_USER.match(text) or (not text.startswith("Exit code") and _BY_RULE.match(text[:2000])):
        return "denied"
    return "rejected" if text.startswith("<tool_use_error>") else "failed"


def _file_before(call: RecordedCall, path: str, details: dict[str, Any]) -> RecordedFile | None:
    if call.name == "Read":
        # A subagent's rows have no details, but only the numbered lines that the model got.
        if details or not (lines := _NUMBERED_LINE.findall(call.result)):
            return file_read(path, details)
        is_whole = not call.input.keys() & {"offset", "limit"}
        return RecordedFile(path, "\n".join(text for _, text in lines), int(lines[0][0]), is_whole)
    if details.get("type") == "create" or (call.name == "Write" and call.result.startswith("File created")):
        return RecordedFile(path, None)
    original = details.get("originalFile", details.get("originalFileContents"))
    return RecordedFile(path, original) if isinstance(original, str) and original else None
