"""Every error that dryrig raises, other than the AssertionError of a failed check."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Place:
    """A file, and optionally a line in it."""

    file: str
    line: int | None = None

    def __str__(self) -> str:
        return self.file if self.line is None else f"{self.file}:{self.line}"


class DryrigError(Exception):
    """The base class of dryrig's errors. The message is written for the user."""


class InvalidInput(DryrigError, ValueError):
    """Raised when an argument or a file is invalid.

    Attributes:
        cause: What is wrong, without the file and line.
        place: The file and line, if known.
        path: The keys and indexes that lead to the invalid value, from which a caller can look up its line.
    """

    def __init__(self, cause: str, place: Place | None = None, *, path: tuple[str | int, ...] = ()) -> None:
        super().__init__(f"{place}: {cause}" if place else cause)
        self.cause = cause
        self.place = place
        self.path = path


class SetupError(DryrigError):
    """Raised when something that a run needs is unavailable, such as a CLI, the sandbox, a download or disk space."""


class RunError(DryrigError):
    """Raised when a run starts but cannot be scored, for example after a timeout.

    Attributes:
        trace: The partial `Trace`, or None.
    """

    def __init__(self, message: str, trace: Any = None) -> None:
        super().__init__(message)
        self.trace = trace


class MissingEvidence(DryrigError):
    """Raised when a trace is asked about something that its target did not observe."""
