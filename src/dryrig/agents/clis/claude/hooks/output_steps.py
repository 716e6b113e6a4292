"""How Claude Code reads a hook's output: the standard steps, with its own special cases between them."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import Any

from dryrig.agents.clis.claude.hooks import answers
from dryrig.agents.clis.claude.hooks.event_specs import SPECIFIC, Trait
from dryrig.agents.hooks import steps
from dryrig.agents.hooks.answers import AnswerKind, Decision, lookup, parse_json
from dryrig.agents.hooks.events import EventKind, Halt
from dryrig.agents.hooks.interpretation import Interpretation, OutputRules
from dryrig.agents.hooks.tools import is_mcp
from dryrig.core.events import as_sentence
from dryrig.rules import hook_output as rules

_PREVIEW_LENGTH = 2_000
# /model cuts each message at this length, of which its own framing of a failure takes a part.
_SWITCH_MESSAGE_LENGTH, _SWITCH_FRAMING_LENGTH = 2_000, 300
_MISSING_SCRIPT = re.compile(r"no such file|can't open", re.IGNORECASE)


def _preview(text: str, limit: int) -> str:
    """Return as much of a hook's context as the model gets. Lengths are in UTF-16 units, as in JavaScript."""
    units = text.encode("utf-16-le", "surrogatepass")
    if len(units) <= 2 * limit:
        return text
    preview = units[: 2 * _PREVIEW_LENGTH].decode("utf-16-le", "ignore")
    whole_lines = preview.rpartition("\n")[0]
    return whole_lines if len(whole_lines) > len(preview) / 2 else preview


def _json_object(result: Interpretation, text: str) -> dict[str, Any] | None:
    text = result.format.trim(text)
    try:
        return parse_json(text) if text.startswith("{") else None
    except ValueError:
        return None


def _asks_for_background(result: Interpretation) -> bool:
    """Return whether the first line is `{"async": true}`, which makes the CLI carry on without waiting."""
    return (_json_object(result, result.stdout.partition("\n")[0]) or {}).get("async") is True


def _fails_closed(result: Interpretation) -> bool:
    """Return whether a failure of the hook counts as a block, through `"onFailure": "block"` in its entry."""
    if result.hook.is_async or Trait.IGNORES_ON_FAILURE in result.spec.traits:
        return False
    return bool(result.hook.entry.get("onFailure", "continue") != "continue")


def recover_output(result: Interpretation) -> None:
    """Recover the hook's own output from a real run, where the CLI replaces stderr with its report of bad JSON."""
    stderr, exit_code = result.raw_stderr, result.exit_code
    if stderr.startswith("Failed to run: Hook returned incorrect event name") and not result.stdout:
        result.read(0, stderr.partition("Full stdout: ")[2], "")
    elif stderr.startswith(answers.REJECTION_REPORTS):
        result.read(exit_code, result.stdout, stderr.partition(f"Hook exited {exit_code} with stderr:\n")[2])


def decide_on_waiting(result: Interpretation) -> None:
    """Find out whether the CLI waits for the hook. It always waits for one that fails closed."""
    if _fails_closed(result):
        if result.timed_out:
            result.blocked = result.spec.can_block or result.spec.kind is EventKind.PERMISSION
            result.halted = result.spec.kind is EventKind.AFTER_TOOL_BATCH
    elif _asks_for_background(result):
        result.in_background = True
        if result.timed_out:
            result.timed_out = False
            result.read(0, result.stdout, result.raw_stderr)


def apply_background(result: Interpretation) -> None:
    """Read a background hook loosely: its whole output or else its first line of JSON, and only for later text."""
    if not result.in_background:
        return
    result.is_final = True
    objects = (_json_object(result, text) for text in (result.stdout, *result.stdout.split("\n")))
    data = next((found for found in objects if found is not None and "async" not in found), {})
    specific = data[SPECIFIC] if isinstance(data.get(SPECIFIC), dict) else {}
    if Trait.ASIDE not in result.spec.traits and result.event != "MessageDisplay":
        for text in (specific.get("additionalContext"), data.get("systemMessage")):
            if isinstance(text, str):
                result.later_texts.append(result.truncated(text, result.context_limit))
        if result.status_blocks and (result.spec.delivers_reason or result.hook.entry.get("asyncRewake")):
            result.later_texts.append(result.stderr)
    has_decision = "decision" in data or bool(specific.keys() & {"permissionDecision", "decision", "updatedInput"})
    steps.report_background(result, decided=result.status_blocks or has_decision or data.get("continue") is False)

    output = result.stdout.partition("\n")[2] if _asks_for_background(result) else result.stdout
    if result.diagnostics or not result.format.trim(output):
        return
    if result.answer.kind is AnswerKind.TEXT:
        result.report(rules.ASYNC_STDOUT, "an async hook's plain stdout never reaches the model")
    elif result.answer.data != {"async": True}:
        steps.report_unreadable_json(result)
        answers.report_ignored_keys(result)


