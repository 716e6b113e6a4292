"""Checks on the values in a pipeline's response."""

from __future__ import annotations

import functools
import re
from collections.abc import Sequence
from dataclasses import KW_ONLY
from typing import Any

import msgspec

from dryrig.checks.absence import Absence
from dryrig.checks.base import Check, Count, Finding, Name, Regex
from dryrig.checks.causes import listed, names
from dryrig.checks.output import NO_TEXT, absence_behind
from dryrig.checks.raw_calls import WITH_OUTPUTS, cards_as_asked
from dryrig.checks.typos import near_miss
from dryrig.checks.unread_cards import CardAbsence, EventAbsence
from dryrig.core.errors import InvalidInput, MissingEvidence, nearest
from dryrig.core.events import StreamEvent
from dryrig.core.regex_lint import why_unusable
from dryrig.core.regex_search import Limited
from dryrig.core.text import shorten
from dryrig.core.trace import Trace
from dryrig.core.value_paths import MISSING, Match, check_path, find, follow, is_jsonpath, shown
from dryrig.files.validation import as_json, inside

CLASS_PATH = "classification.class"
CARDS_PATH = "events.tpl"
REMAP_HINT = "if the pipeline keeps it elsewhere, say where in [pipeline.fields]"

_CONFIDENCE_PATH = "classification.confidence"
# The start of a path to the cards, with their template; and a path that ends at the events of one name.
_OF_CARDS = re.compile(r"(?:\$\.)?(?:cards|events\.tpl(?:\.([^.\[]+))?)(?![\w-])")
_OF_EVENTS = re.compile(r"events\.([^.\[]+)")
_BEHIND_FIELDS = ("events", "text", "cards")
# Not None, because a field may be expected to be null.
_NOT_GIVEN: Any = msgspec.UNSET


class Route(Check, key="route"):
    """The pipeline gave the query this class, or one of these, with at least this confidence."""

    classes: Name | Sequence[Name]
    _: KW_ONLY
    min_confidence: float | None = None

    dimension = "route"

    def validate(self) -> None:
        if not self.classes:
            raise InvalidInput("route: give at least one class", path=("classes",))
        if self.min_confidence is not None:
            _refuse_no_confidence(self.min_confidence)

    @functools.cached_property
    def accepted(self) -> tuple[str, ...]:
        return (self.classes,) if isinstance(self.classes, str) else tuple(self.classes)

    def expectation(self) -> str:
        sure = "" if self.min_confidence is None else f", with a confidence of at least {self.min_confidence:g}"
        return f"the class {' or '.join(self.accepted)}{sure}"

    def examine(self, trace: Trace) -> Finding:
        route = trace.route
        if route is None:
            ((_, value),) = find(trace.fields, CLASS_PATH)
            return Finding(False, shown(value), _why_missing(trace, CLASS_PATH), where=CLASS_PATH)
        if route not in self.accepted or self.min_confidence is None:
            return Finding(route in self.accepted, shorten(route), where=CLASS_PATH)
        ((where, confidence),) = find(trace.fields, _CONFIDENCE_PATH)
        met = _is_number(confidence) and confidence >= self.min_confidence
        return Finding(met, f"{route}; confidence: {shown(confidence)}", where=where)


