"""Routing and packet capture. Every address is local to the sandbox, so each attempt shows on its loopback device."""

import array
import contextlib
import functools
import os
import socket
import struct
from typing import NamedTuple

from dryrig.core.events import EgressProtocol
from dryrig.sandbox import bpf
from dryrig.sandbox.bpf import Instruction

RESOLVER = "127.0.0.53"
# Linux constants. Python does not define all of them, and defines none on other systems.
AF_NETLINK, AF_PACKET = 16, 17

_SECOND_IPV6_ADDRESS = "fd77::53"
_LOOPBACK_INDEX = 1
_NEW_ADDRESS, _NEW_ROUTE, _CREATE = 20, 24, 0x401
_LOCAL_TABLE, _LOCAL_ROUTE, _STATIC, _HOST_SCOPE, _NO_DUPLICATE_TEST = 255, 2, 4, 254, 2
_DESTINATION, _LOCAL_ADDRESS, _OUTPUT_DEVICE, _PREFERRED_SOURCE = 1, 2, 4, 7
_SO_ATTACH_FILTER, _SOL_PACKET, _PACKET_STATISTICS, _EVERY_PROTOCOL = 26, 263, 6, 3
_DIRECTION, _OUTGOING = 0xFFFFF004, 4
_ICMP, _TCP, _UDP, _ICMP6 = 1, 6, 17, 58
_SYN, _ACK = 0x02, 0x10
HEAD_BYTES = 96

# Keeps the first two packets of each TCP connection, and all of any other protocol but ICMP.
_FILTER = bpf.assemble(
    [
        Instruction(bpf.LOAD_WORD, _DIRECTION),
        Instruction(bpf.IF_EQUAL, _OUTGOING, then="skip"),
        Instruction(bpf.LOAD_BYTE, 0),
        Instruction(bpf.SHIFT_RIGHT, 4),
        Instruction(bpf.IF_EQUAL, 6, then="ipv6"),
        Instruction(bpf.SET_X_TO_HEADER_LENGTH, 0),
        Instruction(bpf.LOAD_BYTE, 9),
        Instruction(bpf.IF_EQUAL, _ICMP, then="skip", otherwise="protocol"),
        "ipv6",
        Instruction(bpf.SET_X, 40),
        Instruction(bpf.LOAD_BYTE, 6),
        Instruction(bpf.IF_EQUAL, _ICMP6, then="skip"),
        "protocol",
        Instruction(bpf.IF_EQUAL, _TCP, otherwise="keep"),
        Instruction(bpf.LOAD_BYTE_AFTER_X, 13),
        Instruction(bpf.IF_ANY_BIT, _SYN, otherwise="skip"),
        "keep",
        Instruction(bpf.RETURN, HEAD_BYTES),
        "skip",
        Instruction(bpf.RETURN, 0),
    ]
)


class Packet(NamedTuple):
    protocol: EgressProtocol
    source: tuple[str, int | None]
    target: tuple[str, int | None]
    # A server's reply to the first packet of a TCP connection.
    accepts: bool = False


def route_all_to_loopback(netlink: socket.socket) -> None:
    """Make every address local.

    Without a route a connection sends no packet, and without a second address some lookups send no query.
    """
    netlink.send(_routing_requests())
    # The kernel has answered by now, and only to the requests that failed.
    with contextlib.suppress(BlockingIOError):
        family, error = struct.unpack_from("8xI4xi", netlink.recv(4096, socket.MSG_DONTWAIT))
        # Those for IPv6 come last. Where the kernel has none, no program can attempt it either.
        if family == socket.AF_INET:
            raise OSError(-error, os.strerror(-error))


@functools.cache
def _routing_requests() -> bytes:
    # A local route sends from the target's own address, which multicast and broadcast addresses cannot do.
    ends = ((_DESTINATION, "224.0.0.0"), (_PREFERRED_SOURCE, "127.0.0.1"))
    multicast = _route(socket.AF_INET, 3, b"".join(_attribute(kind, socket.inet_aton(end)) for kind, end in ends))
    return _route_family(socket.AF_INET, RESOLVER) + multicast + _route_family(socket.AF_INET6, _SECOND_IPV6_ADDRESS)


def _route_family(family: int, address: str) -> bytes:
    packed = socket.inet_pton(family, address)
    header = struct.pack("4BI", family, len(packed) * 8, _NO_DUPLICATE_TEST, 0, _LOOPBACK_INDEX)
    return _request(_NEW_ADDRESS, header + _attribute(_LOCAL_ADDRESS, packed)) + _route(family)


def _route(family: int, prefix_bits: int = 0, attributes: bytes = b"") -> bytes:
    header = struct.pack("8BI", family, prefix_bits, 0, 0, _LOCAL_TABLE, _STATIC, _HOST_SCOPE, _LOCAL_ROUTE, 0)
    return _request(_NEW_ROUTE, header + attributes + _attribute(_OUTPUT_DEVICE, struct.pack("I", _LOOPBACK_INDEX)))


def _attribute(kind: int, value: bytes) -> bytes:
    return struct.pack("HH", 4 + len(value), kind) + value


def _request(kind: int, body: bytes) -> bytes:
    """Return a netlink message. Its sequence number, which an answer repeats, is its address family."""
    return struct.pack("IHHII", 16 + len(body), kind, _CREATE, body[0], 0) + body


def start_capture(capture: socket.socket) -> None:
    program = array.array("B", _FILTER)
    capture.setsockopt(
        socket.SOL_SOCKET, _SO_ATTACH_FILTER, struct.pack("HP", len(program) // 8, program.buffer_info()[0])
    )
    capture.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 32 * 2**20)
    capture.bind(("lo", _EVERY_PROTOCOL))


def dropped(capture: socket.socket) -> int:
    """Return how many packets the kernel dropped because the buffer was full."""
    return int(struct.unpack("II", capture.getsockopt(_SOL_PACKET, _PACKET_STATISTICS, 8))[1])


def parse_packet(data: bytes) -> Packet | None:
    """Return the packet's endpoints, or None for a later fragment of a datagram or a packet that is not IP."""
    if len(data) >= 40 and data[0] >> 4 == 6:
        family, number, addresses, rest = socket.AF_INET6, data[6], (data[8:24], data[24:40]), data[40:]
    elif len(data) >= 20 and data[0] >> 4 == 4 and not int.from_bytes(data[6:8]) & 0x1FFF:
        family, number, addresses, rest = socket.AF_INET, data[9], (data[12:16], data[16:20]), data[data[0] % 16 * 4 :]
    else:
        return None
    source, target = (socket.inet_ntop(family, address) for address in addresses)
    if number not in (_TCP, _UDP) or len(rest) < (14 if number == _TCP else 4):
        return Packet("other", (source, None), (target, None))
    source_port, target_port = struct.unpack_from("!HH", rest)
    if number == _UDP:
        return Packet("udp", (source, source_port), (target, target_port))
    return Packet("tcp", (source, source_port), (target, target_port), accepts=bool(rest[13] & _ACK))
