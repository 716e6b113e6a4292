"""What Codex makes of one hook's exit status and output."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from dryrig.agents.clis.claude.hooks.losses import holds_answer
from dryrig.agents.clis.codex.hooks import tools
from dryrig.agents.clis.codex.hooks.events import EVENTS
from dryrig.agents.clis.codex.hooks.losses import how_to_add_context, how_to_block, means_something, why_unsupported
from dryrig.agents.clis.codex.hooks.reply import read_reply, trim
from dryrig.agents.hooks.crashes import why_crashed
from dryrig.agents.plugin import Hook
from dryrig.core.errors import InvalidInput, unknown
from dryrig.core.events import HookEffect
from dryrig.core.text import quote

# Codex counts tokens as four bytes each. Of longer text it keeps both ends, less a line that names a file.
CONTEXT_TOKENS, TOOL_RESULT_TOKENS = 2_500, 12_000
_FOOTER_TOKENS = 31


def time_limit(hook: Hook) -> float:
    rules = EVENTS[hook.event]
    limit = rules.default_timeout if hook.timeout is None else hook.timeout or 1.0
    return min(limit, rules.max_timeout or limit)


def interpret(
    hook: Hook, payload: Mapping[str, Any], *, exit_code: int | None, stdout: str, stderr: str, timed_out: bool = False
) -> HookEffect:
    """`exit_code` is None or negative for a hook that a signal ended. `payload` may lack any field."""
    event = payload.get("hook_event_name") or hook.event
    if event not in EVENTS:
        raise InvalidInput(unknown("hook event", event, EVENTS))
    if timed_out:
        limit, most = time_limit(hook), EVENTS[event].max_timeout
        fix = "make the hook faster or raise its timeout" + (f", to at most {most:g} s" if most else "")
        lost = f"the CLI gives up after {limit:g} s and discards the output; {fix}"
        return HookEffect(crash=f"it timed out after {limit:g} s").losing("timeout", lost)
    return _Reading(hook, event, payload, exit_code, stdout, stderr).effect()


def preview(text: str, tokens: int) -> str:
    """As much of `text` as the model gets under a limit; 0 is no limit."""
    data = text.encode(errors="replace")
    if not tokens or len(data) <= 4 * tokens:
        return text
    half = 2 * max(tokens - _FOOTER_TOKENS, 0)
    return f"{data[:half].decode(errors='ignore')}…{data[len(data) - half :].decode(errors='ignore')}"


class _Reading:
    """Collects the effects of one firing. Each method applies one group of rules."""

    def __init__(
        self, hook: Hook, event: str, payload: Mapping[str, Any], exit_code: int | None, stdout: str, stderr: str
    ) -> None:
        self.hook, self.event, self.rules, self.payload = hook, event, EVENTS[event], payload
        self.exit_code, self.stderr = exit_code, trim(stderr)
        self.reply = read_reply(event, stdout)
        given = payload.get("tool_input")
        files = tools.patched_files(given.get("command")) if isinstance(given, Mapping) else []
        checked_file = files[0][1] if files else ""
        self.crash = why_crashed(exit_code, stdout, stderr, command=hook.command, checked_file=checked_file)
        self.is_async = hook.is_async and event != "SessionEnd"
        self.blocked = self.approved = self.halted = False
        self.updated_input: dict[str, Any] | None = None
        self.context = self.reason = ""
        self.user: list[str] = []
        self.lost: dict[str, str] = {}

    def lose(self, code: str, sentence: str) -> None:
        self.lost[sentence] = code

    def effect(self) -> HookEffect:
        if self.exit_code != 0:
            self.failure()
        elif self.reply.kind == "json" and self.rules.answer is not None:
            self.answer()
        else:
            self.no_answer()
        later = self.in_background() if self.is_async else ""
        if self.blocked and self.rules.on_halt == "refuses" and self.context:
            self.lose("context-with-blocked-prompt", "no request follows to carry the context; give one or the other")
            self.context = ""
        return HookEffect(
            blocked=self.blocked,
            approved=self.approved,
            halted=self.halted,
            model_text="\n".join(filter(None, (self.context, self.reason))),
            later_text=later,
            user_text="\n".join(filter(None, self.user)),
            updated_input=self.updated_input,
            crash=self.crash,
            lost=tuple(self.lost),
            lost_codes=tuple(self.lost.values()),
        )

    def failure(self) -> None:
        """With any status but 0, stdout is not read."""
        can_object = self.rules.refuses or self.rules.reason_lands
        has_answer = self.reply.kind in ("json", "misfit") and means_something(self.reply)
        if self.exit_code == 2 and can_object and self.stderr:
            self.refuse(self.stderr)
            if has_answer:
                self.lose("stdout-unread", "Codex reads no stdout with exit status 2; say all of it on stderr")
            if holds_answer(self.stderr):
                self.lose("json-on-stderr", "the JSON on stderr is passed on as text; print plain words there")
        elif self.exit_code == 2 and can_object:
            said = ", and stdout is not read" * (self.reply.kind != "empty")
            cause = f"Codex ignores exit status 2 when stderr is empty{said}"
            self.lose("block-without-reason", f"{cause}; print the reason on stderr, as in: echo 'why' >&2")
        elif has_answer:
            self.lose(
                "output-with-failure", f"Codex reads no JSON with exit status {self.exit_code}; exit with status 0"
            )
        elif self.crash:
            return
        elif self.exit_code == 2:
            self.lose("cannot-block", f"the block is ignored; {how_to_block(self.event)}")
        else:
            if self.reply.kind == "text" and self.rules.plain_lands:
                cause = f"plain stdout is dropped with exit status {self.exit_code}"
                self.lose("stdout-with-failure", f"{cause}; exit with status 0")
            said = f" and stderr ({quote(self.stderr, 80)}) is not for the model" if self.stderr else ""
            self.lose("exit-status", f"exit status {self.exit_code} blocks nothing{said}; {how_to_block(self.event)}")

    def no_answer(self) -> None:
        reply, event = self.reply, self.event
        is_log = reply.text.startswith("[") and not holds_answer(reply.text)
        if reply.kind == "empty":
            if self.stderr and not self.crash:
                code = "json-on-stderr" if holds_answer(self.stderr) else "unread-stderr"
                fix = how_to_block(event) if self.rules.about_tool else how_to_add_context(event)
                self.lose(code, f"with exit status 0, stderr ({quote(self.stderr, 80)}) goes nowhere; {fix}")
        elif self.rules.answer is None:
            self.lose("plain-stdout", f"Codex reads no output on {event}; {how_to_add_context(event)}")
        elif is_log and self.rules.plain_lands:
            self.lose("context-undelivered", f"stdout is discarded because {reply.fault}")
        elif reply.kind == "misfit":
            self.void("invalid-output", reply.fault)
        elif reply.kind == "malformed" and not is_log:
            self.lose("invalid-output", f"stdout is discarded because {reply.fault}")
        else:
            if self.rules.plain_lands:
                self.add_context(reply.text)
            if holds_answer(reply.text):
                cause = "the JSON is read as plain text, so none of its keys apply, because stdout has text around it"
                self.lose("text-around-json", f"{cause}; print only the JSON and send logs to stderr")
            elif not self.rules.plain_lands:
                self.lose(
                    "plain-stdout", f"plain stdout does not reach the model on {event}; {how_to_add_context(event)}"
                )

    def void(self, code: str, fault: str) -> None:
        if code == "approval-ignored" and trim(self.reply.specific.get("additionalContext")):
            code = "invalid-output"
        elif code == "invalid-output" and not means_something(self.reply):
            code = "void-output"
        self.lose(code, f"the whole output is discarded because {fault}")

    def answer(self) -> None:
        top, specific = self.reply.data, self.reply.specific
        self.user.append(top.get("systemMessage", ""))
        fault = None if self.is_async else why_unsupported(self.event, self.reply)
        halts = top.get("continue") is False and self.rules.on_halt != "voids"
        if fault:
            self.void(*fault)
        else:
            self.add_context(specific.get("additionalContext", ""))
        if halts:
            self.halt()
        elif not fault:
            self.decide()
        if top.get("systemMessage") and not (fault or self.blocked or self.context or self.reason):
            fix = how_to_add_context(self.event)
            self.lose(
                "system-message", f"systemMessage is for the user and never reaches the model; if it should, {fix}"
            )

    def add_context(self, text: str) -> None:
        limit = self.hook.entry.get("additionalContextLimit")
        self.context = self.within(text, limit if isinstance(limit, int) else CONTEXT_TOKENS)

    def within(self, text: str, tokens: int) -> str:
        kept = preview(text, tokens)
        if kept != text:
            cause = f"the text is over {4 * tokens:,} bytes, so the model gets only its start and its end"
            self.lose("context-too-long", f"{cause}; shorten it")
        return kept

    def decide(self) -> None:
        top, specific = self.reply.data, self.reply.specific
        answer, decision = specific.get("decision", {}), specific.get("permissionDecision")
        self.approved = answer.get("behavior") == "allow"
        if answer.get("behavior") == "deny":
            self.refuse(trim(answer.get("message")))
        elif decision == "deny":
            self.refuse(trim(specific.get("permissionDecisionReason")))
        elif decision == "allow" and "updatedInput" in specific:
            self.rewrite(specific["updatedInput"])
        elif top.get("decision") == "block":
            self.refuse(trim(top.get("reason")))
        elif trim(top.get("reason")) and not self.rules.about_tool:
            self.lose("lone-reason", f'"reason" is read only beside a decision; {how_to_block(self.event)}')

    def refuse(self, reason: str) -> None:
        self.blocked = bool(self.rules.refuses)
        self.user.append(reason)
        if self.rules.reason_lands:
            self.reason = self.within(
                reason, TOOL_RESULT_TOKENS if self.rules.refuses == "the call" else CONTEXT_TOKENS
            )
        if not self.blocked and not self.is_async:
            cause = f"{self.event} comes after the call, so nothing is blocked and the reason replaces its result"
            self.lose("too-late", f"{cause}; to stop a call use PreToolUse")

    def rewrite(self, updated: object) -> None:
        is_text_tool = self.payload.get("tool_name") in ("Bash", tools.PATCH)
        if isinstance(updated, dict) and (not is_text_tool or isinstance(updated.get("command"), str)):
            self.updated_input = {"command": updated["command"]} if is_text_tool else updated
            return
        self.blocked = True
        needed = "a `command` that is text" if is_text_tool else "to be an object"
        self.crash = self.crash or f"its updatedInput needs {needed}, so the CLI refuses the call"
        self.lose("bad-rewrite", f"updatedInput needs {needed}; for an edit, `command` is the whole patch")

    def halt(self) -> None:
        top, how = self.reply.data, self.rules.on_halt
        if how == "ignored":
            self.lose("halt-ignored", f'"continue": false is ignored on {self.event}; {how_to_block(self.event)}')
            return
        self.user.append(top.get("stopReason", ""))
        if how == "replaces_result":
            self.reason = self.within(trim(top.get("reason")) or top.get("stopReason", ""), CONTEXT_TOKENS)
            cause = '"continue": false does not end the turn in Codex, and only replaces the result of the call'
            self.lose("halt-ignored", f"{cause}; tell the model to stop in the reason")
            return
        self.halted, self.blocked = True, how == "refuses"
        if how == "allows_stop" and top.get("decision") == "block":
            self.lose("halt-overrules", '"continue": false lets the agent stop after all; remove it to keep it going')

    def in_background(self) -> str:
        """Only context is taken from an async hook, and only into a later request."""
        fix = 'remove "async" so that the CLI waits for the hook'
        asks = self.reply.specific.get("permissionDecision") == "ask"
        if self.blocked or self.halted or self.approved or self.reason or self.updated_input is not None or asks:
            self.lose("async-verdict", f"an async hook cannot block or decide anything, as the CLI has moved on; {fix}")
        if later := self.context:
            self.lose("async-context", f"an async hook's text reaches only a later request, if any; {fix}")
        self.blocked = self.halted = self.approved = False
        self.updated_input, self.context, self.reason = None, "", ""
        return later
