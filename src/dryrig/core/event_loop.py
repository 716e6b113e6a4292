"""The bridge from synchronous callers to coroutines."""

from __future__ import annotations

import asyncio
import contextlib
import threading
from collections.abc import Coroutine
from concurrent.futures import Future
from typing import Any, TypeVar

_T = TypeVar("_T")


def run_coroutine(work: Coroutine[Any, Any, _T]) -> _T:
    """Run `work` on its own event loop and thread, and return its result.

    The caller may therefore be inside another loop, and Ctrl-C arrives as a cancellation, never in the middle of a
    write. After Ctrl-C this waits for the clean-up, unless Ctrl-C is pressed again.
    """
    loop = asyncio.new_event_loop()
    task = loop.create_task(work)
    outcome: Future[_T] = Future()
    ended = threading.Event()

    def run() -> None:
        try:
            with asyncio.Runner(loop_factory=lambda: loop) as runner:
                outcome.set_result(runner.get_loop().run_until_complete(task))
        except BaseException as error:
            if not outcome.done():
                outcome.set_exception(error)
        finally:
            ended.set()

    def wait() -> None:
        # Poll, because a signal delivered to another thread does not interrupt a wait.
        while not ended.wait(0.2):
            pass

    try:
        threading.Thread(target=run, name="dryrig-loop", daemon=True).start()
        wait()
    except BaseException:
        with contextlib.suppress(RuntimeError):
            loop.call_soon_threadsafe(task.cancel)
        wait()
        raise
    return outcome.result()
