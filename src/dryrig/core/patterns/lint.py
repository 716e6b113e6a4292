"""Finds regular expressions that compile, but match every text or cannot match what their author meant."""

from __future__ import annotations

import functools
import itertools
import re
from collections.abc import Iterator
from re import _parser  # type: ignore[attr-defined]
from typing import Any

# What Python, YAML and JSON turn \b, \a, \1 and the like into, in a string that is not raw.
_SWALLOWED_ESCAPE = re.compile("[\x00-\x08\x0b\x0c]")
# Syntax from other languages, each with its fix.
_FOREIGN_SYNTAX = {
    r"\[:[a-z]{4,6}:\]": r"Python has no POSIX classes such as [:space:]; write \s, \d or \w",
    r"\A/.+/(i|g|gi|ig|gm|im|gim)\Z": "leave out the slashes, and write a flag as (?i) at the start",
    r"\A\\\\b.*\\\\b\Z|(?<!\\)\\\\[dsw][+*{]": "its backslashes are doubled, so it looks for a backslash; "
    "write each once",
}
_START_ANCHORS = ("AT_BEGINNING", "AT_BEGINNING_STRING")
_END_ANCHORS = ("AT_END", "AT_END_STRING")
_CATEGORIES_WITHOUT_NEWLINE = ("CATEGORY_DIGIT", "CATEGORY_WORD", "CATEGORY_NOT_SPACE")
_NEWLINE = ord("\n")
_FIRST, _LAST = 0, -1

_parse = functools.lru_cache(maxsize=256)(_parser.parse)


def why_unusable(pattern: str) -> str | None:
    """Return why a search with this valid pattern cannot tell one text from another, with the fix."""
    if reason := why_unmatchable(pattern):
        return reason
    tree = _parse(pattern)
    if _may_be_empty(tree, _START_ANCHORS) or _may_be_empty(tree, _END_ANCHORS):
        return "it matches any text, even none; look for an empty alternative, as in a|, or a * that should be +"
    return None


def why_unmatchable(pattern: str) -> str | None:
    """Return why this valid pattern, or one of its alternatives, cannot match what was meant, with the fix."""
    if reason := swallowed_escape(pattern):
        return reason
    for syntax, reason in _FOREIGN_SYNTAX.items():
        if re.search(syntax, pattern):
            return reason
    for sequence in _sequences(_parse(pattern)):
        for before, after in itertools.pairwise(sequence):
            if _is_anchor(before, _END_ANCHORS) and _needs_character(after, _FIRST):
                return r"$ is the end of the text, so nothing can follow it; write \$ for a dollar sign"
            if _is_anchor(after, _START_ANCHORS) and _needs_character(before, _LAST):
                return r"^ is the start of the text, so nothing can come before it; write \^ for a caret"
    return None


def swallowed_escape(text: str) -> str | None:
    """Return an explanation if `text` has a control character that was probably meant as a regex escape."""
    if found := _SWALLOWED_ESCAPE.search(text):
        return (
            f"it holds the control character {found[0]!r}, which is what a string makes of an escape such as \\b; "
            'write r"..." in Python, single quotes in YAML and TOML, or two backslashes in JSON'
        )
    return None


def _inner_sequences(node: Any) -> list[Any]:
    name, value = str(node[0]), node[1]
    if name == "BRANCH":
        return list(value[1])
    if name == "ATOMIC_GROUP":
        return [value]
    return [value[-1]] if name == "SUBPATTERN" or name.endswith("_REPEAT") else []


def _sequences(sequence: Any) -> Iterator[list[Any]]:
    yield list(sequence)
    for node in sequence:
        for inner in _inner_sequences(node):
            yield from _sequences(inner)


def _is_optional(node: Any) -> bool:
    return str(node[0]).endswith("_REPEAT") and node[1][0] == 0


def _is_anchor(node: Any, anchors: tuple[str, ...]) -> bool:
    return str(node[0]) == "AT" and str(node[1]) in anchors


def _may_be_empty(sequence: Any, anchors: tuple[str, ...]) -> bool:
    """Return whether the sequence can match zero characters at the position of `anchors`."""
    return all(
        _is_optional(node)
        or _is_anchor(node, anchors)
        or any(_may_be_empty(inner, anchors) for inner in _inner_sequences(node))
        for node in sequence
    )


def _needs_character(node: Any, edge: int) -> bool:
    """Return whether the node must match a character other than a line feed at this edge."""
    name, value = str(node[0]), node[1]
    if name == "LITERAL":
        return bool(value != _NEWLINE)
    if name == "RANGE":
        return not value[0] <= _NEWLINE <= value[1]
    if name == "CATEGORY":
        return str(value) in _CATEGORIES_WITHOUT_NEWLINE
    if name == "IN":
        return all(_needs_character(item, edge) for item in value)
    sequences = [] if _is_optional(node) else _inner_sequences(node)
    return bool(sequences) and all(len(inner) and _needs_character(inner[edge], edge) for inner in sequences)
