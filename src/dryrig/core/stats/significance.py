"""Significance tests of whether two arms or two runs differ by more than chance. Each returns a p-value."""

from __future__ import annotations

import itertools
import math
import random
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from dryrig.core.stats.intervals import Count, Interval, mean_interval, nonempty_counts, wilson_interval

# `greater` asks whether the first side is the greater, as in SciPy.
Alternative = Literal["two-sided", "less", "greater"]
# The probability of each value.
_Distribution = dict[int, float]

# The distribution of a sum is computed exactly within this many steps, and sampled beyond that.
_MAX_EXACT_STEPS = 400_000
_SAMPLES = 9_999
# Up to this many values a rank test is exact. Beyond that, it uses the normal approximation.
_MAX_EXACT_RANKS = 40


class RateComparison(NamedTuple):
    """The first rate minus the second, over the `prompts` that both sides answered."""

    difference: Interval
    p_value: float
    prompts: int


def compare_rates(
    first: Sequence[Count], second: Sequence[Count], confidence: float = 0.95, alternative: Alternative = "two-sided"
) -> RateComparison:
    """Compare two sides' counts for the same prompts, in the same order. A single prompt is compared by its trials."""
    pairs = [(left, right) for left, right in zip(first, second, strict=True) if left[1] and right[1]]
    counts = nonempty_counts(itertools.chain.from_iterable(pairs))
    if len(pairs) == 1:
        return RateComparison(_newcombe(*pairs[0], confidence), fisher_exact(*pairs[0], alternative), 1)
    scale = math.lcm(*(trials for _, trials in counts))
    gaps = [_scaled_difference(left, right, scale) for left, right in pairs]
    p_value = _sign_flip_test(gaps, alternative)
    if any(left[1] != right[1] for left, right in pairs):
        # With unequal numbers of trials the differences are skewed by chance, which sign flips mistake for an effect.
        permuted = [
            {
                _scaled_difference((k, left[1]), (left[0] + right[0] - k, right[1]), scale): p
                for k, p in _hypergeometric(left, right).items()
            }
            for left, right in pairs
        ]
        p_value = max(p_value, _sum_test(permuted, sum(gaps), alternative))
    _, low, high = mean_interval([(gap / scale + 1) / 2 for gap in gaps], confidence)
    return RateComparison(Interval(sum(gaps) / (scale * len(gaps)), 2 * low - 1, 2 * high - 1), p_value, len(pairs))


def fisher_exact(first: Count, second: Count, alternative: Alternative = "two-sided") -> float:
    """Test two sets of independent trials, such as one prompt's in two arms."""
    nonempty_counts([first, second])
    distribution = _hypergeometric(first, second)
    if alternative != "two-sided":
        return _from_distribution(distribution, first[0], alternative)
    observed = distribution[first[0]] * (1 + 1e-9)
    return min(1.0, math.fsum(probability for probability in distribution.values() if probability <= observed))


def wilcoxon_signed_rank(differences: Iterable[float], alternative: Alternative = "two-sided") -> float:
    """Test paired differences, such as each case's latency in one run minus that in another. Zeros are ignored."""
    nonzero = [difference for difference in differences if difference]
    ranks = _doubled_ranks([abs(difference) for difference in nonzero])
    signed = [rank if difference > 0 else -rank for rank, difference in zip(ranks, nonzero, strict=True)]
    if len(signed) <= _MAX_EXACT_RANKS:
        return _sign_flip_test(signed, alternative)
    return _from_normal(sum(signed), sum(rank**2 for rank in ranks), 0, alternative)


def mann_whitney(first: Sequence[float], second: Sequence[float], alternative: Alternative = "two-sided") -> float:
    """Test two sets of independent values, such as one case's latencies in two runs."""
    ranks = _doubled_ranks([*first, *second])
    size, total, observed = len(first), len(ranks), sum(ranks[: len(first)])
    if not first or not second or len(set(ranks)) == 1:
        return 1.0
    if total > _MAX_EXACT_RANKS:
        variance = sum((rank - total - 1) ** 2 for rank in ranks) * size * (total - size) / (total * (total - 1))
        return _from_normal(observed - size * (total + 1), variance, 1, alternative)
    ways: list[Counter[int]] = [Counter({0: 1}), *(Counter() for _ in first)]
    for rank in ranks:
        for chosen in range(size, 0, -1):
            for reached, count in ways[chosen - 1].items():
                ways[chosen][reached + rank] += count
    choices = math.comb(total, size)
    return _from_distribution({key: count / choices for key, count in ways[size].items()}, observed, alternative)


