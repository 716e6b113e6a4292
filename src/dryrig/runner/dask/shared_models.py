"""The state of a real model that trials on many workers share: its cost limit, its pause and its stop."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

import msgspec

from dryrig.llm.live import LiveModel
from dryrig.llm.remote import KEY_VARIABLES
from dryrig.runner.dask.messages import ModelState

MODEL_VARIABLES = (*KEY_VARIABLES, "ANTHROPIC_BASE_URL", "ANTHROPIC_CUSTOM_HEADERS", "OPENAI_BASE_URL")
_ARGUMENTS = tuple(inspect.signature(LiveModel).parameters)

UsageReport = dict[str, Any]


def arguments_of(model: LiveModel) -> dict[str, Any]:
    return {name: msgspec.to_builtins(getattr(model, name)) for name in _ARGUMENTS}


class SharedModel(LiveModel):
    """A worker's copy of the run's model for one trial, which reports its costs, pauses and stops to the run."""

    def __init__(self, ticket: str, send: Callable[[UsageReport], None], **arguments: Any) -> None:
        self._ticket = ticket
        self._send = send
        self._stopped: str | None = None
        self._own_cost = self._cost_of_others = 0.0
        super().__init__(**arguments)

    def report(self, pause: float = 0.0) -> UsageReport:
        return {"ticket": self._ticket, "spent": self._own_cost, "pause": pause, "stopped": self._stopped}

    def update(self, state: ModelState | None) -> None:
        """Take in what other trials have spent, and any pause or stop that they caused."""
        if state:
            increase = max(state.spent - state.spent_by.get(self._ticket, 0.0) - self._cost_of_others, 0.0)
            self._cost_of_others += increase
            super().charge(increase)
            self._stopped = self._stopped or state.stopped
            super().pause(state.pause)

    @property
    def stopped(self) -> str | None:
        return self._stopped

    @stopped.setter
    def stopped(self, why: str | None) -> None:
        if why and not self._stopped:
            self._stopped = why
            self._send(self.report())

    def charge(self, cost: float) -> None:
        super().charge(cost)
        self._own_cost += cost
        self._send(self.report())

    def pause(self, seconds: float) -> None:
        super().pause(seconds)
        self._send(self.report(seconds))


class ModelLedger:
    """The run's side, which applies each trial's reports to the real model."""

    def __init__(self) -> None:
        self._models: dict[str, LiveModel] = {}
        self._spent: dict[str, float] = {}

    def open(self, ticket: str, model: LiveModel) -> ModelState:
        self._models[ticket], self._spent[ticket] = model, 0.0
        return self._state(model)

    def close(self, ticket: str) -> None:
        self._models.pop(ticket, None)
        self._spent.pop(ticket, None)

    def apply(self, report: UsageReport) -> bool:
        """Apply a report, and return whether other trials need to know. Costs are totals, so a repeat counts once."""
        ticket = report["ticket"]
        if not (model := self._models.get(ticket)):
            return False
        increase = max(report["spent"] - self._spent[ticket], 0.0)
        self._spent[ticket] += increase
        model.charge(increase)
        model.pause(report["pause"])
        model.stopped = model.stopped or report["stopped"]
        return bool(report["pause"] or report["stopped"] or (increase and model.max_cost is not None))

    def states(self) -> dict[str, ModelState]:
        return {model.name: self._state(model) for model in self._models.values()}

    def _state(self, model: LiveModel) -> ModelState:
        return ModelState(model.spent, dict(self._spent), model.pause_left, model.stopped)
