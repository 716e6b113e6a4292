"""`AgentSession`: one run of any agent CLI, from an empty workspace to a trace."""

from __future__ import annotations

import contextlib
import dataclasses
import time
import uuid
from collections.abc import Callable, Sequence
from pathlib import Path

from dryrig.agents.driver import Driver, Launch, Observations, RunContext
from dryrig.agents.earlier_session import EarlierSession, carried_over
from dryrig.agents.errors import AgentRunError
from dryrig.agents.hooks.events import EventKind
from dryrig.agents.personal_settings import copy_project
from dryrig.agents.spec import AgentSpec
from dryrig.agents.world.own_folder import closed_repository_uses
from dryrig.core.errors import DryrigError, MissingEvidence, SetupError
from dryrig.core.events import AnyEvent, HookFiring, Session, ToolCall
from dryrig.core.text import count, shorten
from dryrig.core.trace import Evidence, Trace
from dryrig.llm.backend import ModelBackend
from dryrig.llm.relay import Relay
from dryrig.llm.remote import ModelRefused
from dryrig.llm.script import ModelTurn, ScriptFault
from dryrig.llm.scripted import ScriptBackend
from dryrig.llm.server import ModelServer
from dryrig.llm.wires.base import SHAPE_ERRORS
from dryrig.sandbox.home import written
from dryrig.sandbox.process import ChildProcess, ProcessResult

MAX_OUTPUT_BYTES = 64 * 2**20

_EVIDENCE: tuple[Evidence, ...] = ("requests", "output", "tools", "hooks", "egress", "session", "files")
_MAX_NOTES_IN_ERROR = 10


