"""Whether two arms or two runs differ by more than chance. Each test gives a p-value."""

from __future__ import annotations

import itertools
import math
import random
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from dryrig.core.statistics import Count, Interval, answered, mean_interval, wilson_interval

# `greater` asks whether the first side is the greater, as in SciPy.
Alternative = Literal["two-sided", "less", "greater"]
# The values that one term of a sum can take, with their chances.
_Term = dict[int, float]

# A sum's distribution is worked out in full within this many steps, and sampled beyond.
_MOST_STEPS = 400_000
_SAMPLES = 9_999
# Up to this many values a rank test is exact. Beyond, it uses the normal curve.
_MOST_RANKED = 40


class Comparison(NamedTuple):
    """`difference` is the first rate less the second, over the `prompts` that both sides answered."""

    difference: Interval
    p_value: float
    prompts: int


def compare_rates(
    first: Sequence[Count], second: Sequence[Count], confidence: float = 0.95, alternative: Alternative = "two-sided"
) -> Comparison:
    """Two sides' counts for the same prompts, in the same order. A lone prompt is compared by its trials."""
    pairs = [(one, other) for one, other in zip(first, second, strict=True) if one[1] and other[1]]
    counts = answered(itertools.chain.from_iterable(pairs))
    if len(pairs) == 1:
        return Comparison(_newcombe(*pairs[0], confidence), fisher_exact(*pairs[0], alternative), 1)
    scale = math.lcm(*(trials for _, trials in counts))
    gaps = [_gap(one, other, scale) for one, other in pairs]
    p_value = _sign_flips(gaps, alternative)
    if any(one[1] != other[1] for one, other in pairs):
        # Gaps between unequal numbers of trials are lopsided by chance alone, which flipping signs takes for an effect.
        dealt = [
            {_gap((k, one[1]), (one[0] + other[0] - k, other[1]), scale): p for k, p in _deals(one, other).items()}
            for one, other in pairs
        ]
        p_value = max(p_value, _sum_test(dealt, sum(gaps), alternative))
    _, low, high = mean_interval([(gap / scale + 1) / 2 for gap in gaps], confidence)
    return Comparison(Interval(sum(gaps) / (scale * len(gaps)), 2 * low - 1, 2 * high - 1), p_value, len(pairs))


def fisher_exact(first: Count, second: Count, alternative: Alternative = "two-sided") -> float:
    """Two sets of independent trials, such as one prompt's in two arms."""
    answered([first, second])
    deals = _deals(first, second)
    if alternative != "two-sided":
        return _from_distribution(deals, first[0], alternative)
    return min(1.0, math.fsum(chance for chance in deals.values() if chance <= deals[first[0]] * (1 + 1e-9)))


def wilcoxon_signed_rank(differences: Iterable[float], alternative: Alternative = "two-sided") -> float:
    """Paired values, such as each case's latency in one run less that in another. Zeros are left out."""
    moved = [difference for difference in differences if difference]
    ranks = _doubled_ranks([abs(difference) for difference in moved])
    signed = [rank if difference > 0 else -rank for rank, difference in zip(ranks, moved, strict=True)]
    if len(signed) <= _MOST_RANKED:
        return _sign_flips(signed, alternative)
    return _from_normal(sum(signed), sum(rank**2 for rank in ranks), 0, alternative)


def mann_whitney(first: Sequence[float], second: Sequence[float], alternative: Alternative = "two-sided") -> float:
    """Two sets of independent values, such as one case's latencies in two runs."""
    ranks = _doubled_ranks([*first, *second])
    size, total, observed = len(first), len(ranks), sum(ranks[: len(first)])
    if not first or not second or len(set(ranks)) == 1:
        return 1.0
    if total > _MOST_RANKED:
        spread = sum((rank - total - 1) ** 2 for rank in ranks) * size * (total - size) / (total * (total - 1))
        return _from_normal(observed - size * (total + 1), spread, 1, alternative)
    ways: list[Counter[int]] = [Counter({0: 1}), *(Counter() for _ in first)]
    for rank in ranks:
        for chosen in range(size, 0, -1):
            for reached, count in ways[chosen - 1].items():
                ways[chosen][reached + rank] += count
    choices = math.comb(total, size)
    return _from_distribution({key: count / choices for key, count in ways[size].items()}, observed, alternative)


