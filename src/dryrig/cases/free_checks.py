"""The form in which `dryrig run` and pytest run a case: with no real model and no judge."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from dryrig.cases.case import Case, ExperimentCase, grading_of
from dryrig.checks.framework.base import Check
from dryrig.checks.general.composed import Subagent
from dryrig.checks.general.graded import Rubric, graded_among
from dryrig.core.outcomes import CheckResult

_NEEDS_A_JUDGE = "a rubric needs a judge, so only `dryrig eval` grades it"


def without_models(case: Case) -> Case:
    """Return the case in a form that costs nothing to run, or unchanged if it has no such form.

    Each rubric is replaced by a skipped result, so a case with a rubric can fail but cannot pass.
    """
    if case.needs_a_model:
        return case
    if isinstance(case, ExperimentCase):
        return case.as_scripted()
    if not case.judged:
        return case
    checks = [replace(named, check=free) for named in case.checks for free in _without_rubrics([named.check])]
    rubrics = [check for check in graded_among(case.every_check) if isinstance(check, Rubric)]
    skipped = [CheckResult(rubric.key, "skipped", rubric.expectation(), _NEEDS_A_JUDGE) for rubric in rubrics]
    graded, _ = grading_of([named.check for named in checks])
    return replace(case, checks=tuple(checks), graded=graded, judged=False, skipped_rubrics=tuple(skipped))


def is_skipped_rubric(result: CheckResult) -> bool:
    return result.name == Rubric.key and result.outcome == "skipped"


def _without_rubrics(checks: Iterable[Check]) -> Iterator[Check]:
    for check in checks:
        if isinstance(check, Subagent):
            yield replace(check, checks=tuple(_without_rubrics(check.checks)))
        elif not isinstance(check, Rubric):
            yield check
