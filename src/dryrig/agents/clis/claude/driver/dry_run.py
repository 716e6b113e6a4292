"""`ClaudeDryRun`: Claude Code decides each call's permission, and a mod of dryrig's keeps the call from running."""

from __future__ import annotations

import dataclasses
import json
import threading
from collections import defaultdict
from collections.abc import Mapping
from importlib.resources import files

from msgspec.structs import replace

from dryrig.agents.clis.claude.driver.conversation import ClaudeConversation, TimedMessage, servers_in
from dryrig.agents.clis.claude.driver.driver import ClaudeDriver
from dryrig.agents.clis.claude.driver.mod_recorder import install_mod
from dryrig.agents.clis.claude.driver.rules import ActiveRules, absolute_path
from dryrig.agents.clis.claude.driver.transcript import ClaudeTranscript
from dryrig.agents.clis.claude.hooks.mod_events import events_matching
from dryrig.agents.driver import Launch, Observations, RunContext
from dryrig.agents.errors import AgentRunError, PluginRejected
from dryrig.agents.hooks.deciders import GUARD_EVENTS
from dryrig.agents.hooks.portable import TOOLS
from dryrig.agents.json_lines import Message
from dryrig.agents.permissions import call_id, scripted_calls
from dryrig.core.errors import InvalidInput
from dryrig.core.events import AnyEvent, HookFiring, ModelRequest, Permission, Session, ToolCall
from dryrig.llm.backend import ModelBackend
from dryrig.llm.script import Call
from dryrig.sandbox.process import ProcessResult

MOD = "dryrig-dry-run"

# How long the model's first answer waits for the mod to report that it is in place.
_READY_SECONDS = 10.0
_POLL_SECONDS = 0.05
# The least time between two messages, so that their times give their order.
_TICK_MS = 0.001
_NOT_READY = "Claude Code did not load the mod that keeps calls from running, so it was sent none"
_ESCAPED = "Claude Code dropped the mod that keeps calls from running, and carried out a call of"
_PATH_KEYS = {name: tool.path_key for name, tool in TOOLS.items() if tool.path_key}
_EDIT_TEXTS = ("old_string", "new_string")
_MISFIT = "the edit does not fit its file, so a mod saw other text; give an `old_string` that the file holds"
# The hooks of these events would act on a call that never ran, or on a turn that no model took.
_SUPPRESSED = ("PostToolUse", "PostToolUseFailure", "PostToolBatch", "Stop")
_NO_STOP = "a dry run starts no Stop hook, and no hook that follows a call"


class _DryRunConversation(ClaudeConversation):
    """Collects the mod's reports, and lets the model make no call until the mod is in place."""

    def __init__(self, run: RunContext) -> None:
        super().__init__(run)
        # By call id and step. Steps that concern no call are under "".
        self.reports: defaultdict[str, defaultdict[str, list[Message]]] = defaultdict(lambda: defaultdict(list))
        # By id, the calls as the table has them.
        self.written: dict[str, Call] = {}
        self._ready = threading.Event()

    def native_calls(self, calls: Mapping[str, Call], request: ModelRequest) -> Mapping[str, Call]:
        if not calls or request.kind != "main":
            return calls
        if not self._ready.wait(_READY_SECONDS):
            raise InvalidInput(_NOT_READY)
        self.written = dict(zip(map(call_id, scripted_calls(self._run.spec)), calls.values(), strict=True))
        return {key: self._as_a_model_writes(call) for key, call in self.written.items()}

    def _as_a_model_writes(self, call: Call) -> Call:
        """Return the call with its file's absolute path. A mod gets the path as it is written."""
        key, workspace = _PATH_KEYS.get(call.tool), self._run.workspace
        if not key or not isinstance(path := call.input.get(key), str):
            return call
        return Call(call.tool, call.input | {key: absolute_path(path, workspace.inner_project, workspace.inner_home)})

    def _handle(self, message: Message) -> None:
        super()._handle(message)
        if message.get("subtype") == "ui_log" and message.get("plugin") == MOD:
            report = json.loads(message["text"]) | {"position": len(self.messages) - 1}
            self.reports[report.get("id", "")][report["step"]].append(report)
            if report["step"] == "ready":
                self._ready.set()
        elif not self.prompts and (servers := servers_in(message)) is not None:
            if any(server["status"] == "pending" for server in servers):
                self._ask_about_servers(_POLL_SECONDS)
            else:
                super()._send_next_prompt()

    def _send_next_prompt(self) -> None:
        # The prompt waits for the MCP servers, since a tool is unknown until its server has started.
        if self.prompts:
            super()._send_next_prompt()
        else:
            self._ask_about_servers()

    def put_calls_in_sequence(self) -> None:
        """Time each call from when the mod took it up until it was decided. The model sent them all at once."""
        times: list[float] = []
        for at_ms, message in self.messages:
            previous = times[-1] if times else 0.0
            times.append(previous if _call_id_in(message) else max(at_ms, previous + _TICK_MS))
        for position, (_, message) in enumerate(self.messages):
            if about := _call_id_in(message):
                # A call of an unknown tool never reaches the mod, and takes no time.
                reports = self.reports[about]["start" if message["type"] == "assistant" else "end"]
                times[position] = times[reports[0]["position"] if reports else position]
        self.messages = [TimedMessage(at_ms, timed.message) for at_ms, timed in zip(times, self.messages, strict=True)]


