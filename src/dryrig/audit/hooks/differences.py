"""Giving another CLI's hooks the very events on which a hook was seen to act."""

from __future__ import annotations

import dataclasses
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from dryrig.agents.plugin import Hook, Plugin, Severity
from dryrig.agents.registry import adapter_for
from dryrig.audit.findings import Finding
from dryrig.audit.hooks.bench import Bench, Trial
from dryrig.audit.hooks.driving import Record
from dryrig.audit.reading import split_advice
from dryrig.core.errors import DryrigError
from dryrig.core.text import quote

CODE = "not-portable"
_MOST_TRIALS, _MOST_ALIKE = 10, 2
_ORIGINS = ("ordinary", "mined", "combined")


@dataclass(frozen=True)
class _Deed:
    """Something that a hook can achieve, and how bad it is to lose it."""

    does: str
    fails: str
    severity: Severity


_BLOCKS = _Deed("blocks {}", "lets it through", "error")
_REWRITES = _Deed("rewrites {}", "leaves it as it is", "error")
_TELLS = _Deed("tells the model something on {}", "tells it nothing", "error")
_HALTS = _Deed("ends the turn on {}", "lets the turn go on", "warning")
_APPROVES = _Deed("approves {}", "does not", "warning")


def _deeds(trial: Trial) -> list[_Deed]:
    effect = trial.effect
    done = {
        _BLOCKS: effect.stops,
        _REWRITES: effect.updated_input is not None,
        _HALTS: effect.halted,
        _TELLS: bool(effect.model_text or effect.later_text),
        _APPROVES: effect.approved and effect.updated_input is None,
    }
    return [deed for deed, is_done in done.items() if is_done and not effect.crash]


def differences(record: Record, name: str, cli: str, other: Plugin) -> list[Finding]:
    """What the hook `name` achieves under `cli` and no hook of `other` does. Each cause is given once."""
    comparison = _Comparison(record, name, cli, other)
    found: dict[str, Finding] = {}
    for trial in _telling(record):
        try:
            if finding := comparison.compare(trial):
                found.setdefault(finding.fix, finding)
        except DryrigError as error:
            message = f"the audit could not finish: {name} was not compared with {comparison.title}: {error}"
            return [*found.values(), Finding(code="audit-incomplete", severity="note", message=message, cli=other.cli)]
    return list(found.values())


def _telling(record: Record) -> list[Trial]:
    """A few trials of each way in which the hook acts, those with the plainest input first."""
    acted = [trial for trial in record.trials if trial.origin in _ORIGINS and _deeds(trial)]
    seen, ranked = Counter[object](), []
    for trial in sorted(acted, key=lambda one: _ORIGINS.index(one.origin)):
        keys = frozenset(re.findall(r'"\w+"(?=\s*[:,}])', trial.stdout[:2_000]))
        way = trial.event.get("tool_name"), trial.firing.exit_code, bool(trial.stderr), keys, trial.stdout[:1]
        ranked.append((seen[way], trial))
        seen[way] += 1
    return [trial for repeat, trial in sorted(ranked, key=lambda one: one[0]) if repeat < _MOST_ALIKE][:_MOST_TRIALS]


