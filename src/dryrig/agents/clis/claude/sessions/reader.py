"""`read_session`, which turns the rows of a Claude Code transcript into prompts and the model's replies."""

from __future__ import annotations

import contextlib
import json
import re
from pathlib import Path
from typing import Any

from dryrig.agents.clis.claude.sessions import results
from dryrig.agents.clis.claude.sessions.rows import Block, Row, last_branch, read_rows, sidechains
from dryrig.agents.recorded_session import Exchange, RecordedCall, RecordedHook, RecordedReply, RecordedSession
from dryrig.core.errors import InvalidInput, Place
from dryrig.files.documents import display_path

# What the CLI or an editor puts into the user's messages.
_INJECTED_ELEMENT = re.compile(
    r"\s*<(system-reminder|local-command-\w+|bash-(?:input|stdout|stderr)|ide_\w+|task-notification|teammate-message"
    r"|user-memory-input|[\w-]+-hook)(?: [^>]*)?>.*?</\1>\s*",
    re.DOTALL,
)
_INJECTED_TEXT = re.compile(
    r"\[Request interrupted by user|\[Image(?: source)?: |Caveat: The messages below"
    r"|This session is being continued from"
)
_STOP_FEEDBACK = re.compile(r"(?:Subagent)?Stop hook feedback:(.*)", re.DOTALL)
_BLOCKED_PROMPT = re.compile(r"UserPrompt\w+ operation blocked by hook:(.*?)\n\nOriginal prompt: (.*)", re.DOTALL)
_COMMAND = re.compile(r"(?=\s*<command-).*?<command-name>/?([^<\s]+)</command-name>", re.DOTALL)
_ARGUMENTS = re.compile(r"<command-args>(.*)</command-args>", re.DOTALL)
_FORMER_NAMES = {"Task": "Agent"}


def read_session(path: Path) -> RecordedSession:
    """Read a transcript, and the files of its subagents that lie beside it. Raises InvalidInput if it is malformed."""
    rows = read_rows(path)
    own = last_branch([row for row in rows if not row.is_sidechain])
    if rows and not own:
        cause = "this is a subagent's part of a session; give the session's own file, which is named by its id"
        raise InvalidInput(cause, Place(display_path(path)))
    conversation = _Conversation(own, rows, _Subagents(path, sidechains(rows)))
    branch = next((row.git_branch for row in own if row.git_branch), "")
    modes = {row.permission_mode for row in own if row.permission_mode}
    return RecordedSession(
        # A command that got no reply, such as /model, only changed the user's own session.
        exchanges=[item for item in conversation.exchanges if item.replies or not item.command],
        cwd=next((row.cwd for row in own if row.cwd), ""),
        branch="" if branch == "HEAD" else branch,
        version=next((row.version for row in own if row.version), ""),
        permission_mode=modes.pop() if len(modes) == 1 else "default",
    )


class _Subagents:
    """Finds the rows of each subagent: in its own file, or else among the session's by its prompt."""

    def __init__(self, path: Path, chains: list[list[Row]]) -> None:
        self._folders = (path.with_suffix("") / "subagents", path.parent / "subagents", path.parent)
        self._chains = chains
        self._read: set[Path] = set()

    def rows_of(self, call: RecordedCall, details: Any) -> list[Row]:
        agent_id = str(details.get("agentId")) if isinstance(details, dict) else ""
        if re.fullmatch(r"[\w-]{1,100}", agent_id):
            for file in (folder / f"agent-{agent_id}.jsonl" for folder in self._folders):
                if file.is_file() and file not in self._read:
                    self._read.add(file)
                    return read_rows(file)
        # The result of a call that was interrupted, or that a subagent made, does not name the subagent.
        for file in sorted(set(self._folders[0].glob("agent-*.jsonl")) - self._read):
            if _starts_with(rows := read_rows(file), call):
                self._read.add(file)
                return rows
        for position, chain in enumerate(self._chains):
            if _starts_with(chain, call):
                return self._chains.pop(position)
        return []


def _starts_with(rows: list[Row], call: RecordedCall) -> bool:
    return next((row.text for row in rows if row.type == "user"), None) == str(call.input.get("prompt"))


