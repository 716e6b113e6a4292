"""The short timelines that the terminal report adds to the cases that did not pass."""

from __future__ import annotations

import contextlib
import textwrap
from pathlib import Path

from dryrig.core.errors import InvalidInput
from dryrig.core.text import printable
from dryrig.reports.timeline import timeline_lines
from dryrig.runs.reader import SavedRun
from dryrig.runs.results import RunResult
from dryrig.runs.trials import first_unmet, show_command, trials_of

MAX_TIMELINES = 5
MAX_LINES = 20

_INDENT = " " * 13


def failure_timelines(result: RunResult, width: int) -> dict[str, list[str]]:
    """Return the lines to add to each case, by id: a timeline for the first few, and for all the command to show it."""
    failed = [case.id for case in result.cases if case.outcome not in ("pass", "skipped") and case.trials]
    lines: dict[str, list[str]] = {case_id: [] for case_id in failed}
    # The result is printed even if its folder cannot be read.
    with contextlib.suppress(InvalidInput):
        run = SavedRun(Path(result.run_dir))
        if not run.is_evidence:
            return {}
        for case_id, trials in trials_of(run, failed[:MAX_TIMELINES]).items():
            saved = first_unmet(trials) if trials else None
            trace = saved and run.trace_of(saved)
            if saved and trace and (timeline := timeline_lines(trace, MAX_LINES)):
                lines[case_id] = [f"timeline of trial {saved.result.trial}:" if trials[1:] else "timeline:"]
                for line in timeline:
                    lines[case_id] += textwrap.wrap(line, width, subsequent_indent=_INDENT, break_on_hyphens=False)
    for case_id in failed:
        lines[case_id].append(printable(f"show:     {show_command(result.run_dir, case_id)}"))
    return lines
