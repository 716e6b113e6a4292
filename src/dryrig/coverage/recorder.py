"""`Recorder`, which observes the runs of one case or test, and says what they reached."""

from __future__ import annotations

import contextlib
import contextvars
import functools
import threading
from collections.abc import Callable, Iterator
from typing import Any

from dryrig.agents.hooks.spec import HookSpec
from dryrig.core.batch import Batch, observer
from dryrig.core.errors import DryrigError, RunError
from dryrig.core.trace import Trace
from dryrig.coverage.reach import Reach
from dryrig.coverage.repeats import AgentRepeat, HookRepeat, Repeat


class Recorder:
    """An observer of runs. Those of one `batch` read each plugin once.

    The runs are repeated with instruments only in `finish`, once the case or test called `name` has its verdict.
    """

    def __init__(self, batch: Batch, name: str) -> None:
        self._batch, self._name = batch, name
        self._reach = Reach()
        self._deferred: list[Callable[[], None]] = []
        self._lock = threading.Lock()

    def __call__(self, run: Callable[[Any], Trace], spec: Any) -> Trace:
        __tracebackhide__ = True
        try:
            with self._batch.joined():
                repeat = HookRepeat(spec) if isinstance(spec, HookSpec) else AgentRepeat(spec)
        except DryrigError:
            return run(spec)  # It reports the same problem in its own way.
        with contextlib.ExitStack() as cleanup:
            cleanup.callback(repeat.close)
            try:
                trace = run(repeat.spec)
            except DryrigError as error:
                partial = error.trace if isinstance(error, RunError) else None
                self._add(functools.partial(repeat.reached, partial))
                if partial and repeat.has_lines(partial):
                    self._add(lambda: repeat.unmeasured(partial, "it ended in an error"))
                raise
            self._add(lambda: repeat.reached(trace))
            if repeat.has_lines(trace):
                # The context holds the folder of the case, and what cancels its processes.
                context = contextvars.copy_context()
                self._deferred.append(functools.partial(context.run, self._measure, repeat, trace, cleanup.pop_all()))
            return trace

    @contextlib.contextmanager
    def observing(self) -> Iterator[None]:
        """Observe the runs that this thread starts during the block."""
        token = observer.set(self)
        try:
            yield
        finally:
            observer.reset(token)

    def finish(self) -> Reach:
        """Repeat the runs with instruments, and return all that they reached."""
        while self._deferred:
            self._deferred.pop(0)()
        return self._reach

    def _measure(self, repeat: Repeat, trace: Trace, cleanup: contextlib.ExitStack) -> None:
        with cleanup:
            self._add(lambda: repeat.measure(trace))

    def _add(self, find: Callable[[], Reach]) -> None:
        with self._batch.joined():
            reach = find()
        reach.unmeasured = {path: f"in {self._name}, {reason}" for path, reason in reach.unmeasured.items()}
        with self._lock:
            self._reach.add(reach)
