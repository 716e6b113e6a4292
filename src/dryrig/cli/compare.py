"""`dryrig compare`."""

from __future__ import annotations

import sys

import click

from dryrig.cli.common_options import json_option, store_option
from dryrig.cli.console import echo, width
from dryrig.core.errors import InvalidInput


@click.command()
@click.argument("before", metavar="[A]", required=False)
@click.argument("after", metavar="[B]", required=False)
@json_option
@click.option("--markdown", is_flag=True, help="Print the result as Markdown.")
@click.option(
    "--strict",
    is_flag=True,
    help="Also exit with 1 on a class change, a confirmed slowdown, or a case that was removed or not run.",
)
@store_option
def compare(
    before: str | None, after: str | None, as_json: bool, markdown: bool, strict: bool, store: str | None
) -> None:
    """List what changed from run A to run B, and whether it is chance.

    Each run is a folder, its name, `latest`, or `latest~N` for the Nth run before that. B defaults to `latest`. With no
    arguments, A is the newest earlier run of the same cases against the same target.

    \b
    Example:
      dryrig compare latest~1 latest

    \b
    Exit status:
      0  there is no new failure, although old ones may remain
      1  there is a new failure that is not noise
      2  bad usage, or no such run
      3  B is unfinished or has an undecided case, or the runs share no case
    """
    import msgspec

    from dryrig.config import find_config
    from dryrig.history.comparison import compare_with_history
    from dryrig.reports.comparison import comparison_markdown, comparison_terminal
    from dryrig.runs.reader import find_baseline, open_run

    if as_json and markdown:
        raise click.UsageError("use --json or --markdown, not both")
    config = find_config()
    old = None if before is None else open_run(before, config.root)
    new = open_run("latest" if after is None else after, config.root)
    if old and after is None and old.path == new.path:
        raise click.UsageError("A is the latest run, so give B too, or give neither to compare it with the run before")
    old = old or find_baseline(new, config.root)
    if not old:
        raise InvalidInput("there is no earlier run of these cases to compare with")
    comparison = compare_with_history(old, new, config, store)
    if as_json:
        click.echo(msgspec.json.encode(comparison))
    elif markdown:
        echo(comparison_markdown(comparison).rstrip())
    else:
        echo(comparison_terminal(comparison, width()))
    sys.exit(1 if strict and comparison.has_drifted else comparison.exit_status)
