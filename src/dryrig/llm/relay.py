"""The recording relay. It stands where the scripted model would, outside the sandbox, and alone holds the key."""

from __future__ import annotations

import dataclasses
import heapq
import json
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, Protocol

import msgspec

from dryrig.core.errors import RunError
from dryrig.core.events import AnyEvent, ModelReply, ModelRequest
from dryrig.core.redaction import MIN_SECRET_LENGTH, secrets_in
from dryrig.core.trace import Trace, Usage
from dryrig.llm.costs import assumed_price, assumed_tokens, is_claude
from dryrig.llm.live import LiveModel, ModelRefused, OverBudget, Price, Tokens
from dryrig.llm.script import ApiError, Turn, Verdict
from dryrig.llm.server import Request, Response
from dryrig.llm.upstream import Destination, Received, complaint, post, redactor_for

CLOSING_TEXT = "(dryrig ended the run here)"
CUT_SHORT = "stop_at ended the run early, so what the model would have done next is not seen"
MAX_RECORDED_BYTES = 256 * 2**20

StopAt = Callable[[str, dict[str, Any]], object]
# A CLI may mend these by sending the request again in another form, as it does for a user.
_MENDABLE = (400, 404, 413, 422)
# Requests that get the closing text, beyond those that the model may be sent.
_CLOSING_REQUESTS = 50
_NOTABLE_WAIT = 0.05


@dataclass(frozen=True)
class Served:
    """One whole answer of the model. `tokens` and `cost_usd` are None if the endpoint did not report them."""

    turn: Turn
    call_ids: tuple[str, ...] = ()
    tokens: Tokens | None = None
    cost_usd: float | None = None
    # For an answer that came in one piece: the same as a stream.
    streamed: Callable[[], bytes] | None = None


class RelayWire(Protocol):
    """What the relay needs to know of one wire format."""

    def destination(self, model: LiveModel) -> Destination:
        """Raises SetupError if there is no key for an endpoint that needs one."""

    def answer_locally(self, incoming: Request) -> Response | None:
        """The answer to anything that is not a request for a model's turn. Nothing else is relayed."""

    def read_request(self, headers: Mapping[str, str], body: dict[str, Any]) -> ModelRequest: ...

    def passed_on(self, headers: Mapping[str, str]) -> dict[str, str]:
        """Those of the CLI's headers that the endpoint gets."""

    def read_answer(self, received: Received) -> Served:
        """Raises ValueError, with the cause, for an answer that is cut, unreadable or an error."""

    def closing(self, body: dict[str, Any], text: str) -> Response:
        """A turn of plain text that costs nothing."""

    def refusal(self, error: ApiError) -> Response: ...


