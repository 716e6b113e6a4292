"""`Tree`, the files of one side of a diff, listed from a folder or from a commit. None of its code runs."""

from __future__ import annotations

import bisect
import functools
import os
import posixpath
import stat
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from dryrig.agents.loader.common_format import MARKETPLACE, has_any
from dryrig.agents.personal_settings import personal_files
from dryrig.agents.sources.cache import entry_folder
from dryrig.core.errors import InvalidInput
from dryrig.explore.hints import TEST_PATH
from dryrig.files import git
from dryrig.files.documents import display_path
from dryrig.sandbox import trees
from dryrig.sandbox.mounts import contains_home

PLAIN, EXECUTABLE, LINK, SUBMODULE = "100644", "100755", "120000", "160000"
PACKAGE_FOLDERS = ("node_modules", ".venv")

_MAX_LINKS = 40
_MAX_NEARBY_TESTS = 2000


class File(NamedTuple):
    """A file at `location` on disk, or else the object `blob` of `repository`. `mode` is as git writes it."""

    mode: str
    location: str = ""
    blob: str = ""
    repository: Path = Path()
    crlf: bool = False  # Whether the working folder has this object with CRLF.
    indexed: str = ""  # The object that git has for the file at `location`, if that is untouched since.

    def link_target(self) -> str:
        if self.location:
            return os.readlink(self.location)
        return os.fsdecode(git.blobs(self.repository, [self.blob])[self.blob])


Files = dict[str, File]


@dataclass
class Tree:
    """One version of a folder. All paths are relative to it.

    Attributes:
        files: Its files. A link that leads out of it, into its repository, is replaced by what it leads to.
        folder: The real folder that holds `ignored`. For a commit, that is the working folder.
        ignored: The files and folders there that are no part of the version, though its code may need them.
        checkout: The git repository that `folder` is in.
        is_commit: Whether `files` come from a commit of that repository.
        nearby_tests: Returns the tests in the rest of its repository or marketplace, by their path there.
    """

    files: Files = field(default_factory=dict)
    folder: Path | None = None
    ignored: list[str] = field(default_factory=list)
    checkout: Path | None = None
    is_commit: bool = False
    nearby_tests: Callable[[], Files] = dict

    @functools.cached_property
    def _names(self) -> list[str]:
        return sorted(self.files)

    def below(self, path: str) -> Files:
        """Return the file at `path`, or the files in that folder."""
        if not path or path in self.files:
            return {path: self.files[path]} if path else self.files
        return {name: self.files[name] for name in _names_below(path, self._names)}

    def add(self, files: Files) -> None:
        self.files |= files
        vars(self).pop("_names", None)

    def subtree(self, path: str) -> Tree:
        """Return the tree of a subfolder."""
        if not path:
            return self
        real = _resolve(path, self._link_at)
        if real is None:
            return Tree()
        ignored = [name[len(real) + 1 :] for name in self.ignored if name.startswith(f"{real}/")]
        files = _self_contained(real, self.below, self._link_at)

        def nearby_tests() -> Files:
            return self.nearby_tests() | {name: self.files[name] for name in _tests_outside(real, self.files)}

        return Tree(files, self.folder and self.folder / real, ignored, self.checkout, self.is_commit, nearby_tests)

    def _link_at(self, path: str) -> str | None:
        file = self.files.get(path)
        return file.link_target() if file and file.mode == LINK else None


def checkout_of(folder: Path) -> Path | None:
    """Return the repository that a real folder belongs to. One that ignores the whole folder is not its repository."""
    top = None if entry_folder(folder) else git.repository_root(folder)
    return None if top and top != folder and git.ignored(top, [folder]) else top


def folder_tree(folder: Path) -> Tree:
    """Return the tree of a real folder, with its edits and with the new files that git would add."""
    checkout, fetched = checkout_of(folder), entry_folder(folder)
    # Links are followed only as far as installing follows them.
    above = (parent for parent in folder.parents if has_any(parent, MARKETPLACE))
    top = fetched or checkout or next(above, folder)
    top = folder if contains_home(top) else top
    disk, path = _Disk(top, checkout, is_fetched=bool(fetched)), _relative(folder, top)
    files = _self_contained(path, disk.below, disk.link_at)
    prefix, personal = f"{path}/" if path else "", personal_files(folder, in_subfolders=True) if checkout else ()
    ignored = [name.removeprefix(prefix) for name in sorted(disk.ignored) if name.startswith(prefix)]
    # A folder that holds personal settings is their author's own as a whole.
    ignored = [name for name in ignored if not any(f"{own}/".startswith(f"{name}/") for own in personal)]

    @functools.cache
    def nearby_tests() -> Files:
        listed = git.ls_files(top, "--cached", "--others") if checkout else disk.below("")
        return {name: file for test in _tests_outside(path, listed or ()) for name, file in disk.below(test).items()}

    return Tree(files, folder, ignored, checkout, nearby_tests=nearby_tests if path else dict)