def fail_closed(result: Interpretation) -> None:
    """Turn a failure into a block if the entry says so. The CLI drops the answer, and gives its own report instead."""
    if not _fails_closed(result):
        return
    answer = result.answer
    if result.spec.kind is EventKind.PERMISSION:
        denies = result.get(f"{SPECIFIC}.decision.behavior") == "deny"
    else:
        denies = result.get(f"{SPECIFIC}.permissionDecision") == "deny" or result.get("decision") == "block"
    if result.status_blocks or denies:
        return
    invalid = ""
    if result.hook.kind == "http" and answer.kind is AnswerKind.TEXT:
        invalid = "its response is not JSON"
    elif answer.error and answer.data.get("async") is not True:
        invalid = f"its output is invalid ({as_sentence(answer.error)})"
    if result.exit_code == 0 and not invalid:
        return
    crash = result.why_crashed(blocks=True) or invalid
    report = result.stderr if answer.kind is AnswerKind.WRONG_EVENT and result.exit_code else _failure_report(result)
    if result.spec.kind is EventKind.PERMISSION:
        denial = {"hookEventName": result.event, "decision": {"behavior": "deny", "message": report}}
        result.read(0, json.dumps({SPECIFIC: denial}), "")
    else:
        halt = {key: result.fields[key] for key in ("continue", "stopReason") if key in result.fields}
        result.read(2, json.dumps(halt) if result.wants_halt else "", report)
    result.crash = crash


def _failure_report(result: Interpretation) -> str:
    """Return the hook's own text in the CLI's report of its failure."""
    answer = result.answer
    if answer.kind is AnswerKind.WRONG_EVENT:
        named = result.events[lookup(answer.data, f"{SPECIFIC}.hookEventName")]
        return json.dumps(result.format.known_fields(answer.data, named.answer or {}), indent=2, ensure_ascii=False)
    stderr = "" if result.exit_code == 0 else result.stderr
    if answer.kind is not AnswerKind.INVALID:
        return stderr
    if result.event == "PreModelSwitch":
        stderr = ""  # It would follow the whole expected schema, which all but fills the message.
    if result.status_blocks:
        return stderr
    return result.format.trim(f"{json.dumps(answer.data, indent=2, ensure_ascii=False)}\n{stderr}")


def reject_http_text(result: Interpretation) -> None:
    """Discard an http hook's response if it is plain text."""
    if result.hook.kind == "http" and result.answer.kind is AnswerKind.TEXT:
        message = "the response is discarded because it is not JSON"
        result.report(rules.INVALID_OUTPUT, message, "answer with one JSON object or nothing")
        result.is_final = True


def remove_worktree(result: Interpretation) -> None:
    """Count any failure as a block, since the hook does the work itself."""
    result.blocked = result.exit_code != 0
    result.is_final = True


def create_worktree(result: Interpretation) -> None:
    """Take the last line of stdout as the worktree's path. Any failure is a block."""
    result.is_final = True
    if result.exit_code != 0:
        result.blocked = True
        result.model_texts.append(result.stderr)
    elif result.answer.kind is AnswerKind.TEXT:
        result.model_texts.append(result.format.trim(result.answer.text.rpartition("\n")[2]))
    else:
        result.blocked = True
        result.crash = result.crash or "it printed no path, so no worktree is made"
        message = "stdout is taken as the worktree's path, never as JSON"
        result.report(rules.INVALID_OUTPUT, message, "print the path as the last line")


