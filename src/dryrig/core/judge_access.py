"""Control over the judges that scoring may pay for. A rubric with its own judge can be anywhere, even in user code."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from contextvars import ContextVar

from dryrig.core.errors import MissingEvidence
from dryrig.core.events import Grade

_is_disabled: ContextVar[bool] = ContextVar("judging is disabled", default=False)
_grades: ContextVar[list[Grade] | None] = ContextVar("grades", default=None)


def ask_judge(ask: Callable[[], Grade]) -> Grade:
    """Call `ask` and record its grade. Raises MissingEvidence inside `without_judges`."""
    if _is_disabled.get():
        raise MissingEvidence("the lock has no grade for this text and rubric, and checking it never asks a judge")
    grade = ask()
    if (grades := _grades.get()) is not None:
        grades.append(grade)
    return grade


@contextlib.contextmanager
def without_judges() -> Iterator[None]:
    """Forbid paid grades within the block."""
    token = _is_disabled.set(True)
    try:
        yield
    finally:
        _is_disabled.reset(token)


@contextlib.contextmanager
def collecting_grades() -> Iterator[list[Grade]]:
    """Collect the grades that are paid for within the block."""
    grades: list[Grade] = []
    token = _grades.set(grades)
    try:
        yield grades
    finally:
        _grades.reset(token)
