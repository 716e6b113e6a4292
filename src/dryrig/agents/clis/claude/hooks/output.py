"""What the CLI makes of one hook's exit status and output."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from dryrig.agents.clis.claude.hooks.events import EVENTS
from dryrig.agents.clis.claude.hooks.failures import (
    as_block,
    blocks_on_failure,
    is_failure,
    timeout_effect,
    why_invalid,
)
from dryrig.agents.clis.claude.hooks.losses import (
    about_form,
    background_answer,
    holds_answer,
    how_to_add_context,
    how_to_block,
)
from dryrig.agents.clis.claude.hooks.reply import goes_to_background, own_output, read_reply, trim
from dryrig.agents.clis.claude.hooks.tools import input_fault, is_mcp, response_fault
from dryrig.agents.hooks.crashes import why_crashed
from dryrig.agents.plugin import Hook
from dryrig.core.errors import InvalidInput, unknown
from dryrig.core.events import HookEffect
from dryrig.core.text import quote

CONTEXT_LIMIT = 10_000
PREVIEW_LENGTH = 2_000
_SWITCH_MESSAGE, _SWITCH_FRAMING = 2_000, 300
_ECHOED = ("PreCompact", "PostCompact", "PreModelSwitch")
_MISSING_SCRIPT = re.compile(r"no such file|can't open", re.IGNORECASE)


def interpret(
    hook: Hook, payload: Mapping[str, Any], *, exit_code: int | None, stdout: str, stderr: str, timed_out: bool = False
) -> HookEffect:
    """`exit_code` is None or negative for a hook that a signal ended. `payload` may lack any field."""
    event = payload.get("hook_event_name") or hook.event
    if event not in EVENTS:
        raise InvalidInput(unknown("hook event", event, EVENTS))
    exit_code, stdout, stderr = own_output(exit_code, stdout, stderr)
    fails_closed = blocks_on_failure(hook)
    # The CLI waits for a hook whose failure would block, even if it asks to go to the background.
    leaves = goes_to_background(stdout) and not fails_closed
    if timed_out and leaves:
        exit_code = 0  # The CLI had stopped waiting long before.
    elif timed_out:
        limit = hook.timeout or EVENTS[event].default_timeout
        lost = f"the CLI gives up after {limit:g} s and discards the output; make the hook faster or raise its timeout"
        return timeout_effect(hook, f"it timed out after {limit:g} s").losing("timeout", lost)
    reading = _Reading(hook, event, payload, exit_code, stdout, stderr)
    if hook.is_async or leaves:
        reading.in_background()
    elif fails_closed and is_failure(hook, reading.reply, exit_code):
        reading = reading.failed_closed()
    elif hook.kind == "http" and reading.reply.kind == "text":
        reading.lose(
            "invalid-output", "the response is discarded because it is not JSON; answer with one JSON object or nothing"
        )
    else:
        reading.in_foreground()
    return reading.effect()


def context_preview(text: str) -> str:
    """As much of a hook's context as the model gets. The limits count UTF-16 units, as JavaScript does."""
    units = text.encode("utf-16-le", "surrogatepass")
    if len(units) <= 2 * CONTEXT_LIMIT:
        return text
    preview = units[: 2 * PREVIEW_LENGTH].decode("utf-16-le", "ignore")
    whole_lines = preview.rpartition("\n")[0]
    return whole_lines if len(whole_lines) > len(preview) / 2 else preview


