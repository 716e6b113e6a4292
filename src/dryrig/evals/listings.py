"""The hash of each file in a folder under test."""

from __future__ import annotations

import contextlib
import fnmatch
import functools
import hashlib
import os
import re
import stat
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from dryrig.agents.personal_settings import personal_files
from dryrig.agents.sources.cache import cache_root
from dryrig.cases.discovery import ENDINGS, LOCK_NAME, is_named_as_cases
from dryrig.cases.parser import holds_only_cases
from dryrig.core.errors import InvalidInput, SetupError
from dryrig.evals.digests import digest
from dryrig.files.documents import display_path
from dryrig.files.git import ls_files
from dryrig.sandbox.trees import MAX_ENTRIES

Listing = dict[str, str]

# These differ from one checkout to the next, or are dryrig's own.
_NOT_WATCHED = re.compile(
    r"\.git|\.dryrig|node_modules|__pycache__|\.(pytest|mypy|ruff|import_linter)_cache|\.hypothesis|\.DS_Store"
    rf"|dryrig\.toml|\.?{re.escape(LOCK_NAME)}.*|\.?harness-[a-z]+-\d{{8}}T.*"
)
# The start of what `--json` prints, and of a lock under any name.
_OUR_DOCUMENT = re.compile(rb'\{\s*"format": ?\d+,\s*"(run_dir": ?"|cases": ?\{)')
_CHECKING_KEY = re.compile(rb"""(checks|asserts|class_expected|min_results|prompts)["']?\s*:""")
_LONGEST_TEXT = 8 * 2**20
# Where no lock is made, no more than this is read of one file, and of all the files that git ignores in a folder.
_QUICK_BYTES, _QUICK_FILES = 64 * 2**20, 2000


@dataclass(frozen=True)
class Folder:
    """`local` names the files that another checkout may lack: git ignores them, or they are outside the project."""

    path: Path
    files: Listing
    local: frozenset[str] = frozenset()

    @functools.cached_property
    def digests(self) -> tuple[str, str]:
        """Of the files that every checkout has, and of the others."""
        shared = {name: hashed for name, hashed in self.files.items() if name not in self.local}
        return digest(shared), digest({name: self.files[name] for name in self.local})

    def without(self, name: str) -> Folder:
        if name not in self.files:
            return self
        return Folder(self.path, {key: one for key, one in self.files.items() if key != name}, self.local - {name})


