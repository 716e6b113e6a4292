"""Marking where Claude Code quotes a hook's command to the model, as it does in every block message."""

from __future__ import annotations

import functools
import json
import re
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from dryrig.core.escapes import pattern_with_entities
from dryrig.core.events import ModelRequest, Part

# The debug log hides what looks like a secret, and shortens a long command.
_OMISSION = re.compile(r"(?:\[REDACTED\]?)+|…")
# Every message that quotes a command has one of these words.
_HOOK_WORDS = ("hook", "Hook", "Compact")


def mark_quotes(requests: Sequence[ModelRequest], commands: Iterable[str]) -> list[ModelRequest]:
    """Return the requests with the position of each quoted command, so that no check takes it for a hook's output."""
    forms = set()
    for command in filter(None, commands):
        forms |= {command, json.dumps(command, ensure_ascii=False)[1:-1]}
    if not forms:
        return list(requests)
    # The longest comes first, or a command that starts with another would be marked only in part.
    longest_first = sorted(forms, key=len, reverse=True)
    alternatives = "|".join("[^\n]*?".join(map(pattern_with_entities, _OMISSION.split(form))) for form in longest_first)
    quoted = re.compile(rf'[\["`](?:{alternatives})[\]"`]')

    # Each request repeats the parts of the one before.
    @functools.cache
    def mark(part: Part) -> Part:
        if part.role == "tool_definition" or not any(word in part.text for word in _HOOK_WORDS):
            return part
        return replace(part, quoted=tuple(match.span() for match in quoted.finditer(part.text)))

    return [replace(request, parts=tuple(map(mark, request.parts))) for request in requests]
