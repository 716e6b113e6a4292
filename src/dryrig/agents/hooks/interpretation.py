"""`Interpretation`, which collects the effect of one hook's output, and the `OutputRules` that drive it."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from dryrig.agents.hooks.answers import AnswerFormat, AnswerKind, lookup
from dryrig.agents.hooks.crashes import why_crashed
from dryrig.agents.hooks.events import EventKind, EventSpec, Halt
from dryrig.agents.hooks.tools import ToolMap
from dryrig.agents.plugin import Hook
from dryrig.core.diagnostics import Diagnostic, Rule
from dryrig.core.events import HookEffect
from dryrig.rules import hook_output as rules

OutputStream = Literal["stdout", "stderr"]
Step = Callable[["Interpretation"], None]


@dataclass(frozen=True, kw_only=True)
class OutputRules:
    """How one CLI reads a hook's exit status and output.

    Attributes:
        format: The syntax and keys of a JSON answer.
        steps: The functions that work out the effect, in order. See `dryrig.agents.hooks.steps`.
        answer_streams: The streams that may hold the answer. The first that is not empty is read.
        reason_streams: The streams that may hold the reason for a blocking exit status.
        needs_reason: Whether a blocking exit status is ignored when there is no reason.
        reads_json_on_failure: Whether a JSON answer counts with an exit status other than 0.
        answer_beats_status: Whether any JSON answer cancels a blocking exit status.
        context_limit: The length at which context is truncated, or 0 for no limit.
        truncate: Returns as much of a text as the model gets under a limit.
        truncation_message: Says what truncation does. `{limit}` is filled in.
        entry_keys: The keys of a hook's entry that change how its output is read.
    """

    format: AnswerFormat
    steps: tuple[Step, ...]
    answer_streams: tuple[OutputStream, ...] = ("stdout",)
    reason_streams: tuple[OutputStream, ...] = ("stderr",)
    needs_reason: bool = False
    reads_json_on_failure: bool = True
    answer_beats_status: bool = False
    context_limit: int = 0
    truncate: Callable[[str, int], str] = lambda text, limit: text[:limit]
    truncation_message: str = "the text is over {limit:,} characters, so the model gets only its start"
    entry_keys: tuple[str, ...] = ()

    def within(self, text: str, limit: int) -> str:
        """Return as much of `text` as the model gets under `limit`."""
        return self.truncate(text, limit) if limit else text


@dataclass(kw_only=True)
class Interpretation:
    """One firing of a hook, and the effect that the steps have found so far.

    `read` sets what the hook asks for: `answer`, `fields`, `decision`, `reason`, `wants_halt` and `status_blocks`. A
    step may change these to model a CLI that ignores a request. The steps then set what happens, in the attributes
    that are named after those of `HookEffect`.
    """

    title: str
    events: Mapping[str, EventSpec]
    tools: ToolMap
    output: OutputRules
    hook: Hook
    event: str
    payload: Mapping[str, Any]
    time_limit: float
    timed_out: bool

    def __post_init__(self) -> None:
        self.spec = self.events[self.event]
        self.format = self.output.format
        self.tool = str(self.payload.get("tool_name") or "")
        self.in_background = self.hook.is_async and self.spec.allows_async
        self.context_limit = self.output.context_limit
        self.blocked = self.asked = self.approved = self.halted = False
        self.updated_input: dict[str, Any] | None = None
        self.context = ""
        self.model_texts: list[str] = []
        self.later_texts: list[str] = []
        self.user_texts: list[str] = []
        self.diagnostics: list[Diagnostic] = []
        # The hook tried to block, with or without success.
        self.tried_to_block = False
        # A failing exit status needs no diagnostic of its own.
        self.status_explained = False
        # The remaining steps are skipped.
        self.is_final = False

    def read(self, exit_code: int | None, stdout: str, stderr: str) -> None:
        """Parse the hook's output, in place of any that was read before."""
        self.exit_code, self.stdout, self.raw_stderr = exit_code, stdout, stderr
        self.stderr = self.format.trim(stderr)
        self.crash = self.why_crashed()
        self.answer = self.format.parse(self.events, self.event, self.first_text(self.output.answer_streams))
        self.use_fields(self.answer.fields if exit_code == 0 or self.output.reads_json_on_failure else {})
        is_cancelled = self.output.answer_beats_status and self.answer.kind is AnswerKind.JSON
        self.status_blocks = self.has_blocking_status and not is_cancelled

    def use_fields(self, fields: Mapping[str, Any]) -> None:
        """Take `fields` as the keys of the answer that count."""
        self.fields = fields
        self.decision, self.reason = self.format.decision_in(self.event, fields)
        self.wants_halt = fields.get(self.format.halt) is False

    def get(self, *paths: str) -> Any:
        """Return the value at the first of the dotted `paths` that the answer has, or None."""
        return lookup(self.fields, *paths)

    def first_text(self, streams: tuple[OutputStream, ...]) -> str:
        """Return the trimmed text of the first of `streams` that has any."""
        texts = {"stdout": self.format.trim(self.stdout), "stderr": self.stderr}
        return next((texts[stream] for stream in streams if texts[stream]), "")

    @property
    def has_blocking_status(self) -> bool:
        """Whether the exit status is one that asks for a block."""
        return (-1 if self.exit_code is None else self.exit_code) in self.spec.blocking_statuses

    @property
    def stops(self) -> bool:
        """Whether the action is blocked or waits for the user."""
        return self.blocked or self.asked

    def why_crashed(self, *, blocks: bool = False) -> str:
        """Return why the hook counts as broken, or "". `blocks` says that any failing status blocks."""
        tool_input = self.payload.get("tool_input")
        path = self.tools.changed_file(tool_input) if isinstance(tool_input, Mapping) else self.payload.get("file_path")
        return why_crashed(
            self.exit_code,
            self.stdout,
            self.stderr,
            command=" ".join([self.hook.command, *(self.hook.args or ())]),
            checked_file=path if isinstance(path, str) else "",
            blocks=blocks,
        )

    def report(self, rule: Rule, message: str, fix: str = "", **data: str) -> None:
        """Record that a part of the output has no effect. `key` in `data` names the JSON key at fault."""
        diagnostic = rule.report(message, fix=fix).replace(data=data)
        if diagnostic not in self.diagnostics:
            self.diagnostics.append(diagnostic)

    def truncated(self, text: str, limit: int) -> str:
        """Return as much of `text` as the model gets under `limit`, and report any cut."""
        kept = self.output.within(text, limit)
        if kept != text:
            self.report(rules.CONTEXT_TOO_LONG, self.output.truncation_message.format(limit=limit))
        return kept

    def add_context(self, text: str) -> None:
        """Deliver `text` to the model as context."""
        self.context = self.truncated(text, self.context_limit)
        self.model_texts.append(self.context)

    def block(self, reason: str) -> None:
        """Apply an attempt to block, as far as the event allows."""
        spec = self.spec
        self.tried_to_block = self.status_explained = True
        if spec.can_block:
            self.blocked = True
            self.user_texts.append(reason)
        if spec.delivers_reason:
            self.model_texts.append(self.truncated(reason, spec.reason_limit))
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

    def effect(self) -> HookEffect:
        """Return the effect that the steps have found."""
        effect = HookEffect(
            blocked=self.blocked,
            asked=self.asked and not self.blocked,
            approved=self.approved and not self.blocked,
            halted=self.halted,
            model_text="\n".join(filter(None, self.model_texts)),
            later_text="\n".join(filter(None, self.later_texts)),
            user_text="\n".join(filter(None, self.user_texts)),
            updated_input=None if self.blocked else self.updated_input,
            crash=self.crash,
        )
        return effect.with_diagnostics(*self.diagnostics)
