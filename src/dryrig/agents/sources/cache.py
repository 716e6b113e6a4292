"""The cache of fetched sources. An entry is created atomically, and verified before each use."""

import contextlib
import fcntl
import hashlib
import json
import os
import re
import shutil
from collections.abc import Callable
from pathlib import Path

from dryrig.core.errors import SetupError
from dryrig.files.cache_folder import cache_root as cache_root

_CHECKSUMS = "seal.json"


def versions_folder(kind: str, identity: str, name: str) -> Path:
    """Return the folder for all versions of one package or repository."""
    digest = hashlib.sha256(identity.encode()).hexdigest()[:16]
    return cache_root() / "sources" / kind / f"{re.sub(r'[^A-Za-z0-9._-]', '_', name)[:60]}-{digest}"


def entry_folder(path: Path) -> Path | None:
    """Return the folder of the fetched source that the real `path` is in, or None if it is in none."""
    sources = cache_root().resolve() / "sources"
    # An entry's files are in KIND/NAME/VERSION/files/NAME.
    parts = path.relative_to(sources).parts[:5] if path.is_relative_to(sources) else ()
    return sources.joinpath(*parts) if len(parts) == 5 else None


def verified_folder(entry: Path, name: str) -> Path | None:
    """Return the folder of an entry's files, or None if any file that was fetched has changed."""
    folder = entry / "files" / name
    try:
        saved = json.loads((entry / _CHECKSUMS).read_text())
        if saved["stamps"] == _digest(folder, saved["files"], _stamp):
            return folder
        # Copying a cache may change only the files' times.
        return folder if saved["content"] == _digest(folder, saved["files"], _content) else None
    except (OSError, ValueError, KeyError):
        return None


def get_or_create(
    versions: Path, name: str, find: Callable[[], Path | None], fill: Callable[[Path, Path], str]
) -> Path:
    """Return what `find` finds, or create an entry. `fill(folder, scratch)` writes it and returns its version."""
    if found := find():
        return found
    try:
        versions.mkdir(parents=True, exist_ok=True)
        with open(versions / ".lock", "a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if found := find():
                return found
            # Only the holder of the lock uses this folder, so an existing one was left by a killed process.
            work = versions / ".work"
            shutil.rmtree(work, ignore_errors=True)
            try:
                folder = work / "entry" / "files" / name
                folder.mkdir(parents=True)
                entry = versions / fill(folder, work)
                _write_checksums(work / "entry", folder)
                if not verified_folder(entry, name):
                    with contextlib.suppress(FileNotFoundError):
                        entry.rename(work / "damaged")
                    (work / "entry").rename(entry)
            finally:
                shutil.rmtree(work, ignore_errors=True)
    except OSError as error:
        raise SetupError(
            f"cannot write to the cache at {cache_root()}: {error.strerror}; set DRYRIG_CACHE_DIR to another folder"
        ) from None
    return entry / "files" / name


def _write_checksums(entry: Path, folder: Path) -> None:
    names = [os.path.relpath(Path(parent, file), folder) for parent, _, files in os.walk(folder) for file in files]
    saved = {"files": names, "stamps": _digest(folder, names, _stamp), "content": _digest(folder, names, _content)}
    (entry / _CHECKSUMS).write_text(json.dumps(saved))


def _digest(folder: Path, names: list[str], describe: Callable[[str], bytes]) -> str:
    return hashlib.sha256(b"".join(describe(f"{folder}/{name}") for name in names)).hexdigest()


def _stamp(path: str) -> bytes:
    """Return a file's size, mode and time. Unpacking gives all files the same old time, so an edit changes it."""
    status = os.lstat(path)
    return b"%d %d %d," % (status.st_size, status.st_mode, status.st_mtime)


def _content(path: str) -> bytes:
    if os.path.islink(path):
        return hashlib.sha256(os.fsencode(os.readlink(path))).digest()
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").digest() + b"%d" % (os.stat(path).st_mode & 0o100)
