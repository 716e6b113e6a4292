"""`HookRunner`, which runs hooks on one event in a workspace. `run_hook`, `run_guard` and the audit all use it."""

import contextlib
import dataclasses
import os
import re
import shlex
import shutil
import time
from typing import Literal

import msgspec

from dryrig.agents.hooks import matching
from dryrig.agents.hooks.dialect import HookDialect, HookNotStarted, HookSite, Payload
from dryrig.agents.hooks.output import interpret
from dryrig.agents.hooks.payloads import MAX_FOLDER_NAME, build_payload, encode_payload
from dryrig.agents.hooks.stdin import kept_stdin
from dryrig.agents.hooks.tools import is_mcp
from dryrig.agents.plugin import Hook
from dryrig.core.errors import InvalidInput
from dryrig.core.events import HookEffect, HookFiring
from dryrig.core.text import quote
from dryrig.sandbox.process import MAX_OUTPUT_BYTES, CannotStart, ProcessResult, run_process
from dryrig.sandbox.workspace import Workspace


class HookOutcome(msgspec.Struct, frozen=True):
    """The result of running one hook, as if it were the only one on its event."""

    firing: HookFiring
    # The limit of dryrig's own that stopped the hook. What the CLI would have done is then unknown.
    aborted: Literal["timeout", "output"] | None
    started: bool
    missing_program: str  # The program whose absence kept the hook from starting, or "".


