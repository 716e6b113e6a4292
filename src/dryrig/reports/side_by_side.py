"""The table of cases that ran under several CLIs, with a column for each CLI."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable

from dryrig.core.text import shorten
from dryrig.reports.markup import cell
from dryrig.reports.tables import Table
from dryrig.runs.results import CaseResult, RunResult

_TITLE = "Side by side"
_MAX_CASES = 200
_NOT_RUN = "-"


def terminal_lines(run: RunResult, width: int) -> list[str]:
    """Return the table for a terminal, or nothing if fewer than two CLIs ran."""
    table = _build_table(run, _TITLE, check_prefix="  ", escape=shorten)
    return ["", *table.text_lines(width, align="left")] if table else []


def markdown_lines(run: RunResult) -> list[str]:
    """Return the table as a Markdown section, or nothing if fewer than two CLIs ran."""
    table = _build_table(run, "case", check_prefix="↳ ", escape=cell)
    return ["", f"## {_TITLE}", "", *table.markdown_lines(align="left")] if table else []


def _build_table(run: RunResult, corner: str, check_prefix: str, escape: Callable[[str, int], str]) -> Table | None:
    """List each case, followed by the checks on which the CLIs differ. Cases that differ come first."""
    groups: dict[tuple[str, str], dict[str, CaseResult]] = {}
    for case in run.cases:
        if case.cli:
            groups.setdefault((case.file, case.id.removesuffix(f"[{case.cli}]")), {})[case.cli] = case
    clis = list(dict.fromkeys(cli for group in groups.values() for cli in group))
    if len(clis) < 2:
        return None
    rows = []
    ordered = sorted(groups.items(), key=lambda item: len({case.outcome for case in item[1].values()}) == 1)
    for (_, case_id), group in ordered[:_MAX_CASES]:
        rows.append([escape(case_id, 80), *(group[cli].outcome if cli in group else _NOT_RUN for cli in clis)])
        for name, outcomes in _outcomes_by_check(group).items():
            if len({outcomes.get(cli) for cli in group}) > 1:
                rows.append([check_prefix + escape(name, 80), *(outcomes.get(cli, _NOT_RUN) for cli in clis)])
    if len(ordered) > _MAX_CASES:
        rows.append([f"and {len(ordered) - _MAX_CASES:,} more", *[""] * len(clis)])
    return Table([corner, *(escape(cli, 20) for cli in clis)], rows)


def _outcomes_by_check(group: dict[str, CaseResult]) -> dict[str, dict[str, str]]:
    """Return each check's outcome under each CLI. A repeated check name is numbered."""
    outcomes: dict[str, dict[str, str]] = {}
    for cli, case in group.items():
        seen: Counter[str] = Counter()
        for check in case.checks:
            seen[check.name] += 1
            name = check.name if seen[check.name] == 1 else f"{check.name} #{seen[check.name]}"
            outcomes.setdefault(name, {})[cli] = check.outcome
    return outcomes