class Lister:
    """Each folder and file is read once. With no `lock`, very large ones are judged by their sizes and times."""

    def __init__(self, lock: Path | None, ignore: Sequence[str] = ()) -> None:
        self._is_quick = lock is None
        self._ignore = [pattern.rstrip("/") for pattern in ignore]
        self._ours = {os.path.realpath(path) for path in (lock, cache_root()) if path}
        self._streams = set(_redirected_streams())
        self._folders: dict[Path, Folder] = {}
        self._hashes: dict[Path, str | None] = {}
        self._ignored: dict[Path, frozenset[str]] = {}

    def folder(self, root: Path) -> Folder:
        if root not in self._folders:
            names = sorted(set(self._files_in(root)) - set(personal_files(root)))
            local = {name for name in names if self.is_git_ignored(root, name)}
            # A log that git ignores is output. Any other may be there to be read.
            logs = {name for name in local if name.endswith(".log")}
            names, local = [name for name in names if name not in logs], local - logs
            glanced = self._sizes_and_times(root, local) if self._is_quick else {}
            hashes = {as_text(name): glanced.get(name) or self.hashed(root / name) for name in names}
            files = {name: hashed for name, hashed in hashes.items() if hashed}
            self._folders[root] = Folder(root, files, frozenset(map(as_text, local)).intersection(files))
        return self._folders[root]

    def hashed(self, path: Path) -> str | None:
        """None for a file that is no part of what is tested: a case file, or dryrig's own output."""
        if path not in self._hashes:
            self._hashes[path] = None if self._is_ours(path) else hash_of(path, quick=self._is_quick)
        return self._hashes[path]

    def is_watched(self, name: str) -> bool:
        """`name` is a path from the folder that the patterns are relative to."""
        steps = name.split("/")
        return all(self._is_watched_step("/".join(steps[: end + 1]), step) for end, step in enumerate(steps))

    def is_git_ignored(self, root: Path, name: str) -> bool:
        if root not in self._ignored:
            self._ignored[root] = frozenset()
            # Without git's answer, no file is excused for being missing.
            with contextlib.suppress(SetupError):
                listed = ls_files(root, "--others", "--ignored", "--directory") or ()
                self._ignored[root] = frozenset(one.rstrip("/") for one in listed)
        ignored = self._ignored[root]
        while ignored and name and name not in ignored:
            name = name.rpartition("/")[0]
        return name in ignored

    def _files_in(self, root: Path) -> Iterator[str]:
        seen, visited = 0, set()
        for folder, folders, names in os.walk(root, followlinks=True):
            real, start = os.path.realpath(folder), "" if folder == str(root) else f"{os.path.relpath(folder, root)}/"
            if real in visited or (start and real in self._ours) or "pyvenv.cfg" in names:
                folders.clear()
                continue
            visited.add(real)
            if (seen := seen + len(folders) + len(names)) > MAX_ENTRIES:
                raise TooLarge(f"{display_path(root)} holds more than the limit of {MAX_ENTRIES:,} files")
            folders[:] = sorted(name for name in folders if self._is_watched_step(start + name, name))
            watched = (name for name in names if self._is_watched_step(start + name, name))
            yield from (start + name for name in watched if os.path.join(real, name) not in self._ours)

    def _is_watched_step(self, path: str, name: str) -> bool:
        if _NOT_WATCHED.fullmatch(name) or is_named_as_cases(name):
            return False
        return not any(fnmatch.fnmatchcase(path, pattern) for pattern in self._ignore)

    def _sizes_and_times(self, root: Path, names: set[str]) -> Mapping[str, str]:
        """Nothing, unless there is too much to read before every run, as in a folder of build output."""
        found = {}
        for name in names:
            with contextlib.suppress(OSError):
                found[name] = os.stat(os.path.join(root, name))
        if len(found) <= _QUICK_FILES and sum(status.st_size for status in found.values()) <= _QUICK_BYTES:
            return {}
        watched = {name: one for name, one in found.items() if (one.st_dev, one.st_ino) not in self._streams}
        return {name: f"{one.st_size} {one.st_mtime_ns} {one.st_mode}" for name, one in watched.items()}

    def _is_ours(self, path: Path) -> bool:
        try:
            status = path.stat()
            if (status.st_dev, status.st_ino) in self._streams:
                return True
            if not stat.S_ISREG(status.st_mode) or not path.name.lower().endswith(ENDINGS):
                return False
            with path.open("rb") as content:
                start = content.read(2**16)
        except OSError:
            return False
        return bool(_OUR_DOCUMENT.match(start) or (_CHECKING_KEY.search(start) and holds_only_cases(path)))


class TooLarge(InvalidInput):
    """A folder holds too many files to hash."""


def _redirected_streams() -> Iterator[tuple[int, int]]:
    """The files that this process's output goes to."""
    for descriptor in (1, 2):
        with contextlib.suppress(OSError):
            if stat.S_ISREG((status := os.fstat(descriptor)).st_mode):
                yield status.st_dev, status.st_ino


def as_text(name: str) -> str:
    """JSON cannot hold a name that is not UTF-8."""
    return os.fsencode(name).decode(errors="backslashreplace")


def hash_of(path: Path, *, quick: bool = False) -> str:
    """With `+x` for an executable, since a hook that loses that bit no longer runs."""
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            return "not a file"
        with path.open("rb") as content:
            if quick and status.st_size > _QUICK_BYTES:
                hashed = hashlib.sha256(b"%d " % status.st_size + content.read(_QUICK_BYTES))
            elif status.st_size > _LONGEST_TEXT:
                hashed = hashlib.file_digest(content, "sha256")
            else:
                hashed = hashlib.sha256(_as_committed(content.read(), path))
        return hashed.hexdigest()[:16] + ("+x" if status.st_mode & stat.S_IXUSR else "")
    except OSError:
        return "unreadable"


def _as_committed(content: bytes, path: Path) -> bytes:
    """A checkout may turn line endings into CRLF. That changes nothing, except that it breaks a script."""
    is_script = content.startswith(b"#!") or path.suffix in (".sh", ".bash", ".zsh")
    return content if is_script or b"\0" in content else content.replace(b"\r\n", b"\n")
