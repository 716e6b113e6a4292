"""`dryrig serve`."""

from __future__ import annotations

import contextlib
import os
import secrets
from pathlib import Path

import click

from dryrig.cli.common_options import capture_options
from dryrig.cli.console import echo, warn
from dryrig.core.errors import InvalidInput

_TOKEN_VARIABLE = "DRYRIG_SERVE_TOKEN"


@click.command()
@click.option("--port", type=click.IntRange(0, 65535), default=0, metavar="N", help="Use this port, not a free one.")
@capture_options
@click.option(
    "--allow-origin",
    "origins",
    multiple=True,
    metavar="ORIGIN",
    help="Let a page at this origin call POST /query and POST /capture, with the token. May be repeated.",
)
def serve(port: int, url: str | None, output: Path | None, origins: tuple[str, ...]) -> None:
    """Serve a local page for viewing runs and capturing fixtures.

    The page shows runs, trends and comparisons. The server listens only on 127.0.0.1, until Ctrl-C. Every request needs
    a token: the one in the printed link, which is new at each start, or DRYRIG_SERVE_TOKEN (16 characters or more).

    \b
    Example:
      dryrig serve
      dryrig serve --port 7357 --allow-origin http://localhost:3000
    """
    from dryrig.config import find_config
    from dryrig.core.event_loop import run_coroutine
    from dryrig.core.secrets.redactor import Redactor
    from dryrig.web.access import AccessPolicy
    from dryrig.web.capture import Capturer
    from dryrig.web.server import create_app, listen

    config, fixed_token = find_config(), os.environ.get(_TOKEN_VARIABLE)
    token = fixed_token or secrets.token_urlsafe(18)
    access = AccessPolicy(token, origins)
    capturer: Capturer | str
    try:
        capturer = Capturer(config, url=url, folder=output)
    except InvalidInput as error:
        if url is not None:
            raise
        # Runs can still be viewed without a pipeline or its key.
        capturer = Redactor().text(str(error))
        warn(f"queries are disabled: {capturer}")

    def announce(origin: str) -> None:
        if fixed_token:
            echo([f"Open {origin}/", f"Sign in with the token in {_TOKEN_VARIABLE}. Press Ctrl-C to stop."])
        else:
            echo([f"Open {origin}/#token={token}", "The link includes the token. Press Ctrl-C to stop."])

    with contextlib.suppress(KeyboardInterrupt):
        run_coroutine(listen(create_app(config, access, capturer), port, announce))
