"""Scripts: what the model says, turn by turn. A script is the same for every model API."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import msgspec

from dryrig.core.errors import InvalidInput
from dryrig.core.events import ModelRequest
from dryrig.core.text import count, quote, shorten
from dryrig.files.validation import as_json, convert, inside

CLOSING_TEXT = "Done."
NonEmpty = Annotated[str, msgspec.Meta(min_length=1)]
ErrorStatus = Annotated[int, msgspec.Meta(ge=400, le=599)]


class Call(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A call of one tool."""

    tool: NonEmpty
    input: dict[str, Any] = {}


class ApiError(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """An HTTP error that the model sends in place of an answer."""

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
class ModelTurn:
    """One answer of the model: text, calls or both, or else an error."""

    text: str = ""
    calls: tuple[Call, ...] = ()
    error: ApiError | None = None
    input_tokens: int | None = None

    def __str__(self) -> str:
        if self.error:
            return f"error {self.error.status}"
        calls = ", ".join(f"{call.tool} {shorten(json.dumps(call.input), 80)}" for call in self.calls)
        return calls or f"text {quote(self.text, 80)}"


Step = ModelTurn | Callable[[ModelRequest], Any]
VerdictSource = Verdict | Callable[[ModelRequest], Any]


def parse_script(script: object) -> tuple[Step, ...]:
    """Validate the `script` argument, and return its steps."""
    with inside("script"):
        return _parse_steps(script)


def parse_subagents(subagents: object) -> dict[str, tuple[Step, ...]]:
    """Validate the `subagents` argument, and return each subagent's steps."""
    if not isinstance(subagents, Mapping | None):
        raise InvalidInput("subagents must map an agent's name to its script", path=("subagents",))
    scripts = {}
    for name, script in (subagents or {}).items():
        with inside("subagents", name):
            scripts[str(name)] = _parse_steps(script)
    return scripts


def _parse_steps(script: object) -> tuple[Step, ...]:
    if script is None:
        return ()
    if isinstance(script, str | bytes) or not isinstance(script, Sequence):
        raise InvalidInput('a script is a list of turns, such as [{"text": "done"}]')
    steps = []
    for index, step in enumerate(script):
        with inside(index):
            steps.append(step if callable(step) else parse_turn(step))
    return tuple(steps)


def parse_verdict_source(verdict: object) -> VerdictSource:
    """Validate the `verdict` argument. By default every hook passes."""
    if callable(verdict):
        return verdict
    with inside("verdict"):
        return parse_verdict(True if verdict is None else verdict)


def parse_verdict(value: object) -> Verdict:
    verdict: Verdict = convert({"ok": value} if isinstance(value, bool) else value, Verdict)
    return verdict


def parse_turn(value: object) -> ModelTurn:
    """Return the turn for a text, a mapping or a list of calls."""
    if isinstance(value, ModelTurn):
        return value
    if isinstance(value, list | tuple):
        calls = convert(as_json(value, "a turn"), Annotated[tuple[Call, ...], msgspec.Meta(min_length=1)])
        return ModelTurn(calls=calls)
    if not isinstance(value, str | Mapping):
        raise InvalidInput(f"a turn is text, a mapping, a list of calls or a function, not {shorten(repr(value), 60)}")
    turn: WrittenTurn = convert({"text": value} if isinstance(value, str) else as_json(value, "a turn"), WrittenTurn)
    if turn.input is not None and turn.tool is None:
        raise InvalidInput("a turn with `input` needs `tool` too", path=("input",))
    calls = [Call(turn.tool, turn.input or {})] if turn.tool else []
    calls += turn.tools or ()
    if bool(turn.text or calls) == (turn.error is not None):
        raise InvalidInput("a turn has `text`, `tool` or `tools`, or else `error` alone")
    error = ApiError(turn.error) if isinstance(turn.error, int) else turn.error
    return ModelTurn(turn.text or "", tuple(calls), error, turn.input_tokens)


@dataclass
class Playback:
    """The position of one conversation in its script. `agent` is None for the main agent."""

    agent: str | None
    steps: tuple[Step, ...]
    played: int = 0
    # Requests that came after the end of the script. One is expected after a final turn with calls.
    overrun: int = 0
    _expects_closing: bool = True

    def next_turn(self, request: ModelRequest) -> ModelTurn:
        if self.played == len(self.steps):
            if not self._expects_closing:
                self.overrun += 1
            self._expects_closing = False
            return ModelTurn(CLOSING_TEXT)
        step = self.steps[self.played]
        self.played += 1
        turn = parse_turn(step(request)) if callable(step) else step
        self._expects_closing = bool(turn.calls)
        return turn


@dataclass(frozen=True)
class ScriptFault:
    """One way in which a run departed from its script. `agent` is None for the main agent."""

    kind: Literal["overrun", "unused-turns", "never-started"]
    agent: str | None
    message: str


def find_script_faults(agent: str | None, steps: tuple[Step, ...], playbacks: Sequence[Playback]) -> list[ScriptFault]:
    """Return how the conversations of one agent departed from its steps."""
    subject = "the agent" if agent is None else f"the subagent {agent}"
    faults = []
    if overrun := sum(playback.overrun for playback in playbacks):
        message = f"{subject} asked the model {count(overrun, 'more time')} after its script had ended"
        faults.append(ScriptFault("overrun", agent, message))
    played = max((playback.played for playback in playbacks), default=0)
    if unused := steps[played:]:
        first = "a function" if callable(unused[0]) else unused[0]
        message = f"{subject} left {count(len(unused), 'turn')} of its script unused, from turn {played + 1}: {first}"
        faults.append(ScriptFault("unused-turns", agent, message))
    elif not playbacks:
        faults.append(ScriptFault("never-started", agent, f"{subject} has a script, but never started"))
    return faults
