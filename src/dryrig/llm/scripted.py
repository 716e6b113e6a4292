"""The scripted model: `ScriptBackend` answers from a script, and `ScriptedModel` serves it to any client."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Self

from msgspec import Struct
from msgspec.structs import asdict, replace

from dryrig.core.errors import DryrigError, InvalidInput, RunError
from dryrig.core.events import ModelRequest
from dryrig.core.text import count
from dryrig.core.trace import Trace, Usage
from dryrig.llm.backend import ModelBackend, ModelClient
from dryrig.llm.script import (
    ApiError,
    Call,
    ModelTurn,
    ScriptFault,
    Step,
    Verdict,
    VerdictSource,
    parse_script,
    parse_subagents,
    parse_turn,
    parse_verdict,
    script_name,
    to_verdict,
)
from dryrig.llm.server import ModelServer
from dryrig.llm.wires.base import HttpResponse, TurnRequest, Wire, estimate_tokens
from dryrig.llm.wires.messages import MESSAGES
from dryrig.llm.wires.responses import RESPONSES

WIRES = (MESSAGES, RESPONSES)
MAX_REQUESTS = 1000
MAX_RECORDED_CHARACTERS = 256 * 2**20

_CONVERSATION = ("main", "subagent")
# The name of a subagent whose request does not say which one it is.
_UNNAMED = "custom"


class _Playback(Struct):
    """The position of one conversation in its script. `agent` is None for the main agent."""

    agent: str | None
    # The script's key in `subagents`.
    key: str | None
    steps: tuple[Step, ...]
    used: int = 0
    # Requests that came after the end of the script. One is expected after a final turn with calls.
    overrun: int = 0
    _expects_closing: bool = True

    def next_turn(self, request: ModelRequest) -> ModelTurn:
        if self.used == len(self.steps):
            if not self._expects_closing:
                self.overrun += 1
            self._expects_closing = False
            return ModelTurn("Done.")
        step = self.steps[self.used]
        self.used += 1
        turn = parse_turn(step(request)) if callable(step) else step
        self._expects_closing = bool(turn.calls)
        return turn


class ScriptBackend(ModelBackend):
    """Answers the main agent and each subagent from its own script. `fill` is applied to the input of each call."""

    def __init__(
        self,
        wires: Sequence[Wire],
        script: tuple[Step, ...],
        subagents: Mapping[str, tuple[Step, ...]],
        verdict: VerdictSource,
        *,
        fill: Callable[[Any], Any] = lambda value: value,
        client: ModelClient | None = None,
    ) -> None:
        super().__init__(wires, client)
        self._main = _Playback(None, None, script)
        self._scripts = subagents
        self._verdict = verdict
        self._fill = fill
        self._subagents: dict[str, _Playback] = {}
        # The name and prompt of each subagent that a call started, until its first request arrives.
        self._started: list[tuple[Any, Any]] = []
        self._all_started: list[tuple[Any, Any]] = []
        # By agent and prompt. A client's new attempts get the same error, or they would hide it and use up turns.
        self._repeated_errors: dict[tuple[str | None, str | None], ModelTurn] = {}
        self._characters = 0
        self._input_tokens = 0
        self._output_tokens = 0

    def script_faults(self) -> Iterator[ScriptFault]:
        started = [self._main, *self._subagents.values()]
        scripts: dict[str | None, tuple[Step, ...]] = {None: self._main.steps}
        scripts.update(self._scripts.items())
        for agent in dict.fromkeys([*scripts, *(playback.key for playback in started)]):
            subject = "the agent" if agent is None else f"the subagent {agent}"
            playbacks = [playback for playback in started if playback.key == agent]
            if overrun := sum(playback.overrun for playback in playbacks):
                message = f"{subject} asked the model {count(overrun, 'more time')} after its script had ended"
                yield ScriptFault("overrun", agent, message)
            used = max((playback.used for playback in playbacks), default=0)
            if unused := scripts.get(agent, ())[used:]:
                first = "a function" if callable(unused[0]) else unused[0]
                message = f"{subject} left {count(len(unused), 'turn')} of its script unused"
                yield ScriptFault("unused-turns", agent, f"{message}, from turn {used + 1}: {first}")
            elif not playbacks:
                yield ScriptFault("never-started", agent, f"{subject} has a script, but never started")

    def complete(self, trace: Trace, estimated_cost: float | None = None) -> Trace:
        return replace(trace, usage=Usage(self._input_tokens, self._output_tokens, cost_usd=0.0))

    def _answer(self, wire: Wire, request: TurnRequest) -> HttpResponse:
        event = self._with_agent(replace(request.event, at_ms=self.elapsed_ms()))
        calls: Mapping[str, Call] = {}
        if event.kind in _CONVERSATION:
            calls = self._client.follow_up_calls(replace(request, event=event))
        turn = self._record_and_answer(wire, replace(event, kind="side") if calls else event, request.prompt_id)
        if turn.error:
            self.errors_sent += 1
            return wire.write_error(turn.error)
        text = "" if calls else turn.text
        try:
            calls = calls or self._client.native_calls({wire.new_call_id(): call for call in turn.calls}, event)
        except InvalidInput as error:
            failure = self._fail(f"a turn of the script cannot be run: {error}")
            return wire.write_error(ApiError(500, failure.message))
        input_tokens = estimate_tokens(_size(event)) if turn.input_tokens is None else turn.input_tokens
        response, output_tokens = wire.write_reply(request, text, calls, input_tokens)
        with self._lock:
            if event.kind != "hook":
                self.call_ids.update(calls)
            self._input_tokens += input_tokens
            self._output_tokens += output_tokens
        return response

    def _with_agent(self, request: ModelRequest) -> ModelRequest:
        """Return the request with its subagent named. The first request of a subagent starts its script."""
        if known := self._subagents.get(request.agent_id or ""):
            return replace(request, agent=known.agent)
        if request.kind != "subagent":
            return replace(request, agent=None)
        agent_id, name = self._client.identify_subagent(request) or self._identify_by_prompt(request)
        with self._lock:
            if agent_id not in self._subagents:
                key = self._script_key(name, request)
                self._subagents[agent_id] = _Playback(name, key, self._scripts.get(key, ()))
        return replace(request, agent=name, agent_id=agent_id)

    def _script_key(self, name: str, request: ModelRequest) -> str:
        """Return the key of a new subagent's script. Those that start at once are told apart by their prompts."""
        prompts = [prompt for agent, prompt in self._all_started if agent == name]
        taken = {playback.key for playback in self._subagents.values()}
        keys = {script_name(name, start): prompt for start, prompt in enumerate(prompts, start=1)}
        free = [key for key in keys if key not in taken]
        texts = [part.text for part in request.parts if part.role == "user"]
        key = next((key for key in free if keys[key] in texts), free[0] if free else name)
        return key if key in self._scripts else name

    def _identify_by_prompt(self, request: ModelRequest) -> tuple[str, str]:
        """Return the id and name of a subagent, by finding the prompt that the script gave it."""
        name = request.agent or _UNNAMED
        user_texts = [part.text for part in request.parts if part.role == "user"]
        with self._lock:
            for started_name, prompt in self._started:
                if name in (_UNNAMED, started_name) and prompt in user_texts:
                    self._started.remove((started_name, prompt))
                    name = str(started_name or name)
                    break
        return request.agent_id or name, name

    def _record_and_answer(self, wire: Wire, request: ModelRequest, prompt_id: str | None) -> ModelTurn:
        if request.kind in _CONVERSATION and (repeated := self._repeated_errors.get((request.agent_id, prompt_id))):
            return repeated
        with self._lock:
            self._characters += _size(request)
            if len(self.requests) >= MAX_REQUESTS or self._characters > MAX_RECORDED_CHARACTERS:
                limits = f"{MAX_REQUESTS:,} requests or {MAX_RECORDED_CHARACTERS // 2**20} MiB of them"
                self._fail(f"the model was sent more than the limit of {limits}")
            else:
                self.requests.append(request)
        failure = self.failure
        if failure is None:
            try:
                return self._next_turn(wire, request, prompt_id)
            except InvalidInput as error:
                failure = self._fail(f"a function in the script gave an invalid answer: {error}")
            except BaseException as error:  # pytest.fail() raises a BaseException
                failure = self._fail(f"a function in the script raised {type(error).__name__}: {error}", error)
        return ModelTurn(error=ApiError(500, failure.message))

    def _next_turn(self, wire: Wire, request: ModelRequest, prompt_id: str | None) -> ModelTurn:
        if request.kind == "compaction":
            return ModelTurn("<summary>The conversation so far.</summary>")
        if request.kind == "side":
            return ModelTurn("OK")
        if request.kind == "hook":
            verdict = self._verdict if isinstance(self._verdict, Verdict) else to_verdict(self._verdict(request))
            self.verdicts.append((request, verdict))
            if wire.verdict_tool and wire.verdict_tool in request.tools:
                return ModelTurn(calls=(Call(wire.verdict_tool, asdict(verdict)),))
            return ModelTurn(json.dumps(asdict(verdict)))
        playback = self._subagents[request.agent_id or ""] if request.kind == "subagent" else self._main
        turn = playback.next_turn(request)
        if prompt_id and turn.error and turn.error.status in wire.resent_statuses:
            self._repeated_errors[request.agent_id, prompt_id] = turn
        calls = tuple(Call(call.tool, self._fill(call.input)) for call in turn.calls)
        started = [*filter(None, map(wire.subagent_started_by, calls))]
        self._started += started
        self._all_started += started
        return replace(turn, calls=calls)


