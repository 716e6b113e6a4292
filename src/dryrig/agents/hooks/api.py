"""`run_hook`, which starts hooks as a CLI would, without the CLI, and returns a trace of their effects."""

from __future__ import annotations

import inspect
import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, ParamSpec

import msgspec

from dryrig.agents.command_lines import started_script
from dryrig.agents.errors import with_secrets
from dryrig.agents.hooks.dialect import HookSite
from dryrig.agents.hooks.hook_runner import HookRunner
from dryrig.agents.hooks.precedence import combine
from dryrig.agents.hooks.spec import HookSpec, hook_spec
from dryrig.agents.personal_settings import copy_project
from dryrig.agents.plugin import Hook
from dryrig.agents.registry import profile_for
from dryrig.agents.world.home import unused_settings
from dryrig.agents.world.own_folder import branch_note
from dryrig.core.errors import MissingEvidence, RunError, SetupError
from dryrig.core.events import AnyEvent, FileState, HookFiring, HookSkip
from dryrig.core.hook_trace import HookTrace
from dryrig.core.text import quote
from dryrig.core.trace import Evidence
from dryrig.sandbox.home import written
from dryrig.sandbox.workspace import Workspace

_P = ParamSpec("_P")
# By default, the caller's own folder is watched only if it is small enough to list in about a millisecond.
_SMALL_FOLDER_ENTRIES = 200
_EVIDENCE: tuple[Evidence, ...] = ("hooks", "files", "egress")


def _with_parameters_of(source: Callable[_P, Any]) -> Callable[[Callable[..., HookTrace]], Callable[_P, HookTrace]]:
    """Return a decorator that shows `source`'s parameters to type checkers and to `help`."""

    def decorate(function: Any) -> Any:
        function.__signature__ = inspect.signature(source).replace(return_annotation="HookTrace")
        return function

    return decorate


@_with_parameters_of(hook_spec)
def run_hook(*arguments: Any, **options: Any) -> HookTrace:
    """Send an event to hooks as a CLI would, and return the effect that their output would have in it.

    A trusted hook runs in the current folder, or in `cwd`. Any other runs sandboxed, in an empty workspace or in a
    copy of `cwd`. `{cwd}` in the command, the event and `env` is the folder that the hook runs in.

    Args:
        command: A shell command line, a `Path` to a script, one hook of a loaded plugin, or a whole loaded plugin or
            project, whose hooks for the event all run.
        event: An event's name, or a mapping with `hook_event_name` and any other fields. Fields that are left out
            get plausible values.
        cli: The CLI whose rules apply. By default it is the one that a loaded hook or plugin was loaded for, and
            otherwise "claude".
        env: Further environment variables. They override those of the project's settings.
        timeout: dryrig's own limit, in seconds, for all the hooks together. Exceeding it raises RunError.
        sandbox: "auto" sandboxes the hooks that are not trusted, "strict" sandboxes all, and False none.
        egress: "record", "deny" or a list of allowed `host:port`. Giving it sandboxes the run. By default a sandboxed
            hook's connections are refused and recorded.
        matcher: The `matcher` of the hook's entry. This and the next three override those of a loaded hook.
        condition: The `if` of the hook's entry.
        hook_timeout: The `timeout` of the hook's entry, in seconds. Exceeding it is an ordinary result.
        is_async: The `async` of the hook's entry.
        cwd: The folder to run in, or to copy if the hook is sandboxed.
        trusted: Whether the hook may run outside the sandbox. By default a command line may, and a loaded hook may
            if dryrig.toml trusts its folder.
        files: Paths and contents to write into a throwaway workspace, over a copy of `cwd` if that is given.
        git: A repository to build in a throwaway workspace, in place of the project's own: its `branch`, `commits`,
            `staged` and `dirty` files, `remote` and more. False means no repository.
        home: Paths and contents to write into the hooks' home.
        watch_files: Whether to record changes to files. By default your own folder is watched only if it has at most
            200 entries.

    Returns:
        The trace, with a firing for each hook that ran and the reason for each that did not.

    Raises:
        InvalidInput: An argument is invalid, or only the CLI itself can run the hook.
        RunError: The plugin's hooks do not load, or a hook exceeded `timeout` or the limit on output.
        SetupError: The sandbox is needed but not available.
    """
    # pytest would show this frame's arguments, which include `env`.
    __tracebackhide__ = True
    spec = hook_spec(*arguments, **options)
    declared = [[hook.command, hook.args, hook.project_env, hook.entry] for hook in spec.hooks]
    return with_secrets(lambda: _run_in_workspace(spec), spec.env, spec.event, declared, *spec.world.texts)


