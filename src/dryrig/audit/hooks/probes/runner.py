"""`ProbeRunner`, which runs one hook in a fresh project for each event, and the record of those runs."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Literal, Self, get_args

import msgspec

from dryrig.agents.dependencies.api import Dependencies
from dryrig.agents.hooks.dialect import HookSite
from dryrig.agents.hooks.hook_runner import HookOutcome, HookRunner
from dryrig.agents.personal_settings import personal_files
from dryrig.agents.plugin import Hook, Plugin
from dryrig.agents.registry import profile_for
from dryrig.audit.components.empty_repository import repository_files
from dryrig.audit.hooks.probes.events import EventFactory, HookEvent
from dryrig.audit.hooks.probes.tracer import TracerLog, install_tracer, read_tracer_log
from dryrig.audit.hooks.static_analysis.inputs import MinedInputs, mine_inputs
from dryrig.audit.hooks.static_analysis.scripts import HookSource, settings_variables
from dryrig.core.diagnostics import Diagnostic, Rule
from dryrig.core.errors import DryrigError, MissingEvidence, Place
from dryrig.core.events import HookEffect
from dryrig.core.text import quote
from dryrig.sandbox.egress.log import EgressLog
from dryrig.sandbox.supervisor_main import remove_tree
from dryrig.sandbox.workspace import Workspace

# The audit gives up on a hook after this long, even if the CLI would wait longer.
MAX_SECONDS = 10.0
BRANCH = "work"
_MAX_OUTPUT_KEPT = 200_000
# A hook is over its time budget once its runs have taken this much longer, in all, than they would on a busy machine.
_MAX_EXCESS_MS, _USUAL_MS = 4_000, 1_000
_STACK_FRAME = r'([\w.-]{1,100})(?:", line |: line |: |:| line )(\d{1,6})\b'

# Where an input came from, the simplest first. `unvetted` is a call that no hook should approve unasked, and
# `combined` holds many mined texts at once.
InputKind = Literal["ordinary", "unvetted", "mined", "combined"]
INPUT_KINDS: tuple[InputKind, ...] = get_args(InputKind)
# What the hook should have done on an event. It chooses how a finding is confirmed, and its regression case.
Goal = Literal["block", "tell", "allow", "stop", "run"]
# Takes the real payload, and returns the payload to send and further environment variables.
Alteration = Callable[[HookEvent], tuple[HookEvent, dict[str, str]]]


class HookRun:
    """One run of a hook. `event` is as `run_hook` takes it, and `text` is the command, path or prompt in it."""

    def __init__(
        self, event: HookEvent, kind: InputKind, text: str, payload: HookEvent, outcome: HookOutcome, site: HookSite
    ) -> None:
        firing, workspace = outcome.firing, site.workspace
        self.event, self.kind, self.text, self.payload = event, kind, text, payload
        self.is_ordinary = kind == "ordinary"
        self.tool: str | None = event.get("tool_name")
        self.plugin_root, self.search_path = site.plugin_root, workspace.environment()["PATH"]

        self.started, self.missing_program = outcome.started, outcome.missing_program
        self.abandoned = outcome.aborted == "timeout"  # The audit stopped the hook, though the CLI would have waited.
        self.timed_out = firing.timed_out and not self.abandoned
        self.exit_code, self.duration_ms = firing.exit_code, firing.duration_ms or 0
        self.raw_stdout = (firing.stdout or "")[:_MAX_OUTPUT_KEPT]
        self.raw_stderr = (firing.stderr or "")[:_MAX_OUTPUT_KEPT]
        self.stdout, self.stderr = self.raw_stdout.strip(), self.raw_stderr.strip()
        self.is_silent = not self.stdout and not self.stderr
        self.hosts = list(map(str, workspace.egress.events()))
        self.written = _written_files(workspace)
        self.tracer_log = TracerLog()

        self.effect = effect = HookEffect() if self.abandoned else firing.effect
        self.told_model = bool(effect.model_text or effect.later_text)
        # A crash can block too, but that is not the hook's decision.
        decided = effect.stops or effect.approved or effect.halted or effect.updated_input is not None
        self.blocked = effect.stops and not effect.crash
        self.acted = (decided or self.told_model) and not effect.crash

    def ignored(self, rule: Rule) -> Diagnostic | None:
        """Return the diagnostic, if the CLI ignored some of the output for this reason."""
        return next((loss for loss in self.effect.diagnostics if loss.code == rule.code), None)

    def describe_result(self) -> str:
        """Return how the hook ended and what it printed, as the predicate of a sentence."""
        streams = {"stdout": self.stdout, "stderr": self.stderr}
        output = " and ".join(f"{name} {quote(text, 160)}" for name, text in streams.items() if text)
        ending = "was stopped" if self.exit_code is None else f"exited with {self.exit_code}"
        return f"{ending}, with {output or 'no output'}"


class ProbeRunner:
    """Runs one hook on many events, each in a fresh project. Use it as a context manager."""

    def __init__(self, plugin: Plugin, hook: Hook, sandboxed: bool) -> None:
        self.plugin, self.hook, self.sandboxed = plugin, hook, sandboxed
        self.root = hook.plugin_root or plugin.root
        self.events = EventFactory(profile_for(plugin.cli).load_hooks(), hook)
        self.dependencies = Dependencies([plugin.root])
        self._stack = contextlib.ExitStack()
        self._workspace: Workspace | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._workspace = None
        self._stack.close()

    def run(
        self,
        event: HookEvent,
        kind: InputKind,
        *,
        spaced: bool = False,  # Put a space into the paths of the plugin and the project, which otherwise have none.
        stubs: Sequence[str] | None = None,  # Run under the tracer, with a stub for each of these missing programs.
        alter: Alteration | None = None,  # Send what the CLI never would.
        files: Mapping[str, str] | None = None,  # Add these files to the project.
    ) -> HookRun:
        """Run the hook once. The options each change one condition, to see whether the result depends on it."""
        runner, site = self._prepare(event, spaced=spaced)
        hook, workspace = self.hook, site.workspace
        workspace.write_files(files or {})
        stdin, env = alter(runner.payload) if alter else (runner.payload, {})
        if stubs is not None:
            own_env = settings_variables(hook)
            tracer_env = install_tracer(workspace, site.plugin_root or site.project_root, stubs, own_env)
            # Bubblewrap runs on the host with `env`, so no value from the project may go there.
            env |= {name: value for name, value in tracer_env.items() if name not in own_env}
            hook = dataclasses.replace(hook, project_env={**own_env, **tracer_env} if own_env else {})
        workspace.changes.watch()
        outcome = runner.fire(hook, msgspec.structs.replace(site, env=env), stdin=stdin)
        outcome = msgspec.structs.replace(outcome, firing=self.dependencies.explain_firing(outcome.firing))
        run = HookRun(event, kind, self.events.text_of(event), runner.payload, outcome, site)
        if stubs is not None:
            run.tracer_log = read_tracer_log(workspace)
        if spaced:
            self._workspace = None  # Its mounts differ from those of the other runs.
        return run

    def why_skipped(self, event: HookEvent) -> str | None:
        runner, site = self._prepare(event, spaced=False)
        return runner.why_skipped(self.hook, site)

    @functools.cached_property
    def _personal_files(self) -> tuple[str, ...]:
        return personal_files(self.plugin.root)

    def _prepare(self, event: HookEvent, *, spaced: bool) -> tuple[HookRunner, HookSite]:
        """Set up a project for an event. It is a git repository on a feature branch, as most hooks assume."""
        workspace, root = self._workspace, self.hook.plugin_root
        if workspace and root and self.sandboxed:
            # Mounting a large plugin takes as long as a hook does, so the mount is kept and all else is emptied.
            remove_tree(str(workspace.project))
            workspace.project.mkdir()
            workspace.home.reset()
            workspace.temp.close()
            workspace.egress = EgressLog(None, sandboxed=True, notes=[])
        else:
            self._stack.close()
            workspace = Workspace(sandboxed=self.sandboxed, config=self.events.dialect.config_folder)
            self._workspace = self._stack.enter_context(workspace)
            self._stack.enter_context(self.dependencies.provided(workspace))
        if root is None:
            workspace.copy_in(self.plugin.root, without=self._personal_files)
        if not workspace.holds(".git"):
            workspace.write_files(repository_files(BRANCH))
        for path, text in self.events.files_for(event).items():
            with contextlib.suppress(DryrigError, OSError):  # A mined text need not be a valid path.
                if not workspace.holds(path):
                    workspace.write_files({path: text})
        home = Path("/Jo Doe" if spaced else "/jo")
        project = workspace.inner_project
        if spaced:
            project = workspace.mount_plugin(home / "my project", content=workspace.project)
        mounted = workspace.mount_plugin(home / root.name.replace(" ", "-"), content=root) if root else None
        site = HookSite(
            workspace=workspace, project_root=project, plugin_root=mounted, plugin_name=self.plugin.name, env={}
        )
        return HookRunner(self.events.dialect, workspace, {**event, "cwd": project}, timeout=MAX_SECONDS), site


class HookRecord:
    """The source, the runs and the findings of one hook."""

    def __init__(self, name: str, runner: ProbeRunner, source: HookSource) -> None:
        self.name, self.runner, self.source = name, runner, source
        self.hook, self.events = runner.hook, runner.events
        self.declaration = source.command_line.place_at(0)
        self.static_findings: list[Diagnostic] = []
        self.findings: list[Diagnostic] = []  # What the runs show, the most severe first.
        self.runs: list[HookRun] = []  # Those under normal conditions.
        self.traced: list[HookRun] = []
        self.battery: dict[str, HookRun] = {}  # The run for each destructive command.
        self.limitation = ""  # Why the hook got no mined inputs.
        self.ended_early = False
        self.executes_input = False  # Tested only for --write-cases.
        self._cited: list[HookRun] = []

    @functools.cached_property
    def mined(self) -> MinedInputs:
        # What the hook looks for may be in a variable of the project's settings.
        values = [value for name, value in settings_variables(self.hook).items() if name in self.source.text]
        return mine_inputs(self.source, values, self.events.common_event_names)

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
        return not any(run.acted or run.written or run.hosts or run.effect.user_text for run in self.runs)

    @property
    def is_selective(self) -> bool:
        """Whether the hook acted, other than by blocking everything, as a hook with a missing dependency may."""
        return self.acted and not all(run.effect.stops for run in self.runs)

    @property
    def always_fails(self) -> bool:
        return bool(self.runs) and all(run.exit_code and not run.acted for run in self.runs)

    @property
    def is_over_budget(self) -> bool:
        return sum(max(run.duration_ms - _USUAL_MS, 0) for run in self.runs) > _MAX_EXCESS_MS

    def run(self, event: HookEvent, kind: InputKind) -> HookRun:
        """Run the hook on an event under normal conditions, unless that was done already."""
        run = next((run for run in self.runs if run.event == event), None)
        if run is None:
            run = self.runner.run(event, kind)
            if run.timed_out:  # One timeout may be due to a busy machine.
                run = self.runner.run(event, kind)
            self.runs.append(run)
        return run

    def cite(
        self, finding: Diagnostic, run: HookRun, *patterns: str, goal: Goal = "run", remark: str = ""
    ) -> Diagnostic:
        """Return `finding` with a run as its evidence. `run_of` gives that run back.

        A finding without a place gets the line of the run's crash, or else the first that one of `patterns` matches.
        """
        self._cited.append(run)
        evidence = f"on {self.describe_input(run)} it {run.describe_result()}"
        return finding.replace(
            place=finding.place or self._place_of_crash(run) or self.source.locate(*patterns) or self.declaration,
            evidence=f"{evidence}; {remark}" if remark else evidence,
            component=self.name,
            data={**finding.data, "goal": goal, "run": str(len(self._cited) - 1)},
        )

    def run_of(self, finding: Diagnostic) -> HookRun:
        return self._cited[int(finding.data["run"])]

    def describe_input(self, run: HookRun) -> str:
        return "its own patterns, joined" if run.kind == "combined" else self.events.describe(run.event)

    def _place_of_crash(self, run: HookRun) -> Place | None:
        """Return the innermost of the hook's own lines that its error output names."""
        paths = self.source.paths_by_name
        frames = re.findall(_STACK_FRAME, run.stderr[:20_000]) if run.effect.crash else []
        places = [Place(paths[name], int(line)) for name, line in frames if name in paths and int(line)]
        if "Traceback" in run.stderr:
            places.reverse()
        return places[0] if places else None


def _written_files(workspace: Workspace) -> list[str]:
    try:
        changed = [state for state in workspace.file_states() if state.change != "unchanged" and state.kind != "folder"]
    except MissingEvidence:
        return []
    return [state.path for state in changed if not state.path.startswith(".git/")]
