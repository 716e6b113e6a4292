"""`dryrig merge`."""

from __future__ import annotations

import sys
from pathlib import Path

import click

from dryrig.cli.finish import Ending, json_option, output_option, saving, team_options, warn_only_option


@click.command()
@click.argument("run_dirs", nargs=-1, required=True, metavar="RUN_DIR...")
@output_option
@json_option
@warn_only_option
@team_options
def merge(
    run_dirs: tuple[str, ...],
    output: Path | None,
    as_json: bool,
    warn_only: bool,
    baseline: str | None,
    gate: str | None,
    store: str | None,
) -> None:
    """Put the shards of a run together as one run.

    It needs no case files. The cases of a missing shard are skipped, so such a merge does not pass. A folder that is
    no run stands for the runs below it.

    \b
    Example:
      dryrig run --shard 1/2; dryrig run --shard 2/2
      dryrig merge latest~1 latest --output reports/
    """
    from dryrig.config import find_config
    from dryrig.runs import merge as merging

    config = find_config()
    parts, write_reports = merging.open_parts(run_dirs, config.root), saving(output)
    ending = Ending(config, baseline=baseline, gate=gate, store=store, warn_only=warn_only)
    result = merging.merge(parts, config.root)
    sys.exit(ending.conclude(result, write_reports, as_json=as_json))
