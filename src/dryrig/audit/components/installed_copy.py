"""`InstalledPlugin`: a plugin as its users get it. It is copied only if installing adds something to its folder."""

import contextlib
import json
import os
import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dryrig.agents.install.installer import PublishedPlugin
from dryrig.agents.install.listing import manifest_of
from dryrig.agents.install.shipment import Shipment
from dryrig.agents.loader.common_format import HOOKS_FILE, MANIFEST, MANIFEST_DECODING, MARKETPLACE, has_any
from dryrig.agents.loader.fields import as_list
from dryrig.agents.loader.folder import Folder, place_of
from dryrig.agents.plugin import Hook, Plugin
from dryrig.agents.registry import profile_for
from dryrig.audit.components.installed import Need, declared_needs, installed_faults, sets_itself_up
from dryrig.audit.components.marketplaces import MarketplaceEntry, entry_above
from dryrig.audit.components.packages import package_faults
from dryrig.audit.components.static_review import load_for_audit
from dryrig.audit.components.versions import version_faults
from dryrig.audit.observations import incomplete
from dryrig.core.diagnostics import Diagnostic
from dryrig.core.errors import DryrigError, InvalidInput, Place, SetupError
from dryrig.core.text import shorten
from dryrig.rules import layout, plugins

if TYPE_CHECKING:
    from dryrig.audit.hooks.record import HookRecord

# Links to these do not change what a plugin does.
_FOR_PEOPLE = re.compile(r"(?i)(?:readme|licen[cs]e|changelog|notice|contributing)(?:\.\w+)?")