class Field(Check, key="field"):
    """Every value that this dotted path or JSONPath leads to meets the conditions. A missing one meets none."""

    path: Name
    _: KW_ONLY
    equals: Any = _NOT_GIVEN
    one_of: Sequence[Any] | None = None
    min: float | None = None
    max: float | None = None
    contains: Any = _NOT_GIVEN
    regex: Name | None = None
    count_min: Count | None = None
    count_max: Count | None = None

    def validate(self) -> None:
        check_path(self.path)
        if not self._conditions():
            raise InvalidInput(f"{self.path} needs a condition, such as equals, min, max, contains or regex")
        as_json([value for _, value in self._conditions()], self.path)
        if self.contains == "":
            raise InvalidInput("every text contains the empty one, so the check could not fail", path=("contains",))
        for low, high in ((self.min, self.max), (self.count_min, self.count_max)):
            if low is not None and high is not None and low > high:
                raise InvalidInput(f"{self.path}: the minimum is above the maximum")
        if self.count_min == 0 and len(self._conditions()) == 1:
            raise InvalidInput(f"{self.path}: a count of at least 0 always holds; for none, give count_max: 0")
        if self.path == _CONFIDENCE_PATH and self.min is not None and len(self._conditions()) == 1:
            _refuse_no_confidence(self.min)
        if self.regex is not None:
            with inside("regex"):
                try:
                    Regex(self.regex)
                except ValueError as error:
                    raise InvalidInput(f"{self.path}: {error}") from None
                if reason := why_unusable(self.regex):
                    raise InvalidInput(f"{self.path}: /{shorten(self.regex)}/ cannot be used: {reason}")

    def _conditions(self) -> list[tuple[str, Any]]:
        anything = {"equal to": self.equals, "containing": self.contains}
        others = {"one of": self.one_of, "at least": self.min, "at most": self.max, "matching": self.regex}
        others |= {"with a count of at least": self.count_min, "with a count of at most": self.count_max}
        given = [(words, value) for words, value in anything.items() if value is not _NOT_GIVEN]
        return given + [(words, value) for words, value in others.items() if value is not None]

    def expectation(self) -> str:
        return f"{self.path} " + " and ".join(f"{words} {shown(value)}" for words, value in self._conditions())

    @functools.cached_property
    def _plain_steps(self) -> list[str] | None:
        """The steps of a dotted path that leads into the response's own fields, as most do."""
        steps = self.path.split(".")
        return None if is_jsonpath(self.path) or steps[0] in _BEHIND_FIELDS else steps

    def examine(self, trace: Trace) -> Finding:
        matches = follow(trace.fields, self._plain_steps, "") if self._plain_steps else locate(trace, self.path)
        if self.count_min is not None or self.count_max is not None:
            for where, value, number in _counts(matches, self.path):
                if number is None:
                    return Finding(False, f"{shown(value)}, which cannot be counted", where=where)
                if number < (self.count_min or 0) or (self.count_max is not None and number > self.count_max):
                    return Finding(False, f"a count of {number:g}", where=where)
            if all("count" in words for words, _ in self._conditions()):
                return Finding(True, f"a count of {number:g}", where=self.path, absence=self._absence(trace, matches))
        wrong = [(where, value) for where, value in matches if not self._holds(value)]
        if not wrong:
            if trace.response.dialect in WITH_OUTPUTS:
                self._doubt_arguments(trace)
            if self.regex is not None:
                self._doubt_forbidden_words(self.regex, matches)
            return Finding(True, shown(matches[0][1], 80), where=self.path, absence=self._absence(trace, matches))
        where, value = wrong[0]
        cause = _why_missing(trace, self.path) if value is MISSING and len(matches) == 1 else ""
        if value is not MISSING and (self.min, self.max) != (None, None) and not _is_number(value):
            cause = "it is not a number"
        observed = shown(value) if len(wrong) == 1 else listed(f"{at}: {shown(item)}" for at, item in wrong)
        return Finding(False, observed, cause, where=where)

    def _absence(self, trace: Trace, matches: list[Match]) -> Absence | None:
        """What the conditions, which are met, say is not in the response."""
        value = matches[0][1]
        if self.path in ("text", "$.text") and isinstance(value, str):
            if self.regex is not None:
                return absence_behind(Limited(re.compile(self.regex)), value)
            return None if value.strip() else NO_TEXT
        most = 0 if self.equals == [] else self.count_max
        if most is None:
            return None
        if (found := _OF_CARDS.match(self.path)) and self.path[found.end() :] in ("", ".*", "[*]"):
            return CardAbsence("cards", name=None if found[1] == "*" else found[1], most=most)
        if (found := _OF_EVENTS.fullmatch(self.path)) and value == []:
            return EventAbsence("cards", name=found[1])
        return None

    def _doubt_arguments(self, trace: Trace) -> None:
        """Raise MissingEvidence if the conditions hold for a tool's output, but not for what it was called with."""
        if not (cards := cards_as_asked(trace)):
            return
        if _OF_CARDS.match(self.path):
            matches = locate(msgspec.structs.replace(trace, events=(trace.response, *cards)), self.path)
        else:
            # The field of a tool's name holds its last call.
            matches = find({card.template: card.props for card in cards}, self.path)
        for where, value in matches:
            if type(value) not in (dict, list) and value is not MISSING and not self._holds(value):
                raise MissingEvidence(
                    f"it holds for the tool's output, but a call has the argument {shown(value)} at {shorten(where)}; "
                    "to check only one of them, assert on the event that holds it"
                )

    def _doubt_forbidden_words(self, regex: str, matches: list[Match]) -> None:
        """Raise MissingEvidence if a name such as a class passes because the pattern forbids a typo for it."""
        forbidden = [word for group in re.findall(r"\(\?!([^)]*)", regex) for word in re.findall(r"[\w-]{4,}", group)]
        for _, value in matches:
            if isinstance(value, str) and " " not in value and (word := near_miss(value, forbidden)):
                raise MissingEvidence(f"the pattern forbids {word!r}, and the value is {shown(value)}; is that meant?")

    def _holds(self, value: Any) -> bool:
        return (
            value is not MISSING
            and (self.equals is _NOT_GIVEN or _same(value, self.equals))
            and (self.one_of is None or any(_same(value, option) for option in self.one_of))
            and (self.min is None or (_is_number(value) and value >= self.min))
            and (self.max is None or (_is_number(value) and value <= self.max))
            and (self.contains is _NOT_GIVEN or _contains(value, self.contains))
            and (self.regex is None or _matches(value, self.regex))
        )


