"""The temporary home of a run, with the CLI's folder in it. In real use its files would go to the user's home."""

import contextlib
import fnmatch
import functools
import os
import re
from collections.abc import Iterator

from dryrig.core.errors import InvalidInput
from dryrig.core.events import FileState
from dryrig.core.home_record import CACHES, HomeRecord
from dryrig.sandbox import trees
from dryrig.sandbox.supervisor_main import remove_tree

MAX_LISTED = 100
MAX_NEW_ENTRIES = 10_000
MAX_CACHE_ENTRIES = 200
MAX_WRITTEN_BYTES = 4 * 2**20

_UNLISTED = "~/ (it cannot be listed in full)"


class ConfigFolder:
    """The folder in the home where a CLI keeps its settings. `own` are globs for the files that the CLI writes."""

    def __init__(self, name: str, own: tuple[str, ...]) -> None:
        self.name, self.own = name, own

    @functools.cached_property
    def own_pattern(self) -> re.Pattern[str]:
        """The pattern for the CLI's own files, and everything under them, as `~/path`."""
        # `translate` ends each pattern with an anchor, which a slash may replace here.
        globs = "|".join(fnmatch.translate(glob)[:-2] for glob in self.own or ("/",))
        return re.compile(rf"~/{re.escape(self.name)}/(?:{globs})(?:/|\Z)")


