"""Finding a hook's text in a model request, where the CLI may have escaped what looks like one of its own tags."""

from __future__ import annotations

import re
from collections.abc import Iterable

from dryrig.core.events import ModelRequest

_LONGEST_START = 80
_ENTITIES = {"<": "&lt;", ">": "&gt;", "&": "&amp;"}


def however_escaped(text: str) -> str:
    """A regular expression for `text`, in which each of `<`, `>` and `&` may stand as its entity."""
    return "".join(f"(?:{_ENTITIES[c]}|{c})" if c in _ENTITIES else re.escape(c) for c in text)


def start_of(text: str) -> str:
    """Enough of a text to know it by, since a CLI may shorten a long one. Empty for blank text."""
    return next((line.strip()[:_LONGEST_START] for line in text.splitlines() if line.strip()), "")


def is_missing_from(requests: Iterable[ModelRequest], text: str) -> bool:
    """Whether there is a text, and no request holds its start."""
    if not (start := start_of(text)):
        return False
    pattern = re.compile(however_escaped(start))
    return not any(pattern.search(part.text) for request in requests for part in request.parts)
