"""The static review: values that load without an error, but name nothing or have no effect."""

import os
import re
from itertools import islice
from pathlib import Path
from typing import Any

from dryrig.agents.components import ComponentText, Review, ReviewRules, line_at, rule_names
from dryrig.agents.loader.api import load_plugin
from dryrig.agents.loader.common_format import SKILL_FILE
from dryrig.agents.loader.components import MAX_BYTES
from dryrig.agents.loader.fields import did_you_mean
from dryrig.agents.loader.folder import Folder, listed, place_in
from dryrig.agents.loader.front_matter import as_text
from dryrig.agents.plugin import InvalidManifest, Plugin
from dryrig.agents.registry import profile_for
from dryrig.agents.server_failures import machine_path
from dryrig.audit.components import references
from dryrig.core.diagnostics import Diagnostic, Severity
from dryrig.core.edits import Replace, replacing
from dryrig.core.text import shorten
from dryrig.core.typos import nearest, only_correction
from dryrig.rules import components, layout, startup

_MAX_NAMES = 200
_AGENT_CALL = re.compile(r"""\bsubagent_type["'`]?\s?[:=]\s?["'`]?([\w-]{1,80}(?::[\w-]{1,80}){0,4})(?![\w:<{$\[*-])""")
_ADVISES_AGAINST = re.compile(r"(?i)\b(?:not|never|don't|wrong|bad|fails?)\b|❌")


def load_for_audit(root: Path, cli: str) -> Plugin:
    """Load a plugin or project. A manifest that the CLI rejects gives a rejected plugin, and not an error."""
    try:
        return load_plugin(root, cli=cli)
    except InvalidManifest as error:
        return Plugin(name=root.name, root=root, kind="plugin", rejected=True, diagnostics=[error.diagnostic], cli=cli)


def review(plugin: Plugin) -> list[Diagnostic]:
    """Return every problem that the files show without running anything, starting with those of loading."""
    profile = profile_for(plugin.cli)
    dialect = profile.load_components()
    rules = dialect.review if dialect else ReviewRules()
    state = Review(plugin, profile.load_layout(), profile.load_hooks(), rules)
    for kind, component in plugin.components():
        if kind in rules.kinds:
            # Another Folder reads the file, since loading has already reported its problems.
            text = Folder(plugin.root).read_any_text(component.path, MAX_BYTES) or ""
            _review_component(ComponentText(state, kind, component, text), rules)
    _check_machine_paths(state)
    for lint in rules.plugin_lints:
        lint(state)
    return [*(_excused(plugin, found) for found in plugin.diagnostics), *state.diagnostics]


def _excused(plugin: Plugin, found: Diagnostic) -> Diagnostic:
    """Return a note for a skill that nobody can call, if another component sends the model to its file."""
    if found.code != components.HIDDEN.code or found.severity != "error":
        return found
    path = Path(os.path.abspath(found.file))
    name = path.parent.name if path.name == SKILL_FILE else path.stem
    is_read = any(name in other.body for _, other in plugin.components() if other.path != path)
    return found.replace(severity="note") if is_read else found


def _review_component(file: ComponentText, rules: ReviewRules) -> None:
    component = file.component
    for key in rules.tool_keys.get(file.kind, ()):
        _check_tools(file, key)
    if rules.model_aliases:
        _check_model(file, rules)
    brings_hooks = component.front_matter.get("hooks") and file.review.dialect.reads_front_matter
    if not component.body.strip() and not brings_hooks:
        message = f"{file.subject} has no text below its front matter, so it tells the model nothing"
        file.review.report(components.EMPTY_BODY, message, component.path)
    references.check_missing_files(file)
    if rules.expands_variables:
        references.check_supporting_files(file)
    if component.scope == "plugin":
        if rules.expands_variables:
            references.check_mentions(file)
            references.check_project_paths(file)
        if rules.built_in_agents:
            _check_agent_calls(file, rules.built_in_agents)
        if rules.tools:
            _check_server_tools(file)
    for lint in rules.component_lints:
        lint(file)


def _check_machine_paths(review: Review) -> None:
    for server in review.plugin.mcp_servers:
        if "command" in server.config and (path := machine_path(review.plugin, server)):
            kind = "a path in someone's home" if path.startswith("/") else "a Windows path"
            message = f"the MCP server {server.name!r} works on one machine only: {shorten(path, 120)} is {kind}"
            review.report(startup.MACHINE_PATH, message, server.place)


