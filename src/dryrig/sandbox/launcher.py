"""The connections to launchers and their sandboxes. Each supervisor has one launcher, which is reused with it."""

from __future__ import annotations

import contextlib
import errno
import os
import select
import socket
import subprocess
import sys
from collections.abc import Sequence
from typing import Any

from dryrig.core.errors import RunError
from dryrig.sandbox import bubblewrap, launcher_main, seccomp, supervisor_main

_START_TIMEOUT = 30.0


class Sandbox:
    """A connection to the init of one command's new sandbox. Closing it kills everything in there.

    Args:
        launcher: A launcher that has no other sandbox open.
        shared_root: The steps that build the read-only part of its root, as `layout.plan` gives them.
    """

    def __init__(self, launcher: Launcher, shared_root: bytes) -> None:
        self._launcher = launcher
        try:
            self.channel, child_end = _socket_pair()
            self._launcher.sandbox = self.channel
            with child_end:
                supervisor_main.send(self._launcher.channel, {"root": shared_root}, [child_end.fileno()])
        except BaseException:
            self._launcher.close()
            raise

    def build(self, request: dict[str, Any], streams: Sequence[int] = ()) -> list[int]:
        """Have the init finish the sandbox, and return its handles. It starts the command at the next message."""
        self.send(request, streams)
        handles: list[int] = []
        while True:
            reply, descriptors = self.receive()
            handles += descriptors
            if len(handles) == reply["handles"]:
                return handles
            if len(descriptors) < supervisor_main.MAX_DESCRIPTORS:
                for handle in handles:
                    os.close(handle)
                raise OSError(errno.EMFILE, "too many open files")

    def send(self, message: dict[str, Any], descriptors: Sequence[int] = ()) -> None:
        # If the init has gone, `receive` says why.
        with contextlib.suppress(ConnectionError):
            if self.channel.fileno() >= 0:
                supervisor_main.send(self.channel, message, descriptors)

    def receive(self) -> tuple[dict[str, Any], list[int]]:
        try:
            message, descriptors = supervisor_main.receive(self.channel)
        except (OSError, EOFError):
            self._launcher.close()
            raise RunError("the sandbox was killed from outside, perhaps for lack of memory") from None
        if "not_built" in message:
            raise bubblewrap.setup_error(message["not_built"])
        return message, descriptors

    def close(self) -> None:
        self.channel.close()


class Launcher:
    """One launcher process, which runs `launcher_main`. It ends once its socket is closed."""

    def __init__(self, env: dict[str, str]) -> None:
        self._env = env
        # The socket of the latest sandbox. The launcher cannot end while that is open.
        self.sandbox: socket.socket | None = None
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

    def open_process(self) -> int:
        """Return a new descriptor that is readable once the launcher has ended."""
        return launcher_main.open_process(self._processes[-1].pid)

    def is_current(self) -> bool:
        """Return False if it has ended, if its view of the host's mounts is old, or if PATH may name another bwrap."""
        is_open = self.channel.fileno() >= 0
        return is_open and self._env.get("PATH") == os.environ.get("PATH") and not self._changes.poll(0)

    def close(self, *, wait: bool = True) -> None:
        self.channel.close()
        self._mount_table.close()
        if self.sandbox:
            self.sandbox.close()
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
                    env=self._env,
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
