"""Tool calls as Codex shows them to hooks. Tests write them in the trace's names, such as Write."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from dryrig.agents.clis.claude.hooks.tools import SAMPLE_INPUTS
from dryrig.agents.clis.codex.driver.patches import SECTION, edit_patch, write_patch

PATCH = "apply_patch"
SPAWN = "spawn_agent"
# Further names under which a matcher finds a tool.
MATCHER_ALIASES = {PATCH: ("Write", "Edit"), SPAWN: ("Agent",)}
# Codex's own agents, by the names that traces give them.
AGENT_TYPES = {"general-purpose": "default", "Explore": "explorer"}
EDITS = ("Write", "Edit")
_OTHER_TOOLS = """
    view_image update_plan request_user_input list_mcp_resources list_mcp_resource_templates read_mcp_resource
    get_goal create_goal update_goal
"""
BUILT_IN = ("Bash", PATCH, SPAWN, *_OTHER_TOOLS.split())
_THROUGH_SHELL = "use Bash, since it does that through the shell"
# Claude Code's tools that have no counterpart whose calls a hook sees.
ABSENT = {
    **dict.fromkeys(("TodoWrite", "AskUserQuestion", "EnterPlanMode", "ExitPlanMode", "ToolSearch"), ""),
    **dict.fromkeys((f"Task{action}" for action in ("Create", "Update", "List", "Get", "Output", "Stop")), ""),
    **dict.fromkeys(("WebFetch", "WebSearch"), "use Bash for what it fetches itself, as no hook sees its web search"),
    **dict.fromkeys(("Read", "Glob", "Grep", "Skill"), _THROUGH_SHELL),
    **dict.fromkeys(("MultiEdit", "NotebookEdit"), "use Edit, since it changes every file by a patch"),
}


def why_absent(tool: str) -> str:
    return f"Codex has no {tool} tool" + (f"; {ABSENT[tool]}" if ABSENT[tool] else "")


def as_hooks_see(tool: str, given: Mapping[str, Any] | None) -> tuple[str, dict[str, Any]]:
    """The name and input in a payload. Of a shell call only the command is passed on."""
    if given is None:
        given = SAMPLE_INPUTS.get({PATCH: "Write", "Task": "Agent", SPAWN: "Agent"}.get(tool, tool), {})
    if tool in ("Bash", "exec_command"):
        return "Bash", {"command": given.get("command", given.get("cmd", "true"))}
    path, old, new = (str(given.get(key, "")) for key in ("file_path", "old_string", "new_string"))
    if tool == "Edit":
        return PATCH, {"command": edit_patch(path, old, new, None, everywhere=False)}
    if tool == "Write" or (tool == PATCH and path):
        return PATCH, {"command": write_patch(path, str(given.get("content", "")))}
    if tool.startswith("mcp__"):
        return re.sub(r"\W", "_", re.sub("^mcp__plugin_[^_]+_(?!_)", "mcp__", tool), flags=re.ASCII), dict(given)
    if tool == PATCH:
        return PATCH, {"command": given.get("command", given.get("input", ""))}
    if tool in ("Agent", "Task") or (tool == SPAWN and "prompt" in given):
        kind = given.get("subagent_type", "general-purpose")
        return SPAWN, {
            "message": given.get("prompt", ""),
            **({} if kind == "general-purpose" else {"agent_type": AGENT_TYPES.get(kind, kind)}),
        }
    return tool, dict(given)


def patched_files(patch: object) -> list[tuple[str, str]]:
    """Each file of a patch: whether it is added, updated or deleted, and its path."""
    return SECTION.findall(patch) if isinstance(patch, str) else []


def trace_name(tool: str, given: object) -> str:
    """What traces call the tool of a payload."""
    if tool == PATCH:
        files = patched_files(given.get("command")) if isinstance(given, Mapping) else []
        return "Write" if files and all(change == "Add" for change, _ in files) else "Edit"
    return "Agent" if tool == SPAWN else tool


def response(tool: str, given: Mapping[str, Any], written: object) -> Any:
    """The tool's answer in Codex's form, from one that a test has `written` in either CLI's, or from None."""
    if tool.startswith("mcp__"):
        content = [{"type": "text", "text": written or ""}] if isinstance(written, str | None) else written
        return {"content": content} if isinstance(content, list) else content
    if isinstance(written, str):
        return written
    if tool == PATCH:
        letters = {"Add": "A", "Update": "M", "Delete": "D"}
        files = "".join(f"{letters[change]} {path}\n" for change, path in patched_files(given.get("command")))
        return f"Exit code: 0\nWall time: 0 seconds\nOutput:\nSuccess. Updated the following files:\n{files}"
    if tool == "Bash" and isinstance(written, Mapping):
        return "".join(str(written.get(stream) or "") for stream in ("stdout", "stderr"))
    return "" if written is None else written
