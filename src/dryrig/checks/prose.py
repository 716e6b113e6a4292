"""The check on a pipeline's prose."""

from __future__ import annotations

import contextlib
import functools
import re
import unicodedata
from collections.abc import Collection, Iterator, Sequence
from dataclasses import KW_ONLY
from pathlib import Path
from typing import Any

import msgspec

from dryrig.checks.base import Check, Finding, Name
from dryrig.checks.causes import listed
from dryrig.checks.evidence import require_evidence
from dryrig.checks.result_cards import NOTHING_TO_CHECK, card_name, card_path, numbered
from dryrig.checks.typos import near_miss
from dryrig.checks.unread_text import TextAbsence
from dryrig.core.errors import InvalidInput, MissingEvidence, Place
from dryrig.core.events import Card, StreamEvent
from dryrig.core.lazy_regex import lazy_pattern
from dryrig.core.regex_lint import why_unusable
from dryrig.core.regex_search import Limited
from dryrig.core.text import count, excerpt, quote, shorten
from dryrig.core.trace import Trace
from dryrig.files.documents import display_path, read_text

# Models write typographic quotes and dashes, and emphasis, where a ban list has the plain characters.
_PLAIN = {
    **dict.fromkeys(map(ord, "\u2018\u2019\u02bc"), "'"),
    **dict.fromkeys(map(ord, "\u201c\u201d"), '"'),
    **dict.fromkeys(map(ord, "\u2010\u2011\u2012\u2013\u2212"), "-"),
    **dict.fromkeys(map(ord, "\u00ad\u200b\u200c\u200d\u2060\ufeff"), None),
}
_EMPHASIS = lazy_pattern(r"[*`~]+|(?<!\w)_+|(?<!_)_++(?!\w)|</?(?:b|i|u|em|strong|mark|code|span)>")
_BREAK = lazy_pattern(r"<br/?>|<br />")
_ENTITY = lazy_pattern(r"&#?\w{1,10};")
# The events and fields whose content is already in the text and the cards.
_READ_ALREADY = frozenset({"text", "tpl", "tpl_props_chunk"})
_FIXED_START = lazy_pattern(r"(?:\\b)?([a-z ]{3,})(?![?*{])")
# An escape, a character class, or one of the characters that give a pattern its structure.
_STRUCTURE = lazy_pattern(r"\\.|\[\^?\]?(?:\\.|[^\]\\])*\]|[()|]", re.DOTALL)
_CLEAN = Finding(True, "none")

# The position of the card that holds a text, if one does; its field; and the text.
_Passage = tuple[int | None, str, str]


