"""`Snapshot`: private copies of the user's folders, for a measured run to use in their place."""

from __future__ import annotations

import contextlib
import errno
import functools
import os
import re
import shutil
import tempfile
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any

from dryrig.core.batch import once_per_batch
from dryrig.sandbox import trees
from dryrig.sandbox.mounts import contains_home, is_within
from dryrig.sandbox.supervisor import Supervisor, unlink_tree

# A larger folder or file is linked and not copied, unless the run is known to need it.
_MAX_ENTRIES, _MAX_BYTES = 500, 16 * 2**20
_MAX_COPIED = 20_000
_BLOCK_BYTES = 4096


class Snapshot:
    """Copies of real folders as they are now. Each has its whole path below `top`, so `..` leads to the others.

    The folders on the way to each path of `needed` are always copied, never linked. A path in `written` may
    lead to one of the folders through a link, which is then another name for it.
    """

    def __init__(self, folders: Iterable[str], needed: Collection[str], written: Iterable[str]) -> None:
        folders = set(folders)
        self.folders = tuple(sorted(one for one in folders if not is_within(one, tuple(folders - {one}))))
        self._needed = {str(folder) for path in (*needed, *folders) for folder in (Path(path), *Path(path).parents)}
        self.top = tempfile.mkdtemp(dir=_parent())
        self._room = _MAX_COPIED
        self.size = 0  # About the bytes that it takes on a disk.
        spelled = {str(folder): os.path.realpath(folder) for path in written for folder in Path(path).parents}
        self._names = {name: real for name, real in spelled.items() if self.holds(real)}
        self._names |= {folder: folder for folder in self.folders}
        names = "|".join(map(re.escape, sorted(self._names, key=len)))
        self._mention = re.compile(rf"(?<![\w./])(?:{names})(?![\w.-])")
        try:
            for folder in self.folders:
                self._copy(folder)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        unlink_tree(self.top, None)

    def holds(self, path: str) -> bool:
        return is_within(path, self.folders)

    def moved(self, value: Any) -> Any:
        """Return `value` with the copies' paths in place of the folders' own, in every string."""
        if isinstance(value, str):
            return self._mention.sub(lambda found: self.top + self._names[found[0]], value)
        if isinstance(value, Mapping):
            return {key: self.moved(item) for key, item in value.items()}
        return type(value)(map(self.moved, value)) if type(value) in (list, tuple) else value

    def _copy(self, folder: str) -> None:
        os.makedirs(self.top + folder, exist_ok=True)
        is_personal = contains_home(folder)
        for entry in os.scandir(folder):
            copy, kind = self.top + entry.path, trees.entry_kind(entry)
            # A `.git` file points at the user's real repository.
            if entry.name == ".dryrig" or (entry.name, kind) == (".git", "file") or entry.path == _parent():
                continue
            if not (room := self._room):
                raise OSError(errno.EFBIG, f"it has more than {_MAX_COPIED:,} files")
            self._room = room - 1
            with contextlib.suppress(FileNotFoundError, PermissionError):  # Other cases may be running in the folder.
                if kind == "link":
                    target = os.path.realpath(entry.path)
                    os.symlink(self.top + target if self.holds(target) else target, copy)
                elif entry.name == "objects" and "/.git/" in entry.path and os.path.isfile(f"{folder}/HEAD"):
                    trees.write_below(os.path.dirname(copy), "objects/info/alternates", os.fsencode(entry.path))
                elif kind == "other" or not self._is_copied(entry, is_personal):
                    os.symlink(entry.path, copy)
                elif kind == "folder":
                    self._copy(entry.path)
                else:
                    shutil.copy2(entry.path, copy)
                    self.size += max(entry.stat().st_size, _BLOCK_BYTES)

    def _is_copied(self, entry: os.DirEntry[str], is_personal: bool) -> bool:
        if entry.path in self._needed or ("/.git/" in f"{entry.path}/" and entry.name != "lfs"):
            return True
        # The hidden files of a home hold its keys.
        if is_personal and entry.name.startswith("."):
            return False
        return _is_small(entry.path) if entry.is_dir() else entry.stat().st_size < _MAX_BYTES


@functools.cache
def _parent() -> str:
    # The supervisor is never released, and removes the folder however this process ends.
    return Supervisor.lease().new_folder(os.path.realpath(tempfile.gettempdir()))


@once_per_batch
def _is_small(folder: str) -> bool:
    try:
        return (
            sum(entry.stat(follow_symlinks=False).st_size for _, entry in trees.walk(folder, _MAX_ENTRIES)) < _MAX_BYTES
        )
    except (OSError, trees.TooManyEntries):
        return False
