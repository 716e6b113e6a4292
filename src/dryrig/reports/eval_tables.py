"""The measures of a case with a real model, as tables that any report can lay out."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from dryrig.core.text import printable, shorten
from dryrig.reports import phrases
from dryrig.runs.results import CaseResult, Rate

_MOST_PROMPTS, _MOST_COLUMNS = 30, 12
_NARROWEST_LABEL = 16


class Table(NamedTuple):
    """The first column is a label, and the others are figures."""

    head: list[str]
    rows: list[list[str]]


def tables(case: CaseResult) -> list[Table]:
    found = [_rates(case), *(_matrix(case) if case.kind == "selection" else ()), _arms(case), _comparisons(case)]
    return [table for table in found if table.rows]


def as_text(table: Table, width: int = 78) -> list[str]:
    rows = [[printable(cell).replace("\n", " ") for cell in row] for row in (table.head, *table.rows)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    widths[0] = min(widths[0], max(width - sum(widths[1:]) - 2 * len(widths[1:]), _NARROWEST_LABEL))
    return [
        "  ".join([_cut(label, widths[0]), *map(str.rjust, figures, widths[1:])]).rstrip() for label, *figures in rows
    ]


def _cut(label: str, width: int) -> str:
    return label.ljust(width) if len(label) <= width else f"{label[: width - 3]}..."


def label(rate: Rate, case: CaseResult) -> str:
    name = rate.name.replace("_", " ") if case.kind != "ab" else rate.name
    return ": ".join(filter(None, (rate.arm, rate.skill if case.kind == "selection" else "", name)))


def _rates(case: CaseResult) -> Table:
    """A trigger case lists its prompts, those that went wrong first; with more measures they would drown the rest."""
    rows = []
    for rate in (rate for rate in case.rates if not rate.prompt):
        rows.append(_rate_row(label(rate, case), rate))
        prompts = [one for one in case.rates if one.prompt and one.name == rate.name and case.kind == "trigger"]
        prompts.sort(key=lambda one: -1 if one.rate is None else 1 - one.rate if one.lower_is_better else one.rate)
        rows += [_rate_row(f"  {shorten(one.prompt, 100)}", one) for one in prompts[:_MOST_PROMPTS]]
        rows += [[f"  and {len(prompts) - _MOST_PROMPTS} more", "", "", "", ""]] if prompts[_MOST_PROMPTS:] else []
    head = ["", "rate", f"{case.rates[0].confidence * 100:g}% interval" if case.rates else "", "hits", "errors"]
    columns = 5 if any(rate.errors for rate in case.rates) else 4
    return Table(head[:columns], [row[:columns] for row in rows])


def _rate_row(name: str, rate: Rate) -> list[str]:
    value = "-" if rate.rate is None else f"{rate.rate:.2f}"
    return [name, value, _span(rate.interval), f"{rate.hits}/{rate.trials}", str(rate.errors or "")]


def _span(interval: tuple[float, float] | None, sign: str = "") -> str:
    return f"{interval[0]:{sign}.2f} to {interval[1]:{sign}.2f}" if interval else "-"


def _matrix(case: CaseResult) -> Iterator[Table]:
    """Columns are numbered like the rows, since the names would not fit side by side."""
    skills = [name for name in case.matrix if not name.startswith("(")]
    others = dict.fromkeys(name for row in case.matrix.values() for name in row if name not in skills)
    columns = [(str(number), name) for number, name in enumerate(skills, start=1)]
    columns += [(shorten(name, 24), name) for name in others]
    labels = {name: f"{number}. {name}" for number, name in columns[: len(skills)]}
    for start in range(0, len(columns), _MOST_COLUMNS):
        part = columns[start : start + _MOST_COLUMNS]
        rows = [
            [labels.get(name, "irrelevant"), *(str(row.get(fired, ".")) for _, fired in part)]
            for name, row in case.matrix.items()
        ]
        yield Table(["prompts for \\ fired", *(head for head, _ in part)], rows)


def _arms(case: CaseResult) -> Table:
    rows = [
        [
            f"{arm.name} ({arm.model})" if arm.model else arm.name,
            str(arm.trials),
            f"{arm.cost_usd / arm.trials:.4f}" if arm.cost_usd is not None and arm.trials else "unknown",
            *(phrases.duration(arm.latency_ms.get(rank)) for rank in ("p50", "p95")),
        ]
        for arm in case.arms
    ]
    return Table(["arm", "trials", "USD a trial", "p50", "p95"], rows)


def _comparisons(case: CaseResult) -> Table:
    rows = [
        [
            f"{one.arm}: {one.name}",
            "-" if one.difference is None else f"{one.difference:+.2f}",
            _span(one.interval, "+"),
            "-" if one.adjusted_p is None else f"{one.adjusted_p:.3g}",
        ]
        for one in case.comparisons
    ]
    baseline = case.comparisons[0].baseline if case.comparisons else ""
    return Table([f"against {baseline}", "lift", "interval", "adjusted p"], rows)
