"""The launcher process, which gives each sandboxed command new namespaces. It uses only the standard library.

bubblewrap starts it once, in a user namespace from which the host's files can be mounted. It runs one command at a
time. For each it starts an init: process 1 of new process, mount, network and IPC namespaces. The init finishes the
command's root, leaves the host's behind, drops every capability and starts the command. When its socket closes, however
dryrig ended, it exits, and the kernel kills whatever is left. The launcher itself is in none of those namespaces.
"""

from __future__ import annotations

import contextlib
import ctypes
import fcntl
import marshal
import os
import select
import signal
import socket
import stat
import struct
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from typing import Any, NoReturn

    # What to make, at which path of the sandbox, and from what.
    Step = tuple[str, str, Any]
if TYPE_CHECKING or __package__:
    from dryrig.sandbox.supervisor_main import MAX_DESCRIPTORS, receive, send
else:
    sys.path.append(os.path.dirname(__file__))
    from supervisor_main import MAX_DESCRIPTORS, receive, send

# The launcher sees the host read-only at /. Its other mounts cover a folder that every host has and no run needs.
STAGE = "/dev/pts"
WRITABLE_HOST, DEVICES, ROOT = f"{STAGE}/host", f"{STAGE}/dev", f"{STAGE}/root"

_NEW_MOUNTS, _NEW_IPC, _NEW_PIDS, _NEW_NETWORK = 0x20000, 0x8000000, 0x20000000, 0x40000000
_SHARE_MEMORY, _SUSPEND_PARENT = 0x100, 0x4000
_READ_ONLY, _NO_SUID, _NO_DEVICES, _NO_EXEC, _REMOUNT = 1, 2, 4, 8, 32
_BIND, _RECURSIVE, _PRIVATE, _DETACH = 0x1000, 0x4000, 0x40000, 2
_SET_DUMPABLE, _SET_SECCOMP, _DROP_FROM_BOUNDING_SET, _NO_NEW_PRIVILEGES = 4, 22, 24, 38
_CAPABILITY_HEADER = struct.pack("Ii", 0x20080522, 0)
_SET_INTERFACE_FLAGS, _LOOPBACK_UP = 0x8914, struct.pack("16sH22x", b"lo", 1)
_PIDFD_OPEN, _PIVOT_ROOT = 434, 41 if os.uname().machine == "aarch64" else 155
# The kernel keeps this entry of the auxiliary vector at the top of the stack, of which the launcher uses far less.
_AT_RANDOM, _STACK_IN_USE = 25, 2**19
# A shell searches PATH, runs a script that has no `#!`, and says why a program cannot start.
_THROUGH_SHELL = ["/bin/sh", "-c", 'exec "$@"', "sandbox"]

_libc = ctypes.PyDLL(None, use_errno=True)
_Entry = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p)


def _call(name: str, *arguments: object, about: str = "") -> int:
    """Call a function of the C library. Raise OSError if it fails."""
    words = [ctypes.c_long(argument) if isinstance(argument, int) else argument for argument in arguments]
    result: int = getattr(_libc, name)(*words)
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), about or name)
    return result


def _mount(source: str, target: str, kind: bytes | None, flags: int, options: str = "") -> None:
    about = f"mount {source.removeprefix(WRITABLE_HOST)} on {target.removeprefix(ROOT) or '/'}"
    _call("mount", os.fsencode(source), os.fsencode(target), kind, flags, os.fsencode(options), about=about)


