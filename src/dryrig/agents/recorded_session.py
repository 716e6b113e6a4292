"""`RecordedSession`: what a CLI's own transcript shows of a session, in terms that hold for every CLI."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from msgspec import Struct

from dryrig.core.events import ToolStatus


class RecordedFile(Struct):
    """Some or all of a file's text, as the session found it. `text` is None if there was no such file."""

    path: str
    text: str | None
    first_line: int = 1
    is_whole: bool = True


class RecordedCall(Struct):
    """A tool call, by the tool's portable name.

    Attributes:
        result: What the model got back, or the hook's reason if the call was blocked.
        by_rule: Whether a permission rule denied the call, as opposed to the user.
        file: The file that the call read or changed, as it was before.
        subagent: The replies of the subagent that the call started.
    """

    name: str
    input: dict[str, Any]
    status: ToolStatus = "unfinished"
    result: str = ""
    by_rule: bool = False
    file: RecordedFile | None = None
    subagent: list[RecordedReply] = []


class RecordedReply(Struct):
    """One answer of the model. `stop_blocked` is the reason with which a hook then kept the agent from stopping."""

    text: str = ""
    calls: list[RecordedCall] = []
    error: int | None = None
    stop_blocked: str | None = None


class RecordedHook(Struct):
    """A hook that ran, and its text for the model."""

    event: str
    command: str
    context: str


class Exchange(Struct):
    """A prompt, and all that followed until the next one.

    Attributes:
        command: The skill or command that the prompt invoked.
        is_local: Whether the CLI handles the prompt itself, with no turn of the model.
        blocked: The reason with which a hook blocked the prompt.
        is_halted: Whether a hook ended the agent's turn after its last reply.
        hooks: The hooks that the transcript mentions, which are seldom all that ran.
        files: The files that the prompt mentioned, and that the CLI attached.
    """

    prompt: str
    command: str = ""
    is_local: bool = False
    blocked: str | None = None
    is_halted: bool = False
    hooks: list[RecordedHook] = []
    files: list[RecordedFile] = []
    replies: list[RecordedReply] = []


class RecordedSession(Struct):
    """The conversation that a transcript ends with. Branches that the user rewound are not in it."""

    exchanges: list[Exchange] = []
    cwd: str = ""
    branch: str = ""
    version: str = ""
    permission_mode: str = "default"


class SessionFormat(NamedTuple):
    """How one CLI records its sessions.

    Attributes:
        recognises: Whether a line of a JSON Lines file shows that the file is such a transcript.
        read: Reads a transcript, with its subagents' own files.
        placeholder: Takes "skill" or "agent" and a name. Returns the project's files that make it exist.
        rule_for: Returns the permission rule that matches a call, as narrowly as the CLI allows.
    """

    recognises: Callable[[Mapping[str, Any]], bool]
    read: Callable[[Path], RecordedSession]
    placeholder: Callable[[str, str], dict[str, str]]
    rule_for: Callable[[RecordedCall], str]


def replies_in(replies: Sequence[RecordedReply]) -> Iterator[RecordedReply]:
    """Yield each reply, followed by those of the subagents that it started."""
    for reply in replies:
        yield reply
        for call in reply.calls:
            yield from replies_in(call.subagent)


def calls_in(replies: Sequence[RecordedReply]) -> list[RecordedCall]:
    """Return the calls in the replies, including those of subagents."""
    return [call for reply in replies_in(replies) for call in reply.calls]
