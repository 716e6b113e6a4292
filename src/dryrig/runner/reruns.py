"""The commands that reports show for running a case again, or for resuming a run."""

from __future__ import annotations

from collections.abc import Sequence

from msgspec.structs import replace

from dryrig.cases.case import Case
from dryrig.cases.conversations import groups
from dryrig.files.documents import display_path
from dryrig.runs.results import CaseResult, RunResult, as_argument
from dryrig.runs.selection import Selection, option_name


def with_reruns(run: RunResult, cases: Sequence[Case], options: Sequence[str]) -> RunResult:
    """Give each case's result the command and arguments that run it again, and list the cases left for an eval."""
    # A fixture's rerun needs the other files of its conversation.
    files: dict[str, list[str]] = {}
    if any(result.outcome != "pass" and result.kind == "pipeline" for result in run.cases):
        for group in groups(cases):
            files |= dict.fromkeys((case.id for case in group), sorted({case.document.file for case in group}))
    results, left_out = [], []
    for case, result in zip(cases, run.cases, strict=True):
        command = run.command
        if command == "run" and _waits_only_for_eval(case, result):
            command = "eval"
            left_out.append(case.id)
        if command == "eval" or (result.outcome != "pass" and result.kind == "pipeline"):
            others = [as_argument(file) for file in files.get(result.id, ()) if file != result.file]
            result = replace(result, rerun_arguments=(*others, *options), command=command)
        if case.no_sandbox:
            result = replace(result, rerun_arguments=(*result.rerun_arguments, "--no-sandbox"))
        results.append(result)
    return replace(run, cases=tuple(results), left_out=tuple(left_out))


def _waits_only_for_eval(case: Case, result: CaseResult) -> bool:
    """Return whether everything that needs no real model has passed, and something that needs one remains."""
    if result.outcome != "skipped":
        return False
    unmet = [(row.name, row.outcome) for row in result.unmet]
    return case.needs_a_model or unmet == [(row.name, row.outcome) for row in case.skipped_rubrics]


def resume_arguments(selection: Selection, saved: Selection) -> list[str]:
    """Return the arguments that `--resume` needs to continue with `selection`, where the folder holds `saved`."""
    arguments = []
    if selection.paths != saved.paths:
        arguments += [as_argument(display_path(path)) for path in selection.paths] or ["--all"]
    if selection.filters != saved.filters:
        arguments += [word for text in selection.filters for word in ("--filter", text)]
    if selection.trials != saved.trials:
        arguments += ["--trials", str(selection.trials)]
    if selection.shard and selection.shard != saved.shard:
        arguments += ["--shard", "{}/{}".format(*selection.shard)]
    for name in ("url", "base_url", "judge_url"):
        if getattr(selection, name) == "":
            arguments += [option_name(name), "URL"]
    # The folder keeps the limit too, but showing it lets the user raise it.
    if selection.max_cost is not None:
        arguments += ["--max-cost", f"{selection.max_cost:.15g}"]
    return arguments
