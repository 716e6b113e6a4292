"""Copies of the user's sources that can be edited. Each keeps its whole path below a parent folder."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Sequence
from pathlib import Path

from dryrig.core.errors import SetupError
from dryrig.files import git
from dryrig.sandbox import trees
from dryrig.sandbox.mounts import contains_home


def top_of(root: Path) -> Path:
    """Return the repository around a source, since runs also read that, or else the source."""
    top = git.repository_root(root)
    return root if top is None or contains_home(top) else top


def copy_with_path(top: Path, sources: Sequence[Path], parent: str) -> None:
    """Copy the real folder `top` into `parent`. What git ignores is left out, except in the `sources` that it holds."""
    copied_top, ignored = Path(f"{parent}{top}"), []
    if top not in sources:
        with contextlib.suppress(SetupError):
            ignored = [top / name for name in git.ls_files(top, "--others", "--ignored", "--directory") or ()]
    skipped = {
        str(path)
        for path in ignored
        if not any(path.is_relative_to(source) or source.is_relative_to(path) for source in sources)
    }
    entries, _ = trees.list_source(top, {parent, *skipped}.__contains__)
    trees.copy_tree(top, entries, copied_top, follow_outside_links=True)
    for name, entry in entries.items():
        if entry.is_file(follow_symlinks=False) and not name.startswith(".git/"):
            os.chmod(copied_top / name, entry.stat().st_mode & 0o7777)
    if link := trees.read_regular_file(top / ".git", 4096):
        # A linked work tree, whose index and settings a run only reads.
        (copied_top / ".git").write_text(f"gitdir: {top / link.removeprefix('gitdir:').strip()}\n")
