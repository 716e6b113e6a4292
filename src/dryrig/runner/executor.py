"""Executors, which decide where trials run. Planning, the budget, scoring and saving always stay in this process."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING

from dryrig.cases.case import ExperimentCase, ScriptedCase
from dryrig.core.batch import Batch
from dryrig.core.trace import Trace

if TYPE_CHECKING:
    from dryrig.agents.spec import AgentSpec
    from dryrig.pipelines.client import Sender

# How many times lost work is tried.
MAX_ATTEMPTS = 3


class WorkLost(BaseException):
    """Raised when an executor got no answer to work that may have been done. A target must not catch it."""


class Executor:
    """Runs hooks and agents, and calls pipelines, on this machine. A subclass does so elsewhere. Its methods block."""

    # What sends requests to a pipeline, or None to send them from this process.
    sender: Sender | None = None

    @functools.cached_property
    def _hook_cases(self) -> Batch:
        return Batch()

    @property
    def stopped(self) -> str | None:
        """Why the executor accepts no more work, or None while it does."""
        return None

    @property
    def notes(self) -> Sequence[str]:
        """Remarks for the run's report."""
        return ()

    def run_scripted(self, case: ScriptedCase) -> Trace:
        """Run a hook, or an agent against the scripted model."""
        if case.kind != "hook":
            return case.run()
        with self._hook_cases.joined():
            return case.run()

    def run_arm(self, case: ExperimentCase, arm: str, spec: AgentSpec) -> Trace:
        """Run `spec`, which is derived from the spec of one of the case's arms."""
        from dryrig.agents.api import run_agent_spec

        return run_agent_spec(spec)

    def close(self) -> None:
        """Stop anything that is still running."""
