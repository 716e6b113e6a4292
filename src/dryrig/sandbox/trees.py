"""Listing, copying and comparing folder trees. Links in a workspace are never followed."""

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

_ONE_READ_BYTES = 2**16
_LISTABLE = stat.S_IRUSR | stat.S_IXUSR

Kind = Literal["file", "folder", "link", "other"]


class Entry(NamedTuple):
    """One path in a snapshot. `status` is None if nothing can have written to it."""

    location: str
    kind: Kind
    status: os.stat_result | None


Listing = dict[str, os.DirEntry[str]]
Snapshot = dict[str, Entry]


class TooManyEntries(Exception):
    """Raised when a tree is over the limit. `folders` are the ones that were listed up to that point."""

    def __init__(self, folders: Iterable[str] = ()) -> None:
        super().__init__()
        self.folders = folders


def walk(
    root: str, limit: int = MAX_ENTRIES, skip: Callable[[os.DirEntry[str]], bool] | None = None
) -> Iterator[tuple[str, os.DirEntry[str]]]:
    """Yield each relative path under `root` with its entry, breadth first."""
    folders, count, base = [""], 0, os.path.join(root, "")
    for listed, folder in enumerate(folders, start=1):
        with os.scandir(base + folder) as entries:
            for entry in entries:
                if skip and skip(entry):
                    continue
                if (count := count + 1) > limit:
                    raise TooManyEntries([base + name for name in folders[:listed]])
                if entry.is_dir(follow_symlinks=False):
                    folders.append(f"{folder}{entry.name}/")
                yield folder + entry.name, entry


def list_source(source: Path, skip: Callable[[str], bool] = lambda _: False) -> tuple[Listing, list[str]]:
    """Return the entries of `source` to copy, and the relative paths left out. `skip` is given absolute paths."""
    left_out = []

    def is_left_out(entry: os.DirEntry[str]) -> bool:
        kind = entry_kind(entry)
        # A `.git` file points at the user's real repository, which git would then write to.
        if kind == "other" or entry.name == ".dryrig" or skip(entry.path) or (entry.name, kind) == (".git", "file"):
            left_out.append(os.path.relpath(entry.path, source))
            return True
        return False

    try:
        return dict(walk(str(source), skip=is_left_out)), left_out
    except TooManyEntries:
        raise InvalidInput(f"{source} holds more than the limit of {MAX_ENTRIES:,} files and folders") from None


def snapshot(root: Path, limit: int = MAX_ENTRIES, *, unlock: bool = False, without: str = "") -> Snapshot:
    """Return the state of every path under `root`, except entries named `without`.

    With `unlock`, folders that the run made unreadable are made readable. The snapshot has their earlier mode.
    """
    if unlock:
        _unlock(str(root), os.lstat(root))
    # List everything first, so that a folder over the limit is rejected before any file is examined.
    entries = []
    for path, entry in walk(str(root), limit, (lambda entry: entry.name == without) if without else None):
        entries.append((path, entry))
        if unlock and entry.is_dir(follow_symlinks=False):
            _unlock(entry.path, entry.stat(follow_symlinks=False))
    return {path: Entry(entry.path, entry_kind(entry), entry.stat(follow_symlinks=False)) for path, entry in entries}


class OversizeCache:
    """Remembers the last folder that was over a limit, since listing it takes as long as a small hook runs."""

    def __init__(self) -> None:
        self._last: tuple[Path | None, int, dict[str, tuple[int, ...]]] = None, 0, {}

    def remember(self, root: Path, limit: int, error: TooManyEntries) -> None:
        with contextlib.suppress(OSError):
            self._last = root, limit, {folder: signature(os.stat(folder)) for folder in error.folders}

    def check(self, root: Path, limit: int) -> None:
        """Raise TooManyEntries if `root` was over `limit`, and none of the folders listed then has changed."""
        *known, folders = self._last
        with contextlib.suppress(OSError):
            if known == [root, limit] and all(signature(os.stat(path)) == old for path, old in folders.items()):
                raise TooManyEntries


def _unlock(folder: str, status: os.stat_result) -> None:
    if stat.S_ISDIR(status.st_mode) and status.st_mode & _LISTABLE != _LISTABLE:
        os.chmod(folder, status.st_mode | _LISTABLE)


def was_written(before: Entry, after: Entry) -> bool:
    if before.kind != after.kind:
        return True
    if before.kind == "folder":
        return after.status is not None and after.status.st_mode != (before.status or os.lstat(before.location)).st_mode
    return signature(before.status) != signature(after.status)


