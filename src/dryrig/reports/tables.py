"""The tables that several reports show: the measurements of an eval case, and CLIs side by side."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import Any

from dryrig.core.text import printable, shorten
from dryrig.reports.phrases import duration
from dryrig.runs.results import CaseResult, Rate, RunResult

# Rows of equal length. The first row is the header, and the first column holds labels.
Table = list[list[Any]]

_MIN_LABEL_WIDTH = 16
_MAX_PROMPTS = 30
_MAX_MATRIX_COLUMNS = 12
_MAX_CASES = 200


def text_lines(table: Table, width: int = 78, *, align_left: bool = False) -> list[str]:
    """Lay out a table for a terminal. Labels are truncated to fit in `width`."""
    rows = [[printable(str(value)).replace("\n", " ") for value in row] for row in table]
    label_width, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    label_width = min(label_width, max(width - sum(widths) - 2 * len(widths), _MIN_LABEL_WIDTH))
    pad = str.ljust if align_left else str.rjust
    lines = []
    for label, *values in rows:
        fitted = label.ljust(label_width) if len(label) <= label_width else f"{label[: label_width - 3]}..."
        lines.append("  ".join([fitted, *map(pad, values, widths)]).rstrip())
    return lines


def measurements(case: CaseResult) -> list[Table]:
    """Return an eval case's rates, selection matrix, arms and comparisons, leaving out those that are empty."""
    tables = [_rates(case), *_selection_matrix(case), _arms(case), _lifts(case)]
    return [table for table in tables if len(table) > 1]


def rate_label(rate: Rate, case: CaseResult) -> str:
    """Return the name of a rate, with the arm or skill that it belongs to."""
    name = rate.name if case.kind == "ab" else rate.name.replace("_", " ")
    return ": ".join(filter(None, (rate.arm, rate.skill if case.kind == "selection" else "", name)))


def side_by_side(run: RunResult, corner: str, check_prefix: str) -> Table:
    """Return each case's outcome by CLI, and the checks on which the CLIs differ. It is empty unless several ran."""
    groups: dict[tuple[str, str], dict[str, CaseResult]] = {}
    for case in run.cases:
        if case.cli:
            groups.setdefault((case.file, case.id.removesuffix(f"[{case.cli}]")), {})[case.cli] = case
    clis = list(dict.fromkeys(cli for group in groups.values() for cli in group))
    if len(clis) < 2:
        return []
    table = [[corner, *(shorten(cli, 20) for cli in clis)]]
    differing_first = sorted(groups.items(), key=lambda item: len({case.outcome for case in item[1].values()}) == 1)
    for (_, case_id), group in differing_first[:_MAX_CASES]:
        table.append([shorten(case_id, 80), *(group[cli].outcome if cli in group else "-" for cli in clis)])
        for name, outcomes in _outcomes_by_check(group).items():
            if len({outcomes.get(cli) for cli in group}) > 1:
                table.append([check_prefix + shorten(name, 78), *(outcomes.get(cli, "-") for cli in clis)])
    if len(groups) > _MAX_CASES:
        table.append([f"and {len(groups) - _MAX_CASES:,} more", *[""] * len(clis)])
    return table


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


def _rates(case: CaseResult) -> Table:
    """Return the overall rates. Only a trigger case also lists its prompts, since other kinds have too many."""
    table = [["", "rate", f"{case.rates[0].confidence * 100:g}% interval", "hits", "errors"]]
    for overall in (rate for rate in case.rates if not rate.prompt):
        table.append(_rate_row(rate_label(overall, case), overall))
        if case.kind == "trigger":
            prompts = sorted((rate for rate in case.rates if rate.prompt and rate.name == overall.name), key=_score)
            table += [_rate_row(f"  {shorten(rate.prompt, 100)}", rate) for rate in prompts[:_MAX_PROMPTS]]
            if len(prompts) > _MAX_PROMPTS:
                table.append([f"  and {len(prompts) - _MAX_PROMPTS} more", "", "", "", ""])
    return table if any(rate.errors for rate in case.rates) else [row[:-1] for row in table]


def _score(rate: Rate) -> float:
    """Return a sort key that puts the worst rates first."""
    if rate.rate is None:
        return -1
    return 1 - rate.rate if rate.lower_is_better else rate.rate


def _rate_row(label: str, rate: Rate) -> list[Any]:
    hits = f"{rate.hits}/{rate.trials}"
    return [label, _number(rate.rate, ".2f"), _interval(rate.interval, ".2f"), hits, rate.errors or ""]


def _selection_matrix(case: CaseResult) -> Iterator[Table]:
    """Yield the matrix in parts. Columns are numbered like the rows, since names would be too wide."""
    if case.kind != "selection":
        return
    numbers = {name: number for number, name in enumerate((key for key in case.matrix if not key.startswith("(")), 1)}
    fired = list(dict.fromkeys([*numbers, *(name for row in case.matrix.values() for name in row)]))
    for start in range(0, len(fired), _MAX_MATRIX_COLUMNS):
        columns = fired[start : start + _MAX_MATRIX_COLUMNS]
        table: Table = [["prompts for \\ fired", *(numbers.get(name, shorten(name, 24)) for name in columns)]]
        for name, row in case.matrix.items():
            label = f"{numbers[name]}. {name}" if name in numbers else "irrelevant"
            table.append([label, *(row.get(column, ".") for column in columns)])
        yield table


def _arms(case: CaseResult) -> Table:
    table: Table = [["arm", "trials", "USD a trial", "p50", "p95"]]
    for arm in case.arms:
        name = f"{arm.name} ({arm.model})" if arm.model else arm.name
        cost = f"{arm.cost_usd / arm.trials:.4f}" if arm.cost_usd is not None and arm.trials else "unknown"
        table.append([name, arm.trials, cost, *(duration(arm.latency_ms.get(rank)) for rank in ("p50", "p95"))])
    return table


def _lifts(case: CaseResult) -> Table:
    baseline = case.comparisons[0].baseline if case.comparisons else ""
    table = [[f"against {baseline}", "lift", "interval", "adjusted p"]]
    for lift in case.comparisons:
        figures = _number(lift.difference, "+.2f"), _interval(lift.interval, "+.2f"), _number(lift.adjusted_p, ".3g")
        table.append([f"{lift.arm}: {lift.name}", *figures])
    return table


def _number(value: float | None, spec: str) -> str:
    return "-" if value is None else format(value, spec)


def _interval(interval: tuple[float, float] | None, spec: str) -> str:
    return f"{interval[0]:{spec}} to {interval[1]:{spec}}" if interval else "-"
