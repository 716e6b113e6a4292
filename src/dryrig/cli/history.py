"""`dryrig history`."""

from __future__ import annotations

import click

from dryrig.cli.console import say, warn, width
from dryrig.cli.finish import json_option, store_option


@click.command()
@click.option(
    "--last",
    type=click.IntRange(1, 10_000),
    default=30,
    show_default=True,
    metavar="N",
    help="Read trends and flaky cases from the last N runs.",
)
@click.option("--target", metavar="NAME", help="Read them from the runs against this one.  [default: the last asked]")
@click.option("--rebuild", is_flag=True, help="Index every run folder anew.")
@json_option
@store_option
def history(last: int, target: str | None, rebuild: bool, as_json: bool, store: str | None) -> None:
    """List runs, trends, and flaky and regressed cases.

    New run folders are indexed first, in SQLite unless a store is named.

    \b
    Example:
      dryrig history
      dryrig history --json --store postgresql://rig@db.example/dryrig
    """
    import msgspec

    from dryrig.config import find_config
    from dryrig.history.address import is_named
    from dryrig.history.database import StoreError, open_store, peek_store
    from dryrig.history.index import rebuilt
    from dryrig.history.queries import read_history
    from dryrig.reports.history import history_terminal
    from dryrig.runs.trends import History

    config = find_config()
    try:
        if is_named(config, store) or (config.root / ".dryrig").exists():
            opened = rebuilt(config, store, warn) if rebuild else open_store(config, store)
            found = read_history(opened, config.root, window=last, target=target)
        else:
            # Looking in the wrong folder leaves nothing behind there.
            found = History(store=peek_store(config).label, window=last)
    except StoreError as error:
        raise StoreError(f"{error}\nNothing is lost: the run folders are indexed once the store works.") from None
    if as_json:
        click.echo(msgspec.json.encode(found))
    else:
        say(history_terminal(found, width()))
