"""Searching all the values of a pipeline's response for what a check did not find in its text."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Iterator
from typing import Any

import msgspec

from dryrig.checks.absence import Absence
from dryrig.checks.key_kinds import Kind, has_only_codes, is_code, is_one_word, kind_of
from dryrig.checks.raw_calls import calls_in
from dryrig.checks.raw_response import (
    container_of,
    embedded_json,
    is_from_user,
    part_name,
    parts_to_leave_out,
    sections,
    strings_in,
    this_turn,
)
from dryrig.core.events import StreamEvent
from dryrig.core.text import quote, shorten
from dryrig.core.trace import Trace
from dryrig.files.documents import MAX_DEPTH

_MOST_PLACES = 3
# Events that hold nothing but the text and the cards, or what the client has replaced or the user has said.
_READ_EVENTS = {
    "openai": ("response.output_text.delta",),
    "vercel": ("text-delta", "steering-message"),
    "ag-ui": ("TEXT_MESSAGE_CONTENT", "TEXT_MESSAGE_CHUNK", "RUN_STARTED"),
}
# Tells apart the pieces of several texts that are streamed side by side.
_STREAM_KEYS = ("toolCallId", "index", "item_id", "messageId", "id")
_CHUNK_KEYS = frozenset(
    {
        "choices",
        "id",
        "object",
        "created",
        "model",
        "provider",
        "usage",
        "system_fingerprint",
        "service_tier",
        "obfuscation",
    }
)
# The numbers under these keys are about the call.
_FIGURES = frozenset({"usage", "usageMetadata", "usage_metadata", "token_usage", "classification", "sequence_number"})
_FULL_STOPS = (".", "!", "?")
_LOWER_CASE_WORD = re.compile(r"\b[a-z]\w{3}")


def _any_key(_key: str) -> bool:
    return True


class TextAbsence(Absence, frozen=True):
    """`finds` is given each string outside the text, and those of the cards whose key `in_cards` accepts."""

    in_cards: Callable[[str], bool] | None = _any_key
    # Whether names, single words and retrieved documents are left out, which the model did not write.
    prose_only: bool = False
    # Whether the arguments and outputs of tools count beside the text.
    in_tools: bool = False
    may_be_empty: bool = False
    # If given, only strings under one of these keys count.
    under: tuple[str, ...] = ()


class _Place(msgspec.Struct, frozen=True, gc=False):
    where: str
    key: str
    stream: Any = None
    in_tool: bool = False
    # Numbers are not joined, as the pieces of a text are.
    is_number: bool = False


def gaps(absence: TextAbsence, trace: Trace) -> Iterator[str]:
    search = _Search(absence, trace)
    places: dict[str, str] = {}
    for where, text, remedy in search.hits():
        # Pieces are searched joined too.
        if not any(earlier in text for earlier in places):
            places[text] = f"the response has {quote(text, 120)} at {shorten(where, 120)}, {remedy}"
        if len(places) == _MOST_PLACES:
            break
    yield from places.values()
    if not (places or absence.may_be_empty or trace.output.strip() or trace.cards):
        yield 'no text was found in the response; name it under [pipeline.fields], as text = "PATH"'


class _Search:
    def __init__(self, absence: TextAbsence, trace: Trace) -> None:
        assert absence.finds
        self._absence, self._finds, self._trace = absence, absence.finds, trace
        self._output, self._dialect, self._left_out = trace.output, trace.response.dialect, parts_to_leave_out(trace)
        self._read_up_to = 0
        self._in_numbers = not (absence.prose_only or absence.under)
        # With no text, what a tool is given may be the answer.
        self._in_tools = absence.in_tools or (absence.in_cards is not None and not self._output.strip())

    def hits(self) -> Iterator[tuple[str, str, str]]:
        """The path, the text and the remedy of each string in which the check finds something."""
        found = self._outside_cards()
        for place, text, pieces in self._passages(found, 0) if found else ():
            if self._finds(text) and not self._known.issuperset(piece.strip() for piece in pieces):
                remedy = f'if it is, write text = "{shorten(place.where, 120)}" under [pipeline.fields]'
                yield place.where, text, f"which was not read as its text; {remedy}, and if not, {_exempt(place.where)}"
        if self._absence.in_cards:
            yield from self._hits_in_cards(self._absence.in_cards)

    def _hits_in_cards(self, wanted: Callable[[str], bool]) -> Iterator[tuple[str, str, str]]:
        prose_only = self._absence.prose_only
        for card in self._trace.cards:
            for key, is_name in _keys_to_search(wanted, tuple(card.props)):
                value = card.props[key]
                if is_name and prose_only and type(value) is str and not value.endswith(_FULL_STOPS):
                    continue
                if type(value) is str and not self._counts(key, value):
                    continue
                found: dict[_Place, list[str]] = {}
                where = f"events.tpl.{card.template}.{key}"
                # A card's `reasoning` is shown, like its `why`.
                if not self._is_metadata(where):
                    self._collect(value, _Place(where, key), found, 0)
                for place, text, _ in self._passages(found, 0):
                    if self._finds(text) and (self._in_tools or card.template not in self._tools):
                        remedy = f"which the check does not read; if it is no prose, {_exempt(where)}"
                        yield place.where, text, remedy

    @functools.cached_property
    def _tools(self) -> set[str]:
        return {call.name for call in calls_in(self._trace)}

    @functools.cached_property
    def _known(self) -> set[str]:
        """The strings of the cards, which are searched apart, the class, and the query that a server sends back."""
        trace, body = self._trace, self._trace.response.body
        known = [text for card in trace.cards for text in (card.template, *_values_in(card.props))]
        known += [trace.route or "", *strings_in(trace.fields.get("query")), *_queries_in(body, at_top=True)]
        return {text.strip() for text in known}

    def _outside_cards(self) -> dict[_Place, list[str]]:
        found: dict[_Place, list[str]] = {}
        for section in sections(self._trace, self._is_read):
            name, value = section.name, section.value
            if type(value) is dict and not self._in_numbers and has_only_codes(value):
                continue
            # The name of a data part or a custom event follows its prefix, or stands in the event.
            if name == "CUSTOM" and type(value) is dict:
                name, value = str(value.get("name")), value.get("value")
            if name not in self._left_out:
                self._enter(value, name.removeprefix("data-"), _Place(section.where, ""), found, 0)
        if (inner := embedded_json(self._output)) is not None:
            self._collect(inner, _Place("text", "text"), found, 0)
        return found

    def _is_read(self, event: StreamEvent) -> bool:
        """Most events hold nothing but a card or a piece of the text, and need no search."""
        name, data = event.name, event.data
        if name == "tpl":
            return type(data) is dict and len(data) <= 2
        if name == "text":
            return type(data) is str and self._continues_output(data) and not data.startswith(("{", '"'))
        if name == "content_block_delta" and self._dialect == "anthropic":
            return type(data) is dict and type(data.get("delta")) is dict and data["delta"].get("type") == "text_delta"
        if name == "message" and self._dialect == "openai":
            return _is_plain_chunk(data)
        return name == "tpl_props_chunk" or name in _READ_EVENTS.get(self._dialect, ())

    def _continues_output(self, piece: str) -> bool:
        """Crayon's text is not the output if another path is configured for that."""
        # A line feed stands between two passages.
        start = self._output.find(piece, self._read_up_to, self._read_up_to + len(piece) + 1)
        self._read_up_to = start + len(piece) if start >= 0 else len(self._output)
        return start >= 0

    def _enter(self, value: Any, key: str, place: _Place, found: dict[_Place, list[str]], depth: int) -> None:
        """`place` has the path of the value, and else is that of what holds it."""
        kind = kind_of(key)
        if self._is_left_out(kind) or self._is_metadata(place.where):
            return
        in_tool = place.in_tool or kind is Kind.TOOL
        self._collect(value, _Place(place.where, key, place.stream, in_tool), found, depth)

    def _is_metadata(self, where: str) -> bool:
        return bool(self._left_out) and part_name(where) in self._left_out

    def _is_left_out(self, kind: Kind) -> bool:
        if kind is Kind.TOOL:
            return not self._in_tools
        return kind in (Kind.NOT_ANSWER, Kind.REASONING) or (kind is Kind.RETRIEVED and self._absence.prose_only)

    def _collect(self, value: Any, place: _Place, found: dict[_Place, list[str]], depth: int) -> None:
        if type(value) is str:
            found.setdefault(place, []).append(value)
        elif type(value) in (int, float):
            if self._in_numbers and _FIGURES.isdisjoint(place.where.split(".")):
                found.setdefault(msgspec.structs.replace(place, is_number=True), []).append(str(value))
        elif depth > MAX_DEPTH:
            return
        elif type(value) is list:
            each = msgspec.structs.replace(place, where=f"{place.where}.*")
            for item in this_turn(value, self._trace):
                self._collect(item, each, found, depth + 1)
        elif type(value) is dict:
            label = value.get("type") or value.get("role")
            kind = kind_of(label) if type(label) is str else Kind.OTHER
            if self._is_left_out(kind) or value.get("thought") is True or (label and is_from_user(value)):
                return
            stream, in_tool = place.stream, place.in_tool or kind is Kind.TOOL
            for key in _STREAM_KEYS:
                if type(value.get(key)) in (str, int):
                    stream = (stream, value[key])
                    break
            is_result = not label and place.where.endswith(".*") and ("name" in value or "title" in value)
            for key, item in value.items():
                if item and (type(item) in (dict, list) or not is_code(key, item)):
                    # A result's `reasoning` is shown, whether it was read as a card or not.
                    name = "" if is_result and kind_of(key) is Kind.REASONING else key
                    self._enter(item, name, _Place(f"{place.where}.{key}", "", stream, in_tool), found, depth + 1)

    def _passages(self, found: dict[_Place, list[str]], depth: int) -> Iterator[tuple[_Place, str, list[str]]]:
        """Each string by itself, and joined with the others at its path, with the pieces that it was made of."""
        at_path: dict[str, list[str]] = {}
        unread: list[str] = []
        for place, pieces in found.items():
            if place.is_number:
                yield from ((place, piece, [piece]) for piece in pieces if self._counts(place.key, piece))
                continue
            joined = "".join(pieces)
            if depth < 5 and (opened := self._opened(place, joined, pieces)) is not None:
                yield from self._passages(opened, depth + 1)
                continue
            if joined in self._output or not self._is_wanted(place):
                continue
            for text, parts in self._readings(pieces):
                if text not in self._output and self._counts(place.key, text):
                    yield place, text, parts
            if place.in_tool or kind_of(place.key) is Kind.CODE:
                continue
            # Some servers give each piece an id or an index of its own.
            at_path.setdefault(place.where, []).extend(pieces)
            if kind_of(place.key) is Kind.TEXT:
                unread += pieces
        for place in {place.where: place for place in found}.values():
            pieces = at_path.get(place.where, [])
            text = "".join(pieces)
            if len(pieces) > len(found[place]) and text not in self._output and self._counts(place.key, text):
                yield place, text, pieces
        # A text may go on under another name.
        if unread and not self._absence.under and "".join(unread) not in self._output:
            place = next(place for place in reversed(found) if kind_of(place.key) is Kind.TEXT)
            if new := [piece for piece in unread if piece.strip() not in self._known]:
                yield place, self._output + "".join(new), new

    def _opened(self, place: _Place, joined: str, pieces: list[str]) -> dict[_Place, list[str]] | None:
        """The strings inside JSON that came as a string, in one piece or in several. None if it holds no JSON."""
        whole = embedded_json(joined)
        values = [whole] if whole is not None else [embedded_json(piece) for piece in pieces]
        if all(value is None for value in values):
            return None
        opened: dict[_Place, list[str]] = {}
        for value, piece in zip(values, pieces, strict=False):
            self._collect(piece if value is None else value, place, opened, 0)
        return opened

    @staticmethod
    def _readings(pieces: list[str]) -> Iterator[tuple[str, list[str]]]:
        for piece in dict.fromkeys(pieces):
            yield piece, [piece]
        if len(pieces) > 1:
            yield "".join(pieces), pieces
            yield " ".join(pieces), pieces

    def _is_wanted(self, place: _Place) -> bool:
        return not self._absence.under or not set(self._absence.under).isdisjoint(place.where.split("."))

    def _counts(self, key: str, text: str) -> bool:
        kind = kind_of(key)
        is_a_word = is_one_word(text)
        if is_a_word and (kind is Kind.CODE or kind is Kind.TOOL):
            return False
        if not self._absence.prose_only or kind is Kind.TEXT or self._absence.under:
            return True
        if is_a_word or (kind is Kind.NAME and not text.endswith(_FULL_STOPS)):
            return False
        # A name or a job's title has capitals.
        return kind not in (Kind.NAME, Kind.TITLE, Kind.CODE) or bool(_LOWER_CASE_WORD.search(text))