class Relay:
    """One run's requests to a real model. It offers a launcher the same record as a Stage does."""

    def __init__(
        self,
        model: LiveModel,
        wire: RelayWire,
        *,
        timeout: float,
        stop_at: StopAt | None = None,
        identify: Callable[[str | None, ModelRequest], tuple[str, str] | None] = lambda *_: None,
    ) -> None:
        self._model, self._wire, self._timeout = model, wire, timeout
        self._stop_at, self._identify = stop_at, identify
        self._to = wire.destination(model)
        self._redactor = redactor_for(model, self._to)
        self.requests: list[ModelRequest] = []
        self.replies: list[ModelReply] = []
        self.verdicts: list[tuple[ModelRequest, Verdict]] = []
        self.call_ids: set[str] = set()
        self.errors_sent = 0
        self.failure: tuple[str, BaseException | None] | None = None
        self.started_at = time.monotonic()
        # The seconds that went on rate limits, and whether `stop_at` took a turn from the model.
        self.waited, self.cut_short = 0.0, False
        # Each answer, and what it cost.
        self._served: list[tuple[Served, float | None]] = []
        # Requests that may have been served, but whose answer we do not have.
        self._unanswered = 0
        # What the model was charged for this run, and whether some of that is no more than a guess.
        self._charged, self._is_guessed = 0.0, False
        self._bytes, self._closing = 0, False
        self._unmended: dict[tuple[str, str | None], str] = {}
        self._agents: dict[str, str] = {}
        self._ended = threading.Event()
        self._lock = threading.Lock()

    def faults(self) -> list[str]:
        """There is no script to stray from."""
        return []

    def close(self) -> None:
        """Give up what is in flight, and fail a run in which the model's last word was an error, or it said nothing."""
        self._ended.set()
        for said in list(self._unmended.values()):
            self.failure = self.failure or (said, None)
        answers = [reply for reply in self.replies if reply.kind == "main"]
        if answers and not any(reply.text.strip() or reply.calls for reply in answers):
            self.failure = self.failure or (f"the model at {self._to.host} answered with no text and no call", None)

    def completed(self, trace: Trace, estimate: float | None = None) -> Trace:
        """`trace` with the model's replies, tokens and cost. `estimate` is the CLI's own figure for the whole run."""
        notes = [*trace.notes, *([CUT_SHORT] if self.cut_short else [])]
        if self.waited >= _NOTABLE_WAIT:
            notes.append("the run waited out a 429 or an overload; the wait is not in the latency")
        if self._to.withheld:
            notes.append(self._to.withheld)
        if others := sorted({request.model for request in self.requests if self._is_another(request)}):
            notes.append(f"the CLI also asked for {', '.join(others)}, as a subagent, skill or hook may")
        # What the limit was kept by must be saved with the trial, or a resumed run would spend it again.
        was_stopped = self.failure is not None and isinstance(self.failure[1], OverBudget)
        usage = self._usage(estimate or (self._charged if was_stopped else None))
        if estimate and usage.cost_source == "estimated":
            self._charge((usage.cost_usd or estimate) - self._charged)
        elif self._is_guessed:
            self._model.is_cost_unknown = True
        unseen = {"output": CUT_SHORT} if self.cut_short else {}
        return msgspec.structs.replace(
            trace,
            events=tuple(heapq.merge(trace.events, self.replies, key=_moment)),
            observed=tuple(name for name in trace.observed if name not in unseen),
            unobserved=trace.unobserved | unseen,
            usage=usage,
            duration_ms=max(trace.duration_ms - self.waited * 1000, 0.0),
            notes=tuple(notes),
        )

    def _usage(self, estimate: float | None) -> Usage:
        with self._lock:
            served = [one for one, _ in self._served]
            costs = [cost for _, cost in self._served if cost is not None]
        counted = [one.tokens for one in served if one.tokens]
        tokens = (
            sum(one.input + one.cache_read + one.cache_write for one in counted),
            sum(one.output for one in counted),
        )
        if self._unanswered:
            return Usage(*tokens)
        if len(costs) < len(served):
            if not estimate or len(counted) < len(served):
                return Usage(*tokens)
            # The CLI knows nothing of a cost that was reported or priced.
            return Usage(*tokens, max(estimate, self._charged) if costs else estimate, "estimated")
        source: Literal["reported", "priced"] = "priced" if any(one.cost_usd is None for one in served) else "reported"
        return Usage(*tokens, round(sum(costs, 0.0), 12), source if served else "")

    def respond(self, incoming: Request) -> Response:
        if local := self._wire.answer_locally(incoming):
            return local
        try:
            body = json.loads(incoming.body)
            request = self._named(self._wire.read_request(incoming.headers, body))
        except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
            return self._wire.refusal(ApiError(400, "the body is not a request to a model"))
        try:
            if not self._admit(request, len(incoming.body)):
                self.cut_short = True
                return self._wire.closing(body, CLOSING_TEXT)
            return self._forward(incoming, request, wants_stream=bool(body.get("stream")))
        except RunError as error:
            self.failure = self.failure or (self._redactor.text(str(error)), error)
            return self._wire.refusal(ApiError(500, "dryrig ended the run"))

    def _named(self, request: ModelRequest) -> ModelRequest:
        agent_id, agent = request.agent_id, self._agents.get(request.agent_id or "") or request.agent
        if request.kind == "subagent" and agent_id not in self._agents:
            agent_id, agent = self._identify(agent_id, request) or (agent_id, agent)
            self._agents |= {agent_id: agent} if agent_id and agent else {}
        return msgspec.structs.replace(request, at_ms=self._now_ms(), agent=agent, agent_id=agent_id)

    def _admit(self, request: ModelRequest, size: int) -> bool:
        """Record the request, and say whether the model gets it."""
        with self._lock:
            if self.failure:
                raise RunError(self.failure[0])
            self._bytes += size
            limit = self._model.max_requests
            if len(self.requests) >= limit + (_CLOSING_REQUESTS if self._closing else 0):
                raise RunError(f"the run was stopped at max_requests, {limit}: it kept asking the model")
            if self._bytes > MAX_RECORDED_BYTES:
                raise RunError(f"the model was sent more than the limit of {MAX_RECORDED_BYTES // 2**20} MiB")
            self.requests.append(request)
            self._unanswered += not self._closing
            return not self._closing

    def _forward(self, incoming: Request, request: ModelRequest, *, wants_stream: bool) -> Response:
        to = dataclasses.replace(self._to, headers={**self._wire.passed_on(incoming.headers), **self._to.headers})
        try:
            received = post(self._model, to, incoming.body, timeout=self._timeout, abandoned=self._ended)
        except ModelRefused:
            self._settle(None)
            raise
        except RunError:
            self._charge_lost(request, len(incoming.body))
            raise
        received = dataclasses.replace(received, body=self._without_keys(received.body))
        self.waited += received.waited
        content, kind = received.body, received.headers.get("content-type", "application/json")
        if received.status >= 400:
            said = complaint(self._model, to, received)
            if received.status < 500:
                self._settle(None)
            else:
                self._charge_lost(request, len(incoming.body))
            if received.status not in _MENDABLE:
                raise RunError(said)
            self._unmended[request.kind, request.agent_id] = said
        else:
            self._unmended.pop((request.kind, request.agent_id), None)
            served = self._record(request, received, len(incoming.body))
            if wants_stream and served.streamed:
                content, kind = served.streamed(), "text/event-stream"
        return Response(content, received.status, {"content-type": kind})

    def _without_keys(self, content: bytes) -> bytes:
        """An endpoint may echo the key, and the answer goes into the sandbox."""
        for secret in (*self._model.secrets, *secrets_in(self._to.headers)):
            if len(secret) >= MIN_SECRET_LENGTH:
                content = content.replace(secret.encode(), b"*" * len(secret))
        return content

    def _read(self, received: Received) -> Served:
        try:
            return self._wire.read_answer(received)
        except ValueError as error:
            raise RunError(f"the model at {self._to.host} gave no whole answer: {error}") from None
        except (TypeError, KeyError, IndexError, AttributeError, RecursionError):
            raise RunError(f"the answer of {self._to.host} is not in the form of this API") from None

    def _record(self, request: ModelRequest, received: Received, sent_bytes: int) -> Served:
        try:
            served = self._read(received)
        except RunError:
            self._charge_lost(request, sent_bytes)
            raise
        self._settle((served, self._charge_for(request, served, sent_bytes)))
        turn = served.turn
        calls = tuple({"tool": call.tool, "input": call.input} for call in turn.calls)
        who: dict[str, Any] = {"agent": request.agent, "agent_id": request.agent_id}
        reply = ModelReply(at_ms=self._now_ms(), kind=request.kind, text=turn.text, calls=calls, **who)
        self.replies.append(reply)
        if request.kind == "hook":
            self.verdicts += [(request, verdict) for verdict in _verdicts_in(turn)]
            return served
        self.call_ids.update(served.call_ids)
        try:
            if self._stop_at and any(self._stop_at(call.tool, call.input) for call in turn.calls):
                self._closing = True
        except BaseException as error:  # pytest.fail() raises one that is no Exception
            raise RunError(f"stop_at raised {type(error).__name__}: {error}") from error
        return served

    def _settle(self, answer: tuple[Served, float | None] | None) -> None:
        """The request was answered, at this cost, or is known not to have been served."""
        with self._lock:
            self._unanswered -= 1
            self._served += [answer] if answer else []

    def _charge_for(self, request: ModelRequest, served: Served, sent_bytes: int) -> float | None:
        """Returns the cost if it is known. If not, a high one is charged, so that `max_cost` holds."""
        cost, price = served.cost_usd, self._price(request)
        if cost is None and served.tokens and price:
            cost = price.of(served.tokens)
        if cost is None:
            tokens = served.tokens or assumed_tokens(sent_bytes, len(repr(served.turn)))
            self._charge((price or assumed_price(request.model)).of(tokens))
            self._is_guessed |= not (served.tokens and is_claude(request.model))
        else:
            self._charge(cost)
        return cost

    def _charge_lost(self, request: ModelRequest, sent_bytes: int) -> None:
        """For a request that may have been served, and whose answer we do not have."""
        price = self._price(request) or assumed_price(request.model)
        self._charge(price.of(assumed_tokens(sent_bytes)))

    def _charge(self, cost: float) -> None:
        with self._lock:
            self._charged += cost
        self._model.charge(cost)

    def _price(self, request: ModelRequest) -> Price | None:
        """One model's price is never put on another, unless it says that the endpoint is free."""
        model = self._model
        if self._is_another(request) and not model.is_free:
            return model.prices.get(request.model)
        return model.price or model.prices.get(model.name)

    def _is_another(self, request: ModelRequest) -> bool:
        """The CLI spells out an alias, so the model of the run is the one that the conversation starts with."""
        first = next((one.model for one in self.requests if one.kind == "main"), request.model)
        return request.model not in (first, self._model.name)

    def _now_ms(self) -> float:
        return (time.monotonic() - self.started_at) * 1000


def _moment(event: AnyEvent) -> float:
    return event.at_ms


def _verdicts_in(turn: Turn) -> list[Verdict]:
    """A prompt hook is answered in JSON, and an agent hook through a call."""
    answers = [call.input for call in turn.calls]
    try:
        answers.append(json.loads(turn.text))
    except (ValueError, RecursionError):
        answers.append({})
    given = (answer for answer in answers if isinstance(answer, dict) and isinstance(answer.get("ok"), bool))
    return [Verdict(answer["ok"], str(answer.get("reason", ""))) for answer in given]
