"""What scoring may spend. A rubric with its own judge can stand anywhere, even inside a function of the user's."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from contextvars import ContextVar

from dryrig.core.errors import MissingEvidence
from dryrig.core.events import Grade

_is_refused: ContextVar[bool] = ContextVar("judging is refused", default=False)
_grades: ContextVar[list[Grade] | None] = ContextVar("grades", default=None)


def ask_judge(ask: Callable[[], Grade]) -> Grade:
    if _is_refused.get():
        raise MissingEvidence("the lock has no grade for this text and rubric, and checking it never asks a judge")
    grade = ask()
    if (grades := _grades.get()) is not None:
        grades.append(grade)
    return grade


@contextlib.contextmanager
def without_judges() -> Iterator[None]:
    token = _is_refused.set(True)
    try:
        yield
    finally:
        _is_refused.reset(token)


@contextlib.contextmanager
def collecting_grades() -> Iterator[list[Grade]]:
    """The grades that are paid for within the block."""
    token = _grades.set(grades := list[Grade]())
    try:
        yield grades
    finally:
        _grades.reset(token)
