"""The TCP relay for allowed connections from the sandbox."""

import contextlib
import socket
import struct
import threading
from collections.abc import Iterator

from dryrig.core.endpoints import THIS_MACHINE, show_endpoint
from dryrig.sandbox.egress.log import EgressLog
from dryrig.sandbox.egress.rules import may_lead_to

MAX_CONNECTIONS = 128

_CONNECT_TIMEOUT = 10.0
# Seconds to wait for data that a command sent just before it ended.
_FLUSH_TIMEOUT = 1.0


def upstream_addresses(log: EgressLog, host: str, port: int) -> list[str]:
    """Resolve an allowed host, log the attempt, and return the addresses at which it may be reached."""
    name = show_endpoint(host, port)
    try:
        found = [str(entry[4][0]) for entry in socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)]
    except (OSError, UnicodeError) as error:
        log.note(f"{name} is allowed, but looking it up failed: {error}")
        found = []
    usable = [address for address in found if may_lead_to(log.allowed, host, address, port)]
    if found and not usable:
        needed = show_endpoint(found[0], port)
        log.note(f"{name} was refused, since its address is not a public one; to allow it, list {needed} too")
    log.add(host, port, "tcp", allowed=bool(usable) or not found)
    return usable


class ConnectionRelay:
    """Copies bytes between the sandbox's connections and their hosts, with one thread for each direction."""

    def __init__(self, log: EgressLog) -> None:
        self._log = log
        self._sockets: set[socket.socket] = set()
        # The host and port of each connection in progress, or None once the log has it.
        self._active: dict[socket.socket, tuple[str, int] | None] = {}
        self._sending: set[socket.socket] = set()
        self._changed = threading.Condition()
        self._closed = False

    def accept(self, client: socket.socket, host: str, port: int) -> None:
        with self._changed:
            if len(self._active) >= MAX_CONNECTIONS:
                self._log.add(host, port, "tcp", allowed=False)
                self._log.note(f"connections were refused, since {MAX_CONNECTIONS} were already open")
                client.close()
                return
            self._active[client] = host, port
            self._sending.add(client)
        threading.Thread(target=self._serve, args=(client, host, port), name="dryrig-relay", daemon=True).start()

    def close(self) -> None:
        with self._changed:
            self._changed.wait_for(lambda: not self._sending, _FLUSH_TIMEOUT)
            self._closed = True
            for pending in filter(None, self._active.values()):
                self._log.add(*pending, "tcp", allowed=True)
            for connection in self._sockets:
                _shutdown(connection, socket.SHUT_RDWR)

    def _serve(self, client: socket.socket, host: str, port: int) -> None:
        try:
            with self._tracked(client):
                client.setblocking(True)
                addresses = upstream_addresses(self._log, host, port)
                with self._changed:
                    self._active[client] = None
                if not any(self._relay_to(client, address, port) for address in addresses):
                    # The connection is already accepted, so a reset is the closest thing to refusing it.
                    client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
                    if addresses:
                        where = "on this machine" if host in THIS_MACHINE else "there"
                        self._log.note(f"{show_endpoint(host, port)} is allowed, but no server answered {where}")
        except OSError:
            pass
        finally:
            with self._changed:
                del self._active[client]
            self._mark_sent(client)

    def _relay_to(self, client: socket.socket, address: str, port: int) -> bool:
        """Relay until both sides are done. Return False if the address does not answer."""
        try:
            with self._tracked(socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET)) as server:
                server.settimeout(_CONNECT_TIMEOUT)
                server.connect((address, port))
                server.settimeout(None)
                back = threading.Thread(target=_copy, args=(server, client), name="dryrig-relay", daemon=True)
                back.start()
                _copy(client, server)
                self._mark_sent(client)
                back.join()
        except OSError:
            return False
        return True

    def _mark_sent(self, client: socket.socket) -> None:
        with self._changed:
            self._sending.discard(client)
            self._changed.notify_all()

    @contextlib.contextmanager
    def _tracked(self, connection: socket.socket) -> Iterator[socket.socket]:
        with connection:
            with self._changed:
                if self._closed:
                    raise ConnectionAbortedError
                self._sockets.add(connection)
            try:
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                yield connection
            finally:
                with self._changed:
                    self._sockets.discard(connection)


def _copy(source: socket.socket, target: socket.socket) -> None:
    with contextlib.suppress(OSError):
        while chunk := source.recv(2**18):
            target.sendall(chunk)
    _shutdown(target, socket.SHUT_WR)


def _shutdown(connection: socket.socket, how: int) -> None:
    with contextlib.suppress(OSError):
        connection.shutdown(how)
