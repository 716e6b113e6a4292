"""A decoder for untrusted JSON, and typed accessors for its values."""

from __future__ import annotations

import json
import math
from typing import Any, TypeVar

import msgspec

from dryrig.core.errors import InvalidInput
from dryrig.core.text import quote
from dryrig.files.parsed import MAX_DEPTH, TOO_DEEP, check_size

T = TypeVar("T")
JsonObject = dict[str, Any]

_decode = msgspec.json.Decoder().decode
_DIGITS_TO_ZERO = bytes.maketrans(b"123456789", b"0" * 9)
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
    """Raised when part of a response cannot be read. It becomes the answer's `error` and never reaches a caller."""


class NotJson(Malformed):
    """Raised for invalid syntax, as opposed to valid JSON that is over a limit."""


def decode(raw: str | bytes) -> Any:
    """Decode strict JSON that later steps can walk, compare and save without overflowing."""
    try:
        value = _decode(raw)
    except RecursionError:
        raise Malformed(TOO_DEEP) from None
    except msgspec.ValidationError:
        raise Malformed("a number is out of range") from None
    except (msgspec.DecodeError, UnicodeError) as error:
        cause = str(error).removeprefix("JSON is malformed: ").replace("Input data was truncated", "it ends early")
        raise NotJson(f"invalid JSON, {cause}: {excerpt(raw)}") from None
    # Shorter text cannot be nested too deeply, or hold an integer beyond the range of a float.
    if len(raw) > 2 * MAX_DEPTH:
        encoded = raw.encode() if isinstance(raw, str) else raw
        if encoded.count(b"{") + encoded.count(b"[") > MAX_DEPTH:
            check_limits(value)
        if _has_huge_integer(encoded):
            raise Malformed("a number is out of range")
    return value


def clone(value: Any) -> Any:
    """Return a deep copy to modify, so that the event that held the value stays as it was sent."""
    return msgspec.json.decode(msgspec.json.encode(value))


def check_limits(value: Any) -> None:
    """Raise Malformed if `value` is too deep or too large."""
    try:
        check_size(value, None)
    except InvalidInput as error:
        raise Malformed(error.cause) from None


def expect(value: Any, kind: type[T], what: str) -> T:
    """Return `value` if it is exactly of type `kind`. `what` names it in the error."""
    if type(value) is not kind:
        raise Malformed(f"{what} must be {_KINDS[kind]}, not {_KINDS[type(value)]}")
    return value


def required(parent: JsonObject, key: str, kind: type[T]) -> T:
    """Return the value at `key`, which must be of type `kind`."""
    if key not in parent:
        raise Malformed(f"`{key}` is missing")
    return expect(parent[key], kind, f"`{key}`")


def optional(parent: JsonObject, key: str, kind: type[T]) -> T:
    """Return the value at `key`, or the empty value of `kind` if it is absent or null."""
    value = parent.get(key)
    if type(value) is kind:
        return value
    return kind() if value is None else expect(value, kind, f"`{key}`")


def objects(parent: JsonObject, key: str) -> list[JsonObject]:
    """Return the list of objects at `key`, which is empty if the key is absent or null."""
    return [expect(item, dict, f"each item of `{key}`") for item in optional(parent, key, list)]


def message_text(message: JsonObject) -> str:
    """Return a chat message's `content`, which is a string or a list of parts."""
    if type(message.get("content")) is list:
        return "".join(optional(block, "text", str) for block in objects(message, "content"))
    return optional(message, "content", str)


def excerpt(value: Any) -> str:
    """Return `value` shortened and quoted for an error message."""
    if isinstance(value, str):
        return quote(value)
    return quote((value if isinstance(value, bytes) else msgspec.json.encode(value)).decode("utf-8", "replace"))


def _has_huge_integer(encoded: bytes) -> bool:
    """Return whether valid JSON has an integer beyond the range of a float, which needs at least 309 digits."""
    if b"0" * 309 not in encoded.translate(_DIGITS_TO_ZERO):
        return False
    integers: list[str] = []
    json.loads(encoded, parse_int=integers.append)
    return any(math.isinf(float(integer)) for integer in integers)
