"""Showing other people's text without letting it act."""

from __future__ import annotations

import re

# Control characters other than tab and line feed, direction overrides, lone surrogates and non-characters.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
SURROGATE = re.compile("[\ud800-\udfff]")


def printable(text: str) -> str:
    """`text` with whatever could steer a terminal or break XML spelt out as an escape."""
    return _UNPRINTABLE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def shorten(text: str, limit: int = 200) -> str:
    """`text` on one line, with its middle left out if it is longer than `limit`."""
    if len(text) > 20 * limit:
        text = f"{text[: 10 * limit]} {text[-10 * limit :]}"
    line = " ".join(text.split())
    if len(line) <= limit:
        return line
    tail = limit // 3
    return f"{line[: limit - tail - 5]} ... {line[-tail:]}"


def quote(text: str, limit: int = 200) -> str:
    return f'"{shorten(text, limit)}"'


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
