"""What the scripted model and the relay have in common: routing by wire, and the record of a run's requests."""

from __future__ import annotations

import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from dryrig.core.events import ModelRequest
from dryrig.core.trace import Trace
from dryrig.llm.script import ApiError, Call, ScriptFault, Verdict
from dryrig.llm.wires.base import SHAPE_ERRORS, HttpRequest, HttpResponse, TurnRequest, Wire


class ModelClient:
    """What a model backend needs to know about the program that calls it. Its methods run on the server's threads.

    The defaults suit a client whose tools have the names and inputs that scripts and traces use.
    """

    def identify_subagent(self, request: ModelRequest) -> tuple[str, str] | None:
        """Return the id and name of the subagent that sent `request`, if the client's output shows them."""
        return None

    def reject_request(self, request: HttpRequest) -> ApiError | None:
        """Return an error to send in place of an answer. The request is then not recorded."""
        return None

    def native_calls(self, calls: Mapping[str, Call], request: ModelRequest) -> Mapping[str, Call]:
        """Return the client's own form of each call of a scripted turn, by id. Raises InvalidInput if there is none."""
        return calls

    def follow_up_calls(self, request: TurnRequest) -> Mapping[str, Call]:
        """Return calls, by id, that finish those of the last scripted turn, such as a wait. They use up no turn."""
        return {}

    def portable_calls(self, call: Call) -> Sequence[Call]:
        """Return a real model's call as a script would write it."""
        return [call]


class ModelFailure(NamedTuple):
    """Why a run can no longer be scored, and the exception behind that, if any."""

    message: str
    cause: BaseException | None = None


class ModelBackend(ABC):
    """Answers the model requests of one run, and records them.

    Attributes:
        requests: Each request for a turn, in order.
        verdicts: The answer to each request of a prompt or agent hook.
        errors_sent: How many turns were scripted errors.
    """

    def __init__(self, wires: Sequence[Wire], client: ModelClient | None) -> None:
        self.requests: list[ModelRequest] = []
        self.verdicts: list[tuple[ModelRequest, Verdict]] = []
        self.call_ids: set[str] = set()
        self.errors_sent = 0
        self.failure: ModelFailure | None = None
        self.started_at = time.monotonic()
        self._wires = wires
        self._client = client or ModelClient()
        self._lock = threading.Lock()

    def respond(self, incoming: HttpRequest) -> HttpResponse:
        """Answer any HTTP request. Several threads may call this at once."""
        wire = next((wire for wire in self._wires if wire.handles(incoming.path)), None)
        if incoming.method != "POST" or wire is None:
            paths = " and ".join(wire.path for wire in self._wires)
            return self._wires[0].write_error(ApiError(404, f"dryrig serves only POST {paths}"))
        if response := wire.answer_auxiliary(incoming):
            return response
        if error := self._client.reject_request(incoming):
            return wire.write_error(error)
        try:
            request = wire.read_request(incoming)
        except (ValueError, *SHAPE_ERRORS):
            return wire.write_error(ApiError(400, f"the body is not a {wire.name} request"))
        return self._answer(wire, request)

    @abstractmethod
    def _answer(self, wire: Wire, request: TurnRequest) -> HttpResponse:
        """Answer a request for a turn."""

    @abstractmethod
    def complete(self, trace: Trace, estimated_cost: float | None = None) -> Trace:
        """Return `trace` with what only the backend knows, such as usage. `estimated_cost` is the CLI's own figure."""

    def script_faults(self) -> Iterable[ScriptFault]:
        """Return the ways in which the run departed from its script."""
        return []

    def close(self) -> None:  # noqa: B027
        """End the run. This may set `failure`."""

    def _fail(self, message: str, cause: BaseException | None = None) -> ModelFailure:
        """Record a failure, unless there already is one, and return the first."""
        self.failure = self.failure or ModelFailure(message, cause)
        return self.failure

    def elapsed_ms(self) -> float:
        return (time.monotonic() - self.started_at) * 1000
