"""Running one command in a workspace, within limits, leaving no process behind."""

from __future__ import annotations

import contextlib
import json
import os
import select
import shutil
import socket
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, Self

from dryrig.core.errors import InvalidInput, RunError, SetupError
from dryrig.core.trace import LEFT_RUNNING
from dryrig.sandbox import bubblewrap, gate
from dryrig.sandbox.disk import DiskWatch
from dryrig.sandbox.home import ConfinedHome
from dryrig.sandbox.workspace import Workspace

if TYPE_CHECKING:
    from dryrig.sandbox.egress.monitor import Monitor
    from dryrig.sandbox.probe import Ability

MAX_OUTPUT_BYTES = 16 * 2**20
MAX_TIMEOUT = 24 * 3600

# Set by whoever runs commands on other threads, to stop them when it is itself interrupted.
cancellation: ContextVar[threading.Event | None] = ContextVar("cancellation", default=None)

# How long a child of an ended command may keep its output open before it is killed.
_LINGER = 0.5
# How long what it left running may go on in the sandbox: telemetry is often sent in the background.
_GRACE = 1.0
_POLL = 0.1
_INFO_DESCRIPTOR = 6


class Cancelled(BaseException):
    """The run was stopped from another thread. Like KeyboardInterrupt, it is not an outcome."""


class CannotStart(SetupError):
    """The program is missing or cannot be executed."""


@dataclass(frozen=True)
class Finished:
    """`exit_code` is None if we stopped the command, and 128 + N if signal N did."""

    exit_code: int | None
    stdout: str
    stderr: str
    duration_ms: float
    stopped: Literal["timeout", "output"] | None


def checked_timeout(seconds: object, name: str = "timeout") -> float:
    if isinstance(seconds, bool) or not isinstance(seconds, int | float) or not 0 < seconds <= MAX_TIMEOUT:
        raise InvalidInput(f"{name} must be seconds, above 0 and at most {MAX_TIMEOUT}, not {seconds!r}", path=(name,))
    return float(seconds)


def checked_environment(env: Mapping[str, Any] | None) -> dict[str, str]:
    if not isinstance(env, Mapping | None):
        raise InvalidInput("env must map names to text", path=("env",))
    checked = {}
    for name, value in (env or {}).items():
        if not isinstance(name, str) or not name or "=" in name or "\0" in name:
            raise InvalidInput(f"env: {name!r} cannot be the name of a variable", path=("env", name))
        if isinstance(value, bool) or not isinstance(value, str | int | os.PathLike) or "\0" in str(value):
            raise InvalidInput(f"env: the value of {name} must be text; put it in quotes", path=("env", name))
        checked[name] = str(value)
    return checked


