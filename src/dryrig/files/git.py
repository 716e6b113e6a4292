"""Read-only git queries, which are safe to run in an untrusted repository."""

from __future__ import annotations

import os
import subprocess
from collections.abc import Iterable
from pathlib import Path

from dryrig.core.errors import SetupError

# The repository may be untrusted, so its configuration must not make git start a program.
_GIT = ("git", "-c", "core.fsmonitor=false")
_NO_FETCHING = {"GIT_ALLOW_PROTOCOL": "", "GIT_NO_LAZY_FETCH": "1"}
# Inside a git hook, these would point git at the repository that is being committed to.
_REPOSITORY_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")


def repository_root(folder: str | Path) -> Path | None:
    """Return the root of the repository or work tree that contains the absolute `folder`, or None."""
    for candidate in (Path(folder), *Path(folder).parents):
        if os.path.isfile(candidate / ".git") or os.path.isfile(candidate / ".git/HEAD"):
            return candidate
    return None


def ls_files(folder: str | Path, *options: str) -> list[str] | None:
    """Return what `git ls-files` lists in `folder`, or None outside a repository. Raises SetupError if git fails."""
    if repository_root(folder) is None:
        return None
    return [name for name in _run_git(folder, ["ls-files", "-z", "--exclude-standard", *options]) if name.strip("./")]


def ignored(folder: Path, paths: Iterable[Path]) -> set[Path]:
    """Return those of the absolute `paths` that git ignores. Raises SetupError if git fails."""
    stdin = b"\0".join(map(os.fsencode, paths))
    # git exits with 1 if none is ignored.
    return {Path(name) for name in _run_git(folder, ["check-ignore", "-z", "--stdin"], stdin, success=(0, 1)) if name}


def _run_git(
    folder: str | Path, arguments: list[str], stdin: bytes = b"", success: tuple[int, ...] = (0,)
) -> list[str]:
    env = {name: value for name, value in os.environ.items() if name not in _REPOSITORY_VARIABLES} | _NO_FETCHING
    command = [*_GIT, "-C", os.path.abspath(folder), *arguments]
    try:
        # Start outside the folder, so that a version manager's shim reads none of its files.
        result = subprocess.run(command, cwd="/", env=env, input=stdin, capture_output=True, timeout=120)
    except (OSError, subprocess.SubprocessError) as error:
        raise SetupError(str(error)) from None
    if result.returncode not in success:
        raise SetupError(result.stderr.decode(errors="replace").partition("\n")[0] or "git failed")
    return os.fsdecode(result.stdout).split("\0")
