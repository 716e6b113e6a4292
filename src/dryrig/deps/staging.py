"""How an entry of the cache changes: a new version is made beside it, and replaces it in one step."""

from __future__ import annotations

import contextlib
import fcntl
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import msgspec

from dryrig.agents.dependencies.entries import CURRENT, RECORD, Entry, Record
from dryrig.core.errors import SetupError
from dryrig.files.cache_folder import cache_root
from dryrig.files.storage import write_atomically
from dryrig.sandbox import supervisor_main
from dryrig.sandbox.supervisor_main import remove_tree

_DISCARDED = ".dryrig-discarded-"
_REMOVE_IN_BACKGROUND = "import os, runpy, sys; os.fork() or runpy.run_path(sys.argv[1])['remove_tree'](sys.argv[2])"


@contextlib.contextmanager
def locked_work_folder(versions: Path) -> Iterator[Path]:
    """Wait until no other process is changing `versions`, and yield an empty folder in it for the time of the block."""
    work = versions / ".work"
    try:
        # The code under test chooses the modes of some files in it, which no other user should be able to run.
        versions.mkdir(mode=0o700, parents=True, exist_ok=True)
        with open(versions / ".lock", "a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            # Only the holder of the lock uses this folder, so an existing one was left by a killed process.
            for left in (work, *versions.glob(f"{_DISCARDED}*")):
                remove_tree(str(left))
            work.mkdir()
            try:
                with discarded_on_interrupt([str(work)]):
                    yield work.resolve()
            finally:
                remove_tree(str(work))
    except OSError as error:
        raise SetupError(
            f"cannot write to the cache at {cache_root()}: {error.strerror}; set DRYRIG_CACHE_DIR to another folder"
        ) from None


@contextlib.contextmanager
def discarded_on_interrupt(folders: list[str]) -> Iterator[None]:
    """On an interrupt, move the folders away for another process to remove. A large install takes a minute to go."""
    try:
        yield
    except KeyboardInterrupt:
        for folder in folders:
            # A run's supervisor would remove any name that starts with the folder's, and be waited for.
            moved = Path(folder).with_name(f"{_DISCARDED}{os.urandom(8).hex()}").absolute()
            with contextlib.suppress(OSError):
                os.rename(folder, moved)
                subprocess.run(
                    [sys.executable, "-I", "-S", "-c", _REMOVE_IN_BACKGROUND, supervisor_main.__file__, moved],
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                    start_new_session=True,
                    check=False,
                )
        raise


def new_entry(folder: Path, work: Path, record: Record) -> Entry:
    """Return an empty version in a work folder."""
    entry = Entry(folder, work / "entry", record)
    for part in (entry.downloads, entry.installs, entry.caches):
        part.mkdir(parents=True)
    return entry


def carry_over(old: Path, new: Path) -> None:
    """Put a folder of an earlier version into a new one. Its files are shared, so they may only be replaced."""
    shutil.copytree(old, new, symlinks=True, copy_function=_link_or_copy, dirs_exist_ok=True)


def _link_or_copy(source: str, target: str) -> None:
    try:
        os.link(source, target)
    except OSError:
        shutil.copy2(source, target)


def write_record(entry: Entry) -> None:
    write_atomically(entry.location / RECORD, msgspec.json.encode(entry.record))


def publish(entry: Entry | None, versions: Path, previous: Entry | None) -> None:
    """Make `entry` the current version, or with None leave none. The previous one stays for runs that are using it."""
    name = f"version-{os.urandom(6).hex()}"
    if entry:
        write_record(entry)
        link = entry.location.with_name(CURRENT)
        link.symlink_to(name)
        entry.location.rename(versions / name)
        link.replace(versions / CURRENT)
    else:
        (versions / CURRENT).unlink(missing_ok=True)
    for folder in versions.glob("version-*"):
        if folder.name not in (name, previous and previous.location.name):
            remove_tree(str(folder))
