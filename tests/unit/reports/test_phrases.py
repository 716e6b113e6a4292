import pytest

from dryrig.reports import phrases
from support.report_data import run_result


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({}, "unknown"),
        ({"known_cost_usd": 0.5}, "unknown; at least 0.5000 USD"),
        ({"cost_usd": 0.0}, "0.0000 USD"),
        ({"cost_usd": 1.0, "cost_sources": ("priced",)}, "1.0000 USD (at the configured price)"),
    ],
)
def test_an_unknown_cost_is_not_shown_as_zero(fields, expected):
    assert phrases.cost(run_result(**fields)) == expected
