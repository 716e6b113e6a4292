"""Findings about a hook's answers: the parts that the CLI ignores, and decisions that cannot be intended.

The hook engine says what was ignored. This module decides whether the hook meant it to count, from what the hook did
in its other runs. Only `says_blocked` reads its wording, and it only chooses between a note and a warning.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator

from dryrig.agents.hooks.events import EventKind
from dryrig.audit.hooks.record import Goal, HookRecord
from dryrig.core.diagnostics import Diagnostic, Rule, Severity
from dryrig.explore.observation import (
    Compared,
    Exited,
    FieldRead,
    FileUsed,
    InputRead,
    Line,
    ProgramUsed,
    Raised,
    VariableRead,
)
from dryrig.explore.programs import does_work
from dryrig.explore.run import Run
from dryrig.explore.slots import SAMPLE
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
_REFUSAL = re.compile(r"(?i)(?<!not )(?<!be )\b(?:blocked|denied|refus\w+|forbidden|not allowed|off.limits)\b")
_MAX_OUTPUT = 40_000
# By `_length`. A briefing is longer than any greeting or notice.
_SENTENCE, _BRIEFING = 16, 400
_MOSTLY = 0.75  # Of a hook's lines.


def detect_ignored_output(record: HookRecord) -> Iterator[Diagnostic]:
    """Yield the most serious loss of each run. The losses of one run mostly have one cause."""
    for run in record.runs:
        if run.abandoned or _echoes_event(run) or (run.effect.crash and not run.ignored(ignored.BAD_REWRITE)):
            continue
        if run.scenario.fake_programs and not re.sub(rf"{SAMPLE}-\w*", "", run.stdout + run.stderr).strip():
            continue  # All that it printed came from a stand-in.
        findings = filter(None, (_Loss(record, run, loss).classify() for loss in run.effect.diagnostics))
        yield from sorted(findings, key=lambda item: (item.severity == "note", item.data["goal"] != "block"))[:1]


def detect_misbehaviour(record: HookRecord) -> Iterator[Diagnostic]:
    """Yield findings for a guard that blocks everything or nothing, and a stop hook that ends the turn."""
    events = record.events
    if events.is_guard:
        yield from _blocks_everything(record)
    for run in record.runs:
        if events.is_stop and run.effect.halted and run.effect.user_text:
            message = '"continue": false does not keep the agent working: it ends the turn and tells only the user'
            # A hook that can also send the agent back ends the turn on purpose.
            severity = warning_if(not record.blocked and not record.purposes.unreached)
            finding = hooks.HOOK_BLOCK_IGNORED.report(message, severity=severity, fix=events.spec.how_to_block)
            yield record.cite(finding, run, "continue", goal="block")


def _blocks_everything(record: HookRecord) -> Iterator[Diagnostic]:
    events = record.events
    guarded = [run for run in record.ordinary if events.target(run.event) not in ("other", "none")]
    for target in sorted({events.target(run.event) for run in guarded}):
        runs = [run for run in guarded if events.target(run.event) == target]
        # A guard that lets some other input through has a list of what it allows.
        others = (run for run in record.runs if run.tool == runs[0].tool and not run.scenario.state)
        allows_some = any(
            run.text and not run.effect.stops and not run.effect.halted and not run.exit_code for run in others
        )
        if not allows_some and all(run.blocked or (run.effect.halted and not run.effect.crash) for run in runs):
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


def says_blocked(text: str) -> bool:
    """Return whether a text claims a block. In all that runs can show, a late guard and a comment are the same."""
    return bool(_REFUSAL.search(text[:2_000]))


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


def _without_sentences(output: str) -> str:
    """Return JSON, valid or not, with every string that has a space emptied."""
    return _STRING.sub(lambda string: '""' if " " in string[0] else string[0], output[:_MAX_OUTPUT])


def _length(text: str) -> int:
    """Return the bytes that a text's letters take in UTF-8, which measures it about alike in every script."""
    return len("".join(filter(str.isalpha, text[:_MAX_OUTPUT])).encode())


def _lacks(run: Run) -> set[Line]:
    """Return the lines that asked for something in vain. What the hook then says is likely to be about that."""
    asked = (step for step in run.observation.steps if isinstance(step, ProgramUsed | FileUsed | VariableRead))
    return {step.at for step in asked if not step.found and not (isinstance(step, FileUsed) and step.use == "write")}


