"""Matches banned phrases, whatever the typography and markup of the text."""

from __future__ import annotations

import contextlib
import functools
import re
import unicodedata
from collections.abc import Iterable, Iterator
from pathlib import Path

from dryrig.core.errors import InvalidInput
from dryrig.core.patterns.lint import why_unusable
from dryrig.core.patterns.search import TimedPattern
from dryrig.core.text import shorten

BUILT_IN_PHRASES = Path(__file__).with_name("banned-phrases.txt").read_text().splitlines()

# Models write typographic quotes, dashes and invisible characters where a ban list has plain ones.
_PLAIN_CHARACTERS = {
    **dict.fromkeys(map(ord, "\u2018\u2019\u02bc"), "'"),
    **dict.fromkeys(map(ord, "\u201c\u201d"), '"'),
    **dict.fromkeys(map(ord, "\u2010\u2011\u2012\u2013\u2212"), "-"),
    **dict.fromkeys(map(ord, "\u00ad\u200b\u200c\u200d\u2060\ufeff"), None),
}
_EMPHASIS = r"[*`~]+|(?<!\w)_+|(?<!_)_++(?!\w)|</?(?:b|i|u|em|strong|mark|code|span)>"
_LITERAL_START = r"(?:\\b)?([a-z ]{3,})(?![?*{])"
# An escape, a character class, a parenthesis or a bar.
_REGEX_TOKEN = r"(?s)\\.|\[\^?\]?(?:\\.|[^\]\\])*\]|[()|]"


class BanList:
    """A list of regular expressions that must not match, in any case."""

    def __init__(self, phrases: Iterable[str]) -> None:
        self.phrases = tuple(dict.fromkeys(phrases))
        # A list that was typed in a word processor has curly quotes and no-break spaces too.
        plain = (_plain_phrase(phrase) for phrase in self.phrases if not phrase.isascii())
        self._patterns = [compile_phrase(phrase) for phrase in dict.fromkeys((*self.phrases, *plain))]

    def candidates(self, text: str) -> list[TimedPattern]:
        """Return the patterns whose literal start is in `text`. That quickly rules out most of them."""
        spellings = _spellings(text)
        # If only line breaks became spaces, the plain spelling has all the words.
        has_same_words = text.isascii() and len(spellings[-1]) == len(text)
        words = (spellings[-1] if has_same_words else "\n".join(spellings)).lower()
        return [pattern for start, pattern in self._patterns if start in words]

    def matches(self, text: str) -> bool:
        return any(find_phrases(self.candidates(text), text))


def find_phrases(patterns: list[TimedPattern], text: str) -> Iterator[re.Match[str]]:
    """Yield the first match of each pattern, in the text as it is written or in its plain spelling."""
    spellings = _spellings(text)
    for pattern in patterns:
        if match := next(filter(None, map(pattern.search, spellings)), None):
            yield match


@functools.lru_cache(maxsize=4096)
def compile_phrase(phrase: str) -> tuple[str, TimedPattern]:
    """Return the literal text that starts every match, and the pattern. Raise InvalidInput for a useless phrase."""
    try:
        pattern = re.compile(phrase, re.IGNORECASE)
    except (re.error, RecursionError, OverflowError) as error:
        raise InvalidInput(f"the banned phrase {shorten(phrase)!r} is not a regular expression: {error}") from None
    if "\b" in phrase:
        raise InvalidInput(f"the banned phrase {shorten(phrase)!r} holds a backspace; in quotes, write \\b as \\\\b")
    if phrase not in BUILT_IN_PHRASES and (reason := why_unusable(phrase)):
        raise InvalidInput(f"the banned phrase {shorten(phrase)!r} cannot be used: {reason}")
    start = re.match(_LITERAL_START, phrase)
    return start[1] if start and not _has_alternatives(phrase) else "", TimedPattern(pattern)


def _has_alternatives(phrase: str) -> bool:
    """Return whether a `|` is outside every group. A regex comment can hide anything, so it counts as one."""
    depth = 0
    for token in re.findall(_REGEX_TOKEN, phrase):
        if token == "(":
            depth += 1
        elif token == ")":
            depth -= 1
        elif token == "|" and depth == 0:
            return True
    return "#" in phrase


def _plain_phrase(phrase: str) -> str:
    """Return the pattern with each non-ASCII character replaced by its plain form, where that keeps its meaning."""
    # A ban on a character itself, such as a dash, is not a ban on its plain form.
    if not re.search(r"[A-Za-z]{2}", phrase) or re.search(r"\[[^\]]*[^\0-\x7f]|\|[^\0-\x7f]|[^\0-\x7f]\|", phrase):
        return phrase
    composed = unicodedata.normalize("NFC", phrase)
    plain = re.sub(r"[^\0-\x7f]", lambda match: re.escape(_plain_characters(match[0])), composed)
    with contextlib.suppress(InvalidInput):
        compile_phrase(plain)
        return plain
    return phrase


def _plain_characters(text: str) -> str:
    return unicodedata.normalize("NFKC", text).translate(_PLAIN_CHARACTERS)


def _spellings(text: str) -> tuple[str, ...]:
    """Return the text, followed by its form without entities, typography, emphasis and line breaks if that differs."""
    # This runs for every response, so each step has a cheap test in front of it.
    plain = text
    if "&" in plain:
        import html  # Its table of entities is slow to import.

        plain = re.sub(r"&#?\w{1,10};", lambda entity: html.unescape(entity[0]), plain)
    if not plain.isascii():
        plain = _plain_characters(plain)
    if "*" in plain or "_" in plain or "`" in plain or "~" in plain or "<" in plain:
        plain = re.sub(_EMPHASIS, "", re.sub(r"<br/?>|<br />", " ", plain))
    if "\n" in plain:
        plain = plain.replace("\n", " ").strip()
    if "  " in plain or not plain.isprintable():
        plain = " ".join(plain.split())
    return (text,) if plain == text else (text, plain)
