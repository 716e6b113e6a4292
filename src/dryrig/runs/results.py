"""The results of trials, cases and runs. They are stored in run folders, so fields are only ever added."""

from __future__ import annotations

import shlex
from collections import Counter
from typing import ClassVar

import msgspec

from dryrig.cases.case import EXACT_ID, GIVEN
from dryrig.core.errors import InvalidInput
from dryrig.core.outcomes import OUTCOMES, CheckResult, Outcome, worst

RESULT_FORMAT = 1

Percentiles = dict[str, float | None]


class TrialResult(msgspec.Struct, frozen=True, kw_only=True, gc=False):
    """`trial` counts from 1. `latency_ms` is None for a trial that did not run to its end."""

    never_masked: ClassVar = ("case", "fingerprint", "input_fingerprint", "conversation", "setup", "fired")

    case: str
    trial: int
    fingerprint: str
    outcome: Outcome
    checks: tuple[CheckResult, ...]
    latency_ms: float | None = None
    cost_usd: float | None = None
    notes: tuple[str, ...] = ()
    first_content_ms: float | None = None
    failed_after_ms: float | None = None
    # The class that a pipeline gave the query, as `Redactor.label` shows it.
    route: str | None = None
    # The same for the turns that were played together. It is the suffix of their thread and user ids.
    conversation: str = ""
    # The call was turned away unserved, so a resumed run sends it again.
    refused: bool = False
    input_fingerprint: str = ""
    # Hashes of what the case was tested against, and under `dryrig eval` the model that was asked.
    setup: str = ""
    model: str = ""
    cost_source: str = ""
    prompt: str = ""
    arm: str = ""
    # The skills that were loaded, and how the model was told of those that the case is about.
    fired: tuple[str, ...] = ()
    offered: tuple[tuple[str, str], ...] = ()


class Rate(msgspec.Struct, frozen=True, kw_only=True):
    """How often something held with a real model. `trials` are those that gave an answer; `errors` are not among them.

    A rate with no `prompt` is over all prompts. `rate` is then the mean of their rates, since the prompt is the unit.
    """

    name: str
    arm: str = ""
    skill: str = ""
    prompt: str = ""
    hits: int
    trials: int
    errors: int = 0
    rate: float | None = None
    interval: tuple[float, float] | None = None
    confidence: float = 0.95
    lower_is_better: bool = False


class Arm(msgspec.Struct, frozen=True, kw_only=True):
    """What one arm of an A/B case took. `cost_usd` is the sum over its trials."""

    name: str
    model: str = ""
    trials: int
    errors: int = 0
    cost_usd: float | None = None
    latency_ms: Percentiles = {}


class Comparison(msgspec.Struct, frozen=True, kw_only=True):
    """An arm's rate less the baseline's. `adjusted_p` allows for all the comparisons of the case."""

    name: str
    arm: str
    baseline: str
    difference: float | None = None
    interval: tuple[float, float] | None = None
    test: str = ""
    p: float | None = None
    adjusted_p: float | None = None
    significant: bool = False


