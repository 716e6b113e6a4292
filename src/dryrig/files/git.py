"""Asking git about the files of a folder."""

from __future__ import annotations

import os
import subprocess
from collections.abc import Iterable
from pathlib import Path

from dryrig.core.errors import SetupError

# The repository may be a stranger's, and its configuration must not make git start a program.
_GIT = ("git", "-c", "core.fsmonitor=false")
_NO_FETCHING = {"GIT_ALLOW_PROTOCOL": "", "GIT_NO_LAZY_FETCH": "1"}
# Inside a git hook, these would point git at the repository that is being committed to.
_OF_ANOTHER_REPOSITORY = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")


def top_of(folder: str | Path) -> Path | None:
    """The root of the repository that holds `folder`."""
    above = (Path(folder), *Path(folder).parents)
    return next((one for one in above if os.path.isfile(one / ".git") or os.path.isfile(one / ".git/HEAD")), None)


def ls_files(folder: str | Path, *options: str) -> list[str] | None:
    """What `git ls-files` lists in `folder`, or None outside a repository. Raises SetupError if git fails."""
    if top_of(folder) is None:
        return None
    return [name for name in _names(folder, ["ls-files", "-z", "--exclude-standard", *options]) if name.strip("./")]


def ignored(folder: Path, paths: Iterable[Path]) -> set[Path]:
    """Those of the absolute `paths` that git ignores. Raises SetupError if git fails."""
    asked = b"\0".join(map(os.fsencode, paths))
    # It exits with 1 if there are none.
    return {Path(name) for name in _names(folder, ["check-ignore", "-z", "--stdin"], asked, fine=(0, 1)) if name}


def _names(folder: str | Path, arguments: list[str], stdin: bytes = b"", fine: tuple[int, ...] = (0,)) -> list[str]:
    env = {name: value for name, value in os.environ.items() if name not in _OF_ANOTHER_REPOSITORY} | _NO_FETCHING
    command = [*_GIT, "-C", os.path.abspath(folder), *arguments]
    try:
        # Started elsewhere, so that a version manager's shim reads no file of that folder.
        done = subprocess.run(command, cwd="/", env=env, input=stdin, capture_output=True, timeout=120)
    except (OSError, subprocess.SubprocessError) as error:
        raise SetupError(str(error)) from None
    if done.returncode not in fine:
        raise SetupError(done.stderr.decode(errors="replace").partition("\n")[0] or "git failed")
    return os.fsdecode(done.stdout).split("\0")
