"""The shell that stands between bubblewrap and a confined command, and our conversation with it.

It speaks first and then waits: bubblewrap only dies with its parent once it has come this far. Afterwards it reports
the command's status and stays, so that output still on its way is not lost with the sandbox.
"""

from __future__ import annotations

import contextlib
import socket
import sys
import time
from collections.abc import Sequence

_ANSWER_SECONDS = 30.0
# A gate that takes longer to say what is left has been stopped by the command.
_CENSUS_SECONDS = 5.0
_PASS_LISTENERS = (
    'import socket, sys; made = [socket.create_server(("127.0.0.1", int(port))) for port in sys.argv[1:]]; '
    'socket.send_fds(socket.socket(fileno=0), [b"L"], [one.fileno() for one in made])'
)
# The command's streams travel as 3 to 5, because bubblewrap's own processes hold 0 to 2 open.
_SCRIPT = f"""echo && read -r dryrig_ports || exit
[ -z "$dryrig_ports" ] || {{ "$1" -I -S -c '{_PASS_LISTENERS}' $dryrig_ports && read -r _; }} || exit
shift; trap : HUP INT TERM
(exec "$@" <&3 >&4 2>&5 3>&- 4>&- 5>&-); echo $?; exec 3>&- 4>&- 5>&-
while read -r _; do kill -0 -1 2>/dev/null; echo $?; done"""


def command(argv: Sequence[str]) -> list[str]:
    return ["/bin/sh", "-c", _SCRIPT, "sandbox", sys.executable, *argv]


class Gate:
    def __init__(self) -> None:
        self.channel, self.theirs = socket.socketpair()
        self.channel.settimeout(_ANSWER_SECONDS)
        self.theirs.settimeout(None)

    def close(self) -> None:
        self.channel.close()
        self.theirs.close()

    def arrived(self) -> bool:
        """False if the sandbox could not be built."""
        self.theirs.close()
        return self._hear() == b"\n"

    def listeners(self, ports: Sequence[int]) -> list[int]:
        """Have listening sockets made from inside, for when we may not join the network. Empty if that fails too."""
        self._say(" ".join(map(str, ports)))
        with contextlib.suppress(OSError):
            return socket.recv_fds(self.channel, 1, len(ports))[1]
        return []

    def release(self) -> None:
        self._say("")

    def status(self) -> int | None:
        """None if the gate was killed, in which case bubblewrap's own status follows."""
        said = self._hear().strip()
        return int(said[:3]) if said.isdigit() else None

    def wait_until_alone(self, seconds: float) -> bool:
        """Give what the command left running some time to end. False unless it is known to have ended."""
        deadline = time.monotonic() + seconds
        self.channel.settimeout(_CENSUS_SECONDS)
        while True:
            self._say("")
            if (status := self.status()) != 0:
                return status is not None
            if time.monotonic() > deadline:
                return False
            time.sleep(0.005)

    def _say(self, line: str) -> None:
        with contextlib.suppress(OSError):
            self.channel.sendall(f"{line}\n".encode())

    def _hear(self) -> bytes:
        with contextlib.suppress(OSError):
            return self.channel.recv(64)
        return b""
