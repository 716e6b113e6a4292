"""The audit of all the hooks of one plugin or project."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import Executor

from dryrig.agents.plugin import Hook, Plugin
from dryrig.agents.registry import is_sandboxed, profile_for
from dryrig.audit.hooks.cases import draft_cases, executes_its_input
from dryrig.audit.hooks.detectors import behaviour
from dryrig.audit.hooks.detectors.confirmation import confirm, is_confirmable, unconfirmed
from dryrig.audit.hooks.detectors.differences import compare_with_cli
from dryrig.audit.hooks.detectors.failures import MISSING_DEPENDENCY, detect_failures
from dryrig.audit.hooks.detectors.footprint import describe_footprint
from dryrig.audit.hooks.detectors.ignored_output import detect_ignored_output
from dryrig.audit.hooks.detectors.mutants import try_mutations
from dryrig.audit.hooks.detectors.static import detect_in_sources
from dryrig.audit.hooks.probes.events import EventFactory
from dryrig.audit.hooks.probes.record import HookRecord
from dryrig.audit.hooks.probes.runner import INPUT_KINDS, ProbeRunner
from dryrig.audit.hooks.probes.schedule import run_probes
from dryrig.audit.hooks.source.scripts import HookSource, SourceReader
from dryrig.audit.hooks.status import hook_result
from dryrig.audit.observations import AuditPart, ComponentResult
from dryrig.core.diagnostics import Diagnostic
from dryrig.core.errors import InvalidInput, RunError
from dryrig.core.text import shorten
from dryrig.rules import hooks
from dryrig.sandbox.policy import SandboxMode

# Each hook gets a few basic runs. What is left of a plugin's runs goes to mined inputs, within these bounds.
_RUNS_PER_PLUGIN, _BASIC_RUNS = 100, 4
_MIN_MINED_PER_PLUGIN, _MAX_MINED_PER_HOOK = 16, 32


def review_hooks(plugin: Plugin) -> list[Diagnostic]:
    """Return the findings that the source of a plugin's hooks shows. Nothing is run."""
    return [finding for _, findings in _read_sources(plugin).values() for finding in findings]


def audit_hooks(
    plugin: Plugin,
    *,
    sandbox: SandboxMode,
    pool: Executor,
    others: Sequence[Plugin] = (),
    for_cases: bool = False,
    battery: bool = True,
    max_confirmations: int = 3,
) -> AuditPart:
    """Run every command hook of a plugin, and report what the runs show.

    Args:
        plugin: The plugin, as loaded for the CLI to audit.
        sandbox: Whether to run the hooks in the sandbox.
        pool: Runs the hooks. The caller must not be one of its threads.
        others: The same folder as other CLIs load it. What their hooks fail to do is a finding of that CLI.
        for_cases: Whether to draft a case for each thing that a hook was seen to do.
        battery: Whether to offer each shell guard the catalogue of destructive commands.
        max_confirmations: How many findings to confirm in the real CLI.
    """
    sandboxed, sources = is_sandboxed(sandbox, [plugin.root]), _read_sources(plugin)
    parts: dict[str, AuditPart] = {}
    records: list[HookRecord] = []
    for name, hook in hook_names(plugin).items():
        runner, parts[name] = ProbeRunner(plugin, hook, sandboxed=sandboxed), AuditPart()
        if reason := runner.events.why_never:
            detail = f"it cannot fire: {reason.message}"
            parts[name].components.append(ComponentResult.at(hook.place, "hook", name, detail, status="broken"))
        elif hook.kind != "command":
            detail = f"a hook of type {hook.kind} needs a model or a server"
            parts[name].components.append(ComponentResult.at(hook.place, "hook", name, detail))
        else:
            records.append(HookRecord(name, runner, *sources[name]))

    def probe(record: HookRecord, budget: int) -> list[Diagnostic]:
        return _probe_and_detect(record, budget, battery=battery, for_cases=for_cases)

    findings = list(pool.map(probe, records, _budgets(records)))
    comparisons = [
        (record.name, pool.submit(compare_with_cli, record, other))
        for record in records
        if record.hook.plugin_root or plugin.kind == "project"
        for other in others
    ]
    _confirm_worst(records, findings, max_confirmations, sandbox, pool)
    # A case runs all the hooks of its event.
    risky_events = {record.hook.event for record in records if record.executes_input}
    for record, found in zip(records, findings, strict=True):
        parts[record.name] = AuditPart([*found, *describe_footprint(record)], [hook_result(record, found)])
        if for_cases:
            parts[record.name].drafts = draft_cases(record, found, is_risky=record.hook.event in risky_events)
    for name, comparison in comparisons:
        parts[name].findings += comparison.result()
    return AuditPart.join(parts.values())


