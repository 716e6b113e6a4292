"""A minimal DNS codec: it reads the name in a query, and answers with one address."""

import re
import socket
import struct
from typing import NamedTuple

_HEADER_BYTES = 12
_MAX_LABEL, _MAX_NAME = 63, 255
_TYPE_A, _CLASS_INTERNET = 1, 1
_ANSWER_FLAGS = 0x8580
_QUESTION_NAME_POINTER = 0xC000 | _HEADER_BYTES


class Query(NamedTuple):
    name: str
    wants_address: bool
    identifier: bytes
    question: bytes

    def answer(self, address: str | None) -> bytes:
        """Return the reply packet. It has no record unless the query is for an IPv4 address and there is one."""
        record = b""
        if address and self.wants_address:
            record = struct.pack("!HHHIH", _QUESTION_NAME_POINTER, _TYPE_A, _CLASS_INTERNET, 60, 4)
            record += socket.inet_aton(address)
        return self.identifier + struct.pack("!5H", _ANSWER_FLAGS, 1, bool(record), 0, 0) + self.question + record


def parse_query(packet: bytes) -> Query | None:
    """Return the query in `packet`, or None if it is malformed."""
    labels, position = [], _HEADER_BYTES
    while position < len(packet) and (length := packet[position]):
        if length > _MAX_LABEL or position + length - _HEADER_BYTES >= _MAX_NAME:
            return None
        labels.append(_escape_label(packet[position + 1 : position + 1 + length]))
        position += 1 + length
    if len(packet) < position + 5:
        return None
    kind = int.from_bytes(packet[position + 1 : position + 3])
    return Query(".".join(labels) or ".", kind == _TYPE_A, packet[:2], packet[_HEADER_BYTES : position + 5])


def _escape_label(label: bytes) -> str:
    """Escape unusual bytes. A label may contain a dot, which would make it look like another name."""
    return re.sub(rb"[^a-z0-9_-]", lambda found: b"\\%03d" % found[0][0], label.lower()).decode()
