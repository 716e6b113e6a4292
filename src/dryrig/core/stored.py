"""The files that dryrig keeps: where they are, writing them whole, and refusing those of a newer format."""

from __future__ import annotations

import contextlib
import stat
import threading
from collections.abc import Iterator
from pathlib import Path

import msgspec

from dryrig.core.documents import display_path
from dryrig.core.errors import InvalidInput, Place, SetupError

STATE_FOLDER = ".dryrig"


class NewerFormat(InvalidInput):
    """A later release wrote the file."""


class _Versioned(msgspec.Struct):
    format: int


def refuse_newer(text: bytes | str, newest: int, place: Place) -> None:
    """Call it before decoding, since a newer form would look damaged. Real damage is left for the decoder to name."""
    with contextlib.suppress(msgspec.MsgspecError, UnicodeError, RecursionError):
        _refuse(msgspec.json.decode(text, type=_Versioned).format, newest, place)


def _refuse(stored: int, newest: int, place: Place) -> None:
    if stored > newest:
        raise NewerFormat(f"written in format {stored} by a newer dryrig; upgrade to open it", place)


def read_stored(file: Path, newest: int) -> bytes | None:
    """One of a run folder's JSON files, if it is there. It may be of any size."""
    place = Place(display_path(file))
    try:
        if not stat.S_ISREG(file.stat().st_mode):
            raise InvalidInput("not a regular file", place)
        text = file.read_bytes()
    except FileNotFoundError:
        return None
    except OSError as error:
        raise InvalidInput(f"cannot be read: {error.strerror}", place) from None
    try:
        _refuse(msgspec.json.decode(text, type=_Versioned).format, newest, place)
    except (msgspec.MsgspecError, UnicodeError, RecursionError) as error:
        raise InvalidInput(f"damaged: {error}", place) from None
    return text


def make_state_folder(project: Path, *steps: str) -> Path:
    """Make a folder in the project's `.dryrig`, which git is told to ignore."""
    folder = project.joinpath(STATE_FOLDER, *steps)
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        if not (ignore := project / STATE_FOLDER / ".gitignore").exists():
            write_whole(ignore, b"*\n")
    return folder


@contextlib.contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise SetupError(f"cannot write {display_path(path)}: {error.strerror}") from None


def write_whole(path: Path, *chunks: bytes | Iterator[bytes]) -> None:
    """Write a file so that it is there in full or not at all."""
    partial = path.with_name(f".{path.name}.{threading.get_native_id()}")
    with writing(path):
        try:
            with partial.open("wb", buffering=2**18) as stream:
                for chunk in chunks:
                    stream.writelines([chunk] if isinstance(chunk, bytes) else chunk)
            partial.replace(path)
        finally:
            with contextlib.suppress(OSError):
                partial.unlink()
