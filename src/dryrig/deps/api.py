"""`fetch_dependencies`, the work of `dryrig deps`."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from dryrig.agents.registry import CLIS
from dryrig.audit.trust import distrust_source
from dryrig.deps.fetcher import FetchResult, fetch
from dryrig.deps.targets import TargetFinder
from dryrig.deps.upstream import Registries
from dryrig.sandbox.bubblewrap import find_bubblewrap


def fetch_dependencies(
    arguments: Sequence[str],
    *,
    cases: Sequence[Path] = (),
    commands: Sequence[str] = (),
    cwd: Path | None = None,
    refresh: bool = False,
    progress: Callable[[str], None],
    warn: Callable[[str], None],
) -> Iterator[FetchResult]:
    """Fetch for each source, case file and command line, and yield the result for each entry of the cache.

    Raises:
        InvalidInput: An argument or a case file is invalid. Nothing has been run.
        SetupError: The sandbox is not available, or the cache cannot be written.
    """
    finder, registries = TargetFinder(warn), Registries()
    if not (arguments or cases or commands):
        finder.add_current_project()
    for argument in arguments:
        finder.add_argument(argument)
    if cases:
        finder.add_cases(cases)
    for command in commands:
        finder.add_command(command, cwd and cwd.resolve())
    for target in finder.targets:
        # As in an audit, the code has no say in what the sandbox shows, or in which pip and npm the host asks.
        with distrust_source(target.folder, tuple(CLIS), "strict", warn=lambda _: None):
            find_bubblewrap()
            result = fetch(target, registries, refresh=refresh, progress=progress)
        yield result
