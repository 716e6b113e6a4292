"""Finds the values in a pipeline's response that look like results, but are not among its cards."""

from __future__ import annotations

from collections import Counter
from typing import Any

import msgspec

from dryrig.checks.evidence.response.calls import ARGUMENT_KEYS, tool_name_of
from dryrig.checks.evidence.response.key_kinds import kind_of
from dryrig.checks.evidence.response.tree import METADATA, PROTOCOLS, RawResponse, ResponseNode
from dryrig.core.trace import Trace
from dryrig.core.typos import is_same_name, word_set, words_of

# A card that names no template gets one of these, from the list or event that holds it.
UNNAMED_TEMPLATES = ("cards", "results", "items", "card")

_RESULT_WORDS = word_set("card result item row record match matches hit entry entries recommendation")
# Everything under a name that ends in one of these words, or in its plural, describes the answer.
_METADATA_WORDS = METADATA | word_set(
    "meta debug log trace span timing metric stat step source citation annotation reference retrieved warning "
    "pagination facet filter sort intent score logprob safety moderation guardrail config param parameter query "
    "queries reasoning thinking thought memories error ping heartbeat schema column header token tag keyword"
)
# These add nothing to the word before them, as in `debug_info` and `source_documents`.
_GENERIC_SUFFIXES = word_set("info data detail list analysis rating doc document chunk node passage url id used")
# A single user or model is not a result. A list of them may be, and so may the values inside one.
_SINGLETON_WORDS = word_set(
    "user author agent model node stage route router class session thread request page link action"
)
_MESSAGE_LISTS = word_set("messages history context_append")
# Protocols keep content blocks in these lists, and other servers keep results in them.
_BLOCK_LISTS = word_set("choices candidates content parts output artifacts events delta patch")
_BLOCK_LABELS = word_set("type kind index id")
_CARD_KEYS = word_set("why templateProps")
_TITLE_KEYS = _CARD_KEYS | word_set("name title")
_TEXT_KEYS = word_set("text content delta token chunk answer message")
_BLOCK_KEYS = _TEXT_KEYS | word_set("parts op")
# The paths at which a protocol carries the application's own data.
_APPLICATION_PATHS = ("text", "events.STATE_", "events.RUN_FINISHED")
# The protocol events that a dialect has already read as cards.
_READ_EVENTS = ("data-", "tool-", "TOOL_CALL_", "ACTIVITY_", "CUSTOM", "MESSAGES_SNAPSHOT", "RUN_STARTED")


def has_result_list(trace: Trace) -> bool:
    return any(type(trace.fields.get(key)) is list for key in UNNAMED_TEMPLATES)


