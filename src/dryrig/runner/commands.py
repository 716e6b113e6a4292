"""Which command decides a case, and with which arguments it is run again."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import msgspec

from dryrig.cases.case import Case
from dryrig.cases.conversations import groups
from dryrig.runner.scoring import waits_only_for_eval
from dryrig.runs.results import CaseResult, as_argument


def left_for_eval(cases: Sequence[Case], results: Sequence[CaseResult]) -> tuple[str, ...]:
    return tuple(case.id for case, result in zip(cases, results, strict=True) if waits_only_for_eval(case, result))


def with_rerun(
    cases: Sequence[Case], results: list[CaseResult], options: Sequence[str], *, live: bool = False
) -> Iterator[CaseResult]:
    """`live` says that the run is one of `dryrig eval`."""
    files: dict[str, list[str]] = {}
    if any(result.outcome != "pass" and result.kind == "pipeline" for result in results):
        for group in groups(cases):
            files |= dict.fromkeys((case.id for case in group), sorted({case.document.file for case in group}))
    for case, result in zip(cases, results, strict=True):
        is_live = live or waits_only_for_eval(case, result)
        if is_live or (result.outcome != "pass" and result.kind == "pipeline"):
            others = (as_argument(file) for file in files.get(result.id, ()) if file != result.file)
            command = "eval" if is_live else "run"
            result = msgspec.structs.replace(result, rerun_arguments=(*others, *options), command=command)
        if case.no_sandbox:
            result = msgspec.structs.replace(result, rerun_arguments=(*result.rerun_arguments, "--no-sandbox"))
        yield result
