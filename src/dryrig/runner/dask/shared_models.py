"""One cost limit, one pause after a 429 and one stop after a 401, for trials on many workers."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

import msgspec

from dryrig.llm.live import KEY_VARIABLES, LiveModel
from dryrig.runner.dask.messages import ModelState

MODEL_VARIABLES = (*KEY_VARIABLES, "ANTHROPIC_BASE_URL", "ANTHROPIC_CUSTOM_HEADERS", "OPENAI_BASE_URL")
_ARGUMENTS = tuple(inspect.signature(LiveModel).parameters)

Report = dict[str, Any]


def arguments_of(model: LiveModel) -> dict[str, Any]:
    return {name: msgspec.to_builtins(getattr(model, name)) for name in _ARGUMENTS}


class SharedModel(LiveModel):
    """A worker's stand-in for the run's model, in one trial."""

    def __init__(self, ticket: str, send: Callable[[Report], None], **arguments: Any) -> None:
        self._ticket, self._send = ticket, send
        self._stopped: str | None = None
        self._own = self._others = 0.0
        super().__init__(**arguments)

    def report(self, pause: float = 0.0) -> Report:
        return {"ticket": self._ticket, "spent": self._own, "pause": pause, "stopped": self._stopped}

    def learn(self, state: ModelState | None) -> None:
        if state:
            more = max(state.spent - state.spent_by.get(self._ticket, 0.0) - self._others, 0.0)
            self._others += more
            super().charge(more)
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
        self._own += cost
        self._send(self.report())

    def pause(self, seconds: float) -> None:
        super().pause(seconds)
        self._send(self.report(seconds))


class Ledger:
    """The run's side: it puts each report on the model that the trial stands in for."""

    def __init__(self) -> None:
        self._models: dict[str, LiveModel] = {}
        self._spent: dict[str, float] = {}

    def open(self, ticket: str, model: LiveModel) -> ModelState:
        self._models[ticket], self._spent[ticket] = model, 0.0
        return self._state(model)

    def close(self, ticket: str) -> None:
        self._models.pop(ticket, None)
        self._spent.pop(ticket, None)

    def enter(self, report: Report) -> bool:
        """Whether other trials need to hear of it. Costs are running totals, so one heard twice counts once."""
        ticket = report["ticket"]
        if not (model := self._models.get(ticket)):
            return False
        more = max(report["spent"] - self._spent[ticket], 0.0)
        self._spent[ticket] += more
        model.charge(more)
        model.pause(report["pause"])
        model.stopped = model.stopped or report["stopped"]
        return bool(report["pause"] or report["stopped"] or (more and model.max_cost is not None))

    def states(self) -> dict[str, ModelState]:
        return {model.name: self._state(model) for model in self._models.values()}

    def _state(self, model: LiveModel) -> ModelState:
        return ModelState(model.spent, dict(self._spent), model.pause_left, model.stopped)
