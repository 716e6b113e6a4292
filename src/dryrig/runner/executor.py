"""Executors, which decide where trials run. Planning, the budget, scoring and saving always stay in this process."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Protocol

from dryrig.cases.case import Case, ExperimentCase, ScriptedCase
from dryrig.core.trace import Trace
from dryrig.runner.targets.base import Target

if TYPE_CHECKING:
    from dryrig.agents.spec import AgentSpec
    from dryrig.pipelines.client import Sender


class Executor(Protocol):
    """The place where hooks and agents run, and from which a pipeline is called. Its methods block."""

    @property
    def sender(self) -> Sender | None:
        """What sends requests to a pipeline, or None to send them from this process."""

    def run_scripted(self, case: ScriptedCase) -> Trace:
        """Run a hook, or an agent against the scripted model."""

    def run_arm(self, case: ExperimentCase, arm: str, spec: AgentSpec) -> Trace:
        """Run `spec`, which is derived from the spec of one of the case's arms."""

    def supervise(self, target: Target) -> Target:
        """Return `target`, wrapped so that the executor's own failures become retries, errors or notes."""

    def close(self) -> None:
        """Stop anything that is still running, and release the executor's resources."""


class LocalExecutor:
    """The executor that runs everything on this machine."""

    sender = None

    def run_scripted(self, case: ScriptedCase) -> Trace:
        return case.run()

    def run_arm(self, case: ExperimentCase, arm: str, spec: AgentSpec) -> Trace:
        from dryrig.agents.api import run_agent_spec

        return run_agent_spec(spec)

    def supervise(self, target: Target) -> Target:
        return target

    def close(self) -> None:
        pass


def open_executor(dask_address: str | None, cases: Sequence[Case]) -> Executor:
    """Return an executor that is ready to run `cases`. The caller must close it."""
    if dask_address is None:
        return LocalExecutor()
    from dryrig.runner.dask.executor import DaskExecutor

    return DaskExecutor(dask_address, cases)
