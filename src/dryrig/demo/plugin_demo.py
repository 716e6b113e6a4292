"""The bundled plugin's cases, and the verdict that each must get."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from dryrig.agents.registry import CLIS, adapter_for
from dryrig.cases.case import Case
from dryrig.cases.parser import read_cases
from dryrig.core.errors import SetupError
from dryrig.runs.results import CaseResult

_SCENES = (
    ("guard", "A guard that works: it stops a write to protected.txt, and says why", ()),
    ("context", "A hook that fires, but whose context never reaches the model", ("request_contains",)),
)


@dataclass(frozen=True)
class Scene:
    title: str
    cases: list[Case]
    failing_checks: tuple[str, ...]

    def went_as_expected(self, result: CaseResult) -> bool:
        unmet = [(check.name, check.outcome) for check in result.unmet]
        return unmet == [(name, "fail") for name in self.failing_checks]


def scenes(*, with_agent: bool) -> list[Scene]:
    cases = [case for case in read_cases(Path(__file__).parent / "cases.yaml") if with_agent or case.kind == "hook"]
    return [Scene(title, [case for case in cases if tag in case.tags], failing) for tag, title, failing in _SCENES]


def why_no_agent() -> str | None:
    try:
        adapter_for(CLIS[0]).find_program()
    except SetupError as error:
        return str(error)
    return None
