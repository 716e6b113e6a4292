"""The choice of a run's executor. This is the only module outside `runner.dask` that imports it."""

import contextlib
from collections.abc import Sequence

from dryrig.cases.case import Case
from dryrig.runner.executor import Executor


def open_executor(dask_address: str | None, cases: Sequence[Case]) -> contextlib.closing[Executor]:
    """Return an executor that is ready to run `cases`, for a `with` block."""
    if dask_address is None:
        return contextlib.closing(Executor())
    from dryrig.runner.dask.executor import DaskExecutor

    return contextlib.closing(DaskExecutor(dask_address, cases))
