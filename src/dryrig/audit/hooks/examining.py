"""Driving all the hooks of one plugin or project."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from concurrent.futures import Executor

from dryrig.agents.plugin import SEVERITIES, Plugin
from dryrig.agents.registry import DEFAULT_CLI, adapter_for, is_confined
from dryrig.audit.findings import Examination, Finding
from dryrig.audit.hooks.answers import about_answers
from dryrig.audit.hooks.bench import Bench
from dryrig.audit.hooks.confirming import confirm, is_confirmable, unconfirmed
from dryrig.audit.hooks.differences import differences
from dryrig.audit.hooks.driving import Record, drive
from dryrig.audit.hooks.failures import about_failures
from dryrig.audit.hooks.probes import executes_its_input, probes_of_behaviour, probes_of_errors
from dryrig.audit.hooks.reading import Flaw, read_sources
from dryrig.audit.hooks.repairing import try_repairs
from dryrig.audit.hooks.reporting import component, report
from dryrig.audit.hooks.source import Source, Sources
from dryrig.audit.hooks.verdict import NOT_EXERCISED, Verdict
from dryrig.core.errors import InvalidInput, RunError
from dryrig.core.text import shorten
from dryrig.sandbox.policy import SandboxMode

# Mined inputs are tried one by one with what is left of a plugin's runs once each hook has had its basic ones.
_RUNS = 100
_RUNS_OF_ANY_HOOK = 4
_LEAST, _MOST = 16, 32
_MAX_CONFIRMATIONS = 3


def read_hooks(plugin: Plugin, cli: str = DEFAULT_CLI) -> list[Finding]:
    """What the hooks' source shows. Nothing is run."""
    return [flaw.finding(name) for name, (_, flaws) in _read(plugin, cli).items() for flaw in flaws]


