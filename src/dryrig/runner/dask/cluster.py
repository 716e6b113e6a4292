"""A Dask cluster, as a run uses it."""

from __future__ import annotations

import asyncio
import contextlib
import dataclasses
import os
import pickle
from collections.abc import AsyncIterator, Sequence
from concurrent.futures import wait
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from dryrig.cases.case import GIVEN, Case
from dryrig.checks.files import OnFiles
from dryrig.checks.guards import GuardStops
from dryrig.config import find_config
from dryrig.core.errors import InvalidInput, SetupError
from dryrig.core.text import count
from dryrig.core.trace import Trace
from dryrig.runner.dask import worker
from dryrig.runner.dask.link import Halted, Link
from dryrig.runner.dask.losses import MAX_ATTEMPTS, Lost
from dryrig.runner.dask.messages import Assignment, Snapshot
from dryrig.runner.dask.shared_models import MODEL_VARIABLES, Ledger, Report, arguments_of
from dryrig.runner.dask.snapshot import Packer
from dryrig.runner.no_sandbox import opted_out
from dryrig.runner.trial import folder_of
from dryrig.sandbox.process import Cancelled, cancellation

if TYPE_CHECKING:
    from dryrig.agents.spec import AgentSpec
    from dryrig.llm.live import LiveModel
    from dryrig.pipelines.response_trace import Reception
    from dryrig.pipelines.settings import Pipeline

_POLL_SECONDS = 0.1


