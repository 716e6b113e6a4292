"""`CodexTranslator`: converts between the portable calls of scripts and the calls of Codex's own tools."""

from __future__ import annotations

import json
import posixpath
import re
import shlex
from collections.abc import Mapping
from typing import Any

from dryrig.agents.clis.codex.driver import hook_recorder, patches
from dryrig.agents.clis.codex.driver.conversation import CodexConversation
from dryrig.agents.clis.codex.driver.names import SHELL, CodexNames
from dryrig.agents.clis.codex.hooks.tool_map import AGENT_TYPES, PATCH, SPAWN
from dryrig.agents.profile import Limits
from dryrig.core.errors import InvalidInput
from dryrig.core.events import ModelRequest
from dryrig.llm.backend import ModelClient
from dryrig.llm.script import ApiError, Call
from dryrig.llm.wires import responses
from dryrig.llm.wires.base import HttpRequest, TurnRequest

_LINE_ENDINGS = "Codex writes files through patches, so every line ends with a plain line break, the last one too"
# The longest waits that Codex allows, and the shortest for a command.
_COMMAND_MS = 30_000
_POLL_MS = 300_000
_AGENT_MS = 3_600_000
_BACKGROUND_MS = 250
_STILL_RUNNING = re.compile(r"Chunk ID: .*\nWall time: .*\nProcess running with session ID (\d+)")
_AGENT_TOOLS = (SPAWN, "wait_agent", "close_agent", "send_input", "resume_agent")


