"""From a portable script's calls to those of Codex's own tools."""

from __future__ import annotations

import json
import posixpath
import re
import shlex
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from dryrig.agents.clis.codex.driver import patches, tap
from dryrig.agents.clis.codex.driver.names import SHELL, Names
from dryrig.agents.clis.codex.hooks.tools import AGENT_TYPES, PATCH, SPAWN
from dryrig.agents.clis.codex.limits import STORED_LIMITS as LIMITS
from dryrig.core.errors import InvalidInput
from dryrig.core.events import ModelRequest
from dryrig.llm.script import Call
from dryrig.llm.wires import responses

_LINE_ENDS = "Codex writes files through patches, so every line ends with a plain line break, the last one too"

# The longest that Codex lets each of these wait.
_COMMAND_MS, _POLL_MS, _AGENT_MS = 30_000, 300_000, 3_600_000
_STILL_RUNNING = re.compile(r"Chunk ID: .*\nWall time: .*\nProcess running with session ID (\d+)")
_AGENT_TOOLS = (SPAWN, "wait_agent", "close_agent", "send_input", "resume_agent")


class CodexTranslator:
    """`read_file` gives the present text of a file inside the run, or None. `last_folder` is where a `cd` led."""

    def __init__(self, names: Names, read_file: Callable[[str], str | None], last_folder: Callable[[], str]) -> None:
        self._names, self._read_file, self._last_folder = names, read_file, last_folder
        self._may_have_moved = False
        # The calls as the script wrote them, by id, where the trace is to show them so.
        self.scripted: dict[str, Call] = {}
        # For each call that only finishes another, the id of that one.
        self.finishes: dict[str, str] = {}
        # What this run cannot show, for the trace's `limits`.
        self.limits: dict[str, str] = {}
        self.stood_in_for: set[str] = set()
        self.unplayed: list[str] = []
        self.notes: list[str] = []
        self._awaited: dict[str | None, list[str]] = {}
        self._tasks: dict[str, str] = {}

    def translate(self, calls: Mapping[str, Call], request: ModelRequest) -> dict[str, Call]:
        # What the earlier calls of this turn will have made of each file.
        files: dict[str, str | None] = {}
        native = {call_id: self._native(call_id, call, request, files) for call_id, call in calls.items()}
        self._awaited[request.agent_id] = [
            call_id
            for call_id, call in calls.items()
            if call.tool in ("Bash", "Agent", "Task") and not call.input.get("run_in_background")
        ]
        return native

    def follow_up(self, request: ModelRequest, items: Sequence[dict[str, Any]]) -> dict[str, Call]:
        """A script's Bash and Agent calls return when they are done, while Codex's may return at once."""
        results = {
            item["call_id"]: responses.text_of(item.get("output"))
            for item in items
            if item.get("type") in responses.RESULT_ITEMS
        }
        answered = {item.get("author") for item in items if "FINAL_ANSWER" in responses.text_of(item.get("content"))}
        calls = {}
        for call_id in self._awaited.pop(request.agent_id, ()):
            first = self.finishes.get(call_id, call_id)
            if wait := self._wait_for(first, results.get(call_id, ""), answered):
                own_id = responses.new_call_id()
                calls[own_id], self.finishes[own_id] = wait, first
        self._awaited[request.agent_id] = list(calls)
        return calls

    def _wait_for(self, call_id: str, result: str, answered: set[Any]) -> Call | None:
        if running := _STILL_RUNNING.match(result):
            return Call("write_stdin", {"session_id": int(running[1]), "chars": "", "yield_time_ms": _POLL_MS})
        try:
            said = dict(json.loads(result))
        except (ValueError, TypeError, RecursionError):
            return None
        if "agent_id" in said:
            return Call("multi_agent_v1.wait_agent", {"targets": [said["agent_id"]], "timeout_ms": _AGENT_MS})
        if "task_name" in said:
            self._tasks[call_id] = said["task_name"]
        if call_id in self._tasks and self._tasks[call_id] not in answered:
            return Call("collaboration.wait_agent", {"timeout_ms": _AGENT_MS})
        return None

    def _native(self, call_id: str, call: Call, request: ModelRequest, files: dict[str, str | None]) -> Call:
        given = call.input
        newer_agents = f"collaboration.{SPAWN}" in request.tools
        agents = "collaboration" if newer_agents else "multi_agent_v1"
        if call.tool == "Read" or (call.tool == "Skill" and (skill_file := self._skill_file(call, request))):
            self.limits[f"stand-in:{call_id}"] = (
                f"Codex has no {call.tool} tool, so that turn was played as a Bash call"
            )
            self.stood_in_for.add(call.tool)
            command = _read_command(call) if call.tool == "Read" else f"cat {shlex.quote(skill_file)}"
            return _shell(command, self._folder(request))
        if call.tool in _AGENT_TOOLS:
            return Call(f"{agents}.{call.tool}", given)
        if call.tool in (SHELL, PATCH) or ("." in call.tool and call.tool not in self._names.mcp_native):
            return call
        self.scripted[call_id] = Call("Agent", given) if call.tool == "Task" else call
        if call.tool == "Bash":
            self.notes += ["Codex gives a command no time limit, so `timeout` is left out"] * ("timeout" in given)
            command = _text(call, "command")
            folder = _text(call, "workdir") if "workdir" in given else self._folder(request)
            self._may_have_moved |= tap.may_move(command)
            return _shell(command, folder, 250 if given.get("run_in_background") else None)
        if call.tool in ("Write", "Edit"):
            if PATCH not in request.tools and "exec" not in request.tools:
                self.unplayed.append(f"Codex offers the model {request.model} no tool that writes files")
            return Call(PATCH, {"input": self._patch(call, files, self._folder(request))})
        if call.tool in ("Agent", "Task"):
            kind = str(given.get("subagent_type") or "default")
            spawn = {"message": _text(call, "prompt"), "agent_type": AGENT_TYPES.get(kind, kind)}
            return Call(f"{agents}.{SPAWN}", spawn | ({"task_name": call_id} if newer_agents else {}))
        if call.tool != "Skill" and f"tool:{call.tool}" in LIMITS:
            self.unplayed.append(LIMITS[f"tool:{call.tool}"])
        server = f"{call.tool.rpartition('__')[0]}__"
        if call.tool.startswith("mcp__") and not any(name.startswith(server) for name in self._names.mcp_native):
            self.limits[f"no-server:{call.tool}"] = reason = f"Codex has no MCP server that could run {call.tool}"
            self.notes.append(reason)
        return Call(self._names.mcp_native.get(call.tool, call.tool), given)

    def _skill_file(self, call: Call, request: ModelRequest) -> str:
        """Empty unless the model was told of the skill: it could not know where to find any other."""
        name = _text(call, "skill").lstrip("/")
        if (skill := self._names.skill(name)) and skill in request.skills:
            return self._names.skills[skill]
        self.notes.append(f"Codex did not offer the model a skill {name}, so the Skill call was rejected")
        return ""

    def _folder(self, request: ModelRequest) -> str:
        """Where an earlier `cd` led, if elsewhere. A script's shell stays there, and each of Codex's starts afresh."""
        if not self._may_have_moved or request.agent_id:
            return ""
        folder = self._last_folder()
        return folder if folder.startswith(f"{self._names.cwd}/") else ""

    def _patch(self, call: Call, files: dict[str, str | None], folder: str) -> str:
        path = posixpath.join(folder, _text(call, "file_path"))
        if "\n" in path:
            raise InvalidInput(f"a patch cannot name the file {path!r}")
        whole_path = posixpath.normpath(posixpath.join(self._names.cwd, path))
        if "patch" in call.input:
            return patches.wrapped(_text(call, "patch"))
        if call.tool == "Write":
            old, new, current = "", _text(call, "content"), None
        else:
            old, new = _text(call, "old_string"), _text(call, "new_string")
            current = files[whole_path] if whole_path in files else self._read_file(whole_path)
        everywhere = bool(call.input.get("replace_all"))
        if reason := patches.why_no_edit(old, current, everywhere=everywhere):
            return patches.refused_patch(path, old, new, reason)
        files[whole_path] = after = (current and current.replace(old, new, -1 if everywhere else 1)) if old else new
        lost = {"last-line-end": after and not after.endswith("\n"), "carriage-returns": not old and "\r\n" in new}
        for kind in (kind for kind in lost if lost[kind]):
            self.limits[f"{kind}:{posixpath.relpath(whole_path, self._names.cwd)}"] = _LINE_ENDS
            self.notes.append(_LINE_ENDS)
        if not old:
            return patches.write_patch(path, new)
        return patches.edit_patch(path, old, new, current, everywhere=everywhere)


def _shell(command: str, folder: str, wait_ms: int | None = None) -> Call:
    place = {"workdir": folder} if folder else {}
    return Call(SHELL, {"cmd": command, "shell": "bash", "yield_time_ms": wait_ms or _COMMAND_MS, **place})


def _read_command(call: Call) -> str:
    path = _text(call, "file_path")
    path = shlex.quote(f"./{path}" if path.startswith("-") else path)
    offset, limit = call.input.get("offset"), call.input.get("limit")
    if not isinstance(offset, int) and not isinstance(limit, int):
        return f"cat {path}"
    first = max(offset, 1) if isinstance(offset, int) else 1
    return f"sed -n '{first},{first + limit - 1 if isinstance(limit, int) else '$'}p' {path}"


def _text(call: Call, name: str) -> str:
    if not isinstance(value := call.input.get(name), str):
        raise InvalidInput(f"a call of {call.tool} needs `{name}`, as text, to be translated for Codex")
    return value
