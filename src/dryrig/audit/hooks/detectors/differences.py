"""Differences between CLIs, found by giving another CLI's hooks the events on which a hook was seen to act."""

from __future__ import annotations

import re
from collections import Counter
from itertools import compress

from dryrig.agents.hooks import matching
from dryrig.agents.plugin import Hook, Plugin
from dryrig.agents.registry import profile_for
from dryrig.audit.hooks.record import HookRecord
from dryrig.audit.observations import incomplete
from dryrig.core.diagnostics import Diagnostic, Severity
from dryrig.core.errors import DryrigError
from dryrig.explore.run import INPUT_KINDS, Run
from dryrig.explore.runner import Runner
from dryrig.rules.hooks import HOOK_MISREADS_INPUT
from dryrig.rules.portability import NOT_PORTABLE

_MAX_RUNS, _MAX_SIMILAR_RUNS = 10, 2
# For each thing that a hook can do: how to say that it did not, and how bad that is.
_ACTIONS: dict[str, tuple[str, Severity]] = {
    "blocks": ("lets it through", "error"),
    "rewrites": ("leaves it as it is", "error"),
    "ends the turn on": ("lets the turn go on", "warning"),
    "tells the model something on": ("tells it nothing", "error"),
    "approves": ("does not", "warning"),
}


def compare_with_cli(record: HookRecord, other: Plugin) -> list[Diagnostic]:
    """Return what a hook does under its own CLI and no hook of `other` does, with one finding for each cause.

    A finding whose cause is known has a `cause` in its data. Findings with the same cause have the same value there.
    """
    if not record.hook.plugin_root and record.runner.plugin.kind != "project":
        return []  # The hook is not installed with the plugin.
    comparison = _CliComparison(record, other)
    by_cause: dict[tuple[str, str], Diagnostic] = {}
    for run in _representative_runs(record):
        try:
            if finding := comparison.compare(run):
                by_cause.setdefault((finding.data.get("cause", ""), finding.data.get("key", "")), finding)
        except DryrigError as error:
            reason = f"{record.name} was not compared with {comparison.dialect.title}: {error}"
            return [*by_cause.values(), incomplete(reason).replace(cli=other.cli)]
    return list(by_cause.values())


def _actions(run: Run) -> list[str]:
    effect, rewrites = run.effect, run.effect.updated_input is not None
    in_order = (effect.stops, rewrites, effect.halted, run.told_model, effect.approved and not rewrites)
    return [] if effect.crash else list(compress(_ACTIONS, in_order))


def _representative_runs(record: HookRecord) -> list[Run]:
    """Return a few runs for each way in which the hook acts, those with the simplest input first."""
    acted = [run for run in record.runs if run.kind != "unvetted" and _actions(run) and not run.scenario.earlier]
    seen, numbered = Counter[object](), []
    for run in sorted(acted, key=lambda run: INPUT_KINDS.index(run.kind)):
        keys = frozenset(re.findall(r'"\w+"(?=\s*[:,}])', run.stdout[:2_000]))
        shape = run.tool, run.exit_code, bool(run.stderr), keys, run.stdout[:1]
        if seen[shape] < _MAX_SIMILAR_RUNS:
            numbered.append((seen[shape], run))
        seen[shape] += 1
    return [run for _, run in sorted(numbered, key=lambda item: item[0])][:_MAX_RUNS]


