"""What a run leaves in its throwaway home. In real use it would land in the user's own."""

from __future__ import annotations

import fnmatch
import functools
import os
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass

from dryrig.sandbox import bubblewrap, trees

MAX_LISTED = 100

_MAX_ENTRIES = 10_000
_UNLISTED = " (it cannot be listed in full)"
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
        yield f"~/{_UNLISTED}"


@dataclass(frozen=True)
class ConfigFolder:
    """The folder of the home in which a CLI keeps its settings. `own` are patterns of what it writes there itself."""

    name: str
    own: tuple[str, ...]

    @functools.cached_property
    def _own_pattern(self) -> re.Pattern[str]:
        return re.compile("|".join(map(fnmatch.translate, self.own)))

    def listing(self, location: str) -> dict[str, tuple[int, ...]]:
        """The signature of each file at `location` that is not the CLI's own."""
        own, start = self._own_pattern, len(location) + 1
        try:
            return {
                path: trees.signature(entry.stat(follow_symlinks=False))
                for path, entry in trees.walk(location, skip=lambda entry: bool(own.match(entry.path[start:])))
                if not entry.is_dir(follow_symlinks=False)
            }
        except (OSError, trees.TooManyEntries):
            return {_UNLISTED: ()}

    def written(self, location: str, before: Mapping[str, tuple[int, ...]]) -> list[str]:
        """What differs from an earlier listing, each under the path that it has in real use."""
        changed = {path for path, _ in self.listing(location).items() ^ before.items()}
        return [f"~/{self.name}/{trees.storable(path)}" for path in changed]


class ConfinedHome:
    """The home of a sandbox in which nothing has run yet. Holding it open keeps it when the sandbox is gone."""

    def __init__(self, pid: int) -> None:
        self._descriptor = os.open(f"/proc/{pid}/root{bubblewrap.HOME}", os.O_RDONLY | os.O_DIRECTORY)
        self._mount_points = os.listdir(self._descriptor)

    def close(self) -> list[str]:
        """What was written to it. To be called when nothing runs in the sandbox any more."""
        try:
            return list(files_in(f"/proc/self/fd/{self._descriptor}", besides=self._mount_points))
        finally:
            os.close(self._descriptor)
