"""`Findings`: confirms the trials in which a hook's versions differ, makes them small, and turns them into changes."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field

from dryrig.changes.hooks.behaviour import DECISION, TRACED, Aspect
from dryrig.changes.hooks.comparison import Comparison, Trial
from dryrig.changes.hooks.noise import Noise
from dryrig.explore.scenario import REMOVED, Scenario, leaves

# Runs scenarios on both sides at once. A trial is None if its scenario cannot be built.
RunBoth = Callable[[Comparison, Sequence[Scenario], bool], list[Trial | None]]

MAX_FINDINGS = 12
_ROUNDS, _ROUNDS_IF_VARYING, _MAX_REFUTED = 2, 8, 12
_MAX_SHRINKS, _SHORT_TEXT = 10, 60


@dataclass
class Finding:
    """A confirmed difference. `texts` has each side's text for each aspect that differs."""

    trial: Trial
    texts: dict[Aspect, tuple[str, str]]
    causes: set[Hashable]
    others: list[Trial] = field(default_factory=list)


class Findings:
    """The differences of one hook. One that adds nothing to those found before is only a further input."""

    def __init__(self, comparison: Comparison, run_both: RunBoth) -> None:
        self.comparison, self._run_both = comparison, run_both
        self.found: list[Finding] = []
        self.is_too_varied = False  # Differences were left unconfirmed, since so many proved to be chance.
        self._noise: dict[Aspect, Noise] = defaultdict(Noise)
        self._varying: set[Aspect] = set()
        self._refuted = 0

    def consider(self, trial: Trial) -> None:
        if lacking := self.comparison.lacking_packages(trial):
            self.comparison.failure = lacking
            return
        if trial.scenario.assumed or not (aspects := self._aspects(trial)):
            return
        causes = self._causes(trial)
        alike = [item for item in self.found if _decisions(item.trial) == _decisions(trial)]
        is_known = causes <= {cause for item in alike for cause in item.causes}
        if aspects <= {aspect for item in alike for aspect in item.texts} and (
            is_known or len(self.found) >= MAX_FINDINGS
        ):
            max(alike, key=lambda item: (len(causes & item.causes), -len(item.causes))).others.append(trial)
            return
        if self._refuted >= _MAX_REFUTED:
            self.is_too_varied = True
        elif confirmed := self._confirm(trial):
            self.found.append(confirmed)
        else:
            self._refuted += 1

    def shrink(self, finding: Finding) -> None:
        """Give a finding the smallest input that is seen to show it."""
        same = [trial for trial in finding.others if self._shows(trial, finding)]
        best, tries = min([finding.trial, *same], key=_size), 0
        tried: set[bytes] = set()
        while tries < _MAX_SHRINKS:
            smaller = [scenario for scenario in _smaller(best) if scenario.key not in tried][:2]
            if not smaller:
                break
            tried.update(scenario.key for scenario in smaller)
            tries += len(smaller)
            trials = filter(None, self._run_both(self.comparison, smaller, True))
            best = min([best, *(trial for trial in trials if self._shows(trial, finding))], key=_size)
        if best is not finding.trial and (confirmed := self._confirm(best)):
            finding.trial, finding.texts, finding.causes = confirmed.trial, confirmed.texts, confirmed.causes

    def _causes(self, trial: Trial) -> set[Hashable]:
        if not (trial.old and trial.new):
            return set()  # The registration is the one cause.
        sides = enumerate(zip((trial.old, trial.new), self.comparison.targets, strict=True))
        causes = {(index, at) for index, (run, targets) in sides if run for at in targets.causes(run)}
        # What the old version lacks is best told by the new version's lines, if it has any.
        return {cause for cause in causes if cause[0]} or set(causes)

    def _shows(self, trial: Trial, finding: Finding) -> bool:
        """Return whether another input shows a finding too. Its text may differ, as a list of matches does."""
        aspects = self._aspects(trial)
        is_alike = _decisions(trial) == _decisions(finding.trial) and aspects >= set(finding.texts)
        return is_alike and (not finding.causes or not finding.causes.isdisjoint(self._causes(trial)))

    def _aspects(self, trial: Trial) -> set[Aspect]:
        """Return the effects that differ in a trial, unless they were seen to vary in that way."""
        old, new = trial.behaviours
        return {key for key in trial.differences if not self._noise[key].explains(old.get(key, ""), new.get(key, ""))}

    def _confirm(self, trial: Trial) -> Finding | None:
        """Run a scenario again on both sides, without instruments where that shows the effect."""
        texts, unexplained = {}, self._aspects(trial)
        for traced in (False, True):
            aspects = [key for key in trial.differences if key in unexplained and (key in TRACED) == traced]
            samples = self._samples(trial, aspects, traced) if aspects else []
            for aspect in aspects:
                old, new = ([sample.behaviours[index].get(aspect, "") for sample in samples] for index in (0, 1))
                if steady := self._noise[aspect].steady_difference(old, new):
                    texts[aspect] = steady
        return Finding(trial, texts, self._causes(trial)) if texts else None

    def _samples(self, trial: Trial, aspects: Sequence[Aspect], traced: bool) -> list[Trial]:
        """Rounds follow each other, so a clock that ticked between the sides is seen to vary on one of them."""
        samples = [trial] if traced else []
        # Which text is chosen does not matter beside a decision that differs every time.
        open_aspects = [DECISION] if DECISION in aspects else aspects
        while len(samples) < (_ROUNDS_IF_VARYING if self._varying.intersection(open_aspects) else _ROUNDS):
            samples.append(self._run_both(self.comparison, [trial.scenario], traced)[0] or trial)
            for own, first in zip(samples[-1].behaviours, trial.behaviours, strict=True):
                varying = (aspect for aspect in aspects if _wording(own, aspect) != _wording(first, aspect))
                self._varying.update(varying)
        return samples


def _wording(behaviour: dict[Aspect, str], aspect: Aspect) -> str:
    """Times and ids differ in nearly every run, whereas a choice among a few texts often repeats by chance."""
    return re.sub(r"\w*\d\w{3,}|\d+(?=[-:.]\d)|(?<=\d[-:.])\d+", "", behaviour.get(aspect, ""))


def _decisions(trial: Trial) -> list[str]:
    return [behaviour[DECISION] for behaviour in trial.behaviours]


def _size(trial: Trial) -> tuple[bool, int, int]:
    return not trial.run.is_ordinary, len(trial.scenario.state), len(trial.scenario.key)


def _smaller(trial: Trial) -> Iterator[Scenario]:
    """Yield the scenario without one part of its state, or with half of one of its long texts."""
    scenario = trial.scenario
    for field_name in ("event", "files", "home", "git"):
        for address, text in leaves(scenario.get(field_name), (field_name,)):
            if isinstance(text, str) and len(text) > _SHORT_TEXT:
                parts = (
                    text.splitlines(keepends=True) if "\n" in text.strip() else re.split(r"(?<= ; )|(?<= && )", text)
                )
                if len(parts) > 1:
                    for half in (parts[: len(parts) // 2], parts[len(parts) // 2 :]):
                        yield scenario.put(address, "".join(half).removesuffix(" ; ").removesuffix(" && "))
    yield from (scenario.put(address, REMOVED) for address in scenario.state)
