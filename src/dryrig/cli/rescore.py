"""The `dryrig rescore` command."""

from __future__ import annotations

import sys
from pathlib import Path

import click

from dryrig.cli.common_options import json_option, output_option, paths_argument, warn_only_option
from dryrig.cli.console import warn


@click.command()
@click.argument("run_dir")
@paths_argument
@output_option
@json_option
@warn_only_option
def rescore(run_dir: str, paths: tuple[Path, ...], output: Path | None, as_json: bool, warn_only: bool) -> None:
    """Score a saved run with the current case files.

    Nothing is run or paid for, and timings are those recorded. A case that is new, or whose input changed, is skipped.
    RUN_DIR is a run's folder, its name, or `latest`. Give PATH if the case files have moved. The exit statuses
    are those of `dryrig run`.

    \b
    Example:
      dryrig rescore latest
    """
    from dryrig.cli.post_run import RunFinisher
    from dryrig.config import find_config
    from dryrig.rescore.rescorer import rescore_run
    from dryrig.runner.suite import RunOptions
    from dryrig.runs.reader import open_run

    config = find_config()
    run = open_run(run_dir, config.root)
    options = RunOptions(output=output)
    options.make_output_folder()
    result = rescore_run(run, paths, config, warn)
    extra = {"rescored_from": str(run.path).encode(errors="replace").decode(), "timings": "recorded"}
    finisher = RunFinisher(config, warn_only=warn_only, gated=False)
    sys.exit(finisher.conclude(result, options.write_reports, as_json=as_json, extra=extra))
