"""`HookRecord`: everything that was observed about one hook."""

from __future__ import annotations

import functools
import re
from dataclasses import dataclass, field
from typing import Literal

from dryrig.agents.plugin import Hook
from dryrig.audit.hooks.probes.events import EventFactory, HookEvent
from dryrig.audit.hooks.probes.runner import HookRun, InputKind, ProbeRunner
from dryrig.audit.hooks.source.inputs import MinedInputs, mine_inputs
from dryrig.audit.hooks.source.scripts import HookSource, settings_variables
from dryrig.core.diagnostics import Diagnostic, Rule, Severity
from dryrig.core.errors import Place

# What the hook should have done on an event. It chooses how a finding is confirmed, and its regression case.
Goal = Literal["block", "tell", "allow", "stop", "run"]

# A hook is over its time budget once its runs have taken this much longer, in all, than they would on a busy machine.
_MAX_EXCESS_MS, _USUAL_MS = 4_000, 1_000
_BLOCKS = r"""(?:\bexit|\breturn|[eE]xit\(|exitCode =)\s*2\b|["'](?:deny|block|ask)\\?["']"""
_WRITES = (
    r""">>|\b(?:touch|tee|logger|mkdir|subprocess|child_process)\b"""
    r"""|(?:write|append)File|write_text|["'][wa]["']\s*[,)]"""
)
_EVALUATES = (
    r"""\beval\b|sh["',\s]+-c\b|shell\s*[=:]\s*[Tt]rue|\bsystem\(|\bpopen\(|(?<![.\w])exec\(|\bexecSync\("""
    r"""|\|\s*(?:ba)?sh\b|\bxargs\b|(?m:(?:^|\$\(|;|&&)[ \t]*"?\$\{?\w+\}?"?\s*(?:$|[;)>]))"""
)
_STACK_FRAME = re.compile(r'([\w.-]{1,100})(?:", line |: line |: |:| line )(\d{1,6})\b')