class AgentSession:
    """Does what is the same for every CLI, and leaves the rest to the driver in the run's profile."""

    def __init__(self, context: RunContext) -> None:
        self._context = context
        self._profile, self._spec, self._workspace = context.profile, context.spec, context.workspace
        driver_class = self._profile.load_driver(dry_run=context.spec.dry_run)
        if not isinstance(driver_class, type) or not issubclass(driver_class, Driver):
            raise SetupError(f"the driver of {self._profile.name} must be a subclass of dryrig.adapters.Driver")
        self._driver = driver_class(context)
        self._model = self._new_model()
        self._events = self._profile.load_hooks().events if self._profile.hooks else {}
        self._earlier: Trace | None = None

    def _new_model(self) -> ModelBackend:
        spec, wire, client = self._spec, self._profile.load_wire(), self._driver.client
        if spec.live:
            return Relay(spec.live, wire, timeout=spec.timeout, stop_at=spec.stop_at, client=client)
        fill = self._workspace.fill
        return ScriptBackend([wire], spec.script, spec.subagents, spec.verdict, fill=fill, client=client)

    def run(self) -> Trace:
        """Run the CLI, and return the trace. Raises RunError, with the trace, if the run cannot be scored."""
        return self._observe(self._run_cli)[0]

    def _observe(self, run_cli: Callable[[], ProcessResult]) -> tuple[Trace, Observations]:
        try:
            finished = run_cli()
            seen = self._driver.observe(self._model, finished)
        except DryrigError:
            raise
        except (ValueError, *SHAPE_ERRORS) as error:
            # The usual cause is an untested version of the CLI.
            problem = f"the output of {self._context.program} is not in the format that dryrig expects ({error!r})"
            raise AgentRunError(f"{problem}; run `dryrig doctor`") from error
        trace = self._model.complete(self._build_trace(seen, finished.duration_ms), seen.estimated_cost)
        if fakes := self._context.fakes:
            trace = fakes.add_to(trace, self._model.started_at, (plugin.root for plugin in self._context.plugins))
        errors = self._find_errors(seen, finished)
        if not errors:
            return trace, seen
        summary = "\n".join(error.summary for error in errors)
        message = "\n".join([summary, *(f"note: {note}" for note in self._context.notes[:_MAX_NOTES_IN_ERROR])])
        cause = self._model.failure and self._model.failure.cause
        if isinstance(cause, ModelRefused):
            raise type(cause)(message, trace) from cause
        # The first error gives its type and its data to the whole.
        first = errors[0]
        first.args, first.summary, first.trace = (message,), summary, trace
        raise first from cause

    def _run_cli(self) -> ProcessResult:
        """Lay out the workspace, and run the CLI's processes in turn. Returns the last result, with all the output."""
        spec, workspace = self._spec, self._workspace
        with contextlib.ExitStack() as cleanup:
            # A resumed session has a model of its own, at the same address.
            cleanup.callback(lambda: self._model.close())
            server = ModelServer(lambda request: self._model.respond(request), sandboxed=workspace.sandboxed)
            cleanup.enter_context(server)
            if spec.plugin:
                copy_project(Path(spec.plugin), workspace, in_subfolders=True, without=spec.world.replaces)
            spec.world.build(workspace)
            spec.world.keep_from([spec.case_folder or Path(), *map(Path, spec.plugin_dir)], workspace)
            self._context.path_names |= {workspace.inner_home + path[1:]: path for path in workspace.home.given}
            fakes = self._context.fakes = spec.world.start_fakes(workspace)
            with fakes.paused() if fakes else contextlib.nullcontext():
                prepared = self._driver.prepare(server.url)
            launches = [prepared] if isinstance(prepared, Launch) else prepared
            workspace.changes.watch()
            if spec.resume:
                launches = self._run_earlier_session(spec.resume, launches, server)
            elif spec.transcript is not None:
                launches = self._resume(self._write_transcript(), spec)
            return self._run_processes(launches, server)

    def _write_transcript(self) -> str:
        """Write the test's transcript where the CLI will find it, and return its session's id."""
        from dryrig.agents.session_files import SessionFile  # Most runs have none.

        session_id = self._spec.session_id or str(uuid.uuid4())
        file = SessionFile(self._profile.load_hooks(), self._workspace, session_id, self._spec.transcript)
        file.save()
        return file.writer.session_id

    def _resume(self, session_id: str, spec: AgentSpec) -> list[Launch]:
        self._spec = self._context.spec = spec
        launch = self._driver.resume(session_id)
        self._model.close()
        self._model = self._new_model()
        return [launch]

    def _run_earlier_session(
        self, said: EarlierSession, launches: Sequence[Launch], server: ModelServer
    ) -> list[Launch]:
        """Run the session that `resume` describes, and return the launch that resumes it."""
        spec = self._spec
        earlier = dataclasses.replace(spec, **vars(said), model=spec.model_name, live=None, stop_at=None)
        if spec.transcript is not None:
            launches = self._resume(self._write_transcript(), earlier)
        else:
            self._model.close()
            self._spec = self._context.spec = earlier
            self._model = self._new_model()
        try:
            self._earlier, seen = self._observe(lambda: self._run_processes(launches, server))
        except AgentRunError as error:
            error.args = (f"in the earlier session: {error}",)
            error.summary = f"in the earlier session: {error.summary}"
            raise
        # Without a script, as after `resume="hi"`, any answer will do.
        if self._earlier.script_faults and (said.script or said.subagents):
            raise AgentRunError(f"in the earlier session: {'; '.join(self._earlier.script_faults)}", self._earlier)
        self._workspace.changes.watch_again()
        return self._resume(seen.session_id, spec)

    def _run_processes(self, launches: Sequence[Launch], server: ModelServer) -> ProcessResult:
        spec, workspace, model = self._spec, self._workspace, self._model
        self._context.started_at = time.time()
        model.started_at = workspace.egress.started_at = time.monotonic()
        stdout = stderr = ""
        for launch in launches:
            with ChildProcess(
                workspace,
                launch.argv,
                env={**workspace.environment(), **launch.env},
                timeout=spec.timeout - model.elapsed_ms() / 1000,
                max_output=MAX_OUTPUT_BYTES,
                listeners=server.listeners,
                sockets=True,
            ) as child:
                self._driver.converse(child, lambda: model.failure is not None)
            result = child.finished()
            stdout += result.stdout
            stderr += result.stderr
            if result.exit_code != 0 or model.failure:
                break
        return ProcessResult(result.exit_code, stdout, stderr, model.elapsed_ms(), result.stopped)

    def _build_trace(self, seen: Observations, duration_ms: float) -> Trace:
        spec, workspace = self._spec, self._workspace
        requests = self._model.requests if seen.requests is None else seen.requests
        events: list[AnyEvent] = [*requests, *seen.events, *workspace.egress.events()]
        events.sort(key=lambda event: event.at_ms)
        unobserved = self._find_unobserved(seen)
        try:
            events += workspace.file_states()
        except MissingEvidence as reason:
            unobserved["files"] = str(reason)
        left_out = [str(fault) for plugin in self._context.plugins for fault in plugin.hooks_left_out]
        scripted_calls = sum(len(step.calls) for step in spec.script if isinstance(step, ModelTurn))
        faults = self._model.script_faults() if spec.strict and not seen.unplayed else ()
        main_calls = sum(call.agent_id is None for call in _tool_calls(seen))
        home = workspace.home.record()
        earlier_unplayed = self._earlier.unplayed if self._earlier else ()
        return Trace(
            target="agent",
            cli=spec.cli,
            observed=tuple(name for name in _EVIDENCE if name not in unobserved),
            unobserved=unobserved,
            events=tuple(events),
            final_text=seen.output,
            duration_ms=duration_ms,
            confined=workspace.sandboxed,
            scripted=spec.live is None,
            cwd=workspace.inner_project,
            home_folder=workspace.inner_home,
            hook_events=tuple(self._events),
            declared_hooks=None if seen.declared_hooks is None else _unique(seen.declared_hooks),
            workspace=str(workspace.project) if spec.keep else None,
            home=home,
            home_written=written(home),
            script_faults=tuple(self._describe_fault(fault, seen) for fault in faults),
            unused_calls=0 if spec.strict or "tools" in unobserved else max(scripted_calls - main_calls, 0),
            not_loaded=_unique([*seen.not_loaded, *left_out]),
            notes=_unique([*seen.notes, *self._context.notes, *workspace.notes]),
            limits=self._profile.limits.for_trace() | seen.limits.for_trace(),
            unplayed=_unique([*earlier_unplayed, *seen.unplayed, *closed_repository_uses(workspace)]),
            earlier=carried_over(self._earlier) if self._earlier else (),
            truncated=tuple(sorted({*seen.truncated, *workspace.truncated})),
        )

    def _find_unobserved(self, seen: Observations) -> dict[str, str]:
        """Return the reason for each kind of evidence that is missing, other than files."""
        observed = {"requests", "egress", "files", *seen.observed}
        if any(isinstance(event, Session) for event in seen.events):
            observed.add("session")
        unreported = f"the adapter of {self._spec.cli} does not report them"
        unobserved: dict[str, str] = {name: unreported for name in _EVIDENCE if name not in observed}
        reported_ids = [call.id for call in _tool_calls(seen)] if seen.call_ids is None else seen.call_ids
        if "tools" in observed and not self._model.call_ids.issubset(reported_ids):
            unobserved["tools"] = "the CLI's output leaves out some of the calls that the model asked for"
        if gap := self._workspace.egress.gap:
            unobserved["egress"] = gap
        return unobserved | dict(seen.unobserved)

    def _describe_fault(self, fault: ScriptFault, seen: Observations) -> str:
        """Return a fault's message, with the blocking hook that most likely caused it."""
        firings = (event for event in seen.events if isinstance(event, HookFiring) and event.blocked)
        blocks = [(firing.event, self._events[firing.event].kind) for firing in firings if firing.event in self._events]
        stop_kind = EventKind.STOP if fault.agent is None else EventKind.SUBAGENT_STOP
        if fault.kind == "overrun" and (stops := [event for event, kind in blocks if kind is stop_kind]):
            advice = "it should let the agent stop once stop_hook_active is true" if len(stops) > 2 else "add a turn"
            return f"{fault.message}: a {stops[0]} hook blocked the stop {count(len(stops), 'time')}; {advice}"
        if fault.kind == "unused-turns" and (prompts := [event for event, kind in blocks if kind.is_prompt]):
            return f"{fault.message}; a {prompts[0]} hook blocked the prompt"
        return fault.message

    def _find_errors(self, seen: Observations, finished: ProcessResult) -> Sequence[AgentRunError]:
        """Return why the run cannot be scored. Only the earliest cause is given, since the rest follow from it."""
        title = self._profile.title
        if self._model.failure:
            message = self._model.failure.message
        elif seen.setup_errors:
            return seen.setup_errors
        elif finished.stopped == "timeout":
            message = f"{title} was stopped at the limit of {self._spec.timeout:g} s"
            if seen.pending_hook:
                message += f"; it was waiting for a {seen.pending_hook} hook"
            elif unfinished := [call.name for call in _tool_calls(seen) if call.status == "unfinished"]:
                message += f"; it was waiting for the tool {unfinished[-1]}"
        elif finished.stopped:
            message = f"{title} or one of its hooks printed more than {MAX_OUTPUT_BYTES // 2**20} MiB and was stopped"
        elif not seen.answered:
            output = finished.stderr if seen.error_output is None else seen.error_output
            quoted = shorten(output, 600) or "it printed nothing"
            message = f"{title} ended with status {finished.exit_code} before it had answered every prompt: {quoted}"
        else:
            return seen.run_errors
        return [AgentRunError(message)]


def _tool_calls(seen: Observations) -> list[ToolCall]:
    return [event for event in seen.events if isinstance(event, ToolCall)]


def _unique(texts: Sequence[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(texts))
