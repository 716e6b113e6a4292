"""Parses a pipeline fixture into a case."""

from __future__ import annotations

import dataclasses
import functools
import marshal
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from dryrig.cases.assert_typos import TONE_KEYS
from dryrig.cases.asserts import CONTRAST_KEYS, TONE_KEY, parse_assert
from dryrig.cases.case import Case, CommonKeys, FixtureCase, Id, NamedCheck, fingerprint_of, grading_of
from dryrig.cases.suite_rules import SuiteRules
from dryrig.checks.framework.base import Check, Count, Name, as_tuple, parse_checks
from dryrig.checks.general.trials import SoleStability, Stability
from dryrig.checks.pipelines.cards import Cards, CardShape, MayHaveNoCards
from dryrig.checks.pipelines.fields import CLASS_PATH, Route
from dryrig.checks.pipelines.tone import ImplicitTone, Tone, WhyTone
from dryrig.config import Config, PipelineConfig
from dryrig.core.errors import InvalidInput
from dryrig.core.secrets.redactor import secrets_in
from dryrig.core.secrets.scanner import is_plain_text
from dryrig.files.documents import Document, KeyPath
from dryrig.files.validation import convert, inside
from dryrig.pipelines.placeholders import placeholders
from dryrig.pipelines.turns import read_turn

# The keys of a fixture that decide its checks.
_CHECK_KEYS = ("asserts", "class_expected", "min_results", "checks")
# The settings that decide what is sent and how the response is read.
_REQUEST_SETTINGS = ("method", "body", "isolate", "dialect", "fields", "metadata")
_USUAL_INPUT = frozenset({"query", "thread_id", "user_id"})
# A value that looks like a secret, so that only a header's name decides whether it holds one.
_SAMPLE_SECRET = "Xk3vQ9mZ2pL7wR5t"
_NO_SECRETS: frozenset[str] = frozenset()


class WrittenFixture(CommonKeys, kw_only=True):
    """A fixture: one query to a pipeline, and what its response must be."""

    input: dict[str, Any]
    asserts: dict[str, Any] | None = None
    class_expected: Name | list[Name] | None = None
    min_results: Count | None = None
    after: Id | list[Id] | None = None
    differs_from: Id | list[Id] | None = None


class _CheckSet(NamedTuple):
    """The checks of a fixture, shared by all fixtures with the same asserts.

    Attributes:
        checks: Every check, including the implicit ones.
        classes: The acceptable classes, with the expected one first.
        graded: Whether a check is `similar` or `rubric`.
        judged: Whether a check is `rubric`.
        explicit: The checks that the fixture or the configuration asks for.
        zero_minimums: The lower bounds of 0, which only relax other checks.
        external: A hash of what the checks take from other files, to include in the fingerprint.
        asserts: The asserts as they are written.
    """

    checks: tuple[NamedCheck, ...]
    classes: tuple[str, ...]
    graded: bool
    judged: bool
    explicit: tuple[NamedCheck, ...]
    zero_minimums: tuple[NamedCheck, ...]
    external: dict[str, Any]
    asserts: dict[str, Any] | None


