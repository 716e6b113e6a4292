"""The measurements of an eval case, as tables."""

from __future__ import annotations

from collections.abc import Iterator

from dryrig.core.text import shorten
from dryrig.reports import phrases
from dryrig.reports.tables import Table
from dryrig.runs.results import CaseResult, Rate

_MAX_PROMPTS = 30
_MAX_MATRIX_COLUMNS = 12


def tables(case: CaseResult) -> list[Table]:
    """Return the case's rates, selection matrix, arms and comparisons, leaving out those that are empty."""
    matrices = _matrix_tables(case) if case.kind == "selection" else ()
    return [table for table in (_rate_table(case), *matrices, _arm_table(case), _lift_table(case)) if table.rows]


def rate_label(rate: Rate, case: CaseResult) -> str:
    """Return the name of a rate, with the arm or skill that it belongs to."""
    name = rate.name if case.kind == "ab" else rate.name.replace("_", " ")
    skill = rate.skill if case.kind == "selection" else ""
    return ": ".join(filter(None, (rate.arm, skill, name)))


def _rate_table(case: CaseResult) -> Table:
    """Return the overall rates. Only a trigger case also lists its prompts, since other kinds have too many."""
    rows = []
    for overall in case.rates:
        if overall.prompt:
            continue
        rows.append(_rate_row(rate_label(overall, case), overall))
        if case.kind == "trigger":
            prompts = sorted((rate for rate in case.rates if rate.prompt and rate.name == overall.name), key=_score)
            rows += [_rate_row(f"  {shorten(rate.prompt, 100)}", rate) for rate in prompts[:_MAX_PROMPTS]]
            if len(prompts) > _MAX_PROMPTS:
                rows.append([f"  and {len(prompts) - _MAX_PROMPTS} more", "", "", "", ""])
    interval = f"{case.rates[0].confidence * 100:g}% interval" if case.rates else ""
    head = ["", "rate", interval, "hits", "errors"]
    if any(rate.errors for rate in case.rates):
        return Table(head, rows)
    return Table(head[:-1], [row[:-1] for row in rows])


def _score(rate: Rate) -> float:
    """Return a sort key that puts the worst rates first."""
    if rate.rate is None:
        return -1
    return 1 - rate.rate if rate.lower_is_better else rate.rate


def _rate_row(label: str, rate: Rate) -> list[str]:
    hits = f"{rate.hits}/{rate.trials}"
    return [label, _number(rate.rate, ".2f"), _interval(rate.interval, ".2f"), hits, str(rate.errors or "")]


def _matrix_tables(case: CaseResult) -> Iterator[Table]:
    """Yield the selection matrix in parts. Columns are numbered like the rows, since names would be too wide."""
    skills = [name for name in case.matrix if not name.startswith("(")]
    headings = {name: str(number) for number, name in enumerate(skills, start=1)}
    labels = {name: f"{number}. {name}" for name, number in headings.items()}
    for row in case.matrix.values():
        for name in row:
            headings.setdefault(name, shorten(name, 24))
    for start in range(0, len(headings), _MAX_MATRIX_COLUMNS):
        columns = list(headings)[start : start + _MAX_MATRIX_COLUMNS]
        rows = [
            [labels.get(name, "irrelevant"), *(str(row.get(fired, ".")) for fired in columns)]
            for name, row in case.matrix.items()
        ]
        yield Table(["prompts for \\ fired", *(headings[fired] for fired in columns)], rows)


def _arm_table(case: CaseResult) -> Table:
    rows = [
        [
            f"{arm.name} ({arm.model})" if arm.model else arm.name,
            arm.trials,
            f"{arm.cost_usd / arm.trials:.4f}" if arm.cost_usd is not None and arm.trials else "unknown",
            phrases.duration(arm.latency_ms.get("p50")),
            phrases.duration(arm.latency_ms.get("p95")),
        ]
        for arm in case.arms
    ]
    return Table(["arm", "trials", "USD a trial", "p50", "p95"], rows)


def _lift_table(case: CaseResult) -> Table:
    rows = [
        [
            f"{comparison.arm}: {comparison.name}",
            _number(comparison.difference, "+.2f"),
            _interval(comparison.interval, "+.2f"),
            _number(comparison.adjusted_p, ".3g"),
        ]
        for comparison in case.comparisons
    ]
    baseline = case.comparisons[0].baseline if case.comparisons else ""
    return Table([f"against {baseline}", "lift", "interval", "adjusted p"], rows)


def _number(value: float | None, spec: str) -> str:
    return "-" if value is None else format(value, spec)


def _interval(interval: tuple[float, float] | None, spec: str) -> str:
    return f"{interval[0]:{spec}} to {interval[1]:{spec}}" if interval else "-"
