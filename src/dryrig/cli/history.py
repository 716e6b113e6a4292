"""`dryrig history`."""

from __future__ import annotations

import click

from dryrig.cli.common_options import json_option, store_option
from dryrig.cli.console import echo, warn, width


@click.command()
@click.option(
    "--last",
    type=click.IntRange(1, 10_000),
    default=30,
    show_default=True,
    metavar="N",
    help="Read trends and flaky cases from the last N runs.",
)
@click.option(
    "--target",
    metavar="NAME",
    help="Read them for this target. A model's name or a pipeline's host also works.  [default: the last one used]",
)
@click.option(
    "--rebuild",
    is_flag=True,
    help="Index every run folder again. The default store also drops runs whose folders are gone, and is replaced "
    "if it is damaged.",
)
@json_option
@store_option
def history(last: int, target: str | None, rebuild: bool, as_json: bool, store: str | None) -> None:
    """List runs, trends, and flaky and regressed cases.

    New and changed run folders are first indexed in the store. A damaged folder is reported and left out.

    \b
    Example:
      dryrig history
      dryrig history --json --store postgresql://rig@db.example/dryrig
    """
    import msgspec

    from dryrig.config import find_config
    from dryrig.history import is_store_configured
    from dryrig.history.database import StoreError, find_store
    from dryrig.history.index import rebuild_store
    from dryrig.history.queries import read_history
    from dryrig.reports.history import history_terminal
    from dryrig.runs.comparison.trends import History

    config = find_config()
    try:
        if is_store_configured(config, store) or (config.root / ".dryrig").exists():
            if rebuild:
                rebuild_store(config, store, warn)
            result = read_history(config, store, window=last, target=target)
        else:
            # Running this in the wrong folder must not create a store there.
            result = History(store=find_store(config).label, window=last)
    except StoreError as error:
        raise StoreError(f"{error}\nNothing is lost: the run folders are indexed once the store works.") from None
    if as_json:
        click.echo(msgspec.json.encode(result))
    else:
        echo(history_terminal(result, width()))
