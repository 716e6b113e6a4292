"""The `Check` base class, the types of its arguments, and the parser for checks in case files."""

from __future__ import annotations

import contextlib
import functools
import os
import re
import typing
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Annotated, Any, ClassVar, dataclass_transform

import msgspec
from msgspec.structs import FieldInfo, asdict, replace

from dryrig.checks.evidence.attempts import Absence
from dryrig.checks.evidence.near_misses import looks_like_pattern
from dryrig.core.errors import InvalidInput, MissingEvidence
from dryrig.core.events import Event
from dryrig.core.outcomes import CheckResult, Outcome
from dryrig.core.patterns.lint import swallowed_escape, why_unmatchable, why_unusable
from dryrig.core.patterns.search import TimedPattern
from dryrig.core.placeholders import pattern_of_filled
from dryrig.core.text import quote, shorten
from dryrig.core.trace import Trace
from dryrig.core.typos import unknown
from dryrig.files.validation import convert, inside, reject_unknown_keys

Name = Annotated[str, msgspec.Meta(min_length=1)]
Count = Annotated[int, msgspec.Meta(ge=0)]

# The arguments that hold a Python function.
FUNCTION_ARGUMENTS = ("function", "where", "judge")
_ADVICE = {
    name: f"to check one turn, write `turn: {{number: {number}, checks: [...]}}`"
    for name, number in (("turn", 2), ("last", "last"))
}

# Every check, by its name in case files.
REGISTRY: dict[str, type[Check]] = {}