def _check_tools(file: ComponentText, key: str) -> None:
    value, offset = file.component.front_matter.get(key), file.offset_of(key)
    if isinstance(value, dict):
        message = f"{file.review.title} cannot read a mapping as `{key}` of {file.subject}"
        file.report(layout.IGNORED_VALUE, message, offset, fix="write a list of names")
    names = rule_names(value)[:_MAX_NAMES]
    diagnosed = {name: file.review.diagnose_tool(name) for name in names}
    # Both names of a server's tool are often listed, so that it works inside and outside a plugin.
    unknown = {name: problem for name, problem in diagnosed.items() if problem and problem.full_name not in names}
    severities: tuple[Severity, ...] = ("warning", "note")
    for severity in severities:
        alike = [name for name, problem in unknown.items() if problem.severity == severity]
        if alike:
            first, *others = alike
            message = f"{shorten(first, 80)!r} in `{key}` of {file.subject} has no effect"
            if others:
                message += f" (nor have {listed(others, 4)})"
            message += f": {unknown[first].cause}"
            meant = {name: unknown[name].full_name or file.review.sure_tool(name) for name in alike}
            edits = [edit for name in alike for edit in replacing(name, meant[name])] if all(meant.values()) else []
            fix = unknown[first].fix
            file.report(components.UNKNOWN_TOOL, message, offset, severity=severity, fix=fix, edits=edits)


def _check_model(file: ComponentText, rules: ReviewRules) -> None:
    model = as_text(file.component.front_matter.get("model"))
    name, aliases = model.lower().removesuffix("[1m]"), rules.model_aliases
    if model and name not in aliases and not (rules.model_ids and re.search(rules.model_ids, name)):
        guess = next((alias for alias in aliases if alias in name), None) or nearest(name, aliases)
        message = (
            f"the model {shorten(model, 60)!r} of {file.subject} is not an alias or model that {file.review.title} "
            f"knows, and is sent as written{did_you_mean(guess)}"
        )
        swap = model, only_correction(model, aliases)
        file.report(components.UNKNOWN_MODEL, message, file.offset_of("model"), swap=swap)


def _check_agent_calls(file: ComponentText, built_in: tuple[str, ...]) -> None:
    """Report the plugin's own agents that the text tells the model to start by a wrong name."""
    plugin = file.review.plugin
    own = [agent.name for agent in plugin.agents if agent.scope == "plugin"]
    known = {*built_in, *(agent.name for agent in plugin.agents)}
    wrong = []
    for found in islice(_AGENT_CALL.finditer(file.text), _MAX_NAMES):
        name, full_name = found[1], f"{plugin.name}:{found[1]}"
        line = line_at(file.text, found.start(), found.end())
        # An agent that names itself only describes how others call it.
        is_itself = file.kind == "agent" and full_name == file.component.name
        if name in known or name.capitalize() in built_in or is_itself or _ADVISES_AGAINST.search(line):
            continue
        # Any other name may be that of another plugin's agent, or of the user's own.
        if full_name in own or name.startswith(f"{plugin.name}:"):
            wrong.append(found)

    def report(first: re.Match[str], guess: str | None, **more: Any) -> None:
        message = f"{file.subject} tells the model to start the agent {first[1]!r}, which is not loaded under that name"
        file.report(components.UNKNOWN_AGENT, message + did_you_mean(guess), first.start(), **more)

    if bare := [found for found in wrong if f"{plugin.name}:{found[1]}" in own]:
        places = {(place_in(file.component.path, file.text, found.start()), found[0], found[1]): None for found in bare}
        edits = [
            Replace(place.file, place.line, call, f"{call.removesuffix(name)}{plugin.name}:{name}")
            for place, call, name in places
        ]
        report(bare[0], f"{plugin.name}:{bare[0][1]}", edits=edits, shared="no prefix")
    if other := next((found for found in wrong if found not in bare), None):
        report(other, nearest(other[1], own))


def _check_server_tools(file: ComponentText) -> None:
    body = file.component.body
    for server in file.review.plugin.mcp_servers:
        short = re.search(rf"\bmcp__{re.escape(server.name)}__\w+", body)
        if short and server.scope == "plugin" and server.tool_prefix not in body:
            problem = f"tells the model to call {short[0][:100]}, but a plugin's own tools have longer names"
            fix = f"write {server.tool_prefix}TOOL"
            file.report(components.UNKNOWN_TOOL, f"{file.subject} {problem}", file.text.find(short[0]), fix=fix)
