"""The results of trials, cases and runs. Run folders store them, so a field is never renamed or removed."""

from __future__ import annotations

import shlex
from collections import Counter
from typing import ClassVar

import msgspec

from dryrig.cases.case import EXACT_ID, PYTHON_SOURCE
from dryrig.core.errors import InvalidInput
from dryrig.core.outcomes import OUTCOMES, CheckResult, Outcome, worst

RESULT_FORMAT = 1

Percentiles = dict[str, float | None]


class TrialResult(msgspec.Struct, frozen=True, kw_only=True, gc=False):
    """The result of one trial. `trial` counts from 1, and `latency_ms` is None if the trial did not finish."""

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
    # The id of an attempt that may have cost money. Its turns share it, as the suffix of their thread and user ids.
    conversation: str = ""
    # The call was not served, so a resumed run sends it again.
    refused: bool = False
    input_fingerprint: str = ""
    # Hashes of what the case was tested against.
    setup: str = ""
    # The remaining fields are set by `dryrig eval`.
    model: str = ""
    cost_source: str = ""
    prompt: str = ""
    arm: str = ""
    # The skills that were loaded, and the description that the model got of each skill under test.
    fired: tuple[str, ...] = ()
    offered: tuple[tuple[str, str], ...] = ()


class Rate(msgspec.Struct, frozen=True, kw_only=True):
    """How often something happened with a real model.

    Attributes:
        name: What was measured, such as `recall` or the name of a check.
        prompt: The prompt that was measured. If it is empty, `rate` is the mean of the rates of all prompts.
        hits: The number of trials in which it happened.
        trials: The number of trials that gave an answer.
        errors: The number of other trials that ran.
        interval: The confidence interval of `rate`, at the level `confidence`.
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
    """The cost and latency of one arm of an A/B case. `cost_usd` is the sum over its trials."""

    name: str
    model: str = ""
    trials: int
    errors: int = 0
    cost_usd: float | None = None
    latency_ms: Percentiles = {}


class Comparison(msgspec.Struct, frozen=True, kw_only=True):
    """An arm's rate minus the baseline's. `adjusted_p` is corrected for all the comparisons of the case."""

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
    """The result of one case, over all its trials. `checks` has one row for each check, showing its worst trial."""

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
    # What a rerun needs besides the case's own file: the files of its conversation, and the options of the run.
    rerun_arguments: tuple[str, ...] = ()
    # Set if the case file names several CLIs. The id then ends in `[CLI]`.
    cli: str = ""
    # What a real model did. `matrix` counts trials by the skill that the prompt is for, then by what fired.
    model: str = ""
    rates: tuple[Rate, ...] = ()
    matrix: dict[str, dict[str, int]] = {}
    arms: tuple[Arm, ...] = ()
    comparisons: tuple[Comparison, ...] = ()
    # The command that runs this case.
    command: str = "run"

    def rate(self, name: str, *, arm: str = "", skill: str | None = None, prompt: str = "") -> Rate:
        """Return one of the case's rates.

        Args:
            name: The rate's name, such as `recall` or the name of a check.
            arm: The arm, in an A/B case.
            skill: The skill, in a selection case.
            prompt: One prompt. By default the rate is over all prompts.

        Returns:
            The matching item of `rates`.

        Raises:
            InvalidInput: No rate matches, or several do.
        """
        candidates = [rate for rate in self.rates if (rate.name, rate.arm, rate.prompt) == (name, arm, prompt)]
        found = [rate for rate in candidates if skill in (None, rate.skill)]
        if len(found) != 1:
            known = dict.fromkeys(" ".join(filter(None, (rate.name, rate.arm, rate.skill))) for rate in self.rates)
            raise InvalidInput(f"{self.id} has {len(found)} such rates; it has: {', '.join(known) or 'none'}")
        return found[0]

    @property
    def place(self) -> str:
        """The case's file and, if it is known, its line."""
        return f"{self.file}:{self.line}" if self.line else self.file

    @property
    def unmet(self) -> list[CheckResult]:
        """The checks that did not pass."""
        return [check for check in self.checks if check.outcome != "pass"]

    @property
    def is_unfinished(self) -> bool:
        """Whether some of the case's trials never ran."""
        if self.outcome == "pass" or not self.trials:
            return False
        return any(check.name == "run" and check.outcome == "skipped" for check in self.checks)

    @property
    def rerun(self) -> str:
        """The command line that runs this case again."""
        if self.file == PYTHON_SOURCE:
            return "the call of evaluate() that holds it"
        command = ["dryrig", self.command, as_argument(self.file), *self.rerun_arguments]
        return shlex.join([*command, "--filter", EXACT_ID + self.id])


