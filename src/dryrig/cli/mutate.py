"""The `dryrig mutate` command."""

from __future__ import annotations

import json
import sys
from typing import Any

import click

from dryrig.cli.common_options import json_option, paths_argument
from dryrig.cli.console import echo, warn, width


@click.command()
@paths_argument
@click.option(
    "--filter",
    "filters",
    multiple=True,
    metavar="TEXT",
    help="Use only the cases with TEXT in their id or as a tag. id=ID matches one id exactly. May be repeated.",
)
@click.option(
    "--file", "files", multiple=True, metavar="PATH", help="Mutate only this file, folder or glob. May be repeated."
)
@click.option(
    "--operator",
    "operators",
    multiple=True,
    metavar="NAME",
    help="Use only this operator, as --list names it. May be repeated.",
)
@click.option(
    "--max-mutants", type=click.IntRange(1), metavar="N", help="Try a sample of N mutants, which is the same each time."
)
@click.option("--list", "only_list", is_flag=True, help="List the mutants, and run nothing.")
@click.option(
    "--no-explore",
    is_flag=True,
    help="Do not look for what a survivor does differently. No case is then offered, and no mutant is equivalent.",
)
@click.option(
    "--budget",
    type=float,
    default=1,
    metavar="N",
    help="Explore survivors with N times the usual number of runs.  [default: 1]",
)
@click.option(
    "--concurrency",
    type=click.IntRange(1, 256),
    metavar="N",
    help="Try N mutants at once.  [default: `concurrency` in dryrig.toml, or 4]",
)
@click.option("-v", "--verbose", is_flag=True, help="Also list the killed mutants, each with its case.")
@json_option
def mutate(
    only_list: bool,
    no_explore: bool,
    budget: float,
    concurrency: int | None,
    verbose: bool,
    as_json: bool,
    **options: Any,
) -> None:
    """Break a plugin in many small ways, to see if its cases notice.

    Each PATH holds cases, as for `dryrig run`. The plugins, projects and scripts that they test are mutated on a copy,
    and always run sandboxed. Cases that need a pipeline or a real model are never run. Exits with 0 if the cases kill
    every mutant that makes a difference, 1 if one survives, and 3 if nothing was killed or a mutant could not be tried.

    \b
    Example:
      dryrig mutate
      dryrig mutate tests/ --file hooks/guard.sh --operator negate-condition
      dryrig mutate --list
    """
    from dryrig.mutation import report
    from dryrig.mutation.api import Mutation
    from dryrig.reports.progress import counted_progress

    mutation = Mutation(warn=warn, **options)
    if only_list:
        status, data = 0, report.list_json(mutation.mutants, mutation.total)
        lines = report.mutant_list(mutation.mutants, mutation.total)
    else:
        run = mutation.run(
            concurrency=concurrency,
            explore=not no_explore,
            budget=budget,
            progress=lambda total, noun: counted_progress(total, noun, report.tally),
        )
        status, data = run.exit_status, report.mutation_json(run)
        lines = report.mutation_report(run, width(), verbose=verbose)
    echo(json.dumps(mutation.redactor.clean(data), indent=2) if as_json else map(mutation.redactor.text, lines))
    sys.exit(status)
