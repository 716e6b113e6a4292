"""The egress monitor: the DNS resolver, packet capture and relay listeners of one sandbox, on one thread."""

import contextlib
import functools
import re
import select
import socket
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Sequence

from dryrig.core.endpoints import THIS_MACHINE, Endpoint, is_address, show_endpoint
from dryrig.core.events import EgressProtocol
from dryrig.sandbox.egress import packets
from dryrig.sandbox.egress.dns import parse_query
from dryrig.sandbox.egress.log import MAX_ENTRIES, EgressLog
from dryrig.sandbox.egress.relay import ConnectionRelay
from dryrig.sandbox.egress.rules import is_listed

# Sockets can only be created while joining the network, so these are reserved for names that match wildcards.
WILDCARD_SOCKETS = 64

_IP_FREEBIND = 15
_NAMES_PREFIX = "127.77."
_LOOPBACK_IN_REVERSE = re.compile(r"(\d{1,3}\.){3}127\.in-addr\.arpa")
_Address = tuple[str, int | None]
_Port = tuple[EgressProtocol, int | None]


def sockets_needed(allowed: Sequence[Endpoint]) -> list[tuple[int, int]]:
    """Return the family and type of each socket that a `Monitor` needs."""
    families = [_family(address) for address, _ in _fixed_listeners(allowed)]
    hosts = [endpoint.host for endpoint in allowed]
    names = [host for host in hosts if host not in THIS_MACHINE and not is_address(host)]
    families += [socket.AF_INET] * len(names)
    if any("*" in name for name in names):
        families += [socket.AF_INET] * WILDCARD_SOCKETS
    return [
        (packets.AF_NETLINK, int(socket.SOCK_RAW)),
        (packets.AF_PACKET, int(socket.SOCK_DGRAM)),
        (int(socket.AF_INET), int(socket.SOCK_DGRAM)),
        *((int(family), int(socket.SOCK_STREAM)) for family in families),
    ]


