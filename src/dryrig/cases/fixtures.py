"""A pipeline fixture as a case."""

from __future__ import annotations

import dataclasses
import functools
import marshal
from collections.abc import Callable
from pathlib import Path
from typing import Any

from dryrig.cases.asserts import parse_assert
from dryrig.cases.case import Case, Id, Named, Written, fingerprint_of, grading_of
from dryrig.checks.base import Check, Count, Name, parse_checks
from dryrig.checks.fields import CLASS_PATH, Route
from dryrig.checks.prose import Tone, read_phrases
from dryrig.checks.results import Cards, CardShape
from dryrig.checks.trials import Stability
from dryrig.core.config import Config, PipelineConfig
from dryrig.core.documents import Document, KeyPath
from dryrig.core.errors import InvalidInput
from dryrig.core.redaction import secrets_in
from dryrig.core.shapes import convert, inside
from dryrig.pipelines.turns import read_turn

_CONTRAST_KEYS = ("differs_from", "memory.differs_from")
_CHECKING_KEYS = ("asserts", "class_expected", "min_results", "checks")
_WIRING_KEYS = ("method", "body", "isolate", "dialect", "fields", "metadata")


class WrittenFixture(Written, kw_only=True):
    input: dict[str, Any]
    asserts: dict[str, Any] | None = None
    class_expected: Name | list[Name] | None = None
    min_results: Count | None = None
    after: Id | list[Id] | None = None
    differs_from: Id | list[Id] | None = None


class FixtureReader:
    """Fixtures are much alike, so each distinct assert, and each set of them, is built once and shared."""

    def __init__(self, find_config: Callable[[], Config]) -> None:
        self._find_config = find_config
        self._asserts: dict[tuple[str, str, Path], Named | None] = {}
        self._sets: dict[bytes, tuple[tuple[Named, ...], tuple[str, ...], bool, bool]] = {}
        self._written: dict[bytes, dict[str, Any]] = {}
        self._variants: dict[str, Check] = {}

    @functools.cached_property
    def _config(self) -> Config:
        return self._find_config()

    @functools.cached_property
    def _banned(self) -> tuple[str, ...]:
        tone = self._config.settings.pipeline.tone
        return (*tone.banned, *(phrase for file in tone.files for phrase in read_phrases(self._config.resolve(file))))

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
        for key in _CONTRAST_KEYS:
            if written.asserts and key in written.asserts:
                with inside("asserts", key):
                    partners += _ids(convert(written.asserts[key], Id | list[Id], key))
        checking = [pass_rate, *map(data.get, _CHECKING_KEYS), str(folder)]
        try:
            alike = marshal.dumps(checking, 2)
        except ValueError:  # Checks built in Python.
            alike = repr(checking).encode()
        if alike not in self._sets:
            checks, classes = self._checks(written, folder, pass_rate)
            self._sets[alike] = checks, classes, *grading_of([named.check for named in checks])
        checks, classes, graded, judged = self._sets[alike]
        if written.asserts:
            # The data is kept for the whole run, and equal asserts are a quarter of it.
            data["asserts"] = self._written.setdefault(alike, data["asserts"])
        only = checks[0].check if len(checks) == 1 else None
        if not partners and isinstance(only, Stability) and not only.needs_class:
            raise InvalidInput(
                f"the fixture {written.id!r} has no checks, so it could never fail; "
                "give asserts, class_expected, min_results, checks or differs_from"
            )
        return Case(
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
            secrets=_secrets(turn.input),
            fingerprint=fingerprint_of(data) + self._wiring,
            input_fingerprint=fingerprint_of({"input": data["input"]}) + self._wiring,
            document=document,
            path=path,
        )

    def _checks(
        self, written: WrittenFixture, folder: Path, pass_rate: float | None
    ) -> tuple[tuple[Named, ...], tuple[str, ...]]:
        """The checks, and the classes that the fixture accepts."""
        checks: list[Named] = []
        for key, value in (written.asserts or {}).items():
            if key not in _CONTRAST_KEYS:
                if (alike := (key, repr(value), folder)) not in self._asserts:
                    with inside("asserts", key):
                        self._asserts[alike] = parse_assert(key, value, folder)
                checks += filter(None, [self._asserts[alike]])
        if written.checks is not None:
            with inside("checks"):
                checks += [Named(check.key, check, check.dimension) for check in parse_checks(written.checks)]
        if written.min_results is not None:
            template = self._result_template(checks, written.min_results)
            checks.insert(0, Named("min_results", self._built(Cards, written.min_results, template=template), "yield"))
        if written.class_expected is not None:
            with inside("class_expected"):
                checks[:0] = _route_unless_asserted(self._built(Route, written.class_expected), checks)
        if not any(isinstance(named.check, Stability) for named in checks):
            # A pass rate allows some trials a wrong class, which the strictest stability would take back.
            least = self._config.settings.pipeline.stability_min or 1.0
            stability = self._built(Stability, min(least, pass_rate or 1.0), needs_class=False)
            checks.append(Named("stability", stability, "stability"))
        yields = [named.check for named in checks if isinstance(named.check, Cards)]
        routes = [named.check.accepted for named in checks if isinstance(named.check, Route)]
        classes = sorted(routes[0] if routes else (), key=lambda name: name != written.class_expected)
        return tuple(self._in_context(named, yields) for named in checks), tuple(classes)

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
                (*self._banned, *check.added),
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


def _ids(written: Any) -> tuple[str, ...]:
    return () if written is None else tuple(map(str, written if isinstance(written, list) else [written]))


_NONE: frozenset[str] = frozenset()


def _secrets(values: dict[str, Any]) -> frozenset[str]:
    unusual = {key: value for key, value in values.items() if key not in ("query", "thread_id", "user_id")}
    return frozenset(secrets_in(unusual)) if unusual else _NONE
