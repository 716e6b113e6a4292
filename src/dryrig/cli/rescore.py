"""`dryrig rescore`."""

from __future__ import annotations

import sys
from pathlib import Path

import click

from dryrig.cli.console import warn
from dryrig.cli.finish import Ending, json_option, output_option, saving, warn_only_option


@click.command()
@click.argument("run_dir")
@click.argument("paths", nargs=-1, type=click.Path(path_type=Path), metavar="[PATH]...")
@output_option
@json_option
@warn_only_option
def rescore(run_dir: str, paths: tuple[Path, ...], output: Path | None, as_json: bool, warn_only: bool) -> None:
    """Score a saved run with today's case files.

    Nothing is run or paid for, and timings are those recorded. A case that is new, or whose input changed, is skipped.
    RUN_DIR is a run's folder, its name, or `latest`. Give PATH if the case files have moved.

    \b
    Example:
      dryrig rescore latest
    """
    from dryrig.config import find_config
    from dryrig.runs import rescore as rescoring
    from dryrig.runs.reader import open_run

    config = find_config()
    run, write_reports = open_run(run_dir, config.root), saving(output)
    result = rescoring.rescore(run, paths, config, warn)
    extra = {"rescored_from": str(run.path).encode(errors="replace").decode(), "timings": "recorded"}
    ending = Ending(config, warn_only=warn_only, gated=False)
    sys.exit(ending.conclude(result, write_reports, as_json=as_json, extra=extra))
