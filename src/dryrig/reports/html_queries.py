"""What a trial asked, so that the report can search it even where it has no room for the trace."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import msgspec

from dryrig.core.text import shorten

_LONGEST, _MOST = 2000, 20
# In a body that was made from a template, these hold no words of the user's.
_NOT_QUERIES = ("role", "type", "model", "thread_id", "user_id")


class _Event(msgspec.Struct, gc=False):
    type: str = ""
    text: str | None = None
    body: Any = None


class _Trace(msgspec.Struct, gc=False):
    events: tuple[_Event, ...] = ()


class _Result(msgspec.Struct, gc=False):
    case: str
    outcome: str
    prompt: str = ""


class _Head(msgspec.Struct, gc=False):
    result: _Result


class Glance(msgspec.Struct, gc=False):
    """The little of a saved trial that the report reads."""

    result: _Result
    trace: _Trace | None = None

    @property
    def queries(self) -> list[str]:
        """An agent's prompts, or the query that a pipeline was sent."""
        found: list[str] = []
        for event in self.trace.events if self.trace else ():
            if event.type == "exchange":
                found += _texts(event.body)
            elif event.type == "prompt" and event.text:
                found.append(event.text)
        return [shorten(text, _LONGEST) for text in found[-_MOST:]]


_GLANCES = msgspec.json.Decoder(Glance)


def glance_at(line: bytes) -> Glance:
    """A damaged trace has no queries."""
    try:
        return _GLANCES.decode(line)
    except (msgspec.MsgspecError, RecursionError):
        return Glance(msgspec.json.decode(line, type=_Head).result)


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list):
        for item in value:
            yield from _texts(item)
    elif isinstance(value, dict) and isinstance(value.get("query"), str):
        yield value["query"]
    elif isinstance(value, dict):
        yield from _texts([item for key, item in value.items() if key not in _NOT_QUERIES])
