"""Laying out a workspace for Codex, and the command line and environment that start it there."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from dryrig.agents.clis.codex.driver import tap
from dryrig.agents.clis.codex.driver.config import Translated, merged, toml, toml_document, translate
from dryrig.agents.clis.codex.driver.permissions import Permissions
from dryrig.agents.clis.codex.loader import load
from dryrig.agents.plugin import Plugin
from dryrig.agents.session import lay_out_files
from dryrig.agents.spec import AgentSpec
from dryrig.core.errors import InvalidInput, SetupError
from dryrig.files.documents import display_path
from dryrig.sandbox.workspace import Workspace

PROVIDER = "dryrig"
# The one model in Codex's catalogue that calls its tools directly, and not from JavaScript.
SCRIPTED_MODEL = "gpt-5.5"

_APPROVAL_MODE = "default_tools_approval_mode"
_INNER_PACKAGE = "/opt/dryrig/codex"
_HOOK_FILES = (".codex/hooks.json", ".codex/config.toml", ".claude/settings.json", ".claude/settings.local.json")
# With plugins on at its start, Codex fetches a catalogue from GitHub. So they are switched on only after it.
_AT_START = {"features": {"plugins": False}}
_DEFAULTS = {
    "allow_login_shell": False,
    "project_root_markers": [],
    "web_search": "disabled",
    "skills": {"bundled": {"enabled": False}},
    "features": {"shell_snapshot": False},
}


@dataclass(frozen=True)
class Install:
    """One plugin, in a marketplace of its own. `root` is where the user keeps it."""

    name: str
    root: Path
    market: str
    listing: str


@dataclass
class Setup:
    workspace: Workspace
    settings: Translated
    permissions: Permissions
    argv: list[str] = field(default_factory=list)
    env: dict[str, str] = field(default_factory=dict)
    installs: list[Install] = field(default_factory=list)
    # The hooks in `files` that Codex passes over without a word.
    left_out: list[str] = field(default_factory=list)
    not_plugins: list[Path] = field(default_factory=list)
    # What reading the files shows. It only explains: whether they load is for Codex to say.
    loaded: list[Plugin] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    config: dict[str, Any] = field(default_factory=dict)
    callers_bash_env: str | None = None

    def write(self, name: str, text: str) -> None:
        """Only until the thread starts: after that, the run's own code can reach this folder."""
        try:
            (self.workspace.state / name).parent.mkdir(parents=True, exist_ok=True)
            (self.workspace.state / name).write_bytes(text.encode(errors="replace"))
        except OSError as error:
            raise SetupError(f"cannot write the run's settings: {error}") from None

    def configure(self) -> None:
        self.write("config.toml", toml_document(self.config))

    def asking_about_mcp(self, servers: Mapping[str, Mapping[str, Any]]) -> dict[str, Any]:
        """The configuration under which Codex also asks about MCP tools that call themselves harmless."""
        if self.permissions.policy != "untrusted":
            return {}
        asking = {_APPROVAL_MODE: "prompt"}
        of_plugins = {
            f"{install.name}@{install.market}": {"mcp_servers": {server.name: asking for server in plugin.mcp_servers}}
            for install in self.installs
            for plugin in self.loaded
            if plugin.name == install.name
        }
        own = {name: asking for name, server in servers.items() if not server.get(_APPROVAL_MODE)}
        return {"mcp_servers": own, "plugins": of_plugins}