def hook_names(plugin: Plugin) -> dict[str, Hook]:
    """Return a plugin's hooks, each under a unique name such as `EVENT(MATCHER) guard.sh`."""
    named, seen = {}, Counter[str]()
    for hook in plugin.hooks:
        matcher = f"({shorten(hook.matcher, 30)})" if hook.matcher and hook.matcher != "*" else ""
        name = f"{hook.event}{matcher} {shorten(_program_name(hook), 40)}".strip()
        seen[name] += 1
        named[name if seen[name] == 1 else f"{name} #{seen[name]}"] = hook
    return named


def _program_name(hook: Hook) -> str:
    if hook.kind != "command":
        return hook.kind
    line = " ".join([hook.command, *(hook.args or ())])[:2_000]
    if scripts := re.findall(r"([\w.-]+\.(?:sh|bash|py|[cm]?[jt]s|rb|pl|ps1|cmd))\b", line):
        return str(scripts[-1])
    program = os.path.basename(line.strip().partition(" ")[0].strip("\"'"))
    return "command" if program in ("if", "[", "[[", "case", "for") or "=" in program else program


def _read_sources(plugin: Plugin) -> dict[str, tuple[HookSource, list[Diagnostic]]]:
    """Return the source and the static findings of each command hook, by its name."""
    commands = {name: hook for name, hook in hook_names(plugin).items() if hook.kind == "command"}
    reader, profile = SourceReader(plugin.root, commands.values()), profile_for(plugin.cli)
    sources = {EventFactory(profile.load_hooks(), hook): reader.read(hook) for hook in commands.values()}
    return {
        name: (source, [finding.replace(component=name) for finding in findings])
        for name, source, findings in zip(commands, sources.values(), detect_in_sources(sources), strict=True)
    }


def _budgets(records: Sequence[HookRecord]) -> list[int]:
    """Share out the runs for mined inputs. Guards get the most, and hooks that decide nothing get none."""
    spare = max(_RUNS_PER_PLUGIN - _BASIC_RUNS * len(records), _MIN_MINED_PER_PLUGIN)
    roles = [record.events for record in records]
    weights = [4 if events.is_guard else int(events.is_review or events.is_stop) for events in roles]
    return [min(spare * weight // max(sum(weights), 1), _MAX_MINED_PER_HOOK) for weight in weights]


def _probe_and_detect(record: HookRecord, budget: int, *, battery: bool, for_cases: bool) -> list[Diagnostic]:
    """Run one hook, and return the most severe finding of each code, the most severe first."""
    causes: list[Diagnostic] = []
    try:
        with record.runner:
            run_probes(record, budget, battery=battery)
            causes += try_mutations(record)
            record.executes_input = for_cases and executes_its_input(record)
    except (RunError, InvalidInput) as error:
        record.limitation, record.ended_early = f"its runs ended early: {error}", True
    # A fix that works names the cause, so the symptoms of that cause and other guesses at it are left out.
    explained = {finding.data["goal"] for finding in causes if finding.severity != "note"}
    symptoms = [
        *detect_ignored_output(record),
        *behaviour.detect_overreach(record),
        *([] if explained else behaviour.detect_silence_in_source(record)),
        *behaviour.detect_misread_input(record),
        *behaviour.detect_late_block(record),
        *behaviour.detect_stop_faults(record),
    ]
    findings = causes + [finding for finding in symptoms if finding.data["goal"] not in explained]
    failures = list(detect_failures(record))
    if any(failure.code in MISSING_DEPENDENCY and record.run_of(failure).is_ordinary for failure in failures):
        # What a hook decides while it lacks a dependency says nothing about a machine that has it.
        about_format = (hooks.HOOK_OUTPUT_IGNORED.code, hooks.HOOK_CONTEXT_LOST.code)
        findings = [finding for finding in findings if finding.code in about_format]
    worst: dict[str, Diagnostic] = {}
    for finding in sorted(
        failures + findings, key=lambda item: (item.rank, INPUT_KINDS.index(record.run_of(item).kind))
    ):
        worst.setdefault(finding.code, finding)
    return list(worst.values())


def _confirm_worst(
    records: list[HookRecord], findings: list[list[Diagnostic]], limit: int, sandbox: SandboxMode, pool: Executor
) -> None:
    """Confirm up to `limit` findings in place. Stop loops come first, since they are errors only once confirmed."""
    pending = [
        (record, found, index)
        for record, found in zip(records, findings, strict=True)
        for index, finding in enumerate(found)
        if is_confirmable(finding)
    ]
    pending.sort(key=lambda item: item[1][item[2]].data["goal"] != "stop")
    futures = [pool.submit(confirm, record, found[index], sandbox) for record, found, index in pending[:limit]]
    for number, (_, found, index) in enumerate(pending):
        found[index] = futures[number].result() if number < limit else unconfirmed(found[index])
