"""`HookRunner`, which runs hooks on one event in a workspace. `run_hook`, `run_guard` and the audit all use it."""

from __future__ import annotations

import dataclasses
import shlex
import time
from dataclasses import dataclass
from typing import Literal

from dryrig.agents.hooks import matching
from dryrig.agents.hooks.dialect import HookDialect, HookSite, Payload
from dryrig.agents.hooks.launch import ProgramNotFound, start_hook
from dryrig.agents.hooks.output import interpret
from dryrig.agents.hooks.payloads import build_payload
from dryrig.agents.hooks.tools import is_mcp
from dryrig.agents.plugin import Hook
from dryrig.core.events import HookEffect, HookFiring
from dryrig.sandbox.process import MAX_OUTPUT_BYTES, CannotStart, ProcessResult
from dryrig.sandbox.workspace import Workspace


@dataclass(frozen=True)
class HookOutcome:
    """The result of running one hook.

    Attributes:
        firing: What the hook did, and its effect if it is the only hook on the event.
        aborted: The limit of dryrig's own that stopped the hook, if one did. The effect then has only a `crash`,
            since it is unknown what the CLI would have done.
        started: Whether the hook could be started at all.
        missing_program: The program whose absence kept the hook from starting, or "".
    """

    firing: HookFiring
    aborted: Literal["timeout", "output"] | None = None
    started: bool = True
    missing_program: str = ""


class HookRunner:
    """Runs hooks on one event, one after the other, as a CLI would start them.

    Args:
        dialect: The CLI's hook dialect.
        workspace: Where the hooks run. The event's transcript is written into it at once.
        event: The event as a test writes it.
        timeout: The seconds that all the hooks together may take, counted from the start of the first.

    Attributes:
        payload: The complete event that the hooks receive.
    """

    def __init__(self, dialect: HookDialect, workspace: Workspace, event: Payload, *, timeout: float) -> None:
        self.dialect, self.workspace, self.timeout = dialect, workspace, timeout
        self.payload = build_payload(dialect, event, workspace)
        self._written_tool = str(event.get("tool_name", ""))
        self._started_at: float | None = None

    def why_skipped(self, hook: Hook, site: HookSite) -> str | None:
        """Return why the CLI would not start `hook` for this event, or None if it would."""
        project, home = self.workspace.inner_project, site.env.get("HOME", self.workspace.inner_home)
        reason = matching.why_skipped(self.dialect, hook, self.payload, project=project, home=home)
        if hook.condition and not reason and self.dialect.matchers.conditions is None:
            title = self.dialect.title
            self.workspace.note(f"{title} ignores a hook's `if`, so the hook starts for whatever its matcher matches")
        return reason

    def fire(self, hook: Hook, site: HookSite, *, stdin: Payload | None = None) -> HookOutcome:
        """Run one hook, whatever its matcher says. `{cwd}` in its command is the workspace's folder.

        Args:
            hook: The hook.
            site: The folders and variables that it gets.
            stdin: An altered payload to send. The output is still interpreted against `payload`.

        Raises:
            InvalidInput: Only the CLI itself can run a hook of this type.
        """
        now = time.monotonic()
        self._started_at = self._started_at or now
        elapsed = now - self._started_at
        remaining, own_limit = self.timeout - elapsed, self.dialect.time_limit(hook)
        if own_limit is not None and own_limit > remaining:
            own_limit = None
        to_start = dataclasses.replace(hook, command=self.workspace.fill(hook.command))
        started, missing_program = True, ""
        try:
            finished = start_hook(self.dialect, to_start, stdin or self.payload, site, own_limit or remaining)
        except CannotStart as error:
            started, missing_program = False, error.program if isinstance(error, ProgramNotFound) else ""
            # The CLIs report it in this form, so a simulated failure is interpreted just as a real one is.
            finished = ProcessResult(
                exit_code=1, stdout="", stderr=f"Failed to run: {error}", duration_ms=0.0, stopped=None
            )

        timed_out = finished.stopped == "timeout"
        aborted = None if timed_out and own_limit else finished.stopped
        if aborted == "output":
            effect = HookEffect(crash=f"it printed more than {MAX_OUTPUT_BYTES // 2**20} MiB")
        elif aborted:
            effect = HookEffect(crash=f"it was still running at the limit of {self.timeout:g} s")
        else:
            effect = interpret(
                self.dialect,
                hook,
                self.payload,
                exit_code=finished.exit_code,
                stdout=finished.stdout,
                stderr=finished.stderr,
                timed_out=timed_out,
            )
        subject, native_subject = self._subjects()
        firing = HookFiring(
            at_ms=elapsed * 1000,
            event=self.payload["hook_event_name"],
            subject=subject,
            native_subject=native_subject,
            kind=hook.kind,
            command=shlex.join([hook.command, *hook.args]) if hook.args else hook.command,
            exit_code=finished.exit_code,
            stdout=finished.stdout,
            stderr=finished.stderr,
            timed_out=timed_out,
            duration_ms=finished.duration_ms,
            effect=effect,
        )
        return HookOutcome(firing, aborted, started, missing_program)

    def _subjects(self) -> tuple[str, str]:
        """Return the event's subject as traces name it, and the CLI's own name for it if that differs."""
        field = self.dialect.events[self.payload["hook_event_name"]].subject
        subject = matching.subject_of(self.dialect, self.payload)
        if field not in ("tool_name", "agent_type"):
            return subject, ""
        # A CLI may shorten the name of an MCP tool in a way that cannot be undone.
        if field == "tool_name" and is_mcp(self._written_tool):
            subject = self._written_tool
        return subject, "" if self.payload[field] == subject else self.payload[field]
