"""Hooks that ran as written, but whose answers do not do what they evidently mean.

What a hook did decides which findings there are, and which are errors. Its words choose only between a note and a
warning, through `_warning_if`.
"""

from __future__ import annotations

import itertools
import json
import re
from collections.abc import Iterator

from dryrig.agents.plugin import Severity
from dryrig.audit.hooks import wording
from dryrig.audit.hooks.bench import Trial
from dryrig.audit.hooks.driving import Record
from dryrig.audit.hooks.losses import Loss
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
_STRING = re.compile(r'"(?:[^"\\]|\\.)*+"')
_NO = re.compile(
    r"""(?i)(?:decision|action|behaviou?r|verdict|permission|status|result|outcome)["']?\s*:\s*"""
    r"""["']?(?:block|den[yi]|reject|refuse|ask|stop|abort)|["'](?:block|den[yi])\w*["']\s*:\s*true"""
    r"""|["'](?:allow|approve|ok|continue|permi)\w*["']\s*:\s*false"""
)
_MAX_ANSWER = 40_000


def about_answers(record: Record) -> Iterator[Verdict]:
    for trial in itertools.filterfalse(_passes_its_event_on, record.trials):
        if not trial.abandoned and (not trial.effect.crash or "bad-rewrite" in trial.effect.lost_codes):
            # The losses of one answer mostly have one cause, so only the weightiest is told.
            weighed = [verdicts for loss in trial.losses if (verdicts := _Loss(record, trial, loss).verdicts())]
            yield from min(weighed, key=_rank, default=[])
    yield from _about_reach(record)
    yield from _about_timing(record)


def _passes_its_event_on(trial: Trial) -> bool:
    """Some hooks print what they were given, as a filter would. That says nothing, and does no harm."""
    try:
        return not trial.firing.exit_code and json.loads(trial.stdout) == trial.payload
    except (ValueError, RecursionError):
        return False


def _rank(verdicts: list[Verdict]) -> tuple[bool, bool]:
    return min((verdict.severity == "note", verdict.aim != "block") for verdict in verdicts)


def _warning_if(is_meant: object) -> Severity:
    return "warning" if is_meant else "note"


def _keys_and_values(output: str) -> str:
    """JSON, valid or not, less the sentences in it."""
    return _STRING.sub(lambda string: '""' if " " in string[0] else string[0], output[:_MAX_ANSWER])


