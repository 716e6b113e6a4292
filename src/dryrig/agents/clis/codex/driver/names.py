"""The trace's one set of names, and what Codex calls the same things."""

from __future__ import annotations

import posixpath
import re
import shlex
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import Any

from dryrig.agents.clis.codex.driver import patches
from dryrig.agents.clis.codex.hooks.tools import AGENT_TYPES, PATCH, SPAWN
from dryrig.agents.clis.codex.skills import SKILLS_READ
from dryrig.llm.script import Call

SHELL = "exec_command"

_COMMAND_SKILL = ":source-command-"
_READERS = frozenset({"cat", "sed", "head", "tail", "less", "more", "nl", "awk", "bat", "tac"})


@dataclass
class Names:
    """Filled in once Codex has said what it loaded."""

    cwd: str
    # The subagents that have a script, under either CLI's name for them.
    scripted_agents: Collection[str] = ()
    # The path of each skill's file.
    skills: dict[str, str] = field(default_factory=dict)
    # From every name that a script may use for an MCP tool to its name on the wire, and from that to the trace's.
    mcp_native: dict[str, str] = field(default_factory=dict)
    mcp_portable: dict[str, str] = field(default_factory=dict)

    def add_server(self, server: str, plugin: str, tools: list[str]) -> None:
        owner = re.sub(r"[^\w-]", "_", f"plugin_{plugin}_{server}" if plugin else server, flags=re.ASCII)
        for tool in tools:
            native = f"mcp__{_identifier(server)}.{_identifier(tool)}"
            self.mcp_portable[native] = f"mcp__{owner}__{tool}"
            spellings = (self.mcp_portable[native], f"mcp__{server}__{tool}", native.replace(".", "__"))
            self.mcp_native |= dict.fromkeys(spellings, native)

    @property
    def tool_aliases(self) -> dict[str, str]:
        of_mcp = {name: self.mcp_portable[native] for name, native in self.mcp_native.items()}
        aliases = {SHELL: "Bash", PATCH: "Edit", SPAWN: "Agent", "Task": "Agent", **of_mcp}
        return {alias: name for alias, name in aliases.items() if alias != name}

    @property
    def skill_aliases(self) -> dict[str, str]:
        """Codex turns a plugin's command into a skill with a longer name."""
        short = {name.replace(_COMMAND_SKILL, ":"): name for name in self.skills if _COMMAND_SKILL in name}
        return {alias: name for alias, name in short.items() if alias not in self.skills}

    def skill(self, name: str) -> str | None:
        """Codex's name for a skill or command, which may be given without its plugin if only one has it."""
        known = {**self.skill_aliases, **{one: one for one in self.skills}}
        fitting = [known[name]] if name in known else [known[one] for one in known if one.endswith(f":{name}")]
        return fitting[0] if len(fitting) == 1 else None

    def tools(self, native: str) -> tuple[str, ...]:
        return ("Write", "Edit") if native == PATCH else (self.portable(Call(native))[0].tool,)

    def portable(self, call: Call) -> list[Call]:
        """A call of one of Codex's own tools, in the trace's terms. A patch may come to several."""
        given = call.input
        if call.tool == SHELL:
            command = str(given.get("cmd", ""))
            read = self.skills_read(command, str(given.get("workdir") or ""))
            return [Call("Bash", {"command": command, **({SKILLS_READ: read} if read else {})})]
        if call.tool == PATCH:
            return patches.calls_in(str(given.get("input", "")), self.cwd) or [Call("Edit", given)]
        if call.tool.rpartition(".")[2] == SPAWN:
            return [Call("Agent", {"prompt": given.get("message", ""), "subagent_type": self._agent(given)})]
        return [Call(self.mcp_portable.get(call.tool, flat(call.tool)), given)]

    def of_item(self, item: dict[str, Any]) -> list[Call]:
        """What Codex says that it runs, after hooks have had their say. Empty if the item is no tool's."""
        if item["type"] == "commandExecution":
            return self.portable(Call(SHELL, {"cmd": _without_shell(item["command"]), "workdir": item.get("cwd")}))
        if item["type"] == "mcpToolCall":
            native = f"mcp__{_identifier(item['server'])}.{_identifier(item['tool'])}"
            return self.portable(Call(native, item.get("arguments") or {}))
        calls = []
        for change in item["changes"] if item["type"] == "fileChange" else ():
            is_new, moved = change["kind"]["type"] == "add", change["kind"].get("move_path")
            given = {"file_path": change["path"], "content" if is_new else "diff": change["diff"]}
            calls.append(Call("Write" if is_new else "Edit", given | ({"move_to": moved} if moved else {})))
        return calls

    def _agent(self, spawn_input: dict[str, Any]) -> str:
        native = str(spawn_input.get("agent_type") or "default")
        portable = next((name for name, own in AGENT_TYPES.items() if own == native), native)
        return native if native in self.scripted_agents else portable

    def skills_read(self, command: str, workdir: str = "") -> list[str]:
        """The skills whose file the command prints. To list or search the file is not to read it."""
        read = []
        for path in _files_printed(command, posixpath.join(self.cwd, workdir)) if "SKILL.md" in command else ():
            exact = [name for name, own in self.skills.items() if own == path]
            # The list that the model sees shortens paths, and a plugin in the workspace has a second copy.
            alike = [name for name, own in self.skills.items() if own.split("/")[-2:] == path.split("/")[-2:]]
            read += exact or (alike if len(alike) == 1 else [])
        return list(dict.fromkeys(read))


def flat(native: str) -> str:
    """A tool's name as hooks are told it."""
    return native.replace(".", "__") if native.startswith("mcp__") else native.rpartition(".")[2]


def _without_shell(command: str) -> str:
    try:
        words = shlex.split(command)
    except ValueError:
        return command
    return words[2] if len(words) == 3 and words[1] in ("-c", "-lc") else command


def _identifier(name: str) -> str:
    return re.sub(r"\W", "_", name, flags=re.ASCII)


def _files_printed(command: str, folder: str) -> Iterator[str]:
    lexer = shlex.shlex(command.replace("\n", " ; "), posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    try:
        words = list(lexer)
    except ValueError:
        words = command.split()
    program = before = ""
    for word in words:
        if word and not word.strip(";&|()"):
            program = ""
        elif not program:
            program = posixpath.basename(word)
        elif program == "cd":
            folder = posixpath.join(folder, word)
        elif program == "sed" and word.startswith(("-i", "--in-place")):
            program = "an edit"
        elif program in _READERS and word.endswith("SKILL.md") and not before.endswith(">"):
            yield posixpath.normpath(posixpath.join(folder, word))
        before = word
