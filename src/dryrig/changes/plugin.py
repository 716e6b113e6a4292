"""The diff of one plugin or project, with results that are ready to show."""

from __future__ import annotations

import json
import os
import posixpath
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from dryrig.agents.loader.common_format import COMPONENT_KEYS
from dryrig.agents.plugin import LoadWarning, Plugin
from dryrig.agents.sources import resolve_source
from dryrig.audit.entries import declared_secrets
from dryrig.changes.components.api import compare_components
from dryrig.changes.contents import changed_files
from dryrig.changes.hooks.api import compare_hooks
from dryrig.changes.pairs import Listed, Pair
from dryrig.changes.reach import is_code, is_for_people, only_metadata_differs
from dryrig.changes.result import Change, DiffPart, Gap, Side
from dryrig.changes.sources import Sides
from dryrig.changes.staging import Staged, empty_plugin, nearby_tests, stage
from dryrig.changes.trees import SUBMODULE, Tree, folder_tree
from dryrig.changes.versions import Versions
from dryrig.core.errors import DryrigError, InvalidInput
from dryrig.core.secrets.redactor import Redactor, secrets_in
from dryrig.files.documents import display_path
from dryrig.rules import plugins

_LISTING_KEYS = "version description displayName author homepage repository license keywords category tags interface"
_TEXTS = ("component", "old", "new", "when", "others", "reason")
_ENGINES: dict[str, Callable[[Versions], DiffPart]] = {
    "hooks": compare_hooks,
    "other components": compare_components,
}


@dataclass(frozen=True, kw_only=True)
class DiffOptions:
    """What the diffs of all the plugins of a source share."""

    sides: Sides
    changed: set[str]
    cli: str
    in_marketplace: bool
    marketplace_file: str
    fetch: bool
    budget: float
    seed: int
    part_pool: Executor
    run_pool: Executor
    on_progress: Callable[[str], None]


