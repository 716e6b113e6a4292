"""Validation of the `transcript` argument: a list of messages, or the path of a session file."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from typing import Any, Literal

import msgspec

from dryrig.agents.hooks.dialect import HookDialect
from dryrig.agents.transcripts import Entry, Said, TokenUsage, ToolResult, ToolUse, Torn, Transcript, TranscriptWriter
from dryrig.core.errors import InvalidInput
from dryrig.core.text import shorten
from dryrig.files.documents import display_path
from dryrig.files.validation import as_json, convert, inside
from dryrig.sandbox.trees import read_regular_file

MAX_FILE_BYTES = 128 * 2**20


class WrittenMessage(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A prompt, an answer, or a call with its result. `role` and `content` are the form of the Messages API."""

    user: str | None = None
    assistant: str | None = None
    tool: str | None = None
    input: dict[str, Any] | None = None
    result: str | None = None
    is_error: bool = False
    usage: TokenUsage | None = None
    torn: bool = False
    role: Literal["user", "assistant"] | None = None
    content: str | list[dict[str, Any]] | None = None


class _TextBlock(msgspec.Struct, tag="text"):
    text: str


class _UseBlock(msgspec.Struct, tag="tool_use"):
    name: str
    input: dict[str, Any] = {}
    id: str = ""


class _ResultBlock(msgspec.Struct, tag="tool_result"):
    content: str | list[_TextBlock] = ""
    tool_use_id: str = ""
    is_error: bool = False


def parse_transcript(value: object, dialect: HookDialect) -> Transcript:
    """Validate the argument for a CLI. An error's `path` starts with `transcript`."""
    with inside("transcript"):
        if dialect.transcript_writer is TranscriptWriter:
            raise InvalidInput(f"transcript cannot be used: dryrig does not know {dialect.title}'s session files")
        if isinstance(value, str | os.PathLike):
            return _read_file(os.fspath(value), dialect)
        if not isinstance(value, list | tuple):
            raise InvalidInput("transcript is a list of messages, such as [{user: hi}], or the path of a session file")
        entries: list[Entry] = []
        open_calls: list[ToolUse] = []
        for index, message in enumerate(as_json(value, "transcript")):
            with inside(index):
                entries += _parse_message(message, f"toolu_01transcript{index:012}", open_calls)
        return Transcript(tuple(entries))


def _read_file(path: str, dialect: HookDialect) -> Transcript:
    if "\0" in path or not os.path.isfile(path):
        advice = "give the path of a session file, or a list of messages"
        raise InvalidInput(f"transcript: {shorten(path)} is not a file; {advice}")
    text = read_regular_file(os.path.realpath(path), MAX_FILE_BYTES)
    if text is None:
        raise InvalidInput(f"transcript: {display_path(path)} cannot be read, or is over {MAX_FILE_BYTES // 2**20} MiB")
    transcript = Transcript(text=text.removeprefix("\ufeff"))
    writer = dialect.transcript_writer("", "")
    writer.start_from(transcript)
    if not writer.has_messages:
        raise InvalidInput(
            f"transcript: {display_path(path)} holds no message in the format of {dialect.title}'s session files; "
            "a list of messages works under every CLI"
        )
    return transcript


def _parse_message(written: object, call_id: str, open_calls: list[ToolUse]) -> Iterator[Entry]:
    if not isinstance(written, Mapping):
        raise InvalidInput("a message is a mapping, such as {user: hi}, {assistant: hello} or {tool: Bash, input: ...}")
    message: WrittenMessage = convert(written, WrittenMessage)
    is_from_model = message.assistant is not None or message.tool is not None
    if [message.user is not None, is_from_model, message.role is not None].count(True) != 1:
        raise InvalidInput("a message has either `user`, or `assistant` or `tool` or both, or `role` and `content`")
    if (message.role is None) != (message.content is None):
        raise InvalidInput("give `role` and `content` together")
    for key in ("input", "result", "is_error"):
        if key in written and message.tool is None:
            raise InvalidInput(f"a message with `{key}` needs `tool` too", path=(key,))
    if message.usage:
        if not is_from_model and message.role != "assistant":
            raise InvalidInput("only the model's messages have `usage`", path=("usage",))
        yield message.usage
    if message.user is not None:
        yield Said("user", message.user)
    if message.assistant is not None:
        yield Said("assistant", message.assistant)
    if message.tool is not None:
        yield (call := ToolUse(call_id, message.tool, message.input or {}))
        yield ToolResult(call, message.result or "", message.is_error)
    if message.role and isinstance(message.content, str):
        yield Said(message.role, message.content)
    elif message.role:
        for index, block in enumerate(message.content or ()):
            with inside("content", index):
                yield _parse_block(block, message.role, f"{call_id}_{index}", open_calls)
    if message.torn:
        yield Torn()


def _parse_block(written: object, role: Literal["user", "assistant"], call_id: str, open_calls: list[ToolUse]) -> Entry:
    block = convert(written, _TextBlock | _UseBlock | _ResultBlock)
    if isinstance(block, _TextBlock):
        return Said(role, block.text)
    if isinstance(block, _UseBlock):
        open_calls.append(ToolUse(block.id or call_id, block.name, block.input))
        return open_calls[-1]
    call = next((call for call in open_calls if block.tool_use_id in ("", call.id)), None)
    if call is None:
        raise InvalidInput("this tool_result answers no earlier tool_use")
    open_calls.remove(call)
    text = block.content if isinstance(block.content, str) else "\n".join(piece.text for piece in block.content)
    return ToolResult(call, text, block.is_error)
