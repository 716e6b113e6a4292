"""`Interpretation`, which works out the effect of one hook's exit status and output."""

import itertools
import re
from collections.abc import Iterator, Mapping
from typing import Any

from dryrig.agents.hooks.answers import AnswerKind, AnswerParser, Decision, lookup
from dryrig.agents.hooks.crashes import why_crashed
from dryrig.agents.hooks.events import EventKind, EventSpec, Halt, Schema
from dryrig.agents.hooks.tools import ToolMap
from dryrig.agents.plugin import Hook
from dryrig.core.diagnostics import Diagnostic, Rule
from dryrig.core.events import HookEffect
from dryrig.core.text import quote
from dryrig.rules import hook_output as rules
from dryrig.rules.layout import IGNORED_KEY

MAX_KEYS_REPORTED = 12
LIKE_DECISION = r"(?i)block(ed)?|den(y|ied)|allow(ed)?|approved?|ok|permission|action|behaviou?r|verdict"


class Interpretation:
    """One firing of a hook. Each CLI has a subclass, which overrides the steps in which that CLI differs.

    `read` sets what the hook asks for: `answer`, `fields`, `decision`, `reason`, `wants_halt` and `status_blocks`.
    `apply` then sets what happens, in the attributes that are named after those of `HookEffect`.
    """

    parser_type = AnswerParser
    needs_reason = False  # A blocking exit status is ignored if there is no reason.
    context_limit = 0  # The length at which context is truncated, if any.
    entry_keys: tuple[str, ...] = ()  # The keys of a hook's entry that change how its output is read.
    wake_key = ""  # The key of an entry with which an async hook may wake the model.

    def __init__(
        self, title: str, events: Mapping[str, EventSpec], tools: ToolMap, hook: Hook, payload: Mapping[str, Any]
    ) -> None:
        self.title, self.tools, self.hook, self.payload = title, tools, hook, payload
        self.event: str = payload["hook_event_name"]
        self.spec, self.parser = events[self.event], self.parser_type(events, self.event)
        self.tool = str(payload.get("tool_name") or "")
        self.in_background = hook.is_async and self.spec.allows_async
        self.blocked = self.asked = self.approved = self.halted = self.tried_to_block = False
        self.updated_input: dict[str, Any] | None = None
        self.context = ""
        self.model_texts: list[str] = []
        self.later_texts: list[str] = []
        self.user_texts: list[str] = []
        self.diagnostics: list[Diagnostic] = []

    def run(self, exit_code: int | None, stdout: str, stderr: str, timed_out_after: float | None = None) -> None:
        self.read(exit_code, stdout, stderr)
        if timed_out_after is None:
            self.apply()
            return
        fix = rules.TIMEOUT.fix
        if self.spec.max_timeout:
            fix += f", to at most {self.spec.max_timeout:g} s"
        self.report(rules.TIMEOUT, f"the CLI gives up after {timed_out_after:g} s and discards the output", fix)
        self.crash = f"it timed out after {timed_out_after:g} s"

    def effect(self) -> HookEffect:
        return HookEffect(
            blocked=self.blocked,
            asked=self.asked and not self.blocked,
            approved=self.approved and not self.blocked,
            halted=self.halted,
            model_text="\n".join(filter(None, self.model_texts)),
            later_text="\n".join(filter(None, self.later_texts)),
            user_text="\n".join(filter(None, self.user_texts)),
            updated_input=None if self.blocked else self.updated_input,
            crash=self.crash,
        ).with_diagnostics(*self.diagnostics)

    def read(self, exit_code: int | None, stdout: str, stderr: str) -> None:
        """Parse the hook's output, in place of any that was read before."""
        self.exit_code, self.stdout, self.stderr = exit_code, stdout, self.parser.trim(stderr)
        self.status_blocks = (-1 if exit_code is None else exit_code) in self.spec.blocking_statuses
        self.failed = exit_code != 0 and not self.status_blocks
        self.crash = self.why_crashed()
        self.answer = self.parser.parse(stdout)
        self.use_fields(self.answer.fields)

    def use_fields(self, fields: Mapping[str, Any]) -> None:
        """Take `fields` as the keys of the answer that count."""
        self.fields = fields
        self.decision, self.reason = self.parser.decision_in(fields)
        self.wants_halt = fields.get("continue") is False

    def get(self, *paths: str) -> Any:
        """Return the value at the first of the dotted `paths` that the answer has, or None."""
        return next((value for path in paths if (value := lookup(self.fields, path)) is not None), None)

    @property
    def stops(self) -> bool:
        return self.blocked or self.asked

    def why_crashed(self, *, blocks: bool = False) -> str:
        tool_input = self.payload.get("tool_input")
        path = self.tools.changed_file(tool_input) if isinstance(tool_input, Mapping) else self.payload.get("file_path")
        command, file = self.hook.command_text, path if isinstance(path, str) else ""
        return why_crashed(self.exit_code, self.stdout, self.stderr, command=command, checked_file=file, blocks=blocks)

    def report(self, rule: Rule, message: str, fix: str = "", **data: str) -> None:
        """Record that a part of the output has no effect. `key` in `data` names the JSON key at fault."""
        diagnostic = rule.report(message, fix=fix).replace(data=data)
        if diagnostic not in self.diagnostics:
            self.diagnostics.append(diagnostic)

    def truncate(self, text: str, limit: int) -> str:
        """Return as much of `text` as the model gets under `limit`, and report any cut."""
        return text

    def apply(self) -> None:
        """Apply the output of a hook that ended in time."""
        self.report_unreadable_json()
        if self.answer.kind is not AnswerKind.JSON and self.stderr and self.parser.contains_answer(self.stderr):
            outcome = "passed on as text" if self.status_blocks else "ignored"
            self.report(rules.JSON_ON_STDERR, f"the JSON on stderr is {outcome}, because only stdout is read as JSON")
        self.apply_context()
        self.apply_plain_text()
        self.apply_decision()
        self.report_exit_status()
        self.apply_rewrite()
        self.user_texts.append(self.fields.get("systemMessage", ""))
        self.report_user_message()
        self.report_unread_stderr(rules.UNREAD_STDERR)
        self.apply_halt()
        self.drop_context_of_blocked_request()

    def report_discarded(self, error: Diagnostic, rule: Rule | None = None) -> None:
        """Report that the answer is discarded because of `error`, under `rule` if that differs from its own."""
        error = error.replace(message=f"{self.answer.rejected_part} is discarded because {error.message}")
        self.diagnostics.append(error.replace(code=rule.code, severity=rule.severity) if rule else error)

    def report_unreadable_json(self) -> None:
        """Report JSON on stdout that the CLI rejects, reads only in part, or reads as plain text."""
        answer = self.answer
        if answer.error:
            self.report_discarded(answer.error)
        elif answer.kind is AnswerKind.JSON:
            self.report_ignored_keys()
        elif answer.kind is AnswerKind.TEXT and self.parser.contains_answer(answer.text):
            cause = "the JSON is read as plain text, so none of its keys apply, because stdout has other text around it"
            self.report(rules.TEXT_AROUND_JSON, cause)
        elif answer.kind is AnswerKind.TEXT and re.match(r'\{\s*"', answer.text) and not answer.text.endswith("}"):
            cause = "stdout starts like JSON but does not end with }, so it is read as plain text"
            self.report(rules.UNFINISHED_JSON, cause)

    def report_ignored_keys(self) -> None:
        """Report the keys of a valid answer that the CLI does not read. They are often another CLI's."""
        for key in itertools.islice(_unknown_keys(self.answer.data, self.parser.schema), MAX_KEYS_REPORTED):
            if re.fullmatch(LIKE_DECISION, key) or key.lower().endswith("decision"):
                rule, fix = rules.IGNORED_VERDICT, self.spec.how_to_block
            elif key.lower().endswith("context"):
                rule, fix = rules.IGNORED_CONTEXT, self.spec.how_to_add_context
            else:
                rule, fix = IGNORED_KEY, ""
            self.report(rule, f"{self.title} ignores the key {quote(key, 60)} on {self.event}", fix, key=key)

    def add_context(self, text: str) -> None:
        self.context = self.truncate(text, self.context_limit)
        self.model_texts.append(self.context)

    def apply_context(self) -> None:
        text = self.get(*self.parser.context_paths)
        if text and self.spec.delivers_context:
            self.add_context(text)
        elif text:
            message = "the context is accepted but not delivered"
            self.report(rules.CONTEXT_UNDELIVERED, message, self.spec.how_to_add_context)

    def apply_plain_text(self) -> None:
        """Deliver plain stdout, or report why the model does not get it."""
        if self.answer.kind is not AnswerKind.TEXT:
            return
        if self.spec.delivers_stdout and self.exit_code == 0:
            self.add_context(self.answer.text)
        elif self.parser.contains_answer(self.answer.text):
            return  # report_unreadable_json covers it.
        elif self.status_blocks and self.spec.can_object:
            self.report(rules.REASON_ON_STDOUT, f"stdout is dropped with exit status {self.exit_code}")
        elif self.spec.delivers_stdout:
            self.report(rules.STDOUT_WITH_FAILURE, f"plain stdout is dropped with exit status {self.exit_code}")
        else:
            message = f"plain stdout does not reach the model on {self.event}"
            self.report(rules.PLAIN_STDOUT, message, self.spec.how_to_add_context)

    def apply_decision(self) -> None:
        """A block in the JSON beats a blocking exit status, which beats any other decision."""
        if self.decision is Decision.BLOCK:
            self.block(self.reason)
        elif self.status_blocks and self.needs_reason and self.spec.can_object and not self.stderr:
            message = f"{self.title} ignores exit status {self.exit_code} when stderr is empty"
            if self.answer.text:
                message += ", and stdout is not read"
            self.report(rules.BLOCK_WITHOUT_REASON, message, "print the reason on stderr, as in: echo 'why' >&2")
        elif self.status_blocks:
            self.block(self.stderr)
        elif self.decision is Decision.APPROVE:
            self.approved = True
        elif self.decision is Decision.DEFER:
            self.asked = self.halted = True
        elif self.decision is Decision.ASK:
            self.asked = True
            self.user_texts.append(self.reason)
            # With nobody to answer, the CLI tells the model why the action did not take place.
            self.model_texts.append(self.reason)

    def block(self, reason: str) -> None:
        """Apply an attempt to block, as far as the event allows."""
        spec, self.tried_to_block = self.spec, True
        if spec.can_block:
            self.blocked = True
            self.user_texts.append(reason)
        if spec.delivers_reason:
            self.model_texts.append(self.truncate(reason, spec.reason_limit))
        if not spec.can_object:
            if not self.crash:
                self.report(rules.CANNOT_BLOCK, "the block is ignored", spec.how_to_block)
        elif spec.kind in (EventKind.AFTER_TOOL, EventKind.AFTER_TOOL_FAILURE):
            message = f"{self.event} comes after the call, so nothing is blocked"
            if spec.on_halt is Halt.REPLACES_RESULT:
                self.user_texts.append(reason)
                message += " and the reason replaces its result"
            if not self.in_background:
                self.report(rules.TOO_LATE, message)

    def report_exit_status(self) -> None:
        """Report a failing exit status that blocks nothing, unless the hook crashed."""
        if self.failed and not (self.tried_to_block or self.crash or self.stops):
            message = f"exit status {self.exit_code} blocks nothing"
            if self.stderr:
                message += f" and stderr ({quote(self.stderr, 80)}) is not for the model"
            self.report(rules.EXIT_STATUS, message, self.spec.how_to_block)

    def apply_rewrite(self) -> None:
        new_input = self.get(*self.parser.new_input_paths)
        if new_input is None or self.blocked or self.decision is Decision.DEFER:
            return
        original = self.payload.get("tool_input")
        if error := self.tools.input_error(self.tool, new_input, original if isinstance(original, Mapping) else None):
            message = f"the new input replaces the whole input, and {error}"
            self.reject_rewrite(error, message, "copy the other fields into it")
        else:
            self.updated_input = new_input

    def reject_rewrite(self, error: str, message: str, fix: str) -> None:
        """Block the call because the input that the hook substitutes is invalid."""
        key = self.parser.new_input_paths[0].rpartition(".")[2]
        self.blocked = True
        self.crash = self.crash or f"its {key} is invalid ({error}), so the CLI rejects the call"
        self.report(rules.BAD_REWRITE, message, fix)

    def report_user_message(self) -> None:
        """Report a message for the user when it is all that the hook says, since it may be meant for the model."""
        if self.fields.get("systemMessage") and not self.stops and not any(self.model_texts):
            fix = f"if it should, {self.spec.how_to_add_context}"
            self.report(rules.SYSTEM_MESSAGE, "systemMessage is for the user and never reaches the model", fix)

    def report_unread_stderr(self, rule: Rule) -> None:
        if self.exit_code == 0 and self.stderr and self.answer.kind is AnswerKind.EMPTY and not self.crash:
            fix = self.spec.how_to_block if self.spec.about_tool else self.spec.how_to_add_context
            self.report(rule, f"with exit status 0, stderr ({quote(self.stderr, 80)}) goes nowhere", fix)

    def apply_halt(self) -> None:
        if not self.wants_halt:
            return
        spec, request, reason = self.spec, '"continue": false', self.fields.get("stopReason", "")
        if spec.on_halt is Halt.IGNORED:
            self.report(rules.HALT_IGNORED, f"{request} is ignored on {self.event}", spec.how_to_block, key="continue")
            return
        self.user_texts.append(reason)
        if spec.on_halt is Halt.REPLACES_RESULT:
            text = self.parser.trim(self.get("reason")) or reason
            self.model_texts.append(self.truncate(text, spec.reason_limit))
            message = f"{request} does not end the turn in {self.title}, and only replaces the result of the call"
            self.report(rules.HALT_IGNORED, message, "tell the model to stop in the reason", key="continue")
            return
        self.halted = True
        if spec.on_halt is Halt.BLOCKS:
            self.blocked = True
        elif spec.on_halt is Halt.ALLOWS_STOP and (self.blocked or self.decision is Decision.BLOCK):
            self.blocked = False
            message = f"{request} lets the agent stop after all"
            self.report(rules.HALT_OVERRULES, message, "remove it to keep the agent going", key="continue")

    def drop_context_of_blocked_request(self) -> None:
        if self.blocked and self.spec.on_halt is Halt.BLOCKS and not self.spec.delivers_reason:
            if any(self.model_texts):
                message = "the context is dropped together with the blocked prompt"
                self.report(rules.CONTEXT_WITH_BLOCKED_PROMPT, message)
            self.model_texts = []

    def report_background(self, *, tried_to_decide: bool) -> None:
        """Report what a hook loses by running in the background."""
        if tried_to_decide:
            message = "an async hook cannot block or decide anything, because the CLI has moved on"
            self.report(rules.ASYNC_VERDICT, message)
        if any(self.later_texts):
            message = "an async hook's text misses this request and reaches only a later one, if any"
            self.report(rules.ASYNC_CONTEXT, message)


def _unknown_keys(data: Mapping[str, Any], schema: Schema) -> Iterator[str]:
    """Yield the keys that `schema` lacks. For an unknown object, yield the keys in it instead."""
    for key, value in data.items():
        if key not in schema:
            inner_keys = list(value) if isinstance(value, dict) else []
            yield from inner_keys or [key]
        elif isinstance(schema[key], dict) and isinstance(value, dict):
            yield from _unknown_keys(value, schema[key])