@dataclass
class PluginDiff:
    """Compares one pair. `parts` grows as it goes, and their files are relative to the source."""

    pair: Pair
    options: DiffOptions
    scratch: Path
    parts: list[DiffPart] = field(default_factory=list)
    done: threading.Event = field(default_factory=threading.Event)

    def __post_init__(self) -> None:
        latest = self.pair.latest
        self.name = latest.entry.name if self.options.in_marketplace else ""
        self._title = f"plugin {latest.entry.name}"
        self._folder = latest.folder
        self._redactor, self._roots = Redactor(), list[str]()
        self._secrets, self._code = set[str](), list[str]()
        sides = self.options.sides
        self._trees = [_subtree(tree, one) for tree, one in zip((sides.old, sides.new), self.pair, strict=True)]
        is_whole = all(one and one.folder == "" for one in self.pair)
        self._changed = self.options.changed if is_whole else changed_files(self._trees[0].files, self._trees[1].files)

    @property
    def is_changed(self) -> bool:
        old, new = (one and _installed_from(one) for one in self.pair)
        return bool(self._changed) or old != new

    def interrupted(self) -> DiffPart:
        return self._finished(DiffPart(gaps=[Gap(file="", reason="the diff was interrupted")]))

    def run(self) -> None:
        try:
            self._run()
        except Exception as error:
            # Whatever one plugin causes, the others of a marketplace are still compared.
            if isinstance(error, InvalidInput) and not self.options.in_marketplace:
                raise InvalidInput(self._text(str(error))) from None
            self._add(DiffPart(gaps=[Gap(file="", reason=f"it could not be compared: {_cause(error)}")]))
        self.done.set()

    def _run(self) -> None:
        self.parts.append(DiffPart(changes=list(self._listing_changes()), gaps=list(self._listing_gaps())))
        if not self._fetch() or not self.is_changed or not any(tree.files for tree in self._trees):
            return
        name = posixpath.basename(self._folder or "") or self.options.sides.name
        roots = [self.scratch / side / name for side in ("old", "new")]
        self._roots = list(map(str, roots))
        entries = [one and one.entry for one in self.pair]
        with stage(self._trees, entries, self._changed, roots, self.options.cli) as staged:
            self._roots += [str(plugin.root) for plugin in staged.plugins]
            secrets = (declared_secrets(plugin) | secrets_in(plugin.settings) for plugin in staged.plugins)
            self._secrets = set().union(*secrets)
            self._redactor = self._redactor.knowing(None, self._secrets)
            self._code = [text for reach in staged.reach for text in reach.texts]
            self._check_loading(staged)
            old, new = map(self._as_loaded, staged.plugins)
            accounted, listing = set(), "" if self._folder else self.options.marketplace_file
            if any(map(_has_parts, (old, new))):
                accounted = self._compare(old, new, staged)
            if all(tree.files for tree in self._trees) and not any(plugin.rejected for plugin in staged.plugins):
                self._add(DiffPart(gaps=list(self._unaccounted(staged, self._changed - accounted - {listing}))))
            else:
                self._add(DiffPart(files=self._changed))  # All that loads is already reported as added or removed.

    def _compare(self, old: Plugin, new: Plugin, staged: Staged) -> set[str]:
        """Run both engines, and return the files that they account for."""
        options, changed = self.options, staged.changed
        if any(plugin.root != loaded.root for plugin, loaded in zip((old, new), staged.plugins, strict=True)):
            changed = {name for tree in self._trees for name in tree.files}

        def on_progress(component: str) -> None:
            options.on_progress(self._text(f"{component} of {self.name}" if self.name else component))

        words = {new.root.name, *(Path(name).stem for name in self._changed if is_code(name))}
        has_tests = old.hooks and new.hooks
        checkouts = [tree.folder if tree.checkout and not tree.is_commit else None for tree in self._trees]
        versions = Versions(
            old,
            new,
            frozenset(changed),
            options.run_pool,
            budget=options.budget,
            seed=options.seed,
            on_progress=on_progress,
            working_folders=(checkouts[0], checkouts[1]),
            nearby_tests=nearby_tests(self._trees, words, self.scratch / "tests") if has_tests else {},
        )

        def compare(what: str) -> set[str]:
            try:
                part = _ENGINES[what](versions)
            except Exception as error:
                if os.environ.get("DRYRIG_TRACEBACK") and not isinstance(error, DryrigError):
                    raise
                part = DiffPart(gaps=[Gap(file="", reason=f"the {what} could not be compared: {_cause(error)}")])
            self._add(part)
            return set(map(self._relative, part.files | part.named_files))

        return set().union(*options.part_pool.map(compare, _ENGINES))

    def _listing_changes(self) -> Iterator[Change]:
        """Yield what the marketplace, or the existence of the folder, changes about the plugin as a whole."""
        old, new = (one and one.entry for one in self.pair)
        file = self.options.marketplace_file or self._folder or "."
        line = self.pair.latest.entry.place.line if self.options.marketplace_file else None
        change = Change(component=self._title, file=file, line=line, kind="setting", old="", new="", plugin=self.name)
        if not (old and new):
            yield (
                replace(change, kind="added", new="a new plugin")
                if new
                else replace(change, kind="removed", old="a plugin")
            )
        elif bool(old.diagnostic) != bool(new.diagnostic):
            texts = [self._text(one.diagnostic.message) if one.diagnostic else "it installs" for one in (old, new)]
            yield replace(change, kind="crash", old=texts[0], new=texts[1])
        elif old.written and new.written and old.name != new.name:
            yield replace(change, old=f"name: {old.name}", new=f"name: {new.name}")

    def _listing_gaps(self) -> Iterator[Gap]:
        if self.pair.old and self.pair.new and self.pair.old.entry.written and self.pair.new.entry.written:
            old, new = _other_keys(self.pair.old), _other_keys(self.pair.new)
            if keys := sorted(key for key in old.keys() | new.keys() if old.get(key) != new.get(key)):
                reason = self._text(f"its entry differs in {', '.join(keys)}, which dryrig does not compare")
                yield Gap(file=self.options.marketplace_file, reason=reason, component=self._title, plugin=self.name)

    def _fetch(self) -> bool:
        """Read the versions that are remote, and return whether all could be read."""
        for index, one in enumerate(self.pair):
            if one and one.folder is None and not one.entry.diagnostic:
                if not (one.entry.source and self.options.fetch):
                    reason = one.entry.reason or "it is remote, and --fetch was not given"
                    gap = Gap(file=self.options.marketplace_file, reason=f"its source changed, but {reason}")
                    self.parts.append(DiffPart(gaps=[replace(gap, component=self._title, plugin=self.name)]))
                    return False
                self._trees[index] = folder_tree(resolve_source(one.entry.source).resolve())
                self._changed = changed_files(self._trees[0].files, self._trees[1].files)
        return True

    def _check_loading(self, staged: Staged) -> None:
        old, new = map(_rejection, staged.plugins)
        exist = [bool(tree.files) for tree in self._trees]
        if rejection := new or old:
            file, line = (rejection.place.file, rejection.place.line) if rejection.place else ("", None)
            if all(rejected or not exists for rejected, exists in zip((old, new), exist, strict=True)):
                gap = Gap(file=file, reason=f"no version loads: {rejection.message}", component=self._title)
                self._add(DiffPart(gaps=[gap]))
            else:
                before, after = (f"it does not load: {one.message}" if one else "it loads" for one in (old, new))
                change = Change(component=self._title, file=file, line=line, kind="crash", old=before, new=after)
                self._add(DiffPart(changes=[change]))
        elif not self.options.in_marketplace and not any(map(_has_parts, staged.plugins)):
            found = [one for plugin in staged.plugins[::-1] for one in plugin.faults]
            raise InvalidInput(f"there is nothing to compare: {found[0].message if found else 'nothing loads'}")

    def _as_loaded(self, plugin: Plugin) -> Plugin:
        """Return an empty plugin in place of one that the CLI rejects, unless its folder is also a project."""
        if not plugin.rejected or _has_parts(plugin):
            return plugin
        root = self.scratch / f"empty-{self._roots.index(str(plugin.root))}" / plugin.root.name
        root.mkdir(parents=True)
        self._roots.append(str(root))
        return empty_plugin(root, plugin.cli)

    def _unaccounted(self, staged: Staged, names: set[str]) -> Iterator[Gap]:
        """Yield a gap for each changed file that no engine compared, and that may still reach the agent."""
        old, new = staged.plugins
        reached = staged.reach[0].files | staged.reach[1].files
        built = min((name for name in staged.shared & reached.keys() if is_code(name)), default="")
        for name in sorted(names):
            file = self._trees[1].files.get(name) or self._trees[0].files[name]
            side: Side = "new" if name in self._trees[1].files else "old"
            if file.mode == SUBMODULE and not is_for_people(f"{name}/"):
                reason = "this submodule is not checked out; run `git submodule update --init`"
            elif name in reached and not only_metadata_differs(old.root / name, new.root / name):
                reason = f"{reached[name] or 'a declaration'} may use this file, and no run showed what its change does"
            elif built and is_code(name) and not is_for_people(name):
                reason = (
                    f"{built} may be built from this file, but git ignores it, so both versions ran the same build; "
                    "compare two folders that each have their own"
                )
            else:
                continue
            yield Gap(file=name, reason=reason, side=side)

    def _add(self, part: DiffPart) -> None:
        self.parts.append(self._finished(part))

    def _finished(self, part: DiffPart) -> DiffPart:
        """Return a part with its plugin's name, with paths in the source, and with secrets masked."""
        redactor = self._redactor.knowing([[one.old, one.new, one.input] for one in part.changes])

        def shown(item: Change | Gap) -> dict[str, Any]:
            fields = {key: getattr(item, key) for key in _TEXTS if hasattr(item, key)}
            fields |= {"file": self._in_source(item.file), "plugin": self.name}
            return {key: redactor.clean(self._without_roots(value)) for key, value in fields.items()}

        def shown_input(arguments: Any) -> Any:
            """A key that was made up to satisfy a pattern stays, since the input shows nothing without it."""
            arguments = self._without_roots(arguments)
            if not redactor.holds_secret_in(arguments):
                return arguments
            found, text = secrets_in(arguments), json.dumps(arguments, default=str, ensure_ascii=False)
            is_real = any(secret in code for secret in found for code in self._code)
            is_real = is_real or any(secret in text for secret in self._secrets | secrets_in(dict(os.environ)))
            return redactor.clean(arguments) if is_real else arguments

        changes = [replace(change, **shown(change), input=shown_input(change.input)) for change in part.changes]
        gaps = [replace(gap, **shown(gap)) for gap in part.gaps]
        return DiffPart(changes=changes, gaps=gaps, files=set(map(self._in_source, part.files)), runs=part.runs)

    def _relative(self, file: str) -> str:
        paths = [file, os.path.abspath(file)]
        inside = (
            os.path.relpath(path, root) for path in paths for root in self._roots if f"{path}/".startswith(f"{root}/")
        )
        return next(inside, file)

    def _in_source(self, file: str) -> str:
        if self._folder is None:
            return f"{self.name}:{self._relative(file)}"
        return posixpath.normpath(posixpath.join(self._folder, self._relative(file)))

    def _text(self, text: str) -> str:
        return self._redactor.text(self._without_roots(text))

    def _without_roots(self, value: Any) -> Any:
        """Return plain data with the folder as the user knows it in place of both copies."""
        if isinstance(value, dict):
            return {self._without_roots(key): self._without_roots(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return type(value)(map(self._without_roots, value))
        if isinstance(value, str):
            folder = self._trees[1].folder or self._trees[0].folder or Path()
            for root in self._roots:
                value = value.replace(root, "." if folder == Path.cwd() else display_path(folder))
        return value


def _subtree(tree: Tree, listed: Listed | None) -> Tree:
    return tree.subtree(listed.folder) if listed and listed.folder is not None else Tree()


def _installed_from(listed: Listed) -> object:
    """Return all that an entry contributes to what users get."""
    entry = listed.entry
    remote = entry.written.get("source") if listed.folder is None else None
    return entry.name if entry.written else "", entry.declared, remote, bool(entry.diagnostic), _other_keys(listed)


def _other_keys(listed: Listed) -> dict[str, Any]:
    """Return what an entry says besides its components, its source and what is shown to people."""
    known = (*COMPONENT_KEYS, "name", "source", *_LISTING_KEYS.split())
    return {key: value for key, value in listed.entry.written.items() if key not in known}


def _rejection(plugin: Plugin) -> LoadWarning | None:
    rejections = (one for one in plugin.faults if one.code == plugins.PLUGIN_REJECTED.code)
    return next(rejections, plugin.faults[0]) if plugin.rejected else None


def _has_parts(plugin: Plugin) -> bool:
    hooks = plugin.hooks or plugin.mods or plugin.status_lines
    others = plugin.mcp_servers or plugin.output_styles or plugin.instructions or plugin.settings
    is_empty = plugin.rejected or not plugin.diagnostics or any(one.code == plugins.EMPTY.code for one in plugin.faults)
    return bool(hooks or others or any(plugin.components()) or not is_empty)


def _cause(error: Exception) -> str:
    return str(error) if isinstance(error, DryrigError) else f"dryrig itself failed: {error!r}"
