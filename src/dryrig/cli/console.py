"""Terminal output. Colour is left out in pipes and when NO_COLOR is set."""

from __future__ import annotations

import io
import os
import shutil
import sys
from collections.abc import Iterable
from typing import Any

import click

from dryrig.core.errors import SetupError
from dryrig.core.text import printable


class _TolerantStream(io.FileIO):
    """A stream that drops all output after a failed write. Only losing stdout while it has a reader is an error."""

    failed = False

    def write(self, data: Any) -> int:
        try:
            if not self.failed:
                return super().write(data)
        except OSError as error:
            self.failed = True
            if self.fileno() == 1 and not isinstance(error, BrokenPipeError):
                raise SetupError(f"cannot write the output: {error.strerror}") from None
        return len(data)


def guard_streams() -> None:
    """Wrap stdout and stderr, so that neither `| head` nor an unencodable character can end a run."""
    for descriptor, name in ((1, "stdout"), (2, "stderr")):
        stream = getattr(sys, name)
        if stream is None:
            setattr(sys, name, open(os.devnull, "w", errors="ignore"))  # noqa: SIM115
        elif stream is getattr(sys, f"__{name}__"):
            stream.flush()
            buffer = io.BufferedWriter(_TolerantStream(descriptor, "w", closefd=False))
            setattr(sys, name, io.TextIOWrapper(buffer, stream.encoding, "backslashreplace", line_buffering=True))


def echo(lines: str | Iterable[str], *, err: bool = False) -> None:
    """Print a text, or several lines, to stdout or stderr."""
    text = lines if isinstance(lines, str) else "\n".join(lines)
    click.echo(text, err=err, color=False if os.environ.get("NO_COLOR") else None)


def warn(message: str) -> None:
    """Print a note to stderr."""
    echo(f"note: {printable(message)}", err=True)


def width() -> int:
    """Return the width to wrap lines to. In a pipe they are not wrapped, so that they can be searched."""
    return max(min(shutil.get_terminal_size().columns, 120), 40) if sys.stdout.isatty() else sys.maxsize
