"""`describe` in an `agent:` section, which adds what a plugin declares to the trace, for the check `pinned`."""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from dryrig.agents.declarations import Project
from dryrig.agents.loader.api import load_plugin
from dryrig.agents.plugin import Component, McpServer, Plugin
from dryrig.agents.registry import profile_for
from dryrig.agents.sources import resolve_source
from dryrig.agents.spec import AgentSpec
from dryrig.checks.agents.components import McpConnected, SkillOffered
from dryrig.core.errors import InvalidInput
from dryrig.core.escapes import pattern_with_entities
from dryrig.core.secrets.redactor import Redactor, secrets_in
from dryrig.core.templates import map_texts
from dryrig.core.text import count
from dryrig.core.trace import Trace

EVERYTHING = "names"
KINDS = ("skill", "command", "agent", "instructions", "output-style", "mcp")
DELIVERED = "reaches_model"
INLINE_SHELL = r"!`[^`]+`|^```!(?s:.*?)^```"

# What a CLI replaces or drops before the model gets the text.
_REPLACED = re.compile(rf"{INLINE_SHELL}|\\?\$\{{[^}}\n]*\}}|\\?\$\w+(?:\[\d+\])?|<!--(?s:.*?)-->", re.MULTILINE)
_SECTION_START = re.compile(r"\n(?=#{1,3} \S)")
# A text up to this length is pinned in full. Its own file has the whole of a longer one.
_MAX_UNFOLDED, _MAX_UNFOLDED_SECTION, _LINES_SOUGHT = 1200, 120, 12


def describing(subject: object, spec: AgentSpec, run: Callable[[], Trace]) -> Callable[[], Trace]:
    """Validate `describe`, and return a run whose trace has the description."""
    kind, _, name = subject.partition(" ") if isinstance(subject, str) else ("", "", "")
    if not (subject == EVERYTHING or (kind in KINDS and name)):
        kinds = ", ".join(KINDS)
        raise InvalidInput(f"describe is `{EVERYTHING}`, or `KIND NAME` with one of: {kinds}", path=("describe",))
    if not spec.sources:
        raise InvalidInput("describe needs `plugin` or `plugin_dir`", path=("describe",))

    def described() -> Trace:
        trace = run()
        declared = describe(load_plugin(resolve_source(spec.sources[-1]), cli=spec.cli), str(subject), trace)
        return replace(trace, snapshot={"declared": declared}).with_secrets(vars(trace).get("secrets", frozenset()))

    return described


def describe(plugin: Plugin, subject: str, trace: Trace | None) -> dict[str, Any]:
    """Return what a plugin declares under a name, or {"exists": False}. Without a trace, all is taken to arrive."""
    kind, _, name = subject.partition(" ")
    if subject == EVERYTHING:
        found = _names(plugin)
    elif kind == "mcp":
        servers = (server for server in plugin.mcp_servers if server.name == name)
        found = next((_server(server, trace) for server in servers), {})
    elif kind == "instructions":
        texts = instruction_texts(plugin)
        found = _text(texts[name], trace) if name in texts else {}
    else:
        component = next((one for one in components_of(plugin)[kind] if one.name == name), None)
        found = {"front_matter": component.front_matter, **_text(component.body, trace)} if component else {}
        if component and kind in ("skill", "command"):
            found["offered"] = SkillOffered(name).examine(trace).met if trace else component.offered
    plain = json.loads(json.dumps({key: value for key, value in found.items() if value not in ({}, [])}, default=str))
    declared = [[hook.entry, hook.project_env] for hook in plugin.hooks], [one.config for one in plugin.mcp_servers]
    secrets = sorted(secrets_in([*declared, plugin.settings.get("env")]), key=len, reverse=True)
    redactor = Redactor(secrets)

    def portable(text: str) -> str:
        text = text.replace(str(plugin.root.resolve()), "{plugin}").replace(str(plugin.root), "{plugin}")
        return redactor.text(text) if any(secret in text for secret in secrets) else text

    return dict(map_texts(portable, plain)) or {"exists": False}


def components_of(plugin: Plugin) -> dict[str, list[Component]]:
    return {
        "skill": plugin.skills,
        "command": plugin.commands,
        "agent": plugin.agents,
        "output-style": plugin.output_styles,
    }


