"""`CodexSetup`: the configuration, command line and environment that start Codex in a workspace."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from dryrig.agents.clis.codex.driver import hook_recorder
from dryrig.agents.clis.codex.driver.fakes import configure_fakes
from dryrig.agents.clis.codex.driver.permissions import Permissions
from dryrig.agents.clis.codex.driver.settings import CodexSettings, merge_tables, to_toml
from dryrig.agents.clis.codex.driver.user_config import hooks_file, user_config
from dryrig.agents.driver import Launch, RunContext
from dryrig.agents.loader.assembly import load
from dryrig.agents.plugin import LoadWarning
from dryrig.core.errors import Place, SetupError
from dryrig.files.documents import display_path
from dryrig.rules.plugins import EMPTY

PROVIDER = "dryrig"

_APPROVAL_MODE = "default_tools_approval_mode"
_HOOK_FILES = (".codex/hooks.json", ".codex/config.toml", ".claude/settings.json", ".claude/settings.local.json")
# If plugins are enabled as it starts, Codex fetches a catalogue from GitHub. So they are enabled only afterwards.
_CONFIG_AT_START = {"features": {"plugins": False}}
_DEFAULT_CONFIG = {
    # The only model in Codex's catalogue that calls its tools directly, and not from JavaScript.
    "model": "gpt-5.5",
    "allow_login_shell": False,
    "project_root_markers": [],
    "web_search": "disabled",
    "skills": {"bundled": {"enabled": False}},
    "features": {"shell_snapshot": False},
}


class PluginInstall(NamedTuple):
    """A plugin in a marketplace. `root` is the user's folder, and `listing` the marketplace's file."""

    name: str
    root: Path
    marketplace: str
    listing: str


class CodexSetup:
    """Writes what Codex reads as it starts, and lists the plugins that it must install."""

    def __init__(self, run: RunContext) -> None:
        self._run = run
        spec, workspace = run.spec, run.workspace
        self.settings = CodexSettings(run)
        rules = [*workspace.fill(spec.allowed_tools), *self.settings.allowed_tools, *spec.fake_tool_rules]
        self.permissions = Permissions(spec, rules, workspace.inner_project, run.profile.limits)
        self._fake_servers: dict[str, Any] = {}
        self.installs: list[PluginInstall] = []
        # The folders in `plugin_dir` that hold no plugin.
        self.not_plugins: list[Path] = []
        # The hook recorder takes its place, and then reads it.
        self.user_bash_env: str | None = None

    def prepare(self, model_url: str) -> Launch:
        run, spec, workspace = self._run, self._run.spec, self._run.workspace
        self.settings.not_loaded += self._find_hooks_left_out()
        for name in ("hooks.json", "config.toml"):
            run.path_names.setdefault(f"{workspace.inner_state}/{name}", "the inline settings")
        self._base_config = merge_tables(_DEFAULT_CONFIG, user_config(workspace))
        self._add_plugins()
        self.write_starting_state()
        if self.settings.hooks:
            self.write("hooks.json", json.dumps(hooks_file(workspace, self.settings.hooks)))

        env = {**workspace.fill(spec.env), **self.settings.env}
        self.user_bash_env = env.pop("BASH_ENV", workspace.env.get("BASH_ENV"))
        pinned = {
            "CODEX_HOME": workspace.inner_state,
            "BASH_ENV": f"{workspace.logs[1]}/{hook_recorder.SCRIPT}",
            **dict.fromkeys(("NO_PROXY", "no_proxy"), "127.0.0.1,localhost"),
        }
        run.note_overridden(pinned, env)
        # Codex's own package also holds its helper programs.
        package = run.program.parent.parent
        program = run.expose_program(package if (package / "codex-package.json").is_file() else None)
        argv = [program, "app-server", *workspace.fill(spec.cli_args)]
        if run.fakes:
            self._fake_servers = configure_fakes(run, run.fakes, self.settings.config, pinned["BASH_ENV"])
        for override in self._pinned_config(model_url):
            argv += ["-c", override]
        return Launch(argv, env | pinned)

    def write(self, name: str, text: str) -> None:
        """Write a file in Codex's home. Call it only before the thread starts: the run's code can reach that folder."""
        self._run.workspace.write_state(name, text.encode(errors="replace"))

    def write_starting_state(self) -> None:
        """Write what each process of Codex starts with: no plugins yet, and no recordings of hooks."""
        self.write("config.toml", to_toml(_CONFIG_AT_START))
        # This replaces any link on the way to the folder, so nothing outside it is removed.
        self._run.workspace.write_log(f"{hook_recorder.FOLDER}/.keep", b"")
        for recording in (self._run.workspace.logs[0] / hook_recorder.FOLDER).glob("*.in"):
            with contextlib.suppress(OSError):
                recording.unlink()

    def write_full_config(self) -> None:
        """Replace the configuration that Codex started with by the run's own."""
        features = {"plugins": bool(self.installs)}
        if self.settings.hooks_disabled:
            features["hooks"] = False
        config = merge_tables(self._base_config, self.settings.config)
        required = {"projects": {self._run.workspace.inner_project: {"trust_level": "trusted"}}, "features": features}
        if self._fake_servers:
            # Otherwise Codex contacts a remote server as it installs the plugin, although a fake replaces it.
            disabled = {"mcp_servers": {name: {"enabled": False} for name in self._fake_servers}}
            required["plugins"] = {f"{install.name}@{install.marketplace}": disabled for install in self.installs}
        self.write("config.toml", to_toml(merge_tables(config, required)))

    def mcp_approval_config(self, servers: Mapping[str, Mapping[str, Any]]) -> dict[str, Any]:
        """Return the configuration that starts fake servers, and makes Codex ask about tools said to be harmless."""
        if self.permissions.policy != "untrusted":
            return {"mcp_servers": self._fake_servers} if self._fake_servers else {}
        ask = {_APPROVAL_MODE: "prompt"}
        servers_of = {plugin.name: {server.name: ask for server in plugin.mcp_servers} for plugin in self._run.plugins}
        plugins = {
            f"{install.name}@{install.marketplace}": {"mcp_servers": servers_of[install.name]}
            for install in self.installs
            if install.name in servers_of
        }
        unset = {name: ask for name, server in servers.items() if not server.get(_APPROVAL_MODE)}
        return {"mcp_servers": merge_tables(unset, self._fake_servers), "plugins": plugins}

    def _pinned_config(self, model_url: str) -> list[str]:
        """Return the `-c` overrides that decide where requests go. They take precedence over a project's settings."""
        spec = self._run.spec
        provider = {
            "name": PROVIDER,
            "base_url": f"{model_url}/v1",
            "request_max_retries": 0,
            "stream_max_retries": 0,
            "stream_idle_timeout_ms": int(spec.timeout * 1000) + 1000,
        }
        inline_provider = ", ".join(to_toml(provider).splitlines())
        overrides = [f'model_provider="{PROVIDER}"', f"model_providers.{PROVIDER}={{{inline_provider}}}"]
        overrides += ["analytics.enabled=false", "check_for_update_on_startup=false"]
        overrides += [f"features.{name}=false" for name in ("unbounded_connection_retries", "apps", "remote_plugin")]
        if spec.model_name:
            overrides.append(to_toml({"model": spec.model_name}).strip())
        return overrides

    def _add_plugins(self) -> None:
        run, workspace = self._run, self._run.workspace
        if run.spec.world.install:
            self._add_published()
            return
        if run.spec.plugin:
            plugin = run.read_plugin(Path(run.spec.plugin), in_workspace=True)
            if plugin and plugin.kind == "plugin":
                self._add_marketplace(plugin.name, plugin.root, content=workspace.project)
        for root in map(Path, run.spec.plugin_dir):
            plugin = run.read_plugin(root)
            if plugin:
                has_parts = plugin.hooks or plugin.skills or plugin.commands or plugin.mcp_servers
                if plugin.kind != "plugin" or not (plugin.manifest or has_parts or plugin.rejected):
                    self.not_plugins.append(root)
            self._add_marketplace(plugin.name if plugin else root.name, root)

    def _add_published(self) -> None:
        from dryrig.agents.install.marketplaces import load_installed, publish_run

        run = self._run
        for plugin in publish_run(run):
            run.plugins.append(loaded := load_installed(plugin, plugin.folder, run.profile))
            run.notes += map(str, loaded.faults)
            cached = f"{run.workspace.inner_state}/{run.profile.load_installer().cache_path(plugin)}"
            run.path_names |= {cached: display_path(plugin.root), plugin.inner_top: display_path(plugin.base)}
            listing = f"{plugin.inner_top}/{plugin.file}"
            self.installs.append(PluginInstall(plugin.name, plugin.root, plugin.marketplace, listing))

    def _add_marketplace(self, name: str, root: Path, content: Path | None = None) -> None:
        workspace = self._run.workspace
        marketplace = f"dryrig-{len(self.installs)}"
        listing = f"markets/{marketplace}/.claude-plugin/marketplace.json"
        # With a description in its listing, a plugin needs no manifest.
        entry = {"name": name, "source": "./plugin", "description": name}
        self.write(listing, json.dumps({"name": marketplace, "plugins": [entry]}))
        (workspace.state / "markets" / marketplace / "plugin").symlink_to(workspace.mount_plugin(root, content=content))
        self.installs.append(PluginInstall(name, root, marketplace, f"{workspace.inner_state}/{listing}"))

    def _find_hooks_left_out(self) -> Iterator[str]:
        """Yield the hooks in `files` that Codex silently ignores. A copy is read, as the project may be an overlay."""
        files, folder = self._run.spec.files, self._run.workspace.scratch / "laid-over"
        names = {display_path(folder / name): name for name in _HOOK_FILES if name in files}
        if not names:
            return
        try:
            for name in names.values():
                content = files[name]
                text = content if isinstance(content, str | bytes) else json.dumps(content, indent=2, default=dict)
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                (folder / name).write_bytes(text.encode(errors="replace") if isinstance(text, str) else text)
        except OSError as error:
            raise SetupError(f"cannot write the run's settings: {error}") from None
        for fault in load(folder, self._run.profile).hooks_left_out:
            if fault.code != EMPTY.code:
                place = fault.place and Place(names.get(fault.place.file, fault.place.file), fault.place.line)
                yield str(LoadWarning(fault.code, fault.severity, fault.message, place))
