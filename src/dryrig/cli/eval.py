"""`dryrig eval`."""

from __future__ import annotations

import os
import sys
from pathlib import Path
from typing import Any

import click

from dryrig.cli.console import say, warn
from dryrig.cli.finish import Ending, team_options
from dryrig.cli.options import run_options
from dryrig.core.text import printable


@click.command("eval")
@click.option("--model", metavar="NAME", help="The model to ask, in place of the configured one.")
@click.option("--base-url", metavar="URL", help="Its endpoint: Anthropic's, OpenRouter or a local server.")
@click.option("--update", is_flag=True, help="Write the evidence to the lock.")
@click.option("--check", is_flag=True, help="Score the lock, with no model, key or CLI.")
@click.option(
    "--lock",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="FILE",
    help="The lock.  [default: dryrig.lock.json]",
)
@click.option(
    "--record",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="Write the trials there as scripted cases.",
)
@click.option("--judge-model", metavar="NAME", help="The model that grades rubrics.")
@click.option("--judge-url", metavar="URL", help="The judge's endpoint.")
@run_options
@team_options
def command(
    paths: tuple[Path, ...],
    filters: tuple[str, ...],
    everything: bool,
    trials: int | None,
    concurrency: int | None,
    as_json: bool,
    warn_only: bool,
    resume: Path | None,
    shard: tuple[int, int] | None,
    update: bool,
    check: bool,
    lock: Path | None,
    record: Path | None,
    **given: Any,
) -> None:
    """Run the cases that need a real model. This spends.

    These are trigger, selection and ab cases, agent cases with no script, and cases with a rubric. The key is read from
    ANTHROPIC_API_KEY or the CLI's other usual variables, and never enters a run.

    \b
    Example:
      dryrig eval --model claude-sonnet-4-5 --max-cost 2 --update
      dryrig eval --check
    """
    from dryrig.config import find_config
    from dryrig.evals.suite import EvalJob, EvalOptions
    from dryrig.reports.progress import progress
    from dryrig.runs.folder import RunFolder, Selection

    folder = RunFolder.open(resume) if resume else None
    earlier = folder.selection if folder else Selection()
    models = {name: given.pop(name) for name in ("model", "base_url", "judge_model", "judge_url")}
    for name in (name for name, value in models.items() if value == ""):
        raise click.BadParameter("it is empty", param_hint=f"--{name.replace('_', '-')}")
    selection = Selection(
        paths=tuple(map(os.path.abspath, paths)) or (() if everything else earlier.paths),
        filters=filters or earlier.filters,
        trials=trials or earlier.trials,
        shard=shard or earlier.shard,
        url=earlier.url,
        live=True,
        from_lock=check,
        **{name: value or getattr(earlier, name) for name, value in models.items()},
    )
    options = EvalOptions(update=update, lock=lock, record=record and Path(os.path.abspath(record)))
    config, team = find_config(), {name: given.pop(name) for name in ("baseline", "gate", "store")}
    # A configured gate waits for fixtures to be stable, which is no reason to let a stale lock through.
    ending = Ending(config, warn_only=warn_only, gated=not check, **team)
    job = EvalJob(config, selection, options, resumed=folder, warn=warn, **given)
    if plan := [printable(line) for line in job.plan()]:
        say(plan, err=True)
    with progress(job.planned) as on_trial:
        result = job.execute(concurrency, on_trial)

    status = ending.conclude(result, job.write_reports, as_json=as_json)
    if result.interrupted:
        raise KeyboardInterrupt
    sys.exit(status)
