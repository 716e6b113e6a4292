"""The cache of fetched sources. An entry appears whole or not at all."""

from __future__ import annotations

import contextlib
import fcntl
import hashlib
import json
import os
import re
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path

from dryrig.core.errors import SetupError

_SEAL = "seal.json"


def cache_root() -> Path:
    if chosen := os.environ.get("DRYRIG_CACHE_DIR"):
        return Path(os.path.abspath(os.path.expanduser(chosen)))
    shared = os.environ.get("XDG_CACHE_HOME", "")
    return Path(shared if os.path.isabs(shared) else os.path.expanduser("~/.cache"), "dryrig")


def shelf(kind: str, identity: str, name: str) -> Path:
    """The folder for all versions of one package or repository."""
    digest = hashlib.sha256(identity.encode()).hexdigest()[:16]
    return cache_root() / "sources" / kind / f"{re.sub(r'[^A-Za-z0-9._-]', '_', name)[:60]}-{digest}"


def intact(entry: Path, name: str) -> Path | None:
    """The entry's folder, if every file that was fetched is still as it was."""
    folder = entry / "files" / name
    try:
        seal = json.loads((entry / _SEAL).read_text())
        # Copying a cache may change the times alone.
        checks = (("stamps", _stamp), ("content", _content))
        return (
            folder if any(seal[key] == _digest(folder, seal["files"], describe) for key, describe in checks) else None
        )
    except (OSError, ValueError, KeyError):
        return None


def obtain(versions: Path, name: str, find: Callable[[], Path | None], fill: Callable[[Path, Path], str]) -> Path:
    """What `find` gives, or else a new entry. `fill(folder, scratch)` writes its files and returns its version."""
    if found := find():
        return found
    try:
        with _locked(versions):
            if found := find():
                return found
            # Only the holder of the lock uses this folder, so one that is there was left by a killed process.
            work = versions / ".work"
            shutil.rmtree(work, ignore_errors=True)
            try:
                folder = work / "entry" / "files" / name
                folder.mkdir(parents=True)
                entry = versions / fill(folder, work)
                _seal(work / "entry", folder)
                if not intact(entry, name):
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


@contextlib.contextmanager
def _locked(versions: Path) -> Iterator[None]:
    versions.mkdir(parents=True, exist_ok=True)
    with open(versions / ".lock", "a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def _seal(entry: Path, folder: Path) -> None:
    names = [os.path.relpath(Path(parent, file), folder) for parent, _, files in os.walk(folder) for file in files]
    seal = {"files": names, "stamps": _digest(folder, names, _stamp), "content": _digest(folder, names, _content)}
    (entry / _SEAL).write_text(json.dumps(seal))


def _digest(folder: Path, names: list[str], describe: Callable[[str], bytes]) -> str:
    return hashlib.sha256(b"".join(describe(f"{folder}/{name}") for name in names)).hexdigest()


def _stamp(path: str) -> bytes:
    """Quick enough for every use. Unpacking gives all files one old time, so an edit changes it."""
    status = os.lstat(path)
    return b"%d %d %d," % (status.st_size, status.st_mode, status.st_mtime)


def _content(path: str) -> bytes:
    if os.path.islink(path):
        return hashlib.sha256(os.fsencode(os.readlink(path))).digest()
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").digest() + b"%d" % (os.stat(path).st_mode & 0o100)
