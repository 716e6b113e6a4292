"""The hashes of the files in a folder under test."""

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
from dryrig.files.documents import display_path
from dryrig.files.git import ls_files
from dryrig.runs.hashes import digest
from dryrig.sandbox.trees import MAX_ENTRIES

# These differ from one checkout to the next, or are dryrig's own.
_NOT_WATCHED = re.compile(
    r"\.git|\.dryrig|node_modules|__pycache__|\.(pytest|mypy|ruff|import_linter)_cache|\.hypothesis|\.DS_Store"
    rf"|dryrig\.toml|\.?{re.escape(LOCK_NAME)}.*|\.?harness-[a-z]+-\d{{8}}T.*"
)
# The start of what `--json` prints, and of a lock under any name.
_OUR_DOCUMENT = re.compile(rb'\{\s*"format": ?\d+,\s*"(run_dir": ?"|cases": ?\{)')
_CASE_KEY = re.compile(rb"""(checks|asserts|class_expected|min_results|prompts)["']?\s*:""")
_MAX_TEXT_BYTES = 8 * 2**20
# Without a lock, at most this much is read of one file, and of all the files that git ignores in a folder.
_QUICK_BYTES = 64 * 2**20
_QUICK_FILES = 2000


@dataclass(frozen=True)
class FolderHashes:
    """The hash of each file in a folder, by its relative path."""

    path: Path
    files: dict[str, str]
    # The files that another checkout may lack, because git ignores them or they are outside the project.
    local: frozenset[str] = frozenset()

    @functools.cached_property
    def shared_digest(self) -> str:
        return digest({name: hashed for name, hashed in self.files.items() if name not in self.local})

    @functools.cached_property
    def local_digest(self) -> str:
        return digest({name: self.files[name] for name in self.local})

    def without(self, name: str) -> FolderHashes:
        if name not in self.files:
            return self
        files = {key: hashed for key, hashed in self.files.items() if key != name}
        return FolderHashes(self.path, files, self.local - {name})


