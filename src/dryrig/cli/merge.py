"""The `dryrig merge` command."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Any

import click

from dryrig.cli.common_options import fail_under_option, history_options, json_option, output_option, warn_only_option


@click.command()
@click.argument("run_dirs", nargs=-1, required=True, metavar="RUN_DIR...")
@output_option
@json_option
@warn_only_option
@fail_under_option
@history_options
def merge(
    run_dirs: tuple[str, ...], output: Path | None, as_json: bool, fail_under: float | None, **finish_options: Any
) -> None:
    """Merge the shards of a run into one run.

    It needs no case files. The cases of a missing shard are skipped, so such a merge does not pass. A folder that is
    not a run is searched for runs. Coverage is merged too. The exit statuses are those of `dryrig run`.

    \b
    Example:
      dryrig run --shard 1/2; dryrig run --shard 2/2
      dryrig merge latest~1 latest --output reports/
    """
    from dryrig.cli.post_run import RunFinisher
    from dryrig.config import find_config
    from dryrig.runner.suite import RunOptions
    from dryrig.runs.merge import merge_runs, open_shards

    config = find_config()
    shards = open_shards(run_dirs, config.root)
    options = RunOptions(output=output)
    options.make_output_folder()
    finisher = RunFinisher(config, **finish_options)
    if fail_under is None and any(shard.result.coverage for shard in shards):
        fail_under = config.settings.coverage.fail_under
    result = merge_runs(shards, config.root, fail_under)
    sys.exit(finisher.conclude(result, options.write_reports, as_json=as_json))
