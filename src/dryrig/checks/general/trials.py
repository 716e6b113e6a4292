"""Checks over all the trials of a case, or of two cases. They need only what a saved result holds."""

from __future__ import annotations

import functools
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import KW_ONLY
from typing import Annotated, NamedTuple

import msgspec
from msgspec.structs import replace

from dryrig.checks.evidence.attempts import Absence
from dryrig.checks.evidence.causes import names
from dryrig.checks.framework.base import Assessment, Check
from dryrig.checks.pipelines.fields import CLASS_PATH
from dryrig.config import Share
from dryrig.core.errors import MissingEvidence
from dryrig.core.outcomes import CheckResult
from dryrig.core.stats.intervals import percentile
from dryrig.core.text import count, shorten
from dryrig.core.trace import Trace

MAX_MS = 1e12
_ROUNDING_ERROR = 1e-9


class Sample(NamedTuple):
    """The measurements of one trial. If it did not finish, `latency_ms` is the time until it failed."""

    latency_ms: float
    first_content_ms: float | None = None
    route: str | None = None
    finished: bool = True


def sample_of(trace: Trace) -> Sample:
    if "response" not in trace.observed:
        return Sample(trace.duration_ms)
    return Sample(trace.duration_ms, trace.response.first_content_ms, trace.route)


class TrialsCheck(Check):
    """A check over all the trials of a case. A single trace counts as one trial."""

    def examine_trials(self, samples: Sequence[Sample]) -> Assessment:
        """Assess the trials, at least one of which finished."""
        raise NotImplementedError

    def examine(self, trace: Trace) -> Assessment:
        return self.examine_trials([sample_of(trace)])

    def evaluate_trials(self, samples: Sequence[Sample]) -> CheckResult:
        try:
            return self.result_of(self.examine_trials(samples))
        except MissingEvidence as error:
            return self.undecided(error)


class Latency(TrialsCheck, key="latency"):
    """Passes when a percentile of the trials' durations is within the limit. It also serves hook and agent cases.

    The check is inconclusive if it would fail once the trials that ended in an error after the limit are counted, or
    if a call or hook whose time it measures never ran or crashed.

    Args:
        max_ms: The limit, in milliseconds.
        percentile: The percentile to compare with the limit, from 1 to 100.
        first_content: Whether to measure the time to a response's first content, and not to its last byte.
    """

    max_ms: Annotated[float, msgspec.Meta(gt=0, le=MAX_MS)]
    _: KW_ONLY
    percentile: Annotated[int, msgspec.Meta(ge=1, le=100)] = 95
    first_content: bool = False

    dimension = "latency"

    @property
    def _statistic(self) -> str:
        return "worst" if self.percentile == 100 else f"p{self.percentile}"

    def expectation(self) -> str:
        measure = "time to first content" if self.first_content else "latency"
        return f"a {self._statistic} {measure} of at most {self.max_ms:,.10g} ms"

    def examine(self, trace: Trace) -> Assessment:
        return replace(super().examine(trace), absence=Absence("delay"))

    def examine_trials(self, samples: Sequence[Sample]) -> Assessment:
        measured = [self._time_of(sample) for sample in samples if sample.finished]
        times = sorted(time for time in measured if time is not None)
        if len(times) < len(measured):
            return Assessment(False, f"no content came in {count(len(measured) - len(times), 'trial')}")
        value = percentile(times, self.percentile)
        errors = [sample for sample in samples if not sample.finished]
        late_errors = [error.latency_ms for error in errors if (self._time_of(error) or error.latency_ms) > self.max_ms]
        if late_errors and value <= self.max_ms < percentile(sorted([*times, *late_errors]), self.percentile):
            raise MissingEvidence(f"{count(len(late_errors), 'trial')} ended in an error after the limit had passed")
        observed = f"{self._statistic} {value:,.1f} ms"
        if len(times) > 1:
            others = (f"p{rank} {percentile(times, rank):,.1f} ms" for rank in (50, 95, 99) if rank != self.percentile)
            observed += f" ({', '.join(others)}; {len(times):,} trials)"
        # With fewer trials than this, the percentile is just the slowest trial.
        needed = math.ceil(100 / (100 - self.percentile)) if self.percentile < 100 else 1
        note = ""
        if len(times) < needed:
            note = f"too few samples: a {self._statistic} needs {needed}, and has {len(times)}"
        where = "first content" if self.first_content else ""
        return Assessment(value <= self.max_ms, observed, note=note, where=where)

    def _time_of(self, sample: Sample) -> float | None:
        return sample.first_content_ms if self.first_content else sample.latency_ms