class InstalledPlugin:
    """The plugin or project in `source`, which `entry` names. Within its context, `folder` is what the audit loads."""

    def __init__(self, source: Path, entry: MarketplaceEntry, cli: str) -> None:
        self.source = self.folder = source
        self._entry, self._profile = entry, profile_for(cli)
        self._stack = contextlib.ExitStack()
        self._faults: list[Diagnostic] = []
        self._has_new_manifest = self._sets_itself_up = False
        self._shipment: Shipment | None = None
        self._listing: MarketplaceEntry | None = None
        if self._profile.installer and (entry.written or self._profile.load_layout().kind_of(source) == "plugin"):
            self._listing = entry if entry.written else entry_above(source, cli)
            base = self._listing.base if self._listing and isinstance(self._listing.source, Path) else None
            self._shipment = Shipment(source, base, self._profile.load_installer())

    def __enter__(self) -> "InstalledPlugin":
        declared, replaced = self._from_entry()
        links = self._shipment.followed_links if self._shipment else {}
        if declared or not all(_FOR_PEOPLE.fullmatch(link.name) for link in links):
            with self._stack as stack:
                copy = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="dryrig-")), self.source.name)
                try:
                    self._copy_to(copy, declared, replaced)
                except OSError as error:
                    raise SetupError(f"cannot copy the plugin: {shorten(str(error))}") from None
                self.folder, self._stack = copy, stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def original_place(self, place: Place) -> Place:
        """Return the place in the source for one in `folder`."""
        path = Path(os.path.abspath(place.file or self.folder))
        if self.folder == self.source or not path.is_relative_to(self.folder):
            return place
        if self._has_new_manifest and path == self.folder / MANIFEST:
            return self._entry.place
        return Place(str(self.source / path.relative_to(self.folder)), place.line)

    def faults(self, plugin: Plugin, hooks: Iterable[tuple[Hook, str]]) -> list[Diagnostic]:
        """Return what goes wrong only once `plugin`, as loaded from `folder`, is installed. Each hook has its name."""
        if self._shipment is None or plugin.rejected:
            return self._faults
        needs = declared_needs(plugin, self._shipment.root, hooks)
        self._sets_itself_up = sets_itself_up(plugin, self._shipment.root, needs)
        return [*self._faults, *version_faults(plugin, self.source, self._listing), *self._missing(plugin, needs)]

    def observed_faults(self, plugin: Plugin, records: Iterable["HookRecord"]) -> list[Diagnostic]:
        """Return the same for the files that hooks asked for while they ran."""
        from dryrig.audit.components.observed_needs import observed_needs  # A static audit does without the explorer.

        if self._shipment is None:
            return []
        # Without a marketplace or a repository, the plugin's siblings are all that is known to belong with it.
        root, top = self._shipment.root, self._shipment.top
        needs = [
            need for record in records for need in observed_needs(record, root, root.parent if top == root else top)
        ]
        return self._missing(plugin, needs, with_packages=False)

    def _missing(self, plugin: Plugin, needs: list[Need], *, with_packages: bool = True) -> list[Diagnostic]:
        """Return a finding for each cause of a needed file that users do not get."""
        assert self._shipment
        # The loader has reported the links that it met.
        links = (found.file for found in plugin.diagnostics if found.code == layout.LINK_OUTSIDE.code)
        reported = {self._shipment.root / os.path.relpath(file, plugin.root) for file in links}
        is_listed = self._listing is not None and isinstance(self._listing.source, Path)
        try:
            needs = [need for need in needs if need.path not in reported]
            faults = list(
                installed_faults(self._shipment, needs, is_listed=is_listed, sets_itself_up=self._sets_itself_up)
            )
            if is_listed and with_packages and not self._sets_itself_up:
                faults += package_faults(plugin, self._shipment, needs, self._profile.load_installer().lockfiles)
            return [fault.moved(self._as_named) for fault in faults]
        except DryrigError as error:
            return [incomplete(f"git cannot tell what users would install: {error}")]

    def _as_named(self, place: Place) -> Place:
        """Return a place by the name that the user gave the folder, which may lead through a link."""
        assert self._shipment
        path, root = Path(os.path.abspath(place.file)), self._shipment.root
        return Place(str(self.source / path.relative_to(root)), place.line) if path.is_relative_to(root) else place

    def _from_entry(self) -> tuple[dict[str, Any], list[Hook]]:
        """Return what the entry adds to the manifest, and the plugin's own hooks that it replaces."""
        entry, profile = self._entry, self._profile
        if not (entry.catalogue and entry.base and profile.installer):
            return entry.declared, []
        published = PublishedPlugin(
            root=self.source,
            base=entry.base,
            place=entry.place,
            entry=entry.written,
            manifest=manifest_of(self.source, profile.load_layout()),
            catalogue=entry.catalogue,
            top=entry.base,
            inner_top="",
            file="",
            folder=self.source,
        )
        installer = profile.load_installer()
        try:
            accepted = installer.declared_by_entry(published)
        except InvalidInput as error:
            message = f"the plugin {entry.name!r} does not load once it is installed: {error.cause}"
            self._faults.append(plugins.BAD_LISTING.report(message, entry.place, fix="correct its entry"))
            return entry.declared, []
        paths = [path for path in as_list(entry.declared.get("hooks", [])) if isinstance(path, str)]
        own_paths = [f"./{HOOKS_FILE}", *as_list(published.manifest.get("hooks", []))]
        for path in (path for path in paths if "hooks" not in accepted and path not in own_paths):
            message = f"these hooks never load: {profile.title} takes an entry's hooks only if they are inline"
            file = Path(os.path.normpath(self.source / path))
            place, fix = place_of(file) if os.path.isfile(file) else entry.place, f"move them to {HOOKS_FILE}"
            self._faults.append(
                layout.MISPLACED.report(message, place, severity="warning", fix=fix, cause="undeclared")
            )
        own = load_for_audit(self.source, profile.name).hooks if "hooks" in accepted else []
        replaced = [hook for hook in own if hook.plugin_root and installer.is_replaced(hook, published)]
        for hook in replaced:
            message = f"once the plugin is installed, this {hook.event} hook is replaced by its marketplace entry's"
            fix = "declare the hooks of one event in one place"
            self._faults.append(layout.SHADOWED.report(message, hook.place, severity="warning", fix=fix))
        return {key: value for key, value in entry.declared.items() if key in accepted}, replaced

    def _copy_to(self, copy: Path, declared: dict[str, Any], replaced: list[Hook]) -> None:
        shutil.copytree(self.source, copy, symlinks=True, ignore=lambda at, names: self._left_out(Path(at), names))
        if self._shipment:
            root = self._shipment.root
            for link in self._shipment.followed_links:
                if os.path.islink(copy / link.relative_to(root)):
                    (copy / link.relative_to(root)).unlink()
                    for path, real in self._shipment.files_behind(link):
                        (copy / path.relative_to(root)).parent.mkdir(parents=True, exist_ok=True)
                        shutil.copy(real, copy / path.relative_to(root))
        # Nothing may be written through a link.
        inside = Folder(copy)
        for hook in replaced:
            path = copy / os.path.relpath(hook.place.file if hook.place else "", self.source)
            if inside.contains(path) and path.is_file():
                path.write_text(_without_event(path.read_text(errors="replace"), hook.event))
        if declared:
            with contextlib.suppress(InvalidInput):  # The plugin's own manifest is unreadable, which is a finding.
                self._write_manifest(copy, declared)

    def _write_manifest(self, copy: Path, declared: dict[str, Any]) -> None:
        manifest: dict[str, Any] = {"name": self._entry.name}
        if has_any(copy, MANIFEST):
            manifest = Folder(copy).read_object(copy / MANIFEST, MANIFEST_DECODING).data
        for key, value in declared.items():
            manifest[key] = as_list(manifest[key]) + as_list(value) if key in manifest else value
        if (folder := (copy / MANIFEST).parent).is_symlink():
            folder.unlink()
        folder.mkdir(exist_ok=True)
        for name in (MANIFEST, MARKETPLACE):
            (copy / name).unlink(missing_ok=True)
        (copy / MANIFEST).write_text(json.dumps(manifest))
        self._has_new_manifest = True

    def _left_out(self, directory: Path, names: list[str]) -> list[str]:
        """Several plugins may share a marketplace's root. Each then has only the skills that it lists."""
        root, written = self.source, as_list(self._entry.declared.get("skills", []))
        skills = [Path(os.path.normpath(root / str(path))) for path in written]
        if directory == root / "skills" and has_any(root, MARKETPLACE) and skills and not {root, directory} & {*skills}:
            return [name for name in names if not any(path.is_relative_to(directory / name) for path in skills)]
        return [".git"]


def _without_event(text: str, event: str) -> str:
    """Return JSON with an empty list for an event's hooks. Every other value stays on its line."""
    for start, end in reversed(list(_lists_of(text, event))):
        text = text[:start] + "[" + "\n" * text.count("\n", start, end) + "]" + text[end:]
    return text


def _lists_of(text: str, key: str) -> Iterator[tuple[int, int]]:
    for found in re.finditer(rf'"{re.escape(key)}"\s*:\s*(?=\[)', text):
        yield found.end(), json.JSONDecoder().raw_decode(text, found.end())[1]
