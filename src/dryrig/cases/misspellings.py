"""Telling a misspelt built-in assert from a path into the response, which may be anything."""

from __future__ import annotations

import re

from dryrig.checks.typos import MAX_DISTANCE, distance
from dryrig.core.errors import InvalidInput, nearest
from dryrig.core.lazy_regex import lazy_pattern
from dryrig.core.value_paths import is_jsonpath

PATHS = ("classification.class", "classification.confidence", "memory.context_used")
TIMES = (*(f"{time}_ms{rank}_max" for time in ("latency", "first_content") for rank in ("_p95", "_p50", "_p99", "")),)
TONE = ("tone.banned_phrases.must_be_absent", "tone.banned_phrases.extra")
CARD_ENDINGS = ("count_min", "count_max", "required_fields", "schema")
OTHERS = ("stability_min", "differs_from")

_BESIDE_ASSERTS = ("class_expected", "min_results", "pass_rate", "trials", "after")
_BOUND = r"(?:minimum|maximum|mi?n|ma?x|gte?|lte?|atleast|atmost)"
# A time with nothing but a unit, a statistic or a bound. `latency_budget` has another word, and so is a field.
_TIME_WORDS = lazy_pattern(
    rf"(?:max)?(?:latency|firstcontent)(?:ms|millis|milliseconds|s|secs?|seconds|p?\d++|avg|mean|median|under|{_BOUND})*"
)


def refuse_misspelling(key: str, path: str) -> None:
    """For a key that is none of the built-in ones. `path` is the key without its reserved ending."""
    if is_jsonpath(key) or path in PATHS:
        return
    if key in _BESIDE_ASSERTS:
        raise InvalidInput(f"{key} belongs beside `asserts`, not inside it")
    if meant := _meant(key[:200], path[:200]):
        raise InvalidInput(
            f"unknown assert {key[:200]!r}; did you mean {meant!r}? "
            f"If the response does have this field, write it as a JSONPath: '$.{path[:200]}'"
        )


def _meant(key: str, path: str) -> str | None:
    folded, steps = _fold(key), key.split(".")
    for known in PATHS:
        if _is_close(path, known):
            return known + key.removeprefix(path)
    bounded = ("classification.confidence_min", "classification.confidence_max")
    if close := [known for known in (*bounded, *TIMES, *TONE, *OTHERS) if _is_close(key, known)]:
        return nearest(key, close)
    if re.fullmatch(f"(?:classification)?(?:confidence{_BOUND}|{_BOUND}confidence)", folded) and len(steps) > 1:
        return bounded["ma" in folded or "lt" in folded or "most" in folded]
    if "bannedphrase" in folded or folded.startswith("toneban") or "mustbeabsent" in folded:
        return TONE["ext" in folded]
    if _TIME_WORDS.fullmatch(folded) and (len(steps) == 1 or re.search(r"p\d\d", folded)):
        return nearest(key, TIMES) or TIMES[0]
    if len(steps) == 1 and re.search(r"^p\d\d.*(?:ms|max|latency)", folded):
        return TIMES[0]
    if folded == "stability":
        return OTHERS[0]
    return _meant_of_cards(steps)


def _meant_of_cards(steps: list[str]) -> str | None:
    if len(steps) < 3 or distance(_fold("".join(steps[:2])), "eventstpl") > (1 if len(steps) > 3 else 0):
        last = _card_ending(steps[-1])
        return f"events.tpl.{steps[-2]}.{last}" if last == "required_fields" and len(steps) > 1 else None
    meant = ".".join(["events", "tpl", *steps[2:-1], _card_ending(steps[-1]) or steps[-1]])
    return meant if meant != ".".join(steps) and len(steps) <= 4 else None


def _card_ending(step: str) -> str | None:
    folded = _fold(step)
    if re.fullmatch(f"counts?{_BOUND}|{_BOUND}(?:counts?|results)", folded):
        return CARD_ENDINGS["ma" in folded or "lt" in folded.removesuffix("results") or "most" in folded]
    if re.fullmatch("required?|fieldsrequired", folded) or distance(folded, "requiredfields") <= MAX_DISTANCE:
        return "required_fields"
    # One slip only: amount_min is two from count_min, and scheme is a word.
    close = [ending for ending in CARD_ENDINGS if distance(folded, _fold(ending)) <= 1 and folded != "scheme"]
    return nearest(step, close)


def _is_close(key: str, known: str) -> bool:
    """One slip anywhere, or two in long words: `flags` is two from `class`, and no misspelling of it."""
    slips = distance(_fold(key), _fold(known))
    if slips != MAX_DISTANCE or key.count(".") != known.count("."):
        return slips < MAX_DISTANCE
    steps = zip(map(_fold, key.split(".")), map(_fold, known.split(".")), strict=True)
    return all(len(meant) >= 8 or distance(typed, meant) < MAX_DISTANCE for typed, meant in steps)


def _fold(key: str) -> str:
    return re.sub(r"[-_. ]", "", key.lower())
