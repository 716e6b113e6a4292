"""Child processes: running one command in a workspace, within limits, and leaving no process behind."""

from __future__ import annotations

import contextlib
import os
import select
import shutil
import socket
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, Literal, Self

import msgspec

from dryrig.core.errors import InvalidInput, RunError, SetupError
from dryrig.sandbox.disk import DiskWatch
from dryrig.sandbox.workspace import Workspace

if TYPE_CHECKING:
    from dryrig.sandbox.egress.monitor import Monitor
    from dryrig.sandbox.launcher import Sandbox
    from dryrig.sandbox.supervisor import Supervisor

MAX_OUTPUT_BYTES = 16 * 2**20
MAX_TIMEOUT = 24 * 3600

# Code that runs commands on other threads sets this event to stop them when it is interrupted.
cancellation: ContextVar[threading.Event | None] = ContextVar("cancellation", default=None)

# Seconds for which a child of a finished command may keep its output open before it is killed.
_OUTPUT_GRACE = 0.5
# Seconds for which background processes may continue. Telemetry is often sent that way.
_BACKGROUND_GRACE = 1.0
_POLL_INTERVAL = 0.1


class Cancelled(BaseException):
    """Raised when another thread stops the run. Like KeyboardInterrupt, it is not an outcome."""


class CannotStart(SetupError):
    """Raised when the program is missing or cannot be executed."""


class ProcessResult(msgspec.Struct, frozen=True):
    """The result of a command. `exit_code` is None if dryrig stopped it, and 128 + N if signal N did."""

    exit_code: int | None
    stdout: str
    stderr: str
    duration_ms: float
    stopped: Literal["timeout", "output"] | None


def validate_timeout(seconds: object, name: str = "timeout") -> float:
    """Return `seconds` as a float, or raise InvalidInput for the argument `name`."""
    if isinstance(seconds, bool) or not isinstance(seconds, int | float) or not 0 < seconds <= MAX_TIMEOUT:
        raise InvalidInput(f"{name} must be seconds, above 0 and at most {MAX_TIMEOUT}, not {seconds!r}", path=(name,))
    return float(seconds)


def validate_environment(env: Mapping[str, Any] | None) -> dict[str, str]:
    """Return the caller's `env` argument as strings, or raise InvalidInput."""
    if not isinstance(env, Mapping | None):
        raise InvalidInput("env must be a mapping of names to strings", path=("env",))
    checked = {}
    for name, value in (env or {}).items():
        if not isinstance(name, str) or not name or "=" in name or "\0" in name:
            raise InvalidInput(f"env: {name!r} cannot be the name of a variable", path=("env", name))
        if isinstance(value, bool) or not isinstance(value, str | int | os.PathLike) or "\0" in str(value):
            raise InvalidInput(f"env: the value of {name} must be text; put it in quotes", path=("env", name))
        checked[name] = str(value)
    return checked