class Tone(Check, key="tone"):
    """No streamed text, and no prose in a card, matches the built-in ban list or these regular expressions."""

    banned: Name | Sequence[Name] = ()
    _: KW_ONLY
    defaults: bool = True
    fields: Sequence[Name] = ("why", "content")
    may_be_empty: bool = False

    dimension = "tone"

    def validate(self) -> None:
        if not self._patterns:
            raise InvalidInput("the ban list is empty, so the check could not fail")

    @property
    def added(self) -> tuple[str, ...]:
        return (self.banned,) if isinstance(self.banned, str) else tuple(self.banned)

    @functools.cached_property
    def _patterns(self) -> list[tuple[str, Limited]]:
        """A list that was typed in a word processor has its curly quotes and no-break spaces, too."""
        plain = (_plain_phrase(phrase) for phrase in self._phrases if not phrase.isascii())
        return [_compiled(phrase) for phrase in dict.fromkeys((*self._phrases, *plain))]

    @functools.cached_property
    def _phrases(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys((*(_built_in() if self.defaults else ()), *self.added)))

    def expectation(self) -> str:
        return f"none of the {count(len(self._phrases), 'banned phrase')}"

    def examine(self, trace: Trace) -> Finding:
        cards = trace.cards
        passages: list[_Passage] = [(None, "text", trace.output)]
        # Text that may fail the check, but is not enough to pass it.
        beside = [*(self._outside_cards(trace) or ()), *_unwrapped_text(trace)]
        for index, card in enumerate(cards):
            # A card without the usual fields keeps its prose somewhere else, so all of it is read.
            prose = _prose(card.props, self.fields, index)
            if not prose or not prose[0][2].strip():
                whole = _prose(card.props, None, index)
                beside += whole if prose and not any(text.strip() for _, _, text in prose) else []
                prose = prose or whole
            passages += prose
        if not cards and not trace.output.strip():
            passages += _prose(trace.fields, self.fields, None)
        everything = " ".join([text for _, _, text in passages])
        found = self._search(passages, everything, cards)
        if found.met and beside:
            found = self._search(beside, " ".join([text for _, _, text in beside]), cards)
        if not found.met:
            return found
        if everything.strip():
            return self._clean
        if self.may_be_empty:
            return Finding(True, "no prose", note=NOTHING_TO_CHECK, absence=self._clean.absence)
        # What was not read may say more than that nothing was.
        require_evidence(self._absence, trace)
        raise MissingEvidence(f"the response has no text and no {' or '.join(self.fields)} to check")

    @functools.cached_property
    def _clean(self) -> Finding:
        return Finding(True, "none", absence=self._absence)

    @functools.cached_property
    def _absence(self) -> TextAbsence:
        return TextAbsence(
            "text", self._is_banned, in_cards=self._may_be_prose, prose_only=True, in_tools=True, may_be_empty=True
        )

    def _may_be_prose(self, key: str) -> bool:
        """Whoever names the fields that hold prose says that no other does, unless a name has a typo."""
        return key not in self.fields and (tuple(self.fields) == Tone.fields or bool(near_miss(key, self.fields)))

    def _is_banned(self, text: str) -> bool:
        return any(_matches(self._suspects(text), text))

    def _suspects(self, text: str) -> list[Limited]:
        spellings = _spellings(text)
        # Where only line breaks became spaces, the plain spelling has all the words.
        is_spaced = text.isascii() and len(spellings[-1]) == len(text)
        words = (spellings[-1] if is_spaced else "\n".join(spellings)).lower()
        return [pattern for start, pattern in self._patterns if start in words]

    @functools.cached_property
    def _telling_fields(self) -> list[str]:
        """Outside a card, `content` is as likely to be an echo of the query or a retrieved document."""
        return [name for name in self.fields if name != "content"]

    @functools.cached_property
    def _telling_names(self) -> re.Pattern[bytes]:
        """Without the closing quote, which has a backslash before it in JSON inside a string."""
        return re.compile(b"|".join(re.escape(msgspec.json.encode(name)[:-1]) for name in self._telling_fields))

    def _outside_cards(self, trace: Trace) -> list[_Passage] | None:
        """A `why` that travels in an event of its own, or elsewhere in the body. None if the name is nowhere."""
        events = [event for event in trace.events if type(event) is StreamEvent and event.name not in _READ_ALREADY]
        fields = {name: value for name, value in trace.fields.items() if name not in _READ_ALREADY and name != "events"}
        if not self._telling_names.search(msgspec.json.encode([events, fields, trace.output])):
            return None
        by_name: dict[str, list[Any]] = {}
        for event in events:
            by_name.setdefault(event.name, []).append(event.data)
        # Such an event may hold a whole paragraph, or one token of it.
        joined = {name: "".join(filter(None, map(_text_of, data))) for name, data in by_name.items()}
        views = (fields, {"events": by_name}, {"events": joined})
        return [passage for view in views for passage in _prose(view, self._telling_fields, None)]

    def _search(self, passages: list[_Passage], everything: str, cards: list[Card]) -> Finding:
        suspects = self._suspects(everything)
        if not suspects:
            return _CLEAN
        hits, places = [], list(numbered(cards))
        for position, field, text in passages:
            for found in _matches(suspects, text):
                place = field if position is None else f"{field} of {card_name(*places[position])}"
                around = excerpt(found, 40)
                where = shorten(field) if position is None else card_path(*places[position], field)
                hits.append((where, f"{quote(found[0], 80)} in the {shorten(place)}: {quote(around)}"))
        return Finding(False, listed(words for _, words in hits), where=hits[0][0]) if hits else _CLEAN


class UnaskedTone(Tone):
    """For a fixture that does not ask for Tone, and so may have no prose at all."""

    def examine(self, trace: Trace) -> Finding:
        return msgspec.structs.replace(super().examine(trace), note="")


class WhyTone(Tone):
    """Reads only the `why` of cards. The built-in list is about those, and would fail much ordinary text."""

    def expectation(self) -> str:
        return f"{super().expectation()} in a why"

    def examine(self, trace: Trace) -> Finding:
        cards, outside = trace.cards, self._outside_cards(trace)
        passages = [passage for index, card in enumerate(cards) for passage in _prose(card.props, self.fields, index)]
        for some in (passages, outside):
            if some and not (found := self._search(some, " ".join([text for _, _, text in some]), cards)).met:
                return found
        return _CLEAN if outside is None else self._clean

    @functools.cached_property
    def _absence(self) -> TextAbsence:
        return TextAbsence("text", self._is_banned, in_tools=True, may_be_empty=True, under=tuple(self.fields))


def check_phrase(phrase: str) -> None:
    """Raise InvalidInput if it cannot serve in a ban list."""
    _compiled(phrase)