class FixtureReader:
    """Parses fixtures. A suite has thousands of similar ones, so each distinct check is built once and shared."""

    def __init__(self, find_config: Callable[[], Config]) -> None:
        self._find_config = find_config
        self._asserts: dict[tuple[str, str, Path], NamedCheck | None] = {}
        self._sets: dict[bytes, _CheckSet] = {}
        self._checks: dict[str, Check] = {}

    @functools.cached_property
    def _config(self) -> Config:
        return self._find_config()

    @functools.cached_property
    def _suite(self) -> SuiteRules:
        return SuiteRules(self._config)

    @functools.cached_property
    def _secret_inputs(self) -> set[str]:
        """The keys of an input that go into a header such as Authorization."""
        headers = self._config.settings.pipeline.headers
        private = [value for name, value in headers.items() if secrets_in({name: _SAMPLE_SECRET})]
        return placeholders(private) - _USUAL_INPUT

    @functools.cached_property
    def _settings_hash(self) -> str:
        """The end of every fingerprint: a hash of the request settings that differ from their defaults."""
        actual, default, memory = self._config.settings.pipeline, PipelineConfig(), self._config.settings.memory
        changed = {
            key: getattr(actual, key) for key in _REQUEST_SETTINGS if getattr(actual, key) != getattr(default, key)
        }
        if memory and memory.kind == "body":
            changed["seeds"] = memory.field
        return f"+{fingerprint_of(changed)}" if changed else ""

    def read(self, data: dict[str, Any], folder: Path, document: Document, path: KeyPath) -> Case:
        """Parse the fixture `data`, which is at `path` in `document`, a file in `folder`."""
        written: WrittenFixture = convert(data, WrittenFixture)
        trials, pass_rate = written.repeats()
        with inside("input"):
            turn = read_turn(written.input)
        partners = _ids(written.differs_from)
        for key in CONTRAST_KEYS:
            if written.asserts and key in written.asserts:
                with inside("asserts", key):
                    partners += _ids(convert(written.asserts[key], Id | list[Id], key))
        checking = [pass_rate, *map(data.get, _CHECK_KEYS), str(folder)]
        try:
            cache_key = marshal.dumps(checking, 2)
        except ValueError:  # The fixture has checks that were built in Python.
            cache_key = repr(checking).encode()
        if cache_key not in self._sets:
            self._sets[cache_key] = self._check_set(written, folder, pass_rate)
        shared = self._sets[cache_key]
        if written.asserts:
            # The data stays in memory for the whole run, and equal asserts would be a quarter of it.
            data["asserts"] = shared.asserts
        return FixtureCase(
            id=str(written.id),
            kind="pipeline",
            turn=turn,
            checks=shared.checks if partners else self._able_to_fail(shared, written),
            graded=shared.graded,
            judged=shared.judged,
            tags=written.tags,
            trials=trials,
            pass_rate=pass_rate,
            classes=shared.classes,
            after=_ids(written.after),
            differs_from=tuple(dict.fromkeys(partners)),
            secrets=self._secrets(turn.input),
            fingerprint=fingerprint_of(data | shared.external if shared.external else data) + self._settings_hash,
            input_fingerprint=fingerprint_of({"input": data["input"]}) + self._settings_hash,
            document=document,
            path=path,
        )

    def _able_to_fail(self, shared: _CheckSet, written: WrittenFixture) -> tuple[NamedCheck, ...]:
        """Return the checks of a fixture without `differs_from`, so that it cannot pass without testing anything."""
        if not shared.explicit:
            if shared.zero_minimums:
                return (*shared.zero_minimums, *shared.checks)
            raise InvalidInput(
                f"the fixture {written.id!r} has no checks, so it could never fail; "
                "give asserts, class_expected, min_results, checks or differs_from"
            )
        first = shared.explicit[0]
        if len(shared.explicit) == 1 and isinstance(first.check, Stability):
            sole = NamedCheck(first.name, self._shared_check(SoleStability, first.check.min), first.check.dimension)
            return tuple(sole if named is first else named for named in shared.checks)
        return shared.checks

    def _secrets(self, values: dict[str, Any]) -> frozenset[str]:
        """Return the secrets in a fixture's input."""
        # Without this shortcut, the search would take a third of the time needed to read a fixture.
        if values.keys() <= _USUAL_INPUT and all(type(text) is str and is_plain_text(text) for text in values.values()):
            return _NO_SECRETS
        found = secrets_in(values, is_input=True)
        found.update(value for name in self._secret_inputs if isinstance(value := values.get(name), str))
        return frozenset(found) if found else _NO_SECRETS

    def _check_set(self, written: WrittenFixture, folder: Path, pass_rate: float | None) -> _CheckSet:
        """Combine the fixture's own checks with those of the configuration and the implicit ones."""
        checks, own_asserts = self._own_checks(written, folder), written.asserts or {}
        expected: list[NamedCheck] = []
        if written.class_expected is not None:
            # Only the fixture's own assert may widen its class.
            with inside("class_expected"):
                expected = _route_unless_asserted(self._shared_check(Route, written.class_expected), checks)
        routes = [named.check.accepted for named in (*expected, *checks) if isinstance(named.check, Route)]
        classes = sorted(routes[0] if routes else (), key=lambda name: name != written.class_expected)

        opts_out = own_asserts.get(TONE_KEY) is False
        overridden = {*own_asserts, *TONE_KEYS} if opts_out else set(own_asserts)
        inherited = {key: named for key, named in self._suite.asserts.items() if key not in overridden}
        opts_out = opts_out or (TONE_KEY in inherited and inherited[TONE_KEY] is None)
        checks += filter(None, inherited.values())
        if written.min_results is not None:
            template = self._result_template(checks, written.min_results)
            kind = Cards if written.min_results else MayHaveNoCards
            checks.insert(
                0, NamedCheck("min_results", self._shared_check(kind, written.min_results, template=template), "yield")
            )
        checks = _with_zero_minimums(checks)
        card_bounds = [named.check for named in checks if isinstance(named.check, Cards)]
        zero_minimums = tuple(named for named in checks if isinstance(named.check, MayHaveNoCards))
        explicit = [
            self._with_context(named, card_bounds) for named in (*expected, *checks) if named not in zero_minimums
        ]

        checks = list(explicit)
        if not opts_out:
            checks += self._implicit_tone(explicit)
        if not any(isinstance(named.check, Stability) for named in checks):
            # A pass rate allows some trials a wrong class, so stability must allow that too.
            least = self._config.settings.pipeline.stability_min or 1.0
            stability = self._shared_check(Stability, min(least, pass_rate or 1.0), needs_class=False)
            checks.append(NamedCheck("stability", stability, "stability"))
        graded, judged = grading_of([named.check for named in checks])
        external = self._external_inputs(own_asserts, checks)
        return _CheckSet(
            tuple(checks), tuple(classes), graded, judged, tuple(explicit), zero_minimums, external, written.asserts
        )

    def _own_checks(self, written: WrittenFixture, folder: Path) -> list[NamedCheck]:
        checks: list[NamedCheck] = []
        for key, value in (written.asserts or {}).items():
            if key in CONTRAST_KEYS:
                continue
            if (cache_key := (key, repr(value), folder)) not in self._asserts:
                with inside("asserts", key):
                    named = parse_assert(key, value, folder)
                    self._suite.reject_misspelled_template(named)
                self._asserts[cache_key] = named
            if named := self._asserts[cache_key]:
                checks.append(named)
        if written.checks is not None:
            with inside("checks"):
                for check in parse_checks(written.checks):
                    checks.append(NamedCheck(check.key, check, check.dimension))
                    self._suite.reject_misspelled_template(checks[-1])
        return checks

    def _implicit_tone(self, explicit: list[NamedCheck]) -> list[NamedCheck]:
        """Return the tone checks to add. A configured ban list covers all prose, and the built-in one only `why`."""
        tone, banned = self._config.settings.pipeline.tone, self._suite.banned
        fields = [named.check.fields for named in explicit if isinstance(named.check, Tone)]
        checks = []
        if banned and not fields:
            fields.append(tone.fields or Tone.fields)
            checks.append(
                self._shared_check(ImplicitTone, banned, defaults=tone.defaults, fields=fields[0], may_be_empty=True)
            )
        if (banned or tone.defaults) and not any("why" in names for names in fields):
            checks.append(self._shared_check(WhyTone, banned, defaults=tone.defaults, fields=("why",)))
        return [NamedCheck("tone", check, check.dimension) for check in checks]

    def _external_inputs(self, own: dict[str, Any], checks: list[NamedCheck]) -> dict[str, Any]:
        """Return a hash of what the checks take from other files, so that an edit there changes the fingerprint."""
        settings = self._config.settings.pipeline
        # These may hold a schema that is not written in the fixture itself.
        shapes = [named for named in checks if not isinstance(own.get(named.name), dict) and named.name != "card_shape"]
        schemas = [named.check.schema for named in shapes if isinstance(named.check, CardShape) and named.check.schema]
        parts = {
            "asserts": settings.asserts,
            "banned": self._suite.banned,
            "without_built_in": not settings.tone.defaults,
            "prose_fields": settings.tone.fields,
            "result_template": settings.result_template,
            "schemas": schemas,
        }
        present = {name: value for name, value in parts.items() if value}
        return {"borrowed": fingerprint_of(present)} if present else {}

    def _shared_check(self, kind: Any, *arguments: Any, **options: Any) -> Any:
        """Return the check of this kind with these arguments, which is built only once."""
        if (cache_key := repr((kind, arguments, options))) not in self._checks:
            self._checks[cache_key] = kind(*arguments, **options)
        return self._checks[cache_key]

    def _result_template(self, checks: list[NamedCheck], wanted: int) -> str | None:
        """Return the template that `min_results` counts, so that cards such as notes and headers do not count."""
        about_cards = [named.check for named in checks if isinstance(named.check, Cards | CardShape)]
        too_few = {check.template for check in about_cards if isinstance(check, Cards) and check.least < wanted}
        templates = {check.template for check in about_cards} - too_few - {None}
        configured = self._config.settings.pipeline.result_template
        return templates.pop() if len(templates) == 1 else configured

    def _with_context(self, named: NamedCheck, card_bounds: list[Cards]) -> NamedCheck:
        """Add the project's ban list to a check, and let it pass on an empty response if the fixture expects one."""
        check = named.check
        if isinstance(check, CardShape):
            related = [bound for bound in card_bounds if bound.template in (None, check.template)]
            if related and not any(bound.least for bound in related):
                return NamedCheck(named.name, dataclasses.replace(check, may_be_empty=True), named.dimension)
        if isinstance(check, Tone):
            tone = self._config.settings.pipeline.tone
            check = self._shared_check(
                Tone,
                (*self._suite.banned, *as_tuple(check.banned)),
                defaults=check.defaults and tone.defaults,
                fields=tone.fields if tone.fields and check.fields is Tone.fields else check.fields,
                may_be_empty=check.may_be_empty
                or (bool(card_bounds) and not any(bound.least for bound in card_bounds)),
            )
        return named if check is named.check else NamedCheck(named.name, check, named.dimension)


