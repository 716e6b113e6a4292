"""`ChangeWatcher`, which finds out what a run did to the files of its project."""

import os
import time
from pathlib import Path

from dryrig.core.errors import MissingEvidence
from dryrig.core.events import FileState
from dryrig.sandbox import trees
from dryrig.sandbox.home import Home
from dryrig.sandbox.overlay import Overlay

# The resolution of file times, in seconds. A write this soon after another may not change them.
_CLOCK_STEP = 0.01

_oversize = trees.OversizeCache()


class ChangeWatcher:
    """Compares a workspace's project with an earlier snapshot. `in_place` says that it is the user's own folder.

    Attributes:
        overlay: The overlay that holds the project's files, if they are mounted and not copied.
    """

    def __init__(self, project: Path, home: Home, *, in_place: bool) -> None:
        self.overlay: Overlay | None = None
        self._project, self._home, self._in_place = project, home, in_place
        self._before: trees.Snapshot | None = None
        self._unwatched = "the workspace was not watched"

    def watch(self, limit: int = trees.MAX_ENTRIES) -> bool:
        """Take the snapshot that `file_states` compares with. Return False if there are more than `limit` entries."""
        try:
            _oversize.check(self._project, limit)
            self._before = self.snapshot(limit)
        except trees.TooManyEntries as error:
            if self._in_place and error.folders:
                _oversize.remember(self._project, limit, error)
            self._unwatched = f"{self._project} holds more than {limit:,} files and folders"
            return False
        except OSError as error:
            self._unwatched = f"{error.filename} cannot be listed: {error.strerror}"
            return False
        times = (status.st_mtime for _, kind, status in self._before.values() if status and kind != "folder")
        newest = max(times, default=0.0)
        if 0 <= (age := time.time() - newest) < _CLOCK_STEP:
            time.sleep(_CLOCK_STEP - age)
        return True

    def watch_again(self) -> None:
        """Count changes to the home, and to the project if it is watched, from now on. Nothing may be running."""
        self._home.watch_again()
        started_at = time.time()
        if self._before is not None and not self.watch():
            self._before = None
        time.sleep(max(started_at + _CLOCK_STEP - time.time(), 0))

    def file_states(self, *, changed_only: bool = False) -> list[FileState]:
        """Return the state of each file after the run. Raise MissingEvidence if it cannot be known in full."""
        if self._before is None:
            raise MissingEvidence(self._unwatched)
        if not self._in_place and os.path.realpath(self._project) != str(self._project):
            raise MissingEvidence("the run replaced the workspace by a link")
        try:
            differs = Overlay.was_written if self.overlay else trees.was_written
            before, after = self._before, self.snapshot()
            if changed_only:
                # An overlay gives the very same entry for a file that the run has not touched.
                touched = {path: entry for path, entry in after.items() if before.get(path) is not entry}
                written = {
                    path: new for path, new in touched.items() if path not in before or differs(before[path], new)
                }
                before = {path: before[path] for path in (before.keys() - after) | (before.keys() & written)}
                after = written
            return trees.compare(before, after, differs)
        except trees.TooManyEntries:
            raise MissingEvidence(f"the run left more than {trees.MAX_ENTRIES:,} files and folders") from None
        except OSError as error:
            raise MissingEvidence(f"a folder cannot be listed after the run: {error.strerror}") from None

    def snapshot(self, limit: int = trees.MAX_ENTRIES) -> trees.Snapshot:
        """Return what is in the project now. Raises TooManyEntries or OSError if it cannot be listed."""
        if self.overlay:
            return self.overlay.snapshot()
        if self._in_place:
            # dryrig writes run folders there at the same time, and those are not the hook's writes.
            return trees.snapshot(self._project, limit, without=".dryrig")
        return trees.snapshot(self._project, limit, unlock=True)
