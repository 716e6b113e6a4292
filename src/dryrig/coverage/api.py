"""`measure_cases`, which runs cases and says what each of them reached."""

from __future__ import annotations

import contextlib
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from dryrig.cases.case import Case, FixtureCase
from dryrig.core.batch import Batch
from dryrig.core.outcomes import CheckResult
from dryrig.coverage.reach import Reach
from dryrig.coverage.recorder import Recorder
from dryrig.runner.api import run_case
from dryrig.runner.runner import DEFAULT_CONCURRENCY
from dryrig.runs.results import CaseResult
from dryrig.runs.scoring import case_result
from dryrig.sandbox.process import cancellation

_NO_PLUGIN = CheckResult("run", "skipped", observed="a fixture tests a pipeline, and so reaches no plugin")


class CaseCoverage(NamedTuple):
    """One case, with the result and the wall time of its plain run."""

    case: Case
    result: CaseResult
    reach: Reach
    seconds: float


def measure_cases(
    cases: Sequence[Case],
    *,
    concurrency: int = DEFAULT_CONCURRENCY,
    on_case: Callable[[CaseCoverage], None] = lambda _: None,
) -> list[CaseCoverage]:
    """Run each case plainly and then with instruments, and save nothing. `on_case` is called on this thread."""
    batch = Batch()

    def measure(case: Case) -> CaseCoverage:
        if isinstance(case, FixtureCase):
            return CaseCoverage(case, case_result(case, [_NO_PLUGIN]), Reach(), 0.0)
        recorder, started = Recorder(batch, case.id), time.monotonic()
        with recorder.observing(), batch.joined():
            result = run_case(case)
        seconds = time.monotonic() - started
        return CaseCoverage(case, result, recorder.finish(), seconds)

    measured = []
    with cancellable_pool(concurrency) as pool:
        for coverage in pool.map(measure, cases):
            on_case(coverage)
            measured.append(coverage)
    return measured


@contextlib.contextmanager
def cancellable_pool(threads: int) -> Iterator[ThreadPoolExecutor]:
    """Yield a pool whose runs are stopped when the block ends, as it does on Ctrl-C."""
    cancel = threading.Event()
    pool = ThreadPoolExecutor(threads, "dryrig-coverage", cancellation.set, (cancel,))
    try:
        yield pool
    finally:
        cancel.set()
        pool.shutdown(cancel_futures=True)