@dataclass
class HookRecord:
    """The source and the runs of one hook. The probes fill it in, and the detectors read it.

    Attributes:
        static_findings: What reading the source showed.
        runs: The runs under normal conditions. The runs below had a condition changed on purpose.
        spaced: One of `runs`, and the same event under a path with a space.
        second_stop: The stop that follows one that the hook blocked.
        late: A run after a tool call, in which the hook objected to the command or path alone.
        misread: A run in which the hook acts only if the payload is altered, and the finding that says how.
        supplied: A run in which the hook acted only because it was given the fields that it reads by mistake.
        traced: The runs under the tracer.
        battery: The run for each destructive command.
        limitation: Why the hook got no mined inputs.
        ended_early: Whether an error of the audit's own ended the runs.
        executes_input: Whether the hook runs the commands that it is asked about. Tested only for `--write-cases`.
    """

    name: str
    runner: ProbeRunner
    source: HookSource
    static_findings: list[Diagnostic]
    runs: list[HookRun] = field(default_factory=list)
    spaced: tuple[HookRun, HookRun] | None = None
    second_stop: HookRun | None = None
    late: HookRun | None = None
    misread: tuple[HookRun, Diagnostic] | None = None
    supplied: HookRun | None = None
    traced: list[HookRun] = field(default_factory=list)
    battery: dict[str, HookRun] = field(default_factory=dict)
    limitation: str = ""
    ended_early: bool = False
    executes_input: bool = False
    _cited: list[HookRun] = field(default_factory=list)

    @property
    def hook(self) -> Hook:
        return self.runner.hook

    @property
    def events(self) -> EventFactory:
        return self.runner.events

    @functools.cached_property
    def mined(self) -> MinedInputs:
        # What the hook looks for may be in a variable of the project's settings.
        values = [value for name, value in settings_variables(self.hook).items() if name in self.source.text]
        return mine_inputs(self.source, values, self.events.common_event_names)

    @functools.cached_property
    def can_block(self) -> bool:
        """Whether the source has a branch that is written to block."""
        return self.source.has(_BLOCKS)

    @functools.cached_property
    def can_write(self) -> bool:
        """Whether the source may change a file or start other work."""
        return self.source.has(_WRITES)

    @property
    def can_evaluate(self) -> bool:
        """Whether the source has a way to run text as a command."""
        return self.source.has(_EVALUATES)

    @property
    def ordinary(self) -> list[HookRun]:
        return [run for run in self.runs if run.is_ordinary]

    @property
    def acted(self) -> bool:
        return any(run.acted for run in self.runs)

    @property
    def blocked(self) -> bool:
        return any(run.blocked for run in self.runs)

    @property
    def is_idle(self) -> bool:
        """Whether no run had any effect."""
        return not any(run.acted or run.written or run.hosts or run.effect.user_text for run in self.runs)

    @property
    def is_selective(self) -> bool:
        """Whether the hook acted, other than by blocking everything, as a hook with a missing dependency may."""
        return self.acted and not all(run.effect.stops for run in self.runs)

    @property
    def always_fails(self) -> bool:
        """Whether every run ended with an error status that had no effect."""
        return bool(self.runs) and all(run.exit_code and not run.acted for run in self.runs)

    @property
    def is_over_budget(self) -> bool:
        return sum(max(run.duration_ms - _USUAL_MS, 0) for run in self.runs) > _MAX_EXCESS_MS

    def run(self, event: HookEvent, kind: InputKind) -> HookRun:
        """Run the hook on an event under normal conditions, unless that was done already."""
        run = next((run for run in self.runs if run.event == event), None)
        if run is None:
            run = self.runner.run(event, kind)
            if run.firing.timed_out:  # One timeout may be due to a busy machine.
                run = self.runner.run(event, kind)
            self.runs.append(run)
        return run

    def report(
        self,
        rule: Rule,
        message: str,
        run: HookRun,
        *patterns: str,
        severity: Severity | None = None,
        fix: str = "",
        goal: Goal = "run",
        **data: str,
    ) -> Diagnostic:
        """Create a finding that a run shows.

        Args:
            rule: The finding's rule.
            message: What is wrong.
            run: The run to give as evidence.
            *patterns: Regular expressions for the faulty line of the source, the best first.
            severity: Overrides the rule's severity.
            fix: Overrides the rule's fix.
            goal: What the hook should have done.
            **data: Further data, such as the `text` that the model should have received.
        """
        place = self._place_of_crash(run) or self.source.locate(*patterns)
        return self.cite(rule.report(message, place, severity=severity, fix=fix).replace(data=data), run, goal)

    def cite(self, finding: Diagnostic, run: HookRun, goal: Goal = "run", remark: str = "", **data: str) -> Diagnostic:
        """Return `finding` with a run as its evidence. `run_of` gives that run back."""
        self._cited.append(run)
        evidence = f"on {self.describe_input(run)} it {run.describe_result()}"
        return finding.replace(
            place=finding.place or self.declaration,
            evidence=f"{evidence}; {remark}" if remark else evidence,
            component=self.name,
            data={**finding.data, **data, "goal": goal, "run": str(len(self._cited) - 1)},
        )

    def run_of(self, finding: Diagnostic) -> HookRun:
        """Return the run that a finding cites."""
        return self._cited[int(finding.data["run"])]

    @property
    def declaration(self) -> Place:
        return self.source.command_line.place_at(0)

    def describe_input(self, run: HookRun) -> str:
        return "its own patterns, joined" if run.kind == "combined" else self.events.describe(run.event)

    def _place_of_crash(self, run: HookRun) -> Place | None:
        """Return the innermost of the hook's own lines that its error output names."""
        if not run.effect.crash:
            return None
        paths = self.source.paths_by_name
        frames = _STACK_FRAME.findall(run.stderr[:20_000])
        places = [Place(paths[name], int(line)) for name, line in frames if name in paths and int(line)]
        if "Traceback" in run.stderr:
            places.reverse()
        return places[0] if places else None
