"""The messages between a run and its workers. Both sides run the same version, so these can change freely."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

# The scheduler keeps a bounded log for each topic, so all runs share one.
TOPIC = "dryrig"


@dataclass(frozen=True)
class TaskRequest:
    """The argument of a task. Dask logs arguments, so the repr hides `payload`, which may hold keys."""

    run: str
    # The task's key, and the name of the event that allows it to start once.
    ticket: str
    version: str
    payload: bytes = field(repr=False)


@dataclass(frozen=True)
class Snapshot:
    """The packed files of the project."""

    packed: bytes = field(repr=False)


@dataclass(frozen=True)
class ModelState:
    """What the run knows about a real model. `spent_by` is the part of `spent` that each running trial reported."""

    spent: float
    spent_by: dict[str, float]
    pause: float
    stopped: str | None


@dataclass(frozen=True, kw_only=True)
class Assignment:
    """One hook or agent run. Its paths are the caller's, which the worker maps into its copy of the project."""

    kind: str
    arguments: dict[str, Any] = field(repr=False)
    folder: str
    checks: tuple[Any, ...] = ()
    # For an arm of an experiment: the fields of its AgentSpec that this run changes.
    changes: dict[str, Any] | None = None
    # The arguments of a LiveModel, and the caller's variables that choose its endpoint and key.
    model: dict[str, Any] | None = field(default=None, repr=False)
    variables: dict[str, str] = field(default_factory=dict, repr=False)
    state: ModelState | None = None
