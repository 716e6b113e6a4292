"""Permission rules: the real CLI decides the call that each one means, and none of the calls is carried out."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import get_args

from dryrig.agents.components import GREETING
from dryrig.agents.declarations import Arguments, RuleTrial
from dryrig.agents.errors import SettingsRejected
from dryrig.audit.components.declared.group import NOT_RUN, Group
from dryrig.audit.observations import AuditPart
from dryrig.core.diagnostics import Diagnostic
from dryrig.core.errors import Place
from dryrig.core.events import Decision, Permission, Session
from dryrig.core.text import quote, shorten
from dryrig.llm.script import Call
from dryrig.rules import declarations, plugins
from dryrig.sandbox.policy import SandboxMode

_MAX_ROUNDS = 6
_NO_EFFECT = "it has no effect"
_OUTCOMES = {"allow": "allowed", "ask": "asked about", "deny": "denied", "unknown": "not decided"}


class PermissionRules(Group):
    """A rule works if the CLI gives its call its decision, and says that this rule is why.

    One session decides all the calls. Only a rule that another of its own list got ahead of needs a further one.
    """

    kind = "permission"

    @functools.cached_property
    def _trials(self) -> list[RuleTrial]:
        return self.support.rules(self.project, None)

    def _read(self) -> AuditPart:
        parts = []
        for trial in self._trials:
            findings = [trial.fault or _overridden(trial, trial.overridden_by), trial.wider and trial.wider.finding]
            parts.append(self._result(trial.name, trial.place, trial.reason or NOT_RUN, findings))
        return _by_severity(AuditPart.join(parts))

    def _run(self, sandbox: SandboxMode) -> AuditPart:
        trials = self._trials
        if any(trial.needs_tools for trial in trials):
            trials = self.support.rules(self.project, self._session_without_rules(sandbox))
        tried = [trial for trial in trials if trial.call]
        try:
            decided, session = self._decide(tried, None, sandbox)
        except SettingsRejected as error:
            void = plugins.SETTINGS_VOID.report(shorten(error.summary, 400), Place(tried[0].place.file), shared="rules")
            parts = (self._result(trial.name, trial.place, "", [void], exercised=True) for trial in trials)
            return AuditPart.join(parts)
        own = self._own_decisions(tried, decided, sandbox)
        parts = (self._judge(trial, decided, own.get(trial.name), session.skipped_settings) for trial in trials)
        return _by_severity(AuditPart.join(parts))

    def _own_decisions(
        self, trials: list[RuleTrial], decided: dict[str, Permission], sandbox: SandboxMode
    ) -> dict[str, Permission]:
        """Return how each rule's call is decided once no other rule of the same list gets ahead of it."""
        own = {trial.name: decided[_key(trial.call)] for trial in trials}
        behind = trials
        for _ in range(_MAX_ROUNDS):
            waiting = [trial for trial in behind if not trial.fault and _is_behind(trial, own[trial.name])]
            if not waiting or (behind is not trials and waiting == behind):
                break
            behind, (alone, _) = waiting, self._decide(waiting, waiting, sandbox)
            own |= {trial.name: alone[_key(trial.call)] for trial in behind}
        # If the CLI did not name the rule, the call must be one that is decided otherwise without any rule.
        if inferred := [trial for trial in trials if own[trial.name].inferred and _is_due_to(trial, own[trial.name])]:
            control, session = self._decide(inferred, [], sandbox)
            for trial in inferred:
                without = control[_key(trial.call)]
                # A tool whose input is not known cannot be called, but it is there until a rule takes it away.
                is_offered = trial.call and trial.call.tool in session.tools and trial.text == trial.call.tool
                if without.by == "rule" or (without.decision == "unknown" and not is_offered):
                    own[trial.name] = without
        return own

    def _arguments(self, key: str, trials: Sequence[RuleTrial], in_force: Sequence[RuleTrial] | None) -> Arguments:
        arguments = self.support.quiet_run(self.plugin, trials)
        is_whole = any(trial.needs_tools or (trial.call and trial.call.tool in ("Agent", "Skill")) for trial in trials)
        paths = {Path(trial.place.file).absolute() for trial in self._trials}
        arguments |= self._workspace(key, paths, is_whole=is_whole)
        if in_force is not None:
            arguments["files"] |= self.support.rule_files(self.project, in_force)
        return arguments | {"cli": self.plugin.cli}

    def _session_without_rules(self, sandbox: SandboxMode) -> Session:
        from dryrig.agents.api import run_agent

        trace = run_agent(GREETING, **self._arguments("plugin", self._trials, []), sandbox=sandbox)
        return trace.of_type(Session)[-1]

    def _decide(
        self, trials: Sequence[RuleTrial], in_force: Sequence[RuleTrial] | None, sandbox: SandboxMode
    ) -> tuple[dict[str, Permission], Session]:
        """Return the permission of each call, and the session. By default the project's rules are in force."""
        from dryrig.agents.permissions import MAX_CALLS, decide_calls, dry_run_spec

        calls = [trial.call for trial in trials if trial.call]
        calls += [trial.wider.call for trial in trials if trial.wider and in_force is None]
        arguments = self._arguments("project", trials, in_force) | {"sandbox": sandbox}
        decided: dict[str, Permission] = {}
        session = Session()
        for start in range(0, len(calls), MAX_CALLS):
            batch = calls[start : start + MAX_CALLS]
            trace = decide_calls(dry_run_spec(arguments, len(batch)), batch)
            decided |= {_key(call): made.permission for call, made in zip(batch, trace.tool_calls, strict=True)}
            session = next(iter(trace.of_type(Session)), session)
        return decided, session

    def _judge(
        self, trial: RuleTrial, decided: dict[str, Permission], own: Permission | None, complaints: Iterable[str]
    ) -> AuditPart:
        result = functools.partial(self._result, trial.name, trial.place)
        if complaint := next((text for text in complaints if _is_about(text, trial)), None):
            said = complaint.partition(".json: ")[2]
            skipped = plugins.SETTING_SKIPPED.report(f"{self.project.title} skips a setting: {said}", trial.place)
            return result("", [(trial.fault or skipped).replace(evidence=said)], exercised=True)
        if not (trial.call and own):
            return result(trial.reason or _NO_EFFECT, [trial.fault], exercised=bool(trial.fault))
        seen = decided[_key(trial.call)]
        evidence = _describe(trial.call, seen)
        if _is_due_to(trial, own):
            wider = trial.wider and decided[_key(trial.wider.call)]
            findings = []
            if trial.wider and wider and wider.decision != "unknown" and not _is_enough(trial, wider):
                findings.append(trial.wider.finding.replace(evidence=_describe(trial.wider.call, wider)))
            return result(_describe(trial.call, own), findings, worked=True)
        if "unknown" in (seen.decision, own.decision):
            return result(f"{self.project.title} offers no such call here to decide", [trial.fault])
        if trial.fault:
            is_error = trial.is_certain and _strictness(seen.decision) < _strictness(trial.decision)
            is_harmless = _is_enough(trial, seen) or (trial.decision == "allow" and trial.fault.severity == "note")
            severity = "note" if is_harmless else "error" if is_error else "warning"
            return result(_NO_EFFECT, [trial.fault.replace(severity=severity, evidence=evidence)], exercised=True)
        if seen.by == "rule" and _strictness(seen.decision) > _strictness(trial.decision):
            overridden = _overridden(trial, f"{seen.decision} rule {shorten(seen.name, 100)!r}")
            return result(evidence, [overridden and overridden.replace(evidence=evidence)], exercised=True)
        if seen.decision == trial.decision:
            return result("its call is decided in the same way without it", exercised=True)
        missed = trial.if_missed and trial.if_missed.replace(evidence=evidence)
        return result("it did not decide the call that was made from it", [missed], exercised=bool(missed))