def _setbacks(run: Run) -> set[Line]:
    errors = (step.at for step in run.observation.of(Raised) if step.name != "SystemExit")
    return {*_lacks(run), *errors}


class _Loss:
    """Turns one ignored part of one run's output into a finding."""

    def __init__(self, record: HookRecord, run: Run, loss: Diagnostic) -> None:
        self.record, self.run, self.loss = record, run, loss
        self.rule, self.events, self.effect = rule_of(loss), record.events, run.effect
        self.reaches_model = any(other.told_model for other in record.runs)
        # The harmless events like this one that the hook lets pass. They show that it singles this one out.
        self.passed = [
            other
            for other in record.ordinary
            if other.exit_code == 0
            and other.tool == run.tool
            and (other.text, other.event.get("tool_input")) != (run.text, run.event.get("tool_input"))
        ]

    def classify(self) -> Diagnostic | None:
        if self.rule is ignored.EXIT_STATUS:
            return self.wrong_exit_status()
        if self.rule is ignored.SYSTEM_MESSAGE:
            return None if self.run.acted else self.message_to_user(self.effect.user_text)
        if self.rule in (ignored.PLAIN_STDOUT, ignored.REASON_ON_STDOUT, ignored.UNREAD_STDERR) and not self.run.acted:
            return self.dropped_text(self.run.stderr if self.rule is ignored.UNREAD_STDERR else self.run.stdout)
        return self.dropped_answer()

    @property
    def starts_work(self) -> bool:
        """Whether any run starts a program that does work."""
        calls = ((step, run) for run in self.record.runs for step in run.observation.of(ProgramUsed))
        return any(does_work(step.argv, run.root) for step, run in calls)

    @property
    def singles_out(self) -> bool:
        """Whether this event gets the text with no state made up for it, while another passes in silence."""
        return not self.run.scenario.state and any(other.is_silent for other in self.passed)

    @property
    def does_more(self) -> bool:
        """Whether the hook is seen to do or try anything but print this kind of text, or has a purpose beyond."""
        record = self.record
        tries = any(run.exit_code or run.hosts or {*run.outcome.lost} - {*self.run.outcome.lost} for run in record.runs)
        works = record.acted or self.starts_work
        return tries or works or bool(record.purposes.unreached) or bool(_lacks(self.run))

    @property
    def is_reaction(self) -> bool:
        """Whether the text is all that the content of this event changes, in a hook that was mostly seen."""
        run, (reached, total) = self.run, self.record.search.lines or (0, 1)
        is_alike = any(other.is_silent and other.side_effects == run.side_effects for other in self.passed)
        return is_alike and not run.scenario.state and reached >= _MOSTLY * total and not self.does_more

    @property
    def is_whole_purpose(self) -> bool:
        """Whether the hook does nothing but print, and the runs have seen all of it."""
        record = self.record
        files = {line.file for line in record.search.reached}
        unreached = (
            Line(script.path, number) not in record.search.reached
            for script in record.runner.scripts
            for number in (script.statements - script.exits.keys() if script.path in files else ())
        )
        # A command line is one line, however many branches it has.
        has_branch = (obstacle := record.search.frontier.obstacle(self.run)) and not obstacle.at.file
        is_seen = bool(files) and not record.is_opaque and not any(unreached) and not has_branch
        return is_seen and not any(run.side_effects for run in record.runs) and not self.does_more

    @property
    def is_default_answer(self) -> bool:
        """Whether the hook acts on this very event only once an option is set, and otherwise says this."""
        acting = [run for run in self.record.runs if run.acted]
        has_option = all(run.scenario.env for run in acting) and any(run.event == self.run.event for run in acting)
        return has_option and self.singles_out

    def is_advice(self, text: str) -> bool:
        """Return whether some calls get a text that is too long for a log, from a hook that starts no program."""
        is_long = _length(text) > 5 * _SENTENCE and text.count("\n") >= 2 and text != self.run.stderr
        return self.events.spec.about_tool and is_long and self.singles_out and not self.does_more

    def is_a_report(self, text: str) -> bool:
        """Return whether a hook that was mostly seen has no effect, and says more than that it has nothing to do."""
        record, (reached, total) = self.record, self.record.search.lines or (0, 1)
        works = not record.is_idle or record.purposes.own or self.starts_work
        return not works and reached >= total * 2 / 3 and text.strip().count("\n") >= 2 and text != self.run.stderr

    def claims_block(self, text: str) -> bool:
        """Return whether a hook that never blocks says that it does, and not on every event."""
        is_always = all(says_blocked(other.stdout + other.stderr) for other in self.passed)
        return says_blocked(text) and not is_always and not self.record.blocked

    def dropped_answer(self) -> Diagnostic | None:
        rule, run, events = self.rule, self.run, self.events
        output = run.stderr if rule is ignored.JSON_ON_STDERR else run.stdout
        is_denial = _DENIAL.search(_without_sentences(output))
        wakes_model = events.hook.entry.get(events.dialect.output.wake_key)
        if rule in _UNKNOWN_KEYS and run.payload["session_id"] in output:
            return None  # The hook passes its event on, which some authors believe is expected.
        if rule is ignored.ASYNC_VERDICT and (wakes_model or not events.can_stop):
            return None
        if rule is ignored.CANNOT_BLOCK and events.is_briefing and run.stderr:
            cause = f"on {events.hook.event}, exit status 2 blocks nothing and shows stderr only to the user"
            self.loss = self.loss.replace(message=cause, fix=events.spec.how_to_add_context)
            return self.context_lost(warning_if(not self.reaches_model and not _lacks(run)), run.stderr)
        if rule is ignored.LONE_REASON and events.can_stop and not run.acted and not is_denial:
            return self.block_ignored(warning_if(self.is_whole_purpose or self.is_reaction))
        if "block" in rule.loses:
            is_certain = rule is not ignored.CANNOT_BLOCK or events.spec.kind is EventKind.PERMISSION
            return self.block_ignored("error" if is_certain else "warning")
        may_hold_decision = "json" in rule.loses or "decision" in rule.loses or rule is layout.IGNORED_KEY
        if may_hold_decision and is_denial and not self.effect.stops:
            return self.block_ignored("error") if events.can_stop or not run.told_model else None
        if "json" in rule.loses:
            return self.discarded_json(output)
        if "reason" in rule.loses and self.effect.stops:
            lead, is_told = "the hook blocks, but nobody is told why", run.told_model or self.effect.user_text
            return None if is_told else self.report(hooks.HOOK_REASON_LOST, "warning", lead, "tell", run.stdout)
        if "context" in rule.loses and not run.told_model:
            return self.context_lost("error", output)
        if "text" in rule.loses and not run.told_model:
            is_report = self.reaches_model or run.exit_code or run.side_effects
            is_intended = events.is_briefing or (events.reaches_model and not is_report)
            return self.context_lost(warning_if(is_intended), output)
        if "other" in rule.loses:
            return self.report(hooks.HOOK_OUTPUT_IGNORED, "error" if rule is ignored.BAD_REWRITE else "warning")
        if rule is ignored.CONTEXT_TOO_LONG and run.kind != "combined":
            severity: Severity = "error" if run.is_ordinary else "warning"
            return self.report(hooks.HOOK_CONTEXT_CUT, severity, "most of the hook's context is cut", "tell")
        if rule in (ignored.ASYNC_CONTEXT, ignored.ASYNC_STDOUT) and events.reaches_model:
            is_for_model = rule is ignored.ASYNC_CONTEXT or self.is_whole_purpose or _length(output) > _BRIEFING
            return self.context_lost(warning_if(events.is_briefing and is_for_model and not wakes_model), output)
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

    def wrong_exit_status(self) -> Diagnostic | None:
        run, record, text, state = self.run, self.record, self.run.stderr or self.run.stdout, self.run.scenario
        # Made-up state may be invalid, which a hook may fairly report as a failure.
        if (not run.is_ordinary and record.always_fails) or state.file_names or state.env:
            return None
        # A status that is merely passed on shows no intent.
        is_explicit = bool(self.exit_line) or (
            not run.observation.steps and record.source.has(exit_pattern(run.exit_code))
        )
        objects = is_explicit and self.events.can_object and not (run.is_ordinary and _lacks(run))
        if not objects or (run.is_ordinary and not text):
            return self.failure(is_silent=not text and not is_explicit) if run.is_ordinary else None
        # A hook that elsewhere gets through uses this status to tell only the user, as does one that reports trouble.
        has_trouble = bool(_setbacks(run).difference(*map(_setbacks, self.passed))) and not run.is_ordinary
        severity = warning_if(not (record.blocked or has_trouble) or says_blocked(text))
        if not self.events.can_stop:
            return self.context_lost(severity, text) if text else None
        has_checked = any(does_work(step.argv, run.root) for step in run.observation.of(ProgramUsed))
        is_by_content = self.passed and not (state.state or has_checked or has_trouble)
        return self.block_ignored("error" if text and is_by_content and not record.blocked else severity)

    @property
    def exit_line(self) -> Line | None:
        """The line that names the status with which the run ended."""
        exits = {script.path: script.exits for script in self.record.runner.scripts}
        steps = self.run.observation.steps if self.run.observation.of(Exited) else ()
        lines = (step.at for step in reversed(steps))
        return next((at for at in lines if exits.get(at.file, {}).get(at.number) == self.run.exit_code), None)

    def failure(self, *, is_silent: bool) -> Diagnostic:
        cause = f"the hook exits with status {self.run.exit_code} on an ordinary input, which the CLI shows as an error"
        fix, is_harmless = "exit with status 0 when there is nothing to say", self.record.acted
        if is_silent and self.record.source.has(r"\bset -\w*e|-o errexit"):
            cause += "; under `set -e` a test that finds nothing, such as grep, ends the script early"
            fix, is_harmless = "add `|| true` to commands that may find nothing", False
        self.loss = self.loss.replace(message=cause, fix=fix)
        return self.report(hooks.HOOK_CRASHED, warning_if(not is_harmless))

    def dropped_text(self, text: str) -> Diagnostic | None:
        """Classify plain text that nobody gets. Beside any real work it is a log."""
        if not _length(own := self.without_input(text)):
            return None
        if self.events.can_stop and self.claims_block(own):
            return self.block_ignored("warning", self.events.spec.how_to_block)
        is_purpose = self.is_whole_purpose or self.is_reaction or self.is_default_answer or self.is_a_report(own)
        is_purpose = is_purpose or self.is_advice(own)
        return self.maybe_for_model(text, is_purpose and _length(own) >= _SENTENCE)

    def message_to_user(self, text: str) -> Diagnostic | None:
        """Classify a systemMessage. It has an effect, so only one that no person would want is a warning."""
        events, own = self.events, self.without_input(text)
        if events.is_guard and self.claims_block(own):
            return self.block_ignored("warning", events.spec.how_to_block)
        if not events.reaches_model or events.is_stop:
            return None
        is_on_every_prompt = events.spec.kind is EventKind.PROMPT and self.run.is_ordinary and self.is_whole_purpose
        is_briefing = events.is_briefing and _length(own) > _BRIEFING and not _lacks(self.run)
        return self.maybe_for_model(text, not self.reaches_model and (is_on_every_prompt or is_briefing))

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
        fix = how if is_intended else f"if it is meant for the model, {how}"
        return self.context_lost(warning_if(is_intended), text, fix)

    def report(
        self, rule: Rule, severity: Severity, lead: str = "", goal: Goal = "run", text: str = "", fix: str = ""
    ) -> Diagnostic:
        """Create a finding whose message is `lead` and then that of the loss."""
        loss, spec, run = self.loss, self.events.spec, self.run
        message = f"{lead}: {loss.message}" if lead else loss.message
        fix = fix or loss.fix or (spec.how_to_block if goal == "block" else spec.how_to_add_context)
        patterns, key, line = text_patterns(text or run.stderr or run.stdout), loss.data.get("key"), None
        if self.rule in (ignored.ASYNC_VERDICT, ignored.ASYNC_CONTEXT, ignored.ASYNC_STDOUT):
            patterns = []  # The fault is in the hook's declaration.
        elif self.rule is ignored.EXIT_STATUS:
            patterns, line = [exit_pattern(run.exit_code), *patterns], self.exit_line
        elif key and f'"{key}"' in run.stdout:
            patterns.insert(0, re.escape(key))
        place = line and self.record.place(line)
        finding = rule.report(message, place, severity=severity, fix=fix, text=text, cause=loss.code)
        finding = self.record.cite(finding, run, *patterns, goal=goal)
        exits = re.findall(patterns[0], self.record.runner.code_at(line)) if line and severity == "error" else []
        return finding.fixed_by(exits[0], re.sub(r"\d+$", "2", exits[0])) if len(exits) == 1 else finding
