"""The standard steps for interpreting a hook's output. A dialect lists those that apply, and adds its own."""

from __future__ import annotations

import re
from collections.abc import Mapping

from dryrig.agents.hooks.answers import AnswerKind, Decision
from dryrig.agents.hooks.events import Halt
from dryrig.agents.hooks.interpretation import Interpretation, Step
from dryrig.core.diagnostics import Diagnostic, Rule
from dryrig.core.text import quote
from dryrig.rules import hook_output as rules


def by_event(steps: Mapping[str, Step], default: Step | None = None) -> Step:
    """Return a step that runs the one listed for the event, or else `default`."""

    def run_step(result: Interpretation) -> None:
        if step := steps.get(result.event, default):
            step(result)

    return run_step


def apply_timeout(result: Interpretation) -> None:
    """Discard the output of a hook that timed out."""
    if not result.timed_out:
        return
    fix = rules.TIMEOUT.fix
    if result.spec.max_timeout:
        fix += f", to at most {result.spec.max_timeout:g} s"
    result.report(rules.TIMEOUT, f"the CLI gives up after {result.time_limit:g} s and discards the output", fix)
    result.crash = f"it timed out after {result.time_limit:g} s"
    result.blocked |= result.spec.timeout_blocks
    result.is_final = True


def report_discarded(result: Interpretation, error: Diagnostic, rule: Rule | None = None) -> None:
    """Report that the answer is discarded because of `error`, under `rule` if that differs from the error's own."""
    error = error.replace(message=f"{result.answer.rejected_part} is discarded because {error.message}")
    result.diagnostics.append(error.replace(code=rule.code, severity=rule.severity) if rule else error)


def report_unreadable_json(result: Interpretation) -> None:
    """Report JSON on stdout that the CLI rejects, or reads as plain text."""
    answer = result.answer
    if answer.error:
        report_discarded(result, answer.error)
    elif answer.kind is not AnswerKind.TEXT:
        return
    elif result.format.contains_answer(answer.text):
        message = "the JSON is read as plain text, so none of its keys apply, because stdout has other text around it"
        result.report(rules.TEXT_AROUND_JSON, message)
    elif re.match(r'\{\s*"', answer.text) and not answer.text.endswith("}"):
        message = "stdout starts like JSON but does not end with }, so it is read as plain text"
        result.report(rules.UNFINISHED_JSON, message)


def report_json_on_stderr(result: Interpretation) -> None:
    """Report an answer that was printed on stderr."""
    if result.answer.kind is not AnswerKind.JSON and result.format.contains_answer(result.stderr):
        outcome = "passed on as text" if result.status_blocks else "ignored"
        result.report(rules.JSON_ON_STDERR, f"the JSON on stderr is {outcome}, because only stdout is read as JSON")


def apply_context(result: Interpretation) -> None:
    """Deliver the context in a JSON answer."""
    text = result.get(*result.format.context)
    if text and result.spec.delivers_context:
        result.add_context(text)
    elif text:
        message = "the context is accepted but not delivered"
        result.report(rules.CONTEXT_UNDELIVERED, message, result.spec.how_to_add_context)


def apply_plain_text(result: Interpretation) -> None:
    """Deliver plain stdout, or report why the model does not get it."""
    spec = result.spec
    if result.answer.kind is not AnswerKind.TEXT or not result.format.trim(result.stdout):
        return
    if spec.delivers_stdout and result.exit_code == 0:
        result.add_context(result.answer.text)
    elif result.format.contains_answer(result.answer.text):
        return  # report_unreadable_json covers it.
    elif result.status_blocks and spec.can_object:
        if "stdout" not in result.output.reason_streams:
            result.report(rules.REASON_ON_STDOUT, f"stdout is dropped with exit status {result.exit_code}")
    elif spec.delivers_stdout:
        result.report(rules.STDOUT_WITH_FAILURE, f"plain stdout is dropped with exit status {result.exit_code}")
    else:
        message = f"plain stdout does not reach the model on {result.event}"
        result.report(rules.PLAIN_STDOUT, message, spec.how_to_add_context)


def apply_decision(result: Interpretation) -> None:
    """Apply the hook's decision. A block in the JSON beats a blocking exit status, which beats any other decision."""
    if result.decision is Decision.BLOCK:
        result.block(result.reason)
    elif result.status_blocks:
        _block_by_status(result)
    elif result.decision is Decision.APPROVE:
        result.approved = True
    elif result.decision is Decision.DEFER:
        result.asked = result.halted = True
    elif result.decision is Decision.ASK:
        result.asked = True
        result.user_texts.append(result.reason)
        # With nobody to answer, the CLI tells the model why the action did not take place.
        result.model_texts.append(result.reason)


def _block_by_status(result: Interpretation) -> None:
    reason = result.first_text(result.output.reason_streams)
    if reason or not (result.output.needs_reason and result.spec.can_object):
        result.block(reason)
        return
    message = f"{result.title} ignores exit status {result.exit_code} when stderr is empty"
    if result.format.trim(result.stdout):
        message += ", and stdout is not read"
    result.report(rules.BLOCK_WITHOUT_REASON, message, "print the reason on stderr, as in: echo 'why' >&2")


