"""Significance tests."""

import random

import pytest

from dryrig.core.stats.significance import compare_rates, holm, mann_whitney, wilcoxon_signed_rank


def test_no_evidence_is_no_difference():
    assert mann_whitney([], [1]) == mann_whitney([2] * 30, [2] * 30) == wilcoxon_signed_rank([0, 0]) == 1
    assert compare_rates([(3, 3)] * 9, [(3, 3)] * 9).p_value == 1
    with pytest.raises(ValueError, match="at least one trial"):
        compare_rates([(1, 1), (0, 0)], [(0, 0), (1, 1)])


def test_holm():
    assert holm([0.01, 0.04, 0.03, 0.005]) == pytest.approx([0.03, 0.06, 0.06, 0.02])
    assert (holm([]), holm([0.9, 0.8])) == ([], [1, 1])
    draw = random.Random(6)
    assert 0.03 < sum(min(holm([draw.random() for _ in range(20)])) <= 0.05 for _ in range(2000)) / 2000 < 0.065
