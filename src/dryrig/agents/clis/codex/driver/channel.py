"""JSON-RPC with a running `codex app-server`."""

from __future__ import annotations

import collections
import concurrent.futures
import itertools
import json
import time
from collections.abc import Callable
from typing import Any

from dryrig.sandbox.process import Child

Message = dict[str, Any]


class Ended(Exception):
    """Codex ended, passed a limit or had to be given up while something was awaited."""


class Refused(Exception):
    """Codex answered a request with an error."""


class Channel:
    """`hear` gets each notification and request of Codex. Only `post` may be called from another thread."""

    def __init__(self, child: Child, hear: Callable[[Message], None], should_stop: Callable[[], bool]) -> None:
        self._child, self._hear, self._should_stop = child, hear, should_stop
        self._ids = itertools.count(1)
        self._awaited: dict[int, concurrent.futures.Future[Any]] = {}
        self._posted: collections.deque[Message] = collections.deque()
        self._delayed: list[tuple[float, Message]] = []
        self._read = 0

    def call(self, method: str, params: Message) -> Any:
        answer = self.post(method, params)
        self.until(answer.done)
        return answer.result()

    def post(self, method: str, params: Message) -> concurrent.futures.Future[Any]:
        number = next(self._ids)
        answer: concurrent.futures.Future[Any] = concurrent.futures.Future()
        self._awaited[number] = answer
        self._posted.append({"id": number, "method": method, "params": params})
        return answer

    def send(self, message: Message, delay: float = 0.0) -> None:
        self._delayed.append((time.monotonic() + delay, message))
        self._delayed.sort(key=lambda pending: pending[0])

    def until(self, done: Callable[[], bool]) -> None:
        while not done():
            while self._delayed and self._delayed[0][0] <= time.monotonic():
                self._write(self._delayed.pop(0)[1])
            while self._posted:
                self._write(self._posted.popleft())
            if not self._child.wait() or self._should_stop():
                raise Ended
            self._take()

    def hang_up(self) -> None:
        """Close Codex's input, at which it runs its last hooks and exits."""
        self._child.write(b"", last=True)
        while self._child.wait():
            self._take()

    def abandon(self) -> None:
        for answer in list(self._awaited.values()):
            answer.cancel()

    def _write(self, message: Message) -> None:
        self._child.write(json.dumps(message).encode() + b"\n")

    def _take(self) -> None:
        output = self._child.stdout
        if (end := output.rfind(b"\n", self._read)) < 0:
            return
        lines, self._read = output[self._read : end].split(b"\n"), end + 1
        for line in lines:
            try:
                message = dict(json.loads(line.decode(errors="replace")))
            except (ValueError, TypeError, RecursionError):
                continue
            if "method" in message:
                self._hear(message)
            elif answer := self._awaited.pop(message.get("id", 0), None):
                if "error" in message:
                    answer.set_exception(Refused(message["error"].get("message", "it gave no reason")))
                else:
                    answer.set_result(message.get("result"))
