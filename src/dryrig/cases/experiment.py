"""What a case asks of a real model: which prompts go to which arms, and the thresholds that the rates must meet."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec

from dryrig.checks.framework.base import Check

if TYPE_CHECKING:
    from dryrig.agents.spec import AgentSpec


class Cell(NamedTuple):
    """One prompt under one arm. A relevant prompt should fire `skill`, or pass the case's own `fired` check."""

    prompt: str
    arm: str = ""
    skill: str = ""
    relevant: bool = True


@dataclass(frozen=True)
class ArmSpec:
    """How the agent is configured in one arm of an experiment."""

    spec: AgentSpec
    # The arguments as the case file gives them, without the prompts of a trigger, selection or A/B case.
    arguments: dict[str, Any]
    # An arm's own model is what is being compared, so `--model` does not replace it.
    has_own_model: bool = False


class Thresholds(msgspec.Struct, frozen=True):
    """The limits that an experiment's rates must meet."""

    min_recall: float | None = None
    max_false_positive: float | None = None
    min_precision: float | None = None
    max_collision: float | None = None
    min_rate: float | None = None
    min_lift: float | None = None
    better: str | None = None
    confidence: float | None = None
    per_prompt: bool = False


@dataclass(frozen=True, kw_only=True)
class Experiment:
    """The arms, prompts and thresholds of a case.

    Only an A/B case names its arms; the others have a single arm named "". An agent case has no cells.
    """

    arms: dict[str, ArmSpec]
    cells: tuple[Cell, ...] = ()
    skills: tuple[str, ...] = ()
    fired: tuple[Check, ...] = ()
    stop_at_selection: bool = False
    thresholds: Thresholds = Thresholds()  # noqa: RUF009 (it is frozen)

    def cell(self, trial: int) -> Cell:
        """Return the cell that a trial runs. Trials cycle through the cells, so a run cut short stays balanced."""
        return self.cells[(trial - 1) % len(self.cells)] if self.cells else Cell("")
