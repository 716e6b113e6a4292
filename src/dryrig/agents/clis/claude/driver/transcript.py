"""`ClaudeTranscript`: the tool calls, replies, subagents and skill loads in Claude Code's stream of messages."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import PurePath
from typing import Any, NamedTuple

from dryrig.agents.clis.claude.driver.conversation import TimedMessage
from dryrig.agents.json_lines import Message
from dryrig.core.events import Guard, ModelRequest, Part, Reply, SkillLoad, SubagentStart, ToolCall, ToolStatus
from dryrig.core.new_parts import with_new_parts

# The stream has an older name for the subagent tool than requests and hooks do.
TOOL_ALIASES = {"Task": "Agent"}
_AGENT_DENIED = re.compile(r"Agent type '.*' has been denied by permission rule")
_NEEDS_PERMISSION = re.compile(
    r"Claude requested permissions|Permission (to use|for this)|.{0,200} (needs|requires) approval"
)
_WITHHELD = re.compile(r"No such tool available: \S+ \S+ is (disabled for this session|not among the tools available)")
_SKILL_FOLDER = re.compile(r"Base directory for this skill: (.+)")
_EXPANDED_COMMAND = re.compile(r"<command-message>.*</command-message>\n<command-name>/(.+)</command-name>")


class ContentBlock(NamedTuple):
    """One block of a user or assistant message."""

    at_ms: float
    message: Message
    block: Message


def tool_name(name: str) -> str:
    """Return the trace's name for a tool in the stream."""
    return TOOL_ALIASES.get(name, name)


class ClaudeTranscript:
    """An index of the stream's messages. `calls` are as the model made them, before any hook's rewrite."""

    def __init__(self, messages: Sequence[TimedMessage]) -> None:
        self.messages = messages
        self.inits = [message for _, message in self.system("init")]
        self.turn_results = self.of_type("result")
        self.subagent_starts = [start for start in self.system("task_started") if "subagent_type" in start.message]
        self.agent_names: dict[str | None, str] = {
            task["task_id"]: task["subagent_type"] for _, task in self.subagent_starts
        }
        self.tool_results = {result.block["tool_use_id"]: result for result in self._blocks("user", "tool_result")}
        requests = [message["request"] for message in self.of_type("control_request")]
        denials = [denial for _, denial in self.system("permission_denied")]
        # The calls that the user was asked about, and those that were denied because nobody could be asked.
        self.answered_ids = {asked.get("tool_use_id") for asked in requests if asked.get("subtype") == "can_use_tool"}
        self.unanswered_ids = {denial.get("tool_use_id") for denial in denials}
        # What made the CLI ask about a call, such as a hook or a rule, shows only in the question or the denial.
        self.questions = {asked.get("tool_use_id"): asked for asked in (*requests, *denials)}
        self.calls = [self._tool_call(*use) for use in self._blocks("assistant", "tool_use")]

    def of_type(self, kind: str) -> list[Message]:
        return [message for _, message in self.messages if message.get("type") == kind]

    def system(self, subtype: str) -> list[TimedMessage]:
        """Return the system messages of one subtype."""
        system = (timed for timed in self.messages if timed.message.get("type") == "system")
        return [timed for timed in system if timed.message["subtype"] == subtype]

    def result_details(self, call_id: str) -> Message:
        """Return what the CLI attached to a call's result, such as its permission decision."""
        result = self.tool_results.get(call_id)
        details = result.message.get("tool_result_meta", ()) if result else ()
        return next((meta for meta in details if meta.get("id") == call_id), {})

    def events(self, requests: Sequence[ModelRequest]) -> Iterator[Reply | SubagentStart | SkillLoad]:
        for at_ms, message, block in self._blocks("assistant", "text"):
            yield Reply(at_ms=at_ms, text=block["text"], **self._agent_fields(message.get("agent_id")))
        callers = {call.id: call.agent_id for call in self.calls}
        for at_ms, task in self.subagent_starts:
            parent = callers.get(task.get("tool_use_id", ""))
            agent = self._agent_fields(task["task_id"])
            yield SubagentStart(at_ms=at_ms, prompt=task.get("prompt", ""), parent_id=parent, **agent)
        yield from self._skills_called()
        yield from self._slash_commands(requests)

    def _skills_called(self) -> Iterator[SkillLoad]:
        for call in self.calls:
            if call.name == "Skill" and call.status == "ok":
                at_ms, message, _ = self.tool_results[call.id]
                details = message.get("tool_use_result")
                name = details.get("commandName") if isinstance(details, dict) else None
                name = str(name or call.input.get("skill")).lstrip("/")
                if listed := self._listed_name(name, call, message):
                    yield SkillLoad(at_ms=at_ms, name=listed, via="tool", **self._agent_fields(call.agent_id))

    def _slash_commands(self, requests: Sequence[ModelRequest]) -> Iterator[SkillLoad]:
        """Yield the commands that are new in each request, and those that forked a subagent."""
        previous: Counter[str] | None = None
        for request, new in with_new_parts(request for request in requests if request.kind == "main"):
            current = _commands_in(request.parts)
            # A resumed session starts with a history, and a cleared one with none.
            if previous is None or any(part.text.startswith("<command-name>/clear<") for part in new):
                previous = current - _commands_in(new)
            for name in (current - previous).elements():
                yield SkillLoad(at_ms=request.at_ms, name=name, via="slash")
            previous = current
        for at_ms, task in self.subagent_starts:
            if "tool_use_id" not in task and (forked := _forked_skill(task)):
                yield SkillLoad(at_ms=at_ms, name=forked, via="slash")

    def _listed_name(self, name: str, call: ToolCall, result: Message) -> str | None:
        """Return the name under which the CLI lists a skill that was called, perhaps by its front matter's name.

        Returns None if the skill was already loaded, since the CLI then does not say which one it is.
        """
        if any(name in (*init.get("skills", ()), *init.get("slash_commands", ())) for init in self.inits):
            return name
        for _, task in self.subagent_starts:
            if task.get("tool_use_id") == call.id and (forked := _forked_skill(task)):
                return forked
        parent = result.get("parent_tool_use_id")
        blocks = [block for block in self._blocks("user") if block.message.get("parent_tool_use_id") == parent]
        following = (after.block for before, after in pairwise(blocks) if before.message is result)
        body = next(following, {}).get("text", "")
        if body.startswith(f"Skill /{name} is already loaded"):
            return None
        if not (match := _SKILL_FOLDER.match(body)):
            return name
        folder = PurePath(match[1])
        plugins = [plugin for init in self.inits for plugin in init.get("plugins", ())]
        owners = [plugin for plugin in plugins if folder.is_relative_to(plugin.get("path") or "none")]
        owner = max(owners, key=lambda plugin: len(plugin["path"]), default=None)
        listed = f"{owner['name']}:{folder.name}" if owner else folder.name
        return listed if any(listed in init.get("skills", ()) for init in self.inits) else name

    def _tool_call(self, at_ms: float, message: Message, use: Message) -> ToolCall:
        status: ToolStatus = "unfinished"
        stopped_by: Guard = ""
        text = ""
        if result := self.tool_results.get(use["id"]):
            content = result.block.get("content") or ""
            text = content if isinstance(content, str) else "\n".join(piece.get("text", "") for piece in content)
            meta = self.result_details(use["id"])
            status = _error_status(text, meta) if result.block.get("is_error") else "ok"
            asked_because = self.questions.get(use["id"], {}).get("decision_reason_type")
            stopped_by = _guard(status, text, meta.get("refused_by") or asked_because)
        return ToolCall(
            at_ms=at_ms,
            id=use["id"],
            name=tool_name(use["name"]),
            input=use["input"],
            status=status,
            result=text,
            stopped_by=stopped_by,
            **self._agent_fields(message.get("agent_id")),
        )

    def _agent_fields(self, agent_id: str | None) -> dict[str, Any]:
        return {"agent_id": agent_id, "agent": self.agent_names.get(agent_id)}

    def _blocks(self, role: str, kind: str | None = None) -> list[ContentBlock]:
        return [
            ContentBlock(at_ms, message, block)
            for at_ms, message in self.messages
            if message.get("type") == role and isinstance(message["message"]["content"], list)
            for block in message["message"]["content"]
            if kind in (None, block.get("type"))
        ]


