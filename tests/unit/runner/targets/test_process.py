"""What happens to a running trial when the run is cancelled."""

import asyncio
import threading

import pytest

from dryrig.runner.targets.base import TrialAborted
from dryrig.runner.targets.process import ProcessTarget
from dryrig.sandbox.process import Cancelled, cancellation


def cancel_during_trial(finish):
    started = threading.Event()

    def run_trial(case, number):
        started.set()
        assert cancellation.get().wait(30)
        return finish()

    async def run():
        target = ProcessTarget(run_trial)
        async with target.open(1), target.attempt([]) as attempt:
            task = asyncio.create_task(attempt.run(None, 1))
            await asyncio.to_thread(started.wait)
            task.cancel()
            return await task

    return asyncio.run(run())


def test_a_trial_that_finishes_anyway_is_kept():
    assert cancel_during_trial(lambda: "the paid trial") == "the paid trial"


def test_a_trial_that_is_stopped_has_an_unknown_cost():
    def stop():
        raise Cancelled

    with pytest.raises(TrialAborted) as aborted:
        cancel_during_trial(stop)
    assert aborted.value.cost_usd is None
