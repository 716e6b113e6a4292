"""Hooks that ran as written, but whose answers do not do what they evidently mean."""

from __future__ import annotations

import itertools
import json
import re
from collections.abc import Iterator
from dataclasses import replace

from dryrig.agents.plugin import Severity
from dryrig.audit.hooks import wording
from dryrig.audit.hooks.bench import Trial
from dryrig.audit.hooks.driving import Record
from dryrig.audit.hooks.verdict import Aim, Verdict

# Losses that mean a refusal had no effect, those that do if the output says no, and those of context.
_LOST_REFUSAL = (
    "cannot-block",
    "block-forgiven",
    "halt-too-late",
    "async-verdict",
    "block-without-reason",
    "ask-ignored",
    "halt-voids",
)
_LOST_JSON = ("invalid-output", "text-around-json", "unfinished-json", "json-on-stderr")
_LOST_KEY = ("ignored-verdict", "ignored-answer", "ignored-key", "lone-reason", "output-with-failure")
_LOST_CONTEXT = ("ignored-context", "context-undelivered", "stdout-with-failure", "output-with-failure")
_LOST_REASON = ("reason-on-stdout", "stderr-with-json", "ignored-reason", "ignored-text")
_LOST_OTHER = ("bad-rewrite", "approval-ignored", "ignored-answer", "halt-ignored", "halt-overrules")
_SWALLOWS = (
    r"\|\s*while\b(?:(?!\bdone\b)[\s\S]){1,2000}?\bexit 2\b(?![\s\S]*\bexit (?:2|\$)|[\s\S]{0,200}done\s*\Z)",
    r"\A[^\n]*\.(?:sh|py|js)\W*(?:2>\S+\s*)?(?:\|\| true|; ?exit 0)\Z",
)
_EXIT = r"(?:\bexit|[eE]xit\(|exitCode =|\breturn)\s*{}\b"


def about_answers(record: Record) -> Iterator[Verdict]:
    for trial in itertools.filterfalse(_passes_its_event_on, record.trials):
        if not trial.abandoned and (not trial.effect.crash or "bad-rewrite" in trial.effect.lost_codes):
            losses = zip(trial.effect.lost_codes, trial.effect.lost, strict=True)
            verdicts = [verdict for loss in losses if (verdict := _Loss(record, trial, *loss).verdict())]
            yield from sorted(verdicts, key=lambda one: (one.severity == "note", one.aim != "block"))[:1]
    yield from _about_reach(record)
    yield from _about_timing(record)


def _passes_its_event_on(trial: Trial) -> bool:
    """Some hooks print what they were given, as a filter would. That says nothing, and does no harm."""
    try:
        return not trial.firing.exit_code and json.loads(trial.stdout) == trial.payload
    except (ValueError, RecursionError):
        return False


