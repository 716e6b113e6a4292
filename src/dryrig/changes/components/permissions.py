"""Permission rules: for each one that is added or removed, the smallest call that the real CLI decides otherwise."""

from __future__ import annotations

import functools
import json
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, get_args

from dryrig.agents.declarations import Project, RuleTrial
from dryrig.agents.hooks.portable import TOOLS
from dryrig.audit.components.declared.group import settings_and
from dryrig.changes.components.sides import Sides, cause_of, file_of
from dryrig.changes.result import Change, DiffPart, Gap, Side
from dryrig.core.errors import DryrigError
from dryrig.core.events import Decision, Permission
from dryrig.core.text import quote
from dryrig.llm.script import Call

_DECISIONS: tuple[Decision, ...] = get_args(Decision)
# An ask rule shows only in a mode in which the CLI would not ask anyway.
_MODES = ("default", "bypassPermissions")


class _Rule(NamedTuple):
    """A rule that only one side has, and the calls that it may decide, the shortest first."""

    trial: RuleTrial
    side: Side
    file: str
    calls: list[Call]
    has_no_effect: bool  # Reading proves that.


def compare_permissions(sides: Sides) -> DiffPart:
    old, new = map(sides.effects.rule_files, sides)
    part = DiffPart(files={*old, *new})
    names = [file_of(project, project.root / name) for project in sides for name in project.layout.settings_files]
    if sides.changed.isdisjoint([*part.files, *names, *sides.new.layout.settings_files]):
        return part
    reason = "it changed in more than the rules that are written out in full"
    part.gaps += [Gap(file=file, reason=reason) for file in {**old, **new} if old.get(file, "") != new.get(file, "")]

    waiting = sorted(_changed_rules(sides), key=lambda rule: rule.has_no_effect)
    reported: dict[object, Change] = {}
    reason = f"no call that was tried for this rule is decided otherwise by {sides.profile.title}"
    try:
        for mode in _MODES:
            waiting = _try_rules(sides, waiting, mode, reported)
    except DryrigError as error:
        reason = f"its calls could not be decided: {cause_of(error)}"
    part.changes += reported.values()
    for rule in (rule for rule in waiting if not rule.has_no_effect):
        gap = Gap(
            file=rule.file,
            reason=f"{rule.trial.name}: {reason if rule.calls else 'dryrig knows no call that this rule decides'}",
            lines=tuple(filter(None, [rule.trial.place.line])),
            side=rule.side,
            component=f"permission {rule.trial.name}",
        )
        part.gaps.append(gap)
    return part


def _changed_rules(sides: Sides) -> list[_Rule]:
    old, new = (sides.declarations.rules(project, None) for project in sides)
    rules = []
    both: list[tuple[Side, Project, Project, list[RuleTrial], list[RuleTrial]]] = [
        ("new", sides.new, sides.old, new, old),
        ("old", sides.old, sides.new, old, new),
    ]
    for side, project, other_project, own, others in both:
        # A rule has no call once its file is dropped.
        kept = {(trial.name, trial.source is None) for trial in others}
        for trial in (trial for trial in own if (trial.name, trial.source is None) not in kept):
            calls = {_key(call): call for call in sides.effects.calls_for(project, trial)}
            # Of two rules on one side that cover each other, neither is excused.
            has_no_effect = (
                _is_dead(trial)
                or any(_covers(sides, other_project, other, trial) for other in others)
                or any(_covers(sides, project, one, trial) and not _covers(sides, project, trial, one) for one in own)
            )
            ordered = [calls[key] for key in sorted(calls, key=len)]
            rules.append(_Rule(trial, side, file_of(project, trial.place), ordered, has_no_effect))
    return rules


def _is_dead(trial: RuleTrial) -> bool:
    return trial.fault is not None and (trial.is_certain or trial.call is None)


def _covers(sides: Sides, project: Project, wide: RuleTrial, narrow: RuleTrial) -> bool:
    is_as_strict = _DECISIONS.index(wide.decision) >= _DECISIONS.index(narrow.decision)
    return is_as_strict and not _is_dead(wide) and sides.effects.subsumes(project, wide, narrow)


def _try_rules(sides: Sides, rules: list[_Rule], mode: str, reported: dict[object, Change]) -> list[_Rule]:
    """Add a change for each rule with a call that is decided otherwise in this mode, and return the other rules."""
    tried = [rule for rule in rules if mode == _MODES[0] or (rule.trial.decision == "ask" and not rule.has_no_effect)]
    calls = list({_key(call): call for rule in tried for call in rule.calls}.values())
    if not calls:
        return rules
    old, new = sides.both(functools.partial(_decide, sides, calls=calls, mode=mode))
    shown = []
    for rule in tried:
        outcomes = [(call, old[_key(call)], new[_key(call)]) for call in rule.calls]
        differing = [
            one for one in outcomes if one[1].decision != one[2].decision and "unknown" not in _words(*one[1:])
        ]
        # A call may also differ because of another rule, which then has a change of its own.
        own = [one for one in differing if (one[2] if rule.side == "new" else one[1]).decision == rule.trial.decision]
        if not own:
            continue
        call, before, after = own[0]
        shown.append(rule)
        cause = (*_words(before, after), before.name, after.name) if before.name or after.name else _key(call)
        reported.setdefault(cause, _change(sides, rule, call, before, after, mode))
    sides.versions.on_progress("permission rules")
    return [rule for rule in rules if rule not in shown]


def _words(*permissions: Permission) -> tuple[str, ...]:
    return tuple(permission.decision for permission in permissions)


def _change(sides: Sides, rule: _Rule, call: Call, old: Permission, new: Permission, mode: str) -> Change:
    tool = TOOLS.get(call.tool)
    keys = ["skill", "subagent_type", "path", tool.target_key if tool else ""]
    target = next((call.input[key] for key in keys if key in call.input), None)
    when = call.tool if target is None else f"{call.tool} {quote(str(target))}"
    is_default = mode == _MODES[0]
    return Change(
        component=f"permission {rule.trial.name}",
        file=rule.file,
        line=rule.trial.place.line if rule.side == "new" else None,
        kind="permission",
        old=old.decision,
        new=new.decision,
        input={"tool": call.tool, "input": call.input} | ({} if is_default else {"permission_mode": mode}),
        when=sides.where("project", when if is_default else f"{when}, in the mode {mode}"),
        loosens=old.decision != "allow" and (new.decision == "allow" or old.decision == "deny"),
    )


def _decide(sides: Sides, project: Project, *, calls: Sequence[Call], mode: str) -> dict[str, Permission]:
    """Return the permission of each call, in a workspace that has only the project's settings and rules."""
    from dryrig.agents.permissions import MAX_CALLS, decide_calls, dry_run_spec

    files = settings_and(project, (project.root / name for name in sides.effects.rule_files(project)))
    run = sides.declarations.quiet_run(replace(project.plugin, manifest={}), []) | {"files": files}
    run = sides.effects.run_for_calls(project, run, calls)
    run |= {"cli": sides.profile.name, "sandbox": "strict", "permission_mode": mode}
    decided: dict[str, Permission] = {}
    for start in range(0, len(calls), MAX_CALLS):
        batch = calls[start : start + MAX_CALLS]
        trace = decide_calls(dry_run_spec(run, len(batch)), batch)
        decided |= {_key(call): made.permission for call, made in zip(batch, trace.tool_calls, strict=True)}
    return decided


def _key(call: Call) -> str:
    return json.dumps([call.tool, call.input], sort_keys=True)
