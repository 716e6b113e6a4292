"""`Relay`: the model backend that forwards requests to a real model. It runs outside the sandbox and holds the key."""

from __future__ import annotations

import contextlib
import heapq
import json
from collections.abc import Callable
from operator import attrgetter
from typing import Any

from msgspec.structs import replace

from dryrig.core.errors import RunError
from dryrig.core.events import ModelReply, ModelRequest
from dryrig.core.trace import Trace
from dryrig.llm.backend import ModelBackend, ModelClient
from dryrig.llm.costs import CostMeter
from dryrig.llm.remote import ModelAnswer, OverBudget, Price, RemoteModel
from dryrig.llm.script import ApiError, ModelTurn, Verdict
from dryrig.llm.upstream import Upstream
from dryrig.llm.wires.base import HttpResponse, TurnRequest, Wire

MAX_RECORDED_BYTES = 256 * 2**20

StopAt = Callable[[str, dict[str, Any]], object]

_CLOSING_TEXT = "(dryrig ended the run here)"
_STOPPED_EARLY = "stop_at ended the run early, so what the model would have done next is not seen"
# A CLI may recover from these by sending the request again in another form, as it does for a user.
_RECOVERABLE_STATUSES = (400, 404, 413, 422)
# How many requests may get the closing text, beyond `max_requests`.
_MAX_CLOSING_REQUESTS = 50
_MIN_NOTED_WAIT = 0.05