def _run_in_workspace(spec: HookSpec) -> HookTrace:
    __tracebackhide__ = True
    if spec.plugin and (faults := spec.plugin.hook_load_failures):
        raise RunError("\n".join([f"the hooks of {spec.plugin.name} do not load, so no test of them counts:", *faults]))
    sandboxed = spec.is_sandboxed()
    folder = spec.cwd or spec.project
    if not (folder or sandboxed or spec.origin) and spec.world.needs_folder(spec.hooks[0].command, _current_folder()):
        folder = _current_folder()
    in_place = None
    # Hooks work on a copy of a loaded project, unless it is the very folder that the caller is in.
    if not sandboxed and not spec.world.needs_a_copy and (spec.cwd or folder is None or folder == _current_folder()):
        in_place = folder or _current_folder()
    config = spec.dialect.config_folder
    with Workspace(sandboxed=sandboxed, in_place=in_place, egress=spec.egress, config=config) as workspace:
        if folder and not in_place:
            copy_project(folder, workspace, without=spec.world.replaces)
        spec.world.build(workspace)
        return _HookTest(spec, workspace, in_place=in_place is not None).run()


class _HookTest:
    """One call of `run_hook`, in its workspace."""

    def __init__(self, spec: HookSpec, workspace: Workspace, *, in_place: bool) -> None:
        self.spec, self.workspace, self.in_place = spec, workspace, in_place
        self.dialect, self.limits = spec.dialect, profile_for(spec.cli).limits
        self.event: str = spec.event["hook_event_name"]
        reasons = (self.limits.events.get(self.event), self.limits.tools.get(str(spec.event.get("tool_name"))))
        # Why the CLI could never send this event.
        self.unsupported = tuple(filter(None, reasons))
        self.runner = HookRunner(self.dialect, workspace, workspace.fill(spec.event), timeout=spec.timeout)
        self.firings: list[HookFiring] = []
        self.skips: list[HookSkip] = []
        self.notes = list(spec.notes)
        if spec.plugin:
            self.notes += map(str, spec.plugin.faults)
            for left_out in spec.plugin.personal_left_out:
                workspace.note(left_out.message)

    def run(self) -> HookTrace:
        selected = self._select_hooks()
        if self.spec.watch_files is None and self.in_place:
            self.workspace.watch(limit=_SMALL_FOLDER_ENTRIES)
        elif self.spec.watch_files is not False:
            self.workspace.watch()
        self.workspace.watch_config()
        started_at = self.workspace.egress.started_at = time.monotonic()
        for hook, site in selected:
            outcome = self.runner.fire(hook, site)
            self.firings.append(outcome.firing)
            if outcome.aborted:
                message = f"the {self.event} hook {quote(hook.command)} was stopped: {outcome.firing.effect.crash}"
                if outcome.aborted == "timeout":
                    message += "; raise timeout, or set hook_timeout to see what the CLI does"
                raise RunError(message, self._trace(started_at))
        self.firings = combine(self.dialect, self.firings)
        return self._trace(started_at)

    def _select_hooks(self) -> list[tuple[Hook, HookSite]]:
        """Return the hooks that the CLI would start, and record why it would skip the others."""
        plugin = self.spec.plugin
        if plugin and not self.spec.hooks:
            reason = f"{plugin.name} has no {self.event} hook"
            if plugin.hooks:
                reason += f"; it has hooks for {', '.join(sorted({hook.event for hook in plugin.hooks}))}"
            self.skips.append(HookSkip(event=self.event, command="", reason=next(iter(self.unsupported), reason)))
        selected: dict[object, tuple[Hook, HookSite]] = {}
        sites: dict[Path | None, HookSite] = {}
        for number, hook in enumerate(self.spec.hooks):
            if hook.plugin_root not in sites:
                sites[hook.plugin_root] = self._site(hook)
            site = sites[hook.plugin_root]
            skip_reason = self.runner.why_skipped(hook, site)
            if plugin and hook.owner and not skip_reason:
                skip_reason = f"it fires only while {hook.owner} is active; pass the hook itself to run it"
            if skip_reason:
                self.skips.append(HookSkip(event=self.event, command=hook.command, reason=skip_reason))
            elif self.dialect.starts_duplicates:
                selected[number] = hook, site
            else:
                shell = hook.entry.get("shell", "bash")
                selected[hook.kind, hook.command, hook.args, shell, hook.condition, hook.plugin_root] = hook, site
        return list(selected.values())

    def _site(self, hook: Hook) -> HookSite:
        spec, project_root = self.spec, self.workspace.inner_project
        if spec.origin is None and not self.in_place:
            self._allow_script(hook.command)
        if spec.project and spec.cwd not in (None, spec.project):
            project_root = self._make_available(spec.project)
        return HookSite(
            workspace=self.workspace,
            project_root=project_root,
            plugin_root=self._make_available(hook.plugin_root) if hook.plugin_root else None,
            plugin_name=spec.plugin.name if spec.plugin else "",
            env=self.workspace.fill(spec.env),
            plugin_is_project=hook.plugin_root is not None and spec.cwd == hook.plugin_root.resolve(),
        )

    def _make_available(self, root: Path) -> str:
        """Return the path at which hooks find `root`. The caller's own folder is used in place, to save a copy."""
        from dryrig.agents.sources.cache import cache_root  # A command line needs none of `sources`.

        real = root.resolve()
        is_own = real.is_relative_to(_current_folder()) and not real.is_relative_to(cache_root().resolve())
        if is_own and not self.workspace.sandboxed:
            return os.path.abspath(root)
        return self.workspace.mount_plugin(root)

    def _allow_script(self, command: str) -> None:
        """Let a sandboxed command line read the one script that it starts. Its other arguments stay hidden."""
        script = started_script(command)
        if not script or not os.path.isfile(script):
            return
        if not os.path.isabs(script):
            if not self.workspace.holds(script):
                self.notes.append(f'{script} is not in the throwaway workspace; give it as a Path, or pass cwd="."')
        elif not script.startswith(("/usr/", "/bin/", "/sbin/")):
            self.workspace.allow_reading(Path(script))

    def _trace(self, started_at: float) -> HookTrace:
        duration_ms = (time.monotonic() - started_at) * 1000
        workspace, plugin = self.workspace, self.spec.plugin
        events: list[AnyEvent] = [*self.firings, *self.skips, *workspace.egress.events()]
        unobserved = {"egress": workspace.egress.gap} if workspace.egress.gap else {}
        try:
            events += map(self._without_private_text, workspace.file_states())
        except MissingEvidence as reason:
            fix = "" if self.spec.watch_files else "; pass watch_files=True, or a small folder as cwd"
            unobserved["files"] = f"{reason}{fix}"
        home = workspace.home.record()
        not_loaded = [*map(str, plugin.hooks_left_out), *unused_settings(workspace, [self.event])] if plugin else []
        if self.in_place and (note := branch_note(workspace.project, [firing.command for firing in self.firings])):
            workspace.note(note)
        return HookTrace(
            target="hook",
            cli=self.spec.cli,
            observed=tuple(name for name in _EVIDENCE if name not in unobserved),
            unobserved=unobserved,
            events=tuple(events),
            duration_ms=duration_ms,
            confined=workspace.sandboxed,
            cwd=workspace.inner_project,
            home=home,
            home_written=written(home),
            hook_events=tuple(self.dialect.events),
            not_loaded=tuple(not_loaded),
            notes=(*self.notes, *workspace.notes),
            truncated=tuple(workspace.truncated),
            limits=self.limits.for_trace(),
            unplayed=() if self.firings else self.unsupported,
        )

    def _without_private_text(self, state: FileState) -> FileState:
        """Drop the text of the caller's own hidden files, such as .env and .git/config, since traces are saved."""
        is_private = self.in_place and state.change == "unchanged" and "/." in f"/{state.path}"
        return msgspec.structs.replace(state, text=None) if is_private else state


def _current_folder() -> Path:
    try:
        return Path.cwd()
    except OSError as error:
        raise SetupError(f"the current folder cannot be used ({error.strerror}); pass cwd") from None
