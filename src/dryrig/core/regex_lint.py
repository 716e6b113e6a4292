"""Regular expressions that compile, but match every text or cannot match what their author meant."""

from __future__ import annotations

import functools
import importlib
import itertools
import re
from collections.abc import Iterator
from typing import Any

# What Python, YAML and JSON make of \b, \a, \1 and their like in a string that is not raw.
_SWALLOWED_ESCAPE = re.compile("[\x00-\x08\x0b\x0c]")
_FOREIGN_FORMS = (
    (re.compile(r"\[:[a-z]{4,6}:\]"), r"Python has no POSIX classes such as [:space:]; write \s, \d or \w"),
    (re.compile(r"\A/.+/(i|g|gi|ig|gm|im|gim)\Z"), "leave out the slashes, and write a flag as (?i) at the start"),
    (
        re.compile(r"\A\\\\b.*\\\\b\Z|(?<!\\)\\\\[dsw][+*{]"),
        "its backslashes are doubled, so it looks for a backslash; write each once",
    ),
)
_STARTS, _ENDS = ("AT_BEGINNING", "AT_BEGINNING_STRING"), ("AT_END", "AT_END_STRING")
_WITHOUT_NEWLINE = ("CATEGORY_DIGIT", "CATEGORY_WORD", "CATEGORY_NOT_SPACE")
_NEWLINE = ord("\n")


def why_unusable(pattern: str) -> str | None:
    """Why searching with this valid pattern cannot tell one text from another, with the fix."""
    if reason := why_unmatchable(pattern):
        return reason
    tree = _parse(pattern)
    if _may_be_empty(tree, _STARTS) or _may_be_empty(tree, _ENDS):
        return "it matches any text, even none; look for an empty alternative, as in a|, or a * that should be +"
    return None


def why_unmatchable(pattern: str) -> str | None:
    """Why this valid pattern, or one of its alternatives, cannot match what was meant, with the fix."""
    if reason := swallowed_escape(pattern):
        return reason
    for form, reason in _FOREIGN_FORMS:
        if form.search(pattern):
            return reason
    for sequence in _sequences(_parse(pattern)):
        for before, after in itertools.pairwise(sequence):
            if _is_anchor(before, _ENDS) and _needs_character(after, 0):
                return r"$ is the end of the text, so nothing can follow it; write \$ for a dollar sign"
            if _is_anchor(after, _STARTS) and _needs_character(before, -1):
                return r"^ is the start of the text, so nothing can come before it; write \^ for a caret"
    return None


def swallowed_escape(text: str) -> str | None:
    if found := _SWALLOWED_ESCAPE.search(text):
        return (
            f"it holds the control character {found[0]!r}, which is what a string makes of an escape such as \\b; "
            'write r"..." in Python, single quotes in YAML and TOML, or two backslashes in JSON'
        )
    return None


@functools.lru_cache(maxsize=256)
def _parse(pattern: str) -> Any:
    return importlib.import_module("re._parser").parse(pattern)


def _parts(node: Any) -> list[Any]:
    """The sequences that a node holds."""
    name, value = str(node[0]), node[1]
    if name == "BRANCH":
        return list(value[1])
    if name == "ATOMIC_GROUP":
        return [value]
    return [value[-1]] if name == "SUBPATTERN" or name.endswith("_REPEAT") else []


def _sequences(sequence: Any) -> Iterator[list[Any]]:
    yield list(sequence)
    for node in sequence:
        for part in _parts(node):
            yield from _sequences(part)


def _is_optional(node: Any) -> bool:
    return str(node[0]).endswith("_REPEAT") and node[1][0] == 0


def _is_anchor(node: Any, anchors: tuple[str, ...]) -> bool:
    return str(node[0]) == "AT" and str(node[1]) in anchors


def _may_be_empty(sequence: Any, anchors: tuple[str, ...]) -> bool:
    """Whether it matches no characters at the place where `anchors` hold."""
    return all(
        _is_optional(node) or _is_anchor(node, anchors) or any(_may_be_empty(part, anchors) for part in _parts(node))
        for node in sequence
    )


def _needs_character(node: Any, edge: int) -> bool:
    """Whether its first (0) or last (-1) character must be there, and cannot be a line feed."""
    name, value = str(node[0]), node[1]
    if name == "LITERAL":
        return bool(value != _NEWLINE)
    if name == "RANGE":
        return not value[0] <= _NEWLINE <= value[1]
    if name == "CATEGORY":
        return str(value) in _WITHOUT_NEWLINE
    if name == "IN":
        return all(_needs_character(item, edge) for item in value)
    parts = [] if _is_optional(node) else _parts(node)
    return bool(parts) and all(len(part) and _needs_character(part[edge], edge) for part in parts)
