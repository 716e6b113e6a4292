"""`Listing`: the marketplace through which users get a plugin. It is the repository's own, or else a generated one."""

from __future__ import annotations

import contextlib
import functools
import os
import posixpath
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dryrig.agents.errors import PluginRejected
from dryrig.agents.install.repository import Repository, TrackedFile, is_below
from dryrig.agents.loader.common_format import MARKETPLACE
from dryrig.agents.loader.fields import as_list, check_fields, located_in
from dryrig.agents.loader.folder import Folder
from dryrig.agents.loader.layout import Layout
from dryrig.agents.profile import Profile
from dryrig.core.errors import DryrigError, InvalidInput, Place
from dryrig.core.text import shorten
from dryrig.files.documents import Document, display_path

GENERATED = "dryrig"


@dataclass(frozen=True, kw_only=True)
class Listing:
    """A plugin in a marketplace.

    Attributes:
        root: The plugin's folder, as the user named it.
        repository: Where its files come from.
        folder: The plugin's folder, by its name in the repository.
        base: The marketplace's folder, likewise.
        file: The marketplace's file, relative to `base`.
        data: That file's content.
        entries: The plugin's entries in it. Several plugins may share one folder.
        place: Where the first entry is written, or None if the marketplace is generated.
        needed: The folders of the plugins in the same marketplace that it depends on.
        is_redirected: Whether its entry names a remote source, which `folder` has replaced.
    """

    root: Path
    repository: Repository
    folder: str
    base: str = "."
    file: str = MARKETPLACE
    data: dict[str, Any]
    entries: list[dict[str, Any]]
    place: Place | None = None
    needed: tuple[str, ...] = ()
    is_redirected: bool = False

    @functools.cached_property
    def files(self) -> dict[str, TrackedFile]:
        """The files that installing it reads."""
        own_file = [_join(self.base, self.file)] if self.place else []
        return self.repository.files([self.folder, *self.needed, *own_file], self.base)


def find_listing(root: Path, profile: Profile) -> Listing | None:
    """Return how the plugin in `root` is listed, or None if the folder is no plugin.

    Raises:
        InvalidInput: If git tracks none of it.
        PluginRejected: If its marketplace or its entry would keep users from installing it.
    """
    layout, real = profile.load_layout(), root.resolve()
    assert layout.marketplace
    candidates = [parent / file for parent in (real, *real.parents) for file in layout.marketplace.files]
    if layout.kind_of(real) != "plugin" and not any(map(os.path.lexists, candidates)):
        return None
    repository = Repository(real, submodules=profile.load_installer().fetches_submodules)
    folder, name = repository.name_of(real), layout.plugin_name(real) or root.name
    for base in (parent for parent in (real, *real.parents) if parent.is_relative_to(repository.top)):
        file = next(
            (file for file in layout.marketplace.files if repository.tracks(repository.name_of(base / file))), ""
        )
        try:
            listing = file and _Marketplace(repository, base, file, layout).listing(root, folder, name)
        except InvalidInput as error:
            raise rejection(root, str(error), profile) from None
        if listing:
            return _with_files(listing)
    if layout.kind_of(real) != "plugin":
        return None
    # With a description in its entry, a plugin needs no manifest.
    entry = {"name": name, "source": _as_source(folder), "description": name}
    data = {"name": GENERATED, "owner": {"name": GENERATED}, "plugins": [entry]}
    return _with_files(Listing(root=root, repository=repository, folder=folder, data=data, entries=[entry]))


def installed_inputs(root: Path, profile: Profile) -> tuple[Repository, dict[str, TrackedFile]] | None:
    """Return every file that decides what installing `root` gives, or None if it is not in git. The run says why."""
    try:
        real, marketplace = root.resolve(), profile.load_layout().marketplace
        assert marketplace
        repository = Repository(real, submodules=profile.load_installer().fetches_submodules)
        bases = [parent for parent in (real, *real.parents) if parent.is_relative_to(repository.top)]
        names = [repository.name_of(base / file) for base in bases for file in marketplace.files]
        files = repository.files([repository.name_of(real), *names], ".")
    except DryrigError:
        return None
    with contextlib.suppress(DryrigError):
        if (listing := find_listing(root, profile)) and listing.needed:
            files |= listing.files
    return repository, files


def rejection(root: Path, reason: str, profile: Profile) -> PluginRejected:
    """Return the error for a plugin that users cannot install."""
    return PluginRejected(f"{profile.title} cannot install the plugin {display_path(root)}: {reason}", reasons=[reason])