def _by_severity(part: AuditPart) -> AuditPart:
    """Keep the rules with one cause apart if it harms some more than others, since they become one finding."""
    for index, found in enumerate(part.findings):
        if shared := found.data.get("shared"):
            part.findings[index] = found.replace(data=found.data | {"shared": f"{shared}: {found.severity}"})
    return part


def _key(call: Call | None) -> str:
    return repr(call)


def _strictness(decision: str) -> int:
    return get_args(Decision).index(decision)


def _is_about(complaint: str, trial: RuleTrial) -> bool:
    """A complaint names the list, and then quotes the rule. What it quotes after that is advice."""
    before, _, after = complaint.partition('"')
    return f".{trial.decision}:" in before and after.startswith(f'{trial.text}" ')


def _is_due_to(trial: RuleTrial, seen: Permission) -> bool:
    return (seen.decision, seen.by) == (trial.decision, "rule") and seen.name in (trial.text, trial.alias or trial.text)


def _is_behind(trial: RuleTrial, seen: Permission) -> bool:
    return (seen.decision, seen.by) == (trial.decision, "rule") and not _is_due_to(trial, seen)


def _is_enough(trial: RuleTrial, seen: Permission) -> bool:
    """Return whether a call is decided as the rule wants, whatever the rule does. A mode can undo a default `ask`."""
    if seen.by == "rule":
        return _strictness(seen.decision) >= _strictness(trial.decision)
    return seen.decision == trial.decision != "ask"


def _describe(call: Call, seen: Permission) -> str:
    target = next((call.input[key] for key in ("command", "file_path", "url") if key in call.input), "")
    subject = quote(target, 120) if call.tool == "Bash" else f"a call of {call.tool}" + (target and f" on {target}")
    why = f"by the rule {shorten(seen.name, 100)}" if seen.by == "rule" else "by default"
    if seen.by == "default" and seen.reason:
        why += f" ({shorten(seen.reason, 120)})"
    return f"{subject} is {_OUTCOMES[seen.decision]} {why}"


def _overridden(trial: RuleTrial, winner: str) -> Diagnostic | None:
    message = f"the {trial.decision} rule {shorten(trial.text, 100)!r} has no effect: the {winner} wins over it"
    return declarations.RULE_OVERRIDDEN.report(message, trial.place, shared=winner) if winner else None
