"""Findings about a hook's answers: the parts that the CLI ignores, and decisions that cannot be intended.

The hook engine says what was ignored. This module decides whether the hook meant it to count. The hook's behaviour
decides which findings there are and which are errors; its wording only chooses between a note and a warning.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator

from dryrig.agents.hooks.events import EventKind
from dryrig.audit.hooks.detectors import wording
from dryrig.audit.hooks.record import Goal, HookRecord
from dryrig.core.diagnostics import Diagnostic, Rule, Severity
from dryrig.explore.observation import Compared, Exited, FieldRead, InputRead
from dryrig.explore.run import Run
from dryrig.rules import hook_output as ignored
from dryrig.rules import hooks, layout, rule_of

_UNKNOWN_KEYS = (
    *(ignored.IGNORED_VERDICT, ignored.IGNORED_CONTEXT, ignored.IGNORED_REASON),
    *(ignored.IGNORED_ANSWER, ignored.IGNORED_TEXT, layout.IGNORED_KEY),
)
_STRING = re.compile(r'"(?:[^"\\]|\\.)*+"')
_DENIAL = re.compile(
    r"""(?i)(?:decision|action|behaviou?r|verdict|permission|status|result|outcome)["']?\s*:\s*"""
    r"""["']?(?:block|den[yi]|reject|refuse|ask|stop|abort)|["'](?:block|den[yi])\w*["']\s*:\s*true"""
    r"""|["'](?:allow|approve|ok|continue|permi)\w*["']\s*:\s*false"""
)
_MAX_OUTPUT = 40_000


def detect_ignored_output(record: HookRecord) -> Iterator[Diagnostic]:
    """Yield the findings for the most serious loss of each run. The losses of one run mostly have one cause."""
    for run in record.runs:
        if run.abandoned or _echoes_event(run) or (run.effect.crash and not run.ignored(ignored.BAD_REWRITE)):
            continue
        candidates = (_LossClassifier(record, run, loss).classify() for loss in run.effect.diagnostics)
        yield from min(filter(None, candidates), key=_seriousness, default=[])


def detect_misbehaviour(record: HookRecord) -> Iterator[Diagnostic]:
    """Yield findings for a guard that blocks everything or nothing, and a stop hook that ends the turn."""
    events = record.events
    if events.is_guard:
        yield from _blocks_everything(record)
    for run in record.runs:
        if events.is_stop and run.effect.halted and (text := run.effect.user_text):
            message = '"continue": false does not keep the agent working: it ends the turn and tells only the user'
            severity = warning_if(wording.instructs(text) and not wording.addresses_user(text))
            finding = hooks.HOOK_BLOCK_IGNORED.report(message, severity=severity, fix=events.spec.how_to_block)
            yield record.cite(finding, run, "continue", goal="block")


def _blocks_everything(record: HookRecord) -> Iterator[Diagnostic]:
    events = record.events
    guarded = [run for run in record.ordinary if events.target(run.event) not in ("other", "none")]
    for target in sorted({events.target(run.event) for run in guarded}):
        runs = [run for run in guarded if events.target(run.event) == target]
        if all(run.blocked or (run.effect.halted and not run.effect.crash) for run in runs):
            asks = runs[0].effect.asked and not runs[0].effect.halted
            is_choice = events.is_narrow or asks or not all(run.effect.stops for run in guarded)
            # A hook that does not look at its event turns a tool off on purpose.
            looks = any(isinstance(step, Compared | FieldRead | InputRead) for step in runs[0].observation.steps)
            is_choice = is_choice or (bool(runs[0].observation.steps) and not looks and bool(events.hook.matcher))
            tries = (*record.runs, *filter(None, [record.retry]))
            has_state = any(run.scenario.state and run.tool == runs[0].tool and not run.effect.stops for run in tries)
            message = f"the hook blocks every ordinary {target}, including harmless ones"
            finding = hooks.HOOK_BLOCKS_EVERYTHING.report(message, severity=warning_if(not (is_choice or has_state)))
            yield record.cite(finding, runs[0], *text_patterns(runs[0].effect.user_text), exit_pattern(2), goal="allow")


def warning_if(is_intended: object) -> Severity:
    """Return the severity of a finding that depends on a guess at the hook's intent."""
    return "warning" if is_intended else "note"


def exit_pattern(status: int | None) -> str:
    """Return a pattern for the source line that exits with `status`."""
    return rf"(?:\bexit|[eE]xit\(|exitCode =|\breturn)\s*{status}\b"


