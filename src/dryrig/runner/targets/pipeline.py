"""The target for fixtures, which are sent to a pipeline from the event loop."""

from __future__ import annotations

import asyncio
import contextlib
import functools
from collections.abc import AsyncIterator, Sequence

from msgspec.structs import replace

from dryrig.cases.case import Case, FixtureCase
from dryrig.core.errors import DryrigError
from dryrig.pipelines.client import CallNotServed, ClientStopped, Sender
from dryrig.pipelines.conversation import Conversation, PipelineSession
from dryrig.pipelines.settings import Pipeline
from dryrig.runner.targets.base import Attempt, TrialAborted
from dryrig.runner.trial import ScoredTrial, TraceGrader, error_trial, score_trial

_MAX_NOTES = 10


class PipelineTarget:
    """A target that sends fixtures to `pipeline`: through `sender`, or by default from this process."""

    def __init__(self, pipeline: Pipeline, grader: TraceGrader, sender: Sender | None) -> None:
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

    def open(self, concurrency: int) -> contextlib.AbstractAsyncContextManager[object]:
        return self._session.client.http

    @contextlib.asynccontextmanager
    async def attempt(self, cases: Sequence[Case]) -> AsyncIterator[Attempt]:
        turns = [case.turn for case in cases if isinstance(case, FixtureCase)]
        async with Conversation(self._session, turns) as conversation:
            send = functools.partial(self._send, conversation)
            yield Attempt(send, conversation.id, self._session.settings.price_per_call, conversation.is_isolated)

    async def _send(self, conversation: Conversation, case: Case, number: int) -> ScoredTrial:
        assert isinstance(case, FixtureCase)
        try:
            trace = await conversation.send(case.turn)
            if case.graded:
                trace = await asyncio.to_thread(self._grader.grade, case, trace)
            result = score_trial(case, number, trace)
        except ClientStopped:
            raise TrialAborted(cost_usd=0.0) from None
        except Exception as error:
            # One of dryrig's own errors has a trace unless it came before the call, which then cost nothing.
            result, partial = error_trial(case, number, error, 0.0 if isinstance(error, DryrigError) else None)
            return replace(result, refused=isinstance(error, CallNotServed)), partial
        if self._grader.stopped and result.outcome == "error":
            # The judge left this turn ungraded, so a resumed run must send it again.
            result = replace(result, refused=True)
        return result, trace
