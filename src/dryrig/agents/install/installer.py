"""`Installer`: where one CLI puts an installed plugin, and how to lay that out without the CLI."""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dryrig.agents.plugin import Hook
from dryrig.core.errors import Place
from dryrig.sandbox.workspace import Workspace


@dataclass(frozen=True, kw_only=True)
class PublishedPlugin:
    """One entry of a marketplace that has been written into a workspace.

    Attributes:
        root: The author's folder of the plugin.
        base: The author's folder of the marketplace.
        place: Where the author wrote the entry, or None if it is generated.
        entry: The entry.
        manifest: The plugin's manifest as users get it, or nothing.
        catalogue: The content of the marketplace's file.
        top: The marketplace's folder in the workspace, on the host.
        inner_top: The same, as a command sees it.
        file: The marketplace's file, relative to that.
        folder: The plugin's folder in `top`.
    """

    root: Path
    base: Path
    place: Place | None
    entry: dict[str, Any]
    manifest: dict[str, Any]
    catalogue: dict[str, Any]
    top: Path
    inner_top: str
    file: str
    folder: Path

    @property
    def name(self) -> str:
        return str(self.entry["name"])

    @property
    def marketplace(self) -> str:
        return str(self.catalogue["name"])

    @property
    def id(self) -> str:
        return f"{self.name}@{self.marketplace}"


class Installer(ABC):
    """How one CLI installs plugins. Paths are relative to the CLI's folder. A conformance test holds it to the CLI.

    Attributes:
        fetches_submodules: Whether the CLI clones a marketplace with its submodules.
        keeps_links: Whether `copy_link` keeps a link that stays in the marketplace, or a copy of its target.
        lockfiles: The files in a plugin's folder from which the CLI installs its Node packages, if it is known to.
    """

    fetches_submodules = False
    keeps_links = False
    lockfiles: tuple[str, ...] = ()

    @abstractmethod
    def cache_path(self, plugin: PublishedPlugin) -> str:
        """Return the folder that the plugin is copied to."""

    @abstractmethod
    def data_path(self, plugin: PublishedPlugin) -> str:
        """Return the folder for the plugin's own data."""

    @abstractmethod
    def declared_by_entry(self, plugin: PublishedPlugin) -> dict[str, Any]:
        """Return what the entry adds to the manifest. Raises InvalidInput if the CLI rejects the two together."""

    @abstractmethod
    def register(self, plugin: PublishedPlugin, workspace: Workspace) -> None:
        """Write the CLI's records of an installed plugin, and create its data folder if the CLI does."""

    def is_replaced(self, hook: Hook, plugin: PublishedPlugin) -> bool:
        """Return whether the entry's own hooks take the place of this one."""
        return False

    def copy_link(self, link: Path, target: Path, plugin: PublishedPlugin) -> None:
        """Put at `target` what the CLI makes of a link. By default it is left out."""
        return

    def copy_folder(self, source: Path, target: Path, plugin: PublishedPlugin) -> None:
        """Copy a folder of the marketplace as the CLI does. Both are the run's own, so hard links will do."""
        target.mkdir(parents=True)
        for entry in os.scandir(source):
            if entry.is_symlink():
                self.copy_link(Path(entry.path), target / entry.name, plugin)
            elif entry.is_dir():
                self.copy_folder(Path(entry.path), target / entry.name, plugin)
            else:
                os.link(entry.path, os.path.join(target, entry.name))
