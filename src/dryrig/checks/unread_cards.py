"""Searching a pipeline's response for results that were not counted, because they were not read as cards."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import Any

import msgspec

from dryrig.checks.absence import Absence
from dryrig.checks.raw_calls import ARGUMENT_KEYS, RawCall, calls_in, tool_named_by
from dryrig.checks.raw_response import (
    METADATA,
    PROTOCOLS,
    embedded_json,
    has_named_source,
    keys_to_leave_out,
    named_as_metadata,
    sections,
    this_turn,
)
from dryrig.checks.typos import is_same_name, near_miss, words_of
from dryrig.core.documents import MAX_DEPTH
from dryrig.core.events import StreamEvent
from dryrig.core.text import count, quote, shorten
from dryrig.core.trace import Trace


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# The templates that cards get from the list or event that holds them, when they name none.
_UNNAMED_TEMPLATES = ("cards", "results", "items", "card")
_RESULTS = _words("card result item row record match matches hit entry entries recommendation")
# All that is under a key or an event with one of these words, or its plural, tells about the answer.
_ABOUT_THE_ANSWER = METADATA | _words(
    "meta debug log trace span timing metric stat step source citation annotation reference retrieved warning "
    "pagination facet filter sort intent score logprob safety moderation config param parameter query "
    "reasoning thinking thought memories error ping heartbeat schema column header token"
)
# One user or model is no result. A list of them may be, and so may what one holds.
_ONE_OF_A_KIND = _words("user author agent model node stage route router class session thread request page link action")
# The lists that protocols keep their messages and blocks in.
_CONTAINERS = _words("choices candidates messages history content parts output artifacts events delta patch")
_TITLE_KEYS = _words("name title why templateProps")
_TEXT_KEYS = _words("text content delta token chunk answer message")
_READ_EVENTS = ("data-", "tool-", "TOOL_CALL_", "ACTIVITY_", "CUSTOM", "MESSAGES_SNAPSHOT", "RUN_STARTED")


class CardAbsence(Absence, frozen=True):
    """No more than `most` cards came, of the template `name` or of any."""

    most: int = 0
    # Off where the check is about what the cards hold, and not about whether a tool was called.
    counts_calls: bool = True


class EventAbsence(Absence, frozen=True):
    """No event called `name` came."""


def gaps(absence: CardAbsence, trace: Trace) -> Iterator[str]:
    name, templates = absence.name, Counter(card.template for card in trace.cards)
    found = templates[name] if name else templates.total()
    calls = calls_in(trace)
    if name and has_named_source(trace, name):
        return
    if name and not found:
        yield from _name_gaps(name, templates, calls, trace)
    yield from _call_gaps(absence, templates, calls, trace)
    rows = _Rows(trace, name).unread()
    if found + len(rows) > absence.most:
        where, key = Counter(rows.values()).most_common(1)[0][0]
        remap = f'"events.tpl.{name or "NAME"}" = "{shorten(where, 120)}"'
        yield (
            f"the response has {count(len(rows), 'item')} not read as cards, as at {shorten(where, 120)}; if they are "
            f"results, write {remap} under [pipeline.fields], and if not, add {quote(key, 60)} to `metadata`"
        )


def event_gaps(absence: EventAbsence, trace: Trace) -> Iterator[str]:
    name, events = absence.name or "", dict.fromkeys(event.name for event in trace.of_type(StreamEvent))
    results = [*(card.template for card in trace.cards), *(call.name for call in calls_in(trace))]
    if other := near_miss(name, events):
        yield f"no event is called {quote(name)}, but one is called {quote(other)}; is that meant?"
    elif other := next((one for one in results if is_same_name(name, one)), None):
        yield f"{quote(other)} is a template or a tool, and no event; count it as events.tpl.{shorten(other)}"
    elif trace.fields.get(name):
        yield f"{quote(name)} is a field of the response, and no event; leave out `events.`"


def _name_gaps(name: str, templates: Counter[str], calls: list[RawCall], trace: Trace) -> Iterator[str]:
    if name in METADATA or name in named_as_metadata(trace):
        yield f"{quote(name)} is metadata, and never a card; assert on the field {shorten(name)}"
    elif other := near_miss(name, [*templates, *(call.name for call in calls)]):
        yield (
            f"no card has the template {quote(name)}, but the response has {quote(other)}; is that meant? "
            "If both exist, assert the count of that one, and events.tpl.count"
        )
    elif unnamed := next((one for one in _UNNAMED_TEMPLATES if templates[one]), None):
        yield (
            f"the response has {count(templates[unnamed], 'card')} with no template but {quote(unnamed)}; "
            f'count events.tpl.{unnamed}, or name the path of "events.tpl.{shorten(name)}" under [pipeline.fields]'
        )
    elif name in _part_names(trace):
        yield f"the response has a part called {quote(name)} that is no card, as it is transient or holds no object"


def _part_names(trace: Trace) -> set[str]:
    parts = [one for one in sections(trace) if type(one.value) is dict and trace.response.dialect in PROTOCOLS]
    data = {one.name.removeprefix("data-") for one in parts if one.name.startswith("data-") and one.value.get("data")}
    return data | {str(one.value.get("name")) for one in parts if one.name == "CUSTOM" and one.value.get("value")}


def _call_gaps(absence: CardAbsence, templates: Counter[str], calls: list[RawCall], trace: Trace) -> Iterator[str]:
    name = absence.name
    if not name or not absence.counts_calls:
        # An empty list of results was read in full.
        calls = [call for call in calls if call.output != []]
    if name:
        calls = [call for call in calls if call.name in (name, "")]
        if len(calls) > absence.most:
            tool = f"the tool {quote(name)}" if all(call.name for call in calls) else "a tool"
            hint = f"; for an empty list, assert {shorten(name)}.count_max" if calls[0].output == [] else ""
            yield f"the response has {count(len(calls), 'call')} of {tool}, and not each gave a card{hint}"
    elif trace.response.dialect in PROTOCOLS or not _has_place_for_results(trace):
        metadata = METADATA | named_as_metadata(trace)
        lost = Counter(call.name for call in calls if not call.is_built_in and call.name not in metadata) - templates
        if templates.total() + lost.total() > absence.most:
            yield f"a call of {quote(next(iter(lost)) or 'a tool')} gave no card, and so was not counted"


def _has_place_for_results(trace: Trace) -> bool:
    """Where cards have a place of their own, a tool call is a step on the way to them."""
    has_list = any(type(trace.fields.get(key)) is list for key in _UNNAMED_TEMPLATES)
    return has_list or bool(trace.cards) or trace.response.dialect in ("crayon", "events")


class _Rows:
    """Finds what looks like results, and is not among the cards."""

    def __init__(self, trace: Trace, template: str | None) -> None:
        self._trace, self._template, self._left_out = trace, template, keys_to_leave_out(trace)
        cards = trace.cards
        self._cards = {_encoded(card.props) for card in cards}
        self._card_values = {(key, _encoded(value)) for card in cards for key, value in card.props.items()}
        self._card_keys = {key for key, _ in self._card_values}
        # Where some were found, the rest would be like them.
        self._shape = {key for card in cards if template in (None, card.template) for key in card.props}
        self._found: dict[bytes, tuple[str, str]] = {}

    def unread(self) -> dict[bytes, tuple[str, str]]:
        """Each distinct one, with its path and key."""
        is_protocol = self._trace.response.dialect in PROTOCOLS
        parts = sections(self._trace, lambda event: event.name == "tpl")
        repeats = Counter(part.name for part in parts)
        for part in parts:
            if is_protocol and part.name.startswith(_READ_EVENTS):
                continue
            # Each of several events with a name of the pipeline's own may be a result.
            is_series = repeats[part.name] > 1 and not is_protocol and part.name not in ("message", "context_append")
            is_row = is_series and type(part.value) is dict and _is_flat_record(part.value)
            self._visit(part.value, part.name, part.where, is_row, 0)
        self._visit(self._trace.output, "text", "text", False, 0)
        return self._found

    def _visit(self, value: Any, key: str, where: str, is_row: bool, depth: int) -> None:
        if type(value) is str:
            value = embedded_json(value)
        if not value or type(value) not in (dict, list) or key in self._left_out or depth > MAX_DEPTH:
            return
        words = {form for word in words_of(key) for form in (word, word.removesuffix("s"))}
        is_named = not _RESULTS.isdisjoint(words) or bool(self._template and is_same_name(self._template, key))
        if not is_named and not _ABOUT_THE_ANSWER.isdisjoint(words) and key != "context_append":
            return
        if type(value) is dict and not is_named and not _ONE_OF_A_KIND.isdisjoint(words_of(key)):
            for inner, item in value.items():
                self._visit(item, inner, f"{where}.{inner}", False, depth + 1)
        elif type(value) is list:
            self._visit_list(value, key, where, is_named, depth)
        elif _encoded(value) not in self._cards:
            self._visit_object(value, key, where, is_row or (is_named and _is_flat_record(value)), depth)

    def _visit_list(self, items: list[Any], key: str, where: str, is_named: bool, depth: int) -> None:
        for item in this_turn(items, self._trace):
            value = (embedded_json(item) if type(item) is str else None) or item
            if type(value) is dict or not is_named:
                self._visit(value, key, f"{where}.*", key not in _CONTAINERS and key != "context_append", depth + 1)
            elif value and not self._shape:
                self._found.setdefault(_encoded(value), (where, key))

    def _visit_object(self, item: dict[str, Any], key: str, where: str, is_row: bool, depth: int) -> None:
        is_call = tool_named_by(item, key) is not None
        if is_call and self._trace.response.dialect in PROTOCOLS:
            return
        props = item.get("templateProps", item.get("props"))
        if type(props) is dict and (_encoded(props) in self._cards or self._is_of_another_template(item)):
            return
        is_titled = any(item.get(name) for name in _TITLE_KEYS)
        if (is_row or is_titled) and not is_call and not _is_message(item):
            row = props if type(props) is dict else item
            if self._is_new_result(row):
                self._found.setdefault(_encoded(row), (where.removesuffix(".*"), key))
                return
        for inner, value in item.items():
            if not (is_call and inner in ARGUMENT_KEYS):
                self._visit(value, inner, f"{where}.{inner}", False, depth + 1)

    def _is_of_another_template(self, item: dict[str, Any]) -> bool:
        named = item.get("name", item.get("template"))
        return bool(self._template) and type(named) is str and not is_same_name(self._template, named)

    def _is_new_result(self, row: dict[str, Any]) -> bool:
        shared = row.keys() & self._card_keys
        is_a_card_again = bool(shared) and all((key, _encoded(row[key])) in self._card_values for key in shared)
        is_alike = not self._shape or 2 * len(row.keys() & self._shape) >= min(len(row), len(self._shape))
        return is_alike and not is_a_card_again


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
