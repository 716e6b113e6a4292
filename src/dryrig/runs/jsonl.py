"""The files of a run's folder: JSON documents, and append-only JSON Lines that survive a crash or a full disk."""

from __future__ import annotations

import contextlib
import fcntl
import os
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeVar

import msgspec

from dryrig.core.errors import InvalidInput, Place
from dryrig.files.documents import display_path
from dryrig.files.storage import open_private, read_stored, writing

_T = TypeVar("_T")


@contextlib.contextmanager
def open_appender(file: Path) -> Iterator[Callable[[bytes], None]]:
    """Lock `file` against other writers, and yield a thread-safe function that appends one line to it.

    A line is written whole or not at all. A last line that a crash cut short is removed first.
    """
    with writing(file):
        descriptor = open_private(file, os.O_RDWR | os.O_CREAT | os.O_APPEND)
    lock = threading.Lock()

    def append(line: bytes) -> None:
        line += b"\n"
        with lock, writing(file):
            written = 0
            try:
                while written < len(line):
                    written += os.write(descriptor, line[written:])
            except OSError:
                os.ftruncate(descriptor, os.fstat(descriptor).st_size - written)
                raise

    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InvalidInput("another dryrig is writing to this run", Place(display_path(file.parent))) from None
        except OSError:
            pass  # Some network file systems have no locks.
        with writing(file):
            os.ftruncate(descriptor, sum(map(len, complete_lines(file))))
        yield append
    finally:
        with lock:
            os.close(descriptor)
            # The number may be reused, so a late writer must not keep it.
            descriptor = -1


def complete_lines(file: Path) -> Iterator[bytes]:
    """Yield the lines of `file`, except a last one that a crash cut short."""
    with file.open("rb", buffering=2**18) as lines:
        yield from (line for line in lines if line.endswith(b"\n"))


def decode_lines(file: Path, line_type: type[_T]) -> Iterator[_T]:
    """Yield each complete line as a `line_type`. A missing file has none, and a damaged one raises InvalidInput."""
    if file.exists() and not file.is_file():
        raise InvalidInput("not a regular file", Place(display_path(file)))
    decoder = msgspec.json.Decoder(line_type)
    try:
        for number, line in enumerate(complete_lines(file), start=1):
            try:
                yield decoder.decode(line)
            except (msgspec.MsgspecError, UnicodeError, RecursionError) as error:
                raise InvalidInput(f"damaged: {error}", Place(display_path(file), number)) from None
    except FileNotFoundError:
        return
    except OSError as error:
        raise InvalidInput(f"cannot be read: {error.strerror}", Place(display_path(file))) from None


def decode_document(file: Path, document_type: type[_T], newest_format: int) -> _T | None:
    """Return a JSON file as a `document_type`, or None if it is missing. Raises InvalidInput if it is damaged."""
    text = read_stored(file, newest_format)
    try:
        return None if text is None else msgspec.json.decode(text, type=document_type)
    except (msgspec.MsgspecError, ValueError) as error:
        raise InvalidInput(f"damaged: {error}", Place(display_path(file))) from None
