"""Scripts: what the model says, turn by turn. A script is the same for every model API."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Any, Literal

import msgspec

from dryrig.core.errors import InvalidInput
from dryrig.core.events import ModelRequest
from dryrig.core.text import quote, shorten
from dryrig.files.validation import as_json, convert, inside

NonEmpty = Annotated[str, msgspec.Meta(min_length=1)]
_PROMPTS: Any = NonEmpty | Annotated[tuple[NonEmpty, ...], msgspec.Meta(min_length=1)]
ErrorStatus = Annotated[int, msgspec.Meta(ge=400, le=599)]


class Call(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A call of one tool."""

    tool: NonEmpty
    input: dict[str, Any] = {}


_Calls = Annotated[tuple[Call, ...], msgspec.Meta(min_length=1)]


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


class ModelTurn(msgspec.Struct, frozen=True):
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


def parse_prompts(prompt: object) -> tuple[str, ...]:
    """Validate the `prompt` argument, and return each prompt."""
    with inside("prompt"):
        prompts = convert(prompt, _PROMPTS, "prompt")
    return (prompts,) if isinstance(prompts, str) else prompts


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


def script_name(agent: str, start: int) -> str:
    """Return the key in `subagents` for one start of an agent, counted from 1. Without that key, its name applies."""
    return agent if start == 1 else f"{agent}#{start}"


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


def parse_verdict(verdict: object) -> VerdictSource:
    """Validate the `verdict` argument. By default every hook passes."""
    if callable(verdict):
        return verdict
    with inside("verdict"):
        return to_verdict(True if verdict is None else verdict)


def to_verdict(value: object) -> Verdict:
    verdict: Verdict = convert({"ok": value} if isinstance(value, bool) else value, Verdict, "verdict")
    return verdict


def parse_turn(value: object) -> ModelTurn:
    """Return the turn for a text, a mapping or a list of calls."""
    if isinstance(value, ModelTurn):
        return value
    if isinstance(value, list | tuple):
        return ModelTurn(calls=convert(as_json(value, "a turn"), _Calls))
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


class ScriptFault(msgspec.Struct, frozen=True):
    """One way in which a run departed from its script. `agent` is None for the main agent."""

    kind: Literal["overrun", "unused-turns", "never-started"]
    agent: str | None
    message: str