def _with_files(listing: Listing) -> Listing:
    if not any(is_below(name, listing.folder) for name in listing.files):
        cause = (
            f"install: git tracks no file in {display_path(listing.root)}, so users would get nothing; `git add` them"
        )
        raise InvalidInput(cause, path=("install",))
    return listing


class _Marketplace:
    """A marketplace file that git tracks. Raises InvalidInput if the CLI cannot add it."""

    def __init__(self, repository: Repository, base: Path, file: str, layout: Layout) -> None:
        assert layout.marketplace
        self._repository, self._file, self._layout, self._format = repository, file, layout, layout.marketplace
        self._base = repository.name_of(base)
        self._document: Document = Folder(base).read_object(base / file, layout.manifest_decoding)
        with located_in(self._document):
            self._format.check(self._document.data)
        self._entries = [entry for entry in self._document.data["plugins"] if isinstance(entry, dict)]

    def listing(self, root: Path, folder: str, name: str) -> Listing | None:
        """Return the listing of the plugin in `folder`, if there is one. Raises InvalidInput if its entry is wrong."""
        named = [entry for entry in self._entries if entry.get("name") == name]
        located = [entry for entry in self._entries if self._folder_of(entry) == folder]
        entries = [entry for entry in located if entry in named] or located or named[:1]
        if not entries:
            return None
        data = self._document.data
        at = ("plugins", data["plugins"].index(entries[0]))
        if not located:
            source, other = entries[0].get("source"), self._folder_of(entries[0])
            if other is not None and self._holds_plugin(other, name):
                return None  # The entry is for another copy of the plugin.
            if not _is_remote(self._format.normalize_source(data, source)):
                wanted = _as_source(posixpath.relpath(folder, self._base))
                cause = f"its source is {shorten(repr(source), 100)}, but the plugin is in {wanted!r}"
                raise InvalidInput(cause, self._document.place((*at, "source")))
            # Users fetch it from where it is published. The test is about this folder.
            entries[0]["source"] = _as_source(posixpath.relpath(folder, self._base))
        for entry in entries:
            try:
                check_fields(entry, {"name": str, "version": str, "strict": bool}, required=["name"])
            except InvalidInput as error:
                raise InvalidInput(error.cause, self._document.place((*at, *error.path))) from None
            if not re.fullmatch(r"[^\s@]+", entry["name"]):
                raise InvalidInput("its name must not be empty, or contain spaces or '@'", self._document.place(at))
        return Listing(
            root=root,
            repository=self._repository,
            folder=folder,
            base=self._base,
            file=self._file,
            data=data,
            entries=entries,
            place=self._document.place(at),
            needed=self._dependencies(entries),
            is_redirected=not located,
        )

    def _folder_of(self, entry: dict[str, Any]) -> str | None:
        source = self._format.normalize_source(self._document.data, entry.get("source"))
        is_path = isinstance(source, Path) or (isinstance(source, str) and f"{source}/".startswith("./"))
        return folder if is_path and is_below(folder := _join(self._base, str(source)), self._base) else None

    def _holds_plugin(self, folder: str, name: str) -> bool:
        return self._repository.tracks(folder) and self._layout.plugin_name(self._repository.top / folder) == name

    def _dependencies(self, entries: list[dict[str, Any]]) -> tuple[str, ...]:
        """Return the folders of the listed plugins that these depend on, which the CLI installs with them."""
        found = list(entries)
        for entry in found:
            folder = self._folder_of(entry)
            manifest = manifest_of(self._repository.top / folder, self._layout) if folder else {}
            wanted = [*as_list(entry.get("dependencies", [])), *as_list(manifest.get("dependencies", []))]
            names = {str(item.get("name") if isinstance(item, dict) else item).partition("@")[0] for item in wanted}
            found += [other for other in self._entries if str(other.get("name")) in names and other not in found]
        return tuple(filter(None, map(self._folder_of, found[len(entries) :])))


def manifest_of(folder: Path, layout: Layout) -> dict[str, Any]:
    """Return the manifest of the plugin in a folder, or nothing if it has no valid one."""
    path = layout.find_manifest(folder)
    try:
        return dict(layout.read_manifest(Folder(folder), path)[1].data) if path else {}
    except InvalidInput:
        return {}


def _is_remote(source: Any) -> bool:
    return isinstance(source, dict) and bool(source.keys() & {"repo", "url", "package"}) and "source" in source


def _as_source(folder: str) -> str:
    return "./" if folder == "." else f"./{folder}"


def _join(folder: str, name: str) -> str:
    return posixpath.normpath(posixpath.join(folder, name))
