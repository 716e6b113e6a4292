"""The files of a project as git objects, which repeated runs on one project share."""

from __future__ import annotations

import os
import stat
import weakref
from collections.abc import Mapping
from pathlib import Path

from dryrig.agents.world import git_objects
from dryrig.agents.world.git import is_git_path
from dryrig.agents.world.git_objects import Blob, ObjectStore
from dryrig.agents.world.git_rules import ignored_paths
from dryrig.core.batch import once_per_batch
from dryrig.core.errors import InvalidInput
from dryrig.sandbox import trees
from dryrig.sandbox.overlay import LowerLayer
from dryrig.sandbox.supervisor import lasting_folder
from dryrig.sandbox.supervisor_main import remove_tree

MAX_TRACKED_BYTES = 512 * 2**20

# The path and the content of each file of ignore rules.
Rules = tuple[tuple[str, bytes], ...]


class TrackedFiles:
    """Files, with their objects in `store`. It starts with the files of `shared`, whose objects it does not repeat."""

    def __init__(self, shared: TrackedFiles | None = None) -> None:
        self.store: ObjectStore = ObjectStore(shared.store if shared else None)
        self.blobs: dict[str, Blob] = dict(shared.blobs) if shared else {}
        self.statuses: dict[str, os.stat_result] = dict(shared.statuses) if shared else {}
        self._size: int = shared._size if shared else 0

    def add(self, entries: Mapping[str, trees.Entry], rules: Rules, project: Path | None) -> None:
        """Store those of the entries that git would track."""
        files = {path: entry for path, entry in entries.items() if entry.kind in ("file", "link")}
        paths = tuple(path for path in files if not is_git_path(path))
        ignored = _ignored(paths, rules, project) if rules and paths else ()
        statuses = {path: files[path].status or os.lstat(files[path].location) for path in paths if path not in ignored}
        self._size += sum(status.st_size for status in statuses.values())
        if self._size > MAX_TRACKED_BYTES:
            limit = f"{MAX_TRACKED_BYTES // 2**20} MiB"
            problem = f"the project's files are over the limit of {limit}; list the large ones in .gitignore"
            raise InvalidInput(f"git: {problem}", path=("git",))
        self.statuses |= statuses
        for path, status in statuses.items():
            location = files[path].location
            if files[path].kind == "link":
                self.blobs[path] = self.store.add_blob(os.fsencode(os.readlink(location)), git_objects.LINK)
            else:
                mode = git_objects.EXECUTABLE if status.st_mode & stat.S_IXUSR else git_objects.FILE
                self.blobs[path] = self.store.add_blob(Path(location).read_bytes(), mode)


class SharedFiles(TrackedFiles):
    """The tracked files of an overlay's lower layer. Their pack is written once, below `folder`."""

    def __init__(self, lower: LowerLayer, rules: Rules) -> None:
        super().__init__()
        self.add(lower.snapshot, rules, lower.folder)
        self.store.add_tree(self.blobs)
        self.folder = lasting_folder()
        weakref.finalize(self, _remove, self.folder, os.getpid())
        for path, content in self.store.pack_files().items():
            trees.write_below(self.folder, path, content)
        self.store.drop_contents()


@once_per_batch
def shared_files(lower: LowerLayer, rules: Rules) -> SharedFiles:
    return SharedFiles(lower, rules)


@once_per_batch
def _ignored(paths: tuple[str, ...], rules: Rules, project: Path | None) -> set[str]:
    return ignored_paths(paths, dict(rules), project)


def _remove(folder: str, owner: int) -> None:
    # A forked child has this finalizer too.
    if os.getpid() == owner:
        remove_tree(folder)
