"""The geometry of the trend charts. The overview template draws them as SVG."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from dryrig.reports.phrases import duration
from dryrig.runs.comparison.trends import Trends

WIDTH, HEIGHT = 340, 124
LEFT, _RIGHT, _TOP, _BOTTOM = 58, 8, 8, 8


class ChartPoint(NamedTuple):
    x: float
    y: float
    run: str
    label: str


class ChartLine(NamedTuple):
    name: str
    css_class: str
    # SVG path data, with a gap for each run that has no value.
    path: str
    points: list[ChartPoint]


class Chart(NamedTuple):
    title: str
    # The y coordinate and label of each grid line.
    ticks: list[tuple[float, str]]
    lines: list[ChartLine]


def trend_charts(trends: Trends) -> list[Chart]:
    """Return the charts of pass rate, latency and cost, leaving out any that has no data."""
    latencies = [("p50", "accent", trends.p50_ms), ("p95", "error", trends.p95_ms)]
    charts = (
        _chart("Pass rate", trends.runs, [("", "pass", trends.pass_rate)], _percent, top=1.0),
        _chart("Latency", trends.runs, latencies, duration),
        _chart("Cost in USD", trends.runs, [("", "inconclusive", trends.cost_usd)], "{:.3g}".format),
    )
    return [chart for chart in charts if chart.lines]


def _percent(share: float) -> str:
    """Round down, so that only a run in which every case passed shows 100%."""
    return f"{math.floor(share * 1000 + 1e-6) / 10:g}%"


def _chart(
    title: str,
    runs: Sequence[str],
    series: Sequence[tuple[str, str, Sequence[float | None]]],
    format_value: Callable[[float], str],
    top: float | None = None,
) -> Chart:
    highest = top or _round_above(max((value or 0 for _, _, values in series for value in values), default=0))

    def y_of(value: float) -> float:
        return round(_TOP + (1 - value / highest) * (HEIGHT - _TOP - _BOTTOM), 1)

    lines = []
    for name, css_class, values in series:
        points, steps = [], []
        for index, value in enumerate(values):
            if value is not None:
                fraction = index / (len(runs) - 1) if len(runs) > 1 else 0.5
                x = round(LEFT + 6 + fraction * (WIDTH - LEFT - _RIGHT - 6), 1)
                points.append(ChartPoint(x, y_of(value), runs[index], format_value(value)))
                steps.append(f"{'L' if index and values[index - 1] is not None else 'M'}{x} {y_of(value)}")
        if points:
            lines.append(ChartLine(name, css_class, "".join(steps), points))
    return Chart(title, [(y_of(value), format_value(value)) for value in (0, highest / 2, highest)], lines)


def _round_above(value: float) -> float:
    """Return a round number, at least `value`, whose half is also round."""
    if value <= 0:
        return 2.0
    unit = 10.0 ** math.floor(math.log10(value))
    return next(step * unit for step in (2, 4, 6, 8, 10, 20) if step * unit >= value)