class Relay(ModelBackend):
    """Forwards one run's requests to a real model. Once a call satisfies `stop_at`, the rest get a closing text."""

    def __init__(
        self,
        model: RemoteModel,
        wire: Wire,
        *,
        timeout: float,
        stop_at: StopAt | None = None,
        client: ModelClient | None = None,
    ) -> None:
        super().__init__([wire], client)
        self._model, self._wire, self._stop_at = model, wire, stop_at
        self._destination = wire.destination(model)
        self._meter = CostMeter(model)
        self.upstream = Upstream(model, self._destination, self._meter, self._read_answer, timeout)
        self._replies: list[ModelReply] = []
        self._recorded_bytes = 0
        self._is_closing = False
        self._stopped_early = False
        # By request kind and agent: the last error, until a later request of that conversation succeeds.
        self._open_errors: dict[tuple[str, str | None], str] = {}
        self._agent_names: dict[str, str] = {}

    def close(self) -> None:
        """Abandon requests in flight. The run fails if a conversation ended on an error, or the model said nothing."""
        self.upstream.abandoned.set()
        for message in list(self._open_errors.values()):
            self._fail(message)
        replies = [reply for reply in self._replies if reply.kind == "main"]
        if replies and not any(reply.text.strip() or reply.calls for reply in replies):
            self._fail(f"the model at {self._destination.host} answered with no text and no call")

    def complete(self, trace: Trace, estimated_cost: float | None = None) -> Trace:
        unobserved = {"output": _STOPPED_EARLY} if self._stopped_early else {}
        notes = [*trace.notes, *unobserved.values()]
        if self.upstream.waited >= _MIN_NOTED_WAIT:
            notes.append("the run waited out a 429 or an overload; the wait is not in the latency")
        if self._destination.withheld:
            notes.append(self._destination.withheld)
        if others := sorted({request.model for request in self.requests if self._is_for_other_model(request)}):
            notes.append(f"the CLI also asked for {', '.join(others)}, as a subagent, skill or hook may")
        over_budget = self.failure is not None and isinstance(self.failure.cause, OverBudget)
        return replace(
            trace,
            events=tuple(heapq.merge(trace.events, self._replies, key=attrgetter("at_ms"))),
            observed=tuple(name for name in trace.observed if name not in unobserved),
            unobserved=trace.unobserved | unobserved,
            usage=self._meter.finish(estimated_cost, over_budget=over_budget),
            duration_ms=max(trace.duration_ms - self.upstream.waited * 1000, 0.0),
            notes=tuple(notes),
        )

    def _answer(self, wire: Wire, request: TurnRequest) -> HttpResponse:
        request = replace(request, event=self._with_agent(request.event))
        try:
            if self._admit(request):
                return self._forward(request)
        except RunError as error:
            self._fail(self.upstream.redactor.text(str(error)), error)
            return wire.write_error(ApiError(500, "dryrig ended the run"))
        self._stopped_early = True
        return wire.write_reply(request, _CLOSING_TEXT, {}, None)[0]

    def _with_agent(self, request: ModelRequest) -> ModelRequest:
        agent_id = request.agent_id
        name = self._agent_names.get(agent_id or "") or request.agent
        if request.kind == "subagent" and agent_id not in self._agent_names:
            agent_id, name = self._client.identify_subagent(request) or (agent_id, name)
            if agent_id and name:
                self._agent_names[agent_id] = name
        return replace(request, at_ms=self.elapsed_ms(), agent=name, agent_id=agent_id)

    def _admit(self, request: TurnRequest) -> bool:
        """Record the request, and return whether to forward it. Raises RunError if the run is over a limit."""
        with self._lock:
            if self.failure:
                raise RunError(self.failure.message)
            self._recorded_bytes += len(request.http.body)
            limit = self._model.max_requests
            if len(self.requests) >= limit + (_MAX_CLOSING_REQUESTS if self._is_closing else 0):
                raise RunError(f"the run was stopped at max_requests, {limit}: it kept asking the model")
            if self._recorded_bytes > MAX_RECORDED_BYTES:
                raise RunError(f"the model was sent more than the limit of {MAX_RECORDED_BYTES // 2**20} MiB")
            self.requests.append(request.event)
            return not self._is_closing

    def _forward(self, request: TurnRequest) -> HttpResponse:
        event = request.event
        headers = {
            name: value
            for name, value in request.http.headers.items()
            if name.startswith(self._wire.forwarded_headers) and "encoding" not in name
            if (name + value).isascii() and (name + value).isprintable()
        }
        response, answer = self.upstream.ask(request.http.body, headers, event.model, self._price_for(event))
        if answer:
            self._open_errors.pop((event.kind, event.agent_id), None)
            self._record_answer(event, answer)
            if request.stream and answer.as_events:
                return HttpResponse.event_stream(answer.as_events())
        elif response.status in _RECOVERABLE_STATUSES:
            self._open_errors[event.kind, event.agent_id] = self.upstream.describe_error(response)
        else:
            raise RunError(self.upstream.describe_error(response))
        content_type = response.headers.get("content-type", "application/json")
        return HttpResponse(response.body, response.status, {"content-type": content_type})

    def _read_answer(self, body: bytes) -> ModelAnswer:
        answer = self._wire.read_answer(body)
        calls = tuple(call for native in answer.turn.calls for call in self._client.portable_calls(native))
        return replace(answer, turn=replace(answer.turn, calls=calls))

    def _record_answer(self, request: ModelRequest, answer: ModelAnswer) -> None:
        turn = answer.turn
        reply = ModelReply(
            at_ms=self.elapsed_ms(),
            agent=request.agent,
            agent_id=request.agent_id,
            kind=request.kind,
            text=turn.text,
            calls=tuple({"tool": call.tool, "input": call.input} for call in turn.calls),
        )
        self._replies.append(reply)
        if request.kind == "hook":
            self.verdicts += [(request, verdict) for verdict in _verdicts_in(turn)]
            return
        self.call_ids.update(answer.call_ids)
        try:
            if self._stop_at and any(self._stop_at(call.tool, call.input) for call in turn.calls):
                self._is_closing = True
        except BaseException as error:  # pytest.fail() raises a BaseException
            raise RunError(f"stop_at raised {type(error).__name__}: {error}") from error

    def _price_for(self, request: ModelRequest) -> Price | None:
        """Return the price of the model that was asked. Another model's never applies, unless the endpoint is free."""
        model = self._model
        if self._is_for_other_model(request) and not model.is_free:
            return model.prices.get(request.model)
        return model.price or model.prices.get(model.name)

    def _is_for_other_model(self, request: ModelRequest) -> bool:
        # The CLI expands an alias, so the run's model is the one that the conversation starts with.
        first = next((earlier.model for earlier in self.requests if earlier.kind == "main"), request.model)
        return request.model not in (first, self._model.name)


def _verdicts_in(turn: ModelTurn) -> list[Verdict]:
    """Return the verdicts in a turn. A prompt hook is answered in JSON text, and an agent hook through a call."""
    candidates = [call.input for call in turn.calls]
    with contextlib.suppress(ValueError, RecursionError):
        candidates.append(json.loads(turn.text))
    answers = (answer for answer in candidates if isinstance(answer, dict) and isinstance(answer.get("ok"), bool))
    return [Verdict(answer["ok"], str(answer.get("reason", ""))) for answer in answers]