class _Builder:
    """Carries out steps below `ROOT`."""

    def __init__(self) -> None:
        # The locations that are known to exist, and to be no links.
        self._known: set[str] = set()

    def build(self, steps: Sequence[Step]) -> None:
        for action, path, value in steps:
            if action == "point":
                self._mount_point(path, is_folder=value)
            elif action == "show":
                self._show(value, path)
            elif action == "bind":
                _mount(value, self._covered(path, is_folder=os.path.isdir(value)), None, _BIND | _RECURSIVE)
            elif action in ("tmpfs", "overlay"):
                _mount(action, self._covered(path), action.encode(), _NO_SUID | _NO_DEVICES, value)
            elif action == "link":
                self._mount_point(path.rpartition("/")[0])
                os.symlink(value, ROOT + path)
            elif action == "file":
                with open(self._mount_point(path, is_folder=False), "w") as file:
                    file.write(value)
            elif action == "seal":
                _mount("none", ROOT + path, None, _REMOUNT | _BIND | _READ_ONLY | _NO_SUID | _NO_DEVICES)

    def _show(self, source: str, path: str) -> None:
        """Mount a path of the host, if it exists. The mount keeps the flags of the launcher's read-only view."""
        try:
            status = os.stat(source)
        except FileNotFoundError:
            return
        # A link may lead anywhere, and the writable view is below /dev.
        if not os.statvfs(source).f_flag & os.ST_RDONLY or (status.st_dev, status.st_ino) in _ABOVE_STAGE:
            raise OSError(f"{source} cannot be made readable in the sandbox")
        _mount(source, self._covered(path, is_folder=stat.S_ISDIR(status.st_mode)), None, _BIND | _RECURSIVE)

    def _covered(self, path: str, *, is_folder: bool = True) -> str:
        """Return the location of a mount point, and forget what the mount will hide."""
        location = self._mount_point(path, is_folder=is_folder)
        self._known = {known for known in self._known if not known.startswith(f"{location}/")}
        return location

    def _mount_point(self, path: str, *, is_folder: bool = True) -> str:
        """Create `path` unless it is there, and return its location. A link on the way is an error."""
        location = ROOT + path
        if path and location not in self._known:
            self._mount_point(path.rpartition("/")[0])
            if os.access(location, os.F_OK, follow_symlinks=False):
                if os.path.islink(location):
                    raise OSError(f"{path} is a link, so nothing is mounted there")
            elif is_folder:
                os.mkdir(location, 0o755)
            else:
                os.mknod(location, 0o644)
            self._known.add(location)
        return location


class _SharedRoot:
    """The read-only part of the root. It is built again only if a command needs another, or a file was replaced."""

    def __init__(self) -> None:
        self._steps = b""
        self._identities: dict[str, tuple[int, int] | None] = {}

    def prepare(self, steps: bytes) -> None:
        if steps == self._steps and all(_identity(path) == known for path, known in self._identities.items()):
            return
        self._steps, loaded = b"", marshal.loads(steps)
        self._identities = {source: _identity(source) for action, _, source in loaded if action == "show"}
        # Running commands have their own copies of these mounts.
        with contextlib.suppress(OSError):
            _call("umount2", ROOT.encode(), _DETACH)
        _Builder().build(loaded)
        # When the host replaces a file or folder, the kernel removes the mount that hides it here.
        covers = (ROOT + path for action, path, _ in loaded if action in ("bind", "tmpfs"))
        self._identities |= {cover: _identity(cover) for cover in covers}
        self._steps = steps


def _identity(path: str) -> tuple[int, int] | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_dev, status.st_ino


_ABOVE_STAGE = (_identity("/"), _identity("/dev"))


