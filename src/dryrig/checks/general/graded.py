"""Checks on text that varies. Each reads the `Grade` that the trace holds for its question and that exact text."""

from __future__ import annotations

import contextlib
import hashlib
import json
from collections.abc import Iterable, Iterator
from dataclasses import KW_ONLY
from typing import Annotated, Any

import msgspec

from dryrig.checks.evidence.causes import listed
from dryrig.checks.evidence.response.tree import strings_in
from dryrig.checks.framework.base import Assessment, Check, Name, PathName, with_nested
from dryrig.checks.general.composed import ScopedCheck
from dryrig.checks.general.embedder import load_embedder, model_name
from dryrig.checks.pipelines.fields import locate
from dryrig.config import Config, find_config
from dryrig.core.errors import InvalidInput, MissingEvidence, SetupError
from dryrig.core.events import Grade
from dryrig.core.text import quote, shorten
from dryrig.core.trace import Trace, workspace_path
from dryrig.core.value_paths import MISSING, Match, check_path, format_value

MAX_CHARACTERS = 200_000
MAX_TEXTS = 200


class GradedCheck(Check):
    """The base of `similar` and `rubric`. They grade the output, unless they have a `field` or a `file`."""

    @property
    def question(self) -> tuple[str, ...]:
        """Everything that a grade depends on, other than the graded text. The user's own words come first."""
        raise NotImplementedError

    def grade_now(self, text: str) -> Grade:
        """Grade a text for which the trace holds no grade."""
        raise NotImplementedError

    def read(self, grade: Grade) -> tuple[bool, str]:
        """Return whether a grade meets the check, and a description of the grade."""
        raise NotImplementedError

    @property
    def _subject(self) -> str:
        # Subclasses declare `field` and `file`, because the order of arguments is part of the hashes in locks.
        return str(self.arguments.get("field") or self.arguments.get("file") or "the output")

    def validate(self) -> None:
        field, file = self.arguments.get("field"), self.arguments.get("file")
        if field and file:
            raise InvalidInput(f"{self.key}: give field or file, not both")
        if field:
            check_path(field)
        if file:
            workspace_path(file)
        if not _has_words(self.question[0]) or len(self.question[0]) > MAX_CHARACTERS:
            raise InvalidInput(f"{self.key}: give some words, of at most {MAX_CHARACTERS:,} characters")

    def grade_key(self, text: str) -> str:
        return hashlib.sha256(json.dumps([self.key, self.question, text]).encode()).hexdigest()[:32]

    def values(self, trace: Trace) -> list[Match]:
        """Return each value that this check grades, with its place."""
        if field := self.arguments.get("field"):
            values = locate(trace, field)
        elif file := self.arguments.get("file"):
            values = [(file, MISSING if trace.file(file) is None else trace.file(file))]
        else:
            values = [("", trace.output)]
        if len(values) > MAX_TEXTS:
            raise InvalidInput(f"{field} leads to {len(values):,} texts, and at most {MAX_TEXTS} are graded")
        if any(len(_text_of(value)) > MAX_CHARACTERS for _, value in values):
            raise InvalidInput(f"{self._subject} is over {MAX_CHARACTERS:,} characters, and no text is graded in part")
        return values

    def _why_empty(self, value: Any) -> str:
        if value is MISSING:
            return "no such file" if "file" in self.arguments else format_value(value)
        return "the text is empty" if isinstance(value, str) else f"{format_value(value)}, which holds no text"

    def examine(self, trace: Trace) -> Assessment:
        values = self.values(trace)
        if empty := [(where, self._why_empty(value)) for where, value in values if not _text_of(value)]:
            return Assessment(False, _with_places(empty), where=empty[0][0])
        grades = {grade.key: grade for grade in trace.of_type(Grade)}
        unmet, errors = [], []
        for where, value in values:
            text = _text_of(value)
            if (key := self.grade_key(text)) not in grades:
                grades[key] = self.grade_now(text)
            if grades[key].error:
                errors.append((where, grades[key].error))
                continue
            met, description = self.read(grades[key])
            observed = (where, f"{description}, for {quote(text)}")
            if not met:
                unmet.append(observed)
        if unmet:
            return Assessment(False, _with_places(unmet), where=unmet[0][0])
        if errors:
            raise InvalidInput(_with_places(errors))
        return Assessment(True, _with_places([observed]) if len(values) == 1 else f"all {len(values)} texts pass")


