"""Putting a model where a run can reach it."""

from __future__ import annotations

import contextlib
import socket
from collections.abc import Callable

from dryrig.llm.server import Request, Response, Server

# The sandbox has a network of its own, so the model's port there never clashes.
_CONFINED_PORT = 18080


class ModelPort(contextlib.ExitStack):
    """Serves `respond` at `url` until the `with` block ends. Pass `listeners` to the Child that is to reach it."""

    def __init__(self, respond: Callable[[Request], Response], *, confined: bool) -> None:
        super().__init__()
        self._respond = respond
        self.listeners = {_CONFINED_PORT: self._serve}
        port = _CONFINED_PORT
        if not confined:
            listener = socket.create_server(("127.0.0.1", 0))
            port = listener.getsockname()[1]
            self._serve(listener)
        self.url = f"http://127.0.0.1:{port}"

    def _serve(self, listener: socket.socket) -> None:
        self.callback(Server(listener, self._respond).close)
