"""A large folder as a workspace without copying it: the kernel keeps a run's writes in a layer of their own."""

from __future__ import annotations

import contextlib
import filecmp
import functools
import os
import re
import shutil
import stat
import subprocess
from pathlib import Path
from typing import Self

from dryrig.sandbox import bubblewrap, trees
from dryrig.sandbox.mounts import Mount
from dryrig.sandbox.supervisor_main import remove_tree

_OPAQUE = "user.overlay.opaque"

_verdicts: dict[tuple[str, int, int], bool] = {}


def works(source: Path, place: Path) -> bool:
    """Whether `source` can be mounted with its changes in `place`. Tried once for each pair of file systems."""
    if place.is_relative_to(source):
        return False
    key = bubblewrap.find_bubblewrap(), source.stat().st_dev, place.stat().st_dev
    if key not in _verdicts:
        _verdicts[key] = _try(key[0], source, place / "trial")
    return _verdicts[key]


def _try(bubblewrap: str, source: Path, trial: Path) -> bool:
    """Replace a folder, which is what fails where the kernel cannot leave its marks."""
    lower, upper, work = (str(trial / name) for name in ("lower", "upper", "work"))
    replaced = f"{lower}/.dryrig-trial"
    argv = [bubblewrap, "--unshare-user", "--die-with-parent", "--ro-bind", "/", "/"]
    argv += ["--overlay-src", str(source), "--overlay-src", lower, "--overlay", upper, work, lower]
    argv += ["/bin/sh", "-c", 'rm -r "$0" && mkdir "$0"', replaced]
    try:
        for folder in (f"{replaced}/inside", upper, work):
            os.makedirs(folder)
        os.mknod(f"{upper}/.dryrig", stat.S_IFCHR)
        subprocess.run(argv, env={"PATH": os.defpath}, capture_output=True, timeout=30, check=True)
        return _OPAQUE in os.listxattr(f"{upper}/.dryrig-trial")
    except (OSError, subprocess.SubprocessError):
        return False
    finally:
        remove_tree(str(trial))


class Overlay:
    """`source` as `trees.copy_tree` would copy it. `upper` holds what differs; a device 0:0 there is a deletion."""

    def __init__(self, source: Path, changes: Path, entries: trees.Listing) -> None:
        self.source, self.changes, self.upper = source, changes, changes / "upper"
        self._entries = entries
        self.upper.mkdir(parents=True)
        (changes / "work").mkdir()

    @staticmethod
    def suits(source: Path, entries: trees.Listing) -> bool:
        """The kernel refuses a folder with mounts in it, and writes to what the sandbox's one user does not own."""
        with open("/proc/self/mountinfo", "rb") as table:
            points = (re.sub(rb"\\(\d{3})", lambda code: bytes([int(code[1], 8)]), row.split()[4]) for row in table)
            if any(point.startswith(os.fsencode(source) + b"/") for point in points):
                return False
        sampled = [entry for path, entry in entries.items() if "/" not in path or entry.is_dir(follow_symlinks=False)]
        me = os.geteuid(), os.getegid()
        return all((status.st_uid, status.st_gid) == me for status in map(os.lstat, [source, *sampled]))

    def mount(self, inner: str) -> Mount:
        return Mount(self.source, inner, writable=True, changes=self.changes)

    def adjust(self, left_out: list[str]) -> list[str]:
        """Hide what a copy would leave out, and aim links as a copy would. Returns the links that lead out."""
        outside = []
        for path in left_out:
            os.mknod(self._room_for(path), stat.S_IFCHR)
        for path, entry in self._entries.items():
            if entry.is_symlink():
                target = trees.link_within(entry.path, str(self.source))
                if target is None:
                    outside.append(path)
                elif target != os.readlink(entry.path):
                    os.symlink(target, self._room_for(path))
        return outside

    def fork(self, changes: Path) -> Self:
        """Another overlay with the same content. Only for one in which nothing has run yet."""
        twin = type(self)(self.source, changes, self._entries)
        for path, entry in trees.walk(str(self.upper)):
            if entry.is_dir(follow_symlinks=False):
                (twin.upper / path).mkdir()
            elif entry.is_file(follow_symlinks=False) or entry.is_symlink():
                shutil.copy2(entry.path, twin.upper / path, follow_symlinks=False)
            else:
                os.mknod(twin.upper / path, stat.S_IFCHR)
        return twin

    def make_room(self, path: str) -> tuple[Path, Path]:
        """Where to write `path` before the run, and the file that it replaces. No link leads the write out."""
        folder = ""
        *names, last = path.split("/")
        for name in names:
            folder = os.path.join(folder, name)
            if (entry := self._entries.get(folder)) and entry.is_symlink():
                real = Path(os.path.realpath(entry.path))
                if real.is_relative_to(self.source):
                    folder = "/".join(real.relative_to(self.source).parts)
            elif entry and not entry.is_dir():
                raise FileExistsError(f"{folder} is a file")
        path = os.path.join(folder, last)
        if (entry := self._entries.get(path)) and entry.is_dir(follow_symlinks=False):
            raise IsADirectoryError(f"{path} is a folder")
        return self._room_for(path), self.source / path

    def _room_for(self, path: str) -> Path:
        folder = self.upper
        for name in path.split("/")[:-1]:
            folder /= name
            replaces = folder.is_symlink() or folder.is_char_device()
            if replaces:
                folder.unlink()
            folder.mkdir(exist_ok=True)
            if replaces:
                os.setxattr(folder, _OPAQUE, b"y")
        return self.upper / path

    @functools.cached_property
    def _beneath(self) -> trees.Snapshot:
        return {path: trees.Seen(entry.path, trees.kind_of(entry), None) for path, entry in self._entries.items()}

    def snapshot(self) -> trees.Snapshot:
        """What the sandbox sees. No file of the source is examined, which is what keeps a large one quick."""
        changed = trees.snapshot(self.upper, unlock=True)
        covering = tuple(
            f"{path}/"
            for path, seen in changed.items()
            if path in self._entries and self._entries[path].is_dir(follow_symlinks=False) and _covers(seen)
        )
        merged = {path: seen for path, seen in self._beneath.items() if not path.startswith(covering)}
        for path, seen in changed.items():
            if seen.status and stat.S_ISCHR(seen.status.st_mode):
                merged.pop(path, None)
            else:
                merged[path] = seen
        return merged

    @staticmethod
    def was_written(before: trees.Seen, after: trees.Seen) -> bool:
        if after.status is None or before.status is not None or not before.kind == after.kind == "file":
            return trees.was_written(before, after)
        # The kernel moves a file up as soon as it is opened for writing, even if nothing is then written.
        with contextlib.suppress(OSError):
            original = os.lstat(before.location)
            if (original.st_mode, original.st_mtime_ns) == (after.status.st_mode, after.status.st_mtime_ns):
                return not filecmp.cmp(before.location, after.location, shallow=False)
        return True


def _covers(seen: trees.Seen) -> bool:
    """Whether this entry of the upper layer hides all that the source has beneath its path."""
    return seen.kind != "folder" or _OPAQUE in os.listxattr(seen.location, follow_symlinks=False)