class Similar(GradedCheck, key="similar"):
    """Passes when a text is close in meaning to `to`, according to a sentence model that runs on this machine.

    The model ignores negation, so use this check for a topic and not for a fact. An empty or missing text fails, and
    a model that cannot be loaded is an error.

    Args:
        to: The text to compare with.
        min: The minimum cosine similarity, above 0 and at most 1.
        field: A path in a pipeline's response. Every value there is graded, in place of the output.
        file: A file in the workspace to grade, in place of the output.
    """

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
        config = config or find_config()
        try:
            return Grade(key="", model=model_name(config), score=load_embedder(config).similarity(self.to, text))
        except (SetupError, InvalidInput) as error:
            return Grade(key="", model=model_name(config), error=str(error))

    def read(self, grade: Grade) -> tuple[bool, str]:
        if grade.score is None:
            raise InvalidInput("the saved grade has no score")
        return grade.score >= self.min, f"a similarity of {grade.score:g}"


class Rubric(GradedCheck, key="rubric"):
    """Passes when a model finds that a text meets the criterion.

    Grading costs money, so the check is inconclusive unless it runs under `dryrig eval` or has a `judge`. An empty or
    missing text fails, and a judge that gives no verdict is an error.

    Args:
        criterion: What the text must do, in plain words.
        field: A path in a pipeline's response. Every value there is graded, in place of the output.
        file: A file in the workspace to grade, in place of the output.
        judge: The `LiveModel` that grades. Python only; for case files, name the model under `[judge]`.
    """

    criterion: Name
    _: KW_ONLY
    field: Name | None = None
    file: PathName | None = None
    # Passed as a LiveModel, and stored as its `grade` method.
    judge: Any = None

    def __post_init__(self) -> None:
        if self.judge is not None:
            model = getattr(self.judge, "__self__", self.judge)
            if isinstance(model, type) or not hasattr(model, "grade"):
                raise InvalidInput(
                    "rubric: judge is a dryrig.LiveModel; for case files, name the model under [judge] in dryrig.toml",
                    path=("judge",),
                )
            msgspec.structs.force_setattr(self, "judge", model.grade)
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
        if grade.reason:
            verdict += f": {quote(grade.reason, 400)}"
        return grade.passed, verdict


def graded_among(checks: Iterable[Check]) -> Iterator[GradedCheck]:
    return (check for check in with_nested(checks) if isinstance(check, GradedCheck))


def own_judges(checks: Iterable[Check]) -> list[Any]:
    """Return the `LiveModel` of each rubric that has its own."""
    return [check.judge.__self__ for check in graded_among(checks) if isinstance(check, Rubric) and check.judge]


def texts_to_grade(checks: Iterable[Check], trace: Trace) -> Iterator[tuple[GradedCheck, str, str | None]]:
    """Yield each check and text that needs a grade, with the id of the subagent that the text belongs to."""
    for check in checks:
        # The check reports such an error itself when it is scored.
        with contextlib.suppress(MissingEvidence, InvalidInput):
            if isinstance(check, ScopedCheck):
                for inner in check.scopes(trace):
                    yield from texts_to_grade(check.inner_checks, inner)
            elif isinstance(check, GradedCheck) and all(texts := [_text_of(value) for _, value in check.values(trace)]):
                yield from ((check, text, trace.agent_id) for text in texts)


def _text_of(value: Any) -> str:
    """Return the text to grade, which is empty if the value holds no words."""
    if not any(map(_has_words, strings_in(value))):
        return ""
    return value.strip() if isinstance(value, str) else json.dumps(value, ensure_ascii=False, sort_keys=True)


def _with_places(messages: list[tuple[str, str]]) -> str:
    return listed(f"{shorten(where, 100)}: {message}" if where else message for where, message in messages)


def _has_words(text: str) -> bool:
    return any(letter.isprintable() and not letter.isspace() for letter in text)