@functools.lru_cache(maxsize=256)
def _keys_to_search(wanted: Callable[[str], bool], keys: tuple[str, ...]) -> list[tuple[str, bool]]:
    """Each with whether it holds a name. The cards of a run have few shapes."""
    return [(key, kind_of(key) is Kind.NAME) for key in keys if wanted(key)]


def _is_plain_chunk(data: Any) -> bool:
    """Whether a chunk of a chat completion has only the text of the first choice."""
    choices = data.get("choices") if type(data) is dict and data.keys() <= _CHUNK_KEYS else None
    if type(choices) is not list or len(choices) != 1 or type(choices[0]) is not dict or choices[0].get("index"):
        return False
    delta = choices[0].get("delta")
    return type(delta) is dict and delta.keys() <= {"role", "content", "refusal", "reasoning", "reasoning_content"}


def _queries_in(body: Any, *, at_top: bool) -> Iterator[str]:
    """What the user said in a request: its top-level strings, its messages, and any `query`."""
    if type(body) is list:
        for item in body:
            yield from _queries_in(item, at_top=False)
    elif is_from_user(body):
        yield from strings_in(body)
    elif type(body) is dict:
        for key, value in body.items():
            if type(value) is not str:
                yield from _queries_in(value, at_top=at_top and key in ("input", "inputs", "variables"))
            elif at_top or key == "query":
                yield value


def _values_in(value: Any) -> Iterator[str]:
    if type(value) is dict or type(value) is list:
        for item in value.values() if type(value) is dict else value:
            yield from _values_in(item)
    elif type(value) in (str, int, float):
        yield str(value)


def _exempt(where: str) -> str:
    return f"add {quote(container_of(where), 120)} to `metadata` under [pipeline]"
