"""Checks over all the trials of a case, and over two cases. They need only what a saved result holds."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import KW_ONLY
from typing import Annotated, NamedTuple

import msgspec

from dryrig.checks.absence import Absence
from dryrig.checks.base import Check, Finding
from dryrig.checks.causes import names
from dryrig.checks.fields import CLASS_PATH
from dryrig.config import Share
from dryrig.core.errors import MissingEvidence
from dryrig.core.outcomes import CheckResult
from dryrig.core.statistics import percentile
from dryrig.core.text import count, shorten
from dryrig.core.trace import Trace

NOT_MEASURED = "not measured"
MAX_MS = 1e12


class Sample(NamedTuple):
    """One trial. If it did not finish, `latency_ms` is how long it had taken by then."""

    latency_ms: float
    first_content_ms: float | None = None
    route: str | None = None
    finished: bool = True


def sample_of(trace: Trace) -> Sample:
    if "response" not in trace.observed:
        return Sample(trace.duration_ms)
    return Sample(trace.duration_ms, trace.response.first_content_ms, trace.route)


class OverTrials(Check):
    """Given one trace, it is scored as over one trial."""

    def examine_trials(self, samples: Sequence[Sample]) -> Finding:
        """At least one of `samples` finished."""
        raise NotImplementedError

    def examine(self, trace: Trace) -> Finding:
        return self.examine_trials([sample_of(trace)])

    def evaluate_trials(self, samples: Sequence[Sample]) -> CheckResult:
        return self.verdict(self.examine_trials, samples)


class Latency(OverTrials, key="latency"):
    """This percentile of the time to the last byte, or to the first content, is within the limit."""

    max_ms: Annotated[float, msgspec.Meta(gt=0, le=MAX_MS)]
    _: KW_ONLY
    percentile: Annotated[int, msgspec.Meta(ge=1, le=100)] = 95
    first_content: bool = False

    dimension = "latency"

    def expectation(self) -> str:
        what = "time to first content" if self.first_content else "latency"
        return f"a {self._name} {what} of at most {self.max_ms:,.10g} ms"

    def examine(self, trace: Trace) -> Finding:
        return msgspec.structs.replace(super().examine(trace), absence=Absence("delay"))

    @property
    def _name(self) -> str:
        return "worst" if self.percentile == 100 else f"p{self.percentile}"

    def examine_trials(self, samples: Sequence[Sample]) -> Finding:
        measured = [self._time(sample) for sample in samples if sample.finished]
        times = sorted(time for time in measured if time is not None)
        if len(times) < len(measured):
            return Finding(False, f"no content came in {count(len(measured) - len(times), 'trial')}")
        value = percentile(times, self.percentile)
        cut_off = [sample.latency_ms for sample in samples if not sample.finished and self._is_late(sample)]
        if cut_off and value <= self.max_ms < percentile(sorted([*times, *cut_off]), self.percentile):
            raise MissingEvidence(f"{count(len(cut_off), 'trial')} ended in an error after the limit had passed")
        observed = f"{self._name} {value:,.1f} ms"
        if len(times) > 1:
            others = (f"p{rank} {percentile(times, rank):,.1f} ms" for rank in (50, 95, 99) if rank != self.percentile)
            observed += f" ({', '.join(others)}; {len(times):,} trials)"
        # With fewer, the percentile is simply the slowest trial.
        enough = math.ceil(100 / (100 - self.percentile)) if self.percentile < 100 else 1
        note = f"too few samples: a {self._name} needs {enough}, and has {len(times)}" if len(times) < enough else ""
        return Finding(value <= self.max_ms, observed, note=note, where="first content" if self.first_content else "")

    def _time(self, sample: Sample) -> float | None:
        return sample.first_content_ms if self.first_content else sample.latency_ms

    def _is_late(self, sample: Sample) -> bool:
        return (self._time(sample) or sample.latency_ms) > self.max_ms


class Stability(OverTrials, key="stability"):
    """At least this share of the trials get the most common class."""

    min: Share = 1.0
    _: KW_ONLY
    # Off for the check that every fixture gets unasked, since a pipeline need not classify at all.
    needs_class: bool = True

    dimension = "stability"

    def expectation(self) -> str:
        return f"one class in {'every trial' if self.min == 1 else f'at least {self.min:.0%} of the trials'}"

    def examine_trials(self, samples: Sequence[Sample]) -> Finding:
        given = [sample.route for sample in samples if sample.finished]
        total = len(given)
        if given.count(None) == total:
            if self.needs_class:
                raise MissingEvidence(f"no response has {CLASS_PATH}")
            return Finding(True, NOT_MEASURED, note="not measured: the response names no class")
        if total == 1:
            return Finding(True, NOT_MEASURED, note="not measured with one trial")
        routes = Counter(given)
        mode = next(route for route, _ in routes.most_common() if route is not None)
        observed = f"mode {shorten(mode, 80)} in {routes[mode]} of {total} trials; spread: {_spread(routes)}"
        return Finding(routes[mode] / total >= self.min - 1e-9, observed, where=CLASS_PATH)


class SoleStability(Stability):
    """The only check of a fixture, which would pass on no evidence if too few trials were only a note."""

    def examine_trials(self, samples: Sequence[Sample]) -> Finding:
        found, total = super().examine_trials(samples), sum(sample.finished for sample in samples)
        # One trial always has the most common class.
        if found.met and self.min * total <= 1 + 1e-9:
            needed = math.floor(1 / self.min + 1e-9) + 1
            raise MissingEvidence(f"with {count(total, 'trial')} it could not fail; it needs at least {needed}")
        return found


def differs(mine: Sequence[Sample], partner: str, theirs: Sequence[Sample]) -> CheckResult:
    """The two cases do not share their most common class."""
    ours, others = (Counter(sample.route for sample in samples if sample.finished) for samples in (mine, theirs))
    row = CheckResult(
        "differs_from", "pass", f"another class than {partner} gets", where=CLASS_PATH, dimension="memory"
    )
    if not others:
        return msgspec.structs.replace(row, outcome="inconclusive", observed=f"no trial of {partner} finished")
    observed = f"this case: {_spread(ours)}; {partner}: {_spread(others)}"
    if None in _modes(ours) | _modes(others):
        return msgspec.structs.replace(row, outcome="inconclusive", observed=observed)
    if _modes(ours) & _modes(others):
        return msgspec.structs.replace(row, outcome="fail", observed=observed, cause="the history changed nothing")
    return msgspec.structs.replace(row, observed=observed)


def _modes(routes: Counter[str | None]) -> set[str | None]:
    return {route for route, number in routes.items() if number == max(routes.values())}


def _spread(routes: Counter[str | None]) -> str:
    return names(f"{shorten(route or 'no class', 80)} x{number}" for route, number in routes.most_common())