class Child:
    """A running command. Leaving the block kills it and everything that it started.

    `listeners` maps a loopback port of the sandbox to a function that takes over its listening socket.
    With `sockets`, the standard streams are sockets, which cannot be opened again through /dev or /proc.
    """

    def __init__(
        self,
        workspace: Workspace,
        argv: Sequence[str],
        *,
        env: Mapping[str, str],
        timeout: float,
        max_output: int = MAX_OUTPUT_BYTES,
        listeners: Mapping[int, Callable[[socket.socket], None]] | None = None,
        sockets: bool = False,
    ) -> None:
        self.stdout, self.stderr = bytearray(), bytearray()
        self.exit_code: int | None = None
        self.stopped: Literal["timeout", "output"] | None = None
        self.left_running = False
        self._workspace, self._supervisor = workspace, workspace.supervisor
        self._argv, self._env, self._listeners = list(argv), dict(env), listeners or {}
        self._timeout, self._max_output, self._sockets = timeout, max_output, sockets
        self._open: set[int] = set()
        self._outputs: dict[int, bytearray] = {}
        self._unsent, self._input_ends = bytearray(), False
        self._gate: gate.Gate | None = None
        self._awaits_status = False
        self._monitor: Monitor | None = None
        self._disk: DiskWatch | None = None
        self._home: ConfinedHome | None = None
        self._running = False
        self._ended_at: float | None = None

    def __enter__(self) -> Self:
        try:
            self._start()
        except BaseException as error:
            self.__exit__(type(error))
            raise
        self.started_at = time.monotonic()
        return self

    def __exit__(self, error_type: type[BaseException] | None = None, *_: object) -> None:
        try:
            if error_type and not issubclass(error_type, Exception):
                # An interrupt may have cut a message in two, so this supervisor cannot be spoken to again.
                self._supervisor.close()
            elif error_type or self.stopped or self._ended_at is None:
                self._sweep()
            elif self._gate:
                if not self._gate.wait_until_alone(self._ended_at + _GRACE - time.monotonic()):
                    self._workspace.note(LEFT_RUNNING)
                self._sweep()
            else:
                self.left_running = self._sweep()
        finally:
            for descriptor in list(self._open):
                self._close(descriptor)
            for part in (self._gate, self._monitor):
                if part:
                    part.close()
            if self._home:
                self._workspace.left_in_homes.update(self._home.close())

    def write(self, data: bytes, *, last: bool = False) -> None:
        self._unsent += data
        self._input_ends |= last
        self._flush()

    def wait(self, seconds: float = _POLL) -> bool:
        """Move input and output along for at most `seconds`. False once the command has ended or been stopped."""
        now = time.monotonic()
        if self._ended_at is not None:
            left = self._ended_at + _LINGER - now if self._outputs else 0
        elif (left := self.started_at + self._timeout - now) <= 0:
            self.stopped = self.stopped or "timeout"
        if left <= 0 or self.stopped:
            return False
        self._pump(min(seconds, left))
        if self._disk:
            self._disk.check()
        return True

    def finished(self) -> Finished:
        return Finished(
            exit_code=None if self.stopped else self.exit_code,
            stdout=self.stdout.decode(errors="replace"),
            stderr=self.stderr.decode(errors="replace"),
            duration_ms=((self._ended_at or time.monotonic()) - self.started_at) * 1000,
            stopped=self.stopped,
        )

    def _start(self) -> None:
        if self._workspace.confined:
            self._disk = DiskWatch(self._workspace.copies.folders)
        self._stdin, their_stdin = self._pair(we_read=False)
        theirs = [their_stdin]
        for buffer in (self.stdout, self.stderr):
            ours, their_end = self._pair(we_read=True)
            self._outputs[ours] = buffer
            theirs.append(their_end)
        if self._workspace.confined:
            self._start_confined(theirs)
            return
        program = self._argv[0] if "/" in self._argv[0] else shutil.which(self._argv[0], path=self._env.get("PATH"))
        if not program:
            raise CannotStart(f"cannot start {self._argv[0]}: No such file or directory")
        self._spawn([program, *self._argv[1:]], self._workspace.inner_project, theirs)

    def _start_confined(self, streams: list[int]) -> None:
        workspace = self._workspace
        prefix = bubblewrap.arguments(
            workspace.mounts, workspace.reads, workspace.aliases, workspace.inner_project, _INFO_DESCRIPTOR
        )
        info, their_info = self._pair(we_read=True, sockets=False)
        data = []
        for content in bubblewrap.data():
            ours, their_end = self._pair(we_read=False, sockets=False)
            os.write(ours, content)
            self._close(ours)
            data.append(their_end)
        complaints, their_complaints = self._pair(we_read=True, sockets=False)

        def refusal(context: str = "") -> SetupError:
            said = _read(complaints).decode(errors="replace") if _readable([complaints], 0) else ""
            return bubblewrap.refusal(context + said)

        try:
            self._gate = gate.Gate()
        except OSError as error:
            raise self._not_started(error) from None
        their_gate = self._gate.theirs.fileno()
        descriptors = [their_gate, their_gate, their_complaints, *streams, their_info, *data]
        self._spawn([*prefix, *gate.command(self._argv)], "/", descriptors)
        if not self._gate.arrived():
            if _readable([self._supervisor.channel.fileno()], 0):
                self._hear(self._supervisor.receive()[0])
            raise refusal()
        pid = json.loads(os.read(info, 65536))["child-pid"]
        try:
            self._home = ConfinedHome(pid)
        except OSError as error:
            workspace.note(f"writes to the sandbox's home are not recorded: {error.strerror}")
        listeners: list[socket.socket] | None = []
        if self._listeners or workspace.egress.wanted:
            listeners = self._join(pid)
        if listeners is None and self._listeners:
            listeners = [socket.socket(fileno=one) for one in self._gate.listeners(list(self._listeners))]
            if not listeners:
                raise refusal("its network can neither be joined nor opened from inside. ")
        for serve, listener in zip(self._listeners.values(), listeners or (), strict=True):
            serve(listener)
        self._awaits_status = True
        self._gate.release()

    def _join(self, pid: int) -> list[socket.socket] | None:
        """Start recording, and return the listeners. None where the sandbox's network may not be joined."""
        from dryrig.sandbox.egress.monitor import Monitor, sockets_needed

        log, wanted = self._workspace.egress, len(self._listeners)
        kinds = [(int(socket.AF_INET), int(socket.SOCK_STREAM))] * wanted
        kinds += sockets_needed(log.allowed) if log.wanted else []
        try:
            with contextlib.ExitStack() as undo:
                made = [undo.enter_context(one) for one in self._supervisor.sockets_inside(pid, kinds, self._argv[0])]
                for port, listener in zip(self._listeners, made, strict=False):
                    listener.bind(("127.0.0.1", port))
                    listener.listen(128)
                if log.wanted:
                    self._monitor = Monitor(log, made[wanted:], own_ports=self._listeners)
                undo.pop_all()
        except OSError as error:
            log.fall_back(str(error))
            return None
        return made[:wanted]

    def _sweep(self) -> bool:
        """Kill whatever is left. True if there was something."""
        if not self._running:
            return False
        self._supervisor.send({"sweep": True})
        while "swept" not in (reply := self._supervisor.receive()[0]):
            pass
        return bool(reply["swept"])

    def _spawn(self, argv: list[str], cwd: str, descriptors: list[int]) -> None:
        self._running = True
        self._supervisor.send({"argv": argv, "env": self._env, "cwd": cwd}, descriptors)
        for descriptor in self._open.intersection(descriptors):
            self._close(descriptor)

    def _pump(self, seconds: float) -> None:
        if (cancel := cancellation.get()) and cancel.is_set():
            raise Cancelled
        channel = self._supervisor.channel.fileno()
        watched = [*self._outputs, channel]
        if self._gate and self._awaits_status:
            watched.append(self._gate.channel.fileno())
        for descriptor in _readable(watched, seconds, or_writable=self._stdin if self._unsent else None):
            if descriptor == channel:
                self._hear(self._supervisor.receive()[0])
            elif self._gate and descriptor == self._gate.channel.fileno():
                self._awaits_status = False
                if (status := self._gate.status()) is not None:
                    self._end(status)
            elif descriptor in self._outputs:
                self._take_output(descriptor)
        self._flush()

    def _hear(self, message: dict[str, Any]) -> None:
        if "not_started" in message:
            if self._workspace.confined:
                raise bubblewrap.refusal(message["not_started"])
            raise CannotStart(f"cannot start {self._argv[0]}: {message['not_started']}")
        self._running = not message["alone"]
        self._end(message["exit"] if message["exit"] >= 0 else 128 - message["exit"])

    def _end(self, exit_code: int) -> None:
        if self._ended_at is None:
            self.exit_code, self._ended_at = exit_code, time.monotonic()

    def _take_output(self, descriptor: int) -> None:
        buffer = self._outputs[descriptor]
        if not (chunk := _read(descriptor)):
            del self._outputs[descriptor]
        buffer += chunk
        if len(buffer) > self._max_output:
            del buffer[self._max_output :]
            self.stopped = "output"

    def _flush(self) -> None:
        if self._stdin not in self._open:
            self._unsent.clear()
            return
        try:
            while self._unsent:
                del self._unsent[: os.write(self._stdin, self._unsent)]
        except BlockingIOError:
            return
        except ConnectionError:
            self._unsent.clear()
        if self._input_ends:
            self._close(self._stdin)
            self._stdin = -1

    def _pair(self, *, we_read: bool, sockets: bool | None = None) -> tuple[int, int]:
        """Our end, which never blocks, and the command's."""
        try:
            if self._sockets if sockets is None else sockets:
                ours, theirs = map(socket.socket.detach, socket.socketpair())
                os.set_blocking(theirs, True)
            else:
                ours, theirs = os.pipe() if we_read else os.pipe()[::-1]
        except OSError as error:
            raise self._not_started(error) from None
        self._open |= {ours, theirs}
        os.set_blocking(ours, False)
        return ours, theirs

    def _not_started(self, error: OSError) -> RunError:
        return RunError(f"cannot start {self._argv[0]}: {error.strerror}")

    def _close(self, descriptor: int) -> None:
        self._open.discard(descriptor)
        os.close(descriptor)


