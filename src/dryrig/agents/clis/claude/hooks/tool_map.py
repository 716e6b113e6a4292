"""Claude Code's tools, as its hooks see them. Their names and inputs are the portable ones."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from dryrig.agents.hooks import portable
from dryrig.agents.hooks.tools import ToolInput, ToolMap, is_mcp


def _response(tool: str, tool_input: ToolInput, event: Mapping[str, Any]) -> Any:
    """Return the event's own response, or else that of a call that worked and printed nothing."""
    if "tool_response" in event:
        return event["tool_response"]
    if is_mcp(tool):
        return [{"type": "text", "text": ""}]
    path = tool_input.get("file_path", "")
    change: dict[str, Any] = {"filePath": path, "structuredPatch": [], "originalFile": None, "userModified": False}
    responses = {
        "Bash": {"stdout": "", "stderr": "", "interrupted": False, "isImage": False, "noOutputExpected": False},
        "Read": {
            "type": "text",
            "file": {"filePath": path, "content": "", "numLines": 0, "startLine": 1, "totalLines": 0},
        },
        "Write": {"type": "create", "content": tool_input.get("content", ""), **change},
        "Edit": {
            **change,
            "oldString": tool_input.get("old_string", ""),
            "newString": tool_input.get("new_string", ""),
            "originalFile": tool_input.get("old_string", ""),
            "replaceAll": tool_input.get("replace_all", False),
        },
        "Glob": {"filenames": [], "durationMs": 1, "numFiles": 0, "truncated": False},
        "Grep": {"mode": "files_with_matches", "filenames": [], "numFiles": 0},
    }
    return responses.get(tool, {})


TOOLS = ToolMap(
    specs={
        **portable.TOOLS,
        "Bash": replace(
            portable.TOOLS["Bash"], required_in_response={"stdout": str, "stderr": str, "interrupted": bool}
        ),
        "Read": replace(portable.TOOLS["Read"], required_in_response={"type": str, "file": dict}),
        "Write": replace(
            portable.TOOLS["Write"],
            required_in_response={"type": str, "filePath": str, "content": str, "structuredPatch": list},
        ),
        "Edit": replace(
            portable.TOOLS["Edit"],
            native_defaults={"replace_all": False},
            required_in_response={"filePath": str, "oldString": str, "newString": str, "structuredPatch": list},
        ),
    },
    former_names={"Task": "Agent", "KillShell": "TaskStop", "KillBash": "TaskStop"},
    absolute_paths=True,
    response=_response,
)
