"""Searching all the strings of a pipeline's response for what a check did not find in its text."""

from __future__ import annotations

import enum
import functools
import re
from collections.abc import Callable, Iterator
from typing import Any

import msgspec

from dryrig.checks.absence import Absence
from dryrig.checks.raw_calls import calls_in
from dryrig.checks.raw_response import embedded_json, is_from_user, keys_to_leave_out, sections, strings_in, this_turn
from dryrig.checks.typos import words_of
from dryrig.core.documents import MAX_DEPTH
from dryrig.core.events import StreamEvent
from dryrig.core.text import quote, shorten
from dryrig.core.trace import Trace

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


class _Kind(enum.Enum):
    """What the name of a key, an event or a block says of its value."""

    OTHER = enum.auto()
    TEXT = enum.auto()
    # Reasoning, or a query.
    NOT_ANSWER = enum.auto()
    RETRIEVED = enum.auto()
    TOOL = enum.auto()
    CODE = enum.auto()
    NAME = enum.auto()
    TITLE = enum.auto()


_KIND_BY_LAST_WORD = {
    word: kind
    for kind, words in (
        (_Kind.TEXT, "text content delta token tokens chunk chunks answer response reply output message value"),
        (_Kind.NOT_ANSWER, "query logprobs"),
        (_Kind.RETRIEVED, "sources citations annotations references documents docs memory memories"),
        (_Kind.TOOL, "args arguments"),
        (_Kind.CODE, "id ids type kind role model object event status state reason version fingerprint tier"),
        (_Kind.CODE, "timestamp at created class intent route label category node author provider jsonrpc signature"),
        (_Kind.NAME, "name firm company organization organisation employer source tags keywords"),
        (_Kind.TITLE, "title position"),
    )
    for word in words.split()
}


@functools.lru_cache(maxsize=4096)
def _kind_of(name: str) -> _Kind:
    words = words_of(name) or ("",)
    if not {"reasoning", "thinking", "thought", "thoughts"}.isdisjoint(words):
        return _Kind.NOT_ANSWER
    if not {"tool", "function"}.isdisjoint(words) or words[-2:] == ("json", "delta"):
        return _Kind.TOOL
    if words[0] == "retrieved" or " ".join(words) in ("context", "source url", "source document", "system prompt"):
        return _Kind.RETRIEVED
    return _KIND_BY_LAST_WORD.get(words[-1], _Kind.OTHER)


def _is_one_word(text: str) -> bool:
    """Some scripts have no spaces between their words."""
    return text.isascii() and len(text.split(None, 1)) < 2


def _is_code(key: str, text: str) -> bool:
    return _kind_of(key) is _Kind.CODE and _is_one_word(text)


def _has_only_codes(table: dict[str, Any], depth: int = 0) -> bool:
    """Whether it has no string to search, as most metadata has not."""
    for key, item in table.items():
        if type(item) is dict:
            if depth > MAX_DEPTH or not _has_only_codes(item, depth + 1):
                return False
        elif item and (type(item) is list or (type(item) is str and not _is_code(key, item))):
            return False
    return True


class _Place(msgspec.Struct, frozen=True, gc=False):
    where: str
    key: str
    stream: Any = None
    in_tool: bool = False


def gaps(absence: TextAbsence, trace: Trace) -> Iterator[str]:
    search = _Search(absence, trace)
    places: dict[str, str] = {}
    for where, text, remedy in search.hits():
        places.setdefault(text, f"the response has {quote(text, 120)} at {shorten(where, 120)}, {remedy}")
        if len(places) == _MOST_PLACES:
            break
    yield from places.values()
    if not (places or absence.may_be_empty or trace.output.strip() or trace.cards):
        yield 'no text was found in the response; name it under [pipeline.fields], as text = "PATH"'


