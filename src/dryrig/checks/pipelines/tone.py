"""The check on the tone of a pipeline's prose."""

from __future__ import annotations

import contextlib
import functools
import re
from collections.abc import Collection, Sequence
from dataclasses import KW_ONLY
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from dryrig.checks.evidence.causes import listed
from dryrig.checks.evidence.response.unread_text import TextAbsence
from dryrig.checks.framework.base import Assessment, Check, Name, as_tuple
from dryrig.checks.pipelines.cards import NOTHING_TO_CHECK, card_labels
from dryrig.checks.pipelines.phrases import BUILT_IN_PHRASES, BanList, compile_phrase, find_phrases
from dryrig.core.errors import InvalidInput, MissingEvidence, Place
from dryrig.core.events import Card, StreamEvent
from dryrig.core.text import count, excerpt, quote, shorten
from dryrig.core.trace import Trace
from dryrig.core.typos import near_miss
from dryrig.files.documents import display_path, read_text

PROSE_FIELDS = ("why", "content")

# The events and fields whose content is already in the text and the cards.
_ALREADY_READ = frozenset({"text", "tpl", "tpl_props_chunk"})

# The index of the card that holds a text (or None), the text's field, and the text.
_Prose = tuple[int | None, str, str]


class Tone(Check, key="tone"):
    """Passes when neither the text of a pipeline's response nor the prose in its cards matches the ban list.

    Matching ignores case, typographic quotes and dashes, emphasis and line breaks. The check is inconclusive if there
    is no prose, or if a banned phrase is in a part of the response that was not read. The settings under
    `[pipeline.tone]` apply only in a fixture.

    Args:
        banned: One or more regular expressions to add to the ban list.
        defaults: Whether the ban list includes the built-in phrases.
        fields: The fields of a card that hold prose. A card that has none of them is read whole.
        may_be_empty: Whether the check passes if there is no prose.
    """

    banned: Name | Sequence[Name] = ()
    _: KW_ONLY
    defaults: bool = True
    fields: Sequence[Name] = PROSE_FIELDS
    may_be_empty: bool = False

    dimension = "tone"

    @functools.cached_property
    def _ban_list(self) -> BanList:
        built_in = BUILT_IN_PHRASES if self.defaults else ()
        return BanList((*built_in, *as_tuple(self.banned)))

    @functools.cached_property
    def _absence(self) -> TextAbsence:
        finds, in_cards = self._ban_list.matches, self._may_be_unread_prose
        return TextAbsence(finds=finds, in_cards=in_cards, prose_only=True, in_tools=True, may_be_empty=True)

    @functools.cached_property
    def _outside_fields(self) -> list[str]:
        """The prose fields to read outside cards. There, `content` may well be the query or a retrieved document."""
        return [name for name in self.fields if name != "content"]

    @functools.cached_property
    def _outside_field_names(self) -> re.Pattern[bytes]:
        """A pattern for those names in JSON. It omits the closing quote, which is escaped in JSON inside a string."""
        return re.compile(b"|".join(re.escape(msgspec.json.encode(name)[:-1]) for name in self._outside_fields))

    def validate(self) -> None:
        if not self._ban_list.phrases:
            raise InvalidInput("the ban list is empty, so the check could not fail")

    def expectation(self) -> str:
        return f"none of the {count(len(self._ban_list.phrases), 'banned phrase')}"

    def examine(self, trace: Trace) -> Assessment:
        cards, output = trace.cards, trace.output
        prose: list[_Prose] = [(None, "text", output)]
        # Text that can fail the check, but does not show that the response has prose.
        other_text = self._prose_outside_cards(trace) or []
        if output.startswith(("{", '"')):
            other_text.append((None, "text", _text_inside_json_pieces(trace)))
        for index, card in enumerate(cards):
            in_fields = _prose_in(card.props, self.fields, index)
            # A card without the usual fields keeps its prose elsewhere, so all of it is read.
            prose += in_fields or _prose_in(card.props, None, index)
            if in_fields and not in_fields[0][2].strip() and not _joined(in_fields).strip():
                other_text += _prose_in(card.props, None, index)
        if not cards and not output.strip():
            prose += _prose_in(trace.fields, self.fields, None)
        if failure := self._find_banned(prose, cards) or self._find_banned(other_text, cards):
            return failure
        if output.strip() or _joined(prose).strip():
            return Assessment(True, "none", absence=self._absence)
        if self.may_be_empty:
            return Assessment(True, "no prose", note=NOTHING_TO_CHECK, absence=self._absence)
        # An unread part of the response gives a more useful reason than the one below.
        self._absence.require_evidence(trace)
        raise MissingEvidence(f"the response has no text and no {' or '.join(self.fields)} to check")

    def _may_be_unread_prose(self, key: str) -> bool:
        """Return whether a card's key may hold prose. Custom `fields` rule out all other keys, except typos."""
        return key not in self.fields and (tuple(self.fields) == PROSE_FIELDS or bool(near_miss(key, self.fields)))

    def _prose_outside_cards(self, trace: Trace) -> list[_Prose] | None:
        """Return the prose fields in other events and fields, or None if their names are nowhere in those."""
        events = [event for event in trace.events if type(event) is StreamEvent and event.name not in _ALREADY_READ]
        fields = {name: value for name, value in trace.fields.items() if name not in _ALREADY_READ and name != "events"}
        if not self._outside_field_names.search(msgspec.json.encode([events, fields, trace.output])):
            return None
        by_name: dict[str, list[Any]] = {}
        for event in events:
            by_name.setdefault(event.name, []).append(event.data)
        # An event may hold a whole paragraph, or one token of it.
        joined = {name: "".join(map(_text_of, data)) for name, data in by_name.items()}
        views = (fields, {"events": by_name}, {"events": joined})
        return [prose for view in views for prose in _prose_in(view, self._outside_fields, None)]

    def _find_banned(self, prose: list[_Prose] | None, cards: list[Card]) -> Assessment | None:
        """Return the failure, if any of the prose has a banned phrase."""
        if not prose or not (patterns := self._ban_list.candidates(_joined(prose))):
            return None
        paths, descriptions, labels = [], [], card_labels(cards)
        for index, field, text in prose:
            for match in find_phrases(patterns, text):
                place, path = field, field
                if index is not None:
                    card_name, card_path = labels[index]
                    place, path = f"{field} of {card_name}", f"{card_path}.{field}"
                paths.append(shorten(path))
                descriptions.append(f"{quote(match[0], 80)} in the {shorten(place)}: {quote(excerpt(match, 40))}")
        return Assessment(False, listed(descriptions), where=paths[0]) if paths else None


