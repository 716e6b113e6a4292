"""Our side of the supervisor processes. They are kept in a pool, since starting one costs more than most hooks."""

from __future__ import annotations

import atexit
import contextlib
import os
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from dryrig.core.errors import RunError, SetupError
from dryrig.sandbox import supervisor_main
from dryrig.sandbox.spare_copy import SpareCopy

_MAX_SPARE_COPIES = 4

_idle: list[Supervisor] = []
_all: set[Supervisor] = set()


class Supervisor:
    def __init__(self) -> None:
        self.channel, theirs = socket.socketpair()
        self.channel.settimeout(None)
        theirs.settimeout(None)
        # The interpreter may need these to start. It gets nothing else, so it holds no secret of the caller's.
        env = {
            name: os.environ[name] for name in ("PATH", "LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH") if name in os.environ
        }
        try:
            with theirs:
                self._process = subprocess.Popen(
                    [sys.executable, "-I", "-S", supervisor_main.__file__],
                    stdin=theirs.fileno(),
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                    cwd="/",
                    env=env,
                    start_new_session=True,
                )
        except OSError as error:
            self.channel.close()
            raise SetupError(f"cannot start the clean-up process: {error}") from None
        self._owned: list[str] = []
        self._is_making = False
        self._spares: dict[str, SpareCopy] = {}
        _all.add(self)

    @classmethod
    def lease(cls) -> Supervisor:
        with contextlib.suppress(IndexError):
            while (supervisor := _idle.pop())._process.poll() is not None:
                supervisor.close()
            return supervisor
        return cls()

    def release(self, removed: Sequence[int] = ()) -> None:
        """`removed` are the descriptors from `unlink_tree`, which the supervisor takes over."""
        try:
            with contextlib.suppress(RunError):
                self.own([], removed)
        finally:
            for descriptor in removed:
                os.close(descriptor)
        if self in _all:
            _idle.append(self)

    @property
    def shelves(self) -> list[str]:
        """The folders of the spare copies, which last as long as the supervisor."""
        return [str(spare.shelf.parent) for spare in self._spares.values()]

    def own(self, folders: Sequence[str | Path], removed: Sequence[int] = ()) -> None:
        """Have these folders removed if we end before saying otherwise."""
        self._owned = list(map(str, folders))
        self.send({"own": [*self._owned, *self.shelves]}, removed)

    def make(self, entries: Mapping[str, bytes | None]) -> None:
        """Have these files and folders made meanwhile. They are there before a command starts, or after `settle`."""
        self._is_making = True
        self.send({"make": entries})

    def settle(self) -> None:
        """Wait for `make`. Raises SetupError if it failed."""
        if self._is_making and self in _all:
            self.send({"settle": True})
            self.receive()

    def spare_copy(self, role: str) -> SpareCopy:
        if role not in self._spares and len(self._spares) == _MAX_SPARE_COPIES:
            supervisor_main.remove_tree(str(self._spares.pop(next(iter(self._spares))).shelf.parent))
        spare = self._spares.pop(role, None)
        self._spares[role] = spare or SpareCopy(Path(tempfile.mkdtemp(prefix="dryrig-spare-")).resolve() / "copy")
        self.own(self._owned)
        return self._spares[role]

    def sockets_inside(self, pid: int, kinds: list[tuple[int, int]], program: str) -> Iterator[socket.socket]:
        """New sockets of these families and types in a sandbox's network. Raises OSError if it cannot be joined."""
        self.send({"join": pid, "sockets": kinds})
        missing = len(kinds)
        while missing:
            reply, descriptors = self.receive()
            yield from (socket.socket(fileno=descriptor) for descriptor in descriptors)
            if "joined" not in reply:
                raise OSError(reply.get("not_joined", "the sandbox ended early"))
            if len(descriptors) < min(missing, supervisor_main.MAX_DESCRIPTORS):
                self.close()
                raise RunError(f"cannot start {program}: too many open files")
            missing -= len(descriptors)

    def send(self, message: dict[str, Any], descriptors: Sequence[int] = ()) -> None:
        try:
            supervisor_main.send(self.channel, message, descriptors)
        except OSError:
            raise self._lost() from None

    def receive(self) -> tuple[dict[str, Any], list[int]]:
        try:
            message, descriptors = supervisor_main.receive(self.channel)
        except (OSError, EOFError):
            raise self._lost() from None
        self._is_making = False
        if message.get("not_made"):
            raise SetupError(f"cannot create the workspace: {message['not_made']}")
        return message, descriptors

    def close(self) -> None:
        """End the supervisor, which first kills what it started and removes the folder that it owns."""
        _all.discard(self)
        self.channel.close()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(timeout=10)

    def _lost(self) -> RunError:
        self.close()
        return RunError("the process that supervises the run was killed, perhaps by the code under test")


@atexit.register
def _close_all() -> None:
    for supervisor in list(_all):
        supervisor.close()


def _forget_after_fork() -> None:
    """A forked child must not share our supervisors, nor keep their sockets open after we are gone."""
    for supervisor in _all:
        supervisor.channel.close()
    _all.clear()
    _idle.clear()


os.register_at_fork(after_in_child=_forget_after_fork)
