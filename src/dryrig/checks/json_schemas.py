"""JSON Schema for cards. Kept apart because the library is slow to import."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator
from typing import Any

import jsonschema  # type: ignore[import-untyped]
from referencing import Registry
from referencing.exceptions import Unresolvable

from dryrig.core.errors import InvalidInput
from dryrig.core.patterns import Limited
from dryrig.core.text import shorten

_MOST_VIOLATIONS = 5


def validator_for(schema: dict[str, Any]) -> Any:
    """The registry is empty, so no `$ref` is ever fetched."""
    try:
        named = isinstance(schema.get("$schema"), str)
        kind = jsonschema.Draft202012Validator
        kind = jsonschema.validators.validator_for(schema, kind) if named else kind
        kind.check_schema(schema)
    except jsonschema.SchemaError as error:
        raise InvalidInput(f"not a valid JSON Schema at {error.json_path}: {shorten(error.message)}") from None
    except (RecursionError, ValueError):
        raise InvalidInput("not a valid JSON Schema: it is nested too deeply, or its $schema is no address") from None
    kind = jsonschema.validators.extend(kind, {"pattern": _pattern})
    return kind(schema, registry=Registry(), format_checker=kind.FORMAT_CHECKER)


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
