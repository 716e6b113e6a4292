"""Explores all the hooks of one plugin or project, and gathers their findings."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from concurrent.futures import Executor

from dryrig.agents.plugin import Plugin
from dryrig.audit.hooks.detectors.answers import detect_ignored_output, detect_misbehaviour
from dryrig.audit.hooks.detectors.assumptions import detect_wrong_assumptions
from dryrig.audit.hooks.detectors.confirmation import confirm_outputs, confirm_stop_loop
from dryrig.audit.hooks.detectors.dead_code import detect_dead_code
from dryrig.audit.hooks.detectors.differences import compare_with_cli
from dryrig.audit.hooks.detectors.experiments import run_experiments
from dryrig.audit.hooks.detectors.failures import MISSING_DEPENDENCY, detect_failures
from dryrig.audit.hooks.detectors.garbled_text import detect_garbled_text
from dryrig.audit.hooks.detectors.lost_work import detect_lost_work
from dryrig.audit.hooks.detectors.overlooked_input import detect_overlooked_input
from dryrig.audit.hooks.detectors.revision import revise_static_findings
from dryrig.audit.hooks.footprint import describe_footprint
from dryrig.audit.hooks.private import PrivateText
from dryrig.audit.hooks.purposes import Purposes
from dryrig.audit.hooks.record import HookRecord
from dryrig.audit.hooks.schedule import Budget, explore_hook
from dryrig.audit.hooks.status import hook_result
from dryrig.audit.observations import AuditPart
from dryrig.core.diagnostics import Diagnostic
from dryrig.core.errors import InvalidInput, RunError
from dryrig.explore.hints import Hints
from dryrig.explore.search import Search, size_of
from dryrig.rules import hooks, startup

_NAMED = (hooks.HOOK_UNKNOWN_FIELD.code, hooks.HOOK_UNKNOWN_VARIABLE.code, startup.RELATIVE_PATH.code)
_FAILURES = (hooks.HOOK_CRASHED.code, hooks.HOOK_HIDDEN_ERROR.code, hooks.HOOK_BLOCKS_EVERYTHING.code)
# What a hook decides while it lacks a dependency says nothing about a machine that has it. These hold all the same.
_ABOUT_FORM = (
    hooks.HOOK_UNKNOWN_VARIABLE.code,
    hooks.HOOK_OUTPUT_IGNORED.code,
    hooks.HOOK_CONTEXT_LOST.code,
    startup.HOOK_PATH_SPACE.code,
)


def audit_hooks(
    records: list[HookRecord],
    pool: Executor,
    others: Sequence[Plugin] = (),
    *,
    for_cases: bool = False,
    budget: float = 1,
    seed: int = 0,
    report: Callable[[AuditPart], None] = lambda part: None,
) -> AuditPart:
    """Explore every command hook, and report what the runs show. The caller must not be one of the threads of `pool`.

    `others` are the same folder as other CLIs load it. What their hooks fail to do is a finding of that CLI.
    """
    runnable = [record for record in records if record.hook.kind == "command" and not record.events.why_never]
    runners = [record.runner for record in runnable]
    hints = Hints(runners[0].plugin.root) if runners else None

    def audit_one(record: HookRecord) -> PrivateText:
        record.search = Search(record.runner, runners, hints, seed)
        # A script that serves several events has branches that this one is not meant to reach.
        elsewhere = (other for other in runners if other.hook.event != record.hook.event)
        shared = frozenset(script.path for other in elsewhere for script in other.named_scripts if script.path)
        record.purposes = Purposes(record.search, shared)
        _explore_and_detect(record, Budget.of(record, len(runnable), budget))
        revise_static_findings(record)
        confirm_stop_loop(record)
        private = PrivateText(record)
        record.static_findings = list(map(private.masked, record.static_findings))
        report(AuditPart(list(map(private.masked, record.findings)), [private.masked_result(hook_result(record))]))
        return private

    # Confirming a stop loop takes longest, so it should not come last.
    in_order = sorted(runnable, key=lambda record: not record.events.is_stop)
    private = dict(zip(in_order, pool.map(audit_one, in_order), strict=True))
    comparisons = [(record, pool.submit(compare_with_cli, record, other)) for record in runnable for other in others]
    confirm_outputs(runnable, pool)
    part = AuditPart()
    for record in records:
        result = hook_result(record)
        part.components.append(private[record].masked_result(result) if record in private else result)
    for record in runnable:
        notes = [note.replace(place=record.hook.place, component=record.name) for note in describe_footprint(record)]
        part.findings += map(private[record].masked, [*record.findings, *notes])
    for record, comparison in comparisons:
        part.findings += map(private[record].masked, comparison.result())
    if for_cases and hints:
        from dryrig.audit.hooks.cases import draft_cases  # The case parser and the checks are slow to import.

        part.drafts += draft_cases(runnable, hints, pool, budget)
    return part


def _explore_and_detect(record: HookRecord, budget: Budget) -> None:
    """Run one hook, and store the most severe finding for each cause in its record."""
    experiments: list[Diagnostic] = []
    causes: list[Diagnostic] = []
    try:
        if explore_hook(record, budget):
            causes += [*detect_wrong_assumptions(record), *detect_dead_code(record)]
            causes += [*detect_overlooked_input(record), *detect_lost_work(record), *detect_garbled_text(record)]
            experiments += run_experiments(record, budget)
    except (RunError, InvalidInput) as error:
        record.limitation, record.ended_early = f"its runs ended early: {error}", True
    symptoms = [*detect_ignored_output(record), *detect_misbehaviour(record), *experiments]
    # The symptoms of a cause that was found are left out.
    goals = {finding.data["goal"] for finding in causes if finding.severity != "note"}
    findings = causes + [item for item in symptoms if item.data["goal"] not in goals - {"run"}]
    failures = list(detect_failures(record))
    if any(failure.code in MISSING_DEPENDENCY and record.run_of(failure).is_ordinary for failure in failures):
        findings = [item for item in findings if item.code in _ABOUT_FORM or not record.run_of(item).is_ordinary]
    distinct: dict[tuple[str, str], Diagnostic] = {}
    for finding in sorted(failures + findings, key=lambda item: (item.rank, size_of(record.run_of(item)))):
        # Each field, variable or file is a cause of its own.
        cause = finding.code, finding.data.get("name" if finding.code in _NAMED else "shared", "")
        if (
            cause not in distinct
            and _holds_without_instruments(record, finding)
            and _holds_in_a_session(record, finding)
        ):
            distinct[cause] = finding
    record.findings = list(distinct.values())


def _holds_without_instruments(record: HookRecord, finding: Diagnostic) -> bool:
    run = record.run_of(finding)
    return finding.severity == "note" or record.search.confirm(run).outcome == run.outcome


def _holds_in_a_session(record: HookRecord, finding: Diagnostic) -> bool:
    """A hook may fairly rely on what its plugin does when a session starts."""
    run, start = record.run_of(finding), record.runner.session_start
    if finding.code not in _FAILURES or finding.severity == "note" or not start or run.scenario.earlier:
        return True
    return record.runner.run(run.scenario.replace(earlier=(start,)), run.kind).outcome == run.outcome
