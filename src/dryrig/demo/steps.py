"""The steps of `dryrig demo`, and the verdicts that each must produce."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path

import click

from dryrig.agents.registry import DEFAULT_CLI, profile_for
from dryrig.audit.api import audit
from dryrig.cases.case import Case
from dryrig.cases.discovery import find_cases
from dryrig.cases.parser import read_cases
from dryrig.checks.pipelines.cards import Cards
from dryrig.config import Config, MemoryConfig, Settings
from dryrig.core.errors import SetupError
from dryrig.core.outcomes import OUTCOMES, worst
from dryrig.demo.changes import show_change
from dryrig.demo.pipeline import FIXTURES, serve
from dryrig.pipelines.settings import pipeline_from
from dryrig.reports import phrases
from dryrig.reports.audit.terminal import audit_report
from dryrig.reports.terminal import case_lines, wrapped
from dryrig.runner.api import run_case, run_fixtures
from dryrig.runs.results import CaseResult, RunResult
from dryrig.sandbox.probe import probe_sandbox

# The tag of some cases in cases.yaml, their heading, and the checks that must fail in them.
_PLUGIN_STEPS = (
    ("guard", "A guard that works: it blocks a write to protected.txt, and says why", ()),
    ("context", "A hook that fires, but whose context never reaches the model", ("request_contains",)),
)


class Demo:
    """Runs and prints the demo. Each step returns whether its verdicts were the expected ones."""

    def __init__(self, echo: Callable[[Iterable[str]], None], width: int) -> None:
        self._echo, self._width = echo, width
        self._step_numbers = itertools.count(1)

    def run(self) -> bool:
        """Run every step, even after an unexpected verdict."""
        # The fixtures get their own configuration, so that the user's dryrig.toml has no effect.
        fixtures = find_cases([FIXTURES], Config(FIXTURES), lambda _: None)
        plugin_steps = [self._audit(), self._test_plugin(), self._change_guard()]
        return all([*plugin_steps, self._replay_clean(fixtures), self._replay_faulty(fixtures)])

    def _audit(self) -> bool:
        self._echo(["The bundled plugin has two hooks. Both fire, and the CLI reports no error."])
        self._heading("dryrig audit finds the broken one, with no test written")
        # The plugin is dryrig's own code, so it needs no sandbox.
        result = replace(audit(Path(__file__).parent / "plugin", sandbox=False), source="bundled")
        self._echo(audit_report(result, self._width))
        faults = [finding.code for finding in result.findings if finding.severity != "note"]
        statuses = sorted(component.status for component in result.components)
        return faults == ["hook-context-lost"] and statuses == ["broken", "working"]

    def _test_plugin(self) -> bool:
        self._echo(["", "The same plugin, under tests that its author might write:"])
        cases = read_cases(Path(__file__).parent / "cases.yaml")
        try:
            profile_for(DEFAULT_CLI).find_program()
        except SetupError as error:
            self._echo(wrapped(f"Only the hook level runs, without the real CLI: {error}.", self._width))
            cases = [case for case in cases if case.kind == "hook"]
        as_expected = True
        for tag, title, failing_checks in _PLUGIN_STEPS:
            self._heading(title)
            for result in (run_case(case) for case in cases if tag in case.tags):
                self._echo(case_lines(result, self._width, show_rerun=False))
                unmet = [(check.name, check.outcome) for check in result.unmet]
                as_expected &= unmet == [(name, "fail") for name in failing_checks]
        return as_expected

    def _change_guard(self) -> bool:
        try:
            probe_sandbox()
            profile_for(DEFAULT_CLI).find_program()
        except SetupError as error:
            self._echo(["", *wrapped(f"The steps that diff and pin a guard are left out: {error}.", self._width)])
            return True
        return show_change(self._heading, self._echo, self._width)

    def _replay_clean(self, fixtures: list[Case]) -> bool:
        self._heading(f"A streaming pipeline with memory: {len(fixtures)} fixtures, 3 trials each")
        run = _replay(fixtures, faults=[], trials=3)
        self._show_run(run, [case for case in run.cases if case.id.startswith("memory_") or case.outcome != "pass"][:3])
        return run.outcome == "pass"

    def _replay_faulty(self, fixtures: list[Case]) -> bool:
        self._heading("The same pipeline with a planted fault: adjacent cards collapse into one")
        run = _replay(fixtures, faults=["collapsed-cards"], trials=1)
        self._show_run(run, [case for case in run.cases if case.id == "find_investors_001"])
        # A turn that follows a failed one is also marked as undecided, which is expected.
        unmet = {
            (case.id, check.dimension, check.outcome)
            for case in run.cases
            for check in case.unmet
            if check.name != "earlier_turns"
        }
        return unmet == {(case.id, "yield", "fail") for case in fixtures if _expects_several_cards(case)}

    def _show_run(self, run: RunResult, examples: list[CaseResult]) -> None:
        """Print some cases in full, then the totals and the worst outcome of each dimension."""
        for case in examples:
            self._echo(case_lines(case, self._width, show_rerun=False))
        self._echo([f"In all, {phrases.tally(run)}. Latency: {phrases.ranks(run.latency_ms)}."])
        by_outcome: dict[str, list[str]] = {}
        for dimension, counts in run.dimensions.items():
            by_outcome.setdefault(worst(name for name in OUTCOMES if counts.get(name)), []).append(dimension)
        for outcome, dimensions in sorted(by_outcome.items()):
            self._echo(wrapped(f"  {outcome}: {', '.join(dimensions)}", self._width))

    def _heading(self, title: str) -> None:
        self._echo(["", click.style(f"{next(self._step_numbers)}. {title}", bold=True)])


def _replay(fixtures: list[Case], *, faults: list[str], trials: int) -> RunResult:
    with serve(faults) as example:
        settings = Settings(memory=MemoryConfig(url=example.memory_url, key=example.memory_key))
        return run_fixtures(fixtures, pipeline_from(Config(FIXTURES, settings=settings), example.url), trials=trials)


def _expects_several_cards(case: Case) -> bool:
    return any(isinstance(named.check, Cards) and named.check.least > 1 for named in case.checks)
