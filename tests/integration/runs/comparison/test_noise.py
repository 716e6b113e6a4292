import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import false_discovery_control

from dryrig.runs.comparison.noise import benjamini_hochberg


@given(st.lists(st.floats(0, 1), min_size=1, max_size=8))
def test_the_correction_agrees_with_scipy(p_values):
    adjusted = benjamini_hochberg(dict(enumerate(p_values)), len(p_values))
    assert [adjusted[index] for index in range(len(p_values))] == pytest.approx(list(false_discovery_control(p_values)))
