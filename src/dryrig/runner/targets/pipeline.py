"""The target for fixtures, which are sent to a pipeline from the event loop."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import AsyncIterator, Sequence

from msgspec.structs import replace

from dryrig.cases.case import Case, FixtureCase
from dryrig.core.errors import DryrigError
from dryrig.pipelines.client import CallNotServed, ClientStopped, Sender
from dryrig.pipelines.conversation import Conversation, PipelineSession
from dryrig.pipelines.settings import Pipeline
from dryrig.runner.targets.base import Attempt, ScoredTrial, TrialAborted
from dryrig.runner.trial import TraceGrader, error_trial, score_trial

_MAX_NOTES = 10


class PipelineTarget:
    """A target that sends fixtures to `pipeline`: through `sender`, or by default from this process."""

    def __init__(self, pipeline: Pipeline, grader: TraceGrader, sender: Sender | None = None) -> None:
        self._session = PipelineSession(pipeline, sender)
        self._grader = grader

    @property
    def stopped(self) -> str | None:
        return self._session.client.stopped

    @property
    def notes(self) -> list[str]:
        failures = self._session.cleanup_failures
        if len(failures) <= _MAX_NOTES:
            return failures
        return [*failures[:_MAX_NOTES], f"and {len(failures) - _MAX_NOTES} more like these"]

    @contextlib.asynccontextmanager
    async def open(self, concurrency: int) -> AsyncIterator[None]:
        async with self._session.client.http:
            yield

    def attempt(self, cases: Sequence[Case]) -> contextlib.AbstractAsyncContextManager[Attempt]:
        return _PipelineAttempt(self._session, self._grader, cases)


class _PipelineAttempt:
    """An attempt at a conversation, on threads of its own where the pipeline's settings allow that."""

    def __init__(self, session: PipelineSession, grader: TraceGrader, cases: Sequence[Case]) -> None:
        self._conversation = Conversation(session, [case.turn for case in cases if isinstance(case, FixtureCase)])
        self._grader = grader
        self.id = self._conversation.id
        self.price = session.settings.price_per_call
        self.is_repeatable = self._conversation.is_isolated

    async def __aenter__(self) -> _PipelineAttempt:
        await self._conversation.__aenter__()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._conversation.__aexit__()

    async def run(self, case: Case, number: int) -> ScoredTrial:
        assert isinstance(case, FixtureCase)
        try:
            trace = await self._conversation.send(case.turn)
            if case.graded:
                trace = await asyncio.to_thread(self._grader.grade, case, trace)
            result = score_trial(case, number, trace)
        except ClientStopped:
            raise TrialAborted(cost_usd=0.0) from None
        except Exception as error:
            # One of dryrig's own errors has a trace unless it came before the call, which then cost nothing.
            failed = error_trial(case, number, error, default_cost=0.0 if isinstance(error, DryrigError) else None)
            return ScoredTrial(replace(failed.result, refused=isinstance(error, CallNotServed)), failed.trace)
        if self._grader.stopped and result.outcome == "error":
            # The judge left this turn ungraded, so a resumed run must send it again.
            result = replace(result, refused=True)
        return ScoredTrial(result, trace)
