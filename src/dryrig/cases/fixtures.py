"""A pipeline fixture as a case."""

from __future__ import annotations

import dataclasses
import functools
import marshal
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from dryrig.cases.asserts import CONTRAST_KEYS, TONE_KEY, TONE_KEYS, parse_assert
from dryrig.cases.case import Case, FixtureCase, Id, Named, Written, fingerprint_of, grading_of
from dryrig.cases.suite_rules import SuiteRules
from dryrig.checks.base import Check, Count, Name, parse_checks
from dryrig.checks.fields import CLASS_PATH, Route
from dryrig.checks.prose import Tone, UnaskedTone, WhyTone
from dryrig.checks.result_cards import Cards, CardShape, MayHaveNoCards
from dryrig.checks.trials import SoleStability, Stability
from dryrig.config import Config, PipelineConfig
from dryrig.core.errors import InvalidInput
from dryrig.core.redaction import secrets_in
from dryrig.core.secret_text import is_plain_text
from dryrig.files.documents import Document, KeyPath
from dryrig.files.validation import convert, inside
from dryrig.pipelines.placeholders import placeholders
from dryrig.pipelines.turns import read_turn

_CHECKING_KEYS = ("asserts", "class_expected", "min_results", "checks")
_WIRING_KEYS = ("method", "body", "isolate", "dialect", "fields", "metadata")
_USUAL_INPUT = frozenset({"query", "thread_id", "user_id"})
# Stands for a value, where only its name is to decide whether it is a secret.
_LIKE_A_KEY = "Xk3vQ9mZ2pL7wR5t"
_NONE: frozenset[str] = frozenset()


class WrittenFixture(Written, kw_only=True):
    input: dict[str, Any]
    asserts: dict[str, Any] | None = None
    class_expected: Name | list[Name] | None = None
    min_results: Count | None = None
    after: Id | list[Id] | None = None
    differs_from: Id | list[Id] | None = None


class _Checking(NamedTuple):
    """What fixtures with the same asserts share."""

    checks: tuple[Named, ...]
    classes: tuple[str, ...]
    graded: bool
    judged: bool
    # The checks that the fixture or the configuration asks for.
    asked: tuple[Named, ...]
    # Its lower bounds of 0.
    allowances: tuple[Named, ...]
    # What the checks take from other files. An edit there is an edit of the fixture.
    borrowed: dict[str, Any]