class _Init:
    """Process 1 of one command's sandbox. It answers dryrig as a supervisor does."""

    def __init__(self, channel: socket.socket, child_signals: int) -> None:
        self.channel, self.child_signals = channel, child_signals
        self.command = 0

    def run(self) -> None:
        request, streams = receive(self.channel)
        try:
            handles = self.enter_sandbox(request)
        except OSError as error:
            send(self.channel, {"not_built": str(error)})
            return
        for start in range(0, len(handles), MAX_DESCRIPTORS):
            send(self.channel, {"handles": len(handles)}, handles[start : start + MAX_DESCRIPTORS])
        # The first sockets are listeners, which must close when dryrig closes them. The rest stay open here, because
        # the last to close a packet socket waits for several milliseconds.
        for listener in handles[2 : 2 + request["listeners"]]:
            os.close(listener)
        receive(self.channel)
        self.spawn(request, streams)
        self.serve()

    def enter_sandbox(self, request: dict[str, Any]) -> list[int]:
        """Finish the sandbox and give up all privileges. Return handles to this process and /tmp, then the sockets."""
        _mount("proc", f"{ROOT}/proc", b"proc", _READ_ONLY | _NO_SUID | _NO_DEVICES | _NO_EXEC)
        _mount("devpts", f"{ROOT}/dev/pts", b"devpts", _NO_SUID | _NO_EXEC, "newinstance,ptmxmode=0666,mode=620")
        _Builder().build(request["steps"])
        os.chdir(ROOT)
        _call("syscall", _PIVOT_ROOT, b".", b".", about="pivot_root")
        _call("umount2", b".", _DETACH)
        os.chdir(request["cwd"])
        os.setsid()
        fcntl.ioctl(_new_socket(socket.AF_INET, socket.SOCK_DGRAM), _SET_INTERFACE_FLAGS, _LOOPBACK_UP)
        handles = [open_process(1), os.open("/tmp", os.O_RDONLY | os.O_DIRECTORY)]
        # Where a kind of socket does not exist, dryrig finds that it got too few.
        with contextlib.suppress(OSError):
            for family, kind in request["sockets"]:
                handles.append(_new_socket(family, kind))
        _call("capset", _CAPABILITY_HEADER, bytes(24))
        return handles

    def spawn(self, request: dict[str, Any], streams: list[int]) -> None:
        actions = [(os.POSIX_SPAWN_DUP2, source, number) for number, source in enumerate(streams)]

        def start(argv: list[str]) -> int:
            return os.posix_spawn(argv[0], argv, request["env"], file_actions=actions, setsigmask=(), setpgroup=0)

        try:
            with contextlib.suppress(OSError):
                self.command = start(request["argv"]) if "/" in request["argv"][0] else 0
            self.command = self.command or start([*_THROUGH_SHELL, *request["argv"]])
        except (OSError, ValueError) as error:
            send(self.channel, {"not_started": getattr(error, "strerror", None) or str(error)})
        for stream in streams:
            os.close(stream)

    def serve(self) -> NoReturn:
        poll = select.poll()
        poll.register(self.child_signals, select.POLLIN)
        poll.register(self.channel, select.POLLIN)
        while True:
            for descriptor, _ in poll.poll():
                if descriptor == self.child_signals:
                    os.read(descriptor, 4096)
                    self.reap()
                else:
                    send(self.channel, {"killed": self.kill_after(receive(self.channel)[0]["kill_after"])})

    def reap(self) -> bool:
        """Collect the processes that have ended, and report the command's status. Return True if none is left."""
        status, alone = None, False
        try:
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] == self.command:
                    status, self.command = os.waitstatus_to_exitcode(ended[1]), 0
        except ChildProcessError:
            alone = True
        if status is not None:
            send(self.channel, {"exit": status, "alone": alone})
        return alone

    def kill_after(self, seconds: float) -> bool:
        """Kill every process that is still running after that time. Return True if there was one."""
        deadline = time.monotonic() + seconds
        while not self.reap():
            # The socket is readable only if dryrig has gone.
            if time.monotonic() >= deadline or select.select([self.channel], [], [], 0.005)[0]:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(-1, signal.SIGKILL)
                with contextlib.suppress(ChildProcessError):
                    while True:
                        os.wait()
                return True
        return False


def open_process(pid: int) -> int:
    """Return a descriptor that is readable once the process has ended, or at once on a kernel that cannot tell."""
    try:
        # Many builds of Python lack os.pidfd_open.
        return _call("syscall", _PIDFD_OPEN, pid, 0)
    except OSError:
        return os.open("/", os.O_RDONLY)


def _new_socket(family: int, kind: int) -> int:
    return _call("socket", family, kind | socket.SOCK_CLOEXEC, 0)


def _join(pid: str) -> None:
    """Enter the namespaces of a launcher whose capabilities are of no use, as under Ubuntu's profile for bwrap."""
    for namespace in [os.open(f"/proc/{pid}/ns/{name}", os.O_RDONLY) for name in ("user", "mnt", "uts")]:
        _call("setns", namespace, 0)
        os.close(namespace)