def text_patterns(text: str) -> list[str]:
    """Return patterns for the source line that printed `text`: its longest phrases, then its longest words."""
    phrases = re.findall(r"[^\W_][\w .,-]{6,40}", text[:2_000])
    words = re.findall(r"\w{6,40}", text[:2_000])
    return [re.escape(part.strip()) for parts in (phrases, words) for part in sorted(parts, key=len, reverse=True)[:4]]


def _echoes_event(run: Run) -> bool:
    """Some hooks print their input, as a filter would. That means nothing and does no harm."""
    try:
        return not run.exit_code and json.loads(run.stdout) == run.payload
    except (ValueError, RecursionError):
        return False


def _seriousness(findings: list[Diagnostic]) -> tuple[bool, bool]:
    return min((finding.severity == "note", finding.data["goal"] != "block") for finding in findings)


def _without_sentences(output: str) -> str:
    """Return JSON, valid or not, with every string that has a space emptied."""
    return _STRING.sub(lambda string: '""' if " " in string[0] else string[0], output[:_MAX_OUTPUT])


class _LossClassifier:
    """Turns one ignored part of one run's output into findings."""

    def __init__(self, record: HookRecord, run: Run, loss: Diagnostic) -> None:
        self.record, self.run, self.loss = record, run, loss
        self.rule, self.events, self.effect = rule_of(loss), record.events, run.effect
        # At the end of a turn, or outside one, a statement or advice is for the user.
        self.is_mid_turn = self.events.reaches_model and not self.events.is_stop
        # A hook with no work to report on must mean its text as its purpose.
        has_effect = not record.is_idle
        self.only_prints = not has_effect and not record.source.can_write

    def classify(self) -> list[Diagnostic]:
        """If the intent is unclear, there is a finding for each reading, and at most one is above a note."""
        if self.rule is ignored.EXIT_STATUS:
            return self.wrong_exit_status()
        if self.rule is ignored.SYSTEM_MESSAGE:
            return self.message_to_user()
        if self.rule in (ignored.PLAIN_STDOUT, ignored.REASON_ON_STDOUT) and not self.effect.stops:
            return self.dropped_text(self.run.stdout)
        if self.rule is ignored.UNREAD_STDERR and not self.effect.stops:
            return self.dropped_text(self.run.stderr)
        finding = self.dropped_answer()
        return [finding] if finding else []

    def dropped_answer(self) -> Diagnostic | None:
        rule, run, events = self.rule, self.run, self.events
        output = run.stderr if rule is ignored.JSON_ON_STDERR else run.stdout
        is_denial = _DENIAL.search(_without_sentences(output))
        wakes_model = events.hook.entry.get(events.dialect.output.wake_key)
        if rule in _UNKNOWN_KEYS and run.payload["session_id"] in output:
            return None  # The hook passes its event on, which some authors believe is expected.
        if rule is ignored.ASYNC_VERDICT and (wakes_model or not self.events.can_stop):
            return None
        if rule is ignored.CANNOT_BLOCK and events.is_briefing and run.stderr:
            cause = f"on {events.hook.event}, exit status 2 blocks nothing and shows stderr only to the user"
            self.loss = self.loss.replace(message=cause, fix=events.spec.how_to_add_context)
            return self.context_lost(warning_if(not wording.addresses_user(run.stderr)), run.stderr)
        if rule is ignored.LONE_REASON and self.events.can_stop and not run.acted and not is_denial:
            reason = "".join(re.findall(r'[rR]eason"\s*:\s*"([^"]*)', output))
            is_intended = wording.instructs(reason) if events.is_stop else wording.refuses(reason)
            return self.block_ignored(warning_if(is_intended))
        if "block" in rule.loses:
            is_certain = rule is not ignored.CANNOT_BLOCK or events.spec.kind is EventKind.PERMISSION
            return self.block_ignored("error" if is_certain else "warning")
        may_hold_decision = "json" in rule.loses or "decision" in rule.loses or rule is layout.IGNORED_KEY
        if may_hold_decision and is_denial and not self.effect.stops:
            return self.block_ignored("error") if self.events.can_stop or not self.run.told_model else None
        if "json" in rule.loses:
            return self.discarded_json(output)
        if "reason" in rule.loses and self.effect.stops:
            if self.run.told_model or self.effect.user_text:
                return None
            lead = "the hook blocks, but nobody is told why"
            return self.report(hooks.HOOK_REASON_LOST, "warning", lead, "tell", run.stdout)
        if "context" in rule.loses and not self.run.told_model:
            return self.context_lost("error", output)
        if "text" in rule.loses and not self.run.told_model:
            is_intended = events.is_briefing or wording.instructs(output) or self.is_only_effect(output)
            return self.context_lost(warning_if(is_intended), output)
        if "other" in rule.loses:
            return self.report(hooks.HOOK_OUTPUT_IGNORED, "error" if rule is ignored.BAD_REWRITE else "warning")
        if rule is ignored.CONTEXT_TOO_LONG and run.kind != "combined":
            severity: Severity = "error" if run.is_ordinary else "warning"
            return self.report(hooks.HOOK_CONTEXT_CUT, severity, "most of the hook's context is cut", "tell")
        if rule in (ignored.ASYNC_CONTEXT, ignored.ASYNC_STDOUT) and events.reaches_model:
            is_intended = events.is_briefing and not wording.is_log(output) and not wakes_model
            return self.context_lost(warning_if(is_intended), output)
        return None

    def discarded_json(self, output: str) -> Diagnostic | None:
        if self.rule is ignored.JSON_ON_STDERR and (self.run.acted or self.run.stdout.startswith("{")):
            return None
        keys = " ".join(re.findall(r"""(?<![^\s{,"'])(\w{1,40})["']?\s*:""", _without_sentences(output))).lower()
        if self.rule is not ignored.INVALID_OUTPUT:
            if self.run.told_model or self.effect.stops:
                return self.report(hooks.HOOK_OUTPUT_IGNORED, "warning", "the model gets raw JSON")
            if not re.search("context|updated|systemmessage", keys):
                return self.report(hooks.HOOK_OUTPUT_IGNORED, "note")
        if "context" in keys and not self.effect.stops:
            return self.context_lost("error", output)
        return self.report(hooks.HOOK_OUTPUT_IGNORED, "warning")

    def wrong_exit_status(self) -> list[Diagnostic]:
        run, record, text = self.run, self.record, self.run.stderr or self.run.stdout
        is_explicit = record.source.has(exit_pattern(run.exit_code))
        # Made-up state may be invalid, which a hook may fairly report as a failure.
        if (not run.is_ordinary and record.always_fails) or run.scenario.files or run.scenario.home or run.scenario.env:
            return []
        if run.scenario.fake_programs:
            # A failed check may be meant to block, but a status that is merely passed on shows no intent.
            is_meant = self.events.can_stop and any(step.at.file for step in run.observation.of(Exited))
            return [self.block_ignored("warning")] if is_meant and is_explicit and text and not record.blocked else []
        is_selective = any(other.exit_code == 0 for other in record.runs) and (is_explicit or not run.is_ordinary)
        if self.events.can_stop and text and is_selective:
            # The hook singles out some events and says why, as a guard does.
            return [self.block_ignored(warning_if(not wording.is_advisory(text)) if record.blocked else "error")]
        if not run.is_ordinary:
            if self.events.can_stop and is_explicit:
                return [self.block_ignored(warning_if(not record.blocked))]
            if self.events.is_review and text:
                return [self.context_lost(warning_if(is_explicit), text)]
            return []
        if not (text and is_explicit and self.events.can_object):
            return [self.failure(text, is_explicit=is_explicit)]
        if self.events.is_guard:
            is_intended = wording.forbids(text)
        else:
            is_intended = not wording.reports_missing(text) and not wording.addresses_user(text)
        severity = warning_if(is_intended)
        lost = self.block_ignored(severity) if self.events.can_stop else self.context_lost(severity, text)
        return [lost, self.failure(text, is_explicit=True, is_explained=is_intended)]

    def failure(self, text: str, *, is_explicit: bool, is_explained: bool = False) -> Diagnostic:
        cause = f"the hook exits with status {self.run.exit_code} on an ordinary input, which the CLI shows as an error"
        fix = "exit with status 0 when there is nothing to say"
        is_notice = wording.addresses_user(text) and not wording.reports_missing(text)
        is_harmless = is_explained or is_notice or self.record.acted
        if not text and not is_explicit and self.record.source.has(r"\bset -\w*e|-o errexit"):
            cause += "; under `set -e` a test that finds nothing, such as grep, ends the script early"
            fix, is_harmless = "add `|| true` to commands that may find nothing", False
        self.loss = self.loss.replace(message=cause, fix=fix)
        return self.report(hooks.HOOK_CRASHED, warning_if(not is_harmless))

    def dropped_text(self, text: str) -> list[Diagnostic]:
        """Classify plain text that goes nowhere. Most often it is a log."""
        run, events, words = self.run, self.events, self.without_input(text)
        if run.acted or not words.strip():
            return []
        is_only_effect = self.is_only_effect(words)
        findings, is_refusal = [], False
        if self.events.can_stop and (events.is_stop or not run.is_ordinary):
            is_selective = events.is_guard and is_only_effect and self.record.source.can_block
            is_refusal = wording.refuses(words) or (is_selective and not wording.is_advisory(words))
            findings.append(self.block_ignored(warning_if(is_refusal), events.spec.how_to_block))
        is_instruction = wording.instructs(words) and not wording.addresses_user(words)
        quotes_input = bool(run.text and re.search(rf"(?<!\w){re.escape(run.text)}(?!\w)", text))
        may_brief = self.is_mid_turn and self.only_prints
        is_statement = may_brief and wording.is_statement(words, needs_full_stop=quotes_input)
        is_clear = not wording.is_banner(words) if events.is_briefing else wording.is_english(words) or is_only_effect
        is_intended = is_instruction or (events.is_guard and is_only_effect) or (is_statement and is_clear)
        return [*findings, self.maybe_for_model(text, is_intended and not is_refusal and not self.record.acted)]

    def message_to_user(self) -> list[Diagnostic]:
        text, run, events = self.effect.user_text, self.run, self.events
        if run.acted:
            return []
        findings, is_refusal = [], False
        if events.is_guard and not run.is_ordinary:
            is_refusal = wording.refuses(self.without_input(text))
            severity = warning_if(is_refusal and not self.record.blocked)
            findings.append(self.block_ignored(severity, events.spec.how_to_block))
        if not self.is_mid_turn:
            return findings
        is_on_every_prompt = events.is_guard and events.is_briefing and run.is_ordinary
        is_notice = wording.is_banner(text) or wording.is_personal(text)
        is_briefing = is_on_every_prompt or (events.is_briefing and self.only_prints and not is_notice)
        is_intended = wording.instructs(text) or (is_briefing and wording.is_statement(text))
        is_for_user = wording.addresses_user(text) or wording.is_advisory(text)
        knows_how = any(other.effect.model_text for other in self.record.runs)
        return [*findings, self.maybe_for_model(text, is_intended and not (is_refusal or is_for_user or knows_how))]

    def is_only_effect(self, text: str) -> bool:
        """Return whether only a derived input causes `text`, in a hook that does nothing else."""
        is_quiet = any(run.is_silent and not run.exit_code for run in self.record.ordinary)
        return not self.run.is_ordinary and is_quiet and self.only_prints and not wording.is_log(text)

    def without_input(self, text: str) -> str:
        """Remove the audit's own words from the text of a hook that echoes its input."""
        sent = self.run.text
        if self.run.kind == "combined":
            return "\n".join(line for line in text.splitlines() if line.count(" ; ") < 2 and line not in sent)
        return text.replace(sent, "") if len(sent.split()) > 1 else text

    def block_ignored(self, severity: Severity, fix: str = "") -> Diagnostic:
        lead = "the hook does not block" if severity == "note" else "the hook tries to block but does not"
        return self.report(hooks.HOOK_BLOCK_IGNORED, severity, lead, "block", fix=fix)

    def context_lost(self, severity: Severity, text: str, fix: str = "") -> Diagnostic:
        lead = "the model does not get the hook's text"
        return self.report(hooks.HOOK_CONTEXT_LOST, severity, lead, "tell", text, fix)

    def maybe_for_model(self, text: str, is_intended: bool) -> Diagnostic:
        how = self.events.spec.how_to_add_context
        if is_intended:
            return self.context_lost("warning", text, how)
        return self.context_lost("note", text, f"if it is meant for the model, {how}")

    def report(
        self, rule: Rule, severity: Severity, lead: str = "", goal: Goal = "run", text: str = "", fix: str = ""
    ) -> Diagnostic:
        """Create a finding whose message is `lead` and then that of the loss."""
        loss, spec = self.loss, self.events.spec
        message = f"{lead}: {loss.message}" if lead else loss.message
        fix = fix or loss.fix or (spec.how_to_block if goal == "block" else spec.how_to_add_context)
        patterns, key = text_patterns(text or self.run.stderr or self.run.stdout), loss.data.get("key")
        if self.rule in (ignored.ASYNC_VERDICT, ignored.ASYNC_CONTEXT, ignored.ASYNC_STDOUT):
            patterns = []  # The fault is in the hook's declaration.
        elif self.rule is ignored.EXIT_STATUS:
            patterns.insert(0, exit_pattern(self.run.exit_code))
        elif key and f'"{key}"' in self.run.stdout:
            patterns.insert(0, re.escape(key))
        finding = rule.report(message, severity=severity, fix=fix, text=text, cause=loss.code)
        finding = self.record.cite(finding, self.run, *patterns, goal=goal)
        if self.rule is ignored.EXIT_STATUS and rule is hooks.HOOK_BLOCK_IGNORED and severity == "error":
            # With several such statements, nothing shows which one the run took.
            exits = re.findall(exit_pattern(self.run.exit_code), self.record.source.text)
            if len(exits) == 1:
                return finding.fixed_by(exits[0], re.sub(r"\d+$", "2", exits[0]))
        return finding
