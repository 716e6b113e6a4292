"""The files that a run leaves in its temporary home. In real use they would go to the user's home."""

import fnmatch
import functools
import os
import re
from collections.abc import Collection, Iterator, Mapping

from dryrig.sandbox import trees

MAX_LISTED = 100

_MAX_ENTRIES = 10_000
_UNLISTED = " (it cannot be listed in full)"
# Tools write to these on their own, and the CLI keeps its logs there.
_CACHES = (".cache", ".npm", "Library/Caches")


def files_in(home: str, *, exclude: Collection[str]) -> Iterator[str]:
    """Yield each file in `home` as `~/path`, except caches and the relative paths in `exclude`."""
    skipped = {f"{home}/{path}" for path in (*_CACHES, *exclude)}
    try:
        for path, entry in trees.walk(home, _MAX_ENTRIES, lambda entry: entry.path in skipped):
            if not entry.is_dir(follow_symlinks=False):
                yield f"~/{trees.storable(path)}"
    except (OSError, trees.TooManyEntries):
        yield f"~/{_UNLISTED}"


class ConfigFolder:
    """The folder in the home where a CLI keeps its settings. `own` are globs for the files that the CLI writes."""

    def __init__(self, name: str, own: tuple[str, ...]) -> None:
        self.name, self.own = name, own

    @functools.cached_property
    def _own_pattern(self) -> re.Pattern[str]:
        return re.compile("|".join(map(fnmatch.translate, self.own)))

    def listing(self, location: str) -> dict[str, tuple[int, ...]]:
        """Return the signature of each file in `location` that the CLI does not write itself."""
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
        """Return the files that differ from an earlier listing, each with the path that it has in real use."""
        changed = {path for path, _ in self.listing(location).items() ^ before.items()}
        return [f"~/{self.name}/{trees.storable(path)}" for path in changed]


class SandboxHome:
    """An open handle to a new sandbox's home, which keeps it readable after the sandbox has ended."""

    def __init__(self, pid: int, home: str) -> None:
        self._descriptor = os.open(f"/proc/{pid}/root{home}", os.O_RDONLY | os.O_DIRECTORY)
        self._mount_points = os.listdir(self._descriptor)

    def close(self) -> list[str]:
        """Return the files written to the home. Call this only after everything in the sandbox has ended."""
        try:
            return list(files_in(f"/proc/self/fd/{self._descriptor}", exclude=self._mount_points))
        finally:
            os.close(self._descriptor)
