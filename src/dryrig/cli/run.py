"""The `dryrig run` command."""

from __future__ import annotations

import os
import sys
from pathlib import Path
from typing import Any

import click

from dryrig.cli.options import run_and_exit, run_options


@click.command()
@run_options
@click.option(
    "--failed",
    is_flag=True,
    help="Run only the cases that did not pass when they last ran. If there are none, run them all.",
)
@click.option("--watch", is_flag=True, help="Run again whenever a case, or a file that one uses, changes.")
# `--watch` starts each run with this option. The run writes the path of its folder to the file.
@click.option("--watched", type=click.Path(path_type=Path), hidden=True)
def run(watch: bool, **options: Any) -> None:
    """Run the cases in files and folders.

    With no PATH, it runs the `paths` of dryrig.toml, or else fixtures/, docs/fixtures/ and every *.dryrig.* file.
    Cases that need a real model are skipped. Exits with 0 if the rest pass, 1 if a check fails, and 3 if a case
    cannot run or is undecided.

    \b
    Example:
      dryrig run tests/ --filter guard --output reports/
      dryrig run fixtures/ --url http://127.0.0.1:8000/dispatch --trials 5
      dryrig run --failed --watch
      dryrig run --baseline latest --gate stable
    """
    if options["resume"] and (watch or options["failed"]):
        raise click.UsageError("--resume continues one run, so it cannot be used with --failed or --watch")
    if options["shard"] and options["failed"]:
        raise click.UsageError("--failed cannot be used with --shard, since each machine knows only its own failures")
    if watch and not options["watched"]:
        from dryrig.cli.watch import Watcher
        from dryrig.runs.selection import Selection

        selection = Selection(paths=tuple(map(os.path.abspath, options["paths"])), filters=options["filters"])
        Watcher(sys.argv[1:], selection, options["output"], options["max_cost"]).watch()
    from dryrig.runner.suite import RunOptions, run_suite

    run_and_exit(run_suite, RunOptions, {}, **options)
