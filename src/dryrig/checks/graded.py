"""Checks on text that varies. Each reads the Grade that a trace holds for its question and that very text."""

from __future__ import annotations

import dataclasses
import hashlib
import json
from collections.abc import Iterable, Iterator
from dataclasses import KW_ONLY
from typing import Annotated, Any, NamedTuple

import msgspec

from dryrig.checks.base import FUNCTION, Check, Finding, Name, PathName, checks_inside
from dryrig.checks.causes import listed
from dryrig.checks.composed import Subagent
from dryrig.checks.fields import locate
from dryrig.config import Config, find_config
from dryrig.core.errors import InvalidInput, MissingEvidence, SetupError
from dryrig.core.events import Grade
from dryrig.core.text import count, quote, shorten
from dryrig.core.trace import Trace, workspace_path
from dryrig.core.value_paths import MISSING, check_path, shown

MAX_CHARACTERS = 200_000
MAX_TEXTS = 200


class Passage(NamedTuple):
    """`text` is empty when there is nothing to grade, and `lack` then says what is there instead."""

    where: str
    text: str
    lack: str = ""


class Graded(Check):
    """What `similar` and `rubric` share. They read the output, unless they are given a `field` or a `file`."""

    def validate(self) -> None:
        field, file = self._source
        if field and file:
            raise InvalidInput(f"{self.key}: give field or file, not both")
        if field:
            check_path(field)
        if file:
            workspace_path(file)
        if not _has_words(self.question[0]) or len(self.question[0]) > MAX_CHARACTERS:
            raise InvalidInput(f"{self.key}: give some words, of at most {MAX_CHARACTERS:,} characters")

    @property
    def question(self) -> tuple[str, ...]:
        """All that a grade depends on, other than the graded text. The user's own words come first."""
        raise NotImplementedError

    @property
    def _source(self) -> tuple[str | None, PathName | None]:
        return vars(self)["field"], vars(self)["file"]

    @property
    def _subject(self) -> str:
        return str(next(filter(None, self._source), "the output"))

    def grade_key(self, text: str) -> str:
        return hashlib.sha256(json.dumps([self.key, self.question, text]).encode()).hexdigest()[:32]

    def passages(self, trace: Trace) -> list[Passage]:
        field, file = self._source
        if field:
            found = locate(trace, field)
        elif file:
            found = [(str(file), content)] if (content := trace.file(file)) is not None else []
        else:
            found = [("", trace.output)]
        if len(found) > MAX_TEXTS:
            raise InvalidInput(f"{field} leads to {len(found):,} texts, and at most {MAX_TEXTS} are graded")
        passages = [_passage(where, value) for where, value in found] or [Passage(str(file), "", "no such file")]
        if any(len(passage.text) > MAX_CHARACTERS for passage in passages):
            raise InvalidInput(f"{self._subject} is over {MAX_CHARACTERS:,} characters, and no text is graded in part")
        return passages

    def grade_now(self, text: str) -> Grade:
        """For a text of which the trace holds no grade."""
        raise NotImplementedError

    def read(self, grade: Grade) -> tuple[bool, str]:
        raise NotImplementedError

    def examine(self, trace: Trace) -> Finding:
        passages = self.passages(trace)
        if empty := [passage for passage in passages if not passage.text]:
            return Finding(False, listed(_at(passage, passage.lack) for passage in empty), where=empty[0].where)
        grades = {grade.key: grade for grade in trace.of_type(Grade)}
        met: list[tuple[str, str]] = []
        unmet: list[tuple[str, str]] = []
        errors = []
        for passage in passages:
            if (key := self.grade_key(passage.text)) not in grades:
                grades[key] = self.grade_now(passage.text)
            if grades[key].error:
                errors.append(_at(passage, grades[key].error))
                continue
            holds, words = self.read(grades[key])
            (met if holds else unmet).append((passage.where, _at(passage, f"{words}, for {quote(passage.text)}")))
        if unmet:
            return Finding(False, listed(words for _, words in unmet), where=unmet[0][0])
        if errors:
            raise InvalidInput(listed(errors))
        return Finding(True, met[0][1] if len(met) == 1 else f"so it is with all {count(len(met), 'text')}")


