"""The changes and gaps that the comparison of one hook amounts to."""

from __future__ import annotations

import json
import os
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from typing import Any

from dryrig.audit.hooks.private import PrivateText
from dryrig.audit.hooks.record import HookRecord, describe_state
from dryrig.changes.hooks.behaviour import DECISION, DECISIONS, FIRES, Aspect
from dryrig.changes.hooks.closed import is_closed
from dryrig.changes.hooks.comparison import Comparison, Trial
from dryrig.changes.hooks.edits import Value
from dryrig.changes.hooks.findings import Finding, Findings
from dryrig.changes.hooks.pairs import changed_settings, fires
from dryrig.changes.result import Change, Gap, Side
from dryrig.core.text import estimate_tokens
from dryrig.explore.observation import Line
from dryrig.explore.scenario import BRANCH, Scenario

SIDES: tuple[Side, Side] = ("old", "new")
_MAX_OTHERS = 8


def component_of(record: HookRecord) -> str:
    return f"{'statusline' if record.hook in record.runner.plugin.status_lines else 'hook'} {record.name}"


def declaration_of(record: HookRecord) -> Line:
    place = record.hook.place
    return Line(os.path.relpath(place.file, record.runner.plugin.root), place.line or 0) if place else Line("", 0)


def hook_changes(findings: Findings) -> Iterator[Change]:
    comparison = findings.comparison
    masks = [PrivateText(side).mask for side in comparison.pair.sides] if findings.found else []

    def masked(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: masked(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return type(value)(map(masked, value))
        for mask in masks if isinstance(value, str) else ():
            value = mask(value)
        return value

    for finding in findings.found:
        firing = (other for other in findings.found if other.texts.get(FIRES) == finding.texts.get(FIRES))
        is_repeated = next(firing) is not finding
        for aspect in (aspect for aspect in finding.texts if aspect != FIRES or not is_repeated):
            fields = masked(_fields(comparison, finding, aspect))
            old_hook = comparison.pair.old.hook if comparison.pair.old else None
            yield Change(**fields, scenario=finding.trial.scenario, hook=old_hook)
    old, new = comparison.pair
    at = declaration_of(comparison.record)
    for key, before, after in changed_settings(old.hook, new.hook) if old and new else ():
        texts = (
            "" if value is None else f"{key}: {json.dumps(value, ensure_ascii=False)}" for value in (before, after)
        )
        yield Change(
            component=component_of(comparison.record),
            file=at.file,
            line=at.number or None,
            kind="setting",
            **dict(zip(SIDES, texts, strict=True)),  # type: ignore[arg-type]
        )


def _fields(comparison: Comparison, finding: Finding, aspect: Aspect) -> dict[str, Any]:
    trial, (kind, path), (old, new) = finding.trial, aspect, finding.texts[aspect]
    record, others = comparison.record, [_describe(comparison, other.scenario) for other in finding.others]
    if aspect == FIRES:
        old, new = (text or "does not fire" for text in (old, new))
        alike = (event for event in comparison.one_sided if fires(comparison.pair.old, event) == bool(trial.old))
        others = [_describe(comparison, Scenario(event=event)) for event in alike] or others
    elif path:
        old, new = (f"{path}:\n{text}" if text else "" for text in (old, new))
    at, when = _cause(comparison, trial, aspect), _describe(comparison, trial.scenario)
    reaches_model = kind == "context" or (kind == "reason" and trial.run.told_model)
    return {
        "component": component_of(record),
        "file": at.file,
        "line": at.number or None,
        "kind": kind,
        "old": old,
        "new": new,
        "input": _arguments(record, trial.scenario),
        "when": when,
        "loosens": _loosens(comparison, trial, aspect),
        "tokens": (estimate_tokens(old), estimate_tokens(new)) if reaches_model else None,
        "others": tuple(text for text in sorted(dict.fromkeys(others), key=len) if text != when)[:_MAX_OTHERS],
    }


def _describe(comparison: Comparison, scenario: Scenario) -> str:
    event, state = comparison.record.events.describe(scenario.event), describe_state(scenario)
    return f"{event}, with {state}" if state else event


def _arguments(record: HookRecord, scenario: Scenario) -> dict[str, Any]:
    arguments = {"event": [*scenario.earlier, scenario.event] if scenario.earlier else scenario.event}
    arguments |= {"files": record.runner.files_of(scenario), "git": scenario.git and {"branch": BRANCH, **scenario.git}}
    arguments |= {name: scenario.get(name) for name in ("home", "env", "fake_programs", "temp")}
    return {name: value for name, value in (arguments | {"transcript": list(scenario.transcript)}).items() if value}


def _loosens(comparison: Comparison, trial: Trial, aspect: Aspect) -> bool:
    old, new = (behaviour.get(aspect, "") for behaviour in trial.behaviours)
    is_guard = comparison.record.events.is_guard
    if aspect == DECISION:
        return DECISIONS.index(new) > DECISIONS.index(old) and (comparison.record.events.can_object or new == "approve")
    if aspect == FIRES:
        return not new and is_guard and any(other.old and other.old.effect.stops for other in comparison.trials)
    return aspect[0] == "host" and not set(new.split()) <= set(old.split())


def _cause(comparison: Comparison, trial: Trial, aspect: Aspect) -> Line:
    """Return the changed line that is likeliest to cause a difference, in the new version if it has one."""
    if aspect != FIRES and trial.old and trial.new:
        for run, targets in zip((trial.new, trial.old), comparison.targets[::-1], strict=True):
            if line := next((line for line in targets.causes(run) if line.file), None):
                return line if run is trial.new else Line(line.file, 0)
        if files := sorted(comparison.changed_files - {declaration_of(comparison.record).file}):
            return Line(files[0], 0)
    return declaration_of(comparison.record)


def hook_gaps(all_findings: Sequence[Findings]) -> Iterator[Gap]:
    """Yield what is undecided. Code that several hooks share needs to be tried through only one of them."""
    lines: dict[tuple[Side, str, str], set[int]] = defaultdict(set)
    components: dict[tuple[Side, str, str], str] = {}
    for findings in all_findings:
        comparison = findings.comparison
        for index, reason, line, need in unmet(comparison, [other.comparison for other in all_findings]):
            record = comparison.pair[index]
            assert record
            # A value is accounted for once the hook was seen to differ, and a line only once it was reached.
            if not findings.found or not isinstance(need, Value):
                at = line if line.file else declaration_of(record)
                lines[key := (SIDES[index], at.file, reason)].add(at.number)
                components.setdefault(key, component_of(record))
        for file, reason in _doubts(findings):
            yield Gap(file=file, reason=reason, component=component_of(comparison.record))
    for key in sorted(lines, key=lambda key: (key[0] == "old", key)):
        side, file, reason = key
        yield Gap(file=file, reason=reason, lines=tuple(sorted(lines[key])), side=side, component=components[key])


def tweak_gaps(all_findings: Sequence[Findings], listed: Sequence[Gap]) -> Iterator[Gap]:
    """Yield the edits that are no refactoring, in the files for which neither a difference nor a gap is listed."""
    done = {path for item in all_findings if item.found for path in item.comparison.changed_files}
    done |= {gap.file for gap in listed}
    for comparison in (item.comparison for item in all_findings if not item.found and not is_closed(item.comparison)):
        for index in (1, 0):
            declared = declaration_of(comparison.record)
            lines = {line if line.file else declared for line in comparison.targets[index].tweaks()}
            for file in sorted({line.file for line in lines} - done):
                done.add(file)
                yield Gap(
                    file=file,
                    reason="this edit alters what the code computes, and no input showed the effect",
                    lines=tuple(sorted(line.number for line in lines if line.file == file)),
                    side=SIDES[index],
                    component=component_of(comparison.record),
                )


def unmet(comparison: Comparison, comparisons: Sequence[Comparison]) -> Iterator[tuple[int, str, Line, Hashable]]:
    """Yield the side, with what `Targets.unmet` says, for each part of a change that no hook's run has tested."""
    for index, targets in enumerate(comparison.targets if not is_closed(comparison) else ()):
        others = [other.targets[index] for other in comparisons if other is not comparison]
        for reason, line, need in targets.unmet():
            if not any(other.has_met(need) for other in others):
                yield index, reason, line, need


def _doubts(findings: Findings) -> Iterator[tuple[str, str]]:
    """Yield the reasons why equal runs of a hook prove nothing, each with a file."""
    comparison = findings.comparison
    (old, new), declared = comparison.pair, declaration_of(comparison.record).file
    if findings.is_too_varied:
        yield declared, "its output varies so much from run to run that some differences were not confirmed"
    if comparison.failure:
        yield declared, f"it was not fully compared: {comparison.failure}"
    if findings.found or not comparison.is_affected or all(side.events.why_never for side in comparison.pair.sides):
        return
    runs = [run for trial in comparison.trials for run in (trial.old, trial.new) if run]
    if not runs:
        yield declared, "no event was found that it fires on"
    elif comparison.has_edits and all(run.effect.crash or run.abandoned for run in runs):
        yield declared, f"it fails on every input in both versions: {runs[0].effect.crash or 'it takes too long'}"
    edits = comparison.targets[1].edits
    sending = (run for run in runs if run.hosts and not edits.only_renames)
    changed_lines = edits.lines | comparison.targets[0].edits.lines
    if run := next((run for run in sending if not changed_lines.isdisjoint(run.observation.lines)), None):
        file = min(changed_lines & run.observation.lines).file or declared
        yield file, f"the changed code runs when the hook contacts {run.hosts[0]}, and what it sends is not compared"
    if old and new and old.hook.condition != new.hook.condition:
        yield declared, "its `if` rule has changed, and no call was found that only one of the two admits"
    for path in sorted(comparison.changed_files - comparison.measured_files):
        yield path, "no run showed what the hook does with this changed file"
