"""The supervisor process. It runs one command at a time for dryrig, and outlives dryrig in order to clean up.

It is the subreaper of what it starts, so every daemon becomes its child. When its socket closes, however dryrig
ended, it kills them all and removes the run's folders. It runs as `python -I -S` and uses only the standard
library.
"""

from __future__ import annotations

import _queue
import _thread
import array
import contextlib
import fcntl
import marshal
import os
import select
import signal
import socket
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

MAX_DESCRIPTORS = 200
_MAX_PS_PASSES = 20
_LAUNCHER_TIMEOUT = 5.0
# If the disk cannot keep up, runs must slow down instead of exhausting the descriptors.
_MAX_WAITING_RUNS = 4
# A command must not inherit the signals that Python or the caller ignores.
_RESET_SIGNALS = [int(number) for number in signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}]
_PR_SET_CHILD_SUBREAPER = 36


def send(channel: socket.socket, message: dict[str, Any], descriptors: Sequence[int] = ()) -> None:
    body = marshal.dumps(message)
    rights = [(socket.SOL_SOCKET, socket.SCM_RIGHTS, array.array("i", descriptors))] if descriptors else []
    packet = len(body).to_bytes(4, "big") + body
    sent = channel.sendmsg([packet], rights)
    if sent < len(packet):
        channel.sendall(packet[sent:])


def receive(channel: socket.socket) -> tuple[dict[str, Any], list[int]]:
    """Return the next message and the descriptors sent with it. Raise EOFError if the other side has gone."""
    header, descriptors, _, _ = socket.recv_fds(channel, 4, MAX_DESCRIPTORS)
    for descriptor in descriptors:
        os.set_inheritable(descriptor, False)
    size = int.from_bytes(header + _read_exactly(channel, 4 - len(header)), "big")
    return marshal.loads(_read_exactly(channel, size)), descriptors


def _read_exactly(channel: socket.socket, size: int) -> bytes:
    data = b""
    while len(data) < size:
        if not (chunk := channel.recv(size - len(data))):
            raise EOFError
        data += chunk
    return data


def remove_tree(folder: str) -> None:
    """Remove a folder without following links, even if a run made it unreadable or extremely deep."""
    import shutil

    with contextlib.suppress(OSError, RecursionError):
        shutil.rmtree(folder)
    if os.path.islink(folder):
        os.unlink(folder)
    elif os.path.lexists(folder):
        import subprocess

        for command in (["chmod", "-R", "u+rwx", folder], ["rm", "-rf", folder]):
            subprocess.run(command, env={"PATH": os.environ.get("PATH", os.defpath)}, capture_output=True, check=False)


class _Closer:
    """Closes descriptors on a long-lived background thread."""

    def __init__(self) -> None:
        self.waiting: _queue.SimpleQueue[list[int]] = _queue.SimpleQueue()
        self.has_thread = False

    def close(self, descriptors: list[int]) -> None:
        if not self.has_thread:
            with contextlib.suppress(RuntimeError):
                _thread.start_new_thread(self._work, ())
                self.has_thread = True
        if self.has_thread and self.waiting.qsize() < _MAX_WAITING_RUNS:
            self.waiting.put(descriptors)
        else:
            _close(descriptors)

    def _work(self) -> None:
        while True:
            _close(self.waiting.get())


