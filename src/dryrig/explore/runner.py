"""`Runner`, which runs one hook on a scenario in a fresh workspace, instrumented or not."""

from __future__ import annotations

import functools
import os
import re
from pathlib import Path
from typing import Any

import msgspec

from dryrig.agents.dependencies.api import Dependencies
from dryrig.agents.hooks import matching
from dryrig.agents.hooks.dialect import HookSite
from dryrig.agents.hooks.events import EventKind
from dryrig.agents.hooks.hook_runner import HookRunner
from dryrig.agents.hooks.payloads import build_payload
from dryrig.agents.hooks.session import HookSession
from dryrig.agents.hooks.status_lines import dialect_for
from dryrig.agents.personal_settings import personal_files
from dryrig.agents.plugin import Hook, Plugin
from dryrig.agents.registry import profile_for
from dryrig.agents.transcript_parser import parse_transcript
from dryrig.agents.world.temp import write_temp
from dryrig.agents.world.world import parse_world
from dryrig.explore.events import EventFactory, leaves_project
from dryrig.explore.observation import Line, ModuleLoaded
from dryrig.explore.run import InputKind, Run
from dryrig.explore.scenario import BRANCH, SESSION_ID, HookEvent, Scenario, leaves, merged
from dryrig.explore.script import Script
from dryrig.explore.sources import Sources
from dryrig.explore.tracer import Tracer
from dryrig.sandbox.copies import is_small
from dryrig.sandbox.shims import skip_python_shim
from dryrig.sandbox.workspace import Workspace

# The explorer gives up on a hook after this long, even if the CLI would wait longer.
MAX_SECONDS = 10.0
_FOREIGN_INTERPRETER = re.compile(r"\b(?:perl|ruby|php) +(?:-\w*[er]\b|.{0,20}<<)")
_TURN_ID = "0b9e4f17-6c2a-4d35-8e70-a1f3c5d7e902"


