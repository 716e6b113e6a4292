"""Reusable copies of large folders. Only the entries that changed, on either side, are copied again."""

import os
import stat
from pathlib import Path

from dryrig.sandbox import trees
from dryrig.sandbox.supervisor_main import remove_tree

# The signatures of an original and of its copy, at the time of copying.
_Signatures = tuple[tuple[int, ...], tuple[int, ...]]


class CachedCopy:
    """A copy that is kept in `storage` between runs. Before reuse, each entry is verified as unchanged or replaced."""

    def __init__(self, storage: Path) -> None:
        self.storage = storage
        self._made: dict[str, _Signatures] = {}

    def acquire(self, source: Path, entries: trees.Listing, target: Path, *, follow_outside_links: bool) -> list[str]:
        """Make `target`, which is missing or empty, a copy of `source`. Return the links that point outside it."""
        made, self._made = self._made, {}
        originals = {path: _signature(entry.stat(follow_symlinks=False)) for path, entry in entries.items()}
        try:
            kept = self._restore(
                target, {path: signatures for path, signatures in made.items() if originals.get(path) == signatures[0]}
            )
        except (OSError, trees.TooManyEntries):
            remove_tree(str(self.storage))
            remove_tree(str(target))
            kept = {}
        outside = trees.copy_tree(source, entries, target, follow_outside_links=follow_outside_links, present=kept)
        self._made = {
            path: kept.get(path) or (originals[path], _signature(os.lstat(os.path.join(target, path))))
            for path, entry in entries.items()
            # A link's target can change without the link changing.
            if not entry.is_symlink()
        }
        return outside

    def release(self, target: Path) -> None:
        """Move the copy back to storage, unless the run replaced it with a link."""
        if os.path.realpath(target) == str(target):
            target.rename(self.storage)

    def _restore(self, target: Path, valid: dict[str, _Signatures]) -> dict[str, _Signatures]:
        kept = {}
        target.parent.mkdir(parents=True, exist_ok=True)
        self.storage.chmod(0o755)
        self.storage.rename(target)
        for path, entry_state in trees.snapshot(target).items():
            parent = os.path.dirname(path)
            if parent and parent not in kept:
                continue
            if path in valid and entry_state.status and valid[path][1] == _signature(entry_state.status):
                kept[path] = valid[path]
            elif entry_state.kind == "folder":
                remove_tree(entry_state.location)
            else:
                os.unlink(entry_state.location)
        return kept


def _signature(status: os.stat_result) -> tuple[int, ...]:
    """Return the signature of an entry. A folder's times are left out, since they change with any of its entries."""
    return (status.st_mode,) if stat.S_ISDIR(status.st_mode) else trees.signature(status)