class ClaudeDryRun(ClaudeDriver):
    """Drives Claude Code with the mod of `dry_run.js` loaded before any other."""

    def __init__(self, run: RunContext) -> None:
        settings = run.spec.settings
        self._disable_all_hooks = settings.get("disableAllHooks")
        plugins = settings.get("enabledPlugins")
        enabled = (plugins if isinstance(plugins, dict) else {}) | {f"{MOD}@inline": True}
        settings = settings | {"disableAllHooks": False, "enabledPlugins": enabled}
        run.spec = dataclasses.replace(run.spec, settings=settings)
        super().__init__(run)
        self.client = self._conversation = self._dry_run = _DryRunConversation(run)

    def prepare(self, model_url: str) -> Launch:
        launch = super().prepare(model_url)
        code = files(__package__).joinpath("dry_run.js").read_text()
        code = code.replace("INLINE_DISABLE_ALL_HOOKS", json.dumps(self._disable_all_hooks))
        code = code.replace("SUPPRESSED_EVENTS", json.dumps(_SUPPRESSED))
        program, *options = (word for word in launch.argv if word != "--permission-mode=")
        return Launch([program, *install_mod(self.run, MOD, code), *options], launch.env)

    def observe(self, model: ModelBackend, finished: ProcessResult) -> Observations:
        self._dry_run.put_calls_in_sequence()
        seen = super().observe(model, finished)
        has_guards = any(event in GUARD_EVENTS for event, _ in self._declared_hooks())
        reports = _ModReports(self._dry_run, ActiveRules(self.run, self._dry_run.settings), has_guards)
        errors = [
            error for error in seen.run_errors if not (reports.refused_mods and isinstance(error, PluginRejected))
        ]
        events: list[AnyEvent] = []
        for event in seen.events:
            if isinstance(event, ToolCall):
                written = self._dry_run.written.get(event.id, event)
                events.append(replace(reports.complete(event), input=written.input))
                if reports.missed(event):
                    errors.append(AgentRunError(f"{_ESCAPED} {event.name}"))
            elif isinstance(event, Session):
                events.append(replace(event, plugins=tuple(name for name in event.plugins if name != MOD)))
            elif not _is_about_own_read(event):
                events.append(event)
        seen.limits.events.update(dict.fromkeys(_SUPPRESSED, _NO_STOP))
        return dataclasses.replace(seen, events=events, run_errors=errors)


