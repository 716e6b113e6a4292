"""Runs all the hooks of one plugin or project, and gathers their findings."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from concurrent.futures import Executor

from dryrig.agents.plugin import Plugin
from dryrig.audit.hooks.cases import draft_cases, executes_its_input
from dryrig.audit.hooks.detectors.answers import detect_ignored_output, detect_misbehaviour
from dryrig.audit.hooks.detectors.confirmation import confirm_worst
from dryrig.audit.hooks.detectors.differences import compare_with_cli
from dryrig.audit.hooks.detectors.experiments import run_experiments
from dryrig.audit.hooks.detectors.failures import MISSING_DEPENDENCY, detect_failures
from dryrig.audit.hooks.detectors.mutations import try_mutations
from dryrig.audit.hooks.probes.runner import INPUT_KINDS, HookRecord
from dryrig.audit.hooks.probes.schedule import run_probes
from dryrig.audit.hooks.status import describe_footprint, hook_result
from dryrig.audit.observations import AuditPart
from dryrig.core.diagnostics import Diagnostic
from dryrig.core.errors import InvalidInput, RunError
from dryrig.rules import hooks, startup

# Each hook gets a few basic runs. What is left of a plugin's runs goes to mined inputs, within these bounds.
_RUNS_PER_PLUGIN, _BASIC_RUNS = 100, 4
_MIN_MINED_PER_PLUGIN, _MAX_MINED_PER_HOOK = 16, 32
# What a hook decides while it lacks a dependency says nothing about a machine that has it. These hold all the same.
_ABOUT_FORM = (hooks.HOOK_OUTPUT_IGNORED.code, hooks.HOOK_CONTEXT_LOST.code, startup.HOOK_PATH_SPACE.code)


def audit_hooks(
    records: list[HookRecord],
    pool: Executor,
    others: Sequence[Plugin] = (),
    *,
    for_cases: bool = False,
    report: Callable[[AuditPart], None] = lambda part: None,
) -> AuditPart:
    """Run every command hook, and report what the runs show. The caller must not be one of the threads of `pool`.

    `others` are the same folder as other CLIs load it. What their hooks fail to do is a finding of that CLI.
    """
    runnable = [record for record in records if record.hook.kind == "command" and not record.events.why_never]

    def probe(record: HookRecord, budget: int) -> None:
        _probe_and_detect(record, budget, for_cases)
        report(AuditPart(list(record.findings), [hook_result(record)]))

    list(pool.map(probe, runnable, _budgets(runnable)))
    comparisons = [pool.submit(compare_with_cli, record, other) for record in runnable for other in others]
    confirm_worst(runnable, pool)
    # A case runs all the hooks of its event.
    risky_events = {record.hook.event for record in runnable if record.executes_input}
    part = AuditPart(components=list(map(hook_result, records)))
    for record in runnable:
        part.findings += record.findings
        part.findings += [
            note.replace(place=record.hook.place, component=record.name) for note in describe_footprint(record)
        ]
        if for_cases:
            part.drafts += draft_cases(record, is_risky=record.hook.event in risky_events)
    part.findings += [finding for comparison in comparisons for finding in comparison.result()]
    return part


def _budgets(records: Sequence[HookRecord]) -> list[int]:
    """Share out the runs for mined inputs. Guards get the most, and hooks that decide nothing get none."""
    spare = max(_RUNS_PER_PLUGIN - _BASIC_RUNS * len(records), _MIN_MINED_PER_PLUGIN)
    weights = [4 if record.events.is_guard else int(record.events.can_object) for record in records]
    return [min(spare * weight // max(sum(weights), 1), _MAX_MINED_PER_HOOK) for weight in weights]


def _probe_and_detect(record: HookRecord, budget: int, for_cases: bool) -> None:
    """Run one hook, and store the most severe finding of each code in its record."""
    experiments: list[Diagnostic] = []
    causes: list[Diagnostic] = []
    try:
        with record.runner:
            if run_probes(record, budget):
                experiments += run_experiments(record, budget)
            causes += try_mutations(record)
            record.executes_input = for_cases and executes_its_input(record)
    except (RunError, InvalidInput) as error:
        record.limitation, record.ended_early = f"its runs ended early: {error}", True
    symptoms = [*detect_ignored_output(record), *detect_misbehaviour(record), *experiments]
    # A fix that works names the cause, so the symptoms of that cause and other guesses at it are left out.
    if goals := {finding.data["goal"] for finding in causes if finding.severity != "note"}:
        symptoms = [item for item in symptoms if item.data["goal"] not in goals and "guess" not in item.data]
    findings, failures = causes + symptoms, list(detect_failures(record))
    if any(failure.code in MISSING_DEPENDENCY and record.run_of(failure).is_ordinary for failure in failures):
        findings = [finding for finding in findings if finding.code in _ABOUT_FORM]
    ranked = sorted(failures + findings, key=lambda item: (item.rank, INPUT_KINDS.index(record.run_of(item).kind)))
    for finding in ranked:
        if all(finding.code != worse.code for worse in record.findings):
            record.findings.append(finding)
