"""`dryrig serve`."""

from __future__ import annotations

import contextlib
import os
import secrets
from pathlib import Path

import click

from dryrig.cli.console import say, warn
from dryrig.core.errors import InvalidInput

_VARIABLE = "DRYRIG_SERVE_TOKEN"


@click.command()
@click.option(
    "--port", type=click.IntRange(0, 65535), default=0, metavar="N", help="Listen here.  [default: a free port]"
)
@click.option("--url", metavar="URL", help="The pipeline to ask, in place of the configured one.")
@click.option(
    "--output",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="The folder for captured fixtures.  [default: the project's fixtures]",
)
@click.option(
    "--allow-origin",
    "origins",
    multiple=True,
    metavar="ORIGIN",
    help="Let a page at this origin use POST /query and POST /capture. May be repeated.",
)
def serve(port: int, url: str | None, output: Path | None, origins: tuple[str, ...]) -> None:
    """Show runs on a local page, and capture fixtures there.

    It listens on 127.0.0.1 until Ctrl-C. Reading runs, asking the pipeline and capturing need a token: the one in the
    printed link, or DRYRIG_SERVE_TOKEN if that is set.

    \b
    Example:
      dryrig serve
      dryrig serve --port 7357 --allow-origin http://localhost:3000
    """
    from dryrig.config import find_config
    from dryrig.core.event_loop import run_to_end
    from dryrig.core.redaction import Redactor
    from dryrig.web.access import Access
    from dryrig.web.capture import Capturer
    from dryrig.web.server import application, listen

    config, chosen = find_config(), os.environ.get(_VARIABLE)
    token = chosen or secrets.token_urlsafe(18)
    access = Access(token, origins)
    capturer: Capturer | str
    try:
        capturer = Capturer(config, url=url, folder=output)
    except InvalidInput as error:
        if url is not None:
            raise
        # Runs can be looked at without a pipeline, or without its key.
        capturer = Redactor().text(str(error))
        warn(f"queries are off: {capturer}")

    def announce(origin: str) -> None:
        say(f"Open {origin}/" if chosen else f"Open {origin}/#token={token}")
        say(f"The token is that of {_VARIABLE}. Ctrl-C stops." if chosen else "The link holds the token. Ctrl-C stops.")

    with contextlib.suppress(KeyboardInterrupt):
        run_to_end(listen(application(config, access, capturer), port, announce))
