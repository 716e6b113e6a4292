"""From Claude Code's stream of messages to events."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import PurePath
from typing import Any

from dryrig.agents.clis.claude.driver.dialogue import Heard
from dryrig.core.events import (
    AnyEvent,
    Guard,
    ModelRequest,
    Reply,
    Session,
    SkillLoad,
    SubagentStart,
    ToolCall,
    ToolStatus,
)

# The stream has an older name for the subagent tool than requests and hooks do.
_TOOL_ALIASES = {"Task": "Agent"}
_AGENT_DENIED = re.compile(r"Agent type '.*' has been denied by permission rule")
_WITHHELD = re.compile(r"No such tool available: \S+ \S+ is (disabled for this session|not among the tools available)")
_SKILL_FOLDER = re.compile(r"Base directory for this skill: (.+)")
_EXPANDED_COMMAND = re.compile(r"<command-message>.*</command-message>\n<command-name>/(.+)</command-name>")


def tool_name(name: str) -> str:
    return _TOOL_ALIASES.get(name, name)


class Stream:
    def __init__(self, heard: Sequence[Heard]) -> None:
        self.heard = heard
        self.starts = [one for one in self.system("task_started") if "subagent_type" in one.message]
        self.agent_names: dict[str | None, str] = {
            start.message["task_id"]: start.message["subagent_type"] for start in self.starts
        }
        # For each call: when its result came, the result, and the whole message that held it.
        self.results = {
            block["tool_use_id"]: (at_ms, block, message)
            for at_ms, message, block in self._blocks("user")
            if block.get("type") == "tool_result"
        }
        # What made the CLI ask about a call, such as a hook or a rule, shows only in the question or its refusal.
        questions = [message["request"] for _, message in heard if message.get("type") == "control_request"]
        questions += [denial for _, denial in self.system("permission_denied")]
        self._asked_for = {one.get("tool_use_id"): one.get("decision_reason_type") for one in questions}
        self.calls = [
            self._call(at_ms, message, block)
            for at_ms, message, block in self._blocks("assistant")
            if block.get("type") == "tool_use"
        ]

    def system(self, subtype: str) -> list[Heard]:
        return [one for one in self.heard if one.message.get("type") == "system" and one.message["subtype"] == subtype]

    @property
    def endings(self) -> list[dict[str, Any]]:
        return [message for _, message in self.heard if message.get("type") == "result"]

    def events(self, requests: Sequence[ModelRequest]) -> Iterator[AnyEvent]:
        """All but hook firings and tool calls, which bear on each other."""
        for at_ms, init in self.system("init"):
            yield _session(at_ms, init)
        for at_ms, message, block in self._blocks("assistant"):
            if block.get("type") == "text":
                yield Reply(at_ms=at_ms, text=block["text"], **self._who(message.get("agent_id")))
        callers = {call.id: call.agent_id for call in self.calls}
        for at_ms, task in self.starts:
            parent = callers.get(task.get("tool_use_id", ""))
            yield SubagentStart(
                at_ms=at_ms, prompt=task.get("prompt", ""), parent_id=parent, **self._who(task["task_id"])
            )
        yield from self._skill_loads(requests)

    def _skill_loads(self, requests: Sequence[ModelRequest]) -> Iterator[SkillLoad]:
        for call in self.calls:
            if call.name == "Skill" and call.status == "ok":
                at_ms, _, message = self.results[call.id]
                details = message.get("tool_use_result")
                name = details.get("commandName") if isinstance(details, dict) else None
                name = str(name or call.input.get("skill")).lstrip("/")
                if listed := self._listed_name(name, call, message):
                    yield SkillLoad(at_ms=at_ms, name=listed, via="tool", **self._who(call.agent_id))
        before: Counter[str] = Counter()
        for request in (request for request in requests if request.kind == "main"):
            expanded = (_EXPANDED_COMMAND.match(part.text) for part in request.parts if part.role == "user")
            now = Counter(found[1] for found in expanded if found)
            yield from (SkillLoad(at_ms=request.at_ms, name=name, via="slash") for name in (now - before).elements())
            before = now
        for at_ms, task in self.starts:
            if "tool_use_id" not in task and task.get("description", "").startswith("/"):
                yield SkillLoad(at_ms=at_ms, name=task["description"][1:].split(" ")[0], via="slash")

    def _listed_name(self, name: str, call: ToolCall, result: dict[str, Any]) -> str | None:
        """A skill also answers to its front matter's name, and the result only repeats the name that was asked for.

        None if it was already loaded, under a name that is not told.
        """
        inits = [init for _, init in self.system("init")]
        if any(name in (*init.get("skills", ()), *init.get("slash_commands", ())) for init in inits):
            return name
        for _, task in self.starts:
            if task.get("tool_use_id") == call.id and task.get("description", "").startswith("/"):
                return str(task["description"][1:].split(" ")[0])
        parent = result.get("parent_tool_use_id")
        own = [(one, block) for _, one, block in self._blocks("user") if one.get("parent_tool_use_id") == parent]
        after = (block for (before, _), (_, block) in pairwise(own) if before is result)
        body = next(after, {}).get("text", "")
        if body.startswith(f"Skill /{name} is already loaded"):
            return None
        if not (found := _SKILL_FOLDER.match(body)):
            return name
        folder, plugins = PurePath(found[1]), [plugin for init in inits for plugin in init.get("plugins", ())]
        holders = [plugin for plugin in plugins if folder.is_relative_to(plugin.get("path") or "none")]
        holder = max(holders, key=lambda plugin: len(plugin["path"]), default=None)
        listed = f"{holder['name']}:{folder.name}" if holder else folder.name
        return listed if any(listed in init.get("skills", ()) for init in inits) else name

    def _call(self, at_ms: float, message: dict[str, Any], block: dict[str, Any]) -> ToolCall:
        status: ToolStatus = "unfinished"
        text = ""
        stopped_by: Guard = ""
        if block["id"] in self.results:
            _, result, holder = self.results[block["id"]]
            content = result.get("content") or ""
            text = content if isinstance(content, str) else "\n".join(piece.get("text", "") for piece in content)
            metas = {meta.get("id"): meta for meta in holder.get("tool_result_meta", ())}
            meta = metas.get(block["id"], {})
            status = _status(bool(result.get("is_error")), text, meta)
            stopped_by = _guard(status, text, meta.get("refused_by") or self._asked_for.get(block["id"]))
        name, who = tool_name(block["name"]), self._who(message.get("agent_id"))
        ending: dict[str, Any] = {"status": status, "result": text, "stopped_by": stopped_by}
        return ToolCall(at_ms=at_ms, id=block["id"], name=name, input=block["input"], **ending, **who)

    def _who(self, agent_id: str | None) -> dict[str, Any]:
        return {"agent_id": agent_id, "agent": self.agent_names.get(agent_id)}

    def _blocks(self, kind: str) -> Iterator[tuple[float, dict[str, Any], dict[str, Any]]]:
        for at_ms, message in self.heard:
            if message.get("type") == kind and isinstance(content := message["message"]["content"], list):
                for block in content:
                    yield at_ms, message, block


def _status(is_error: bool, text: str, meta: dict[str, Any]) -> ToolStatus:
    decision = meta.get("permission_decision", {})
    if not is_error:
        return "ok"
    if _AGENT_DENIED.match(text):
        return "denied"
    if decision.get("decision") == "accept" and "non_execution_kind" not in meta:
        return "failed"
    if "hook" in (meta.get("refused_by"), decision.get("source"), decision.get("reason_type")):
        return "blocked"
    if decision or "non_execution_kind" in meta:
        return "denied"
    # With no decision attached, only the wording is left. In doubt the call ran, so that no check takes it for stopped.
    if re.match(r"PreToolUse:\S+ hook error", text):
        return "blocked"
    if re.match(r"Claude requested permissions|Permission (to use|for this)|.{0,200} (needs|requires) approval", text):
        return "denied"
    return "rejected" if meta or text.startswith("<tool_use_error>") else "failed"


def _guard(status: ToolStatus, text: str, decided_by: object) -> Guard:
    if status == "blocked" or (status == "denied" and decided_by == "hook"):
        return "hook"
    if status == "denied" and (decided_by == "rule" or _AGENT_DENIED.match(text)):
        return "rule"
    # A rule that denies a whole tool takes it off the list.
    return "tool-list" if status == "rejected" and _WITHHELD.search(text) else ""


def _session(at_ms: float, init: dict[str, Any]) -> Session:
    return Session(
        at_ms=at_ms,
        version=init.get("claude_code_version", ""),
        model=init.get("model", ""),
        tools=tuple(map(tool_name, init.get("tools", ()))),
        skills=tuple(init.get("skills", ())),
        commands=tuple(init.get("slash_commands", ())),
        agents=tuple(init.get("agents", ())),
        plugins=tuple(plugin["name"] for plugin in init.get("plugins", ()) if plugin.get("path") != "builtin"),
        tool_aliases=_TOOL_ALIASES,
        plugin_errors=tuple(str(error.get("message", "")) for error in init.get("plugin_errors", ())),
        mcp_servers={server["name"]: server["status"] for server in init.get("mcp_servers", ())},
    )
