"""Which part of the suite a run was given, so that a case that was not run is not taken for one that was removed."""

from __future__ import annotations

import os
import shlex
from pathlib import PurePath

import msgspec

from dryrig.core.text import shorten
from dryrig.files.storage import STATE_FOLDER
from dryrig.runs.folder import Selection


class Scope(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """`paths` are relative to the project. With none, the run took all of its cases."""

    live: bool = False
    paths: tuple[str, ...] = ()
    filters: tuple[str, ...] = ()
    shard: tuple[int, int] | None = None

    @property
    def partial(self) -> str:
        """The options that left cases out; empty if there were none."""
        words = [word for text in self.filters for word in ("--filter", text)]
        if self.shard and self.shard[1] > 1:
            words += ["--shard", "{}/{}".format(*self.shard)]
        return shorten(shlex.join(words), 120)

    def partial_beside(self, other: Scope) -> str:
        """The same, or else its paths, if they are only some of `other`'s."""
        if not self.partial and other.has_paths_of(self) and not self.has_paths_of(other):
            return shorten(shlex.join(self.paths), 120)
        return self.partial

    def has_paths_of(self, other: Scope) -> bool:
        if not self.paths:
            return True
        return all(any(map(PurePath(path).is_relative_to, self.paths)) for path in other.paths or (".",))

    def covers(self, other: Scope) -> bool:
        """Whether this run would hold every case of the other that still exists."""
        return self.live == other.live and not self.partial and self.has_paths_of(other)


def scope_of(selection: Selection) -> Scope:
    """`selection` is as it is stored, with paths that are relative to the run's folder."""
    paths = tuple(os.path.normpath(os.path.join(STATE_FOLDER, "runs", "run", path)) for path in selection.paths)
    return Scope(live=selection.live, paths=paths, filters=selection.filters, shard=selection.shard)
