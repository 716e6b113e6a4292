"""Claude Code's hook dialect, with what it sends to a hook and how it starts one."""

import re
import shutil
from collections.abc import Mapping
from typing import Any

from dryrig.agents.clis.claude.hooks import matchers, mcp_responses
from dryrig.agents.clis.claude.hooks.event_specs import EVENTS
from dryrig.agents.clis.claude.hooks.options import options_named
from dryrig.agents.clis.claude.hooks.output import ClaudeInterpretation
from dryrig.agents.clis.claude.hooks.session_file import ClaudeTranscriptWriter
from dryrig.agents.hooks import portable
from dryrig.agents.hooks.dialect import HookDialect, HookNotStarted, HookSite, LaunchRules, Payload
from dryrig.agents.hooks.events import EventKind
from dryrig.agents.hooks.payloads import absolute_path
from dryrig.agents.hooks.tools import ToolInput, ToolMap, is_mcp
from dryrig.agents.plugin import Hook
from dryrig.sandbox.home import ConfigFolder

# The files that the CLI itself writes into its folder.
_OWN_FILES = (
    *(".claude.json*", "backups", "latest", "dryrig-debug*.log*", "inline-settings.json", "inline-mcp.json"),
    *("projects/*.jsonl", "projects/*/subagents", "projects/*/tool-results", "session-env", "sessions"),
    *("shell-snapshots", "rm-guard", "file-history", "tasks", "teams", "cache", "*-cache.json", ".last-*"),
    *("plugins/store", "plugins/installed_plugins.json", "plugins/known_marketplaces.json"),
    # uv leaves these beside the code of an installed plugin.
    *("plugins/cache/*/.venv", "plugins/cache/*/uv.lock"),
)


class ClaudeTools(ToolMap):
    """Claude Code's tools. Their names and inputs are the portable ones."""

    def mcp_response(self, server: str, result: Mapping[str, Any]) -> Any:
        return mcp_responses.mcp_response(server, result)

    def response(self, tool: str, native_input: ToolInput, event: Payload) -> Any:
        """Return the event's own response, or else that of a call that worked and printed nothing."""
        if "tool_response" in event:
            return event["tool_response"]
        if is_mcp(tool):
            return [{"type": "text", "text": ""}]
        path, old = native_input.get("file_path", ""), native_input.get("old_string", "")
        url = native_input.get("url", "")
        file = {"filePath": path, "content": "", "numLines": 0, "startLine": 1, "totalLines": 0}
        change: dict[str, Any] = {"filePath": path, "structuredPatch": [], "originalFile": None, "userModified": False}
        edit = {"oldString": old, "newString": native_input.get("new_string", ""), "originalFile": old}
        responses = {
            "Bash": {"stdout": "", "stderr": "", "interrupted": False, "isImage": False, "noOutputExpected": False},
            "Read": {"type": "text", "file": file},
            "Write": {"type": "create", "content": native_input.get("content", ""), **change},
            "Edit": {**change, **edit, "replaceAll": native_input.get("replace_all", False)},
            "Glob": {"filenames": [], "durationMs": 1, "numFiles": 0, "truncated": False},
            "WebFetch": {"bytes": 0, "code": 200, "codeText": "OK", "result": "", "durationMs": 1, "url": url},
            "WebSearch": {"query": native_input.get("query", ""), "results": [], "durationSeconds": 1},
            "Grep": {"mode": "files_with_matches", "filenames": [], "numFiles": 0},
        }
        return responses.get(tool, {})


