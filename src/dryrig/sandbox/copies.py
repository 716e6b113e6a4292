"""Private copies of a folder for one run: a plain copy, an overlay or a reused copy, whichever is cheapest."""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

from dryrig.sandbox import bubblewrap, disk, overlay, trees
from dryrig.sandbox.copy_cache import CachedCopy
from dryrig.sandbox.overlay import Overlay
from dryrig.sandbox.supervisor import Supervisor

# Up to this many entries, a plain copy is about as quick as anything else.
SMALL_FOLDER = 1000
# An overlay's changes are kept in memory if possible, because unmounting one syncs its whole file system.
_MEMORY = "/dev/shm"


class Copies:
    """The copies made for one run. `folders` are the run's host folders, starting with the scratch folder."""

    def __init__(self, scratch: str, supervisor: Supervisor, notes: list[str], *, sandboxed: bool, keep: bool) -> None:
        self.folders = [scratch]
        self._supervisor, self._notes = supervisor, notes
        self._sandboxed, self._keep = sandboxed, keep
        self._spares: dict[Path, CachedCopy] = {}
        self._overlays = 0
        # The folders that are mounted as overlays.
        self.mounted: list[Path] = []

    def provide(
        self, source: Path, target: Path, *, role: str = "", may_mount: bool = True, without: Sequence[str] = ()
    ) -> Overlay | None:
        """Copy `source` to `target`, except the paths `without`, or return an overlay to mount instead.

        `role` says what the copy is for, so that a later run can reuse it. Without one, the copy is always plain.
        """
        real = Path(os.path.realpath(source))
        skipped = {os.path.join(os.path.realpath((real / path).parent), os.path.basename(path)) for path in without}
        # A file behind a link to the outside is not in the copy, so the link itself must be left out.
        skipped |= {str(link) for path in without if (link := _link_out(real, path))}
        entries, left_out = trees.list_source(real, {*self.folders, *self._supervisor.spare_folders, *skipped})
        mounted = None
        if not role or self._keep or len(entries) <= SMALL_FOLDER:
            outside = trees.copy_tree(real, entries, target, follow_outside_links=not self._sandboxed)
        elif self._sandboxed and may_mount and Overlay.can_mount(real, entries) and (place := self.overlay_place(real)):
            mounted = Overlay(real, self._next_changes(place), entries)
            outside = mounted.adjust(left_out)
            self.mounted.append(source)
        else:
            spare = self._spares[target] = self._supervisor.spare_copy(f"{self._sandboxed} {role}")
            outside = spare.acquire(real, entries, target, follow_outside_links=not self._sandboxed)
        # A run's own project has links to its cached dependencies, which are mounted below /run.
        targets = {path: os.path.realpath(real / path) for path in outside}
        if outside := [
            path for path, to in targets.items() if not to.startswith("/run/deps") and not bubblewrap.shows(to)
        ]:
            listed = ", ".join(outside[:5])
            self._notes.append(f"links that lead out of {source} are not followed in the sandbox: {listed}")
        return mounted

    def create_parents(self, copy: Path, path: str) -> Path:
        """Create the folders of `path` in a plain copy, replacing any link that would lead a write out of it."""
        folder = copy
        for name in path.split("/")[:-1]:
            folder /= name
            if folder.is_symlink() and not Path(os.path.realpath(folder)).is_relative_to(copy):
                source = Path(os.path.realpath(folder))
                folder.unlink()
                if not self._sandboxed:
                    self.provide(source, folder)
            folder.mkdir(exist_ok=True)
        return copy / path

    def fork(self, original: Overlay) -> Overlay:
        return original.fork(self._next_changes(original.changes.parent))

    def return_spares(self) -> None:
        """Give the reusable copies back to the supervisor for the next run."""
        for target, spare in self._spares.items():
            with contextlib.suppress(OSError):
                spare.release(target)

    def overlay_place(self, source: Path) -> Path | None:
        """Return a folder of this run that can hold an overlay's changes to `source`, if there is one."""
        with contextlib.suppress(OSError):
            if len(self.folders) == 1 and shutil.disk_usage(_MEMORY).free > 2 * disk.MAX_GROWTH_BYTES:
                self.folders.append(os.path.realpath(tempfile.mkdtemp(prefix="dryrig-", dir=_MEMORY)))
                self._supervisor.own(self.folders)
        return next((place for place in map(Path, self.folders[::-1]) if overlay.is_supported(source, place)), None)

    def _next_changes(self, place: Path) -> Path:
        self._overlays += 1
        return place / f"overlay-{self._overlays}"


def _link_out(root: Path, path: str) -> Path | None:
    """Return the first parent of `path` that resolves to a place outside `root`."""
    folders = (root / folder for folder in reversed(Path(path).parents))
    return next((folder for folder in folders if not folder.resolve().is_relative_to(root)), None)
