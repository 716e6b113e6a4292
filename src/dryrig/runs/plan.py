"""`plan.json`: the cases that a run set out to run, so that its folder says what is missing without the case files."""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, urlsplit

import msgspec

from dryrig.cases.case import Case
from dryrig.core.errors import InvalidInput, Place
from dryrig.core.lazy_regex import lazy_pattern
from dryrig.core.redaction import Redactor, secrets_in
from dryrig.files.documents import Document, display_path
from dryrig.files.storage import read_stored, write_whole, writing
from dryrig.pipelines.settings import Pipeline, is_safe_to_save
from dryrig.runs.targets import LOCALHOST, is_this_machine
from dryrig.runs.versions import Version, content_and_labels

PLAN_FORMAT = 1

_CHOOSING_HEADER = lazy_pattern("model|deployment|variant", re.IGNORECASE)


class Planned(msgspec.Struct, frozen=True, array_like=True, gc=False):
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
    def version(self) -> Version:
        return Version(self.fingerprint, self.content, self.labels)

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
    """The address, and marks for what else can choose a model: the query, such a header, and the body's template.

    Keys and tokens are left out, since a new one asks the same pipeline.
    """
    if not pipeline:
        return ""
    name = _address(pipeline)
    query = [pair for pair in sorted(parse_qsl(urlsplit(pipeline.url).query)) if not secrets_in(dict([pair]))]
    headers = {key.lower(): value for key, value in pipeline.settings.headers.items() if _CHOOSING_HEADER.search(key)}
    if any(options := (query, _without_secrets(headers))):
        name += f"?{_mark(json.dumps(options, sort_keys=True))}"
    if body := pipeline.settings.body:
        model = body.get("model")
        is_plain = isinstance(model, str) and Redactor(pipeline.secrets, pipeline.credentials).text(model) == model
        name += f" {str(model)[:60] if is_plain else ''}#{_mark(json.dumps(_without_secrets(body), sort_keys=True))}"
    return name


def _address(pipeline: Pipeline) -> str:
    url = urlsplit(pipeline.url)
    path = url.path.rstrip("/").replace(" ", "%20")
    if is_this_machine(pipeline.url):
        is_safe = is_safe_to_save(f"http://{LOCALHOST}{path}", pipeline)
        return LOCALHOST + ((path or "/") if is_safe else f"/#{_mark(path)}")
    host = pipeline.host.lower()
    if is_safe_to_save(f"http://{pipeline.host}{path}", pipeline):
        return host + path
    mark = f"#{_mark(host + path)}"
    return host + mark if is_safe_to_save(f"http://{pipeline.host}", pipeline) else mark


def _without_secrets(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_without_secrets, value))
    if not isinstance(value, dict):
        return value
    return {
        key: _without_secrets(item)
        for key, item in value.items()
        if not (isinstance(item, str) and item in secrets_in({key: item}))
    }


def _mark(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:6]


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
        hashes = (setups.get(case.id, ""), *content_and_labels(case))
        return Planned(case.id, case.kind, file, case.fingerprint, number, case.pass_rate, case.classes, *hashes)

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
