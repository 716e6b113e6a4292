"""The Dask executor, which is the run's side of the cluster."""

from __future__ import annotations

import asyncio
import contextlib
import dataclasses
import os
import pickle
from collections.abc import AsyncIterator, Sequence
from concurrent.futures import wait
from typing import Any

from msgspec.structs import replace

from dryrig.agents.spec import AgentSpec
from dryrig.cases.case import PYTHON_SOURCE, Case, ExperimentCase, FixtureCase, ScriptedCase
from dryrig.checks.agents.files import FileCheck
from dryrig.checks.agents.guards import GuardStops
from dryrig.config import find_config
from dryrig.core.errors import InvalidInput, SetupError
from dryrig.core.text import count
from dryrig.core.trace import Trace
from dryrig.llm.live import LiveModel
from dryrig.pipelines.client import ClientStopped
from dryrig.pipelines.responses.to_trace import ReceivedResponse
from dryrig.pipelines.settings import Pipeline
from dryrig.runner.dask import worker
from dryrig.runner.dask.messages import Assignment, Snapshot
from dryrig.runner.dask.scheduler import ClusterStopped, SchedulerConnection, new_ticket
from dryrig.runner.dask.shared_models import MODEL_VARIABLES, ModelLedger, UsageReport, arguments_of
from dryrig.runner.dask.snapshot import Packer
from dryrig.runner.executor import MAX_ATTEMPTS, Executor, WorkLost
from dryrig.runner.no_sandbox import unsandboxed_arguments
from dryrig.sandbox.process import Cancelled, cancellation

_POLL_SECONDS = 0.1


