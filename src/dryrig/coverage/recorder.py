"""`Recorder`, which observes the runs of one case or test, and says what they reached."""

from __future__ import annotations

import contextlib
import contextvars
import threading
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

from dryrig.agents.hooks.spec import HookSpec
from dryrig.core.batch import Batch, observer
from dryrig.core.errors import DryrigError, RunError
from dryrig.core.events import Egress
from dryrig.core.text import shorten
from dryrig.core.trace import Trace
from dryrig.coverage.reach import Reach
from dryrig.coverage.repeats import AgentRepeat, HookRepeat, Repeat

_Block = contextlib.AbstractContextManager[None]


class Recorder:
    """An observer of runs. Those of one `batch` read each plugin once.

    The runs are repeated with instruments only in `finish`, once the case or test called `name` has its verdict.
    `surroundings` is called during each run, and returns the block in which to repeat it.
    """

    def __init__(self, batch: Batch, name: str, surroundings: Callable[[], _Block] = contextlib.nullcontext) -> None:
        self._batch, self._name, self._surroundings = batch, name, surroundings
        self._reach = Reach()
        self._deferred: deque[tuple[Repeat, Trace, _Block, contextlib.ExitStack]] = deque()
        self._lock = threading.Lock()

    def __call__(self, run: Callable[[Any], Trace], spec: Any) -> Trace:
        __tracebackhide__ = True
        context, repeat = contextvars.copy_context(), None
        with self._harmlessly():
            repeat = HookRepeat(spec, context) if isinstance(spec, HookSpec) else AgentRepeat(spec, context)
        if repeat is None:
            return run(spec)
        with contextlib.ExitStack() as cleanup:
            cleanup.callback(repeat.close)
            try:
                trace = run(repeat.spec)
            except DryrigError as error:
                partial = error.trace if isinstance(error, RunError) else None
                with self._harmlessly():
                    self._add(repeat.reached(partial))
                    if partial and repeat.has_lines(partial):
                        self._add(repeat.unmeasured(partial, "the run ended in an error"))
                raise
            with self._harmlessly():
                self._add(repeat.reached(trace))
                if repeat.has_lines(trace):
                    self._deferred.append((repeat, trace, self._surroundings(), cleanup.pop_all()))
            return trace

    @contextlib.contextmanager
    def observing(self) -> Iterator[None]:
        """Observe the runs that this thread starts during the block."""
        token = observer.set(self)
        try:
            yield
        finally:
            observer.reset(token)

    @property
    def is_confined(self) -> bool:
        """Whether nothing outside the sandbox could notice `finish`."""
        traces = [trace for _, trace, *_ in self._deferred]
        return all(trace.confined and not any(host.allowed for host in trace.of_type(Egress)) for trace in traces)

    @property
    def size(self) -> int:
        """The bytes of disk that it holds until `finish`."""
        return sum(repeat.size for repeat, *_ in self._deferred)

    def finish(self) -> Reach:
        """Repeat the runs with instruments, and return all that they reached."""
        while self._deferred:
            repeat, trace, surroundings, cleanup = self._deferred.popleft()
            with self._harmlessly(), cleanup, surroundings:
                self._add(repeat.measure(trace))
        return self._reach

    @contextlib.contextmanager
    def _harmlessly(self) -> Iterator[None]:
        """Run a step of measuring in the batch. Whatever goes wrong in it, the test keeps its outcome."""
        try:
            with self._batch.joined():
                yield
        except Exception as error:
            cause = error if isinstance(error, DryrigError) else f"{type(error).__name__}: {error}"
            self._add(Reach(errors={f"{self._name} could not be measured: {shorten(str(cause))}"}))

    def _add(self, reach: Reach) -> None:
        reach.unmeasured = {path: f"in {self._name}, {reason}" for path, reason in reach.unmeasured.items()}
        with self._lock:
            self._reach.add(reach)
