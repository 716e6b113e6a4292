"""One run from start to trace, and the judgement of whether it proves anything."""

from __future__ import annotations

import contextlib
import re
import time
from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

from dryrig.agents.clis.codex.driver import tap
from dryrig.agents.clis.codex.driver.dialogue import MAX_REFUSED_STOPS, Dialogue
from dryrig.agents.clis.codex.driver.firings import Firings
from dryrig.agents.clis.codex.driver.inventory import Inventory, event_name
from dryrig.agents.clis.codex.driver.names import Names
from dryrig.agents.clis.codex.driver.setup import prepare
from dryrig.agents.clis.codex.driver.stream import Stream, agent_of
from dryrig.agents.clis.codex.driver.translating import CodexTranslator
from dryrig.agents.clis.codex.driver.wire import CodexWire
from dryrig.agents.clis.codex.hooks.events import EVENTS
from dryrig.agents.clis.codex.limits import STORED_LIMITS as LIMITS
from dryrig.agents.errors import AgentRunError, PluginRejected
from dryrig.agents.session import MAX_STREAM_BYTES, cli_process, raise_if_any, script_faults, unreadable
from dryrig.agents.spec import AgentSpec
from dryrig.core.errors import MissingEvidence
from dryrig.core.events import AnyEvent, ModelRequest
from dryrig.core.shell_words import leaves_a_job
from dryrig.core.text import shorten
from dryrig.core.trace import ASYNC_UNFINISHED, LEFT_RUNNING, Evidence, Trace, Usage
from dryrig.files.documents import display_path
from dryrig.llm.port import ModelPort
from dryrig.llm.relay import Relay
from dryrig.llm.script import ApiError
from dryrig.llm.scripted import Stage
from dryrig.llm.server import Request, Response
from dryrig.llm.wires import responses
from dryrig.sandbox.process import Finished
from dryrig.sandbox.workspace import Workspace

_ASKS_LITTLE = "allowed_tools covers the whole script, so Codex was left to run its calls unasked"
_CAPPED = f"dryrig ended the turn after a hook had refused {MAX_REFUSED_STOPS} stops; Codex has no limit"
_DEFERRED = "Codex describes MCP tools to the model only after a tool_search call, so not all were searched"
_UNRECORDED = (
    "Codex does not say what a hook printed, and dryrig sees it only if the login shell is bash; "
    "run it confined, or use run_hook"
)


def run(program: Path, spec: AgentSpec, workspace: Workspace) -> Trace:
    try:
        with contextlib.ExitStack() as servers:
            session = _Session(program, spec, workspace, servers)
            finished = session.converse()
        trace = session.trace()
        if isinstance(session.stage, Relay):
            trace = session.stage.completed(trace)
        problems = list(session.problems(finished))
    except (KeyError, IndexError, TypeError, AttributeError) as error:
        raise unreadable(program, error) from error
    raise_if_any(problems, session.setup.notes, session.stage, trace)
    return trace


