"""Tells a misspelled built-in assert from a path into the response, which may be anything."""

from __future__ import annotations

import re

from dryrig.core.errors import InvalidInput
from dryrig.core.typos import MAX_EDITS, edit_distance, fold, nearest
from dryrig.core.value_paths import is_jsonpath

TIME_KEYS = tuple(
    f"{time}_ms{rank}_max" for time in ("latency", "first_content") for rank in ("_p95", "_p50", "_p99", "")
)
TONE_KEYS = ("tone.banned_phrases.must_be_absent", "tone.banned_phrases.extra")

_PATHS = ("classification.class", "classification.confidence", "memory.context_used")
_CONFIDENCE_KEYS = ("classification.confidence_min", "classification.confidence_max")
_KEYS = (*_CONFIDENCE_KEYS, *TIME_KEYS, *TONE_KEYS, "stability_min", "differs_from")
_CARD_SUFFIXES = ("count_min", "count_max", "required_fields", "schema")
_FIXTURE_KEYS = ("class_expected", "min_results", "pass_rate", "trials", "after")
_UPPER_BOUND = r"(?:maximum|ma?x|lte?|atmost)"
_BOUND = rf"(?P<upper>{_UPPER_BOUND})|minimum|mi?n|gte?|atleast"
# A time followed only by units, statistics and bounds. `latency_budget` has another word, and so is a path.
_TIME = (
    r"(?:max)?(?:latency|firstcontent)"
    rf"(?:ms|millis|milliseconds|s|secs?|seconds|p?\d++|avg|mean|median|under|{_BOUND})*"
)


class UnknownAssert(InvalidInput):
    """Raised for a key under `asserts` that is a typo for a built-in one, or belongs elsewhere."""


def reject_misspelled_assert(key: str, path: str) -> None:
    """Raise UnknownAssert if a key that is not built in was meant to be. `path` is the key without its suffix."""
    if is_jsonpath(key) or path in _PATHS:
        return
    if key in _FIXTURE_KEYS:
        raise UnknownAssert(f"{key} belongs beside `asserts`, not inside it")
    key, path = key[:200], path[:200]
    if intended := _intended_key(key, path):
        raise UnknownAssert(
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
        return TONE_KEYS[1] if re.search("extra|extend", folded) else TONE_KEYS[0]
    if re.fullmatch(_TIME, folded) and (len(steps) == 1 or re.search(r"p\d\d", folded)):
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
