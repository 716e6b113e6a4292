"""What `dryrig eval` gives the engine. A run without it has no way to reach a model."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from dryrig.cases.case import Case
from dryrig.core.trace import Trace
from dryrig.engine.results import TrialResult


@dataclass(frozen=True, kw_only=True)
class Evaluation:
    # Blocks, and raises nothing. It gets every case but the fixtures that go to a pipeline.
    attempt: Callable[[Case, int], tuple[TrialResult, Trace | None]]
    # For each case, a hash of the models and files behind it, so that a resumed run mixes no two forms of them.
    setups: Mapping[str, str] = field(default_factory=dict)
    secrets: frozenset[str] = frozenset()
    # Told what is left of the cost limit, once the trials of a resumed run are counted.
    on_budget: Callable[[float], None] = lambda _: None
