"""An HTTP server for synchronous code. One event loop, on one thread, serves every server of the process."""

from __future__ import annotations

import asyncio
import concurrent.futures
import functools
import json
import logging
import os
import socket
import threading
from collections.abc import Callable, Coroutine, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

from aiohttp import web

MAX_REQUEST_BYTES = 64 * 2**20

_T = TypeVar("_T")
_lock = threading.Lock()
# A client that is killed in mid-request is ordinary here, and must not print a traceback.
_quiet = logging.Logger("dryrig.server", logging.CRITICAL + 1)


@dataclass(frozen=True)
class Request:
    method: str
    path: str
    headers: Mapping[str, str]
    body: bytes


@dataclass(frozen=True)
class Response:
    body: bytes
    status: int = 200
    headers: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def json(cls, data: Any, status: int = 200) -> Response:
        return cls(json.dumps(data).encode(), status, {"content-type": "application/json"})


class Server:
    """Answers the requests on a listening socket, which it takes over, with `respond`."""

    def __init__(self, listener: socket.socket, respond: Callable[[Request], Response]) -> None:
        self._respond = respond
        self._runner = _await(self._start(listener))

    def close(self) -> None:
        _await(self._runner.cleanup())

    async def _start(self, listener: socket.socket) -> web.AppRunner:
        app = web.Application(client_max_size=MAX_REQUEST_BYTES)
        app.router.add_route("*", "/{path:.*}", self._handle)
        runner = web.AppRunner(app, access_log=None, logger=_quiet, shutdown_timeout=0.1, handler_cancellation=True)
        await runner.setup()
        await web.SockSite(runner, listener).start()
        return runner

    async def _handle(self, incoming: web.Request) -> web.Response:
        headers = {name.lower(): value for name, value in incoming.headers.items()}
        request = Request(incoming.method, incoming.path, headers, await incoming.read())
        future: concurrent.futures.Future[Response] = concurrent.futures.Future()

        def work() -> None:
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(self._respond(request))
                except Exception as error:
                    future.set_exception(error)

        # A daemon thread, since `respond` may call a function of the user's that never returns.
        threading.Thread(target=work, name="dryrig-request", daemon=True).start()
        response = await asyncio.wrap_future(future)
        return web.Response(body=response.body, status=response.status, headers=response.headers)


def _await(coroutine: Coroutine[Any, Any, _T]) -> _T:
    with _lock:
        loop = _loop_of(os.getpid())
    return asyncio.run_coroutine_threadsafe(coroutine, loop).result()


@functools.cache
def _loop_of(_pid: int) -> asyncio.AbstractEventLoop:
    """Keyed by process, because a fork does not inherit the thread."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="dryrig-server", daemon=True).start()
    return loop
