"""Runs the user's own git or npm, with their configuration, within a time limit."""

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
    """Raised when git or npm exits with an error. The message is its stderr."""


def without_credentials(text: str) -> str:
    """Remove the passwords from the URLs in a text. Over HTTP a user name may be a token, so it is removed too."""
    return re.sub(r"(?:(?<=http://)|(?<=https://))[^/\s]*@|(?<=://)[^/\s:]*:[^/\s]*@", "", text)


@contextlib.contextmanager
def start_client(
    command: Sequence[str], cwd: Path, env: Mapping[str, str], stdin: IO[bytes] | int = subprocess.DEVNULL
) -> Iterator[subprocess.Popen[bytes]]:
    """Start git or npm in its own session, so that it cannot prompt at the terminal and its children end with it."""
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


def run_client(command: Sequence[str], cwd: Path, env: Mapping[str, str]) -> bytes:
    """Run git or npm and return its stdout. Raises SetupError if it fails or times out."""
    with start_client(command, cwd, env) as process:
        try:
            stdout, stderr = process.communicate(timeout=TIMEOUT)
        except subprocess.TimeoutExpired:
            raise SetupError(f"{command[0]} did not finish fetching within the limit of {TIMEOUT} s") from None
    if process.returncode:
        message = without_credentials(stderr.decode(errors="replace"))
        raise ClientFailed(printable(shorten(message, 500)) or f"{command[0]} exited with {process.returncode}")
    return stdout
