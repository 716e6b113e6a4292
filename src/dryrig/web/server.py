"""The HTTP server of `dryrig serve`."""

from __future__ import annotations

import asyncio
import contextlib
import logging
import socket
from collections.abc import Callable
from pathlib import Path

from aiohttp import web
from aiohttp.typedefs import Handler

from dryrig.config import Config
from dryrig.core.errors import DryrigError, InvalidInput, RunError, SetupError
from dryrig.core.secrets.redactor import Redactor
from dryrig.core.text import printable
from dryrig.reports.html.page import csp_hash, read_assets, style_and_script
from dryrig.web.access import ACTIONS, AccessPolicy
from dryrig.web.api import MAX_BODY_BYTES, CaptureApi
from dryrig.web.capture import Capturer, IdInUse
from dryrig.web.pages import Pages

_ASSETS = Path(__file__).with_name("assets")
_STYLE_HASH, _SCRIPT_HASH = map(csp_hash, style_and_script())
# A page that replaces the sign-in page inherits its policy, so the policy must also allow a run's report.
_POLICY = (
    f"default-src 'none'; script-src 'self' {_SCRIPT_HASH}; style-src 'self' {_STYLE_HASH}; connect-src 'self'; "
    "img-src data:; base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
)
_STATUSES = ((IdInUse, 409), (InvalidInput, 400), (RunError, 502), (DryrigError, 500))
# A dropped connection or a malformed request must not print a traceback, which could include a header.
_silent_logger = logging.Logger("dryrig.serve", logging.CRITICAL + 1)


def create_app(config: Config, access: AccessPolicy, capturer: Capturer | str) -> web.Application:
    """Build the application. If there is no pipeline, `capturer` is the message that says why."""
    pages = Pages(config, capturer)
    redactor = Redactor() if isinstance(capturer, str) else capturer.redactor

    @web.middleware
    async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
        is_allowed = False
        try:
            access.check(request)
            is_allowed = True
            response = await handler(request)
        except Exception as error:
            status, message = _status_and_message(error)
            message = printable(redactor.text(message))
            if is_allowed and request.path not in ACTIONS:
                response = _html_response(pages.render("error.html", message=message), status)
            elif status == 401 and request.method == "GET" and "text/html" in request.headers.get("Accept", ""):
                response = _html_response((_ASSETS / "sign-in.html").read_bytes(), status)
            else:
                response = web.json_response({"format": 1, "error": message}, status=status)
            if status == 401:
                response.headers["WWW-Authenticate"] = "Bearer"
        response.headers.update(access.response_headers(request))
        return response

    async def unavailable(_: web.Request) -> web.Response:
        raise web.HTTPServiceUnavailable(text=str(capturer))

    app = web.Application(middlewares=[guard], client_max_size=MAX_BODY_BYTES)
    app.on_cleanup.append(pages.close)
    style = read_assets("theme.css") + read_assets("page.css", folder=_ASSETS)
    script = read_assets("dom.js") + read_assets("page.js", folder=_ASSETS)
    app.router.add_get("/", _page(pages.overview))
    app.router.add_get("/runs/{name}", _page(pages.report))
    app.router.add_get("/compare", _page(pages.comparison))
    app.router.add_get("/page.css", _static(style, "text/css"))
    app.router.add_get("/page.js", _static(script, "text/javascript"))
    app.router.add_get("/sign-in.js", _static(read_assets("sign-in.js", folder=_ASSETS), "text/javascript"))
    app.router.add_post("/session", _static(access.session, "text/plain"))
    api = None if isinstance(capturer, str) else CaptureApi(capturer)
    app.router.add_post("/query", api.query if api else unavailable)
    app.router.add_post("/capture", api.capture if api else unavailable)
    app.add_routes(web.options(path, _static("", "text/plain")) for path in ACTIONS)
    return app


async def listen(app: web.Application, port: int, on_ready: Callable[[str], None]) -> None:
    """Serve on 127.0.0.1 until cancelled. `on_ready` is called with the server's origin."""
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise SetupError(f"cannot listen on port {port}: {error.strerror}") from None
    runner = web.AppRunner(app, access_log=None, logger=_silent_logger, shutdown_timeout=1, auto_decompress=False)
    with listener, contextlib.suppress(asyncio.CancelledError):
        await runner.setup()
        try:
            await web.SockSite(runner, listener).start()
            on_ready(f"http://127.0.0.1:{listener.getsockname()[1]}")
            await asyncio.Event().wait()
        finally:
            await runner.cleanup()


def _status_and_message(error: Exception) -> tuple[int, str]:
    if isinstance(error, web.HTTPException):
        return error.status, error.text or error.reason
    if isinstance(error, RecursionError):
        return 400, "the input is nested too deeply"
    for error_type, status in _STATUSES:
        if isinstance(error, error_type):
            return status, str(error)
    return 500, f"dryrig itself failed: {type(error).__name__}: {error}"


def _html_response(body: bytes, status: int = 200) -> web.Response:
    headers = {"Content-Security-Policy": _POLICY}
    return web.Response(status=status, body=body, content_type="text/html", charset="utf-8", headers=headers)


def _page(render: Callable[[web.Request], bytes]) -> Handler:
    async def handle(request: web.Request) -> web.Response:
        return _html_response(await asyncio.to_thread(render, request))

    return handle


def _static(text: str, content_type: str) -> Handler:
    async def handle(_: web.Request) -> web.Response:
        return web.Response(text=text, content_type=content_type)

    return handle
