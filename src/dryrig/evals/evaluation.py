"""What `dryrig eval` gives the engine. A run without it has no way to reach a model."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING

import msgspec

from dryrig.cases.case import Case
from dryrig.core.events import Grade
from dryrig.core.trace import Trace
from dryrig.runs.results import TrialResult

if TYPE_CHECKING:
    from dryrig.llm.live import LiveModel


class Evaluation(msgspec.Struct, frozen=True, kw_only=True):
    # Blocks, and raises nothing. It gets every case but the fixtures that go to a pipeline.
    attempt: Callable[[Case, int], tuple[TrialResult, Trace | None]]
    secrets: frozenset[str] = frozenset()
    # The configured one, and those that rubrics bring.
    judges: Sequence[LiveModel] = ()
    # Holds the models to what is left of the cost limit, and tells of each request's cost. None if nothing is paid for.
    limited: Callable[[float | None, Callable[[float], None]], AbstractContextManager[None]] | None = None


def why_ungraded(trace: Trace, judges: Sequence[LiveModel]) -> str | None:
    """Why the trace lacks a grade that a resumed run could give it."""
    for failed in (grade for grade in trace.of_type(Grade) if grade.error):
        for judge in (judge for judge in judges if judge.name == failed.model):
            if judge.stopped or judge.is_over_budget:
                return judge.stopped or "the cost limit was reached while a trial was graded"
    return None
