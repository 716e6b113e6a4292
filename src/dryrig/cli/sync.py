"""`dryrig sync`."""

from __future__ import annotations

import sys
from pathlib import Path

import click

from dryrig.cli.common_options import json_option, paths_argument, store_option
from dryrig.cli.console import echo, warn


@click.command()
@paths_argument
@click.option("--dry-run", is_flag=True, help="Show what would be done, and change nothing.")
@click.option("--delete", is_flag=True, help="Delete the fixtures that the other side has deleted since the last sync.")
@click.option("--restore", is_flag=True, help="Copy those fixtures back to the side that deleted them.")
@click.option("--use-file", multiple=True, metavar="ID", help="Make this id's row match its file. May be repeated.")
@click.option("--use-table", multiple=True, metavar="ID", help="Make this id's file match its row. May be repeated.")
@click.option(
    "--with",
    "backend",
    type=click.Choice(["sql", "xano"]),
    help="Where the table is.  [default: xano if [xano] sets fixtures_table and there is no --store, or else sql]",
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
    backend: str | None,
    store: str | None,
    as_json: bool,
) -> None:
    """Sync fixture files with their table, in both directions.

    A change on one side is copied to the other. A change on both is a conflict, which is shown and left alone. Nothing
    is deleted unless you ask. With no PATH, it syncs the fixtures that `dryrig run` would run.

    \b
    Example:
      dryrig sync --dry-run
      dryrig sync --use-file find_investors_001

    \b
    Exit status:
      0  done
      1  a conflict or an invalid row remains
      2  bad usage or an invalid file
      3  a write failed
    """
    from dryrig.cases.discovery import unread_folder_warning
    from dryrig.config import find_config
    from dryrig.integrations.sync.plan import SyncOptions
    from dryrig.integrations.sync.reconcile import reconcile
    from dryrig.integrations.sync.report import exit_status, sync_json, sync_lines
    from dryrig.integrations.sync.state import FixtureTable, Side

    if delete and restore:
        raise click.UsageError("use --delete or --restore, not both")
    if both := sorted(set(use_file) & set(use_table)):
        raise click.UsageError(f"{both[0]!r} is given to both --use-file and --use-table")
    if store and backend == "xano":
        raise click.UsageError("--store names a SQL database, so it cannot be used with --with xano")

    config = find_config()
    xano = config.settings.xano
    table: FixtureTable
    if backend == "xano" or (not backend and not store and xano and xano.fixtures_table):
        from dryrig.integrations.sync.xano_table import XanoFixtureTable

        table = XanoFixtureTable(config)
    else:
        from dryrig.integrations.sync.sql_table import SqlFixtureTable

        table = SqlFixtureTable(config, store, read_only=dry_run)
    winners: dict[str, Side] = {**dict.fromkeys(use_file, "file"), **dict.fromkeys(use_table, "table")}
    steps = reconcile(config, table, paths, SyncOptions(delete, restore, winners, dry_run))
    new_file = next((step.file for step in steps if (step.action, step.side) == ("add", "file")), None)
    if new_file and not paths and (warning := unread_folder_warning(new_file.parent, config)):
        warn(warning)
    if as_json:
        click.echo(sync_json(steps, table.name, dry_run=dry_run))
    else:
        echo(sync_lines(steps, table.name, dry_run=dry_run))
    sys.exit(exit_status(steps))