def apply_text(result: Interpretation) -> None:
    """Deliver context and plain stdout. On a stop, context also keeps the agent going."""
    if Trait.ASIDE in result.spec.traits and result.exit_code != 0:
        result.use_fields({key: value for key, value in result.fields.items() if key != SPECIFIC})
    steps.apply_context(result)
    result.blocked = result.spec.kind.is_stop and bool(result.context)
    result.model_texts.append(result.get(f"{SPECIFIC}.initialUserMessage") or "")
    if result.spec.kind not in (EventKind.BEFORE_COMPACTION, EventKind.AFTER_COMPACTION):
        steps.apply_plain_text(result)


def ignore_blocking_status(result: Interpretation) -> None:
    """Apply the two cases in which exit status 2 does not pass on stderr as a block."""
    if not result.status_blocks or result.decision is Decision.BLOCK:
        return
    kind, forgives = result.answer.kind, Trait.FORGIVES_MISSING_SCRIPT in result.spec.traits
    if kind is AnswerKind.WRONG_EVENT and result.spec.kind in (EventKind.BEFORE_TOOL, EventKind.INLINE_COMMAND):
        result.decision, result.reason = Decision.BLOCK, ""
    elif kind is AnswerKind.WRONG_EVENT:
        result.status_blocks = False
        result.report(rules.INVALID_OUTPUT, "exit status 2 is discarded with the output", "correct hookEventName")
    elif forgives and kind is AnswerKind.EMPTY and _MISSING_SCRIPT.search(result.stderr):
        result.status_blocks = False
        message = f"exit status 2 is ignored on {result.event} when stderr reads like a missing script"
        fix = 'correct the path, or block with {"decision": "block", "reason": "..."}'
        result.report(rules.BLOCK_FORGIVEN, message, fix)


def apply_stderr(result: Interpretation) -> None:
    """Show a failing hook's stderr to the user, and report what a failure or a JSON block makes the CLI drop."""
    spec, answer = result.spec, result.answer
    if result.tried_to_block:
        lacks_reason = result.decision is Decision.BLOCK and not result.reason
        if lacks_reason and spec.delivers_reason and result.stderr and answer.kind is AnswerKind.JSON:
            result.report(rules.STDERR_WITH_JSON, "stderr is dropped when the JSON blocks")
    elif result.exit_code != 0 and not result.has_blocking_status:
        result.user_texts.append(result.stderr)
        if Trait.ASIDE in spec.traits and answer.kind is AnswerKind.JSON and answer.data.get(SPECIFIC):
            result.status_explained = True
            result.report(rules.OUTPUT_WITH_FAILURE, f"{SPECIFIC} is ignored with exit status {result.exit_code}")


def answer_permission_request(result: Interpretation) -> None:
    """Apply the nested `decision`, which is the only way to allow or deny a permission request."""
    if result.get("decision") == "approve" and not result.tried_to_block:
        fix = f'put "decision": {{"behavior": "allow"}} in {SPECIFIC}'
        result.report(rules.APPROVAL_IGNORED, '"approve" is ignored', fix)
    decision = result.get(f"{SPECIFIC}.decision")
    if not decision:
        return
    result.status_explained = True
    if decision["behavior"] == "allow":
        result.approved = True
        return
    result.blocked, result.halted = True, decision.get("interrupt", False)
    if not result.halted:
        result.model_texts.append(decision.get("message", ""))
        result.user_texts.append(decision.get("message", ""))


def replace_tool_output(result: Interpretation) -> None:
    """Give the model the hook's replacement for the tool's response, if it has the response's shape."""
    tool, specific = result.tool, result.get(SPECIFIC) or {}
    is_built_in = bool(tool) and not is_mcp(tool)
    required = result.tools.specs[tool].required_in_response if tool in result.tools.specs else {}
    for key in ("updatedToolOutput", "updatedMCPToolOutput"):
        if key not in specific:
            continue
        value = specific[key]
        fits = isinstance(value, dict) and all(isinstance(value.get(name), kind) for name, kind in required.items())
        if is_built_in and key == "updatedMCPToolOutput":
            message = f"{key} is ignored for {tool}, which is not an MCP tool"
            result.report(rules.BAD_REWRITE, message, "use updatedToolOutput")
        elif is_built_in and not fits:
            keys = f", with {', '.join(required)}" if required else ""
            message = f"{key} is ignored: it must be an object shaped like {tool}'s tool_response{keys}"
            result.report(rules.BAD_REWRITE, message)
        else:
            result.model_texts += _strings_in(value)
            return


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


