"""Converts the `asserts` of a pipeline fixture to checks."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

from dryrig.cases.case import NamedCheck
from dryrig.checks.framework.base import Check, InvalidArgument, fields_of
from dryrig.checks.general.trials import Latency, Stability
from dryrig.checks.pipelines.cards import Cards, CardShape, MayHaveNoCards
from dryrig.checks.pipelines.fields import CLASS_PATH, Field, Route
from dryrig.checks.pipelines.tone import Tone
from dryrig.core.errors import InvalidInput
from dryrig.core.typos import MAX_EDITS, edit_distance, fold, nearest
from dryrig.core.value_paths import is_jsonpath
from dryrig.files.documents import read_documents
from dryrig.files.validation import convert, reject_unknown_keys

CONDITIONS = tuple(name for name in fields_of(Field) if name != "path")
TONE_KEY = "tone.banned_phrases.must_be_absent"
TONE_KEYS = (TONE_KEY, "tone.banned_phrases.extra")
CONTRAST_KEYS = ("differs_from", "memory.differs_from")

_KEY_SUFFIXES = {".count_min": "count_min", ".count_max": "count_max", "_min": "min", "_max": "max"}
_TIME = re.compile(r"(latency|first_content)_ms(?:_p([0-9]{1,3}))?")
# The first group is the template, if the key names one and not `*`.
_CARDS = re.compile(r"events\.tpl(?:\.\*|\.(?!count$)([^.\[]+))?(\.count)?")
SHAPE_KEY = re.compile(r"events\.tpl(?:\.\*|\.([^.\[]+))?\.(required_fields|schema|json_schema)")
_DIMENSIONS = {"classification": "route", "memory": "memory"}
TIME_KEYS = tuple(
    f"{time}_ms{rank}_max" for time in ("latency", "first_content") for rank in ("_p95", "_p50", "_p99", "")
)

_PATHS = ("classification.class", "classification.confidence", "memory.context_used")
_CONFIDENCE_KEYS = ("classification.confidence_min", "classification.confidence_max")
_KEYS = (*_CONFIDENCE_KEYS, *TIME_KEYS, *TONE_KEYS, "stability_min", "differs_from")
_CARD_SUFFIXES = ("count_min", "count_max", "required_fields", "schema")
_FIXTURE_KEYS = ("class_expected", "min_results", "pass_rate", "trials", "after")
_BOUND = r"(?P<upper>maximum|ma?x|lte?|atmost)|minimum|mi?n|gte?|atleast"
# A time followed only by units, statistics and bounds. `latency_budget` has another word, and so is a path.
_ANY_TIME = (
    r"(?:max)?(?:latency|firstcontent)"
    rf"(?:ms|millis|milliseconds|s|secs?|seconds|p?\d++|avg|mean|median|under|{_BOUND})*"
)


def parse_assert(key: str, value: Any, folder: Path) -> NamedCheck | None:
    """Return the check for one assert, or None if it is switched off. Paths of schemas are relative to `folder`."""
    try:
        check = _check(key, value, folder)
    except InvalidInput as error:
        if error.place or isinstance(error, _UnknownAssert):
            raise
        # The author of an assert never wrote the name of the check's argument, so the error names the key.
        cause = error.cause_for(key) if isinstance(error, InvalidArgument) else f"{key}: {error.cause}"
        is_about_a_condition = isinstance(value, dict) and error.path and error.path[0] in value
        raise InvalidInput(cause, path=error.path[:1] if is_about_a_condition else ()) from None
    return None if check is None else NamedCheck(key, check, check.dimension or _DIMENSIONS.get(key.split(".")[0], ""))


def _check(key: str, value: Any, folder: Path) -> Check | None:
    if key == TONE_KEY:
        wanted = convert(value, bool | list[str])
        if isinstance(wanted, bool):
            return Tone() if wanted else None
        return Tone(wanted)
    if key in TONE_KEYS:
        return Tone(value)
    if found := SHAPE_KEY.fullmatch(key):
        if found[2] == "required_fields":
            return CardShape([value] if isinstance(value, str) else value, template=found[1])
        return CardShape(schema=_read_schema(value, folder) if isinstance(value, str) else value, template=found[1])

    path, conditions = _general_form(key, value)
    if path == CLASS_PATH and conditions.keys() in ({"equals"}, {"one_of"}):
        return Route(*conditions.values())
    if (found := _TIME.fullmatch(path)) and conditions.keys() == {"max"}:
        return Latency(conditions["max"], percentile=int(found[2] or 100), first_content=found[1] != "latency")
    if path == "stability" and conditions.keys() == {"min"}:
        return Stability(conditions["min"])
    if (found := _CARDS.fullmatch(path)) and (bounds := _bounds(conditions, counted=bool(found[2]))):
        kind = MayHaveNoCards if bounds == {"min": 0} else Cards
        return kind(**bounds, template=found[1])
    _reject_typo(key, path)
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


def _read_schema(name: str, folder: Path) -> Any:
    documents = read_documents(folder / name) if "\0" not in name else []
    if len(documents) != 1:
        raise InvalidInput(f"{name!r} must hold one JSON Schema")
    return documents[0].data


class _UnknownAssert(InvalidInput):
    """Raised for a key under `asserts` that is a typo for a built-in one, or belongs elsewhere."""


def _reject_typo(key: str, path: str) -> None:
    """Raise _UnknownAssert if a key that is not built in was meant to be. `path` is the key without its suffix."""
    if is_jsonpath(key) or path in _PATHS:
        return
    if key in _FIXTURE_KEYS:
        raise _UnknownAssert(f"{key} belongs beside `asserts`, not inside it")
    key, path = key[:200], path[:200]
    if intended := _intended_key(key, path):
        raise _UnknownAssert(
            f"unknown assert {key!r}; did you mean {intended!r}? "
            f"If the response does have this field, write it as a JSONPath: '$.{path}'"
        )


def _intended_key(key: str, path: str) -> str | None:
    folded, steps = _fold(key), key.split(".")
    for known in _PATHS:
        if _is_close(path, known):
            return known + key.removeprefix(path)
    if close := [known for known in _KEYS if _is_close(key, known)]:
        return nearest(key, close)
    if len(steps) > 1 and (bound := _bound_beside(folded.removeprefix("classification"), "confidence", "confidence")):
        return f"classification.confidence_{bound}"
    if "bannedphrase" in folded or folded.startswith("toneban") or "mustbeabsent" in folded:
        return TONE_KEYS[1] if re.search("extra|extend", folded) else TONE_KEY
    if re.fullmatch(_ANY_TIME, folded) and (len(steps) == 1 or re.search(r"p\d\d", folded)):
        return nearest(key, TIME_KEYS) or TIME_KEYS[0]
    if len(steps) == 1 and re.search(r"^p\d\d.*(?:ms|max|latency)", folded):
        return TIME_KEYS[0]
    if folded == "stability":
        return "stability_min"
    return _intended_card_key(steps)


def _intended_card_key(steps: list[str]) -> str | None:
    suffix = _intended_card_suffix(steps[-1])
    allowed_edits = 1 if len(steps) > 3 else 0
    if len(steps) < 3 or edit_distance(_fold("".join(steps[:2])), "eventstpl") > allowed_edits:
        return f"events.tpl.{steps[-2]}.{suffix}" if suffix == "required_fields" and len(steps) > 1 else None
    intended = ["events", "tpl", *steps[2:-1], suffix or steps[-1]]
    return ".".join(intended) if intended != steps and len(steps) <= 4 else None


def _intended_card_suffix(step: str) -> str | None:
    folded = _fold(step)
    if bound := _bound_beside(folded, "counts?", "counts?|results"):
        return f"count_{bound}"
    if re.fullmatch("required?|fieldsrequired", folded) or edit_distance(folded, "requiredfields") <= MAX_EDITS:
        return "required_fields"
    # Only one edit is allowed, since amount_min is two from count_min. `scheme` is a real word.
    close = [suffix for suffix in _CARD_SUFFIXES if edit_distance(folded, _fold(suffix)) <= 1 and folded != "scheme"]
    return nearest(step, close)


def _bound_beside(folded: str, before: str, after: str) -> str | None:
    """Return `min` or `max` if the text is the pattern `before` and a bound, or a bound and the pattern `after`."""
    found = re.fullmatch(f"(?:{before})(?:{_BOUND})", folded) or re.fullmatch(f"(?:{_BOUND})(?:{after})", folded)
    if not found:
        return None
    return "max" if found["upper"] else "min"


def _is_close(key: str, known: str) -> bool:
    """Return whether there is one edit anywhere, or two in long words. `flags` is two from `class`, but no typo."""
    edits = edit_distance(_fold(key), _fold(known))
    if edits != MAX_EDITS or key.count(".") != known.count("."):
        return edits < MAX_EDITS
    steps = zip(map(_fold, key.split(".")), map(_fold, known.split(".")), strict=True)
    return all(len(intended) >= 8 or edit_distance(typed, intended) < MAX_EDITS for typed, intended in steps)


def _fold(key: str) -> str:
    return fold(key).replace(".", "").replace(" ", "")
