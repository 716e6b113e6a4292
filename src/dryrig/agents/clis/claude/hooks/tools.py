"""What the hook rules need to know about the CLI's built-in tools."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

# Former names, which matchers and rules still accept.
ALIASES = {"Task": "Agent", "KillShell": "TaskStop", "KillBash": "TaskStop"}
# The input field that holds a file tool's path. Hooks receive it as an absolute path.
PATH_KEYS = {"Read": "file_path", "Write": "file_path", "Edit": "file_path", "NotebookEdit": "notebook_path"}

# A complete input for each tool that is commonly hooked: exactly its required fields, all of them text.
SAMPLE_INPUTS: Mapping[str, Mapping[str, str]] = {
    "Bash": {"command": "true"},
    "Read": {"file_path": "example.txt"},
    "Write": {"file_path": "example.txt", "content": ""},
    "Edit": {"file_path": "example.txt", "old_string": "old", "new_string": "new"},
    "NotebookEdit": {"notebook_path": "example.ipynb", "new_source": ""},
    "Glob": {"pattern": "*"},
    "Grep": {"pattern": "example"},
    "WebFetch": {"url": "https://example.com/", "prompt": "Summarise the page"},
    "WebSearch": {"query": "example"},
    "Agent": {"description": "Example task", "prompt": "Do the task"},
    "Skill": {"skill": "example"},
}
_OPTIONAL_TEXT = ("description", "path", "glob", "subagent_type", "args")
_REQUIRED_IN_RESPONSE: Mapping[str, Mapping[str, type]] = {
    "Bash": {"stdout": str, "stderr": str, "interrupted": bool},
    "Read": {"type": str, "file": dict},
    "Write": {"type": str, "filePath": str, "content": str, "structuredPatch": list},
    "Edit": {"filePath": str, "oldString": str, "newString": str, "structuredPatch": list},
}


def is_mcp(tool: str) -> bool:
    return tool.startswith("mcp__")


def input_fault(tool: str, tool_input: Mapping[str, Any], original: Mapping[str, Any] | None = None) -> str | None:
    """Why the CLI would refuse this input, for the tools whose input is known here.

    A rewrite is not blamed for lacking what a test left out of the `original`.
    """
    if tool not in SAMPLE_INPUTS:
        return None
    for key in (*SAMPLE_INPUTS[tool], *(key for key in _OPTIONAL_TEXT if key in tool_input)):
        if key not in tool_input and (not original or key in original):
            return f"{tool} needs {key!r}"
        if not isinstance(tool_input.get(key, ""), str):
            return f"{key!r} must be a string"
    return None


def response_fault(tool: str, response: Any) -> str | None:
    """Why the CLI would not take `response` in place of the tool's own. An MCP tool's may be anything."""
    if is_mcp(tool) or not tool:
        return None
    required = _REQUIRED_IN_RESPONSE.get(tool, {})
    if isinstance(response, dict) and all(isinstance(response.get(key), kind) for key, kind in required.items()):
        return None
    return f"it must be an object shaped like {tool}'s tool_response" + (
        f", with {', '.join(required)}" * bool(required)
    )


def sample_response(tool: str, tool_input: Mapping[str, Any]) -> Any:
    """What the tool would answer if it worked and had nothing to say."""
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
    return [{"type": "text", "text": ""}] if is_mcp(tool) else responses.get(tool, {})
