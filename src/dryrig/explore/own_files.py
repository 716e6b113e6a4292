"""The files that a hook's code names, and those among them that no clone of its repository has."""

from __future__ import annotations

import contextlib
import re
from pathlib import Path

from dryrig.agents.dependencies.api import originals
from dryrig.core.errors import SetupError
from dryrig.files import git
from dryrig.sandbox.trees import TooManyEntries, walk

MAX_FILE_BYTES = 400_000

_EXCLUDED = re.compile(r"^(?:\.git|\.venv|node_modules)\Z|^\.env|\.dryrig")
_MAX_FILES, _MAX_ENTRIES = 200, 20_000


def named_files(code: str, root: Path) -> list[Path]:
    """Return the files whose name or folder appears in the code."""
    named, paths = set(re.findall(r"[\w.-]+", code)), []
    with contextlib.suppress(OSError, TooManyEntries):
        for path, entry in walk(str(root), _MAX_ENTRIES, lambda entry: bool(_EXCLUDED.search(entry.name))):
            if entry.is_file(follow_symlinks=False) and named.intersection(path.split("/")[-2:]):
                paths.append(root / path)
    # The nearest first, and in an order that is the same on every machine.
    return sorted(paths, key=lambda path: (path.name not in named, len(path.parts), path))[:_MAX_FILES]


def variable_files(root: Path) -> set[Path]:
    """Return the files of variables. A library, which is not traced, may load them, and they are always private."""
    return {path for path in root.glob(".env*") if path.suffix not in (".example", ".sample", ".template")}


def ignored_files(root: Path, paths: list[Path]) -> set[Path]:
    """Return the paths that git ignores, unless it ignores the whole folder, as it may a downloaded one."""
    if root in originals:  # A copy has no repository.
        names = [path.relative_to(root) for path in paths]
        found = ((folder, ignored_files(folder, [folder / name for name in names])) for folder in originals[root])
        return {root / path.relative_to(folder) for folder, ignored in found for path in ignored}
    try:
        ignored = git.ignored(root, [root, *paths]) if paths and git.repository_root(root) else set()
    except SetupError:
        return set()
    return set() if root in ignored else ignored
