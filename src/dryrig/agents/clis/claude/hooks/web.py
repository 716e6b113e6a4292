"""An http hook: the event is posted, and the response stands for stdout."""

from __future__ import annotations

import asyncio
import dataclasses
import re
import socket
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Literal
from urllib.parse import urlsplit

import aiohttp
from aiohttp.abc import AbstractResolver, ResolveResult

from dryrig.agents.plugin import Hook
from dryrig.core.endpoints import show_endpoint
from dryrig.sandbox.egress.log import EgressLog
from dryrig.sandbox.egress.relay import upstream_addresses
from dryrig.sandbox.egress.rules import is_listed
from dryrig.sandbox.process import MAX_OUTPUT_BYTES, Finished


class _Pinned(AbstractResolver):
    """The addresses that the allowlist was checked against: a second lookup could give others."""

    def __init__(self, addresses: Sequence[str]) -> None:
        self._addresses = addresses

    async def resolve(self, host: str, port: int = 0, family: int = socket.AF_INET) -> list[ResolveResult]:
        return [
            ResolveResult(hostname=host, host=address, port=port, family=socket.AF_UNSPEC, proto=0, flags=0)
            for address in self._addresses
        ]

    async def close(self) -> None:
        pass


def post_from_sandbox(hook: Hook, body: bytes, env: Mapping[str, str], timeout: float, log: EgressLog) -> Finished:
    """An http hook has no code to confine, so we make its request, under the rules of the sandbox's network."""
    try:
        url = urlsplit(hook.command)
        host = (url.hostname or "").removesuffix(".").encode("idna").decode()
        port = url.port or (443 if url.scheme == "https" else 80)
    except ValueError as error:
        return Finished(1, "", f"Failed to run: the request failed: {error}", 0.0, None)
    log.watched = True
    if not is_listed(log.allowed, host, port):
        log.add(host, port, "tcp", allowed=False)
        where = show_endpoint(host, port)
        return Finished(1, "", f'Failed to run: the sandbox refuses {where}; pass egress=["{where}"]', 0.0, None)
    if not (addresses := upstream_addresses(log, host, port)):
        return Finished(1, "", f"Failed to run: {host} has no address that may be reached", 0.0, None)
    # Put together again from what was checked, since two parsers may not read one URL alike.
    login = "".join(url.netloc.rpartition("@")[:2]).replace("\\", "%5C")
    checked = url._replace(netloc=login + show_endpoint(host, port)).geturl()
    return post(dataclasses.replace(hook, command=checked), body, env, timeout, _Pinned(addresses))


def post(
    hook: Hook, body: bytes, env: Mapping[str, str], timeout: float, resolver: AbstractResolver | None = None
) -> Finished:
    """A failed request or a status outside 2xx comes back as exit status 1, which blocks nothing."""
    # On a thread of its own, since the caller's may already be running an event loop.
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(asyncio.run, _post(hook, body, env, timeout, resolver)).result()


async def _post(
    hook: Hook, body: bytes, env: Mapping[str, str], timeout: float, resolver: AbstractResolver | None
) -> Finished:
    started_at = time.monotonic()

    def ended(text: bytes = b"", error: str = "", stopped: Literal["timeout", "output"] | None = None) -> Finished:
        exit_code = None if stopped else 1 if error else 0
        stderr = f"Failed to run: {error}" if error else ""
        return Finished(
            exit_code, text.decode(errors="replace"), stderr, (time.monotonic() - started_at) * 1000, stopped
        )

    try:
        async with (
            asyncio.timeout(timeout),
            aiohttp.ClientSession(
                timeout=aiohttp.ClientTimeout(), connector=aiohttp.TCPConnector(resolver=resolver)
            ) as session,
            session.post(hook.command, data=body, headers=_headers(hook, env), allow_redirects=False) as response,
        ):
            if not 200 <= response.status < 300:
                return ended(error=f"the server answered with status {response.status}")
            text = bytearray()
            async for chunk in response.content.iter_any():
                text += chunk
                if len(text) > MAX_OUTPUT_BYTES:
                    return ended(stopped="output")
            return ended(bytes(text))
    except TimeoutError:
        return ended(stopped="timeout")
    except (aiohttp.ClientError, OSError, ValueError) as error:
        return ended(error=f"the request failed: {error}")


def _headers(hook: Hook, env: Mapping[str, str]) -> dict[str, str]:
    """A variable is filled in only if the entry's `allowedEnvVars` names it; any other becomes empty."""
    allowed = {name: env.get(name, "") for name in hook.entry.get("allowedEnvVars", ())}
    return {"Content-Type": "application/json"} | {
        name: re.sub(r"\$\{(\w+)\}|\$(\w+)", lambda found: allowed.get(found[1] or found[2], ""), str(value))
        for name, value in hook.entry.get("headers", {}).items()
    }
