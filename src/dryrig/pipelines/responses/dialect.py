"""`Dialect`, the base class of the streaming protocols in `dryrig.pipelines.dialects`."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import ClassVar

from dryrig.core.events import StreamEvent
from dryrig.core.text import quote
from dryrig.pipelines.responses.answer import Answer
from dryrig.pipelines.responses.failures import is_failed_stop
from dryrig.pipelines.responses.json_values import JsonObject

_ORDINARY_STOPS = {"", "stop", "tool_calls", "tool-calls", "function_call", "end_turn", "tool_use", "stop_sequence"}


class Dialect(ABC):
    """Reads one response into `answer`, in a protocol that has an end marker. Any method may raise `Malformed`."""

    # The value of `dialect` under `[pipeline]` and in traces, and other values that select it.
    name: ClassVar[str]
    aliases: ClassVar[tuple[str, ...]] = ()
    # How messages describe the event that completes a stream. `read` sets `ended` when it arrives.
    end_marker: ClassVar[str]
    # The event names that no other kind of stream is likely to use.
    own_events: ClassVar[re.Pattern[str]]
    # Whether the text is a model's raw output, which also becomes the field `json` if it is JSON.
    is_model_api: ClassVar[bool] = False

    def __init__(self, answer: Answer) -> None:
        self.answer = answer
        self.ended = False

    @classmethod
    def recognises(cls, name: str, data: JsonObject) -> bool:
        """Return whether this one event identifies the dialect."""
        return data.get("type") == name and cls.own_events.fullmatch(name) is not None

    @classmethod
    def claims_stream(cls, events: Sequence[StreamEvent], headers: Mapping[str, str]) -> bool:
        """Return whether a stream is in this dialect, although no dialect recognises any of its events."""
        return False

    @classmethod
    def recognises_body(cls, body: JsonObject) -> bool:
        """Return whether a JSON body is a whole, unstreamed reply in this dialect."""
        return False

    @abstractmethod
    def read(self, name: str, data: JsonObject) -> bool:
        """Read one event. Return False if it is not of this dialect, so that it is read as a generic event."""

    def read_body(self, body: JsonObject) -> None:
        """Read a reply that `recognises_body` accepted."""
        raise NotImplementedError

    def read_done(self) -> None:  # noqa: B027 (optional)
        """Read `[DONE]`, which ends only some dialects."""

    def close(self) -> None:
        """Check that the stream is complete, after its last event."""
        if not self.ended:
            self.answer.mark_damaged(f"the stream was cut: it ends without {self.end_marker}")

    def set_stop_reason(self, reason: str) -> None:
        """Record why the model stopped, as an error or a note if the reason is unusual."""
        if reason:
            self.answer.fields["finish_reason"] = reason
        if is_failed_stop(reason):
            self.answer.report_failure(f"the model stopped with the reason {reason}")
        elif reason not in _ORDINARY_STOPS:
            self.answer.note(f"the model stopped with the reason {quote(reason)}, so its answer may be incomplete")
