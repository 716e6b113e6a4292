"""Checks on the values in a pipeline's response."""

from __future__ import annotations

import functools
import re
from collections.abc import Sequence
from dataclasses import KW_ONLY
from typing import Any

import msgspec
from msgspec.structs import replace

from dryrig.checks.evidence.attempts import Absence
from dryrig.checks.evidence.causes import listed, names
from dryrig.checks.evidence.response.calls import cards_with_arguments
from dryrig.checks.evidence.response.unread_cards import CardAbsence, EventAbsence
from dryrig.checks.evidence.response.unread_text import NO_TEXT, implied_absence
from dryrig.checks.framework.base import Assessment, Check, Count, Name, Regex, as_tuple
from dryrig.core.errors import InvalidInput, MissingEvidence
from dryrig.core.events import Card, StreamEvent
from dryrig.core.patterns.search import TimedPattern
from dryrig.core.text import shorten
from dryrig.core.trace import Trace
from dryrig.core.typos import near_miss, nearest
from dryrig.core.value_paths import MISSING, Match, check_path, find, follow, format_value, is_jsonpath
from dryrig.files.validation import as_json, convert, inside

CLASS_PATH = "classification.class"
CARDS_PATH = "events.tpl"

_CONFIDENCE_PATH = "classification.confidence"
# The start of a path to cards. The group is their template.
_CARDS_PREFIX = r"(?:\$\.)?(?:cards|events\.tpl(?:\.([^.\[]+))?)(?![\w-])"
# The default cannot be None, because a field may be expected to be null.
_UNSET: Any = msgspec.UNSET
_CONDITION_PHRASES = {
    "equals": "equal to",
    "contains": "containing",
    "one_of": "one of",
    "min": "at least",
    "max": "at most",
    "regex": "matching",
    "count_min": "with a count of at least",
    "count_max": "with a count of at most",
}


class Route(Check, key="route"):
    """Passes when the pipeline gave the query this class, or one of these classes.

    Args:
        classes: The class, or a list of acceptable classes.
        min_confidence: The minimum for `classification.confidence`.
    """

    classes: Name | Sequence[Name]
    _: KW_ONLY
    min_confidence: float | None = None

    dimension = "route"

    @functools.cached_property
    def accepted(self) -> tuple[str, ...]:
        return as_tuple(self.classes)

    def validate(self) -> None:
        if not self.classes:
            raise InvalidInput("route: give at least one class", path=("classes",))
        _reject_useless_confidence(self.min_confidence)

    def expectation(self) -> str:
        expected = f"the class {' or '.join(self.accepted)}"
        if self.min_confidence is not None:
            expected += f", with a confidence of at least {self.min_confidence:g}"
        return expected

    def examine(self, trace: Trace) -> Assessment:
        route = trace.route
        if route is None:
            ((_, value),) = find(trace.fields, CLASS_PATH)
            return Assessment(False, format_value(value), _why_missing(trace, CLASS_PATH), where=CLASS_PATH)
        if route not in self.accepted or self.min_confidence is None:
            return Assessment(route in self.accepted, shorten(route), where=CLASS_PATH)
        ((where, confidence),) = find(trace.fields, _CONFIDENCE_PATH)
        met = _is_number(confidence) and confidence >= self.min_confidence
        return Assessment(met, f"{route}; confidence: {format_value(confidence)}", where=where)


