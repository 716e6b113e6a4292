"""run_hook: start hooks as a CLI would, without the CLI, and say what it would make of them."""

from __future__ import annotations

import dataclasses
import os
import shlex
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec

from dryrig.agents.command_lines import SCRIPT_ENDING, script_position
from dryrig.agents.given_secrets import with_secrets
from dryrig.agents.hooks.dialect import HookSite
from dryrig.agents.hooks.spec import HookSpec, hook_spec
from dryrig.agents.personal_settings import copy_project
from dryrig.agents.plugin import Hook, Plugin
from dryrig.agents.registry import adapter_for
from dryrig.core.errors import MissingEvidence, RunError, SetupError
from dryrig.core.events import AnyEvent, FileState, HookEffect, HookFiring, HookSkip
from dryrig.core.shell_words import simple_commands
from dryrig.core.text import quote
from dryrig.core.trace import Evidence, HookTrace
from dryrig.sandbox.egress.rules import EgressArgument
from dryrig.sandbox.policy import SandboxMode
from dryrig.sandbox.process import MAX_OUTPUT_BYTES
from dryrig.sandbox.workspace import Workspace

# The caller's own folder is watched unasked only while listing it costs about a millisecond.
_SMALL_FOLDER = 200
_EVIDENCE: tuple[Evidence, ...] = ("hooks", "files", "egress")


def run_hook(
    command: str | os.PathLike[str] | Hook | Plugin,
    event: str | Mapping[str, Any],
    *,
    cli: str | None = None,
    env: Mapping[str, Any] | None = None,
    timeout: float = 60.0,
    sandbox: SandboxMode = "auto",
    egress: EgressArgument = None,
    matcher: str | None = None,
    condition: str | None = None,
    hook_timeout: float | None = None,
    is_async: bool | None = None,
    cwd: str | os.PathLike[str] | None = None,
    trusted: bool | None = None,
    files: Mapping[str, Any] | None = None,
    watch_files: bool | None = None,
) -> HookTrace:
    """Send `event` to a command line, a script, one loaded hook, or all of a plugin's hooks for that event.

    `event` is a name, or a mapping with `hook_event_name`; its other fields are filled in as the CLI would.
    `cli` is by default the one that a loaded hook or plugin was read for, and otherwise "claude".
    `matcher`, `condition` (the hook's `if`), `hook_timeout` and `is_async` are the keys of the hook's entry.
    `timeout` is our own limit: passing it raises RunError, while passing `hook_timeout` is an ordinary result.

    A trusted hook runs in the current folder, or `cwd`. Any other runs confined, in an empty workspace or a copy of
    `cwd`. Unless `trusted` says otherwise, a command line is trusted, and a loaded hook is if dryrig.toml trusts its
    folder. With `files`, the hook always gets a throwaway workspace, and they are written into it.

    A confined run's connections are refused and recorded. `egress` is "record", "deny" or a list of allowed
    `host:port`, and giving it makes the run confined.
    """
    # pytest would show this frame's arguments, and so `env`.
    __tracebackhide__ = True
    spec = hook_spec(
        command,
        event,
        cli=cli,
        env=env,
        timeout=timeout,
        sandbox=sandbox,
        egress=egress,
        matcher=matcher,
        condition=condition,
        hook_timeout=hook_timeout,
        is_async=is_async,
        cwd=cwd,
        trusted=trusted,
        files=files,
        watch_files=watch_files,
    )
    return run_hook_spec(spec)


def run_hook_spec(spec: HookSpec) -> HookTrace:
    __tracebackhide__ = True
    declared = [[hook.command, hook.args, hook.project_env, hook.entry] for hook in spec.hooks]
    return with_secrets(lambda: _run(spec), spec.env, spec.event, spec.files, declared)


def _run(spec: HookSpec) -> HookTrace:
    __tracebackhide__ = True
    if spec.plugin and (faults := spec.plugin.hook_load_failures):
        raise RunError("\n".join([f"the hooks of {spec.plugin.name} do not load, so no test of them counts:", *faults]))
    confined = spec.is_confined()
    folder = spec.cwd or _project_of(spec)
    in_place = None
    # A loaded project is worked on as a copy, unless it is the very folder that the caller is in.
    if not confined and not spec.files and (spec.cwd or folder is None or folder == _current_folder()):
        in_place = folder or _current_folder()
    with Workspace(confined=confined, in_place=in_place, egress=spec.egress) as workspace:
        if folder and not in_place:
            copy_project(folder, workspace)
        workspace.write_files(spec.files)
        return _Run(spec, workspace, in_place=in_place is not None).run()


