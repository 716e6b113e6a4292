"""`Mutant`, one small break of one file, and what became of it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, get_args

from dryrig.files.documents import display_path

# `equivalent` is a survivor for which the explorer saw no difference. For `undecided`, the cases could not be run.
Outcome = Literal["killed", "survived", "equivalent", "undecided"]
OUTCOMES: tuple[Outcome, ...] = get_args(Outcome)


@dataclass(frozen=True, eq=False)
class Mutant:
    """One small break of one file.

    Attributes:
        root: The real path of the plugin or project.
        cli: The CLI that loads it.
        path: The real path of the file.
        line: The line that is changed.
        column: The column, for a change in a script's code. It is 0 for a declaration.
        operator: The name of the operator that made it.
        change: What is changed, in words.
        subject: The code or name that is changed. Cases that mention it are the likeliest to kill the mutant.
        content: Returns the text of the file, or None if that is not valid in its language.
    """

    root: Path
    cli: str
    path: Path
    line: int
    column: int
    operator: str
    change: str
    subject: str
    content: Callable[[], str | None] = field(repr=False)

    @property
    def file(self) -> str:
        return display_path(self.path)

    @property
    def relative_path(self) -> str:
        return str(self.path.relative_to(self.root))


@dataclass(frozen=True)
class MutantResult:
    """What became of one mutant.

    Attributes:
        mutant: The mutant.
        outcome: Its outcome.
        reason: The evidence for that.
        killed_by: The id of the case that killed it.
        cases_run: How many cases it was tried on.
        difference: What the explorer saw a survivor do differently.
        case: A case in YAML that passes on the original and fails on this survivor.
    """

    mutant: Mutant
    outcome: Outcome
    reason: str
    killed_by: str = ""
    cases_run: int = 0
    difference: str = ""
    case: str = ""


@dataclass(frozen=True, kw_only=True)
class MutationRun:
    """The result of `dryrig mutate`.

    Attributes:
        results: The mutants that were judged, by file and line.
        total: How many mutants there are, before `--max-mutants` and any interrupt.
        cases: How many cases could kill a mutant.
        left_out: The other cases by id, each with the reason.
        interrupted: Whether Ctrl-C ended the run.
        duration_ms: How long it took.
    """

    results: list[MutantResult]
    total: int
    cases: int
    left_out: dict[str, str]
    interrupted: bool = False
    duration_ms: float

    @property
    def counts(self) -> dict[Outcome, int]:
        outcomes = [result.outcome for result in self.results]
        return {outcome: outcomes.count(outcome) for outcome in OUTCOMES}

    @property
    def score(self) -> float | None:
        """The share of the mutants that were killed, without the equivalent ones."""
        counted = len(self.results) - self.counts["equivalent"]
        return self.counts["killed"] / counted if counted else None

    @property
    def exit_status(self) -> int:
        counts = self.counts
        if self.interrupted:
            return 130
        return 1 if counts["survived"] else 3 if counts["undecided"] or not counts["killed"] else 0
