"""Codex's tools, as its hooks see them. It changes every file with a patch, and reads files through the shell."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from dryrig.agents.clis.codex.driver.patches import SECTION, edit_patch, write_patch
from dryrig.agents.clis.codex.limits import MISSING_TOOLS
from dryrig.agents.hooks import portable
from dryrig.agents.hooks.tools import PatchTool, ToolInput, ToolMap, is_mcp

PATCH = "apply_patch"
SPAWN = "spawn_agent"
# Codex's own agents, by their portable names.
AGENT_TYPES = {"general-purpose": "default", "Explore": "explorer"}


def patched_files(patch: object) -> list[tuple[str, str]]:
    """Return the change (Add, Update or Delete) and the path of each file in a patch."""
    return SECTION.findall(patch) if isinstance(patch, str) else []


class CodexTools(ToolMap):
    """Translates calls to and from Codex's own tools."""

    def native_call(self, tool: str, tool_input: ToolInput | None = None) -> tuple[str, dict[str, Any]]:
        """Translate a call that a test wrote under either its portable or its native name."""
        if tool_input is None:
            spec = self.specs.get({PATCH: "Write", "Task": "Agent", SPAWN: "Agent"}.get(tool, tool))
            tool_input = spec.sample_input if spec else {}
        path, old, new = (str(tool_input.get(key, "")) for key in ("file_path", "old_string", "new_string"))
        if tool in ("Bash", "exec_command"):
            return "Bash", {"command": tool_input.get("command", tool_input.get("cmd", "true"))}
        if tool == "Edit":
            return PATCH, {"command": edit_patch(path, old, new, None, everywhere=False)}
        if tool == "Write" or (tool == PATCH and path):
            return PATCH, {"command": write_patch(path, str(tool_input.get("content", "")))}
        if tool == PATCH:
            return PATCH, {"command": tool_input.get("command", tool_input.get("input", ""))}
        if tool in ("Agent", "Task") or (tool == SPAWN and "prompt" in tool_input):
            native_input = {"message": tool_input.get("prompt", "")}
            if (agent := tool_input.get("subagent_type", "general-purpose")) != "general-purpose":
                native_input["agent_type"] = self.agent_types.get(agent, agent)
            return SPAWN, native_input
        if is_mcp(tool):
            without_plugin = re.sub("^mcp__plugin_[^_]+_(?!_)", "mcp__", tool)
            tool = re.sub(r"\W", "_", without_plugin, flags=re.ASCII)
        return tool, dict(tool_input)

    def portable_name(self, tool: str, tool_input: object = None) -> str:
        if tool != PATCH:
            return super().portable_name(tool)
        files = patched_files(tool_input.get("command")) if isinstance(tool_input, Mapping) else []
        return "Write" if files and all(change == "Add" for change, _ in files) else "Edit"

    def spellings(self, tool: str) -> list[str]:
        return [*super().spellings(tool), *(name for name, spec in self.specs.items() if spec.native_name == tool)]

    def changed_file(self, native_input: ToolInput) -> str | None:
        return next((path for _, path in patched_files(native_input.get("command"))), None)

    def response(self, tool: str, native_input: ToolInput, event: Mapping[str, Any]) -> Any:
        """Return the tool's response in Codex's form, from one that the test wrote in either form or left out."""
        written = event.get("tool_response")
        if is_mcp(tool):
            content = [{"type": "text", "text": written or ""}] if isinstance(written, str | None) else written
            return {"content": content} if isinstance(content, list) else content
        if isinstance(written, str):
            return written
        if tool == PATCH:
            letters = {"Add": "A", "Update": "M", "Delete": "D"}
            files = "".join(f"{letters[kind]} {path}\n" for kind, path in patched_files(native_input.get("command")))
            return f"Exit code: 0\nWall time: 0 seconds\nOutput:\nSuccess. Updated the following files:\n{files}"
        if tool == "Bash" and isinstance(written, Mapping):
            return "".join(str(written.get(stream) or "") for stream in ("stdout", "stderr"))
        return "" if written is None else written


TOOLS = CodexTools(
    specs={
        "Bash": portable.TOOLS["Bash"],
        "Write": replace(portable.TOOLS["Write"], native_name=PATCH, is_patch=True),
        "Edit": replace(portable.TOOLS["Edit"], native_name=PATCH, is_patch=True),
        "Agent": replace(portable.TOOLS["Agent"], native_name=SPAWN),
    },
    other_tools=(
        *("view_image", "update_plan", "request_user_input", "get_goal", "create_goal", "update_goal"),
        *("list_mcp_resources", "list_mcp_resource_templates", "read_mcp_resource"),
    ),
    missing=MISSING_TOOLS,
    agent_types=AGENT_TYPES,
    patch=PatchTool(
        PATCH,
        key="command",
        syntax=r"Begin Patch|(?:Add|Update|Delete|\)|\*) File\b",
        advice='read the paths from the "*** Add File:" and "*** Update File:" lines of tool_input.command',
    ),
)
