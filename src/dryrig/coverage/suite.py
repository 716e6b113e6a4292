"""`dryrig run --coverage`."""

from __future__ import annotations

import contextlib
import itertools
from pathlib import Path

from msgspec.structs import replace

from dryrig.cases.case import ScriptedCase
from dryrig.config import Config
from dryrig.core.batch import Batch
from dryrig.core.trace import Trace
from dryrig.coverage.api import cancellable_pool, measure_cases
from dryrig.coverage.reach import union
from dryrig.coverage.recorder import Recorder
from dryrig.coverage.summary import Summary, configured_sources
from dryrig.runner.api import make_redactor
from dryrig.runner.executor import Executor
from dryrig.runner.suite import RunOptions, Suite, run_free_cases
from dryrig.runs.coverage import save_sources
from dryrig.runs.results import RunResult
from dryrig.runs.selection import Selection

# The copies of folders that may wait on the disk for their runs.
_MAX_WAITING_BYTES = 2**31


class _MeasuringExecutor(Executor):
    """Runs each trial as usual. One that later cases could notice is not repeated until they have their verdicts."""

    def __init__(self) -> None:
        self.batch = Batch()
        self.recorders: dict[str, list[Recorder]] = {}
        self._waiting_bytes = 0

    def run_scripted(self, case: ScriptedCase) -> Trace:
        recorder = Recorder(self.batch, case.id)
        try:
            with recorder.observing():
                return super().run_scripted(case)
        finally:
            self.recorders.setdefault(case.id, []).append(recorder)
            if recorder.is_confined or self._waiting_bytes > _MAX_WAITING_BYTES:
                recorder.finish()
            self._waiting_bytes += recorder.size


def run_with_coverage(
    config: Config, selection: Selection, options: RunOptions, *, fail_under: float | None = None
) -> RunResult:
    """Do as `run_suite` does, and add the coverage. A shard leaves the threshold to `dryrig merge`."""
    configured_sources(config)
    suite, executor = Suite(config, selection, options), _MeasuringExecutor()
    result = run_free_cases(suite, lambda _: contextlib.nullcontext(executor))
    result = replace(result, resume_arguments=(*result.resume_arguments, *_arguments(fail_under)))
    if result.interrupted:
        return result
    try:
        with cancellable_pool(suite.concurrency) as pool:
            reaches = list(pool.map(Recorder.finish, itertools.chain(*executor.recorders.values())))
        # A run folder keeps the verdicts of the trials that had finished, and not what they reached.
        kept = [case for case in suite.cases if options.resumed and case.id not in executor.recorders]
        reaches += (measured.reach for measured in measure_cases(kept, concurrency=suite.concurrency))
    except KeyboardInterrupt:
        return replace(result, interrupted=True)

    notes: tuple[str, ...] = ()
    if fail_under is None:
        fail_under = config.settings.coverage.fail_under
        if fail_under is not None and selection.shard:
            fail_under, notes = None, ("coverage.fail_under is applied when the shards are merged",)
    with executor.batch.joined():
        summary = Summary(config, union(reaches), make_redactor(suite.cases))
        save_sources(Path(result.run_dir), summary.sources())
        return replace(result, coverage=summary.coverage(fail_under), notes=(*result.notes, *notes))


def _arguments(fail_under: float | None) -> list[str]:
    return ["--coverage"] if fail_under is None else ["--fail-under", f"{fail_under:g}"]
