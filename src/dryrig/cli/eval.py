"""The `dryrig eval` command."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

import click

from dryrig.cli.common_options import FOLDER
from dryrig.cli.console import echo
from dryrig.cli.options import reject_empty, run_and_exit, run_options
from dryrig.core.text import printable


@click.command("eval")
@click.option(
    "--model", metavar="NAME", callback=reject_empty, help="The model to use, in place of the configured one."
)
@click.option(
    "--base-url",
    metavar="URL",
    callback=reject_empty,
    help="The model's endpoint, such as Anthropic's, OpenRouter's or a local server.",
)
@click.option("--update", is_flag=True, help="Write the evidence to the lock.")
@click.option("--check", is_flag=True, help="Score the lock instead of running anything. Needs no model, key or CLI.")
@click.option(
    "--lock",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="FILE",
    help="The lock's file.  [default: dryrig.lock.json]",
)
@click.option("--record", type=FOLDER, metavar="DIR", help="Write the trials to DIR as scripted cases.")
@click.option("--judge-model", metavar="NAME", callback=reject_empty, help="The model that grades rubrics.")
@click.option("--judge-url", metavar="URL", callback=reject_empty, help="The judge's endpoint.")
@run_options
def command(check: bool, record: Path | None, **options: Any) -> None:
    """Run the cases that need a real model. This costs money.

    These are trigger, selection and ab cases, agent cases with no script, and cases with a rubric. The key is read from
    ANTHROPIC_API_KEY or the CLI's other usual variables, and the code under test never receives it. The exit statuses
    are those of `dryrig run`.

    \b
    Example:
      dryrig eval --model claude-sonnet-4-5 --max-cost 2 --update
      dryrig eval --check
    """
    from dryrig.evals.suite import EvalOptions, run_evals

    models = {name: options.pop(name) for name in ("model", "base_url", "judge_model", "judge_url")}
    options["record"] = record and Path(os.path.abspath(record))
    options["show_plan"] = lambda lines: echo([printable(line) for line in lines], err=True)
    run_and_exit(run_evals, EvalOptions, {"live": True, "from_lock": check, **models}, **options)
