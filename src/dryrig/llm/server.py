"""The HTTP server through which a run reaches its model. One event loop, on one thread, serves the whole process."""

from __future__ import annotations

import asyncio
import concurrent.futures
import contextlib
import functools
import logging
import os
import socket
import threading
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

from aiohttp import web

from dryrig.llm.wires.base import HttpRequest, HttpResponse

MAX_REQUEST_BYTES = 64 * 2**20

# The sandbox has its own network, so this port never clashes.
_SANDBOX_PORT = 18080
_T = TypeVar("_T")
_loop_lock = threading.Lock()
# A client that is killed in mid-request is normal here, and must not print a traceback.
_silent_logger = logging.Logger("dryrig.server", logging.CRITICAL + 1)


class ModelServer(contextlib.ExitStack):
    """Serves `respond` on loopback until the `with` block ends.

    Attributes:
        url: The address at which the run reaches the server.
        listeners: For a sandboxed process: the function that takes over the listening socket of each port.
    """

    def __init__(self, respond: Callable[[HttpRequest], HttpResponse], *, sandboxed: bool = False) -> None:
        super().__init__()
        self._respond = respond
        self.listeners = {_SANDBOX_PORT: self._serve}
        port = _SANDBOX_PORT
        if not sandboxed:
            listener = socket.create_server(("127.0.0.1", 0))
            port = listener.getsockname()[1]
            self._serve(listener)
        self.url = f"http://127.0.0.1:{port}"

    def _serve(self, listener: socket.socket) -> None:
        runner = _run_on_loop(self._start(listener))
        self.callback(lambda: _run_on_loop(runner.cleanup()))

    async def _start(self, listener: socket.socket) -> web.AppRunner:
        app = web.Application(client_max_size=MAX_REQUEST_BYTES)
        app.router.add_route("*", "/{path:.*}", self._handle)
        runner = web.AppRunner(
            app, access_log=None, logger=_silent_logger, shutdown_timeout=0.1, handler_cancellation=True
        )
        await runner.setup()
        await web.SockSite(runner, listener).start()
        return runner

    async def _handle(self, incoming: web.Request) -> web.Response:
        headers = {name.lower(): value for name, value in incoming.headers.items()}
        request = HttpRequest(incoming.method, incoming.path, headers, await incoming.read())
        future: concurrent.futures.Future[HttpResponse] = concurrent.futures.Future()

        def respond() -> None:
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(self._respond(request))
                except Exception as error:
                    future.set_exception(error)

        # A daemon thread, since a function in the user's script may never return.
        threading.Thread(target=respond, name="dryrig-request", daemon=True).start()
        response = await asyncio.wrap_future(future)
        return web.Response(body=response.body, status=response.status, headers=response.headers)


def _run_on_loop(coroutine: Coroutine[Any, Any, _T]) -> _T:
    with _loop_lock:
        loop = _event_loop(os.getpid())
    return asyncio.run_coroutine_threadsafe(coroutine, loop).result()


@functools.cache
def _event_loop(_pid: int) -> asyncio.AbstractEventLoop:
    """Return the loop of this process. The cache is keyed by process, because a fork does not inherit the thread."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="dryrig-server", daemon=True).start()
    return loop
