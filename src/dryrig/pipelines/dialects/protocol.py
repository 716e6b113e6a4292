"""What the streams that have an end marker share."""

from __future__ import annotations

import re
from typing import ClassVar

from dryrig.core.text import quote
from dryrig.pipelines.dialects.draft import Draft
from dryrig.pipelines.dialects.failures import is_failed_stop
from dryrig.pipelines.dialects.values import Object

_ORDINARY_STOPS = frozenset(
    {"", "stop", "tool_calls", "tool-calls", "function_call", "end_turn", "tool_use", "stop_sequence"}
)


class StreamProtocol:
    """Reads its own events. Those that it declines are read as Crayon or custom events."""

    dialect: ClassVar[str]
    end_marker: ClassVar[str]
    # The names that no other kind of stream is likely to use.
    own_names: ClassVar[re.Pattern[str]]

    def __init__(self, draft: Draft) -> None:
        self.draft = draft
        self.ended = False

    @classmethod
    def recognises(cls, name: str, data: Object) -> bool:
        """Whether this event is enough to tell the dialect."""
        return data.get("type") == name and cls.own_names.fullmatch(name) is not None

    def read(self, name: str, data: Object) -> bool:
        """Read one event, or return False if it is not of this dialect."""
        raise NotImplementedError

    def read_done(self) -> None:
        """Read `[DONE]`, which ends only some dialects."""

    def close(self) -> None:
        if not self.ended:
            self.draft.refuse(f"the stream was cut: it ends without {self.end_marker}")

    def stopped(self, reason: str) -> None:
        """Take the model's reason for stopping."""
        if reason:
            self.draft.fields["finish_reason"] = reason
        if is_failed_stop(reason):
            self.draft.report(f"the model stopped with the reason {reason}")
        elif reason not in _ORDINARY_STOPS:
            self.draft.note(f"the model stopped with the reason {quote(reason)}, so its answer may be incomplete")