class Runner:
    """Runs one hook. Nothing lasts from one run to the next, and several threads may use it at once."""

    def __init__(self, plugin: Plugin, hook: Hook, sources: Sources, *, sandboxed: bool) -> None:
        self.plugin, self.hook, self.sources, self.sandboxed = plugin, hook, sources, sandboxed
        self.root = hook.plugin_root or plugin.root
        dialect = profile_for(plugin.cli).load_hooks()
        self.dialect = dialect_for(dialect, hook.event) if hook in plugin.status_lines else dialect
        self.events = EventFactory(self.dialect, hook, plugin.hooks, stays_inside=not sandboxed)
        self.dependencies = Dependencies([plugin.root])

    @functools.cached_property
    def named_scripts(self) -> list[Script]:
        """The command line, and the files that it leads to without a run."""
        return self.sources.closure(filter(None, [self.sources.command_line(self.hook.command_text)]))

    @functools.cached_property
    def scripts(self) -> list[Script]:
        """`named_scripts`, and those that a run was seen to load."""
        return self.named_scripts

    @functools.cached_property
    def foreign_code(self) -> list[str]:
        """The text of each script that is in a language without an instrument, or holds a program in one."""
        names = (name for script in self.named_scripts[:1] for name in script.references)
        texts = [self.sources.text(name) for name in names if not self.sources.script(name)]
        embedding = (script.text for script in self.named_scripts if _FOREIGN_INTERPRETER.search(script.text))
        return list(filter(None, [*texts, *embedding]))

    @functools.cached_property
    def words(self) -> set[str]:
        """The constants that the hook's own script tests for."""
        return {item.text for script in self.named_scripts[:3] for item in script.constants if item.is_tested}

    def mentions(self, name: str) -> bool:
        """Return whether the code has the start of a file's name, up to what may vary from run to run."""
        stem = re.split(r"[-_.]?[0-9a-f]{8}", name)[0]
        return len(stem) > 3 and stem in self._all_text

    @functools.cached_property
    def _all_text(self) -> str:
        return "\n".join(script.text for script in self.named_scripts)

    @functools.cached_property
    def ordinary(self) -> list[HookEvent]:
        """Harmless events that the hook fires on, the most useful first."""
        return self.events.ordinary(self.words)

    @functools.cached_property
    def session_start(self) -> HookEvent | None:
        """The event on which the plugin's hooks set a session up, if it has any and this is not one."""
        starts = {name for name, spec in self.dialect.events.items() if spec.kind is EventKind.SESSION_START}
        declared = (hook.event for hook in self.plugin.hooks if hook.event in starts and self.hook.event not in starts)
        return next(({"hook_event_name": name} for name in declared), None)

    def code_at(self, line: Line) -> str:
        text = next((script.text for script in self.scripts if script.path == line.file), "")
        return "".join(text.split("\n", line.number)[line.number - 1 : line.number])

    def statements(self, path: str) -> list[int]:
        return next((sorted(script.statements) for script in self.scripts if script.path == path), [])

    def run(
        self, scenario: Scenario, kind: InputKind = "derived", *, traced: bool = False, spaced: bool = False
    ) -> Run:
        """Run the hook once. With `spaced`, the paths of the plugin and the project have a space in them.

        Raises InvalidInput or SetupError if the scenario cannot be built.
        """
        run = self._run(scenario, kind, traced, spaced)
        # A dispatcher may choose its script at run time, and that one has yet to be instrumented.
        while traced and self.add_scripts(run):
            run = self._run(scenario, kind, traced, spaced)
        return run

    def may_run(self, scenario: Scenario) -> bool:
        """Without the sandbox, a hook that changes the file that it is told of must not be told of the user's own."""
        values = leaves(msgspec.structs.astuple(scenario.replace(assumed=())))
        return self.sandboxed or not any(isinstance(text, str) and leaves_project(text) for _, text in values)

    def why_skipped(self, event: HookEvent) -> str | None:
        with self.sources.batch.joined(), self._workspace(repeated=True) as workspace:
            payload = build_payload(self.dialect, workspace.fill(event), workspace)
            folders = {"project": workspace.inner_project, "home": workspace.inner_home}
            return matching.why_skipped(self.dialect, self.hook, payload, **folders)

    def files_of(self, scenario: Scenario) -> dict[str, Any]:
        """Return the files to write: those of the scenario, and those that its events are about."""
        implied = {
            path: text
            for event in (*scenario.earlier, scenario.event)
            for path, text in self.events.files_for(event).items()
            if self.hook.plugin_root or not os.path.lexists(self.root / path)
        }
        return implied | scenario.files

    @functools.cached_property
    def _left_out(self) -> tuple[str, ...]:
        return *personal_files(self.plugin.root), ".git"

    def add_scripts(self, run: Run) -> bool:
        """Add the scripts that a run loaded. Return whether one of them must be rewritten to be traced."""
        loaded = [step.name for step in run.observation.of(ModuleLoaded) if step.name.startswith(f"{run.root}/")]
        paths = {os.path.relpath(name, run.root) for name in loaded} | {line.file for line in run.observation.lines}
        paths -= {script.path for script in self.scripts}
        added = list(filter(None, map(self.sources.script, sorted(paths))))
        self.scripts = list({script.path: script for script in [*self.scripts, *self.sources.closure(added)]}.values())
        return any(self.sources.rewritten(script) for script in added)

    def _run(self, scenario: Scenario, kind: InputKind, traced: bool, spaced: bool) -> Run:
        with self.sources.batch.joined():
            run = self._run_in(workspace := self._workspace(repeated=True), scenario, kind, traced, spaced)
            if workspace.copies.has_failed_rename:
                # That may be the overlay's fault and not the hook's, so a copy decides.
                run = self._run_in(self._workspace(repeated=False), scenario, kind, traced, spaced)
        return run

    def _workspace(self, *, repeated: bool) -> Workspace:
        in_memory = self.sandboxed and not self.dependencies.is_cached and is_small(self.root)
        config = self.dialect.config_folder
        return Workspace(sandboxed=self.sandboxed, config=config, in_memory=in_memory, repeated=repeated)

    def _run_in(self, workspace: Workspace, scenario: Scenario, kind: InputKind, traced: bool, spaced: bool) -> Run:
        arguments = {name: scenario.get(name) or None for name in ("home", "fake_programs")}
        git = {"branch": BRANCH, **scenario.git}
        world = parse_world({**arguments, "files": self.files_of(scenario), "git": git})
        transcript = parse_transcript(scenario.transcript, self.dialect) if scenario.transcript else None
        with workspace, self.dependencies.provided(workspace):
            tracer = Tracer(workspace, self.sources, self.scripts) if traced else None
            if traced and any(script.language.name == "python" or "python" in script.text for script in self.scripts):
                skip_python_shim(workspace, lambda name: name in world.project_files or (self.root / name).exists())
            if not self.hook.plugin_root:
                workspace.copy_in(self.plugin.root, without=self._left_out)
            world.build(workspace)
            world.start_fakes(workspace)
            site = self._site(workspace, scenario, spaced)
            write_temp(workspace, scenario.temp)
            session = HookSession(self.dialect, workspace, SESSION_ID, transcript)
            for event in scenario.earlier:
                completed, runner = self._prepare(event, site, session)
                own = [hook for hook in self.plugin.hooks if hook.plugin_root == self.hook.plugin_root]
                own = [hook for hook in own if hook.event == event["hook_event_name"] and hook.kind == "command"]
                hooks = [hook for hook in own if not runner.why_skipped(hook, site)]
                firings = [runner.fire(*_instrumented(hook, site, tracer)).firing for hook in hooks]
                session.after(completed, runner.payload, firings)
            if tracer and scenario.earlier:
                tracer.read("")
            runner = self._prepare(scenario.event, site, session)[1]
            workspace.watch_config()
            workspace.home.watch_again()
            workspace.changes.watch()
            stdin = merged(runner.payload, scenario.sent) if scenario.stdin is None else scenario.stdin.encode()
            outcome = runner.fire(*_instrumented(self.hook, site, tracer), stdin=stdin)
            outcome = msgspec.structs.replace(outcome, firing=self.dependencies.explain_firing(outcome.firing))
            run = Run(scenario, kind, self.events, runner.payload, outcome, site)
            if tracer:
                run.observation, run.traced = tracer.read(outcome.firing.stdin or ""), True
            return run

    def _site(self, workspace: Workspace, scenario: Scenario, spaced: bool) -> HookSite:
        home, project, root = Path("/Jo Doe" if spaced else "/jo"), workspace.inner_project, self.hook.plugin_root
        if spaced:
            project = workspace.mount_plugin(home / "my project", content=workspace.project)
        mounted = workspace.mount_plugin(home / root.name.replace(" ", "-"), content=root) if root else None
        env = workspace.fill(scenario.env)
        return HookSite(
            workspace=workspace, project_root=project, plugin_root=mounted, plugin_name=self.plugin.name, env=env
        )

    def _prepare(self, event: HookEvent, site: HookSite, session: HookSession) -> tuple[HookEvent, HookRunner]:
        completed = session.complete({**site.workspace.fill(event), "cwd": site.project_root})
        completed |= {key: _TURN_ID for key in ("prompt_id", "turn_id") if key in completed}
        runner = HookRunner(self.dialect, site.workspace, completed, timeout=MAX_SECONDS)
        session.before(runner.payload)
        return completed, runner


def _instrumented(hook: Hook, site: HookSite, tracer: Tracer | None) -> tuple[Hook, HookSite]:
    return tracer.instrument(hook, site) if tracer else (hook, site)