class _Conversation:
    """The exchanges in one agent's branch. Results are looked up in all its rows, since parallel ones branch off."""

    def __init__(self, branch: list[Row], rows: list[Row], subagents: _Subagents) -> None:
        self.exchanges: list[Exchange] = []
        self._early_hooks: list[RecordedHook] = []
        self._subagents = subagents
        self._results = {block.tool_use_id: (row, block) for row in rows for block in row.blocks if block.tool_use_id}
        self._last_message: str | None = None
        self._call_ids: set[str] = set()
        for row in branch:
            if row.type == "assistant":
                self._add_reply(row)
            elif row.type == "user":
                self._add_user_row(row)
            elif blocked := _BLOCKED_PROMPT.match(results.text_of(row.content)):
                self.exchanges.append(Exchange(blocked[2], blocked=results.hook_reason(blocked[1])))
            elif row.subtype == "local_command":
                self._add_prompt([Block("text", results.text_of(row.content))])
            else:
                self._add_attachment(row.attachment)
        if first := next((exchange for exchange in self.exchanges if exchange.replies), None):
            first.hooks[:0] = self._early_hooks

    def _add_user_row(self, row: Row) -> None:
        is_typed = not isinstance(row.origin, dict) or row.origin.get("kind", "human") == "human"
        if feedback := _STOP_FEEDBACK.match(row.text):
            if self.exchanges and self.exchanges[-1].replies:
                self.exchanges[-1].replies[-1].stop_blocked = results.hook_reason(feedback[1])
        elif is_typed and not (row.is_meta or row.is_compact_summary or any(block.tool_use_id for block in row.blocks)):
            self._add_prompt(row.blocks)

    def _add_prompt(self, blocks: list[Block]) -> None:
        texts = (_typed_text(block.text) for block in blocks if block.type == "text")
        text = "\n".join(filter(None, texts))
        if command := _COMMAND.match(text):
            arguments = _ARGUMENTS.search(text)
            prompt = f"/{command[1]} {arguments[1] if arguments else ''}".strip()
            is_compaction = command[1] == "compact"
            self.exchanges.append(Exchange(prompt, "" if is_compaction else command[1], is_local=is_compaction))
        elif text or any(block.type in ("image", "document") for block in blocks):
            self.exchanges.append(Exchange(text or "(an attachment)"))

    def _add_attachment(self, attachment: dict[str, Any]) -> None:
        kind = attachment.get("type")
        if kind == "hook_success":
            # The model gets what a tool's hook prints only if it is in a JSON answer.
            is_for_tool = str(attachment.get("hookEvent")).endswith("ToolUse")
            context = "" if is_for_tool else results.text_of(attachment.get("content"))
            with contextlib.suppress(ValueError, LookupError, TypeError):
                context = str(json.loads(attachment["stdout"])["hookSpecificOutput"]["additionalContext"])
            self._add_hook(RecordedHook(str(attachment.get("hookEvent")), str(attachment.get("command")), context))
        elif kind == "hook_blocking_error" and isinstance(error := attachment.get("blockingError"), dict):
            reason, event = results.hook_reason(str(error.get("blockingError"))), str(attachment.get("hookEvent"))
            self._add_hook(RecordedHook(event, str(error.get("command")), reason))
        elif kind == "queued_command" and attachment.get("commandMode", "prompt") == "prompt":
            # The user typed it while the agent was working.
            self._add_prompt([Block("text", results.text_of(attachment.get("prompt")))])
        elif kind == "hook_stopped_continuation" and self.exchanges:
            self.exchanges[-1].is_halted = True
        elif kind == "file" and self.exchanges:
            file = results.file_read(str(attachment.get("filename")), attachment.get("content"))
            if file and not self.exchanges[-1].replies and not self.exchanges[-1].is_local:
                self.exchanges[-1].files.append(file)

    def _add_hook(self, hook: RecordedHook) -> None:
        # A replay is one session, which starts only once.
        if not self.exchanges:
            self._early_hooks.append(hook)
        elif hook.event != "SessionStart":
            self.exchanges[-1].hooks.append(hook)

    def _add_reply(self, row: Row) -> None:
        assert row.message
        if row.message.model == "<synthetic>" and not row.is_api_error_message:
            return
        if not self.exchanges or self.exchanges[-1].is_local or self.exchanges[-1].blocked is not None:
            # The file starts in the middle of a session, or the CLI carried on by itself.
            self.exchanges.append(Exchange("Continue."))
        replies = self.exchanges[-1].replies
        if row.is_api_error_message:
            status = row.api_error_status or 0
            replies.append(RecordedReply(error=status if 400 <= status <= 599 else 500))
            return
        if not replies or row.message.id is None or row.message.id != self._last_message:
            replies.append(RecordedReply())
        self._last_message, reply = row.message.id, replies[-1]
        if row.text.strip() and row.text != reply.text:
            reply.text = "\n\n".join(filter(None, (reply.text, row.text)))
        for block in row.blocks:
            if block.type == "tool_use" and block.name and not (block.id and block.id in self._call_ids):
                self._call_ids.add(block.id)
                reply.calls += self._calls(block)

    def _calls(self, use: Block) -> list[RecordedCall]:
        """Return the call, in the form that today's CLI takes."""
        call = RecordedCall(_FORMER_NAMES.get(use.name, use.name), use.input if isinstance(use.input, dict) else {})
        details = None
        if result := self._results.get(use.id):
            results.add_result(call, *result)
            details = result[0].tool_use_result
        if call.name == "Agent" and call.status in ("ok", "failed", "unfinished"):
            call.input.setdefault("subagent_type", "general-purpose")
            rows = self._subagents.rows_of(call, details)
            exchanges = _Conversation(last_branch(rows), rows, self._subagents).exchanges
            call.subagent = [reply for exchange in exchanges for reply in exchange.replies]
            call.subagent = call.subagent or [RecordedReply(call.result)]
        if call.name != "MultiEdit" or not isinstance(edits := call.input.get("edits"), list):
            return [call]
        inputs = [{"file_path": call.input.get("file_path"), **edit} for edit in edits if isinstance(edit, dict)]
        return [
            RecordedCall("Edit", tool_input, call.status, call.result, call.by_rule, None if number else call.file)
            for number, tool_input in enumerate(inputs)
        ]


def _typed_text(text: str) -> str:
    """Return a text of the user's message without what the CLI put before or after it."""
    while injected := _INJECTED_ELEMENT.match(text):
        text = text[injected.end() :]
    if text.rstrip().endswith("</system-reminder>"):
        text = results.SYSTEM_REMINDER.sub("", text)
    return "" if _INJECTED_TEXT.match(text) or not text.strip() else text