class ChildProcess:
    """A running command, as a context manager. Leaving the block kills it and everything that it started.

    Args:
        workspace: Where it runs. The working directory is the project folder.
        argv: The program and its arguments.
        env: Its whole environment.
        timeout: Seconds after which it is stopped.
        max_output: Bytes on stdout or stderr after which it is stopped.
        listeners: Maps a loopback port in the sandbox to a function that takes over its listening socket.
        sockets: Use sockets for the standard streams, so that they cannot be reopened through /dev or /proc.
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
        self._workspace = workspace
        # The process that starts the command and collects it: the supervisor, or the init of its sandbox.
        self._parent: Supervisor | Sandbox = workspace.supervisor
        self._argv, self._env, self._listeners = list(argv), dict(env), {**workspace.listeners, **(listeners or {})}
        if "PATH" in env:
            self._env["PATH"] = workspace.with_path_prefix(env["PATH"])
        self._timeout, self._max_output, self._sockets = timeout, max_output, sockets
        self._open: set[int] = set()
        self._outputs: dict[int, bytearray] = {}
        self._unsent, self._input_ends = bytearray(), False
        self._monitor: Monitor | None = None
        self._disk: DiskWatch | None = None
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
                self._abandon()
            elif error_type or self.stopped or self._ended_at is None:
                self._kill_remaining()
            elif self._kill_remaining(self._ended_at + _BACKGROUND_GRACE - time.monotonic()):
                self._workspace.truncated.add("processes-killed")
        except BaseException:
            self._abandon()
            raise
        finally:
            for descriptor in list(self._open):
                self._close(descriptor)
            if self._monitor:
                self._monitor.close()
            if self._parent is not self._workspace.supervisor:
                self._parent.close()
            self._explain_failed_rename()

    def write(self, data: bytes, *, last: bool = False) -> None:
        """Queue `data` for stdin. With `last`, stdin is closed once it is sent."""
        self._unsent += data
        self._input_ends |= last
        self._flush()

    def wait(self, seconds: float = _POLL_INTERVAL) -> bool:
        """Transfer input and output for at most `seconds`. Return False once the command has ended or was stopped."""
        now = time.monotonic()
        if self._ended_at is not None:
            left = self._ended_at + _OUTPUT_GRACE - now if self._outputs else 0
        elif (left := self.started_at + self._timeout - now) <= 0:
            self.stopped = self.stopped or "timeout"
        if left <= 0 or self.stopped:
            return False
        self._poll(min(seconds, left))
        if self._disk:
            self._disk.check()
        return True

    def finished(self) -> ProcessResult:
        """Return the exit status and the output so far."""
        return ProcessResult(
            exit_code=None if self.stopped else self.exit_code,
            stdout=self.stdout.decode(errors="replace"),
            stderr=self.stderr.decode(errors="replace"),
            duration_ms=((self._ended_at or time.monotonic()) - self.started_at) * 1000,
            stopped=self.stopped,
        )

    def _explain_failed_rename(self) -> None:
        """Add a note if the command reported an error that only an overlay would cause."""
        for source in self._workspace.copies.mounted:
            if any(word in output for word in (b"EXDEV", b"cross-device") for output in (self.stdout, self.stderr)):
                self._workspace.copies.has_failed_rename = True
                self._workspace.note(f"{source} is mounted as an overlay, where renaming a folder fails with EXDEV")

    def _start(self) -> None:
        if self._workspace.sandboxed:
            self._disk = DiskWatch([*self._workspace.copies.folders, *self._workspace.outputs])
        self._stdin, child_stdin = self._pair(we_read=False)
        theirs = [child_stdin]
        for buffer in (self.stdout, self.stderr):
            ours, child_end = self._pair(we_read=True)
            self._outputs[ours] = buffer
            theirs.append(child_end)
        (self._start_sandboxed if self._workspace.sandboxed else self._start_unsandboxed)(theirs)
        for descriptor in theirs:
            self._close(descriptor)

    def _start_unsandboxed(self, streams: list[int]) -> None:
        program = self._argv[0] if "/" in self._argv[0] else shutil.which(self._argv[0], path=self._env.get("PATH"))
        if not program:
            raise CannotStart(f"cannot start {self._argv[0]}: No such file or directory")
        self._running = True
        request = {"argv": [program, *self._argv[1:]], "env": self._env, "cwd": self._workspace.inner_project}
        self._parent.send(request, streams)

    def _start_sandboxed(self, streams: list[int]) -> None:
        from dryrig.sandbox import layout  # An unsandboxed run needs none of these.
        from dryrig.sandbox.egress.monitor import Monitor, sockets_needed

        workspace, log, ports = self._workspace, self._workspace.egress, len(self._listeners)
        shared_root, steps = layout.plan(workspace.mounts, workspace.reads, workspace.aliases)
        kinds = [(int(socket.AF_INET), int(socket.SOCK_STREAM))] * ports
        if log.wanted:
            kinds += sockets_needed(log.allowed)
        workspace.wait_for_last_sandbox()
        request: dict[str, Any] = {"argv": self._argv, "env": {**self._env, "PWD": workspace.inner_project}}
        request |= {"cwd": workspace.inner_project, "steps": steps, "sockets": kinds, "listeners": ports}
        try:
            self._parent = sandbox = workspace.supervisor.new_sandbox(shared_root)
            workspace.last_sandbox, temp, *descriptors = sandbox.build(request, streams)
        except OSError as error:
            raise self._not_started(error) from None
        made = [socket.socket(*kind, 0, descriptor) for kind, descriptor in zip(kinds, descriptors, strict=False)]
        try:
            workspace.temp.move_to(temp)
        except OSError as error:
            workspace.note(f"the files in /tmp may not last from one command to the next: {error}")
        for (port, serve), listener in zip(self._listeners.items(), made[:ports], strict=True):
            listener.bind(("127.0.0.1", port))
            listener.listen(128)
            serve(listener)
        if log.wanted:
            try:
                self._monitor = Monitor(log, made[ports:], own_ports=self._listeners)
            except OSError as error:
                log.fall_back(str(error))
        if self._monitor and self._listeners:
            # A command that has a server to talk to will send packets, and its caller may not always be waiting.
            self._monitor.start()
        self._running = True
        self._parent.send({})

    def _abandon(self) -> None:
        """End everything by closing the socket, on which an interrupt may have left a message or a part of one."""
        self._parent.close()
        self._workspace.wait_for_last_sandbox()

    def _kill_remaining(self, grace: float = 0.0) -> bool:
        """Kill every process that is still running after `grace` seconds. Return True if there was one."""
        if not self._running:
            return False
        if self._monitor:
            self._monitor.start()
        self._parent.send({"kill_after": grace})
        while "killed" not in (reply := self._parent.receive()[0]):
            pass
        return bool(reply["killed"])

    def _poll(self, seconds: float) -> None:
        if (cancel := cancellation.get()) and cancel.is_set():
            raise Cancelled
        channel = self._parent.channel.fileno()
        network = self._monitor.unattended if self._monitor else []
        for descriptor in _readable(
            [*self._outputs, channel, *network], seconds, self._stdin if self._unsent else None
        ):
            if descriptor == channel:
                self._handle_message(self._parent.receive()[0])
            elif descriptor in self._outputs:
                self._read_output(descriptor)
            elif self._monitor and descriptor in network:
                self._monitor.start()
        self._flush()

    def _handle_message(self, message: dict[str, Any]) -> None:
        if "not_started" in message:
            raise CannotStart(f"cannot start {self._argv[0]}: {message['not_started']}")
        self._running = not message["alone"]
        self._end(message["exit"] if message["exit"] >= 0 else 128 - message["exit"])

    def _end(self, exit_code: int) -> None:
        if self._ended_at is None:
            self.exit_code, self._ended_at = exit_code, time.monotonic()

    def _read_output(self, descriptor: int) -> None:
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

    def _pair(self, *, we_read: bool) -> tuple[int, int]:
        """Return a pipe or socket pair: the host's end, which never blocks a write, and the command's end."""
        try:
            if self._sockets:
                ours, theirs = map(socket.socket.detach, socket.socketpair())
                if socket.getdefaulttimeout() is not None:
                    os.set_blocking(theirs, True)
            else:
                reader, writer = os.pipe()
                ours, theirs = (reader, writer) if we_read else (writer, reader)
        except OSError as error:
            raise self._not_started(error) from None
        self._open |= {ours, theirs}
        if not we_read:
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
) -> ProcessResult:
    """Run a command in the workspace's project folder until it ends or passes a limit."""
    with ChildProcess(workspace, argv, env=env, timeout=timeout, max_output=max_output, sockets=sockets) as child:
        child.write(stdin, last=True)
        while child.wait():
            pass
    return child.finished()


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