def commit_tree(checkout: Path, commit: str, folder: Path, ignored: list[str]) -> Tree:
    """Return the tree of a real folder at a commit, which is empty if the commit lacks that folder."""
    path = _relative(folder, checkout)
    tree = Tree(dict(_committed(checkout, commit, ""))).subtree(path)
    return Tree(tree.files, folder, ignored, checkout, is_commit=True, nearby_tests=tree.nearby_tests)


def files_on_disk(folder: Path, path: str) -> Files:
    """Return the file at `path` in `folder`, or all the files in that subfolder, whatever git says of them."""
    return _Disk(folder, None, is_fetched=False, skips_packages=False).below(path)


def _names_below(folder: str, ordered: list[str]) -> list[str]:
    # In this order, 0 is the character after the slash.
    return ordered[bisect.bisect_left(ordered, f"{folder}/") : bisect.bisect_left(ordered, f"{folder}0")]


def _tests_outside(folder: str, names: Iterable[str]) -> list[str]:
    tests = [name for name in names if TEST_PATH.search(name.lower()) and not name.startswith(f"{folder}/")]
    return sorted(tests, key=lambda name: (posixpath.basename(folder) not in name, name))[:_MAX_NEARBY_TESTS]


def _relative(folder: Path, top: Path) -> str:
    return "/".join(folder.relative_to(top).parts)


def _committed(repository: Path, commit: str, prefix: str) -> Iterator[tuple[str, File]]:
    for name, entry in git.commit_entries(repository, commit).items():
        # Git would not check such a path out.
        if not {"..", ".", "", ".git"}.isdisjoint(name.lower().split("/")):
            continue
        inner = repository / name if entry.mode == SUBMODULE else None
        if inner and git.repository_root(inner) == inner.resolve():
            if not git.commit_of(inner, entry.blob):
                advice = f"run `git fetch` in {display_path(inner)}"
                raise InvalidInput(f"the submodule {prefix}{name} lacks the commit {entry.blob[:12]}; {advice}")
            yield from _committed(inner, entry.blob, f"{prefix}{name}/")
        else:
            yield prefix + name, File(entry.mode, "", entry.blob, repository)