def _restrict(seccomp_filter: bytes) -> None:
    """Set the limits that every init and command inherits. The launcher keeps its capabilities until it executes."""
    _call("unshare", _NEW_MOUNTS)
    # A later mount of the host would arrive writable, even below a read-only one.
    _mount("none", "/", None, _RECURSIVE | _PRIVATE)
    with open(f"{WRITABLE_HOST}/proc/sys/user/max_user_namespaces", "w") as limit:
        limit.write("0")
    with open("/proc/sys/kernel/cap_last_cap") as last:
        for capability in range(int(last.read()) + 1):
            _call("prctl", _DROP_FROM_BOUNDING_SET, capability, 0, 0, 0)
    # Emptying the inheritable set empties the ambient one, with which bubblewrap passed the capabilities on.
    held = (ctypes.c_uint32 * 6)()
    _libc.capget(_CAPABILITY_HEADER, held)
    held[2] = held[5] = 0
    _call("capset", _CAPABILITY_HEADER, bytes(held))
    _call("prctl", _NO_NEW_PRIVILEGES, 1, 0, 0, 0)
    # This keeps a command out of its init's memory and descriptors.
    _call("prctl", _SET_DUMPABLE, 0, 0, 0, 0)
    program = ctypes.create_string_buffer(seccomp_filter)
    _call("prctl", _SET_SECCOMP, 2, struct.pack("HP", len(seccomp_filter) // 8, ctypes.addressof(program)), 0, 0)


def _take_over_signals() -> int:
    """Return a descriptor that reports SIGCHLD. With no handler for any signal, a command cannot signal its init."""
    for number in signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}:
        signal.signal(number, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, [signal.SIGCHLD])
    return _call("signalfd", -1, struct.pack("Q120x", 1 << signal.SIGCHLD - 1), os.O_CLOEXEC)


def _in_new_namespaces(function: Callable[[], None]) -> None:
    """Call `function` in a child that is process 1 of new namespaces, and return when it has.

    As with vfork, the child borrows this process's memory and this process waits. A fork would take twice as long as
    all else here, to copy the pages that Python touches. The child has its own descriptors, root and capabilities.
    """
    has_returned = False

    def enter(_: object) -> int:
        nonlocal has_returned
        try:
            function()
        finally:
            has_returned = True
        return 0

    flags = _NEW_PIDS | _NEW_MOUNTS | _NEW_NETWORK | _NEW_IPC | _SHARE_MEMORY | _SUSPEND_PARENT | signal.SIGCHLD
    # Python checks that it runs on the stack that it started on, so the child gets an unused part of that.
    _libc.getauxval.restype = ctypes.c_ulong
    stack = (_libc.getauxval(ctypes.c_ulong(_AT_RANDOM)) - _STACK_IN_USE) // 16 * 16
    _call("clone", _Entry(enter), stack, flags, None, about="new namespaces")
    if not has_returned:
        # The child was killed, and has left the interpreter in the middle of a call.
        os._exit(1)


def _serve(requests: socket.socket) -> None:
    root, child_signals = _SharedRoot(), _take_over_signals()

    def be_init() -> None:
        os.dup2(1, requests.fileno())
        # A socket object must not outlast the child, or it would close the launcher's descriptor of that number.
        with contextlib.suppress(EOFError, OSError), socket.socket(fileno=descriptor) as own:
            _Init(own, child_signals).run()

    while True:
        message, (descriptor,) = receive(requests)
        with socket.socket(fileno=descriptor) as channel:
            try:
                root.prepare(message["root"])
                _in_new_namespaces(be_init)
            except OSError as error:
                with contextlib.suppress(OSError):
                    send(channel, {"not_built": str(error)})
        with contextlib.suppress(ChildProcessError):
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass


def _main(requests: socket.socket) -> None:
    seccomp_filter = receive(requests)[0]["filter"]
    try:
        if sys.argv[1:]:
            _join(sys.argv[1])
        _restrict(seccomp_filter)
    except OSError as error:
        send(requests, {"not_built": str(error), "pid": os.getpid()})
        receive(requests)
        return
    os.dup2(1, 2)
    send(requests, {})
    _serve(requests)


if __name__ == "__main__":
    with contextlib.suppress(EOFError, ConnectionError):
        _main(socket.socket(fileno=0))
    # An init cannot be collected until every process of its sandbox is gone.
    with contextlib.suppress(ChildProcessError):
        while True:
            os.wait()
    os._exit(0)