class Regex(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A regular expression: `{regex: ...}` in a case file, or a compiled pattern in Python."""

    regex: Name

    def __post_init__(self) -> None:
        try:
            re.compile(self.regex)
        except (re.error, RecursionError, OverflowError) as error:
            raise ValueError(f"not a valid regular expression: {error}") from None
        if reason := why_unmatchable(self.regex):
            raise ValueError(f"{self} cannot match as intended: {reason}")

    def __str__(self) -> str:
        return f"/{shorten(self.regex)}/"

    def reject_if_useless(self, *, allow_any: bool = True) -> None:
        """Raise InvalidInput if the pattern matches every text or none. In a filter, a plain `.*` is deliberate."""
        if not (allow_any and self.regex == ".*") and (reason := why_unusable(self.regex)):
            raise InvalidInput(f"{self} cannot be used: {reason}")


# Callers may pass the wider types. msgspec validates against the narrower ones, after `as_data`.
if typing.TYPE_CHECKING:
    Text = str | re.Pattern[str] | Regex
    PathName = str | os.PathLike[str]
else:
    Text = Name | Regex
    PathName = Name


def pattern_of(text: Text) -> TimedPattern:
    """Return the pattern to search with. Plain text matches literally, whether or not its accents are composed."""
    if isinstance(text, str):
        forms = (text, unicodedata.normalize("NFC", text), unicodedata.normalize("NFD", text))
        return TimedPattern(re.compile("|".join(map(re.escape, dict.fromkeys(forms)))))
    return TimedPattern(re.compile(text.regex if isinstance(text, Regex) else text))


def show(text: Text) -> str:
    return quote(text) if isinstance(text, str) else str(text)


def as_tuple(value: str | Iterable[str]) -> tuple[str, ...]:
    """Normalise an argument that is one name or several."""
    return (value,) if isinstance(value, str) else tuple(value)


class InvalidArgument(InvalidInput):
    """Raised when an argument of a check, `value`, does not have the type `expected_type`."""

    value: object
    expected_type: object

    def cause_for(self, name: str) -> str:
        """Return the cause as it reads if the user knows the value by another name."""
        try:
            convert(self.value, self.expected_type, name)
        except InvalidInput as error:
            return error.cause
        return self.cause


class Assessment(msgspec.Struct, frozen=True, gc=False):
    """What a check found in a trace. The text fields become those of its `CheckResult`."""

    met: bool
    observed: str
    cause: str = ""
    note: str = ""
    where: str = ""
    # Set by a check that is met because something did not happen, so that the evidence for that is verified.
    absence: Absence | None = None


class _CheckType(msgspec.StructMeta):
    """Registers a check under its `key`, and lets its fields use the `KW_ONLY` marker of dataclasses."""

    def __new__(cls, name: str, bases: Any, namespace: dict[str, Any], key: str = "", **options: Any) -> Any:
        annotations = namespace.get("__annotations__", {})
        if "_" in annotations:
            # `kw_only` applies to all the fields of a Struct, so those before the marker move to a base class.
            names = list(annotations)
            positional = {field: annotations.pop(field) for field in names[: names.index("_")]}
            parent = {field: namespace.pop(field) for field in positional if field in namespace}
            parent |= {"__annotations__": positional, "__module__": namespace["__module__"]}
            bases, options["kw_only"] = (super().__new__(cls, name, bases, parent),), True
            del annotations["_"]
        check_type: Any = super().__new__(cls, name, bases, namespace, **options)
        if key:
            check_type.key, REGISTRY[key] = key, check_type
        return check_type


@dataclass_transform(frozen_default=True)
class Check(msgspec.Struct, metaclass=_CheckType, frozen=True, dict=True):
    """An immutable expectation about a trace. Pass it to `trace.expect`, or call it with a trace.

    The fields of a subclass are its arguments. It implements `expectation` and `examine`, and its `key` is its name
    in case files.
    """

    key: ClassVar[str]
    dimension: ClassVar[str] = ""

    def __post_init__(self) -> None:
        for name, field in fields_of(type(self)).items():
            if (value := getattr(self, name)) is not field.default:
                with inside(name):
                    msgspec.structs.force_setattr(self, name, self._parse_argument(name, value, field.type))
        self.validate()

    def _parse_argument(self, name: str, value: Any, annotation: Any) -> Any:
        if name == "checks":
            return parse_checks(value)
        if name in FUNCTION_ARGUMENTS:
            if not callable(value):
                raise InvalidInput(f"{self.key}: {name} must be a Python function")
            return value
        value = map_leaves(as_data, value)
        try:
            value = convert(value, annotation, f"{self.key}.{name}")
        except InvalidInput as error:
            invalid = InvalidArgument(error.cause, path=error.path)
            invalid.value, invalid.expected_type = value, annotation
            raise invalid from None
        if isinstance(value, Regex):
            value.reject_if_useless(allow_any=name != "text")
        elif isinstance(value, str) and "\b" in value:
            raise InvalidInput(f"{value!r} cannot be used: {swallowed_escape(value)}")
        return value

    @property
    def arguments(self) -> dict[str, Any]:
        """The arguments that differ from their defaults."""
        fields = fields_of(type(self))
        return {name: value for name, value in asdict(self).items() if value != fields[name].default}

    def validate(self) -> None:
        """Raise InvalidInput for arguments that conflict, or with which the check could not fail."""

    def expectation(self) -> str:
        """Return what the check expects, as words that can follow "expected:"."""
        raise NotImplementedError

    def examine(self, trace: Trace) -> Assessment:
        """Assess a trace. Raise MissingEvidence for `inconclusive`, or InvalidInput for `error`."""
        raise NotImplementedError

    def asserted(self, trace: Trace) -> Iterable[Event]:
        """Return the events that this check expects, which other checks then do not treat as accidents."""
        return ()

    def evaluate(self, trace: Trace, beside: Sequence[Check] = ()) -> CheckResult:
        """Return the result of this check.

        Args:
            trace: The trace to check.
            beside: All the checks of the same case. A denial or crash that one of them expects counts as evidence.
        """
        try:
            if trace.unplayed:
                raise MissingEvidence(f"the case could not be run as written: {'; '.join(trace.unplayed)}")
            found = self.examine(trace)
            if found.met and found.absence:
                self._require_literal_text(trace)
                found.absence.require_evidence(trace, lambda: asserted_by((self, *beside), trace))
                if reason := found.absence.why_untried(trace):
                    return replace(
                        self.result_of(found), note=f"the check could not have failed: {reason}", untried=True
                    )
        except (MissingEvidence, InvalidInput) as error:
            return self.undecided(error)
        return self.result_of(found)

    def _require_literal_text(self, trace: Trace) -> None:
        """Raise MissingEvidence if the check is met only because a pattern or placeholder was taken as plain text."""
        text = getattr(self, "text", None)
        if not isinstance(text, str):
            return
        readings = {
            "with its placeholder filled in": pattern_of_filled(text, trace.cwd),
            "as a regular expression": looks_like_pattern(text) and not why_unusable(text) and text,
        }
        for reading, pattern in readings.items():
            if pattern and not replace(self, text=Regex(pattern)).examine(trace).met:
                raise MissingEvidence(
                    f"{quote(text)} is looked for as plain text, but would match {reading}; "
                    "write it as {regex: ...}, or with re.compile"
                )

    def result_of(self, found: Assessment) -> CheckResult:
        outcome: Outcome = "pass" if found.met else "fail"
        cause = "" if found.met else found.cause
        return CheckResult(
            self.key, outcome, self._expected, found.observed, cause, found.note, found.where, self.dimension
        )

    def undecided(self, error: MissingEvidence | InvalidInput) -> CheckResult:
        outcome: Outcome = "error" if isinstance(error, InvalidInput) else "inconclusive"
        return CheckResult(self.key, outcome, self._expected, str(error), dimension=self.dimension)

    @functools.cached_property
    def _expected(self) -> str:
        return self.expectation()

    def __call__(self, trace: Trace) -> bool:
        """Run the check as a predicate.

        Args:
            trace: The trace to check.

        Returns:
            True if the check passes, and False if it fails.

        Raises:
            MissingEvidence: If it is inconclusive, so that `not check(trace)` cannot pass without evidence.
            InvalidInput: If its outcome is `error`.
        """
        if not isinstance(trace, Trace):
            raise InvalidInput(f"{self.key} needs a trace, not {shorten(repr(trace), 60)}")
        result = self.evaluate(trace)
        if result.outcome in ("pass", "fail"):
            return result.outcome == "pass"
        error_type = InvalidInput if result.outcome == "error" else MissingEvidence
        raise error_type(f"{self.key}: {result.observed}")

    def __bool__(self) -> bool:
        raise InvalidInput(f"a check alone is neither true nor false; call it with a trace: checks.{self!r}(trace)")

    def __reduce__(self) -> tuple[Any, ...]:
        # A default that was passed as an argument would be converted, and then not equal the default.
        return functools.partial(type(self), **self.arguments), ()

    def __repr__(self) -> str:
        # Locks store hashes of this text, so it must not change.
        return f"{self.key}({', '.join(f'{name}={value!r}' for name, value in self.arguments.items())})"


@functools.cache
def fields_of(check_type: Any) -> dict[str, FieldInfo]:
    return {field.name: field for field in msgspec.structs.fields(check_type)}


def with_nested(checks: Iterable[Check]) -> Iterator[Check]:
    """Yield each check, followed by the checks inside it."""
    for check in checks:
        yield check
        yield from with_nested(getattr(check, "checks", ()))


def asserted_by(checks: Iterable[Check], trace: Trace) -> list[Event]:
    asserted: list[Event] = []
    for check in checks:
        if isinstance(check, Check):
            # A check that cannot be decided reports that in its own result.
            with contextlib.suppress(MissingEvidence, InvalidInput):
                asserted += check.asserted(trace)
    return asserted


def parse_checks(written: object) -> tuple[Check, ...]:
    if not isinstance(written, list | tuple):
        raise InvalidInput("checks must be a list, with one check in each item")
    parsed = []
    for index, item in enumerate(written):
        with inside(index):
            parsed.append(parse_check(item))
    return tuple(parsed)


def parse_check(written: object) -> Check:
    """Parse one check in a case file: `name`, `name: first argument` or `name: {arguments}`."""
    if isinstance(written, Check):
        return written
    if isinstance(written, str):
        written = {written: None}
    if not isinstance(written, Mapping) or len(written) != 1:
        raise InvalidInput("a check is a name, or one `name: arguments` pair; put each check in a list item of its own")
    ((key, value),) = written.items()
    if key not in REGISTRY:
        raise InvalidInput(unknown("check", key, REGISTRY), path=(key,))
    fields = fields_of(REGISTRY[key])
    with inside(key):
        if value is False:
            raise InvalidInput(f"`{key}: false` is not a check; use its opposite, such as allowed or file_absent")
        if value is None or value is True:
            arguments = {}
        elif isinstance(value, Mapping) and set(value) != {"regex"}:
            reject_unknown_keys(value, fields, f"argument of {key}", _ADVICE)
            arguments = dict(value)
        elif fields:
            arguments = {next(iter(fields)): value}
        else:
            raise InvalidInput(f"{key} takes no arguments")
        for name, field in fields.items():
            if field.required and name not in arguments:
                raise InvalidInput(f"{key} needs `{name}`")
        return REGISTRY[key](**arguments)


def map_leaves(function: Callable[[Any], Any], value: Any) -> Any:
    """Return a copy made of dicts and lists, with `function` applied to every other value in it."""
    if isinstance(value, Mapping):
        return {key: map_leaves(function, item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [map_leaves(function, item) for item in value]
    return function(value)


def as_data(value: Any) -> Any:
    """Convert a Python value to the form that it has in a case file."""
    if isinstance(value, re.Pattern):
        flags = "".join(letter for letter in "imsxa" if value.flags & re.RegexFlag[letter.upper()])
        return {"regex": f"(?{flags}){value.pattern}" if flags else value.pattern}
    if isinstance(value, Regex):
        return {"regex": value.regex}
    return os.fspath(value) if isinstance(value, os.PathLike) else value