class _Session:
    def __init__(self, program: Path, spec: AgentSpec, workspace: Workspace, servers: contextlib.ExitStack) -> None:
        self.spec, self.workspace = spec, workspace
        self.names = Names(workspace.inner_project, spec.subagents)
        self.dialogue = Dialogue(spec, self.names)
        self.translator = CodexTranslator(self.names, self.dialogue.read_file, self.dialogue.last_folder)
        self.stage: Stage | Relay
        if spec.live:
            wire = CodexWire(self.names)
            self.stage = Relay(spec.live, wire, timeout=spec.timeout, stop_at=spec.stop_at, identify=self.identify)
            servers.callback(self.stage.close)
        else:
            self.stage = Stage(
                spec.script, spec.subagents, fill=workspace.fill, identify=self.identify, translator=self.translator
            )
        self.port = servers.enter_context(ModelPort(self.respond, confined=workspace.confined))
        self.setup = prepare(program, spec, workspace, self.port.url)
        self.inventory = Inventory(self.setup, self.names, f"{display_path(spec.plugin)}/" if spec.plugin else "")

    def respond(self, incoming: Request) -> Response:
        """An error ends a Stop hook's loop. An interrupt would fire hooks of its own, and leave a parent waiting."""
        if any(turn in incoming.headers.get("x-codex-turn-metadata", "") for turn in list(self.dialogue.capped)):
            return responses.refusal(ApiError(400, "dryrig ended the turn, since a hook kept refusing the stop"))
        return self.stage.respond(incoming)

    def identify(self, thread: str | None, _: ModelRequest) -> tuple[str, str] | None:
        if thread and (call_id := self.dialogue.call_behind(thread)):
            return thread, agent_of(call_id, self.dialogue, self.names, self.translator)
        return None

    def converse(self) -> Finished:
        self.workspace.watch()
        self.dialogue.started_at = time.time()
        self.stage.started_at = self.workspace.egress.started_at = time.monotonic()
        with cli_process(self.workspace, self.setup.argv, self.setup.env, self.port, self.spec.timeout) as child:
            self.dialogue.hold(child, self.setup, self.inventory, lambda: self.stage.failure is not None)
        self.duration_ms = (time.monotonic() - self.stage.started_at) * 1000
        return child.finished()

    def trace(self) -> Trace:
        self.stream = stream = Stream(self.dialogue, self.names, self.translator)
        records = tap.read_records(self.workspace.state, self.inventory.commands)
        firings = Firings(stream, self.inventory, self.names, records, self.dialogue.started_at)
        requests = list(map(self.with_portable_tools, self.stage.requests))
        self.hooks, self.calls = list(firings.held_against(requests)), list(firings.calls.values())
        events: list[AnyEvent] = [*self.dialogue.prompts, *requests, *self.calls, *self.hooks, *stream.events()]
        events += [*stream.skills_read(self.calls), *self.workspace.egress.events()]
        events.sort(key=lambda event: event.at_ms)
        unobserved = {}
        if self.dialogue.thread:
            events.insert(0, self.inventory.session(requests[0].tools if requests else ()))
        else:
            unobserved["session"] = "Codex did not start a thread"
        if self.stage.call_ids - self.dialogue.calls.keys():
            unobserved["tools"] = "the CLI's output leaves out some of the calls that the model asked for"
        if gap := self.workspace.egress.gap:
            unobserved["egress"] = gap
        try:
            events += self.workspace.file_states()
        except MissingEvidence as reason:
            unobserved["files"] = str(reason)
        evidence: tuple[Evidence, ...] = ("requests", "output", "tools", "hooks", "egress", "session", "files")
        unplayed = tuple(dict.fromkeys(self.unplayed()))
        return Trace(
            target="agent",
            cli=self.spec.cli,
            observed=tuple(name for name in evidence if name not in unobserved),
            unobserved=unobserved,
            events=tuple(events),
            final_text=stream.last_answer(),
            not_loaded=tuple(dict.fromkeys(self.inventory.not_loaded())),
            usage=self.stage.usage if isinstance(self.stage, Stage) else Usage(),
            duration_ms=self.duration_ms,
            confined=self.workspace.confined,
            cwd=self.workspace.inner_project,
            home_written=self.workspace.home_written(),
            hook_events=tuple(EVENTS),
            declared_hooks=tuple(self.inventory.commands),
            workspace=str(self.workspace.project) if self.spec.keep else None,
            script_faults=script_faults(self.stage, self.hooks) if self.spec.strict and not unplayed else (),
            notes=tuple(dict.fromkeys([*self.remarks(), *self.setup.notes, *self.workspace.notes])),
            limits=LIMITS | self.translator.limits | dict(self.limits_of_this_run(firings)),
            unplayed=unplayed,
        )

    def with_portable_tools(self, request: ModelRequest) -> ModelRequest:
        return replace(request, tools=tuple(name for native in request.tools for name in self.names.tools(native)))

    def limits_of_this_run(self, firings: Firings) -> Iterator[tuple[str, str]]:
        fired = {firing.event for firing in self.hooks}
        if self.setup.permissions.policy == "on-request" and "PermissionRequest" not in fired:
            yield "event:PermissionRequest", _ASKS_LITTLE
        if firings.lacks_subjects:
            yield "feature:hook-subjects", "Codex does not say what a hook's matcher was compared with"
        if self.dialogue.capped:
            yield "feature:end-of-stop-loop", _CAPPED
        offered = {tool for request in self.stage.requests for tool in request.tools}
        if "tool_search" in offered and self.names.mcp_portable.keys() - offered:
            yield "feature:tool-descriptions", _DEFERRED
        yield from (("every-hook:", reason) for reason in self.inventory.never_fired()[:1])
        yield from ((f"every-hook:{event}", reason) for event, reason in self.passed_over())
        for call in self.calls:
            if (first := firings.calls.get(call.id.rpartition("/")[0])) and first.name != call.name:
                yield f"subject:{call.name}", "hooks fired once for a patch that both wrote and edited files"
        if any(firing.kind == "command" and firing.stdout is None for firing in self.hooks):
            yield "feature:hook-output", _UNRECORDED
        if self.stream.shell != "bash" and self.inventory.unreported:
            unseen = "Codex reports no async or SessionEnd hooks, and dryrig sees them only if the login shell is bash"
            yield from ((f"event:{event}", unseen) for event in self.inventory.unreported.values())
            yield "every-hook:", unseen

    def passed_over(self) -> Iterator[tuple[str, str]]:
        """The event of each hook that waits for a tool whose turn was played through the shell, with the reason."""
        for hook in self.inventory.hooks:
            for tool in self.translator.stood_in_for.intersection(re.findall(r"\w+", hook.get("matcher") or "")):
                yield event_name(hook["eventName"]), f"a hook's matcher names {tool}, but {LIMITS[f'tool:{tool}']}"

    def unplayed(self) -> Iterator[str]:
        yield from [*self.setup.settings.unplayed, *self.dialogue.unplayed, *self.translator.unplayed]
        for call in self.calls:
            if call.name == "Agent" and call.result.startswith("unknown agent_type") and not self.spec.live:
                name = str(call.input.get("subagent_type"))
                if ":" in name or self.has_file(f".claude/agents/{name}.md") or name == "Plan":
                    yield f"there is no agent {name}, since {LIMITS['feature:markdown-agents']}"

    def has_file(self, path: str) -> bool:
        return path in self.spec.files or bool(self.spec.plugin and Path(self.spec.plugin, path).is_file())

    def remarks(self) -> Iterator[str]:
        if any(not firing.certain for firing in self.hooks):
            yield ASYNC_UNFINISHED
        # Codex kills what a command leaves in the background, and does not say whether it had ended.
        commands = (str(call.final_input.get("command", "")) for call in self.calls if call.name == "Bash" and call.ran)
        if any(map(leaves_a_job, commands)):
            yield LEFT_RUNNING
        if self.dialogue.capped:
            yield _CAPPED
        for call in self.calls:
            if call.blocked and (stand_in := self.translator.limits.get(f"stand-in:{call.id}")):
                yield f"{stand_in}, which a hook blocked"
            if call.status == "denied" and self.setup.permissions.policy == "never":
                yield f"Codex itself refused a {call.name} call, even under bypassPermissions; use allowed_tools"
        yield from (reason for _, reason in self.passed_over())
        yield from [*self.setup.settings.never_fired, *self.inventory.notes(), *self.translator.notes]

    def problems(self, finished: Finished) -> Iterator[str | AgentRunError]:
        """Why no check may pass on this run."""
        if self.stage.failure:
            yield self.stage.failure[0]
        elif self.dialogue.plugin_refusal:
            reason = self.inventory.in_users_terms(self.dialogue.plugin_refusal)
            yield PluginRejected(self.inventory.in_users_terms(self.dialogue.refusals[0]), [reason])
        elif self.dialogue.refusals:
            yield from map(self.inventory.in_users_terms, self.dialogue.refusals)
        elif finished.stopped == "timeout":
            yield f"Codex was stopped at the limit of {self.spec.timeout:g} s{self.waiting_for()}"
        elif finished.stopped:
            yield f"Codex, or a hook of it, printed more than {MAX_STREAM_BYTES // 2**20} MiB and was stopped"
        elif len(self.dialogue.endings) < len(self.spec.prompt):
            said = shorten(self.inventory.in_users_terms(finished.stderr), 600) or "it printed nothing"
            yield f"Codex ended with status {finished.exit_code} before it had answered every prompt: {said}"
        elif not self.stage.errors_sent:
            for ending in (one.params["turn"] for one in self.stream.of("turn/completed")):
                if ending["status"] == "failed" and ending["id"] not in self.dialogue.capped:
                    said = str((ending.get("error") or {}).get("message"))
                    yield f"Codex could not finish a turn: {shorten(said, 400)}"

    def waiting_for(self) -> str:
        names = [f"a {firing.event} hook" for firing in self.hooks if not firing.certain]
        names = names or [f"the tool {call.name}" for call in self.calls if call.status == "unfinished"]
        return f"; it was waiting for {names[-1]}" if names else ""
