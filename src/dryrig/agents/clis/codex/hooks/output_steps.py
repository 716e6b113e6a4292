"""How Codex reads a hook's output: the standard steps, with its own special cases between them."""

from __future__ import annotations

import re
from dataclasses import replace

from dryrig.agents.clis.codex.hooks import answers
from dryrig.agents.clis.codex.hooks.event_specs import CONTEXT_LIMIT, SPECIFIC, TOKEN_BYTES
from dryrig.agents.clis.codex.hooks.tool_map import PATCH
from dryrig.agents.hooks import steps
from dryrig.agents.hooks.answers import AnswerKind, HookAnswer, lookup
from dryrig.agents.hooks.events import Halt
from dryrig.agents.hooks.interpretation import Interpretation, OutputRules
from dryrig.core.diagnostics import Diagnostic
from dryrig.rules import hook_output as rules

# The line that names a file with the whole text counts towards the limit.
_FOOTER_BYTES = 31 * TOKEN_BYTES
_MAX_SEARCHED = 100_000
_DECISION_OR_TEXT = re.compile(
    r"""(?i)(?:context|message|text|reason|feedback|updated\w+)["']\s*:\s*(?!null|"")[^\s]"""
    r"""|["'](?:block|den[yi]|ask|defer|reject)|["'](?:continue|allow\w*|approved?|ok)["']\s*:\s*false"""
)


def _both_ends(text: str, limit: int) -> str:
    """Return as much of `text` as the model gets under a limit in bytes."""
    data = text.encode(errors="replace")
    if len(data) <= limit:
        return text
    half = max(limit - _FOOTER_BYTES, 0) // 2
    return f"{data[:half].decode(errors='ignore')}…{data[len(data) - half :].decode(errors='ignore')}"


def _is_meaningful(answer: HookAnswer) -> bool:
    """Return whether an answer holds a block, a rewrite or text, as `{"suppressOutput": true}` does not."""
    is_json = answer.kind in (AnswerKind.JSON, AnswerKind.INVALID)
    return is_json and bool(_DECISION_OR_TEXT.search(answer.text[:_MAX_SEARCHED]))


def _discard_answer(result: Interpretation) -> None:
    result.answer = replace(result.answer, kind=AnswerKind.DISCARDED, error=None)


def _reject_answer(result: Interpretation, error: Diagnostic) -> None:
    """Discard the answer because of `error`, under the rule that says best what is lost."""
    rule = None
    if error.code == rules.APPROVAL_IGNORED.code and result.format.trim(result.get(*result.format.context)):
        rule = rules.INVALID_OUTPUT
    elif error.code == rules.INVALID_OUTPUT.code and not _is_meaningful(result.answer):
        rule = rules.VOID_OUTPUT
    steps.report_discarded(result, error, rule)
    _discard_answer(result)


def apply_context_limit(result: Interpretation) -> None:
    """Use the limit on context that the hook's entry sets, in tokens."""
    tokens = result.hook.entry.get("additionalContextLimit")
    if isinstance(tokens, int):
        result.context_limit = tokens * TOKEN_BYTES


def apply_failure(result: Interpretation) -> None:
    """Apply a failing exit status. With one, Codex reads only stderr."""
    if result.exit_code == 0:
        return
    has_answer = _is_meaningful(result.answer)
    if result.status_blocks and result.spec.can_object:
        steps.apply_decision(result)
        if result.stderr and has_answer:
            result.report(rules.STDOUT_UNREAD, f"Codex reads no stdout with exit status {result.exit_code}")
        if result.format.contains_answer(result.stderr):
            result.report(rules.JSON_ON_STDERR, "the JSON on stderr is passed on as text", "print plain words there")
    elif has_answer:
        result.report(rules.OUTPUT_WITH_FAILURE, f"Codex reads no JSON with exit status {result.exit_code}")
    elif result.status_blocks:
        steps.apply_decision(result)
    else:
        if result.answer.kind is AnswerKind.TEXT and result.spec.delivers_stdout and not result.crash:
            result.report(rules.STDOUT_WITH_FAILURE, f"plain stdout is dropped with exit status {result.exit_code}")
        steps.report_exit_status(result)
    result.status_blocks = False
    _discard_answer(result)


