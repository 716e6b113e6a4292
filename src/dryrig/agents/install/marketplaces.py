"""Writing the marketplaces of a run's plugins into its workspace, with only the files that users would clone."""

from __future__ import annotations

import dataclasses
import json
import os
import posixpath
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from dryrig.agents.install.installer import PublishedPlugin
from dryrig.agents.install.listing import GENERATED, Listing, find_listing, manifest_of, rejection
from dryrig.agents.install.repository import TrackedFile, is_below
from dryrig.agents.loader.assembly import load
from dryrig.agents.loader.common_format import plugins_inside
from dryrig.agents.loader.folder import Folder, listed
from dryrig.agents.plugin import Plugin
from dryrig.agents.profile import Profile
from dryrig.core.errors import InvalidInput, Place, SetupError
from dryrig.files.documents import display_path
from dryrig.sandbox import trees
from dryrig.sandbox.workspace import Workspace

if TYPE_CHECKING:  # A hook test needs no driver.
    from dryrig.agents.driver import RunContext

_MAX_NOTED_CHARACTERS = 600


def publish(
    workspace: Workspace,
    profile: Profile,
    plugins: Sequence[Path],
    project: Path | None = None,
    files: Mapping[str, Any] | None = None,
) -> list[PublishedPlugin]:
    """Write the marketplaces that list the plugins, and note what users do not get.

    Args:
        workspace: The run's workspace.
        profile: The CLI's profile.
        plugins: The folders that must be plugins.
        project: The workspace's own folder. It is published too, if it is a plugin.
        files: The test's files, which replace those of the same name in `project`.

    Raises:
        InvalidInput: If a folder is no plugin or is not in git.
        PluginRejected: If users could not install a plugin.
    """
    groups: dict[tuple[Path, str], list[Listing]] = {}
    for root in dict.fromkeys([project, *plugins] if project else plugins):
        listing = find_listing(root, profile)
        if listing is None and (root in plugins or not plugins):
            raise _not_a_plugin(root)
        if listing:
            key = (listing.repository.top / listing.base, listing.file) if listing.place else (root, "")
            groups.setdefault(key, []).append(listing)
    published: list[PublishedPlugin] = []
    for listings in groups.values():
        taken = {plugin.marketplace for plugin in published}
        top, inner_top = workspace.add_folder(f"marketplace-{len(taken) + 1}")
        data = _marketplace_data(listings, taken, profile)
        for listing in listings:
            try:
                _write_files(listing, top, workspace, files if files and listing.root == project else {})
                if listing.place is None or listing.is_redirected:
                    trees.write_below(str(top), listing.file, json.dumps(data, indent=2).encode())
            except OSError as error:
                raise SetupError(f"cannot copy {display_path(listing.root)}: {error}") from None
            folder = top / posixpath.relpath(listing.folder, listing.base)
            for entry in listing.entries:
                plugin = PublishedPlugin(
                    root=listing.root,
                    base=listing.repository.top / listing.base,
                    place=listing.place,
                    entry=entry,
                    manifest=manifest_of(folder, profile.load_layout()),
                    catalogue=data,
                    top=top,
                    inner_top=inner_top,
                    file=listing.file,
                    folder=folder,
                )
                _note_versions(plugin, workspace)
                published.append(plugin)
    return published


def publish_run(run: RunContext) -> list[PublishedPlugin]:
    """Publish the plugins of an agent run. If its `plugin` is only a project, that is read as usual."""
    project = Path(run.spec.plugin) if run.spec.plugin else None
    published = publish(run.workspace, run.profile, [*map(Path, run.spec.plugin_dir)], project, run.spec.world.files)
    if project and all(plugin.root != project for plugin in published):
        run.read_plugin(project, in_workspace=True)
    return published


