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


def index_modes(top: Path) -> dict[str, str]:
    """Return the mode of each path in a repository's index, such as `100755`. Raises SetupError if git fails."""
    rows = (row.partition("\t") for row in _run_git(top, ["ls-files", "-z", "--stage"]) if row)
    return {name: details[:6] for details, _, name in rows}


def attributes(top: Path, paths: Iterable[str], names: Iterable[str]) -> dict[tuple[str, str], str]:
    """Return what .gitattributes say, by path and attribute. No filter runs. Raises SetupError if git fails."""
    fields = _run_git(top, ["check-attr", "-z", "--stdin", *names], b"\0".join(map(os.fsencode, paths)))
    return dict(zip(zip(fields[::3], fields[1::3], strict=False), fields[2::3], strict=True))


def tracks_file_modes(top: Path) -> bool:
    """Return whether git notices a change of the executable bit. Raises SetupError if git fails."""
    return _run_git(top, ["config", "-z", "--type=bool", "--default=true", "core.fileMode"])[0] == "true"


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