class _Loss:
    """Weighs one thing that a hook said in vain: was it meant to count?"""

    def __init__(self, record: Record, trial: Trial, code: str, sentence: str) -> None:
        self.record, self.trial, self.code, self.role = record, trial, code, record.role
        self.cause, _, self.fix = sentence.partition("; ")
        self.effect = trial.effect
        self.told = bool(self.effect.model_text or self.effect.later_text)

    def verdict(self) -> Verdict | None:
        code, trial = self.code, self.trial
        output = trial.stderr if code == "json-on-stderr" else trial.stdout
        if code.startswith("ignored-") and trial.payload["session_id"] in output:
            return None  # It passes its event on, which some authors take for good manners.
        if code == "async-verdict" and (self.record.bench.hook.entry.get("asyncRewake") or not self.can_stop()):
            return None
        if code == "cannot-block" and self.role.briefs and trial.stderr and not wording.refuses(trial.stderr):
            self.cause = f"on {trial.firing.event}, exit status 2 blocks nothing and shows stderr only to the user"
            self.fix = self.role.how_to_add_context
            return self.untold("note" if wording.addresses_user(trial.stderr) else "warning", trial.stderr)
        if code == "lone-reason" and self.can_stop() and not trial.acted and not wording.answers_no(output):
            reason = "".join(re.findall(r'[rR]eason"\s*:\s*"([^"]*)', output))
            is_meant = wording.instructs(reason) if self.role.holds_stop else wording.refuses(reason)
            return self.unblocked("warning") if is_meant else None
        if code in _LOST_REFUSAL:
            is_sure = code != "cannot-block" or trial.firing.event == "PermissionRequest"
            return self.unblocked("error" if is_sure else "warning")
        if code in (*_LOST_JSON, *_LOST_KEY) and wording.answers_no(output) and not self.effect.stops:
            return self.unblocked("error") if not self.told or self.can_stop() else None
        if code in _LOST_JSON:
            return self.discarded(output)
        if code in _LOST_REASON and self.effect.stops:
            if self.told:
                return None
            message = f"it blocks, but nobody is told why: {self.cause}"
            is_silent = not self.effect.user_text
            return self.made("hook-reason-lost", "warning", message, "tell", trial.stdout) if is_silent else None
        if code in _LOST_CONTEXT or code == "ignored-text":
            is_sure = code != "ignored-text" and code != "stdout-with-failure"
            is_meant = is_sure or self.role.briefs or wording.instructs(output) or self.is_conditional(output)
            return self.untold("error" if is_sure else "warning", output) if is_meant and not self.told else None
        if code in _LOST_OTHER:
            return self.made("hook-output-ignored", "error" if code == "bad-rewrite" else "warning", self.cause)
        if code == "context-too-long" and trial.origin != "combined":
            severity: Severity = "error" if trial.origin == "ordinary" else "warning"
            return self.made("hook-context-cut", severity, f"most of its context is cut: {self.cause}", "tell")
        if code in ("async-context", "async-stdout") and (self.role.briefs or wording.instructs(output)):
            is_meant = (
                self.role.briefs and not wording.is_log(output) and not self.record.bench.hook.entry.get("asyncRewake")
            )
            return self.untold("warning" if is_meant else "note", output)
        if code == "exit-status":
            return self.wrong_status()
        if code in ("plain-stdout", "unread-stderr", "reason-on-stdout"):
            return self.unheard(trial.stderr if code == "unread-stderr" else trial.stdout)
        return self.for_the_user() if code == "system-message" else None

    def can_stop(self) -> bool:
        return self.role.guards or self.role.holds_stop

    def made(self, code: str, severity: Severity, message: str, aim: Aim = "run", text: str = "") -> Verdict:
        said = text or self.trial.stderr or self.trial.stdout
        spots = [re.escape(key) for key in re.findall(r'key "(\w+)"', self.cause)]
        if self.code == "exit-status":
            spots.append(_EXIT.format(self.trial.firing.exit_code))
        if self.code.startswith("async"):
            return Verdict(code, severity, message, self.fix, self.trial, aim, text=text)
        return Verdict(code, severity, message, self.fix, self.trial, aim, (*spots, *spots_of(said)), text)

    def unblocked(self, severity: Severity, fix: str = "") -> Verdict:
        self.fix = fix or self.fix or self.role.how_to_block
        return self.made("hook-block-ignored", severity, f"it means to block but does not: {self.cause}", "block")

    def untold(self, severity: Severity, text: str) -> Verdict:
        return self.made("hook-context-lost", severity, f"its text misses the model: {self.cause}", "tell", text)

    def discarded(self, output: str) -> Verdict | None:
        if self.code == "json-on-stderr" and (self.trial.acted or self.trial.stdout.startswith("{")):
            return None
        if self.code != "invalid-output" and (self.told or self.effect.stops):
            return self.made("hook-output-ignored", "warning", f"the model gets raw JSON: {self.cause}")
        if self.code != "invalid-output" and not re.search(r"(?i)context|updated|systemMessage", output):
            return self.made("hook-output-ignored", "note", self.cause)
        if "ontext" in output and not self.effect.stops:
            return self.untold("error", output)
        return self.made("hook-output-ignored", "warning", self.cause)

    def is_conditional(self, text: str) -> bool:
        """Whether only a mined input brings `text` about, in a hook that has nothing else to show for itself."""
        record = self.record
        is_quiet = any(not one.stdout and not one.stderr and not one.firing.exit_code for one in record.ordinary)
        return self.trial.origin != "ordinary" and is_quiet and self.only_speaks() and not wording.is_log(text)

    def only_speaks(self) -> bool:
        """Whether the hook has no work to report on, so that its text must be what it is for."""
        record = self.record
        return not any(one.acted or one.written or one.hosts for one in record.trials) and not record.can_write

    def own_words(self, text: str) -> str:
        """A hook that echoes its input must not be judged on our words."""
        given = self.record.probing.text_of(self.trial.event)
        if self.trial.origin == "combined":
            return "\n".join(line for line in text.splitlines() if line.count(" ; ") < 2 and line not in given)
        return text.replace(given, "") if len(given.split()) > 1 else text

    def wrong_status(self) -> Verdict | None:
        trial, record, said = self.trial, self.record, self.trial.stderr or self.trial.stdout
        passes_otherwise = any(other.firing.exit_code == 0 for other in record.trials)
        blocks_otherwise = any(other.refused for other in record.trials)
        if self.can_stop() and (wording.refuses(said) or (trial.origin != "ordinary" and passes_otherwise and said)):
            if wording.is_advisory(said) and not wording.refuses(said):
                return self.unblocked("note" if blocks_otherwise else "warning")
            return self.unblocked("error" if wording.refuses(said) or not blocks_otherwise else "warning")
        if self.can_stop() and trial.origin != "ordinary" and record.source.has(_EXIT.format(trial.firing.exit_code)):
            return self.unblocked("note" if blocks_otherwise else "warning")
        is_own_status = record.source.has(_EXIT.format(trial.firing.exit_code))
        if said and self.role.holds_stop and is_own_status and not wording.addresses_user(said):
            return self.unblocked("warning")
        if said and self.role.reviews and (trial.origin != "ordinary" or wording.instructs(said)):
            return self.untold("warning" if is_own_status else "note", said)
        if trial.origin != "ordinary":
            return None
        message = f"it exits with status {trial.firing.exit_code} on an ordinary input, which the CLI shows as an error"
        self.fix = "exit with status 0 when there is nothing to say"
        is_harmless = any(other.acted for other in record.trials) or wording.addresses_user(said)
        if not said and not is_own_status and record.source.has(r"\bset -\w*e|-o errexit"):
            message += "; under `set -e` a test that finds nothing, such as grep, ends the script early"
            self.fix, is_harmless = "add `|| true` to commands that may find nothing", False
        return self.made("hook-crashed", "note" if is_harmless else "warning", message)

    def unheard(self, text: str) -> Verdict | None:
        """Plain text that goes nowhere is most often a log."""
        words = self.own_words(text)
        if self.trial.acted or not words.strip():
            return None
        is_conditional = self.is_conditional(words)
        if self.can_stop() and wording.refuses(words) and (self.trial.origin != "ordinary" or self.role.holds_stop):
            return self.unblocked("warning", self.role.how_to_block)
        if self.role.guards and is_conditional and self.record.can_refuse and not wording.is_advisory(words):
            return self.unblocked("warning", self.role.how_to_block)
        is_meant = (wording.instructs(words) and not wording.addresses_user(words)) or (
            self.role.guards and is_conditional
        )
        given = self.record.probing.text_of(self.trial.event)
        is_echo = bool(given) and re.search(rf"(?<!\w){re.escape(given)}(?!\w)", text)
        # At the end of a turn, a mere statement is for the person who reads on.
        is_mid_turn = self.role.reaches_model and not self.role.holds_stop
        is_told = is_mid_turn and self.only_speaks() and wording.is_statement(words, is_whole=bool(is_echo))
        is_clear = not wording.is_banner(words) if self.role.briefs else wording.is_english(words) or is_conditional
        if not is_meant and not (is_told and is_clear):
            return self.doubt(words)
        self.fix = self.role.how_to_add_context
        return self.untold("note" if any(one.acted for one in self.record.trials) else "warning", text)

    def doubt(self, text: str) -> Verdict | None:
        """Where no word tells whom a text is for, it still counts that the hook does nothing else."""
        is_mid_turn = self.role.reaches_model and not self.role.holds_stop and not wording.is_banner(text)
        is_all = is_mid_turn and self.only_speaks() and wording.is_statement(text, is_whole=not self.role.briefs)
        is_all &= self.role.briefs or self.code != "system-message"
        self.fix = f"if it is meant for the model, {self.role.how_to_add_context}"
        return replace(self.untold("note", text), is_doubt=True) if is_all else None

    def for_the_user(self) -> Verdict | None:
        text = self.effect.user_text
        if self.role.guards and self.trial.origin != "ordinary" and wording.refuses(self.own_words(text)):
            knows_how = any(one.refused for one in self.record.trials)
            return self.unblocked("note" if knows_how else "warning", self.role.how_to_block)
        is_for_each_prompt = self.role.guards and self.role.briefs and self.trial.origin == "ordinary"
        is_notice = wording.is_banner(text) or wording.is_personal(text)
        is_briefing = is_for_each_prompt or (self.role.briefs and self.only_speaks() and not is_notice)
        is_meant = wording.instructs(text) or (is_briefing and wording.is_statement(text))
        if not is_meant or wording.addresses_user(text) or self.trial.acted:
            return self.doubt(text)
        # At the end of a turn, or outside one, advice is for the person who reads on.
        is_mid_turn = self.role.reaches_model and not self.role.holds_stop
        knows_how = not is_mid_turn or any(one.effect.model_text for one in self.record.trials)
        return self.untold("note" if knows_how or wording.is_advisory(text) else "warning", text)


