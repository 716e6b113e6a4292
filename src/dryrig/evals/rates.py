"""Counting trials prompt by prompt, and holding a rate to a threshold."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from dryrig.core.outcomes import CheckResult, Outcome, worst
from dryrig.core.significance import Comparison, compare_rates
from dryrig.core.statistics import Count, Interval, clustered_interval, more_needed
from dryrig.core.text import count, quote
from dryrig.runs.results import Rate

DEFAULT_CONFIDENCE = 0.95
_ROUNDING = 1e-9
_MOST_PROMPTS = 5
_MOST_IMAGINED = 2000


@dataclass
class Tally:
    """One prompt's trials. `lost` has the outcome of each that gave no answer."""

    hits: int = 0
    trials: int = 0
    lost: list[Outcome] = field(default_factory=list)

    def add(self, answer: bool | Outcome) -> None:
        if isinstance(answer, bool):
            self.hits, self.trials = self.hits + answer, self.trials + 1
        else:
            self.lost.append(answer)

    def count(self, assume: bool | None = None) -> Count:
        """With `assume`, as if every lost trial had been a hit, or a miss."""
        extra = 0 if assume is None else len(self.lost)
        return self.hits + (extra if assume else 0), self.trials + extra


@dataclass(kw_only=True)
class Figure:
    """Something that a threshold can hold. `assume` says whether lost trials go to raise it or to lower it."""

    name: str
    confidence: float
    lower_is_better: bool = False

    @property
    def tallies(self) -> Iterable[Tally]:
        raise NotImplementedError

    def estimate(self, assume: bool | None = None) -> Interval | None:
        raise NotImplementedError

    def basis(self) -> str:
        raise NotImplementedError

    def to_decide(self, threshold: float) -> str:
        return "more prompts would narrow the interval"

    def worst_prompts(self) -> str:
        return ""

    def note(self) -> str:
        return ""

    @property
    def lost(self) -> list[Outcome]:
        return [outcome for tally in self.tallies for outcome in tally.lost]


@dataclass(kw_only=True)
class Measure(Figure):
    arm: str = ""
    skill: str = ""
    prompts: dict[str, Tally] = field(default_factory=dict)

    def add(self, prompt: str, answer: bool | Outcome) -> None:
        self.prompts.setdefault(prompt, Tally()).add(answer)

    @property
    def tallies(self) -> Iterable[Tally]:
        return self.prompts.values()

    @property
    def total(self) -> Count:
        return sum(tally.hits for tally in self.tallies), sum(tally.trials for tally in self.tallies)

    def counts(self, assume: bool | None = None) -> list[Count]:
        return [tally.count(assume) for tally in self.tallies]

    def estimate(self, assume: bool | None = None) -> Interval | None:
        counts = self.counts(assume)
        return clustered_interval(counts, self.confidence) if any(trials for _, trials in counts) else None

    def only(self, prompt: str) -> Measure:
        return Measure(**{**vars(self), "prompts": {prompt: self.prompts[prompt]}})

    def rates(self) -> list[Rate]:
        """Over all prompts, and then for each."""
        parts = [("", self), *((prompt, self.only(prompt)) for prompt in self.prompts)] if self.prompts else []
        return [as_rate(part, *part.total, arm=self.arm, skill=self.skill, prompt=prompt) for prompt, part in parts]

    def basis(self) -> str:
        answered = sum(tally.trials > 0 for tally in self.tallies)
        return f"{self.total[0]} of {count(self.total[1], 'trial')} on {count(answered, 'prompt')}"

    def to_decide(self, threshold: float) -> str:
        needed = more_needed(self.counts(), threshold, self.confidence)
        if needed is None:
            return "the rate is at the threshold, so no number of more trials would decide"
        where = f", on {count(needed.prompts, 'new prompt')}," if needed.prompts else ""
        return f"about {count(max(needed.trials, 1), 'more trial')}{where} would decide, if the rate stays as it is"

    def _misses(self, tally: Tally) -> int:
        return tally.hits if self.lower_is_better else tally.trials - tally.hits

    def worst_prompts(self) -> str:
        missed = [(prompt, tally) for prompt, tally in self.prompts.items() if self._misses(tally)]
        missed.sort(key=lambda pair: -self._misses(pair[1]) / pair[1].trials)
        return "\n".join(f"{one.hits} of {one.trials}: {quote(prompt, 60)}" for prompt, one in missed[:_MOST_PROMPTS])

    def note(self) -> str:
        """A good mean can hide a prompt that never works."""
        always = [prompt for prompt, tally in self.prompts.items() if 1 < tally.trials == self._misses(tally)]
        more = f" and {count(len(always) - 1, 'other')}" if always[1:] else ""
        return f"every trial went wrong on {quote(always[0], 60)}{more}" if always else ""


