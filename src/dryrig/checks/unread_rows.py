"""Finding what looks like results in a pipeline's response, and is not among its cards."""

from __future__ import annotations

from collections import Counter
from typing import Any

import msgspec

from dryrig.checks.key_kinds import Kind, kind_of
from dryrig.checks.raw_calls import ARGUMENT_KEYS, tool_named_by
from dryrig.checks.raw_response import (
    METADATA,
    PROTOCOLS,
    embedded_json,
    has_named_source,
    part_name,
    parts_to_leave_out,
    sections,
    this_turn,
)
from dryrig.checks.typos import is_same_name, words_of
from dryrig.core.trace import Trace
from dryrig.files.documents import MAX_DEPTH


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# The templates that cards get from the list or event that holds them, when they name none.
UNNAMED_TEMPLATES = ("cards", "results", "items", "card")
_RESULTS = _words("card result item row record match matches hit entry entries recommendation")
# All that is under a key or an event that ends in one of these words, or its plural, tells about the answer.
_ABOUT_THE_ANSWER = METADATA | _words(
    "meta debug log trace span timing metric stat step source citation annotation reference retrieved warning "
    "pagination facet filter sort intent score logprob safety moderation guardrail config param parameter query "
    "queries reasoning thinking thought memories error ping heartbeat schema column header token tag keyword"
)
# After another word these add nothing to it, as in `debug_info` and `source_documents`.
_PLAIN_ENDINGS = _words("info data detail list analysis rating doc document chunk node passage url id used")
# One user or model is no result. A list of them may be, and so may what one holds.
_ONE_OF_A_KIND = _words("user author agent model node stage route router class session thread request page link action")
_MESSAGE_LISTS = _words("messages history context_append")
# Protocols keep their blocks in these lists, and other servers their results.
_BLOCK_LISTS = _words("choices candidates content parts output artifacts events delta patch")
_BLOCK_LABELS = _words("type kind index id")
_CARD_KEYS = _words("why templateProps")
_TITLE_KEYS = _CARD_KEYS | _words("name title")
_TEXT_KEYS = _words("text content delta token chunk answer message")
_BLOCK_KEYS = _TEXT_KEYS | _words("parts op")
_OWN_DATA = ("text", "events.STATE_", "events.RUN_FINISHED")
_READ_EVENTS = ("data-", "tool-", "TOOL_CALL_", "ACTIVITY_", "CUSTOM", "MESSAGES_SNAPSHOT", "RUN_STARTED")


def has_result_list(trace: Trace) -> bool:
    return any(type(trace.fields.get(key)) is list for key in UNNAMED_TEMPLATES)


