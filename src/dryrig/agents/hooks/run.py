"""`HookRun`: one call of `run_hook`, from a workspace that is laid out to a trace."""

from __future__ import annotations

import time
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from dryrig.agents.hooks.dialect import Payload
from dryrig.agents.hooks.file_history import FileHistory
from dryrig.agents.hooks.hook_runner import HookRunner
from dryrig.agents.hooks.precedence import combine
from dryrig.agents.hooks.sites import HookSites
from dryrig.agents.hooks.spec import HookSpec
from dryrig.agents.hooks.status_lines import with_output
from dryrig.agents.plugin import Hook
from dryrig.agents.registry import profile_for
from dryrig.agents.world.home import unused_settings
from dryrig.agents.world.own_folder import branch_note, closed_repository_uses, files_named
from dryrig.agents.world.temp import write_temp
from dryrig.core.errors import MissingEvidence, RunError
from dryrig.core.events import AnyEvent, FileState, HookFiring, HookSkip, SentEvent
from dryrig.core.home_record import HomeRecord
from dryrig.core.hook_trace import HookTrace
from dryrig.core.text import quote
from dryrig.core.trace import Evidence
from dryrig.sandbox.home import written
from dryrig.sandbox.workspace import Workspace

if TYPE_CHECKING:
    from dryrig.agents.hooks.session import HookSession

# By default, the caller's own folder is watched only if it is small enough to list in about a millisecond.
_SMALL_FOLDER_ENTRIES = 200
_EVIDENCE: tuple[Evidence, ...] = ("hooks", "files", "egress")


