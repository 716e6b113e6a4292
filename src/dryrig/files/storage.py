"""dryrig's own files: the private `.dryrig` folder, atomic writes and format versions."""

from __future__ import annotations

import contextlib
import os
import stat
import threading
from collections.abc import Iterator
from pathlib import Path

import msgspec

from dryrig.core.errors import InvalidInput, Place, SetupError
from dryrig.files.documents import display_path

STATE_FOLDER = ".dryrig"
_PRIVATE_FOLDER, _PRIVATE_FILE = 0o700, 0o600


class NewerFormat(InvalidInput):
    """Raised when a file was written by a later release of dryrig."""


class _Versioned(msgspec.Struct):
    format: int


def reject_newer_format(text: bytes | str, newest: int, place: Place) -> None:
    """Raise NewerFormat if the format is above `newest`. Call it before decoding, or the file would look damaged."""
    with contextlib.suppress(msgspec.MsgspecError, UnicodeError, RecursionError):
        _check_format(text, newest, place)


def _check_format(text: bytes | str, newest: int, place: Place) -> None:
    if (stored := msgspec.json.decode(text, type=_Versioned).format) > newest:
        raise NewerFormat(f"written in format {stored} by a newer dryrig; upgrade to open it", place)


def read_stored(file: Path, newest: int) -> bytes | None:
    """Return a JSON file of a run folder, of any size, or None if it is missing. Its format must be supported."""
    place = Place(display_path(file))
    try:
        if not stat.S_ISREG(file.stat().st_mode):
            raise InvalidInput("not a regular file", place)
        text = file.read_bytes()
        _check_format(text, newest, place)
    except FileNotFoundError:
        return None
    except OSError as error:
        raise InvalidInput(f"cannot be read: {error.strerror}", place) from None
    except (msgspec.MsgspecError, UnicodeError, RecursionError) as error:
        raise InvalidInput(f"damaged: {error}", place) from None
    return text


def make_state_folder(project: Path, *steps: str) -> Path:
    """Make a folder in the project's `.dryrig`, which is private to the user and which git is told to ignore."""
    folder = project
    with writing(project.joinpath(STATE_FOLDER, *steps)):
        project.mkdir(parents=True, exist_ok=True)
        for step in (STATE_FOLDER, *steps):
            folder /= step
            folder.mkdir(_PRIVATE_FOLDER, exist_ok=True)
            make_private(folder)
        if not (ignore := project / STATE_FOLDER / ".gitignore").exists():
            write_atomically(ignore, b"*\n")
    return folder


def make_private(folder: Path) -> None:
    """Remove the access of other users to a folder and its contents. A folder that is already private is skipped."""
    # Another user's folder cannot be changed, and some file systems have no modes.
    with contextlib.suppress(OSError):
        status = folder.lstat()
        # A link may lead anywhere, and its target is not ours to change.
        if not stat.S_ISDIR(status.st_mode) or stat.S_IMODE(status.st_mode) & 0o777 == _PRIVATE_FOLDER:
            return
        folder.chmod(_PRIVATE_FOLDER)
        for path in folder.iterdir():
            if path.is_dir():
                make_private(path)
            elif not path.is_symlink():
                path.chmod(path.stat().st_mode & stat.S_IRWXU)


def open_private(path: str | Path, flags: int) -> int:
    """Open a file that only the user may read, whatever the umask. This also works as the `opener` of `open`."""
    descriptor = os.open(path, flags, _PRIVATE_FILE)
    with contextlib.suppress(OSError):
        os.fchmod(descriptor, _PRIVATE_FILE)
    return descriptor


class writing:
    """A context manager that reports an OSError as a failure to write `path`. It runs for every saved line."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def __enter__(self) -> None:
        pass

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        if isinstance(error, OSError):
            raise SetupError(f"cannot write {display_path(self._path)}: {error.strerror}") from None


def write_atomically(path: Path, *chunks: bytes | Iterator[bytes]) -> None:
    """Write a file atomically. A file in `.dryrig` is private to the user."""
    opener = open_private if STATE_FOLDER in path.parts else None
    partial = path.with_name(f".{path.name}.{threading.get_native_id()}")
    with writing(path):
        try:
            with open(partial, "wb", buffering=2**18, opener=opener) as stream:
                for chunk in chunks:
                    stream.writelines([chunk] if isinstance(chunk, bytes) else chunk)
            partial.replace(path)
        finally:
            with contextlib.suppress(OSError):
                partial.unlink()
