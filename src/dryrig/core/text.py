"""Helpers that make untrusted text safe and short enough for a message."""

from __future__ import annotations

import math
import re

from dryrig.core.patterns.lazy import lazy_pattern
from dryrig.core.secrets.scanner import masked, secret_spans

# Control characters other than tab and line feed, direction overrides, lone surrogates and non-characters.
_UNPRINTABLE = lazy_pattern("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
SURROGATE = lazy_pattern("[\ud800-\udfff]")
# A terminal's control sequences, such as colours, and its commands, such as links.
_ESCAPE_SEQUENCE = lazy_pattern(r"\x1b(?:\[[0-?]*+[ -/]*+[@-~]|\][^\x07\x1b]*+(?:\x07|\x1b\\)|\([0-~])")
_LONGEST_SECRET = 8000
_BYTES_PER_TOKEN = 4


def printable(text: str) -> str:
    """Return `text` with an escape for each character that could control a terminal or break XML."""
    return _UNPRINTABLE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def without_escapes(text: str) -> str:
    """Return `text` as a terminal shows it, without colours and links."""
    return _ESCAPE_SEQUENCE.sub("", text)


def shorten(text: str, limit: int = 200) -> str:
    """Return `text` on one line, with its middle left out if it is longer than `limit`."""
    if len(text) > 20 * limit:
        text = f"{text[: 10 * limit]} {text[-10 * limit :]}"
    # Mask first: a secret is recognised by its name and its line, which shortening may remove.
    if len(text) > limit or "\n" in text:
        text = masked(text, secret_spans(text))
    line = " ".join(text.split())
    if len(line) <= limit:
        return line
    tail = limit // 3
    return f"{line[: limit - tail - 5]} ... {line[-tail:]}"


def excerpt(found: re.Match[str], margin: int) -> str:
    """Return a match with `margin` characters on each side. Secrets are masked first, as the cut may drop a name."""
    start = max(found.start() - margin, 0)
    before = min(start, _LONGEST_SECRET)
    around = found.string[start - before : found.end() + margin + _LONGEST_SECRET]
    return masked(around, secret_spans(around))[before : before + found.end() + margin - start]


def quote(text: str, limit: int = 200) -> str:
    """Return `text` shortened and in double quotes."""
    return f'"{shorten(text, limit)}"'


def count(number: int, noun: str) -> str:
    """Return a number with its noun, such as `1 trial` or `2,000 trials`."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def estimate_tokens(text: str) -> int:
    """Return about how many tokens a model needs for `text`: one for every 4 bytes of UTF-8."""
    return math.ceil(len(text.encode(errors="replace")) / _BYTES_PER_TOKEN)