class HookRun:
    """Sends each event of a spec to its hooks, and records what they do."""

    def __init__(self, spec: HookSpec, workspace: Workspace, *, in_place: bool) -> None:
        self._spec, self._workspace, self._in_place = spec, workspace, in_place
        self._dialect, self._limits = spec.dialect, profile_for(spec.cli).limits
        spec.world.keep_from(_own_files(spec), workspace)
        self._fakes = spec.world.start_fakes(workspace)
        self._sites = HookSites(spec, workspace, in_place=in_place)
        write_temp(workspace, spec.temp)
        self._sessions: dict[str, HookSession] = {}
        self._events: list[AnyEvent] = []
        self._unplayed: list[str] = []
        self._unobserved: dict[str, str] = {}
        self._history = FileHistory()
        self._started_at = 0.0
        for left_out in spec.plugin.personal_left_out if spec.plugin else ():
            workspace.note(left_out.message)

    def run(self) -> HookTrace:
        """Return the trace. Raises RunError, with the trace so far, if a hook passes one of dryrig's own limits."""
        if self._spec.watch_files is None and self._in_place:
            self._workspace.changes.watch(limit=_SMALL_FOLDER_ENTRIES)
        elif self._spec.watch_files is not False:
            self._workspace.changes.watch()
        self._workspace.watch_config()
        self._started_at = self._workspace.egress.started_at = time.monotonic()
        for number, event in enumerate(self._spec.events):
            if number:
                self._history.add(*self._files())
                self._workspace.changes.watch_again()
            self._send({"session_id": self._spec.session_id, **self._workspace.fill(event)})
        trace = with_output(self._trace(), self._dialect)
        if (plugin := self._spec.plugin) and plugin.mods:
            from dryrig.agents.hooks.mods import with_mods_left_out  # Few plugins have a mod.

            return with_mods_left_out(trace, plugin, [event["hook_event_name"] for event in self._spec.events])
        return trace

    def _send(self, event: dict[str, Any]) -> None:
        name, session = event["hook_event_name"], self._session_of(event)
        event = session.complete(event) if session else event
        sent = self._fakes.mcp.complete_event(event, self._dialect) if self._fakes else event
        runner = HookRunner(self._dialect, self._workspace, sent, timeout=self._spec.timeout)
        if session:
            session.before(runner.payload)
        sent_at = self._elapsed_ms()
        if len(self._spec.events) > 1:
            subject = runner.subjects()[0] if name in self._dialect.events else ""
            self._events.append(SentEvent(at_ms=sent_at, event=name, subject=subject))
        reasons = (self._limits.events.get(name), self._limits.tools.get(str(event.get("tool_name"))))
        # Why the CLI could never send this event.
        unsupported = list(filter(None, reasons))
        hooks, skips = self._select_hooks(runner, unsupported)
        firings = []
        for hook in hooks:
            outcome = runner.fire(hook, self._sites.of(hook))
            firings.append(replace(outcome.firing, at_ms=sent_at + outcome.firing.at_ms))
            if outcome.aborted:
                message = f"the {name} hook {quote(hook.command)} was stopped: {outcome.firing.effect.crash}"
                if outcome.aborted == "timeout":
                    message += "; raise timeout, or set hook_timeout to see what the CLI does"
                self._events += firings
                raise RunError(message, self._trace())
        firings = combine(self._dialect, firings)
        self._events += [*firings, *(replace(skip, at_ms=sent_at) for skip in skips)]
        if not firings:
            self._unplayed += unsupported
        if session:
            session.after(event, runner.payload, firings)

    def _session_of(self, event: Payload) -> HookSession | None:
        """Return the session that an event continues, or None if there is nothing to continue."""
        spec = self._spec
        if (len(spec.events) == 1 and spec.transcript is None) or event["hook_event_name"] not in self._dialect.events:
            return None
        from dryrig.agents.hooks.session import HookSession  # One event by itself needs none of it.

        if (session_id := event["session_id"]) not in self._sessions:
            self._sessions[session_id] = HookSession(self._dialect, self._workspace, session_id, spec.transcript)
        return self._sessions[session_id]

    def _select_hooks(self, runner: HookRunner, unsupported: list[str]) -> tuple[list[Hook], list[HookSkip]]:
        """Return the hooks that the CLI would start, and why it would skip the others."""
        plugin, event = self._spec.plugin, runner.payload["hook_event_name"]
        declared = [hook for hook in self._spec.hooks if hook.event == event]
        if plugin and not declared:
            reason = f"{plugin.name} has no {event} hook"
            if plugin.hooks:
                reason += f"; it has hooks for {', '.join(sorted({hook.event for hook in plugin.hooks}))}"
            return [], [HookSkip(event=event, command="", reason=next(iter(unsupported), reason))]
        selected: dict[object, Hook] = {}
        skips = []
        for number, hook in enumerate(declared):
            skip_reason = runner.why_skipped(hook, self._sites.of(hook))
            if plugin and hook.owner and not skip_reason:
                skip_reason = f"it fires only while {hook.owner} is active; pass the hook itself to run it"
            if skip_reason:
                skips.append(HookSkip(event=event, command=hook.command, reason=skip_reason))
            elif self._dialect.starts_duplicates:
                selected[number] = hook
            else:
                shell = hook.entry.get("shell", "bash")
                selected[hook.kind, hook.command, hook.args, shell, hook.condition, hook.plugin_root] = hook
        return list(selected.values()), skips

    def _files(self) -> tuple[list[FileState], HomeRecord]:
        """Return the workspace and the home as the latest event left them."""
        files = []
        try:
            files = list(map(self._without_private_text, self._workspace.file_states()))
        except MissingEvidence as reason:
            fix = "" if self._spec.watch_files else "; pass watch_files=True, or a small folder as cwd"
            self._unobserved.setdefault("files", f"{reason}{fix}")
        return files, self._workspace.home.record()

    def _trace(self) -> HookTrace:
        duration_ms = self._elapsed_ms()
        spec, workspace, plugin = self._spec, self._workspace, self._spec.plugin
        files, home = self._files()
        events = [*self._events, *workspace.egress.events()]
        if len(spec.events) > 1:
            self._history.add(files, home)
            files, home = self._history.overall()
            events = list(self._history.with_files(events))
        unobserved = ({"egress": workspace.egress.gap} if workspace.egress.gap else {}) | self._unobserved
        if "files" not in unobserved:
            events += files
        names = dict.fromkeys(event["hook_event_name"] for event in spec.events)
        not_loaded = [*map(str, plugin.hooks_left_out), *unused_settings(workspace, list(names))] if plugin else []
        commands = [event.command for event in self._events if isinstance(event, HookFiring)]
        if self._in_place and (note := branch_note(workspace.project, commands)):
            workspace.note(note)
        root = next(filter(None, (self._sites.of(hook).plugin_root for hook in spec.hooks)), None)
        trace = HookTrace(
            target="hook",
            cli=spec.cli,
            observed=tuple(name for name in _EVIDENCE if name not in unobserved),
            unobserved=unobserved,
            events=tuple(events),
            duration_ms=duration_ms,
            confined=workspace.sandboxed,
            cwd=workspace.inner_project,
            home_folder=workspace.inner_home,
            folders={"temp": workspace.inner_temp} | ({"plugin": root} if root else {}),
            home=home,
            home_written=written(home),
            hook_events=tuple(self._dialect.events),
            not_loaded=tuple(not_loaded),
            notes=(*spec.notes, *map(str, plugin.faults if plugin else ()), *workspace.notes),
            truncated=tuple(workspace.truncated),
            limits=self._limits.for_trace(),
            unplayed=(*dict.fromkeys(self._unplayed), *closed_repository_uses(workspace)),
        )
        return self._fakes.add_to(trace, self._started_at, filter(None, [spec.origin])) if self._fakes else trace

    def _elapsed_ms(self) -> float:
        return (time.monotonic() - self._started_at) * 1000

    def _without_private_text(self, state: FileState) -> FileState:
        """Drop the text of the caller's own hidden files, such as .env and .git/config, since traces are saved."""
        is_private = self._in_place and state.change == "unchanged" and "/." in f"/{state.path}"
        return replace(state, text=None) if is_private else state


def _own_files(spec: HookSpec) -> Iterator[Path]:
    """Yield the folder that the hooks come from, and the files that they name by an absolute path."""
    yield from filter(None, [spec.origin])
    named = (path for hook in spec.hooks for path in files_named(hook.command, Path("/")))
    yield from (Path(path) for path in named if path.startswith("/"))
