"""The options and arguments that several commands share."""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

FOLDER = click.Path(file_okay=False, path_type=Path)


def _validate_gate(_context: click.Context, _option: click.Parameter, text: str | None) -> str | None:
    if text is not None and not re.fullmatch(r"warn|block|stable(:[1-9][0-9]{0,5})?", text):
        raise click.BadParameter("use warn, block, stable, or stable:N such as stable:50")
    return text


def _validate_url(_context: click.Context, _option: click.Parameter, text: str | None) -> str | None:
    if text == "":
        raise click.BadParameter("the URL is empty")
    return text


paths_argument = click.argument("paths", nargs=-1, type=click.Path(path_type=Path), metavar="[PATH]...")
json_option = click.option("--json", "as_json", is_flag=True, help="Print the result to stdout as one JSON document.")
budget_option = click.option(
    "--budget",
    type=float,
    metavar="N",
    help="Explore hooks with N times the usual number of runs.  [default: `budget` in [audit], or 1]",
)
seed_option = click.option(
    "--seed", type=int, default=0, metavar="N", help="Explore hooks in another order.  [default: 0]"
)
runs_at_once_option = click.option(
    "--concurrency",
    type=click.IntRange(1, 256),
    metavar="N",
    help="How many runs to start at once.  [default: twice the cores, at most 8]",
)
warn_only_option = click.option(
    "--warn-only", is_flag=True, help="Exit with 0 instead of 1 or 3, whatever the outcomes."
)
output_option = click.option(
    "--output", type=FOLDER, metavar="DIR", help="Write the JSON, Markdown, JUnit and HTML reports to this folder."
)
_fixture_folder_option = click.option(
    "--output",
    type=FOLDER,
    metavar="DIR",
    help="Write captured fixtures to this folder.  [default: the first folder in `paths`, or else fixtures/]",
)
_URL_HELP = "Use this pipeline instead of the one in dryrig.toml."
url_option = click.option("--url", callback=_validate_url, metavar="URL", help=_URL_HELP)
store_option = click.option(
    "--store",
    metavar="URL",
    help="The store, as postgresql://USER:PASSWORD@HOST/DATABASE or sqlite:///FILE.  "
    "[default: $DRYRIG_STORE, then `url` under [store], then .dryrig/store.sqlite]",
)
_baseline_option = click.option(
    "--baseline",
    metavar="RUN",
    help="Also report what changed since RUN: a run's folder, its name, or `latest` for the newest earlier run of the "
    "same cases. This does not affect the exit status.",
)
_gate_option = click.option(
    "--gate",
    callback=_validate_gate,
    metavar="MODE",
    help="Whether outcomes set the exit status: `block` (they do), `warn` (they do not), or `stable[:N]` (they do once "
    "N cases, 50 by default, have been stable).  [default: `mode` under [gate], or else block]",
)


def history_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add `--baseline`, `--gate` and `--store` to a command."""
    return _baseline_option(_gate_option(store_option(command)))


def capture_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add `--url` and `--output` to a command that captures fixtures. An empty URL means the configured one."""
    return click.option("--url", metavar="URL", help=_URL_HELP)(_fixture_folder_option(command))


def reject_nan(_context: click.Context, _option: click.Parameter, number: float | None) -> float | None:
    if number is not None and math.isnan(number):
        raise click.BadParameter("not a number")
    return number


fail_under_option = click.option(
    "--fail-under",
    type=click.FloatRange(0, 100),
    callback=reject_nan,
    metavar="PERCENT",
    help="Measure coverage, and exit with 1 if less than this share of the components and hook lines, counted "
    "together, is covered.",
)