class _Comparison:
    def __init__(self, record: Record, name: str, cli: str, other: Plugin) -> None:
        self.record, self.name, self.cli, self.other = record, name, cli, other
        self.hook, self.adapter = record.bench.hook, adapter_for(other.cli)
        self.own_title, self.title = adapter_for(cli).title, self.adapter.title
        shipped = [hook for hook in other.hooks if hook.plugin_root or other.kind == "project"]
        on_event = [hook for hook in shipped if hook.event == self.hook.event and hook.kind == "command"]
        self.twin = next((hook for hook in on_event if hook.place == self.hook.place), None) or next(
            (hook for hook in on_event if hook.command == self.hook.command), None
        )
        self.rivals = sorted(on_event, key=lambda hook: hook is not self.twin)

    def compare(self, trial: Trial) -> Finding | None:
        deed = _deeds(trial)[0]
        answers = []
        for hook, answer in self._answers(trial):
            if isinstance(answer, Trial) and (deed in _deeds(answer) or answer.abandoned):
                return None
            answers.append((hook, answer))
        # A hook that keeps a state may have acted only for what earlier trials left behind.
        with Bench(self.record.bench.plugin, self.hook, self.record.bench.rules, confined=self._confined) as bench:
            if deed not in _deeds(bench.run(trial.event, trial.origin)):
                return None
        closest = answers[0] if self.twin else next((one for one in answers if isinstance(one[1], Trial)), None)
        return self._finding(trial, deed, *(closest or (None, "")))

    @property
    def _confined(self) -> bool:
        return self.record.bench.confined

    def _bench(self, hook: Hook) -> Bench:
        return Bench(self.other, hook, self.adapter.hooks, confined=self._confined)

    def _answers(self, trial: Trial) -> Iterator[tuple[Hook, Trial | str]]:
        """Each hook's trial, or why it does not start. Unconfined, only the same script gets a mined input."""
        for hook in self.rivals:
            if hook is self.twin or self._confined or trial.origin == "ordinary":
                with self._bench(hook) as bench:
                    yield hook, bench.why_skipped(trial.event) or bench.run(trial.event, trial.origin)

    def _finding(self, trial: Trial, deed: _Deed, hook: Hook | None, answer: Trial | str) -> Finding:
        what = "its own patterns" if trial.origin == "combined" else self.record.probing.describe(trial.event)
        does, ours = deed.does.format(what), _ending(trial)
        theirs = _ending(answer) if isinstance(answer, Trial) else "it does not start"
        source = self.hook.place
        finding = Finding(
            code=CODE,
            severity=deed.severity,
            message=f"it {does} in {self.own_title}, but in {self.title} it {deed.fails}",
            file=source.file if source else "",
            line=source.line if source else None,
            evidence=f"in both {ours}" if ours == theirs else f"in {self.own_title} {ours}; in {self.title} {theirs}",
            component=self.name,
            cli=self.other.cli,
            works_in=self.cli,
        )
        if hook and hook.condition and not self.hook.condition and isinstance(answer, str):
            return dataclasses.replace(
                finding,
                severity="error" if deed is _BLOCKS and trial.origin == "ordinary" else "warning",
                message=f"{self.own_title} ignores its `if`, so it {does}, which {self.title} never shows it",
                fix="test the input in the hook itself",
                cli=self.cli,
                works_in=self.other.cli,
            )
        lacking = [
            self.adapter.limits.get(key) for key in (f"event:{self.hook.event}", f"tool:{trial.event.get('tool_name')}")
        ]
        if any(lacking):
            answer = lacking[0] or lacking[1] or ""
            finding = dataclasses.replace(finding, severity="note" if self._watches_the_shell() else "warning")
        if isinstance(answer, Trial):
            cause, fix = self._cause(trial, deed, hook, answer) if hook else ("", "")
        else:
            cause, fix = split_advice(answer)
        return dataclasses.replace(finding, message=": ".join(filter(None, (finding.message, cause))), fix=fix)

    def _watches_the_shell(self) -> bool:
        """A CLI does through its shell what it has no tool for, so a hook on that may well cover it."""
        event = {**self.adapter.hooks.probing.shell_event("ls"), "hook_event_name": self.hook.event}
        for hook in self.rivals:
            with self._bench(hook) as bench:
                if not bench.why_skipped(event):
                    return True
        return False

    def _cause(self, trial: Trial, deed: _Deed, hook: Hook, answer: Trial) -> tuple[str, str]:
        """Why the hook falls short, and the fix. Each is empty if it is not known."""
        if answer.effect.crash:
            return answer.effect.crash, ""
        if answer.losses:
            return answer.losses[0].cause, answer.losses[0].fix
        probing, words = self.adapter.hooks.probing, self.record.mined.strings
        for index, (fact, fix, _) in enumerate(probing.misreadings(answer.payload, words)[:2]):

            def altered(payload: dict[str, object], index: int = index) -> dict[str, object]:
                return probing.misreadings(payload, words)[index][2]

            with self._bench(hook) as bench:
                given = bench.run(trial.event, trial.origin, altered=altered)
            if deed in _deeds(given) or given.effect.lost:
                return fact, fix
        return "", ""


def _ending(trial: Trial) -> str:
    said = [f"{name} {quote(text, 160)}" for name, text in (("stdout", trial.stdout), ("stderr", trial.stderr)) if text]
    ending = "was stopped" if trial.firing.exit_code is None else f"exited with {trial.firing.exit_code}"
    return f"it {ending}, with {' and '.join(said) or 'no output'}"
