"""The strict Zep stand-in on a loopback port, with a log of requests and a way to make it misbehave."""

import asyncio
import contextlib
import json
import re
from typing import NamedTuple
from unittest import mock

import aiohttp
from aiohttp import web

from dryrig.config import MemoryConfig
from dryrig.demo.pipeline.server import serving
from dryrig.demo.pipeline.zep_routes import zep_routes
from dryrig.demo.pipeline.zep_store import ZepStore
from dryrig.files.validation import convert
from dryrig.pipelines.memory import zep_api
from dryrig.pipelines.memory.zep import ZepMemory

KEY = "dummy-zep-key-0123"


class Seen(NamedTuple):
    call: str
    query: dict
    headers: dict
    body: object
    peer: tuple


class Zep:
    def __init__(self, api):
        self.api = api
        self.store = ZepStore()
        self.seen = []
        self.url = None
        self._rules = []

    def intercept(self, pattern, act, times=float("inf")):
        """Calls that match, such as "POST users", get what `await act(serve)` returns; `serve` is the usual answer."""
        self._rules.append({"pattern": pattern, "act": act, "times": times})

    def answer(self, pattern, status, body=None, headers=None, times=float("inf")):
        async def act(_serve):
            return web.json_response(body or {}, status=status, headers=headers)

        self.intercept(pattern, act, times)

    def omit(self, pattern, *fields):
        async def act(serve):
            reply = json.loads(
                (await serve()).text, object_pairs_hook=lambda p: {k: v for k, v in p if k not in fields}
            )
            return web.json_response(reply)

        self.intercept(pattern, act)

    def calls(self, pattern):
        return [seen for seen in self.seen if re.fullmatch(pattern, seen.call)]

    @property
    def left(self):
        return [item.name or "unnamed" for item in (*self.store.users, *self.store.threads)]

    def run(self, work, *, timeout=30, max_retry_wait=60, **options):
        settings = {"kind": "zep", "api": self.api, "url": self.url, "key": KEY, "wait_seconds": 20, **options}

        async def with_session():
            async with aiohttp.ClientSession() as session:
                with mock.patch.multiple(zep_api, TIMEOUT_SECONDS=timeout, MAX_RETRY_WAIT=max_retry_wait):
                    memory = ZepMemory(convert(settings, MemoryConfig), lambda: session)
                return await work(memory)

        return asyncio.run(with_session())

    @contextlib.contextmanager
    def serving(self):
        @web.middleware
        async def watch(request, handler):
            call = f"{request.method} {request.rel_url.raw_path.removeprefix(f'/api/{self.api}/')}"
            body = json.loads(await request.read() or "null")
            headers = {name.lower(): value for name, value in request.headers.items()}
            self.seen.append(
                Seen(call, dict(request.query), headers, body, request.transport.get_extra_info("peername"))
            )
            for rule in self._rules:
                if rule["times"] and re.fullmatch(rule["pattern"], call):
                    rule["times"] -= 1
                    return await rule["act"](lambda: handler(request))
            return await handler(request)

        app = web.Application(middlewares=[watch])
        app.add_routes(zep_routes(self.store, KEY))
        with serving(app) as self.url:
            yield self