class Field(Check, key="field"):
    """Passes when every value at this path in a pipeline's response meets all the conditions. A missing value fails.

    The check is inconclusive if an upper bound, or a pattern that forbids something, holds only because a part of the
    response was not read or a name has a typo. It is also inconclusive if the conditions hold for a tool's output, but
    not for the arguments of its call.

    Args:
        path: A dotted path or a JSONPath into the response's fields, `text`, `cards` or `events.NAME`.
        equals: The value must equal this, as JSON values do: 1 equals 1.0, but not true.
        one_of: The value must equal one of these.
        min: The value must be a number, and at least this.
        max: The value must be a number, and at most this.
        contains: The text must contain this text, the list this item, or the object this key.
        regex: The text or number must match this regular expression.
        count_min: The minimum number of items in the list, or of values that a wildcard matches.
        count_max: The maximum number of items or values.
    """

    path: Name
    _: KW_ONLY
    equals: Any = _UNSET
    one_of: Sequence[Any] | None = None
    min: float | None = None
    max: float | None = None
    contains: Any = _UNSET
    regex: Name | None = None
    count_min: Count | None = None
    count_max: Count | None = None

    @functools.cached_property
    def _conditions(self) -> dict[str, Any]:
        """The conditions that differ from their defaults."""
        return {name: self.arguments[name] for name in _CONDITION_PHRASES if name in self.arguments}

    @functools.cached_property
    def _plain_steps(self) -> list[str] | None:
        """The steps of the path, if it is a dotted path into the response's own fields, as most are."""
        steps = self.path.split(".")
        return None if is_jsonpath(self.path) or steps[0] in ("events", "text", "cards") else steps

    def validate(self) -> None:
        check_path(self.path)
        if not self._conditions:
            raise InvalidInput("the path needs a condition, such as equals, min, max, contains or regex")
        as_json(list(self._conditions.values()), "a condition")
        if self.contains == "":
            raise InvalidInput("every text contains the empty one, so the check could not fail", path=("contains",))
        for low, high in ((self.min, self.max), (self.count_min, self.count_max)):
            if low is not None and high is not None and low > high:
                raise InvalidInput("the minimum is above the maximum")
        if self._conditions == {"count_min": 0}:
            raise InvalidInput("a count of at least 0 always holds; for none, give count_max: 0")
        if self.path == _CONFIDENCE_PATH and len(self._conditions) == 1:
            _reject_useless_confidence(self.min)
        if self.regex is not None:
            with inside("regex"):
                convert({"regex": self.regex}, Regex).reject_if_useless(allow_any=False)

    def expectation(self) -> str:
        conditions = (f"{_CONDITION_PHRASES[name]} {format_value(value)}" for name, value in self._conditions.items())
        return f"{self.path} {' and '.join(conditions)}"

    def examine(self, trace: Trace) -> Assessment:
        matches = follow(trace.fields, self._plain_steps, "") if self._plain_steps else locate(trace, self.path)
        if self.count_min is not None or self.count_max is not None:
            for where, value, number in _counts(matches, self.path):
                if number is None:
                    return Assessment(False, f"{format_value(value)}, which cannot be counted", where=where)
                if number < (self.count_min or 0) or (self.count_max is not None and number > self.count_max):
                    return Assessment(False, f"a count of {number:g}", where=where)
            if self._conditions.keys() <= {"count_min", "count_max"}:
                return Assessment(True, f"a count of {number:g}", where=self.path, absence=self._absence(matches))
        if wrong := [(where, value) for where, value in matches if not self._holds(value)]:
            return self._failure(wrong, matches, trace)
        if cards := cards_with_arguments(trace):
            self._require_matching_arguments(cards, trace)
        if self.regex is not None:
            _require_no_forbidden_typo(self.regex, matches)
        return Assessment(True, format_value(matches[0][1], 80), where=self.path, absence=self._absence(matches))

    def _failure(self, wrong: list[Match], matches: list[Match], trace: Trace) -> Assessment:
        where, value = wrong[0]
        cause = ""
        if value is MISSING and len(matches) == 1:
            cause = _why_missing(trace, self.path)
        elif value is not MISSING and (self.min, self.max) != (None, None) and not _is_number(value):
            cause = "the value is not a number"
        each = (f"{path}: {format_value(item)}" for path, item in wrong)
        return Assessment(False, format_value(value) if len(wrong) == 1 else listed(each), cause, where=where)

    def _holds(self, value: Any) -> bool:
        return (
            value is not MISSING
            and (self.equals is _UNSET or _json_equals(value, self.equals))
            and (self.one_of is None or any(_json_equals(value, option) for option in self.one_of))
            and (self.min is None or (_is_number(value) and value >= self.min))
            and (self.max is None or (_is_number(value) and value <= self.max))
            and (self.contains is _UNSET or _contains(value, self.contains))
            and (self.regex is None or _matches(value, self.regex))
        )

    def _absence(self, matches: list[Match]) -> Absence | None:
        """Return what the conditions, once met, claim is not in the response."""
        value = matches[0][1]
        if self.path in ("text", "$.text") and isinstance(value, str):
            if self.regex is not None:
                return implied_absence(TimedPattern(re.compile(self.regex)), value)
            return None if value.strip() else NO_TEXT
        most = 0 if self.equals == [] else self.count_max
        if most is None:
            return None
        if (found := re.match(_CARDS_PREFIX, self.path)) and self.path[found.end() :] in ("", ".*", "[*]"):
            return CardAbsence(name=None if found[1] == "*" else found[1], most=most)
        if (found := re.fullmatch(r"events\.([^.\[]+)", self.path)) and value == []:
            return EventAbsence(name=found[1])
        return None

    def _require_matching_arguments(self, cards: list[Card], trace: Trace) -> None:
        """Raise MissingEvidence if the conditions hold for a tool's output, but not for the call's arguments."""
        if re.match(_CARDS_PREFIX, self.path):
            matches = locate(replace(trace, events=(trace.response, *cards)), self.path)
        else:
            # The field with a tool's name holds its last call.
            matches = find({card.template: card.props for card in cards}, self.path)
        for where, value in matches:
            if type(value) not in (dict, list) and value is not MISSING and not self._holds(value):
                raise MissingEvidence(
                    f"the output passes, but a call has the argument {format_value(value)} at {shorten(where)}; "
                    "to check only one of them, assert on the event that holds it"
                )


