"""Overlay mounts, which give a run a private version of a large folder without copying it."""

import contextlib
import filecmp
import functools
import os
import re
import shutil
import stat
from collections.abc import Sequence
from pathlib import Path
from typing import Self

from dryrig.core.errors import DryrigError
from dryrig.sandbox import trees
from dryrig.sandbox.mounts import Mount
from dryrig.sandbox.supervisor import Supervisor
from dryrig.sandbox.supervisor_main import remove_tree

_OPAQUE = "user.overlay.opaque"

_support_cache: dict[tuple[int, int], bool] = {}


def is_supported(source: Path, place: Path, supervisor: Supervisor) -> bool:
    """Return whether `source` can be mounted with its changes in `place`. Tested once per pair of file systems."""
    if place.is_relative_to(source):
        return False
    key = source.stat().st_dev, place.stat().st_dev
    if key not in _support_cache:
        _support_cache[key] = _try_overlay(source, place / "trial", supervisor)
    return _support_cache[key]


def _try_overlay(source: Path, trial: Path, supervisor: Supervisor) -> bool:
    """Mount overlays and replace a folder in one, which fails if the kernel cannot set its extended attributes."""
    from dryrig.sandbox import layout  # An unsandboxed run does not need it.

    with contextlib.suppress(OSError, DryrigError), contextlib.ExitStack() as undo:
        undo.callback(remove_tree, str(trial))
        os.makedirs(trial / "lower/replaced/inside")
        own = Overlay(LowerLayer(trial / "lower"), trial / "own")
        os.mknod(own.upper / "deleted", stat.S_IFCHR)
        mounts = [Overlay(LowerLayer(source), trial / "source").mount("/source"), own.mount("/tmp/own")]
        shared_root, steps = layout.plan(mounts, (), {})
        sandbox = undo.enter_context(contextlib.closing(supervisor.new_sandbox(shared_root)))
        init, temp = sandbox.build({"cwd": "/", "steps": steps, "sockets": [], "listeners": 0})
        os.close(init)
        undo.callback(os.close, temp)
        shutil.rmtree("own/replaced", dir_fd=temp)
        os.mkdir("own/replaced", dir_fd=temp)
        return _OPAQUE in os.listxattr(own.upper / "replaced")
    return False


class LowerLayer:
    """A listed folder, which any number of overlays can share. `left_out` are the paths that they hide."""

    def __init__(self, folder: Path, entries: trees.Listing | None = None, left_out: Sequence[str] = ()) -> None:
        self.folder, self.entries, self.left_out = folder, entries or {}, left_out

    @functools.cached_property
    def can_mount(self) -> bool:
        """False if the folder contains a mount point, or files that the sandbox's only user does not own."""
        with open("/proc/self/mountinfo", "rb") as table:
            points = (re.sub(rb"\\(\d{3})", lambda code: bytes([int(code[1], 8)]), row.split()[4]) for row in table)
            if any(point.startswith(os.fsencode(self.folder) + b"/") for point in points):
                return False
        entries = self.entries.items()
        sampled = [entry for path, entry in entries if "/" not in path or entry.is_dir(follow_symlinks=False)]
        owner = os.geteuid(), os.getegid()
        return all((status.st_uid, status.st_gid) == owner for status in map(os.lstat, [self.folder, *sampled]))

    @functools.cached_property
    def snapshot(self) -> trees.Snapshot:
        return {path: trees.Entry(entry.path, trees.entry_kind(entry), None) for path, entry in self.entries.items()}

    @functools.cached_property
    def moved_links(self) -> dict[str, str | None]:
        """The links that a copy would retarget, with their new targets. It is None for one that leads outside."""
        links = {path: entry.path for path, entry in self.entries.items() if entry.is_symlink()}
        targets = {path: trees.link_within(link, str(self.folder)) for path, link in links.items()}
        return {path: target for path, target in targets.items() if target != os.readlink(links[path])}


class Overlay:
    """An overlay with the content that `trees.copy_tree` would give. `upper` holds the changes.

    In the upper layer, a character device 0:0 (a whiteout) marks a deleted file.
    """

    def __init__(self, lower: LowerLayer, changes: Path) -> None:
        self.lower, self.source, self._entries = lower, lower.folder, lower.entries
        self.changes, self.upper = changes, changes / "upper"
        os.makedirs(self.upper)
        os.mkdir(changes / "work")

    def mount(self, inner: str) -> Mount:
        return Mount(self.source, inner, writable=True, changes=self.changes)

    def adjust(self) -> list[str]:
        """Hide what is left out and retarget links, as a copy would. Return the links that point outside the source."""
        for path in self.lower.left_out:
            os.mknod(self._create_parents(path), stat.S_IFCHR)
        for path, target in self.lower.moved_links.items():
            if target:
                os.symlink(target, self._create_parents(path))
        return [path for path, target in self.lower.moved_links.items() if not target]

    def fork(self, changes: Path) -> Self:
        """Return another overlay with the same content. Nothing may have run in this one yet."""
        forked = type(self)(self.lower, changes)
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

    def snapshot(self) -> trees.Snapshot:
        """Return what the sandbox sees. For speed, the source's own files are not examined, and keep their entries."""
        changed = trees.snapshot(self.upper, unlock=True)
        covering = tuple(
            f"{path}/"
            for path, state in changed.items()
            if path in self._entries and self._entries[path].is_dir(follow_symlinks=False) and _hides_lower_layer(state)
        )
        merged = self.lower.snapshot.copy()
        if covering:
            merged = {path: state for path, state in merged.items() if not path.startswith(covering)}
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
