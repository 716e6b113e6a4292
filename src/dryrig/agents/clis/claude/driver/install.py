"""`install: true`: Claude Code's own `plugin install`, from a git marketplace inside the workspace."""

from __future__ import annotations

import json
import os
import shlex
from pathlib import Path
from typing import Any

from dryrig.agents.clis.claude.installer import INSTALLED_PLUGINS, MAX_RECORD_BYTES, marketplace_url
from dryrig.agents.driver import RunContext
from dryrig.agents.install.installer import PublishedPlugin
from dryrig.agents.install.listing import rejection
from dryrig.agents.install.marketplaces import load_installed, publish_run
from dryrig.core.text import shorten
from dryrig.files.documents import display_path
from dryrig.sandbox.process import run_process
from dryrig.sandbox.trees import read_regular_file, write_below

# The files are already as users get them, so no attribute may change them again.
_COMMIT = (
    "git init -q --template= -b main && mkdir .git/info && echo '* -text -ident -working-tree-encoding' "
    "> .git/info/attributes && git add -A -f && git commit -q -m Install"
)
# The CLI runs these for a plugin with a lockfile, and they would go to a registry.
_PACKAGE_MANAGERS = ("npm", "bun", "pnpm", "yarn")
_OFFLINE = {
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    "GIT_ALLOW_PROTOCOL": "file",
    "GIT_CONFIG_NOSYSTEM": "1",
    **dict.fromkeys(("GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"), "2000-01-01T00:00:00Z"),
}


def install_plugins(run: RunContext, settings: dict[str, Any]) -> dict[str, Path]:
    """Install the run's plugins. Returns each one's folder, by its path in the cache. Raises PluginRejected."""
    spec, workspace = run.spec, run.workspace
    plugins = publish_run(run)
    program, env = run.expose_program(), _environment(run, plugins)
    installed, added = {}, set()
    for plugin in plugins:
        root = plugin.root
        # The project's settings are not the user's, so the CLI starts outside it.
        steps = [shlex.join(["cd", plugin.inner_top])]
        if plugin.marketplace not in added:
            added.add(plugin.marketplace)
            steps += [_COMMIT, "cd ..", shlex.join([program, "plugin", "marketplace", "add", marketplace_url(plugin)])]
        steps += ["cd /", shlex.join([program, "plugin", "install", "--", plugin.id])]
        result = run_process(workspace, ["/bin/sh", "-c", " && ".join(steps)], env=env, timeout=spec.timeout)
        clone = f"{workspace.inner_state}/plugins/marketplaces/{plugin.marketplace}"
        run.path_names[clone] = display_path(plugin.base)
        path = _install_path(run, plugin) if result.exit_code == 0 else None
        if path is None:
            reason = "it took too long" if result.stopped else (result.stderr or result.stdout).rpartition("✘")[2]
            error = rejection(root, shorten(run.with_user_paths(reason.strip()), 800), run.profile)
            error.args = ("\n".join([str(error), *(f"note: {note}" for note in workspace.notes)]),)
            raise error
        installed[path] = root
        loaded = load_installed(plugin, workspace.state / os.path.relpath(path, workspace.inner_state), run.profile)
        run.plugins.append(loaded)
        run.notes += map(str, loaded.faults)
        # The workspace has the plugin's .mcp.json too, where it would be read as the project's.
        if root == spec.plugin and isinstance(disabled := settings.setdefault("disabledMcpjsonServers", []), list):
            disabled += [server.name for server in loaded.mcp_servers if server.scope == "plugin"]
    # Whatever else writes the user's settings must keep what the CLI has added to them.
    workspace.take_state("settings.json")
    user_settings = read_regular_file(workspace.state / "settings.json", MAX_RECORD_BYTES) or "{}"
    workspace.home.give("~/.claude/settings.json", user_settings.encode())
    return installed


def _environment(run: RunContext, plugins: list[PublishedPlugin]) -> dict[str, str]:
    workspace = run.workspace
    env = workspace.environment() | _OFFLINE | {"CLAUDE_CONFIG_DIR": workspace.inner_state}
    # The test may have a fake git, and a configuration of git in its home.
    path = env["PATH"].split(os.pathsep)[len(workspace.path_prefix) :]
    folder, inner_folder = workspace.add_folder("offline", writable=False)
    for name in _PACKAGE_MANAGERS:
        write_below(str(folder), name, b"#!/bin/sh\n", 0o755)
    env["PATH"] = os.pathsep.join([inner_folder, *path])
    config = {f"url.file://{plugin.inner_top}.insteadOf": marketplace_url(plugin) for plugin in plugins}
    config |= {"user.name": "dryrig", "user.email": "dryrig@example.invalid", "maintenance.auto": "false"}
    env |= {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_COUNT": str(len(config))}
    for number, (key, value) in enumerate(config.items()):
        env |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
    return env


def _install_path(run: RunContext, plugin: PublishedPlugin) -> str | None:
    records = json.loads(read_regular_file(run.workspace.state / INSTALLED_PLUGINS, MAX_RECORD_BYTES) or "{}")
    return next((str(record["installPath"]) for record in records.get("plugins", {}).get(plugin.id, ())), None)
