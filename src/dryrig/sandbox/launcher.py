"""The connection to the launcher process, which is started once because bubblewrap takes longer than most hooks."""

from __future__ import annotations

import atexit
import contextlib
import os
import select
import socket
import subprocess
import sys
import threading
import weakref
from collections.abc import Sequence
from typing import Any

from dryrig.core.errors import RunError
from dryrig.sandbox import bubblewrap, launcher_main, seccomp, supervisor_main
from dryrig.sandbox.supervisor import interpreter_environment

_START_TIMEOUT = 30.0

_lock = threading.Lock()
_launcher: _Launcher | None = None
_sandboxes: weakref.WeakSet[Sandbox] = weakref.WeakSet()


class Sandbox:
    """A connection to the init of one command's new sandbox. Closing it kills everything in there.

    Args:
        shared_root: The steps that build the read-only part of its root, as `layout.plan` gives them.
    """

    def __init__(self, shared_root: bytes) -> None:
        global _launcher
        self.channel, child_end = _socket_pair()
        _sandboxes.add(self)
        try:
            with child_end, _lock:
                if not (_launcher and _launcher.is_current()):
                    _stop_launcher()
                    _launcher = _Launcher()
                try:
                    supervisor_main.send(_launcher.channel, {"root": shared_root}, [child_end.fileno()])
                except BaseException:
                    # Part of the message may be on the socket.
                    _stop_launcher()
                    raise
        except BaseException:
            self.close()
            raise

    def send(self, message: dict[str, Any], descriptors: Sequence[int] = ()) -> None:
        # If the init has gone, `receive` says why.
        with contextlib.suppress(ConnectionError):
            supervisor_main.send(self.channel, message, descriptors)

    def receive(self) -> tuple[dict[str, Any], list[int]]:
        try:
            message, descriptors = supervisor_main.receive(self.channel)
        except (OSError, EOFError):
            raise RunError("the sandbox was killed from outside, perhaps for lack of memory") from None
        if "not_built" in message:
            raise bubblewrap.setup_error(message["not_built"])
        return message, descriptors

    def close(self) -> None:
        self.channel.close()


class _Launcher:
    """One launcher process, which runs `launcher_main`. It ends when its socket closes, and its sandboxes go on."""

    def __init__(self) -> None:
        self._search_path = os.environ.get("PATH")
        self._processes: list[subprocess.Popen[bytes]] = []
        command = [sys.executable, "-I", "-S", launcher_main.__file__]
        confined = [*bubblewrap.arguments(), *command]
        with contextlib.ExitStack() as undo:
            self._mount_table = undo.enter_context(open("/proc/self/mountinfo", "rb", buffering=0))
            self.channel, reply = self._start(confined)
            if "pid" in reply:
                with self.channel:
                    self.channel, second = self._start([*command, str(reply["pid"])])
                reply = second and reply
            if reply:
                self.close()
                raise bubblewrap.setup_error(reply["not_built"])
            undo.pop_all()
        self._changes = select.poll()
        self._changes.register(self.channel, select.POLLIN)
        self._changes.register(self._mount_table, select.POLLPRI)

    def is_current(self) -> bool:
        """Return False if it has ended, if its view of the host's mounts is old, or if PATH may name another bwrap."""
        return self._search_path == os.environ.get("PATH") and not self._changes.poll(0)

    def close(self, *, wait: bool = True) -> None:
        self.channel.close()
        self._mount_table.close()
        for process in self._processes if wait else ():
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(timeout=10)

    def _start(self, argv: list[str]) -> tuple[socket.socket, dict[str, Any]]:
        """Return the socket of a new launcher and its first message, which is empty if it is ready."""
        channel, child_end = _socket_pair()
        try:
            with child_end:
                process = subprocess.Popen(
                    argv,
                    stdin=child_end.fileno(),
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.PIPE,
                    cwd="/",
                    env=interpreter_environment(),
                    start_new_session=True,
                )
        except OSError as error:
            return channel, {"not_built": str(error)}
        self._processes.append(process)
        assert process.stderr
        with process.stderr:
            try:
                channel.settimeout(_START_TIMEOUT)
                supervisor_main.send(channel, {"filter": seccomp.program(os.uname().machine)})
                reply = supervisor_main.receive(channel)[0]
                channel.settimeout(None)
            except (OSError, EOFError):
                process.kill()
                os.set_blocking(process.stderr.fileno(), False)
                reply = {"not_built": (process.stderr.read() or b"").decode(errors="replace")}
        return channel, reply


def _socket_pair() -> tuple[socket.socket, socket.socket]:
    pair = socket.socketpair()
    if socket.getdefaulttimeout() is not None:
        for end in pair:
            end.settimeout(None)
    return pair


@atexit.register
def _stop_launcher(*, wait: bool = True) -> None:
    global _launcher
    stopped, _launcher = _launcher, None
    if stopped:
        stopped.close(wait=wait)


def _forget_after_fork() -> None:
    """Close the sockets in a forked child, or the sandboxes would outlive this process."""
    global _lock
    _lock = threading.Lock()
    _stop_launcher(wait=False)
    for sandbox in list(_sandboxes):
        sandbox.close()


os.register_at_fork(after_in_child=_forget_after_fork)
