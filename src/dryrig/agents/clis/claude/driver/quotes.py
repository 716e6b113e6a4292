"""Finding where Claude Code repeats a hook's own command line to the model, as it does in every block message."""

from __future__ import annotations

import functools
import json
import re
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from dryrig.core.escapes import however_escaped
from dryrig.core.events import ModelRequest, Part

# The debug log hides what looks like a secret, and shortens a long command.
_GAP = re.compile(r"(?:\[REDACTED\]?)+|…")


def mark_quotes(requests: Sequence[ModelRequest], commands: Iterable[str]) -> list[ModelRequest]:
    forms = {
        form for command in commands if command for form in (command, json.dumps(command, ensure_ascii=False)[1:-1])
    }
    if not forms:
        return list(requests)
    # The longest first, or a command that starts with another would be marked only in part.
    alternatives = (
        "[^\n]*?".join(map(however_escaped, _GAP.split(form))) for form in sorted(forms, key=len, reverse=True)
    )
    quoted = re.compile(rf'[\["`](?:{"|".join(alternatives)})[\]"`]')

    @functools.cache
    def marked(part: Part) -> Part:
        if part.role == "tool_definition" or ("ook" not in part.text and "Compact" not in part.text):
            return part
        return replace(part, quoted=tuple(found.span() for found in quoted.finditer(part.text)))

    return [replace(request, parts=tuple(map(marked, request.parts))) for request in requests]
