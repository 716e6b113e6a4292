"""The settings, command line and environment that start Claude Code in a workspace."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from dryrig.agents.clis.claude.driver.fakes import with_fakes
from dryrig.agents.clis.claude.driver.hook_recorder import HookRecorder
from dryrig.agents.clis.claude.driver.user_config import user_config
from dryrig.agents.driver import Launch, RunContext
from dryrig.agents.spec import AgentSpec
from dryrig.files.documents import display_path
from dryrig.llm.script import ModelTurn
from dryrig.llm.wires.messages import MESSAGES

DEBUG_LOG = "dryrig-debug.log"

_INLINE_SETTINGS = "inline-settings.json"
_INLINE_MCP = "inline-mcp.json"
_OTHER_PROVIDERS = ("BEDROCK", "VERTEX", "FOUNDRY", "ANTHROPIC_AWS", "ANTHROPIC_GOOGLE_CLOUD", "MANTLE", "GATEWAY")
_INSTRUCTION_FILES = (
    *("CLAUDE.md", "CLAUDE.local.md", "AGENTS.md"),
    *(".claude/CLAUDE.md", ".claude/AGENTS.md", ".claude/rules/**"),
)


def prepare(run: RunContext, model_url: str, recorder: HookRecorder) -> tuple[Launch, list[str]]:
    """Write the CLI's configuration. Returns the launch, and the path in the run of each plugin that must load."""
    spec, workspace = run.spec, run.workspace
    settings = workspace.fill(spec.settings)
    installed = _install_plugins(run, settings)
    recorder.install(settings)
    if run.fakes:
        spec = run.spec = with_fakes(run, run.fakes, settings)
    run.path_names[f"{workspace.inner_state}/{_INLINE_SETTINGS}"] = "the inline settings"
    run.path_names |= {inner_path: display_path(root) for inner_path, root in installed.items()}
    pinned = _pinned_environment(spec, model_url)
    if isinstance(settings_env := settings.get("env", {}), dict):
        run.note_overridden(pinned, [*settings_env, *spec.env])
        # A project's settings override the process environment, and only inline settings override a project's.
        settings["env"] = settings_env | pinned
    # The CLI would find the instruction files in the folders above an unsandboxed workspace.
    if isinstance(excludes := settings.setdefault("claudeMdExcludes", []), list) and not workspace.sandboxed:
        excludes += [str(folder / name) for folder in workspace.scratch.parents for name in _INSTRUCTION_FILES]

    documents = {_INLINE_SETTINGS: settings, ".claude.json": user_config(workspace)}
    if spec.mcp_servers:
        documents[_INLINE_MCP] = {"mcpServers": workspace.fill(spec.mcp_servers)}
    for name, document in documents.items():
        workspace.write_state(name, json.dumps(document).encode())
    workspace.watch_config()

    env = {**_default_environment(spec), **workspace.fill(spec.env), **pinned}
    env["CLAUDE_CONFIG_DIR"] = workspace.inner_state
    return Launch(_command_line(run, installed), env), list(installed)


def _command_line(run: RunContext, installed: dict[str, Path]) -> list[str]:
    spec, workspace, state = run.spec, run.workspace, run.workspace.inner_state
    argv = [run.expose_program(), "-p", "--verbose"]
    argv += ["--include-hook-events", "--forward-subagent-text"]
    argv += ["--input-format=stream-json", "--output-format=stream-json"]
    argv += [f"--permission-mode={spec.permission_mode}", f"--debug-file={workspace.logs[1]}/{DEBUG_LOG}"]
    argv += ["--settings", f"{state}/{_INLINE_SETTINGS}"]
    if not spec.world.install:
        argv += [word for inner_path in installed for word in ("--plugin-dir", inner_path)]
    argv += [f"--allowedTools={tool}" for tool in workspace.fill(spec.allowed_tools)]
    if spec.mcp_servers:
        argv.append(f"--mcp-config={state}/{_INLINE_MCP}")
    if spec.model_name:
        argv.append(f"--model={spec.model_name}")
    if spec.on_permission:
        argv.append("--permission-prompt-tool=stdio")
    return [*argv, *workspace.fill(spec.cli_args)]


def _install_plugins(run: RunContext, settings: dict[str, Any]) -> dict[str, Path]:
    workspace = run.workspace
    if run.spec.world.install:
        from dryrig.agents.clis.claude.driver.install import install_plugins

        return install_plugins(run, settings)
    installed = {}
    if run.spec.plugin:
        root = Path(run.spec.plugin)
        plugin = run.read_plugin(root, in_workspace=True)
        if run.profile.load_layout().kind_of(root) == "plugin":
            # It is installed from a second copy, since the CLI rejects edits inside a plugin's own folder.
            installed[workspace.mount_plugin(root, content=workspace.project)] = root
            # Its .mcp.json would be read again as the project's, where the plugin's root is unknown.
            if plugin and isinstance(disabled := settings.setdefault("disabledMcpjsonServers", []), list):
                disabled += [server.name for server in plugin.mcp_servers if server.scope == "plugin"]
    for root in map(Path, run.spec.plugin_dir):
        installed[workspace.mount_plugin(root)] = root
        run.read_plugin(root)
    return installed


def _pinned_environment(spec: AgentSpec, model_url: str) -> dict[str, str]:
    """Return the variables that decide where requests go and how they are labelled. The user cannot override them."""
    env = {
        "ANTHROPIC_BASE_URL": model_url,
        "ANTHROPIC_API_KEY": "dryrig-dummy-key",
        "ANTHROPIC_UNIX_SOCKET": "",
        **{f"CLAUDE_CODE_USE_{provider}": "" for provider in _OTHER_PROVIDERS},
        "NO_PROXY": "127.0.0.1,localhost",
        "no_proxy": "127.0.0.1,localhost",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "CLAUDE_CODE_GATEWAY_HINT_HEADERS": "1",
        "CLAUDE_CODE_DEBUG_LOG_LEVEL": "verbose",
    }
    if spec.live and MESSAGES.uses_subscription(spec.live):
        # The relay swaps in the real token, which is accepted only in requests that were built for one.
        env |= {"ANTHROPIC_API_KEY": "", "CLAUDE_CODE_OAUTH_TOKEN": "dryrig-dummy-token"}
    return env


def _default_environment(spec: AgentSpec) -> dict[str, str]:
    env = {"CLAUDE_CODE_MAX_RETRIES": "0", "CLAUDE_CODE_DISABLE_NONSTREAMING_FALLBACK": "1"}
    if spec.live:
        # The relay passes an answer on only once it is complete.
        env["API_TIMEOUT_MS"] = env["CLAUDE_STREAM_IDLE_TIMEOUT_MS"] = str(int(spec.timeout * 1000))
    calls = [call for step in spec.steps if isinstance(step, ModelTurn) for call in step.calls]
    # By default a subagent runs in the background, where it races the script.
    if not any(call.input.get("run_in_background") for call in calls):
        env["CLAUDE_CODE_DISABLE_BACKGROUND_TASKS"] = "1"
    return env
