"""Codex's hook dialect, with what it sends to a hook and how it starts one."""

from __future__ import annotations

import contextlib
import os
import pwd
import re
from collections.abc import Mapping
from typing import Any

from dryrig.agents.clis.codex.config_folder import CONFIG_FOLDER
from dryrig.agents.clis.codex.hooks.event_specs import EVENTS
from dryrig.agents.clis.codex.hooks.matchers import MATCHERS
from dryrig.agents.clis.codex.hooks.output_steps import OUTPUT
from dryrig.agents.clis.codex.hooks.tool_map import PATCH, TOOLS
from dryrig.agents.clis.codex.limits import MISSING_EVENTS
from dryrig.agents.hooks.dialect import HookDialect, HookSite, LaunchRules, Payload, PayloadRules, Precedence
from dryrig.agents.plugin import Hook
from dryrig.core.errors import InvalidInput

# The input keys of which a test must give one, for the tools whose calls are translated.
_NEEDED_INPUT = {
    **dict.fromkeys(("Bash", "exec_command"), ("command", "cmd")),
    **dict.fromkeys(("Write", "Edit"), ("file_path",)),
    PATCH: ("command", "input", "file_path"),
}


def _check_call(dialect: HookDialect, event: Payload) -> list[str]:
    if not dialect.events[event["hook_event_name"]].about_tool:
        return []
    tool, tool_input = event.get("tool_name", "Bash"), event.get("tool_input")
    needed = _NEEDED_INPUT.get(tool)
    if tool_input is not None and needed and not any(isinstance(tool_input.get(key), str) for key in needed):
        raise InvalidInput(f"{tool} needs {needed[0]!r}, as text, in its tool_input", path=("tool_input",))
    if tool in dialect.tools.specs and dialect.tools.specs[tool].is_patch:
        return [f"Codex sends {tool} as {PATCH}, with the patch in tool_input.command and no file_path"]
    return []


def _transcript(payload: Payload) -> list[Any]:
    def message(role: str, content_type: str, text: str) -> dict[str, Any]:
        body = {"type": "message", "role": role, "content": [{"type": content_type, "text": text}]}
        return {"type": "response_item", "payload": body}

    records = [{"type": "session_meta", "payload": {"id": payload["session_id"], "cwd": payload["cwd"]}}]
    if "turn_id" in payload and "prompt" not in payload:
        records.append(message("user", "input_text", "hello"))
    if payload.get("last_assistant_message"):
        records.append(message("assistant", "output_text", payload["last_assistant_message"]))
    return records


def _command_line(dialect: HookDialect, hook: Hook, env: Mapping[str, str], site: HookSite) -> list[str]:
    command = hook.command
    if site.plugin_root:
        # Codex replaces a plugin's variables in the text when they have braces, even between single quotes.
        folders = {name: env[name] for name in dialect.launch.plugin_variables}
        command = re.sub(r"\$\{(\w+)\}", lambda found: folders.get(found[1], found[0]), command)
    return [_shell(site), "-c", command]


def _shell(site: HookSite) -> str:
    """Return the shell of the user's account, which Codex uses whatever $SHELL says."""
    if not site.workspace.sandboxed:
        with contextlib.suppress(KeyError):
            shell = pwd.getpwuid(os.getuid()).pw_shell
            if os.path.basename(shell) in ("bash", "zsh", "sh") and os.path.isfile(shell):
                return shell
    return site.workspace.environment()["SHELL"]


HOOKS = HookDialect(
    title="Codex",
    events=EVENTS,
    missing_events=MISSING_EVENTS,
    tools=TOOLS,
    config_folder=CONFIG_FOLDER,
    payload=PayloadRules(
        header=("session_id", "turn_id", "transcript_path", "cwd"),
        turn_field="turn_id",
        transcript_path="sessions/rollout-{session}.jsonl",
        subagent_transcript_path="sessions/rollout-{session}.jsonl",
        transcript=_transcript,
        check=_check_call,
    ),
    matchers=MATCHERS,
    launch=LaunchRules(
        command_line=_command_line,
        variables={"CODEX_HOME": "{state}"},
        plugin_variables={
            "PLUGIN_ROOT": "{plugin_root}",
            "PLUGIN_DATA": "{plugin_data}",
            "CLAUDE_PLUGIN_ROOT": "{plugin_root}",
            "CLAUDE_PLUGIN_DATA": "{plugin_data}",
        },
        plugin_data="plugins/data/{plugin}-local",
    ),
    output=OUTPUT,
    precedence=Precedence(last_rewrite_wins=True),
    zero_timeout=1.0,
)
