"""Reading a JSON Lines file that a program appends to, such as a session transcript. It may be large, or cut short."""

from __future__ import annotations

import io
import json
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Any

from dryrig.core.errors import InvalidInput, Place
from dryrig.files.documents import display_path
from dryrig.files.parsed import TOO_DEEP

MAX_LOG_BYTES = 2**30


def read_log(path: Path) -> Generator[tuple[Place, dict[str, Any]], None, None]:
    """Yield each line's place and object. A last line that was cut short is left out, unless it is the only one.

    Raises:
        InvalidInput: If the file cannot be read or is too large, or any other line is not a JSON object.
    """
    file = display_path(path)
    cut_short, has_records = None, False
    for number, line in _lines(path, file):
        if not line.strip():
            continue
        if cut_short:
            raise cut_short
        place = Place(file, number)
        try:
            record = json.loads(line)
        except json.JSONDecodeError as error:
            cause = f"invalid JSON at column {error.colno}: {error.msg.removesuffix(' at')}"
            cut_short = InvalidInput(f"{cause}; each line must be one JSON object", place)
            if not has_records or not line.lstrip().startswith("{") or error.msg == "Extra data":
                raise cut_short from None
            continue
        except (ValueError, RecursionError) as error:
            raise InvalidInput(TOO_DEEP if isinstance(error, RecursionError) else str(error), place) from None
        if not isinstance(record, dict):
            raise InvalidInput("each line must be one JSON object", place)
        has_records = True
        yield place, record


def _lines(path: Path, file: str) -> Iterator[tuple[int, str]]:
    try:
        if path.stat().st_size > MAX_LOG_BYTES:
            raise InvalidInput(f"larger than the limit of {MAX_LOG_BYTES // 2**20:,} MiB", Place(file))
        if not path.is_file():
            raise InvalidInput("not a regular file", Place(file))
        with open(path, "rb") as raw:
            # A file that was cut short may end inside a character.
            text = io.TextIOWrapper(raw, json.detect_encoding(raw.peek(4)), errors="replace")
            yield from enumerate(text, start=1)
    except OSError as error:
        raise InvalidInput(f"cannot be read: {error.strerror}", Place(file)) from None
