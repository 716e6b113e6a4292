"""Finds a hook's text in a model request, where the CLI may have escaped what looks like one of its own tags."""

from __future__ import annotations

import re
from collections.abc import Iterable

from dryrig.core.events import ModelRequest

_LONGEST_START = 80
_ENTITIES = {"<": "&lt;", ">": "&gt;", "&": "&amp;"}


def pattern_with_entities(text: str) -> str:
    """Return a regular expression for `text` that also matches `<`, `>` and `&` written as entities."""
    return "".join(f"(?:{_ENTITIES[c]}|{c})" if c in _ENTITIES else re.escape(c) for c in text)


def identifying_prefix(text: str) -> str:
    """Return enough of a text's first line to recognise it even if a CLI truncates it, or "" for blank text."""
    return next((line.strip()[:_LONGEST_START] for line in text.splitlines() if line.strip()), "")


def is_missing_from(requests: Iterable[ModelRequest], text: str) -> bool:
    """Return whether `text` is not blank and no request contains its start."""
    if not (start := identifying_prefix(text)):
        return False
    pattern = re.compile(pattern_with_entities(start))
    return not any(pattern.search(part.text) for request in requests for part in request.parts)
