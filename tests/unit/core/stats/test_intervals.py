"""Rates and their intervals."""

import math

import pytest

from dryrig.core.stats.intervals import TrialsNeeded, clustered_interval, more_needed, wilson_interval


def test_each_prompt_weighs_the_same_and_one_without_trials_is_left_out():
    assert clustered_interval([(9, 9), (0, 1), (0, 0)]).value == 0.5
    assert clustered_interval([(7, 10), (9, 10), (4, 5)]).value == 0.8
    assert clustered_interval([(4, 5), (0, 0)]) == wilson_interval(4, 5)
    for counts in ([], [(0, 0)], [(3, 2)], [(-1, 2)]):
        with pytest.raises(ValueError, match="trial"):
            clustered_interval(counts)


def test_what_more_would_decide():
    assert more_needed([(5, 5)], 0.8) == TrialsNeeded(11, 0)
    assert more_needed([(16, 16)], 0.8) == more_needed([(0, 5)], 0.8) == TrialsNeeded(0, 0)
    # Repeating prompts that always fire says nothing new about other prompts.
    prompts = math.ceil(math.log(0.025) / math.log(0.8))
    assert more_needed([(3, 3)] * 2, 0.8) == TrialsNeeded(3 * (prompts - 2), prompts - 2)
    assert more_needed([(0, 3)] * 2, 0.2) == TrialsNeeded(3 * (prompts - 2), prompts - 2)
    trials, prompts = more_needed([(1, 3), (2, 3), (3, 3), (2, 3)] * 3, 0.46)
    assert trials > 0
    assert prompts == 0
    assert more_needed([(4, 5)] * 3, 0.8) is more_needed([(5, 5)], 1) is more_needed([(0, 5)] * 2, 0) is None