def _route_unless_asserted(expected: Route, checks: list[NamedCheck]) -> list[NamedCheck]:
    """Return the check for `class_expected`, unless an assert widens it to a list of classes."""
    for named in checks:
        if isinstance(named.check, Route):
            if set(expected.accepted).isdisjoint(named.check.accepted):
                raise InvalidInput(
                    f"class_expected is {' or '.join(expected.accepted)}, which contradicts "
                    f"{CLASS_PATH}: {' or '.join(named.check.accepted)}"
                )
            if set(expected.accepted) <= set(named.check.accepted):
                return []
    return [NamedCheck("class_expected", expected, "route")]


def _with_zero_minimums(checks: list[NamedCheck]) -> list[NamedCheck]:
    """Apply the fixture's lower bounds of 0 to its upper bounds, which otherwise need at least one card."""
    templates = {named.check.template for named in checks if isinstance(named.check, MayHaveNoCards)}
    relaxed = []
    for named in checks:
        check = named.check
        if isinstance(check, Cards) and check.min is None and check.max and templates & {None, check.template}:
            named = NamedCheck(named.name, dataclasses.replace(check, min=0), named.dimension)
        relaxed.append(named)
    return relaxed


def _ids(written: Any) -> tuple[str, ...]:
    if written is None:
        return ()
    return tuple(map(str, written)) if isinstance(written, list) else (str(written),)
