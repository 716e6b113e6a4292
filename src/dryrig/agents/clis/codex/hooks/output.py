"""How Codex reads a hook's exit status and output."""

import re

from dryrig.agents.clis.codex.hooks.answers import CodexAnswerParser, find_unsupported
from dryrig.agents.clis.codex.hooks.event_specs import CONTEXT_LIMIT, SPECIFIC, TOKEN_BYTES
from dryrig.agents.clis.codex.hooks.tool_map import PATCH
from dryrig.agents.hooks.answers import AnswerKind, HookAnswer, lookup
from dryrig.agents.hooks.events import Halt
from dryrig.agents.hooks.interpretation import Interpretation
from dryrig.core.diagnostics import Diagnostic
from dryrig.rules import hook_output as rules

# The line that names a file with the whole text counts towards the limit.
_FOOTER_BYTES = 31 * TOKEN_BYTES
_MAX_SEARCHED = 100_000
_DECISION_OR_TEXT = (
    r"""(?i)(?:context|message|text|reason|feedback|updated\w+)["']\s*:\s*(?!null|"")[^\s]"""
    r"""|["'](?:block|den[yi]|ask|defer|reject)|["'](?:continue|allow\w*|approved?|ok)["']\s*:\s*false"""
)


class CodexInterpretation(Interpretation):
    """Codex reads stdout only with exit status 0, and stderr only with any other."""

    parser_type = CodexAnswerParser
    needs_reason = True
    context_limit = CONTEXT_LIMIT
    entry_keys = ("additionalContextLimit",)

    def apply(self) -> None:
        if isinstance(tokens := self.hook.entry.get("additionalContextLimit"), int):
            self.context_limit = tokens * TOKEN_BYTES
        if self.exit_code != 0:
            self._apply_failure()
        elif self.answer.kind is AnswerKind.JSON and self.spec.answer is not None:
            self._apply_answer()
        else:
            self._apply_other_output()
        if self.in_background:
            self._keep_only_context()
        self.drop_context_of_blocked_request()

    def truncate(self, text: str, limit: int) -> str:
        data = text.encode(errors="replace")
        if not limit or len(data) <= limit:
            return text
        message = f"the text is over {limit:,} bytes, so the model gets only its start and its end"
        self.report(rules.CONTEXT_TOO_LONG, message)
        half = max(limit - _FOOTER_BYTES, 0) // 2
        return f"{data[:half].decode(errors='ignore')}…{data[len(data) - half :].decode(errors='ignore')}"

    def _is_meaningful(self) -> bool:
        """Return whether the answer holds a block, a rewrite or text, as `{"suppressOutput": true}` does not."""
        is_json = self.answer.kind in (AnswerKind.JSON, AnswerKind.INVALID)
        return is_json and bool(re.search(_DECISION_OR_TEXT, self.answer.text[:_MAX_SEARCHED]))

    def _reject_answer(self, error: Diagnostic) -> None:
        """Report the answer as discarded, under the rule that says best what is lost."""
        rule = None
        if error.code == rules.APPROVAL_IGNORED.code and self.parser.trim(self.get(*self.parser.context_paths)):
            rule = rules.INVALID_OUTPUT
        elif error.code == rules.INVALID_OUTPUT.code and not self._is_meaningful():
            rule = rules.VOID_OUTPUT
        self.report_discarded(error, rule)

    def _apply_failure(self) -> None:
        self.use_fields({})
        if self.status_blocks and self.spec.can_object:
            self.apply_decision()
            if self.stderr and self._is_meaningful():
                self.report(rules.STDOUT_UNREAD, f"Codex reads no stdout with exit status {self.exit_code}")
            if self.parser.contains_answer(self.stderr):
                self.report(rules.JSON_ON_STDERR, "the JSON on stderr is passed on as text", "print plain words there")
        elif self._is_meaningful():
            self.report(rules.OUTPUT_WITH_FAILURE, f"Codex reads no JSON with exit status {self.exit_code}")
        elif self.status_blocks:
            self.apply_decision()
        elif not self.crash:
            if self.answer.kind is AnswerKind.TEXT and self.spec.delivers_stdout:
                self.report(rules.STDOUT_WITH_FAILURE, f"plain stdout is dropped with exit status {self.exit_code}")
            self.report_exit_status()

    def _apply_other_output(self) -> None:
        answer = self.answer
        is_log = answer.text.startswith("[") and not self.parser.contains_answer(answer.text)
        if answer.kind is AnswerKind.EMPTY:
            is_answer = self.parser.contains_answer(self.stderr)
            self.report_unread_stderr(rules.JSON_ON_STDERR if is_answer else rules.UNREAD_STDERR)
        elif self.spec.answer is None:
            self.report(rules.PLAIN_STDOUT, f"Codex reads no output on {self.event}", self.spec.how_to_add_context)
        elif is_log and answer.error and self.spec.delivers_stdout:
            self.report_discarded(answer.error, rules.CONTEXT_UNDELIVERED)
        elif answer.kind is AnswerKind.INVALID and answer.error:
            self._reject_answer(answer.error)
        else:
            if is_log:
                self.answer = HookAnswer(AnswerKind.TEXT, answer.text)
            self.apply_plain_text()
            self.report_unreadable_json()

    def _apply_answer(self) -> None:
        """Apply an answer that fits the schema. Even an unsupported one shows its message and can end the turn."""
        self.reason = self.parser.trim(self.reason)
        self.user_texts.append(self.fields.get("systemMessage", ""))
        halts = self.wants_halt and self.spec.on_halt is not Halt.INVALID
        if not self.in_background and (error := find_unsupported(self)):
            self._reject_answer(error)
            if halts:
                self.apply_halt()
            return
        self.apply_context()
        new_input = self.get(*self.parser.new_input_paths)
        if halts:
            self.apply_halt()
        elif new_input is not None and self.get(f"{SPECIFIC}.permissionDecision") == "allow":
            self._rewrite(new_input)
        elif self.decision:
            self.apply_decision()
        elif self.parser.trim(self.get("reason")) and not self.spec.about_tool:
            message = '"reason" is read only beside a decision'
            self.report(rules.LONE_REASON, message, self.spec.how_to_block, key="reason")
        self.report_user_message()

    def _rewrite(self, new_input: object) -> None:
        takes_text = self.tool in ("Bash", PATCH)
        if isinstance(new_input, dict) and not takes_text:
            self.updated_input = new_input
        elif isinstance(new_input, dict) and isinstance(new_input.get("command"), str):
            self.updated_input = {"command": new_input["command"]}
        else:
            need = "needs a `command` that is text" if takes_text else "needs to be an object"
            self.reject_rewrite(f"it {need}", f"updatedInput {need}", "for an edit, `command` is the whole patch")

    def _keep_only_context(self) -> None:
        """Keep only the context of a background hook, for a later request."""
        asks = lookup(self.answer.data, f"{SPECIFIC}.permissionDecision") == "ask"
        has_reason = "".join(self.model_texts) != self.context
        decided = self.blocked or self.halted or self.approved or self.updated_input is not None
        self.later_texts, self.model_texts = [self.context], []
        self.report_background(tried_to_decide=decided or asks or has_reason)
        self.blocked = self.halted = self.approved = False
        self.updated_input = None
