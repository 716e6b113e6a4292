"""The connection to a Dask scheduler, on its own event loop and thread."""

from __future__ import annotations

import asyncio
import contextlib
import logging
import os
import pkgutil
import re
import threading
import time
import warnings
from collections import Counter
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from typing import Any, TypeVar

from dryrig.core.errors import InvalidInput, SetupError
from dryrig.core.text import shorten
from dryrig.core.version import __version__
from dryrig.runner.dask import worker
from dryrig.runner.dask.messages import TOPIC, Snapshot, TaskRequest

# How long to wait for the scheduler and a first worker, and how long a run continues without either.
START_SECONDS = 10.0
OUTAGE_SECONDS = 30.0

_T = TypeVar("_T")
_WATCH_SECONDS = 0.5
_ADDRESS = re.compile(r"((tcp|tls|wss?)://)?([\w.-]+|\[[0-9A-Fa-f:.]+\]):(?P<port>[0-9]{1,5})", re.ASCII)
_VERSION = "dryrig:__version__"


class ClusterStopped(Exception):
    """Raised when the cluster can no longer be used. The work was not sent to it."""


def new_ticket() -> str:
    return f"dryrig-{os.urandom(16).hex()}"


class SchedulerConnection:
    """A client of the scheduler. Its coroutines must run on its own loop, so pass them to `start`."""

    def __init__(self, address: str, on_report: Callable[[dict[str, Any]], None]) -> None:
        found = _ADDRESS.fullmatch(address) if isinstance(address, str) else None
        if not found or not 0 < int(found["port"]) < 2**16:
            raise InvalidInput("--dask takes a scheduler's address, such as tcp://127.0.0.1:8786 or tls://HOST:8786")
        try:
            import distributed
        except ImportError:
            raise SetupError("--dask needs Dask: install dryrig with its `dask` extra") from None
        self._dask: Any = distributed
        self._address = address
        self._run_id = os.urandom(8).hex()
        # Why no more work is sent.
        self.stopped: str | None = None
        self._on_report = on_report
        self._client: Any = None
        self._threads: dict[str, int] = {}
        self._busy: Counter[str] = Counter()
        self._slots_taken = 0
        self._changed = asyncio.Event()
        self._tasks: set[asyncio.Task[Any]] = set()
        self._is_closed = False
        # Dask logs a traceback for each broken connection, which the run reports in its own words.
        self._log_levels = {log: log.level for log in map(logging.getLogger, ("distributed", "distributed.client"))}
        for log in self._log_levels:
            log.setLevel(logging.CRITICAL + 1)
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._run_loop, name="dryrig-cluster", daemon=True)
        self._thread.start()
        try:
            self.start(self._connect()).result()
        except BaseException:
            self.close()
            raise

    def _run_loop(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.get_loop().run_forever()

    def start(self, work: Coroutine[Any, Any, _T]) -> Future[_T]:
        """Schedule `work` on this connection's loop, from any thread. `close` cancels it."""

        async def tracked() -> _T:
            task = asyncio.current_task()
            assert task
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)
            return await work

        if self._is_closed:
            work.close()
            raise ClusterStopped
        return asyncio.run_coroutine_threadsafe(tracked(), self._loop)

    def close(self) -> None:
        """Disconnect, once the workers have ended what they were running for this run."""
        if self._is_closed:
            return
        self._is_closed = True
        try:
            asyncio.run_coroutine_threadsafe(self._close(), self._loop).result()
        finally:
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join(START_SECONDS)
            for log, level in self._log_levels.items():
                log.setLevel(level)

    async def _close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        if self._client is None:
            return
        if self._threads:
            await self.call_workers(worker.end_run)
        with contextlib.suppress(Exception):
            await asyncio.wait_for(self._client.close(), START_SECONDS)

    async def _connect(self) -> None:
        """Connect, wait for a first worker and check the versions. Raises SetupError on any failure."""
        try:
            self._client = self._dask.Client(
                self._address, asynchronous=True, set_as_default=False, timeout=START_SECONDS, name="dryrig"
            )
            await asyncio.wait_for(self._client, START_SECONDS + 1)
            deadline = time.monotonic() + START_SECONDS
            while not (threads := await asyncio.wait_for(self._client.nthreads(), OUTAGE_SECONDS)):
                if time.monotonic() > deadline:
                    raise SetupError(f"the cluster at {self._address} has no workers; start one with `dask worker`")
                await asyncio.sleep(0.1)
            await asyncio.wait_for(self._check_versions(), OUTAGE_SECONDS)
        except SetupError:
            raise
        except Exception as error:
            cause = shorten(str(error.__cause__ or error).rpartition(">: ")[2]) or "it did not answer in time"
            raise SetupError(f"cannot reach a Dask scheduler at {self._address}: {cause}") from None
        self._threads = threads
        self._client.subscribe_topic(TOPIC, lambda event: self._on_report(event[1]))
        self.start(self._watch())

    async def _check_versions(self) -> None:
        """Require this version of dryrig everywhere. The query uses the standard library, as dryrig may be missing."""
        found = await self._client.run(pkgutil.resolve_name, _VERSION, on_error="return")
        # A worker that has just died is left for the scheduler to notice.
        versions = {f"the worker {name}": value for name, value in found.items() if not isinstance(value, OSError)}
        try:
            versions["the scheduler"] = await self._client.run_on_scheduler(pkgutil.resolve_name, _VERSION)
        except (ImportError, AttributeError) as error:
            versions["the scheduler"] = error
        for who, version in versions.items():
            if version != __version__:
                raise SetupError(worker.describe_wrong_version(who, version, __version__))

    async def _watch(self) -> None:
        """Track the workers' threads, and stop the run if the scheduler or all the workers disappear."""
        last_seen = time.monotonic()
        # Before Python 3.12, wait_for swallows a cancellation that comes together with its answer.
        while not self.stopped and not self._is_closed:
            await asyncio.sleep(_WATCH_SECONDS)
            try:
                self._threads = await asyncio.wait_for(self._client.nthreads(), OUTAGE_SECONDS)
            except Exception:
                self._threads = {}
                self._stop(f"the scheduler at {self._address} was lost")
            if self._threads:
                last_seen = time.monotonic()
            elif time.monotonic() - last_seen > OUTAGE_SECONDS:
                self._stop(f"the cluster has had no worker for {OUTAGE_SECONDS:g} s")
            self._changed.set()

    def _stop(self, cause: str) -> None:
        self.stopped = self.stopped or f"the run was stopped: {cause}"
        self._changed.set()

    async def take_slot(self) -> None:
        """Wait for a free worker thread. Work queues here, because on the cluster a 429 or 401 could not stop it."""
        while not self.stopped and self._slots_taken >= sum(self._threads.values()):
            self._changed.clear()
            await self._changed.wait()
        if self.stopped:
            raise ClusterStopped
        self._slots_taken += 1

    def free_slot(self) -> None:
        """Release a slot, from any thread."""

        def free() -> None:
            self._slots_taken -= 1
            self._changed.set()

        self._loop.call_soon_threadsafe(free)

    async def share(self, snapshot: Snapshot) -> Any:
        """Send the snapshot as a task, which unlike scattered data the scheduler can recreate if its worker dies."""
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            return self._client.submit(worker.hold_snapshot, snapshot, key=f"dryrig-project-{self._run_id}")

    async def call_workers(self, function: Callable[..., Any], *arguments: Any) -> None:
        with contextlib.suppress(Exception):
            await asyncio.wait_for(
                self._client.run(function, self._run_id, *arguments, on_error="ignore"), OUTAGE_SECONDS
            )

    async def run_once(self, function: Callable[..., Any], ticket: str, payload: bytes, *shared: Any) -> bytes | None:
        """Run `function` on a worker at most once, and return its answer, or None if that was lost.

        Dask restarts the tasks of a dead worker. So a task first takes its ticket off the scheduler, and one that
        finds no ticket does nothing.
        """
        if self.stopped:
            raise ClusterStopped
        # By default, Dask would keep the work near the snapshot.
        least_busy = min(self._threads, key=lambda name: self._busy[name] / self._threads[name], default="")
        self._busy[least_busy] += 1
        request = TaskRequest(self._run_id, ticket, __version__, payload)
        work = asyncio.ensure_future(self._submit(function, request, shared, least_busy))
        try:
            while not work.done() and not self.stopped:
                await asyncio.wait([work], timeout=_WATCH_SECONDS)
            answer = work.result() if work.done() and not work.cancelled() else None
        finally:
            self._busy[least_busy] -= 1
            work.cancel()
            await asyncio.wait([work])
        if isinstance(answer, str):
            self._stop(answer)
            return None
        return answer

    async def _submit(
        self, function: Callable[..., Any], request: TaskRequest, shared: tuple[Any, ...], preferred_worker: str
    ) -> worker.Answer:
        """Issue the task's ticket, submit the task and wait for it. An unused ticket is withdrawn."""
        future, answer = None, None
        try:
            ticket = self._dask.Event(request.ticket, self._client)
            await ticket.set()
            placement = {"workers": [preferred_worker], "allow_other_workers": True} if preferred_worker else {}
            future = self._client.submit(function, request, *shared, key=request.ticket, retries=0, **placement)
            answer = await future
        except self._dask.KilledWorker:
            pass
        except Exception as error:
            if self._client.status != "running" or isinstance(error, OSError):
                return f"the scheduler at {self._address} was lost"
            return f"the cluster could not run a task: {type(error).__name__}: {shorten(str(error))}"
        finally:
            if future is not None:
                future.release()
            if not isinstance(answer, bytes) and self._client.status == "running":
                with contextlib.suppress(Exception):
                    await asyncio.wait_for(ticket.clear(), START_SECONDS)
        return answer
