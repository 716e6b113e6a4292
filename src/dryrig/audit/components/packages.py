"""The Node packages that a plugin's hooks and servers import, and that nothing installs for its users."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from dryrig.agents.install.shipment import Shipment
from dryrig.agents.loader.folder import listed, place_of
from dryrig.agents.plugin import Plugin
from dryrig.audit.components.installed import Need
from dryrig.audit.components.loaded_code import packages_loaded_by, text_of
from dryrig.core.diagnostics import Diagnostic
from dryrig.rules import layout

# Bun installs what a script imports.
_FINDS_PACKAGES = re.compile(r"\bbunx?\b|NODE_PATH")


def package_faults(
    plugin: Plugin, shipment: Shipment, needs: Sequence[Need], lockfiles: Sequence[str]
) -> Iterator[Diagnostic]:
    """Yield a finding if users lack packages. The CLI installs them only if the plugin has one of the `lockfiles`."""
    root = shipment.root
    scripts = {need.path for need in needs if need.path.is_relative_to(root)}
    imports = [
        (need, name, line)
        for need in needs
        if need.is_certain and need.path in scripts
        for name, line in packages_loaded_by(need.path)
        if _is_dependency(need.path, name, shipment.top)
    ]
    if not imports or not lockfiles:
        return
    commands = [*(hook.command_text for hook in plugin.hooks), *(str(server.config) for server in plugin.mcp_servers)]
    if any(map(_FINDS_PACKAGES.search, [*commands, *map(text_of, scripts)])):
        return

    def is_shipped(paths: list[Path]) -> bool:
        existing = [path for path in paths if os.path.exists(path)]
        return len(shipment.gaps(existing)) < len(existing)

    if is_shipped([root / name for name in lockfiles]):
        return
    missing = [
        item for item in imports if not is_shipped([up / "node_modules" / item[1] for up in item[0].path.parents])
    ]
    if missing:
        first, _, line = missing[0]
        message = (
            f"once the plugin is installed, {first.subject} lacks {listed(sorted({name for _, name, _ in missing}))}: "
            f"packages are installed only from {' or '.join(lockfiles)} in the plugin's own folder"
        )
        fix = "commit such a lockfile beside the plugin's package.json, or bundle the packages"
        fault = layout.NOT_INSTALLED.report(message, place_of(first.path, line), severity="warning", fix=fix)
        yield from (fault.replace(component=name) for name in dict.fromkeys(need.component for need, _, _ in missing))


def _is_dependency(script: Path, name: str, top: Path) -> bool:
    """Return whether the author declares a package, which tells it from a module of Node's own."""
    folders = [folder for folder in script.parents if folder.is_relative_to(top)]
    declared = re.compile(rf'"\w*ependencies"\s*:\s*\{{[^{{}}]*"{re.escape(name)}"\s*:')
    return any(declared.search(text_of(folder / "package.json")) for folder in folders)