class Home:
    """A run's home on the host. It lasts for the whole workspace. Paths in it are written as `~/path`.

    Args:
        location: Where to create it.
        config: The CLI's folder, which is created in it.
        project: The path of the project, if that is in the home too.
    """

    def __init__(self, location: str, config: ConfigFolder | None, project: str | None = None) -> None:
        self.location, self.config, self._project = location, config, project
        self._create()

    def _create(self) -> None:
        # The files that the test gave, and that no driver has taken.
        self.given: dict[str, bytes] = {}
        self._before: trees.Snapshot = {}
        self._watches_config = False
        os.mkdir(self.location)
        if self.config:
            os.mkdir(folder := f"{self.location}/{self.config.name}")
            self._before[f"~/{self.config.name}"] = trees.Entry(folder, "folder", None)

    def reset(self) -> None:
        """Make it a new home again. The project may not be in it."""
        remove_tree(self.location)
        self._create()

    def give(self, path: str, content: bytes) -> None:
        """Write one of the test's own files. Text that starts with `#!` is made executable."""
        if self._project and f"{path}/".startswith(f"{self._project}/"):
            raise InvalidInput(f"home: without the sandbox, {self._project} is the workspace", path=("home",))
        if self.config and path == f"~/{self.config.name}":
            raise InvalidInput(f"home: {path} is the CLI's folder; name a file in it", path=("home",))
        self.write(path, content, 0o755 if content.startswith(b"#!") else 0o644)
        # The CLI may add to a file of its own, but only the run deletes one.
        self._before.setdefault(path, trees.Entry(self.location + path[1:], "file", None))
        self.given[path] = content

    def write(self, path: str, content: bytes, mode: int = 0o644) -> None:
        """Write a file, which does not count as a write of the run. Raise InvalidInput if the test gave that file."""
        if path in self.given:
            raise InvalidInput(f"home: dryrig writes {path} itself, so it cannot be given", path=("home",))
        *folders, file = trees.write_below(self.location, path.removeprefix("~/"), content, mode)
        if self._is_own(path):
            return
        for folder in folders:
            self._before[f"~{folder.removeprefix(self.location)}"] = trees.Entry(folder, "folder", None)
        # Set back, so that a write in the same tick of the clock changes it.
        os.utime(file, (os.lstat(file).st_mtime - 1,) * 2)
        self._before[path] = trees.Entry(file, "file", os.lstat(file))

    def watch_config(self, *, is_listed: bool = False) -> None:
        """Count changes to the CLI's folder from the first call on. `is_listed` says that only `write` wrote there."""
        if self.config and not self._watches_config and not is_listed:
            folder = f"~/{self.config.name}"
            for path, entry in trees.walk(self.location + folder[1:]):
                if not self._is_own(f"{folder}/{path}"):
                    self._before[f"{folder}/{path}"] = _entry(entry)
        self._watches_config = True

    def watch_again(self) -> None:
        """Count changes from now on, as if the test had given all that is in the home."""
        # If it cannot be listed, `record` says so.
        with contextlib.suppress(OSError, trees.TooManyEntries):
            if not os.path.islink(self.location):
                found = dict(self._list([]))
                own = self._cli_files(found)
                self._before = {path: _entry(entry) for path, entry in found.items() if path not in own}

    def record(self) -> HomeRecord:
        """Return the state of the home. Nothing may be running in the workspace."""
        if os.path.islink(self.location):
            return HomeRecord(files=(FileState(path="~", change="modified", kind="link"),), unlisted=("~",))
        unlisted: list[str] = []
        if self.config and not self._watches_config:
            unlisted.append(f"~/{self.config.name}")
        try:
            found = dict(self._list(unlisted))
            own = self._cli_files(found)
            after = {path: _entry(entry) for path, entry in found.items() if path not in own}
            skipped = tuple(f"{folder}/" for folder in unlisted)
            watched = (path for path in self._before if path not in own and not f"{path}/".startswith(skipped))
            before = {path: self._before[path] for path in watched}
            files = trees.compare(before, after, max_written=MAX_WRITTEN_BYTES)
        except (OSError, trees.TooManyEntries):
            return HomeRecord(unlisted=("~",))
        given, clis, folders = (tuple(sorted(map(trees.storable, paths))) for paths in (self.given, own, unlisted))
        return HomeRecord(files=tuple(files), given=given, cli_files=clis, unlisted=folders, workspace=self._project)

    def _list(self, unlisted: list[str]) -> Iterator[tuple[str, os.DirEntry[str]]]:
        """Yield what is in the home, except in the folders `unlisted`, to which large caches are added."""
        start = len(self.location)

        def is_skipped(entry: os.DirEntry[str]) -> bool:
            path = f"~{entry.path[start:]}"
            if path.rpartition("/")[0] + "/" in CACHES and _is_large(entry):
                unlisted.append(path)
            return path in unlisted or path == self._project

        for path, entry in trees.walk(self.location, len(self._before) + MAX_NEW_ENTRIES, is_skipped):
            yield f"~/{path}", entry

    def _cli_files(self, found: dict[str, os.DirEntry[str]]) -> set[str]:
        """Return the CLI's own files, and the new folders in its folder that hold no other file."""
        if not self.config:
            return set()
        own, used, config = set(), set(), f"~/{self.config.name}/"
        # A folder comes after its entries in this order.
        for path, entry in reversed(found.items()):
            is_new_folder = entry.is_dir(follow_symlinks=False) and path not in self._before
            if path.startswith(config) and (self._is_own(path) or (is_new_folder and path not in used)):
                own.add(path)
            else:
                used.add(path.rpartition("/")[0])
        return own

    def _is_own(self, path: str) -> bool:
        return bool(self.config and self.config.own_pattern.match(path))


def written(record: HomeRecord) -> tuple[str, ...]:
    """Return the files that the run wrote or deleted in its home, except caches and the CLI's own."""
    if "~" in record.unlisted and not record.files:
        return (_UNLISTED,)
    return tuple(record.changes())[:MAX_LISTED]


def _entry(entry: os.DirEntry[str]) -> trees.Entry:
    kind = trees.entry_kind(entry)
    return trees.Entry(entry.path, kind, None if kind == "folder" else entry.stat(follow_symlinks=False))


def _is_large(entry: os.DirEntry[str]) -> bool:
    try:
        if entry.is_dir(follow_symlinks=False):
            list(trees.walk(entry.path, MAX_CACHE_ENTRIES))
    except (OSError, trees.TooManyEntries):
        return True
    return False
