"""The scripted model: a Messages and Responses server that plays a script and records what it was sent."""

from __future__ import annotations

import contextlib
import dataclasses
import json
import socket
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol, Self

import msgspec

from dryrig.core.errors import DryrigError, InvalidInput, RunError
from dryrig.core.events import ModelRequest
from dryrig.core.trace import Usage
from dryrig.files.validation import inside
from dryrig.llm.script import (
    ApiError,
    Call,
    Playback,
    Turn,
    Verdict,
    parse_judge,
    parse_script,
    parse_subagents,
    parse_verdict,
    script_faults,
)
from dryrig.llm.wires import messages

if TYPE_CHECKING:
    from dryrig.llm.server import Request, Response, Server

MAX_REQUESTS = 1000
MAX_RECORDED_CHARACTERS = 256 * 2**20

# Claude Code answers these by sending the request again in other forms, which would hide the error and eat turns.
_RETRIED_WHATEVER_THE_LIMIT = (400, 404)


class Translator(Protocol):
    """Between a script and a Responses client whose tools have other names."""

    def translate(self, calls: Mapping[str, Call], request: ModelRequest) -> dict[str, Call]:
        """The client's own form of each call of one turn, by its id."""

    def follow_up(self, request: ModelRequest, items: Sequence[dict[str, Any]]) -> dict[str, Call]:
        """Calls that finish those of the last turn, such as a wait. They take no turn of the script."""


