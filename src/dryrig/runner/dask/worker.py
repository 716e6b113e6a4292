"""What runs in a Dask worker. A task answers None if it may not start or was cut short, and raises nothing."""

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
from dryrig.runner.dask.messages import TOPIC, Fault, ModelState, Order, Snapshot

_POLL_SECONDS = 0.1
# After this a child is ended, since its run may have been killed.
_IDLE_SECONDS = 30.0
_ENDING_SECONDS = 20.0

_lock = threading.Lock()
_children: set[_Child] = set()


def wrong_version(who: str, theirs: object, ours: str) -> str:
    has = f"dryrig {theirs}" if isinstance(theirs, str) else "no dryrig"
    return f"{who} has {has}; install dryrig {ours} with its `dask` extra there"


def hold(snapshot: Snapshot) -> Snapshot:
    return snapshot


def call(order: Order) -> bytes | Fault | None:
    """One request to the pipeline, timed here."""

    async def send(is_wanted: Callable[[], bool]) -> bytes | None:
        from dryrig.pipelines.client import Client

        pipeline, body = pickle.loads(order.sealed)
        client = Client(pipeline)
        async with client.session:
            sending = asyncio.ensure_future(client.send(body))
            while not sending.done() and is_wanted():
                await asyncio.wait([sending], timeout=_POLL_SECONDS)
            return None if sending.cancel() else pickle.dumps(sending.result())

    return _once(order, lambda _, is_wanted: asyncio.run(send(is_wanted)))


def trial(order: Order, snapshot: Snapshot) -> bytes | Fault | None:
    """One hook or agent run."""

    def run(worker: Any, is_wanted: Callable[[], bool]) -> bytes | None:
        child, answer = _Child.lease(order.run, snapshot), None
        try:
            child.send("run", (order.ticket, order.sealed))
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
            child.end() if answer is None else child.rest()
        return answer

    return _once(order, run)


def tell(run: str, states: dict[str, ModelState]) -> None:
    for child in _children_of(run):
        child.send("states", states)


async def end_run(run: str) -> None:
    await asyncio.gather(*(asyncio.to_thread(child.end) for child in _children_of(run)))


def _once(order: Order, work: Callable[[Any, Callable[[], bool]], bytes | None]) -> bytes | Fault | None:
    import distributed

    worker: Any = distributed.get_worker()
    if order.version != __version__:
        return Fault(wrong_version(f"the worker {worker.address}", __version__, order.version))

    async def take_ticket() -> bool:
        is_there = await worker.scheduler.event_is_set(name=order.ticket)
        await worker.scheduler.event_clear(name=order.ticket)
        return bool(is_there)

    def is_wanted() -> bool:
        """Dask does not stop a task that has started, but marks it once its client has let go or died."""
        task = worker.state.tasks.get(order.ticket)
        return task is not None and task.state != "cancelled" and worker.status.name not in ("closing", "closed")

    try:
        if not asyncio.run_coroutine_threadsafe(take_ticket(), worker.loop.asyncio_loop).result(_ENDING_SECONDS):
            return None
    except OSError:
        return None
    try:
        return work(worker, is_wanted)
    except Exception as error:
        # Only the type, since the text may quote a key.
        return Fault(f"dryrig itself failed on the worker {worker.address}: {type(error).__name__}")


def _children_of(run: str) -> list[_Child]:
    with _lock:
        return [child for child in _children if child.run == run]


class _Child:
    """A process in a copy of the project, which runs one trial at a time. It cleans up and ends when its line does."""

    def __init__(self, run: str) -> None:
        self.run = run
        self._idle: threading.Timer | None = None
        self._sending = threading.Lock()
        self._line, theirs = socket.socketpair()
        for end in (self._line, theirs):
            end.setblocking(True)
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "dryrig.runner.dask.child"],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
        self.channel = Connection(self._line.dup().detach())

    @classmethod
    def lease(cls, run: str, snapshot: Snapshot) -> _Child:
        with _lock:
            for child in _children:
                if child.run == run and child._idle:
                    child._idle.cancel()
                    child._idle = None
                    return child
        child = cls(run)
        child.send("snapshot", snapshot.packed)
        with _lock:
            _children.add(child)
        return child

    def send(self, kind: str, content: Any) -> None:
        """A child that has died shows when its answer is waited for."""
        with self._sending, contextlib.suppress(OSError):
            self.channel.send((kind, content))

    def rest(self) -> None:
        def expire() -> None:
            with _lock:
                if self._idle is not timer:
                    return
                self._idle = None
            self.end()

        timer = threading.Timer(_IDLE_SECONDS, expire)
        timer.daemon = True
        with _lock:
            if self in _children:
                self._idle = timer
                timer.start()

    def end(self) -> None:
        with _lock:
            if self._idle:
                self._idle.cancel()
            self._idle = None
        with contextlib.suppress(OSError):
            self._line.shutdown(socket.SHUT_RDWR)
        try:
            self._process.wait(_ENDING_SECONDS)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()
        self._line.close()
        with _lock:
            _children.discard(self)
