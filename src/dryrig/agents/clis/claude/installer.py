"""`INSTALLER`: how Claude Code installs a plugin from a git marketplace."""

from __future__ import annotations

import contextlib
import datetime
import hashlib
import json
import os
import re
import shutil
from pathlib import Path
from typing import Any

from dryrig.agents.install.installer import Installer, PublishedPlugin
from dryrig.agents.loader.common_format import COMPONENT_KEYS
from dryrig.agents.loader.fields import as_list
from dryrig.agents.plugin import Hook
from dryrig.core.errors import InvalidInput
from dryrig.sandbox.trees import read_regular_file
from dryrig.sandbox.workspace import Workspace

INSTALLED_PLUGINS = "plugins/installed_plugins.json"
MAX_RECORD_BYTES = 8 * 2**20

_RESERVED_NAME = re.compile(r"(?i)^(anthropic|claude(-code)?)[._-]*(marketplace|plugins|official)")


class ClaudeInstaller(Installer):
    fetches_submodules = True
    keeps_links = True
    lockfiles = ("package-lock.json", "npm-shrinkwrap.json", "bun.lock")

    def cache_path(self, plugin: PublishedPlugin) -> str:
        version = re.sub(r"[^A-Za-z0-9._-]|^\.+$", "-", _version(plugin))
        return f"plugins/cache/{_folder_name(plugin.marketplace)}/{_folder_name(plugin.name)}/{version}"

    def data_path(self, plugin: PublishedPlugin) -> str:
        return f"plugins/data/{_folder_name(plugin.id)}"

    def declared_by_entry(self, plugin: PublishedPlugin) -> dict[str, Any]:
        if _RESERVED_NAME.search(plugin.marketplace) and not _is_official(plugin):
            raise InvalidInput(f"the name {plugin.marketplace} is reserved for Anthropic's marketplaces", plugin.place)
        declared = {key: plugin.entry[key] for key in COMPONENT_KEYS if plugin.entry.get(key)}
        if plugin.manifest and declared and plugin.entry.get("strict") is False:
            cause = f"its entry has `strict: false` and declares {', '.join(declared)}, so it must have no manifest"
            raise InvalidInput(cause, plugin.place)
        # An entry's hooks load only if they are written inline.
        if not isinstance(declared.get("hooks", {}), dict):
            del declared["hooks"]
        return declared if plugin.manifest else {"name": plugin.name, **declared}

    def is_replaced(self, hook: Hook, plugin: PublishedPlugin) -> bool:
        table = plugin.entry.get("hooks")
        if hook.owner or not isinstance(table, dict) or hook.event not in table:
            return False
        groups = (group for group in as_list(table[hook.event]) if isinstance(group, dict))
        return not any(hook.entry in as_list(group.get("hooks")) for group in groups)

    def copy_link(self, link: Path, target: Path, plugin: PublishedPlugin) -> None:
        real = Path(os.path.realpath(link))
        if not real.exists():
            target.symlink_to(os.readlink(link))
        elif real.is_relative_to(plugin.folder):
            target.symlink_to(os.path.relpath(real, link.parent))
        elif real.is_relative_to(plugin.top) and real.is_file():
            shutil.copy(real, target)
        elif real.is_relative_to(plugin.top) and not link.is_relative_to(real):
            self.copy_folder(real, target, plugin)

    def register(self, plugin: PublishedPlugin, workspace: Workspace) -> None:
        clone = f"plugins/marketplaces/{plugin.marketplace}"
        if not (workspace.state / clone).exists():
            shutil.copytree(plugin.top, workspace.state / clone, symlinks=True, copy_function=os.link)
        (workspace.state / self.data_path(plugin)).mkdir(parents=True, exist_ok=True)
        now = datetime.datetime.now(datetime.UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
        source = {"source": {"source": "git", "url": marketplace_url(plugin)}}
        record = {
            "scope": "user",
            "installPath": f"{workspace.inner_state}/{self.cache_path(plugin)}",
            "version": _version(plugin),
            "installedAt": now,
            "lastUpdated": now,
            "gitCommitSha": _commit(plugin),
            "entryDeclarations": {"strict": plugin.entry.get("strict", True), "relativeSource": plugin.entry["source"]},
        }
        location = {"installLocation": f"{workspace.inner_state}/{clone}", "lastUpdated": now}
        enabled = {"enabledPlugins": {plugin.id: True}, "extraKnownMarketplaces": {plugin.marketplace: source}}
        _add_to(INSTALLED_PLUGINS, {"version": 2, "plugins": {plugin.id: [record]}}, workspace)
        _add_to("plugins/known_marketplaces.json", {plugin.marketplace: source | location}, workspace)
        _add_to("settings.json", enabled, workspace)


def marketplace_url(plugin: PublishedPlugin) -> str:
    """Return the address that the marketplace is added from. git is told to read the local copy in its place."""
    # Claude Code takes the names of Anthropic's own marketplaces only from that organisation.
    return (
        f"https://{'github.com/anthropics' if _is_official(plugin) else 'marketplace.invalid'}/{plugin.marketplace}.git"
    )


def _is_official(plugin: PublishedPlugin) -> bool:
    return bool(plugin.catalogue["owner"].get("name") == "Anthropic")


def _folder_name(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]", "-", name)


def _version(plugin: PublishedPlugin) -> str:
    return str(plugin.manifest.get("version") or plugin.entry.get("version") or _commit(plugin)[:12])


def _commit(plugin: PublishedPlugin) -> str:
    """Return a hash for the commit that would hold the author's edits, which does not exist yet."""
    return hashlib.sha1(plugin.marketplace.encode(), usedforsecurity=False).hexdigest()


def _add_to(path: str, additions: dict[str, Any], workspace: Workspace) -> None:
    """Add to a JSON file in the CLI's folder, which the test's `home` may have written."""
    workspace.take_state(path)
    document = {}
    with contextlib.suppress(ValueError, TypeError):
        document = dict(json.loads(read_regular_file(workspace.state / path, MAX_RECORD_BYTES) or "{}"))
    for key, value in additions.items():
        old = document.get(key)
        document[key] = old | value if isinstance(old, dict) and isinstance(value, dict) else value
    workspace.write_state(path, json.dumps(document, indent=2).encode())


INSTALLER = ClaudeInstaller()