class _Disk:
    """Lists parts of the folder `top`. `ignored` collects what it leaves out on the way."""

    def __init__(self, top: Path, checkout: Path | None, *, is_fetched: bool, skips_packages: bool = True) -> None:
        self._top, self._is_fetched, self._skips_packages = top, is_fetched, skips_packages and not is_fetched
        self._checkout = checkout
        self._tracked: dict[str, git.IndexEntry] = {}
        self._sorted: list[str] = []
        self._stamps: dict[str, tuple[int, int]] = {}
        self._ignored_by_git: set[str] = set()
        self._without_modes: set[Path] = set()
        self.ignored: set[str] = set()
        if checkout:
            self._read_repository(checkout)

    def _read_repository(self, repository: Path) -> None:
        def named(name: str) -> str:
            return f"{repository}/{name}".removeprefix(base).rstrip("/")

        base = os.path.join(self._top, "")
        self._tracked |= {named(name): entry for name, entry in git.index_entries(repository).items()}
        self._sorted = sorted(self._tracked)
        self._stamps |= {named(name): stamp for name, stamp in git.index_stamps(repository).items()}
        self._ignored_by_git.update(map(named, git.ls_files(repository, "--others", "--ignored", "--directory") or ()))
        if not git.is_enabled(repository, "core.fileMode", default=True):
            self._without_modes.add(repository)

    def link_at(self, path: str) -> str | None:
        return os.readlink(self._top / path) if os.path.islink(self._top / path) else None

    def below(self, path: str) -> Files:
        location, prefix = self._top / path, f"{path}/" if path else ""
        steps = [str(step) for step in (Path(path), *Path(path).parents)]
        if not os.path.lexists(location) or ".git" in path.split("/") or self._ignored_by_git.intersection(steps):
            return {}
        if location.is_symlink() or not location.is_dir():
            file = self._file(path, str(location), location.lstat())
            return {path: file} if file else {}
        files, cut = Files(), len(os.path.join(self._top, ""))
        try:
            for name, entry in trees.walk(str(location), skip=lambda entry: self._skips(entry.path[cut:], entry)):
                if file := self._file(prefix + name, entry.path, entry.stat(follow_symlinks=False)):
                    files[prefix + name] = file
        except trees.TooManyEntries:
            limit = f"{trees.MAX_ENTRIES:,} files and folders"
            raise InvalidInput(f"{display_path(location)} holds more than the limit of {limit}") from None
        for name, known in self._tracked.items():
            # A sparse checkout leaves files out, and a submodule need not be checked out.
            is_absent = not git.is_repository(self._top / name) if known.mode == SUBMODULE else known.is_frozen
            if is_absent and name.startswith(prefix):
                files.setdefault(name, File(known.mode, "", known.blob, known.top))
        return files

    def _skips(self, path: str, entry: os.DirEntry[str]) -> bool:
        if entry.name in (".git", ".dryrig"):
            return True
        # Python would take a file in there for the compiled form of either version.
        if entry.name == "__pycache__" and not self._is_fetched:
            return not self._tracks_below(path)
        is_ignored = path in self._ignored_by_git
        if entry.name in PACKAGE_FOLDERS and self._skips_packages:
            is_ignored = is_ignored or not self._tracks_below(path)
        if is_ignored:
            self.ignored.add(path)
        elif entry.is_dir(follow_symlinks=False) and git.is_repository(entry.path) and self._skips_packages:
            if self._checkout and not self._tracks_below(path):
                return True  # Another checkout, such as a linked work tree.
            self._read_repository(Path(entry.path))
        return is_ignored

    def _tracks_below(self, path: str) -> bool:
        return path in self._tracked or bool(_names_below(path, self._sorted))

    def _file(self, path: str, location: str, status: os.stat_result) -> File | None:
        if stat.S_ISLNK(status.st_mode):
            return File(LINK, location)
        if not stat.S_ISREG(status.st_mode):
            return None
        known, mode = self._tracked.get(path), EXECUTABLE if status.st_mode & stat.S_IXUSR else PLAIN
        if not known or known.mode not in (PLAIN, EXECUTABLE):
            return File(mode, location)
        is_untouched = self._stamps.get(path) == (status.st_ctime_ns, status.st_size)
        mode = known.mode if known.top in self._without_modes else mode
        return File(mode, location, indexed=known.blob if is_untouched else "")


def _resolve(path: str, link_at: Callable[[str], str | None]) -> str | None:
    """Return a path without links, or None if it leads out of the top folder or in a circle."""
    done: list[str] = []
    ahead, followed = path.split("/")[::-1], 0
    while ahead:
        step = ahead.pop()
        if step == "..":
            if not done:
                return None
            done.pop()
        elif step not in ("", "."):
            target = link_at("/".join([*done, step]))
            if target is None:
                done.append(step)
            elif (followed := followed + 1) > _MAX_LINKS or target.startswith("/"):
                return None
            else:
                ahead += target.split("/")[::-1]
    return "/".join(done)


def _self_contained(folder: str, below: Callable[[str], Files], link_at: Callable[[str], str | None]) -> Files:
    """Return the files of `folder`, relative to it, with what the links lead to that would break in a copy."""
    prefix = f"{folder}/" if folder else ""
    files = {name[len(prefix) :]: file for name, file in below(folder).items() if name != folder}
    link_at = functools.cache(link_at)

    def link_inside(name: str) -> str | None:
        return link_at(prefix + name)

    links = (name for name, file in files.items() if file.mode == LINK)
    pending: list[tuple[str, str, tuple[str, ...]]]
    pending = [(name, prefix + name, (folder,)) for name in links if folder and _resolve(name, link_inside) is None]
    for name, link, entered in pending:
        target = _resolve(link, link_at)
        # A link to a folder above would hold itself.
        if target is None or not target or any(f"{one}/".startswith(f"{target}/") for one in (*entered, link)):
            continue
        if behind := below(target):
            del files[name]
        for path, file in behind.items():
            inner = posixpath.normpath(name + path[len(target) :])
            files[inner] = file
            if file.mode == LINK:
                pending.append((inner, path, (*entered, link)))
        if len(files) > trees.MAX_ENTRIES:
            raise InvalidInput(f"the links of {folder} lead to more than the limit of {trees.MAX_ENTRIES:,} files")
    return files
