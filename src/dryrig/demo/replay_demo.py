"""Replaying the example pipeline's fixtures, clean and with one fault, and the verdict that each must get."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from dryrig.cases.case import Case
from dryrig.cases.discovery import find_cases
from dryrig.checks.result_cards import Cards
from dryrig.config import Config, MemoryConfig, Settings
from dryrig.demo.pipeline import FIXTURES, serve
from dryrig.pipelines.settings import pipeline_from
from dryrig.runner.runner import Run
from dryrig.runs.results import CaseResult, RunResult


@dataclass(frozen=True)
class Replay:
    """`shown` are the cases worth a closer look."""

    title: str
    result: RunResult
    shown: list[CaseResult]
    went_as_expected: bool


def replays() -> Iterator[Replay]:
    # A configuration of its own, so that the user's dryrig.toml has no say.
    cases = find_cases([FIXTURES], Config(FIXTURES), lambda _: None)

    clean = _replay(cases, faults=[], trials=3)
    yield Replay(
        f"A streaming pipeline with memory: {len(cases)} fixtures, 3 trials each",
        clean,
        [case for case in clean.cases if case.id.startswith("memory_") or case.outcome != "pass"][:3],
        clean.outcome == "pass",
    )

    broken = _replay(cases, faults=["collapsed-cards"], trials=1)
    # A turn that follows a failed one is also marked as undecided, which is no surprise.
    unmet = {
        (case.id, check.dimension, check.outcome)
        for case in broken.cases
        for check in case.unmet
        if check.name != "earlier_turns"
    }
    yield Replay(
        "The same pipeline with a planted fault: adjacent cards collapse into one",
        broken,
        [case for case in broken.cases if case.id == "find_investors_001"],
        unmet == {(case.id, "yield", "fail") for case in cases if _wants_several_cards(case)},
    )


def _replay(cases: list[Case], *, faults: list[str], trials: int) -> RunResult:
    with serve(faults) as example:
        settings = Settings(memory=MemoryConfig(url=example.memory_url, key=example.memory_key))
        pipeline = pipeline_from(Config(FIXTURES, settings=settings), example.url)
        result = Run(cases, pipeline=pipeline, trials=trials).execute()
    if result.interrupted:
        raise KeyboardInterrupt
    return result


def _wants_several_cards(case: Case) -> bool:
    return any(isinstance(named.check, Cards) and named.check.least > 1 for named in case.checks)
