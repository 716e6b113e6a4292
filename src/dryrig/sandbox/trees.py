"""Copying a folder, and seeing what changed in it. No link in a workspace is ever followed."""

from __future__ import annotations

import contextlib
import os
import shutil
import stat
from collections.abc import Callable, Collection, Iterable, Iterator
from pathlib import Path
from typing import Literal, NamedTuple

from dryrig.core.errors import InvalidInput
from dryrig.core.events import FileState

MAX_ENTRIES = 200_000
MAX_COPY_BYTES = 4 * 2**30
MAX_FILE_BYTES = 4 * 2**20
MAX_WRITTEN_BYTES = 32 * 2**20
MAX_UNCHANGED_BYTES = 2 * 2**20
MAX_UNCHANGED_FILES = 500

_LISTABLE = stat.S_IRUSR | stat.S_IXUSR

Kind = Literal["file", "folder", "link", "other"]


class Seen(NamedTuple):
    """One path. `status` is None where nothing can have written to it."""

    location: str
    kind: Kind
    status: os.stat_result | None


Listing = dict[str, os.DirEntry[str]]
Snapshot = dict[str, Seen]


class TooManyEntries(Exception):
    """`folders` are enough to hold them."""

    def __init__(self, folders: Iterable[str] = ()) -> None:
        super().__init__()
        self.folders = folders


def walk(
    root: str, limit: int = MAX_ENTRIES, skip: Callable[[os.DirEntry[str]], bool] | None = None
) -> Iterator[tuple[str, os.DirEntry[str]]]:
    """Each relative path under `root`, shallowest first."""
    folders, seen, base = [""], 0, os.path.join(root, "")
    for listed, folder in enumerate(folders, start=1):
        with os.scandir(base + folder) as entries:
            for entry in entries:
                if skip and skip(entry):
                    continue
                if (seen := seen + 1) > limit:
                    raise TooManyEntries([base + one for one in folders[:listed]])
                if entry.is_dir(follow_symlinks=False):
                    folders.append(f"{folder}{entry.name}/")
                yield folder + entry.name, entry


def list_source(source: Path, skip: Collection[str] = ()) -> tuple[Listing, list[str]]:
    """What of the real folder `source` belongs in a workspace, and what does not. `skip` holds absolute paths."""
    left_out = []

    def is_left_out(entry: os.DirEntry[str]) -> bool:
        kind = kind_of(entry)
        # A `.git` file points at the user's real repository, which git would then write to.
        if kind == "other" or entry.name == ".dryrig" or entry.path in skip or (entry.name, kind) == (".git", "file"):
            left_out.append(os.path.relpath(entry.path, source))
            return True
        return False

    try:
        return dict(walk(str(source), skip=is_left_out)), left_out
    except TooManyEntries:
        raise InvalidInput(f"{source} holds more than the limit of {MAX_ENTRIES:,} files and folders") from None


def snapshot(root: Path, limit: int = MAX_ENTRIES, *, unlock: bool = False, without: str = "") -> Snapshot:
    """With `unlock`, folders that a run has closed to their owner are opened again. They are seen as they were."""
    if unlock:
        _unlock(str(root), os.lstat(root))
    # Listed in full first: a folder past the limit is then given up before any file is examined.
    entries = []
    for path, entry in walk(str(root), limit, (lambda entry: entry.name == without) if without else None):
        entries.append((path, entry))
        if unlock and entry.is_dir(follow_symlinks=False):
            _unlock(entry.path, entry.stat(follow_symlinks=False))
    return {path: Seen(entry.path, kind_of(entry), entry.stat(follow_symlinks=False)) for path, entry in entries}


class Crowded:
    """Remembers the last folder that was past a limit, since finding that out takes as long as a small hook runs."""

    def __init__(self) -> None:
        self._last: tuple[Path | None, int, dict[str, tuple[int, ...]]] = None, 0, {}

    def note(self, root: Path, limit: int, error: TooManyEntries) -> None:
        with contextlib.suppress(OSError):
            self._last = root, limit, {folder: signature(os.stat(folder)) for folder in error.folders}

    def still(self, root: Path, limit: int) -> bool:
        """True if none of the folders that took it past the limit has gained or lost an entry."""
        *known, folders = self._last
        try:
            return known == [root, limit] and all(signature(os.stat(one)) == was for one, was in folders.items())
        except OSError:
            return False


