"""The threads in which an audit or a diff starts its processes."""

from __future__ import annotations

import contextlib
import os
import threading
from collections.abc import Iterator
from concurrent.futures import Executor, ThreadPoolExecutor

from dryrig.agents.dependencies.api import copy_root
from dryrig.sandbox.process import cancellation


@contextlib.contextmanager
def thread_pool(workers: int | None = None) -> Iterator[Executor]:
    """Yield a thread pool. Leaving it early, as on Ctrl-C, ends the processes that its threads have started."""
    cancel, root = threading.Event(), copy_root.get()

    def start_thread() -> None:
        cancellation.set(cancel)
        copy_root.set(root)

    pool = ThreadPoolExecutor(workers or min(2 * (os.cpu_count() or 1), 8), "dryrig-audit", initializer=start_thread)
    try:
        yield pool
    finally:
        cancel.set()
        pool.shutdown(cancel_futures=True)