class _Reading:
    """Collects the effects of one firing. Each method applies one group of rules."""

    def __init__(
        self, hook: Hook, event: str, payload: Mapping[str, Any], exit_code: int | None, stdout: str, stderr: str
    ) -> None:
        self.hook = hook
        self.event = event
        self.rules = EVENTS[event]
        self.payload = payload
        self.tool = str(payload.get("tool_name") or "")
        self.exit_code = exit_code
        self.stdout = stdout
        self.stderr = trim(stderr)
        self.reply = read_reply(event, stdout)
        self.top = self.reply.fields
        specific = self.top.get("hookSpecificOutput", {})
        counts = specific.get("hookEventName") == event and (exit_code == 0 or not self.rules.aside)
        self.specific = {key: specific[key] for key in self.rules.fields or () if key in specific} if counts else {}
        self.crash = self.why_crashed(blocks=False)
        self.blocked = self.asked = self.approved = self.halted = False
        self.updated_input: dict[str, Any] | None = None
        self.model: list[str] = []
        self.later: list[str] = []
        self.user: list[str] = []
        self.lost: dict[str, str] = {}

    @property
    def stops(self) -> bool:
        return self.blocked or self.asked

    def lose(self, code: str, sentence: str) -> None:
        self.lost[sentence] = code

    def why_crashed(self, *, blocks: bool) -> str:
        command = " ".join([self.hook.command, *(self.hook.args or ())])
        return why_crashed(
            self.exit_code, self.stdout, self.stderr, command=command, checked_file=self.checked_file(), blocks=blocks
        )

    def checked_file(self) -> str:
        """The file that a linting hook is likely to complain about."""
        given = self.payload.get("tool_input")
        path = given.get("file_path") if isinstance(given, Mapping) else self.payload.get("file_path")
        return path if isinstance(path, str) else ""

    def effect(self) -> HookEffect:
        model, later, user = ("\n".join(filter(None, texts)) for texts in (self.model, self.later, self.user))
        return HookEffect(
            blocked=self.blocked,
            asked=self.asked and not self.blocked,
            approved=self.approved and not self.blocked,
            halted=self.halted,
            model_text=model,
            later_text=later,
            user_text=user,
            updated_input=None if self.blocked else self.updated_input,
            crash=self.crash,
            lost=tuple(self.lost),
            lost_codes=tuple(self.lost.values()),
        )

    def failed_closed(self) -> _Reading:
        """The CLI drops a failed hook's answer, and blocks with its own report of the failure."""
        report = self.stderr if self.reply.kind == "misnamed" and self.exit_code else self.complaint()
        block = _Reading(self.hook, self.event, self.payload, *as_block(self.event, self.reply, report))
        block.crash = self.why_crashed(blocks=True) or why_invalid(self.hook, self.reply)
        block.in_foreground()
        return block

    def in_background(self) -> None:
        answer = background_answer(self.stdout)
        specific = answer.get("hookSpecificOutput")
        specific = specific if isinstance(specific, dict) else {}
        if not self.rules.aside and self.event != "MessageDisplay":
            texts = (specific.get("additionalContext"), answer.get("systemMessage"))
            self.later = [self.within_limit(text) for text in texts if isinstance(text, str) and text]
            if self.exit_code == 2 and (self.rules.reason_lands or self.hook.entry.get("asyncRewake")):
                self.later.append(self.stderr)
        fix = 'remove "async" so that the CLI waits for the hook'
        verdicts = answer.keys() & {"decision"} or specific.keys() & {"permissionDecision", "decision", "updatedInput"}
        if self.exit_code == 2 or verdicts or answer.get("continue") is False:
            self.lose(
                "async-verdict", f"an async hook cannot block or decide anything, because the CLI has moved on; {fix}"
            )
        if any(self.later):
            self.lose(
                "async-context", f"an async hook's text misses this request and reaches only a later one, if any; {fix}"
            )
        elif not self.lost and trim(self.stdout.partition("\n")[2] if goes_to_background(self.stdout) else self.stdout):
            if self.reply.kind == "text":
                self.lose("async-stdout", f"an async hook's plain stdout never reaches the model; {fix}")
            elif self.reply.data.get("async") is not True or len(self.reply.data) > 1:
                self.lost |= {
                    sentence: code for code, sentence in about_form(self.event, self.reply, "", self.exit_code)
                }

    def in_foreground(self) -> None:
        if self.event.startswith("Worktree"):
            self.worktree()
            return
        self.lost |= {
            sentence: code for code, sentence in about_form(self.event, self.reply, self.stderr, self.exit_code)
        }
        self.context()
        reason = self.refusal()
        if reason is not None:
            self.refuse(reason)
        else:
            self.verdict()
            self.failure()
        self.rewrite()
        self.messages()
        if self.event.endswith("Compact"):
            self.compaction()
        elif self.event == "PreModelSwitch":
            self.model_switch()
        if self.top.get("continue") is False:
            self.halt()
        if self.event == "PostToolBatch" and reason is not None:
            self.halted = True
        if self.halted:
            self.hold_back()
        if self.blocked and self.rules.refuses == "the prompt":
            if any(self.model):
                self.lose(
                    "context-with-blocked-prompt",
                    "the context is dropped together with the blocked prompt; give one or the other",
                )
            self.model = []

    def context(self) -> None:
        text = self.specific.get("additionalContext", "")
        if text and not self.rules.context_lands:
            self.lose(
                "context-undelivered",
                f"additionalContext is accepted but not delivered; {how_to_add_context(self.event)}",
            )
        elif text:
            self.model.append(self.within_limit(text))
            self.blocked = self.rules.refuses == "the stop"
        self.model.append(self.specific.get("initialUserMessage", ""))
        if self.reply.kind != "text" or self.event.endswith("Compact"):
            return
        if self.rules.plain_lands and self.exit_code == 0:
            self.model.append(self.within_limit(self.reply.text))
        elif holds_answer(self.reply.text):
            return
        elif self.exit_code == 2 and (self.rules.refuses or self.rules.reason_lands):
            self.lose("reason-on-stdout", "stdout is dropped with exit status 2; print the reason on stderr")
        elif self.rules.plain_lands:
            self.lose(
                "stdout-with-failure", f"plain stdout is dropped with exit status {self.exit_code}; exit with status 0"
            )
        else:
            self.lose(
                "plain-stdout",
                f"plain stdout does not reach the model on {self.event}; {how_to_add_context(self.event)}",
            )

    def within_limit(self, text: str) -> str:
        preview = context_preview(text)
        if preview != text:
            self.lose(
                "context-too-long",
                f"the text is over {CONTEXT_LIMIT:,} characters, so the model gets only a file's path and at most the "
                f"first {PREVIEW_LENGTH:,}; shorten it",
            )
        return preview

    def refusal(self) -> str | None:
        """The reason, if the hook tries to block. One given in JSON beats stderr, even when it is empty."""
        denials = ("deny", "defer") if self.event == "PreSkillShellCommand" else ("deny",)
        if self.specific.get("permissionDecision") in denials:
            return str(self.specific.get("permissionDecisionReason") or self.top.get("reason", ""))
        if self.top.get("decision") == "block":
            return str(self.top.get("reason", ""))
        if self.exit_code != 2:
            return None
        if self.reply.kind == "misnamed":
            if self.event in ("PreToolUse", "PreSkillShellCommand"):
                return ""
            self.lose("invalid-output", "exit status 2 is discarded with the output; correct hookEventName")
            return None
        if self.rules.forgives_missing_script and self.reply.kind == "empty" and _MISSING_SCRIPT.search(self.stderr):
            self.lose(
                "block-forgiven",
                f"exit status 2 is ignored on {self.event} when stderr reads like a missing script; "
                'correct the path, or block with {"decision": "block", "reason": "..."}',
            )
            return None
        return self.stderr

    def refuse(self, reason: str) -> None:
        if not self.rules.refuses and not self.rules.reason_lands:
            if not self.crash:
                self.lose("cannot-block", f"the block is ignored; {how_to_block(self.event)}")
            return
        if self.rules.refuses:
            self.blocked = True
            self.user.append(reason)
        elif self.event != "PostToolBatch":
            self.lose(
                "too-late", f"{self.event} comes after the call, so nothing is blocked; to stop a call use PreToolUse"
            )
        if self.rules.reason_lands:
            self.model.append(reason)
            if not reason and self.stderr and self.reply.kind == "json":
                self.lose("stderr-with-json", "stderr is dropped when the JSON blocks; put the reason in the JSON")

    def verdict(self) -> None:
        """The answers other than a block."""
        decision = self.specific.get("permissionDecision")
        if decision == "allow" or (decision is None and self.top.get("decision") == "approve"):
            self.approved = "permissionDecision" in (self.rules.fields or ())
        elif decision == "defer" and self.event == "PreToolUse":
            self.asked = self.halted = True
        elif decision:
            self.asked = True
            reason = self.specific.get("permissionDecisionReason", "")
            self.user.append(reason)
            self.model.append(reason)  # With nobody to answer, the CLI tells the model why the action was held.
        if action := self.specific.get("action"):
            self.approved, self.blocked = action == "accept", action != "accept"
        if self.event == "PermissionRequest" and self.top.get("decision") == "approve":
            self.lose(
                "approval-ignored", '"approve" is ignored; put "decision": {"behavior": "allow"} in hookSpecificOutput'
            )

    def failure(self) -> None:
        if self.exit_code in (0, 2):
            return
        self.user.append(self.stderr)
        if self.rules.aside and self.top.get("hookSpecificOutput"):
            self.lose(
                "output-with-failure",
                f"hookSpecificOutput is ignored with exit status {self.exit_code}; exit with status 0",
            )
        elif not self.crash and not self.stops and not self.specific.get("decision"):
            said = f" and stderr ({quote(self.stderr, 80)}) is not for the model" if self.stderr else ""
            self.lose("exit-status", f"exit status {self.exit_code} blocks nothing{said}; {how_to_block(self.event)}")

    def rewrite(self) -> None:
        answer = self.specific.get("decision", {})
        if answer.get("behavior") == "deny":
            self.blocked, self.halted = True, answer.get("interrupt", False)
            if not self.halted:
                self.model.append(answer.get("message", ""))
                self.user.append(answer.get("message", ""))
        self.approved |= answer.get("behavior") == "allow"
        updated = (answer if answer.get("behavior") == "allow" else self.specific).get("updatedInput")
        is_deferred = self.asked and self.halted
        if updated is not None and not self.blocked and not is_deferred:
            original = self.payload.get("tool_input")
            if fault := input_fault(self.tool, updated, original if isinstance(original, Mapping) else None):
                self.blocked = True
                self.crash = self.crash or f"its updatedInput is invalid ({fault}), so the CLI refuses the call"
                self.lose(
                    "bad-rewrite", f"updatedInput replaces the whole input, and {fault}; copy the other fields into it"
                )
            self.updated_input = updated
        for key in ("updatedToolOutput", "updatedMCPToolOutput"):
            if key not in self.specific:
                continue
            if key == "updatedMCPToolOutput" and self.tool and not is_mcp(self.tool):
                self.lose(
                    "bad-rewrite", f"{key} is ignored for {self.tool}, which is no MCP tool; use updatedToolOutput"
                )
            elif fault := response_fault(self.tool, self.specific[key]):
                self.lose("bad-rewrite", f"{key} is ignored: {fault}")
            else:
                self.model += _texts(self.specific[key])
                break

    def messages(self) -> None:
        self.user.append(self.specific.get("displayContent", ""))
        if message := self.top.get("systemMessage"):
            self.user.append(message)
            if not self.stops and not any(self.model) and self.event not in _ECHOED:
                fix = how_to_add_context(self.event)
                self.lose(
                    "system-message", f"systemMessage is for the user and never reaches the model; if it should, {fix}"
                )
        if self.exit_code == 0 and self.stderr and self.reply.kind == "empty" and not self.crash:
            fix = how_to_block(self.event) if self.rules.about_tool else how_to_add_context(self.event)
            self.lose("unread-stderr", f"with exit status 0, stderr ({quote(self.stderr, 80)}) goes nowhere; {fix}")

    def compaction(self) -> None:
        """/compact shows each hook's result as the command's output, which the model then reads."""
        worked = self.exit_code == 0 and self.reply.kind not in ("malformed", "misfit")
        if self.blocked or self.top.get("decision") == "block":
            shown = self.top.get("reason") or self.stderr
        else:
            shown = self.within_limit(self.reply.text) if worked else self.complaint()
        manual = self.payload.get("trigger") == "manual"
        if manual:
            self.user = [shown]
        if manual or (self.event == "PreCompact" and worked and not self.blocked):
            self.model.append(shown)
        elif worked and self.reply.kind == "text":
            self.lose(
                "plain-stdout", "stdout is dropped after an automatic compaction; use SessionStart, matcher compact"
            )

    def model_switch(self) -> None:
        """/model, too, shows what its hooks said and how they failed, each cut short."""
        self.model = [text[:_SWITCH_MESSAGE] for text in (*self.model, self.top.get("systemMessage", ""))]
        if not self.blocked and self.reply.kind != "json":
            self.model.append(self.complaint()[: _SWITCH_MESSAGE - _SWITCH_FRAMING])

    def complaint(self) -> str:
        """The hook's own text in the CLI's report of its failure."""
        if self.reply.kind == "misnamed":
            return json.dumps(self.reply.understood, indent=2, ensure_ascii=False)
        stderr = "" if self.exit_code == 0 else self.stderr
        if self.reply.kind == "misfit" and self.event == "PreModelSwitch":
            stderr = ""  # It would follow the whole expected schema, which all but fills the message.
        if self.reply.kind == "misfit" and self.exit_code != 2:
            return trim(f"{json.dumps(self.reply.data, indent=2, ensure_ascii=False)}\n{stderr}")
        return stderr

    def halt(self) -> None:
        reason = self.top.get("stopReason", "")
        asks = self.specific.get("permissionDecision") == "ask" and self.refusal() is None
        if asks and self.event == "PreToolUse":
            self.lose(
                "halt-ignored",
                '"continue": false is ignored when "ask" is not answered yes; use "deny" to end the turn',
            )
            return
        if self.rules.on_halt == "ignored":
            self.lose("halt-ignored", f'"continue": false is ignored on {self.event}; {how_to_block(self.event)}')
            return
        self.user.append(reason)
        if self.rules.on_halt == "allows_stop":
            if self.blocked:
                self.lose(
                    "halt-overrules",
                    '"continue": false lets the agent stop after all; remove it to keep the agent going',
                )
            self.blocked, self.halted = False, True
            self.later, self.model = [*self.model, reason] if self.event == "Stop" else [], []
            return
        self.halted = True
        self.blocked |= self.rules.on_halt == "refuses"
        if self.event in ("PostToolUse", "PreSkillShellCommand"):
            if any(self.model):
                self.lose("halt-overrules", '"continue": false drops the hook\'s other text; put it in "stopReason"')
            self.model = []
        if self.rules.refuses != "the prompt":
            self.later.append(reason)
        if self.event == "PreToolUse" and not self.stops:
            self.lose(
                "halt-too-late",
                f'"continue": false ends the turn only after the tool has run; {how_to_block(self.event)}',
            )

    def hold_back(self) -> None:
        """No request follows in a turn that has ended."""
        if self.rules.refuses != "the prompt":
            self.later, self.model = [*self.model, *self.later], []

    def worktree(self) -> None:
        """These hooks do the work themselves, so any failure is a refusal."""
        self.blocked = self.exit_code != 0
        if self.event == "WorktreeRemove":
            return
        if self.blocked:
            self.model.append(self.stderr)
        elif self.reply.kind == "text":
            self.model.append(trim(self.reply.text.rpartition("\n")[2]))
        else:
            self.blocked = True
            self.crash = self.crash or "it printed no path, so no worktree is made"
            self.lose(
                "invalid-output",
                "stdout is taken as the worktree's path, never as JSON; print the path as the last line",
            )


def _texts(value: Any) -> Iterator[str]:
    """The text in a tool's response."""
    pending = [value]
    while pending:
        item = pending.pop()
        if isinstance(item, str):
            yield item
        elif isinstance(item, dict):
            pending += reversed([part for key, part in item.items() if key != "type"])
        elif isinstance(item, list):
            pending += reversed(item)