def locate(trace: Trace, path: str) -> list[Match]:
    """Return the values at a path in the response's fields, or in the views `text`, `cards` and `events.NAME`."""
    fields = trace.fields
    if path.startswith(f"{CARDS_PATH}."):
        if "[" in path:
            templates: dict[str, list[Any]] = {}
            for card in trace.cards:
                templates.setdefault(card.template, []).append(card.props)
            return find({"events": {"tpl": templates}}, path)
        _, _, template, *steps = path.split(".")
        cards = [card.props for card in trace.cards if template in ("*", card.template)]
        return _follow_in_each(cards, steps, f"{CARDS_PATH}.{template}")
    if not is_jsonpath(path):
        first, *steps = path.split(".")
        if first == "events" and steps and not steps[0].isdecimal() and not isinstance(fields.get(first), dict):
            data = [event.data for event in trace.of_type(StreamEvent) if event.name == steps[0]]
            return _follow_in_each(data, steps[1:], f"events.{steps[0]}")
        if first not in ("text", "cards"):
            return find(fields, path)
    root = {"cards": [card.props for card in trace.cards], **fields}
    if trace.final_text:
        root["text"] = trace.final_text
    return find(root, path)


def _follow_in_each(items: list[Any], steps: list[str], where: str) -> list[Match]:
    """Follow `steps` in every item, unless the first step selects items itself."""
    selects_items = not steps or steps[0] == "*" or steps[0].isdecimal()
    return follow(items, steps if selects_items else ["*", *steps], where)


def _counts(matches: list[Match], path: str) -> list[tuple[str, Any, float | None]]:
    """Count the items of a list or the matches of a wildcard, or read an object's `count`."""
    value, number = matches[0][1], None
    ends_in_a_name = re.search(r"""(?:\w|\[['"][^'"]*['"]\])$""", path)
    # Lists in several items are counted one by one.
    if len(matches) > 1 and ends_in_a_name and any(isinstance(item, list) for _, item in matches):
        return [(where, item, len(item) if isinstance(item, list) else None) for where, item in matches]
    if len(matches) == 1 and isinstance(value, list):
        number = len(value)
    elif re.search(r"\*|\.\.|\[\?|\[[-\d]*:", path):
        number = sum(item is not MISSING for _, item in matches) or None
    elif len(matches) == 1 and isinstance(value, dict) and _is_number(value.get("count")):
        return [(path, value, float(value["count"]))]
    return [(path, value, number)]


def _why_missing(trace: Trace, path: str) -> str:
    """Return what the response has at the step where a dotted path ends, with advice."""
    if is_jsonpath(path) or path.startswith("events."):
        return ""
    value = trace.fields
    reached: list[str] = []
    for step in path.split("."):
        if not isinstance(value, dict):
            break
        if step not in value:
            advice = "if the pipeline keeps it elsewhere, say where in [pipeline.fields]"
            if guess := nearest(step, list(value)[:200]):
                advice = f"did you mean {'.'.join([*reached, guess])}?"
            return f"{'.'.join(reached) or 'the response'} has: {shorten(names(value))}; {advice}"
        value = value[step]
        reached.append(step)
    return ""


def _require_no_forbidden_typo(regex: str, matches: list[Match]) -> None:
    """Raise MissingEvidence if a name, such as a class, passes only because the pattern forbids a typo for it."""
    forbidden = [word for group in re.findall(r"\(\?!([^)]*)", regex) for word in re.findall(r"[\w-]{4,}", group)]
    for _, value in matches:
        if isinstance(value, str) and " " not in value and (word := near_miss(value, forbidden)):
            actual = format_value(value)
            raise MissingEvidence(f"the pattern forbids {word!r}, and the value is {actual}; is that intended?")


def _reject_useless_confidence(minimum: float | None) -> None:
    if minimum is not None and minimum <= 0:
        raise InvalidInput(f"a confidence of at least {minimum:g} always holds, so the check could not fail")


def _is_number(value: Any) -> bool:
    return type(value) in (int, float)


def _json_equals(value: Any, expected: Any) -> bool:
    """Compare as JSON does: 1 equals 1.0, but true does not equal 1."""
    if isinstance(value, dict) and isinstance(expected, dict):
        return value.keys() == expected.keys() and all(_json_equals(value[key], expected[key]) for key in value)
    if isinstance(value, list) and isinstance(expected, list):
        return len(value) == len(expected) and all(map(_json_equals, value, expected))
    return bool(value == expected) and isinstance(value, bool) == isinstance(expected, bool)


def _contains(value: Any, part: Any) -> bool:
    if isinstance(value, list):
        return any(_json_equals(item, part) for item in value)
    return isinstance(value, str | dict) and isinstance(part, str) and part in value


def _matches(value: Any, pattern: str) -> bool:
    return (isinstance(value, str) or _is_number(value)) and bool(TimedPattern(re.compile(pattern)).search(str(value)))
