"""Claude Code's hook dialect, with what it sends to a hook and how it starts one."""

from __future__ import annotations

import re
import shutil
from collections.abc import Mapping
from typing import Any

from dryrig.agents.clis.claude.config_folder import CONFIG_FOLDER
from dryrig.agents.clis.claude.hooks.event_specs import EVENTS
from dryrig.agents.clis.claude.hooks.matchers import MATCHERS
from dryrig.agents.clis.claude.hooks.options import options_named
from dryrig.agents.clis.claude.hooks.output_steps import OUTPUT
from dryrig.agents.clis.claude.hooks.tool_map import TOOLS
from dryrig.agents.hooks import portable
from dryrig.agents.hooks.dialect import HookDialect, HookSite, LaunchRules, Payload, PayloadRules, Precedence
from dryrig.agents.hooks.events import EventKind
from dryrig.agents.hooks.launch import ProgramNotFound
from dryrig.agents.plugin import Hook
from dryrig.sandbox.process import CannotStart


def _check_tool_input(dialect: HookDialect, event: Payload) -> list[str]:
    if not dialect.events[event["hook_event_name"]].about_tool or "tool_input" not in event:
        return []
    error = dialect.tools.input_error(event.get("tool_name", "Bash"), event["tool_input"])
    return [f"the CLI would reject this tool_input before any hook saw it: {error}"] if error else []


def _complete_slash_command(payload: dict[str, Any], event: Payload) -> None:
    """Derive a slash command's name and arguments from the prompt, or the other way round."""
    if payload["hook_event_name"] != "UserPromptExpansion":
        return
    if "prompt" in event:
        name, _, arguments = event["prompt"].removeprefix("/").partition(" ")
        payload.update({"command_name": name, "command_args": arguments, **event})
    else:
        payload["prompt"] = f"/{payload['command_name']} {payload['command_args']}".rstrip()


def _transcript(payload: Payload) -> list[Any]:
    messages: list[dict[str, Any]] = []
    if "prompt_id" in payload and "prompt" not in payload:
        messages.append({"role": "user", "content": "hello"})
    if "last_assistant_message" in payload:
        messages.append({"role": "assistant", "content": [{"type": "text", "text": payload["last_assistant_message"]}]})
    session = {"sessionId": payload["session_id"], "cwd": payload["cwd"]}
    return [{"type": message["role"], "message": message, **session} for message in messages]


def _command_line(dialect: HookDialect, hook: Hook, env: Mapping[str, str], site: HookSite) -> list[str]:
    words = [hook.command, *(hook.args or ())]
    for name in dialect.launch.plugin_variables:
        if name not in env and any(f"${{{name}}}" in word for word in words):
            raise CannotStart(f"${{{name}}} exists only for a plugin's hooks; pass a hook from load_plugin, or set env")
    if options_named(hook) and hook.args is None:
        raise CannotStart("Claude Code rejects ${user_config...} in a hook without `args`")
    if options_named(hook):
        raise CannotStart("it refers to a plugin option, ${user_config...}, and no option is set")
    if hook.args is not None:
        # No shell is involved, so the CLI itself fills in the folders.
        folders = {name: env[name] for name in (*dialect.launch.plugin_variables, "CLAUDE_PROJECT_DIR") if name in env}
        return [re.sub(r"\$\{(\w+)\}", lambda found: folders.get(found[1], found[0]), word) for word in words]
    if hook.entry.get("shell") != "powershell":
        return ["/bin/sh", "-c", hook.command]
    if not shutil.which("pwsh", path=env["PATH"]):
        raise ProgramNotFound("it asks for PowerShell, and pwsh is not on PATH", "pwsh")
    return ["pwsh", "-NoProfile", "-NonInteractive", "-Command", hook.command]


HOOKS = HookDialect(
    title="Claude Code",
    events=EVENTS,
    tools=TOOLS,
    config_folder=CONFIG_FOLDER,
    payload=PayloadRules(
        header=("session_id", "transcript_path", "cwd", "prompt_id"),
        turn_field="prompt_id",
        optional_fields=portable.OPTIONAL_FIELDS | {"agent_id", "agent_type"},
        path_fields=("file_path", "old_cwd", "new_cwd", "directory", "worktree_path", "transcript_path"),
        transcript_path="projects/{project}/{session}.jsonl",
        subagent_transcript_path="projects/{project}/{session}/subagents/agent-{agent}.jsonl",
        transcript=_transcript,
        accepts_other_events_fields=True,
        check=_check_tool_input,
        complete=_complete_slash_command,
    ),
    matchers=MATCHERS,
    launch=LaunchRules(
        command_line=_command_line,
        variables={
            "CLAUDECODE": "1",
            "CLAUDE_CODE_ENTRYPOINT": "sdk-cli",
            "CLAUDE_CODE_SESSION_ID": "{session}",
            "CLAUDE_CONFIG_DIR": "{state}",
            "CLAUDE_PROJECT_DIR": "{project}",
        },
        plugin_variables={"CLAUDE_PLUGIN_ROOT": "{plugin_root}", "CLAUDE_PLUGIN_DATA": "{plugin_data}"},
        plugin_data="plugins/data/{plugin}-inline",
        option_prefix="CLAUDE_PLUGIN_OPTION_",
        passes_project_env=True,
        stdin_ending=b"\n",
        uses_sockets=True,
    ),
    output=OUTPUT,
    precedence=Precedence(
        first_answer_decides=(EventKind.PERMISSION,), reason_from="last_finished", halt_withholds_text=True
    ),
    async_times_out=False,
    limits_stop_loops=True,
)