class Stage:
    """The model's behaviour and record, without its socket.

    `identify` names the subagent behind a request, as (id, name), where the CLI's output tells more than the request.
    `fill` is applied to the input of each call.
    """

    def __init__(
        self,
        script: object = None,
        subagents: object = None,
        verdict: object = None,
        *,
        fill: Callable[[Any], Any] = lambda value: value,
        identify: Callable[[str | None, ModelRequest], tuple[str, str] | None] = lambda *_: None,
        translator: Translator | None = None,
    ) -> None:
        with inside("script"):
            self._main = Playback(parse_script(script))
        with inside("subagents"):
            self._scripts = parse_subagents(subagents)
        with inside("verdict"):
            self._judge = parse_judge(verdict)
        self._fill, self._identify, self._translator = fill, identify, translator
        self.requests: list[ModelRequest] = []
        self.verdicts: list[tuple[ModelRequest, Verdict]] = []
        self.call_ids: set[str] = set()
        self.errors_sent = 0
        # Why the run can no longer be trusted, and the exception behind that, if any.
        self.failure: tuple[str, BaseException | None] | None = None
        self.usage = Usage(cost_usd=0.0)
        self.started_at = time.monotonic()
        self._subagents: dict[str, tuple[str, Playback]] = {}
        self._launched: list[Call] = []
        self._standing_errors: dict[tuple[str | None, str | None], Turn] = {}
        self._characters = 0
        self._lock = threading.Lock()

    def faults(self) -> list[str]:
        faults = script_faults("the agent", self._main.steps, [self._main])
        started = list(self._subagents.values())
        for name in dict.fromkeys([*self._scripts, *(name for name, _ in started)]):
            playbacks = [playback for owner, playback in started if owner == name]
            faults += script_faults(f"the subagent {name}", self._scripts.get(name, ()), playbacks)
        return faults

    def respond(self, incoming: Request) -> Response:
        from dryrig.llm.server import Response

        if incoming.method == "POST" and incoming.path.endswith("/v1/messages/count_tokens"):
            return Response.json({"input_tokens": messages.estimate_tokens(len(incoming.body))})
        if incoming.method == "POST" and incoming.path.endswith("/responses"):
            return self._respond_to_responses(incoming)
        if incoming.method != "POST" or not incoming.path.endswith("/v1/messages"):
            served = "only POST /v1/messages and /v1/responses are served"
            return Response.json(messages.error_body(ApiError(404, served)), 404)
        try:
            body = json.loads(incoming.body)
            request = self._read(incoming.headers, body)
        except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
            return Response.json(messages.error_body(ApiError(400, "the body is not a Messages request")), 400)
        turn = self._answer(request, incoming.headers.get("x-claude-code-prompt-id"))
        if turn.error:
            self.errors_sent += 1
            return Response.json(messages.error_body(turn.error), turn.error.status)
        reply = messages.message(turn, request.model, _input_tokens(request, turn))
        self._count(request, reply["usage"], {block["id"] for block in reply["content"] if "id" in block})
        if body.get("stream"):
            return Response(messages.as_stream(reply), headers={"content-type": "text/event-stream"})
        return Response.json(reply)

    def _respond_to_responses(self, incoming: Request) -> Response:
        from dryrig.llm.wires import responses

        try:
            body = json.loads(incoming.body)
            request = self._named(incoming.headers, responses.read_request(incoming.headers, body))
        except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
            return responses.refusal(ApiError(400, "the body is not a Responses request"))
        calls: dict[str, Call] = {}
        if self._translator and request.kind in ("main", "subagent"):
            calls = self._translator.follow_up(request, responses.items_of(body))
        turn = self._answer(msgspec.structs.replace(request, kind="side") if calls else request, None)
        if turn.error:
            self.errors_sent += 1
            return responses.refusal(turn.error)
        text = "" if calls else turn.text
        if not calls:
            calls = {responses.new_call_id(): call for call in turn.calls}
            try:
                calls = self._translator.translate(calls, request) if self._translator else calls
            except InvalidInput as error:
                self.failure = self.failure or (f"a turn of the script cannot be played: {error}", None)
                return responses.refusal(ApiError(500, self.failure[0]))
        reply = responses.whole_reply(body, text, calls, _input_tokens(request, turn))
        self._count(request, reply["usage"], set(calls))
        return responses.as_response(body, reply)

    def _count(self, request: ModelRequest, used: Mapping[str, int], call_ids: set[str]) -> None:
        with self._lock:
            if request.kind != "hook":
                self.call_ids |= call_ids
            totals = self.usage.input_tokens + used["input_tokens"], self.usage.output_tokens + used["output_tokens"]
            self.usage = Usage(*totals, cost_usd=0.0)

    def _read(self, headers: Mapping[str, str], body: dict[str, Any]) -> ModelRequest:
        return self._named(headers, messages.read_request(headers, body))

    def _named(self, headers: Mapping[str, str], request: ModelRequest) -> ModelRequest:
        request = msgspec.structs.replace(request, at_ms=(time.monotonic() - self.started_at) * 1000)
        known = self._subagents.get(request.agent_id or "")
        if known or request.kind != "subagent":
            return msgspec.structs.replace(request, agent=known[0] if known else None)
        agent_id, name = self._identify(request.agent_id, request) or self._guess(headers, request)
        self._subagents.setdefault(agent_id, (name, Playback(self._scripts.get(name, ()))))
        return msgspec.structs.replace(request, agent=name, agent_id=agent_id)

    def _guess(self, headers: Mapping[str, str], request: ModelRequest) -> tuple[str, str]:
        """The header calls every plugin agent `custom`, so such a one is known by the prompt that we gave it."""
        name = headers.get("x-claude-code-agent-type", "custom")
        asked = [part.text for part in request.parts if part.role == "user"]
        with self._lock:
            for call in self._launched:
                if name in ("custom", call.input.get("subagent_type")) and call.input.get("prompt") in asked:
                    self._launched.remove(call)
                    name = str(call.input.get("subagent_type", name))
                    break
        return request.agent_id or name, name

    def _answer(self, request: ModelRequest, prompt_id: str | None) -> Turn:
        has_script = request.kind in ("main", "subagent")
        if has_script and (standing := self._standing_errors.get((request.agent_id, prompt_id))):
            return standing
        with self._lock:
            self._characters += sum(len(part.text) for part in request.parts)
            if len(self.requests) >= MAX_REQUESTS or self._characters > MAX_RECORDED_CHARACTERS:
                limits = f"{MAX_REQUESTS:,} requests or {MAX_RECORDED_CHARACTERS // 2**20} MiB of them"
                self.failure = self.failure or (f"the model was sent more than the limit of {limits}", None)
            else:
                self.requests.append(request)
        if not self.failure:
            try:
                return self._turn_for(request, prompt_id)
            except InvalidInput as error:
                self.failure = f"a function in the script gave an invalid answer: {error}", None
            except BaseException as error:  # pytest.fail() raises one that is no Exception
                self.failure = f"a function in the script raised {type(error).__name__}: {error}", error
        return Turn(error=ApiError(500, self.failure[0]))

    def _turn_for(self, request: ModelRequest, prompt_id: str | None) -> Turn:
        if request.kind == "compaction":
            return Turn("<summary>The conversation so far.</summary>")
        if request.kind == "side":
            return Turn("OK")
        if request.kind == "hook":
            verdict = parse_verdict(self._judge(request)) if callable(self._judge) else self._judge
            self.verdicts.append((request, verdict))
            answer = msgspec.structs.asdict(verdict)
            if messages.VERDICT_TOOL in request.tools:
                return Turn(calls=(Call(messages.VERDICT_TOOL, answer),))
            return Turn(json.dumps(answer))
        playback = self._subagents[request.agent_id or ""][1] if request.kind == "subagent" else self._main
        turn = playback.next_turn(request)
        if prompt_id and turn.error and turn.error.status in _RETRIED_WHATEVER_THE_LIMIT:
            self._standing_errors[request.agent_id, prompt_id] = turn
        calls = tuple(Call(call.tool, self._fill(call.input)) for call in turn.calls)
        self._launched += [call for call in calls if call.tool in ("Agent", "Task")]
        self._launched += [
            Call(
                "Agent", {"prompt": call.input.get("message"), "subagent_type": call.input.get("agent_type", "default")}
            )
            for call in calls
            if call.tool.endswith(".spawn_agent")
        ]
        return dataclasses.replace(turn, calls=calls)


