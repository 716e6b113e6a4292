"""The `dryrig run` command."""

from __future__ import annotations

from typing import Any

import click

from dryrig.cli.options import run_and_exit, run_options


@click.command()
@run_options
def run(**options: Any) -> None:
    """Run the cases in files and folders.

    With no PATH, it runs the `paths` of dryrig.toml, or else fixtures/, docs/fixtures/ and every *.dryrig.* file.
    Cases that need a real model are skipped. Exits with 0 if the rest pass, 1 if a check fails, and 3 if a case
    cannot run or is undecided.

    \b
    Example:
      dryrig run tests/ --filter guard --output reports/
      dryrig run fixtures/ --url http://127.0.0.1:8000/dispatch --trials 5
      dryrig run --baseline latest --gate stable
    """
    from dryrig.runner.suite import RunOptions, run_suite

    run_and_exit(run_suite, RunOptions, {}, **options)
