"""`CodexNames`: the mapping between Codex's names for tools, skills and agents, and the portable ones in traces."""

from __future__ import annotations

import posixpath
import re
import shlex
from collections.abc import Collection, Iterator
from typing import Any

from msgspec import Struct

from dryrig.agents.clis.codex.driver import patches
from dryrig.agents.clis.codex.hooks.tool_map import AGENT_TYPES, PATCH, SPAWN
from dryrig.agents.clis.codex.profile import SKILLS_READ
from dryrig.llm.script import Call

SHELL = "exec_command"

_COMMAND_SKILL = ":source-command-"
_READERS = frozenset({"cat", "sed", "head", "tail", "less", "more", "nl", "awk", "bat", "tac"})


class CodexNames(Struct):
    """The names in one run. Skills and MCP tools are filled in once Codex has listed them."""

    cwd: str
    # The subagents that have a script, under either CLI's name for them.
    scripted_agents: Collection[str] = ()
    # The path of each skill's file.
    skills: dict[str, str] = {}
    # From each name that a script may use for an MCP tool to its native name, and from that to its portable name.
    mcp_native: dict[str, str] = {}
    mcp_portable: dict[str, str] = {}

    def add_server(self, server: str, plugin: str, tools: list[str]) -> None:
        owner = re.sub(r"[^\w-]", "_", f"plugin_{plugin}_{server}" if plugin else server, flags=re.ASCII)
        for tool in tools:
            native = f"mcp__{_identifier(server)}.{_identifier(tool)}"
            self.mcp_portable[native] = f"mcp__{owner}__{tool}"
            spellings = (self.mcp_portable[native], f"mcp__{server}__{tool}", native.replace(".", "__"))
            self.mcp_native |= dict.fromkeys(spellings, native)

    @property
    def tool_aliases(self) -> dict[str, str]:
        """The portable name of each tool that also goes by another name."""
        mcp_aliases = {name: self.mcp_portable[native] for name, native in self.mcp_native.items()}
        aliases = {SHELL: "Bash", PATCH: "Edit", SPAWN: "Agent", "Task": "Agent", **mcp_aliases}
        return {alias: name for alias, name in aliases.items() if alias != name}

    @property
    def skill_aliases(self) -> dict[str, str]:
        """The skill behind each of a plugin's commands, which Codex gives a longer name."""
        short = {name.replace(_COMMAND_SKILL, ":"): name for name in self.skills if _COMMAND_SKILL in name}
        return {alias: name for alias, name in short.items() if alias not in self.skills}

    def skill(self, name: str) -> str | None:
        """Return Codex's name for a skill or command. The plugin may be left out if only one has that name."""
        known = self.skill_aliases | {skill: skill for skill in self.skills}
        if name in known:
            return known[name]
        matches = [skill for alias, skill in known.items() if alias.endswith(f":{name}")]
        return matches[0] if len(matches) == 1 else None

    def portable_tools(self, native_names: Collection[str]) -> tuple[str, ...]:
        """Return the portable names of the tools that a request offers."""
        names = []
        for native in native_names:
            names += ["Write", "Edit"] if native == PATCH else [self.portable(Call(native))[0].tool]
        return tuple(names)

    def portable(self, call: Call) -> list[Call]:
        """Return the portable form of a call of one of Codex's own tools. A patch gives one call for each file."""
        tool_input = call.input
        if call.tool == SHELL:
            command = str(tool_input.get("cmd", ""))
            read = self.skills_read(command, str(tool_input.get("workdir") or ""))
            return [Call("Bash", {"command": command, SKILLS_READ: read} if read else {"command": command})]
        if call.tool == PATCH:
            return patches.calls_in(str(tool_input.get("input", "")), self.cwd) or [Call("Edit", tool_input)]
        if call.tool.rpartition(".")[2] == SPAWN:
            agent = str(tool_input.get("agent_type") or "default")
            if agent not in self.scripted_agents:
                agent = next((name for name, native in AGENT_TYPES.items() if native == agent), agent)
            return [Call("Agent", {"prompt": tool_input.get("message", ""), "subagent_type": agent})]
        return [Call(self.mcp_portable.get(call.tool, hook_tool_name(call.tool)), tool_input)]

    def calls_in_item(self, item: dict[str, Any]) -> list[Call]:
        """Return the calls that an item says Codex runs, after any hook's rewrite. Empty if it is not a tool's item."""
        if item["type"] == "commandExecution":
            return self.portable(Call(SHELL, {"cmd": _without_shell(item["command"]), "workdir": item.get("cwd")}))
        if item["type"] == "mcpToolCall":
            native = f"mcp__{_identifier(item['server'])}.{_identifier(item['tool'])}"
            return self.portable(Call(native, item.get("arguments") or {}))
        return [_file_call(change) for change in item["changes"]] if item["type"] == "fileChange" else []

    def skills_read(self, command: str, workdir: str = "") -> list[str]:
        """Return the skills whose file the command prints. Listing or searching the file does not count."""
        if "SKILL.md" not in command:
            return []
        read = []
        for path in _skill_files_printed(command, posixpath.join(self.cwd, workdir)):
            exact = [name for name, file in self.skills.items() if file == path]
            # The list that the model sees shortens paths, and a plugin in the workspace has a second copy.
            alike = [name for name, file in self.skills.items() if file.split("/")[-2:] == path.split("/")[-2:]]
            read += exact or (alike if len(alike) == 1 else [])
        return list(dict.fromkeys(read))


def hook_tool_name(native: str) -> str:
    """Return a tool's name as hooks receive it."""
    return native.replace(".", "__") if native.startswith("mcp__") else native.rpartition(".")[2]


def _file_call(change: dict[str, Any]) -> Call:
    is_new = change["kind"]["type"] == "add"
    tool_input = {"file_path": change["path"], "content" if is_new else "diff": change["diff"]}
    if moved_to := change["kind"].get("move_path"):
        tool_input["move_to"] = moved_to
    return Call("Write" if is_new else "Edit", tool_input)


def _without_shell(command: str) -> str:
    try:
        words = shlex.split(command)
    except ValueError:
        return command
    return words[2] if len(words) == 3 and words[1] in ("-c", "-lc") else command


def _identifier(name: str) -> str:
    return re.sub(r"\W", "_", name, flags=re.ASCII)


def _skill_files_printed(command: str, folder: str) -> Iterator[str]:
    lexer = shlex.shlex(command.replace("\n", " ; "), posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    try:
        words = list(lexer)
    except ValueError:
        words = command.split()
    program = previous = ""
    for word in words:
        if word and not word.strip(";&|()"):
            program = ""
        elif not program:
            program = posixpath.basename(word)
        elif program == "cd":
            folder = posixpath.join(folder, word)
        elif program == "sed" and word.startswith(("-i", "--in-place")):
            program = "sed --in-place"
        elif program in _READERS and word.endswith("SKILL.md") and not previous.endswith(">"):
            yield posixpath.normpath(posixpath.join(folder, word))
        previous = word
