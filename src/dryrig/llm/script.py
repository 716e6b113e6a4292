"""A script: what the model says, turn by turn. It is the same for every wire format."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any

import msgspec

from dryrig.core.errors import InvalidInput
from dryrig.core.events import ModelRequest
from dryrig.core.text import count, quote, shorten
from dryrig.files.validation import as_json, convert, inside

CLOSING_TEXT = "Done."
NonEmpty = Annotated[str, msgspec.Meta(min_length=1)]
ErrorStatus = Annotated[int, msgspec.Meta(ge=400, le=599)]


class Call(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    tool: NonEmpty
    input: dict[str, Any] = {}


class ApiError(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    status: ErrorStatus
    message: str = "scripted error"


class WrittenTurn(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A turn as a mapping. `input_tokens` is the size that the model reports for the request."""

    text: NonEmpty | None = None
    tool: NonEmpty | None = None
    input: dict[str, Any] | None = None
    tools: Annotated[list[Call], msgspec.Meta(min_length=1)] | None = None
    error: ErrorStatus | ApiError | None = None
    input_tokens: Annotated[int, msgspec.Meta(ge=0)] | None = None


class Verdict(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The model's answer to a prompt or agent hook."""

    ok: bool
    reason: str = "scripted verdict"


@dataclass(frozen=True)
class Turn:
    text: str = ""
    calls: tuple[Call, ...] = ()
    error: ApiError | None = None
    input_tokens: int | None = None

    def __str__(self) -> str:
        if self.error:
            return f"error {self.error.status}"
        calls = ", ".join(f"{call.tool} {shorten(json.dumps(call.input), 80)}" for call in self.calls)
        return calls or f"text {quote(self.text, 80)}"


Step = Turn | Callable[[ModelRequest], Any]
Judge = Verdict | Callable[[ModelRequest], Any]


def parse_script(script: object) -> tuple[Step, ...]:
    if script is None:
        return ()
    if isinstance(script, str | bytes) or not isinstance(script, Sequence):
        raise InvalidInput('a script is a list of turns, such as [{"text": "done"}]')
    steps = []
    for index, written in enumerate(script):
        with inside(index):
            steps.append(written if callable(written) else parse_turn(written))
    return tuple(steps)


def parse_subagents(subagents: object) -> dict[str, tuple[Step, ...]]:
    if not isinstance(subagents, Mapping | None):
        raise InvalidInput("subagents must map an agent's name to its script")
    scripts = {}
    for name, script in (subagents or {}).items():
        with inside(name):
            scripts[str(name)] = parse_script(script)
    return scripts


def parse_judge(verdict: object) -> Judge:
    if callable(verdict):
        return verdict
    return parse_verdict(True if verdict is None else verdict)


def parse_verdict(written: object) -> Verdict:
    verdict: Verdict = convert({"ok": written} if isinstance(written, bool) else written, Verdict)
    return verdict


def parse_turn(written: object) -> Turn:
    if isinstance(written, Turn):
        return written
    if isinstance(written, list | tuple):
        calls = convert(as_json(written, "a turn"), Annotated[tuple[Call, ...], msgspec.Meta(min_length=1)])
        return Turn(calls=calls)
    if not isinstance(written, str | Mapping):
        raise InvalidInput(
            f"a turn is text, a mapping, a list of calls or a function, not {shorten(repr(written), 60)}"
        )
    turn: WrittenTurn = convert(
        {"text": written} if isinstance(written, str) else as_json(written, "a turn"), WrittenTurn
    )
    if turn.input is not None and turn.tool is None:
        raise InvalidInput("a turn with `input` needs `tool` too", path=("input",))
    calls = (*([Call(turn.tool, turn.input or {})] if turn.tool else ()), *(turn.tools or ()))
    if bool(turn.text or calls) == (turn.error is not None):
        raise InvalidInput("a turn has `text`, `tool` or `tools`, or else `error` alone")
    error = ApiError(turn.error) if isinstance(turn.error, int) else turn.error
    return Turn(turn.text or "", calls, error, turn.input_tokens)


@dataclass
class Playback:
    """One conversation's way through its script."""

    steps: tuple[Step, ...]
    played: int = 0
    overrun: int = 0
    _may_close: bool = field(default=True, repr=False)

    def next_turn(self, request: ModelRequest) -> Turn:
        if self.played == len(self.steps):
            self.overrun += not self._may_close
            self._may_close = False
            return Turn(CLOSING_TEXT)
        step = self.steps[self.played]
        self.played += 1
        turn = parse_turn(step(request)) if callable(step) else step
        self._may_close = bool(turn.calls)
        return turn


def script_faults(whose: str, steps: tuple[Step, ...], playbacks: Sequence[Playback]) -> list[str]:
    """How the conversations that played `steps` strayed from them."""
    faults = []
    if overrun := sum(playback.overrun for playback in playbacks):
        faults.append(f"{whose} asked the model {count(overrun, 'more time')} after its script had ended")
    played = max((playback.played for playback in playbacks), default=0)
    if unused := steps[played:]:
        first = "a function" if callable(unused[0]) else unused[0]
        faults.append(
            f"{whose} left {count(len(unused), 'turn')} of its script unused, from turn {played + 1}: {first}"
        )
    elif not playbacks:
        faults.append(f"{whose} has a script, but never started")
    return faults
