"""`dryrig publish`."""

from __future__ import annotations

import re
import shlex
import sys
from collections.abc import Callable
from typing import Any

import click

from dryrig.cli.common_options import json_option, store_option
from dryrig.cli.console import echo, warn, width
from dryrig.core.errors import DryrigError, InvalidInput
from dryrig.core.text import printable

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
@click.option("--name", default="", callback=_validate_name, metavar="TEXT", help="Give this job its own comment.")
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
    from dryrig.integrations import github, slack, xano_results
    from dryrig.integrations.publication import Publication
    from dryrig.reports.annotations import log_text
    from dryrig.reports.terminal import wrapped
    from dryrig.runs.reader import find_baseline, open_run

    config = find_config()
    run, before = open_run(run_dir, config.root), None
    if baseline:
        before = find_baseline(run, config.root) if baseline == "latest" else open_run(baseline, config.root)
        if not before:
            warn("there is no earlier run to compare with")
        elif before.path == run.path:
            raise click.UsageError("the baseline is the run itself; --baseline latest gives the one before it")
    comparison = compare_with_history(before, run, config, store) if before else None
    publication = Publication(config, run, comparison, name, dry_run=dry_run)
    publishers: dict[str, Callable[[], Any]] = {
        "summary": lambda: github.publish_summary(publication),
        "comment": lambda: github.publish_comment(publication, pr),
        "slack": lambda: slack.publish_to_slack(publication),
        "xano": lambda: xano_results.publish_to_xano(publication),
    }
    chosen = destinations or publication.destinations(pr) or (["comment"] if dry_run else [])
    if not chosen:
        raise InvalidInput(_NOWHERE)

    deliveries, retry_options = [], []
    for destination in dict.fromkeys(chosen):
        try:
            status, detail, preview = publishers[destination]()
        except DryrigError as error:
            status, detail, preview = "failed", str(error), None
            retry_options += ["--to", destination]
        detail, preview = publication.redactor.clean((detail, preview))
        deliveries.append({"to": destination, "status": status, "detail": detail, "preview": preview})
        if not as_json or status == "failed":
            echo(wrapped(log_text(f"{destination:<8} {status:<8} {detail}"), width()), err=status == "failed")
        if preview and not as_json:
            echo(log_text(f"  | {line}").rstrip() for line in printable(preview).splitlines())
    if as_json:
        folder = str(run.path).encode(errors="replace").decode()
        click.echo(msgspec.json.encode({"format": 1, "run_dir": folder, "destinations": deliveries}))
    if retry_options:
        options = {"--baseline": before and display_path(before.path), "--name": name, "--pr": pr}
        words = [word for option, value in options.items() if value for word in (option, str(value))]
        command = shlex.join(["dryrig", "publish", display_path(run.path), *words, *retry_options])
        echo(printable(f"The run is still saved. To try again:\n  {command}"), err=True)
        sys.exit(3)
