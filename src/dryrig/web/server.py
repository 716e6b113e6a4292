"""The server of `dryrig serve`."""

from __future__ import annotations

import asyncio
import contextlib
import logging
import re
import socket
from collections.abc import AsyncIterator, Callable
from pathlib import Path

from aiohttp import web
from aiohttp.typedefs import Handler

from dryrig.config import Config
from dryrig.core.errors import DryrigError, InvalidInput, RunError, SetupError
from dryrig.core.redaction import Redactor
from dryrig.core.text import printable
from dryrig.reports.html_report import asset, policy_hash, report_sources
from dryrig.web.access import ACTIONS, Access, Refusal
from dryrig.web.actions import LARGEST_BODY, Actions
from dryrig.web.capture import Capturer, Taken
from dryrig.web.pages import Pages

_STYLE_HASH, _SCRIPT_HASH = map(policy_hash, report_sources())
# A page that takes the place of the sign-in page stays under its policy, so this one allows a run's report too.
_POLICY = (
    f"default-src 'none'; script-src 'self' {_SCRIPT_HASH}; style-src 'self' {_STYLE_HASH}; connect-src 'self'; "
    "img-src data:; base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
)
_STATUSES = ((Taken, 409), (InvalidInput, 400), (RunError, 502), (DryrigError, 500))
# A client that hangs up or talks nonsense must not print a traceback, which could hold a header.
_quiet = logging.Logger("dryrig.serve", logging.CRITICAL + 1)


def application(config: Config, access: Access, capturer: Capturer | str) -> web.Application:
    """`capturer` is text where there is none, and then says why."""
    pages, actions = Pages(config, capturer), Actions(capturer)
    redactor = Redactor() if isinstance(capturer, str) else capturer.redactor
    own = Path(__file__).parent / "assets"

    @web.middleware
    async def guarded(request: web.Request, handler: Handler) -> web.StreamResponse:
        admitted = False
        try:
            access.admit(request)
            admitted = True
            response = await handler(request)
        except Exception as error:
            status, message = _problem(error)
            message = printable(redactor.text(message))
            if admitted and request.path not in ACTIONS:
                response = _page(pages.problem(message), status)
            elif status == 401 and request.method == "GET" and "text/html" in request.headers.get("Accept", ""):
                response = _page((own / "sign-in.html").read_bytes(), status)
            else:
                response = web.json_response({"format": 1, "error": message}, status=status)
            if status == 401:
                response.headers["WWW-Authenticate"] = "Bearer"
        response.headers.update(access.headers(request))
        return response

    async def overview(request: web.Request) -> web.Response:
        if not re.fullmatch("[1-9][0-9]{0,8}", page := request.query.get("page", "1")):
            raise InvalidInput("`page` is a number from 1")
        return _page(await asyncio.to_thread(pages.overview, int(page), request.query.get("target")))

    async def report(request: web.Request) -> web.Response:
        body = await asyncio.to_thread(pages.report, request.match_info["name"])
        # It states its own policy, as it must when it is a file.
        return web.Response(body=body, content_type="text/html", charset="utf-8")

    async def comparison(request: web.Request) -> web.Response:
        if not {"before", "after"} <= request.query.keys():
            raise InvalidInput("name two runs, as `before` and `after`")
        return _page(await asyncio.to_thread(pages.comparison, request.query["before"], request.query["after"]))

    async def closing(_: web.Application) -> AsyncIterator[None]:
        yield
        pages.close()

    style = asset("theme.css") + (own / "page.css").read_text(encoding="utf-8")
    script = asset("dom.js") + (own / "page.js").read_text(encoding="utf-8")
    app = web.Application(middlewares=[guarded], client_max_size=LARGEST_BODY)
    app.cleanup_ctx.append(closing)
    app.add_routes(
        [
            web.get("/", overview),
            web.get("/runs/{name}", report),
            web.get("/compare", comparison),
            web.get("/page.css", _fixed(style, "text/css")),
            web.get("/page.js", _fixed(script, "text/javascript")),
            web.get("/sign-in.js", _fixed((own / "sign-in.js").read_text(encoding="utf-8"), "text/javascript")),
            web.post("/session", _fixed(access.session, "text/plain")),
            web.post("/query", actions.query),
            web.post("/capture", actions.capture),
            *(web.options(path, _fixed("", "text/plain")) for path in ACTIONS),
        ]
    )
    return app


async def listen(app: web.Application, port: int, on_ready: Callable[[str], None]) -> None:
    """Serves on loopback until it is cancelled."""
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise SetupError(f"cannot listen on port {port}: {error.strerror}") from None
    runner = web.AppRunner(app, access_log=None, logger=_quiet, shutdown_timeout=1, auto_decompress=False)
    with listener, contextlib.suppress(asyncio.CancelledError):
        await runner.setup()
        try:
            await web.SockSite(runner, listener).start()
            on_ready(f"http://127.0.0.1:{listener.getsockname()[1]}")
            await asyncio.Event().wait()
        finally:
            await runner.cleanup()


def _problem(error: Exception) -> tuple[int, str]:
    if isinstance(error, Refusal | web.HTTPException):
        return error.status, str(error)
    status = next((status for kind, status in _STATUSES if isinstance(error, kind)), None)
    return (status, str(error)) if status else (500, f"dryrig itself failed: {type(error).__name__}: {error}")


def _page(body: bytes, status: int = 200) -> web.Response:
    headers = {"Content-Security-Policy": _POLICY}
    return web.Response(status=status, body=body, content_type="text/html", charset="utf-8", headers=headers)


def _fixed(text: str, content_type: str) -> Handler:
    async def answer(_: web.Request) -> web.Response:
        return web.Response(text=text, content_type=content_type)

    return answer
