"""Writing to the terminal. Colour is left out in pipes and under NO_COLOR."""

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


class _Stream(io.FileIO):
    """After a failed write the rest is dropped. Only a result that someone wanted, and does not get, is an error."""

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
    """So that `| head` neither cuts a run short nor changes its exit status, and no locale refuses a character."""
    for descriptor, name in ((1, "stdout"), (2, "stderr")):
        stream = getattr(sys, name)
        if stream is None:
            setattr(sys, name, open(os.devnull, "w", errors="ignore"))  # noqa: SIM115
        elif stream is getattr(sys, f"__{name}__"):
            stream.flush()
            buffer = io.BufferedWriter(_Stream(descriptor, "w", closefd=False))
            setattr(sys, name, io.TextIOWrapper(buffer, stream.encoding, "backslashreplace", line_buffering=True))


def say(lines: str | Iterable[str], *, err: bool = False) -> None:
    text = lines if isinstance(lines, str) else "\n".join(lines)
    encoding = (sys.stderr if err else sys.stdout).encoding or "utf-8"
    text = text.encode(encoding, "backslashreplace").decode(encoding)
    click.echo(text, err=err, color=False if os.environ.get("NO_COLOR") else None)


def warn(message: str) -> None:
    say(f"note: {printable(message)}", err=True)


def width() -> int:
    """In a pipe, lines are left whole, so that they can be searched."""
    return max(min(shutil.get_terminal_size().columns, 120), 40) if sys.stdout.isatty() else sys.maxsize
