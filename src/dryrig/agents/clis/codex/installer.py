"""`INSTALLER`: how Codex installs a plugin from a marketplace."""

from __future__ import annotations

import re
from typing import Any

from dryrig.agents.install.installer import Installer, PublishedPlugin
from dryrig.agents.loader.common_format import COMPONENT_KEYS
from dryrig.core.errors import InvalidInput
from dryrig.sandbox.workspace import Workspace


class CodexInstaller(Installer):
    def cache_path(self, plugin: PublishedPlugin) -> str:
        version = (plugin.manifest or plugin.entry).get("version") or "local"
        parts = (plugin.marketplace, plugin.name, str(version).strip())
        return "plugins/cache/" + "/".join(re.sub(r"[^\w.+-]|^\.+$", "-", part) for part in parts)

    def data_path(self, plugin: PublishedPlugin) -> str:
        return "plugins/data/" + re.sub(r"[^\w.-]", "-", f"{plugin.name}-{plugin.marketplace}")

    def declared_by_entry(self, plugin: PublishedPlugin) -> dict[str, Any]:
        if not re.fullmatch(r"[\w-]+", plugin.marketplace, re.ASCII):
            raise InvalidInput("a marketplace's name may contain only letters, digits, _ and -", plugin.place)
        if not plugin.manifest:
            return {key: plugin.entry[key] for key in ("name", *COMPONENT_KEYS) if plugin.entry.get(key)}
        if (name := plugin.manifest.get("name", plugin.name)) != plugin.name:
            raise InvalidInput(f"its entry calls it {plugin.name!r}, and its manifest {name!r}", plugin.place)
        return {}

    def register(self, plugin: PublishedPlugin, workspace: Workspace) -> None:
        config = workspace.take_state("config.toml") or b""
        workspace.write_state("config.toml", config + f'\n[plugins."{plugin.id}"]\nenabled = true\n'.encode())


INSTALLER = CodexInstaller()
