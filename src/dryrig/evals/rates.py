"""Metrics that are counted prompt by prompt, and the test of a metric against a threshold.

Several methods take `assume`, which says how to count the trials that gave no answer: True as raising the metric,
False as lowering it, and None not at all.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

import msgspec

from dryrig.core.outcomes import CheckResult, Outcome, worst
from dryrig.core.stats.intervals import Count, Interval, clustered_interval, more_needed
from dryrig.core.stats.significance import RateComparison, compare_rates
from dryrig.core.text import count, quote
from dryrig.runs.results import Rate

DEFAULT_CONFIDENCE = 0.95
_ROUNDING = 1e-9
_MAX_PROMPTS_SHOWN = 5
_MAX_SIMULATED_PROMPTS = 2000

# A hit, a miss, or the outcome of a trial that gave no answer.
Observation = bool | Outcome


def _tally(observations: Sequence[Observation], assume: bool | None = None) -> Count:
    """Return the hits and the trials of one prompt."""
    answers = [observation if isinstance(observation, bool) else assume for observation in observations]
    return answers.count(True), len(answers) - answers.count(None)


class Metric(msgspec.Struct):
    """A number with a confidence interval, which a threshold can apply to."""

    name: str
    confidence: float
    lower_is_better: bool = False

    @property
    def unanswered(self) -> list[Outcome]:
        raise NotImplementedError

    def estimate(self, assume: bool | None = None) -> Interval | None:
        raise NotImplementedError

    def describe_counts(self) -> str:
        raise NotImplementedError

    def advise(self, threshold: float) -> str:
        """Say what it would take to decide whether the threshold holds."""
        return "more prompts would narrow the interval"

    def worst_prompts(self) -> str:
        return ""

    def note(self) -> str:
        return ""

    def describe(self, estimate: Interval) -> str:
        unanswered = f"; {len(self.unanswered)} more gave no answer" if self.unanswered else ""
        interval = f"{self.confidence * 100:g}% interval {estimate.low:.2f} to {estimate.high:.2f}"
        return f"{estimate.value:.3g} ({interval}; {self.describe_counts()}{unanswered})"

    def as_rate(self, hits: int, trials: int, *, arm: str = "", skill: str = "", prompt: str = "") -> Rate:
        estimate = self.estimate()
        return Rate(
            name=self.name,
            arm=arm,
            skill=skill,
            prompt=prompt,
            hits=hits,
            trials=trials,
            errors=sum(outcome != "skipped" for outcome in self.unanswered),
            rate=estimate.value if estimate else None,
            interval=(round(estimate.low, 6), round(estimate.high, 6)) if estimate else None,
            confidence=self.confidence,
            lower_is_better=self.lower_is_better,
        )


class HitRate(Metric, kw_only=True):
    """The share of trials that were hits, as the mean over prompts."""

    arm: str = ""
    skill: str = ""
    prompts: dict[str, list[Observation]] = {}

    def add(self, prompt: str, observation: Observation) -> None:
        self.prompts.setdefault(prompt, []).append(observation)

    @property
    def unanswered(self) -> list[Outcome]:
        return [seen for observations in self.prompts.values() for seen in observations if not isinstance(seen, bool)]

    @property
    def total(self) -> Count:
        return _tally([seen for observations in self.prompts.values() for seen in observations])

    def counts(self, assume: bool | None = None) -> list[Count]:
        return [_tally(observations, assume) for observations in self.prompts.values()]

    def estimate(self, assume: bool | None = None) -> Interval | None:
        counts = self.counts(assume)
        return clustered_interval(counts, self.confidence) if any(trials for _, trials in counts) else None

    def only(self, prompt: str) -> HitRate:
        return msgspec.structs.replace(self, prompts={prompt: self.prompts[prompt]})

    def rates(self) -> list[Rate]:
        """Return the rate over all prompts, and then the rate of each."""
        if not self.prompts:
            return []
        parts = [("", self), *((prompt, self.only(prompt)) for prompt in self.prompts)]
        return [part.as_rate(*part.total, arm=self.arm, skill=self.skill, prompt=prompt) for prompt, part in parts]

    def describe_counts(self) -> str:
        answered = sum(trials > 0 for _, trials in self.counts())
        return f"{self.total[0]} of {count(self.total[1], 'trial')} on {count(answered, 'prompt')}"

    def advise(self, threshold: float) -> str:
        needed = more_needed(self.counts(), threshold, self.confidence)
        if needed is None:
            return "the rate is at the threshold, so no number of further trials would decide"
        where = f", on {count(needed.prompts, 'new prompt')}," if needed.prompts else ""
        return f"about {count(max(needed.trials, 1), 'more trial')}{where} would decide, if the rate stays as it is"

    def _error_rates(self) -> dict[str, float]:
        """Return the share of wrong answers to each prompt that had any."""
        shares = {}
        for prompt, (hits, trials) in zip(self.prompts, self.counts(), strict=True):
            if wrong := hits if self.lower_is_better else trials - hits:
                shares[prompt] = wrong / trials
        return shares

    def worst_prompts(self) -> str:
        shares = self._error_rates()
        shown = sorted(shares, key=lambda prompt: -shares[prompt])[:_MAX_PROMPTS_SHOWN]
        return "\n".join("{} of {}: {}".format(*self.only(prompt).total, quote(prompt, 60)) for prompt in shown)

    def note(self) -> str:
        """Point out a prompt that never works, which a good mean can hide."""
        shares = self._error_rates()
        always_wrong = [prompt for prompt in shares if shares[prompt] == 1 and self.only(prompt).total[1] > 1]
        if not always_wrong:
            return ""
        others = f" and {count(len(always_wrong) - 1, 'other')}" if len(always_wrong) > 1 else ""
        return f"every trial went wrong on {quote(always_wrong[0], 60)}{others}"


class Precision(Metric, kw_only=True):
    """The share of firings that were wanted. Its interval is made from the ends of the two rates' intervals."""

    recall: HitRate
    false_positives: HitRate

    @property
    def unanswered(self) -> list[Outcome]:
        return self.recall.unanswered + self.false_positives.unanswered

    @property
    def total(self) -> Count:
        return self.recall.total[0], self.recall.total[0] + self.false_positives.total[0]

    def estimate(self, assume: bool | None = None) -> Interval | None:
        good, bad = self.recall.estimate(assume), self.false_positives.estimate(_opposite(assume))
        if not good or not bad or not good.value + bad.value:
            return None
        odds = len(self.false_positives.prompts) / len(self.recall.prompts)
        pairs = (good.value, bad.value), (good.low, bad.high), (good.high, bad.low)
        return Interval(*(wanted / (wanted + unwanted * odds) for wanted, unwanted in pairs))

    def describe_counts(self) -> str:
        return f"{self.total[0]} of {count(self.total[1], 'firing')}"

    def worst_prompts(self) -> str:
        return self.false_positives.worst_prompts()