class _Loss:
    """Weighs one thing that a hook said in vain: was it meant to count?"""

    def __init__(self, record: Record, trial: Trial, loss: Loss) -> None:
        self.record, self.trial, self.role = record, trial, record.role
        self.code, self.cause, self.fix = loss
        self.effect = trial.effect
        self.told = bool(self.effect.model_text or self.effect.later_text)

    def verdicts(self) -> list[Verdict]:
        """Where it is open what the hook meant, there is one for each reading, and at most one is above a note."""
        if self.code == "exit-status":
            return self.wrong_status()
        if self.code in ("plain-stdout", "unread-stderr", "reason-on-stdout") and not self.effect.stops:
            return self.unheard(self.trial.stderr if self.code == "unread-stderr" else self.trial.stdout)
        if self.code == "system-message":
            return self.for_the_user()
        verdict = self.verdict()
        return [verdict] if verdict else []

    def verdict(self) -> Verdict | None:
        code, trial, hook = self.code, self.trial, self.record.bench.hook
        output = trial.stderr if code == "json-on-stderr" else trial.stdout
        answers_no = _NO.search(_keys_and_values(output))
        if code.startswith("ignored-") and trial.payload["session_id"] in output:
            return None  # It passes its event on, which some authors take for good manners.
        if code == "async-verdict" and (hook.entry.get("asyncRewake") or not self.can_stop()):
            return None
        if code == "cannot-block" and self.role.briefs and trial.stderr:
            self.cause = f"on {trial.firing.event}, exit status 2 blocks nothing and shows stderr only to the user"
            self.fix = self.role.how_to_add_context
            return self.untold(_warning_if(not wording.addresses_user(trial.stderr)), trial.stderr)
        if code == "lone-reason" and self.can_stop() and not trial.acted and not answers_no:
            reason = "".join(re.findall(r'[rR]eason"\s*:\s*"([^"]*)', output))
            is_meant = wording.instructs(reason) if self.role.holds_stop else wording.refuses(reason)
            return self.unblocked(_warning_if(is_meant))
        if code in _LOST_REFUSAL:
            is_sure = code != "cannot-block" or trial.firing.event == "PermissionRequest"
            return self.unblocked("error" if is_sure else "warning")
        if code in (*_LOST_JSON, *_LOST_KEY) and answers_no and not self.effect.stops:
            return self.unblocked("error") if not self.told or self.can_stop() else None
        if code in _LOST_JSON:
            return self.discarded(output)
        if code in _LOST_REASON and self.effect.stops:
            if self.told or self.effect.user_text:
                return None
            message = f"it blocks, but nobody is told why: {self.cause}"
            return self.made("hook-reason-lost", "warning", message, "tell", trial.stdout)
        if (code in _LOST_CONTEXT or code == "ignored-text") and not self.told:
            if code not in ("ignored-text", "stdout-with-failure"):
                return self.untold("error", output)
            is_meant = self.role.briefs or wording.instructs(output) or self.is_all_it_does(output)
            return self.untold(_warning_if(is_meant), output)
        if code in _LOST_OTHER:
            return self.made("hook-output-ignored", "error" if code == "bad-rewrite" else "warning", self.cause)
        if code == "context-too-long" and trial.origin != "combined":
            severity: Severity = "error" if trial.origin == "ordinary" else "warning"
            return self.made("hook-context-cut", severity, f"most of its context is cut: {self.cause}", "tell")
        if code in ("async-context", "async-stdout") and self.role.reaches_model:
            is_meant = self.role.briefs and not wording.is_log(output) and not hook.entry.get("asyncRewake")
            return self.untold(_warning_if(is_meant), output)
        return None

    def can_stop(self) -> bool:
        return self.role.guards or self.role.holds_stop

    def is_mid_turn(self) -> bool:
        """At the end of a turn, or outside one, a statement or advice is for the person who reads on."""
        return self.role.reaches_model and not self.role.holds_stop

    def made(self, code: str, severity: Severity, message: str, aim: Aim = "run", text: str = "") -> Verdict:
        said, trial = text or self.trial.stderr or self.trial.stdout, self.trial
        spots = [re.escape(key) for key in re.findall(r'"(\w+)"\s*:', trial.stdout[:2_000]) if f'"{key}"' in self.cause]
        if self.code == "exit-status":
            spots = [_EXIT.format(trial.firing.exit_code)]
        fix = self.fix or (self.role.how_to_block if aim == "block" else self.role.how_to_add_context)
        if self.code.startswith("async"):
            return Verdict(code, severity, message, fix, trial, aim, text=text)
        return Verdict(code, severity, message, fix, trial, aim, (*spots, *spots_of(said)), text)

    def unblocked(self, severity: Severity, fix: str = "") -> Verdict:
        self.fix = fix or self.fix
        lead = "it does not block" if severity == "note" else "it means to block but does not"
        return self.made("hook-block-ignored", severity, f"{lead}: {self.cause}", "block")

    def untold(self, severity: Severity, text: str, fix: str = "") -> Verdict:
        self.fix = fix or self.fix
        return self.made("hook-context-lost", severity, f"its text misses the model: {self.cause}", "tell", text)

    def discarded(self, output: str) -> Verdict | None:
        if self.code == "json-on-stderr" and (self.trial.acted or self.trial.stdout.startswith("{")):
            return None
        keys = " ".join(re.findall(r"""(?<![^\s{,"'])(\w{1,40})["']?\s*:""", _keys_and_values(output)))
        if self.code != "invalid-output" and (self.told or self.effect.stops):
            return self.made("hook-output-ignored", "warning", f"the model gets raw JSON: {self.cause}")
        if self.code != "invalid-output" and not re.search(r"(?i)context|updated|systemMessage", keys):
            return self.made("hook-output-ignored", "note", self.cause)
        if "context" in keys.lower() and not self.effect.stops:
            return self.untold("error", output)
        return self.made("hook-output-ignored", "warning", self.cause)

    def is_all_it_does(self, text: str) -> bool:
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

    def wrong_status(self) -> list[Verdict]:
        trial, record, said = self.trial, self.record, self.trial.stderr or self.trial.stdout
        is_own_status = record.source.has(_EXIT.format(trial.firing.exit_code))
        is_ordinary = trial.origin == "ordinary"
        if not is_ordinary and record.always_fails:
            return []
        is_picked = any(other.firing.exit_code == 0 for other in record.trials) and (is_own_status or not is_ordinary)
        blocks_otherwise = any(other.refused for other in record.trials)
        if self.can_stop() and said and is_picked:
            # It singles out some events and says why, as a guard does.
            return [self.unblocked(_warning_if(not wording.is_advisory(said)) if blocks_otherwise else "error")]
        if self.can_stop() and not is_ordinary and is_own_status:
            return [self.unblocked("note" if blocks_otherwise else "warning")]
        if self.role.reviews and said and not is_ordinary:
            return [self.untold("warning" if is_own_status else "note", said)]
        if not is_ordinary:
            return []
        if not (said and is_own_status and (self.can_stop() or self.role.reviews)):
            return [self.failed(said, is_own_status=is_own_status)]
        if self.role.guards:
            is_meant = wording.forbids(said)
        else:
            is_meant = not wording.complains(said) and not wording.addresses_user(said)
        severity = _warning_if(is_meant)
        meant = self.unblocked(severity) if self.can_stop() else self.untold(severity, said)
        return [meant, self.failed(said, is_own_status=True, is_explained=is_meant)]

    def failed(self, said: str, *, is_own_status: bool, is_explained: bool = False) -> Verdict:
        record, status = self.record, self.trial.firing.exit_code
        message = f"it exits with status {status} on an ordinary input, which the CLI shows as an error"
        self.fix = "exit with status 0 when there is nothing to say"
        is_notice = wording.addresses_user(said) and not wording.complains(said)
        is_harmless = is_explained or is_notice or any(other.acted for other in record.trials)
        if not said and not is_own_status and record.source.has(r"\bset -\w*e|-o errexit"):
            message += "; under `set -e` a test that finds nothing, such as grep, ends the script early"
            self.fix, is_harmless = "add `|| true` to commands that may find nothing", False
        return self.made("hook-crashed", _warning_if(not is_harmless), message)

    def unheard(self, text: str) -> list[Verdict]:
        """Plain text that goes nowhere is most often a log."""
        words, role = self.own_words(text), self.role
        if self.trial.acted or not words.strip():
            return []
        is_all = self.is_all_it_does(words)
        verdicts, is_refusal = [], False
        if self.can_stop() and (self.trial.origin != "ordinary" or role.holds_stop):
            is_singled_out = role.guards and is_all and self.record.can_refuse and not wording.is_advisory(words)
            is_refusal = wording.refuses(words) or is_singled_out
            verdicts.append(self.unblocked(_warning_if(is_refusal), role.how_to_block))
        is_order = wording.instructs(words) and not wording.addresses_user(words)
        given = self.record.probing.text_of(self.trial.event)
        is_echo = bool(given) and re.search(rf"(?<!\w){re.escape(given)}(?!\w)", text)
        is_told = self.is_mid_turn() and self.only_speaks() and wording.is_statement(words, is_whole=bool(is_echo))
        is_clear = not wording.is_banner(words) if role.briefs else wording.is_english(words) or is_all
        is_meant = is_order or (role.guards and is_all) or (is_told and is_clear)
        knows_how = any(one.acted for one in self.record.trials)
        severity = _warning_if(is_meant and not is_refusal and not knows_how)
        return [*verdicts, self.untold(severity, text, self.how_to_tell(severity))]

    def for_the_user(self) -> list[Verdict]:
        text, role, trials = self.effect.user_text, self.role, self.record.trials
        if self.trial.acted:
            return []
        verdicts, is_refusal = [], False
        if role.guards and self.trial.origin != "ordinary":
            is_refusal = wording.refuses(self.own_words(text))
            blocks_otherwise = any(one.refused for one in trials)
            verdicts.append(self.unblocked(_warning_if(is_refusal and not blocks_otherwise), role.how_to_block))
        if not self.is_mid_turn():
            return verdicts
        is_for_each_prompt = role.guards and role.briefs and self.trial.origin == "ordinary"
        is_notice = wording.is_banner(text) or wording.is_personal(text)
        is_briefing = is_for_each_prompt or (role.briefs and self.only_speaks() and not is_notice)
        is_meant = wording.instructs(text) or (is_briefing and wording.is_statement(text))
        is_for_the_user = wording.addresses_user(text) or wording.is_advisory(text)
        knows_how = any(one.effect.model_text for one in trials)
        severity = _warning_if(is_meant and not (is_refusal or is_for_the_user or knows_how))
        return [*verdicts, self.untold(severity, text, self.how_to_tell(severity))]

    def how_to_tell(self, severity: Severity) -> str:
        how = self.role.how_to_add_context
        return f"if it is meant for the model, {how}" if severity == "note" else how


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
            is_chosen = (
                is_narrow
                or '"ask"' in _keys_and_values(alike[0].stdout)
                or not all(one.effect.stops for one in everyday)
            )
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
        is_dangerous = wording.sounds_dangerous(record.probing.text_of(late.event))
        severity = _warning_if(wording.forbids(said) or (is_dangerous and not wording.instructs(said)))
        loss = next(loss for loss in late.losses if loss.code == "too-late")
        lead = "it only comments" if severity == "note" else "it guards too late"
        yield Verdict("hook-too-late", severity, f"{lead}: {loss.cause}", loss.fix, late, "run")
    for trial in record.trials:
        if record.role.holds_stop and trial.effect.halted and (said := trial.effect.user_text):
            severity = _warning_if(wording.instructs(said) and not wording.addresses_user(said))
            message = '"continue": false does not keep the agent at work: it ends the turn and tells only the user'
            fix = record.role.how_to_block
            yield Verdict("hook-block-ignored", severity, message, fix, trial, "block", ("continue",))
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
