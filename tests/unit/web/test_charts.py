from dryrig.runs.comparison.trends import Trends
from dryrig.web.charts import trend_charts


def test_charts_leave_a_gap_for_a_missing_value_and_never_round_up_to_100_percent():
    trends = Trends(
        runs=("a", "b", "c"), pass_rate=(0.0, 1.0, 0.9999), p50_ms=(5, None, 700), p95_ms=(), cost_usd=(None,) * 3
    )
    rate, latency = trend_charts(trends)
    low, high, nearly = rate.lines[0].points
    assert (low.y, high.y, nearly.label) == (rate.ticks[0][0], rate.ticks[2][0], "99.9%")
    assert latency.lines[0].path.count("M") == 2
    assert [label for _, label in latency.ticks][1:] == ["400 ms", "800 ms"]