@dataclass(kw_only=True)
class Precision(Figure):
    """The share of firings that were wanted. Its interval is made from the ends of the two rates' own."""

    recall: Measure
    false_positive: Measure

    @property
    def tallies(self) -> Iterable[Tally]:
        return [*self.recall.tallies, *self.false_positive.tallies]

    @property
    def total(self) -> Count:
        return self.recall.total[0], self.recall.total[0] + self.false_positive.total[0]

    def estimate(self, assume: bool | None = None) -> Interval | None:
        good, bad = self.recall.estimate(assume), self.false_positive.estimate(_opposite(assume))
        if not good or not bad or not good.value + bad.value:
            return None
        odds = len(self.false_positive.prompts) / len(self.recall.prompts)
        pairs = (good.value, bad.value), (good.low, bad.high), (good.high, bad.low)
        return Interval(*(wanted / (wanted + unwanted * odds) for wanted, unwanted in pairs))

    def basis(self) -> str:
        return f"{self.total[0]} of {count(self.total[1], 'firing')}"

    def worst_prompts(self) -> str:
        return self.false_positive.worst_prompts()


@dataclass(kw_only=True)
class Lift(Figure):
    """One arm's rate less the baseline's, prompt by prompt."""

    arm: Measure
    baseline: Measure

    @property
    def tallies(self) -> Iterable[Tally]:
        return [*self.arm.tallies, *self.baseline.tallies]

    def compared(self, assume: bool | None = None, *, times: int = 1) -> Comparison | None:
        """With `times`, as if there were that many times the prompts, or a lone prompt's trials."""
        sides = self.arm.counts(assume), self.baseline.counts(_opposite(assume))
        ours, theirs = (side * times if side[1:] else [(side[0][0] * times, side[0][1] * times)] for side in sides)
        if not any(one[1] and other[1] for one, other in zip(ours, theirs, strict=True)):
            return None
        return compare_rates(ours, theirs, self.confidence)

    def estimate(self, assume: bool | None = None) -> Interval | None:
        return compared.difference if (compared := self.compared(assume)) else None

    def basis(self) -> str:
        return "; ".join(f"{side.arm} {side.total[0]} of {side.total[1]}" for side in (self.arm, self.baseline))

    def to_decide(self, threshold: float) -> str:
        return self._growth(lambda test: not test.difference.low < threshold <= test.difference.high)

    def to_tell_apart(self, alpha: float) -> str:
        return self._growth(lambda test: test.p_value <= alpha)

    def _growth(self, decided: Callable[[Comparison], bool]) -> str:
        prompts, trials = len(self.arm.prompts), self.arm.total[1] + self.baseline.total[1]
        for times in (times for times in (2, 3, 4, 6, 8, 12, 16, 24, 32) if times * prompts <= _MOST_IMAGINED):
            if (test := self.compared(times=times)) and decided(test):
                where = f", on {count(prompts * (times - 1), 'new prompt')}," if prompts > 1 else ""
                return f"about {count(trials * (times - 1), 'more trial')}{where} would decide, if the rates stay"
        return "the difference is too small for any likely number of more trials to decide"


def as_rate(figure: Figure, hits: int, trials: int, *, arm: str = "", skill: str = "", prompt: str = "") -> Rate:
    found = figure.estimate()
    return Rate(
        name=figure.name,
        arm=arm,
        skill=skill,
        prompt=prompt,
        hits=hits,
        trials=trials,
        errors=sum(outcome != "skipped" for outcome in figure.lost),
        rate=found.value if found else None,
        interval=(round(found.low, 6), round(found.high, 6)) if found else None,
        confidence=figure.confidence,
        lower_is_better=figure.lower_is_better,
    )


def described(figure: Figure, found: Interval) -> str:
    left_out = f"; {len(figure.lost)} more gave no answer" if figure.lost else ""
    interval = f"{figure.confidence * 100:g}% interval {found.low:.2f} to {found.high:.2f}"
    return f"{found.value:.3g} ({interval}; {figure.basis()}{left_out})"


def gate(
    name: str, figure: Figure, threshold: float, *, by_interval: bool, what: str = "", cause: str = ""
) -> CheckResult:
    """Trials with no answer are left out of the rate. It passes only if they could not have brought it down."""
    lower = figure.lower_is_better
    expected = f"{what or figure.name.replace('_', ' ')} of {'at most' if lower else 'at least'} {threshold:g}"
    expected += f", with {figure.confidence * 100:g}% confidence" if by_interval else ""

    def holds(value: float) -> bool:
        return value <= threshold + _ROUNDING if lower else value >= threshold - _ROUNDING

    def holds_if(assume: bool) -> bool:
        guess = figure.estimate(assume)
        if guess and by_interval:
            # The end that lies the way that the lost trials are taken to go.
            return holds(guess.high if assume else guess.low)
        return bool(guess and holds(guess.value))

    found, lost = figure.estimate(), figure.lost
    if not found:
        return CheckResult(name, worst(lost), expected, "no trial gave an answer" if lost else "nothing fired", cause)
    observed, outcome = described(figure, found), _outcome(holds(found.value))
    if by_interval and holds(found.low) != holds(found.high):
        outcome, cause = "inconclusive", figure.to_decide(threshold)
    if outcome == "fail" and "skipped" in lost and holds_if(not lower):
        outcome = "skipped"
    elif outcome == "pass" and lost and not holds_if(lower):
        outcome, cause = worst(lost), "the trials that gave no answer could have taken it past the threshold"
    if outcome == "pass":
        return CheckResult(name, outcome, expected, observed, note=figure.note())
    return CheckResult(name, outcome, expected, "\n".join(filter(None, (observed, figure.worst_prompts()))), cause)


def _outcome(met: bool) -> Outcome:
    return "pass" if met else "fail"


def _opposite(assume: bool | None) -> bool | None:
    return None if assume is None else not assume
