"""The portable vocabulary: the event, field and tool names that `run_hook`, case files and traces use for every CLI.

An event is a mapping with `hook_event_name` and any other payload fields. The engine works on these names
throughout, and a dialect says how its CLI's own names differ.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from dryrig.agents.hooks.tools import ToolKind, ToolSpec

# The fields that identify the session and the agent, which every event may have.
SESSION_FIELDS = frozenset({"session_id", "transcript_path", "cwd", "hook_event_name", "agent_id", "agent_type"})
# The fields that a test may give with any event. A CLI that does not send one drops it, with a note.
OPTIONAL_FIELDS = frozenset(
    {
        *("prompt_id", "permission_mode", "effort", "model", "context_window", "session_title"),
        *("mcp_server", "title", "content", "url", "elicitation_id", "error_details", "globs"),
    }
)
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

TOOLS: Mapping[str, ToolSpec] = {
    "Bash": ToolSpec(
        kind=ToolKind.SHELL,
        sample_input={"command": "true"},
        target_key="command",
        optional_keys=("description", "timeout", "run_in_background", "dangerouslyDisableSandbox"),
    ),
    "Read": ToolSpec(
        kind=ToolKind.READ,
        sample_input={"file_path": "example.txt"},
        target_key="file_path",
        optional_keys=("offset", "limit", "pages"),
    ),
    "Write": ToolSpec(
        kind=ToolKind.WRITE,
        sample_input={"file_path": "example.txt", "content": ""},
        target_key="file_path",
        content_key="content",
    ),
    "Edit": ToolSpec(
        kind=ToolKind.EDIT,
        sample_input={"file_path": "example.txt", "old_string": "old", "new_string": "new"},
        target_key="file_path",
        content_key="new_string",
        optional_keys=("replace_all",),
    ),
    "NotebookEdit": ToolSpec(
        kind=ToolKind.NOTEBOOK_EDIT,
        sample_input={"notebook_path": "example.ipynb", "new_source": ""},
        target_key="notebook_path",
        content_key="new_source",
        optional_keys=("cell_id", "cell_type", "edit_mode"),
    ),
    "Glob": ToolSpec(
        kind=ToolKind.FIND_FILES, sample_input={"pattern": "*"}, target_key="pattern", optional_keys=("path",)
    ),
    "Grep": ToolSpec(
        kind=ToolKind.SEARCH_TEXT,
        sample_input={"pattern": "example"},
        target_key="pattern",
        optional_keys=("path", "glob", "type", "output_mode", "head_limit", "offset", "multiline", "context"),
    ),
    "WebFetch": ToolSpec(
        kind=ToolKind.WEB_FETCH,
        sample_input={"url": "https://example.com/", "prompt": "Summarise the page"},
        target_key="url",
    ),
    "WebSearch": ToolSpec(
        kind=ToolKind.WEB_SEARCH,
        sample_input={"query": "example"},
        target_key="query",
        optional_keys=("allowed_domains", "blocked_domains"),
    ),
    "Agent": ToolSpec(
        kind=ToolKind.SUBAGENT,
        sample_input={"description": "Example task", "prompt": "Do the task"},
        target_key="prompt",
        optional_keys=(
            *("subagent_type", "model", "run_in_background", "name"),
            *("team_name", "mode", "isolation", "resume"),
        ),
    ),
    "Skill": ToolSpec(
        kind=ToolKind.SKILL, sample_input={"skill": "example"}, target_key="skill", optional_keys=("args",)
    ),
}


def shell_event(command: str) -> dict[str, Any]:
    """Return the event that precedes a shell command."""
    return {"hook_event_name": "PreToolUse", "tool_name": "Bash", "tool_input": {"command": command}}