class FileHasher:
    """Hashes files and folders, each only once. Without a `lock`, very large ones are compared by size and time."""

    def __init__(self, lock: Path | None, ignore: Sequence[str] = ()) -> None:
        self._is_quick = lock is None
        self._ignore = [pattern.rstrip("/") for pattern in ignore]
        self._own_paths = {os.path.realpath(path) for path in (lock, cache_root()) if path}
        self._streams = set(_redirected_streams())
        self._folders: dict[Path, FolderHashes] = {}
        self._hashes: dict[Path, str | None] = {}
        self._ignored: dict[Path, frozenset[str]] = {}

    def hash_folder(self, root: Path) -> FolderHashes:
        """Hash the files under test in `root`. Raises TooManyFiles for a huge folder."""
        if root not in self._folders:
            names = sorted(set(self._files_in(root)) - set(personal_files(root)))
            local = {name for name in names if self.is_git_ignored(root, name)}
            # A log that git ignores is output. Any other log may be an input.
            logs = {name for name in local if name.endswith(".log")}
            names, local = [name for name in names if name not in logs], local - logs
            substitutes = self._sizes_and_times(root, local) if self._is_quick else {}
            hashes = {json_safe_name(name): substitutes.get(name) or self.hash(root / name) for name in names}
            files = {name: hashed for name, hashed in hashes.items() if hashed}
            self._folders[root] = FolderHashes(root, files, frozenset(map(json_safe_name, local)).intersection(files))
        return self._folders[root]

    def hash(self, path: Path) -> str | None:
        """Return the file's hash, or None if it is not under test: a case file, or dryrig's own output."""
        if path not in self._hashes:
            self._hashes[path] = None if self._is_case_or_output(path) else hash_file(path, quick=self._is_quick)
        return self._hashes[path]

    def is_watched(self, name: str) -> bool:
        """Return whether no rule excludes a path, which is relative to the same folder as the patterns."""
        steps = name.split("/")
        return all(self._is_watched_step("/".join(steps[: end + 1]), step) for end, step in enumerate(steps))

    def is_git_ignored(self, root: Path, name: str) -> bool:
        if root not in self._ignored:
            self._ignored[root] = frozenset()
            # Without git's answer, no file is excused for being missing.
            with contextlib.suppress(SetupError):
                listed = ls_files(root, "--others", "--ignored", "--directory") or ()
                self._ignored[root] = frozenset(path.rstrip("/") for path in listed)
        ignored = self._ignored[root]
        while ignored and name and name not in ignored:
            name = name.rpartition("/")[0]
        return name in ignored

    def _files_in(self, root: Path) -> Iterator[str]:
        seen, visited = 0, set()
        for folder, folders, names in os.walk(root, followlinks=True):
            real = os.path.realpath(folder)
            start = "" if folder == str(root) else f"{os.path.relpath(folder, root)}/"
            if real in visited or (start and real in self._own_paths) or "pyvenv.cfg" in names:
                folders.clear()
                continue
            visited.add(real)
            seen += len(folders) + len(names)
            if seen > MAX_ENTRIES:
                raise TooManyFiles(f"{display_path(root)} holds more than the limit of {MAX_ENTRIES:,} files")
            folders[:] = sorted(name for name in folders if self._is_watched_step(start + name, name))
            watched = (name for name in names if self._is_watched_step(start + name, name))
            yield from (start + name for name in watched if os.path.join(real, name) not in self._own_paths)

    def _is_watched_step(self, path: str, name: str) -> bool:
        if _NOT_WATCHED.fullmatch(name) or is_named_as_cases(name):
            return False
        return not any(fnmatch.fnmatchcase(path, pattern) for pattern in self._ignore)

    def _sizes_and_times(self, root: Path, names: set[str]) -> Mapping[str, str]:
        """Return substitutes for these files' hashes if they are too large to read on every run, as build output is."""
        found = {}
        for name in names:
            with contextlib.suppress(OSError):
                found[name] = os.stat(os.path.join(root, name))
        if len(found) <= _QUICK_FILES and sum(status.st_size for status in found.values()) <= _QUICK_BYTES:
            return {}
        return {
            name: f"{status.st_size} {status.st_mtime_ns} {status.st_mode}"
            for name, status in found.items()
            if (status.st_dev, status.st_ino) not in self._streams
        }

    def _is_case_or_output(self, path: Path) -> bool:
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
        return bool(_OUR_DOCUMENT.match(start) or (_CASE_KEY.search(start) and holds_only_cases(path)))


class TooManyFiles(InvalidInput):
    """Raised when a folder holds too many files to hash."""


def _redirected_streams() -> Iterator[tuple[int, int]]:
    """Yield the device and inode of each file that this process's output is redirected to."""
    for descriptor in (1, 2):
        with contextlib.suppress(OSError):
            if stat.S_ISREG((status := os.fstat(descriptor)).st_mode):
                yield status.st_dev, status.st_ino


def json_safe_name(name: str) -> str:
    """Escape the bytes of a file name that are not UTF-8, which JSON cannot hold."""
    return os.fsencode(name).decode(errors="backslashreplace")


def hash_file(path: Path, *, quick: bool = False) -> str:
    """Return the file's hash, with `+x` for an executable, since a hook that loses that bit cannot run."""
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            return "not a file"
        with path.open("rb") as content:
            if quick and status.st_size > _QUICK_BYTES:
                hashed = hashlib.sha256(b"%d " % status.st_size + content.read(_QUICK_BYTES))
            elif status.st_size > _MAX_TEXT_BYTES:
                hashed = hashlib.file_digest(content, "sha256")
            else:
                data = content.read()
                # A checkout may convert text to CRLF, which matters only in a script, because it breaks one.
                is_exact = data.startswith(b"#!") or path.suffix in (".sh", ".bash", ".zsh") or b"\0" in data
                hashed = hashlib.sha256(data if is_exact else data.replace(b"\r\n", b"\n"))
        return hashed.hexdigest()[:16] + ("+x" if status.st_mode & stat.S_IXUSR else "")
    except OSError:
        return "unreadable"