def run_process(
    workspace: Workspace,
    argv: Sequence[str],
    *,
    env: Mapping[str, str],
    timeout: float,
    stdin: bytes = b"",
    max_output: int = MAX_OUTPUT_BYTES,
    sockets: bool = False,
) -> Finished:
    """Run a command in the workspace's project folder until it ends or passes a limit."""
    with Child(workspace, argv, env=env, timeout=timeout, max_output=max_output, sockets=sockets) as child:
        child.write(stdin, last=True)
        while child.wait():
            pass
    if child.left_running:
        workspace.note(LEFT_RUNNING)
    return child.finished()


def probe_sandbox() -> list[Ability]:
    """What confinement can do here. Raises SetupError, with the remedy, if it can do nothing."""
    from dryrig.sandbox.probe import abilities

    return list(abilities())


def _readable(descriptors: list[int], seconds: float, or_writable: int | None = None) -> list[int]:
    poll = select.poll()
    for descriptor in descriptors:
        poll.register(descriptor, select.POLLIN)
    if or_writable is not None:
        poll.register(or_writable, select.POLLOUT)
    return [descriptor for descriptor, _ in poll.poll(seconds * 1000)]


def _read(descriptor: int) -> bytes:
    with contextlib.suppress(ConnectionError):
        return os.read(descriptor, 2**16)
    return b""