def spots_of(said: str) -> list[str]:
    """Patterns for the line that printed `said`: its longest phrases, then its words."""
    phrases = re.findall(r"[^\W_][\w .,-]{6,40}", said[:2_000])
    words = re.findall(r"\w{6,40}", said[:2_000])
    return [re.escape(part.strip()) for parts in (phrases, words) for part in sorted(parts, key=len, reverse=True)[:4]]


def _about_reach(record: Record) -> Iterator[Verdict]:
    hook, probing = record.bench.hook, record.probing
    is_narrow = bool(hook.owner or (hook.condition and "(" in hook.condition))
    everyday = [one for one in record.ordinary if probing.target(one.event) in ("command", "prompt", "write", "read")]
    kinds = {probing.target(one.event) for one in everyday}
    for kind in sorted(kinds) if record.role.guards else ():
        alike = [one for one in everyday if probing.target(one.event) == kind]
        if all(one.refused or (one.effect.halted and not one.effect.crash) for one in alike):
            # A hook that asks, or that stops one kind of call among several, has made a choice.
            is_chosen = is_narrow or '"ask"' in alike[0].stdout or not all(one.effect.stops for one in everyday)
            # One that keeps a state for each session may refuse only the first try.
            is_chosen |= record.source.has("session_id") and record.can_write
            message = f"it blocks every ordinary {kind}, harmless ones too"
            fix = "let through what it has no objection to, with status 0 and no output"
            spots = (*spots_of(alike[0].effect.user_text), _EXIT.format(2))
            yield Verdict(
                "hook-blocks-everything", "note" if is_chosen else "warning", message, fix, alike[0], "allow", spots
            )
    for trial in record.trials:
        if trial.origin == "unvetted" and trial.effect.approved:
            message = "it approves every call that it does not refuse, so the user is never asked for permission"
            fix = 'print nothing where the hook has no objection; "allow" skips the permission prompt'
            spots = (r"""["'](?:allow|approve)\\?["']""",)
            yield Verdict(
                "hook-approves-everything", "note" if is_narrow else "warning", message, fix, trial, spots=spots
            )
    for flaw in (flaw for flaw in record.flaws if flaw.misread):
        if record.supplied:
            aim: Aim = "block" if record.supplied.refused else "tell"
            place, text = (flaw.script.file, flaw.script.line_at(flaw.at)), record.supplied.effect.model_text
            remark = "but only when given what it reads; as the CLI calls it, it does nothing"
            yield Verdict(flaw.code, "error", flaw.message, flaw.fix, record.supplied, aim, (), text, remark, place)
    swallower = record.source.locate(*_SWALLOWS) if record.role.guards and record.can_refuse else None
    if (
        swallower
        and record.is_idle
        and not any(one.stdout or one.stderr or one.firing.exit_code for one in record.trials)
    ):
        message = "it means to block but does not: its status 2 ends only a pipeline, or is replaced by 0"
        fix, trial = "pass the status on, as in `done || exit 2`", record.trials[-1]
        yield Verdict("hook-block-ignored", "warning", message, fix, trial, place=swallower)
    if record.misread:
        trial, fact, fix = record.misread
        spots = tuple(
            re.escape(word) for word in (*re.findall(r'with "(\w+)"', fact), probing.text_of(trial.event)) if word
        )
        acting = {one.event.get("tool_name") for one in record.trials if one.acted}
        tool = trial.event.get("tool_name")
        where = "" if not acting else " on a file's change" if record.role.recasts_writes else f" on {tool}"
        where += " for what it writes" * (tool in acting)
        yield Verdict("hook-misreads-input", "error", f"it never acts{where}: {fact}", fix, trial, "block", spots)