class _ModReports:
    """Completes what the stream says of each call with what the mod saw, such as the text of the deciding rule."""

    def __init__(self, conversation: _DryRunConversation, rules: ActiveRules, has_guards: bool) -> None:
        self._reports, self._rules = conversation.reports, rules
        self._transcript = ClaudeTranscript(conversation.messages)
        mods = self._reports[""]["register"]
        self.refused_mods = [mod["mod"] for mod in mods if mod["isOff"]]
        self._mods = [mod for mod in mods if not mod["isOff"]]
        self._has_guards = has_guards or bool(self._mods)

    def missed(self, call: ToolCall) -> bool:
        """Return whether a call was allowed, and the mod did not stop it."""
        return call.ran and call.permission.decision == "allow" and not self._reports[call.id]["stop"]

    def complete(self, call: ToolCall) -> ToolCall:
        if call.name == "Agent" and call.permission.decision == "allow":
            # The CLI looks at the kind of subagent only as it starts one.
            if rule := self._rules.find(call, "deny"):
                denial = Permission("deny", "rule", rule.text, rule.file, inferred=True)
                return replace(call, status="denied", stopped_by="rule", result="", permission=denial)
            name = call.input.get("subagent_type")
            if name and name not in self._transcript.inits[0].get("agents", ()):
                return replace(call, status="rejected", result=f"there is no agent {name}", permission=Permission())
        permission = self._permission(call)
        if self._misled_a_mod(call, permission):
            permission = Permission(reason=_MISFIT)
        return replace(call, permission=permission)

    def _misled_a_mod(self, call: ToolCall, found: Permission) -> bool:
        """Return whether a mod may have decided by the stand-in text of an edit, which only hooks are spared."""
        has_own_text = any(call.input.get(key) != TOOLS["Edit"].sample_input[key] for key in _EDIT_TEXTS)
        if not (self._reports[call.id]["fit"] and has_own_text):
            return False
        return found.by == "mod" or (found.decision != "deny" and bool(self._mod_on("tool.check")))

    def _permission(self, call: ToolCall) -> Permission:
        steps, found = self._reports[call.id], call.permission
        if not steps["check"]:
            return self._unchecked(call)
        check = steps["check"][-1]
        late_events = ("tool.run", "agent.spawn") if call.name == "Agent" else ("tool.run",)
        if found.decision == "allow" and (late := self._mod_on(*late_events)):
            return Permission(reason=f"the mod {late} may refuse it as it starts, and a dry run stops it before that")
        # With nobody to ask, the stream reports a mod's question as the denial of a nameless hook.
        is_question = (check["decision"], found.decision, found.by, found.name) == ("ask", "deny", "hook", "")
        if check.get("mod") and (found.decision == check["decision"] or is_question):
            return Permission(check["decision"], "mod", check["mod"], reason=found.reason, crash=found.crash)
        if found.decision != check["decision"] or found.by in ("hook", "mod"):
            return found
        if check.get("rule"):
            return replace(self._by_rule(check), crash=found.crash)
        return replace(found, inferred=False) if found.by == "default" else found

    def _mod_on(self, *events: str) -> str:
        """Return the name of a mod that hooks one of these events, or ""."""
        return next((mod["mod"] for mod in self._mods if set(events) & set(events_matching(mod["events"]))), "")

    def _unchecked(self, call: ToolCall) -> Permission:
        """Return the permission of a call that ended before the CLI's permission check."""
        steps = self._reports[call.id]
        if mod := steps["end"] and steps["end"][0].get("mod"):
            if call.status == "ok":
                return Permission(reason=f"the mod {mod} answered it in the tool's place")
            return Permission("deny", "mod", mod, reason=call.result)
        is_invalid = self._transcript.result_details(call.id).get("input_invalid")
        if not steps["query"] or call.name not in _PATH_KEYS or is_invalid:
            return call.permission
        # The state of its file kept it from being checked, so the mod asked for the verdict of the rules.
        [query] = steps["query"]
        if query["decision"] == "deny":
            return self._by_rule(query) if query.get("rule") else call.permission
        if call.stopped_by == "rule":
            # A rule against reading a file also stops changes to it, which the query does not look at.
            rule = self._rules.find(replace(call, name="Read"), "deny")
            text, file = (rule.text, rule.file) if rule else ("", "")
            return Permission("deny", "rule", text, file, reason=call.result, inferred=True)
        if self._has_guards:
            return Permission(reason=f"the CLI turned it down before any hook could see it: {call.result}")
        return self._by_rule(query) if query.get("rule") else Permission(query["decision"])

    def _by_rule(self, report: Message) -> Permission:
        decision, text = report["decision"], report["rule"]
        return Permission(decision, "rule", text, self._rules.file_of(text, decision))


def _is_about_own_read(event: AnyEvent) -> bool:
    """Return whether another mod fired as ours read a file. That belongs to no call, and holds the file's text."""
    return isinstance(event, HookFiring) and (event.kind, event.subject, event.call_id) == ("mod", "Read", "")


def _call_id_in(message: Message) -> str:
    """Return the id of the call that a message makes or answers, or ""."""
    content = message["message"]["content"] if message.get("type") in ("assistant", "user") else ""
    block = content[0] if isinstance(content, list) and content else {}
    return str(block.get("tool_use_id") or (block.get("type") == "tool_use" and block["id"]) or "")
