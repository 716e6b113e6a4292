"""`Runner`, which runs one hook on a scenario in a fresh workspace, instrumented or not."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec

from dryrig.agents.dependencies.api import Dependencies
from dryrig.agents.hooks.dialect import HookSite
from dryrig.agents.hooks.hook_runner import HookRunner
from dryrig.agents.hooks.session import HookSession
from dryrig.agents.personal_settings import personal_files
from dryrig.agents.plugin import Hook, Plugin
from dryrig.agents.registry import profile_for
from dryrig.agents.transcript_parser import parse_transcript
from dryrig.agents.world.world import parse_world
from dryrig.explore.observation import ModuleLoaded, Observation
from dryrig.explore.run import Run
from dryrig.explore.scenario import SESSION_ID, HookEvent, Scenario
from dryrig.explore.sources import Sources
from dryrig.explore.tracer import Tracer
from dryrig.sandbox.workspace import Workspace

# The explorer gives up on a hook after this long, even if the CLI would wait longer.
MAX_SECONDS = 10.0
# Most hooks assume a git repository, and guards let more through on a feature branch.
BRANCH = "work"


class Runner:
    """Runs one hook. Nothing lasts from one run to the next, and several threads may use it at once."""

    def __init__(self, plugin: Plugin, hook: Hook, sources: Sources, *, sandboxed: bool) -> None:
        self.plugin, self.hook, self.sources, self.sandboxed = plugin, hook, sources, sandboxed
        self.dialect = profile_for(plugin.cli).load_hooks()
        self.dependencies = Dependencies([plugin.root])
        self.scripts = sources.closure(filter(None, [sources.command_line(hook.command_text)]))
        self._left_out = () if hook.plugin_root else (*personal_files(plugin.root), ".git")

    def run(
        self,
        scenario: Scenario,
        *,
        traced: bool = False,
        spaced: bool = False,  # Put a space into the paths of the plugin and the project, which otherwise have none.
        sent: Mapping[str, Any] | None = None,  # Replace these fields of the payload with what the CLI never sends.
    ) -> Run:
        """Raises InvalidInput or SetupError if the scenario cannot be built."""
        run = self._run(scenario, traced, spaced, sent or {})
        # A dispatcher may choose its script at run time, and that one has yet to be instrumented.
        while traced and self._add_scripts(run):
            run = self._run(scenario, traced, spaced, sent or {})
        return run

    def _add_scripts(self, run: Run) -> bool:
        """Add the scripts that a run loaded. Return whether one of them must be rewritten to be traced."""
        loaded = [step.name for step in run.observation.of(ModuleLoaded) if step.name.startswith(f"{run.root}/")]
        paths = {os.path.relpath(name, run.root) for name in loaded} | {line.file for line in run.observation.lines}
        paths -= {script.path for script in self.scripts}
        added = list(filter(None, map(self.sources.script, sorted(paths))))
        self.scripts = list({script.path: script for script in [*self.scripts, *self.sources.closure(added)]}.values())
        return any(script.language.rewrite(script) for script in added)

    def _run(self, scenario: Scenario, traced: bool, spaced: bool, sent: Mapping[str, Any]) -> Run:
        arguments = {name: getattr(scenario, name) or None for name in ("files", "home", "fake_programs")}
        world = parse_world({**arguments, "git": {"branch": BRANCH, **scenario.git}})
        transcript = parse_transcript(scenario.transcript, self.dialect) if scenario.transcript else None
        with (
            Workspace(sandboxed=self.sandboxed, config=self.dialect.config_folder) as workspace,
            self.dependencies.provided(workspace),
        ):
            tracer = Tracer(workspace, self.sources, self.scripts) if traced else None
            if not self.hook.plugin_root:
                workspace.copy_in(self.plugin.root, without=self._left_out)
            world.build(workspace)
            world.start_fakes(workspace)
            site = self._site(workspace, scenario, spaced)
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
            workspace.changes.watch()
            workspace.watch_config()
            outcome = runner.fire(*_instrumented(self.hook, site, tracer), stdin={**runner.payload, **sent})
            outcome = msgspec.structs.replace(outcome, firing=self.dependencies.explain_firing(outcome.firing))
            observation = tracer.read(outcome.firing.stdin or "") if tracer else Observation()
            return Run(scenario, runner.payload, outcome, site, observation, traced=traced)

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
        runner = HookRunner(self.dialect, site.workspace, completed, timeout=MAX_SECONDS)
        session.before(runner.payload)
        return completed, runner


def _instrumented(hook: Hook, site: HookSite, tracer: Tracer | None) -> tuple[Hook, HookSite]:
    return tracer.instrument(hook, site) if tracer else (hook, site)
