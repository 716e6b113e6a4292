"""The HTTP server of `dryrig serve`."""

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
from dryrig.core.secrets.redactor import Redactor
from dryrig.core.text import printable
from dryrig.reports.html.page import csp_hash, read_assets, style_and_script
from dryrig.web.access import ACTIONS, AccessPolicy, RequestRejected
from dryrig.web.api import MAX_BODY_BYTES, CaptureApi
from dryrig.web.capture import Capturer, IdInUse
from dryrig.web.pages import Pages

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
    pages, actions = Pages(config, capturer), CaptureApi(capturer)
    redactor = Redactor() if isinstance(capturer, str) else capturer.redactor
    assets = Path(__file__).parent / "assets"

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
                response = _html_response(pages.error(message), status)
            elif status == 401 and request.method == "GET" and "text/html" in request.headers.get("Accept", ""):
                response = _html_response((assets / "sign-in.html").read_bytes(), status)
            else:
                response = web.json_response({"format": 1, "error": message}, status=status)
            if status == 401:
                response.headers["WWW-Authenticate"] = "Bearer"
        response.headers.update(access.response_headers(request))
        return response

    async def overview(request: web.Request) -> web.Response:
        if not re.fullmatch("[1-9][0-9]{0,8}", page := request.query.get("page", "1")):
            raise InvalidInput("`page` must be a positive number")
        return _html_response(await asyncio.to_thread(pages.overview, int(page), request.query.get("target")))

    async def report(request: web.Request) -> web.Response:
        body = await asyncio.to_thread(pages.report, request.match_info["name"])
        # The report sets its own policy, since it must also work as a file.
        return web.Response(body=body, content_type="text/html", charset="utf-8")

    async def comparison(request: web.Request) -> web.Response:
        if not {"before", "after"} <= request.query.keys():
            raise InvalidInput("name two runs, as `before` and `after`")
        return _html_response(
            await asyncio.to_thread(pages.comparison, request.query["before"], request.query["after"])
        )

    async def close_pages(_: web.Application) -> AsyncIterator[None]:
        yield
        pages.close()

    style = read_assets("theme.css") + (assets / "page.css").read_text(encoding="utf-8")
    script = read_assets("dom.js") + (assets / "page.js").read_text(encoding="utf-8")
    app = web.Application(middlewares=[guard], client_max_size=MAX_BODY_BYTES)
    app.cleanup_ctx.append(close_pages)
    app.add_routes(
        [
            web.get("/", overview),
            web.get("/runs/{name}", report),
            web.get("/compare", comparison),
            web.get("/page.css", _static(style, "text/css")),
            web.get("/page.js", _static(script, "text/javascript")),
            web.get("/sign-in.js", _static((assets / "sign-in.js").read_text(encoding="utf-8"), "text/javascript")),
            web.post("/session", _static(access.session, "text/plain")),
            web.post("/query", actions.query),
            web.post("/capture", actions.capture),
            *(web.options(path, _static("", "text/plain")) for path in ACTIONS),
        ]
    )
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
    if isinstance(error, RequestRejected | web.HTTPException):
        return error.status, str(error)
    if isinstance(error, RecursionError):
        return 400, "the input is nested too deeply"
    for error_type, status in _STATUSES:
        if isinstance(error, error_type):
            return status, str(error)
    return 500, f"dryrig itself failed: {type(error).__name__}: {error}"


def _html_response(body: bytes, status: int = 200) -> web.Response:
    headers = {"Content-Security-Policy": _POLICY}
    return web.Response(status=status, body=body, content_type="text/html", charset="utf-8", headers=headers)


def _static(text: str, content_type: str) -> Handler:
    async def handle(_: web.Request) -> web.Response:
        return web.Response(text=text, content_type=content_type)

    return handle
