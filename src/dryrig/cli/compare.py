"""`dryrig compare`."""

from __future__ import annotations

import sys

import click

from dryrig.cli.console import say, width
from dryrig.cli.finish import json_option, store_option


@click.command()
@click.argument("before", metavar="[A]", required=False)
@click.argument("after", metavar="[B]", required=False)
@json_option
@click.option("--markdown", is_flag=True, help="Print the result as Markdown.")
@click.option("--strict", is_flag=True, help="Also exit with 1 on a class change, a slowdown or a removed case.")
@store_option
def compare(
    before: str | None, after: str | None, as_json: bool, markdown: bool, strict: bool, store: str | None
) -> None:
    """Say what changed from run A to run B, and whether it is chance.

    Each is a run's folder, its name, `latest` (the default for B), or `latest~N` for the Nth run before that. With
    neither, A is the newest earlier run of the same cases against the same target, and the report names both.

    Exit status: 1 if there is a new failure that is not noise; else 3 if a case of B is undecided; else 0.

    \b
    Example:
      dryrig compare latest~1 latest
    """
    import msgspec

    from dryrig.config import find_config
    from dryrig.core.errors import InvalidInput
    from dryrig.history.flaky import compare_with_history
    from dryrig.reports.comparison import comparison_markdown, comparison_terminal
    from dryrig.runs.reader import latest_like, open_run

    if as_json and markdown:
        raise click.UsageError("give --json or --markdown, not both")
    config = find_config()
    old = None if before is None else open_run(before, config.root)
    new = open_run("latest" if after is None else after, config.root)
    if old and after is None and old.path == new.path:
        raise click.UsageError("A is the latest run, so give B too; with neither, it is compared with the one before")
    if not (old := old or latest_like(new, config.root)):
        raise InvalidInput("there is no earlier run of these cases to compare with")
    comparison = compare_with_history(old, new, config, store)
    if as_json:
        click.echo(msgspec.json.encode(comparison))
    else:
        say(comparison_markdown(comparison).rstrip() if markdown else comparison_terminal(comparison, width()))
    sys.exit(1 if strict and comparison.has_drifted else comparison.exit_status)
