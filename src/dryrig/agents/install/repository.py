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
from dryrig.agents.world.git_rules import crlf_paths
from dryrig.core.errors import InvalidInput
from dryrig.files import git
from dryrig.files.documents import display_path
from dryrig.sandbox import trees

_PLAIN, _EXECUTABLE, _LINK, _SUBMODULE = "100644", "100755", "120000", "160000"
_LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\n"
# Nobody expects these to be installed.
_NEVER_NOTED = re.compile(r"\.git|\.dryrig|__pycache__|\.DS_Store|\.\w+_cache")


class TrackedFile(NamedTuple):
    """How a file arrives in a clone.

    Attributes:
        executable: Whether it is.
        link: Its target, if it is a link.
        conversion: What becomes of its content: lfs, crlf, lf or "".
        stored: Its bytes, as Latin-1, if they come from git and not from the author's file.
    """

    executable: bool = False
    link: str | None = None
    conversion: str = ""
    stored: str | None = None


class Repository:
    """The git repository or fetched source that holds a folder. Names are relative to `top`. None of its code runs.

    Raises:
        InvalidInput: If the folder is in neither.
    """

    def __init__(self, folder: Path, *, submodules: bool) -> None:
        # A copy that is sent to a worker has no .git, but a file that says what git said.
        self.index_name = f".dryrig/index{'-with-submodules' if submodules else ''}.json"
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
            entries = dict(_index(top, submodules))
        elif fetched:
            entries = dict(_all_files(top))
        else:
            entries = dict.fromkeys(self._sent, git.IndexEntry(_PLAIN))
        self._entries = {
            name: entry for name, entry in entries.items() if not {"..", ".git", ""} & {*name.lower().split("/")}
        }

    def name_of(self, path: Path) -> str:
        return os.path.relpath(path, self.top)

    def tracks(self, name: str) -> bool:
        """Return whether a clone has this file or folder."""
        return (name in self._entries or name in self._folders) and os.path.lexists(self.top / name)

    def files(self, names: Iterable[str], boundary: str) -> dict[str, TrackedFile]:
        """Return the tracked files at or below `names`, and those within `boundary` that their links lead to."""
        found: dict[str, TrackedFile] = {}
        pending = list(names)
        while pending:
            start = pending.pop()
            below = [start] if start in self._entries else [name for name in self._entries if is_below(name, start)]
            for name in below:
                if name not in found and (file := self._describe(name)):
                    found[name] = file
                    target = posixpath.normpath(posixpath.join(posixpath.dirname(name), file.link or ""))
                    if file.link and is_below(target, boundary):
                        pending.append(target)
        if self._is_checkout:
            found |= self._converted({name: file for name, file in found.items() if file.link is None})
        return found

    def content(self, name: str, file: TrackedFile) -> bytes:
        data = (self.top / name).read_bytes() if file.stored is None else file.stored.encode("latin-1")
        if file.conversion == "lfs" and not data.startswith(_LFS_POINTER):
            return _LFS_POINTER + f"oid sha256:{hashlib.sha256(data).hexdigest()}\nsize {len(data)}\n".encode()
        if file.conversion in ("lf", "crlf") and b"\0" not in data:
            return re.sub(rb"\r?\n", b"\r\n" if file.conversion == "crlf" else b"\n", data)
        return data

    def differences(self, folder: str, files: dict[str, TrackedFile]) -> dict[str, list[str]]:
        """Return the names below `folder` that users do not get as the author has them, by the reason."""
        own = {name: file for name, file in files.items() if is_below(name, folder)}
        modes = {name: entry.mode for name, entry in self._entries.items() if is_below(name, folder)}
        gone = (name for name in modes if name not in own and not os.path.lexists(self.top / name))
        plain = (name for name, file in own.items() if not file.executable and file.link is file.stored is None)
        found = {
            "left out, since git does not track them": sorted(self._untracked(folder)),
            "left out, since they are submodules": [name for name, mode in modes.items() if mode == _SUBMODULE],
            "left out, since they are deleted": list(gone),
            "not executable, since git does not record that (`git add --chmod=+x` does)": [
                name for name in plain if os.lstat(self.top / name).st_mode & stat.S_IXUSR
            ],
            "as git stores them, since it filters them or ignores their edits": [
                name for name in own if own[name].stored is not None
            ],
            "only pointers, since they are in Git LFS": [name for name in own if own[name].conversion == "lfs"],
        }
        return {reason: names for reason, names in found.items() if names}

    @functools.cached_property
    def _folders(self) -> set[str]:
        folders = {"."}
        for name in self._entries:
            while (name := posixpath.dirname(name)) and name not in folders:
                folders.add(name)
        return folders

    @functools.cached_property
    def _tracks_modes(self) -> bool:
        return self._is_checkout and git.is_enabled(self.top, "core.fileMode", default=True)

    @functools.cached_property
    def _real_folders(self) -> set[str]:
        """The tracked folders that no link has replaced, which could lead anywhere on this machine."""
        real = {"."}
        for name in sorted(self._folders - real):
            if (posixpath.dirname(name) or ".") in real and not os.path.islink(self.top / name):
                real.add(name)
        return real

    def _describe(self, name: str) -> TrackedFile | None:
        path, entry = self.top / name, self._entries[name]
        if name in self._sent and self._sent[name].stored is not None:
            return self._sent[name]
        if entry.is_frozen and entry.mode in (_PLAIN, _EXECUTABLE):
            return TrackedFile(entry.mode == _EXECUTABLE)
        if (posixpath.dirname(name) or ".") not in self._real_folders or not os.path.lexists(path):
            return None
        mode = path.lstat().st_mode
        if stat.S_ISLNK(mode):
            return TrackedFile(link=os.readlink(path))
        if entry.mode == _LINK and stat.S_ISREG(mode) and not git.is_enabled(entry.top, "core.symlinks", default=True):
            return TrackedFile(link=trees.read_regular_file(path, 4096))
        # A bit that the author took away is an edit like any other. One that git does not have yet may never get there.
        executable = entry.mode == _EXECUTABLE and (bool(mode & stat.S_IXUSR) or not self._tracks_modes)
        return self._sent.get(name, TrackedFile(executable)) if stat.S_ISREG(mode) else None

    def _converted(self, files: dict[str, TrackedFile]) -> dict[str, TrackedFile]:
        """Return regular files with what a commit by the author, and then a plain checkout, would do to them."""
        attributes = git.attributes(self.top, files, ("filter", "eol", "text"))
        autocrlf = git.is_enabled(self.top, "core.autocrlf", default=False)
        conversions, from_git = {}, set()
        for name in files:
            filter_name, eol, text = (attributes.get((name, key)) for key in ("filter", "eol", "text"))
            if self._entries[name].is_frozen or filter_name not in ("unspecified", "unset", "set", "lfs"):
                from_git.add(name)
            elif filter_name == "lfs":
                conversions[name] = "lfs"
            elif text != "unset" and (autocrlf or text != "unspecified" or eol in ("lf", "crlf")):
                conversions[name] = "lf" if b"\r\n" in self.content(name, files[name]) else ""
        stored = self._stored([*from_git, *(name for name in conversions if conversions[name] == "lf")])
        # A rule that came after a file's CRLF was committed does not take it out again.
        conversions |= {name: "" for name in stored.keys() - from_git if b"\r\n" in stored[name]}
        rules = (name for name in self._entries if posixpath.basename(name) == ".gitattributes")
        texts = {name: trees.read_regular_file(self.top / name, trees.MAX_FILE_BYTES) or "" for name in rules}
        for name in crlf_paths(files, {name: text.encode() for name, text in texts.items()}, self.top):
            conversions[name] = "lfs" if conversions.get(name) == "lfs" else "crlf"
        return {
            name: file._replace(
                conversion=conversions.get(name, ""),
                stored=stored[name].decode("latin-1") if name in from_git else None,
            )
            for name, file in files.items()
        }

    def _stored(self, names: list[str]) -> dict[str, bytes]:
        """Return the bytes that git has for these files, some of which may be in submodules."""
        entries, blobs = {name: self._entries[name] for name in names}, dict[str, bytes]()
        for top in {entry.top for entry in entries.values()}:
            blobs |= git.blobs(top, {entry.blob for entry in entries.values() if entry.top == top})
        return {name: blobs[entry.blob] for name, entry in entries.items()}

    def _untracked(self, folder: str) -> Iterator[str]:
        for parent in (name for name in self._real_folders if is_below(name, folder) and (self.top / name).is_dir()):
            for entry in os.scandir(self.top / parent):
                name = posixpath.normpath(f"{parent}/{entry.name}")
                if (
                    name not in self._entries
                    and name not in self._real_folders
                    and not _NEVER_NOTED.fullmatch(entry.name)
                ):
                    yield f"{name}/" if entry.is_dir() else name


