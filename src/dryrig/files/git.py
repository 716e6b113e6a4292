"""Read-only git queries, which are safe to run in an untrusted repository."""

from __future__ import annotations

import io
import os
import re
import subprocess
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import NamedTuple

from dryrig.core.errors import SetupError

# The repository may be untrusted, so its configuration must not make git start a program.
_GIT = ("git", "-c", "core.fsmonitor=false")
_NO_FETCHING = {"GIT_ALLOW_PROTOCOL": "", "GIT_NO_LAZY_FETCH": "1"}
# Inside a git hook, these would point git at the repository that is being committed to.
_REPOSITORY_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")
_STAMP = re.compile(rb"([^\0]+)\0  ctime: (\d+):(\d+)\n[^\0]*?  size: (\d+)\t.*\n")


class IndexEntry(NamedTuple):
    """A file in the index of the repository at `top`. Git commits no edit to one that `is_frozen`."""

    mode: str
    blob: str = ""
    top: Path = Path()
    is_frozen: bool = False


def repository_root(folder: str | Path) -> Path | None:
    """Return the root of the repository or work tree that contains the absolute `folder`, or None."""
    for candidate in (Path(folder), *Path(folder).parents):
        if is_repository(candidate):
            return candidate
    return None


def is_repository(folder: str | Path) -> bool:
    """Return whether a folder is the root of a repository or work tree."""
    return os.path.isfile(f"{folder}/.git") or os.path.isfile(f"{folder}/.git/HEAD")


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


def index_entries(top: Path) -> dict[str, IndexEntry]:
    """Return what a repository's index has at each path. Raises SetupError if git fails."""
    entries = {}
    for row in filter(None, _run_git(top, ["ls-files", "-z", "--stage", "-v"])):
        details, _, name = row.partition("\t")
        tag, mode, blob, _ = details.split()
        entries[name] = IndexEntry(mode, blob, top, is_frozen=tag == "S" or tag.islower())
    return entries


def index_stamps(top: Path) -> dict[str, tuple[int, int]]:
    """Return the change time in nanoseconds and the size that each file had when git last read it.

    `git status` would compare these itself, but may start a filter. Raises SetupError if git fails.
    """
    index = top / _run_git(top, ["rev-parse", "--git-path", "index"])[0].removesuffix("\n")
    written = index.stat().st_mtime_ns if index.exists() else 0
    rows = _STAMP.findall(_git_output(top, ["ls-files", "-z", "--debug"], b""))
    stamps = {os.fsdecode(name): (int(seconds) * 10**9 + int(rest), int(size)) for name, seconds, rest, size in rows}
    # A file may have changed again within the tick in which the index was written.
    return {name: stamp for name, stamp in stamps.items() if stamp[0] < written}


def commit_of(top: Path, revision: str) -> str | None:
    """Return the hash of the commit that a revision names, or None. Raises SetupError if git fails."""
    # Two steps, since a suffix would become a part of a revision such as `:/text`.
    for suffix in ("", "^{commit}"):
        arguments = ["rev-parse", "--verify", "--quiet", "--end-of-options", revision + suffix]
        if not (revision := _run_git(top, arguments, success=(0, 1))[0].strip()).isalnum():
            return None
    return revision


def merge_base(top: Path, first: str, second: str) -> str | None:
    """Return the newest commit that two commits share, or None. Raises SetupError if git fails."""
    return _run_git(top, ["merge-base", first, second], success=(0, 1))[0].strip() or None


def is_shallow(top: Path) -> bool:
    return _run_git(top, ["rev-parse", "--is-shallow-repository"])[0].strip() == "true"


def ref_names(top: Path) -> list[str]:
    """Return the short names of the branches and tags. Raises SetupError if git fails."""
    return _run_git(top, ["for-each-ref", "--format=%(refname:short)"])[0].split()


def commit_entries(top: Path, commit: str) -> dict[str, IndexEntry]:
    """Return what a commit has at each path. Raises SetupError if git fails."""
    entries = {}
    for row in filter(None, _run_git(top, ["ls-tree", "-rz", "--full-tree", commit])):
        details, _, name = row.partition("\t")
        mode, _, blob = details.split()
        entries[name] = IndexEntry(mode, blob, top)
    return entries


def blobs(top: Path, ids: Collection[str]) -> dict[str, bytes]:
    """Return the content of each blob, as it is stored. No filter runs. Raises SetupError if one is missing."""
    output, found = io.BytesIO(_git_output(top, ["cat-file", "--batch"], "\n".join(ids).encode())), {}
    for blob in ids:
        if not (size := output.readline().rpartition(b" ")[2].strip()).isdigit():
            raise SetupError(f"the repository in {top} lacks the object {blob}")
        found[blob] = output.read(int(size) + 1)[:-1]
    return found


def attributes(top: Path, paths: Iterable[str], names: Iterable[str]) -> dict[tuple[str, str], str]:
    """Return what .gitattributes say, by path and attribute. No filter runs. Raises SetupError if git fails."""
    fields = _run_git(top, ["check-attr", "-z", "--stdin", *names], b"\0".join(map(os.fsencode, paths)))
    return dict(zip(zip(fields[::3], fields[1::3], strict=False), fields[2::3], strict=True))


def is_enabled(top: Path, key: str, *, default: bool) -> bool:
    """Return whether a setting has any value but false. Raises SetupError if git fails."""
    value = _run_git(top, ["config", "-z", f"--default={default}", key])[0]
    return value.lower() not in ("false", "no", "off", "0")


def _run_git(
    folder: str | Path, arguments: list[str], stdin: bytes = b"", success: tuple[int, ...] = (0,)
) -> list[str]:
    return os.fsdecode(_git_output(folder, arguments, stdin, success)).split("\0")


def _git_output(folder: str | Path, arguments: list[str], stdin: bytes, success: tuple[int, ...] = (0,)) -> bytes:
    env = {name: value for name, value in os.environ.items() if name not in _REPOSITORY_VARIABLES} | _NO_FETCHING
    command = [*_GIT, "-C", os.path.abspath(folder), *arguments]
    try:
        # Start outside the folder, so that a version manager's shim reads none of its files.
        result = subprocess.run(command, cwd="/", env=env, input=stdin, capture_output=True, timeout=120)
    except (OSError, subprocess.SubprocessError) as error:
        raise SetupError(str(error)) from None
    if result.returncode not in success:
        raise SetupError(result.stderr.decode(errors="replace").partition("\n")[0] or "git failed")
    return result.stdout
