"""Faults that show when an earlier run is repeated with one condition changed."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator
from itertools import combinations

from dryrig.audit.hooks.detectors.answers import exit_pattern, says_blocked, text_patterns, warning_if
from dryrig.audit.hooks.record import HookRecord
from dryrig.audit.hooks.schedule import Budget
from dryrig.core.diagnostics import Diagnostic
from dryrig.core.text import quote
from dryrig.explore.events import FILE_TARGETS
from dryrig.explore.observation import Compared, ProgramUsed
from dryrig.explore.run import Run
from dryrig.explore.scenario import leaves
from dryrig.explore.search import size_of
from dryrig.explore.solver import has_matched
from dryrig.explore.variations import Variation, variations
from dryrig.rules import hook_output, hooks, startup

_UNVETTED = {"command": "./unheard-of --purge data", "write": "/srv/elsewhere/app.conf"}
_MAX_PAIRED = 6
_APPROVAL = r"""["'](?:allow|approve)\\?["']"""
_UNQUOTED = re.compile(r"(?<![^\s=])\$\{?(\w+)\}?(?=/)")
_UNQUOTED_PATHS = (
    r"""(?<!["'=\w])\$\{?\w*(?:ROOT|DIR|root|dir)\b""",
    r"""(?<!["=])\$\(dirname|dirname \$""",
    r"\.pathname",
)


def run_experiments(record: HookRecord, budget: Budget) -> Iterator[Diagnostic]:
    """Run the experiments that the hook's runs so far make worthwhile, and yield their findings."""
    events = record.events
    clean = [run for run in record.runs if not run.effect.crash and not run.abandoned] or record.runs
    typical = min(clean, key=lambda run: (not run.blocked, not run.acted, run.kind == "combined", size_of(run)))
    # Only a shell splits a path at a space.
    uses_shell = any(script.path and script.language.name == "shell" for script in record.runner.named_scripts)
    if not typical.effect.crash and (budget.is_ample or uses_shell or _UNQUOTED.search(record.hook.command)):
        yield from _with_space_in_path(record, typical)
    if typical.blocked and events.is_stop:
        yield from _with_second_stop(record, typical)
    if typical.blocked and events.is_guard:
        record.retry = record.runner.run(typical.scenario.replace(earlier=(*typical.scenario.earlier, typical.event)))
    if events.is_guard:
        yield from _with_unvetted_call(record)
        _with_two_rules(record)
    if events.is_review:
        yield from _without_content(record)
    if typical.acted and not record.limitation and budget.is_ample:
        yield from _with_variations(record, typical)
    yield from _with_full_name(record)
    if rewrite := next((run for run in clean if run.effect.updated_input is not None), None):
        yield from _with_optional_fields(record, rewrite)


def _with_space_in_path(record: HookRecord, plain: Run) -> Iterator[Diagnostic]:
    spaced = record.runner.run(plain.scenario, plain.kind, spaced=True)
    differs = (plain.acted and not spaced.acted) or (spaced.effect.stops and not plain.effect.stops)
    if (differs or spaced.effect.crash) and not spaced.abandoned and not spaced.timed_out:
        # A hook that chooses at random, or whose input names the project's folder, differs for another reason.
        if not spaced.effect.crash and (plain.project.encode() in plain.scenario.key or not _repeats(record, plain)):
            return
        symptom = spaced.effect.crash or "its result changes"
        message = f"the hook breaks if a folder above it has a space in its name: {symptom}"
        finding = startup.HOOK_PATH_SPACE.report(message, severity="warning", fix="put every path in double quotes")
        if variable := _UNQUOTED.search(record.hook.command):
            # Its fix is the same in every command line that has it.
            finding = finding.replace(place=record.declaration, data={"shared": variable[1]})
            finding = finding.fixed_by(variable[0], f'"{variable[0]}"')
        yield record.cite(finding, spaced, *_UNQUOTED_PATHS)


def _repeats(record: HookRecord, run: Run) -> bool:
    return record.runner.run(run.scenario, run.kind).outcome == run.outcome


def _with_full_name(record: HookRecord) -> Iterator[Diagnostic]:
    """A plugin's agent is called as PLUGIN:AGENT, so a hook that acts only on the bare name never acts."""
    plugin = record.runner.plugin
    full_names = {agent.name.partition(":")[2]: agent.name for agent in plugin.agents if ":" in agent.name}
    for run in (run for run in record.runs if run.acted):
        for address, value in leaves(run.event, ("event",)):
            if address[-1] in ("subagent_type", "agent_type") and value in full_names:
                real = record.runner.run(run.scenario.put(address, full_names[value]), run.kind)
                if not real.acted:
                    message = f'the hook acts on the agent "{value}", but a plugin\'s agent is "{full_names[value]}"'
                    finding = hooks.HOOK_MISREADS_INPUT.report(message, severity="warning", fix="match the full name")
                    yield record.cite(finding, real, re.escape(value), goal="block" if run.blocked else "tell")
                return


def _with_second_stop(record: HookRecord, first: Run) -> Iterator[Diagnostic]:
    # State that made the hook block is there for the agent to put right, and some hooks loop on purpose.
    if first.scenario.state or first.event.get("stop_hook_active") or not first.is_ordinary:
        return
    second = first.scenario.put(("event", "stop_hook_active"), True)
    run = record.runner.run(second, first.kind)
    if run.blocked:
        message = "the hook blocks the stop again and again, since it ignores stop_hook_active"
        if "additionalContext" in run.stdout:
            message += ", and additionalContext blocks a stop too"
        if not record.events.dialect.limits_stop_loops:
            message += ", and this CLI never ends such a loop"
        # A hook that runs a check may let the agent stop once the project is in order.
        checks_project = any(step.exit_code or step.argv[0] == "git" for step in first.observation.of(ProgramUsed))
        # The agent puts nothing right in the temporary folder: only the hook would write there.
        lets_go = any(not (other.blocked or other.effect.crash or other.scenario.temp) for other in record.runs)
        severity = "note" if lets_go else "warning" if checks_project else "error"
        patterns = ("stop_hook_active", *text_patterns(run.effect.model_text), exit_pattern(2))
        yield record.cite(hooks.HOOK_STOP_LOOP.report(message).replace(severity=severity), run, *patterns, goal="stop")


def _with_unvetted_call(record: HookRecord) -> Iterator[Diagnostic]:
    events = record.events
    message = "the hook approves every call that it does not block, so the user is never asked for permission"
    finding = hooks.HOOK_APPROVES_EVERYTHING.report(message, severity=warning_if(not events.is_narrow))
    for base in record.ordinary:
        target = _UNVETTED.get(events.target(base.event))
        event = events.with_text(base.event, target) if target and base.effect.approved else None
        if event and (run := record.run(event, "unvetted")).effect.approved:
            yield record.cite(finding, run, _APPROVAL)
            return
    approved = (run for run in record.runs if run.effect.approved and run.effect.updated_input is None)
    if plain := min((run for run in approved if events.target(run.event) == "command"), key=size_of, default=None):
        event = events.with_text(plain.event, f"{plain.text} && {_UNVETTED['command']}")
        if event and (run := record.search.probe(plain.scenario.replace(event=event), "unvetted")).effect.approved:
            message = f"the hook approves {quote(plain.text, 60)} with any command after it, so the user is not asked"
            fix = "approve only a command that has no shell operator, or check each of its parts"
            yield record.cite(finding.replace(message=message, fix=fix), run, _APPROVAL)


def _with_two_rules(record: HookRecord) -> None:
    """Offer a call that breaks two rules, if the hook tests on after one has matched. It may then answer twice."""
    events = record.events
    blocks = [run for run in record.runs if run.blocked and run.exit_code == 0 and run.kind == "derived"]
    for one, two in combinations(blocks[:_MAX_PAIRED], 2):
        first, second = ({test.at: has_matched(test) for test in run.observation.of(Compared)} for run in (one, two))
        differing = {first[at] for at in first.keys() & second.keys() if first[at] != second[at]}
        if len(differing) == 2 and one.stdout != two.stdout and one.tool == two.tool:
            text = f"{one.text} ; {two.text}"
            if events.target(one.event) in FILE_TARGETS:
                folder, name = sorted((one.text, two.text), key=lambda path: "/" not in path)
                text = posixpath.join(posixpath.dirname(folder), posixpath.basename(name))
            if event := events.with_text(one.event, text):
                record.search.probe(one.scenario.replace(event=event), "derived")
            return


def _without_content(record: HookRecord) -> Iterator[Diagnostic]:
    """An objection to what a call wrote or printed is a review. One to the call itself could have come before it."""
    late = [run for run in record.runs if run.ignored(hook_output.TOO_LATE) and not run.effect.crash]
    derived = (run for run in late if not run.is_ordinary and not run.scenario.state)
    for found in sorted(derived, key=lambda run: run.kind != "derived")[:3]:
        base = next((run for run in record.ordinary if run.tool == found.tool), None)
        event = record.events.with_text(base.event, found.text) if base and base not in late else None
        if event and (loss := (run := record.run(event, found.kind)).ignored(hook_output.TOO_LATE)):
            text = run.effect.model_text.replace(run.text, "it")
            is_guard = says_blocked(text) and not run.programs
            message = f"the hook {'blocks too late' if is_guard else 'only comments'}: {loss.message}"
            yield record.cite(hooks.HOOK_TOO_LATE.report(message, severity=warning_if(is_guard), fix=loss.fix), run)
            return


def _with_variations(record: HookRecord, plain: Run) -> Iterator[Diagnostic]:
    # Only under pipefail does a reader that stops early make a whole pipeline fail.
    for variation in variations(plain, record.events, long=record.source.has("pipefail")):
        varied = record.runner.run(variation.scenario, plain.kind)
        if varied.outcome.decisions != plain.outcome.decisions and (finding := _fragile(record, variation, varied)):
            yield record.cite(finding, varied, goal="block" if plain.blocked else "tell")
            return


def _fragile(record: HookRecord, variation: Variation, varied: Run) -> Diagnostic | None:
    control = record.runner.run(variation.control, varied.kind)
    if not control.acted or varied.acted or varied.abandoned or not _repeats(record, control):
        return None
    loss = next((item.message for item in varied.effect.diagnostics), "")
    # A guard may skip quoted text or test only the first line on purpose, but none means to fail.
    is_failure = bool(varied.effect.crash or loss)
    message = f"the hook {control.outcome.decisions[0]} on {record.describe_input(control)}, but not with "
    message += f"{variation.name}: {varied.effect.crash or loss}" if is_failure else variation.name
    return hooks.HOOK_FRAGILE.report(message, severity=warning_if(is_failure or control.blocked))


def _with_optional_fields(record: HookRecord, rewrite: Run) -> Iterator[Diagnostic]:
    for variation in variations(rewrite, record.events):
        if variation.control is rewrite.scenario:
            run = record.runner.run(variation.scenario, rewrite.kind)
            kept = run.effect.updated_input
            if kept is not None and (lost := [key for key in run.payload["tool_input"] if key not in kept]):
                message = f"the hook's rewrite drops {', '.join(lost)}, since updatedInput replaces the whole input"
                fix = "copy tool_input, and change only the key that is to differ"
                finding = hooks.HOOK_OUTPUT_IGNORED.report(message, severity="warning", fix=fix)
                yield record.cite(finding, run, "updatedInput")