def prepare(program: Path, spec: AgentSpec, workspace: Workspace, url: str) -> Setup:
    settings = translate(workspace.fill(spec.settings), workspace.fill(spec.mcp_servers))
    rules = [*workspace.fill(spec.allowed_tools), *settings.allowed_tools]
    setup = Setup(workspace, settings, Permissions(spec, rules, workspace.inner_project), notes=[*settings.notes])
    lay_out_files(spec, workspace)
    setup.left_out = _hooks_left_out(spec.files, workspace.scratch / "laid-over")
    if spec.plugin and (plugin := _read(Path(spec.plugin), setup, spec)) and plugin.kind == "plugin":
        _offer(plugin.name, plugin.root, workspace.mount_plugin(plugin.root, content=workspace.project), setup)
    for root in map(Path, spec.plugin_dir):
        plugin = _read(root, setup, None)
        if plugin and (plugin.kind != "plugin" or not (plugin.manifest or _has_parts(plugin) or plugin.rejected)):
            setup.not_plugins.append(root)
        _offer(plugin.name if plugin else root.name, root, workspace.mount_plugin(root), setup)

    named = spec.model or (spec.live and spec.live.name)
    ours = {
        "projects": {workspace.inner_project: {"trust_level": "trusted"}},
        "features": {"plugins": bool(setup.installs), **({"hooks": False} if settings.hooks_off else {})},
    }
    setup.config = merged(merged({**_DEFAULTS, "model": SCRIPTED_MODEL}, settings.config), ours)
    setup.write("config.toml", toml_document(_AT_START))
    setup.write(f"{tap.FOLDER}/.keep", "")
    if settings.hooks:
        setup.write("hooks.json", json.dumps({"hooks": settings.hooks}))

    own_env = {**workspace.fill(spec.env), **settings.env}
    setup.callers_bash_env = own_env.pop("BASH_ENV", None)
    pinned = {
        "CODEX_HOME": workspace.inner_state,
        "BASH_ENV": f"{workspace.inner_state}/{tap.SCRIPT}",
        **dict.fromkeys(("NO_PROXY", "no_proxy"), "127.0.0.1,localhost"),
    }
    if overruled := sorted(pinned.keys() & own_env.keys()):
        setup.notes.append(f"dryrig sets {', '.join(overruled)} itself, to keep the run on its model")
    setup.env = {**workspace.environment(), **own_env, **pinned}
    setup.argv = [_admit(program, workspace), "app-server", *workspace.fill(spec.cli_args)]
    for key, value in (_pinned(url, spec.timeout) | ({"model": named} if named else {})).items():
        setup.argv += ["-c", f"{key}={toml(value)}"]
    return setup


def _pinned(url: str, timeout: float) -> dict[str, Any]:
    """Everything that decides where requests go. The command line beats a project's own configuration."""
    patience = {"request_max_retries": 0, "stream_max_retries": 0, "stream_idle_timeout_ms": int(timeout * 1000) + 1000}
    return {
        "model_provider": PROVIDER,
        f"model_providers.{PROVIDER}": {"name": PROVIDER, "base_url": f"{url}/v1", **patience},
        "analytics.enabled": False,
        "check_for_update_on_startup": False,
        **{f"features.{name}": False for name in ("unbounded_connection_retries", "apps", "remote_plugin")},
    }


def _read(root: Path, setup: Setup, laid_over: AgentSpec | None) -> Plugin | None:
    try:
        plugin = load(root)
    except InvalidInput as error:
        setup.notes.append(str(error))
        return None
    if laid_over and laid_over.files:
        replaced = {display_path(root / name) for name in laid_over.files}
        plugin.warnings[:] = [
            one for one in plugin.warnings if one.code != "empty" and not (one.place and one.place.file in replaced)
        ]
    setup.loaded.append(plugin)
    setup.notes += map(str, plugin.faults)
    return plugin


def _hooks_left_out(files: Mapping[str, Any], folder: Path) -> list[str]:
    """The files are read from a copy, since the workspace may hold them only as a layer."""
    if not (given := {name: files[name] for name in _HOOK_FILES if name in files}):
        return []
    try:
        for name, content in given.items():
            text = content if isinstance(content, str | bytes) else json.dumps(content, indent=2, default=dict)
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(text.encode(errors="replace") if isinstance(text, str) else text)
    except OSError as error:
        raise SetupError(f"cannot write the run's settings: {error}") from None
    faults = (fault for fault in load(folder).hooks_left_out if fault.code != "empty")
    return [fault.replace(f"{display_path(folder)}/", "") for fault in faults]


def _has_parts(plugin: Plugin) -> bool:
    return bool(plugin.hooks or plugin.skills or plugin.commands or plugin.mcp_servers)


def _offer(name: str, root: Path, inner: str, setup: Setup) -> None:
    market = f"dryrig-{len(setup.installs)}"
    listing = f"markets/{market}/.claude-plugin/marketplace.json"
    # With a description in its listing, a plugin needs no manifest.
    entry = {"name": name, "source": "./plugin", "description": name}
    setup.write(listing, json.dumps({"name": market, "plugins": [entry]}))
    (setup.workspace.state / "markets" / market / "plugin").symlink_to(inner)
    setup.installs.append(Install(name, root, market, f"{setup.workspace.inner_state}/{listing}"))


def _admit(program: Path, workspace: Workspace) -> str:
    """The path by which the command starts Codex, which needs the helpers that lie beside it."""
    if not workspace.confined:
        return str(program)
    if scope := next((folder for folder in program.parents if folder.name == "@openai"), None):
        workspace.allow_reading(scope)
        return str(program)
    package = program.parent.parent
    if (package / "codex-package.json").is_file():
        workspace.allow_reading(package, _INNER_PACKAGE)
        return f"{_INNER_PACKAGE}/{program.relative_to(package)}"
    workspace.allow_reading(program, _INNER_PACKAGE)
    return _INNER_PACKAGE
