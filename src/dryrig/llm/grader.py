"""Adding grades to a trace before it is scored, so that a saved run or a lock can be scored again for nothing."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence

import msgspec

from dryrig.checks.base import Check
from dryrig.checks.embedder import load_embedder, model_name
from dryrig.checks.graded import Graded, Rubric, Similar, graded_among, texts_to_grade
from dryrig.config import Config, JudgeConfig
from dryrig.core.errors import InvalidInput, Place, SetupError
from dryrig.core.events import Grade
from dryrig.core.redaction import Redactor
from dryrig.core.trace import Trace, Usage
from dryrig.files.documents import display_path
from dryrig.llm.live import LiveModel, checked_url


def needs_judge(checks: Iterable[Check]) -> bool:
    """Whether scoring by these checks would spend."""
    return any(isinstance(check, Rubric) for check in graded_among(checks))


def configured_judge(
    config: Config, under_test: LiveModel | None = None, *, model: str | None = None, base_url: str | None = None
) -> LiveModel | None:
    """The judge of `[judge]`, with `model` and `base_url` over it. The model under test fills the gaps."""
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
    same = under_test and (name, base_url) == (under_test.name, under_test.base_url)
    try:
        return LiveModel(
            name,
            _url(settings, base_url),
            key=key,
            key_for=key_for or "",
            price=settings.price or msgspec.to_builtins(under_test.price if under_test and same else None),
            retries=settings.retries,
            max_retry_wait=settings.max_retry_wait,
        )
    except InvalidInput as error:
        raise InvalidInput(
            f"[judge] {error.cause}", Place(display_path(config.file)) if config.file else None
        ) from None


def configured_base_url(config: Config, written: str | None, *, is_replaced: bool) -> str | None:
    """The endpoint that a table pairs its key with. Where an option replaces it, its variables need not be set."""
    try:
        return written and config.expand(written)
    except InvalidInput:
        if is_replaced:
            return None
        raise


def _url(settings: JudgeConfig, base_url: str | None) -> str | None:
    from dryrig.llm.judge import OPENAI_URL, chat_url

    if settings.api == "anthropic":
        return base_url or None
    return chat_url(checked_url(base_url or os.environ.get("OPENAI_BASE_URL") or OPENAI_URL))


class Grader:
    """Without a judge it spends nothing, and leaves rubrics ungraded. It may be shared between threads."""

    def __init__(self, config: Config, judge: LiveModel | None = None) -> None:
        self.config, self.judge = config, judge

    def needed(self, checks: Iterable[Check]) -> bool:
        return next(graded_among(checks), None) is not None

    def prepare(self, checks: Iterable[Check]) -> None:
        """Raise SetupError for what would leave these checks without grades, before any trial is paid for."""
        from dryrig.llm.judge import destination

        for check in graded_among(checks):
            if isinstance(check, Similar):
                load_embedder(self.config)
            elif judge := self._judge_of(check):
                destination(judge)
            else:
                raise SetupError("a rubric needs a model to grade it: give --model, or set model under [judge]")

    def models(self, checks: Iterable[Check]) -> dict[str, str]:
        """The models that would grade these checks, by the name of their setting."""
        found = {}
        for check in graded_among(checks):
            if name := self._model_of(check):
                found["semantic.model" if isinstance(check, Similar) else "judge.model"] = name
        return found

    def graded(self, trace: Trace, checks: Sequence[Check], redactor: Redactor | None = None) -> Trace:
        """`trace` with the grades that it lacks, and with their cost. It blocks, and raises for nothing a model does.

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
                usage = _added(usage, used)
            grade = msgspec.structs.replace(asked[key], key=key, agent_id=agent_id, at_ms=trace.duration_ms)
            grades[key, agent_id] = grade
            if redactor and (masked := check.grade_key(redactor.text(text))) != key:
                grades[masked, agent_id] = msgspec.structs.replace(grade, key=masked, cost_usd=None)
        if not asked:
            return trace
        events = (*(event for event in trace.events if not isinstance(event, Grade)), *grades.values())
        return msgspec.structs.replace(trace, events=events, usage=usage)

    def _judge_of(self, check: Graded) -> LiveModel | None:
        own: LiveModel | None = check.judge.__self__ if isinstance(check, Rubric) and check.judge else None
        return own or self.judge

    def _model_of(self, check: Graded) -> str | None:
        if isinstance(check, Similar):
            return model_name(self.config)
        return judge.name if (judge := self._judge_of(check)) else None

    def _ask(self, check: Graded, text: str) -> tuple[Grade, Usage]:
        if isinstance(check, Similar):
            return check.grade_now(text, self.config), Usage(cost_usd=0.0)
        from dryrig.llm.judge import ask

        judge = self._judge_of(check)
        assert judge
        return ask(judge, check.question[0], text)


def _added(one: Usage, other: Usage) -> Usage:
    """A sum with an unknown part is unknown, and a known one is as sure as its least sure part."""
    tokens = one.input_tokens + other.input_tokens, one.output_tokens + other.output_tokens
    if one.cost_usd is None or other.cost_usd is None:
        return Usage(*tokens)
    source = max(one.cost_source, other.cost_source, key=("", "reported", "priced", "estimated").index)
    return Usage(*tokens, round(one.cost_usd + other.cost_usd, 12), source)
