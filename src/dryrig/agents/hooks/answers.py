"""Parses a hook's output into a `HookAnswer`: nothing, plain text, or JSON checked against the event's schema."""

from __future__ import annotations

import itertools
import json
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import Any

from dryrig.agents.hooks.events import EventSpec, Schema
from dryrig.core.diagnostics import Diagnostic
from dryrig.core.text import shorten
from dryrig.core.typos import nearest
from dryrig.rules.hook_output import INVALID_OUTPUT

_MAX_OBJECTS_TRIED = 50
_TYPE_NAMES = {str: "a string", bool: "true or false", dict: "an object", list: "a list of strings"}


class AnswerKind(Enum):
    """How the CLI classifies a hook's output."""

    EMPTY = auto()
    TEXT = auto()
    JSON = auto()
    MALFORMED = auto()  # It looks like JSON, but does not parse.
    INVALID = auto()  # It parses, but breaks the schema.
    WRONG_EVENT = auto()  # It is a valid answer to another event.
    DISCARDED = auto()  # It is not used, and the reason is already reported.


class Decision(Enum):
    """What a hook decides about the action."""

    BLOCK = auto()
    DEFER = auto()  # The turn ends, with the action waiting for a decision.
    ASK = auto()
    APPROVE = auto()


@dataclass(frozen=True)
class DecisionKey:
    """One way to state a decision in a JSON answer. Paths have dots between the keys.

    Attributes:
        path: Where the decision is.
        value: The value that states it.
        decision: What that value means.
        reason: Where its reason may be. The first that is not empty counts.
        events: The only events on which it counts. By default it counts wherever the schema has the key.
    """

    path: str
    value: str
    decision: Decision
    reason: tuple[str, ...] = ()
    events: tuple[str, ...] = ()


@dataclass(frozen=True)
class HookAnswer:
    """A hook's parsed output.

    Attributes:
        kind: How the CLI classifies it.
        text: The trimmed output.
        data: The JSON object as the hook wrote it.
        fields: The keys of `data` that take effect.
        error: Why the CLI rejects the output, if it does.
        rejected_part: What the CLI rejects, as a message names it.
    """

    kind: AnswerKind
    text: str = ""
    data: Mapping[str, Any] = field(default_factory=dict)
    fields: Mapping[str, Any] = field(default_factory=dict)
    error: Diagnostic | None = None
    rejected_part: str = "the whole output"


def validate_answer(
    format: AnswerFormat, events: Mapping[str, EventSpec], event: str, answer: HookAnswer
) -> HookAnswer:
    """Check a JSON answer against the schema of its event, and return it with its `fields` or its `error` set."""
    if answer.kind is not AnswerKind.JSON:
        return answer
    schema = events[event].answer or {}
    if error := next(format.schema_errors(events[event], event, answer.data, schema), None):
        return replace(answer, kind=AnswerKind.INVALID, error=error)
    return replace(answer, fields=format.known_fields(answer.data, schema))


