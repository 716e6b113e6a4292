"""`plan.json`: the cases that a run set out to run, so that its folder shows what is missing without the case files."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path

import msgspec

from dryrig.cases.case import Case
from dryrig.files.documents import Document
from dryrig.files.storage import write_atomically, writing
from dryrig.runs.hashes import CaseVersion, content_and_labels

PLAN_FORMAT = 1


class PlannedCase(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """One case of a plan. It is stored as an array, so the order of its fields is part of the format."""

    id: str
    kind: str
    file: str
    fingerprint: str
    trials: int
    pass_rate: float | None = None
    classes: tuple[str, ...] = ()
    setup: str = ""
    content: str = ""
    labels: str = ""

    @property
    def version(self) -> CaseVersion:
        return CaseVersion(self.fingerprint, self.content, self.labels)

    def without_checks(self) -> Case:
        """Return enough of the case to combine its trials."""
        return Case(
            id=self.id,
            kind=self.kind,
            checks=(),
            trials=self.trials,
            pass_rate=self.pass_rate,
            classes=self.classes,
            fingerprint=self.fingerprint,
            document=Document(self.file, None, dict),
            path=(),
        )


class Plan(msgspec.Struct, frozen=True, kw_only=True):
    """The content of `plan.json`."""

    format: int = PLAN_FORMAT
    cases: tuple[PlannedCase, ...] = ()
    # The cases that went to other shards.
    elsewhere: tuple[PlannedCase, ...] = ()
    # The ids of the cases of all shards, in the order of an unsharded run.
    order: tuple[str, ...] = ()
    # The names of the runs that this one was merged from.
    merged: tuple[str, ...] = ()
    # The name that `pipeline_name` gives the pipeline, if there was one.
    target: str = ""


def make_plan(
    cases: Sequence[Case],
    trials: Mapping[str, int],
    all_shards: Sequence[Case] = (),
    setups: Mapping[str, str] = {},
    target: str = "",
) -> Plan:
    """Return the plan for `cases`. `trials` and `setups` are by case id."""

    def plan_case(case: Case, number: int) -> PlannedCase:
        file = case.document.file.encode(errors="replace").decode()
        hashes = (setups.get(case.id, ""), *content_and_labels(case))
        return PlannedCase(case.id, case.kind, file, case.fingerprint, number, case.pass_rate, case.classes, *hashes)

    return Plan(
        cases=tuple(plan_case(case, trials[case.id]) for case in cases),
        elsewhere=tuple(plan_case(case, case.trials) for case in all_shards if case.id not in trials),
        order=tuple(case.id for case in all_shards),
        target=target,
    )


def write_plan(folder: Path, plan: Plan) -> None:
    """Save the plan, and delete any earlier results, which would pass for this attempt's if it were killed."""
    write_atomically(folder / "plan.json", msgspec.json.encode(plan))
    with writing(folder):
        for name in ("results.json", "gate.json"):
            (folder / name).unlink(missing_ok=True)
