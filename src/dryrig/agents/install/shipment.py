"""`Shipment`: how the files that users get by installing a plugin differ from those in its author's folder."""

from __future__ import annotations

import functools
import os
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Literal, NamedTuple

from dryrig.agents.install.installer import Installer
from dryrig.agents.install.repository import Repository, TrackedFile
from dryrig.agents.sources.cache import entry_folder
from dryrig.agents.world.git_rules import ignored_paths
from dryrig.files import git
from dryrig.sandbox import trees

_NEVER_SHIPPED = (".git", "node_modules", ".venv")


class Gap(NamedTuple):
    """Why users do not get a file as its author has it. `path` is the file, or the folder or link that is the cause."""

    kind: Literal["outside", "name", "link", "ignored", "submodule", "lfs", "crlf", "mode"]
    path: Path


class Shipment:
    """The plugin in `folder`, from the marketplace in `base` if it has one. Nothing is copied, and nothing runs.

    A file that git does not track yet is shipped unless git ignores it. So is one that is in no repository yet.
    """

    def __init__(self, folder: Path, base: Path | None, installer: Installer) -> None:
        self.root, self._installer = Path(os.path.realpath(folder)), installer
        self._fetched = entry_folder(self.root)
        self._checkout = None if self._fetched else git.repository_root(self.root)
        self.top = Path(os.path.realpath(base)) if base else self._fetched or self._checkout or self.root

    def gaps(self, paths: Collection[Path], started: Collection[Path] = ()) -> dict[Path, Gap]:
        """Return the gap of each existing path that has one. `started` are those of them that must be executable."""
        found: dict[Path, Gap] = {}
        real: dict[Path, Path] = {}
        for path in filter(os.path.exists, paths):
            if not path.is_relative_to(self.root):
                shared = Path(os.path.commonpath([path, self.root]))
                found[path] = Gap("outside", shared.joinpath(*path.relative_to(shared).parts[:1]))
            elif link := next((step for step in _steps(path, self.root) if self._is_dropped(step)), None):
                found[path] = Gap("link", link)
            else:
                real[path] = Path(os.path.realpath(path))
        if not real:
            return found
        ignored = self.ignored({step for target in real.values() for step in _steps(target, self.top)})
        tracked = self._tracked(real.values())
        for path, target in real.items():
            file = tracked.get(target)
            if target in ignored:
                found[path] = Gap("ignored", next(step for step in _steps(target, self.top) if step in ignored))
            elif (nested := self._nested_repository(target)) and file is None and target.is_file():
                found[path] = Gap("submodule", nested)
            elif file and file.conversion == "lfs":
                found[path] = Gap("lfs", path)
            elif file and path in started and file.conversion == "crlf":
                found[path] = Gap("crlf", path)
            elif file and path in started and not file.executable and os.access(target, os.X_OK):
                found[path] = Gap("mode", path)
        return found

    @functools.cached_property
    def followed_links(self) -> dict[Path, Path]:
        """The links that lead out of the plugin and that installing replaces with a copy, each with its target."""
        if self.top == self.root:
            return {}
        entries = trees.walk(str(self.root), skip=lambda entry: entry.name in _NEVER_SHIPPED)
        links = {self.root / name: Path(os.path.realpath(entry)) for name, entry in entries if entry.is_symlink()}
        outward = {link: real for link, real in links.items() if not real.is_relative_to(self.root)}
        return {link: real for link, real in outward.items() if not self._is_dropped(link)}

    def files_behind(self, link: Path) -> Iterator[tuple[Path, Path]]:
        """Yield each file that is installed in place of a followed link, with the file that it is a copy of."""
        pending, found = [link], dict[Path, Path]()
        for path in pending:
            real = Path(os.path.realpath(path))
            is_loop = any(os.path.realpath(parent) == str(real) for parent in path.parents)
            if self._is_dropped(path) or ".git" in real.parts[len(self.top.parts) :] or is_loop:
                continue
            if len(pending) > trees.MAX_ENTRIES:
                raise trees.TooManyEntries
            if real.is_dir():
                pending += sorted(path.iterdir())
            elif real.is_file():
                found[path] = real
        ignored = self.ignored(found.values())
        return ((path, real) for path, real in found.items() if real not in ignored)

    def ignored(self, paths: Collection[Path]) -> set[Path]:
        """Return those of the real paths below `top` that git does not track, and would not add."""
        if self._fetched or not paths:
            return set()
        if self._is_in_git:
            assert self._checkout
            return git.ignored(self._checkout, [path for path in paths if not self._nested_repository(path)])
        folders = {self.top, *(step for path in paths for step in _steps(path.parent, self.top))}
        texts = {folder: trees.read_regular_file(folder / ".gitignore", trees.MAX_FILE_BYTES) for folder in folders}
        rules = {str((at / ".gitignore").relative_to(self.top)): text.encode() for at, text in texts.items() if text}
        names = {f"{path.relative_to(self.top)}{'/' if path.is_dir() else ''}": path for path in paths}
        return {names[name] for name in ignored_paths(names, rules, self.top) if name in names} if rules else set()

    @functools.cached_property
    def _is_in_git(self) -> bool:
        """A repository that ignores the whole marketplace or plugin, such as one in the home, is not its repository."""
        folder = self.root if self.top == self._checkout else self.top
        if self._checkout is None or not folder.is_relative_to(self._checkout):
            return False
        if is_nested := folder != self._checkout and git.ignored(self._checkout, [folder]):
            self.top = folder
        return not is_nested

    def _is_dropped(self, path: Path) -> bool:
        if not path.is_symlink():
            return False
        real = Path(os.path.realpath(path))
        # An absolute link leads nowhere in a user's clone.
        if os.path.isabs(os.readlink(path)) or not real.is_relative_to(self.top):
            return True
        return not self._installer.keeps_links

    def _nested_repository(self, path: Path) -> Path | None:
        nested = git.repository_root(path.parent) if self._checkout else None
        return nested if nested != self._checkout else None

    def _tracked(self, paths: Collection[Path]) -> dict[Path, TrackedFile]:
        if not (self._is_in_git and paths):
            return {}
        repository = Repository(self.root, submodules=self._installer.fetches_submodules)
        names = [repository.name_of(path) for path in paths if path.is_file()]
        return {
            repository.top / name: file
            for name, file in repository.files(filter(repository.tracks, names), ".").items()
        }


def _steps(path: Path, top: Path) -> list[Path]:
    """Return the folders from below `top` down to `path`, and `path` itself."""
    return [step for step in (*reversed(path.parents), path) if step != top and step.is_relative_to(top)]
