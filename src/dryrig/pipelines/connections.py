"""The HTTP session of a run."""

from __future__ import annotations

import asyncio
import time
import weakref
from collections import Counter
from contextvars import ContextVar
from typing import Any

import aiohttp
from aiohttp.connector import Connection

# When the current task's request got its connection. Until then nothing was sent, and no latency counts.
connected_at: ContextVar[float | None] = ContextVar("connected_at", default=None)

# Below the time after which any common server drops an idle connection.
_IDLE_SECONDS = 1.0
_WATCH_SECONDS = 0.05
_WATCHES = 4


class CarefulConnector(aiohttp.TCPConnector):
    """Some servers hang up after a response without saying so.

    A request sent into that gap fails, and cannot be told from one that was served, so it may not be sent again. The
    first few reused connections are therefore watched for a moment, and none is reused once a server has hung up.
    """

    def __init__(self) -> None:
        super().__init__(limit=0, keepalive_timeout=_IDLE_SECONDS)
        self._used: weakref.WeakSet[Any] = weakref.WeakSet()
        self._stayed_open: Counter[Any] = Counter()
        self._hang_up: set[Any] = set()

    def watch_again(self) -> None:
        """A server is most likely to hang up after a fault."""
        self._stayed_open.clear()

    async def connect(self, req: aiohttp.ClientRequest, *args: Any, **options: Any) -> Connection:
        while True:
            connection = await super().connect(req, *args, **options)
            try:
                usable = connection.protocol not in self._used or await self._stays_open(connection, req.connection_key)
            except BaseException:
                connection.close()
                raise
            if usable:
                self._used.add(connection.protocol)
                connected_at.set(time.perf_counter())
                return connection
            connection.close()

    async def _stays_open(self, connection: Connection, server: Any) -> bool:
        if server not in self._hang_up and self._stayed_open[server] < _WATCHES:
            await asyncio.sleep(_WATCH_SECONDS)
            if connection.closed:
                self._hang_up.add(server)
            self._stayed_open[server] += 1
        return server not in self._hang_up


def open_session(connector: CarefulConnector) -> aiohttp.ClientSession:
    """No cookies pass between trials, and each caller sets its own time limit."""
    session = aiohttp.ClientSession(
        connector=connector, cookie_jar=aiohttp.DummyCookieJar(), timeout=aiohttp.ClientTimeout(total=None)
    )
    # aiohttp would repeat a GET or a PUT whose connection drops, and has no public switch for that.
    session._retry_connection = False
    return session
