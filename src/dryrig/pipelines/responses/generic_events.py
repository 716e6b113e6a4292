"""Readers for what may appear in a response of any dialect: Crayon's events, custom events and plain objects."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from dryrig.checks.pipelines.fields import CARDS_PATH, CLASS_PATH
from dryrig.core.value_paths import MISSING, find
from dryrig.pipelines.responses.answer import Answer, as_card, crayon_card
from dryrig.pipelines.responses.failures import ERROR_EVENTS, failure_in_body, failure_in_event, is_exception
from dryrig.pipelines.responses.framing import DONE, TEXT_EVENTS, UNNAMED
from dryrig.pipelines.responses.json_values import JsonObject, Malformed, expect, optional, required

CRAYON_EVENTS = frozenset({"text", "tpl", "tpl_props_chunk", "context_append", "message_update"})
_PINGS = frozenset({"ping", "heartbeat", "keepalive", "keep-alive", "keep_alive"})
_TEXT_KEYS = ("text", "content", "delta", "token", "answer", "response", "reply", "output", "message")
_CARD_LISTS = ("cards", "results", "items")


class GenericEventReader:
    """Reads the events of one stream that no dialect takes."""

    def __init__(self, answer: Answer) -> None:
        self._answer = answer
        # The props of the last card until text follows it, and the streamed pieces of its `content`.
        self._open_props: JsonObject | None = None
        self._content: list[str] = []
        self._expects_more = False

    def read(self, name: str, data: Any) -> None:
        answer = self._answer
        if name == "text":
            self._close_card()
            answer.add_text(data if type(data) is str else _text_in(expect(data, dict, "text"), must_have=True))
        elif name == "tpl":
            self._close_card()
            card = crayon_card(expect(data, dict, "a template"))
            self._open_props = card.props
            answer.add_card(card)
            answer.fields[name] = data
        elif name == "tpl_props_chunk":
            if self._open_props is None:
                raise Malformed("the chunk does not follow a template")
            if not self._content:
                self._content.append(optional(self._open_props, "content", str))
            self._content.append(expect(data, str, "the event's data"))
        elif name == "context_append":
            for item in data if type(data) is list else [data]:
                if type(item) is dict:
                    answer.set_fields(item)
                    answer.set_field(name, item)
        elif name == "message_update":
            if not expect(data, dict, "the event's data").get("id"):
                raise Malformed("`id` is missing")
            answer.set_field(name, data)
        elif name in ERROR_EVENTS or is_exception(name):
            answer.report_failure(data)
        elif name != DONE and not is_ping(name, data):
            self._read_custom(name, data)

    def close(self) -> None:
        self._close_card()
        if self._expects_more:
            self._answer.mark_damaged("the stream was cut: its last line says `done: false`")

    def _close_card(self) -> None:
        if self._content and self._open_props is not None:
            self._open_props["content"] = "".join(self._content)
            self._content = []
        self._open_props = None

    def _read_custom(self, name: str, data: Any) -> None:
        answer = self._answer
        if name != UNNAMED:
            answer.set_field(name, data)
        if type(data) is not dict:
            if name in TEXT_EVENTS and type(data) is str:
                answer.add_text(data)
            elif name == UNNAMED:
                _read_object({"items": expect(data, list, "the event's data")}, answer)
        elif "templateProps" in data or name == "card":
            answer.add_card(as_card(data, name))
        elif name == UNNAMED:
            # Ollama's lines say whether more will follow.
            if "model" in data and "done" in data:
                self._expects_more = data["done"] is False
            _read_object(data, answer)
            answer.fields.pop("text", None)
        else:
            if name in TEXT_EVENTS:
                answer.add_text(_text_in(data))
            if data.get("type") == name:
                answer.set_fields({key: value for key, value in data.items() if key != "type" and key != "text"})
            if failure := failure_in_event(name, data):
                answer.report_failure(failure)


def is_ping(name: str, data: Any) -> bool:
    """Return whether an event only keeps the connection open."""
    return name in _PINGS or (name == UNNAMED and type(data) is str and (not data or data in _PINGS))


def _read_object(data: JsonObject, answer: Answer) -> None:
    """Read an object in no known format: a plain JSON body, a line of NDJSON or an unnamed event."""
    answer.set_fields(data)
    answer.add_text(_text_in(data))
    # Only the first list of results counts, as a second is likely to hold the same rows in another form.
    card_list = next((key for key in _CARD_LISTS if type(data.get(key)) is list), None)
    for key, items in data.items():
        if type(items) is not list or (card_list and key != card_list):
            continue
        for item in items:
            # The body of ADK's /run is a list of events, which are not results.
            if type(item) is not dict or ("invocationId" in item and "author" in item):
                continue
            if item.get("type") == "text" and "text" in item:
                answer.add_text(required(item, "text", str))
            elif card_list or "templateProps" in item:
                answer.add_card(as_card(item, key))


def read_plain_body(body: JsonObject, answer: Answer, remaps: Mapping[str, str]) -> None:
    """Read a whole JSON body in no known format. `remaps` tell an answer about a failure from a real failure."""
    _read_object(body, answer)
    # `message` does not count as text, because a failure has one too.
    has_content = bool(answer.results or _text_in({**body, "message": None})) or type(body.get("message")) is dict
    has_class = _leads_to_a_value(body, CLASS_PATH)
    for key, path in remaps.items():
        if key in ("classification", CLASS_PATH):
            has_class = _leads_to_a_value(body, path)
        elif key == "text" or key.startswith(CARDS_PATH):
            has_content = has_content or _leads_to_a_value(body, path)
    if failure := failure_in_body(body, has_class=has_class, has_content=has_content):
        answer.report_failure(failure)


def _leads_to_a_value(body: JsonObject, path: str) -> bool:
    return any(value is not MISSING and value not in (None, "", [], {}) for _, value in find(body, path))


def add_body_text(body: JsonObject, answer: Answer) -> None:
    """Add the top-level text of a body that also has `events`, unless it only repeats them."""
    text = _text_in(body)
    if text and text not in answer.text:
        answer.add_text(text, passage="body")


def _text_in(data: JsonObject, *, must_have: bool = False) -> str:
    found: dict[str, None] = {}
    for key in _TEXT_KEYS:
        value = data.get(key)
        if type(value) is dict:
            value = value.get("content", value.get("text"))
        if type(value) is str:
            found[value] = None
    if must_have and not found:
        raise Malformed("the event holds no text")
    return "\n".join(filter(None, found))
