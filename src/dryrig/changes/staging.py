"""Copies of a plugin's two versions, which differ only by the change: same folder name, packages and build output."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from dryrig.agents.dependencies.api import originals
from dryrig.agents.plugin import Plugin
from dryrig.agents.registry import profile_for
from dryrig.audit.components import MarketplaceEntry, load_for_audit
from dryrig.audit.components.installed_copy import InstalledPlugin
from dryrig.changes.contents import Copier, changed_files
from dryrig.changes.reach import Reach
from dryrig.changes.trees import LINK, PACKAGE_FOLDERS, Files, Tree, files_on_disk
from dryrig.sandbox.copies import SMALL_FOLDER, is_small
from dryrig.sandbox.trees import read_regular_file

_MAX_NEARBY_TESTS, _MAX_TEST_BYTES = 200, 2**19
_MAY_LOAD = re.compile(r"^(?:\.|(?:skills|commands|agents|hooks|bin)/)|/\.|\.md$")


@dataclass
class Staged:
    """The copies of both versions, in the order old, new.

    Attributes:
        plugins: What the CLI loads from each. A version that does not exist is an empty plugin.
        reach: What may be reached in each.
        changed: The files that differ between the copies.
        shared: The ignored files that both copies have from one folder, other than packages.
    """

    plugins: list[Plugin]
    reach: list[Reach]
    changed: set[str]
    shared: set[str]


@contextlib.contextmanager
def stage(
    trees: list[Tree], entries: list[MarketplaceEntry | None], changed: set[str], roots: list[Path], cli: str
) -> Iterator[Staged]:
    """Write each tree to its root, as its entry in a marketplace would install it."""
    copier, ignored, bulk = Copier(), _Ignored(trees, roots), _bulk(trees[1], changed)
    left_out = {name for files in bulk.values() for name in files}
    for tree, root in zip(trees, roots, strict=True):
        copier.write({name: file for name, file in tree.files.items() if name not in left_out}, root)
        _mark_repository(trees, root, cli)
    large = [name for name in ignored.names if not ignored.is_small(name)]
    ignored.copy([name for name in ignored.names if ignored.is_small(name)], copier)

    def load(folders: list[Path]) -> Staged:
        pairs = zip(trees, folders, strict=True)
        loaded = [load_for_audit(folder, cli) if tree.files else empty_plugin(folder, cli) for tree, folder in pairs]
        names = [{*tree.files, *ignored.copied} for tree in trees]
        return Staged(loaded, list(map(Reach, loaded, names)), changed | ignored.changed, ignored.shared)

    # A large folder, such as an application's sources or a compiler's output, is copied only if it may be used.
    while True:
        staged = load(roots)
        words = {word for reach in staged.reach for word in reach.words}
        words |= {name.partition("/")[0] for reach in staged.reach for name in reach.files.keys() & left_out}
        needed = [name for name in large if os.path.basename(name) in words]
        if not needed and words.isdisjoint(bulk):
            break
        ignored.copy(needed, copier)
        large = [name for name in large if name not in needed]
        for files in [bulk.pop(folder) for folder in words & bulk.keys()]:
            for root in roots:
                copier.write(files, root)

    with contextlib.ExitStack() as stack:
        folders = list(roots)
        for index, (entry, root) in enumerate(zip(entries, roots, strict=True)):
            if entry and entry.declared:
                own = replace(entry, source=root, base=root)
                folders[index] = stack.enter_context(InstalledPlugin(root, own, cli)).folder.resolve()
        if folders != roots:
            staged = load(folders)
            staged.changed = changed_files(*(files_on_disk(folder, "") for folder in folders))
        for index, folder in enumerate(folders):
            originals[folder] = [tree.folder for tree in (trees[index], trees[1 - index]) if tree.folder]
            stack.callback(originals.pop, folder)
        yield staged


def nearby_tests(trees: list[Tree], words: Collection[str], scratch: Path) -> dict[str, tuple[str, str]]:
    """Return both texts of each changed test outside the plugin that has one of `words` in its path or text."""
    old, new = (tree.nearby_tests() for tree in trees)
    changed = sorted(changed_files(old, new))[:_MAX_NEARBY_TESTS]
    for files, side in ((old, "old"), (new, "new")):
        Copier().write(
            {name: files[name] for name in changed if name in files and files[name].mode != LINK}, scratch / side
        )

    def text(side: str, name: str) -> str:
        return read_regular_file(scratch / side / name, _MAX_TEST_BYTES) or ""

    tests = {name: (text("old", name), text("new", name)) for name in changed}
    return {
        name: texts for name, texts in tests.items() if any(word in one for word in words for one in (name, *texts))
    }


def empty_plugin(root: Path, cli: str) -> Plugin:
    return Plugin(name=root.name, root=root, kind="plugin", cli=cli)


def _bulk(tree: Tree, changed: set[str]) -> dict[str, Files]:
    """Return the unchanged files that no CLI loads by itself, in each top folder that has very many of them."""
    folders: dict[str, Files] = {}
    for name, file in tree.files.items():
        if "/" in name and name not in changed and not _MAY_LOAD.search(name):
            folders.setdefault(name.partition("/")[0], {})[name] = file
    return {folder: files for folder, files in folders.items() if len(files) > SMALL_FOLDER}


def _mark_repository(trees: list[Tree], root: Path, cli: str) -> None:
    """Give the copy of a repository an empty `.git`, if it would otherwise not be taken for a project."""
    kind_of = profile_for(cli).load_layout().kind_of
    if any(tree.checkout and tree.checkout == tree.folder for tree in trees) and kind_of(root) == "plugin":
        (root / ".git").mkdir()
        if kind_of(root) == "plugin":
            (root / ".git").rmdir()


class _Ignored:
    """The ignored files of the working folders. A version that lacks one gets the other's."""

    def __init__(self, trees: list[Tree], roots: list[Path]) -> None:
        self._trees, self._roots = trees, roots
        self._holders: dict[str, list[Path]] = {}
        for tree in trees:
            for name in tree.ignored:
                assert tree.folder
                self._holders.setdefault(name, []).append(tree.folder)
        # What a commit has and the working folder ignores was removed from git, which is a change for its users.
        self.names = [name for name in self._holders if not any(tree.below(name) for tree in trees)]
        self._small = {name for name in self.names if all(_is_small(at / name) for at in self._holders[name])}
        self.copied: set[str] = set()
        self.changed: set[str] = set()
        self.shared: set[str] = set()

    def is_small(self, name: str) -> bool:
        return name in self._small

    def copy(self, names: list[str], copier: Copier) -> None:
        for name in names:
            first, last = self._holders[name][0], self._holders[name][-1]
            # Two working folders each keep their own build, but no log or `.env` may set them apart.
            new = files_on_disk(last, name)
            old = files_on_disk(first, name) if first != last and os.path.isdir(first / name) else new
            for files, tree, root in zip((old, new), self._trees, self._roots, strict=True):
                if tree.files:
                    copier.write(files, root)
            if os.path.basename(name) not in PACKAGE_FOLDERS:
                self.copied.update(old, new)
                if old is new:
                    self.shared.update(new)
                else:
                    self.changed |= changed_files(old, new)


def _is_small(path: Path) -> bool:
    return is_small(path) if path.is_dir() and not path.is_symlink() else path.lstat().st_size <= 2**20
