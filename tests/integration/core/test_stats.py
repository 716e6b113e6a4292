"""The formulas against SciPy, and what they promise against seeded simulation."""

import functools
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from dryrig.core.stats.intervals import clustered_interval, percentile, wilson_interval
from dryrig.core.stats.significance import compare_rates, fisher_exact, mann_whitney, wilcoxon_signed_rank

SIDES = ("two-sided", "less", "greater")

COUNTS = [(0, 1), (1, 1), (0, 5), (5, 5), (3, 7), (16, 16), (1, 40), (499, 1000)]

# How the true rates of prompts vary: a way to draw one, and their mean.
POPULATIONS = {
    "alike": (lambda draw: 0.8, 0.8),
    "varied": (lambda draw: draw.betavariate(0.8, 0.2), 0.8),
    "all or nothing": (lambda draw: float(draw.random() < 0.5), 0.5),
    "a few never fire": (lambda draw: 0.97 * (draw.random() < 0.9), 0.873),
    "rare": (lambda draw: draw.betavariate(0.1, 1.9), 0.05),
}


def trials_of(draw, rate, trials):
    return sum(draw.random() < rate for _ in range(trials)), trials


@functools.cache
def cached_interval(counts):
    return clustered_interval(counts)


def coverage(population, prompts, trials, rounds, interval=cached_interval):
    draw, (rate_of, truth), covered = random.Random(1), POPULATIONS[population], 0
    for _ in range(rounds):
        counts = sorted(trials_of(draw, rate_of(draw), draw.choice(trials)) for _ in range(prompts))
        _, low, high = interval(tuple(counts))
        covered += low <= truth <= high
    return covered / rounds


def pooled(counts):
    return wilson_interval(*map(sum, zip(*counts, strict=True)))


def false_alarms(population, prompts, trials, rounds):
    draw, alarms = random.Random(2), 0
    for _ in range(rounds):
        rates = [POPULATIONS[population][0](draw) for _ in range(prompts)]
        alarms += compare_rates(*([trials_of(draw, rate, each) for rate in rates] for each in trials)).p_value <= 0.05
    return alarms / rounds


@pytest.mark.parametrize("confidence", [0.8, 0.95, 0.999])
def test_intervals_match_scipy(confidence):
    for hits, trials in COUNTS:
        oracle = stats.binomtest(hits, trials)
        assert wilson_interval(hits, trials, confidence)[1:] == pytest.approx(
            oracle.proportion_ci(confidence, "wilson")
        )
        if trials > 1:
            # Prompts that always or never fire are worth one trial each, however often they are repeated.
            counts = [(9, 9)] * hits + [(0, 4)] * (trials - hits)
            exact = oracle.proportion_ci(confidence, "exact")
            assert clustered_interval(counts, confidence) == pytest.approx((hits / trials, *exact), abs=1e-8)


def test_the_clustered_interval_is_close_to_the_bound_that_it_approximates():
    counts = [(5, 5), (4, 5), (2, 3), (5, 5), (1, 5), (3, 4), (5, 5), (0, 2)]
    weights = stats.dirichlet.rvs([1] * 9, size=40_000, random_state=1)
    rates = [hits / trials for hits, trials in counts]
    bounds = [sorted(weights @ [*rates, end])[place] for end, place in ((0, 1_000), (1, 39_000))]
    assert clustered_interval(counts)[1:] == pytest.approx(bounds, abs=0.01)


@pytest.mark.parametrize("population", POPULATIONS)
def test_the_clustered_interval_keeps_its_coverage(population):
    for prompts, trials in ((2, [5]), (4, [1, 3, 10]), (10, [5])):
        assert coverage(population, prompts, trials, 200) >= 0.94


def test_pooling_the_trials_would_not():
    assert coverage("varied", 10, [5], 200, pooled) < 0.85


@pytest.mark.parametrize("side", SIDES)
def test_tests_match_scipy(side):
    draw = random.Random(3)
    for first, second in zip(COUNTS, COUNTS[2:] + COUNTS[:2], strict=True):
        table = [[hits, trials - hits] for hits, trials in (first, second)]
        assert fisher_exact(first, second, side) == pytest.approx(stats.fisher_exact(table, side).pvalue)
    for size, digits, method in ((4, 9, "exact"), (15, 9, "exact"), (60, 1, "asymptotic")):
        first, second = ([round(draw.gauss(mean, 1), digits) for _ in range(size)] for mean in (0.4, 0))
        oracle = stats.mannwhitneyu(first, second[1:], alternative=side, method=method)
        assert mann_whitney(first, second[1:], side) == pytest.approx(oracle.pvalue)
        oracle = stats.wilcoxon(first, alternative=side, method=method)
        assert wilcoxon_signed_rank(first, side) == pytest.approx(oracle.pvalue)
    first, second = ([trials_of(draw, rate, 5) for _ in range(9)] for rate in (0.7, 0.5))
    gaps = [(one[0] - other[0]) / 5 for one, other in zip(first, second, strict=True)]
    oracle = stats.permutation_test([gaps], lambda x, axis: x.sum(axis), permutation_type="samples", alternative=side)
    assert compare_rates(first, second, alternative=side).p_value == pytest.approx(oracle.pvalue)


def test_a_large_test_is_sampled_the_same_way_each_time():
    draw = random.Random(4)
    first, second = ([trials_of(draw, rate, draw.randrange(20, 40)) for _ in range(60)] for rate in (0.53, 0.5))
    gaps = [one[0] / one[1] - other[0] / other[1] for one, other in zip(first, second, strict=True)]
    p_value = compare_rates(first, second).p_value
    assert p_value == compare_rates(first, second).p_value == pytest.approx(stats.ttest_1samp(gaps, 0).pvalue, abs=0.02)


def test_one_prompt_is_compared_by_its_trials():
    difference, p_value, prompts = compare_rates([(56, 70), (1, 1)], [(48, 80), (0, 0)])
    # The first example of Newcombe (1998), method 10.
    assert difference == pytest.approx((0.2, 0.0524, 0.3339), abs=1e-4)
    assert (p_value, prompts) == (fisher_exact((56, 70), (48, 80)), 1)


@pytest.mark.parametrize("trials", [(5, 5), (1, 10)])
def test_arms_that_are_alike_seldom_differ(trials):
    assert false_alarms("alike", 12, trials, 200) <= 0.06


def test_a_real_difference_is_found_and_covered():
    draw, found, covered = random.Random(5), 0, 0
    for _ in range(100):
        rates = [draw.uniform(0, 0.6) for _ in range(15)]
        result = compare_rates(*([trials_of(draw, rate + gain, 5) for rate in rates] for gain in (0.4, 0)))
        found += result.p_value <= 0.05
        covered += result.difference.low <= 0.4 <= result.difference.high
    assert found >= 90
    assert covered >= 95


@given(st.lists(st.integers(0, 50), min_size=1), st.integers(1, 100))
def test_a_percentile_is_the_least_value_that_covers_its_share(values, rank):
    covering = [value for value in values if sum(other <= value for other in values) * 100 >= rank * len(values)]
    assert percentile(sorted(values), rank) == min(covering)
