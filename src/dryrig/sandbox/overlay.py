"""Overlay mounts, which give a run a private version of a large folder without copying it."""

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

_support_cache: dict[tuple[str, int, int], bool] = {}


def is_supported(source: Path, place: Path) -> bool:
    """Return whether `source` can be mounted with its changes in `place`. Tested once per pair of file systems."""
    if place.is_relative_to(source):
        return False
    key = bubblewrap.find_bubblewrap(), source.stat().st_dev, place.stat().st_dev
    if key not in _support_cache:
        _support_cache[key] = _try_overlay(key[0], source, place / "trial")
    return _support_cache[key]


def _try_overlay(bubblewrap: str, source: Path, trial: Path) -> bool:
    """Mount an overlay and replace a folder in it, which fails if the kernel cannot set its extended attributes."""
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
    """An overlay with the content that `trees.copy_tree` would give. `upper` holds the changes.

    In the upper layer, a character device 0:0 (a whiteout) marks a deleted file.
    """

    def __init__(self, source: Path, changes: Path, entries: trees.Listing) -> None:
        self.source, self.changes, self.upper = source, changes, changes / "upper"
        self._entries = entries
        self.upper.mkdir(parents=True)
        (changes / "work").mkdir()

    @staticmethod
    def can_mount(source: Path, entries: trees.Listing) -> bool:
        """Return False if `source` contains a mount point, or files that the sandbox's only user does not own."""
        with open("/proc/self/mountinfo", "rb") as table:
            points = (re.sub(rb"\\(\d{3})", lambda code: bytes([int(code[1], 8)]), row.split()[4]) for row in table)
            if any(point.startswith(os.fsencode(source) + b"/") for point in points):
                return False
        sampled = [entry for path, entry in entries.items() if "/" not in path or entry.is_dir(follow_symlinks=False)]
        owner = os.geteuid(), os.getegid()
        return all((status.st_uid, status.st_gid) == owner for status in map(os.lstat, [source, *sampled]))

    def mount(self, inner: str) -> Mount:
        return Mount(self.source, inner, writable=True, changes=self.changes)

    def adjust(self, left_out: list[str]) -> list[str]:
        """Hide `left_out` and retarget links, as a copy would. Return the links that point outside the source."""
        outside = []
        for path in left_out:
            os.mknod(self._create_parents(path), stat.S_IFCHR)
        for path, entry in self._entries.items():
            if entry.is_symlink():
                target = trees.link_within(entry.path, str(self.source))
                if target is None:
                    outside.append(path)
                elif target != os.readlink(entry.path):
                    os.symlink(target, self._create_parents(path))
        return outside

    def fork(self, changes: Path) -> Self:
        """Return another overlay with the same content. Nothing may have run in this one yet."""
        forked = type(self)(self.source, changes, self._entries)
        for path, entry in trees.walk(str(self.upper)):
            if entry.is_dir(follow_symlinks=False):
                (forked.upper / path).mkdir()
            elif entry.is_file(follow_symlinks=False) or entry.is_symlink():
                shutil.copy2(entry.path, forked.upper / path, follow_symlinks=False)
            else:
                os.mknod(forked.upper / path, stat.S_IFCHR)
        return forked

    def prepare_write(self, path: str) -> tuple[Path, Path]:
        """Return where to write `path` before the run, and the file that it replaces. Links are never followed out."""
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
        return self._create_parents(path), self.source / path

    def remove(self, path: str) -> None:
        """Remove a file before the run. No link may be on the way to it."""
        target = self._create_parents(path)
        target.unlink(missing_ok=True)
        if path in self._entries:
            os.mknod(target, stat.S_IFCHR)

    def locate(self, path: str) -> Path:
        """Return the host path of what is at `path` before the run. It does not exist if nothing is."""
        upper = self.upper / path
        if hidden := next((part for part in (upper, *upper.parents) if part.is_char_device()), None):
            # Nothing can be below a whiteout.
            return hidden / "removed"
        return upper if upper.exists() else self.source / path

    def _create_parents(self, path: str) -> Path:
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
    def _lower_layer(self) -> trees.Snapshot:
        return {path: trees.Entry(entry.path, trees.entry_kind(entry), None) for path, entry in self._entries.items()}

    def snapshot(self) -> trees.Snapshot:
        """Return what the sandbox sees. For speed, the source's own files are not examined."""
        changed = trees.snapshot(self.upper, unlock=True)
        covering = tuple(
            f"{path}/"
            for path, state in changed.items()
            if path in self._entries and self._entries[path].is_dir(follow_symlinks=False) and _hides_lower_layer(state)
        )
        merged = {path: state for path, state in self._lower_layer.items() if not path.startswith(covering)}
        for path, state in changed.items():
            if state.status and stat.S_ISCHR(state.status.st_mode):
                merged.pop(path, None)
            else:
                merged[path] = state
        return merged

    @staticmethod
    def was_written(before: trees.Entry, after: trees.Entry) -> bool:
        if after.status is None or before.status is not None or not before.kind == after.kind == "file":
            return trees.was_written(before, after)
        # The kernel copies a file to the upper layer when it is opened for writing, even if nothing is written.
        with contextlib.suppress(OSError):
            original = os.lstat(before.location)
            if (original.st_mode, original.st_mtime_ns) == (after.status.st_mode, after.status.st_mtime_ns):
                return not filecmp.cmp(before.location, after.location, shallow=False)
        return True


def _hides_lower_layer(state: trees.Entry) -> bool:
    """Return whether this entry of the upper layer hides everything that the source has below its path."""
    return state.kind != "folder" or _OPAQUE in os.listxattr(state.location, follow_symlinks=False)