def is_below(name: str, folder: str) -> bool:
    """Return whether a normalised path is `folder` or lies in it."""
    if folder == ".":
        return not f"{name}/".startswith(("../", "/"))
    return f"{name}/".startswith(f"{folder}/")


def _index(top: Path, submodules: bool) -> Iterator[tuple[str, git.IndexEntry]]:
    entries = git.index_entries(top)
    # A nested repository that .gitmodules does not list arrives as an empty folder.
    listed = trees.read_regular_file(top / ".gitmodules", 2**20) if submodules and ".gitmodules" in entries else ""
    for name, entry in entries.items():
        is_listed = entry.mode == _SUBMODULE and re.search(rf'path\s*=\s*"?{re.escape(name)}"?\s*$', listed or "", re.M)
        if is_listed and ".." not in name.split("/") and git.repository_root(top / name) == (top / name).resolve():
            yield from ((f"{name}/{inner}", found) for inner, found in _index(top / name, submodules))
        else:
            yield name, entry


def _read_sent_index(path: Path) -> dict[str, TrackedFile]:
    try:
        return msgspec.convert(json.loads(path.read_bytes()), dict[str, TrackedFile])
    except (OSError, ValueError) as error:
        raise InvalidInput(f"install: {display_path(path)} cannot be read: {error}", path=("install",)) from None


def _all_files(top: Path) -> Iterator[tuple[str, git.IndexEntry]]:
    for name, entry in trees.list_source(top)[0].items():
        if not entry.is_dir(follow_symlinks=False):
            is_executable = entry.stat(follow_symlinks=False).st_mode & stat.S_IXUSR
            yield name, git.IndexEntry(_EXECUTABLE if is_executable else _PLAIN)
