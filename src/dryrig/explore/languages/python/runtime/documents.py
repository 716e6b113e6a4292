"""Follows parsed JSON by the identity of its objects, and records look-ups in it, in tables and in the environment."""

from __future__ import annotations

import os

from . import comparisons
from .log import record, text

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .log import At

    Place = tuple[str, tuple[str, ...]]  # A document, and a path in it.

_MAX_PER_DOCUMENT, _MAX_FOLLOWED = 1_000, 20_000
_HOLDERS: dict[type, str] = {dict: "object", list: "list", str: "string"}

# Each value is kept, so that no other object gets its id.
followed: dict[int, tuple[Any, Place]] = {}
_event: list[Any] = []  # The text of the first document that has the form of an event.
_last_read: list[tuple[At, Place]] = []


def parsed(source: Any, value: Any) -> None:
    if not _event and type(value) is dict and "hook_event_name" in value and "transcript_path" in value:
        _event.append(source)
    is_event = _event == [source]
    pending: list[tuple[Any, Place]] = [(value, ("" if is_event else text(source) or "{}", ()))]
    for item, (document, path) in pending:
        if _follow(item, (document, path)) and len(pending) < _MAX_PER_DOCUMENT:
            if type(item) is dict:
                pending += [(child, (document, (*path, key))) for key, child in item.items()]
            elif type(item) is list:
                pending += [(child, (document, (*path, "0"))) for child in item[:_MAX_PER_DOCUMENT]]


def _follow(value: Any, place: Place) -> bool:
    # Python shares short strings.
    is_distinct = type(value) in _HOLDERS and (type(value) is not str or len(value) > 1)
    if is_distinct and (len(followed) < _MAX_FOLLOWED or not place[0]):
        followed.setdefault(id(value), (value, place))
        return True
    return False


def copied(original: Any, copy: Any) -> None:
    if id(original) in followed and type(copy) is dict:
        _follow(copy, followed[id(original)][1])


def stands_in(at: At, default: Any) -> None:
    """Follow an empty object that takes the place of the field which this line has just asked for."""
    if type(default) is dict and not default and _last_read and _last_read[0][0] == at:
        _follow(default, _last_read[0][1])


def look_up(at: At, holder: Any, key: Any, is_constant: bool) -> None:
    """Record `holder[key]`, or the same with `get` or `in`."""
    if type(key) is not str:
        return
    if holder is os.environ:
        record("variableread", at, name=key, found=key in os.environ)
    elif id(holder) in followed:
        (document, path), kind = followed[id(holder)][1], type(holder)
        is_found, place = kind is dict and key in holder, (document, (*path, key))
        record("fieldread", at, path=place[1], found=is_found, document=document, holder=_HOLDERS[kind])
        _last_read[:] = [(at, place)]
        if is_found:
            _follow(holder[key], place)
        if kind is dict and document and not is_constant and key not in comparisons.literals:
            comparisons.membership(at, key, holder, 1, is_found)
    elif not is_constant and issubclass(type(holder), dict):
        comparisons.membership(at, key, holder, 1, dict.__contains__(holder, key))


def case(at: At, subject: Any, tests: tuple[tuple[tuple[Any, ...], Any], ...]) -> None:
    """Record the tests of a `match`. Each has the keys that lead to a part of the subject, and a value or `...`."""
    for keys, expected in tests:
        value = subject
        for key in keys:
            if type(value) is dict:
                look_up(at, value, key, True)
                value = value.get(key)
            else:
                value = value[key] if type(value) in (list, tuple) and type(key) is int and key < len(value) else None
        if expected is not ...:
            comparisons.compared(at, "equals", value, expected, type(value) is type(expected) and value == expected)
