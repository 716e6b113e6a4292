"""Mods: both versions get the prompts and calls that their sources suggest, and their effects are compared."""

from __future__ import annotations

import dataclasses
import functools
import json
from collections.abc import Sequence

from dryrig.agents.declarations import ModSupport, Project
from dryrig.agents.plugin import Mod
from dryrig.audit.components.declared.mods import mod_inputs
from dryrig.changes.components.definitions import paired
from dryrig.changes.components.sides import Sides, cause_of, file_of
from dryrig.changes.result import Change, ChangeKind, DiffPart
from dryrig.core.errors import DryrigError
from dryrig.core.events import HookFiring
from dryrig.core.text import quote
from dryrig.llm.script import Call, ModelTurn

_DECISIONS = ("allow", "", "ask", "deny")
# What a mod did about one input in one respect, by that input in words and the kind of change that it would be.
_Effects = dict[tuple[str, ChangeKind], str]


def compare_mods(sides: Sides) -> DiffPart:
    part, support = DiffPart(), sides.declarations.mods
    if support is None:
        return part
    for old, new in paired(sides.old.plugin.mods, sides.new.plugin.mods, lambda mod: mod.name):
        present = [(project, mod) for project, mod in zip(sides, (old, new), strict=True) if mod]
        sources = [
            {file_of(project, project.root / path): text for path, text in support.sources(project, mod.path).items()}
            for project, mod in present
        ]
        project, mod = present[-1]
        change = functools.partial(Change, component=f"mod {mod.name}", file=file_of(project, mod.path))
        events = f"hooks {', '.join(mod.events) or 'no event'}"
        part.files |= {*sources[0], *sources[-1], *(file_of(project, mod.place) for project, mod in present)}
        if not new:
            part.changes.append(change(kind="removed", old=events, new="", loosens="PreToolUse" in mod.hook_events))
        elif not old:
            part.changes.append(change(kind="added", old="", new=events))
        elif sources[0] != sources[1]:
            files = [name for name in {**sources[1], **sources[0]} if sources[0].get(name) != sources[1].get(name)]
            both = dataclasses.replace(
                new, events=(*old.events, *new.events), hook_events=old.hook_events | new.hook_events
            )
            inputs = [mod_inputs(support, both, texts) for texts in sources]
            part = DiffPart.join([part, _compare_runs(sides, support, both, files, inputs)])
    return part


def _compare_runs(
    sides: Sides, support: ModSupport, mod: Mod, files: Sequence[str], inputs: Sequence[tuple[list[str], list[Call]]]
) -> DiffPart:
    from dryrig.agents.permissions import call_id

    prompts = list(dict.fromkeys(prompt for found, _ in inputs for prompt in found))
    calls = list({call_id(call): call for _, found in inputs for call in found}.values())
    run = functools.partial(sides.both, functools.partial(_observe, sides, mod=mod, prompts=prompts, calls=calls))
    part, reason = DiffPart(), "the mod's code changed, and no input that was tried shows a difference"
    try:
        old, new = first = run()
        old_again, new_again = run() if old != new else first
    except DryrigError as error:
        old = new = old_again = new_again = {}
        reason = f"the mod could not be run: {cause_of(error)}"
    inputs_of: dict[tuple[ChangeKind, str, str], list[str]] = {}
    for key in sorted({*old, *new}, key=lambda key: (len(key[0]), key)):
        texts = old.get(key, ""), new.get(key, "")
        decided: tuple[str, ChangeKind] = (key[0], "decision")
        is_implied = key != decided and old.get(decided) != new.get(decided)
        if texts[0] != texts[1] and texts == (old_again.get(key, ""), new_again.get(key, "")) and not is_implied:
            inputs_of.setdefault((key[1], *texts), []).append(key[0])
    for (kind, before, after), (when, *others) in inputs_of.items():
        change = Change(component=f"mod {mod.name}", file=files[0], kind=kind, old=before, new=after, when=when)
        loosens = kind == "decision" and _DECISIONS.index(after) < _DECISIONS.index(before)
        part.changes.append(dataclasses.replace(change, loosens=loosens, others=tuple(others[:5])))
    if not part.changes:
        part.gaps += [sides.gap(name, reason, f"mod {mod.name}") for name in files]
    sides.versions.on_progress(f"mod {mod.name}")
    return part


def _observe(sides: Sides, project: Project, *, mod: Mod, prompts: Sequence[str], calls: Sequence[Call]) -> _Effects:
    from dryrig.agents.api import run_agent_spec
    from dryrig.agents.permissions import dry_run_spec

    arguments = sides.declarations.quiet_run(project.plugin, [])
    del arguments["settings"]["disableAllHooks"]
    with sides.source(project, project.plugin.kind, "project") as source:
        script = (ModelTurn(calls=tuple(calls)),) if calls else ()
        spec = dry_run_spec(arguments | source, len(calls))
        trace = run_agent_spec(dataclasses.replace(spec, prompt=tuple(prompts), script=script))
    effects: _Effects = {}
    for firing in trace.of_type(HookFiring):
        if (firing.kind, firing.command) == ("mod", mod.name):
            effect, when = firing.effect, f"{firing.native_event} {quote(firing.stdin or '')}"
            decision = "deny" if effect.blocked else "ask" if effect.asked else "allow" if effect.approved else ""
            texts: dict[ChangeKind, str] = {
                "decision": decision,
                "crash": effect.crash,
                "rewrite": "" if effect.updated_input is None else json.dumps(effect.updated_input),
                "reason" if decision else "context": effect.model_text,
                "message": effect.user_text,
            }
            effects |= {(when, kind): text for kind, text in texts.items() if text}
    return effects
