"""Validation of plain data against a type, with errors that carry the path of the invalid value."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Collection, Mapping
from typing import Any

import msgspec
import msgspec.inspect

from dryrig.core.errors import InvalidInput
from dryrig.core.typos import unknown
from dryrig.files.documents import KeyPath, check_size

_TYPE_WORDS = {
    "str": "text",
    "int": "a whole number",
    "float": "a number",
    "bool": "true or false",
    "array": "a list",
    "object": "a mapping",
    "null": "nothing",
}


def convert(value: Any, kind: Any, name: str = "") -> Any:
    """Return `value` as the msgspec type `kind`, or raise InvalidInput. `name` is what the user calls the value."""
    try:
        return msgspec.convert(value, kind)
    except msgspec.ValidationError as error:
        problem, _, location = str(error).partition(" - at `")
        path, expected = _resolve_location(location, value, kind)
        if found := re.fullmatch(r"Object contains unknown field `(.*)`", problem, re.DOTALL):
            valid = [field.encode_name for option in expected for field in getattr(option, "fields", ())]
            raise InvalidInput(unknown("key", found[1], valid), path=(*path, found[1])) from None
        if found := re.fullmatch(r"Invalid enum value '?(.*?)'?", problem, re.DOTALL):
            valid = [str(choice) for option in expected for choice in getattr(option, "values", ())]
            problem = unknown("value", found[1], valid)
        else:
            problem = _in_plain_words(problem)
        label = ".".join(str(step) for step in (name, *path) if step != "")
        raise InvalidInput(f"{label}: {problem}" if label else problem, path=path) from None


def as_json(value: object, name: str) -> Any:
    """Return a copy that holds only JSON types and is within the size limits. Paths become strings."""

    def to_json_type(item: object) -> Any:
        if isinstance(item, os.PathLike):
            return os.fspath(item)
        if isinstance(item, Mapping):
            return dict(item)
        raise TypeError(f"it holds a {type(item).__name__}")

    try:
        copy = json.loads(json.dumps(value, default=to_json_type, allow_nan=False))
    except (TypeError, ValueError, RecursionError) as error:
        raise InvalidInput(f"{name} cannot be written as JSON: {error}") from None
    check_size(copy, None)
    return copy


def reject_unknown_keys(mapping: Mapping[str, Any], valid: Collection[str], what: str = "key") -> None:
    """Raise InvalidInput, suggesting the nearest valid key, if `mapping` has a key that is not in `valid`."""
    for key in mapping:
        if key not in valid:
            raise InvalidInput(unknown(what, key, valid), path=(key,))


class inside:
    """A context manager that prefixes `steps` to the path of an InvalidInput. It runs for every key of every case."""

    def __init__(self, *steps: str | int) -> None:
        self._steps = steps

    def __enter__(self) -> None:
        pass

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        if isinstance(error, InvalidInput):
            error.path = (*self._steps, *error.path)


def _in_plain_words(problem: str) -> str:
    """Rewrite a message of msgspec for someone who does not know Python's types."""

    def name_types(found: re.Match[str]) -> str:
        names = found[1].split(" | ")
        return " or ".join(_TYPE_WORDS.get(name, name) for name in names if name != "null" or len(names) == 1)

    if found := re.fullmatch(r"Object missing required field `(.*)`", problem):
        return f"the key {found[1]!r} is missing"
    if re.fullmatch(r"Expected `int(?: \| null)?`, got `float`", problem):
        return "expected a whole number, with no decimal point"
    problem = re.sub(r"`([^`]*)`", name_types, problem).replace("of length >= 1", "that is not empty")
    return problem[:1].lower() + problem[1:]


def _resolve_location(location: str, value: Any, kind: Any) -> tuple[KeyPath, list[Any]]:
    """Turn msgspec's `$.a[0].b` into a path, and find the types that are allowed there."""

    def options(info: Any) -> list[Any]:
        if isinstance(info, msgspec.inspect.Metadata):
            return options(info.type)
        if isinstance(info, msgspec.inspect.UnionType):
            return [option for member in info.types for option in options(member)]
        return [info]

    path: list[str | int] = []
    expected = options(msgspec.inspect.type_info(kind))
    for key, index, _ in re.findall(r"\.([^.\[`]+)|\[(\d+)\]|(\[\.\.\.\])", location):
        if key:
            step: Any = key
            below = [
                field.type for info in expected for field in getattr(info, "fields", ()) if field.encode_name == key
            ]
        elif index:
            step, below = int(index), [info.item_type for info in expected if hasattr(info, "item_type")]
        else:
            # msgspec does not say which entry of a mapping was wrong; it is known only if there is just one.
            step = next(iter(value)) if isinstance(value, dict) and len(value) == 1 else None
            below = [info.value_type for info in expected if hasattr(info, "value_type")]
        expected = [option for info in below for option in options(info)]
        if step is not None and value is not None:
            path.append(step)
            value = value[step] if isinstance(value, dict | list | tuple) else None
        else:
            value = None
    return tuple(path), expected