def read_phrases(file: Path) -> tuple[str, ...]:
    """One regular expression on each line. Blank lines, and those that start with #, are left out."""
    phrases = []
    for number, line in enumerate(read_text(file).split("\n"), start=1):
        if line.strip() and not line.lstrip().startswith("#"):
            try:
                _compiled(line.strip())
                if re.search(r"\S\s+#\s", line) and "(?x" not in line:
                    raise InvalidInput("put a comment on a line of its own; for the character, write \\#")
            except InvalidInput as error:
                raise InvalidInput(error.cause, Place(display_path(file), number)) from None
            phrases.append(line.strip())
    return tuple(phrases)


@functools.cache
def _built_in() -> tuple[str, ...]:
    return read_phrases(Path(__file__).with_name("banned-phrases.txt"))


@functools.lru_cache(maxsize=4096)
def _compiled(phrase: str) -> tuple[str, Limited]:
    """The pattern, and a word that every match holds, which is far quicker to look for."""
    try:
        pattern = re.compile(phrase, re.IGNORECASE)
    except (re.error, RecursionError, OverflowError) as error:
        raise InvalidInput(f"the banned phrase {shorten(phrase)!r} is not a regular expression: {error}") from None
    if "\b" in phrase:
        raise InvalidInput(f"the banned phrase {shorten(phrase)!r} holds a backspace; in quotes, write \\b as \\\\b")
    if reason := why_unusable(phrase):
        raise InvalidInput(f"the banned phrase {shorten(phrase)!r} cannot be used: {reason}")
    start = _FIXED_START.match(phrase)
    return start[1] if start and not _has_alternatives(phrase) else "", Limited(pattern)


def _plain_phrase(phrase: str) -> str:
    """With each odd character as `_spellings` leaves it in a text, and standing for itself."""

    def plain(odd: re.Match[str]) -> str:
        return re.escape(unicodedata.normalize("NFKC", odd[0]).translate(_PLAIN))

    mended = re.sub(r"[^\0-\x7f]", plain, unicodedata.normalize("NFC", phrase))
    # A ban on a character itself, such as a dash, is no ban on its plain twin.
    if re.search(r"[A-Za-z]{2}", phrase) and not re.search(r"\[[^\]]*[^\0-\x7f]|\|[^\0-\x7f]|[^\0-\x7f]\|", phrase):
        with contextlib.suppress(InvalidInput):
            _compiled(mended)
            return mended
    return phrase


def _has_alternatives(phrase: str) -> bool:
    """Whether a `|` stands outside every group. A comment can hide anything, so it counts as one."""
    depth = 0
    for token in _STRUCTURE.findall(phrase):
        depth += (token == "(") - (token == ")")
        if token == "|" and not depth:
            return True
    return "#" in phrase


def _spellings(text: str) -> tuple[str, ...]:
    plain = _ENTITY.sub(_character, text) if "&" in text else text
    plain = plain if plain.isascii() else unicodedata.normalize("NFKC", plain).translate(_PLAIN)
    if "*" in plain or "_" in plain or "`" in plain or "~" in plain or "<" in plain:
        plain = _EMPHASIS.sub("", _BREAK.sub(" ", plain))
    plain = plain.replace("\n", " ").strip() if "\n" in plain else plain
    if "  " in plain or not plain.isprintable():
        plain = " ".join(plain.split())
    return (text,) if plain == text else (text, plain)


def _character(entity: re.Match[str]) -> str:
    import html

    return html.unescape(entity[0])


def _unwrapped_text(trace: Trace) -> list[_Passage]:
    """Crayon's `text` is raw, but a home-made stream may send each piece as JSON, whose syntax would hide a phrase."""
    if not trace.output.startswith(("{", '"')):
        return []
    pieces = []
    for event in trace.of_type(StreamEvent):
        if event.name == "text" and isinstance(event.data, str):
            with contextlib.suppress(msgspec.DecodeError, RecursionError):
                pieces.append(_text_of(msgspec.json.decode(event.data)))
    return [(None, "text", "".join(pieces))]


def _text_of(piece: Any) -> str:
    if isinstance(piece, dict):
        piece = next(filter(None, map(piece.get, ("text", "content", "delta", "token", "chunk", "value"))), "")
    return piece if isinstance(piece, str) else ""


def _matches(patterns: list[Limited], text: str) -> Iterator[re.Match[str]]:
    spellings = _spellings(text)
    for pattern in patterns:
        if found := next(filter(None, map(pattern.search, spellings)), None):
            yield found


def _prose(value: Any, fields: Collection[str] | None, position: int | None, where: str = "") -> list[_Passage]:
    """The text under any of `fields`, at any depth. With None, all text."""
    found: list[_Passage] = []
    for key, item in value.items() if type(value) is dict else enumerate(value):
        if (kind := type(item)) is str:
            if fields is None or key in fields:
                found.append((position, f"{where}{key}", item))
        elif kind is dict or kind is list:
            found += _prose(item, None if fields is None or key in fields else fields, position, f"{where}{key}.")
    return found
