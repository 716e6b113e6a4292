"""The pool of supervisor processes. They are reused, because starting one takes longer than most hooks run."""

from __future__ import annotations

import atexit
import contextlib
import functools
import os
import socket
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dryrig.core.errors import RunError, SetupError
from dryrig.sandbox import supervisor_main
from dryrig.sandbox.copy_cache import CachedCopy

if TYPE_CHECKING:
    from dryrig.sandbox.launcher import Launcher, Sandbox

_MAX_SPARE_COPIES = 4
# More folders than a typical run has. Any beyond these are removed in the ordinary way.
MAX_HELD = 24

_idle: list[Supervisor] = []
_all: set[Supervisor] = set()


def _interpreter_environment() -> dict[str, str]:
    """Return what Python may need to start. A process of dryrig's gets no other variable, so it holds no secret."""
    return {name: os.environ[name] for name in os.environ.keys() & {"PATH", "LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH"}}


class Supervisor:
    """A connection to one supervisor process, which runs `supervisor_main`."""

    def __init__(self) -> None:
        self.channel, child_end = socket.socketpair()
        self.channel.settimeout(None)
        child_end.settimeout(None)
        try:
            with child_end:
                self._process = subprocess.Popen(
                    [sys.executable, "-I", "-S", supervisor_main.__file__],
                    stdin=child_end.fileno(),
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                    cwd="/",
                    env=_interpreter_environment(),
                    start_new_session=True,
                )
        except OSError as error:
            self.channel.close()
            raise SetupError(f"cannot start the clean-up process: {error}") from None
        self._name = os.urandom(4).hex()
        self._prefixes: set[str] = set()
        self._spares: dict[str, CachedCopy] = {}
        self.launcher: Launcher | None = None
        _all.add(self)

    @classmethod
    def lease(cls) -> Supervisor:
        """Return an idle supervisor, or start a new one."""
        with contextlib.suppress(IndexError):
            while (supervisor := _idle.pop())._process.poll() is not None:
                supervisor.close()
            return supervisor
        return cls()

    def release(self, removed: Sequence[int] = ()) -> None:
        """Return the supervisor to the pool. It takes over `removed`, the descriptors from `unlink_tree`."""
        try:
            if removed:
                with contextlib.suppress(RunError):
                    self.send({"free": True}, removed)
        finally:
            for descriptor in removed:
                os.close(descriptor)
        if self in _all:
            _idle.append(self)

    def own(self, prefix: str) -> None:
        """Have the supervisor remove every folder whose path starts with `prefix`, if this process dies."""
        if prefix not in self._prefixes:
            self.send({"own": prefix})
            self._prefixes.add(prefix)

    def new_folder(self, parent: str, *, keep: bool = False) -> str:
        """Create a private folder in `parent`. Unless it is kept, it does not outlast the supervisor."""
        prefix = f"{parent}/dryrig-{os.urandom(4).hex() if keep else self._name}"
        if not keep:
            self.own(prefix)
        os.mkdir(folder := prefix + os.urandom(4).hex(), 0o700)
        return folder

    def spare_copy(self, role: str, parent: str) -> CachedCopy:
        """Return the reusable copy for `role`, evicting the least recently used one if necessary."""
        if role not in self._spares and len(self._spares) == _MAX_SPARE_COPIES:
            supervisor_main.remove_tree(str(self._spares.pop(next(iter(self._spares))).storage.parent))
        spare = self._spares.pop(role, None)
        self._spares[role] = spare or CachedCopy(Path(self.new_folder(parent), "copy"))
        return self._spares[role]

    def new_sandbox(self, shared_root: bytes) -> Sandbox:
        """Return a sandbox from this supervisor's launcher, which is started if there is no current one."""
        from dryrig.sandbox.launcher import Launcher, Sandbox  # An unsandboxed run needs no ctypes.

        if self.launcher and not self.launcher.is_current():
            self.launcher.close()
            self.launcher = None
        if not self.launcher:
            self.launcher = Launcher(_interpreter_environment())
            ended = self.launcher.open_process()
            try:
                self.send({"outlast": True}, [ended])
            finally:
                os.close(ended)
        return Sandbox(self.launcher, shared_root)

    def send(self, message: dict[str, Any], descriptors: Sequence[int] = ()) -> None:
        try:
            supervisor_main.send(self.channel, message, descriptors)
        except OSError:
            raise self._connection_lost() from None

    def receive(self) -> tuple[dict[str, Any], list[int]]:
        try:
            return supervisor_main.receive(self.channel)
        except (OSError, EOFError):
            raise self._connection_lost() from None

    def close(self) -> None:
        """Stop the supervisor, which first kills what it started and removes the folders that it owns."""
        _all.discard(self)
        self.disconnect()
        if self.launcher:
            self.launcher.close()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(timeout=10)

    def disconnect(self) -> None:
        self.channel.close()
        if self.launcher:
            self.launcher.close(wait=False)

    def _connection_lost(self) -> RunError:
        self.close()
        return RunError("the process that supervises the run was killed, perhaps by the code under test")


def lasting_folder() -> str:
    """Create a private folder that outlasts any run, and is removed however this process ends."""
    return _keeper(os.getpid()).new_folder(os.path.realpath(tempfile.gettempdir()))


@functools.cache
def _keeper(_pid: int) -> Supervisor:
    """Return a supervisor that runs no command, so that no interrupt of a run stops it."""
    return Supervisor()


def unlink_tree(folder: str, held: list[int] | None) -> None:
    """Remove `folder` without following links, and add the descriptors that a supervisor must close to `held`.

    A folder's space is freed when its last descriptor closes. On a disk that discards freed blocks, that takes longer
    than most hooks run. In memory, nothing need be held.
    """
    try:
        _unlink_folder(folder, None, held)
    except (OSError, RecursionError):
        supervisor_main.remove_tree(folder)


def _unlink_folder(name: str, parent: int | None, held: list[int] | None) -> None:
    folder = os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=parent)
    is_held = False
    if held is not None and len(held) < MAX_HELD:
        held.append(folder)
        is_held = True
    try:
        for entry in list(os.scandir(folder)):
            if entry.is_dir(follow_symlinks=False):
                _unlink_folder(entry.name, folder, held)
            else:
                os.unlink(entry.name, dir_fd=folder)
        os.rmdir(name, dir_fd=parent)
    finally:
        if not is_held:
            os.close(folder)


@atexit.register
def _close_all() -> None:
    # They end together, since every socket is closed before the first is waited for.
    for supervisor in list(_all):
        supervisor.disconnect()
    for supervisor in list(_all):
        supervisor.close()


def _forget_after_fork() -> None:
    """Drop the pool in a forked child, which must not share the supervisors or keep their sockets open."""
    for supervisor in _all:
        supervisor.disconnect()
    _all.clear()
    _idle.clear()


os.register_at_fork(after_in_child=_forget_after_fork)
