"""`Repository`: the files that a clone would have, if the author committed every edit to what git tracks."""

from __future__ import annotations

import functools
import hashlib
import itertools
import json
import os
import posixpath
import re
import stat
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import msgspec

from dryrig.agents.sources.cache import entry_folder
from dryrig.core.errors import InvalidInput
from dryrig.files import git
from dryrig.files.documents import display_path
from dryrig.sandbox import trees

_PLAIN, _EXECUTABLE, _SUBMODULE = "100644", "100755", "160000"
_LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\n"
# Nobody expects these to be installed.
_NEVER_NOTED = re.compile(r"\.git|\.dryrig|__pycache__|\.DS_Store|\.\w+_cache")


class TrackedFile(NamedTuple):
    """How a file arrives in a clone. `link` is its target if it is a link, and `conversion` is lfs, crlf, lf or ""."""

    executable: bool = False
    link: str | None = None
    conversion: str = ""


class Repository:
    """The git repository or fetched source that holds a folder. Names are relative to `top`. None of its code runs.

    Raises:
        InvalidInput: If the folder is in neither.
    """

    def __init__(self, folder: Path, *, submodules: bool) -> None:
        # A copy that is sent to a worker has no .git, but a file that says what git said.
        self.index_name = f".dryrig-index{'-with-submodules' if submodules else ''}.json"
        fetched, checkout = entry_folder(folder), git.repository_root(folder)
        above = itertools.takewhile(lambda parent: parent != checkout, (folder, *folder.parents))
        sent = next((parent for parent in above if (parent / self.index_name).is_file()), None)
        top = fetched or sent or checkout
        if top is None:
            raise InvalidInput(
                f"install: {display_path(folder)} is in no git repository, and users get only what git tracks; "
                "run `git init` and `git add` there",
                path=("install",),
            )
        self.top, self._is_checkout = top, not (fetched or sent)
        self._sent = _read_sent_index(top / self.index_name) if sent and not fetched else {}
        if self._is_checkout:
            modes = dict(_index(top, submodules))
        elif fetched:
            modes = dict(_all_files(top))
        else:
            modes = {name: _EXECUTABLE if file.executable else _PLAIN for name, file in self._sent.items()}
        self._modes = {
            name: mode for name, mode in modes.items() if not {"..", ".git", ""} & {*name.lower().split("/")}
        }

    def name_of(self, path: Path) -> str:
        return os.path.relpath(path, self.top)

    def tracks(self, name: str) -> bool:
        """Return whether a clone has this file or folder."""
        return (name in self._modes or name in self._folders) and os.path.lexists(self.top / name)

    def files(self, names: Iterable[str], boundary: str) -> dict[str, TrackedFile]:
        """Return the tracked files at or below `names`, and those within `boundary` that their links lead to."""
        found: dict[str, TrackedFile] = {}
        pending = list(names)
        while pending:
            start = pending.pop()
            for name in [start] if start in self._modes else [name for name in self._modes if is_below(name, start)]:
                if name not in found and (file := self._describe(name)):
                    found[name] = file
                    target = posixpath.normpath(posixpath.join(posixpath.dirname(name), file.link or ""))
                    if file.link and is_below(target, boundary):
                        pending.append(target)
        if self._is_checkout and any(name.endswith(".gitattributes") for name in self._modes):
            values = git.attributes(self.top, found, ("filter", "eol", "text"))
            for name, file in found.items():
                conversion = _conversion(*(values.get((name, key), "") for key in ("filter", "eol", "text")))
                found[name] = file._replace(conversion=conversion)
        return found

    def content(self, name: str, file: TrackedFile) -> bytes:
        data = (self.top / name).read_bytes()
        if file.conversion == "lfs" and not data.startswith(_LFS_POINTER):
            return _LFS_POINTER + f"oid sha256:{hashlib.sha256(data).hexdigest()}\nsize {len(data)}\n".encode()
        if file.conversion in ("lf", "crlf") and b"\0" not in data:
            return re.sub(rb"\r?\n", b"\r\n" if file.conversion == "crlf" else b"\n", data)
        return data

    def differences(self, folder: str, files: dict[str, TrackedFile]) -> dict[str, list[str]]:
        """Return the names below `folder` that users do not get as the author has them, by the reason."""
        own = {name: file for name, file in files.items() if is_below(name, folder)}
        modes = {name: mode for name, mode in self._modes.items() if is_below(name, folder)}
        plain = (name for name, file in own.items() if not file.executable and file.link is None)
        found = {
            "left out, since git does not track them": sorted(self._untracked(folder)),
            "left out, since they are submodules": [name for name, mode in modes.items() if mode == _SUBMODULE],
            "left out, since they are deleted": [name for name in modes if not os.path.lexists(self.top / name)],
            "not executable, since git does not record that (`git add --chmod=+x` does)": [
                name for name in plain if os.lstat(self.top / name).st_mode & stat.S_IXUSR
            ],
            "only pointers, since they are in Git LFS": [name for name in own if own[name].conversion == "lfs"],
        }
        return {reason: names for reason, names in found.items() if names}

    @functools.cached_property
    def _folders(self) -> set[str]:
        folders = {"."}
        for name in self._modes:
            while (name := posixpath.dirname(name)) and name not in folders:
                folders.add(name)
        return folders

    @functools.cached_property
    def _tracks_modes(self) -> bool:
        return self._is_checkout and git.tracks_file_modes(self.top)

    @functools.cached_property
    def _real_folders(self) -> set[str]:
        """The tracked folders that no link has replaced, which could lead anywhere on this machine."""
        real = {"."}
        for name in sorted(self._folders - real):
            if (posixpath.dirname(name) or ".") in real and not os.path.islink(self.top / name):
                real.add(name)
        return real

    def _describe(self, name: str) -> TrackedFile | None:
        path = self.top / name
        if (posixpath.dirname(name) or ".") not in self._real_folders or not os.path.lexists(path):
            return None
        mode = path.lstat().st_mode
        if stat.S_ISLNK(mode):
            return TrackedFile(link=os.readlink(path))
        # A bit that the author took away is an edit like any other. One that git does not have yet may never get there.
        executable = self._modes[name] == _EXECUTABLE and (bool(mode & stat.S_IXUSR) or not self._tracks_modes)
        return self._sent.get(name, TrackedFile(executable)) if stat.S_ISREG(mode) else None

    def _untracked(self, folder: str) -> Iterator[str]:
        for parent in (name for name in self._real_folders if is_below(name, folder) and (self.top / name).is_dir()):
            for entry in os.scandir(self.top / parent):
                name = posixpath.normpath(f"{parent}/{entry.name}")
                if (
                    name not in self._modes
                    and name not in self._real_folders
                    and not _NEVER_NOTED.fullmatch(entry.name)
                ):
                    yield f"{name}/" if entry.is_dir() else name