def load_installed(published: PublishedPlugin, folder: Path, profile: Profile) -> Plugin:
    """Load a copy of a plugin, with what its entry adds. Its paths and messages name the author's own files."""
    root, installer = published.root, profile.load_installer()
    try:
        plugin = load(folder, profile, declared=installer.declared_by_entry(published))
    except InvalidInput as error:
        raise rejection(root, str(error).replace(display_path(folder), display_path(root)), profile) from None

    def moved(place: Place | None) -> Place | None:
        if place is None or not (path := Path(os.path.abspath(place.file))).is_relative_to(folder):
            return place
        # What has no file of its own is declared by the entry.
        if path == folder and published.place:
            return published.place
        return Place(display_path(root / path.relative_to(folder)), place.line)

    # A project's own settings, in the same folder, are not installed.
    hooks = [hook for hook in plugin.hooks if hook.plugin_root and not installer.is_replaced(hook, published)]
    return dataclasses.replace(
        plugin,
        root=root,
        hooks=[dataclasses.replace(hook, plugin_root=root, origin=root, place=moved(hook.place)) for hook in hooks],
        diagnostics=[msgspec.structs.replace(found, place=moved(found.place)) for found in plugin.diagnostics],
    )


def _marketplace_data(listings: list[Listing], taken: set[str], profile: Profile) -> dict[str, Any]:
    """Return the content of the marketplace that the listings share. `taken` are the names of the run's others."""
    data = dict(listings[0].data)
    if data["name"] in taken and listings[0].place:
        raise rejection(listings[0].root, f"another plugin's marketplace is named {data['name']} too", profile)
    if data["name"] in taken:
        data["name"] = f"{GENERATED}-{len(taken) + 1}"
    # Each listing may have pointed its own entry at the folder under test.
    own = {entry["name"]: entry for listing in listings for entry in listing.entries}
    entries = (entry for entry in data["plugins"] if isinstance(entry, dict))
    return data | {"plugins": [own.get(str(entry.get("name")), entry) for entry in entries]}


def _not_a_plugin(root: Path) -> InvalidInput:
    inside = plugins_inside(Folder(root))
    advice = f"give the folder of one that it holds: {listed(inside, 200)}" if inside else "a project is not installed"
    return InvalidInput(f"install: {display_path(root)} is not a plugin; {advice}", path=("install",))


def _write_files(listing: Listing, top: Path, workspace: Workspace, replaced: Mapping[str, Any]) -> None:
    repository, files = listing.repository, listing.files
    _check_size(listing, files)
    targets = {name: top / name.removeprefix(f"{listing.base}/") for name in files}
    for folder in {target.parent for target in targets.values()}:
        folder.mkdir(parents=True, exist_ok=True)
    for name, file in files.items():
        if os.path.lexists(target := targets[name]):
            continue
        if file.link is not None:
            target.symlink_to(file.link)
            continue
        own_name = name.removeprefix(f"{listing.folder}/") if is_below(name, listing.folder) else ""
        substitute = file.stored is None and workspace.substitutes.get(str(repository.top / name))
        if own_name in replaced:
            target.write_bytes(workspace.encode(replaced[own_name]))
        else:
            target.write_bytes(substitute or repository.content(name, file))
        target.chmod(0o755 if file.executable else 0o644)
    for reason, names in repository.differences(listing.folder, files).items():
        shown = [name.removeprefix(f"{listing.folder}/") for name in names]
        subject = f"as {display_path(listing.root)} is installed, these files are"
        workspace.note(f"{subject} {reason}: {listed(shown, _MAX_NOTED_CHARACTERS)}")


def _check_size(listing: Listing, files: dict[str, TrackedFile]) -> None:
    sizes = (os.lstat(listing.repository.top / name).st_size for name in files if files[name].stored is None)
    if len(files) > trees.MAX_ENTRIES or sum(sizes) > trees.MAX_COPY_BYTES:
        limits = f"{trees.MAX_ENTRIES:,} files or {trees.MAX_COPY_BYTES // 2**30} GiB"
        raise InvalidInput(f"install: {display_path(listing.root)} is over the limit of {limits}", path=("install",))


def _note_versions(plugin: PublishedPlugin, workspace: Workspace) -> None:
    listed_as, own = plugin.entry.get("version"), plugin.manifest.get("version")
    if listed_as and own and listed_as != own:
        workspace.note(
            f"{plugin.place}: {plugin.name} is listed as {listed_as}, but its manifest says {own}, "
            "and that is the version installed"
        )