def show_display_content(result: Interpretation) -> None:
    """Show the user the hook's replacement for a message."""
    result.user_texts.append(result.get(f"{SPECIFIC}.displayContent") or "")


def echo_compaction(result: Interpretation) -> None:
    """/compact shows each hook's result as the command's output, which the model then reads."""
    worked = result.exit_code == 0 and not result.answer.error
    if result.blocked or result.decision is Decision.BLOCK:
        shown = result.get("reason") or result.stderr
    elif worked:
        shown = result.truncated(result.answer.text, result.context_limit)
    else:
        shown = _failure_report(result)
    is_manual = result.payload.get("trigger") == "manual"
    if is_manual:
        result.user_texts = [shown]
    if is_manual or (result.spec.kind is EventKind.BEFORE_COMPACTION and worked and not result.blocked):
        result.model_texts.append(shown)
    elif worked and result.answer.kind is AnswerKind.TEXT:
        message = "stdout is dropped after an automatic compaction"
        result.report(rules.PLAIN_STDOUT, message, "use SessionStart, matcher compact")


def echo_model_switch(result: Interpretation) -> None:
    """/model, too, shows the model what its hooks printed and how they failed, each cut short."""
    texts = (*result.model_texts, result.get("systemMessage") or "")
    result.model_texts = [text[:_SWITCH_MESSAGE_LENGTH] for text in texts]
    if not result.blocked and result.answer.kind is not AnswerKind.JSON:
        result.model_texts.append(_failure_report(result)[: _SWITCH_MESSAGE_LENGTH - _SWITCH_FRAMING_LENGTH])


def apply_halt(result: Interpretation) -> None:
    """Apply `"continue": false`, and hold back the text that no request of the ended turn can carry."""
    spec, kind = result.spec, result.spec.kind
    if result.wants_halt and kind is EventKind.BEFORE_TOOL and result.asked and result.decision is Decision.ASK:
        result.wants_halt = False
        message = '"continue": false is ignored when "ask" is not answered yes'
        result.report(rules.HALT_IGNORED, message, 'use "deny" to end the turn', key="continue")
    steps.apply_halt(result)
    if kind is EventKind.AFTER_TOOL_BATCH and result.tried_to_block:
        result.halted = True
    if not result.halted or kind.is_prompt:
        return
    texts, result.model_texts = result.model_texts, []
    if result.wants_halt and spec.on_halt is not Halt.IGNORED:
        if kind in (EventKind.AFTER_TOOL, EventKind.INLINE_COMMAND) and any(texts):
            texts = []
            message = '"continue": false drops the hook\'s other text'
            result.report(rules.HALT_OVERRULES, message, 'put it in "stopReason"', key="continue")
        elif kind is EventKind.BEFORE_TOOL and not result.stops:
            message = '"continue": false ends the turn only after the tool has run'
            result.report(rules.HALT_TOO_LATE, message, spec.how_to_block, key="continue")
        texts.append(result.get("stopReason") or "")
    if kind is not EventKind.SUBAGENT_STOP:
        result.later_texts = texts


OUTPUT = OutputRules(
    format=answers.FORMAT,
    steps=(
        recover_output,
        decide_on_waiting,
        steps.apply_timeout,
        apply_background,
        fail_closed,
        reject_http_text,
        steps.by_event({"WorktreeCreate": create_worktree, "WorktreeRemove": remove_worktree}),
        steps.report_unreadable_json,
        answers.report_ignored_keys,
        steps.report_json_on_stderr,
        apply_text,
        ignore_blocking_status,
        steps.apply_decision,
        apply_stderr,
        steps.by_event({"PermissionRequest": answer_permission_request}),
        steps.report_exit_status,
        steps.apply_rewrite,
        steps.by_event({"PostToolUse": replace_tool_output, "MessageDisplay": show_display_content}),
        steps.show_user_message,
        steps.by_event(
            {"PreCompact": echo_compaction, "PostCompact": echo_compaction, "PreModelSwitch": echo_model_switch},
            default=steps.report_user_message,
        ),
        steps.report_unread_stderr,
        apply_halt,
        steps.drop_context_of_blocked_request,
    ),
    context_limit=10_000,
    truncate=_preview,
    truncation_message=(
        "the text is over {limit:,} characters, so the model gets only a file's path and at most the first "
        f"{_PREVIEW_LENGTH:,}"
    ),
    entry_keys=("onFailure",),
)
