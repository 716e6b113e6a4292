"""Running the user's own git or npm, with their configuration, within a time limit."""

from __future__ import annotations

import contextlib
import os
import re
import shutil
import signal
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO

from dryrig.core.errors import SetupError
from dryrig.core.text import printable, shorten

TIMEOUT = 600


class ClientFailed(SetupError):
    """The client ran and said no. The message is what it said."""


def without_credentials(text: str) -> str:
    """A plain user name stays in an ssh address; over HTTP it may be a token."""
    return re.sub(r"(?:(?<=http://)|(?<=https://))[^/\s]*@|(?<=://)[^/\s:]*:[^/\s]*@", "", text)


@contextlib.contextmanager
def started(
    command: Sequence[str], cwd: Path, env: Mapping[str, str], stdin: IO[bytes] | int = subprocess.DEVNULL
) -> Iterator[subprocess.Popen[bytes]]:
    """The client, in a session of its own: it has no terminal to ask at, and its children end with it."""
    if not shutil.which(command[0]):
        raise SetupError(f"{command[0]} is needed to fetch this source, and is not on PATH; install it")
    with subprocess.Popen(
        command, cwd=cwd, env=env, stdin=stdin, stdout=subprocess.PIPE, stderr=subprocess.PIPE, start_new_session=True
    ) as process:
        try:
            yield process
        finally:
            if process.returncode is None:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)


def output_of(command: Sequence[str], cwd: Path, env: Mapping[str, str]) -> bytes:
    with started(command, cwd, env) as process:
        try:
            stdout, stderr = process.communicate(timeout=TIMEOUT)
        except subprocess.TimeoutExpired:
            raise SetupError(f"{command[0]} did not finish fetching within the limit of {TIMEOUT} s") from None
    if process.returncode:
        said = without_credentials(stderr.decode(errors="replace"))
        raise ClientFailed(printable(shorten(said, 500)) or f"{command[0]} exited with {process.returncode}")
    return stdout
