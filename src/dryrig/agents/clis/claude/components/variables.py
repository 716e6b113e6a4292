"""The variables that Claude Code fills in, in the text of a skill, command or agent, and those that it leaves."""

import os
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from dryrig.agents.clis.claude.components.arguments import INLINE_COMMAND, declared_names, placeholders
from dryrig.agents.components import place_in_body, without_code
from dryrig.agents.plugin import Component, Kind, Plugin
from dryrig.core.diagnostics import Diagnostic
from dryrig.core.text import shorten
from dryrig.rules import components

_MAX_VARIABLES = 200
_PATH = re.compile(
    r"(?<!\\)(?P<written>\$(?P<brace>\{)?(?P<name>CLAUDE_(?:PLUGIN_ROOT|SKILL_DIR|PROJECT_DIR)|(?:PLUGIN|SKILL)_(?:ROOT|DIR))"
    r"(?(brace)(?P<default>:?-[^}\n]*+)?\}))\"?/(?P<file>[\w.@/-]*\w)"
)
_OPTION = re.compile(r"\$\{user_config\.(\w+)\}")
_FOREIGN_ARGUMENTS = re.compile(
    r"\{\{ ?\$?(?i:args|arguments) ?\}\}|\$\{(?:ARGUMENTS|ARGS)(?::?-[^}\n]*+)?\}|\$(?:ARGS|ARGUMENT|arguments|args)\b"
)
_BRACED_NUMBER = re.compile(r"\$\{([1-9])(?::?-[^}\n]*+)?\}")


def filled_in(kind: Kind, component: Component) -> set[str]:
    """Return the variables that are filled in, if they are written as `${NAME}`."""
    in_plugin = component.scope == "plugin"
    names = {"CLAUDE_PLUGIN_ROOT", "CLAUDE_PLUGIN_DATA", "CLAUDE_PROJECT_DIR"} if in_plugin else set()
    if kind != "agent":
        names |= {"CLAUDE_PROJECT_DIR", "CLAUDE_SESSION_ID", "CLAUDE_EFFORT"}
    return names | {"CLAUDE_SKILL_DIR"} if kind == "skill" else names


def variable_faults(plugin: Plugin, kind: Kind, component: Component) -> Iterator[Diagnostic]:
    """Yield a fault for each variable that reaches the model as it is written. That text is `arrives` in its data."""
    # What is left in an inline command goes to the shell, and has its own check.
    body = INLINE_COMMAND.sub(lambda found: " " * len(found[0]), component.body)
    faults = [*_paths(plugin, kind, component, body), *_options(plugin, component, body)]
    faults += _arguments(kind, component, body)
    first: dict[str, Diagnostic] = {}
    for found, written, problem, right in faults[:_MAX_VARIABLES]:
        place = place_in_body(component, found.start())
        message = f"the {kind} {component.name} has {shorten(written, 80)}{problem}"
        fix = f"write {right}" if right else ""
        fault = components.UNEXPANDED_VARIABLE.report(message, place, fix=fix, arrives=written)
        fault = fault.fixed_by(written, right if right and ":-" not in written else None)
        known = first.setdefault(message, fault)
        first[message] = known.replace(edits=tuple(dict.fromkeys(known.edits + fault.edits)))
    yield from first.values()


# The match, the variable as it is written, the rest of the message, and what to write in its place.
_Leftover = tuple[re.Match[str], str, str, str]


def _paths(plugin: Plugin, kind: Kind, component: Component, body: str) -> Iterator[_Leftover]:
    """Only a path to a file that exists counts, since a text may also teach how to use these variables."""
    filled = filled_in(kind, component)
    own_root = "CLAUDE_PLUGIN_ROOT" if component.scope == "plugin" else "CLAUDE_PROJECT_DIR"
    for found in islice(_PATH.finditer(body), _MAX_VARIABLES):
        name = found["name"]
        is_filled = name in filled and found["brace"] and not found["default"]
        if is_filled or re.search(rf"\b{name}=", body):
            continue
        folders: list[Path] = [plugin.root]
        if "SKILL" in name or (component.scope == "project" and "PLUGIN" in name):
            folders = [component.path.parent, plugin.root / ".claude", plugin.root]
        home = next((folder for folder in folders if os.path.isfile(folder / found["file"])), None)
        # The text may say what the name stands for, or what to do without it. A hook's settings may have any of them.
        is_explained = re.search(rf"(?<![\w${{]){name}\b", body)
        if not name.startswith("CLAUDE_"):
            is_explained = is_explained or re.search(rf"`\$\{{?{name}\}}?`", body)
        is_setting = '"command"' in body[body.rfind("\n", 0, found.start()) + 1 : found.start()]
        has_fallback = found["default"] and component.scope == "project"
        if home is None or is_explained or is_setting or has_fallback or ("PROJECT" in name and name != own_root):
            continue
        if "CLAUDE_SKILL_DIR" in filled and home == component.path.parent:
            right = "${CLAUDE_SKILL_DIR}"
        else:
            below = os.path.relpath(home, plugin.root)
            right = os.path.normpath(f"${{{own_root}}}/{below}") if own_root in filled else below
        problem = f", which is not expanded in a {component.scope}'s {kind}"
        if name in filled:
            problem = (
                " with a default, which is not expanded" if found["brace"] else " without braces, which is not expanded"
            )
        yield found, found["written"], f"{problem}, and the model's shell has no such variable", right


def _options(plugin: Plugin, component: Component, body: str) -> Iterator[_Leftover]:
    declared = plugin.manifest.get("userConfig")
    for found in _OPTION.finditer(body) if declared and component.scope == "plugin" else ():
        if found[1] not in (declared or ()):
            yield found, found[0], ", which `userConfig` in the manifest does not declare", ""


def _arguments(kind: Kind, component: Component, body: str) -> Iterator[_Leftover]:
    prose = without_code(body)
    if kind == "agent":
        if found := re.search(r"\$ARGUMENTS\b", without_code(body, inline=True)):
            yield found, found[0], ", but only a skill or command gets arguments", ""
        return
    if kind != "command" and not {"argument-hint", "arguments"} & component.front_matter.keys():
        return
    unchanged = ", which reaches the model unchanged"
    names = declared_names(component)
    for name in names:
        for found in re.finditer(rf"\$\{{{re.escape(name)}\}}|\{{\{{ ?{re.escape(name)} ?\}}\}}", prose):
            yield found, found[0], unchanged, f"${name}"
    if placeholders(component, component.body):
        return
    # Without a placeholder the arguments are added below the text, where the model has to match them up.
    for found in _FOREIGN_ARGUMENTS.finditer(prose):
        yield found, found[0], unchanged, "$ARGUMENTS"
    for found in _BRACED_NUMBER.finditer(prose):
        yield found, found[0], unchanged, f"${int(found[1]) - 1}"
        return
