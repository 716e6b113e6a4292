"""The pinned cases of all that is not a command hook: one for each component, and one for the permission rules."""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from dryrig.agents.components import GREETING
from dryrig.agents.permissions import MAX_CALLS, call_id, parse_call
from dryrig.agents.plugin import Component, Plugin
from dryrig.agents.registry import DEFAULT_CLI, profile_for
from dryrig.cases.descriptions import DELIVERED, EVERYTHING, INLINE_SHELL, describe, instruction_texts, project_of
from dryrig.cases.permission_tables import CALLS, parse_permissions
from dryrig.cases.target_sections import parse_agent
from dryrig.core.errors import DryrigError, InvalidInput
from dryrig.core.text import shorten
from dryrig.pins.answers import Answer, Section
from dryrig.pins.drafts import PINNED, CaseDraft

_SCOPES = ("plugin", "project")


def component_drafts(plugin: Plugin, broken: Collection[tuple[str, str]] = ()) -> Iterator[CaseDraft]:
    """Yield a case for each component, as yet without its pin. One that is `broken` only checks that it loads."""
    profile = profile_for(plugin.cli)
    if not (support := profile.load_components()) or plugin.rejected:
        return

    def draft(kind: str, name: str, scope: str, arguments: Section, checks: Any = ()) -> CaseDraft:
        is_broken = bool(checks) and (kind, name) in broken
        return CaseDraft(
            subject=f"{kind}-{name}".rstrip("-"),
            target="agent",
            source_key="plugin_dir" if scope == "plugin" else "plugin",
            arguments=_with_cli(
                plugin, arguments if is_broken else {"describe": f"{kind} {name}".strip(), **arguments}
            ),
            checks=list(checks) if is_broken else [],
            shows_error=is_broken,
        )

    quiet = {key: value for key, value in support.server_arguments(plugin).items() if key != "env"}
    if describe(plugin, EVERYTHING, None) != {"exists": False}:
        yield draft(EVERYTHING, "", plugin.kind, quiet)
    for call in (call for scope in _SCOPES for call in support.invocations(plugin, scope)):  # type: ignore[arg-type]
        # No call reaches a skill that is neither offered nor typed.
        can_be_called = all(step.get("tool") != "" for step in call.arguments.get("script", ()))
        arguments = _with_repository(call.arguments if can_be_called else quiet, call.component)
        yield draft(call.kind, call.component.name, call.component.scope, arguments, call.checks)
    for server in plugin.mcp_servers:
        yield draft(
            "mcp", server.name, server.scope, support.server_arguments(plugin), [{"mcp_connected": server.name}]
        )
    project, declarations = project_of(plugin), profile.load_declarations()
    if not (project and declarations):
        return
    trials = {project.relative(trial.path): trial for trial in declarations.instructions(project) if trial.path}
    for name in instruction_texts(plugin):
        reading: Section = {}
        if path := trials[name].after_reading:
            reading = {"files": {path: "{}\n"}, "script": [{"tool": "Read", "input": {"file_path": f"{{cwd}}/{path}"}}]}
        yield draft("instructions", name, "project", quiet | reading)
    for style in plugin.output_styles if declarations.styles else ():
        prompts = [declarations.styles.command(style.name), GREETING] if declarations.styles else []
        yield draft("output-style", style.name, style.scope, quiet | {"prompt": prompts})
    rules = [trial for trial in declarations.rules(project, None) if trial.call and not trial.needs_tools]
    if calls := _rows([call for trial in rules for call in (trial.call, trial.wider and trial.wider.call) if call]):
        arguments = _with_cli(plugin, declarations.quiet_run(plugin, rules)) | {CALLS: calls}
        yield CaseDraft(subject="permissions", target="permissions", source_key="project", arguments=arguments)


def _with_cli(plugin: Plugin, arguments: Section) -> Section:
    return dict(json.loads(json.dumps(arguments if plugin.cli == DEFAULT_CLI else {"cli": plugin.cli, **arguments})))


def _with_repository(arguments: Section, component: Component) -> Section:
    commands = " ".join(re.findall(INLINE_SHELL, component.body, re.MULTILINE))
    needs_one = re.search(r"\bgit\b", commands) or component.front_matter.get("isolation") == "worktree"
    return arguments | {"git": True} if needs_one else arguments


def _rows(calls: list[Any]) -> list[Any]:
    rows: dict[str, Any] = {}
    for call in calls:
        is_command = call.tool == "Bash" and call.input.keys() == {"command"}
        row = call.input["command"] if is_command else {"tool": call.tool, "input": call.input}
        try:
            rows.setdefault(call_id(parse_call(row)), row)
        except InvalidInput:
            continue
    return list(rows.values())[:MAX_CALLS]


def observe_component(target: str, section: Section, folder: Path) -> Answer:
    """Run an `agent:` or `permissions:` section, and return its snapshot."""
    try:
        run = parse_permissions(section, folder) if target == "permissions" else parse_agent(section, folder)[0]
        assert run
        trace = run()
    except DryrigError as error:
        return Answer(section, {}, shorten(str(error), 300))
    pin = trace.snapshot or {}
    problems = [*trace.unplayed, *trace.script_faults, *([] if pin else ["it has neither `describe` nor `calls`"])]
    if pin.get("declared", {}).get("connects") is False:
        problems.append("the server does not connect")
    return Answer(section, pin, shorten(next(iter(problems), ""), 300))


def with_pin(draft: CaseDraft, plugin: Plugin, sandboxed: bool) -> CaseDraft:
    """Run a draft of `component_drafts`, and return it with its pin, or with the reason why it has none."""
    if draft.checks:
        return draft
    section = {draft.source_key: plugin.root, "sandbox": "strict" if sandboxed else False, **draft.arguments}
    _, pin, problem = observe_component(draft.target, section, plugin.root)
    return replace(draft, checks=[{PINNED: pin}], failure=problem)


def with_expected_pin(draft: CaseDraft, plugin: Plugin) -> CaseDraft:
    """Return a draft with the pin that its files lead one to expect, or with the reason why only a run gives one."""
    kind, _, name = draft.arguments.get("describe", "").partition(" ")
    if kind == "mcp":
        arguments = {key: value for key, value in draft.arguments.items() if key != "describe"}
        return replace(draft, arguments=arguments, checks=[{"mcp_connected": name}])
    if not kind:
        return replace(draft, failure="only the CLI can decide its calls")
    declared = describe(plugin, draft.arguments["describe"], None)
    if DELIVERED in declared and kind == "skill" and "script" not in draft.arguments:
        declared[DELIVERED] &= draft.arguments["prompt"] != GREETING
    return replace(draft, checks=[{PINNED: {"declared": declared}}])