class _Supervisor:
    def __init__(self, channel: socket.socket) -> None:
        self.channel = channel
        self.command: int | None = None
        self.prefixes: list[str] = []
        self.removed: list[int] = []
        # A descriptor of the launcher's process, whose sandboxes may write to the folders until it has ended.
        self.launcher: list[int] = []
        self.closer = _Closer()
        if sys.platform == "linux":
            import ctypes

            ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)

    def serve(self) -> None:
        woken, wake = os.pipe()
        os.set_blocking(wake, False)
        signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
        for number in (signal.SIGCHLD, signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, lambda *_: None)
        signal.pthread_sigmask(signal.SIG_SETMASK, [])
        try:
            while True:
                ready = select.select([self.channel.fileno(), woken], [], [])[0]
                if woken in ready:
                    if set(os.read(woken, 4096)) - {signal.SIGCHLD}:
                        return
                    self.reap()
                if self.channel.fileno() in ready:
                    self.handle(*receive(self.channel))
        except (EOFError, ConnectionError):
            pass
        finally:
            self.kill_all()
            if self.launcher:
                select.select(self.launcher, [], [], _LAUNCHER_TIMEOUT)
            for folder in self.folders():
                remove_tree(folder)

    def handle(self, message: dict[str, Any], descriptors: list[int]) -> None:
        if "own" in message:
            self.prefixes.append(message["own"])
        elif "outlast" in message:
            _close(self.launcher)
            self.launcher = descriptors
        elif "free" in message:
            self.free(descriptors)
        elif "argv" in message:
            self.spawn(message, descriptors)
        else:
            found_any = self.has_children_after(message["kill_after"])
            self.kill_all()
            send(self.channel, {"killed": found_any})

    def folders(self) -> list[str]:
        """Return this user's folders whose paths start with one of the prefixes."""
        found = []
        for parent, start in map(os.path.split, self.prefixes):
            with contextlib.suppress(OSError):
                ours = [entry for entry in os.scandir(parent) if entry.name.startswith(start)]
                found += [entry.path for entry in ours if entry.stat(follow_symlinks=False).st_uid == os.geteuid()]
        return found

    def has_children_after(self, seconds: float) -> bool:
        """Wait at most this long for every process to end. Only a subreaper can tell that some have not."""
        deadline = time.monotonic() + seconds
        while True:
            self.reap()
            found_any = sys.platform == "linux" and bool(_children())
            if not found_any or time.monotonic() >= deadline:
                return found_any
            time.sleep(0.01)

    def free(self, removed: list[int]) -> None:
        """Close the removed folders of the previous run. dryrig has closed its copies, so the disk wait is here."""
        if removed:
            earlier, self.removed = self.removed, removed
            self.closer.close(earlier)

    def spawn(self, message: dict[str, Any], descriptors: list[int]) -> None:
        # Duplicate them above the target numbers first, so that placing one cannot overwrite another.
        high = [fcntl.fcntl(descriptor, fcntl.F_DUPFD_CLOEXEC, len(descriptors)) for descriptor in descriptors]
        try:
            os.chdir(message["cwd"])
            self.command = os.posix_spawn(
                message["argv"][0],
                message["argv"],
                message["env"],
                file_actions=[(os.POSIX_SPAWN_DUP2, source, number) for number, source in enumerate(high)],
                setsigdef=_RESET_SIGNALS,
                # Many builds of Python cannot start a session here. The supervisor's own has no terminal either.
                setpgroup=0,
            )
        except (OSError, ValueError) as error:
            send(self.channel, {"not_started": getattr(error, "strerror", None) or str(error)})
        finally:
            os.chdir("/")
            _close([*descriptors, *high])

    def reap(self) -> None:
        """Collect the children that have ended, and report the command's exit status if it is among them."""
        status, alone = None, False
        try:
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] == self.command:
                    status = os.waitstatus_to_exitcode(ended[1])
        except ChildProcessError:
            # Only for a subreaper does having no children mean that no process is left.
            alone = sys.platform == "linux"
        if status is not None:
            if alone:
                self.command = None
            send(self.channel, {"exit": status, "alone": alone})

    def kill_all(self) -> None:
        if self.command is not None:
            if sys.platform != "linux":
                _kill_using_ps(self.folders())
            _kill([-self.command])
            self.command = None
        with contextlib.suppress(ChildProcessError):
            while True:
                # The orphans of each killed process become our children, so repeat until none is left.
                _kill(_children() if sys.platform == "linux" else [])
                os.waitpid(-1, 0)
                while os.waitpid(-1, os.WNOHANG)[0]:
                    pass


def _close(descriptors: list[int]) -> None:
    for descriptor in descriptors:
        os.close(descriptor)


def _kill(pids: list[int]) -> None:
    for pid in pids:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.kill(pid, signal.SIGKILL)


def _children() -> list[int]:
    me = os.getpid()
    with contextlib.suppress(FileNotFoundError), open(f"/proc/{me}/task/{me}/children") as listing:
        return [int(pid) for pid in listing.read().split()]
    found = []
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError, IndexError), open(f"/proc/{pid}/stat", "rb") as status:
            if int(status.read().rpartition(b")")[2].split()[1]) == me:
                found.append(int(pid))
    return found


def _kill_using_ps(folders: list[str]) -> None:
    """Kill a run's daemons where there is no subreaper. They are recognised by the HOME in their environment."""
    import subprocess

    marks = [b" %s " % b" ".join(os.fsencode(f"HOME={folder}/home").split()) for folder in folders]
    killed: set[int] = set()
    for _ in range(_MAX_PS_PASSES):
        try:
            ps = subprocess.Popen(["/bin/ps", "axeww", "-o", "pid=,ppid=,command="], stdout=subprocess.PIPE)
        except OSError:
            return
        rows = [row for row in map(bytes.split, ps.communicate()[0].splitlines()) if row[1:] and row[0].isdigit()]
        marked = [int(row[0]) for row in rows if any(mark in b" ".join([*row, b""]) for mark in marks)]
        found = [os.getpid(), *marked]
        for ancestor in found:
            found += [int(row[0]) for row in rows if row[1] == b"%d" % ancestor and int(row[0]) not in found]
        if not (targets := set(found) - killed - {os.getpid(), ps.pid}):
            return
        _kill(list(targets))
        killed |= targets


if __name__ == "__main__":
    _Supervisor(socket.socket(fileno=0)).serve()