class Rows:
    """With no sign of where the results are, any list may hold them. Else only what is much like a result counts."""

    def __init__(self, trace: Trace, template: str | None) -> None:
        self._trace, self._template, self._left_out = trace, template, parts_to_leave_out(trace)
        self._is_protocol = trace.response.dialect in PROTOCOLS
        cards = trace.cards
        self._cards = {_encoded(card.props) for card in cards}
        self._card_values = {(key, _encoded(value)) for card in cards for key, value in card.props.items()}
        self._card_keys = {key for key, _ in self._card_values}
        # Where some were found, the rest would be like them.
        self._shape = {key for card in cards if template in (None, card.template) for key in card.props}
        self.is_place_known = bool(self._shape) or has_result_list(trace) or has_named_source(trace, template)
        # Whether the search came across a text, or an empty list where results could have been.
        self.saw_answer = False
        self._found: dict[bytes, str] = {}

    def unread(self) -> dict[bytes, str]:
        """Each distinct one, with its path."""
        parts = sections(self._trace, lambda event: event.name == "tpl")
        repeats = Counter(part.name for part in parts)
        for part in parts:
            if self._is_protocol and part.name.startswith(_READ_EVENTS):
                self.saw_answer |= part.name != "RUN_STARTED"
                continue
            # Each of several events with a name of the pipeline's own may be a result.
            is_own = not self._is_protocol and part.name not in ("message", "context_append")
            is_row = is_own and repeats[part.name] > 1 and type(part.value) is dict and _is_flat_record(part.value)
            self._visit(part.value, part.name, part.where, is_row, 0)
        self._visit(self._trace.output, "text", "text", False, 0)
        return self._found

    def _visit(self, value: Any, key: str, where: str, is_row: bool, depth: int) -> None:
        if depth > MAX_DEPTH or (self._left_out and part_name(where) in self._left_out):
            return
        if type(value) is str:
            self.saw_answer |= key != "message" and kind_of(key) is Kind.TEXT and bool(value.strip())
            value = embedded_json(value)
        if type(value) not in (dict, list):
            return
        is_named = self._is_named_as_results(key)
        if not is_named and _is_about_the_answer(key):
            return
        if type(value) is list:
            self.saw_answer |= not value and key not in _BLOCK_LISTS and key not in _MESSAGE_LISTS
            self._visit_list(value, key, where, depth)
        elif _encoded(value) in self._cards:
            return
        elif not is_row and _is_map_of_records(value):
            # The path of such rows is `KEY.*`, where that of a list's is `KEY`.
            for item in value.values():
                self._visit(item, key, f"{where}.*.*", True, depth + 1)
        elif not is_named and not _ONE_OF_A_KIND.isdisjoint(words_of(key)):
            for inner, item in value.items():
                self._visit(item, inner, f"{where}.{inner}", False, depth + 1)
        else:
            self._visit_object(value, key, where, is_row or (is_named and _is_flat_record(value)), depth)

    def _is_named_as_results(self, key: str) -> bool:
        if self._template and is_same_name(self._template, key):
            return True
        return any(_is_among(word, _RESULTS) for word in words_of(key))

    def _visit_list(self, items: list[Any], key: str, where: str, depth: int) -> None:
        is_named = self._is_named_as_results(key)
        # A protocol's own lists of words are settings.
        is_ours = key not in _MESSAGE_LISTS and (not self._is_protocol or where.startswith(_OWN_DATA))
        for item in this_turn(items, self._trace):
            value = (embedded_json(item) if type(item) is str else None) or item
            if type(value) is dict:
                is_block = key in _MESSAGE_LISTS or (key in _BLOCK_LISTS and self._is_block(value))
                self._visit(value, key, f"{where}.*", not is_block, depth + 1)
            elif type(value) is list and any(type(inner) in (dict, list) for inner in value):
                self._visit(value, key, f"{where}.*", False, depth + 1)
            elif value and not self._shape and (is_named or (is_ours and not self.is_place_known)):
                self._found.setdefault(_encoded(value), where)

    def _is_block(self, item: dict[str, Any]) -> bool:
        label = item.get("type")
        if type(label) is str and (self._is_protocol or kind_of(label) is not Kind.OTHER):
            return True
        has_data = any(type(value) not in (dict, list) for key, value in item.items() if key not in _BLOCK_LABELS)
        return not has_data or not _BLOCK_KEYS.isdisjoint(item)

    def _visit_object(self, item: dict[str, Any], key: str, where: str, is_row: bool, depth: int) -> None:
        is_call = tool_named_by(item, key) is not None
        if is_call and self._is_protocol:
            return
        props = item.get("templateProps", item.get("props"))
        if type(props) is dict and (_encoded(props) in self._cards or self._is_of_another_template(item)):
            return
        if item and not is_call and not _is_message(item) and self._may_be_result(item, key, is_row):
            row = props if type(props) is dict else item
            if self._is_new_result(row):
                self._found.setdefault(_encoded(row), where.removesuffix(".*"))
                return
        for inner, value in item.items():
            if not (is_call and inner in ARGUMENT_KEYS):
                self._visit(value, inner, f"{where}.{inner}", False, depth + 1)

    def _may_be_result(self, item: dict[str, Any], key: str, is_row: bool) -> bool:
        is_titled = any(map(item.get, _TITLE_KEYS))
        if not self.is_place_known or self._is_named_as_results(key) or any(map(item.get, _CARD_KEYS)):
            return is_row or is_titled
        if is_row:
            return is_titled or bool(self._shape)
        return len(item.keys() & self._shape) == min(len(item), len(self._shape)) > 1

    def _is_of_another_template(self, item: dict[str, Any]) -> bool:
        named = item.get("name", item.get("template"))
        return bool(self._template) and type(named) is str and not is_same_name(self._template, named)

    def _is_new_result(self, row: dict[str, Any]) -> bool:
        shared = row.keys() & self._card_keys
        is_a_card_again = bool(shared) and all((key, _encoded(row[key])) in self._card_values for key in shared)
        is_alike = not self._shape or 2 * len(row.keys() & self._shape) >= min(len(row), len(self._shape))
        return is_alike and not is_a_card_again


def _is_about_the_answer(key: str) -> bool:
    """By the word that says what it is: `retrieved_contacts` are contacts."""
    words = list(words_of(key))
    while len(words) > 1 and _is_among(words[-1], _PLAIN_ENDINGS):
        words.pop()
    return bool(words) and _is_among(words[-1], _ABOUT_THE_ANSWER)


def _is_among(word: str, nouns: frozenset[str]) -> bool:
    return word in nouns or word.removesuffix("s") in nouns


def _is_map_of_records(table: dict[str, Any]) -> bool:
    """Such as people by their ids. An envelope holds objects too, but each of another shape."""
    rows = list(table.values())
    if not rows or not all(type(row) is dict and _is_flat_record(row) for row in rows):
        return False
    return all(row.keys() == rows[0].keys() for row in rows) if len(rows) > 1 else any(map(str.isdigit, min(table)))


def _is_message(item: dict[str, Any]) -> bool:
    """A row about a person may have a `role` too."""
    if "role" in item and not item.keys().isdisjoint(("content", "parts")):
        return True
    return "additional_kwargs" in item or (item.get("type") in ("text", "ai", "tool") and "content" in item)


def _is_flat_record(item: dict[str, Any]) -> bool:
    """Several plain values, none of them the text. An envelope has other objects inside."""
    plain = [key for key, value in item.items() if type(value) not in (dict, list) and key != "type"]
    return len(plain) > 1 and len(plain) >= len(item) - 1 and item.keys().isdisjoint(_TEXT_KEYS)


def _encoded(value: Any) -> bytes:
    return msgspec.json.encode(value, order="sorted")
