"""Parses a pipeline fixture into a case."""

from __future__ import annotations

import functools
import marshal
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from msgspec.structs import asdict, replace

from dryrig.cases.asserts import CONTRAST_KEYS, TONE_KEY, TONE_KEYS, parse_assert
from dryrig.cases.case import Case, CommonKeys, FixtureCase, Id, NamedCheck, fingerprint_of, grading_of
from dryrig.cases.suite_rules import SuiteRules
from dryrig.checks.framework.base import Check, Count, Name, as_tuple, parse_checks
from dryrig.checks.general.trials import SoleStability, Stability
from dryrig.checks.pipelines.cards import Cards, CardShape, MayHaveNoCards
from dryrig.checks.pipelines.fields import CLASS_PATH, Route
from dryrig.checks.pipelines.tone import PROSE_FIELDS, ImplicitTone, Tone, WhyTone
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
    """What all the fixtures with the same asserts share."""

    # The fields of `Case` that follow from the checks.
    fields: dict[str, Any]
    # A hash of what the checks take from other files, to include in the fingerprint.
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
        actual, default = asdict(self._config.settings.pipeline), asdict(PipelineConfig())
        changed = {key: actual[key] for key in _REQUEST_SETTINGS if actual[key] != default[key]}
        if (memory := self._config.settings.memory) and memory.kind == "body":
            changed["seeds"] = memory.field
        return f"+{fingerprint_of(changed)}" if changed else ""

    def read(self, data: dict[str, Any], folder: Path, document: Document, path: KeyPath) -> Case:
        written: WrittenFixture = convert(data, WrittenFixture)
        trials, pass_rate = written.repeats()
        with inside("input"):
            turn = read_turn(data["input"])
        partners = _ids(written.differs_from)
        for key in CONTRAST_KEYS:
            if written.asserts and key in written.asserts:
                with inside("asserts", key):
                    partners += _ids(convert(written.asserts[key], Id | list[Id], key))
        checking = [pass_rate, bool(partners), *map(data.get, _CHECK_KEYS), str(folder)]
        try:
            cache_key = marshal.dumps(checking, 2)
        except ValueError:  # The fixture has checks that were built in Python.
            cache_key = repr(checking).encode()
        if cache_key not in self._sets:
            self._sets[cache_key] = self._check_set(written, folder, pass_rate, has_partners=bool(partners))
        shared = self._sets[cache_key]
        if written.asserts:
            # The data stays in memory for the whole run, and equal asserts would be a quarter of it.
            data["asserts"] = shared.asserts
        return FixtureCase(
            id=str(written.id),
            kind="pipeline",
            turn=turn,
            tags=written.tags,
            trials=trials,
            pass_rate=pass_rate,
            after=_ids(written.after),
            differs_from=tuple(dict.fromkeys(partners)),
            secrets=self._secrets(turn.input),
            fingerprint=fingerprint_of(data | shared.external if shared.external else data) + self._settings_hash,
            input_fingerprint=fingerprint_of({"input": data["input"]}) + self._settings_hash,
            document=document,
            path=path,
            **shared.fields,
        )

    def _able_to_fail(self, checks: list[NamedCheck], written: WrittenFixture) -> list[NamedCheck]:
        """Return the checks of a fixture without `differs_from`, so that it cannot pass without testing anything."""
        if not checks:
            raise InvalidInput(
                f"the fixture {written.id!r} has no checks, so it could never fail; "
                "give asserts, class_expected, min_results, checks or differs_from"
            )
        if len(checks) == 1 and isinstance(only := checks[0].check, Stability):
            return [replace(checks[0], check=SoleStability(only.min))]
        return checks

    def _secrets(self, values: dict[str, Any]) -> frozenset[str]:
        # Without this shortcut, the search would take a third of the time needed to read a fixture.
        texts = [value for key, value in values.items() if key in _USUAL_INPUT and type(value) is str]
        if len(texts) == len(values) and is_plain_text(" ".join(texts)):
            return _NO_SECRETS
        found = secrets_in(values, is_input=True)
        found.update(value for name in self._secret_inputs if isinstance(value := values.get(name), str))
        return frozenset(found) if found else _NO_SECRETS

    def _check_set(
        self, written: WrittenFixture, folder: Path, pass_rate: float | None, *, has_partners: bool
    ) -> _CheckSet:
        """Combine the fixture's own checks with those of the configuration and the implicit ones."""
        checks, own_asserts = self._own_checks(written, folder), written.asserts or {}
        expected = []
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
            checks.insert(0, NamedCheck("min_results", self._min_results(written.min_results, checks), "yield"))
        # A lower bound of 0 only relaxes other checks.
        zero_minimums = [named for named in checks if isinstance(named.check, MayHaveNoCards)]
        checks = [_with_zero_minimum(named, zero_minimums) for named in checks]
        bounds = [named.check for named in checks if isinstance(named.check, Cards)]
        checks = [self._with_context(named, bounds) for named in (*expected, *checks) if named not in zero_minimums]
        if not has_partners:
            checks = self._able_to_fail(checks or zero_minimums, written)

        if not opts_out:
            checks += self._implicit_tone(checks)
        if not any(isinstance(named.check, Stability) for named in checks):
            # A pass rate allows some trials a wrong class, so stability must allow that too.
            least = min(self._config.settings.pipeline.stability_min or 1.0, pass_rate or 1.0)
            checks.append(NamedCheck("stability", self._shared_check(Stability, least, needs_class=False), "stability"))
        graded, judged = grading_of([named.check for named in checks])
        fields = {"checks": tuple(checks), "classes": tuple(classes), "graded": graded, "judged": judged}
        return _CheckSet(fields, self._external_inputs(own_asserts, checks), written.asserts)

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
        with inside("checks"):
            for check in parse_checks([] if written.checks is None else written.checks):
                checks.append(NamedCheck(check.key, check, check.dimension))
                self._suite.reject_misspelled_template(checks[-1])
        return checks

    def _implicit_tone(self, explicit: list[NamedCheck]) -> list[NamedCheck]:
        """Return the tone checks to add. A configured ban list covers all prose, and the built-in one only `why`."""
        tone, banned = self._config.settings.pipeline.tone, self._suite.banned
        fields = [named.check.fields for named in explicit if isinstance(named.check, Tone)]
        build, checks = functools.partial(self._shared_check, defaults=tone.defaults), []
        if banned and not fields:
            fields.append(tone.fields or PROSE_FIELDS)
            checks.append(build(ImplicitTone, banned, fields=fields[0], may_be_empty=True))
        if (banned or tone.defaults) and not any("why" in names for names in fields):
            checks.append(build(WhyTone, banned, fields=("why",)))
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

    def _min_results(self, wanted: int, checks: list[NamedCheck]) -> Any:
        """Return the check for `min_results`. It counts one template, so that notes and headers do not count."""
        about_cards = [named.check for named in checks if isinstance(named.check, Cards | CardShape)]
        too_few = {check.template for check in about_cards if isinstance(check, Cards) and check.least < wanted}
        templates = {check.template for check in about_cards} - too_few - {None}
        template = templates.pop() if len(templates) == 1 else self._config.settings.pipeline.result_template
        return self._shared_check(Cards if wanted else MayHaveNoCards, wanted, template=template)

    def _with_context(self, named: NamedCheck, bounds: list[Cards]) -> NamedCheck:
        """Add the project's ban list to a check, and let it pass on an empty response if the fixture expects one."""
        check, tone = named.check, self._config.settings.pipeline.tone
        if isinstance(check, CardShape):
            minimums = {bound.least for bound in bounds if bound.template in (None, check.template)}
            check = replace(check, may_be_empty=True) if minimums == {0} else check
        elif isinstance(check, Tone):
            check = self._shared_check(
                Tone,
                (*self._suite.banned, *as_tuple(check.banned)),
                defaults=check.defaults and tone.defaults,
                fields=tone.fields if tone.fields and check.fields is PROSE_FIELDS else check.fields,
                may_be_empty=check.may_be_empty or {bound.least for bound in bounds} == {0},
            )
        return replace(named, check=check)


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


def _with_zero_minimum(named: NamedCheck, zero_minimums: list[Any]) -> NamedCheck:
    """Apply the fixture's lower bounds of 0 to an upper bound, which otherwise needs at least one card."""
    check = named.check
    is_upper_bound = isinstance(check, Cards) and check.min is None and check.max
    if is_upper_bound and any(zero.check.template in (None, check.arguments.get("template")) for zero in zero_minimums):
        return replace(named, check=replace(check, min=0))
    return named


def _ids(written: Any) -> tuple[str, ...]:
    if written is None:
        return ()
    return tuple(map(str, written)) if isinstance(written, list) else (str(written),)
