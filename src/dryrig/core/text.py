"""Showing other people's text without letting it act."""

from __future__ import annotations

import re

from dryrig.core.lazy_regex import lazy_pattern
from dryrig.core.secret_text import masked, secret_spans

# Control characters other than tab and line feed, direction overrides, lone surrogates and non-characters.
_UNPRINTABLE = lazy_pattern("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
SURROGATE = lazy_pattern("[\ud800-\udfff]")
_LONGEST_SECRET = 8000


def printable(text: str) -> str:
    """`text` with whatever could steer a terminal or break XML spelt out as an escape."""
    return _UNPRINTABLE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def shorten(text: str, limit: int = 200) -> str:
    """`text` on one line, with its middle left out if it is longer than `limit`."""
    if len(text) > 20 * limit:
        text = f"{text[: 10 * limit]} {text[-10 * limit :]}"
    # A secret is known by its name and its line, which may not survive.
    if len(text) > limit or "\n" in text:
        text = masked(text, secret_spans(text))
    line = " ".join(text.split())
    if len(line) <= limit:
        return line
    tail = limit // 3
    return f"{line[: limit - tail - 5]} ... {line[-tail:]}"


def excerpt(found: re.Match[str], margin: int) -> str:
    """A match with `margin` characters on each side. Secrets are masked first, since the cut may take their names."""
    start = max(found.start() - margin, 0)
    before = min(start, _LONGEST_SECRET)
    around = found.string[start - before : found.end() + margin + _LONGEST_SECRET]
    return masked(around, secret_spans(around))[before : before + found.end() + margin - start]


def quote(text: str, limit: int = 200) -> str:
    return f'"{shorten(text, limit)}"'


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