class Lift(Metric, kw_only=True):
    """One arm's rate minus the baseline's, paired by prompt."""

    arm: HitRate
    baseline: HitRate

    @property
    def unanswered(self) -> list[Outcome]:
        return self.arm.unanswered + self.baseline.unanswered

    def compare(self, assume: bool | None = None, *, scale: int = 1) -> RateComparison | None:
        """Test the difference. `scale` simulates that many times the prompts, or a single prompt's trials."""
        arm = _scale_counts(self.arm.counts(assume), scale)
        baseline = _scale_counts(self.baseline.counts(_opposite(assume)), scale)
        if not any(left[1] and right[1] for left, right in zip(arm, baseline, strict=True)):
            return None
        return compare_rates(arm, baseline, self.confidence)

    def estimate(self, assume: bool | None = None) -> Interval | None:
        test = self.compare(assume)
        return test.difference if test else None

    def describe_counts(self) -> str:
        return "; ".join(f"{side.arm} {side.total[0]} of {side.total[1]}" for side in (self.arm, self.baseline))

    def advise(self, threshold: float) -> str:
        return self._advise_until(lambda test: not test.difference.low < threshold <= test.difference.high)

    def advise_for_significance(self, alpha: float) -> str:
        return self._advise_until(lambda test: test.p_value <= alpha)

    def _advise_until(self, is_decided: Callable[[RateComparison], bool]) -> str:
        prompts, trials = len(self.arm.prompts), self.arm.total[1] + self.baseline.total[1]
        for scale in (2, 3, 4, 6, 8, 12, 16, 24, 32):
            if scale * prompts <= _MAX_SIMULATED_PROMPTS and (test := self.compare(scale=scale)) and is_decided(test):
                where = f", on {count(prompts * (scale - 1), 'new prompt')}," if prompts > 1 else ""
                return f"about {count(trials * (scale - 1), 'more trial')}{where} would decide, if the rates stay"
        return "the difference is too small for any likely number of further trials to decide"


def check_threshold(
    name: str, metric: Metric, threshold: float, by_interval: bool, *, subject: str = "", cause: str = ""
) -> CheckResult:
    """Return the row that tests `metric`, or with `by_interval` its whole interval, against a threshold.

    Trials with no answer are left out of the metric. It passes only if they could not have made it fail.
    """
    lower = metric.lower_is_better
    expected = f"{subject or metric.name.replace('_', ' ')} of {'at most' if lower else 'at least'} {threshold:g}"
    if by_interval:
        expected += f", with {metric.confidence * 100:g}% confidence"

    def holds(value: float) -> bool:
        return value <= threshold + _ROUNDING if lower else value >= threshold - _ROUNDING

    def holds_if(assume: bool) -> bool:
        guess = metric.estimate(assume)
        if guess and by_interval:
            return holds(guess.high if assume else guess.low)
        return bool(guess and holds(guess.value))

    estimate, unanswered = metric.estimate(), metric.unanswered
    if not estimate:
        observed = "no trial gave an answer" if unanswered else "nothing fired"
        return CheckResult(name, worst(unanswered), expected, observed, cause)
    outcome: Outcome = "pass" if holds(estimate.value) else "fail"
    if by_interval and holds(estimate.low) != holds(estimate.high):
        outcome, cause = "inconclusive", metric.advise(threshold)
    if outcome == "fail" and "skipped" in unanswered and holds_if(not lower):
        outcome = "skipped"
    elif outcome == "pass" and unanswered and not holds_if(lower):
        outcome, cause = worst(unanswered), "the trials that gave no answer could have taken it past the threshold"
    observed = metric.describe(estimate)
    if outcome == "pass":
        return CheckResult(name, outcome, expected, observed, note=metric.note())
    return CheckResult(name, outcome, expected, "\n".join(filter(None, (observed, metric.worst_prompts()))), cause)


def _scale_counts(counts: list[Count], scale: int) -> list[Count]:
    if len(counts) > 1:
        return counts * scale
    return [(hits * scale, trials * scale) for hits, trials in counts]


def _opposite(assume: bool | None) -> bool | None:
    return None if assume is None else not assume