def report_exit_status(result: Interpretation) -> None:
    """Report a failing exit status that blocks nothing, unless the hook crashed."""
    if result.exit_code == 0 or result.has_blocking_status or result.status_explained or result.crash or result.stops:
        return
    message = f"exit status {result.exit_code} blocks nothing"
    if result.stderr:
        message += f" and stderr ({quote(result.stderr, 80)}) is not for the model"
    result.report(rules.EXIT_STATUS, message, result.spec.how_to_block)


def apply_rewrite(result: Interpretation) -> None:
    """Replace the tool's input. The CLI rejects the call if the new input is invalid."""
    new_input = result.get(*result.format.new_input)
    if new_input is None or result.blocked or result.decision is Decision.DEFER:
        return
    original = result.payload.get("tool_input")
    if error := result.tools.input_error(result.tool, new_input, original if isinstance(original, Mapping) else None):
        message = f"the new input replaces the whole input, and {error}"
        reject_rewrite(result, error, message, "copy the other fields into it")
    else:
        result.updated_input = new_input


def reject_rewrite(result: Interpretation, error: str, message: str, fix: str) -> None:
    """Block the call because the input that the hook substitutes is invalid."""
    key = result.format.new_input[0].rpartition(".")[2]
    result.blocked = True
    result.crash = result.crash or f"its {key} is invalid ({error}), so the CLI rejects the call"
    result.report(rules.BAD_REWRITE, message, fix)


def show_user_message(result: Interpretation) -> None:
    """Show the answer's message to the user."""
    result.user_texts.append(result.fields.get(result.format.user_message, ""))


def report_user_message(result: Interpretation) -> None:
    """Report a message for the user when it is all that the hook says, since it may be meant for the model."""
    key = result.format.user_message
    if result.fields.get(key) and not result.stops and not any(result.model_texts):
        fix = f"if it should, {result.spec.how_to_add_context}"
        result.report(rules.SYSTEM_MESSAGE, f"{key} is for the user and never reaches the model", fix)


def report_unread_stderr(result: Interpretation, rule: Rule = rules.UNREAD_STDERR) -> None:
    """Report a hook that succeeds and prints only on stderr."""
    if result.exit_code == 0 and result.stderr and result.answer.kind is AnswerKind.EMPTY and not result.crash:
        fix = result.spec.how_to_block if result.spec.about_tool else result.spec.how_to_add_context
        result.report(rule, f"with exit status 0, stderr ({quote(result.stderr, 80)}) goes nowhere", fix)


def apply_halt(result: Interpretation) -> None:
    """Apply a request to end the turn."""
    on_halt, key = result.spec.on_halt, result.format.halt
    if not result.wants_halt or on_halt is Halt.INVALID:
        return
    request = f'"{key}": false'
    if on_halt is Halt.IGNORED:
        result.report(rules.HALT_IGNORED, f"{request} is ignored on {result.event}", result.spec.how_to_block, key=key)
        return
    reason = result.fields.get(result.format.halt_reason, "")
    result.user_texts.append(reason)
    if on_halt is Halt.REPLACES_RESULT:
        result.model_texts.append(result.truncated(result.reason or reason, result.spec.reason_limit))
        message = f"{request} does not end the turn in {result.title}, and only replaces the result of the call"
        result.report(rules.HALT_IGNORED, message, "tell the model to stop in the reason", key=key)
        return
    result.halted = True
    if on_halt is Halt.BLOCKS:
        result.blocked = True
    elif on_halt is Halt.ALLOWS_STOP:
        if result.blocked or result.decision is Decision.BLOCK:
            message = f"{request} lets the agent stop after all"
            result.report(rules.HALT_OVERRULES, message, "remove it to keep the agent going", key=key)
        result.blocked = False


def drop_context_of_blocked_request(result: Interpretation) -> None:
    """Drop context when the hook also blocks the request that would carry it."""
    if result.blocked and result.spec.on_halt is Halt.BLOCKS and not result.spec.delivers_reason:
        if any(result.model_texts):
            result.report(rules.CONTEXT_WITH_BLOCKED_PROMPT, "the context is dropped together with the blocked prompt")
        result.model_texts = []


def report_background(result: Interpretation, *, decided: bool) -> None:
    """Report what a hook loses by running in the background. `decided` says whether it tried to decide anything."""
    if decided:
        message = "an async hook cannot block or decide anything, because the CLI has moved on"
        result.report(rules.ASYNC_VERDICT, message)
    if any(result.later_texts):
        message = "an async hook's text misses this request and reaches only a later one, if any"
        result.report(rules.ASYNC_CONTEXT, message)


# The steps for a CLI that has no special cases.
STANDARD_STEPS: tuple[Step, ...] = (
    apply_timeout,
    report_unreadable_json,
    report_json_on_stderr,
    apply_context,
    apply_plain_text,
    apply_decision,
    report_exit_status,
    apply_rewrite,
    show_user_message,
    report_user_message,
    report_unread_stderr,
    apply_halt,
    drop_context_of_blocked_request,
)