def holm(p_values: Sequence[float]) -> list[float]:
    """Return the p-values in the same order, adjusted by Holm's method to control the family-wise error rate."""
    adjusted, highest = [1.0] * len(p_values), 0.0
    for place, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        adjusted[index] = highest = min(1.0, max(highest, p_values[index] * (len(p_values) - place)))
    return adjusted


def _scaled_difference(first: Count, second: Count, scale: int) -> int:
    """Return the difference of two rates times `scale`, which makes it an integer."""
    return first[0] * scale // first[1] - second[0] * scale // second[1]


def _newcombe(first: Count, second: Count, confidence: float) -> Interval:
    left, right = wilson_interval(*first, confidence), wilson_interval(*second, confidence)
    gap = _scaled_difference(first, second, first[1] * second[1]) / (first[1] * second[1])
    below = math.hypot(left.value - left.low, right.high - right.value)
    return Interval(gap, gap - below, gap + math.hypot(left.high - left.value, right.value - right.low))


def _hypergeometric(first: Count, second: Count) -> _Distribution:
    """Return the probability of each number of hits on the first side, if the trials were reassigned at random."""

    def log_ways(size: int, chosen: int) -> float:
        return math.lgamma(size + 1) - math.lgamma(chosen + 1) - math.lgamma(size - chosen + 1)

    hits = first[0] + second[0]
    whole = log_ways(first[1] + second[1], hits)
    return {
        first_hits: math.exp(log_ways(first[1], first_hits) + log_ways(second[1], hits - first_hits) - whole)
        for first_hits in range(max(0, hits - second[1]), min(hits, first[1]) + 1)
    }


def _doubled_ranks(values: Sequence[float]) -> list[int]:
    """Return twice each value's rank, so that the shared rank of a tie is an integer."""
    ranks, below = {}, 0
    for value, count in sorted(Counter(values).items()):
        ranks[value] = 2 * below + count + 1
        below += count
    return [ranks[value] for value in values]


def _sign_flip_test(values: Sequence[int], alternative: Alternative) -> float:
    return _sum_test([{value: 0.5, -value: 0.5} for value in values if value], sum(values), alternative)


def _sum_test(terms: Sequence[_Distribution], observed: int, alternative: Alternative) -> float:
    """Return the p-value of `observed` as a sum of these independent terms."""
    sums: _Distribution = {0: 1.0}
    steps = 0
    for term in terms:
        steps += len(sums) * len(term)
        if steps > _MAX_EXACT_STEPS:
            return _from_distribution(_sampled(terms, observed), observed, alternative)
        next_sums: _Distribution = defaultdict(float)
        for value, probability in term.items():
            for reached, so_far in sums.items():
                next_sums[reached + value] += so_far * probability
        sums = next_sums
    return _from_distribution(sums, observed, alternative)


def _sampled(terms: Sequence[_Distribution], observed: int) -> _Distribution:
    # Seeded, so that the same evidence always gets the same verdict. The observed sum counts as a draw, so p is not 0.
    generator = random.Random(0)
    sums = [0] * _SAMPLES
    for term in terms:
        sums = list(map(int.__add__, sums, generator.choices(list(term), list(term.values()), k=_SAMPLES)))
    return {value: count / (_SAMPLES + 1) for value, count in Counter([*sums, observed]).items()}


def _from_distribution(distribution: _Distribution, observed: int, alternative: Alternative) -> float:
    less = math.fsum(probability for value, probability in distribution.items() if value <= observed)
    greater = math.fsum(probability for value, probability in distribution.items() if value >= observed)
    return _p_value(less, greater, alternative)


def _from_normal(distance: float, variance: float, continuity: float, alternative: Alternative) -> float:
    less, greater = (math.erfc((side * distance - continuity) / math.sqrt(2 * variance)) / 2 for side in (-1, 1))
    return _p_value(less, greater, alternative)


def _p_value(less: float, greater: float, alternative: Alternative) -> float:
    return min(1.0, {"less": less, "greater": greater, "two-sided": 2 * min(less, greater)}[alternative])