class ImplicitTone(Tone):
    """The tone check for a fixture that does not ask for one. Having no prose is not worth a note there."""

    def examine(self, trace: Trace) -> Assessment:
        return replace(super().examine(trace), note="")


class WhyTone(Tone):
    """A tone check on `why` fields only. The built-in list is about those, and would fail much ordinary text."""

    @functools.cached_property
    def _absence(self) -> TextAbsence:
        finds = self._ban_list.matches
        return TextAbsence(finds=finds, in_tools=True, may_be_empty=True, under=tuple(self.fields))

    def expectation(self) -> str:
        return f"{super().expectation()} in a why"

    def examine(self, trace: Trace) -> Assessment:
        cards, outside = trace.cards, self._prose_outside_cards(trace)
        in_cards = [prose for index, card in enumerate(cards) for prose in _prose_in(card.props, self.fields, index)]
        if failure := self._find_banned(in_cards, cards) or self._find_banned(outside, cards):
            return failure
        return Assessment(True, "none", absence=None if outside is None else self._absence)


def read_phrases(file: Path) -> tuple[str, ...]:
    """Read a ban list with one regular expression on each line. Blank lines and lines that start with # are ignored."""
    phrases = []
    for number, line in enumerate(read_text(file).split("\n"), start=1):
        phrase = line.strip()
        if not phrase or phrase.startswith("#"):
            continue
        try:
            compile_phrase(phrase)
            if re.search(r"\S\s+#\s", line) and "(?x" not in line:
                raise InvalidInput("put a comment on a line of its own; for the character, write \\#")
        except InvalidInput as error:
            raise InvalidInput(error.cause, Place(display_path(file), number)) from None
        phrases.append(phrase)
    return tuple(phrases)


def _joined(prose: list[_Prose]) -> str:
    return " ".join([text for _, _, text in prose])


def _text_inside_json_pieces(trace: Trace) -> str:
    """Return the text of a stream that sends each `text` piece as JSON, whose syntax could split a phrase."""
    pieces = []
    for event in trace.of_type(StreamEvent):
        if event.name == "text" and isinstance(event.data, str):
            with contextlib.suppress(msgspec.DecodeError, RecursionError):
                pieces.append(_text_of(msgspec.json.decode(event.data)))
    return "".join(pieces)


def _text_of(piece: Any) -> str:
    if isinstance(piece, dict):
        piece = next(filter(None, map(piece.get, ("text", "content", "delta", "token", "chunk", "value"))), "")
    return piece if isinstance(piece, str) else ""


def _prose_in(value: Any, fields: Collection[str] | None, card: int | None, prefix: str = "") -> list[_Prose]:
    """Return the strings under any of `fields`, at any depth. If `fields` is None, return all strings."""
    found: list[_Prose] = []
    entries = value.items() if type(value) is dict else enumerate(value)
    for key, item in entries:
        if type(item) is str:
            if fields is None or key in fields:
                found.append((card, f"{prefix}{key}", item))
        elif type(item) is dict or type(item) is list:
            inner_fields = None if fields is None or key in fields else fields
            found += _prose_in(item, inner_fields, card, f"{prefix}{key}.")
    return found