class HookRunner:
    """Runs hooks on one event, one after the other. `timeout` is for all of them, from the start of the first."""

    def __init__(self, dialect: HookDialect, workspace: Workspace, event: Payload, *, timeout: float) -> None:
        self.dialect, self.workspace, self.timeout = dialect, workspace, timeout
        self.payload = build_payload(dialect, event, workspace)
        self._written_tool = str(event.get("tool_name", ""))
        self._started_at: float | None = None

    def why_skipped(self, hook: Hook, site: HookSite) -> str | None:
        """Return why the CLI would not start `hook` for this event, or None if it would."""
        project, home = self.workspace.inner_project, site.env.get("HOME", self.workspace.inner_home)
        reason = matching.why_skipped(self.dialect, hook, self.payload, project=project, home=home)
        if hook.condition and not reason and not self.dialect.reads_conditions:
            title = self.dialect.title
            self.workspace.note(f"{title} ignores a hook's `if`, so the hook starts for whatever its matcher matches")
        return reason

    def fire(self, hook: Hook, site: HookSite, *, stdin: Payload | bytes | None = None) -> HookOutcome:
        """Run one hook, whatever its matcher says. `stdin` is sent instead of the payload, if it is given."""
        now = time.monotonic()
        self._started_at = self._started_at or now
        elapsed = now - self._started_at
        remaining, own_limit = self.timeout - elapsed, self.dialect.time_limit(hook)
        if own_limit is not None and own_limit > remaining:
            own_limit = None
        started, missing_program = True, ""
        payload = self.payload if stdin is None or isinstance(stdin, bytes) else stdin
        sent = stdin if isinstance(stdin, bytes) else encode_payload(self.dialect, hook.event, payload)
        if hook.kind == "command":
            sent += self.dialect.launch.stdin_ending
        try:
            result = self._start(hook, site, payload, sent, own_limit or remaining)
        except HookNotStarted as error:
            started, missing_program = False, error.missing_program
            # The CLIs report it in this form, so a simulated failure is interpreted just as a real one is.
            result = ProcessResult(1, "", f"Failed to run: {error}", duration_ms=0.0, stopped=None)

        timed_out = result.stopped == "timeout"
        aborted = None if timed_out and own_limit else result.stopped
        output: Payload = {
            "exit_code": result.exit_code,
            "stdout": result.stdout,
            "stderr": result.stderr,
            "timed_out": timed_out,
        }
        if aborted == "output":
            effect = HookEffect(crash=f"it printed more than {MAX_OUTPUT_BYTES // 2**20} MiB")
        elif aborted:
            effect = HookEffect(crash=f"it was still running at the limit of {self.timeout:g} s")
        else:
            effect = interpret(self.dialect, hook, self.payload, **output)
        subject, native_subject = self.subjects()
        firing = HookFiring(
            at_ms=elapsed * 1000,
            event=self.payload["hook_event_name"],
            subject=subject,
            native_subject=native_subject,
            kind=hook.kind,
            command=shlex.join([hook.command, *hook.args]) if hook.args else hook.command,
            stdin=kept_stdin(sent.decode()) if started else None,
            duration_ms=result.duration_ms,
            effect=effect,
            **output,
        )
        return HookOutcome(firing, aborted, started, missing_program)

    def subjects(self) -> tuple[str, str]:
        """Return the event's subject as traces name it, and the CLI's own name for it if that differs."""
        field = self.dialect.events[self.payload["hook_event_name"]].subject
        subject = matching.subject_of(self.dialect, self.payload)
        if field not in ("tool_name", "agent_type"):
            return subject, ""
        # A CLI may shorten the name of an MCP tool in a way that cannot be undone.
        if field == "tool_name" and is_mcp(self._written_tool):
            subject = self._written_tool
        return subject, "" if self.payload[field] == subject else self.payload[field]

    def _start(self, hook: Hook, site: HookSite, payload: Payload, stdin: bytes, timeout: float) -> ProcessResult:
        """Run `hook`. Raise HookNotStarted if the CLI would fail to, and InvalidInput if only the CLI can."""
        launch, workspace = self.dialect.launch, self.workspace
        if (command := workspace.fill(hook.command)) != hook.command:
            hook = dataclasses.replace(hook, command=command)
        gets_project_env = launch.passes_project_env and (hook.plugin_root is None or site.plugin_is_project)
        project_env = hook.project_env if gets_project_env else {}
        if hook.kind == "http":
            from dryrig.agents.hooks.http_hooks import post_event  # aiohttp is slow to import.

            return post_event(hook, stdin, {**project_env, **site.env}, timeout, workspace)
        if hook.kind != "command":
            subject = f"the {hook.event} hook {quote(hook.command, 80)} is of type {hook.kind}"
            raise InvalidInput(f"{subject}, and only the CLI can run it; use run_agent", hook.place)

        own_env = self._cli_variables(hook, site, payload) | dict(site.env)
        env = workspace.environment() | project_env | own_env
        argv = self.dialect.command_line(hook, env, site)
        try:
            return run_process(workspace, argv, env=env, timeout=timeout, stdin=stdin, sockets=launch.uses_sockets)
        except CannotStart as error:
            in_project = os.path.exists(os.path.join(site.project_root, argv[0]))
            exists = in_project or shutil.which(argv[0], path=env["PATH"])
            raise HookNotStarted(str(error), "" if exists else argv[0]) from None

    def _cli_variables(self, hook: Hook, site: HookSite, payload: Payload) -> dict[str, str]:
        """Return the variables that the CLI sets for a hook, and create the folders that they name."""
        launch, state = self.dialect.launch, self.workspace.inner_state
        event_variables = self.dialect.events[hook.event].variables
        templates = {**launch.variables, **event_variables}
        values = {"project": site.project_root, "state": state, "session": re.sub("[^ -~]", "", payload["session_id"])}
        for template in event_variables.values():
            if template.startswith("{state}/"):
                self._make_state_folder(os.path.dirname(template.removeprefix("{state}/")))
        if site.plugin_root:
            name = re.sub("[^A-Za-z0-9_-]", "-", site.plugin_name or os.path.basename(site.plugin_root))
            data_folder = site.plugin_data or launch.plugin_data.format(plugin=name[:MAX_FOLDER_NAME])
            if not site.plugin_data:
                self._make_state_folder(data_folder)
            values.update(plugin_root=site.plugin_root, plugin_data=f"{state}/{data_folder}")
            templates.update(launch.plugin_variables)
        return {name: template.format_map(values) for name, template in templates.items()}

    def _make_state_folder(self, path: str) -> None:
        """Create `path` in the CLI's folder, without following a link that an earlier hook left there."""
        folder = str(self.workspace.state)
        with contextlib.suppress(OSError):
            for name in path.split("/"):
                folder += f"/{name}"
                try:
                    os.mkdir(folder)
                except FileExistsError:
                    if os.path.islink(folder):
                        return
