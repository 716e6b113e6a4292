"""The portable event, field and tool names, which `run_hook`, case files and traces use for every CLI."""

from collections.abc import Mapping
from typing import Any, Literal

from dryrig.agents.hooks.tools import ToolKind, ToolSpec

PermissionMode = Literal["acceptEdits", "auto", "bypassPermissions", "default", "dontAsk", "manual", "plan"]

# The fields that identify the session and the agent, which every event may have.
SESSION_FIELDS = frozenset({"session_id", "transcript_path", "cwd", "hook_event_name", "agent_id", "agent_type"})
# The fields that a test may give with any event. A CLI that does not send one drops it, with a note.
OPTIONAL_FIELDS = {
    *("prompt_id", "permission_mode", "effort", "model", "context_window", "session_title"),
    *("mcp_server", "title", "content", "url", "elicitation_id", "error_details", "globs"),
}
# The same, for single events.
OPTIONAL_FIELDS_BY_EVENT = {
    "PermissionRequest": ("permission_suggestions",),
    "PostToolUse": ("duration_ms",),
    "Stop": ("background_tasks", "session_crons"),
    "SubagentStop": ("background_tasks", "session_crons"),
    "PreCompact": ("custom_instructions",),
    "PostCompact": ("compact_summary",),
    "Interrupt": ("source", "reason", "via"),
}

_FILE = {"file_path": "example.txt"}
_BASH_OPTIONS = ("description", "timeout", "run_in_background", "dangerouslyDisableSandbox")
_GREP_OPTIONS = ("path", "glob", "type", "output_mode", "head_limit", "offset", "multiline", "context")
_AGENT_OPTIONS = ("subagent_type", "model", "run_in_background", "name", "team_name", "mode", "isolation", "resume")
TOOLS: Mapping[str, ToolSpec] = {
    "Bash": ToolSpec(ToolKind.SHELL, "command", {"command": "true"}, _BASH_OPTIONS),
    "Read": ToolSpec(ToolKind.READ, "file_path", _FILE, ("offset", "limit", "pages")),
    "Write": ToolSpec(ToolKind.WRITE, "file_path", {**_FILE, "content": ""}, content_key="content"),
    "Edit": ToolSpec(
        ToolKind.EDIT,
        "file_path",
        {**_FILE, "old_string": "old", "new_string": "new"},
        ("replace_all",),
        content_key="new_string",
    ),
    "NotebookEdit": ToolSpec(
        ToolKind.NOTEBOOK_EDIT,
        "notebook_path",
        {"notebook_path": "example.ipynb", "new_source": ""},
        ("cell_id", "cell_type", "edit_mode"),
        content_key="new_source",
    ),
    "Glob": ToolSpec(ToolKind.FIND_FILES, "pattern", {"pattern": "*"}, ("path",)),
    "Grep": ToolSpec(ToolKind.SEARCH_TEXT, "pattern", {"pattern": "example"}, _GREP_OPTIONS),
    "WebFetch": ToolSpec(ToolKind.WEB_FETCH, "url", {"url": "https://example.com/", "prompt": "Summarise the page"}),
    "WebSearch": ToolSpec(ToolKind.WEB_SEARCH, "query", {"query": "example"}, ("allowed_domains", "blocked_domains")),
    "Agent": ToolSpec(
        ToolKind.SUBAGENT, "prompt", {"description": "Example task", "prompt": "Do the task"}, _AGENT_OPTIONS
    ),
    "Skill": ToolSpec(ToolKind.SKILL, "skill", {"skill": "example"}, ("args",)),
}


def shell_event(command: str) -> dict[str, Any]:
    """Return the event that precedes a shell command."""
    return {"hook_event_name": "PreToolUse", "tool_name": "Bash", "tool_input": {"command": command}}
