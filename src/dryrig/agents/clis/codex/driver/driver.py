"""`CodexDriver`: runs Codex, and reports what its app server and the hook recorder show."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from pathlib import Path

from msgspec.structs import replace

from dryrig.agents.clis.codex.driver.conversation import MAX_BLOCKED_STOPS, CodexConversation
from dryrig.agents.clis.codex.driver.decisions import CodexDecisions
from dryrig.agents.clis.codex.driver.firings import CodexFirings
from dryrig.agents.clis.codex.driver.inventory import CodexInventory, event_name
from dryrig.agents.clis.codex.driver.launch import CodexSetup
from dryrig.agents.clis.codex.driver.names import CodexNames
from dryrig.agents.clis.codex.driver.transcript import CodexTranscript
from dryrig.agents.clis.codex.driver.translator import CodexTranslator
from dryrig.agents.driver import Driver, Launch, Observations, RunContext
from dryrig.agents.errors import AgentRunError
from dryrig.agents.profile import Limits
from dryrig.core.events import AnyEvent, HookFiring, ToolCall
from dryrig.core.shell_words import leaves_background_job
from dryrig.core.text import shorten
from dryrig.core.trace import Truncation
from dryrig.llm.backend import ModelBackend
from dryrig.sandbox.process import ChildProcess, ProcessResult

_NOT_ASKED = "allowed_tools covers the whole script, so Codex ran its calls without asking"
_CAPPED = f"dryrig ended the turn after a hook had blocked {MAX_BLOCKED_STOPS} stops; Codex has no limit"
_DEFERRED_TOOLS = "Codex describes MCP tools to the model only after a tool_search call, so not all were searched"
_MIXED_PATCH = "hooks fired once for a patch that both wrote and edited files"
_UNREPORTED = "Codex reports no async or SessionEnd hooks, and dryrig sees them only if the login shell is bash"
_UNRECORDED = (
    "Codex does not say what a hook printed, and dryrig sees it only if the login shell is bash; "
    "run it sandboxed, or use run_hook"
)


class CodexDriver(Driver):
    """Drives `codex app-server`."""

    def __init__(self, run: RunContext) -> None:
        super().__init__(run)
        self._setup = CodexSetup(run)
        self._new_conversation()

    def _new_conversation(self, resumes: str = "") -> None:
        run = self.run
        self._names = CodexNames(run.workspace.inner_project, run.spec.subagents)
        self._inventory = CodexInventory(run, self._setup, self._names)
        self._conversation = CodexConversation(run, self._setup, self._inventory, self._names, resumes)
        self.client = self._translator = CodexTranslator(self._names, self._conversation, run.profile.limits.tools)

    def prepare(self, model_url: str) -> Launch:
        self._command = self._setup.prepare(model_url)
        return self._command

    def resume(self, session_id: str) -> Launch:
        self._new_conversation(resumes=session_id)
        self._setup.write_starting_state()
        return self._command

    def converse(self, child: ChildProcess, should_stop: Callable[[], bool]) -> None:
        self._conversation.run(child, should_stop)

    def observe(self, model: ModelBackend, finished: ProcessResult) -> Observations:
        conversation, inventory = self._conversation, self._inventory
        requests = [replace(request, tools=self._names.portable_tools(request.tools)) for request in model.requests]
        transcript = CodexTranscript(conversation, self._names, self._translator)
        finder = CodexFirings(self.run, transcript, inventory, self._names)
        firings = finder.find(requests)
        decisions = CodexDecisions(self.run, conversation, self._setup.permissions)
        calls = decisions.attach(list(finder.calls.values()), firings)
        events: list[AnyEvent] = [*conversation.prompts, *calls, *firings]
        events += [*transcript.events(), *transcript.skills_read(calls)]
        if conversation.thread:
            events.insert(0, inventory.session(requests[0].tools if requests else ()))
        pending = [firing.event for firing in firings if not firing.certain]
        return Observations(
            answered=len(conversation.turns) >= len(self.run.spec.prompt),
            output=transcript.last_answer(),
            events=events,
            observed=("output", "tools", "hooks"),
            unobserved={} if conversation.thread else {"session": "Codex did not start a thread"},
            requests=requests,
            call_ids=conversation.calls.keys(),
            declared_hooks=inventory.commands,
            not_loaded=list(inventory.not_loaded()),
            unplayed=list(self._unplayed(calls)),
            truncated=list(_truncations(firings, calls)),
            limits=self._limits(model, finder, firings, transcript.shell),
            notes=list(self._notes(calls)),
            setup_errors=conversation.setup_errors,
            run_errors=[] if model.errors_sent else list(self._failed_turns()),
            pending_hook=pending[-1] if pending else "",
            session_id=conversation.thread,
            error_output=inventory.with_user_paths(finished.stderr),
        )

    def _limits(self, model: ModelBackend, finder: CodexFirings, firings: list[HookFiring], shell: str) -> Limits:
        """Return what this run cannot show."""
        limits = self._translator.limits
        fired = {firing.event for firing in firings}
        if self._setup.permissions.policy == "on-request" and "PermissionRequest" not in fired:
            limits.events["PermissionRequest"] = _NOT_ASKED
        if finder.lacks_subjects:
            limits.features["hook-subjects"] = "Codex does not say what a hook's matcher was compared with"
        if self._conversation.capped_turns:
            limits.features["end-of-stop-loop"] = _CAPPED
        offered = {tool for request in model.requests for tool in request.tools}
        if "tool_search" in offered and self._names.mcp_portable.keys() - offered:
            limits.features["tool-descriptions"] = _DEFERRED_TOOLS
        if any(firing.kind == "command" and firing.stdout is None for firing in firings):
            limits.features["hook-output"] = _UNRECORDED
        if never_fired := self._inventory.never_fired():
            limits.unfired_hooks[""] = never_fired[0]
        limits.unfired_hooks.update(self._bypassed_hooks())
        for call in finder.calls.values():
            first_of_patch = finder.calls.get(call.id.rpartition("/")[0])
            if first_of_patch and first_of_patch.name != call.name:
                limits.hook_subjects[call.name] = _MIXED_PATCH
        if shell != "bash" and self._inventory.unreported:
            limits.events.update(dict.fromkeys(self._inventory.unreported.values(), _UNREPORTED))
            limits.unfired_hooks[""] = _UNREPORTED
        return limits

    def _bypassed_hooks(self) -> Iterator[tuple[str, str]]:
        """Yield the event of each hook that matches a tool whose calls were run through the shell, with the reason."""
        for hook in self._inventory.hooks:
            for tool in self._translator.substituted_tools.intersection(re.findall(r"\w+", hook.get("matcher") or "")):
                yield event_name(hook), f"a hook's matcher names {tool}, but {self.run.profile.limits.tools[tool]}"

    def _unplayed(self, calls: list[ToolCall]) -> Iterator[str]:
        spec = self.run.spec
        yield from [*self._setup.settings.unplayed, *self._conversation.unplayed, *self._translator.unplayed]
        for call in calls:
            if call.name == "Agent" and call.result.startswith("unknown agent_type") and not spec.live:
                name = str(call.input.get("subagent_type"))
                file = f".claude/agents/{name}.md"
                has_file = file in spec.files or (spec.plugin and Path(spec.plugin, file).is_file())
                if ":" in name or name == "Plan" or has_file:
                    yield f"there is no agent {name}, since {self.run.profile.limits.features['markdown-agents']}"

    def _notes(self, calls: list[ToolCall]) -> Iterator[str]:
        if self._conversation.capped_turns:
            yield _CAPPED
        for call in calls:
            if call.blocked and (substitution := self._translator.limits.substituted_calls.get(call.id)):
                yield f"{substitution}, which a hook blocked"
            if call.status == "denied" and self._setup.permissions.policy == "never":
                yield f"Codex itself rejected a {call.name} call, even under bypassPermissions; use allowed_tools"
        yield from (reason for _, reason in self._bypassed_hooks())
        yield from [*self._setup.settings.never_fired, *self._inventory.notes(), *self._translator.notes]

    def _failed_turns(self) -> Iterator[AgentRunError]:
        for _, _, params in self._conversation.of("turn/completed"):
            turn = params["turn"]
            if turn["status"] == "failed" and turn["id"] not in self._conversation.capped_turns:
                reason = shorten(str((turn.get("error") or {}).get("message")), 400)
                yield AgentRunError(f"Codex could not finish a turn: {reason}", reasons=[reason])


def _truncations(firings: list[HookFiring], calls: list[ToolCall]) -> Iterator[Truncation]:
    if any(not firing.certain for firing in firings):
        yield "async-hook-running"
    # Codex kills what a command leaves in the background, and does not say whether it had ended.
    commands = (str(call.final_input.get("command", "")) for call in calls if call.name == "Bash" and call.ran)
    if any(map(leaves_background_job, commands)):
        yield "processes-killed"
