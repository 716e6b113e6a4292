"""Prevents the audited folder from choosing what runs on the host, or what the sandbox exposes."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from dryrig.agents.registry import is_sandboxed
from dryrig.agents.sources.cache import cache_root
from dryrig.audit.components import read_marketplace
from dryrig.config import Config, current_folder, distrusting, find_config, is_distrusted
from dryrig.files.documents import display_path
from dryrig.sandbox.mounts import contains_home
from dryrig.sandbox.policy import SandboxMode
from dryrig.sandbox.trees import read_regular_file

_MAX_GIT_CONFIG = 2**20
_CODE = {"audit": "audited code", "diff": "compared code"}


@contextlib.contextmanager
def distrust_source(
    root: Path, clis: Sequence[str], sandbox: SandboxMode, warn: Callable[[str], None], command: str = "audit"
) -> Iterator[None]:
    """Ignore the safety settings and the programs that came with `root`, and report that through `warn`."""
    real, config = Path(os.path.realpath(root)), find_config()
    folders = [real, cache_root() / "sources", *_enclosing_clones(root)]
    if config.file and _config_comes_with(real, config, clis):
        folders.append(config.root)
    with distrusting(folders), contextlib.ExitStack() as stack:
        config = find_config()
        if config.file and config.ignored:
            keys = ", ".join(config.ignored)
            warn(f"{display_path(config.file)} comes with the {_CODE[command]}, so the {command} ignores its {keys}")
        if is_sandboxed(sandbox, [real]) and not contains_home(real):
            stack.enter_context(_path_without_audited_code(warn, command))
        yield


def _enclosing_clones(root: Path) -> Iterator[Path]:
    """Yield the git clones that hold `root`, which have the same authors. A repository with no remote is local."""
    for start in {root, Path(os.path.realpath(root))}:
        for folder in (start, *start.parents):
            git = folder / ".git"
            if contains_home(folder):
                break
            if os.path.isfile(git):
                # A submodule or a linked work tree, so the search goes on to what holds it.
                yield folder
            elif "[remote " in (read_regular_file(git / "config", _MAX_GIT_CONFIG) or ""):
                yield folder
                break


def _config_comes_with(root: Path, config: Config, clis: Sequence[str]) -> bool:
    """Return whether the configuration was found by going up from inside `root`, or its marketplace lists `root`."""
    if Path(current_folder()).is_relative_to(root) and not contains_home(config.root):
        return True
    markets = [read_marketplace(config.root, cli) for cli in clis if config.root in root.parents]
    # An entry without a line is a plugin that is only in the folder, and not in the file.
    listed = [entry.source for market in markets if market for entry in market.entries if entry.place.line]
    return any(isinstance(source, Path) and source.resolve() == root for source in listed)


@contextlib.contextmanager
def _path_without_audited_code(warn: Callable[[str], None], command: str) -> Iterator[None]:
    """Remove the audited code from PATH, which chooses the host's bubblewrap, git and npm, and the toolchains."""
    before = os.environ.get("PATH", os.defpath)
    entries = before.split(os.pathsep)
    # The environment that dryrig itself runs from is trusted already.
    own = os.path.realpath(os.path.dirname(sys.executable))
    inside = [entry for entry in entries if is_distrusted(entry) and os.path.realpath(entry) != own]
    # A relative entry leads there as soon as a command starts in that folder.
    dropped = [entry for entry in entries if entry in inside or not os.path.isabs(entry)]
    if not dropped:
        yield
        return
    if named := [entry for entry in inside if os.path.isabs(entry) and os.path.isdir(entry)]:
        folders = ", ".join(map(display_path, named))
        warn(f"PATH leads into the {_CODE[command]}, so the {command} leaves out {folders}")
    # An empty PATH would mean the current folder.
    os.environ["PATH"] = os.pathsep.join(entry for entry in entries if entry not in dropped) or os.defpath
    try:
        yield
    finally:
        os.environ["PATH"] = before
