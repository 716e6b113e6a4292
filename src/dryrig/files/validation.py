"""Validation of plain data against a type, with errors that carry the path of the invalid value."""

from __future__ import annotations

import functools
import json
import os
import re
from collections.abc import Collection, Mapping
from typing import Any

import msgspec
from msgspec import inspect

from dryrig.core.errors import InvalidInput
from dryrig.core.typos import unknown
from dryrig.files.parsed import KeyPath, check_size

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
        if "got `float`" in problem and (fixed := _with_whole_numbers(value, _options_of(kind))) is not value:
            return convert(fixed, kind, name)
        path, expected = _resolve_location(location, value, _options_of(kind))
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


def reject_unknown_keys(
    mapping: Mapping[str, Any], valid: Collection[str], what: str = "key", advice: Mapping[str, str] | None = None
) -> None:
    """Raise InvalidInput if `mapping` has a key that is not in `valid`, with its `advice` or the nearest valid key."""
    for key in mapping:
        if key not in valid:
            cause = f"unknown {what} {key!r}; {advice[key]}" if advice and key in advice else unknown(what, key, valid)
            raise InvalidInput(cause, path=(key,))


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
    if problem.startswith("Expected `int") and problem.endswith("got `float`"):
        problem += " with a fraction"
    problem = re.sub(r"`([^`]*)`", name_types, problem).replace("of length >= 1", "that is not empty")
    return problem[:1].lower() + problem[1:]


def _with_whole_numbers(value: Any, expected: list[Any]) -> Any:
    """Turn 5.0, as spreadsheets export it, into 5 wherever an integer is expected. Returns `value` if none changes."""
    if isinstance(value, float):
        wants_integer = any(isinstance(option, inspect.IntType | inspect.LiteralType) for option in expected)
        return int(value) if wants_integer and value.is_integer() else value
    if not expected or not isinstance(value, dict | list | tuple):
        return value
    items = dict(value.items() if isinstance(value, dict) else enumerate(value))
    fixed = {step: _with_whole_numbers(item, _options_at(expected, step)) for step, item in items.items()}
    if all(fixed[step] is item for step, item in items.items()):
        return value
    return fixed if isinstance(value, dict) else list(fixed.values())


def _resolve_location(location: str, value: Any, expected: list[Any]) -> tuple[KeyPath, list[Any]]:
    """Turn msgspec's `$.a[0].b` into a path, and find the types that are allowed there."""
    path: list[str | int] = []
    for key, index in re.findall(r"\.([^.\[`]+)|\[(\d+|\.\.\.)\]", location):
        step = int(index) if index.isdigit() else key
        expected = _options_at(expected, step)
        if index == "...":
            # msgspec does not say which entry of a mapping was wrong, so it is known only if there is just one.
            if not isinstance(value, dict) or len(value) != 1:
                value = None
                continue
            (step,) = value
        if value is not None:
            path.append(step)
            value = value[step] if isinstance(value, dict | list | tuple) else None
    return tuple(path), expected


@functools.lru_cache(maxsize=256)
def _options_of(kind: Any) -> list[Any]:
    return _flatten(inspect.type_info(kind))


def _options_at(expected: list[Any], step: object) -> list[Any]:
    """Return the types that are allowed under a key or an index."""
    inner = [field.type for option in expected for field in getattr(option, "fields", ()) if field.encode_name == step]
    inner += [getattr(option, "item_type" if isinstance(step, int) else "value_type", None) for option in expected]
    return [option for info in inner if info for option in _flatten(info)]


def _flatten(info: Any) -> list[Any]:
    if isinstance(info, inspect.Metadata):
        return _flatten(info.type)
    if isinstance(info, inspect.UnionType):
        return [option for member in info.types for option in _flatten(member)]
    return [info]
