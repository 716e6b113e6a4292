"""The `asserts` of a pipeline fixture, as checks."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

from dryrig.cases.case import Named
from dryrig.cases.misspellings import refuse_misspelling
from dryrig.checks.base import Check, fields_of
from dryrig.checks.fields import CLASS_PATH, Field, Route
from dryrig.checks.prose import Tone
from dryrig.checks.result_cards import Cards, CardShape, MayHaveNoCards
from dryrig.checks.trials import Latency, Stability
from dryrig.core.errors import InvalidInput
from dryrig.files.documents import read_documents
from dryrig.files.validation import convert, reject_unknown_keys

CONDITIONS = tuple(name for name in fields_of(Field) if name != "path")
TONE_KEY = "tone.banned_phrases.must_be_absent"
TONE_KEYS = (TONE_KEY, "tone.banned_phrases.extra")
CONTRAST_KEYS = ("differs_from", "memory.differs_from")

_ENDINGS = {".count_min": "count_min", ".count_max": "count_max", "_min": "min", "_max": "max"}
_TIME = re.compile(r"(latency|first_content)_ms(?:_p([0-9]{1,3}))?")
_CARDS = re.compile(r"events\.tpl(?:\.(?!count$)([^.\[]+))?(\.count)?")
_SHAPE = re.compile(r"events\.tpl(?:\.([^.\[]+))?\.(required_fields|schema|json_schema)")
_DIMENSIONS = {"classification": "route", "memory": "memory"}


def parse_assert(key: str, value: Any, folder: Path) -> Named | None:
    """None for an assert that is switched off."""
    try:
        check = _check(key, value, folder)
    except InvalidInput as error:
        if error.place or key in error.cause:
            raise
        # The name of the check's argument means nothing to someone who wrote an assert.
        raise InvalidInput(f"{key}: {re.sub(r'^[a-z_]+[.][a-z_]+: ', '', error.cause)}") from None
    return None if check is None else Named(key, check, check.dimension or _DIMENSIONS.get(key.partition(".")[0], ""))


def is_about_shape(key: str) -> bool:
    return _SHAPE.fullmatch(key) is not None


def _check(key: str, value: Any, folder: Path) -> Check | None:
    if key == TONE_KEY:
        wanted = convert(value, bool | list[str])
        return None if wanted is False else Tone(() if wanted is True else wanted)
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
    refuse_misspelling(key, path)
    reject_unknown_keys(conditions, CONDITIONS, "condition")
    if path == "memory.context_used" and "equals" in conditions:
        convert(conditions["equals"], bool)
    return Field(path, **conditions)


def _general_form(key: str, value: Any) -> tuple[str, dict[str, Any]]:
    """A mapping holds conditions, and its key is then a path as it stands, whatever it ends in."""
    if isinstance(value, dict):
        return key, value
    for ending, condition in _ENDINGS.items():
        if key.endswith(ending):
            if value is None:
                raise InvalidInput("expected a number, got nothing")
            return key.removesuffix(ending), {condition: value}
    return key, {"equals": value}


def _bounds(conditions: dict[str, Any], *, counted: bool) -> dict[str, Any]:
    if counted and conditions.keys() == {"equals"}:
        return dict.fromkeys(("min", "max"), convert(conditions["equals"], int))
    names = {"min": "min", "max": "max"} if counted else {"count_min": "min", "count_max": "max"}
    return {names[name]: value for name, value in conditions.items()} if conditions.keys() <= names.keys() else {}


def _template(name: str | None) -> str | None:
    return None if name == "*" else name


def _schema(value: Any, folder: Path) -> Any:
    """The schema itself, or the name of a file that holds it."""
    if not isinstance(value, str):
        return value
    documents = read_documents(folder / value) if "\0" not in value else []
    if len(documents) != 1:
        raise InvalidInput(f"{value!r} must hold one JSON Schema")
    return documents[0].data
