"""One run from start to trace, and the judgement of whether it proves anything."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from dryrig.agents.clis.claude.config_folder import CONFIG_FOLDER
from dryrig.agents.clis.claude.driver.corroboration import with_rewrites
from dryrig.agents.clis.claude.driver.debug_log import DebugLog, read_debug_log
from dryrig.agents.clis.claude.driver.dialogue import Dialogue
from dryrig.agents.clis.claude.driver.firings import firings
from dryrig.agents.clis.claude.driver.pairing import in_declared_order
from dryrig.agents.clis.claude.driver.quotes import mark_quotes
from dryrig.agents.clis.claude.driver.setup import DEBUG_LOG, INLINE_SETTINGS, prepare
from dryrig.agents.clis.claude.driver.stream import Stream
from dryrig.agents.clis.claude.hooks.events import EVENTS
from dryrig.agents.errors import AgentRunError, PluginRejected, SettingsRejected
from dryrig.agents.session import MAX_STREAM_BYTES, cli_process, raise_if_any, script_faults, unreadable
from dryrig.agents.spec import AgentSpec
from dryrig.core.errors import MissingEvidence
from dryrig.core.events import AnyEvent, HookFiring, Session
from dryrig.core.text import shorten
from dryrig.core.trace import ASYNC_UNFINISHED, Evidence, Trace, Usage
from dryrig.files.documents import display_path
from dryrig.llm.port import ModelPort
from dryrig.llm.relay import Relay
from dryrig.llm.scripted import Stage
from dryrig.llm.wires.messages_relay import MessagesWire
from dryrig.sandbox.process import Finished
from dryrig.sandbox.trees import read_regular_file
from dryrig.sandbox.workspace import Workspace

MAX_LOG_BYTES = 128 * 2**20
_NO_SUBJECT = "Claude Code does not say which of several subagents or events at once a hook fired for"
_NO_PLUGIN = "it found none there; for a project, pass plugin= in place of plugin_dir="


def run(program: Path, spec: AgentSpec, workspace: Workspace) -> Trace:
    with contextlib.ExitStack() as servers:
        session = _Session(program, spec, workspace, servers)
        try:
            finished = session.converse()
        except (KeyError, TypeError, AttributeError) as error:
            raise unreadable(program, error) from error
    try:
        trace = session.trace()
        if isinstance(session.stage, Relay):
            trace = session.stage.completed(trace, session.estimated_cost())
        problems = list(session.problems(finished))
    except (KeyError, TypeError, AttributeError, ValueError) as error:
        raise unreadable(program, error) from error
    raise_if_any(problems, session.setup.notes, session.stage, trace)
    return trace


class _Session:
    def __init__(self, program: Path, spec: AgentSpec, workspace: Workspace, servers: contextlib.ExitStack) -> None:
        self.spec, self.workspace = spec, workspace
        self.dialogue = Dialogue(spec)
        self.stage: Stage | Relay
        identify = self.dialogue.identify
        if spec.live:
            self.stage = Relay(spec.live, MessagesWire(), timeout=spec.timeout, stop_at=spec.stop_at, identify=identify)
            servers.callback(self.stage.close)
        else:
            self.stage = Stage(spec.script, spec.subagents, spec.verdict, fill=workspace.fill, identify=identify)
        self.port = servers.enter_context(ModelPort(self.stage.respond, confined=workspace.confined))
        self.setup = prepare(program, spec, workspace, self.port.url)

    def converse(self) -> Finished:
        self.workspace.watch()
        self.workspace.watch_config(CONFIG_FOLDER)
        self.dialogue.started_at = time.time()
        self.stage.started_at = self.workspace.egress.started_at = time.monotonic()
        with cli_process(self.workspace, self.setup.argv, self.setup.env, self.port, self.spec.timeout) as child:
            self.dialogue.hold(child, should_stop=lambda: self.stage.failure is not None)
        self.duration_ms = (time.monotonic() - self.stage.started_at) * 1000
        return child.finished()

    def trace(self) -> Trace:
        self.stream = stream = Stream(self.dialogue.heard)
        observed: list[Evidence] = ["requests", "output"]
        unobserved = {}
        if self.stage.call_ids <= {call.id for call in stream.calls}:
            observed.append("tools")
        else:
            unobserved["tools"] = "the CLI's output leaves out some of the calls that the model asked for"
        log_text = read_regular_file(self.workspace.state / DEBUG_LOG, MAX_LOG_BYTES)
        log = read_debug_log(log_text or "")
        declared = list(self.declared_hooks())
        log.hooks = in_declared_order(log.hooks, declared)
        if log_text:
            observed.append("hooks")
        else:
            unobserved["hooks"] = "the CLI's debug log is missing or too large, and some hooks show only there"
        self.hooks = firings(stream, log, self.stage.requests, self.stage.verdicts, self.dialogue.started_at)
        # The log knows which hooks fired, but may have altered their commands.
        commands = [*(firing.command for firing in self.hooks), *(command for _, command in declared)]
        requests = mark_quotes(self.stage.requests, commands)
        events: list[AnyEvent] = [*self.dialogue.prompts, *requests, *stream.events(requests)]
        events += [*with_rewrites(stream, self.hooks), *map(self.as_declared, self.hooks)]
        events = [self.with_complaints(event, log) if isinstance(event, Session) else event for event in events]
        events += self.workspace.egress.events()
        if gap := self.workspace.egress.gap:
            unobserved["egress"] = gap
        else:
            observed.append("egress")
        events.sort(key=lambda event: event.at_ms)
        if stream.system("init"):
            observed.append("session")
        try:
            events += self.workspace.file_states()
            observed.append("files")
        except MissingEvidence as reason:
            unobserved["files"] = str(reason)
        return Trace(
            target="agent",
            cli=self.spec.cli,
            observed=tuple(observed),
            unobserved=unobserved,
            events=tuple(events),
            final_text=self.last_answer(),
            not_loaded=tuple(self.hooks_not_loaded(log)),
            usage=self.stage.usage if isinstance(self.stage, Stage) else Usage(),
            duration_ms=self.duration_ms,
            confined=self.workspace.confined,
            cwd=self.workspace.inner_project,
            home_written=self.workspace.home_written(),
            hook_events=tuple(EVENTS),
            declared_hooks=tuple(dict.fromkeys(command for _, command in declared)),
            limits={"feature:hook-subjects": _NO_SUBJECT} if any(map(_lacks_subject, self.hooks)) else {},
            workspace=str(self.workspace.project) if self.spec.keep else None,
            script_faults=script_faults(self.stage, self.hooks) if self.spec.strict else (),
            notes=tuple(dict.fromkeys([*self.remarks(log), *self.setup.notes, *self.workspace.notes])),
        )

    def estimated_cost(self) -> float | None:
        cost = self.stream.endings[-1].get("total_cost_usd") if self.stream.endings else None
        return float(cost) if isinstance(cost, int | float) else None

    def last_answer(self) -> str:
        """After a blocked prompt the result is the CLI's own notice, which quotes the prompt and the hook's command."""
        last_prompt = self.dialogue.prompts[-1].at_ms if self.dialogue.prompts else 0.0
        on_prompt = (firing for firing in self.hooks if firing.event.startswith("UserPrompt"))
        if not self.stream.endings or any(firing.blocked and firing.at_ms >= last_prompt - 1 for firing in on_prompt):
            return ""
        return str(self.stream.endings[-1].get("result") or "")

    def hooks_not_loaded(self, log: DebugLog) -> Iterator[str]:
        skipped = (self.in_users_terms(invalid) for invalid in log.invalid_settings if ": hooks" in invalid)
        yield from (f"Claude Code skipped a setting: {invalid}" for invalid in skipped)
        for plugin in self.setup.loaded:
            yield from map(str, plugin.hooks_left_out)

    def with_complaints(self, session: Session, log: DebugLog) -> Session:
        return replace(
            session,
            plugin_errors=tuple(map(self.in_users_terms, session.plugin_errors)),
            skipped_settings=tuple(map(self.in_users_terms, log.invalid_settings)),
            mcp_errors={name: self.in_users_terms(said) for name, said in log.mcp_errors.items()},
        )

    def declared_hooks(self) -> Iterator[tuple[str, str]]:
        """Every hook's event, and its command in each form that the CLI quotes, in the order that they start."""
        entries = []
        for event, groups in self.dialogue.settings.get("effective", {}).get("hooks", {}).items():
            entries += [(event, entry) for group in groups for entry in group.get("hooks", ())]
        entries += [(hook.event, hook.entry) for plugin in self.setup.loaded for hook in plugin.hooks]
        for event, entry in entries:
            written = entry.get("command") or entry.get("prompt") or entry.get("url") or ""
            args = entry.get("args", ()) if entry.get("type") == "command" else ()
            command = " ".join(map(str, [written, *args]))
            yield event, command
            yield from ((event, command.replace("${CLAUDE_PLUGIN_ROOT}", root)) for root in self.setup.installed)

    def as_declared(self, firing: HookFiring) -> HookFiring:
        """With the command as its author wrote it, and not with this run's path in it."""
        command = firing.command
        for root in self.setup.installed:
            command = command.replace(root, "${CLAUDE_PLUGIN_ROOT}")
        return replace(firing, command=command)

    def remarks(self, log: DebugLog) -> Iterator[str]:
        if any(not firing.certain and firing.exit_code is None and firing.kind == "command" for firing in self.hooks):
            yield ASYNC_UNFINISHED
        for invalid in log.invalid_settings:
            yield f"Claude Code skipped a setting: {self.in_users_terms(invalid)}"
        for init in self.stream.system("init")[-1:]:
            for error in init.message.get("plugin_errors", ()):
                yield f"Claude Code reports: {self.in_users_terms(error.get('message', ''))}"
            for server in init.message.get("mcp_servers", ()):
                if server["status"] not in ("connected", "pending", "disabled"):
                    yield f"the MCP server {server['name']} did not connect: {server['status']}"

    def problems(self, finished: Finished) -> Iterator[str | AgentRunError]:
        """Why no check may pass on this run."""
        if self.stage.failure:
            yield self.stage.failure[0]
        elif self.dialogue.settings_problems:
            yield from self.settings_problems()
        elif finished.stopped == "timeout":
            yield f"Claude Code was stopped at the limit of {self.spec.timeout:g} s{self.waiting_for()}"
        elif finished.stopped:
            yield f"Claude Code, or a hook of it, printed more than {MAX_STREAM_BYTES // 2**20} MiB and was stopped"
        elif self.dialogue.results < len(self.spec.prompt):
            said = shorten(finished.stderr or finished.stdout, 600) or "it printed nothing"
            yield f"Claude Code ended with status {finished.exit_code} before it had answered every prompt: {said}"
        else:
            yield from self.plugin_problems()
            yield from self.model_problems()

    def settings_problems(self) -> Iterator[str | AgentRunError]:
        errors = self.dialogue.settings.get("errors", ())
        # The first complaint about a file is the cause; the others restate it.
        for error in {error.get("file"): error for error in reversed(errors)}.values():
            where = f"{error['path']}: " if error.get("path") else ""
            file = self.in_users_terms(error.get("file", "a settings file"))
            reason = f"{where}{error.get('message')}"
            summary = f"Claude Code silently drops all of {file}: {reason}"
            yield SettingsRejected(summary, [reason], file if file.endswith(".json") else None)
        if not errors:
            provider = self.dialogue.settings["applied"]["apiProvider"]
            yield f"the settings select the provider {provider}, which would take the run away from dryrig's model"

    def plugin_problems(self) -> Iterator[str | AgentRunError]:
        inits = self.stream.system("init")
        if self.setup.installed and not inits:
            yield "Claude Code never said which plugins it had loaded"
        for _, init in inits[:1]:
            errors: list[dict[str, Any]] = init.get("plugin_errors", [])
            paths = [plugin.get("path", "") for plugin in init.get("plugins", ())]
            reasons = "; ".join(self.in_users_terms(error.get("message", "")) for error in errors)
            for inner, root in self.setup.installed.items():
                # A folder of plugins is loaded as its children.
                if not any(Path(path).is_relative_to(inner) for path in paths):
                    summary = f"Claude Code did not load the plugin {display_path(root)}: {reasons or _NO_PLUGIN}"
                    yield PluginRejected(summary, [reasons or _NO_PLUGIN])
                    return
            for error in errors:
                message = error.get("message", "")
                lost_hooks = error.get("type") == "hook-load-failed" or message.endswith("(hooks)")
                if lost_hooks and "Duplicate hooks file" not in message:
                    yield f"Claude Code did not load the hooks of {error.get('plugin')}: {reasons}"

    def model_problems(self) -> Iterator[str]:
        for ending in self.stream.endings:
            if ending.get("terminal_reason") == "api_error" and not self.stage.errors_sent:
                yield f"Claude Code could not use the model: {shorten(str(ending.get('result')), 400)}"
                return
        models = {
            message["message"].get("model") for _, message in self.dialogue.heard if message.get("type") == "assistant"
        }
        if models - {"<synthetic>"} and not self.stage.requests:
            yield "Claude Code got its answers from somewhere other than dryrig"

    def waiting_for(self) -> str:
        answered = {message["hook_id"] for _, message in self.stream.system("hook_response")}
        names = [
            f"a {one['hook_name']} hook"
            for _, one in self.stream.system("hook_started")
            if one["hook_id"] not in answered
        ]
        names = names or [f"the tool {call.name}" for call in self.stream.calls if call.status == "unfinished"]
        return f"; it was waiting for {names[-1]}" if names else ""

    def in_users_terms(self, text: str) -> str:
        """`text` with the run's own paths replaced by those that the user knows."""
        text = text.replace(f"{self.workspace.inner_state}/{INLINE_SETTINGS}", "the inline settings")
        for inner, root in self.setup.installed.items():
            text = text.replace(inner, display_path(root))
        project = f"{display_path(self.spec.plugin)}/" if self.spec.plugin else ""
        return text.replace(f"{self.workspace.inner_project}/", project)


def _lacks_subject(firing: HookFiring) -> bool:
    return firing.event in EVENTS and bool(EVENTS[firing.event].subject) and not firing.subject