class ClaudeDialect(HookDialect):
    """The parts of Claude Code's dialect that are not data."""

    diagnose_matcher = matchers.diagnose_matcher
    diagnose_condition = matchers.diagnose_condition
    condition_holds = matchers.condition_holds
    input_for_condition = matchers.input_for_condition

    def listed_names(self, event: str, matcher: str) -> list[str] | None:
        # On these two events, a comma, a space or a hyphen makes the matcher a regular expression.
        if event in ("StopFailure", "FileChanged") or not re.fullmatch(r"[A-Za-z0-9_|, -]+", matcher):
            return super().listed_names(event, matcher)
        return [name.strip() for name in re.split("[|,]", matcher) if name.strip()]

    def check_call(self, tool: str, tool_input: Payload | None) -> list[str]:
        error = None if tool_input is None else self.tools.input_error(tool, tool_input)
        return [f"the CLI would reject this tool_input before any hook saw it: {error}"] if error else []

    def complete_payload(self, payload: dict[str, Any], event: Payload, home: str) -> None:
        name = payload["hook_event_name"]
        if self.events[name].about_tool:
            tool_input, spec = payload["tool_input"], self.tools.specs.get(payload["tool_name"])
            if spec and isinstance(path := tool_input.get(spec.path_key), str):
                tool_input[spec.path_key] = absolute_path(path, payload["cwd"], home)
            if payload["tool_name"] == "Edit":
                tool_input.setdefault("replace_all", False)
        elif name == "UserPromptExpansion" and "prompt" in event:
            command, _, arguments = event["prompt"].removeprefix("/").partition(" ")
            payload.update({"command_name": command, "command_args": arguments, **event})
        elif name == "UserPromptExpansion":
            payload["prompt"] = f"/{payload['command_name']} {payload['command_args']}".rstrip()

    def command_line(self, hook: Hook, env: Mapping[str, str], site: HookSite) -> list[str]:
        words = [hook.command, *(hook.args or ())]
        for name in self.launch.plugin_variables:
            if name not in env and any(f"${{{name}}}" in word for word in words):
                fix = "pass a hook from load_plugin, or set env"
                raise HookNotStarted(f"${{{name}}} exists only for a plugin's hooks; {fix}")
        if options_named(hook):
            if hook.args is None:
                raise HookNotStarted("Claude Code rejects ${user_config...} in a hook without `args`")
            raise HookNotStarted("it refers to a plugin option, ${user_config...}, and no option is set")
        if hook.args is not None:
            # No shell is involved, so the CLI itself fills in the folders.
            folders = {name: env[name] for name in (*self.launch.plugin_variables, "CLAUDE_PROJECT_DIR") if name in env}
            return [re.sub(r"\$\{(\w+)\}", lambda found: folders.get(found[1], found[0]), word) for word in words]
        if hook.entry.get("shell") != "powershell":
            return ["/bin/sh", "-c", hook.command]
        if not shutil.which("pwsh", path=env["PATH"]):
            raise HookNotStarted("it asks for PowerShell, and pwsh is not on PATH", "pwsh")
        return ["pwsh", "-NoProfile", "-NonInteractive", "-Command", hook.command]


HOOKS = ClaudeDialect(
    title="Claude Code",
    events=EVENTS,
    tools=ClaudeTools(
        specs=portable.TOOLS, former_names={"Task": "Agent", "KillShell": "TaskStop", "KillBash": "TaskStop"}
    ),
    config_folder=ConfigFolder(".claude", _OWN_FILES),
    launch=LaunchRules(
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
        option_reference="${user_config.",
        passes_project_env=True,
        stdin_ending=b"\n",
        uses_sockets=True,
    ),
    output=ClaudeInterpretation,
    status_lines="dryrig.agents.clis.claude.hooks.status_line:STATUS_LINES",
    header=("session_id", "transcript_path", "cwd", "prompt_id"),
    optional_fields=portable.OPTIONAL_FIELDS | {"agent_id", "agent_type"},
    path_fields=(
        *("file_path", "old_cwd", "new_cwd", "directory", "worktree_path"),
        *("transcript_path", "agent_transcript_path"),
    ),
    transcript_path="projects/{project}/{session}.jsonl",
    subagent_transcript_path="projects/{project}/{session}/subagents/agent-{agent}.jsonl",
    transcript_writer=ClaudeTranscriptWriter,
    reads_conditions=True,
    reads_front_matter=True,
    first_answer_decides=(EventKind.PERMISSION,),
    last_reason_wins=True,
    halt_withholds_text=True,
    async_times_out=False,
    limits_stop_loops=True,
)
