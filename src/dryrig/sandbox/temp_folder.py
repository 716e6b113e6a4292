"""The sandbox's /tmp, whose files last from one command of a workspace to the next.

Each command has a new file system there, because it has a size limit and host paths are mounted below it.
"""

import contextlib
import os
import shutil
import stat

from dryrig.sandbox import trees


class TempFolder:
    """An open handle to the last command's /tmp, which keeps it readable after that sandbox has ended."""

    def __init__(self) -> None:
        self._descriptor: int | None = None

    def move_to(self, new: int) -> None:
        """Take over the open /tmp of a new sandbox, and copy the files into it. Raise OSError if that fails."""
        try:
            if self._descriptor is not None:
                _copy_missing(f"/proc/self/fd/{self._descriptor}", f"/proc/self/fd/{new}")
        finally:
            self.close()
            self._descriptor = new

    def close(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None


def _copy_missing(source: str, target: str) -> None:
    """Copy the files, folders and links that `target` lacks. Its own links and mounts are never entered."""
    device = os.stat(target).st_dev

    def is_taken(entry: os.DirEntry[str]) -> bool:
        try:
            present = os.lstat(target + entry.path.removeprefix(source))
        except FileNotFoundError:
            return False
        return not (stat.S_ISDIR(present.st_mode) and present.st_dev == device and entry.is_dir(follow_symlinks=False))

    try:
        for path, entry in trees.walk(source, skip=is_taken):
            if entry.is_dir(follow_symlinks=False):
                with contextlib.suppress(FileExistsError):
                    os.mkdir(f"{target}/{path}", entry.stat().st_mode | stat.S_IRWXU)
            elif trees.entry_kind(entry) != "other":
                shutil.copy2(entry.path, f"{target}/{path}", follow_symlinks=False)
    except trees.TooManyEntries:
        raise OSError(f"it holds more than {trees.MAX_ENTRIES:,} files and folders") from None
