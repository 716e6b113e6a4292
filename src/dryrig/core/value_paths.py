"""Paths to values in JSON data: dotted paths and JSONPath."""

from __future__ import annotations

import json
from typing import Any

from dryrig.core.errors import InvalidInput
from dryrig.core.text import shorten

MAX_LENGTH = 1000
MAX_STEPS = 100


class _Missing:
    def __repr__(self) -> str:
        return "missing"


MISSING: Any = _Missing()
Match = tuple[str, Any]


def is_jsonpath(path: str) -> bool:
    return path.startswith(("$.", "$[")) or path == "$" or "[" in path


def check_path(path: str) -> None:
    """Raise InvalidInput unless `path` is a valid dotted path or JSONPath."""
    if len(path) > MAX_LENGTH or path.count(".") > MAX_STEPS:
        raise InvalidInput(f"a path has at most {MAX_LENGTH:,} characters and {MAX_STEPS} steps")
    if is_jsonpath(path):
        from dryrig.core.jsonpath import compile_query

        compile_query(path)
    elif "" in path.split(".") or path != path.strip():
        raise InvalidInput(f"{path!r} is not a dotted path such as classification.class")


def find(data: Any, path: str) -> list[Match]:
    """Return each location that `path` leads to, with its value or MISSING. Never empty, so no check is vacuous."""
    if not is_jsonpath(path):
        return follow(data, path.split("."), "")
    from dryrig.core.jsonpath import find_matches

    return find_matches(data, path, MISSING) or [(path, MISSING)]


def follow(value: Any, steps: list[str], where: str) -> list[Match]:
    """Follow a dotted path from the location `where`. A number indexes a list, `*` is every item.

    A key may itself contain dots.
    """
    while steps and type(value) is dict and steps[0] in value:
        where = f"{where}.{steps[0]}" if where else steps[0]
        value, steps = value[steps[0]], steps[1:]
    if not steps:
        return [(where, value)]
    start = f"{where}." if where else ""
    if isinstance(value, dict):
        for length in range(2, len(steps) + 1):
            if (key := ".".join(steps[:length])) in value:
                return follow(value[key], steps[length:], start + key)
    if steps[0] == "*" and isinstance(value, dict | list) and value:
        items = value.items() if isinstance(value, dict) else enumerate(value)
        return [match for key, item in items for match in follow(item, steps[1:], f"{start}{key}")]
    if isinstance(value, list) and steps[0].isdecimal() and int(steps[0]) < len(value):
        return follow(value[int(steps[0])], steps[1:], start + steps[0])
    return [(start + ".".join(steps), MISSING)]


def format_value(value: Any, limit: int = 200) -> str:
    """Return a value as a message shows it."""
    if value is MISSING:
        return "no such field"
    if type(value) is bool:
        return "true" if value else "false"
    return repr(value) if type(value) is float else shorten(json.dumps(value, ensure_ascii=False), limit)
