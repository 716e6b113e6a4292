"""Checks on text that varies. Each reads the `Grade` that the trace holds for its question and that exact text."""

from __future__ import annotations

import dataclasses
import hashlib
import json
from collections.abc import Iterable, Iterator
from dataclasses import KW_ONLY
from typing import Annotated, Any, NamedTuple

import msgspec

from dryrig.checks.evidence.causes import listed
from dryrig.checks.evidence.response.tree import strings_in
from dryrig.checks.framework.base import FUNCTION, Assessment, Check, Name, PathName, checks_inside
from dryrig.checks.general.composed import Subagent
from dryrig.checks.general.embedder import load_embedder, model_name
from dryrig.checks.pipelines.fields import locate
from dryrig.config import Config, find_config
from dryrig.core.errors import InvalidInput, MissingEvidence, SetupError
from dryrig.core.events import Grade
from dryrig.core.text import count, quote, shorten
from dryrig.core.trace import Trace, workspace_path
from dryrig.core.value_paths import MISSING, check_path, format_value

MAX_CHARACTERS = 200_000
MAX_TEXTS = 200


class Passage(NamedTuple):
    """A text to grade. If there is none at `where`, `text` is empty and `problem` says what is there."""

    where: str
    text: str
    problem: str = ""

    def with_location(self, message: str) -> str:
        return f"{shorten(self.where, 100)}: {message}" if self.where else message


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
    def _source(self) -> tuple[str | None, PathName | None]:
        # Subclasses declare these arguments, because the order of arguments is part of the hashes in locks.
        return vars(self)["field"], vars(self)["file"]

    @property
    def _subject(self) -> str:
        field, file = self._source
        return str(field or file or "the output")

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

    def grade_key(self, text: str) -> str:
        return hashlib.sha256(json.dumps([self.key, self.question, text]).encode()).hexdigest()[:32]

    def passages(self, trace: Trace) -> list[Passage]:
        """Return the texts that this check grades."""
        field, file = self._source
        if field:
            values = locate(trace, field)
        elif not file:
            values = [("", trace.output)]
        elif (content := trace.file(file)) is not None:
            values = [(str(file), content)]
        else:
            return [Passage(str(file), "", "no such file")]
        if len(values) > MAX_TEXTS:
            raise InvalidInput(f"{field} leads to {len(values):,} texts, and at most {MAX_TEXTS} are graded")
        passages = [_as_passage(where, value) for where, value in values]
        if any(len(passage.text) > MAX_CHARACTERS for passage in passages):
            raise InvalidInput(f"{self._subject} is over {MAX_CHARACTERS:,} characters, and no text is graded in part")
        return passages

    def examine(self, trace: Trace) -> Assessment:
        passages = self.passages(trace)
        if empty := [passage for passage in passages if not passage.text]:
            problems = listed(passage.with_location(passage.problem) for passage in empty)
            return Assessment(False, problems, where=empty[0].where)
        grades = {grade.key: grade for grade in trace.of_type(Grade)}
        assessments, errors = [], []
        for passage in passages:
            if (key := self.grade_key(passage.text)) not in grades:
                grades[key] = self.grade_now(passage.text)
            if grades[key].error:
                errors.append(passage.with_location(grades[key].error))
                continue
            met, description = self.read(grades[key])
            observed = passage.with_location(f"{description}, for {quote(passage.text)}")
            assessments.append(Assessment(met, observed, where=passage.where))
        if unmet := [assessment for assessment in assessments if not assessment.met]:
            return Assessment(False, listed(assessment.observed for assessment in unmet), where=unmet[0].where)
        if errors:
            raise InvalidInput(listed(errors))
        if len(assessments) == 1:
            return Assessment(True, assessments[0].observed)
        return Assessment(True, f"all {count(len(assessments), 'text')} pass")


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
        if grade.reason:
            verdict += f": {quote(grade.reason, 400)}"
        return grade.passed, verdict


def graded_among(checks: Iterable[Check]) -> Iterator[GradedCheck]:
    """Yield the graded checks, including those inside other checks."""
    for check in checks:
        if isinstance(check, GradedCheck):
            yield check
        else:
            yield from graded_among(checks_inside(check))


def own_judges(checks: Iterable[Check]) -> list[Any]:
    """Return the `LiveModel` of each rubric that has its own."""
    return [check.judge.__self__ for check in graded_among(checks) if isinstance(check, Rubric) and check.judge]


def texts_to_grade(checks: Iterable[Check], trace: Trace) -> Iterator[tuple[GradedCheck, str, str | None]]:
    """Yield each check and text that needs a grade, with the id of the subagent that the text belongs to."""
    for check in checks:
        try:
            if isinstance(check, GradedCheck):
                texts = [passage.text for passage in check.passages(trace)]
                if all(texts):
                    yield from ((check, text, trace.agent_id) for text in texts)
            else:
                inner_traces = trace.subagents(check.name) if isinstance(check, Subagent) else [trace]
                for inner in inner_traces:
                    yield from texts_to_grade(checks_inside(check), inner)
        except (MissingEvidence, InvalidInput):
            # The check reports this itself when it is scored.
            continue


def _as_passage(where: str, value: Any) -> Passage:
    if isinstance(value, str):
        return Passage(where, value.strip()) if _has_words(value) else Passage(where, "", "the text is empty")
    if any(map(_has_words, strings_in(value))):
        return Passage(where, json.dumps(value, ensure_ascii=False, sort_keys=True))
    return Passage(
        where, "", format_value(value) if value is MISSING else f"{format_value(value)}, which holds no text"
    )


def _has_words(text: str) -> bool:
    return any(letter.isprintable() and not letter.isspace() for letter in text)