class Bucket(msgspec.Struct, frozen=True):
    """One bar of the latency histogram."""

    from_ms: float
    to_ms: float
    trials: int


class CoveredComponent(msgspec.Struct, frozen=True):
    """A component, an alternative of a matcher or a permission rule, and whether a case reached it."""

    kind: str
    name: str
    covered: bool
    file: str = ""
    line: int | None = None


class CoveredFile(msgspec.Struct, frozen=True):
    """A hook's script: the lines on which a statement starts, and those of them that no case reached."""

    path: str
    missed: tuple[int, ...]
    statements: tuple[int, ...]


class UnmeasuredFile(msgspec.Struct, frozen=True):
    """A hook's script whose lines are not known. `lines` counts those that are neither blank nor a comment."""

    path: str
    reason: str
    lines: int


class Coverage(msgspec.Struct, frozen=True, kw_only=True):
    """What the cases of a run reached. `total` counts the components and the lines of all files, measured or not."""

    covered: int
    total: int
    # Rounded down, so that 100 means all. None if there is nothing to cover.
    percent: float | None
    fail_under: float | None = None
    components: tuple[CoveredComponent, ...] = ()
    files: tuple[CoveredFile, ...] = ()
    not_measured: tuple[UnmeasuredFile, ...] = ()
    notes: tuple[str, ...] = ()

    @property
    def outcome(self) -> Outcome:
        """Whether the threshold is met, if there is one. It never is if nothing was reached."""
        if self.fail_under is None:
            return "pass"
        if not self.total:
            return "inconclusive"
        return "pass" if self.covered and self.covered * 100 / self.total >= self.fail_under else "fail"


class RunResult(msgspec.Struct, frozen=True, kw_only=True):
    """The result of a whole run: each case's result, and the totals."""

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
    # The number of trials by expected class, then by actual class.
    confusion: dict[str, dict[str, int]] = {}
    # For each dimension that was checked, the number of cases with each outcome in it.
    dimensions: dict[str, dict[str, int]] = {}
    notes: tuple[str, ...] = ()
    # The command that made the run, and where the costs of a real model come from.
    command: str = "run"
    cost_sources: tuple[str, ...] = ()
    # The ids of the cases that the other command decides. One with a rubric is among `cases` too, as skipped.
    left_out: tuple[str, ...] = ()
    # Skipped results for the cases that `dryrig run` cannot run at all.
    eval_cases: tuple[CaseResult, ...] = ()
    # The arguments that `--resume` needs besides the folder, and whether the cost limit would stop it.
    resume_arguments: tuple[str, ...] = ()
    is_at_cost_limit: bool = False
    coverage: Coverage | None = None

    def __repr__(self) -> str:
        return f"<RunResult {', '.join(f'{number} {name}' for name, number in self.counts.items() if number)}>"

    def with_eval_cases(self) -> RunResult:
        """Return a copy with `eval_cases` among `cases`, so that a CI system sees that they did not run."""
        return msgspec.structs.replace(self, cases=(*self.cases, *self.eval_cases), eval_cases=())

    @property
    def counts(self) -> dict[Outcome, int]:
        """The number of cases with each outcome."""
        counted = Counter(case.outcome for case in self.cases)
        return {outcome: counted[outcome] for outcome in OUTCOMES}

    @property
    def outcome(self) -> Outcome:
        """The worst outcome, ignoring the skipped cases that only `dryrig eval` can pass."""
        left_out = set(self.left_out)
        outcomes = {case.outcome for case in self.cases if case.outcome != "skipped" or case.id not in left_out}
        return "pass" if self.cases and not outcomes else worst(outcomes)

    @property
    def exit_status(self) -> int:
        """0 if the run passed and meets any threshold on coverage, 1 if either failed, and 3 otherwise."""
        return exit_status_of(worst([self.outcome, self.coverage.outcome]) if self.coverage else self.outcome)


def exit_status_of(outcome: Outcome) -> int:
    return {"pass": 0, "fail": 1}.get(outcome, 3)


def as_argument(file: str) -> str:
    """Return a file name in a form that a command line does not take for an option."""
    return f"./{file}" if file.startswith("-") else file