def _commands_in(parts: Sequence[Part]) -> Counter[str]:
    expanded = (_EXPANDED_COMMAND.match(part.text) for part in parts if part.role == "user")
    return Counter(match[1] for match in expanded if match)


def _forked_skill(task: Message) -> str | None:
    """Return the name of the skill that runs in this subagent, if one does."""
    description = task.get("description", "")
    return description[1:].split(" ")[0] if description.startswith("/") else None


def _error_status(text: str, meta: Message) -> ToolStatus:
    """Return the status of a call whose result is an error."""
    decision = meta.get("permission_decision", {})
    if _AGENT_DENIED.match(text):
        return "denied"
    if decision.get("decision") == "accept" and "non_execution_kind" not in meta:
        return "failed"
    if "hook" in (meta.get("refused_by"), decision.get("source"), decision.get("reason_type")):
        return "blocked"
    if decision or "non_execution_kind" in meta:
        return "denied"
    # With no decision attached, only the wording is left. If in doubt the call ran, so no check counts it as stopped.
    if re.match(r"PreToolUse:\S+ hook error", text):
        return "blocked"
    if _NEEDS_PERMISSION.match(text):
        return "denied"
    return "rejected" if meta or text.startswith("<tool_use_error>") else "failed"


def _guard(status: ToolStatus, text: str, decided_by: object) -> Guard:
    """Return what kept a call from running."""
    if status == "blocked" or (status == "denied" and decided_by == "hook"):
        return "hook"
    if status == "denied" and (decided_by == "rule" or _AGENT_DENIED.match(text)):
        return "rule"
    # A rule that denies a whole tool takes it off the list.
    return "tool-list" if status == "rejected" and _WITHHELD.search(text) else ""