class _Search:
    def __init__(self, absence: TextAbsence, trace: Trace) -> None:
        assert absence.finds
        self._absence, self._finds, self._trace = absence, absence.finds, trace
        self._output, self._dialect, self._left_out = trace.output, trace.response.dialect, keys_to_leave_out(trace)
        self._read_up_to = 0
        # With no text, what a tool is given may be the answer.
        self._in_tools = absence.in_tools or (absence.in_cards is not None and not self._output.strip())

    def hits(self) -> Iterator[tuple[str, str, str]]:
        """The path, the text and the remedy of each string in which the check finds something."""
        found = self._outside_cards()
        for place, text, pieces in self._passages(found, 0) if found else ():
            if self._finds(text) and not self._known.issuperset(piece.strip() for piece in pieces):
                remedy = f'if it is, write text = "{shorten(place.where, 120)}" under [pipeline.fields]'
                yield place.where, text, f"which was not read as its text; {remedy}, and if not, {_exempt(place.key)}"
        if self._absence.in_cards:
            yield from self._hits_in_cards(self._absence.in_cards)

    def _hits_in_cards(self, wanted: Callable[[str], bool]) -> Iterator[tuple[str, str, str]]:
        cards = self._trace.cards
        keys = {key for key in set[str]().union(*[card.props for card in cards]) if wanted(key)} - self._left_out
        names = {key for key in keys if self._absence.prose_only and _kind_of(key) is _Kind.NAME}
        for card in cards if keys else ():
            for key, value in card.props.items():
                if key not in keys or (key in names and type(value) is str and not value.endswith(_FULL_STOPS)):
                    continue
                if type(value) is str and not self._counts(key, value):
                    continue
                found: dict[_Place, list[str]] = {}
                # A card's `reasoning` is shown, like its `why`.
                self._collect(value, _Place(f"events.tpl.{card.template}.{key}", key), found, 0)
                for place, text, _ in self._passages(found, 0):
                    if self._finds(text) and (self._in_tools or card.template not in self._tools):
                        remedy = f"which the check does not read; if it is no prose, {_exempt(key)}"
                        yield place.where, text, remedy

    @functools.cached_property
    def _tools(self) -> set[str]:
        return {call.name for call in calls_in(self._trace)}

    @functools.cached_property
    def _known(self) -> set[str]:
        """The strings of the cards, which are searched apart, the class, and the query that a server sends back."""
        trace, body = self._trace, self._trace.response.body
        known = [text for card in trace.cards for text in (card.template, *strings_in(card.props))]
        known += [trace.route or "", *strings_in(trace.fields.get("query")), *_queries_in(body, at_top=True)]
        return {text.strip() for text in known}

    def _outside_cards(self) -> dict[_Place, list[str]]:
        found: dict[_Place, list[str]] = {}
        for section in sections(self._trace, self._is_read):
            name, value = section.name, section.value
            if type(value) is dict and _has_only_codes(value):
                continue
            # The name of a data part or a custom event follows its prefix, or stands in the event.
            if name == "CUSTOM" and type(value) is dict:
                name, value = str(value.get("name")), value.get("value")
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
        kind = _kind_of(key)
        if key in self._left_out or self._is_left_out(kind):
            return
        in_tool = place.in_tool or kind is _Kind.TOOL
        self._collect(value, _Place(place.where, key, place.stream, in_tool), found, depth)

    def _is_left_out(self, kind: _Kind) -> bool:
        if kind is _Kind.TOOL:
            return not self._in_tools
        return kind is _Kind.NOT_ANSWER or (kind is _Kind.RETRIEVED and self._absence.prose_only)

    def _collect(self, value: Any, place: _Place, found: dict[_Place, list[str]], depth: int) -> None:
        if type(value) is str:
            found.setdefault(place, []).append(value)
        elif depth > MAX_DEPTH:
            return
        elif type(value) is list:
            each = msgspec.structs.replace(place, where=f"{place.where}.*")
            for item in this_turn(value, self._trace):
                self._collect(item, each, found, depth + 1)
        elif type(value) is dict:
            label = value.get("type") or value.get("role")
            kind = _kind_of(label) if type(label) is str else _Kind.OTHER
            if self._is_left_out(kind) or value.get("thought") is True or (label and is_from_user(value)):
                return
            stream, in_tool = place.stream, place.in_tool or kind is _Kind.TOOL
            for key in _STREAM_KEYS:
                if type(value.get(key)) in (str, int):
                    stream = (stream, value[key])
                    break
            for key, item in value.items():
                # Most values are numbers and codes.
                if item and (type(item) in (dict, list) or (type(item) is str and not _is_code(key, item))):
                    self._enter(item, key, _Place(f"{place.where}.{key}", "", stream, in_tool), found, depth + 1)

    def _passages(self, found: dict[_Place, list[str]], depth: int) -> Iterator[tuple[_Place, str, list[str]]]:
        """Each string by itself, and joined with the others at its path, with the pieces that it was made of."""
        at_path: dict[str, list[str]] = {}
        unread: list[str] = []
        for place, pieces in found.items():
            joined = "".join(pieces)
            if depth < 5 and (opened := self._opened(place, joined, pieces)) is not None:
                yield from self._passages(opened, depth + 1)
                continue
            if joined in self._output or not self._is_wanted(place):
                continue
            for text, parts in self._readings(pieces):
                if text not in self._output and self._counts(place.key, text):
                    yield place, text, parts
            if place.in_tool or _kind_of(place.key) is _Kind.CODE:
                continue
            # Some servers give each piece an id or an index of its own.
            at_path.setdefault(place.where, []).extend(pieces)
            if _kind_of(place.key) is _Kind.TEXT:
                unread += pieces
        for place in {place.where: place for place in found}.values():
            pieces = at_path.get(place.where, [])
            text = "".join(pieces)
            if len(pieces) > len(found[place]) and text not in self._output and self._counts(place.key, text):
                yield place, text, pieces
        # A text may go on under another name.
        if unread and not self._absence.under and "".join(unread) not in self._output:
            place = next(place for place in reversed(found) if _kind_of(place.key) is _Kind.TEXT)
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
        kind = _kind_of(key)
        if key in self._left_out:
            return False
        is_one_word = _is_one_word(text)
        if is_one_word and (kind is _Kind.CODE or kind is _Kind.TOOL):
            return False
        if not self._absence.prose_only or kind is _Kind.TEXT or self._absence.under:
            return True
        if is_one_word or (kind is _Kind.NAME and not text.endswith(_FULL_STOPS)):
            return False
        # A name or a job's title has capitals.
        return kind not in (_Kind.NAME, _Kind.TITLE, _Kind.CODE) or bool(_LOWER_CASE_WORD.search(text))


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


def _exempt(key: str) -> str:
    return f"add {quote(key, 60)} to `metadata` under [pipeline]"
