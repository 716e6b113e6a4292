"""The geometry of the trend charts. The template draws it as SVG."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from dryrig.reports.phrases import duration
from dryrig.runs.trends import Trends

WIDTH, HEIGHT = 340, 124
LEFT, _RIGHT, _TOP, _BOTTOM = 58, 8, 8, 8


class Point(NamedTuple):
    x: float
    y: float
    run: str
    label: str


class Line(NamedTuple):
    name: str
    tone: str
    # A run without the figure leaves a gap.
    path: str
    points: list[Point]


class Chart(NamedTuple):
    title: str
    ticks: list[tuple[float, str]]
    lines: list[Line]


def trend_charts(trends: Trends) -> list[Chart]:
    """Those for which some run has a figure."""
    latencies = [("p50", "accent", trends.p50_ms), ("p95", "error", trends.p95_ms)]
    charts = (
        _chart("Pass rate", trends.runs, [("", "pass", trends.pass_rate)], _percent, top=1.0),
        _chart("Latency", trends.runs, latencies, duration),
        _chart("Cost in USD", trends.runs, [("", "inconclusive", trends.cost_usd)], "{:.3g}".format),
    )
    return [chart for chart in charts if chart.lines]


def _percent(share: float) -> str:
    """Rounded down, so that only a run in which every case passed shows 100%."""
    return f"{math.floor(share * 1000 + 1e-6) / 10:g}%"


def _chart(
    title: str,
    runs: Sequence[str],
    series: Sequence[tuple[str, str, Sequence[float | None]]],
    words: Callable[[float], str],
    top: float | None = None,
) -> Chart:
    highest = top or _round_above(max((value or 0 for _, _, values in series for value in values), default=0))

    def height(value: float) -> float:
        return round(_TOP + (1 - value / highest) * (HEIGHT - _TOP - _BOTTOM), 1)

    lines = []
    for name, tone, values in series:
        points, steps = [], []
        for index, value in enumerate(values):
            if value is not None:
                along = index / (len(runs) - 1) if len(runs) > 1 else 0.5
                x = round(LEFT + 6 + along * (WIDTH - LEFT - _RIGHT - 6), 1)
                points.append(Point(x, height(value), runs[index], words(value)))
                steps.append(f"{'L' if index and values[index - 1] is not None else 'M'}{x} {height(value)}")
        lines += [Line(name, tone, "".join(steps), points)] if points else []
    return Chart(title, [(height(value), words(value)) for value in (0, highest / 2, highest)], lines)


def _round_above(value: float) -> float:
    """A number at or above `value` whose half is round too."""
    if value <= 0:
        return 2.0
    unit = 10.0 ** math.floor(math.log10(value))
    return next(step * unit for step in (2, 4, 6, 8, 10, 20) if step * unit >= value)
