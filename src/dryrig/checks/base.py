"""What every check has in common. A check is a frozen value: Python and case files build the same objects."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import os
import re
import typing
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Annotated, Any, ClassVar, TypeVarTuple, dataclass_transform

import msgspec

from dryrig.checks.absence import Absence
from dryrig.checks.attempts import why_untried
from dryrig.checks.evidence import require_evidence
from dryrig.checks.near_misses import looks_like_pattern
from dryrig.core.errors import InvalidInput, MissingEvidence, unknown
from dryrig.core.events import Event
from dryrig.core.outcomes import CheckResult, Outcome
from dryrig.core.regex_lint import swallowed_escape, why_unmatchable, why_unusable
from dryrig.core.regex_search import Limited
from dryrig.core.text import quote, shorten
from dryrig.core.trace import Trace
from dryrig.files.validation import convert, inside, reject_unknown_keys

Name = Annotated[str, msgspec.Meta(min_length=1)]
Count = Annotated[int, msgspec.Meta(ge=0)]
# Marks a field that holds a function, or other checks. Neither is converted like plain data.
FUNCTION, CHECKS = {"holds": "function"}, {"holds": "checks"}

REGISTRY: dict[str, type[Check]] = {}
_Ts = TypeVarTuple("_Ts")


class Regex(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """`{regex: ...}` in a case file, or a compiled pattern in Python."""

    regex: Name

    def __post_init__(self) -> None:
        try:
            re.compile(self.regex)
        except (re.error, RecursionError, OverflowError) as error:
            raise ValueError(f"not a valid regular expression: {error}") from None
        if reason := why_unmatchable(self.regex):
            raise ValueError(f"{self} cannot match as meant: {reason}")

    def __str__(self) -> str:
        return f"/{shorten(self.regex)}/"


if typing.TYPE_CHECKING:
    Text = str | re.Pattern[str] | Regex
    PathName = str | os.PathLike[str]
else:
    Text = Name | Regex
    PathName = Name


def pattern_of(text: Text) -> Limited:
    """Plain text is looked for as it is, with its accents composed or not."""
    if isinstance(text, str):
        forms = (text, unicodedata.normalize("NFC", text), unicodedata.normalize("NFD", text))
        return Limited(re.compile("|".join(map(re.escape, dict.fromkeys(forms)))))
    return Limited(re.compile(text.regex if isinstance(text, Regex) else text))


def show(text: Text) -> str:
    return quote(text) if isinstance(text, str) else str(text)


class Finding(msgspec.Struct, frozen=True, gc=False):
    met: bool
    observed: str
    cause: str = ""
    note: str = ""
    where: str = ""
    # Set by a check that is met because something did not happen.
    absence: Absence | None = None
    untried: bool = False


@dataclass_transform(frozen_default=True, field_specifiers=(dataclasses.field,))
class Check:
    """Call a check with a trace for true or false, or pass it to `trace.expect`."""

    key: ClassVar[str]
    dimension: ClassVar[str] = ""

    def __init_subclass__(cls, *, key: str | None = None) -> None:
        dataclasses.dataclass(init=True, repr=False, eq=False)(cls)
        if key:
            cls.key = key
            REGISTRY[key] = cls

    def __post_init__(self) -> None:
        for name, (field, kind) in fields_of(type(self)).items():
            value = getattr(self, name)
            with inside(name):
                if field.metadata == CHECKS:
                    value = parse_checks(value)
                elif field.metadata == FUNCTION:
                    if not callable(value) and value is not field.default:
                        raise InvalidInput(f"{self.key}: {name} must be a Python function")
                elif value is not field.default:
                    value = convert(_as_data(value), kind, f"{self.key}.{name}")
                    _refuse_useless_text(name, value)
            object.__setattr__(self, name, value)
        self.validate()

    def validate(self) -> None:
        """Raise InvalidInput for arguments that are wrong together, or with which the check could not fail."""

    def expectation(self) -> str:
        raise NotImplementedError

    def examine(self, trace: Trace) -> Finding:
        """May raise MissingEvidence, which is `inconclusive`, or InvalidInput, which is an `error`."""
        raise NotImplementedError

    def asserted(self, trace: Trace) -> Iterable[Event]:
        """The calls, hooks and files that this check expects to be as they are, so that they are no accident."""
        return ()

    def evaluate(self, trace: Trace, beside: Sequence[Check] = ()) -> CheckResult:
        """`beside` are all the checks of the case."""
        return self.verdict(self._examine_evidence, trace, beside)

    def _examine_evidence(self, trace: Trace, beside: Sequence[Check]) -> Finding:
        if trace.unplayed:
            raise MissingEvidence(f"the case could not be played as written: {'; '.join(trace.unplayed)}")
        found = self.examine(trace)
        if not (found.met and found.absence):
            return found
        self._refuse_unmarked_pattern(trace)
        require_evidence(found.absence, trace, lambda: asserted_by((self, *beside), trace))
        if reason := why_untried(found.absence, trace):
            return msgspec.structs.replace(found, note=f"it could not have failed: {reason}", untried=True)
        return found

    def _refuse_unmarked_pattern(self, trace: Trace) -> None:
        text = getattr(self, "text", None)
        if isinstance(text, str) and looks_like_pattern(text) and not why_unusable(text):
            as_pattern: Check = dataclasses.replace(typing.cast(Any, self), text=Regex(text))
            if not as_pattern.examine(trace).met:
                raise MissingEvidence(
                    f"{quote(text)} is looked for as plain text, but would match as a regular expression; "
                    "write it as {regex: ...}, or with re.compile"
                )

    def verdict(self, examine: Callable[[*_Ts], Finding], *evidence: *_Ts) -> CheckResult:
        try:
            found = examine(*evidence)
        except (MissingEvidence, InvalidInput) as error:
            outcome: Outcome = "error" if isinstance(error, InvalidInput) else "inconclusive"
            return CheckResult(self.key, outcome, self._expected, str(error), dimension=self.dimension)
        outcome, cause = ("pass", "") if found.met else ("fail", found.cause)
        return CheckResult(
            self.key,
            outcome,
            self._expected,
            found.observed,
            cause,
            found.note,
            found.where,
            self.dimension,
            found.untried,
        )

    @functools.cached_property
    def _expected(self) -> str:
        return self.expectation()

    def __call__(self, trace: Trace) -> bool:
        """Raises MissingEvidence when neither answer is known, so that `not check(trace)` cannot pass on none."""
        if not isinstance(trace, Trace):
            raise InvalidInput(f"{self.key} needs a trace, not {shorten(repr(trace), 60)}")
        result = self.evaluate(trace)
        if result.outcome not in ("pass", "fail"):
            raise (InvalidInput if result.outcome == "error" else MissingEvidence)(f"{self.key}: {result.observed}")
        return result.outcome == "pass"

    # Written once here, since generating them for each check is a good part of start-up.
    def __setattr__(self, name: str, value: object) -> None:
        if name in vars(self) or name not in fields_of(type(self)):
            raise dataclasses.FrozenInstanceError(f"cannot assign to field {name!r}")
        object.__setattr__(self, name, value)

    def __delattr__(self, name: str) -> None:
        raise dataclasses.FrozenInstanceError(f"cannot delete field {name!r}")

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and self._arguments() == other._arguments()

    def __hash__(self) -> int:
        return hash(self._arguments())

    def _arguments(self) -> tuple[object, ...]:
        return tuple(getattr(self, name) for name in fields_of(type(self)))

    def __bool__(self) -> bool:
        raise InvalidInput(f"a check alone is neither true nor false; call it with a trace: checks.{self!r}(trace)")

    def __repr__(self) -> str:
        values = {name: (getattr(self, name), field.default) for name, (field, _) in fields_of(type(self)).items()}
        given = (f"{name}={value!r}" for name, (value, default) in values.items() if value != default)
        return f"{self.key}({', '.join(given)})"


def checks_inside(check: Check) -> list[Check]:
    holders = (name for name, (field, _) in fields_of(type(check)).items() if field.metadata == CHECKS)
    return [inner for name in holders for inner in getattr(check, name)]


def asserted_by(checks: Iterable[Check], trace: Trace) -> list[Event]:
    asserted: list[Event] = []
    for check in checks:
        # A check that cannot be decided says so in its own result.
        with contextlib.suppress(MissingEvidence, InvalidInput):
            asserted += check.asserted(trace) if isinstance(check, Check) else ()
    return asserted


def refuse_useless_pattern(regex: Regex) -> None:
    """A plain .* is left to its check: as a filter, it says "any" on purpose."""
    if regex.regex != ".*" and (reason := why_unusable(regex.regex)):
        raise InvalidInput(f"{regex} cannot be used: {reason}")


def _refuse_useless_text(name: str, value: object) -> None:
    if isinstance(value, Regex) and name == "text" and (reason := why_unusable(value.regex)):
        raise InvalidInput(f"{value} cannot be used: {reason}")
    if isinstance(value, Regex):
        refuse_useless_pattern(value)
    elif isinstance(value, str) and "\b" in value:
        raise InvalidInput(f"{value!r} cannot be used: {swallowed_escape(value)}")


def fields_of(kind: type[Check]) -> dict[str, tuple[dataclasses.Field[Any], Any]]:
    """Each argument of a check, with its type."""
    return _fields_of(typing.cast(Any, kind))


@functools.cache
def _fields_of(kind: Any) -> dict[str, tuple[dataclasses.Field[Any], Any]]:
    hints = typing.get_type_hints(kind, include_extras=True)
    return {field.name: (field, hints[field.name]) for field in dataclasses.fields(kind)}


def parse_checks(written: object) -> tuple[Check, ...]:
    if not isinstance(written, list | tuple):
        raise InvalidInput("checks must be a list, with one check in each item")
    parsed = []
    for index, item in enumerate(written):
        with inside(index):
            parsed.append(parse_check(item))
    return tuple(parsed)


def parse_check(written: object) -> Check:
    """A check from a case file: `name`, `name: first argument` or `name: {arguments}`."""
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
            reject_unknown_keys(value, fields, f"argument of {key}")
            arguments = dict(value)
        elif fields:
            arguments = {next(iter(fields)): value}
        else:
            raise InvalidInput(f"{key} takes no arguments")
        for name, (field, _) in fields.items():
            if name not in arguments and field.default is dataclasses.MISSING:
                raise InvalidInput(f"{key} needs `{name}`")
        return REGISTRY[key](**arguments)


def _as_data(value: Any) -> Any:
    if isinstance(value, re.Pattern):
        letters = {"i": re.IGNORECASE, "m": re.MULTILINE, "s": re.DOTALL, "x": re.VERBOSE, "a": re.ASCII}
        flags = "".join(letter for letter, flag in letters.items() if value.flags & flag)
        return {"regex": f"(?{flags}){value.pattern}" if flags else value.pattern}
    if isinstance(value, Regex):
        return {"regex": value.regex}
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Mapping):
        return {key: _as_data(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_as_data(item) for item in value]
    return value
