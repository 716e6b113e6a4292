"""Markdown escaping. Text from cases, hooks and models is only ever written as code, which a renderer leaves alone."""

from __future__ import annotations

import re

from dryrig.core.text import printable, shorten


def code(text: str) -> str:
    """Return `text` as an inline code span, on one line."""
    line = " ".join(printable(text).split())
    fence = _fence(line, 1)
    return f"{fence} {line} {fence}" if "`" in line else f"{fence}{line}{fence}"


def block(text: str) -> str:
    """Return `text` as a fenced code block."""
    fence = _fence(text, 3)
    return f"{fence}text\n{printable(text)}\n{fence}"


def cell(text: str, limit: int = 60) -> str:
    """Return `text` as code that is safe in a table cell, shortened to `limit` characters."""
    # A pipe ends a cell even inside code, and renderers disagree on how to escape it.
    return code(shorten(text, limit).replace("|", "\u00a6") or "(blank)")


def _fence(text: str, min_length: int) -> str:
    longest = max(map(len, re.findall("`+", text)), default=0)
    return "`" * max(min_length, longest + 1)
