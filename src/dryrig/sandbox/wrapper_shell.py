"""The wrapper shell that runs between bubblewrap and a sandboxed command.

The shell reports that it is ready and then waits, because bubblewrap only dies with its parent once the sandbox
is built. After the command, it reports the exit status and stays alive, so that pending output is not lost.
"""

import contextlib
import socket
import sys
import time
from collections.abc import Sequence

_REPLY_TIMEOUT = 30.0
# If the shell takes longer to report background processes, the command has stopped it.
_PROCESS_CHECK_TIMEOUT = 5.0
_PASS_LISTENERS = (
    'import socket, sys; made = [socket.create_server(("127.0.0.1", int(port))) for port in sys.argv[1:]]; '
    'socket.send_fds(socket.socket(fileno=0), [b"L"], [listener.fileno() for listener in made])'
)
# The command's streams travel as 3 to 5, because bubblewrap's own processes hold 0 to 2 open.
_SCRIPT = f"""echo && read -r dryrig_ports || exit
[ -z "$dryrig_ports" ] || {{ "$1" -I -S -c '{_PASS_LISTENERS}' $dryrig_ports && read -r _; }} || exit
shift; trap : HUP INT TERM
(exec "$@" <&3 >&4 2>&5 3>&- 4>&- 5>&-); echo $?; exec 3>&- 4>&- 5>&-
while read -r _; do kill -0 -1 2>/dev/null; echo $?; done"""


def command(argv: Sequence[str]) -> list[str]:
    """Return the command line that runs `argv` under the wrapper shell."""
    return ["/bin/sh", "-c", _SCRIPT, "sandbox", sys.executable, *argv]


class WrapperShell:
    """The host's end of the connection to the wrapper shell."""

    def __init__(self) -> None:
        self.channel, self.child_end = socket.socketpair()
        self.channel.settimeout(_REPLY_TIMEOUT)
        self.child_end.settimeout(None)

    def close(self) -> None:
        self.channel.close()
        self.child_end.close()

    def wait_until_ready(self) -> bool:
        """Return False if the sandbox could not be built."""
        self.child_end.close()
        return self._receive() == b"\n"

    def listeners(self, ports: Sequence[int]) -> list[int]:
        """Return listening sockets created inside the sandbox, or none. Used when its network cannot be joined."""
        self._send(" ".join(map(str, ports)))
        with contextlib.suppress(OSError):
            return socket.recv_fds(self.channel, 1, len(ports))[1]
        return []

    def release(self) -> None:
        """Let the command start."""
        self._send("")

    def status(self) -> int | None:
        """Return the exit status, or None if the shell was killed. Bubblewrap's own status follows in that case."""
        reply = self._receive().strip()
        return int(reply[:3]) if reply.isdigit() else None

    def wait_for_background(self, seconds: float) -> bool:
        """Wait for the command's background processes. Return True only if they are known to have ended."""
        deadline = time.monotonic() + seconds
        self.channel.settimeout(_PROCESS_CHECK_TIMEOUT)
        while True:
            self._send("")
            if (status := self.status()) != 0:
                return status is not None
            if time.monotonic() > deadline:
                return False
            time.sleep(0.005)

    def _send(self, line: str) -> None:
        with contextlib.suppress(OSError):
            self.channel.sendall(f"{line}\n".encode())

    def _receive(self) -> bytes:
        with contextlib.suppress(OSError):
            return self.channel.recv(64)
        return b""
