"""`dryrig sync`."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from dryrig.cli.console import say, warn
from dryrig.cli.finish import json_option, store_option

if TYPE_CHECKING:
    from dryrig.integrations.sync.model import Table
    from dryrig.integrations.sync.record import Side


@click.command()
@click.argument("paths", nargs=-1, type=click.Path(path_type=Path), metavar="[PATH]...")
@click.option("--dry-run", is_flag=True, help="Show what would be done, and change nothing.")
@click.option("--delete", is_flag=True, help="Delete what the other side has deleted since the last sync.")
@click.option("--restore", is_flag=True, help="Copy that back instead.")
@click.option("--use-file", multiple=True, metavar="ID", help="Make this fixture's row as its file is.")
@click.option("--use-table", multiple=True, metavar="ID", help="Make this fixture's file as its row is.")
@click.option(
    "--with",
    "kind",
    type=click.Choice(["sql", "xano"]),
    help="Which table.  [default: xano if [xano] has fixtures_table, else sql]",
)
@store_option
@json_option
def sync(
    paths: tuple[Path, ...],
    dry_run: bool,
    delete: bool,
    restore: bool,
    use_file: tuple[str, ...],
    use_table: tuple[str, ...],
    kind: str | None,
    store: str | None,
    as_json: bool,
) -> None:
    """Reconcile fixture files with their table.

    A change on one side is copied to the other. A change on both is a conflict, which is shown and left alone.

    \b
    Example:
      dryrig sync --dry-run
      dryrig sync --use-file find_investors_001

    Exit status: 0 done; 1 a conflict or an unusable row remains; 2 bad usage or an invalid file; 3 a write failed.
    """
    if delete and restore:
        raise click.UsageError("give --delete or --restore, not both")
    if both := sorted(set(use_file) & set(use_table)):
        raise click.UsageError(f"{both[0]!r} is given to both --use-file and --use-table")
    if store and kind == "xano":
        raise click.UsageError("--store names a SQL database, so it does not go with --with xano")

    from dryrig.config import find_config
    from dryrig.history.fixture_folder import never_run
    from dryrig.integrations.sync.plan import Choices
    from dryrig.integrations.sync.reconcile import reconcile
    from dryrig.integrations.sync.report import exit_status, sync_json, sync_lines

    config = find_config()
    table: Table
    if kind == "xano" or (not kind and not store and config.settings.xano and config.settings.xano.fixtures_table):
        from dryrig.integrations.sync.xano_table import XanoFixtures

        table = XanoFixtures(config)
    else:
        from dryrig.integrations.sync.sql_table import SqlTable

        table = SqlTable(config, store, read_only=dry_run)
    winners: dict[str, Side] = {**dict.fromkeys(use_file, "file"), **dict.fromkeys(use_table, "table")}
    choices = Choices(deleted="delete" if delete else "restore" if restore else "keep", winners=winners)
    steps = reconcile(config, table, paths, choices, dry_run=dry_run)
    new = next((step.file for step in steps if (step.action, step.side) == ("add", "file")), None)
    if new and not paths and (warning := never_run(new.parent, config)):
        warn(warning)
    if as_json:
        click.echo(sync_json(steps, table.name, dry_run=dry_run))
    else:
        say(sync_lines(steps, table.name, dry_run=dry_run))
    sys.exit(exit_status(steps))
