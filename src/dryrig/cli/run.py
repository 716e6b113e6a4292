"""The `dryrig run` command."""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from dryrig.cli.common_options import fail_under_option
from dryrig.cli.console import echo, warn
from dryrig.cli.options import run_and_exit, run_options

if TYPE_CHECKING:
    from dryrig.cases.case import Case


@click.command()
@run_options
@click.option(
    "--coverage",
    is_flag=True,
    help="List the components, matchers, permission rules and hook lines that no case reaches. With --output, also "
    "write LCOV, and annotated source in the HTML report.",
)
@fail_under_option
@click.option(
    "--failed",
    is_flag=True,
    help="Run only the cases that did not pass when they last ran. If there are none, run them all.",
)
@click.option(
    "--update-pins",
    is_flag=True,
    help="First pin what the plugin does now, in the selected cases that dryrig wrote, and show the difference.",
)
@click.option("--watch", is_flag=True, help="Run again whenever a case, or a file that one uses, changes.")
# `--watch` starts each run with this option. The run writes the path of its folder to the file.
@click.option("--watched", type=click.Path(path_type=Path), hidden=True)
def run(watch: bool, coverage: bool, update_pins: bool, fail_under: float | None, **options: Any) -> None:
    """Run the cases in files and folders.

    With no PATH, it runs the `paths` of dryrig.toml, or else fixtures/, docs/fixtures/ and every *.dryrig.* file.
    Cases that need a real model are skipped. Exits with 0 if the rest pass, 1 if a check fails, and 3 if a case
    cannot run or is undecided.

    \b
    Example:
      dryrig run tests/ --filter guard --output reports/
      dryrig run fixtures/ --url http://127.0.0.1:8000/dispatch --trials 5
      dryrig run --coverage --fail-under 90
      dryrig run --update-pins
      dryrig run --failed --watch
      dryrig run --baseline latest --gate stable
    """
    if options["resume"] and (watch or options["failed"]):
        raise click.UsageError("--resume continues one run, so it cannot be used with --failed or --watch")
    if options["shard"] and options["failed"]:
        raise click.UsageError("--failed cannot be used with --shard, since each machine knows only its own failures")
    if coverage := coverage or fail_under is not None:
        if options["dask"]:
            raise click.UsageError("--coverage cannot be used with --dask; split the run with --shard, and merge it")
        if options["shard"] and fail_under is not None:
            raise click.UsageError("a shard covers only a part; give --fail-under to `dryrig merge`")
    if update_pins:
        if watch or any(options[name] for name in ("resume", "shard", "dask", "failed")):
            raise click.UsageError("--update-pins cannot be used with --watch, --resume, --shard, --dask or --failed")
        options["filters"] = _update_pins(
            options["paths"], options["filters"], options["no_sandbox"], options["as_json"]
        )
    if watch and not options["watched"]:
        from dryrig.cli.watch import Watcher
        from dryrig.runs.selection import Selection

        selection = Selection(paths=tuple(map(os.path.abspath, options["paths"])), filters=options["filters"])
        Watcher(sys.argv[1:], selection, options["output"], options["max_cost"]).watch()
    from dryrig.runner.suite import RunOptions, run_suite

    if coverage:
        from dryrig.coverage.suite import run_with_coverage

        run_and_exit(functools.partial(run_with_coverage, fail_under=fail_under), RunOptions, {}, **options)
    run_and_exit(run_suite, RunOptions, {}, **options)


def _update_pins(paths: Sequence[Path], filters: tuple[str, ...], no_sandbox: bool, as_json: bool) -> tuple[str, ...]:
    """Update the selected cases, and return the filters that select them now, since an update may change an id."""
    from dryrig.audit.pool import thread_pool
    from dryrig.cases.case import EXACT_ID
    from dryrig.cases.discovery import find_cases, select
    from dryrig.config import find_config
    from dryrig.pins.api import update_pins
    from dryrig.reports.pins import pin_report

    def found() -> list[Case]:
        return find_cases(list(map(Path, paths)), find_config(), lambda _: None, each_path=True)

    cases = select(found(), filters, None)
    ids, result = {case.id for case in cases}, None
    with thread_pool(None) as pool:
        for result in update_pins(cases, no_sandbox=no_sandbox, mapper=pool.map):
            echo([*pin_report(result), ""], err=as_json)
            ids.update(change.case for change in result.changes)
    if not result:
        warn("none of these cases has a pin that dryrig wrote; `dryrig audit --write-cases` writes such cases")
    return tuple(EXACT_ID + case.id for case in found() if case.id in ids) if filters else ()
