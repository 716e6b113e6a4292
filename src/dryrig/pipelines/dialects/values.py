"""Decoding JSON that nobody has vouched for, and taking typed values out of it."""

from __future__ import annotations

import sys
from typing import Any, TypeVar

import msgspec

from dryrig.core.errors import InvalidInput
from dryrig.core.text import quote
from dryrig.files.documents import MAX_DEPTH, check_size

T = TypeVar("T")
Object = dict[str, Any]

_decode = msgspec.json.Decoder().decode
_DIGITS_TO_ZERO = bytes.maketrans(b"123456789", b"0" * 9)
_AS_LONG_AS_THE_LARGEST_FLOAT = b"0" * 309
_TOO_DEEP = f"nested deeper than the limit of {MAX_DEPTH} levels"
_KINDS = {
    dict: "an object",
    list: "a list",
    str: "a string",
    bool: "a boolean",
    int: "an integer",
    float: "a number",
    type(None): "null",
}


class Malformed(Exception):
    """Part of a response cannot be read. It becomes the answer's `error` and is never raised to a caller."""


class NotJson(Malformed):
    """The syntax is wrong, as opposed to JSON that is past a limit."""


def decode(raw: str | bytes) -> Any:
    """Strict JSON that later steps can walk, compare and save without overflowing."""
    try:
        value = _decode(raw)
    except RecursionError:
        raise Malformed(_TOO_DEEP) from None
    except msgspec.ValidationError:
        raise Malformed("a number is out of range") from None
    except (msgspec.DecodeError, UnicodeError) as error:
        cause = str(error).removeprefix("JSON is malformed: ").replace("Input data was truncated", "it ends early")
        raise NotJson(f"invalid JSON, {cause}: {excerpt(raw)}") from None
    if len(raw) > 2 * MAX_DEPTH:
        # Scanning the bytes is much quicker than walking the value, and nearly always settles it.
        encoded = raw.encode() if isinstance(raw, str) else raw
        if encoded.count(b"{") + encoded.count(b"[") > MAX_DEPTH:
            check_limits(value)
        if _AS_LONG_AS_THE_LARGEST_FLOAT in encoded.translate(_DIGITS_TO_ZERO) and _has_huge_integer(value):
            raise Malformed("a number is out of range")
    return value


def decode_or_keep(raw: str) -> Any:
    """For places that hold JSON or plain text. Text that opens like JSON must be JSON."""
    try:
        return decode(raw)
    except NotJson:
        if "".join(raw[:200].split()).startswith(('{"', "{'", "[{", '["')):
            raise
        return raw


def check_limits(value: Any) -> None:
    try:
        check_size(value, None)
    except InvalidInput as error:
        raise Malformed(error.cause) from None


def expect(value: Any, kind: type[T], what: str) -> T:
    if type(value) is not kind:
        raise Malformed(f"{what} must be {_KINDS[kind]}, not {_KINDS[type(value)]}")
    return value


def required(holder: Object, key: str, kind: type[T]) -> T:
    value = holder.get(key)
    if type(value) is kind:
        return value
    if key not in holder:
        raise Malformed(f"`{key}` is missing")
    return expect(value, kind, f"`{key}`")


def optional(holder: Object, key: str, kind: type[T]) -> T:
    """The value at `key`, or the empty one of its kind if it is absent or null."""
    value = holder.get(key)
    if type(value) is kind:
        return value
    return kind() if value is None else expect(value, kind, f"`{key}`")


def objects(holder: Object, key: str) -> list[Object]:
    items = optional(holder, key, list)
    for item in items:
        if type(item) is not dict:
            expect(item, dict, f"each item of `{key}`")
    return items


def excerpt(value: Any) -> str:
    """`value` for an error message."""
    if isinstance(value, str):
        return quote(value)
    return quote((value if isinstance(value, bytes) else msgspec.json.encode(value)).decode("utf-8", "replace"))


def _has_huge_integer(value: Any) -> bool:
    if isinstance(value, dict | list):
        return any(map(_has_huge_integer, value.values() if isinstance(value, dict) else value))
    return isinstance(value, int) and abs(value) > sys.float_info.max
