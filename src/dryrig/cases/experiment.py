"""What a case asks of a real model: which prompts go to which set-ups, and what the rates must be."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from dryrig.agents.spec import AgentSpec
    from dryrig.checks.base import Check


class Cell(NamedTuple):
    """One prompt under one arm. A relevant prompt should fire `skill`, or the case's own `fired` check."""

    prompt: str
    arm: str = ""
    skill: str = ""
    relevant: bool = True


@dataclass(frozen=True)
class Setup:
    """`written` holds the arguments as the file gives them, without the prompts of a case that measures."""

    spec: AgentSpec
    written: dict[str, Any]
    # An arm's own model is what is being compared, so no option replaces it.
    own_model: bool = False


@dataclass(frozen=True, kw_only=True)
class Gates:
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
    """An `agent:` case with no script has one too, with no cells. Only an A/B case names its set-ups."""

    setups: dict[str, Setup]
    cells: tuple[Cell, ...] = ()
    skills: tuple[str, ...] = ()
    fired: tuple[Check, ...] = ()
    stop_at_selection: bool = False
    gates: Gates = Gates()

    def cell(self, trial: int) -> Cell:
        """Trials go round the cells, so arms meet the endpoint's moods alike and a run cut short stays balanced."""
        return self.cells[(trial - 1) % len(self.cells)] if self.cells else Cell("")