class CaseResult(msgspec.Struct, frozen=True, kw_only=True):
    never_masked: ClassVar = ("id", "kind", "file", "rerun_arguments")

    id: str
    kind: str
    file: str
    line: int | None
    tags: tuple[str, ...]
    outcome: Outcome
    trials: int
    passed_trials: int
    duration_ms: float
    checks: tuple[CheckResult, ...]
    notes: tuple[str, ...]
    latency_ms: Percentiles = {}
    cost_usd: float | None = None
    # The classes that a fixture accepts, and how many trials got each class, the most common first.
    expected_classes: tuple[str, ...] = ()
    classes: dict[str, int] = {}
    # What a rerun needs beside the case's own file: the files of its conversation, and the options of the run.
    rerun_arguments: tuple[str, ...] = ()
    # Set if the written case names several CLIs. The id then ends in `[CLI]`.
    cli: str = ""
    # What a real model did. `matrix` goes from the skill that a prompt is for to what fired, and in how many trials.
    model: str = ""
    rates: tuple[Rate, ...] = ()
    matrix: dict[str, dict[str, int]] = {}
    arms: tuple[Arm, ...] = ()
    comparisons: tuple[Comparison, ...] = ()
    # The command that runs it.
    command: str = "run"

    def rate(self, name: str, *, arm: str = "", skill: str | None = None, prompt: str = "") -> Rate:
        """One of `rates`; with no `prompt`, the one over all prompts."""
        alike = [rate for rate in self.rates if (rate.name, rate.arm, rate.prompt) == (name, arm, prompt)]
        found = [rate for rate in alike if skill in (None, rate.skill)]
        if len(found) != 1:
            known = dict.fromkeys(" ".join(filter(None, (rate.name, rate.arm, rate.skill))) for rate in self.rates)
            raise InvalidInput(f"{self.id} has {len(found)} such rates; it has: {', '.join(known) or 'none'}")
        return found[0]

    @property
    def place(self) -> str:
        return f"{self.file}:{self.line}" if self.line else self.file

    @property
    def unmet(self) -> list[CheckResult]:
        return [check for check in self.checks if check.outcome != "pass"]

    @property
    def is_unfinished(self) -> bool:
        """Whether it has trials that never ran."""
        return self.trials > 0 and any(check.name == "run" and check.outcome == "skipped" for check in self.checks)

    @property
    def rerun(self) -> str:
        if self.file == GIVEN:
            return "the call of evaluate() that holds it"
        command = ["dryrig", self.command, as_argument(self.file), *self.rerun_arguments]
        return shlex.join([*command, "--filter", EXACT_ID + self.id])


class Bucket(msgspec.Struct, frozen=True):
    from_ms: float
    to_ms: float
    trials: int


class RunResult(msgspec.Struct, frozen=True, kw_only=True):
    run_dir: str
    started_at: str
    duration_ms: float
    interrupted: bool
    cases: tuple[CaseResult, ...]
    latency_ms: Percentiles
    # None when any trial's cost is unknown. `known_cost_usd` is then the sum of the others.
    cost_usd: float | None
    known_cost_usd: float = 0.0
    first_content_ms: Percentiles = {}
    latency_histogram: tuple[Bucket, ...] = ()
    # From the expected class to each class that its trials got, and how often.
    confusion: dict[str, dict[str, int]] = {}
    # For each dimension that was checked, the number of cases with each outcome in it.
    dimensions: dict[str, dict[str, int]] = {}
    notes: tuple[str, ...] = ()
    # The command that made the run, and where the costs of a real model come from.
    command: str = "run"
    cost_sources: tuple[str, ...] = ()
    # The ids of the cases that the other command decides. One with a rubric is among `cases` too, as skipped.
    left_out: tuple[str, ...] = ()
    # Those that `dryrig run` cannot run at all, as skipped results.
    eval_cases: tuple[CaseResult, ...] = ()
    # What `--resume` needs beside the folder to go on as this command did, and whether the cost limit is in its way.
    resume_arguments: tuple[str, ...] = ()
    is_at_cost_limit: bool = False

    def __repr__(self) -> str:
        return f"<RunResult {', '.join(f'{number} {name}' for name, number in self.counts.items() if number)}>"

    def with_eval_cases(self) -> RunResult:
        """For JUnit and Markdown, where a CI system must see that there are cases which did not run."""
        return msgspec.structs.replace(self, cases=(*self.cases, *self.eval_cases), eval_cases=())

    @property
    def counts(self) -> dict[Outcome, int]:
        counted = Counter(case.outcome for case in self.cases)
        return {outcome: counted[outcome] for outcome in OUTCOMES}

    @property
    def outcome(self) -> Outcome:
        """Cases that only `dryrig eval` can pass do not keep a run of others from passing."""
        left_out = set(self.left_out)
        outcomes = {case.outcome for case in self.cases if case.outcome != "skipped" or case.id not in left_out}
        return "pass" if self.cases and not outcomes else worst(outcomes)

    @property
    def exit_status(self) -> int:
        return {"pass": 0, "fail": 1}.get(self.outcome, 3)


def as_argument(file: str) -> str:
    return f"./{file}" if file.startswith("-") else file
