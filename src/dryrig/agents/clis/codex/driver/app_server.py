"""`AppServer`: JSON-RPC with a running `codex app-server`."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

from dryrig.agents.json_lines import JsonLines, Message
from dryrig.sandbox.process import ChildProcess


class ServerStopped(Exception):
    """Raised when Codex ends, passes a limit or is given up while something is awaited."""


class RpcError(Exception):
    """Raised when Codex answers a request with an error."""


class AppServer(JsonLines):
    """Sends requests, and passes Codex's own notifications and requests to `handle`.

    Only `send` and `request` may be called from another thread.
    """

    def __init__(self, child: ChildProcess, handle: Callable[[Message], None], should_stop: Callable[[], bool]) -> None:
        super().__init__(child)
        self._handle = handle
        self._should_stop = should_stop
        self._ids = itertools.count(1)
        self._pending: dict[int, Future[Any]] = {}

    def call(self, method: str, params: Message) -> Any:
        """Send a request, and return its result. Raises RpcError or ServerStopped."""
        result = self.request(method, params)
        self.run_until(result.done)
        return result.result()

    def request(self, method: str, params: Message) -> Future[Any]:
        """Queue a request, and return the future of its result."""
        request_id = next(self._ids)
        result: Future[Any] = Future()
        self._pending[request_id] = result
        self.send({"id": request_id, "method": method, "params": params})
        return result

    def run_until(self, is_done: Callable[[], bool]) -> None:
        """Exchange messages until `is_done` returns True. Raises ServerStopped if Codex stops first."""
        while not is_done():
            if not self.wait() or self._should_stop():
                raise ServerStopped
            self._dispatch()

    def shut_down(self) -> None:
        """Close Codex's input, and wait while it runs its last hooks and exits."""
        self.close_input()
        while self._child.wait():
            self._dispatch()

    def cancel_pending(self) -> None:
        for result in list(self._pending.values()):
            result.cancel()

    def _dispatch(self) -> None:
        for message in self.receive():
            if "method" in message:
                self._handle(message)
            elif result := self._pending.pop(message.get("id", 0), None):
                if "error" in message:
                    result.set_exception(RpcError(message["error"].get("message", "it gave no reason")))
                else:
                    result.set_result(message.get("result"))