def examine_hooks(
    plugin: Plugin,
    *,
    cli: str,
    sandbox: SandboxMode,
    pool: Executor,
    others: Sequence[Plugin] = (),
    for_cases: bool = False,
) -> Examination:
    """Run every command hook. The work goes to `pool`, so call this from a thread that is not one of its own.

    `others` are the same folder as other CLIs load it. What their hooks do not achieve is a finding of that CLI.
    `for_cases` adds a probe for each thing that a hook was seen to do.
    """
    rules, confined = adapter_for(cli).hooks, is_confined(sandbox, [plugin.root])
    sources = _read(plugin, cli)
    parts: dict[str, Examination] = {}
    records: dict[str, Record] = {}
    for hook, name in zip(plugin.hooks, hook_names(plugin), strict=True):
        if reason := rules.probing.why_never(hook):
            parts[name] = Examination(components=[component(hook, name, "broken", f"it cannot fire: {reason}")])
        elif hook.kind != "command":
            detail = f"a hook of type {hook.kind} needs a model or a server"
            parts[name] = Examination(components=[component(hook, name, "not-exercised", detail)])
        else:
            source, flaws = sources[name]
            records[name] = Record(Bench(plugin, hook, rules, confined=confined), source, flaws)
    weights = {name: _weight(record) for name, record in records.items()}
    spare = max(_RUNS - _RUNS_OF_ANY_HOOK * len(records), _LEAST)
    shares = {name: spare * weight // max(sum(weights.values()), 1) for name, weight in weights.items()}
    driven = {name: pool.submit(_judge, records[name], min(shares[name], _MOST), for_cases) for name in records}
    verdicts = {name: future.result() for name, future in driven.items()}
    shipped = [name for name, record in records.items() if record.bench.hook.plugin_root or plugin.kind == "project"]
    compared = [(name, pool.submit(differences, records[name], name, cli, one)) for name in shipped for one in others]
    _confirm(records, verdicts, cli, sandbox, pool)
    # A case runs all the hooks of its event.
    risky = {record.bench.hook.event for record in records.values() if record.executes_input}
    for name, record in records.items():
        parts[name] = report(record, name, verdicts[name])
        is_risky = record.bench.hook.event in risky
        parts[name].probes = probes_of_errors(record, name, verdicts[name], is_risky=is_risky)
        if for_cases and parts[name].components[0].status != "broken":
            parts[name].probes += probes_of_behaviour(record, name, verdicts[name], is_risky=is_risky)
    for name, future in compared:
        parts[name].findings += future.result()
    return Examination.joined(parts[name] for name in hook_names(plugin))


def hook_names(plugin: Plugin) -> list[str]:
    """A name for each hook, such as `PreToolUse(Bash) guard.sh`, that no other of the plugin has."""
    names, seen = [], Counter[str]()
    for hook in plugin.hooks:
        line = " ".join([hook.command, *(hook.args or ())])[:2_000]
        scripts = re.findall(r"([\w.-]+\.(?:sh|bash|py|[cm]?[jt]s|rb|pl|ps1|cmd))\b", line)
        program = os.path.basename(line.strip().partition(" ")[0].strip("\"'"))
        inline = program if program not in ("if", "[", "[[", "case", "for") and "=" not in program else "command"
        what = hook.kind if hook.kind != "command" else scripts[-1] if scripts else inline
        matcher = f"({shorten(hook.matcher, 30)})" if hook.matcher not in (None, "", "*") and hook.matcher else ""
        name = f"{hook.event}{matcher} {shorten(what, 40)}".strip()
        seen[name] += 1
        names.append(name if seen[name] == 1 else f"{name} #{seen[name]}")
    return names


def _read(plugin: Plugin, cli: str) -> dict[str, tuple[Source, list[Flaw]]]:
    hooks = {name: hook for name, hook in zip(hook_names(plugin), plugin.hooks, strict=True) if hook.kind == "command"}
    reader = Sources(plugin.root, hooks.values())
    sources = [(hook, reader.of(hook)) for hook in hooks.values()]
    flaws = read_sources(sources, adapter_for(cli).hooks.probing)
    return {name: (source, own) for name, (_, source), own in zip(hooks, sources, flaws, strict=True)}


def _weight(record: Record) -> int:
    return 4 if record.role.guards else int(record.role.reviews or record.role.holds_stop)


def _judge(record: Record, allowance: int, for_cases: bool) -> list[Verdict]:
    repaired: list[Verdict] = []
    try:
        with record.bench:
            drive(record, allowance)
            repaired += try_repairs(record)
            record.executes_input = for_cases and executes_its_input(record)
    except (RunError, InvalidInput) as error:
        record.withheld, record.ended_early = f"its runs ended early: {error}", True
    failures = list(about_failures(record))
    # A repair that works names the cause of which a lost answer is the symptom.
    aims = {one.aim for one in repaired if one.severity != "note"}
    answers = [one for one in about_answers(record) if not (aims and (one.aim in aims or one.place))]
    verdicts = [*failures, *repaired, *answers]
    # What a hook says while it lacks something is no guide to what it says to a user who has it.
    if any(one.trial.origin == "ordinary" and one.code in (NOT_EXERCISED, "hook-missing-helper") for one in failures):
        verdicts = [
            one for one in verdicts if one in failures or one.code in ("hook-output-ignored", "hook-context-lost")
        ]
    return _worst_of_each_code(verdicts)


def _worst_of_each_code(verdicts: Iterable[Verdict]) -> list[Verdict]:
    """Of equal ones, that with the plainest input."""
    origins = ("ordinary", "unvetted", "mined", "combined")
    ranked = sorted(verdicts, key=lambda one: (SEVERITIES.index(one.severity), origins.index(one.trial.origin)))
    worst: dict[str, Verdict] = {}
    for verdict in ranked:
        worst.setdefault(verdict.code, verdict)
    return list(worst.values())


def _confirm(
    records: dict[str, Record], verdicts: dict[str, list[Verdict]], cli: str, sandbox: SandboxMode, pool: Executor
) -> None:
    waiting = [(name, at) for name in records for at, verdict in enumerate(verdicts[name]) if is_confirmable(verdict)]
    waiting.sort(key=lambda spot: verdicts[spot[0]][spot[1]].aim != "stop")
    runs = {
        (name, at): pool.submit(confirm, records[name], verdicts[name][at], cli=cli, sandbox=sandbox)
        for name, at in waiting[:_MAX_CONFIRMATIONS]
    }
    for name, at in waiting:
        verdicts[name][at] = runs[name, at].result() if (name, at) in runs else unconfirmed(verdicts[name][at])
