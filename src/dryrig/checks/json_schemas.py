"""JSON Schema for cards. Kept apart because the library is slow to import."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator
from datetime import datetime
from typing import Any

import jsonschema  # type: ignore[import-untyped]
from referencing import Registry
from referencing.exceptions import Unresolvable

from dryrig.checks.schema_faults import property_names, refuse_unchecked_parts
from dryrig.checks.typos import near_miss
from dryrig.core.errors import InvalidInput
from dryrig.core.regex_search import Limited
from dryrig.core.text import shorten

_MOST_VIOLATIONS = 5
_DATE_TIME = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)", re.IGNORECASE | re.ASCII)
_URI = re.compile(r"[A-Za-z][A-Za-z0-9+.-]*:(?:[\w.~:/?#\[\]@!$&'()*+,;=-]|%[0-9A-Fa-f]{2})*", re.ASCII)


def validator_for(schema: dict[str, Any]) -> Any:
    """The registry is empty, so no `$ref` is ever fetched."""
    try:
        named = isinstance(schema.get("$schema"), str)
        kind = jsonschema.Draft202012Validator
        kind = jsonschema.validators.validator_for(schema, kind) if named else kind
        kind.check_schema(schema)
        formats = _format_checker(kind)
        refuse_unchecked_parts(schema, kind, formats.checkers)
    except jsonschema.SchemaError as error:
        raise InvalidInput(f"not a valid JSON Schema at {error.json_path}: {shorten(error.message)}") from None
    except InvalidInput:
        raise
    except (RecursionError, ValueError):
        raise InvalidInput("not a valid JSON Schema: it is nested too deeply, or its $schema is no address") from None
    kind = jsonschema.validators.extend(kind, {"pattern": _pattern})
    return kind(schema, registry=Registry(), format_checker=formats)


def _format_checker(kind: Any) -> Any:
    """The library checks these common formats only if further packages are installed."""
    checker = jsonschema.FormatChecker(())
    checker.checkers = {**jsonschema.Draft202012Validator.FORMAT_CHECKER.checkers, **kind.FORMAT_CHECKER.checkers}
    checker.checks("date-time", ValueError)(lambda value: not isinstance(value, str) or _is_date_time(value))
    checker.checks("time", ValueError)(lambda value: not isinstance(value, str) or _is_date_time(f"2000-01-01T{value}"))
    checker.checks("uri")(lambda value: not isinstance(value, str) or bool(_URI.fullmatch(value)))
    return checker


def _is_date_time(text: str) -> bool:
    # Python knows no leap second.
    return bool(_DATE_TIME.fullmatch(text) and datetime.fromisoformat(re.sub(r":60(?=[.Z+-])", ":59", text.upper())))


def misspelt_property(validator: Any, values: list[Any]) -> tuple[str, str] | None:
    """A property that the schema names and no value has, and the key that it is likely to be a typo for."""
    named, keys = property_names(validator.schema), set(_keys_in(values))
    for name in sorted(named - keys):
        if key := near_miss(name, sorted(keys - named)):
            return name, key
    return None


def _keys_in(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        yield from value
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from _keys_in(item)


def _pattern(_validator: Any, pattern: str, value: Any, _schema: Any) -> Iterator[Any]:
    if isinstance(value, str) and not Limited(re.compile(pattern)).search(value):
        yield jsonschema.ValidationError(f"{value!r} does not match {pattern!r}")


def violations(validator: Any, value: Any) -> list[tuple[str, str]]:
    """The path of each of the first few, and what is wrong there."""
    try:
        errors = list(itertools.islice(validator.iter_errors(value), _MOST_VIOLATIONS))
    except Unresolvable as error:
        raise InvalidInput(f"the schema refers to {error.ref}, which is not in it; nothing is fetched") from None
    except RecursionError:
        raise InvalidInput("the schema refers to itself without end") from None
    paths = [".".join(map(str, error.absolute_path)) for error in errors]
    return [
        (path, shorten(f"{path}: {error.message}" if path else error.message))
        for path, error in zip(paths, errors, strict=True)
    ]