def _unlock(folder: str, status: os.stat_result) -> None:
    if stat.S_ISDIR(status.st_mode) and status.st_mode & _LISTABLE != _LISTABLE:
        os.chmod(folder, status.st_mode | _LISTABLE)


def was_written(before: Seen, after: Seen) -> bool:
    if before.kind != after.kind:
        return True
    if before.kind == "folder":
        return after.status is not None and after.status.st_mode != (before.status or os.lstat(before.location)).st_mode
    return signature(before.status) != signature(after.status)


def compare(before: Snapshot, after: Snapshot, differs: Callable[[Seen, Seen], bool] = was_written) -> list[FileState]:
    """Every path that there is, and those that are gone."""
    states = [
        FileState(path=storable(path), change="deleted", kind=before[path].kind) for path in before.keys() - after
    ]
    room = {True: MAX_WRITTEN_BYTES, False: MAX_UNCHANGED_BYTES}
    unchanged_files = 0
    for path, seen in after.items():
        written = path not in before or differs(before[path], seen)
        text = None
        if seen.kind == "file" and (written or unchanged_files < MAX_UNCHANGED_FILES):
            size = (seen.status or os.lstat(seen.location)).st_size
            if size <= min(MAX_FILE_BYTES, room[written]):
                text = read_regular_file(seen.location, MAX_FILE_BYTES)
                room[written] -= size
            unchanged_files += not written
        change: Literal["created", "modified", "unchanged"]
        change = "unchanged" if not written else "modified" if path in before else "created"
        states.append(FileState(path=storable(path), change=change, kind=seen.kind, text=text))
    return sorted(states, key=lambda state: state.path)


def read_regular_file(path: str | Path, limit: int) -> str | None:
    """The text of a file that a run could have replaced by a link or a pipe; None if it did, or it is too long."""
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    except OSError:
        return None
    try:
        status = os.fstat(descriptor)
        if not stat.S_ISREG(status.st_mode) or status.st_size > limit:
            return None
        data = b""
        while len(data) < status.st_size and (chunk := os.read(descriptor, status.st_size - len(data))):
            data += chunk
        return data.decode(errors="replace")
    finally:
        os.close(descriptor)


def copy_tree(
    source: Path, entries: Listing, target: Path, *, follow_outside_links: bool, present: Collection[str] = ()
) -> list[str]:
    """Copy `entries` so that no write to the copy can reach them. Returns the links that lead out and still do.

    With `follow_outside_links`, a relative link that leads out is made absolute, so that it still resolves.
    `present` holds the files and folders that `target` already has.
    """
    sizes = (entry.stat(follow_symlinks=False).st_size for entry in entries.values())
    if sum(sizes) > MAX_COPY_BYTES:
        raise InvalidInput(f"{source} holds more than the limit of {MAX_COPY_BYTES // 2**30} GiB")
    outside = []
    target.mkdir(parents=True, exist_ok=True)
    for path, entry in entries.items():
        if path in present:
            continue
        copy, status = os.path.join(target, path), entry.stat(follow_symlinks=False)
        if stat.S_ISDIR(status.st_mode):
            os.makedirs(copy, exist_ok=True)
        elif not stat.S_ISLNK(status.st_mode):
            shutil.copyfile(entry.path, copy)
            os.chmod(copy, status.st_mode & 0o777 | 0o600)
            os.utime(copy, ns=(status.st_atime_ns, status.st_mtime_ns))
        elif within := link_within(entry.path, str(source)):
            os.symlink(within, copy)
        elif follow_outside_links:
            os.symlink(os.path.realpath(entry.path), copy)
        else:
            os.symlink(os.readlink(entry.path), copy)
            outside.append(path)
    return outside


def link_within(link: str, root: str) -> str | None:
    """The relative way to where `link` ends, or None if that is outside `root`."""
    real = os.path.realpath(link)
    return os.path.relpath(real, os.path.dirname(link)) if Path(real).is_relative_to(root) else None


def signature(status: os.stat_result | None) -> tuple[int, ...]:
    # The change time gives away an edit that put the modification time back.
    return (status.st_mode, status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino) if status else ()


def kind_of(entry: os.DirEntry[str]) -> Kind:
    if entry.is_file(follow_symlinks=False):
        return "file"
    return "folder" if entry.is_dir(follow_symlinks=False) else "link" if entry.is_symlink() else "other"


def storable(path: str) -> str:
    return path if path.isascii() else os.fsencode(path).decode(errors="backslashreplace")
