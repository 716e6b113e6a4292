"""`plan.json`: the cases that a run set out to run, so that its folder says what is missing without the case files."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from urllib.parse import urlsplit

import msgspec

from dryrig.cases.case import Case
from dryrig.core.documents import Document, display_path
from dryrig.core.errors import InvalidInput, Place
from dryrig.core.stored import read_stored, write_whole, writing
from dryrig.pipelines.target import Pipeline, is_safe_to_save

PLAN_FORMAT = 1


class Planned(msgspec.Struct, frozen=True, array_like=True, gc=False):
    id: str
    kind: str
    file: str
    fingerprint: str
    trials: int
    pass_rate: float | None = None
    classes: tuple[str, ...] = ()
    setup: str = ""

    def without_checks(self) -> Case:
        """Enough of the case to add up its trials."""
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
    format: int = PLAN_FORMAT
    cases: tuple[Planned, ...] = ()
    # The cases that went to other shards.
    elsewhere: tuple[Planned, ...] = ()
    # The ids of the cases of all shards, as one whole run would list them.
    order: tuple[str, ...] = ()
    # The names of the runs that this one was merged from.
    merged: tuple[str, ...] = ()
    # The pipeline that was asked, as `target_of` names it. Empty if there was none.
    target: str = ""


def target_of(pipeline: Pipeline | None) -> str:
    """This machine is one target whatever the port, since a server that is started for a run takes any free one."""
    if not pipeline:
        return ""
    url = urlsplit(pipeline.url)
    if url.hostname in ("127.0.0.1", "localhost", "::1"):
        return "localhost"
    host, path = pipeline.host.lower(), url.path.rstrip("/")
    if is_safe_to_save(f"http://{pipeline.host}{path}", pipeline):
        return host + path
    mark = "#" + hashlib.sha256((host + path).encode(errors="replace")).hexdigest()[:6]
    return host + mark if is_safe_to_save(f"http://{pipeline.host}", pipeline) else mark


def plan_of(
    cases: Sequence[Case],
    trials: Mapping[str, int],
    suite: Sequence[Case] = (),
    setups: Mapping[str, str] = {},
    target: str = "",
) -> Plan:
    """`trials` has the number for each of `cases`, and `suite` the cases of all shards."""

    def planned(case: Case, number: int) -> Planned:
        file = case.document.file.encode(errors="replace").decode()
        setup = setups.get(case.id, "")
        return Planned(case.id, case.kind, file, case.fingerprint, number, case.pass_rate, case.classes, setup)

    return Plan(
        cases=tuple(planned(case, trials[case.id]) for case in cases),
        elsewhere=tuple(planned(case, case.trials) for case in suite if case.id not in trials),
        order=tuple(case.id for case in suite),
        target=target,
    )


def write_plan(folder: Path, plan: Plan) -> None:
    """The results of an earlier attempt go, since they would pass for this one's if it were killed."""
    write_whole(folder / "plan.json", msgspec.json.encode(plan))
    with writing(folder):
        for name in ("results.json", "gate.json"):
            (folder / name).unlink(missing_ok=True)


def read_plan(folder: Path) -> Plan | None:
    text = read_stored(folder / "plan.json", PLAN_FORMAT)
    try:
        return msgspec.json.decode(text, type=Plan) if text else None
    except (msgspec.MsgspecError, ValueError) as error:
        raise InvalidInput(f"damaged: {error}", Place(display_path(folder / "plan.json"))) from None
