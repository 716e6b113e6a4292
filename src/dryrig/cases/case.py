"""The case model: what to run, and the checks that must hold afterwards."""

from __future__ import annotations

import hashlib
import json
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec.structs import replace

from dryrig.cases.experiment import Experiment
from dryrig.checks.framework.base import Check
from dryrig.checks.general.composed import ScopedCheck
from dryrig.checks.general.graded import Rubric, graded_among
from dryrig.checks.general.trials import TrialsCheck
from dryrig.core.errors import InvalidInput, Place
from dryrig.core.outcomes import CheckResult
from dryrig.core.trace import Trace
from dryrig.files.documents import Document, KeyPath
from dryrig.pipelines.turns import PipelineTurn

MAX_TRIALS = 10_000
# The kinds of case that measure rates with a real model.
EXPERIMENT_KINDS = ("trigger", "selection", "ab")
# The file name of a case that was passed from Python.
PYTHON_SOURCE = "<python>"
# The prefix of a filter that matches one id exactly.
EXACT_ID = "id="

_NEEDS_A_JUDGE = "a rubric needs a judge, so only `dryrig eval` grades it"
_encode_sorted = msgspec.json.Encoder(order="sorted").encode

Id = Annotated[str, msgspec.Meta(min_length=1, max_length=200)] | int


class CommonKeys(msgspec.Struct, forbid_unknown_fields=True):
    """The keys that every kind of case has."""

    id: Id
    description: str = ""
    tags: tuple[str, ...] = ()
    trials: Annotated[int, msgspec.Meta(ge=1, le=MAX_TRIALS)] | None = None
    # A share such as 0.8, or "8 of 10", which also sets the number of trials.
    pass_rate: float | str | None = None
    checks: Any = None
    schema: str = msgspec.field(default="", name="$schema")

    def __post_init__(self) -> None:
        if isinstance(self.id, str) and not self.id.isascii() and re.search("[\ud800-\udfff]", self.id):
            raise ValueError("the id holds half of a surrogate pair, which cannot be saved")

    def repeats(self) -> tuple[int, float | None]:
        """Return the number of trials, and the share of them that must pass."""
        if self.pass_rate is None or (isinstance(self.pass_rate, float) and 0 < self.pass_rate <= 1):
            return self.trials or 1, self.pass_rate
        match = re.fullmatch(r"([0-9]{1,5}) *(?:of|/) *([0-9]{1,5})", str(self.pass_rate).strip())
        if not match or not 0 < int(match[1]) <= int(match[2]) <= MAX_TRIALS:
            message = 'pass_rate is a share above 0 and up to 1, such as 0.8, or "8 of 10"'
            raise InvalidInput(message, path=("pass_rate",))
        return self.trials or int(match[2]), int(match[1]) / int(match[2])


class NamedCheck(msgspec.Struct, frozen=True):
    """A check, with the name that its case file gives it."""

    name: str
    check: Check
    dimension: str = ""


class Case(msgspec.Struct, frozen=True, kw_only=True, eq=False):
    """What all kinds of case have in common. Each subclass adds what is needed to run one kind."""

    id: str
    kind: str
    checks: tuple[NamedCheck, ...]
    # Whether any check needs a grade, and whether any grade comes from a judge, which costs money.
    graded: bool = False
    judged: bool = False
    # A skipped result for each rubric that was removed from `checks` because there is no judge.
    skipped_rubrics: tuple[CheckResult, ...] = ()
    tags: tuple[str, ...] = ()
    trials: int = 1
    pass_rate: float | None = None
    # The classes that the case accepts, and the ids of the cases that it follows or is contrasted with.
    classes: tuple[str, ...] = ()
    after: tuple[str, ...] = ()
    differs_from: tuple[str, ...] = ()
    # Values that must not be saved or shown.
    secrets: frozenset[str] = frozenset()
    # Changes with any edit, so that a resumed run does not keep the results of an older version.
    fingerprint: str
    # Changes only with what is sent or run, so a saved trace can be scored again by edited checks.
    input_fingerprint: str = ""
    # Set if the case file lists several CLIs, which gives one case for each.
    cli: str = ""
    # Set by `--no-sandbox`.
    no_sandbox: bool = False
    document: Document
    path: KeyPath

    @property
    def place(self) -> Place:
        return self.document.place(self.path)

    @property
    def folder(self) -> Path:
        """The folder that the case's paths are relative to."""
        return Path.cwd() if self.document.file == PYTHON_SOURCE else Path(os.path.abspath(self.document.file)).parent

    @property
    def trace_checks(self) -> list[NamedCheck]:
        """The checks that score one trace, as opposed to all trials together."""
        return [named for named in self.checks if not isinstance(named.check, TrialsCheck)]

    @property
    def every_check(self) -> list[Check]:
        return [named.check for named in self.checks]

    @property
    def needs_a_model(self) -> bool:
        """Whether the case cannot run at all without a real model."""
        return False

    @property
    def costs_money(self) -> bool:
        """Whether the case cannot pass without a real model, even if only as its judge."""
        return self.judged or self.needs_a_model

    @property
    def written(self) -> dict[str, Any]:
        """The case's data, as in its file."""
        data: dict[str, Any] = self.document.data[self.path[0]] if self.path else self.document.data
        return data

    @property
    def section(self) -> dict[str, Any]:
        """The data under `hook`, `agent` or the like, narrowed to the CLI that this case runs under."""
        section: dict[str, Any] = self.written[self.kind]
        return section | {"cli": self.cli} if self.cli else section

    def where_rejected(self, error: Exception, arm: str = "") -> str:
        """Return the file and line of the argument that a run of the case, or of its `arm`, rejected. It may be ""."""
        if not isinstance(error, InvalidInput) or not error.path or self.document.file == PYTHON_SOURCE:
            return ""
        section, path = self.written.get(self.kind, {}), (*self.path, self.kind)
        if error.path[0] in (own := section.get("arms", {}).get(arm) or {}):
            section, path = own, (*path, "arms", arm)
        return str(self.document.place((*path, *error.path))) if error.path[0] in section else ""

    @property
    def trials_per_round(self) -> int:
        """The number of trials that it takes to run the case once."""
        return 1

    def planned(self, trials: int | None = None) -> int:
        """Return the total number of trials. `trials` overrides the case's own number of rounds."""
        return (trials or self.trials) * self.trials_per_round

    def as_scripted(self) -> ScriptedCase:
        """Return the form of a hook or agent case that runs without a real model."""
        raise TypeError(f"a {self.kind} case has no scripted form")

    def matches(self, text: str) -> bool:
        if text.startswith(EXACT_ID):
            return text == EXACT_ID + self.id
        return text in self.id or text in self.tags or text in self.classes


