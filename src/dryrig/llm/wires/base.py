"""`Wire`: what the scripted model and the relay need to know about one model API."""

from __future__ import annotations

import json
import uuid
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from msgspec import Struct

from dryrig.core.events import ModelRequest, Part
from dryrig.core.text import SURROGATE, shorten
from dryrig.http.sse import parse_sse
from dryrig.llm.destination import Destination
from dryrig.llm.remote import ModelAnswer, RemoteModel
from dryrig.llm.script import ApiError, Call

# What reading JSON of the wrong shape raises.
SHAPE_ERRORS = (TypeError, KeyError, IndexError, AttributeError, RecursionError)


class HttpRequest(Struct, frozen=True):
    """A request to dryrig's model server. Header names are in lower case."""

    method: str
    path: str
    headers: Mapping[str, str]
    body: bytes


class HttpResponse(Struct, frozen=True):
    """A response of dryrig's model server."""

    body: bytes
    status: int = 200
    headers: Mapping[str, str] = {}

    @classmethod
    def json(cls, data: Any, status: int = 200) -> HttpResponse:
        return cls(json.dumps(data).encode(), status, {"content-type": "application/json"})

    @classmethod
    def event_stream(cls, events: Iterable[Mapping[str, Any]]) -> HttpResponse:
        """Return server-sent events, each named by its `type`."""
        records = (f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)
        return cls("".join(records).encode(), headers={"content-type": "text/event-stream"})


class TurnRequest(Struct, frozen=True):
    """A parsed request for one turn of the model. `event` is what the trace records of it."""

    http: HttpRequest
    body: dict[str, Any]
    event: ModelRequest
    stream: bool
    # The client's id for the prompt that led to the request.
    prompt_id: str | None = None


class Wire(ABC):
    """One model API. It holds no state, so one instance serves every run."""

    name: str
    # The URL suffix of the completion endpoint.
    path: str
    # Prefixes of the client's headers that the relay passes on.
    forwarded_headers: tuple[str, ...]
    # Errors after which a client resends the request in other forms, whatever its retry limit.
    resent_statuses: tuple[int, ...] = ()
    # The tool through which an agent hook must give its verdict.
    verdict_tool: str | None = None

    def handles(self, path: str) -> bool:
        """Return whether a POST to `path` is for this API."""
        return path.endswith(self.path)

    def answer_auxiliary(self, request: HttpRequest) -> HttpResponse | None:
        """Answer a POST that needs no model, such as a token count. Returns None for any other."""
        return None

    def subagent_started_by(self, call: Call) -> tuple[Any, Any] | None:
        """Return the name and prompt of the subagent that a scripted call starts, or None if it starts none."""
        if call.tool in ("Agent", "Task"):
            return call.input.get("subagent_type"), call.input.get("prompt")
        return None

    @abstractmethod
    def read_request(self, request: HttpRequest) -> TurnRequest:
        """Parse a request for a turn. Raises ValueError or one of `SHAPE_ERRORS` if it is malformed."""

    def new_call_id(self) -> str:
        return f"call_{uuid.uuid4().hex[:24]}"

    @abstractmethod
    def write_reply(
        self, request: TurnRequest, text: str, calls: Mapping[str, Call], input_tokens: int | None
    ) -> tuple[HttpResponse, int]:
        """Return the reply and its output tokens. `calls` are by id. With no `input_tokens`, it reports no usage."""

    @abstractmethod
    def write_error(self, error: ApiError) -> HttpResponse:
        """Return an error response in this API's form."""

    @abstractmethod
    def destination(self, model: RemoteModel) -> Destination:
        """Return where the relay sends requests. `{model}` in its path stands for the model that a request names."""

    @abstractmethod
    def read_answer(self, body: bytes) -> ModelAnswer:
        """Parse a real model's answer. Raises ValueError, with the cause, if it is cut short, not JSON or an error."""


def estimate_tokens(characters: int) -> int:
    """Return a rough token count for text of this length."""
    return characters // 4 + 1


def make_parts(texts: Iterable[tuple[Any, str]]) -> tuple[Part, ...]:
    """Return a `Part` for each role and text. Lone surrogates are replaced, since a trace could not be saved."""
    return tuple(Part(role, text if text.isascii() else SURROGATE.sub("\ufffd", text)) for role, text in texts)


def describe_tool(name: object, description: object, schema: object) -> tuple[str, str]:
    """Return the role and text of a tool's definition."""
    return "tool_definition", f"{name}: {description}\n{json.dumps(schema, ensure_ascii=False)}"


def read_events(body: bytes) -> Iterator[dict[str, Any]]:
    """Yield the JSON of each event in a stream. Raises ValueError for an event that is not JSON or is an error."""
    for _, data, _ in parse_sse([(0.0, body)]).events:
        if data.strip() != "[DONE]":
            yield read_document(data, "an event")


def read_document(text: str, what: str) -> dict[str, Any]:
    """Parse a JSON object from a model. Raises ValueError if it is not JSON, or reports an error."""
    data: dict[str, Any] = parse_json(text, what)
    if data.get("error") or data.get("type") == "error":
        raise reported_error(data.get("error") or data.get("message") or "with no message")
    return data


def parse_json(text: str, what: str) -> Any:
    """Parse JSON. Raises ValueError with a message that names `what`."""
    try:
        return json.loads(text)
    except ValueError:
        raise ValueError(f"{what} is not JSON: {shorten(text, 100) or 'it is empty'}") from None


def reported_error(error: object) -> ValueError:
    """Return the exception for an answer that holds an error."""
    return ValueError(f"it reports the error {shorten(json.dumps(error), 300)}")
