"""`Grader`: adds grades to a trace before it is scored, so that a saved run or lock can be rescored at no cost."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence

import msgspec

from dryrig.checks.framework.base import Check
from dryrig.checks.general.embedder import load_embedder, model_name
from dryrig.checks.general.graded import GradedCheck, Rubric, Similar, graded_among, texts_to_grade
from dryrig.config import Config, JudgeConfig
from dryrig.core.errors import InvalidInput, Place, SetupError
from dryrig.core.events import Grade
from dryrig.core.secrets.redactor import Redactor
from dryrig.core.trace import Trace, Usage
from dryrig.files.documents import display_path
from dryrig.http.urls import check_url
from dryrig.llm.judge import ask, chat_url, destination
from dryrig.llm.live import LiveModel
from dryrig.llm.wires.responses import OPENAI_URL


def needs_judge(checks: Iterable[Check]) -> bool:
    """Return whether scoring by these checks costs money."""
    return any(isinstance(check, Rubric) for check in graded_among(checks))


def configured_judge(
    config: Config, under_test: LiveModel | None = None, *, model: str | None = None, base_url: str | None = None
) -> LiveModel | None:
    """Return the judge in `[judge]`, overridden by `model` and `base_url`. The model under test fills any gaps."""
    settings = config.settings.judge
    if not model and not base_url and settings == type(settings)():
        return under_test
    name = model or (config.expand(settings.model) if settings.model else under_test and under_test.name)
    if not name:
        return None
    configured_url = configured_base_url(config, settings.base_url, is_replaced=bool(base_url))
    base_url = base_url or configured_url
    key, key_for = settings.key and config.expand(settings.key), configured_url
    if under_test and not base_url and settings.api == "anthropic":
        base_url = under_test.base_url
        if key is None:
            key, key_for = under_test.key, under_test.key_for
    is_same_model = under_test and (name, base_url) == (under_test.name, under_test.base_url)
    try:
        return LiveModel(
            name,
            _judge_url(settings, base_url),
            key=key,
            key_for=key_for or "",
            price=settings.price or msgspec.to_builtins(under_test.price if under_test and is_same_model else None),
            retries=settings.retries,
            max_retry_wait=settings.max_retry_wait,
        )
    except InvalidInput as error:
        place = Place(display_path(config.file)) if config.file else None
        raise InvalidInput(f"[judge] {error.cause}", place) from None


def configured_base_url(config: Config, url: str | None, *, is_replaced: bool) -> str | None:
    """Return the endpoint that a table pairs its key with. If an option replaces it, its variables may be unset."""
    try:
        return url and config.expand(url)
    except InvalidInput:
        if is_replaced:
            return None
        raise


def _judge_url(settings: JudgeConfig, base_url: str | None) -> str | None:
    if settings.api == "anthropic":
        return base_url or None
    return chat_url(check_url(base_url or os.environ.get("OPENAI_BASE_URL") or OPENAI_URL, "the model's base URL"))


class Grader:
    """Grades `similar` and `rubric` checks. Without a judge it leaves rubrics ungraded. Threads may share one."""

    def __init__(self, config: Config, judge: LiveModel | None = None) -> None:
        self.config, self.judge = config, judge

    def prepare(self, checks: Iterable[Check]) -> None:
        """Raise SetupError if these checks could not be graded. Call it before any trial is paid for."""
        for check in graded_among(checks):
            if isinstance(check, Similar):
                load_embedder(self.config)
            elif judge := self._judge_of(check):
                destination(judge)
            else:
                raise SetupError("a rubric needs a model to grade it: give --model, or set model under [judge]")

    def graded(self, trace: Trace, checks: Sequence[Check], redactor: Redactor | None = None) -> Trace:
        """Return `trace` with its missing grades and their cost. It blocks, and a model's failure does not raise.

        A grade that is an error, or another model's, is asked for again. `redactor` is the one that the trace will be
        saved with: a grade is then also filed under the masked text.
        """
        grades = {(grade.key, grade.agent_id): grade for grade in trace.of_type(Grade)}
        asked: dict[str, Grade] = {}
        usage = trace.usage
        for check, text, agent_id in texts_to_grade(checks, trace):
            key, name = check.grade_key(text), self._model_of(check)
            kept = grades.get((key, agent_id))
            if name is None or (kept and kept.model == name and not kept.error):
                continue
            if key not in asked:
                asked[key], used = self._ask(check, text)
                usage = _add_usage(usage, used)
            grade = msgspec.structs.replace(asked[key], key=key, agent_id=agent_id, at_ms=trace.duration_ms)
            grades[key, agent_id] = grade
            if redactor and (masked := check.grade_key(redactor.text(text))) != key:
                grades[masked, agent_id] = msgspec.structs.replace(grade, key=masked, cost_usd=None)
        if not asked:
            return trace
        events = (*(event for event in trace.events if not isinstance(event, Grade)), *grades.values())
        return msgspec.structs.replace(trace, events=events, usage=usage)

    def _judge_of(self, check: GradedCheck) -> LiveModel | None:
        own: LiveModel | None = check.judge.__self__ if isinstance(check, Rubric) and check.judge else None
        return own or self.judge

    def _model_of(self, check: GradedCheck) -> str | None:
        if isinstance(check, Similar):
            return model_name(self.config)
        return judge.name if (judge := self._judge_of(check)) else None

    def _ask(self, check: GradedCheck, text: str) -> tuple[Grade, Usage]:
        if isinstance(check, Similar):
            return check.grade_now(text, self.config), Usage(cost_usd=0.0)
        judge = self._judge_of(check)
        assert judge
        return ask(judge, check.question[0], text)


def _add_usage(first: Usage, second: Usage) -> Usage:
    """Return the sum. Its cost is unknown if either cost is, and its source is the less reliable of the two."""
    tokens = first.input_tokens + second.input_tokens, first.output_tokens + second.output_tokens
    if first.cost_usd is None or second.cost_usd is None:
        return Usage(*tokens)
    source = max(first.cost_source, second.cost_source, key=("", "reported", "priced", "estimated").index)
    return Usage(*tokens, round(first.cost_usd + second.cost_usd, 12), source)
