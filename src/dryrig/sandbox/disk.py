"""A limit on how much a run writes to the host's disk. It is polled, because unprivileged users have no quotas."""

import contextlib
import os
import re
import time

from dryrig.core.errors import RunError
from dryrig.sandbox import trees

MAX_GROWTH_BYTES = 2 * 2**30

_CHECK_INTERVAL = 0.1


class DiskWatch:
    """Enforces `MAX_GROWTH_BYTES`. It polls free space, which is cheap, and measures the folders only on a drop."""

    def __init__(self, folders: list[str]) -> None:
        self._folders = folders
        self._since = time.time() - 0.01
        self._checked_at = time.monotonic()
        self._floor = self._free_space() - MAX_GROWTH_BYTES

    def check(self) -> None:
        """Raise RunError if the run has written too much."""
        if time.monotonic() - self._checked_at < _CHECK_INTERVAL:
            return
        # Raise the floor when other programs free space, or that space would hide the run's growth.
        free = self._free_space()
        self._floor = max(self._floor, free - MAX_GROWTH_BYTES)
        if free < self._floor:
            if (grown := self._growth()) > MAX_GROWTH_BYTES:
                raise RunError(f"the run wrote more than {MAX_GROWTH_BYTES // 2**20:,} MiB of files and was stopped")
            self._floor = free - (MAX_GROWTH_BYTES - grown)
        self._checked_at = time.monotonic()

    def _free_space(self) -> int:
        free = {}
        for folder in self._folders:
            with contextlib.suppress(OSError):
                status = os.statvfs(folder)
                free[status.f_fsid] = status.f_bfree * status.f_frsize
        return sum(free.values())

    def _growth(self) -> int:
        """Return the bytes written since the start. A folder that cannot be measured counts as over the limit."""
        grown = 0
        try:
            for folder in self._folders:
                for _, entry in trees.walk(folder, 4 * trees.MAX_ENTRIES, _is_overlay_work_folder):
                    with contextlib.suppress(FileNotFoundError):
                        status = entry.stat(follow_symlinks=False)
                        if status.st_ctime >= self._since:
                            grown += status.st_blocks * 512
        except (FileNotFoundError, NotADirectoryError):
            pass
        except (OSError, trees.TooManyEntries):
            return MAX_GROWTH_BYTES + 1
        return grown


def _is_overlay_work_folder(entry: os.DirEntry[str]) -> bool:
    """Return whether this is an overlay's work folder, which the kernel makes unreadable."""
    return re.search(r"/dryrig-[^/]+/overlay-\d+/work$", entry.path) is not None
