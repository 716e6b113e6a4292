"""What many runs share: a batch, in which the user's files and environment are read only once, and an observer."""

import contextlib
import functools
import threading
from collections.abc import Callable, Hashable, Iterator
from contextvars import ContextVar
from typing import Any, ParamSpec, TypeVar

_P = ParamSpec("_P")
_T = TypeVar("_T")

_current: ContextVar["Batch | None"] = ContextVar("batch", default=None)


class Batch:
    """Many runs of one command, on any number of threads. Outside a batch, each run reads everything anew."""

    def __init__(self) -> None:
        self.results: dict[Hashable, Any] = {}
        self.locks: dict[Hashable, threading.Lock] = {}

    @contextlib.contextmanager
    def joined(self) -> Iterator[None]:
        """Make the runs that this thread starts during the block part of the batch."""
        token = _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)


# Takes a function that runs a hook or an agent and its checked arguments, calls it, and returns its trace.
Observer = Callable[[Callable[[Any], Any], Any], Any]
observer: ContextVar[Observer | None] = ContextVar("observer", default=None)
# The last of these observes the threads that have none, such as those that a test starts.
default_observers: list[Observer] = []


def observed(run: Callable[[Any], _T], spec: object) -> _T:
    """Return `run(spec)`, through the observer if there is one."""
    __tracebackhide__ = True
    current = observer.get() or next(reversed(default_observers), None)
    return current(run, spec) if current else run(spec)


def once_per_batch(function: Callable[_P, _T]) -> Callable[_P, _T]:
    """Keep the result for each set of arguments until the batch ends. Callers must not change it."""

    @functools.wraps(function)
    def remembered(*arguments: _P.args, **options: _P.kwargs) -> _T:
        if not (batch := _current.get()):
            return function(*arguments, **options)
        key = function, arguments, *options.items()
        if key not in batch.results:
            with batch.locks.setdefault(key, threading.Lock()):
                if key not in batch.results:
                    batch.results[key] = function(*arguments, **options)
        result: _T = batch.results[key]
        return result

    return remembered
