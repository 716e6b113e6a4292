"""Converts the `asserts` of a pipeline fixture to checks."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

from dryrig.cases.assert_typos import TONE_KEYS, UnknownAssert, reject_misspelled_assert
from dryrig.cases.case import NamedCheck
from dryrig.checks.framework.base import Check, InvalidArgument, fields_of
from dryrig.checks.general.trials import Latency, Stability
from dryrig.checks.pipelines.cards import Cards, CardShape, MayHaveNoCards
from dryrig.checks.pipelines.fields import CLASS_PATH, Field, Route
from dryrig.checks.pipelines.tone import Tone
from dryrig.core.errors import InvalidInput
from dryrig.files.documents import read_documents
from dryrig.files.validation import convert, reject_unknown_keys

CONDITIONS = tuple(name for name in fields_of(Field) if name != "path")
TONE_KEY = TONE_KEYS[0]
CONTRAST_KEYS = ("differs_from", "memory.differs_from")

_KEY_SUFFIXES = {".count_min": "count_min", ".count_max": "count_max", "_min": "min", "_max": "max"}
_TIME = re.compile(r"(latency|first_content)_ms(?:_p([0-9]{1,3}))?")
_CARDS = re.compile(r"events\.tpl(?:\.(?!count$)([^.\[]+))?(\.count)?")
_SHAPE = re.compile(r"events\.tpl(?:\.([^.\[]+))?\.(required_fields|schema|json_schema)")
_DIMENSIONS = {"classification": "route", "memory": "memory"}


def parse_assert(key: str, value: Any, folder: Path) -> NamedCheck | None:
    """Return the check for one assert, or None if it is switched off. Paths of schemas are relative to `folder`."""
    try:
        check = _check(key, value, folder)
    except InvalidInput as error:
        if error.place or isinstance(error, UnknownAssert):
            raise
        # The author of an assert never wrote the name of the check's argument, so the error names the key.
        cause = error.cause_for(key) if isinstance(error, InvalidArgument) else f"{key}: {error.cause}"
        is_about_a_condition = isinstance(value, dict) and error.path and error.path[0] in value
        raise InvalidInput(cause, path=error.path[:1] if is_about_a_condition else ()) from None
    if check is None:
        return None
    return NamedCheck(key, check, check.dimension or _DIMENSIONS.get(key.partition(".")[0], ""))


def is_about_shape(key: str) -> bool:
    return _SHAPE.fullmatch(key) is not None


def _check(key: str, value: Any, folder: Path) -> Check | None:
    if key == TONE_KEY:
        wanted = convert(value, bool | list[str])
        if wanted is False:
            return None
        return Tone() if wanted is True else Tone(wanted)
    if key in TONE_KEYS:
        return Tone(value)
    if found := _SHAPE.fullmatch(key):
        if found[2] == "required_fields":
            return CardShape([value] if isinstance(value, str) else value, template=_template(found[1]))
        return CardShape(schema=_schema(value, folder), template=_template(found[1]))

    path, conditions = _general_form(key, value)
    if path == CLASS_PATH and conditions.keys() in ({"equals"}, {"one_of"}):
        return Route(*conditions.values())
    if (found := _TIME.fullmatch(path)) and conditions.keys() == {"max"}:
        return Latency(conditions["max"], percentile=int(found[2] or 100), first_content=found[1] != "latency")
    if path == "stability" and conditions.keys() == {"min"}:
        return Stability(conditions["min"])
    if (found := _CARDS.fullmatch(path)) and (bounds := _bounds(conditions, counted=bool(found[2]))):
        kind = MayHaveNoCards if bounds == {"min": 0} else Cards
        return kind(**bounds, template=_template(found[1]))
    reject_misspelled_assert(key, path)
    reject_unknown_keys(conditions, CONDITIONS, "condition")
    if path == "memory.context_used" and "equals" in conditions:
        convert(conditions["equals"], bool)
    return Field(path, **conditions)


def _general_form(key: str, value: Any) -> tuple[str, dict[str, Any]]:
    """Return the path and the conditions of an assert. If the value is a mapping, the whole key is the path."""
    if isinstance(value, dict):
        return key, value
    for suffix, condition in _KEY_SUFFIXES.items():
        if key.endswith(suffix):
            if value is None:
                raise InvalidInput("expected a number, got nothing")
            return key.removesuffix(suffix), {condition: value}
    return key, {"equals": value}


def _bounds(conditions: dict[str, Any], *, counted: bool) -> dict[str, Any]:
    """Return the arguments of `Cards` for these conditions, if it has any. `counted` paths end in `.count`."""
    if counted and conditions.keys() == {"equals"}:
        return dict.fromkeys(("min", "max"), convert(conditions["equals"], int))
    names = {"min": "min", "max": "max"} if counted else {"count_min": "min", "count_max": "max"}
    return {names[name]: value for name, value in conditions.items()} if conditions.keys() <= names.keys() else {}


def _template(name: str | None) -> str | None:
    return None if name == "*" else name


def _schema(value: Any, folder: Path) -> Any:
    """Return the schema, which is given inline or as the name of a file."""
    if not isinstance(value, str):
        return value
    documents = read_documents(folder / value) if "\0" not in value else []
    if len(documents) != 1:
        raise InvalidInput(f"{value!r} must hold one JSON Schema")
    return documents[0].data
