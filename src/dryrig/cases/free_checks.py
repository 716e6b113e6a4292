"""A case with a rubric, as `dryrig run` and pytest take it: they run it, and score all that needs no judge."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from dryrig.cases.case import Case, grading_of
from dryrig.checks.base import CHECKS, Check, fields_of
from dryrig.checks.graded import Rubric, graded_among
from dryrig.core.outcomes import CheckResult

_NEEDS_A_JUDGE = "a rubric needs a judge, so only `dryrig eval` grades it"


def with_free_checks(case: Case) -> Case:
    """Each rubric gives way to a skipped row, so the case can fail but cannot pass."""
    if not case.judged or case.needs_a_model:
        return case
    checks = [replace(named, check=free) for named in case.checks for free in _without_rubrics([named.check])]
    rubrics = [check for check in graded_among(case.every_check) if isinstance(check, Rubric)]
    rows = [CheckResult(rubric.key, "skipped", rubric.expectation(), _NEEDS_A_JUDGE) for rubric in rubrics]
    graded, _ = grading_of([named.check for named in checks])
    return replace(case, checks=tuple(checks), graded=graded, judged=False, left_for_eval=tuple(rows))


def is_left_for_eval(row: CheckResult) -> bool:
    return row.name == Rubric.key and row.outcome == "skipped"


def _without_rubrics(checks: Iterable[Check]) -> Iterator[Check]:
    for check in checks:
        if isinstance(check, Rubric):
            continue
        holders = [name for name, (field, _) in fields_of(type(check)).items() if field.metadata == CHECKS]
        inner = {name: list(_without_rubrics(getattr(check, name))) for name in holders}
        yield dataclasses.replace(check, **inner) if inner else check  # type: ignore[type-var]
