"""Rates and their intervals, with the prompt as the unit. Comparisons are in `significance`."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

# One prompt's hits, and its trials that gave an answer.
Count = tuple[int, int]

# Past these, `more_needed` holds that repeating the same prompts, or adding new ones, would not decide.
_MOST_REPEATS = 20
_MOST_ADDED = 100_000


class Interval(NamedTuple):
    value: float
    low: float
    high: float


class Needed(NamedTuple):
    """`trials` more in all. `prompts` is how many new prompts they must be on; 0 if the present ones will do."""

    trials: int
    prompts: int


def percentile(ordered: Sequence[float], rank: int) -> float:
    """By nearest rank, so that the answer is a value that was measured and a tail is never averaged away."""
    return ordered[max(math.ceil(len(ordered) * rank / 100), 1) - 1]


def wilson_interval(hits: int, trials: int, confidence: float = 0.95) -> Interval:
    """The rate of independent trials, such as those of one prompt."""
    answered([(hits, trials)])
    return _wilson(hits / trials, trials, confidence)


def clustered_interval(counts: Iterable[Count], confidence: float = 0.95) -> Interval:
    """The mean of the prompts' rates, and where it may lie for prompts of their kind.

    A lone prompt says nothing of others, so it gets the Wilson interval of its own trials.
    """
    prompts = answered(counts)
    if len(prompts) == 1:
        return wilson_interval(*prompts[0], confidence)
    return _bounded(*_mean_and_spread(prompts), len(prompts), confidence)


def mean_interval(values: Sequence[float], confidence: float = 0.95) -> Interval:
    """The mean of independent values between 0 and 1, whatever their distribution."""
    mean = math.fsum(values) / len(values)
    return _bounded(mean, math.fsum((value - mean) ** 2 for value in values) / len(values), len(values), confidence)


def more_needed(counts: Iterable[Count], threshold: float, confidence: float = 0.95) -> Needed | None:
    """About what it takes for the clustered interval to clear `threshold`, if the rate stays as it is.

    None if no amount would, because the rate is at the threshold or next to it.
    """
    prompts = answered(counts)
    size, trials = len(prompts), sum(trials for _, trials in prompts)
    mean, spread = _mean_and_spread(prompts)

    def clear(interval: Interval) -> bool:
        return interval.low >= threshold > 0 or interval.high <= threshold < 1

    if not 0 < threshold < 1 and mean != threshold:
        return Needed(0, 0)
    if clear(clustered_interval(prompts, confidence)):
        return Needed(0, 0)
    if size == 1:
        more = _fewest(lambda more: clear(_wilson(mean, trials + more, confidence)), _MOST_ADDED)
        return None if more is None else Needed(more, 0)

    # Repeats shrink only that part of the spread which is chance within a prompt.
    chance = min(spread, math.fsum(k * (n - k) / (n * n * (n - 1)) for k, n in prompts if n > 1) / size)

    def repeated(rounds: int) -> Interval:
        return _bounded(mean, spread - chance + chance * trials / (trials + rounds * size), size, confidence)

    if rounds := _fewest(lambda rounds: clear(repeated(rounds)), _MOST_REPEATS * trials // size):
        return Needed(rounds * size, 0)
    more = _fewest(lambda more: clear(_bounded(mean, spread, size + more, confidence)), _MOST_ADDED)
    return None if more is None else Needed(math.ceil(more * trials / size), more)


def answered(counts: Iterable[Count]) -> list[Count]:
    """The prompts that have a trial. There must be one: no trials is no rate, and never a rate of 0."""
    counts = list(counts)
    if any(not 0 <= hits <= trials for hits, trials in counts):
        raise ValueError("hits must be between 0 and the number of trials")
    if not (kept := [(hits, trials) for hits, trials in counts if trials]):
        raise ValueError("a rate needs at least one trial")
    return kept


def _mean_and_spread(prompts: Sequence[Count]) -> tuple[float, float]:
    # In whole numbers, so that a rate of exactly 0.8 meets a threshold of 0.8.
    scale = math.lcm(*(trials for _, trials in prompts))
    mean = sum(hits * scale // trials for hits, trials in prompts) / (scale * len(prompts))
    return mean, math.fsum((hits / trials - mean) ** 2 for hits, trials in prompts) / len(prompts)


def _tail(confidence: float) -> float:
    if not 0 < confidence < 1:
        raise ValueError("a confidence level must be between 0 and 1")
    return (1 - confidence) / 2


def _wilson(rate: float, trials: int, confidence: float) -> Interval:
    from statistics import NormalDist

    weight = NormalDist().inv_cdf(_tail(confidence)) ** 2 / trials
    reach = math.sqrt(weight * rate * (1 - rate) + weight**2 / 4)
    low, high = ((rate + weight / 2 + side * reach) / (1 + weight) for side in (-1, 1))
    return Interval(rate, low if rate > 0 else 0.0, high if rate < 1 else 1.0)


def _bounded(mean: float, spread: float, size: int, confidence: float) -> Interval:
    """Gaffke's bounds: each end allows for one more prompt, as bad or as good as can be, that was not drawn.

    So the interval keeps its width when all prompts agree, where one from the spread alone would have none. The
    randomly weighted mean is taken to be a beta variable, which for values of only 0 and 1 is Clopper-Pearson exactly.
    """
    tail = _tail(confidence)

    def lowest(mean: float) -> float:
        if mean <= 0:
            return 0.0
        centre = mean * size / (size + 1)
        variance = (size * (spread + mean**2) / (size + 1) - centre**2) / (size + 2)
        weight = centre * (1 - centre) / variance - 1
        return min(mean, _beta_quantile(tail, centre * weight, (1 - centre) * weight))

    return Interval(mean, lowest(mean), max(mean, 1 - lowest(1 - mean)))


def _beta_quantile(share: float, a: float, b: float) -> float:
    low, high = 0.0, 1.0
    for _ in range(36):
        middle = (low + high) / 2
        low, high = (middle, high) if _beta_below(middle, a, b) < share else (low, middle)
    return low


def _beta_below(x: float, a: float, b: float) -> float:
    """The regularised incomplete beta function, by its continued fraction (DLMF 8.17.22)."""
    flipped = x > (a + 1) / (a + b + 2)
    if flipped:
        x, a, b = 1 - x, b, a
    tiny = 1e-300
    fraction, upper, lower = 1.0, 1.0, 0.0
    for step in range(1, 20_000):
        half = step // 2
        top = -(a + half) * (a + b + half) if step % 2 else half * (b - half)
        term = top * x / ((a + step - 1) * (a + step))
        upper, lower = (1 + term / upper) or tiny, 1 / ((1 + term * lower) or tiny)
        fraction *= upper * lower
        if abs(upper * lower - 1) < 1e-12:
            break
    front = a * math.log(x) + b * math.log1p(-x) + math.lgamma(a + b) - math.lgamma(a) - math.lgamma(b)
    share = math.exp(front) / (a * fraction)
    return 1 - share if flipped else share


def _fewest(enough: Callable[[int], bool], most: int) -> int | None:
    if not enough(most):
        return None
    low, high = 0, most
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if enough(middle) else (middle, high)
    return high