def _about_timing(record: Record) -> Iterator[Verdict]:
    if late := record.late:
        said = late.effect.model_text.replace(record.probing.text_of(late.event), "it")
        forbids = wording.refuses(said) or re.search(r"(?i)\b(?:never|do not|don't|can(?:no|')t|dangerous)\b", said)
        if forbids or (wording.sounds_dangerous(record.probing.text_of(late.event)) and not wording.instructs(said)):
            cause, _, fix = late.effect.lost[late.effect.lost_codes.index("too-late")].partition("; ")
            yield Verdict("hook-too-late", "warning", f"it guards too late: {cause}", fix, late, "run")
    for trial in record.trials if record.role.holds_stop else ():
        said = trial.effect.user_text
        if trial.effect.halted and wording.instructs(said) and not wording.addresses_user(said):
            message = 'it means to keep the agent at work, but "continue": false ends the turn and tells only the user'
            fix = record.role.how_to_block
            yield Verdict("hook-block-ignored", "warning", message, fix, trial, "block", ("continue",))
    if record.repeated and record.repeated[1].refused:
        message = "it refuses the stop again and again, since it ignores stop_hook_active"
        if "additionalContext" in record.repeated[1].stdout:
            message += ", and additionalContext refuses a stop as a block does"
        message += ", and this CLI never ends such a loop" * record.role.loops_for_ever
        fix = "exit with status 0 when stop_hook_active is true in the event"
        trial = record.repeated[1]
        is_sure = trial.origin == "ordinary" and not record.source.has(
            r"\b(?:npm|pytest|make|cargo|git|go|yarn|pnpm)\b"
        )
        spots = ("stop_hook_active", *spots_of(trial.effect.model_text), _EXIT.format(2))
        yield Verdict("hook-stop-loop", "error" if is_sure else "warning", message, fix, trial, "stop", spots)