class DaskExecutor(Executor):
    """An `Executor` and a pipeline `Sender`. Creating it connects, checks the workers, and packs what `cases` need."""

    def __init__(self, address: str, cases: Sequence[Case]) -> None:
        # By case id and arm. A scripted case's arm is "".
        self._assignments: dict[tuple[str, str], Assignment] = {}
        self._packing_notes: list[str] = []
        self._losses = 0
        self._ledger = ModelLedger()
        self._has_updates = False
        self._is_broadcasting = False
        self._scheduler = SchedulerConnection(address, self._on_report)
        self.sender = self
        try:
            if with_files := [case for case in cases if not isinstance(case, FixtureCase)]:
                self._project = self._scheduler.start(self._scheduler.share(self._pack(with_files))).result()
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._scheduler.close()

    @property
    def stopped(self) -> str | None:
        return self._scheduler.stopped

    @property
    def notes(self) -> list[str]:
        notes = list(self._packing_notes)
        if self._losses:
            notes.append(f"{count(self._losses, 'attempt')} got no answer from the cluster, and counted only as cost")
        if self.stopped:
            notes.append(f"{self.stopped}; --resume finishes it")
        return notes

    def run_scripted(self, case: ScriptedCase) -> Trace:
        return self._run(self._assignments[case.id, ""], None)

    def run_arm(self, case: ExperimentCase, arm: str, spec: AgentSpec) -> Trace:
        original = vars(case.experiment.arms[arm].spec)
        changes = {name: value for name, value in vars(spec).items() if name != "live" and value is not original[name]}
        assignment = dataclasses.replace(self._assignments[case.id, arm], changes=changes)
        if spec.live:
            return self._run(assignment, spec.live)
        # Without a real model this is a rehearsal, which is free and is not a trial, so it can simply be repeated.
        for _ in range(MAX_ATTEMPTS):
            with contextlib.suppress(WorkLost, Cancelled):
                return self._run(assignment, None)
        raise SetupError(self.stopped or f"the cluster lost its rehearsal {MAX_ATTEMPTS} times")

    @contextlib.asynccontextmanager
    async def slot(self) -> AsyncIterator[None]:
        """Hold a worker's thread for one call to the pipeline and its retries."""
        try:
            await asyncio.wrap_future(self._scheduler.start(self._scheduler.take_slot()))
            try:
                yield
            finally:
                self._scheduler.free_slot()
        except ClusterStopped:
            raise ClientStopped from None

    async def send(self, pipeline: Pipeline, body: Any) -> ReceivedResponse:
        # A worker needs only the keys that are in the request. What it sends back is masked here.
        bare = dataclasses.replace(pipeline, memory=None, secrets=frozenset(), credentials=frozenset())
        task = self._scheduler.run_once(worker.send_request, new_ticket(), pickle.dumps((bare, body)))
        response: ReceivedResponse = self._unpickle(await asyncio.wrap_future(self._scheduler.start(task)))
        return response

    def _unpickle(self, answer: bytes | None) -> Any:
        if answer is None:
            self._losses += 1
            raise WorkLost
        return pickle.loads(answer)

    def _pack(self, cases: Sequence[Case]) -> Snapshot:
        """Build each case's assignments, and return the files that they need."""
        packer = Packer(find_config())
        for case in cases:
            if case.secrets and case.document.file != PYTHON_SOURCE:
                packer.withhold(case.document.file)
            arms = {"": case.section}
            if isinstance(case, ExperimentCase):
                arms = {name: arm.arguments for name, arm in case.experiment.arms.items()}
            # These checks affect how a hook is run.
            checks = tuple(check for check in case.every_check if isinstance(check, FileCheck | GuardStops))
            for name, arguments in arms.items():
                if case.no_sandbox:
                    arguments = unsandboxed_arguments(case, arguments)
                with case.document.blame(case.path):
                    assignment = Assignment(
                        kind=case.kind,
                        arguments=packer.add(arguments, case.folder),
                        folder=os.path.realpath(case.folder),
                        checks=checks if case.kind == "hook" else (),
                    )
                    _pickle(assignment)  # An object that cannot be sent is reported before anything runs.
                self._assignments[case.id, name] = assignment
        snapshot = Snapshot(packer.packed())
        self._packing_notes = packer.notes
        return snapshot

    def _run(self, assignment: Assignment, model: LiveModel | None) -> Trace:
        """Run an assignment on a worker, and return its trace or raise its error. This blocks."""
        cancel = cancellation.get()
        try:
            future = self._scheduler.start(self._dispatch(assignment, model))
            while not future.done() and not (cancel and cancel.is_set()):
                wait([future], _POLL_SECONDS)
            if future.cancel():
                raise Cancelled
            outcome = future.result()
        except ClusterStopped:
            raise Cancelled from None
        if isinstance(outcome, Trace):
            kept = ["the workspace is on the worker that ran the trial"] if outcome.workspace else []
            return replace(outcome, notes=(*outcome.notes, *kept))
        # Error types differ in their constructors, so the error is rebuilt from its parts.
        error_type, message, trace, path = outcome
        error = error_type.__new__(error_type)
        error.args, error.trace, error.path = (message,), trace, path
        raise error

    async def _dispatch(self, assignment: Assignment, model: LiveModel | None) -> Any:
        """Run an assignment once a worker is free, sharing the state of `model` with it."""
        await self._scheduler.take_slot()
        ticket = new_ticket()
        try:
            if model:
                variables = {name: os.environ[name] for name in MODEL_VARIABLES if name in os.environ}
                state = self._ledger.open(ticket, model)
                assignment = dataclasses.replace(
                    assignment, model=arguments_of(model), variables=variables, state=state
                )
            answer = await self._scheduler.run_once(worker.run_trial, ticket, _pickle(assignment), self._project)
            outcome, report = self._unpickle(answer)
            if report:
                self._on_report(report)
            return outcome
        finally:
            self._ledger.close(ticket)
            self._scheduler.free_slot()

    def _on_report(self, report: UsageReport) -> None:
        self._has_updates |= self._ledger.apply(report)
        if self._has_updates and not self._is_broadcasting:
            self._is_broadcasting = True
            with contextlib.suppress(ClusterStopped):
                self._scheduler.start(self._broadcast())

    async def _broadcast(self) -> None:
        while self._has_updates:
            self._has_updates = False
            await self._scheduler.call_workers(worker.update_models, self._ledger.states())
        self._is_broadcasting = False


def _pickle(assignment: Assignment) -> bytes:
    from distributed.protocol.pickle import dumps

    try:
        return bytes(dumps(assignment))  # type: ignore[no-untyped-call]
    except Exception as error:
        message = f"the case holds a Python object that cannot be sent to a worker ({type(error).__name__})"
        raise InvalidInput(message) from None
