"""`ProbeRunner`, which runs one hook on one event in a fresh project, and `HookRun`, its result."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import statistics
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self, get_args

import msgspec

from dryrig.agents.hooks.dialect import HookSite
from dryrig.agents.hooks.hook_runner import HookRunner
from dryrig.agents.personal_settings import personal_files
from dryrig.agents.plugin import Hook, Plugin
from dryrig.agents.registry import profile_for
from dryrig.audit.components.empty_repository import repository_files
from dryrig.audit.hooks.probes.events import EventFactory, HookEvent
from dryrig.audit.hooks.probes.tracer import TracerLog, install_tracer, read_tracer_log
from dryrig.audit.hooks.source.scripts import settings_variables
from dryrig.core.diagnostics import Diagnostic, Rule
from dryrig.core.errors import DryrigError, MissingEvidence
from dryrig.core.events import HookEffect, HookFiring
from dryrig.core.text import quote
from dryrig.sandbox.egress.log import EgressLog
from dryrig.sandbox.supervisor_main import remove_tree
from dryrig.sandbox.workspace import Workspace

# The audit gives up on a hook after this long, even if the CLI would wait longer.
MAX_SECONDS = 10.0
BRANCH = "work"
_MAX_OUTPUT_KEPT = 200_000

# Where an input came from, the simplest first. `unvetted` is a call that no hook should approve unasked, and
# `combined` holds many mined texts at once.
InputKind = Literal["ordinary", "unvetted", "mined", "combined"]
INPUT_KINDS: tuple[InputKind, ...] = get_args(InputKind)
# Takes the real payload, and returns the payload to send and further environment variables.
Alteration = Callable[[HookEvent], tuple[HookEvent, dict[str, str]]]


@dataclass(frozen=True, kw_only=True)
class HookRun:
    """One run of a hook.

    Attributes:
        event: The event as `run_hook` takes it.
        payload: The complete event, before any alteration.
        text: The command, path or prompt that the event is about.
        abandoned: Whether the audit stopped the hook although the CLI would have waited.
        started: False if the CLI could not start the hook at all.
        missing_program: The program that could not be started, if that is why.
        hosts: The hosts that the hook tried to reach.
        written: The project's files that the hook changed.
        plugin_root: The plugin's root as the hook saw it.
        search_path: The hook's PATH.
    """

    event: HookEvent
    kind: InputKind
    payload: HookEvent
    text: str
    firing: HookFiring
    abandoned: bool
    started: bool
    missing_program: str
    hosts: tuple[str, ...]
    written: tuple[str, ...]
    tracer_log: TracerLog
    plugin_root: str | None
    search_path: str

    @property
    def is_ordinary(self) -> bool:
        return self.kind == "ordinary"

    @property
    def tool(self) -> str | None:
        return self.event.get("tool_name")

    @property
    def effect(self) -> HookEffect:
        return self.firing.effect

    @property
    def exit_code(self) -> int | None:
        return self.firing.exit_code

    @property
    def stdout(self) -> str:
        return (self.firing.stdout or "").strip()

    @property
    def stderr(self) -> str:
        return (self.firing.stderr or "").strip()

    @property
    def duration_ms(self) -> float:
        return self.firing.duration_ms or 0

    @property
    def is_silent(self) -> bool:
        return not self.stdout and not self.stderr

    @property
    def blocked(self) -> bool:
        """Whether the hook blocked the action or asked about it, other than by crashing."""
        return self.effect.stops and not self.effect.crash

    @property
    def acted(self) -> bool:
        """Whether the hook decided something or told the model something, other than by crashing."""
        effect = self.effect
        decided = effect.stops or effect.approved or effect.halted or effect.updated_input is not None
        return not effect.crash and (decided or bool(effect.model_text or effect.later_text))

    def ignored(self, rule: Rule) -> Diagnostic | None:
        """Return the diagnostic, if the CLI ignored some of the output for this reason."""
        return next((loss for loss in self.effect.diagnostics if loss.code == rule.code), None)

    def describe_result(self) -> str:
        """Return how the hook ended and what it printed, as the predicate of a sentence."""
        streams = {"stdout": self.stdout, "stderr": self.stderr}
        output = " and ".join(f"{name} {quote(text, 160)}" for name, text in streams.items() if text)
        ending = "was stopped" if self.exit_code is None else f"exited with {self.exit_code}"
        return f"{ending}, with {output or 'no output'}"


def median_ms(runs: Sequence[HookRun]) -> float:
    return statistics.median(run.duration_ms for run in runs)


class ProbeRunner:
    """Runs one hook on many events, each in a fresh project. Use it as a context manager."""

    def __init__(self, plugin: Plugin, hook: Hook, *, sandboxed: bool) -> None:
        self.plugin, self.hook, self.sandboxed = plugin, hook, sandboxed
        self.root = hook.plugin_root or plugin.root
        self.events = EventFactory(profile_for(plugin.cli).load_hooks(), hook)
        self._stack = contextlib.ExitStack()
        self._workspace: Workspace | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._close_workspace()

    def run(
        self,
        event: HookEvent,
        kind: InputKind,
        *,
        spaced: bool = False,
        stubs: Sequence[str] | None = None,
        alter: Alteration | None = None,
        files: Mapping[str, str] | None = None,
    ) -> HookRun:
        """Run the hook once. The options each change one condition, to see whether the result depends on it.

        Args:
            event: The event to send.
            kind: Where its input came from.
            spaced: Put a space into the paths of the plugin and the project, which otherwise have none.
            stubs: Run under the tracer, with a stub for each of these missing programs.
            alter: Send what the CLI never would.
            files: Add these files to the project.
        """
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
        workspace.watch()
        outcome = runner.fire(hook, dataclasses.replace(site, env=env), stdin=stdin)
        firing, abandoned = outcome.firing, outcome.aborted == "timeout"
        run = HookRun(
            event=event,
            kind=kind,
            payload=runner.payload,
            text=self.events.text_of(event),
            firing=msgspec.structs.replace(
                firing,
                stdout=(firing.stdout or "")[:_MAX_OUTPUT_KEPT],
                stderr=(firing.stderr or "")[:_MAX_OUTPUT_KEPT],
                timed_out=firing.timed_out and not abandoned,
                effect=HookEffect() if abandoned else firing.effect,
            ),
            abandoned=abandoned,
            started=outcome.started,
            missing_program=outcome.missing_program,
            hosts=tuple(map(str, workspace.egress.events())),
            written=_written_files(workspace),
            tracer_log=TracerLog() if stubs is None else read_tracer_log(workspace),
            plugin_root=site.plugin_root,
            search_path=workspace.environment()["PATH"],
        )
        if spaced:
            self._close_workspace()  # Its mounts differ from those of the other runs.
        return run

    def why_skipped(self, event: HookEvent) -> str | None:
        """Return why the CLI would not start the hook for an event, or None if it would."""
        runner, site = self._prepare(event, spaced=False)
        return runner.why_skipped(self.hook, site)

    @functools.cached_property
    def _personal_files(self) -> tuple[str, ...]:
        return personal_files(self.plugin.root)

    def _close_workspace(self) -> None:
        self._workspace = None
        self._stack.close()

    def _empty_workspace(self) -> Workspace:
        """Mounting a large plugin takes as long as a hook does, so the mount is kept and all else is emptied."""
        if self._workspace and self.hook.plugin_root and self.sandboxed:
            for folder in (self._workspace.project, self._workspace.state):
                remove_tree(str(folder))
                folder.mkdir()
            self._workspace.egress = EgressLog(None, sandboxed=True, notes=[])
        else:
            self._stack.close()
            self._workspace = self._stack.enter_context(Workspace(sandboxed=self.sandboxed))
        return self._workspace

    def _prepare(self, event: HookEvent, *, spaced: bool) -> tuple[HookRunner, HookSite]:
        """Set up a project for an event. It is a git repository on a feature branch, as most hooks assume."""
        workspace, root = self._empty_workspace(), self.hook.plugin_root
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
        site = HookSite(
            workspace=workspace,
            project_root=project,
            plugin_root=workspace.mount_plugin(home / root.name.replace(" ", "-"), content=root) if root else None,
            plugin_name=self.plugin.name,
            env={},
        )
        return HookRunner(self.events.dialect, workspace, {**event, "cwd": project}, timeout=MAX_SECONDS), site


def _written_files(workspace: Workspace) -> tuple[str, ...]:
    try:
        changed = [state for state in workspace.file_states() if state.change != "unchanged" and state.kind != "folder"]
    except MissingEvidence:
        return ()
    return tuple(state.path for state in changed if not state.path.startswith(".git/"))