class Monitor:
    """Records a sandbox's connections. It takes over `sockets`, and raises OSError if the network cannot be set up.

    Most commands send no packet, so it has no thread until `start` is called.
    """

    def __init__(self, log: EgressLog, sockets: list[socket.socket], *, own_ports: Iterable[int]) -> None:
        self._log, self._sockets = log, sockets
        self._stop: socket.socket | None = None
        self._address_of: dict[str, str] = {}
        self._name_of: dict[str, str] = {}
        self._relayed: set[_Address] = set()
        self._own_ports: set[_Port] = {("tcp", port) for port in own_ports}
        self._refused: Counter[_Port] = Counter()
        self._handlers: dict[int, Callable[[], bool]] = {}
        self._poll = select.poll()
        # Queries that the capture saw and the resolver has not: its queue drops them silently.
        self._unread_queries = 0
        try:
            if len(sockets) < len(sockets_needed(log.allowed)):
                raise OSError("a kind of socket that recording needs is not available")
            netlink, self._capture, self._resolver, *self._spare = sockets
            packets.route_all_to_loopback(netlink)
            packets.start_capture(self._capture)
            self._resolver.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4 * 2**20)
            self._resolver.bind((packets.RESOLVER, 53))
            for (address, port), host in _fixed_listeners(log.allowed).items():
                self._listen(address, port, host)
        except OSError:
            self._close_sockets()
            raise
        self._watch(self._resolver, self._answer_query)
        self._watch(self._capture, self._read_packet)
        log.watched = True

    @property
    def unattended(self) -> list[int]:
        """The descriptors for the caller to watch. Once one is readable, it must call `start`."""
        return [] if self._stop else list(self._handlers)

    def start(self) -> None:
        """Serve the sandbox on a thread from now on."""
        if not self._stop:
            self._stop, self._stopped = socket.socketpair()
            self._poll.register(self._stopped, select.POLLIN)
            self._relay, self._drained = ConnectionRelay(self._log), threading.Event()
            threading.Thread(target=self._serve, name="dryrig-egress", daemon=True).start()

    def close(self) -> None:
        """Stop recording, which completes the log. Call this only after everything in the sandbox has ended."""
        if not self._stop and self._poll.poll(0):
            self.start()
        if not self._stop:
            self._close_sockets()
            return
        with self._stop:
            self._stop.shutdown(socket.SHUT_RDWR)
        if not self._drained.wait(10):
            self._log.mark_incomplete("records were dropped: the run was still sending when it should have ended")
        self._relay.close()

    def _serve(self) -> None:
        try:
            while self._stopped.fileno() not in (ready := [descriptor for descriptor, _ in self._poll.poll()]):
                for descriptor in ready:
                    self._handle_batch(descriptor)
            for handle in list(self._handlers.values()):
                while handle():
                    pass
            if lost := packets.dropped(self._capture) or max(self._unread_queries, 0):
                self._log.mark_incomplete(f"records were dropped: {lost:,} packets came faster than they could be read")
        except Exception as error:
            self._log.mark_incomplete(f"records were dropped: recording stopped early ({error})")
        finally:
            self._stopped.close()
            self._close_sockets()
            self._drained.set()

    def _close_sockets(self) -> None:
        for finished in self._sockets:
            finished.close()

    def _handle_batch(self, descriptor: int) -> None:
        """Handle what is waiting on one socket, up to a limit, so that a flood there cannot starve the others."""
        for _ in range(256):
            if not self._handlers[descriptor]():
                break

    def _watch(self, watched: socket.socket, handle: Callable[[], None]) -> None:
        def handle_one() -> bool:
            try:
                handle()
            except BlockingIOError:
                return False
            return True

        watched.setblocking(False)
        self._handlers[watched.fileno()] = handle_one
        self._poll.register(watched, select.POLLIN)

    def _answer_query(self) -> None:
        data, client = self._resolver.recvfrom(1024)
        self._unread_queries -= 1
        # Packets that were sent before this query must come before it in the log.
        self._handle_batch(self._capture.fileno())
        if not (query := parse_query(data)):
            self._log.add(packets.RESOLVER, 53, "udp", allowed=False)
            return
        # A reverse lookup of a loopback address is about the sandbox itself, so it is not egress.
        if not _LOOPBACK_IN_REVERSE.fullmatch(query.name) and query.name != "localhost":
            listed = any(endpoint.covers_host(query.name) for endpoint in self._log.allowed)
            self._log.add(query.name, None, "dns", allowed=listed)
        address = "127.0.0.1" if query.name == "localhost" else self._address_for(query.name)
        with contextlib.suppress(OSError):
            self._resolver.sendto(query.answer(address), client)

    def _address_for(self, name: str) -> str | None:
        """Return a unique loopback address for `name`, so that a connection to it identifies the name."""
        if name not in self._address_of and len(self._address_of) < MAX_ENTRIES:
            high, low = divmod(len(self._address_of), 250)
            address = self._address_of[name] = f"{_NAMES_PREFIX}{high}.{low + 1}"
            self._name_of[address] = name
            for port in {endpoint.port or 0 for endpoint in self._log.allowed}:
                if is_listed(self._log.allowed, name, port) and not is_address(name):
                    self._listen(address, port, name)
        return self._address_of.get(name)

    def _listen(self, address: str, port: int, host: str) -> None:
        listener = next((spare for spare in self._spare if spare.family == _family(address)), None)
        if listener is None:
            self._log.note(f"allowed hosts were refused: wildcards cover {WILDCARD_SOCKETS} names and ports in a run")
            return
        self._spare.remove(listener)
        try:
            listener.setsockopt(socket.IPPROTO_IP, _IP_FREEBIND, 1)
            listener.bind((address, port))
            listener.listen(128)
        except OSError as error:
            self._log.note(f"{show_endpoint(host, port)} cannot be relayed: {error.strerror} in the sandbox")
            return
        self._relayed.add((address, port))
        self._watch(listener, functools.partial(self._accept, listener, host, port))

    def _accept(self, listener: socket.socket, host: str, port: int) -> None:
        with contextlib.suppress(ConnectionAbortedError):
            self._relay.accept(listener.accept()[0], host, port)

    def _read_packet(self) -> None:
        packet = packets.parse_packet(self._capture.recv(packets.HEAD_BYTES))
        if packet is None:
            return
        if packet.protocol == "udp" and (packets.RESOLVER, 53) in (packet.source, packet.target):
            if packet.target == (packets.RESOLVER, 53):
                self._unread_queries += 1
            return
        address, port = packet.source if packet.accepts else packet.target
        if packet.protocol == "tcp" and (address, port) in self._relayed:
            return
        if address in THIS_MACHINE:
            self._note_loopback(packet)
        elif not packet.accepts:
            self._log.add(self._name_of.get(address, address), port, packet.protocol, allowed=False)

    def _note_loopback(self, packet: packets.Packet) -> None:
        """Log a loopback connection, unless a server in the sandbox answers it: it was meant for the host."""
        source, target = ((packet.protocol, port) for _, port in (packet.source, packet.target))
        if packet.accepts or packet.protocol == "udp":
            self._own_ports.add(source)
            if attempts := self._refused.pop(source, 0):
                self._log.retract("127.0.0.1", packet.source[1], packet.protocol, attempts)
        if not packet.accepts and target not in self._own_ports:
            self._refused[target] += 1
            self._log.add("127.0.0.1", packet.target[1], packet.protocol, allowed=False)


def _fixed_listeners(allowed: Sequence[Endpoint]) -> dict[tuple[str, int], str]:
    """Return the host to relay to for each (address, port) that is reached without a DNS lookup."""
    listeners: dict[tuple[str, int], str] = {}
    for endpoint in allowed:
        for address in THIS_MACHINE if endpoint.host in THIS_MACHINE else [endpoint.host]:
            if is_address(address) and (":" not in address or _has_ipv6()):
                listeners.setdefault((address, endpoint.port or 0), endpoint.host)
    return listeners


def _family(address: str) -> socket.AddressFamily:
    return socket.AF_INET6 if ":" in address else socket.AF_INET


@functools.cache
def _has_ipv6() -> bool:
    try:
        socket.socket(socket.AF_INET6).close()
    except OSError:
        return False
    return True
