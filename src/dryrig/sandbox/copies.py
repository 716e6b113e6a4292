"""Private copies of a folder for one run: a plain copy, an overlay or a reused copy, whichever is cheapest."""

import contextlib
import os
import re
import tempfile
from collections.abc import Sequence
from pathlib import Path

from dryrig.core.batch import once_per_batch
from dryrig.sandbox import bubblewrap, disk, overlay, trees
from dryrig.sandbox.copy_cache import CachedCopy
from dryrig.sandbox.overlay import LowerLayer, Overlay
from dryrig.sandbox.supervisor import Supervisor

# Up to this many entries, a plain copy is about as quick as anything else.
SMALL_FOLDER = 1000
# A folder that is listed once for many runs is quicker to mount than to copy from this size on.
_SMALL_REPEATED_FOLDER = 20
_SMALL_BYTES = 32 * 2**20
# An overlay's changes are kept in memory if possible, because unmounting one syncs its whole file system.
_MEMORY = "/dev/shm"

# The temp folder may be inside the folder to copy.
_FOLDER_OF_A_RUN = re.compile(r"/dryrig-[0-9a-f]{16}$")

_real = once_per_batch(os.path.realpath)


class Copies:
    """The copies made for one run. `folders` are the run's host folders, starting with the scratch folder."""

    def __init__(
        self, supervisor: Supervisor, notes: list[str], *, sandboxed: bool, keep: bool, in_memory: bool, repeated: bool
    ) -> None:
        self._temp = _real(tempfile.gettempdir())
        # A temp folder that the user chose is used as it is.
        self.in_memory = in_memory and self._temp == "/tmp" and _memory_has_room()
        if self.in_memory:
            self._temp = _real(_MEMORY)
        self.folders = [supervisor.new_folder(self._temp, keep=keep)]
        self._supervisor, self._notes = supervisor, notes
        self._sandboxed, self._keep, self._repeated = sandboxed, keep, repeated
        self._spares: dict[Path, CachedCopy] = {}
        self._overlays = 0
        # The folders that are mounted as overlays.
        self.mounted: list[Path] = []
        # Whether a command reported an error that only an overlay would cause.
        self.has_failed_rename = False

    def provide(
        self, source: Path, target: Path, *, role: str = "", may_mount: bool = True, without: Sequence[str] = ()
    ) -> Overlay | None:
        """Copy `source` to `target`, except the paths `without`, or return an overlay to mount instead.

        `role` says what the copy is for, so that a later run can reuse it. Without one, the copy is always plain.
        """
        real = Path(_real(source))
        may_mount = may_mount and self._sandboxed and bool(role) and not self._keep
        listed = (_list_once if may_mount and self._repeated else _list)(real, tuple(without))
        entries, mounted = listed.entries, None
        is_worth_mounting = len(entries) > (_SMALL_REPEATED_FOLDER if self._repeated else SMALL_FOLDER)
        if may_mount and is_worth_mounting and listed.can_mount and (place := self.overlay_place(real)):
            mounted = Overlay(listed, self._next_changes(place))
            outside = mounted.adjust()
            self.mounted.append(source)
        elif not role or self._keep or len(entries) <= SMALL_FOLDER:
            outside = trees.copy_tree(real, entries, target, follow_outside_links=not self._sandboxed)
        else:
            spare = self._spares[target] = self._supervisor.spare_copy(f"{self._sandboxed} {role}", self._temp)
            outside = spare.acquire(real, entries, target, follow_outside_links=not self._sandboxed)
        # A run's own project has links to its cached dependencies, which are mounted below /run.
        targets = {path: os.path.realpath(real / path) for path in outside}
        if outside := [
            path for path, to in targets.items() if not to.startswith("/run/deps") and not bubblewrap.shows(to)
        ]:
            names = ", ".join(outside[:5])
            self._notes.append(f"links that lead out of {source} are not followed in the sandbox: {names}")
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
            if len(self.folders) == 1 and not self.in_memory and _memory_has_room():
                self.folders.append(self._supervisor.new_folder(_real(_MEMORY)))
        places = map(Path, self.folders[::-1])
        return next((place for place in places if overlay.is_supported(source, place, self._supervisor)), None)

    def _next_changes(self, place: Path) -> Path:
        self._overlays += 1
        return place / f"overlay-{self._overlays}"


@once_per_batch
def is_small(folder: Path) -> bool:
    """Return whether copies of this folder can be kept in memory."""
    try:
        sizes = (entry.stat(follow_symlinks=False).st_size for _, entry in trees.walk(str(folder), SMALL_FOLDER))
        return sum(sizes) <= _SMALL_BYTES
    except (OSError, trees.TooManyEntries):
        return False


def _memory_has_room() -> bool:
    try:
        status = os.statvfs(_MEMORY)
    except OSError:
        return False
    is_usable = not status.f_flag & (os.ST_RDONLY | os.ST_NOEXEC) and os.access(_MEMORY, os.W_OK)
    return is_usable and status.f_bavail * status.f_frsize > 2 * disk.MAX_GROWTH_BYTES


def _list(source: Path, without: tuple[str, ...]) -> LowerLayer:
    """List what to copy of a real folder."""
    skipped = {os.path.join(os.path.realpath((source / path).parent), os.path.basename(path)) for path in without}
    # A file behind a link to the outside is not in the copy, so the link itself must be left out.
    skipped |= {str(link) for path in without if (link := _link_out(source, path))}
    listed = trees.list_source(source, lambda path: path in skipped or bool(_FOLDER_OF_A_RUN.search(path)))
    return LowerLayer(source, *listed)


_list_once = once_per_batch(_list)


def _link_out(root: Path, path: str) -> Path | None:
    """Return the first parent of `path` that resolves to a place outside `root`."""
    folders = (root / folder for folder in reversed(Path(path).parents))
    return next((folder for folder in folders if not folder.resolve().is_relative_to(root)), None)
