"""Validates cards against a JSON Schema. This module is imported on demand, because its library is slow to import."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator
from datetime import datetime
from typing import Any

import jsonschema  # type: ignore[import-untyped]
from referencing import Registry
from referencing.exceptions import Unresolvable

from dryrig.checks.pipelines.schema_lint import property_names, reject_unchecked_parts
from dryrig.core.errors import InvalidInput
from dryrig.core.patterns.search import TimedPattern
from dryrig.core.text import shorten
from dryrig.core.typos import near_miss

_MAX_VIOLATIONS = 5
_DATE_TIME = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)", re.IGNORECASE | re.ASCII)
_URI = re.compile(r"[A-Za-z][A-Za-z0-9+.-]*:(?:[\w.~:/?#\[\]@!$&'()*+,;=-]|%[0-9A-Fa-f]{2})*", re.ASCII)


class CardSchema:
    """A JSON Schema for cards. Creating one raises InvalidInput if it is invalid, or checks less than it says."""

    def __init__(self, schema: dict[str, Any]) -> None:
        draft = jsonschema.Draft202012Validator
        try:
            if isinstance(schema.get("$schema"), str):
                draft = jsonschema.validators.validator_for(schema, draft)
            draft.check_schema(schema)
            formats = _format_checker(draft)
            reject_unchecked_parts(schema, draft, formats.checkers)
        except jsonschema.SchemaError as error:
            raise InvalidInput(f"not a valid JSON Schema at {error.json_path}: {shorten(error.message)}") from None
        except InvalidInput:
            raise
        except (RecursionError, ValueError):
            raise InvalidInput("not a valid JSON Schema: it is too deep, or its $schema is not a URL") from None
        with_time_limit = jsonschema.validators.extend(draft, {"pattern": _check_pattern})
        # The registry is empty, so no `$ref` is ever fetched.
        self._validator = with_time_limit(schema, registry=Registry(), format_checker=formats)

    def violations(self, props: Any) -> list[tuple[str, str]]:
        """Return the path and the description of the first few violations."""
        try:
            errors = list(itertools.islice(self._validator.iter_errors(props), _MAX_VIOLATIONS))
        except Unresolvable as error:
            raise InvalidInput(f"the schema refers to {error.ref}, which is not in it; nothing is fetched") from None
        except RecursionError:
            raise InvalidInput("the schema refers to itself without end") from None
        found = []
        for violation in errors:
            path = ".".join(map(str, violation.absolute_path))
            found.append((path, shorten(f"{path}: {violation.message}" if path else violation.message)))
        return found

    def misspelled_property(self, cards: list[Any]) -> tuple[str, str] | None:
        """Return a property that the schema names and no card has, with the key that it is probably a typo for."""
        named, keys = property_names(self._validator.schema), set(_keys_in(cards))
        for name in sorted(named - keys):
            if key := near_miss(name, sorted(keys - named)):
                return name, key
        return None


def _format_checker(draft: Any) -> Any:
    """Return the draft's format checker, with the common formats for which the library needs extra packages."""
    checker = jsonschema.FormatChecker(())
    checker.checkers = {**jsonschema.Draft202012Validator.FORMAT_CHECKER.checkers, **draft.FORMAT_CHECKER.checkers}
    checker.checks("date-time", ValueError)(lambda value: not isinstance(value, str) or _is_date_time(value))
    checker.checks("time", ValueError)(lambda value: not isinstance(value, str) or _is_date_time(f"2000-01-01T{value}"))
    checker.checks("uri")(lambda value: not isinstance(value, str) or bool(_URI.fullmatch(value)))
    return checker


def _is_date_time(text: str) -> bool:
    # Python has no leap seconds.
    return bool(_DATE_TIME.fullmatch(text) and datetime.fromisoformat(re.sub(r":60(?=[.Z+-])", ":59", text.upper())))


def _check_pattern(_validator: Any, pattern: str, value: Any, _schema: Any) -> Iterator[Any]:
    if isinstance(value, str) and not TimedPattern(re.compile(pattern)).search(value):
        yield jsonschema.ValidationError(f"{value!r} does not match {pattern!r}")


def _keys_in(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        yield from value
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from _keys_in(item)
