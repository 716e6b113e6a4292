"""`HookRecord`: the source, the runs and the findings of one hook."""

from __future__ import annotations

import os
import re
from typing import Literal

from dryrig.audit.hooks.purposes import Purposes
from dryrig.audit.hooks.static_analysis.scripts import HookSource
from dryrig.core.diagnostics import Diagnostic
from dryrig.core.errors import Place
from dryrig.core.text import shorten
from dryrig.explore.observation import Exited, Line, Printed
from dryrig.explore.run import InputKind, Run
from dryrig.explore.runner import Runner
from dryrig.explore.scenario import SESSION_ID, HookEvent, Scenario
from dryrig.explore.search import Search

_STACK_FRAME = r'([\w.-]{1,100})(?:", line |: line |: |:| line )(\d{1,6})\b'

# What the hook should have done on an event. It chooses how a finding is confirmed, and its regression case.
Goal = Literal["block", "tell", "allow", "stop", "run"]


class HookRecord:
    """All that the audit knows of one hook."""

    def __init__(self, name: str, runner: Runner) -> None:
        self.name, self.runner, self.source = name, runner, HookSource(runner)
        self.hook, self.events = runner.hook, runner.events
        self.declaration = self.source.command_line.place_at(0)
        self.search = Search(runner)
        self.purposes = Purposes(self.search)
        self.static_findings: list[Diagnostic] = []
        self.findings: list[Diagnostic] = []  # What the runs show, the most severe first.
        self.battery: dict[str, Run] = {}  # The run for each destructive command.
        self.retry: Run | None = None  # What it refused, sent again in the same session.
        self.limitation = ""  # Why the hook was not explored.
        self.ended_early = False
        self._cited: list[Run] = []

    @property
    def runs(self) -> list[Run]:
        """The runs on what can really happen."""
        return self.search.runs

    @property
    def ordinary(self) -> list[Run]:
        return [run for run in self.runs if run.is_ordinary]

    @property
    def acted(self) -> bool:
        return any(run.acted for run in self.runs)

    @property
    def blocked(self) -> bool:
        return any(run.blocked for run in self.runs)

    @property
    def is_idle(self) -> bool:
        return not any(run.has_effect or run.hosts for run in self.runs)

    @property
    def is_selective(self) -> bool:
        """Whether the hook acted, other than by blocking everything, as a hook with a missing dependency may."""
        return self.acted and not all(run.effect.stops for run in self.runs)

    @property
    def always_fails(self) -> bool:
        return bool(self.runs) and all(run.exit_code and not run.acted for run in self.runs)

    @property
    def is_opaque(self) -> bool:
        """Whether it ran, and its own code gave no steps."""
        has_code = self.runner.foreign_code or not (
            self.search.is_traced or any(run.firing.timed_out for run in self.runs)
        )
        return bool(self.runs and has_code) and not any(line.file for line in self.search.reached)

    def run(self, event: HookEvent, kind: InputKind) -> Run:
        """Run the hook on an event with no state, unless that was done already."""
        return self.search.probe(Scenario(event=event), kind)

    def place(self, line: Line) -> Place:
        return Place(str(self.runner.root / line.file), line.number) if line.file else self.declaration

    def where(self, line: Line) -> str:
        """Return a line of the hook as a message names it."""
        return f"{os.path.basename(line.file)}:{line.number}" if line.file else "its command line"

    def cite(self, finding: Diagnostic, run: Run, *patterns: str, goal: Goal = "run", remark: str = "") -> Diagnostic:
        """Return `finding` with a run as its evidence. `run_of` gives that run back.

        A finding without a place gets the line of the run's crash, or else the first that one of `patterns` matches,
        the lines at which the run printed or exited coming first.
        """
        self._cited.append(run)
        evidence = f"on {self.describe_input(run)} it {run.describe_result()}"
        place = finding.place or self._place_of_crash(run) or self._place_of_answer(run, patterns)
        return finding.replace(
            place=place or self.source.locate(*patterns) or self.declaration,
            evidence=f"{evidence}; {remark}" if remark else evidence,
            component=self.name,
            data={**finding.data, "goal": goal, "run": str(len(self._cited) - 1)},
        )

    def run_of(self, finding: Diagnostic) -> Run:
        return self._cited[int(finding.data["run"])]

    def describe_input(self, run: Run) -> str:
        event = "its own patterns, joined" if run.kind == "combined" else self.events.describe(run.event)
        return f"{event}, with {state}," if (state := describe_state(run.scenario)) else event

    def _place_of_answer(self, run: Run, patterns: tuple[str, ...]) -> Place | None:
        lines = [step.at for step in run.observation.steps if isinstance(step, Exited | Printed) and step.at.file]
        found = (
            line for pattern in patterns for line in reversed(lines) if re.search(pattern, self.runner.code_at(line))
        )
        return next(map(self.place, found), None)

    def _place_of_crash(self, run: Run) -> Place | None:
        """Return the innermost of the hook's own lines that its error output names."""
        paths = {os.path.basename(line.file): self.place(line).file for line in run.observation.lines if line.file}
        paths |= self.source.paths_by_name
        frames = re.findall(_STACK_FRAME, run.stderr[:20_000]) if run.effect.crash else []
        places = [Place(paths[name], int(line)) for name, line in frames if name in paths and int(line)]
        if "Traceback" in run.stderr:
            places.reverse()
        return places[0] if places else None


def describe_state(scenario: Scenario) -> str:
    """Return the state that a scenario has beside its event, as a list of nouns, or "" if it has none."""
    git = {"branch": f"the branch {scenario.git.get('branch')}", "staged": "changed files", "remote": "a remote"}
    git |= {"dirty": "changed files", "commits": "a commit", "untracked": "a new file"}
    parts = [
        *(f"an earlier {event['hook_event_name']}" for event in scenario.earlier),
        *(re.sub(r"(?<=/)sample\.md$", "", path) for path in scenario.file_names),
        *(f"${name}" for name in scenario.env),
        *(git[key] for key in scenario.git if key in git),
        *(
            f"a stand-in for {name}" if "stdout" in how else f"no {name}"
            for name, how in scenario.fake_programs.items()
        ),
        *["a transcript"] * bool(scenario.transcript),
    ]
    return shorten(" and ".join(dict.fromkeys(parts)).replace(SESSION_ID, "SESSION"), 160)
