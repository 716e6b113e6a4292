"""Laying out a workspace for Claude Code, and the command line and environment that start it there."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from dryrig.agents.clis.claude.loader import layout_kind, load
from dryrig.agents.plugin import Plugin
from dryrig.agents.session import lay_out_files
from dryrig.agents.spec import AgentSpec
from dryrig.core.errors import InvalidInput, SetupError
from dryrig.files.documents import display_path
from dryrig.llm.script import Turn
from dryrig.sandbox.workspace import Workspace

DEBUG_LOG = "dryrig-debug.log"
INLINE_SETTINGS = "inline-settings.json"

_INNER_PROGRAM = "/opt/dryrig/claude"
_OTHER_PROVIDERS = ("BEDROCK", "VERTEX", "FOUNDRY", "ANTHROPIC_AWS", "ANTHROPIC_GOOGLE_CLOUD", "MANTLE", "GATEWAY")


@dataclass
class Setup:
    argv: list[str] = field(default_factory=list)
    env: dict[str, str] = field(default_factory=dict)
    # The inner path of each plugin that must load, and where the user keeps it.
    installed: dict[str, Path] = field(default_factory=dict)
    loaded: list[Plugin] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def prepare(program: Path, spec: AgentSpec, workspace: Workspace, url: str) -> Setup:
    setup = Setup()
    settings = workspace.fill(spec.settings)
    lay_out_files(spec, workspace)
    if spec.plugin:
        _install_from_workspace(Path(spec.plugin), spec.files, workspace, setup, settings)
    for root in map(Path, spec.plugin_dir):
        setup.installed[workspace.mount_plugin(root)] = root
        _read(root, setup)

    pinned = _pinned_environment(url) | _subscription(spec)
    own_env = settings.get("env", {})
    if isinstance(own_env, dict):
        if overruled := sorted(pinned.keys() & {*own_env, *spec.env}):
            setup.notes.append(f"dryrig sets {', '.join(overruled)} itself, to keep the run on its model")
        # A project's settings beat the process environment, and only these inline settings beat a project's.
        settings["env"] = {**own_env, **pinned}
    if isinstance(excludes := settings.setdefault("claudeMdExcludes", []), list):
        excludes += _instructions_above(workspace)
    trust = {"projects": {workspace.inner_project: {"hasTrustDialogAccepted": True}}}
    state = {INLINE_SETTINGS: settings, ".claude.json": trust}

    setup.env = {**workspace.environment(), **_default_environment(spec), **workspace.fill(spec.env), **pinned}
    setup.env["CLAUDE_CONFIG_DIR"] = workspace.inner_state
    setup.argv = [_admit(program, workspace), "-p", "--verbose", "--include-hook-events", "--forward-subagent-text"]
    setup.argv += ["--input-format=stream-json", "--output-format=stream-json"]
    setup.argv += [f"--permission-mode={spec.permission_mode}", f"--debug-file={workspace.inner_state}/{DEBUG_LOG}"]
    setup.argv += ["--settings", f"{workspace.inner_state}/{INLINE_SETTINGS}"]
    for inner in setup.installed:
        setup.argv += ["--plugin-dir", inner]
    for tool in workspace.fill(spec.allowed_tools):
        setup.argv += [f"--allowedTools={tool}"]
    if spec.mcp_servers:
        state["inline-mcp.json"] = {"mcpServers": workspace.fill(spec.mcp_servers)}
        setup.argv += [f"--mcp-config={workspace.inner_state}/inline-mcp.json"]
    if model := spec.model or (spec.live and spec.live.name):
        setup.argv += [f"--model={model}"]
    if spec.on_permission:
        setup.argv += ["--permission-prompt-tool=stdio"]
    setup.argv += workspace.fill(spec.cli_args)
    try:
        for name, content in state.items():
            (workspace.state / name).write_text(json.dumps(content))
    except OSError as error:
        raise SetupError(f"cannot write the run's settings: {error}") from None
    return setup


def _pinned_environment(url: str) -> dict[str, str]:
    """Everything that decides where requests go, or how we tell them apart."""
    return {
        "ANTHROPIC_BASE_URL": url,
        "ANTHROPIC_API_KEY": "dryrig-dummy-key",
        "ANTHROPIC_UNIX_SOCKET": "",
        **{f"CLAUDE_CODE_USE_{provider}": "" for provider in _OTHER_PROVIDERS},
        "NO_PROXY": "127.0.0.1,localhost",
        "no_proxy": "127.0.0.1,localhost",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "CLAUDE_CODE_GATEWAY_HINT_HEADERS": "1",
        "CLAUDE_CODE_DEBUG_LOG_LEVEL": "verbose",
    }


def _subscription(spec: AgentSpec) -> dict[str, str]:
    """The relay swaps the dummy for the real token, which is accepted only in requests that were made for one."""
    if not spec.live:
        return {}
    from dryrig.llm.wires.messages_relay import subscription_token

    dummy = {"ANTHROPIC_API_KEY": "", "CLAUDE_CODE_OAUTH_TOKEN": "dryrig-dummy-token"}
    return dummy if subscription_token(spec.live) else {}


def _default_environment(spec: AgentSpec) -> dict[str, str]:
    env = {"CLAUDE_CODE_MAX_RETRIES": "0", "CLAUDE_CODE_DISABLE_NONSTREAMING_FALLBACK": "1"}
    if spec.live:
        # The relay hands an answer over only once it is whole.
        env["API_TIMEOUT_MS"] = env["CLAUDE_STREAM_IDLE_TIMEOUT_MS"] = str(int(spec.timeout * 1000))
    calls = [call for step in spec.steps if isinstance(step, Turn) for call in step.calls]
    # A subagent runs in the background by default, where it races the script.
    if not any(call.input.get("run_in_background") for call in calls):
        env["CLAUDE_CODE_DISABLE_BACKGROUND_TASKS"] = "1"
    return env


def _install_from_workspace(
    root: Path, laid_over: Collection[str], workspace: Workspace, setup: Setup, settings: dict[str, Any]
) -> None:
    plugin = _read(root, setup, laid_over)
    if layout_kind(root) != "plugin":
        return
    # Installed from a second copy, since the CLI refuses edits inside a plugin's own folder.
    setup.installed[workspace.mount_plugin(root, content=workspace.project)] = root
    # Its .mcp.json would be read again as the project's, where the plugin's root is unknown.
    if plugin and isinstance(disabled := settings.setdefault("disabledMcpjsonServers", []), list):
        disabled += [server.name for server in plugin.mcp_servers if server.scope == "plugin"]


def _read(root: Path, setup: Setup, laid_over: Collection[str] = ()) -> Plugin | None:
    """What reading the files shows. It only explains: whether they load is for the CLI to say."""
    try:
        plugin = load(root)
    except InvalidInput as error:
        setup.notes.append(str(error))
        return None
    if laid_over:
        replaced = {display_path(root / name) for name in laid_over}
        standing = [
            one for one in plugin.warnings if one.code != "empty" and not (one.place and one.place.file in replaced)
        ]
        plugin = dataclasses.replace(plugin, warnings=standing)
    setup.loaded.append(plugin)
    setup.notes += map(str, plugin.faults)
    return plugin


def _instructions_above(workspace: Workspace) -> list[str]:
    if workspace.confined:
        return []
    names = ("CLAUDE.md", "CLAUDE.local.md", "AGENTS.md", ".claude/CLAUDE.md", ".claude/AGENTS.md", ".claude/rules/**")
    return [str(folder / name) for folder in workspace.scratch.parents for name in names]


def _admit(program: Path, workspace: Workspace) -> str:
    """The path by which the command starts the CLI."""
    if not workspace.confined:
        return str(program)
    # An npm install is a script that needs the rest of its package; the native build is one file.
    package = next((folder for folder in program.parents if folder.parent.name == "@anthropic-ai"), None)
    if package:
        workspace.allow_reading(package)
        return str(program)
    workspace.allow_reading(program, _INNER_PROGRAM)
    return _INNER_PROGRAM