def _size(request: ModelRequest) -> int:
    return sum(len(part.text) for part in request.parts)


class ScriptedModel:
    """A scripted model on loopback, for any client of Anthropic Messages or OpenAI Responses. Use it in a `with` block.

    Args:
        script: The model's turns, in order, as for `run_agent`.
        subagents: A script for each subagent, by name.
        verdict: The answer to prompt and agent hooks.
        strict: Whether the client must use exactly the turns of the script.

    Raises:
        InvalidInput: If a script is invalid.
        AssertionError: On leaving the block, if `strict` is set and the client did not follow the script.
        RunError: On leaving the block, if a function in the script failed.
    """

    def __init__(
        self,
        script: Sequence[Any] | None = None,
        *,
        subagents: Mapping[str, Sequence[Any]] | None = None,
        verdict: Any = None,
        strict: bool = True,
    ) -> None:
        self._backend = ScriptBackend(WIRES, parse_script(script), parse_subagents(subagents), parse_verdict(verdict))
        self._strict = strict
        self._servers = contextlib.ExitStack()
        self._url = ""

    @property
    def url(self) -> str:
        """The base URL to give the client."""
        if not self._url:
            raise DryrigError("the model has no URL until it runs: use it in a `with` block")
        return self._url

    @property
    def requests(self) -> list[ModelRequest]:
        """The requests that the model has received so far."""
        return list(self._backend.requests)

    def __enter__(self) -> Self:
        self._url = self._servers.enter_context(ModelServer(self._backend.respond)).url
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        __tracebackhide__ = True
        self._servers.close()
        if failure := self._backend.failure:
            raise RunError(failure.message) from failure.cause
        if self._strict and error_type is None and (faults := list(self._backend.script_faults())):
            raise AssertionError("\n".join(fault.message for fault in faults))