def project_of(plugin: Plugin) -> Project | None:
    """Return a plugin as its CLI's support for declarations takes it, if it has any."""
    profile = profile_for(plugin.cli)
    if not (profile.load_declarations() and (components := profile.load_components())):
        return None
    project = Project(plugin, profile.load_layout(), profile.load_hooks(), components.review)
    project.hide_personal_settings()
    return project


def instruction_texts(plugin: Plugin) -> dict[str, str]:
    """Return the text of each file of instructions that a clone has too, by its relative path."""
    project, support = project_of(plugin), profile_for(plugin.cli).load_declarations()
    if not (project and support):
        return {}
    files = [(trial.path, trial.text) for trial in support.instructions(project) if trial.path]
    return {project.relative(path): text for path, text in files if _is_shared(project, path)}


def _is_shared(project: Project, path: Path) -> bool:
    return project.contains(path) and ".local." not in path.name and not project.is_ignored(path)


def _names(plugin: Plugin) -> dict[str, Any]:
    """Return the name of each component, and in full what no other case pins, so that an addition is noticed."""
    names: dict[str, Any] = {f"{kind}s": sorted(one.name for one in own) for kind, own in components_of(plugin).items()}
    names["instructions"] = sorted(instruction_texts(plugin))
    names["mcp_servers"] = sorted(server.name for server in plugin.mcp_servers)
    names["mods"] = {mod.name: sorted(mod.events) for mod in plugin.mods}
    others = (hook for hook in plugin.hooks if hook.kind != "command")
    names["other_hooks"] = [{"event": hook.event, "matcher": hook.matcher or "*", **hook.entry} for hook in others]
    keys = ("permissions", "env", "outputStyle", "disableAllHooks")
    names |= {key: plugin.settings[key] for key in keys if key in plugin.settings}
    if isinstance(rules := names.get("permissions"), dict):
        names["permissions"] = {
            key: sorted(own, key=str) if isinstance(own, list) else own for key, own in rules.items()
        }
    return names


def _server(server: McpServer, trace: Trace | None) -> dict[str, Any]:
    connects = not trace or McpConnected(server.name).examine(trace).met
    return {"config": server.config, "connects": connects, "tools": _tools(server.tool_prefix, trace)}


def _tools(prefix: str, trace: Trace | None) -> dict[str, Any]:
    parts = (part for request in (trace.model_requests if trace else ()) for part in request.parts)
    tools = {}
    for part in parts:
        if part.role == "tool_definition" and part.text.startswith(prefix):
            name, _, rest = part.text.removeprefix(prefix).partition(": ")
            description, _, schema = rest.rpartition("\n")
            tools[name] = {"description": folded(description), "input": json.loads(schema)}
    return dict(sorted(tools.items()))


def _text(text: str, trace: Trace | None) -> dict[str, Any]:
    text = text.replace("\r\n", "\n").strip()
    return {"text": folded(text), DELIVERED: bool(text) and (not trace or _is_delivered(text, trace))}


def _is_delivered(text: str, trace: Trace) -> bool:
    lines = [line.strip() for part in _REPLACED.split(text) for line in part.split("\n") if re.search(r"\w\w", line)]
    requests = {request.text for request in trace.model_requests}
    sought = lines[:: len(lines) // _LINES_SOUGHT + 1]
    return bool(requests) and all(
        any(line in sent or re.search(pattern_with_entities(line), sent) for sent in requests) for line in sought
    )


def folded(text: str) -> str:
    """Return a long text with a digest in place of each section, below the section's first line."""
    return text if len(text) <= _MAX_UNFOLDED else "\n".join(_folded_sections(text))


def _folded_sections(text: str) -> Iterator[str]:
    for section in _SECTION_START.split(text):
        if len(section) <= _MAX_UNFOLDED_SECTION:
            yield section.strip()
        else:
            digest = hashlib.sha256(section.strip().encode(errors="replace")).hexdigest()[:8]
            title = section.strip().partition("\n")[0][:_MAX_UNFOLDED_SECTION]
            yield f"{title} ({count(len(section.strip()), 'character')}, {digest})"
