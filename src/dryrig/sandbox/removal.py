"""Removing a run's folder without waiting for the disk.

A folder's name is gone at once, but its space is freed when its last descriptor closes, and on a disk that discards
freed blocks this takes longer than most hooks run. So the folders are held open, for the supervisor to close.
"""

from __future__ import annotations

import contextlib
import os
from collections.abc import Mapping

from dryrig.sandbox.supervisor_main import remove_tree

# More than a run makes by itself. What is left beyond them is removed in the ordinary way.
MAX_HELD = 24


def unlink_made(entries: Mapping[str, bytes | None]) -> None:
    """Undo the supervisor's `make`, up to the first surprise. It holds these folders already, and none is listed."""
    with contextlib.suppress(OSError):
        for path, content in reversed(list(entries.items())):
            (os.rmdir if content is None else os.unlink)(path)


def unlink_tree(folder: str, held: list[int]) -> None:
    """Remove `folder`, and add to `held` the descriptors that must then be closed. No link is followed."""
    with contextlib.suppress(OSError):
        if _unlink_folder(folder, None, held):
            return
    remove_tree(folder)


def _unlink_folder(name: str, parent: int | None, held: list[int]) -> bool:
    if len(held) >= MAX_HELD:
        return False
    held.append(folder := os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=parent))
    try:
        # Most are empty, and need not be listed.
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
