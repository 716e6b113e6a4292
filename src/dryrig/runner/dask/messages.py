"""What passes between a run and its workers. Both have the same version of dryrig, so none of it is a format."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

# The scheduler keeps a bounded log for each topic, so all runs share one.
TOPIC = "dryrig"


@dataclass(frozen=True)
class Order:
    """The argument of a task. Dask logs arguments, so `sealed`, which may hold keys, is never shown."""

    run: str
    # The task's key, and the name of the event that allows it to start once.
    ticket: str
    version: str
    sealed: bytes = field(repr=False)


@dataclass(frozen=True)
class Snapshot:
    packed: bytes = field(repr=False)


@dataclass(frozen=True)
class Fault:
    """The worker cannot do such work at all."""

    cause: str


@dataclass(frozen=True)
class ModelState:
    """A real model as the run knows it. `spent_by` is the part of `spent` that each trial in flight has reported."""

    spent: float
    spent_by: dict[str, float]
    pause: float
    stopped: str | None


@dataclass(frozen=True, kw_only=True)
class Assignment:
    """One hook or agent run. Paths are the caller's, and `written` has `{here}` and its folders still to be moved."""

    kind: str
    written: dict[str, Any] = field(repr=False)
    folder: str
    checks: tuple[Any, ...] = ()
    # For a set-up of an eval: the fields of its AgentSpec that this run changes.
    changes: dict[str, Any] | None = None
    # The arguments of a LiveModel, and the caller's variables that choose its endpoint and key.
    model: dict[str, Any] | None = field(default=None, repr=False)
    variables: dict[str, str] = field(default_factory=dict, repr=False)
    state: ModelState | None = None
