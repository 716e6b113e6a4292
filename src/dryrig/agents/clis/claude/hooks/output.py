"""How Claude Code reads a hook's exit status and output."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from dryrig.agents.clis.claude.hooks.answers import REJECTION_REPORTS, ClaudeAnswerParser, report_ignored_keys
from dryrig.agents.clis.claude.hooks.event_specs import SPECIFIC, Trait
from dryrig.agents.hooks.answers import AnswerKind, Decision, lookup
from dryrig.agents.hooks.events import EventKind, Halt
from dryrig.agents.hooks.interpretation import Interpretation
from dryrig.agents.hooks.tools import is_mcp
from dryrig.core.events import as_sentence
from dryrig.rules import hook_output as rules

_PREVIEW_LENGTH = 2_000
# /model cuts each message at this length, of which its own framing of a failure takes a part.
_SWITCH_MESSAGE_LENGTH, _SWITCH_FRAMING_LENGTH = 2_000, 300
_COMPACTION_EVENTS = ("PreCompact", "PostCompact")
# The keys that a replacement for a tool's response must have.
_RESPONSE_KEYS: Mapping[str, Mapping[str, type]] = {
    "Bash": {"stdout": str, "stderr": str, "interrupted": bool},
    "Read": {"type": str, "file": dict},
    "Write": {"type": str, "filePath": str, "content": str, "structuredPatch": list},
    "Edit": {"filePath": str, "oldString": str, "newString": str, "structuredPatch": list},
}


class ClaudeInterpretation(Interpretation):
    """The standard steps, with Claude Code's special cases around them."""

    parser_type = ClaudeAnswerParser
    context_limit = 10_000
    entry_keys = ("onFailure",)
    wake_key = "asyncRewake"
    report_ignored_keys = report_ignored_keys

    def run(self, exit_code: int | None, stdout: str, stderr: str, timed_out_after: float | None = None) -> None:
        # In a real run, the CLI replaces stderr with its report of bad JSON. Recover the hook's own output.
        if stderr.startswith("Failed to run: Hook returned incorrect event name") and not stdout:
            exit_code, stdout, stderr = 0, stderr.partition("Full stdout: ")[2], ""
        elif stderr.startswith(REJECTION_REPORTS):
            stderr = stderr.partition(f"Hook exited {exit_code} with stderr:\n")[2]
        # The CLI always waits for a hook that fails closed.
        if self._asks_for_background(stdout) and not self._fails_closed():
            self.in_background = True
            if timed_out_after is not None:
                exit_code, timed_out_after = 0, None
        if timed_out_after is not None:
            spec, fails_closed = self.spec, self._fails_closed()
            can_block = spec.can_block or spec.kind is EventKind.PERMISSION
            self.blocked = Trait.TIMEOUT_BLOCKS in spec.traits or (fails_closed and can_block)
            self.halted = fails_closed and spec.kind is EventKind.AFTER_TOOL_BATCH
        super().run(exit_code, stdout, stderr, timed_out_after)

    def apply(self) -> None:
        if self.in_background:
            self._apply_background()
            return
        if self._fails_closed():
            self._block_on_failure()
        if self.hook.kind == "http" and self.answer.kind is AnswerKind.TEXT:
            message = "the response is discarded because it is not JSON"
            self.report(rules.INVALID_OUTPUT, message, "answer with one JSON object or nothing")
        elif self.event == "WorktreeCreate":
            self._create_worktree()
        elif self.event == "WorktreeRemove":
            self.blocked = self.exit_code != 0  # The hook does the work itself.
        else:
            super().apply()

    def truncate(self, text: str, limit: int) -> str:
        units = text.encode("utf-16-le", "surrogatepass")  # JavaScript measures text in these.
        if not limit or len(units) <= 2 * limit:
            return text
        outcome = f"the model gets only a file's path and at most the first {_PREVIEW_LENGTH:,}"
        self.report(rules.CONTEXT_TOO_LONG, f"the text is over {limit:,} characters, so {outcome}")
        preview = units[: 2 * _PREVIEW_LENGTH].decode("utf-16-le", "ignore")
        whole_lines = preview.rpartition("\n")[0]
        return whole_lines if len(whole_lines) > len(preview) / 2 else preview

    def apply_context(self) -> None:
        if Trait.ASIDE in self.spec.traits and self.exit_code != 0:
            self.use_fields({key: value for key, value in self.fields.items() if key != SPECIFIC})
        super().apply_context()
        self.blocked = self.spec.kind.is_stop and bool(self.context)  # Context keeps the agent going.
        self.model_texts.append(self.get(f"{SPECIFIC}.initialUserMessage") or "")

    def apply_plain_text(self) -> None:
        if self.event not in _COMPACTION_EVENTS:
            super().apply_plain_text()

    def apply_decision(self) -> None:
        if self.status_blocks and self.decision is not Decision.BLOCK:
            self._ignore_blocking_status()
        super().apply_decision()
        if self.decision is Decision.BLOCK and not self.reason:
            if self.spec.delivers_reason and self.stderr and self.answer.kind is AnswerKind.JSON:
                self.report(rules.STDERR_WITH_JSON, "stderr is dropped when the JSON blocks")
        elif self.failed and not self.tried_to_block:
            self.user_texts.append(self.stderr)
        if self.spec.kind is EventKind.PERMISSION:
            self._answer_permission_request()

    def report_exit_status(self) -> None:
        if Trait.ASIDE in self.spec.traits and self.answer.kind is AnswerKind.JSON and self.answer.data.get(SPECIFIC):
            if self.failed and not self.tried_to_block:
                self.report(rules.OUTPUT_WITH_FAILURE, f"{SPECIFIC} is ignored with exit status {self.exit_code}")
        elif not self.get(f"{SPECIFIC}.decision"):
            super().report_exit_status()

    def apply_rewrite(self) -> None:
        super().apply_rewrite()
        self.user_texts.append(self.get(f"{SPECIFIC}.displayContent") or "")
        specific, required = self.fields.get(SPECIFIC, {}), _RESPONSE_KEYS.get(self.tool, {})
        is_built_in = bool(self.tool) and not is_mcp(self.tool)
        for key in ("updatedToolOutput", "updatedMCPToolOutput"):
            if key not in specific:
                continue
            value = specific[key]
            fits = isinstance(value, dict) and all(isinstance(value.get(name), kind) for name, kind in required.items())
            if is_built_in and key == "updatedMCPToolOutput":
                message = f"{key} is ignored for {self.tool}, which is not an MCP tool"
                self.report(rules.BAD_REWRITE, message, "use updatedToolOutput")
            elif is_built_in and not fits:
                keys = f", with {', '.join(required)}" if required else ""
                message = f"{key} is ignored: it must be an object shaped like {self.tool}'s tool_response{keys}"
                self.report(rules.BAD_REWRITE, message)
            else:
                self.model_texts += _strings_in(value)
                return

    def report_user_message(self) -> None:
        """/compact and /model show the model what their hooks printed and how they failed, so nothing is lost there."""
        if self.event in _COMPACTION_EVENTS:
            self._echo_compaction()
        elif self.event == "PreModelSwitch":
            texts = (*self.model_texts, self.get("systemMessage") or "")
            self.model_texts = [text[:_SWITCH_MESSAGE_LENGTH] for text in texts]
            if not self.blocked and self.answer.kind is not AnswerKind.JSON:
                self.model_texts.append(self._failure_report()[: _SWITCH_MESSAGE_LENGTH - _SWITCH_FRAMING_LENGTH])
        else:
            super().report_user_message()

    def apply_halt(self) -> None:
        """Also hold back the text that no request of the ended turn can carry."""
        kind = self.spec.kind
        if self.wants_halt and kind is EventKind.BEFORE_TOOL and self.asked and self.decision is Decision.ASK:
            self.wants_halt = False
            message = '"continue": false is ignored when "ask" is not answered yes'
            self.report(rules.HALT_IGNORED, message, 'use "deny" to end the turn', key="continue")
        super().apply_halt()
        if kind is EventKind.AFTER_TOOL_BATCH and self.tried_to_block:
            self.halted = True
        if not self.halted or kind.is_prompt:
            return
        texts, self.model_texts = self.model_texts, []
        if self.wants_halt and self.spec.on_halt is not Halt.IGNORED:
            if kind in (EventKind.AFTER_TOOL, EventKind.INLINE_COMMAND) and any(texts):
                texts = []
                message = '"continue": false drops the hook\'s other text'
                self.report(rules.HALT_OVERRULES, message, 'put it in "stopReason"', key="continue")
            elif kind is EventKind.BEFORE_TOOL and not self.stops:
                message = '"continue": false ends the turn only after the tool has run'
                self.report(rules.HALT_TOO_LATE, message, self.spec.how_to_block, key="continue")
            texts.append(self.get("stopReason") or "")
        if kind is not EventKind.SUBAGENT_STOP:
            self.later_texts = texts

    def _json_object(self, text: str) -> dict[str, Any] | None:
        text = self.parser.trim(text)
        try:
            return self.parser.decode(text) if text.startswith("{") else None
        except ValueError:
            return None

    def _asks_for_background(self, stdout: str) -> bool:
        """Return whether the first line is `{"async": true}`, which makes the CLI carry on without waiting."""
        return lookup(self._json_object(stdout.partition("\n")[0]), "async") is True

    def _apply_background(self) -> None:
        """Read a background hook loosely: its whole output or else its first line of JSON, and only for later text."""
        objects = map(self._json_object, (self.stdout, *self.stdout.split("\n")))
        data = next((found for found in objects if found is not None and "async" not in found), {})
        specific = data[SPECIFIC] if isinstance(data.get(SPECIFIC), dict) else {}
        if Trait.ASIDE not in self.spec.traits and self.event != "MessageDisplay":
            texts = (specific.get("additionalContext"), data.get("systemMessage"))
            self.later_texts = [self.truncate(text, self.context_limit) for text in texts if isinstance(text, str)]
            if self.status_blocks and (self.spec.delivers_reason or self.hook.entry.get(self.wake_key)):
                self.later_texts.append(self.stderr)
        has_decision = "decision" in data or bool(specific.keys() & {"permissionDecision", "decision", "updatedInput"})
        self.report_background(tried_to_decide=self.status_blocks or has_decision or data.get("continue") is False)

        output = self.stdout.partition("\n")[2] if self._asks_for_background(self.stdout) else self.stdout
        if self.diagnostics or not self.parser.trim(output):
            return
        if self.answer.kind is AnswerKind.TEXT:
            self.report(rules.ASYNC_STDOUT, "an async hook's plain stdout never reaches the model")
        elif self.answer.data != {"async": True}:
            self.report_unreadable_json()

    def _fails_closed(self) -> bool:
        """Return whether a failure of the hook counts as a block, through `"onFailure": "block"` in its entry."""
        if self.hook.is_async or Trait.IGNORES_ON_FAILURE in self.spec.traits:
            return False
        return bool(self.hook.entry.get("onFailure", "continue") != "continue")

    def _block_on_failure(self) -> None:
        """Turn a failure into a block. The CLI drops the answer, and gives its own report instead."""
        answer, is_permission = self.answer, self.spec.kind is EventKind.PERMISSION
        if is_permission:
            denies = self.get(f"{SPECIFIC}.decision.behavior") == "deny"
        else:
            denies = self.get(f"{SPECIFIC}.permissionDecision") == "deny" or self.get("decision") == "block"
        invalid = ""
        if self.hook.kind == "http" and answer.kind is AnswerKind.TEXT:
            invalid = "its response is not JSON"
        elif answer.error and answer.data.get("async") is not True:
            invalid = f"its output is invalid ({as_sentence(answer.error)})"
        if self.status_blocks or denies or not (self.failed or invalid):
            return
        crash = self.why_crashed(blocks=True) or invalid
        report = self.stderr if answer.kind is AnswerKind.WRONG_EVENT and self.exit_code else self._failure_report()
        if is_permission:
            denial = {"hookEventName": self.event, "decision": {"behavior": "deny", "message": report}}
            self.read(0, json.dumps({SPECIFIC: denial}), "")
        else:
            halt = {key: self.fields[key] for key in ("continue", "stopReason") if key in self.fields}
            self.read(2, json.dumps(halt) if self.wants_halt else "", report)
        self.crash = crash

    def _failure_report(self) -> str:
        """Return the hook's own text in the CLI's report of its failure."""
        answer = self.answer
        if answer.kind is AnswerKind.WRONG_EVENT:
            named = self.parser.events[lookup(answer.data, f"{SPECIFIC}.hookEventName")]
            return json.dumps(self.parser.known_fields(answer.data, named.answer or {}), indent=2, ensure_ascii=False)
        stderr = "" if self.exit_code == 0 else self.stderr
        if answer.kind is not AnswerKind.INVALID:
            return stderr
        if self.event == "PreModelSwitch":
            stderr = ""  # It would follow the whole expected schema, which all but fills the message.
        if self.status_blocks:
            return stderr
        return self.parser.trim(f"{json.dumps(answer.data, indent=2, ensure_ascii=False)}\n{stderr}")

    def _create_worktree(self) -> None:
        """Take the last line of stdout as the worktree's path. Any failure is a block."""
        self.blocked = self.exit_code != 0 or self.answer.kind is not AnswerKind.TEXT
        if self.exit_code != 0:
            self.model_texts.append(self.stderr)
        elif self.answer.kind is AnswerKind.TEXT:
            self.model_texts.append(self.parser.trim(self.answer.text.rpartition("\n")[2]))
        else:
            self.crash = self.crash or "it printed no path, so no worktree is made"
            message = "stdout is taken as the worktree's path, never as JSON"
            self.report(rules.INVALID_OUTPUT, message, "print the path as the last line")

    def _ignore_blocking_status(self) -> None:
        """Apply the cases in which exit status 2 does not pass on stderr as a block."""
        kind, forgives = self.answer.kind, Trait.FORGIVES_MISSING_SCRIPT in self.spec.traits
        if kind is AnswerKind.WRONG_EVENT and self.spec.kind in (EventKind.BEFORE_TOOL, EventKind.INLINE_COMMAND):
            self.decision, self.reason = Decision.BLOCK, ""
        elif kind is AnswerKind.WRONG_EVENT:
            self.status_blocks = False
            self.report(rules.INVALID_OUTPUT, "exit status 2 is discarded with the output", "correct hookEventName")
        elif forgives and kind is AnswerKind.EMPTY and re.search(r"(?i)no such file|can't open", self.stderr):
            self.status_blocks = False
            message = f"exit status 2 is ignored on {self.event} when stderr reads like a missing script"
            fix = 'correct the path, or block with {"decision": "block", "reason": "..."}'
            self.report(rules.BLOCK_FORGIVEN, message, fix)

    def _answer_permission_request(self) -> None:
        """Apply the nested `decision`, which is the only way to allow or deny a permission request."""
        if self.get("decision") == "approve" and not self.tried_to_block:
            fix = f'put "decision": {{"behavior": "allow"}} in {SPECIFIC}'
            self.report(rules.APPROVAL_IGNORED, '"approve" is ignored', fix)
        decision = self.get(f"{SPECIFIC}.decision") or {}
        self.approved = decision.get("behavior") == "allow"
        if decision.get("behavior") == "deny":
            self.blocked, self.halted = True, decision.get("interrupt", False)
            if not self.halted:
                self.model_texts.append(decision.get("message", ""))
                self.user_texts.append(decision.get("message", ""))

    def _echo_compaction(self) -> None:
        worked = self.exit_code == 0 and not self.answer.error
        if self.blocked or self.decision is Decision.BLOCK:
            shown = self.get("reason") or self.stderr
        elif worked:
            shown = self.truncate(self.answer.text, self.context_limit)
        else:
            shown = self._failure_report()
        is_manual = self.payload.get("trigger") == "manual"
        if is_manual:
            self.user_texts = [shown]
        if is_manual or (self.event == "PreCompact" and worked and not self.blocked):
            self.model_texts.append(shown)
        elif worked and self.answer.kind is AnswerKind.TEXT:
            message = "stdout is dropped after an automatic compaction"
            self.report(rules.PLAIN_STDOUT, message, "use SessionStart, matcher compact")


def _strings_in(response: Any) -> Iterator[str]:
    pending = [response]
    while pending:
        item = pending.pop()
        if isinstance(item, str):
            yield item
        elif isinstance(item, dict):
            pending += reversed([part for key, part in item.items() if key != "type"])
        elif isinstance(item, list):
            pending += reversed(item)
