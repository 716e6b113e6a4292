"""Removal of a run's folder without waiting for the disk.

A folder's name disappears immediately, but its space is freed when its last descriptor closes. On a disk that
discards freed blocks, that takes longer than most hooks run. So the folders are held open, and the supervisor
closes them.
"""

from __future__ import annotations

import contextlib
import os

from dryrig.sandbox.supervisor_main import remove_tree

# More folders than a typical run has. Any beyond these are removed in the ordinary way.
MAX_HELD = 24


def unlink_tree(folder: str, held: list[int]) -> None:
    """Remove `folder` without following links, and add the descriptors that must be closed later to `held`."""
    with contextlib.suppress(OSError):
        if _unlink_folder(folder, None, held):
            return
    remove_tree(folder)


def _unlink_folder(name: str, parent: int | None, held: list[int]) -> bool:
    if len(held) >= MAX_HELD:
        return False
    held.append(folder := os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=parent))
    try:
        # Most folders are empty, which saves listing them.
        os.rmdir(name, dir_fd=parent)
        return True
    except OSError:
        entries = list(os.scandir(folder))
    for entry in entries:
        if not entry.is_dir(follow_symlinks=False):
            os.unlink(entry.name, dir_fd=folder)
        elif not _unlink_folder(entry.name, folder, held):
            return False
    os.rmdir(name, dir_fd=parent)
    return True
