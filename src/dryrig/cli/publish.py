"""The `dryrig publish` command."""

from __future__ import annotations

import re
import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from dryrig.cli.common_options import json_option, store_option
from dryrig.cli.console import echo, warn, width
from dryrig.core.errors import InvalidInput
from dryrig.core.text import printable

if TYPE_CHECKING:
    from dryrig.integrations.destinations import Delivery
    from dryrig.runs.reader import SavedRun

_NOWHERE = (
    "there is nowhere to publish to. Set GITHUB_STEP_SUMMARY, GITHUB_TOKEN with GITHUB_REPOSITORY, SLACK_WEBHOOK_URL, "
    "or results_table under [xano]; --dry-run shows the comment without any of them"
)


def _validate_name(_context: click.Context, _option: click.Parameter, text: str) -> str:
    if not re.fullmatch(r"(?!.*--)(?!.*www\.)[A-Za-z0-9 ._/()+-]{0,60}", text, re.IGNORECASE):
        raise click.BadParameter("give up to 60 letters, digits, spaces, single hyphens, and . _ / ( ) +")
    return text.strip()


@click.command()
@click.argument("run_dir", default="latest", metavar="[RUN_DIR]")
@click.option("--baseline", metavar="RUN", help="Also report what changed since RUN. `latest` means the previous run.")
@click.option(
    "--to",
    "destinations",
    multiple=True,
    type=click.Choice(["summary", "comment", "slack", "xano"]),
    metavar="WHERE",
    help="Publish only to summary, comment, slack or xano. May be repeated.  [default: all that are set up]",
)
@click.option(
    "--pr", type=click.IntRange(1), metavar="N", help="The pull request to comment on.  [default: the job's own]"
)
@click.option(
    "--name",
    default="",
    callback=_validate_name,
    metavar="TEXT",
    help="Name this job, so that it gets its own comment.",
)
@click.option("--dry-run", is_flag=True, help="Show what would be sent, and send nothing.")
@store_option
@json_option
def publish(
    run_dir: str,
    baseline: str | None,
    destinations: tuple[str, ...],
    pr: int | None,
    name: str,
    dry_run: bool,
    store: str | None,
    as_json: bool,
) -> None:
    """Send a saved run to GitHub, Slack and Xano.

    RUN_DIR defaults to the latest run. By default, every destination that is set up is used: the step summary
    (GITHUB_STEP_SUMMARY), a pull-request comment (GITHUB_TOKEN and GITHUB_REPOSITORY), Slack (SLACK_WEBHOOK_URL) and
    Xano (results_table under [xano]). A destination that fails does not stop the others.

    \b
    Example:
      dryrig publish --baseline latest
      dryrig publish --to comment --dry-run

    Exit status, whatever the run's outcomes: 0 published; 2 bad usage, an invalid file or nowhere to publish to;
    3 a destination failed.
    """
    import msgspec

    from dryrig.config import find_config
    from dryrig.files.documents import display_path
    from dryrig.history.comparison import compare_with_history
    from dryrig.integrations import github
    from dryrig.integrations.destinations import Publisher
    from dryrig.integrations.publication import Publication, gate_decision
    from dryrig.runs.reader import open_run

    config = find_config()
    run = open_run(run_dir, config.root)
    before = _open_baseline(baseline, run, config.root) if baseline else None
    comparison = compare_with_history(before, run, config, store) if before else None
    partial = comparison.after.partial if comparison else run.scope.partial
    publication = Publication(
        run.result, comparison, name, github.commit(), github.job_url(), gate_decision(run), partial
    )
    publisher = Publisher(config, publication, pr, dry_run)
    names = list(destinations) or publisher.available() or (["comment"] if dry_run else [])
    if not names:
        raise InvalidInput(_NOWHERE)

    deliveries = []
    for delivery in publisher.send(names):
        deliveries.append(delivery)
        if not as_json or delivery.status == "failed":
            _show(delivery)
    if as_json:
        folder = str(run.path).encode(errors="replace").decode()
        click.echo(msgspec.json.encode({"format": 1, "run_dir": folder, "destinations": deliveries}))
    if failed := [delivery.to for delivery in deliveries if delivery.status == "failed"]:
        options = [("--baseline", before and display_path(before.path)), ("--name", name), ("--pr", pr)]
        options += [("--to", destination) for destination in failed]
        words = [word for option, value in options if value for word in (option, str(value))]
        again = shlex.join(["dryrig", "publish", display_path(run.path), *words])
        echo(printable(f"The run is still saved. To try again:\n  {again}"), err=True)
        sys.exit(3)


def _open_baseline(reference: str, run: SavedRun, project: Path) -> SavedRun | None:
    """Open the baseline. `latest` means the latest run before this one, as in `dryrig run --baseline latest`."""
    from dryrig.runs.reader import find_baseline, open_run

    if reference != "latest":
        if (before := open_run(reference, project)).path == run.path:
            raise click.UsageError("the baseline is the run itself; --baseline latest gives the one before it")
        return before
    if not (latest := find_baseline(run, project)):
        warn("there is no earlier run to compare with")
    return latest


def _show(delivery: Delivery) -> None:
    from dryrig.reports.terminal import wrapped

    failed = delivery.status == "failed"
    echo(wrapped(printable(f"{delivery.to:<8} {delivery.status:<8} {delivery.detail}"), width()), err=failed)
    if delivery.preview:
        # The prefix keeps GitHub Actions from reading a line that starts with two colons as a command.
        echo(f"  | {line}".rstrip() for line in printable(delivery.preview).splitlines())
