"""A cap on what a run adds to the host's disk. The kernel offers none to an unprivileged user, so we look."""

from __future__ import annotations

import contextlib
import os
import re
import time
from pathlib import Path

from dryrig.core.errors import RunError
from dryrig.sandbox import trees

MAX_GROWTH_BYTES = 2 * 2**30

_EVERY_SECONDS = 0.1


class DiskWatch:
    """Free space is cheap to ask for, so the folders are measured only once that much of it is gone."""

    def __init__(self, folders: list[Path]) -> None:
        self._folders = folders
        self._since = time.time() - 0.01
        self._looked_at = time.monotonic()
        self._floor = self._free() - MAX_GROWTH_BYTES

    def check(self) -> None:
        if time.monotonic() - self._looked_at < _EVERY_SECONDS:
            return
        # Space that others free must not become the run's to spend unseen.
        free = self._free()
        self._floor = max(self._floor, free - MAX_GROWTH_BYTES)
        if free < self._floor:
            if (grown := self._grown()) > MAX_GROWTH_BYTES:
                raise RunError(f"the run wrote more than {MAX_GROWTH_BYTES // 2**20:,} MiB of files and was stopped")
            self._floor = free - (MAX_GROWTH_BYTES - grown)
        self._looked_at = time.monotonic()

    def _free(self) -> int:
        free = {}
        for folder in self._folders:
            with contextlib.suppress(OSError):
                status = os.statvfs(folder)
                free[status.f_fsid] = status.f_bfree * status.f_frsize
        return sum(free.values())

    def _grown(self) -> int:
        """Folders that cannot be measured are taken to hold what is missing."""
        grown = 0
        try:
            for folder in self._folders:
                for _, entry in trees.walk(str(folder), 4 * trees.MAX_ENTRIES, _is_the_kernels):
                    with contextlib.suppress(FileNotFoundError):
                        status = entry.stat(follow_symlinks=False)
                        grown += status.st_blocks * 512 * (status.st_ctime >= self._since)
        except (FileNotFoundError, NotADirectoryError):
            pass
        except (OSError, trees.TooManyEntries):
            return MAX_GROWTH_BYTES + 1
        return grown


def _is_the_kernels(entry: os.DirEntry[str]) -> bool:
    """An overlay's own work folder is unreadable by design."""
    return re.search(r"/dryrig-[^/]+/overlay-\d+/work$", entry.path) is not None
