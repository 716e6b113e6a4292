"""What a run leaves in its throwaway home. In real use it would land in the user's own."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator

from dryrig.process import sandbox, trees

MAX_LISTED = 100

_MAX_ENTRIES = 10_000
# Tools fill these unasked, and the CLI keeps its logs there.
_CACHES = (".cache", ".npm", "Library/Caches")


def files_in(home: str, *, besides: Collection[str]) -> Iterator[str]:
    """Each as `~/path`. `besides` are relative paths to leave out."""
    skipped = {f"{home}/{path}" for path in (*_CACHES, *besides)}
    try:
        for path, entry in trees.walk(home, _MAX_ENTRIES, lambda entry: entry.path in skipped):
            if not entry.is_dir(follow_symlinks=False):
                yield f"~/{trees.storable(path)}"
    except (OSError, trees.TooManyEntries):
        yield "~/ (it cannot be listed in full)"


class ConfinedHome:
    """The home of a sandbox in which nothing has run yet. Holding it open keeps it when the sandbox is gone."""

    def __init__(self, pid: int) -> None:
        self._descriptor = os.open(f"/proc/{pid}/root{sandbox.HOME}", os.O_RDONLY | os.O_DIRECTORY)
        self._mount_points = os.listdir(self._descriptor)

    def close(self) -> list[str]:
        """What was written to it. To be called when nothing runs in the sandbox any more."""
        try:
            return list(files_in(f"/proc/self/fd/{self._descriptor}", besides=self._mount_points))
        finally:
            os.close(self._descriptor)
