"""The `dryrig merge` command."""

from __future__ import annotations

import functools
import sys
from pathlib import Path

import click

from dryrig.cli.common_options import history_options, json_option, output_option, warn_only_option
from dryrig.cli.finish import RunFinisher


@click.command()
@click.argument("run_dirs", nargs=-1, required=True, metavar="RUN_DIR...")
@output_option
@json_option
@warn_only_option
@history_options
def merge(
    run_dirs: tuple[str, ...],
    output: Path | None,
    as_json: bool,
    warn_only: bool,
    baseline: str | None,
    gate: str | None,
    store: str | None,
) -> None:
    """Merge the shards of a run into one run.

    It needs no case files. The cases of a missing shard are skipped, so such a merge does not pass. A folder that is
    not a run is searched for runs. The exit statuses are those of `dryrig run`.

    \b
    Example:
      dryrig run --shard 1/2; dryrig run --shard 2/2
      dryrig merge latest~1 latest --output reports/
    """
    from dryrig.config import find_config
    from dryrig.runner.suite import make_output_folder, write_reports
    from dryrig.runs.merge import merge_runs, open_shards

    config = find_config()
    shards = open_shards(run_dirs, config.root)
    make_output_folder(output)
    ending = RunFinisher(config, baseline=baseline, gate=gate, store=store, warn_only=warn_only)
    result = merge_runs(shards, config.root)
    sys.exit(ending.conclude(result, functools.partial(write_reports, output=output), as_json=as_json))
