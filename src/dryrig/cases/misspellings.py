"""Telling a misspelt built-in assert from a path into the response, which may be anything."""

from __future__ import annotations

import re

from dryrig.core.errors import InvalidInput, nearest
from dryrig.core.paths import is_jsonpath

PATHS = ("classification.class", "classification.confidence", "memory.context_used")
TIMES = (*(f"{time}_ms{rank}_max" for time in ("latency", "first_content") for rank in ("_p95", "_p50", "_p99", "")),)
TONE = ("tone.banned_phrases.must_be_absent", "tone.banned_phrases.extra")
CARD_ENDINGS = ("count_min", "count_max", "required_fields", "schema")
OTHERS = ("stability_min", "differs_from")

_BESIDE_ASSERTS = ("class_expected", "min_results", "pass_rate", "trials", "after")
_BOUND = r"(?:minimum|maximum|mi?n|ma?x|gte?|lte?|atleast|atmost)"
_SLIPS = 2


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
    if re.match(r"(?:max)?(?:latency|firstcontent)", folded) and (len(steps) == 1 or re.search(r"p\d\d", folded)):
        return nearest(key, TIMES) or TIMES[0]
    if len(steps) == 1 and re.search(r"^p\d\d.*(?:ms|max|latency)", folded):
        return TIMES[0]
    if folded == "stability":
        return OTHERS[0]
    return _meant_of_cards(steps)


def _meant_of_cards(steps: list[str]) -> str | None:
    if len(steps) < 3 or _distance(_fold("".join(steps[:2])), "eventstpl") > (1 if len(steps) > 3 else 0):
        last = _card_ending(steps[-1])
        return f"events.tpl.{steps[-2]}.{last}" if last == "required_fields" and len(steps) > 1 else None
    meant = ".".join(["events", "tpl", *steps[2:-1], _card_ending(steps[-1]) or steps[-1]])
    return meant if meant != ".".join(steps) and len(steps) <= 4 else None


def _card_ending(step: str) -> str | None:
    folded = _fold(step)
    if re.fullmatch(f"counts?{_BOUND}|{_BOUND}(?:counts?|results)", folded):
        return CARD_ENDINGS["ma" in folded or "lt" in folded.removesuffix("results") or "most" in folded]
    if re.fullmatch("required?|fieldsrequired", folded) or _distance(folded, "requiredfields") <= _SLIPS:
        return "required_fields"
    # One slip only: amount_min is two from count_min, and scheme is a word.
    close = [ending for ending in CARD_ENDINGS if _distance(folded, _fold(ending)) <= 1 and folded != "scheme"]
    return nearest(step, close)


def _is_close(key: str, known: str) -> bool:
    """One slip anywhere, or two in long words: `flags` is two from `class`, and no misspelling of it."""
    slips = _distance(_fold(key), _fold(known))
    if slips != _SLIPS or key.count(".") != known.count("."):
        return slips < _SLIPS
    steps = zip(map(_fold, key.split(".")), map(_fold, known.split(".")), strict=True)
    return all(len(meant) >= 8 or _distance(typed, meant) < _SLIPS for typed, meant in steps)


def _fold(key: str) -> str:
    return re.sub(r"[-_. ]", "", key.lower())


def _distance(one: str, other: str) -> int:
    """How many letters must be added, dropped, changed or swapped. Past the limit, the number is not exact."""
    if abs(len(one) - len(other)) > _SLIPS or len(set(one) ^ set(other)) > 2 * _SLIPS:
        return _SLIPS + 1
    rows = [list(range(len(other) + 1))]
    for i, letter in enumerate(one, start=1):
        row = [i]
        for j, facing in enumerate(other, start=1):
            cost = min(rows[-1][j] + 1, row[-1] + 1, rows[-1][j - 1] + (letter != facing))
            if i > 1 and j > 1 and letter == other[j - 2] and one[i - 2] == facing:
                cost = min(cost, rows[-2][j - 2] + 1)
            row.append(cost)
        rows.append(row)
    return rows[-1][-1]