class CodexTranslator(ModelClient):
    """Translates calls for the model backend, and records what the translation could not preserve."""

    def __init__(self, names: CodexNames, conversation: CodexConversation, missing_tools: Mapping[str, str]) -> None:
        # The calls that the trace shows as the script wrote them, by id.
        self.scripted: dict[str, Call] = {}
        # For each call that only waits for another, the id of that other call.
        self.follow_ups: dict[str, str] = {}
        # The tools whose calls were run through the shell.
        self.substituted_tools: set[str] = set()
        self.limits = Limits()
        self.unplayed: list[str] = []
        self.notes: list[str] = []
        self._names, self._conversation, self._missing_tools = names, conversation, missing_tools
        self._may_have_changed_folder = False
        # For each agent, the ids of its last calls that must finish before its next turn.
        self._awaited: dict[str | None, list[str]] = {}
        self._task_names: dict[str, str] = {}

    def reject_request(self, request: HttpRequest) -> ApiError | None:
        # An error ends a Stop hook's loop. An interrupt would fire hooks of its own, and leave a parent agent waiting.
        metadata = request.headers.get("x-codex-turn-metadata", "")
        if any(turn in metadata for turn in list(self._conversation.capped_turns)):
            return ApiError(400, "dryrig ended the turn, since a hook kept blocking the stop")
        return None

    def identify_subagent(self, request: ModelRequest) -> tuple[str, str] | None:
        if request.agent_id and (call_id := self._conversation.wait_for_spawn(request.agent_id)):
            return request.agent_id, self.agent_started_by(call_id)
        return None

    def agent_started_by(self, call_id: str) -> str:
        """Return the name of the subagent that a call started: as the script wrote it, or else its portable name."""
        call = self.scripted.get(call_id)
        if not (call and call.input.get("subagent_type")) and call_id in self._conversation.calls:
            call = self._names.portable(self._conversation.calls[call_id])[0]
        return str((call and call.input.get("subagent_type")) or "general-purpose")

    def portable_calls(self, call: Call) -> list[Call]:
        calls = self._names.portable(call)
        if call.tool != SHELL:
            return calls
        # A command says where it ran if a script's would run elsewhere, as it does after a `cd`.
        tool_input = dict(calls[0].input)
        folder = call.input.get("workdir") or self._names.cwd
        if self._may_have_changed_folder or folder != self._names.cwd:
            tool_input["workdir"] = str(folder)
        self._may_have_changed_folder |= hook_recorder.may_change_folder(tool_input["command"])
        return [Call("Bash", tool_input)]

    def native_calls(self, calls: Mapping[str, Call], request: ModelRequest) -> dict[str, Call]:
        # The text of each file once the earlier calls of this turn have run.
        files: dict[str, str | None] = {}
        native = {call_id: self._native_call(call_id, call, request, files) for call_id, call in calls.items()}
        self._awaited[request.agent_id] = [
            call_id
            for call_id, call in calls.items()
            if call.tool in ("Bash", "Agent", "Task") and not call.input.get("run_in_background")
        ]
        return native

    def follow_up_calls(self, request: TurnRequest) -> dict[str, Call]:
        # A script's Bash and Agent calls return when they are done, but Codex's may return at once.
        items = responses.items_of(request.body)
        results = {
            item["call_id"]: responses.text_of(item.get("output"))
            for item in items
            if item.get("type") in responses.RESULT_ITEMS
        }
        ended_tasks = {item.get("author") for item in items if "FINAL_ANSWER" in responses.text_of(item.get("content"))}
        calls = {}
        for call_id in self._awaited.pop(request.event.agent_id, ()):
            original_id = self.follow_ups.get(call_id, call_id)
            if wait := self._wait_call(original_id, results.get(call_id, ""), ended_tasks):
                wait_id = responses.RESPONSES.new_call_id()
                calls[wait_id] = wait
                self.follow_ups[wait_id] = original_id
        self._awaited[request.event.agent_id] = list(calls)
        return calls

    def _wait_call(self, call_id: str, result: str, ended_tasks: set[Any]) -> Call | None:
        """Return the call that waits for an unfinished one, or None if `result` shows that it has finished."""
        if running := _STILL_RUNNING.match(result):
            return Call("write_stdin", {"session_id": int(running[1]), "chars": "", "yield_time_ms": _POLL_MS})
        try:
            fields = dict(json.loads(result))
        except (ValueError, TypeError, RecursionError):
            return None
        if "agent_id" in fields:
            return Call("multi_agent_v1.wait_agent", {"targets": [fields["agent_id"]], "timeout_ms": _AGENT_MS})
        if "task_name" in fields:
            self._task_names[call_id] = fields["task_name"]
        if call_id in self._task_names and self._task_names[call_id] not in ended_tasks:
            return Call("collaboration.wait_agent", {"timeout_ms": _AGENT_MS})
        return None

    def _native_call(self, call_id: str, call: Call, request: ModelRequest, files: dict[str, str | None]) -> Call:
        if command := self._substitute_command(call, request):
            reason = f"Codex has no {call.tool} tool, so that turn was run as a Bash call"
            self.limits.substituted_calls[call_id] = reason
            self.substituted_tools.add(call.tool)
            return _shell_call(command, self._current_folder(request), _COMMAND_MS)
        namespace = "collaboration" if f"collaboration.{SPAWN}" in request.tools else "multi_agent_v1"
        if call.tool in _AGENT_TOOLS:
            return Call(f"{namespace}.{call.tool}", call.input)
        if call.tool in (SHELL, PATCH) or ("." in call.tool and call.tool not in self._names.mcp_native):
            return call

        self.scripted[call_id] = Call("Agent", call.input) if call.tool == "Task" else call
        if call.tool == "Bash":
            return self._translate_bash(call, request)
        if call.tool in ("Write", "Edit"):
            if PATCH not in request.tools and "exec" not in request.tools:
                self.unplayed.append(f"Codex offers the model {request.model} no tool that writes files")
            return Call(PATCH, {"input": self._patch(call, files, self._current_folder(request))})
        if call.tool in ("Agent", "Task"):
            agent_type = str(call.input.get("subagent_type") or "default")
            spawn = {"message": _text(call, "prompt"), "agent_type": AGENT_TYPES.get(agent_type, agent_type)}
            if namespace == "collaboration":
                spawn["task_name"] = call_id
            return Call(f"{namespace}.{SPAWN}", spawn)
        if call.tool != "Skill" and call.tool in self._missing_tools:
            self.unplayed.append(self._missing_tools[call.tool])
        server = f"{call.tool.rpartition('__')[0]}__"
        if call.tool.startswith("mcp__") and not any(name.startswith(server) for name in self._names.mcp_native):
            self.limits.missing_servers[call.tool] = reason = f"Codex has no MCP server that could run {call.tool}"
            self.notes.append(reason)
        return Call(self._names.mcp_native.get(call.tool, call.tool), call.input)

    def _substitute_command(self, call: Call, request: ModelRequest) -> str | None:
        """Return the shell command that does the work of a Read or Skill call."""
        if call.tool == "Read":
            return _read_command(call)
        if call.tool != "Skill":
            return None
        name = _text(call, "skill").lstrip("/")
        # The model could not know where to find a skill that it was not offered.
        if (skill := self._names.skill(name)) and skill in request.skills:
            return f"cat {shlex.quote(self._names.skills[skill])}"
        self.notes.append(f"Codex did not offer the model a skill {name}, so the Skill call was rejected")
        return None

    def _translate_bash(self, call: Call, request: ModelRequest) -> Call:
        if "timeout" in call.input:
            self.notes.append("Codex gives a command no time limit, so `timeout` is left out")
        command = _text(call, "command")
        folder = _text(call, "workdir") if "workdir" in call.input else self._current_folder(request)
        self._may_have_changed_folder |= hook_recorder.may_change_folder(command)
        return _shell_call(command, folder, _BACKGROUND_MS if call.input.get("run_in_background") else _COMMAND_MS)

    def _current_folder(self, request: ModelRequest) -> str:
        """Return the subfolder that an earlier `cd` led to. A script's shell stays there, but Codex's are new."""
        if not self._may_have_changed_folder or request.agent_id:
            return ""
        folder = self._conversation.last_folder()
        return folder if folder.startswith(f"{self._names.cwd}/") else ""

    def _patch(self, call: Call, files: dict[str, str | None], folder: str) -> str:
        """Return the patch for a Write or Edit call, and record the file's new text in `files`."""
        path = posixpath.join(folder, _text(call, "file_path"))
        if "\n" in path:
            raise InvalidInput(f"a patch cannot name the file {path!r}")
        if "patch" in call.input:
            return patches.wrap_patch(_text(call, "patch"))
        absolute_path = posixpath.normpath(posixpath.join(self._names.cwd, path))
        if call.tool == "Write":
            old, new, current = "", _text(call, "content"), None
        else:
            old, new = _text(call, "old_string"), _text(call, "new_string")
            current = files[absolute_path] if absolute_path in files else self._conversation.read_file(absolute_path)
        everywhere = bool(call.input.get("replace_all"))
        if reason := patches.why_invalid_edit(old, current, everywhere=everywhere):
            return patches.failing_patch(path, old, new, reason)

        result: str | None = new
        if old:
            result = current and current.replace(old, new, -1 if everywhere else 1)
        files[absolute_path] = result
        relative_path = posixpath.relpath(absolute_path, self._names.cwd)
        if result and not result.endswith("\n"):
            self.limits.added_final_newlines[relative_path] = _LINE_ENDINGS
            self.notes.append(_LINE_ENDINGS)
        if not old and "\r\n" in new:
            self.limits.dropped_carriage_returns[relative_path] = _LINE_ENDINGS
            self.notes.append(_LINE_ENDINGS)
        if not old:
            return patches.write_patch(path, new)
        return patches.edit_patch(path, old, new, current, everywhere=everywhere)


def _shell_call(command: str, folder: str, wait_ms: int) -> Call:
    tool_input = {"cmd": command, "shell": "bash", "yield_time_ms": wait_ms}
    if folder:
        tool_input["workdir"] = folder
    return Call(SHELL, tool_input)


def _read_command(call: Call) -> str:
    path = _text(call, "file_path")
    path = shlex.quote(f"./{path}" if path.startswith("-") else path)
    offset, limit = call.input.get("offset"), call.input.get("limit")
    if not isinstance(offset, int) and not isinstance(limit, int):
        return f"cat {path}"
    first = max(offset, 1) if isinstance(offset, int) else 1
    last = first + limit - 1 if isinstance(limit, int) else "$"
    return f"sed -n '{first},{last}p' {path}"


def _text(call: Call, name: str) -> str:
    value = call.input.get(name)
    if not isinstance(value, str):
        raise InvalidInput(f"a call of {call.tool} needs `{name}`, as text, to be translated for Codex")
    return value
