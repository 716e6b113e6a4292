"""Rates and their confidence intervals. The prompt, not the trial, is the unit of sampling."""

from __future__ import annotations

import bisect
import math
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

# One prompt's successes, and its number of trials that gave an answer.
Count = tuple[int, int]

# Beyond these, `more_needed` concludes that more repeats, or more prompts, would not decide the question.
_MAX_REPEATS = 20
_MAX_ADDED = 100_000


class Interval(NamedTuple):
    """An estimate with its confidence bounds."""

    value: float
    low: float
    high: float


class TrialsNeeded(NamedTuple):
    """How many more trials are needed, and on how many new prompts (0 if repeating the current ones is enough)."""

    trials: int
    prompts: int


def percentile(ordered: Sequence[float], rank: int) -> float:
    """Return a percentile by nearest rank, so that it is a measured value and a tail is never averaged away."""
    return ordered[max(math.ceil(len(ordered) * rank / 100), 1) - 1]


def wilson_interval(hits: int, trials: int, confidence: float = 0.95) -> Interval:
    """Return the Wilson interval for independent trials, such as those of one prompt."""
    nonempty_counts([(hits, trials)])
    return _wilson(hits / trials, trials, confidence)


def clustered_interval(counts: Iterable[Count], confidence: float = 0.95) -> Interval:
    """Return the mean of the prompts' rates, with an interval for other prompts of the same kind.

    A single prompt says nothing about others, so it gets the Wilson interval of its own trials.
    """
    prompts = nonempty_counts(counts)
    if len(prompts) == 1:
        return wilson_interval(*prompts[0], confidence)
    return _gaffke_interval(*_mean_and_variance(prompts), len(prompts), confidence)


def mean_interval(values: Sequence[float], confidence: float = 0.95) -> Interval:
    """Return the mean of independent values between 0 and 1, with a distribution-free interval."""
    mean = math.fsum(values) / len(values)
    variance = math.fsum((value - mean) ** 2 for value in values) / len(values)
    return _gaffke_interval(mean, variance, len(values), confidence)


def more_needed(counts: Iterable[Count], threshold: float, confidence: float = 0.95) -> TrialsNeeded | None:
    """Estimate the extra trials after which the clustered interval excludes `threshold`, if the rate stays the same.

    Returns None if no number is enough, because the rate is at or very near the threshold.
    """
    prompts = nonempty_counts(counts)
    size, trials = len(prompts), sum(trials for _, trials in prompts)
    mean, variance = _mean_and_variance(prompts)

    def is_decisive(interval: Interval) -> bool:
        return interval.low >= threshold > 0 or interval.high <= threshold < 1

    if not 0 < threshold < 1 and mean != threshold:
        return TrialsNeeded(0, 0)
    if is_decisive(clustered_interval(prompts, confidence)):
        return TrialsNeeded(0, 0)
    if size == 1:
        more = _fewest(lambda more: is_decisive(_wilson(mean, trials + more, confidence)), _MAX_ADDED)
        return None if more is None else TrialsNeeded(more, 0)

    # Repeats reduce only the within-prompt part of the variance.
    within = min(variance, math.fsum(k * (n - k) / (n * n * (n - 1)) for k, n in prompts if n > 1) / size)

    def repeated(rounds: int) -> Interval:
        return _gaffke_interval(mean, variance - within + within * trials / (trials + rounds * size), size, confidence)

    if rounds := _fewest(lambda rounds: is_decisive(repeated(rounds)), _MAX_REPEATS * trials // size):
        return TrialsNeeded(rounds * size, 0)
    more = _fewest(lambda more: is_decisive(_gaffke_interval(mean, variance, size + more, confidence)), _MAX_ADDED)
    return None if more is None else TrialsNeeded(math.ceil(more * trials / size), more)


def nonempty_counts(counts: Iterable[Count]) -> list[Count]:
    """Return the counts that have a trial. Raises ValueError if there are none, since that is not a rate of 0."""
    counts = list(counts)
    if any(not 0 <= hits <= trials for hits, trials in counts):
        raise ValueError("hits must be between 0 and the number of trials")
    if not (kept := [(hits, trials) for hits, trials in counts if trials]):
        raise ValueError("a rate needs at least one trial")
    return kept


def _mean_and_variance(prompts: Sequence[Count]) -> tuple[float, float]:
    # Use integers, so that a rate of exactly 0.8 meets a threshold of 0.8.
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
    half_width = math.sqrt(weight * rate * (1 - rate) + weight**2 / 4)
    low, high = ((rate + weight / 2 + side * half_width) / (1 + weight) for side in (-1, 1))
    return Interval(rate, low if rate > 0 else 0.0, high if rate < 1 else 1.0)


def _gaffke_interval(mean: float, variance: float, size: int, confidence: float) -> Interval:
    """Return Gaffke's bounds, each of which allows for one unseen prompt with the worst or best possible rate.

    Unlike an interval from the variance alone, this keeps its width when all prompts agree. The randomly weighted mean
    is approximated by a beta distribution, which gives exactly Clopper-Pearson when all values are 0 or 1.
    """
    tail = _tail(confidence)

    def lower_bound(mean: float) -> float:
        if mean <= 0:
            return 0.0
        centre = mean * size / (size + 1)
        beta_variance = (size * (variance + mean**2) / (size + 1) - centre**2) / (size + 2)
        weight = centre * (1 - centre) / beta_variance - 1
        return min(mean, _beta_quantile(tail, centre * weight, (1 - centre) * weight))

    return Interval(mean, lower_bound(mean), max(mean, 1 - lower_bound(1 - mean)))


def _beta_quantile(share: float, a: float, b: float) -> float:
    low, high = 0.0, 1.0
    for _ in range(36):
        middle = (low + high) / 2
        low, high = (middle, high) if _beta_cdf(middle, a, b) < share else (low, middle)
    return low


def _beta_cdf(x: float, a: float, b: float) -> float:
    """Return the regularised incomplete beta function, by its continued fraction (DLMF 8.17.22)."""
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
    """Return the smallest positive number up to `most` that is enough, or None."""
    if not enough(most):
        return None
    return bisect.bisect_left(range(most), True, lo=1, key=enough)
