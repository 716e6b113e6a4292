"""Crayon's events, and the custom events and plain objects that may stand in a stream of any dialect."""

from __future__ import annotations

from typing import Any

from dryrig.checks.fields import CARDS_PATH, CLASS_PATH
from dryrig.core.value_paths import MISSING, find
from dryrig.pipelines.dialects.draft import Draft, as_card, crayon_card
from dryrig.pipelines.dialects.failures import ERROR_EVENTS, failure_in_body, failure_in_event, is_exception
from dryrig.pipelines.dialects.frames import DONE, TEXT_EVENTS, UNNAMED
from dryrig.pipelines.dialects.values import Malformed, Object, expect, optional, required

CRAYON_EVENTS = frozenset({"text", "tpl", "tpl_props_chunk", "context_append", "message_update"})
_PINGS = frozenset({"ping", "heartbeat", "keepalive", "keep-alive", "keep_alive"})
_TEXT_KEYS = ("text", "content", "delta", "token", "answer", "response", "reply", "output", "message")
_CARD_LISTS = ("cards", "results", "items")


class Crayon:
    def __init__(self, draft: Draft) -> None:
        self._draft = draft
        # The props of the last card, for as long as no text has followed it, and the pieces of its `content`.
        self._open_props: Object | None = None
        self._content: list[str] = []
        self._more_promised = False

    def read(self, name: str, data: Any) -> None:
        draft = self._draft
        if name == "text":
            self._close_card()
            draft.add_text(data if type(data) is str else _text_in(expect(data, dict, "text"), must_have=True))
        elif name == "tpl":
            self._close_card()
            card = crayon_card(expect(data, dict, "a template"))
            self._open_props = dict(card.props)
            draft.add_card(card.template, self._open_props)
            draft.fields[name] = data
        elif name == "tpl_props_chunk":
            if self._open_props is None:
                raise Malformed("it does not follow a template")
            if not self._content:
                self._content.append(optional(self._open_props, "content", str))
            self._content.append(expect(data, str, "its data"))
        elif name == "context_append":
            for item in data if type(data) is list else [data]:
                if type(item) is dict:
                    draft.set_fields(item)
                    draft.set_field(name, item)
        elif name == "message_update":
            if not expect(data, dict, "its data").get("id"):
                raise Malformed("`id` is missing")
            draft.set_field(name, data)
        elif name in ERROR_EVENTS or is_exception(name):
            draft.report(data)
        elif name != DONE and not is_ping(name, data):
            self._read_custom(name, data)

    def close(self) -> None:
        self._close_card()
        if self._more_promised:
            self._draft.refuse("the stream was cut: its last line says `done: false`")

    def _close_card(self) -> None:
        if self._content and self._open_props is not None:
            self._open_props["content"] = "".join(self._content)
            self._content = []
        self._open_props = None

    def _read_custom(self, name: str, data: Any) -> None:
        draft = self._draft
        if name != UNNAMED:
            draft.set_field(name, data)
        if type(data) is not dict:
            if name in TEXT_EVENTS and type(data) is str:
                draft.add_text(data)
            elif name == UNNAMED:
                read_object({"items": expect(data, list, "its data")}, draft)
        elif "templateProps" in data or name == "card":
            card = as_card(data, name)
            draft.add_card(card.template, card.props)
        elif name == UNNAMED:
            # Ollama's lines say whether more will follow.
            if "model" in data and "done" in data:
                self._more_promised = data["done"] is False
            read_object(data, draft)
            draft.fields.pop("text", None)
        else:
            if name in TEXT_EVENTS:
                draft.add_text(_text_in(data))
            if data.get("type") == name:
                draft.set_fields({key: value for key, value in data.items() if key != "type" and key != "text"})
            if failure := failure_in_event(name, data):
                draft.report(failure)


def is_ping(name: str, data: Any) -> bool:
    return name in _PINGS or (name == UNNAMED and type(data) is str and (not data or data in _PINGS))


def read_object(data: Object, draft: Draft) -> None:
    """An object in no known format: a plain JSON body, a line of NDJSON or an unnamed event."""
    draft.set_fields(data)
    draft.add_text(_text_in(data))
    # Only the first list of results counts, as a second is likely to hold the same rows in another form.
    card_list = next((key for key in _CARD_LISTS if type(data.get(key)) is list), None)
    for key, items in data.items():
        if type(items) is not list or (card_list and key != card_list):
            continue
        for item in items:
            # The body of ADK's /run is a list of events, which are no results.
            if type(item) is not dict or ("invocationId" in item and "author" in item):
                continue
            if item.get("type") == "text" and "text" in item:
                draft.add_text(required(item, "text", str))
            elif card_list or "templateProps" in item:
                card = as_card(item, key)
                draft.add_card(card.template, card.props)


def read_body(body: Object, draft: Draft) -> None:
    """A whole JSON body in no known format."""
    read_object(body, draft)
    # A failure has a `message` too.
    has_content = draft.has_results or bool(_text_in({**body, "message": None})) or type(body.get("message")) is dict
    has_class = _leads_to_a_value(body, CLASS_PATH)
    for key, path in draft.remaps.items():
        if key in ("classification", CLASS_PATH):
            has_class = _leads_to_a_value(body, path)
        elif key == "text" or key.startswith(CARDS_PATH):
            has_content = has_content or _leads_to_a_value(body, path)
    if failure := failure_in_body(body, has_class=has_class, has_content=has_content):
        draft.report(failure)


def _leads_to_a_value(body: Object, path: str) -> bool:
    return any(value is not MISSING and value not in (None, "", [], {}) for _, value in find(body, path))


def text_beside_events(body: Object, draft: Draft) -> None:
    """Text at the top of a body that also has `events`. It often repeats them, and then it is not added."""
    text = _text_in(body)
    if text and text not in draft.text:
        draft.add_text(text, passage="body")


def _text_in(data: Object, *, must_have: bool = False) -> str:
    found: dict[str, None] = {}
    for key in _TEXT_KEYS:
        value = data.get(key)
        if type(value) is dict:
            value = value.get("content", value.get("text"))
        if type(value) is str:
            found[value] = None
    if must_have and not found:
        raise Malformed("it holds no text")
    return "\n".join(filter(None, found))