@dataclass(frozen=True, kw_only=True)
class AnswerFormat:
    """The JSON answers that one CLI reads from hooks. The schema of each event is in its `EventSpec`.

    Attributes:
        whitespace: The characters that the CLI trims from the output.
        json_pattern: A regular expression for the trimmed output that the CLI parses as a JSON object.
        decisions: The ways to state a decision. The first that an answer uses counts.
        context: The paths of text for the model.
        new_input: The paths of a replacement for the tool's input.
        user_message: The key of a message for the user.
        halt: The key that ends the turn when it is false.
        halt_reason: The key of the reason for ending the turn.
        marker_keys: The top-level keys that show a JSON object to be meant as an answer.
        required_keys: The keys that must be present wherever a schema has them.
        synonyms: Values that hook authors confuse, each with the one to suggest.
        null_is_missing: Whether null counts as leaving the key out, unless the key takes true or false.
        reject_key: Returns the error for an unknown key, given the event, its name, the key's path and the schema at
            that level. None if the CLI ignores unknown keys.
        validate: Checks a parsed or malformed answer, as `validate_answer` does.
    """

    whitespace: str = " \t\r\n"
    json_pattern: str = r"\{.*\}"
    decisions: tuple[DecisionKey, ...] = ()
    context: tuple[str, ...] = ()
    new_input: tuple[str, ...] = ()
    user_message: str = ""
    halt: str = ""
    halt_reason: str = ""
    marker_keys: Collection[str] = ()
    required_keys: tuple[str, ...] = ()
    synonyms: Mapping[str, str] = field(default_factory=dict)
    null_is_missing: bool = False
    reject_key: Callable[[EventSpec, str, tuple[str, ...], Schema], Diagnostic] | None = None
    validate: Callable[[AnswerFormat, Mapping[str, EventSpec], str, HookAnswer], HookAnswer] = validate_answer

    def trim(self, text: object) -> str:
        """Return `text` trimmed as the CLI trims it, or "" if it is not a string."""
        return text.strip(self.whitespace) if isinstance(text, str) else ""

    def parse(self, events: Mapping[str, EventSpec], event: str, output: str) -> HookAnswer:
        """Return a hook's output on `event`, as the CLI reads it."""
        text = self.trim(output)
        if not re.fullmatch(self.json_pattern, text, re.DOTALL):
            return HookAnswer(AnswerKind.TEXT if text else AnswerKind.EMPTY, text)
        try:
            answer = HookAnswer(AnswerKind.JSON, text, parse_json(text))
        except ValueError as error:
            answer = malformed_answer(text, error)
        return self.validate(self, events, event, answer)

    def decision_in(self, event: str, fields: Mapping[str, Any]) -> tuple[Decision | None, str]:
        """Return the decision that an answer's `fields` state, if any, and its reason."""
        for key in self.decisions:
            if (not key.events or event in key.events) and lookup(fields, key.path) == key.value:
                reasons = (lookup(fields, path) for path in key.reason)
                return key.decision, next(filter(None, reasons), "")
        return None, ""

    def contains_answer(self, text: str) -> bool:
        """Return whether a JSON object meant for the CLI appears anywhere in `text`."""
        for start in itertools.islice(re.finditer(r'\{\s*"', text), _MAX_OBJECTS_TRIED):
            try:
                value, _ = json.JSONDecoder().raw_decode(text, start.start())
            except (ValueError, RecursionError):
                continue
            if any(key in value for key in self.marker_keys):
                return True
        return False

    def known_fields(self, data: Mapping[str, Any], schema: Schema) -> dict[str, Any]:
        """Return a valid answer without the keys that the CLI does not read."""
        fields = {}
        for key, value in data.items():
            if key in schema and not (value is None and self.null_is_missing):
                fields[key] = self.known_fields(value, schema[key]) if isinstance(schema[key], dict) else value
        return fields

    def schema_errors(
        self, spec: EventSpec, event: str, data: Mapping[str, Any], schema: Schema, parents: tuple[str, ...] = ()
    ) -> Iterator[Diagnostic]:
        """Yield each way in which `data`, the object at the path `parents` of an answer, breaks `schema`."""
        for key, value in data.items():
            expected, path = schema.get(key), (*parents, key)
            if expected is None:
                if self.reject_key:
                    yield self.reject_key(spec, event, path, schema)
            elif value is None and self.null_is_missing and expected is not bool:
                continue
            elif isinstance(expected, dict) and isinstance(value, dict):
                yield from self.schema_errors(spec, event, value, expected, path)
            elif isinstance(expected, tuple):
                if value not in expected:
                    message = f"{'.'.join(path)} is {describe_value(value)} but takes only {', '.join(expected)}"
                    yield INVALID_OUTPUT.report(message, fix=self._fix_for_value(event, value, expected))
            elif type_name := _missed_type(value, expected):
                fix = f"make it {type_name} or leave the key out"
                yield INVALID_OUTPUT.report(f"{'.'.join(path)} is {describe_value(value)}", fix=fix)
        for key in self.required_keys:
            if key in schema and data.get(key) is None:
                example = event if event in schema[key] else schema[key][-1]
                yield INVALID_OUTPUT.report(f"{'.'.join(parents)} has no {key}", fix=f'add "{key}": "{example}"')

    def _fix_for_value(self, event: str, value: object, allowed: tuple[str, ...]) -> str:
        word = str(value).lower()
        for guess in (event, self.synonyms.get(word), nearest(word, allowed)):
            if guess in allowed:
                return f'write "{guess}"'
        return "choose one or leave the key out"


def _missed_type(value: Any, expected: Any) -> str | None:
    """Return the name of the expected type, if `value` is not of it."""
    expected_type = dict if isinstance(expected, dict) else expected
    fits = isinstance(value, expected_type)
    if fits and expected_type is list:
        fits = all(isinstance(item, str) for item in value)
    return None if fits else _TYPE_NAMES[expected_type]


def _reject_constant(constant: str) -> None:
    raise ValueError(f"{constant} is not JSON")


# Python's int() rejects very long numbers, which the CLIs accept.
_DECODER = json.JSONDecoder(
    parse_constant=_reject_constant, parse_int=lambda digits: int(digits) if len(digits) < 300 else float(digits)
)


def parse_json(text: str) -> Any:
    """Parse strict JSON, which has no NaN. Raises ValueError."""
    try:
        return _DECODER.decode(text)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def malformed_answer(text: str, error: Exception) -> HookAnswer:
    """Return the answer for output that failed to parse with `error`."""
    if isinstance(error, json.JSONDecodeError) and error.msg == "Extra data":
        cause, fix = "more follows the first object", "print exactly one"
    else:
        cause, fix = str(error), "build it with an encoder"
    diagnostic = INVALID_OUTPUT.report(f"it is not valid JSON: {cause}", fix=fix)
    return HookAnswer(AnswerKind.MALFORMED, text, error=diagnostic, rejected_part="stdout")


def lookup(data: Mapping[str, Any], *paths: str) -> Any:
    """Return the value at the first of the dotted `paths` that has one, or None."""
    for path in paths:
        value: Any = data
        for key in path.split("."):
            value = value.get(key) if isinstance(value, dict) else None
        if value is not None:
            return value
    return None


def describe_value(value: Any) -> str:
    """Return a short form of a JSON value, for a message."""
    if isinstance(value, dict):
        return "an object"
    return "a list" if isinstance(value, list) else shorten(json.dumps(value), 60)