def is_below(name: str, folder: str) -> bool:
    """Return whether a normalised path is `folder` or lies in it."""
    if folder == ".":
        return not f"{name}/".startswith(("../", "/"))
    return f"{name}/".startswith(f"{folder}/")


def _index(top: Path, submodules: bool) -> Iterator[tuple[str, str]]:
    modes = git.index_modes(top)
    # A nested repository that .gitmodules does not list arrives as an empty folder.
    listed = trees.read_regular_file(top / ".gitmodules", 2**20) if submodules and ".gitmodules" in modes else ""
    for name, mode in modes.items():
        is_listed = mode == _SUBMODULE and re.search(rf'path\s*=\s*"?{re.escape(name)}"?\s*$', listed or "", re.M)
        if is_listed and ".." not in name.split("/") and git.repository_root(top / name) == (top / name).resolve():
            yield from ((f"{name}/{inner}", inner_mode) for inner, inner_mode in _index(top / name, submodules))
        else:
            yield name, mode


def _read_sent_index(path: Path) -> dict[str, TrackedFile]:
    try:
        return msgspec.convert(json.loads(path.read_bytes()), dict[str, TrackedFile])
    except (OSError, ValueError) as error:
        raise InvalidInput(f"install: {display_path(path)} cannot be read: {error}", path=("install",)) from None


def _all_files(top: Path) -> Iterator[tuple[str, str]]:
    for name, entry in trees.list_source(top)[0].items():
        if not entry.is_dir(follow_symlinks=False):
            yield name, _EXECUTABLE if entry.stat(follow_symlinks=False).st_mode & stat.S_IXUSR else _PLAIN


def _conversion(filter_name: str, eol: str, text: str) -> str:
    if filter_name == "lfs":
        return "lfs"
    if text != "unset" and eol in ("lf", "crlf"):
        return eol
    return "lf" if text in ("set", "auto") else ""
