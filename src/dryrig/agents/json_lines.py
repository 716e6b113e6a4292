"""`JsonLines`: exchanging JSON objects, one to a line, with a running CLI."""

from __future__ import annotations

import bisect
import json
import threading
import time
from collections.abc import Iterator
from operator import itemgetter
from typing import Any

from dryrig.sandbox.process import ChildProcess

Message = dict[str, Any]


class JsonLines:
    """Writes messages to a process's stdin and reads them from its stdout. Only `send` is safe on other threads."""

    def __init__(self, child: ChildProcess) -> None:
        self._child = child
        self._read_up_to = 0
        # Each unsent message with the time at which it is due, soonest first.
        self._outbox: list[tuple[float, Message]] = []
        self._lock = threading.Lock()

    def send(self, message: Message, delay: float = 0.0) -> None:
        """Queue a message. `wait` writes it once `delay` seconds have passed."""
        with self._lock:
            bisect.insort(self._outbox, (time.monotonic() + delay, message), key=itemgetter(0))

    def wait(self) -> bool:
        """Write what is due, and wait briefly for output. Returns False once the process has ended or been stopped."""
        self._write_due()
        return self._child.wait()

    def receive(self) -> Iterator[Message]:
        """Yield the messages that have arrived. A line that is not a JSON object is skipped."""
        end = self._child.stdout.rfind(b"\n", self._read_up_to)
        if end < 0:
            return
        lines = self._child.stdout[self._read_up_to : end].split(b"\n")
        self._read_up_to = end + 1
        for line in lines:
            try:
                message = json.loads(line.decode(errors="replace"))
            except (ValueError, RecursionError):
                continue
            if isinstance(message, dict):
                yield message

    def close_input(self) -> None:
        """Write what is due, and close the process's stdin."""
        self._write_due()
        self._child.write(b"", last=True)

    def _write_due(self) -> None:
        with self._lock:
            while self._outbox and self._outbox[0][0] <= time.monotonic():
                _, message = self._outbox.pop(0)
                self._child.write(json.dumps(message).encode() + b"\n")
