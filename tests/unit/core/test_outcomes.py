"""The order of outcomes."""

from dryrig.core.outcomes import worst


def test_the_order_of_outcomes():
    order = ["fail", "error", "inconclusive", "skipped", "pass"]
    assert [worst(reversed(order[start:])) for start in range(5)] == order
    assert worst([]) != "pass"
