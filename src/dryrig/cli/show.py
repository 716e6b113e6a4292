"""The `dryrig show` command."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import click

from dryrig.cli.console import echo
from dryrig.core.errors import InvalidInput
from dryrig.core.text import count, printable, shorten

if TYPE_CHECKING:
    from dryrig.runs.reader import SavedRun
    from dryrig.runs.results import CaseResult

_MAX_LISTED = 60
# A case that is named without a run is looked for in this many runs.
_RUNS_SEARCHED = 20


@click.command()
@click.argument("run_name", metavar="[RUN]", required=False)
@click.argument("case_name", metavar="[CASE]", required=False)
@click.option(
    "--trial", type=click.IntRange(1), metavar="N", help="The trial to print.  [default: the first that did not pass]"
)
@click.option(
    "--full", is_flag=True, help="Also print the CLI's system prompt, its tool definitions, and all of a long text."
)
def show(run_name: str | None, case_name: str | None, trial: int | None, full: bool) -> None:
    """Print one trial: its hooks' input and output, its calls and its requests.

    RUN is a run's folder, its name or the start of it, or `latest`, which is the default. CASE is a case's id, or a
    part that only one id has. With no CASE, it prints the first case that did not pass, or else lists the cases. Exits
    with 0 whatever the trial's outcome.

    \b
    Example:
      dryrig show
      dryrig show latest blocks-force-push --trial 2
    """
    from dryrig.config import find_config
    from dryrig.reports.phrases import unmet_cases
    from dryrig.runs.reader import open_run
    from dryrig.runs.trials import find_case

    project = find_config().root
    case: CaseResult | None
    if run_name and case_name is None:
        run, case = _open_run_or_case(run_name, project)
    else:
        run = open_run(run_name or "latest", project)
        case = None if case_name is None else find_case(run, case_name)
    unmet = unmet_cases(run.result)
    if case:
        echo(_case_lines(run, case, trial, full=full))
    elif unmet or len(run.result.cases) == 1:
        echo(_case_lines(run, (unmet or run.result.cases)[0], trial, full=full))
        if others := [other.id for other in unmet[1:]]:
            echo(printable(f"{count(len(others), 'other case')} did not pass: {shorten(', '.join(others), 300)}"))
    else:
        echo(_list_lines(run))


def _open_run_or_case(name: str, project: Path) -> tuple[SavedRun, CaseResult | None]:
    """Open the run of this name or, if there is none, the newest run with a case of this name."""
    from dryrig.runs.reader import SavedRun, open_run, run_folders
    from dryrig.runs.trials import find_case

    try:
        return open_run(name, project), None
    except InvalidInput as no_run:
        for folder in run_folders(project)[::-1][:_RUNS_SEARCHED]:
            with contextlib.suppress(InvalidInput):
                run = SavedRun(folder)
                if any(case.id == name for case in run.plan.cases):
                    return run, find_case(run, name)
        try:
            run = open_run("latest", project)
        except InvalidInput:
            raise no_run from None
        try:
            return run, find_case(run, name)
        except InvalidInput as no_case:
            raise InvalidInput(f"{no_run}\nRead as a case: {no_case}") from None


def _case_lines(run: SavedRun, case: CaseResult, number: int | None, *, full: bool) -> Iterator[str]:
    from dryrig.reports.terminal import case_lines
    from dryrig.reports.trial import trial_report
    from dryrig.runs.trials import first_unmet, trials_of

    if number and number > max(case.trials, 1):
        raise InvalidInput(f"there is no trial {number}: {case.id!r} has {count(case.trials, 'trial')} in {run.name}")
    trials = trials_of(run, [case.id])[case.id]
    chosen = [saved for saved in trials if number in (None, saved.result.trial)]
    trace = None
    if chosen:
        saved = first_unmet(chosen)
        trace = run.trace_of(saved)
        yield from trial_report(case, saved.result, trace, full=full)
    else:
        yield from case_lines(case, 2**31, show_rerun=False)
    yield ""
    if not trace:
        yield f"There is no trace to show: {_why_no_trace(run, has_run=bool(chosen))}."
    if len(trials) > 1:
        outcomes = ", ".join(f"{saved.result.trial} {saved.result.outcome}" for saved in trials)
        yield f"Trials, for --trial: {shorten(outcomes, 300)}"
    yield printable(f"From the run {run.name}")


def _why_no_trace(run: SavedRun, *, has_run: bool) -> str:
    if not run.is_evidence:
        return "this run only scored the lock"
    return "the trial ended before anything was recorded" if has_run else "the trial never ran"


def _list_lines(run: SavedRun) -> Iterator[str]:
    from dryrig.reports.terminal import outcome_label, single_line
    from dryrig.runs.trials import show_command

    cases = run.result.cases
    if not cases:
        raise InvalidInput(f"{run.name} has no cases: it ended before it had started any")
    for case in cases[:_MAX_LISTED]:
        yield f"{outcome_label(case.outcome)} {single_line(case.id)}"
    if len(cases) > _MAX_LISTED:
        yield f"and {len(cases) - _MAX_LISTED:,} more"
    yield ""
    yield printable(f"Every case passed. To see one: {show_command(str(run.path), cases[0].id)}")