class _Run:
    def __init__(self, spec: HookSpec, workspace: Workspace, *, in_place: bool) -> None:
        self.spec = spec
        self.workspace = workspace
        self.in_place = in_place
        self.rules = adapter_for(spec.cli).hooks
        self.event: str = spec.event["hook_event_name"]
        self.limits = dict(adapter_for(spec.cli).limits)
        needs = (f"event:{self.event}", f"tool:{spec.event.get('tool_name')}")
        self.lacking = tuple(self.limits[key] for key in needs if key in self.limits)
        self.payload = self.rules.payload(workspace.fill(spec.event), workspace)
        self.firings: list[HookFiring] = []
        self.skips: list[HookSkip] = []
        self.notes = [*spec.notes, *(spec.plugin.faults if spec.plugin else ())]
        if spec.plugin:
            for left_out in spec.plugin.personal_left_out:
                workspace.note(left_out.message)
        self.started_at = time.monotonic()

    def run(self) -> HookTrace:
        chosen = self.choose()
        if self.spec.watch_files is None and self.in_place:
            self.workspace.watch(limit=_SMALL_FOLDER)
        elif self.spec.watch_files is not False:
            self.workspace.watch()
        self.workspace.watch_config(self.rules.config_folder)
        self.started_at = self.workspace.egress.started_at = time.monotonic()
        for hook, site in chosen:
            self.fire(hook, site)
        self.firings = self.rules.combine(self.firings)
        return self.trace()

    def choose(self) -> list[tuple[Hook, HookSite]]:
        """The hooks that the CLI would start."""
        plugin = self.spec.plugin
        if plugin and not self.spec.hooks and self.lacking:
            self.skips.append(HookSkip(event=self.event, command="", reason=self.lacking[0]))
        elif plugin and not self.spec.hooks:
            others = ", ".join(sorted({hook.event for hook in plugin.hooks}))
            reason = f"{plugin.name} has no {self.event} hook" + (f"; it has hooks for {others}" if others else "")
            self.skips.append(HookSkip(event=self.event, command="", reason=reason))
        chosen: dict[object, tuple[Hook, HookSite]] = {}
        sites: dict[Path | None, HookSite] = {}
        for number, hook in enumerate(self.spec.hooks):
            if hook.plugin_root not in sites:
                sites[hook.plugin_root] = self.site(hook)
            site = sites[hook.plugin_root]
            reason_to_skip = self.rules.why_skipped(hook, self.payload, site)
            if plugin and hook.owner and not reason_to_skip:
                reason_to_skip = f"it fires only while {hook.owner} is active; pass the hook itself to run it"
            if reason_to_skip:
                self.skips.append(HookSkip(event=self.event, command=hook.command, reason=reason_to_skip))
            else:
                shell = hook.entry.get("shell", "bash")
                identity = hook.kind, hook.command, hook.args, shell, hook.condition, hook.plugin_root
                chosen[number if getattr(self.rules, "starts_repeats", False) else identity] = hook, site
        return list(chosen.values())

    def site(self, hook: Hook) -> HookSite:
        project = _project_of(self.spec)
        runs_elsewhere = project is not None and self.spec.cwd not in (None, project)
        if self.spec.origin is None and not self.in_place:
            self.admit_script(hook.command)
        return HookSite(
            workspace=self.workspace,
            project_root=self.bring(project) if project and runs_elsewhere else self.workspace.inner_project,
            plugin_root=self.bring(hook.plugin_root) if hook.plugin_root else None,
            plugin_name=self.spec.plugin.name if self.spec.plugin else "",
            env=self.workspace.fill(self.spec.env),
            plugin_is_project=hook.plugin_root is not None and self.spec.cwd == hook.plugin_root.resolve(),
        )

    def bring(self, root: Path) -> str:
        """Where the hook finds `root`. The caller's own plugin is used where it lies, which saves copying it."""
        from dryrig.agents.sources.cache import cache_root

        real = root.resolve()
        is_own = real.is_relative_to(_current_folder()) and not real.is_relative_to(cache_root().resolve())
        if is_own and not self.workspace.confined:
            return os.path.abspath(root)
        return self.workspace.mount_plugin(root)

    def admit_script(self, command: str) -> None:
        """Let a confined command line read the one script that it starts. Its other arguments stay hidden."""
        script = script_of(command)
        if not script or not os.path.isfile(script):
            return
        if not os.path.isabs(script):
            if not self.workspace.holds(script):
                self.notes.append(f'{script} is not in the throwaway workspace; give it as a Path, or pass cwd="."')
        elif not script.startswith(("/usr/", "/bin/", "/sbin/")):
            self.workspace.allow_reading(Path(script))

    def fire(self, hook: Hook, site: HookSite) -> None:
        elapsed = time.monotonic() - self.started_at
        ours, its_own = self.spec.timeout - elapsed, self.rules.time_limit(hook)
        # Equal limits are the hook's: what little has elapsed before its start must not turn that into an error.
        own_comes_first = its_own is not None and its_own <= (ours if self.firings else self.spec.timeout)
        command = self.workspace.fill(hook.command)
        filled = hook if command == hook.command else dataclasses.replace(hook, command=command)
        finished = self.rules.start(filled, self.payload, site, its_own if its_own and own_comes_first else ours)
        problem = None
        if finished.stopped == "output":
            problem = f"printed more than {MAX_OUTPUT_BYTES // 2**20} MiB"
        elif finished.stopped and not own_comes_first:
            problem = f"was still running at the limit of {self.spec.timeout:g} s"
        told = self.payload.get("tool_name") or self.payload.get("agent_type", "") * self.event.startswith("Subagent")
        written = self.spec.event.get("tool_name", "")
        subject = written if str(written).startswith("mcp__") and told != written else self.rules.subject(self.payload)
        self.firings.append(
            HookFiring(
                at_ms=elapsed * 1000,
                event=self.event,
                subject=subject,
                native_subject=told if subject and told and told != subject else "",
                kind=hook.kind,
                command=shlex.join([hook.command, *hook.args]) if hook.args else hook.command,
                exit_code=finished.exit_code,
                stdout=finished.stdout,
                stderr=finished.stderr,
                timed_out=finished.stopped == "timeout",
                duration_ms=finished.duration_ms,
                effect=HookEffect(crash=f"it {problem}")
                if problem
                else self.rules.interpret(hook, self.payload, finished),
            )
        )
        if problem:
            advice = "; raise timeout, or set hook_timeout to see what the CLI does" * (finished.stopped == "timeout")
            raise RunError(
                f"the {self.event} hook {quote(hook.command)} {problem} and was stopped{advice}", self.trace()
            )

    def trace(self) -> HookTrace:
        duration_ms = (time.monotonic() - self.started_at) * 1000
        events: list[AnyEvent] = [*self.firings, *self.skips, *self.workspace.egress.events()]
        unobserved = {"egress": gap} if (gap := self.workspace.egress.gap) else {}
        try:
            events += map(self.without_secrets, self.workspace.file_states())
        except MissingEvidence as reason:
            remedy = "" if self.spec.watch_files else "; pass watch_files=True, or a small folder as cwd"
            unobserved["files"] = f"{reason}{remedy}"
        return HookTrace(
            target="hook",
            cli=self.spec.cli,
            observed=tuple(name for name in _EVIDENCE if name not in unobserved),
            unobserved=unobserved,
            events=tuple(events),
            duration_ms=duration_ms,
            confined=self.workspace.confined,
            cwd=self.workspace.inner_project,
            home_written=self.workspace.home_written(),
            hook_events=self.rules.events,
            not_loaded=tuple(map(str, self.spec.plugin.hooks_left_out)) if self.spec.plugin else (),
            notes=(*map(str, self.notes), *self.workspace.notes),
            limits=self.limits,
            unplayed=() if self.firings else self.lacking,
        )

    def without_secrets(self, state: FileState) -> FileState:
        """Traces are saved, and the caller's own .env or .git/config has no business in one."""
        hidden = self.in_place and state.change == "unchanged" and "/." in f"/{state.path}"
        return msgspec.structs.replace(state, text=None) if hidden else state


def _project_of(spec: HookSpec) -> Path | None:
    """The project whose settings declare the hooks, and whose files they need."""
    if spec.origin and not any(hook.plugin_root for hook in spec.hooks) and spec.hooks:
        return spec.origin.resolve()
    return None


def _current_folder() -> Path:
    try:
        return Path.cwd()
    except OSError as error:
        raise SetupError(f"the current folder cannot be used ({error.strerror}); pass cwd") from None


def script_of(command: str) -> str | None:
    """The file that `command` starts, directly or through an interpreter."""
    first_program = None
    for words in simple_commands(command):
        index = script_position(words)
        if index is None:
            continue
        if "/" in words[index] or SCRIPT_ENDING.search(words[index]):
            return words[index]
        first_program = first_program or words[index]
        if words[index] in ("cd", "pushd"):
            break
    return first_program
