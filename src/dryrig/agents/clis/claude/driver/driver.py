"""`ClaudeDriver`: runs Claude Code, and reports what its stream and debug log show."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from msgspec.structs import replace

from dryrig.agents.clis.claude.driver import launch
from dryrig.agents.clis.claude.driver.conversation import ClaudeConversation
from dryrig.agents.clis.claude.driver.debug_log import RECORDER_PREFIX, DebugLog
from dryrig.agents.clis.claude.driver.evidence import RunEvidence, mark_quotes
from dryrig.agents.clis.claude.driver.firings import ClaudeFirings
from dryrig.agents.clis.claude.driver.hook_recorder import HookRecorder
from dryrig.agents.clis.claude.driver.mod_log import ModLog
from dryrig.agents.clis.claude.driver.mod_recorder import ModRecorder
from dryrig.agents.clis.claude.driver.mods import ClaudeMods
from dryrig.agents.clis.claude.driver.permissions import ClaudePermissions, sandbox_gap
from dryrig.agents.clis.claude.driver.rules import ActiveRules
from dryrig.agents.clis.claude.driver.run_errors import model_errors, plugin_errors, settings_errors, start_errors
from dryrig.agents.clis.claude.driver.transcript import TOOL_ALIASES, ClaudeTranscript, tool_name
from dryrig.agents.driver import Driver, Launch, Observations, RunContext
from dryrig.agents.json_lines import Message
from dryrig.agents.profile import Feature
from dryrig.core.events import AnyEvent, HookFiring, Session
from dryrig.llm.backend import ModelBackend
from dryrig.sandbox.process import ChildProcess, ProcessResult
from dryrig.sandbox.trees import read_regular_file

_MAX_LOG_BYTES = 128 * 2**20
_PLUGIN_ROOT = "${CLAUDE_PLUGIN_ROOT}"
_NO_LOG = "the CLI's debug log is missing or too large, and some hooks show only there"
_NO_SUBJECT = "Claude Code does not say which of several subagents or events at once a hook fired for"


class ClaudeDriver(Driver):
    """Drives `claude -p` over its stream-json protocol."""

    def __init__(self, run: RunContext) -> None:
        super().__init__(run)
        self.client = self._conversation = ClaudeConversation(run)
        self._recorder = HookRecorder(run)

    def prepare(self, model_url: str) -> Launch:
        command, self._installed = launch.prepare(self.run, model_url, self._recorder)
        self._mod_recorder = ModRecorder(self.run)
        program, *arguments = command.argv
        self._command = Launch([program, *self._mod_recorder.install(), *arguments], command.env)
        chosen_id = [f"--session-id={self.run.spec.session_id}"] if self.run.spec.session_id else []
        return Launch([*self._command.argv, *chosen_id], command.env)

    def resume(self, session_id: str) -> Launch:
        self.client = self._conversation = ClaudeConversation(self.run)
        self.run.workspace.write_log(launch.DEBUG_LOG, b"")
        return Launch([*self._command.argv, f"--resume={session_id}"], self._command.env)

    def converse(self, child: ChildProcess, should_stop: Callable[[], bool]) -> None:
        self._conversation.run(child, should_stop)

    def observe(self, model: ModelBackend, finished: ProcessResult) -> Observations:
        hook_events = self.run.profile.load_hooks().events
        transcript = ClaudeTranscript(self._recorder.read(self._conversation.messages, self._conversation.settings))
        log_text = read_regular_file(self.run.workspace.logs[0] / launch.DEBUG_LOG, _MAX_LOG_BYTES)
        log = DebugLog(log_text or "", hook_events)
        declared = list(self._declared_hooks())
        evidence = RunEvidence(transcript, model.requests, hook_events)
        firings = ClaudeFirings(self.run, transcript, log, evidence, self._recorder).find(model.verdicts, declared)
        mods = ClaudeMods(self.run, self._mod_recorder, ModLog(log.lines), transcript, model.requests)

        declared_commands = [command for _, command in declared]
        # The log knows which hooks fired, but may have altered their commands.
        requests = mark_quotes(model.requests, [*(firing.command for firing in firings), *declared_commands])
        sessions = [mods.describe(self._session(at_ms, init, log)) for at_ms, init in transcript.system("init")]
        events: list[AnyEvent] = [*self._conversation.prompts, *sessions, *transcript.events(requests)]
        all_firings = [*mods.firings, *map(self._with_declared_command, firings)]
        permissions = ClaudePermissions(transcript, evidence, ActiveRules(self.run, self._conversation.settings))
        events += permissions.attach(mods.update_calls(evidence.calls_with_rewrites(firings)), all_firings)
        events += all_firings

        subject_events = {name for name, event in hook_events.items() if event.subject}
        lacks_subject = any(firing.event in subject_events and not firing.subject for firing in firings)
        is_async_running = any(
            not firing.certain and firing.exit_code is None and firing.kind == "command" for firing in firings
        )
        skipped = {
            text: f"Claude Code skipped a setting: {self.run.with_user_paths(text)}" for text in log.invalid_settings
        }
        last_result = transcript.turn_results[-1] if transcript.turn_results else {}
        cost = last_result.get("total_cost_usd")
        is_blocked = self._last_prompt_was_blocked(firings + mods.firings)
        no_sandbox = sandbox_gap(self._conversation.settings, finished.stderr)
        features: dict[Feature, str] = {"shell-sandbox": no_sandbox} if no_sandbox else {}
        if lacks_subject:
            features["hook-subjects"] = _NO_SUBJECT
        hooks_gap = mods.gap if log_text else _NO_LOG
        return Observations(
            answered=self._conversation.answered_prompts >= len(self.run.spec.prompt),
            output="" if is_blocked else str(last_result.get("result") or ""),
            events=events,
            observed=("output", "tools", "hooks"),
            unobserved={"hooks": hooks_gap} if hooks_gap else {},
            requests=requests,
            declared_hooks=[*declared_commands, *mods.events],
            not_loaded=[note for text, note in skipped.items() if ": hooks" in text] + list(mods.not_loaded()),
            truncated=["async-hook-running"] if is_async_running else [],
            limits=mods.limits(features),
            notes=[
                *skipped.values(),
                *filter(None, [no_sandbox]),
                *mods.notes(),
                *(_load_notes(sessions[-1]) if sessions else ()),
            ],
            estimated_cost=float(cost) if isinstance(cost, int | float) else None,
            setup_errors=[*settings_errors(self.run, self._conversation), *start_errors(transcript)],
            run_errors=[
                *plugin_errors(self.run, transcript, self._installed),
                *mods.load_errors(),
                *model_errors(transcript, model),
            ],
            pending_hook=_pending_hook(transcript),
            session_id=str(transcript.inits[-1].get("session_id", "")) if transcript.inits else "",
            error_output=finished.stderr or finished.stdout,
        )

    def _last_prompt_was_blocked(self, firings: list[HookFiring]) -> bool:
        """If so, the result is not an answer but the CLI's own notice, which quotes the prompt and the hook."""
        prompts = self._conversation.prompts
        sent_at = prompts[-1].at_ms if prompts else 0.0
        on_prompt = (firing for firing in firings if firing.event.startswith("UserPrompt"))
        return any(firing.blocked and firing.at_ms >= sent_at - 1 for firing in on_prompt)

    def _declared_hooks(self) -> Iterator[tuple[str, str]]:
        """Yield each hook's event with its command in every form that the CLI quotes, in the order that they start."""
        entries = []
        for event, groups in self._conversation.settings.get("effective", {}).get("hooks", {}).items():
            entries += [(event, entry) for group in groups for entry in group.get("hooks", ())]
        entries += [(hook.event, hook.entry) for plugin in self.run.plugins for hook in plugin.hooks]
        for event, entry in entries:
            target = entry.get("command") or entry.get("prompt") or entry.get("url") or ""
            args = entry.get("args", ()) if entry.get("type") == "command" else ()
            command = " ".join(map(str, [target, *args]))
            if command.startswith(RECORDER_PREFIX):
                continue
            yield event, command
            for inner_path in self._installed:
                yield event, command.replace(_PLUGIN_ROOT, inner_path)

    def _with_declared_command(self, firing: HookFiring) -> HookFiring:
        """Return the firing with its command as the author wrote it, without this run's paths."""
        command = firing.command
        for inner_path in self._installed:
            command = command.replace(inner_path, _PLUGIN_ROOT)
        return replace(firing, command=command)

    def _session(self, at_ms: float, init: Message, log: DebugLog) -> Session:
        for_user = self.run.with_user_paths
        return Session(
            at_ms=at_ms,
            version=init.get("claude_code_version", ""),
            model=init.get("model", ""),
            tools=tuple(map(tool_name, init.get("tools", ()))),
            skills=tuple(init.get("skills", ())),
            commands=tuple(init.get("slash_commands", ())),
            agents=tuple(init.get("agents", ())),
            plugins=tuple(plugin["name"] for plugin in init.get("plugins", ()) if plugin.get("path") != "builtin"),
            tool_aliases=TOOL_ALIASES,
            plugin_errors=tuple(for_user(str(error.get("message", ""))) for error in init.get("plugin_errors", ())),
            skipped_settings=tuple(map(for_user, log.invalid_settings)),
            mcp_servers={server["name"]: server["status"] for server in init.get("mcp_servers", ())},
            mcp_errors={name: for_user(error) for name, error in log.mcp_errors.items()},
        )


def _load_notes(session: Session) -> Iterator[str]:
    for error in session.plugin_errors:
        yield f"Claude Code reports: {error}"
    for name, status in session.mcp_servers.items():
        if status not in ("connected", "pending", "disabled"):
            yield f"the MCP server {name} did not connect: {status}"


def _pending_hook(transcript: ClaudeTranscript) -> str:
    answered = {message["hook_id"] for _, message in transcript.system("hook_response")}
    pending = [start["hook_name"] for _, start in transcript.system("hook_started") if start["hook_id"] not in answered]
    return pending[-1] if pending else ""
