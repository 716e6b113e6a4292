"""`Unpacker`, which writes untrusted files into a folder and nowhere else."""

import errno
import os
from pathlib import Path
from typing import IO

from dryrig.core.errors import InvalidInput
from dryrig.core.text import shorten

MAX_FILES = 100_000
MAX_BYTES = 2**30
MAX_DEPTH = 64
MAX_LINK_BYTES = 4096

# Every file gets this time, so that a later edit can be detected. Zip files need a time after 1980.
_FIXED_TIME = 946_684_800


class Unpacker:
    """Writes the entries of `source` into `folder`. Links are made last, so no file is written through one."""

    def __init__(self, folder: Path, source: str) -> None:
        self._folder = Path(os.path.realpath(folder))
        self._source = source
        self._links: dict[Path, str] = {}
        self._files = self._bytes = 0

    def error(self, cause: str) -> InvalidInput:
        return InvalidInput(f"{self._source} is not unpacked: {cause}")

    def check_path(self, name: str) -> None:
        """Raise InvalidInput if a path leads out of the folder."""
        if name.startswith("/") or ".." in name.split("/") or "\0" in name:
            raise self.error(f"the path {shorten(name)!r} leads out of its folder")

    def admit(self, name: str, size: int = 0) -> Path:
        """Count one entry against the limits, and return its path."""
        self.check_path(name)
        parts = [part for part in name.split("/") if part not in ("", ".")]
        if ".git" in map(str.lower, parts):
            raise self.error(f"{shorten(name)!r} would be read by git as a repository's own configuration")
        if len(parts) > MAX_DEPTH:
            raise self.error(f"{shorten(name)!r} is nested deeper than the limit of {MAX_DEPTH} folders")
        self._files += 1
        self._bytes += size
        if self._files > MAX_FILES:
            raise self.error(f"it contains more than the limit of {MAX_FILES:,} files")
        if self._bytes > MAX_BYTES:
            raise self.error(f"it is larger than the limit of {MAX_BYTES // 2**20:,} MiB")
        return self._folder.joinpath(*parts)

    def add_file(self, name: str, content: IO[bytes], size: int, *, executable: bool) -> None:
        """Write a file with the next `size` bytes of `content`."""
        path = self.admit(name, size)
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with open(path, "wb") as file:
                while size:
                    chunk = content.read(min(size, 2**20))
                    if not chunk:
                        raise self.error(f"{shorten(name)!r} is truncated")
                    size -= file.write(chunk)
        except OSError as error:
            if error.errno in (errno.EEXIST, errno.EISDIR, errno.ENOTDIR, errno.ENAMETOOLONG):
                raise self.error(f"{shorten(name)!r} cannot be created: {error.strerror}") from None
            raise
        path.chmod(0o755 if executable else 0o644)
        os.utime(path, (_FIXED_TIME, _FIXED_TIME))

    def add_link(self, name: str, target: str) -> None:
        """Record a symbolic link for `finish` to make."""
        self._links[self.admit(name)] = target

    def finish(self) -> None:
        """Make the links. One that leads out of the folder is left out, as if it were broken."""
        made = []
        for path, target in self._links.items():
            if any(parent in self._links for parent in path.parents) or os.path.lexists(path):
                raise self.error(f"the link {shorten(str(path.relative_to(self._folder)))!r} overlaps another entry")
            if target and "\0" not in target and len(target) < MAX_LINK_BYTES and not os.path.isabs(target):
                path.parent.mkdir(parents=True, exist_ok=True)
                path.symlink_to(target)
                made.append(path)
        for path in [path for path in made if not self._stays_inside(path)]:
            path.unlink()

    def _stays_inside(self, link: Path) -> bool:
        """Follow a link step by step. One that leaves the folder and comes back would point elsewhere in a copy."""
        here, ahead, followed = link.parent, [link.name], 0
        while ahead:
            step = ahead.pop()
            if step == "..":
                if here == self._folder:
                    return False
                here = here.parent
            elif here / step in self._links:
                target = self._links[here / step]
                followed += 1
                if followed > 40 or os.path.isabs(target):
                    return False
                ahead.extend(reversed(target.split("/")))
            else:
                here /= step
        return True
