"""Runs an http hook: the payload is posted to its URL, and the body of the response serves as its stdout."""

import asyncio
import re
import socket
import time
from collections.abc import Mapping, Sequence
from typing import Literal
from urllib.parse import urlsplit

import aiohttp
from aiohttp.abc import AbstractResolver, ResolveResult

from dryrig.agents.hooks.dialect import HookNotStarted
from dryrig.agents.plugin import Hook
from dryrig.core.endpoints import show_endpoint
from dryrig.core.event_loop import run_coroutine
from dryrig.sandbox.egress.log import EgressLog
from dryrig.sandbox.egress.relay import upstream_addresses
from dryrig.sandbox.egress.rules import is_listed
from dryrig.sandbox.process import MAX_OUTPUT_BYTES, ProcessResult
from dryrig.sandbox.workspace import Workspace


class _PinnedResolver(AbstractResolver):
    """Resolves to the addresses that the allowlist was checked against, since a second lookup could give others."""

    def __init__(self, addresses: Sequence[str]) -> None:
        self._addresses = addresses

    async def resolve(self, host: str, port: int = 0, family: int = socket.AF_INET) -> list[ResolveResult]:
        return [
            ResolveResult(hostname=host, host=address, port=port, family=socket.AF_UNSPEC, proto=0, flags=0)
            for address in self._addresses
        ]

    async def close(self) -> None:
        pass


def post_event(hook: Hook, body: bytes, env: Mapping[str, str], timeout: float, workspace: Workspace) -> ProcessResult:
    """Post `body`, or raise HookNotStarted. There is no code to sandbox, so the request obeys the allowlist."""
    try:
        url, resolver = _checked_url(hook.command, workspace.egress) if workspace.sandboxed else (hook.command, None)
        return run_coroutine(_post(url, body, _headers(hook, env), timeout, resolver))
    except (aiohttp.ClientError, OSError, ValueError) as error:
        raise HookNotStarted(f"the request failed: {error}") from None


def _checked_url(written: str, log: EgressLog) -> tuple[str, AbstractResolver]:
    url = urlsplit(written)
    host = (url.hostname or "").removesuffix(".").encode("idna").decode()
    port = url.port or (443 if url.scheme == "https" else 80)
    endpoint = show_endpoint(host, port)
    log.watched = True
    if not is_listed(log.allowed, host, port):
        log.add(host, port, "tcp", allowed=False)
        raise HookNotStarted(f'the sandbox blocks {endpoint}; pass egress=["{endpoint}"]')
    if not (addresses := upstream_addresses(log, host, port)):
        raise HookNotStarted(f"{host} has no address that may be reached")
    # Rebuild the URL from the parts that were checked, since two parsers may read one URL differently.
    login = "".join(url.netloc.rpartition("@")[:2]).replace("\\", "%5C")
    return url._replace(netloc=login + endpoint).geturl(), _PinnedResolver(addresses)


async def _post(
    url: str, body: bytes, headers: Mapping[str, str], timeout: float, resolver: AbstractResolver | None
) -> ProcessResult:
    started_at = time.monotonic()
    received = bytearray()
    stopped: Literal["timeout", "output"] | None = None
    connector = aiohttp.TCPConnector(resolver=resolver)
    try:
        async with (
            asyncio.timeout(timeout),
            aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(), connector=connector) as session,
            session.post(url, data=body, headers=headers, allow_redirects=False) as response,
        ):
            if not 200 <= response.status < 300:
                raise HookNotStarted(f"the server answered with status {response.status}")
            async for chunk in response.content.iter_any():
                received += chunk
                if len(received) > MAX_OUTPUT_BYTES:
                    stopped = "output"
                    break
    except TimeoutError:
        stopped = "timeout"
    stdout = "" if stopped else received.decode(errors="replace")
    return ProcessResult(None if stopped else 0, stdout, "", (time.monotonic() - started_at) * 1000, stopped)


def _headers(hook: Hook, env: Mapping[str, str]) -> dict[str, str]:
    """Return the request's headers. A variable in one is empty unless the entry's `allowedEnvVars` names it."""
    allowed = {name: env.get(name, "") for name in hook.entry.get("allowedEnvVars", ())}
    return {"Content-Type": "application/json"} | {
        name: re.sub(r"\$\{(\w+)\}|\$(\w+)", lambda found: allowed.get(found[1] or found[2], ""), str(value))
        for name, value in hook.entry.get("headers", {}).items()
    }
