"""Where a large folder has to be copied, the copy is used again: only what changed, on either side, is redone."""

from __future__ import annotations

import os
import stat
from pathlib import Path

from dryrig.sandbox import trees
from dryrig.sandbox.supervisor_main import remove_tree

# Those of an original and of its copy, when that was made.
_Signatures = tuple[tuple[int, ...], tuple[int, ...]]


class SpareCopy:
    """It waits at `shelf` between runs. Since a run has had it, each entry is proved untouched or else replaced."""

    def __init__(self, shelf: Path) -> None:
        self.shelf = shelf
        self._made: dict[str, _Signatures] = {}

    def lend(self, source: Path, entries: trees.Listing, target: Path, *, follow_outside_links: bool) -> list[str]:
        """Make `target`, which is missing or empty, a copy of `source`. Returns the links that lead out."""
        made, self._made = self._made, {}
        originals = {path: _signature(entry.stat(follow_symlinks=False)) for path, entry in entries.items()}
        try:
            kept = self._restore(target, {path: both for path, both in made.items() if originals.get(path) == both[0]})
        except (OSError, trees.TooManyEntries):
            remove_tree(str(self.shelf))
            remove_tree(str(target))
            kept = {}
        outside = trees.copy_tree(source, entries, target, follow_outside_links=follow_outside_links, present=kept)
        self._made = {
            path: kept.get(path) or (originals[path], _signature(os.lstat(os.path.join(target, path))))
            for path, entry in entries.items()
            # Where a link leads can change while the link does not.
            if not entry.is_symlink()
        }
        return outside

    def take_back(self, target: Path) -> None:
        if os.path.realpath(target) == str(target):
            target.rename(self.shelf)

    def _restore(self, target: Path, valid: dict[str, _Signatures]) -> dict[str, _Signatures]:
        kept = {}
        target.parent.mkdir(parents=True, exist_ok=True)
        self.shelf.chmod(0o755)
        self.shelf.rename(target)
        for path, seen in trees.snapshot(target).items():
            parent = os.path.dirname(path)
            if parent and parent not in kept:
                continue
            if path in valid and seen.status and valid[path][1] == _signature(seen.status):
                kept[path] = valid[path]
            elif seen.kind == "folder":
                remove_tree(seen.location)
            else:
                os.unlink(seen.location)
        return kept


def _signature(status: os.stat_result) -> tuple[int, ...]:
    """A folder's times move with every entry that comes or goes, and say nothing of the others."""
    return (status.st_mode,) if stat.S_ISDIR(status.st_mode) else trees.signature(status)