def compare(
    before: Snapshot,
    after: Snapshot,
    differs: Callable[[Entry, Entry], bool] = was_written,
    *,
    max_written: int | None = None,
) -> list[FileState]:
    """Return the state of every path in either snapshot, with the text of as many files as the limits allow."""
    states = [
        FileState(path=storable(path), change="deleted", kind=before[path].kind) for path in before.keys() - after
    ]
    bytes_left = {"written": max_written or MAX_WRITTEN_BYTES, "unchanged": MAX_UNCHANGED_BYTES}
    unchanged_files = 0
    for path, entry in after.items():
        change: Literal["created", "modified", "unchanged"] = "created"
        if path in before:
            change = "modified" if differs(before[path], entry) else "unchanged"
        budget = "unchanged" if change == "unchanged" else "written"
        text = None
        # Git's objects are not text, and would use up the budget.
        has_room = budget == "written" or (
            unchanged_files < MAX_UNCHANGED_FILES and not path.startswith(".git/objects/")
        )
        if entry.kind == "file" and has_room:
            size = (entry.status or os.lstat(entry.location)).st_size
            if size <= min(MAX_FILE_BYTES, bytes_left[budget]):
                text = read_regular_file(entry.location, MAX_FILE_BYTES)
                bytes_left[budget] -= size
            if change == "unchanged":
                unchanged_files += 1
        states.append(FileState(path=storable(path), change=change, kind=entry.kind, text=text))
    return sorted(states, key=lambda state: state.path)


def read_regular_file(path: str | Path, limit: int) -> str | None:
    """Return a file's text, or None if it is over `limit` or a run replaced it with a link or a pipe."""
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


def write_below(root: str, path: str, content: bytes, mode: int = 0o644) -> list[str]:
    """Write a file under `root`, replacing any link on the way. Return the new folders, and then the file."""
    location, made = root, []
    *folders, name = path.split("/")
    for folder in folders:
        location += f"/{folder}"
        try:
            os.mkdir(location)
        except FileExistsError:
            if not os.path.islink(location):
                continue
            os.unlink(location)
            os.mkdir(location)
        made.append(location)
    location += f"/{name}"
    flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
    try:
        descriptor = os.open(location, flags, mode)
    except FileExistsError:
        os.unlink(location)
        descriptor = os.open(location, flags, mode)
    _write(descriptor, content)
    return [*made, location]


def _read(path: str) -> bytes:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        return b"".join(iter(lambda: os.read(descriptor, _ONE_READ_BYTES), b""))
    finally:
        os.close(descriptor)


def _write(descriptor: int, content: bytes) -> None:
    """Write all of `content`, and close the descriptor."""
    try:
        while content:
            content = content[os.write(descriptor, content) :]
    finally:
        os.close(descriptor)


def remove_below(root: Path, path: str) -> None:
    """Remove a file under `root`, and the folders that this leaves empty."""
    (root / path).unlink()
    with contextlib.suppress(OSError):
        for folder in Path(path).parents[:-1]:
            (root / folder).rmdir()


def copy_tree(
    source: Path, entries: Listing, target: Path, *, follow_outside_links: bool, present: Collection[str] = ()
) -> list[str]:
    """Copy `entries`, except those `present`, so that no write to the copy can reach the originals.

    A link to outside `source` is made absolute with `follow_outside_links`. Otherwise it is copied as it is, and
    returned.
    """
    sizes = (entry.stat(follow_symlinks=False).st_size for entry in entries.values())
    if sum(sizes) > MAX_COPY_BYTES:
        raise InvalidInput(f"{source} holds more than the limit of {MAX_COPY_BYTES // 2**30} GiB")
    outside = []
    os.makedirs(target, exist_ok=True)
    for path, entry in entries.items():
        if path in present:
            continue
        copy, status = f"{target}/{path}", entry.stat(follow_symlinks=False)
        if stat.S_ISDIR(status.st_mode):
            with contextlib.suppress(FileExistsError):
                os.mkdir(copy)
        elif not stat.S_ISLNK(status.st_mode):
            _copy_file(entry.path, copy, status)
        elif within := link_within(entry.path, str(source)):
            os.symlink(within, copy)
        elif follow_outside_links:
            os.symlink(os.path.realpath(entry.path), copy)
        else:
            os.symlink(os.readlink(entry.path), copy)
            outside.append(path)
    return outside


def _copy_file(source: str, target: str, status: os.stat_result) -> None:
    if status.st_size > _ONE_READ_BYTES:
        shutil.copyfile(source, target)
    else:
        # Most files are small, and this takes less than half as many system calls.
        _write(os.open(target, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), _read(source))
    os.chmod(target, status.st_mode & 0o777 | 0o600)
    os.utime(target, ns=(status.st_atime_ns, status.st_mtime_ns))


def link_within(link: str, root: str) -> str | None:
    """Return the relative path to the final target of `link`, or None if that is outside `root`."""
    real = os.path.realpath(link)
    return os.path.relpath(real, os.path.dirname(link)) if Path(real).is_relative_to(root) else None


def signature(status: os.stat_result | None) -> tuple[int, ...]:
    """Return a value that changes whenever the file is written."""
    # The change time reveals an edit that restored the modification time.
    return (status.st_mode, status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino) if status else ()


def entry_kind(entry: os.DirEntry[str]) -> Kind:
    if entry.is_file(follow_symlinks=False):
        return "file"
    if entry.is_dir(follow_symlinks=False):
        return "folder"
    return "link" if entry.is_symlink() else "other"


def storable(path: str) -> str:
    """Return `path` with undecodable bytes escaped, so that it can be saved as JSON."""
    return path if path.isascii() else os.fsencode(path).decode(errors="backslashreplace")
