"""Asking git about the files of a folder."""

from __future__ import annotations

import os
import subprocess
from pathlib import Path

from dryrig.core.errors import SetupError

# The repository may be a stranger's, and its configuration must not make git start a program.
_GIT = ("git", "-c", "core.fsmonitor=false")
_NO_FETCHING = {"GIT_ALLOW_PROTOCOL": "", "GIT_NO_LAZY_FETCH": "1"}
# Inside a git hook, these would point git at the repository that is being committed to.
_OF_ANOTHER_REPOSITORY = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")


def ls_files(folder: str | Path, *options: str) -> list[str] | None:
    """What `git ls-files` lists in `folder`, or None outside a repository. Raises SetupError if git fails."""
    marks = (one / ".git" for one in (Path(folder), *Path(folder).parents))
    if not any(os.path.isfile(mark) or os.path.isfile(mark / "HEAD") for mark in marks):
        return None
    env = {name: value for name, value in os.environ.items() if name not in _OF_ANOTHER_REPOSITORY} | _NO_FETCHING
    command = [*_GIT, "ls-files", "-z", "--exclude-standard", *options]
    try:
        done = subprocess.run(command, cwd=folder, env=env, capture_output=True, check=True, timeout=120)
    except (OSError, subprocess.SubprocessError) as error:
        said = (getattr(error, "stderr", None) or b"").decode(errors="replace").partition("\n")[0]
        raise SetupError(said or str(error)) from None
    return [name for name in os.fsdecode(done.stdout).split("\0") if name.strip("./")]