class Stability(TrialsCheck, key="stability"):
    """Passes when at least this share of the trials get the most common class.

    With one trial, it passes with a note that nothing was measured.

    Args:
        min: The share, above 0 and at most 1.
        needs_class: Whether the check is inconclusive if no response has a class. Otherwise it passes with a note.
    """

    min: Share = 1.0
    _: KW_ONLY
    needs_class: bool = True

    dimension = "stability"

    def expectation(self) -> str:
        if self.min == 1:
            return "one class in every trial"
        return f"one class in at least {self.min:.0%} of the trials"

    def examine_trials(self, samples: Sequence[Sample]) -> Assessment:
        routes = [sample.route for sample in samples if sample.finished]
        total = len(routes)
        # Only a measured result has a `where`. `CheckResult.measured` relies on that.
        if routes.count(None) == total:
            if self.needs_class:
                raise MissingEvidence(f"no response has {CLASS_PATH}")
            return Assessment(True, "not measured", note="not measured: the response names no class")
        if total == 1:
            return Assessment(True, "not measured", note="not measured with one trial")
        counts = Counter(routes)
        mode = next(route for route, _ in counts.most_common() if route is not None)
        observed = f"mode {shorten(mode, 80)} in {counts[mode]} of {total} trials; spread: {_spread(counts)}"
        return Assessment(counts[mode] / total >= self.min - _ROUNDING_ERROR, observed, where=CLASS_PATH)


class SoleStability(Stability):
    """Stability as the only check of a fixture. It is inconclusive if there are too few trials for it to fail."""

    def examine_trials(self, samples: Sequence[Sample]) -> Assessment:
        found = super().examine_trials(samples)
        total = sum(sample.finished for sample in samples)
        # At least one trial always has the most common class.
        if found.met and self.min * total <= 1 + _ROUNDING_ERROR:
            needed = math.floor(1 / self.min + _ROUNDING_ERROR) + 1
            raise MissingEvidence(f"with {count(total, 'trial')} stability could not fail; it needs at least {needed}")
        return found


def differs(samples: Sequence[Sample], partner: str, partner_samples: Sequence[Sample]) -> CheckResult:
    """Return the result of `differs_from`, which passes when two cases do not share their most common class."""
    expected = f"another class than {partner} gets"
    result = functools.partial(CheckResult, "differs_from", expected=expected, where=CLASS_PATH, dimension="memory")
    ours = Counter(sample.route for sample in samples if sample.finished)
    theirs = Counter(sample.route for sample in partner_samples if sample.finished)
    if not theirs:
        return result("inconclusive", observed=f"no trial of {partner} finished")
    observed = f"this case: {_spread(ours)}; {partner}: {_spread(theirs)}"
    if None in _modes(ours) | _modes(theirs):
        return result("inconclusive", observed=observed)
    if _modes(ours) & _modes(theirs):
        return result("fail", observed=observed, cause="the history changed nothing")
    return result("pass", observed=observed)


def _modes(counts: Counter[str | None]) -> set[str | None]:
    return {route for route, number in counts.items() if number == max(counts.values())}


def _spread(counts: Counter[str | None]) -> str:
    return names(f"{shorten(route or 'no class', 80)} x{number}" for route, number in counts.most_common())