class _CliComparison:
    """Compares one hook with the hooks that another CLI has for the same event."""

    def __init__(self, record: HookRecord, other: Plugin) -> None:
        self.record, self.other, self.hook = record, other, record.hook
        self.dialect = profile_for(other.cli).load_hooks()
        shipped = [hook for hook in other.hooks if hook.plugin_root or other.kind == "project"]
        on_event = [hook for hook in shipped if hook.event == self.hook.event and hook.kind == "command"]
        same_place = [hook for hook in on_event if hook.place == self.hook.place]
        same_command = [hook for hook in on_event if hook.command == self.hook.command]
        self.counterpart = next(iter(same_place + same_command), None)
        self.candidates = sorted(on_event, key=lambda hook: hook is not self.counterpart)

    def compare(self, run: Run) -> Diagnostic | None:
        """Return a finding if none of the other CLI's hooks does what the hook did in `run`."""
        action, sandboxed = _actions(run)[0], self.record.runner.sandboxed
        # The hook to blame is the counterpart, or else the first that started.
        blamed, their_run, skip_reason = self.counterpart, None, ""
        for hook in self.candidates:
            if not (hook is self.counterpart or sandboxed or run.is_ordinary):
                continue  # Without the sandbox, only the same script gets a derived input.
            runner = Runner(self.other, hook, self.record.runner.sources, sandboxed=sandboxed)
            reason = runner.why_skipped(run.event)
            answer = None if reason else runner.run(run.scenario, run.kind)
            if answer and (action in _actions(answer) or answer.abandoned):
                return None
            if hook is self.counterpart or (answer and not blamed):
                blamed, their_run, skip_reason = hook, answer, reason or ""
        # A hook that chooses at random shows no difference.
        if action not in _actions(self.record.runner.run(run.scenario, run.kind)):
            return None
        return self._report(run, action, blamed, their_run, skip_reason)

    def _report(
        self, run: Run, action: str, blamed: Hook | None, their_run: Run | None, skip_reason: str
    ) -> Diagnostic:
        record, own_cli = self.record, self.record.runner.plugin.cli
        ours, theirs = record.events.dialect.title, self.dialect.title
        done, (not_done, severity) = f"{action} {record.describe_input(run)}", _ACTIONS[action]
        our_result, their_result = run.describe_result(), their_run.describe_result() if their_run else "does not start"
        evidence = f"in {ours} it {our_result}; in {theirs} it {their_result}"
        finding = NOT_PORTABLE.report(
            f"the hook {done} in {ours}, but in {theirs} it {not_done}",
            self.hook.place,
            severity=severity,
            evidence=f"in both it {our_result}" if our_result == their_result else evidence,
            component=record.name,
        ).replace(cli=self.other.cli, works_in=own_cli, fix="")
        if blamed and blamed.condition and not self.hook.condition and not their_run:
            return finding.replace(
                severity="error" if run.blocked and run.is_ordinary else "warning",
                message=f"{ours} ignores the hook's `if`, so it {done}, which {theirs} never shows it",
                fix="test the input in the hook itself",
                cli=own_cli,
                works_in=self.other.cli,
                data={"cause": "condition"},
            )
        if cause := self._missing_feature(run):
            # A CLI uses its shell for what it has no tool for, so a hook on the shell may well cover that.
            on_shell = record.events.with_command("ls")
            is_covered = any(not matching.why_skipped(self.dialect, hook, on_shell) for hook in self.candidates)
            finding = finding.replace(severity="note" if is_covered else "warning")
        elif blamed and their_run:
            cause = self._cause_of_failure(action, blamed, run, their_run)
        elif blamed:
            cause = matching.diagnose_hook(self.dialect, blamed) or matching.never_fires(skip_reason, "")
        if cause is None:
            return finding
        data = {"cause": cause.code, **cause.data}
        return finding.replace(message=f"{finding.message}: {cause.message}", fix=cause.fix, data=data)

    def _missing_feature(self, run: Run) -> Diagnostic | None:
        if self.hook.event in self.dialect.missing_events:
            return matching.missing_event(self.dialect, self.hook.event).replace(data={"cause": "unsupported"})
        if run.tool and run.tool in self.dialect.tools.missing:
            return matching.missing_tool(self.dialect, run.tool).replace(data={"cause": "unsupported"})
        return None

    def _cause_of_failure(self, action: str, hook: Hook, ours: Run, their_run: Run) -> Diagnostic | None:
        """Return why the other CLI's hook ran without that action, if that can be found."""
        if their_run.effect.crash:
            return NOT_PORTABLE.report(their_run.effect.crash, cause="crash").replace(fix="")
        if their_run.effect.diagnostics:
            return their_run.effect.diagnostics[0]
        patch = self.dialect.tools.patch
        if patch and their_run.payload.get("tool_name") == patch.name:
            runner = Runner(self.other, hook, self.record.runner.sources, sandboxed=self.record.runner.sandboxed)
            call = {key: ours.payload[key] for key in ("tool_name", "tool_input")}
            altered = runner.run(their_run.scenario.replace(sent=call), their_run.kind)
            if action in _actions(altered) or altered.effect.diagnostics:
                sends = f"{self.dialect.title} sends {patch.name} with only the patch"
                message = f"it expects {their_run.tool} with a file_path, but {sends}"
                return HOOK_MISREADS_INPUT.report(message, fix=patch.advice, cause="patch")
        return None