def check_answer(result: Interpretation) -> None:
    """Discard output that Codex does not accept. It still shows the message and honours the halt of a valid answer."""
    answer, spec = result.answer, result.spec
    result.reason = result.format.trim(result.reason)
    is_log = answer.text.startswith("[") and not result.format.contains_answer(answer.text)
    if answer.kind is AnswerKind.DISCARDED:
        return
    if answer.kind is AnswerKind.EMPTY:
        is_answer = result.format.contains_answer(result.stderr)
        steps.report_unread_stderr(result, rules.JSON_ON_STDERR if is_answer else rules.UNREAD_STDERR)
    elif spec.answer is None:
        result.report(rules.PLAIN_STDOUT, f"Codex reads no output on {result.event}", spec.how_to_add_context)
        _discard_answer(result)
    elif is_log and answer.error and spec.delivers_stdout:
        steps.report_discarded(result, answer.error, rules.CONTEXT_UNDELIVERED)
        _discard_answer(result)
    elif is_log:
        result.answer = HookAnswer(AnswerKind.TEXT, answer.text)
    elif answer.kind is AnswerKind.INVALID and answer.error:
        _reject_answer(result, answer.error)
    elif not result.in_background and (error := answers.find_unsupported(result)):
        _reject_answer(result, error)


def apply_answer(result: Interpretation) -> None:
    """Apply the context and then the halt, the rewrite or the decision of an answer, whichever comes first."""
    is_accepted = result.answer.kind is AnswerKind.JSON
    if is_accepted:
        steps.apply_context(result)
    new_input = result.get(*result.format.new_input)
    if result.wants_halt and result.spec.on_halt is not Halt.INVALID:
        result.reason = result.format.trim(result.get("reason"))
        steps.apply_halt(result)
    elif not is_accepted:
        return
    elif new_input is not None and result.get(f"{SPECIFIC}.permissionDecision") == "allow":
        _rewrite(result, new_input)
    elif result.decision:
        steps.apply_decision(result)
    elif result.format.trim(result.get("reason")) and not result.spec.about_tool:
        message = '"reason" is read only beside a decision'
        result.report(rules.LONE_REASON, message, result.spec.how_to_block, key="reason")
    if is_accepted:
        steps.report_user_message(result)


def _rewrite(result: Interpretation, new_input: object) -> None:
    takes_text = result.tool in ("Bash", PATCH)
    if isinstance(new_input, dict) and not takes_text:
        result.updated_input = new_input
    elif isinstance(new_input, dict) and isinstance(new_input.get("command"), str):
        result.updated_input = {"command": new_input["command"]}
    else:
        need = "needs a `command` that is text" if takes_text else "needs to be an object"
        steps.reject_rewrite(result, f"it {need}", f"updatedInput {need}", "for an edit, `command` is the whole patch")


def apply_background(result: Interpretation) -> None:
    """Keep only the context of a background hook, for a later request."""
    if not result.in_background:
        return
    asks = lookup(result.answer.data, f"{SPECIFIC}.permissionDecision") == "ask"
    has_reason = "".join(result.model_texts) != result.context
    has_rewrite = result.updated_input is not None
    result.later_texts, result.model_texts = [result.context], []
    decided = result.blocked or result.halted or result.approved or asks or has_reason or has_rewrite
    steps.report_background(result, decided=decided)
    result.blocked = result.halted = result.approved = False
    result.updated_input = None


OUTPUT = OutputRules(
    format=answers.FORMAT,
    steps=(
        steps.apply_timeout,
        apply_context_limit,
        apply_failure,
        check_answer,
        steps.apply_plain_text,
        steps.report_unreadable_json,
        steps.show_user_message,
        apply_answer,
        apply_background,
        steps.drop_context_of_blocked_request,
    ),
    needs_reason=True,
    reads_json_on_failure=False,
    context_limit=CONTEXT_LIMIT,
    truncate=_both_ends,
    truncation_message="the text is over {limit:,} bytes, so the model gets only its start and its end",
    entry_keys=("additionalContextLimit",),
)
