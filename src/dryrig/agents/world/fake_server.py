"""`FakeServer`, which answers the fakes of a run. It runs in dryrig, so the run cannot alter its record of calls."""

from __future__ import annotations

import contextlib
import os
import select
import socket
import threading
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO, cast

from dryrig.agents.world.answers import AnswerT
from dryrig.core.errors import InvalidInput

MAX_MESSAGE_BYTES = 32 * 2**20

# Further connections wait their turn.
_MAX_CONNECTIONS = 64
_MAX_UNANSWERED = 20
_MAX_SOCKET_PATH = 100


class FakeServer(ABC):
    """Serves each connection of `fake_client.py` in a thread of its own.

    Attributes:
        unanswered: A description of each call that no answer matched.
        gap: Why the record of calls is incomplete, or "".
    """

    def __init__(self) -> None:
        self.unanswered: list[str] = []
        self.gap = ""
        self._lock = threading.Lock()
        self._uses: Counter[int] = Counter()
        self._slots = threading.Semaphore(_MAX_CONNECTIONS)

    @abstractmethod
    def serve(self, stream: BinaryIO) -> None:
        """Answer one connection."""

    def take(self, matching: Iterable[AnswerT], call: str) -> AnswerT | None:
        """Return the first of the `matching` answers that is not used up. If there is none, report the `call`."""
        with self._lock:
            try:
                for answer in matching:
                    if answer.times is None or self._uses[id(answer)] < answer.times:
                        self._uses[id(answer)] += 1
                        return answer
            except InvalidInput as slow_pattern:
                call += f" ({slow_pattern})"
            report = f"no answer matches {call}"
            if len(self.unanswered) < _MAX_UNANSWERED and report not in self.unanswered:
                self.unanswered.append(report)
        return None

    @contextlib.contextmanager
    def listening(self, path: Path) -> Iterator[None]:
        stop, stopped = socket.socketpair()
        with stop:
            listener = socket.socket(socket.AF_UNIX)
            folder = os.open(path.parent, os.O_RDONLY)
            try:
                is_short = len(os.fsencode(path)) <= _MAX_SOCKET_PATH
                listener.bind(str(path) if is_short else f"/proc/self/fd/{folder}/{path.name}")
            finally:
                os.close(folder)
            listener.listen(socket.SOMAXCONN)
            threading.Thread(target=self._accept, args=(listener, stopped), name="dryrig-fakes", daemon=True).start()
            yield

    def _accept(self, listener: socket.socket, stopped: socket.socket) -> None:
        poller = select.poll()
        for end in (listener, stopped):
            poller.register(end, select.POLLIN)
        with listener, stopped:
            while self._slots.acquire() and stopped.fileno() not in dict(poller.poll()):
                try:
                    threading.Thread(target=self._answer, args=listener.accept()[:1], daemon=True).start()
                except (OSError, RuntimeError) as error:
                    self.gap = f"dryrig could not answer a call of a fake: {error}"
                    return

    def _answer(self, connection: socket.socket) -> None:
        try:
            # The caller may be killed at any time.
            with contextlib.suppress(OSError), connection, connection.makefile("rwb") as stream:
                # One that sent nothing is like one that was killed before it connected.
                if connection.recv(1, socket.MSG_PEEK):
                    self.serve(cast(BinaryIO, stream))
        except EOFError:
            self.gap = "a call of a fake was cut off or damaged before it was recorded"
        finally:
            self._slots.release()


def read_field(stream: BinaryIO) -> bytes:
    """Read one field, which starts with its length. Raise EOFError if it is incomplete or too long."""
    header = stream.read(4)
    size = int.from_bytes(header)
    if len(header) < 4 or size > MAX_MESSAGE_BYTES or len(field := stream.read(size)) < size:
        raise EOFError
    return field