class RowSearch:
    """A search for unread results of one template, or of any."""

    def __init__(self, response: RawResponse, template: str | None) -> None:
        self._response, self._template = response, template
        self._is_protocol = response.dialect in PROTOCOLS
        cards = response.trace.cards
        self._cards = {_encoded(card.props) for card in cards}
        self._card_values = {(key, _encoded(value)) for card in cards for key, value in card.props.items()}
        self._card_keys = {key for key, _ in self._card_values}
        # If some cards were found, the other results would have similar keys.
        self._expected_keys = {key for card in cards if template in (None, card.template) for key in card.props}
        self._paths: dict[bytes, str] = {}
        # If it is known where the results are, only values much like a result count. If not, any list may hold them.
        self.knows_location = (
            bool(self._expected_keys) or has_result_list(response.trace) or response.has_configured_source(template)
        )
        # Whether the search met text, or an empty list where results could have been.
        self.saw_answer = False

    def unread_paths(self) -> list[str]:
        """Run the search, and return the path of each distinct unread result."""
        roots = self._response.roots(skip=lambda event: event.name == "tpl")
        repeats = Counter(root.key for root in roots)
        for root in roots:
            if self._is_protocol and root.key.startswith(_READ_EVENTS):
                self.saw_answer |= root.key != "RUN_STARTED"
            elif not self._response.is_excluded(root.path):
                # A custom event that is repeated may hold one result each time.
                is_custom = not self._is_protocol and root.key not in ("message", "context_append")
                self._visit(root, is_row=is_custom and repeats[root.key] > 1 and _is_flat_record(root.value))
        if not self._response.is_excluded("text"):
            self._visit(ResponseNode("text", self._response.trace.output, "text"))
        return list(self._paths.values())

    def _visit(self, node: ResponseNode, *, is_row: bool = False) -> None:
        if type(node.value) is str:
            self.saw_answer |= node.key != "message" and kind_of(node.key) == "text" and bool(node.value.strip())
            node = node.parsed()
        key, value = node.key, node.value
        if type(value) not in (dict, list):
            return
        is_named = self._is_named_as_results(key)
        if not is_named and _is_metadata_name(key):
            return
        if type(value) is list:
            self.saw_answer |= not value and key not in _BLOCK_LISTS and key not in _MESSAGE_LISTS
            self._visit_list(node)
        elif _encoded(value) in self._cards:
            return
        elif not is_row and _is_map_of_records(value):
            # The path of these rows is reported as `KEY.*`, and that of the rows in a list as `KEY`.
            for item in value.values():
                self._visit(ResponseNode(key, item, f"{node.path}.*.*", node.depth + 1), is_row=True)
        elif not is_named and not _SINGLETON_WORDS.isdisjoint(words_of(key)):
            for child in self._response.children(node):
                self._visit(child)
        else:
            self._visit_object(node, is_row=is_row or (is_named and _is_flat_record(value)))

    def _visit_list(self, node: ResponseNode) -> None:
        key = node.key
        # A protocol's own lists of words are settings.
        is_data = key not in _MESSAGE_LISTS and (not self._is_protocol or node.path.startswith(_APPLICATION_PATHS))
        counts_plain_values = self._is_named_as_results(key) or (is_data and not self.knows_location)
        for child in self._response.children(node):
            item = child.parsed() if child.parsed().value else child
            if type(item.value) is dict:
                is_block = key in _MESSAGE_LISTS or (key in _BLOCK_LISTS and self._is_block(item.value))
                self._visit(item, is_row=not is_block)
            elif type(item.value) is list and any(type(inner) in (dict, list) for inner in item.value):
                self._visit(item)
            elif item.value and counts_plain_values and not self._expected_keys:
                self._paths.setdefault(_encoded(item.value), node.path)

    def _visit_object(self, node: ResponseNode, *, is_row: bool) -> None:
        item = node.value
        is_call = tool_name_of(item, node.key) is not None
        if is_call and self._is_protocol:
            return
        props = item.get("templateProps", item.get("props"))
        name = item.get("name", item.get("template"))
        is_other_template = self._template and type(name) is str and not is_same_name(self._template, name)
        if type(props) is dict and (is_other_template or _encoded(props) in self._cards):
            return
        if item and not is_call and not _is_message(item) and self._may_be_result(item, node.key, is_row=is_row):
            row = props if type(props) is dict else item
            if self._is_new_result(row):
                self._paths.setdefault(_encoded(row), node.path.removesuffix(".*"))
                return
        for child in self._response.children(node):
            if not (is_call and child.key in ARGUMENT_KEYS):
                self._visit(child)

    def _is_named_as_results(self, key: str) -> bool:
        if self._template and is_same_name(self._template, key):
            return True
        return any(_is_among(word, _RESULT_WORDS) for word in words_of(key))

    def _is_block(self, item: dict[str, Any]) -> bool:
        """Return whether an object is a content block of a message."""
        label = item.get("type")
        if type(label) is str and (self._is_protocol or kind_of(label) != "other"):
            return True
        has_data = any(type(value) not in (dict, list) for key, value in item.items() if key not in _BLOCK_LABELS)
        return not has_data or not _BLOCK_KEYS.isdisjoint(item)

    def _may_be_result(self, item: dict[str, Any], key: str, *, is_row: bool) -> bool:
        has_title = any(map(item.get, _TITLE_KEYS))
        if not self.knows_location or self._is_named_as_results(key) or any(map(item.get, _CARD_KEYS)):
            return is_row or has_title
        if is_row:
            return has_title or bool(self._expected_keys)
        shared = len(item.keys() & self._expected_keys)
        return shared > 1 and shared == min(len(item), len(self._expected_keys))

    def _is_new_result(self, row: dict[str, Any]) -> bool:
        """Return whether a row has at least half of the expected keys, and repeats no card."""
        card_keys = row.keys() & self._card_keys
        repeats_a_card = bool(card_keys) and all((key, _encoded(row[key])) in self._card_values for key in card_keys)
        is_similar = 2 * len(row.keys() & self._expected_keys) >= min(len(row), len(self._expected_keys))
        return is_similar and not repeats_a_card


def _is_metadata_name(key: str) -> bool:
    """Return whether the main noun of a name is a metadata word. In `retrieved_contacts`, that noun is `contacts`."""
    words = list(words_of(key))
    while len(words) > 1 and _is_among(words[-1], _GENERIC_SUFFIXES):
        words.pop()
    return bool(words) and _is_among(words[-1], _METADATA_WORDS)


def _is_among(word: str, nouns: frozenset[str]) -> bool:
    return word in nouns or word.removesuffix("s") in nouns


def _is_map_of_records(table: dict[str, Any]) -> bool:
    """Return whether an object maps ids to records of one shape. An envelope holds objects of different shapes."""
    rows = list(table.values())
    if not rows or not all(map(_is_flat_record, rows)):
        return False
    if len(rows) == 1:
        return any(character.isdigit() for key in table for character in key)
    return all(row.keys() == rows[0].keys() for row in rows)


def _is_message(item: dict[str, Any]) -> bool:
    # A role alone is not enough, since a row about a person may have one.
    if "role" in item and not item.keys().isdisjoint(("content", "parts")):
        return True
    return "additional_kwargs" in item or (item.get("type") in ("text", "ai", "tool") and "content" in item)


def _is_flat_record(item: Any) -> bool:
    """Return whether `item` is an object of several plain values, none of which is the answer's text."""
    if type(item) is not dict:
        return False
    plain = [key for key, value in item.items() if type(value) not in (dict, list) and key != "type"]
    return len(plain) > 1 and len(plain) >= len(item) - 1 and item.keys().isdisjoint(_TEXT_KEYS)


def _encoded(value: Any) -> bytes:
    return msgspec.json.encode(value, order="sorted")