class Similar(Graded, key="similar"):
    """The text is about the same thing as `to`. It is blind to negation, so use it for a topic and not for a fact."""

    to: Name
    _: KW_ONLY
    min: Annotated[float, msgspec.Meta(gt=0, le=1)] = 0.8
    field: Name | None = None
    file: PathName | None = None

    @property
    def question(self) -> tuple[str, ...]:
        return (self.to,)

    def expectation(self) -> str:
        return f"{self._subject} to have a similarity of at least {self.min:g} to {quote(self.to)}"

    def grade_now(self, text: str, config: Config | None = None) -> Grade:
        from dryrig.checks.embedder import load_embedder, model_name

        config = config or find_config()
        try:
            return Grade(key="", model=model_name(config), score=load_embedder(config).similarity(self.to, text))
        except (SetupError, InvalidInput) as error:
            return Grade(key="", model=model_name(config), error=str(error))

    def read(self, grade: Grade) -> tuple[bool, str]:
        if grade.score is None:
            raise InvalidInput("the saved grade has no score")
        return grade.score >= self.min, f"a similarity of {grade.score:g}"


class Rubric(Graded, key="rubric"):
    """A model finds that the text meets this criterion. It spends, so it needs `dryrig eval`, or `judge` in Python."""

    criterion: Name
    _: KW_ONLY
    field: Name | None = None
    file: PathName | None = None
    # Given as a LiveModel, and kept as its `grade` method.
    judge: Any = dataclasses.field(default=None, metadata=FUNCTION)

    def __post_init__(self) -> None:
        if self.judge is not None:
            model = getattr(self.judge, "__self__", self.judge)
            if isinstance(model, type) or not hasattr(model, "grade"):
                raise InvalidInput(
                    "rubric: judge is a dryrig.LiveModel; for case files, name the model under [judge] in dryrig.toml",
                    path=("judge",),
                )
            object.__setattr__(self, "judge", model.grade)
        super().__post_init__()

    @property
    def question(self) -> tuple[str, ...]:
        return (self.criterion, self.judge.__self__.name) if self.judge else (self.criterion,)

    def expectation(self) -> str:
        return f"{self._subject} to meet {quote(self.criterion)}"

    def grade_now(self, text: str) -> Grade:
        if self.judge is None:
            raise MissingEvidence(
                "no model has graded this text by this rubric, and that costs money: run `dryrig eval` "
                "(with --update, for a lock), or in Python pass judge=LiveModel(...)"
            )
        grade: Grade = self.judge(self.criterion, text)
        return grade

    def read(self, grade: Grade) -> tuple[bool, str]:
        if grade.passed is None:
            raise InvalidInput("the saved grade has no verdict")
        verdict = f"{shorten(grade.model, 80)} {'passes' if grade.passed else 'fails'} it"
        return grade.passed, f"{verdict}: {quote(grade.reason, 400)}" if grade.reason else verdict


def graded_among(checks: Iterable[Check]) -> Iterator[Graded]:
    for check in checks:
        yield from [check] if isinstance(check, Graded) else graded_among(checks_inside(check))


def own_judges(checks: Iterable[Check]) -> list[Any]:
    """The LiveModel of each rubric that brings one."""
    return [check.judge.__self__ for check in graded_among(checks) if isinstance(check, Rubric) and check.judge]


def texts_to_grade(checks: Iterable[Check], trace: Trace) -> Iterator[tuple[Graded, str, str | None]]:
    """Each check and text whose grade would be read, with the subagent in whose trace it would be looked for."""
    for check in checks:
        try:
            if not isinstance(check, Graded):
                for inner in trace.subagents(check.name) if isinstance(check, Subagent) else [trace]:
                    yield from texts_to_grade(checks_inside(check), inner)
            elif all(texts := [passage.text for passage in check.passages(trace)]):
                yield from ((check, text, trace.agent_id) for text in texts)
        except (MissingEvidence, InvalidInput):
            # The check says so itself, when it is scored.
            continue


def _passage(where: str, value: Any) -> Passage:
    if isinstance(value, str):
        return Passage(where, value.strip()) if _has_words(value) else Passage(where, "", "the text is empty")
    if isinstance(value, dict | list) and _holds_words(value):
        return Passage(where, json.dumps(value, ensure_ascii=False, sort_keys=True))
    return Passage(where, "", shown(value) if value is MISSING else f"{shown(value)}, which holds no text")


def _holds_words(value: Any) -> bool:
    if isinstance(value, dict | list):
        return any(map(_holds_words, value.values() if isinstance(value, dict) else value))
    return isinstance(value, str) and _has_words(value)


def _has_words(text: str) -> bool:
    return any(letter.isprintable() and not letter.isspace() for letter in text)


def _at(passage: Passage, words: str) -> str:
    return f"{shorten(passage.where, 100)}: {words}" if passage.where else words
