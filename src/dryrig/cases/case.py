"""A case: one thing to run, and what must hold afterwards."""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Annotated, Any

import msgspec

from dryrig.checks.base import Check
from dryrig.checks.graded import Rubric, graded_among
from dryrig.checks.trials import OverTrials
from dryrig.core.errors import InvalidInput, Place
from dryrig.core.outcomes import CheckResult
from dryrig.core.trace import Trace
from dryrig.files.documents import Document, KeyPath
from dryrig.pipelines.turns import Turn

if TYPE_CHECKING:
    from dryrig.cases.experiment import Experiment

MAX_TRIALS = 10_000
# The kinds of case that measure rates with a real model.
MEASURING_KEYS = ("trigger", "selection", "ab")
# Stands for the file of a case that has none.
GIVEN = "<python>"
# Starts a filter that names one id, and not every id that holds it.
EXACT_ID = "id="

_encode_sorted = msgspec.json.Encoder(order="sorted").encode

Id = Annotated[str, msgspec.Meta(min_length=1, max_length=200)] | int


class Written(msgspec.Struct, forbid_unknown_fields=True):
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
        """The number of trials, and the share of them that must pass."""
        if self.pass_rate is None or (isinstance(self.pass_rate, float) and 0 < self.pass_rate <= 1):
            return self.trials or 1, self.pass_rate
        found = re.fullmatch(r"([0-9]{1,5}) *(?:of|/) *([0-9]{1,5})", str(self.pass_rate).strip())
        if not found or not 0 < int(found[1]) <= int(found[2]) <= MAX_TRIALS:
            raise InvalidInput(
                'pass_rate is a share above 0 and up to 1, such as 0.8, or "8 of 10"', path=("pass_rate",)
            )
        return self.trials or int(found[2]), int(found[1]) / int(found[2])


class Named(msgspec.Struct, frozen=True):
    """A check, under the name that its file gives it."""

    name: str
    check: Check
    dimension: str = ""


class Case(msgspec.Struct, frozen=True, kw_only=True, eq=False):
    """A hook or scripted case has `run`, a fixture has `turn`, and one that can use a model has `experiment`."""

    id: str
    kind: str
    run: Callable[[], Trace] | None = None
    turn: Turn | None = None
    experiment: Experiment | None = None
    # Whether a check needs a grade, and whether that grade is a judge's, which costs.
    graded: bool = False
    judged: bool = False
    checks: tuple[Named, ...]
    # A skipped row for each rubric that was taken out of `checks`, where there is no judge.
    left_for_eval: tuple[CheckResult, ...] = ()
    tags: tuple[str, ...] = ()
    trials: int = 1
    pass_rate: float | None = None
    # The classes that a fixture accepts, and the ids of the cases that it follows or is contrasted with.
    classes: tuple[str, ...] = ()
    after: tuple[str, ...] = ()
    differs_from: tuple[str, ...] = ()
    # Values that must not be saved or shown.
    secrets: frozenset[str] = frozenset()
    # Changes when the case is edited, so that a resumed run does not keep results of its older form.
    fingerprint: str
    # Changes only with what is sent or run, so a saved trace with the same one can be scored by edited checks.
    input_fingerprint: str = ""
    # Set on each of the cases that one written case gives, when it names several CLIs.
    cli: str = ""
    # Set by `--no-sandbox`.
    no_sandbox: bool = False
    document: Document
    path: KeyPath

    @property
    def place(self) -> Place:
        return self.document.place(self.path)

    @property
    def trace_checks(self) -> list[Named]:
        return [named for named in self.checks if not isinstance(named.check, OverTrials)]

    @property
    def every_check(self) -> list[Check]:
        return [*(self.experiment.fired if self.experiment else ()), *(named.check for named in self.checks)]

    @property
    def spends(self) -> bool:
        """Whether it cannot pass without a real model, be it only as the judge."""
        return self.judged or self.needs_a_model

    @property
    def needs_a_model(self) -> bool:
        """Whether it cannot run at all without one. A rubric on an agent with no script is about a real one's words."""
        return not (self.run or self.turn) or (self.judged and self.experiment is not None)

    @property
    def written(self) -> dict[str, Any]:
        data: dict[str, Any] = self.document.data[self.path[0]] if self.path else self.document.data
        return data

    @property
    def section(self) -> dict[str, Any]:
        """What stands under `hook`, `agent` or the like, for the one CLI that this case runs under."""
        section: dict[str, Any] = self.written[self.kind]
        return section | {"cli": self.cli} if self.cli else section

    def planned(self, trials: int | None = None) -> int:
        """Its trials in all: `trials`, or its own number, for each prompt in each arm."""
        return (trials or self.trials) * (len(self.experiment.cells) or 1 if self.experiment else 1)

    def as_scripted(self) -> ScriptedCase:
        """Return the form of a hook or agent case that runs without a real model."""
        assert self.run
        return ScriptedCase(**msgspec.structs.asdict(self))

    def matches(self, text: str) -> bool:
        if text.startswith(EXACT_ID):
            return text == EXACT_ID + self.id
        return text in self.id or text in self.tags or text in self.classes


class FixtureCase(Case, frozen=True, kw_only=True, eq=False):
    """A fixture: one turn of a conversation with a pipeline."""

    turn: Turn


class ScriptedCase(Case, frozen=True, kw_only=True, eq=False):
    """A hook case, or an agent case that runs against the scripted model."""

    run: Callable[[], Trace]


class ExperimentCase(Case, frozen=True, kw_only=True, eq=False):
    """A case that `dryrig eval` runs with a real model."""

    experiment: Experiment


def fingerprint_of(data: dict[str, Any]) -> str:
    try:
        # Much quicker, which counts with thousands of fixtures. Saved hook and agent trials were made by the other.
        text = _encode_sorted(data) if "input" in data else b""
    except (UnicodeEncodeError, TypeError):
        text = b""
    return hashlib.sha256(text or json.dumps(data, sort_keys=True, default=repr).encode()).hexdigest()[:16]


def grading_of(checks: Sequence[Check]) -> tuple[bool, bool]:
    """A case's `graded` and `judged`."""
    graded = list(graded_among(checks))
    return bool(graded), any(isinstance(check, Rubric) for check in graded)
