"""`Versions`, the two sides of a diff of one plugin or project, and how they are to be run."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from concurrent.futures import Executor
from pathlib import Path
from typing import NamedTuple

from dryrig.agents.plugin import Plugin


class Versions(NamedTuple):
    """Both plugins are loaded for the same CLI, and always run sandboxed."""

    old: Plugin
    new: Plugin
    changed: frozenset[str]  # The files that were added, removed or changed in content or mode, relative to the roots.
    pool: Executor  # Takes each task that starts a process. None of those tasks waits for another.
    budget: float = 1  # A factor on the default number of runs in which hooks are explored.
    seed: int = 0
    first_only: bool = False  # The search ends with the first difference.
    on_progress: Callable[[str], None] = lambda component: None  # Any thread calls it when a component is done.
    # Where each was copied from, if that is in a repository, whose other tests may also hold inputs.
    working_folders: tuple[Path | None, Path | None] = (None, None)
    nearby_tests: Mapping[str, tuple[str, str]] = {}  # Both texts of the changed tests about it outside its folder.