class FixtureReader:
    """Fixtures are much alike, so each distinct assert, and each set of them, is built once and shared."""

    def __init__(self, find_config: Callable[[], Config]) -> None:
        self._find_config = find_config
        self._asserts: dict[tuple[str, str, Path], Named | None] = {}
        self._sets: dict[bytes, _Checking] = {}
        self._written: dict[bytes, dict[str, Any]] = {}
        self._variants: dict[str, Check] = {}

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
        private = [value for name, value in headers.items() if secrets_in({name: _LIKE_A_KEY})]
        return placeholders(private) - _USUAL_INPUT

    @functools.cached_property
    def _wiring(self) -> str:
        """What each fingerprint ends in, since the settings decide with the fixture what is sent and how it is read."""
        given, usual, memory = self._config.settings.pipeline, PipelineConfig(), self._config.settings.memory
        own = {key: getattr(given, key) for key in _WIRING_KEYS if getattr(given, key) != getattr(usual, key)}
        own |= {"seeds": memory.field} if memory and memory.kind == "body" else {}
        return f"+{fingerprint_of(own)}" if own else ""

    def read(self, data: dict[str, Any], folder: Path, document: Document, path: KeyPath) -> Case:
        written: WrittenFixture = convert(data, WrittenFixture)
        trials, pass_rate = written.repeats()
        with inside("input"):
            turn = read_turn(written.input)
        partners = _ids(written.differs_from)
        for key in CONTRAST_KEYS:
            if written.asserts and key in written.asserts:
                with inside("asserts", key):
                    partners += _ids(convert(written.asserts[key], Id | list[Id], key))
        checking = [pass_rate, *map(data.get, _CHECKING_KEYS), str(folder)]
        try:
            alike = marshal.dumps(checking, 2)
        except ValueError:  # Checks built in Python.
            alike = repr(checking).encode()
        if alike not in self._sets:
            self._sets[alike] = self._checking(written, folder, pass_rate)
        checks, classes, graded, judged, asked, allowances, borrowed = self._sets[alike]
        if written.asserts:
            # The data is kept for the whole run, and equal asserts are a quarter of it.
            data["asserts"] = self._written.setdefault(alike, data["asserts"])
        if not partners and not asked and allowances:
            checks = (*allowances, *checks)
        elif not partners and not asked:
            raise InvalidInput(
                f"the fixture {written.id!r} has no checks, so it could never fail; "
                "give asserts, class_expected, min_results, checks or differs_from"
            )
        if not partners and len(asked) == 1 and isinstance(only := asked[0].check, Stability):
            sole = Named(asked[0].name, self._built(SoleStability, only.min), only.dimension)
            checks = tuple(sole if named is asked[0] else named for named in checks)
        return FixtureCase(
            id=str(written.id),
            kind="pipeline",
            turn=turn,
            checks=checks,
            graded=graded,
            judged=judged,
            tags=written.tags,
            trials=trials,
            pass_rate=pass_rate,
            classes=classes,
            after=_ids(written.after),
            differs_from=tuple(dict.fromkeys(partners)),
            secrets=self._secrets(turn.input),
            fingerprint=fingerprint_of(data | borrowed if borrowed else data) + self._wiring,
            input_fingerprint=fingerprint_of({"input": data["input"]}) + self._wiring,
            document=document,
            path=path,
        )

    def _secrets(self, values: dict[str, Any]) -> frozenset[str]:
        # Searching each text is a third of the time that reading a fixture takes.
        if values.keys() <= _USUAL_INPUT and all(type(one) is str and is_plain_text(one) for one in values.values()):
            return _NONE
        found = secrets_in(values, is_input=True)
        found.update(value for name in self._secret_inputs if isinstance(value := values.get(name), str))
        return frozenset(found) if found else _NONE

    def _checking(self, written: WrittenFixture, folder: Path, pass_rate: float | None) -> _Checking:
        checks, own_keys = self._own_checks(written, folder), (written.asserts or {}).keys()
        expected: list[Named] = []
        if written.class_expected is not None:
            # Only the fixture's own assert may widen its class.
            with inside("class_expected"):
                expected = _route_unless_asserted(self._built(Route, written.class_expected), checks)
        routes = [named.check.accepted for named in (*expected, *checks) if isinstance(named.check, Route)]
        classes = sorted(routes[0] if routes else (), key=lambda name: name != written.class_expected)

        opts_out = (written.asserts or {}).get(TONE_KEY) is False
        overridden = {*own_keys, *(TONE_KEYS if opts_out else ())}
        inherited = {key: named for key, named in self._suite.asserts.items() if key not in overridden}
        opts_out = opts_out or (TONE_KEY in inherited and inherited[TONE_KEY] is None)
        checks += filter(None, inherited.values())
        if written.min_results is not None:
            template = self._result_template(checks, written.min_results)
            kind = Cards if written.min_results else MayHaveNoCards
            checks.insert(0, Named("min_results", self._built(kind, written.min_results, template=template), "yield"))
        checks = _allowing_none(checks)
        yields = [named.check for named in checks if isinstance(named.check, Cards)]
        allowances = tuple(named for named in checks if isinstance(named.check, MayHaveNoCards))
        asked = [self._in_context(named, yields) for named in (*expected, *checks) if named not in allowances]

        checks = [*asked, *(() if opts_out else self._unasked_tone(asked))]
        if not any(isinstance(named.check, Stability) for named in checks):
            # A pass rate allows some trials a wrong class, which the strictest stability would take back.
            least = self._config.settings.pipeline.stability_min or 1.0
            stability = self._built(Stability, min(least, pass_rate or 1.0), needs_class=False)
            checks.append(Named("stability", stability, "stability"))
        graded, judged = grading_of([named.check for named in checks])
        borrowed = self._borrowed(written, checks)
        return _Checking(tuple(checks), tuple(classes), graded, judged, tuple(asked), allowances, borrowed)

    def _own_checks(self, written: WrittenFixture, folder: Path) -> list[Named]:
        checks: list[Named] = []
        for key, value in (written.asserts or {}).items():
            if key not in CONTRAST_KEYS:
                if (alike := (key, repr(value), folder)) not in self._asserts:
                    with inside("asserts", key):
                        named = parse_assert(key, value, folder)
                        self._suite.refuse_misspelt_template(named)
                    self._asserts[alike] = named
                checks += filter(None, [self._asserts[alike]])
        if written.checks is not None:
            with inside("checks"):
                for check in parse_checks(written.checks):
                    checks.append(Named(check.key, check, check.dimension))
                    self._suite.refuse_misspelt_template(checks[-1])
        return checks

    def _unasked_tone(self, asked: list[Named]) -> list[Named]:
        """A configured ban list applies to all prose, and the built-in one alone only to a card's `why`."""
        tone, banned = self._config.settings.pipeline.tone, self._suite.banned
        fields = [named.check.fields for named in asked if isinstance(named.check, Tone)]
        checks = []
        if banned and not fields:
            fields.append(tone.fields or Tone.fields)
            checks.append(self._built(UnaskedTone, banned, defaults=tone.defaults, fields=fields[0], may_be_empty=True))
        if (banned or tone.defaults) and not any("why" in names for names in fields):
            checks.append(self._built(WhyTone, banned, defaults=tone.defaults, fields=("why",)))
        return [Named("tone", check, check.dimension) for check in checks]

    def _borrowed(self, written: WrittenFixture, checks: list[Named]) -> dict[str, Any]:
        settings, own = self._config.settings.pipeline, written.asserts or {}
        # A schema that is given by its file's name.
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
        given = {name: value for name, value in parts.items() if value}
        return {"borrowed": fingerprint_of(given)} if given else {}

    def _built(self, kind: Any, *arguments: Any, **options: Any) -> Any:
        if (alike := repr((kind, arguments, options))) not in self._variants:
            self._variants[alike] = kind(*arguments, **options)
        return self._variants[alike]

    def _result_template(self, checks: list[Named], wanted: int) -> str | None:
        """The one template that the asserts treat as the results, so that a note or a header is not counted."""
        about_cards = [named.check for named in checks if isinstance(named.check, Cards | CardShape)]
        too_few = {check.template for check in about_cards if isinstance(check, Cards) and check.least < wanted}
        templates = {check.template for check in about_cards} - too_few - {None}
        configured = self._config.settings.pipeline.result_template
        return templates.pop() if len(templates) == 1 else configured

    def _in_context(self, named: Named, yields: list[Cards]) -> Named:
        """With the project's ban list, and content with nothing only where the fixture expects nothing."""
        check = named.check
        if isinstance(check, CardShape):
            related = [bound for bound in yields if bound.template in (None, check.template)]
            if related and not any(bound.least for bound in related):
                return Named(named.name, dataclasses.replace(check, may_be_empty=True), named.dimension)
        if isinstance(check, Tone):
            tone = self._config.settings.pipeline.tone
            check = self._built(
                Tone,
                (*self._suite.banned, *check.added),
                defaults=check.defaults and tone.defaults,
                fields=tone.fields if tone.fields and check.fields is Tone.fields else check.fields,
                may_be_empty=check.may_be_empty or (bool(yields) and not any(bound.least for bound in yields)),
            )
        return named if check is named.check else Named(named.name, check, named.dimension)


def _route_unless_asserted(expected: Route, checks: list[Named]) -> list[Named]:
    """An assert may widen `class_expected` to a list, such as the class or the catch-all."""
    for named in checks:
        if isinstance(named.check, Route):
            if set(expected.accepted).isdisjoint(named.check.accepted):
                raise InvalidInput(
                    f"class_expected is {' or '.join(expected.accepted)}, which contradicts "
                    f"{CLASS_PATH}: {' or '.join(named.check.accepted)}"
                )
            if set(expected.accepted) <= set(named.check.accepted):
                return []
    return [Named("class_expected", expected, "route")]


def _allowing_none(checks: list[Named]) -> list[Named]:
    """An upper bound alone asks for at least one card, unless the fixture has a lower bound of 0 for it."""
    templates = {named.check.template for named in checks if isinstance(named.check, MayHaveNoCards)}
    loosened = []
    for named in checks:
        check = named.check
        if isinstance(check, Cards) and check.min is None and check.max and templates & {None, check.template}:
            named = Named(named.name, dataclasses.replace(check, min=0), named.dimension)
        loosened.append(named)
    return loosened


def _ids(written: Any) -> tuple[str, ...]:
    return () if written is None else tuple(map(str, written if isinstance(written, list) else [written]))
