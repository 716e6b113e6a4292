"""Giving a run its own version of a folder, in the cheapest way that its size and this machine allow."""

from __future__ import annotations

import contextlib
import os
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

from dryrig.sandbox import bubblewrap, disk, overlay, trees
from dryrig.sandbox.overlay import Overlay
from dryrig.sandbox.spare_copy import SpareCopy
from dryrig.sandbox.supervisor import Supervisor

# Up to this many entries, a plain copy is about as quick as anything else.
SMALL_FOLDER = 1000
# An overlay's changes are best kept in memory: unmounting one waits for the whole of its disk to be written out.
_MEMORY = "/dev/shm"


class Copies:
    """`folders` are the run's own on the host, the scratch folder first."""

    def __init__(self, scratch: Path, supervisor: Supervisor, notes: list[str], *, confined: bool, keep: bool) -> None:
        self.folders = [scratch]
        self._scratch, self._supervisor, self._notes = scratch, supervisor, notes
        self._confined, self._keep = confined, keep
        self._lent: dict[Path, SpareCopy] = {}
        self._overlays = 0

    def provide(
        self,
        source: Path,
        target: Path,
        *,
        role: str | None = None,
        may_mount: bool = True,
        without: Sequence[str] = (),
    ) -> Overlay | None:
        """Copy `source` to `target`, or return an overlay to mount in its place.

        `role` names what the copy is for, so that a later run with the same need can have it. Without one, it is plain.
        `without` are relative paths to leave out.
        """
        real = Path(os.path.realpath(source))
        skipped = {os.path.join(os.path.realpath((real / path).parent), os.path.basename(path)) for path in without}
        # A file behind a link that leads out is not in the copy, and is reached only through that link.
        skipped |= {str(link) for path in without if (link := _link_out(real, path))}
        entries, left_out = trees.list_source(real, {*map(str, self.folders), *self._supervisor.shelves, *skipped})
        layered = None
        if role is None or self._keep or len(entries) <= SMALL_FOLDER:
            outside = trees.copy_tree(real, entries, target, follow_outside_links=not self._confined)
        elif self._confined and may_mount and Overlay.suits(real, entries) and (place := self.overlay_place(real)):
            layered = Overlay(real, self._next_changes(place), entries)
            outside = layered.adjust(left_out)
            self._notes.append(f"{source} is large and so an overlay, where renaming one of its folders gives EXDEV")
        else:
            spare = self._lent[target] = self._supervisor.spare_copy(f"{self._confined} {role}")
            outside = spare.lend(real, entries, target, follow_outside_links=not self._confined)
        if outside := [path for path in outside if not bubblewrap.shows(os.path.realpath(real / path))]:
            listed = ", ".join(outside[:5])
            self._notes.append(f"links that lead out of {source} are not followed when confined: {listed}")
        return layered

    def fork(self, original: Overlay) -> Overlay:
        return original.fork(self._next_changes(original.changes.parent))

    def put_away(self) -> None:
        for target, spare in self._lent.items():
            with contextlib.suppress(OSError):
                spare.take_back(target)

    def overlay_place(self, source: Path) -> Path | None:
        """A folder of the run's that can hold the changes to `source`, if there is one."""
        with contextlib.suppress(OSError):
            if len(self.folders) == 1 and shutil.disk_usage(_MEMORY).free > 2 * disk.MAX_GROWTH_BYTES:
                self.folders.append(Path(os.path.realpath(tempfile.mkdtemp(prefix="dryrig-", dir=_MEMORY))))
                self._supervisor.own(self.folders)
        return next((place for place in reversed(self.folders) if overlay.works(source, place)), None)

    def _next_changes(self, place: Path) -> Path:
        self._overlays += 1
        return place / f"overlay-{self._overlays}"


def _link_out(root: Path, path: str) -> Path | None:
    """The first folder on the way to `path` that lies outside `root`."""
    folders = (root / folder for folder in reversed(Path(path).parents))
    return next((folder for folder in folders if not folder.resolve().is_relative_to(root)), None)