class Cluster:
    """Making one packs what `cases` need, connects, and checks the workers. Work whose worker dies raises Lost."""

    def __init__(self, address: str, cases: Sequence[Case]) -> None:
        # For each case its own run, under None, and the set-up of each arm.
        self._assignments: dict[tuple[str, str | None], Assignment] = {}
        self._notes: list[str] = []
        self._losses = 0
        self._ledger = Ledger()
        self._has_news = self._is_telling = False
        self._link = Link(address)
        self._link.on_report = self._hear
        try:
            if on_threads := [case for case in cases if not case.turn]:
                self._project = self._link.start(self._link.share(self._pack(on_threads))).result()
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._link.close()

    @property
    def stopped(self) -> str | None:
        return self._link.stopped

    @property
    def notes(self) -> list[str]:
        notes = list(self._notes)
        if self._losses:
            notes.append(f"{count(self._losses, 'attempt')} got no answer from the cluster, and counted only as cost")
        return [*notes, f"{self.stopped}; --resume finishes it"] if self.stopped else notes

    def _pack(self, cases: Sequence[Case]) -> Snapshot:
        packer = Packer(find_config())
        for case in cases:
            arguments: dict[str | None, dict[str, Any]] = {}
            if case.run:
                arguments[None] = case.section
            arguments |= (
                {arm: setup.written for arm, setup in case.experiment.setups.items()} if case.experiment else {}
            )
            if case.secrets and case.document.file != GIVEN:
                packer.withhold(case.document.file)
            # These decide how a hook is run.
            checks = tuple(named.check for named in case.checks if isinstance(named.check, OnFiles | GuardStops))
            for arm, written in arguments.items():
                with case.document.blame(case.path):
                    self._assignments[case.id, arm] = work = Assignment(
                        kind=case.kind,
                        written=packer.add(opted_out(case, written) if case.no_sandbox else written, folder_of(case)),
                        folder=os.path.realpath(folder_of(case)),
                        checks=checks if case.kind == "hook" else (),
                    )
                    _sealed(work)
        snapshot = Snapshot(packer.packed())
        self._notes = packer.notes
        return snapshot

    def run_case(self, case: Case) -> Trace:
        """What `case.run()` gives, on a worker. It blocks."""
        return self._trace(self._assignments[case.id, None], None)

    def run_setup(self, case: Case, arm: str, spec: AgentSpec) -> Trace:
        """What `run_agent_spec(spec)` gives, on a worker, where `spec` was made from the arm's own. It blocks."""
        assert case.experiment
        own = vars(case.experiment.setups[arm].spec)
        changes = {name: value for name, value in vars(spec).items() if name != "live" and value is not own[name]}
        return self._trace(dataclasses.replace(self._assignments[case.id, arm], changes=changes), spec.live)

    def rehearse(self, case: Case, arm: str, spec: AgentSpec) -> Trace:
        """As `run_setup`, for a run that is free and no trial, and so can simply be made again."""
        for _ in range(MAX_ATTEMPTS):
            with contextlib.suppress(Lost, Cancelled):
                return self.run_setup(case, arm, spec)
        raise SetupError(self.stopped or f"the cluster lost its rehearsal {MAX_ATTEMPTS} times")

    def _trace(self, work: Assignment, model: LiveModel | None) -> Trace:
        cancel = cancellation.get()
        try:
            future = self._link.start(self._trial(work, model))
            while not future.done() and not (cancel and cancel.is_set()):
                wait([future], _POLL_SECONDS)
            if future.cancel():
                raise Cancelled
            ending = future.result()
        except Halted:
            raise Cancelled from None
        if ending is None:
            raise Lost
        if isinstance(ending, Trace):
            kept = ["its workspace is on the worker that ran it"] if ending.workspace else []
            return replace(ending, notes=(*ending.notes, *kept))
        kind, message, trace = ending
        error = kind.__new__(kind)
        error.args, error.trace = (message,), trace
        raise error

    async def _trial(self, work: Assignment, model: LiveModel | None) -> Any:
        await self._link.take_slot()
        ticket = self._link.ticket()
        try:
            if model:
                variables = {name: os.environ[name] for name in MODEL_VARIABLES if name in os.environ}
                state = self._ledger.open(ticket, model)
                work = dataclasses.replace(work, model=arguments_of(model), variables=variables, state=state)
            answer = await self._link.perform(worker.trial, ticket, _sealed(work), self._project)
            if answer is None:
                self._losses += 1
                return None
            ending, report = pickle.loads(answer)
            if report:
                self._hear(report)
            return ending
        finally:
            self._ledger.close(ticket)
            self._link.free_slot()

    def _hear(self, report: Report) -> None:
        self._has_news |= self._ledger.enter(report)
        if self._has_news and not self._is_telling:
            self._is_telling = True
            with contextlib.suppress(Halted):
                self._link.start(self._tell())

    async def _tell(self) -> None:
        while self._has_news:
            self._has_news = False
            await self._link.tell_workers(worker.tell, self._ledger.states())
        self._is_telling = False

    @contextlib.asynccontextmanager
    async def slot(self) -> AsyncIterator[None]:
        """A worker's thread, for one call to the pipeline and its retries."""
        from dryrig.pipelines.client import Stopped

        try:
            await asyncio.wrap_future(self._link.start(self._link.take_slot()))
            try:
                yield
            finally:
                self._link.free_slot()
        except Halted:
            raise Stopped from None

    async def send(self, pipeline: Pipeline, body: Any) -> Reception:
        # A worker needs no key but those of the request. What it sends back is masked here.
        bare = dataclasses.replace(pipeline, memory=None, secrets=frozenset(), credentials=frozenset())
        work = self._link.perform(worker.call, self._link.ticket(), pickle.dumps((bare, body)))
        if (answer := await asyncio.wrap_future(self._link.start(work))) is None:
            self._losses += 1
            raise Lost
        reception: Reception = pickle.loads(answer)
        return reception


def _sealed(work: Assignment) -> bytes:
    from distributed.protocol.pickle import dumps

    try:
        sealed: bytes = dumps(work)  # type: ignore[no-untyped-call]
    except Exception as error:
        cause = f"the case holds a Python object that cannot be sent to a worker ({type(error).__name__})"
        raise InvalidInput(cause) from None
    return sealed