def _input_tokens(request: ModelRequest, turn: Turn) -> int:
    estimate = messages.estimate_tokens(sum(len(part.text) for part in request.parts))
    return estimate if turn.input_tokens is None else turn.input_tokens


class ScriptedModel:
    """A scripted server on loopback, for any client of Anthropic Messages or OpenAI Responses. Use it with `with`.

    Leaving the block raises AssertionError if the client strayed from the script, unless `strict` is False.
    """

    def __init__(
        self,
        script: Sequence[Any] | None = None,
        *,
        subagents: Mapping[str, Sequence[Any]] | None = None,
        verdict: Any = None,
        strict: bool = True,
    ) -> None:
        self._stage = Stage(script, subagents, verdict)
        self._strict = strict
        self._server: Server | None = None
        self._port = 0

    @property
    def url(self) -> str:
        if not self._port:
            raise DryrigError("the model has no URL until it runs: use it in a `with` block")
        return f"http://127.0.0.1:{self._port}"

    @property
    def requests(self) -> list[ModelRequest]:
        return list(self._stage.requests)

    def __enter__(self) -> Self:
        from dryrig.llm.server import Server

        with contextlib.ExitStack() as undo:
            listener = undo.enter_context(socket.create_server(("127.0.0.1", 0)))
            self._port = listener.getsockname()[1]
            self._server = Server(listener, self._stage.respond)
            undo.pop_all()
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        __tracebackhide__ = True
        if self._server:
            self._server.close()
        if self._stage.failure:
            raise RunError(self._stage.failure[0]) from self._stage.failure[1]
        if self._strict and error_type is None and (faults := self._stage.faults()):
            raise AssertionError("\n".join(faults))