def holm(p_values: Sequence[float]) -> list[float]:
    """The p-values, in the same order, adjusted so that a level bounds the chance of any false alarm among them."""
    adjusted, highest = [1.0] * len(p_values), 0.0
    for place, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        adjusted[index] = highest = min(1.0, max(highest, p_values[index] * (len(p_values) - place)))
    return adjusted


def _gap(first: Count, second: Count, scale: int) -> int:
    return first[0] * scale // first[1] - second[0] * scale // second[1]


def _newcombe(first: Count, second: Count, confidence: float) -> Interval:
    one, other = wilson_interval(*first, confidence), wilson_interval(*second, confidence)
    gap = _gap(first, second, first[1] * second[1]) / (first[1] * second[1])
    below = math.hypot(one.value - one.low, other.high - other.value)
    return Interval(gap, gap - below, gap + math.hypot(one.high - one.value, other.value - other.low))


def _deals(first: Count, second: Count) -> _Term:
    """The chance of each number of hits on the first side, if all the trials were dealt out anew."""

    def log_ways(size: int, chosen: int) -> float:
        return math.lgamma(size + 1) - math.lgamma(chosen + 1) - math.lgamma(size - chosen + 1)

    hits = first[0] + second[0]
    whole = log_ways(first[1] + second[1], hits)
    return {
        mine: math.exp(log_ways(first[1], mine) + log_ways(second[1], hits - mine) - whole)
        for mine in range(max(0, hits - second[1]), min(hits, first[1]) + 1)
    }


def _doubled_ranks(values: Sequence[float]) -> list[int]:
    """Twice each value's rank, so that the shared rank of a tie is a whole number."""
    ranks, below = {}, 0
    for value, count in sorted(Counter(values).items()):
        ranks[value] = 2 * below + count + 1
        below += count
    return [ranks[value] for value in values]


def _sign_flips(values: Sequence[int], alternative: Alternative) -> float:
    return _sum_test([{value: 0.5, -value: 0.5} for value in values if value], sum(values), alternative)


def _sum_test(terms: Sequence[_Term], observed: int, alternative: Alternative) -> float:
    """How unusual `observed` is as a sum of these independent terms."""
    sums: _Term = {0: 1.0}
    steps = 0
    for term in terms:
        steps += len(sums) * len(term)
        if steps > _MOST_STEPS:
            return _from_distribution(_sampled(terms, observed), observed, alternative)
        grown: _Term = defaultdict(float)
        for value, chance in term.items():
            for reached, so_far in sums.items():
                grown[reached + value] += so_far * chance
        sums = grown
    return _from_distribution(sums, observed, alternative)


def _sampled(terms: Sequence[_Term], observed: int) -> _Term:
    # Seeded, so that the same evidence always gets the same verdict. The observed sum counts as a draw, so p is not 0.
    generator = random.Random(0)
    sums = [0] * _SAMPLES
    for term in terms:
        sums = list(map(int.__add__, sums, generator.choices(list(term), list(term.values()), k=_SAMPLES)))
    return {value: count / (_SAMPLES + 1) for value, count in Counter([*sums, observed]).items()}


def _from_distribution(chances: _Term, observed: int, alternative: Alternative) -> float:
    less = math.fsum(chance for value, chance in chances.items() if value <= observed)
    return _sided(less, math.fsum(chance for value, chance in chances.items() if value >= observed), alternative)


def _from_normal(distance: float, variance: float, continuity: float, alternative: Alternative) -> float:
    less, greater = (math.erfc((side * distance - continuity) / math.sqrt(2 * variance)) / 2 for side in (-1, 1))
    return _sided(less, greater, alternative)


def _sided(less: float, greater: float, alternative: Alternative) -> float:
    return min(1.0, {"less": less, "greater": greater, "two-sided": 2 * min(less, greater)}[alternative])
