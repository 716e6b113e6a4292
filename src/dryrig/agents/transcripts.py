"""The entries of a conversation, and `TranscriptWriter`, which puts them in the format of a CLI's session file."""

from __future__ import annotations

import json
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Annotated, Any, Literal

import msgspec

_Tokens = Annotated[int, msgspec.Meta(ge=0, le=2**53)]
# Hooks grep these files, so the JSON is compact and not escaped to ASCII, as the CLIs write it.
_ENCODER = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"))


class TokenUsage(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The tokens that the model reported with an answer. `input_tokens` leaves out those of the cache."""

    input_tokens: _Tokens = 0
    cache_creation_input_tokens: _Tokens = 0
    cache_read_input_tokens: _Tokens = 0
    output_tokens: _Tokens = 0


class Said(msgspec.Struct, frozen=True):
    """A prompt, or a text answer of the model."""

    role: Literal["user", "assistant"]
    text: str


class HookContext(msgspec.Struct, frozen=True):
    """Text that a hook added to the conversation."""

    event: str
    text: str


class ToolUse(msgspec.Struct, frozen=True):
    """A call that the model asked for."""

    id: str
    tool: str
    input: dict[str, Any]


class ToolResult(msgspec.Struct, frozen=True):
    """The result of a call. `response` is what a PostToolUse hook gets, if that is known."""

    call: ToolUse
    text: str
    is_error: bool = False
    response: Any = None


class Torn(msgspec.Struct, frozen=True):
    """The record before it is cut short, as when the CLI is killed while it writes."""


# A `TokenUsage` holds for the answers that follow it.
Entry = Said | HookContext | ToolUse | ToolResult | TokenUsage | Torn


class Transcript(msgspec.Struct, frozen=True):
    """The checked `transcript` argument: a conversation that the test wrote, or the text of a session file."""

    entries: tuple[Entry, ...] = ()
    text: str = ""


class TranscriptWriter:
    """The session file of one conversation. Each CLI has a subclass; this class knows no format, and writes nothing.

    Attributes:
        last_answer: The model's last text, or "".
        ends_with_answer: Whether nothing follows that text.
        has_messages: Whether the file holds any message.
    """

    def __init__(self, session_id: str, cwd: str) -> None:
        self.session_id, self.cwd = session_id, cwd
        self.usage = TokenUsage()
        self.last_answer, self.ends_with_answer, self.has_messages = "", False, False
        self._lines: list[str] = []

    def header(self) -> list[dict[str, Any]]:
        """Return the records that start a new file."""
        return []

    def records_for(self, entry: Said | HookContext | ToolUse | ToolResult) -> list[dict[str, Any]]:
        """Return the records that the CLI writes for an entry."""
        return []

    def continue_after(self, record: dict[str, Any]) -> Iterable[Said | TokenUsage]:
        """Note a record of an existing file, and return the messages and usage in it. It may have any shape."""
        return ()

    def start_from(self, transcript: Transcript) -> None:
        """Begin with a test's transcript. A session file is kept as it is, even a line that is not JSON."""
        for line in filter(None, transcript.text.split("\n")):
            self._lines.append(line)
            try:
                for entry in self.continue_after(json.loads(line)):
                    self._follow(entry)
            except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
                continue
        self.add(*transcript.entries)

    def add(self, *entries: Entry) -> None:
        self._lines = self._lines or list(map(_ENCODER.encode, self.header()))
        for entry in entries:
            if isinstance(entry, Torn):
                self._lines[-1:] = [line[: len(line) * 3 // 4] for line in self._lines[-1:]]
                continue
            self._follow(entry)
            if not isinstance(entry, TokenUsage):
                self._lines += map(_ENCODER.encode, self.records_for(entry))

    def content(self) -> bytes:
        return "".join(f"{line}\n" for line in self._lines).encode(errors="backslashreplace")

    def _follow(self, entry: Entry) -> None:
        if isinstance(entry, TokenUsage):
            self.usage = entry
            return
        self.has_messages, self.ends_with_answer = True, False
        if isinstance(entry, Said) and entry.role == "assistant":
            self.last_answer, self.ends_with_answer = entry.text, True


def timestamp() -> str:
    """Return the time as session files have it."""
    return datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
