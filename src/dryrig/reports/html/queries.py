"""The queries of a saved trial, which the report can search even when it omits the trace."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import msgspec

from dryrig.core.text import shorten

_MAX_QUERIES = 20
_MAX_QUERY_LENGTH = 2000
# In a request body that was built from a template, these keys hold no text from the user.
_METADATA_KEYS = ("role", "type", "model", "thread_id", "user_id")


class _EventPreview(msgspec.Struct):
    type: str = ""
    text: str | None = None
    body: Any = None


class _TracePreview(msgspec.Struct):
    events: tuple[_EventPreview, ...] = ()


class _ResultPreview(msgspec.Struct):
    case: str
    outcome: str
    prompt: str = ""


class TrialPreview(msgspec.Struct):
    """The few fields of a saved trial that the report reads. The trace is decoded only on demand."""

    result: _ResultPreview
    trace: msgspec.Raw = msgspec.Raw(b"null")

    def queries(self) -> list[str]:
        """Return an agent's prompts, or the texts sent to a pipeline. A missing or damaged trace has none."""
        try:
            events = msgspec.json.decode(self.trace, type=_TracePreview).events
        except msgspec.MsgspecError:
            return []
        texts: list[str] = []
        for event in events:
            if event.type == "exchange":
                texts += _user_texts(event.body)
            elif event.type == "prompt" and event.text:
                texts.append(event.text)
        return [shorten(text, _MAX_QUERY_LENGTH) for text in texts[-_MAX_QUERIES:]]


def _user_texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list):
        for item in value:
            yield from _user_texts(item)
    elif isinstance(value, dict) and isinstance(value.get("query"), str):
        yield value["query"]
    elif isinstance(value, dict):
        yield from _user_texts([item for key, item in value.items() if key not in _METADATA_KEYS])