def locate(trace: Trace, path: str) -> list[Match]:
    """The response's own fields come first. Behind them stand `text`, `cards` and `events.NAME`."""
    fields = trace.fields
    if path.startswith(f"{CARDS_PATH}."):
        if "[" in path:
            templates: dict[str, list[Any]] = {}
            for card in trace.cards:
                templates.setdefault(card.template, []).append(card.props)
            return find({"events": {"tpl": templates}}, path)
        _, _, template, *steps = path.split(".")
        cards = [card.props for card in trace.cards if template in ("*", card.template)]
        return _in_each(cards, steps, f"{CARDS_PATH}.{template}")
    if not is_jsonpath(path):
        first, *steps = path.split(".")
        if first == "events" and steps and not steps[0].isdecimal() and not isinstance(fields.get(first), dict):
            data = [event.data for event in trace.of_type(StreamEvent) if event.name == steps[0]]
            return _in_each(data, steps[1:], f"events.{steps[0]}")
        if first not in ("text", "cards"):
            return find(fields, path)
    behind = {"cards": [card.props for card in trace.cards]}
    return find({**behind, **fields, **({"text": trace.final_text} if trace.final_text else {})}, path)


def _in_each(items: list[Any], steps: list[str], where: str) -> list[Match]:
    picks = not steps or steps[0] == "*" or steps[0].isdecimal()
    return follow(items, steps if picks else ["*", *steps], where)


def _counts(matches: list[Match], path: str) -> list[tuple[str, Any, float | None]]:
    """Where a path names a list in each of several items, every such list is counted by itself."""
    ends_in_a_name = re.search(r"""(?:\w|\[['"][^'"]*['"]\])$""", path)
    if len(matches) > 1 and ends_in_a_name and any(isinstance(value, list) for _, value in matches):
        return [(where, value, len(value) if isinstance(value, list) else None) for where, value in matches]
    return [(path, matches[0][1], _count(matches, path))]


def _count(matches: list[Match], path: str) -> float | None:
    """The items of a list, or else the matches of a path that can have several."""
    value = matches[0][1]
    if len(matches) == 1 and isinstance(value, list):
        return len(value)
    if re.search(r"\*|\.\.|\[\?|\[[-\d]*:", path):
        return sum(item is not MISSING for _, item in matches) or None
    if len(matches) == 1 and isinstance(value, dict) and _is_number(value.get("count")):
        return float(value["count"])
    return None


def _why_missing(trace: Trace, path: str) -> str:
    if is_jsonpath(path) or path.startswith("events."):
        return ""
    value, reached = trace.fields, list[str]()
    for step in path.split("."):
        if not isinstance(value, dict):
            break
        if step not in value:
            guess = nearest(step, list(value)[:200])
            advice = f"did you mean {'.'.join([*reached, guess])}?" if guess else REMAP_HINT
            return f"{'.'.join(reached) or 'the response'} has: {shorten(names(value))}; {advice}"
        value = value[step]
        reached.append(step)
    return ""


def _refuse_no_confidence(least: float) -> None:
    if least <= 0:
        raise InvalidInput(f"a confidence of at least {least:g} always holds, so the check could not fail")


def _is_number(value: Any) -> bool:
    return type(value) in (int, float)


def _same(value: Any, expected: Any) -> bool:
    """As JSON compares: 1 is 1.0, but true is not 1."""
    if isinstance(value, dict) and isinstance(expected, dict):
        return value.keys() == expected.keys() and all(_same(value[key], expected[key]) for key in value)
    if isinstance(value, list) and isinstance(expected, list):
        return len(value) == len(expected) and all(map(_same, value, expected))
    return bool(value == expected) and isinstance(value, bool) == isinstance(expected, bool)


def _contains(value: Any, part: Any) -> bool:
    if isinstance(value, list):
        return any(_same(item, part) for item in value)
    return isinstance(value, str | dict) and isinstance(part, str) and part in value


def _matches(value: Any, pattern: str) -> bool:
    return (isinstance(value, str) or _is_number(value)) and bool(Limited(re.compile(pattern)).search(str(value)))