class FixtureCase(Case, frozen=True, kw_only=True, eq=False):
    """A fixture: one turn of a conversation with a pipeline."""

    turn: PipelineTurn


class ScriptedCase(Case, frozen=True, kw_only=True, eq=False):
    """A hook case, or an agent case that runs against the scripted model."""

    run: Callable[[], Trace]

    def as_scripted(self) -> ScriptedCase:
        return self


class ExperimentCase(Case, frozen=True, kw_only=True, eq=False):
    """A case that `dryrig eval` runs with a real model."""

    experiment: Experiment
    # An agent case with neither a script nor `live: true` also runs under `dryrig run`, like this.
    scripted_run: Callable[[], Trace] | None = None

    @property
    def every_check(self) -> list[Check]:
        return [*self.experiment.fired, *(named.check for named in self.checks)]

    @property
    def needs_a_model(self) -> bool:
        # A rubric on an agent with no script is meant to grade a real model's words.
        return self.scripted_run is None or self.judged

    @property
    def trials_per_round(self) -> int:
        return len(self.experiment.cells) or 1

    def as_scripted(self) -> ScriptedCase:
        if self.scripted_run is None:
            return Case.as_scripted(self)
        return ScriptedCase(**{name: getattr(self, name) for name in Case.__struct_fields__}, run=self.scripted_run)


def fingerprint_of(data: dict[str, Any]) -> str:
    """Return a short hash of a case's data. Run folders store it, so both encodings are part of their format."""
    try:
        compact = _encode_sorted(data) if "input" in data else b""
    except (UnicodeEncodeError, TypeError):
        compact = b""
    return hashlib.sha256(compact or json.dumps(data, sort_keys=True, default=repr).encode()).hexdigest()[:16]


def grading_of(checks: Sequence[Check]) -> tuple[bool, bool]:
    """Return the values of `Case.graded` and `Case.judged` for these checks."""
    graded = list(graded_among(checks))
    return bool(graded), any(isinstance(check, Rubric) for check in graded)


def without_models(case: Case) -> Case:
    """Return the case in a form that costs nothing to run, or unchanged if it has no such form.

    Each rubric is replaced by a skipped result, so a case with a rubric can fail but cannot pass.
    """
    if case.needs_a_model:
        return case
    if isinstance(case, ExperimentCase):
        return case.as_scripted()
    if not case.judged:
        return case
    checks = [replace(named, check=free) for named in case.checks for free in _without_rubrics([named.check])]
    rubrics = [check for check in graded_among(case.every_check) if isinstance(check, Rubric)]
    skipped = [CheckResult(rubric.key, "skipped", rubric.expectation(), _NEEDS_A_JUDGE) for rubric in rubrics]
    graded, _ = grading_of([named.check for named in checks])
    return replace(case, checks=tuple(checks), graded=graded, judged=False, skipped_rubrics=tuple(skipped))


def is_skipped_rubric(result: CheckResult) -> bool:
    return result.name == Rubric.key and result.outcome == "skipped"


def _without_rubrics(checks: Iterable[Check]) -> Iterator[Check]:
    for check in checks:
        if isinstance(check, ScopedCheck):
            yield replace(check, checks=tuple(_without_rubrics(check.inner_checks)))
        elif not isinstance(check, Rubric):
            yield check
