"""Parses a hook's output into a `HookAnswer`: nothing, plain text, or JSON checked against the event's schema."""

import itertools
import json
import re
from collections.abc import Iterator, Mapping
from enum import Enum, auto
from typing import Any, ClassVar, NamedTuple

import msgspec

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


class Decision(Enum):
    """What a hook decides about the action."""

    BLOCK = auto()
    DEFER = auto()  # The turn ends, with the action waiting for a decision.
    ASK = auto()
    APPROVE = auto()


class DecisionKey(NamedTuple):
    """One way to state a decision in a JSON answer: `value` at the dotted `path`."""

    path: str
    value: str
    decision: Decision
    reason_paths: tuple[str, ...] = ()
    only_on: tuple[str, ...] = ()  # By default it counts on every event whose schema has the key.


class HookAnswer(msgspec.Struct, frozen=True):
    """A hook's parsed output. `data` is the JSON object as written, and `fields` the part of it that takes effect."""

    kind: AnswerKind
    text: str
    data: Mapping[str, Any] = {}
    fields: Mapping[str, Any] = {}
    error: Diagnostic | None = None
    rejected_part: str = "the whole output"


class AnswerParser:
    """Parses the answers to one event. Each CLI has a subclass. By default, unknown keys are ignored."""

    whitespace = " \t\r\n"
    json_pattern = r"\{.*\}"  # The trimmed output that the CLI parses as JSON.
    decisions: tuple[DecisionKey, ...] = ()  # The first that an answer uses counts.
    context_paths: tuple[str, ...] = ()
    new_input_paths: tuple[str, ...] = ()
    marker_keys: tuple[str, ...] = ()  # The top-level keys that show an object to be meant as an answer.
    synonyms: ClassVar[Mapping[str, str]] = {}  # Values that authors confuse, each with the one to suggest.

    def __init__(self, events: Mapping[str, EventSpec], event: str) -> None:
        self.events, self.event, self.spec = events, event, events[event]
        self.schema = self.spec.answer or {}

    def trim(self, text: object) -> str:
        """Return `text` trimmed as the CLI trims it, or "" if it is not a string."""
        return text.strip(self.whitespace) if isinstance(text, str) else ""

    def parse(self, output: str) -> HookAnswer:
        text = self.trim(output)
        if not text or not re.fullmatch(self.json_pattern, text, re.DOTALL):
            return HookAnswer(AnswerKind.TEXT if text else AnswerKind.EMPTY, text)
        try:
            data = self.decode(text)
        except ValueError as error:
            if isinstance(error, json.JSONDecodeError) and error.msg == "Extra data":
                return malformed(text, "it is not valid JSON: more follows the first object", "print exactly one")
            return malformed(text, f"it is not valid JSON: {error}", "build it with an encoder")
        return self.validate(text, data)

    def decode(self, text: str) -> Any:
        """Parse strict JSON, which has no NaN. Raises ValueError."""
        try:
            return _DECODER.decode(text)
        except RecursionError:
            raise ValueError("it is nested too deeply") from None

    def validate(self, text: str, data: Mapping[str, Any]) -> HookAnswer:
        if error := next(self.schema_errors(data, self.schema), None):
            return HookAnswer(AnswerKind.INVALID, text, data, error=error)
        return HookAnswer(AnswerKind.JSON, text, data, self.known_fields(data, self.schema))

    def decision_in(self, fields: Mapping[str, Any]) -> tuple[Decision | None, str]:
        """Return the decision that an answer states, if any, and its reason."""
        for key in self.decisions:
            if fields and (not key.only_on or self.event in key.only_on) and lookup(fields, key.path) == key.value:
                return key.decision, next(filter(None, (lookup(fields, path) for path in key.reason_paths)), "")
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
        return {
            key: self.known_fields(value, schema[key]) if isinstance(schema[key], dict) else value
            for key, value in data.items()
            if key in schema
        }

    def schema_errors(self, data: Mapping[str, Any], schema: Schema, prefix: str = "") -> Iterator[Diagnostic]:
        """Yield each way in which an object breaks `schema`. `prefix` is its path in the answer, with a final dot."""
        for key, value in data.items():
            yield from self.key_errors(key, value, schema, prefix)

    def key_errors(self, key: str, value: Any, schema: Schema, prefix: str) -> Iterator[Diagnostic]:
        expected = schema.get(key, object)
        if isinstance(expected, dict) and isinstance(value, dict):
            yield from self.schema_errors(value, expected, f"{prefix}{key}.")
        elif isinstance(expected, tuple):
            if value not in expected:
                message = f"{prefix}{key} is {describe_value(value)} but takes only {', '.join(expected)}"
                yield INVALID_OUTPUT.report(message, fix=self._fix_for_value(str(value).lower(), expected))
        else:
            kind = dict if isinstance(expected, dict) else expected
            if not isinstance(value, kind) or (kind is list and not all(isinstance(item, str) for item in value)):
                fix = f"make it {_TYPE_NAMES[kind]} or leave the key out"
                yield INVALID_OUTPUT.report(f"{prefix}{key} is {describe_value(value)}", fix=fix)

    def _fix_for_value(self, word: str, allowed: tuple[str, ...]) -> str:
        for guess in (self.event, self.synonyms.get(word), nearest(word, allowed)):
            if guess in allowed:
                return f'write "{guess}"'
        return "choose one or leave the key out"


def _reject_constant(constant: str) -> None:
    raise ValueError(f"{constant} is not JSON")


# Python's int() rejects very long numbers, which the CLIs accept.
_DECODER = json.JSONDecoder(
    parse_constant=_reject_constant, parse_int=lambda digits: int(digits) if len(digits) < 300 else float(digits)
)


def malformed(text: str, cause: str, fix: str) -> HookAnswer:
    return HookAnswer(AnswerKind.MALFORMED, text, error=INVALID_OUTPUT.report(cause, fix=fix), rejected_part="stdout")


def lookup(data: Any, path: str) -> Any:
    """Return the value at a dotted path, or None."""
    for key in path.split("."):
        data = data.get(key) if isinstance(data, dict) else None
    return data


def describe_value(value: Any) -> str:
    if isinstance(value, dict):
        return "an object"
    return "a list" if isinstance(value, list) else shorten(json.dumps(value), 60)
