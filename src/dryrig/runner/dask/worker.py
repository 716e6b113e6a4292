"""The functions that run in a Dask worker. A task never raises."""

from __future__ import annotations

import asyncio
import contextlib
import pickle
import socket
import subprocess
import sys
import threading
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any

from dryrig.core.version import __version__
from dryrig.pipelines.connections import HttpSender
from dryrig.runner.dask.messages import TOPIC, ModelState, Snapshot, TaskRequest

# A task's result, or text that says why the cluster cannot do such work at all, or None if the work was lost.
Answer = bytes | str | None

_POLL_SECONDS = 0.1
# An idle child process is ended after this long, since its run may have been killed.
_IDLE_SECONDS = 30.0
_SHUTDOWN_SECONDS = 20.0

_lock = threading.Lock()
_children: set[_TrialProcess] = set()


def describe_wrong_version(who: str, found: object, wanted: str) -> str:
    has = f"dryrig {found}" if isinstance(found, str) else "no dryrig"
    return f"{who} has {has}; install dryrig {wanted} with its `dask` extra there"


def hold_snapshot(snapshot: Snapshot) -> Snapshot:
    return snapshot


def send_request(request: TaskRequest) -> Answer:
    """Send one request to the pipeline, and time it on the worker."""

    async def send(is_wanted: Callable[[], bool]) -> bytes | None:
        pipeline, body = pickle.loads(request.payload)
        async with HttpSender(pipeline) as sender:
            sending = asyncio.ensure_future(sender.send(pipeline, body))
            while not sending.done() and is_wanted():
                await asyncio.wait([sending], timeout=_POLL_SECONDS)
            return None if sending.cancel() else pickle.dumps(sending.result())

    return _run_once(request, lambda _, is_wanted: asyncio.run(send(is_wanted)))


def run_trial(request: TaskRequest, snapshot: Snapshot) -> Answer:
    """Run one hook or agent in a child process."""

    def run(worker: Any, is_wanted: Callable[[], bool]) -> bytes | None:
        child, answer = _TrialProcess.lease(request.run, snapshot), None
        try:
            child.send("run", (request.ticket, request.payload))
            while answer is None and is_wanted():
                if child.channel.poll(_POLL_SECONDS):
                    kind, content = child.channel.recv()
                    if kind == "report":
                        worker.log_event(TOPIC, content)
                    else:
                        answer = content
        except (OSError, EOFError):
            pass
        finally:
            if answer is None:
                child.end()
            else:
                child.release()
        return answer

    return _run_once(request, run)


def update_models(run: str, states: dict[str, ModelState]) -> None:
    """Pass the current state of the run's models to its trials on this worker."""
    for child in _children_of(run):
        child.send("states", states)


async def end_run(run: str) -> None:
    await asyncio.gather(*(asyncio.to_thread(child.end) for child in _children_of(run)))


def _run_once(request: TaskRequest, work: Callable[[Any, Callable[[], bool]], bytes | None]) -> Answer:
    """Do `work` only if this task can take its ticket, so that a task which Dask restarts does nothing."""
    import distributed

    worker: Any = distributed.get_worker()
    if request.version != __version__:
        return describe_wrong_version(f"the worker {worker.address}", __version__, request.version)

    async def take_ticket() -> bool:
        has_ticket = await worker.scheduler.event_is_set(name=request.ticket)
        await worker.scheduler.event_clear(name=request.ticket)
        return bool(has_ticket)

    def is_wanted() -> bool:
        """Return whether the client still wants the result. Dask marks a cancelled task, but does not stop it."""
        task = worker.state.tasks.get(request.ticket)
        return task is not None and task.state != "cancelled" and worker.status.name not in ("closing", "closed")

    try:
        if not asyncio.run_coroutine_threadsafe(take_ticket(), worker.loop.asyncio_loop).result(_SHUTDOWN_SECONDS):
            return None
    except OSError:
        return None
    try:
        return work(worker, is_wanted)
    except Exception as error:
        # Only the type, since the text may quote a key.
        return f"dryrig itself failed on the worker {worker.address}: {type(error).__name__}"


def _children_of(run: str) -> list[_TrialProcess]:
    with _lock:
        return [child for child in _children if child.run == run]


class _TrialProcess:
    """A process that runs one trial at a time in a copy of the project. It cleans up when its socket closes."""

    def __init__(self, run: str) -> None:
        self.run = run
        self._idle_timer: threading.Timer | None = None
        self._send_lock = threading.Lock()
        self._socket, child_end = socket.socketpair()
        for end in (self._socket, child_end):
            end.setblocking(True)
        with child_end:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "dryrig.runner.dask.child"],
                stdin=child_end.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
        self.channel = Connection(self._socket.dup().detach())

    @classmethod
    def lease(cls, run: str, snapshot: Snapshot) -> _TrialProcess:
        """Return an idle process of this run, or start a new one."""
        with _lock:
            for child in _children:
                if child.run == run and child._idle_timer:
                    child._idle_timer.cancel()
                    child._idle_timer = None
                    return child
        child = cls(run)
        child.send("snapshot", snapshot.packed)
        with _lock:
            _children.add(child)
        return child

    def send(self, kind: str, content: Any) -> None:
        """Send a message. If the process has died, the caller finds out while waiting for its answer."""
        with self._send_lock, contextlib.suppress(OSError):
            self.channel.send((kind, content))

    def release(self) -> None:
        """Make the process available for another trial, until it has been idle for too long."""
        with _lock:
            if self in _children:
                self._idle_timer = threading.Timer(_IDLE_SECONDS, self._expire)
                self._idle_timer.daemon = True
                self._idle_timer.start()

    def _expire(self) -> None:
        with _lock:
            if self._idle_timer is not threading.current_thread():
                return
            self._idle_timer = None
        self.end()

    def end(self) -> None:
        with _lock:
            if self._idle_timer:
                self._idle_timer.cancel()
            self._idle_timer = None
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
        try:
            self._process.wait(_SHUTDOWN_SECONDS)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()
        self._socket.close()
        with _lock:
            _children.discard(self)
