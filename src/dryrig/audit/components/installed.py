"""The audit of a plugin as installed: the files that its components need, and that users do not get."""

import functools
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from dryrig.agents.command_lines import SCRIPT_ENDING, script_position
from dryrig.agents.components import ComponentText, Review, ReviewRules, place_in_body
from dryrig.agents.install.shipment import Gap, Shipment
from dryrig.agents.loader.common_format import PLUGIN_ROOT, VARIABLE_PREFIX
from dryrig.agents.loader.fields import as_list
from dryrig.agents.loader.folder import listed, place_of
from dryrig.agents.plugin import Hook, Plugin
from dryrig.agents.registry import profile_for
from dryrig.audit.components.loaded_code import code_loaded_by, python_module, text_of
from dryrig.audit.components.references import is_optional, references_in
from dryrig.core.diagnostics import Diagnostic
from dryrig.core.errors import Place
from dryrig.core.shell_words import simple_commands
from dryrig.rules import layout

_ROOT_VARIABLE = f"{VARIABLE_PREFIX}PLUGIN_ROOT"
_ROOT = re.compile(rf"\$\{{(?:{VARIABLE_PREFIX})?PLUGIN_ROOT(?::?-[^}}]*)?\}}|\$(?:{VARIABLE_PREFIX})?PLUGIN_ROOT\b")
_HAS_FALLBACK = re.compile(r"\|\||\b(?:if|test) |\[ ")
_PACKAGE = re.compile(r"(?:^|/)(?:node_modules|__pycache__)(?:/|$)")
_ENVIRONMENT = re.compile(r"(?:^|/)\.?venv(?:/|$)")
_SETS_UP = re.compile(
    r"\b(?:npm|pnpm|yarn|bun|pip3?|uv|cargo|go)\b.{0,60}\b(?:install|ci|build|sync)\b|-m\W+venv|uv venv"
)
_LOCAL = re.compile(
    r"(?i)(?:^|[._-])(?:env|local|config|settings|secrets?|credentials|cache|logs?|state|db|sqlite3?)\b"
)
_MAX_SCRIPTS = 200
# For each kind of gap, why users lack the file, and the fix.
_CAUSES = {
    "outside": (
        "is outside the plugin's folder, and installing copies only that folder",
        "move it into the plugin's folder",
    ),
    "name": (
        "is reached by the name of the plugin's folder, which is installed under its version's name",
        "use a path that stays inside the plugin's folder",
    ),
    "link": (
        "is a link that installing leaves out",
        "replace the link with a copy, or link to a file of the marketplace",
    ),
    "ignored": (
        "is git-ignored, so nobody who installs the plugin gets it",
        "commit it, and take it out of .gitignore",
    ),
    "submodule": ("is a repository of its own, which installing leaves empty", "commit its files to this repository"),
    "lfs": ("is in Git LFS, so users get only a pointer to it", "commit the file itself"),
    "crlf": ("is checked out with CRLF, which breaks its #! line", "give it eol=lf in .gitattributes"),
    "mode": ("is not executable in git, so it is not for users", "run `git add --chmod=+x` on it, and commit"),
}


class Need(NamedTuple):
    """A file that a component needs. The path is in its author's folder, as the component reaches it."""

    path: Path
    subject: str
    component: str
    place: Place | None
    is_certain: bool = True  # The component cannot work without it.
    is_started: bool = False
    is_by_name: bool = False  # It is reached through the name of the plugin's folder.


def installed_faults(
    shipment: Shipment, needs: Sequence[Need], *, is_listed: bool, sets_itself_up: bool
) -> Iterator[Diagnostic]:
    """Yield one finding for each cause of a missing file. It is repeated for each other component that it breaks.

    A plugin that no marketplace lists from this repository may be published in another way, after a build. One that
    sets itself up may create what git ignores.
    """
    gaps = shipment.gaps({need.path for need in needs}, {need.path for need in needs if need.is_started})
    by_cause: dict[Gap, list[Need]] = {}
    for need in needs:
        gap = Gap("name", shipment.root) if need.is_by_name else gaps.get(need.path)
        name = os.path.relpath(need.path, shipment.root)
        # Packages have their own check, but nothing installs a virtual environment.
        is_dependency = _PACKAGE.search(name) or (_ENVIRONMENT.search(name) and (sets_itself_up or not need.is_started))
        if gap and not is_dependency and (need.is_certain or not _is_local(need.path)):
            by_cause.setdefault(gap, []).append(need)
    for gap, group in by_cause.items():
        group.sort(key=lambda need: not need.is_certain)
        first, (cause, fix) = group[0], _CAUSES[gap.kind]
        names = list(dict.fromkeys(os.path.relpath(need.path, shipment.root) for need in group))
        culprit = "it" if {gap.path} == {need.path for need in group} else os.path.relpath(gap.path, shipment.root)
        if gap.kind != "outside" and shipment.root.is_relative_to(gap.path):
            culprit = "it" if gap.kind == "name" else f"the folder {gap.path.name}"
        message = f"once the plugin is installed, {first.subject} lacks {listed(names)}: {culprit} {cause}"
        if gap.kind in ("mode", "crlf"):
            message = f"once the plugin is installed, {first.subject} cannot start {names[0]}: it {cause}"
        # The author may be about to commit the execute bit.
        is_certain = (
            first.is_certain
            and gap.kind != "mode"
            and (gap.kind in ("outside", "name") or (is_listed and not sets_itself_up))
        )
        rule = layout.PATH_OUTSIDE if gap.kind in ("outside", "name") else layout.NOT_INSTALLED
        shared = f"{gap.kind} {os.path.relpath(gap.path, shipment.root)}"
        fault = rule.report(message, first.place, severity="error" if is_certain else "warning", fix=fix, shared=shared)
        broken = dict.fromkeys(need.component for need in group if need.is_certain == first.is_certain)
        yield from (fault.replace(component=name) for name in broken)


def sets_itself_up(plugin: Plugin, root: Path, needs: Sequence[Need]) -> bool:
    """Return whether the plugin's own code installs or builds something."""
    scripts = {
        need.path for need in needs if need.path.is_relative_to(root) and need.path.suffix not in (".md", ".json")
    }
    return any(map(_SETS_UP.search, chain((hook.command_text for hook in plugin.hooks), map(text_of, scripts))))


def _is_local(path: Path) -> bool:
    """Return whether each user evidently has a file of their own there, or none."""
    has_template = any(
        os.path.exists(path.with_name(name)) for name in (f"{path.name}.example", f"{path.stem}.example{path.suffix}")
    )
    return has_template or (bool(_LOCAL.search(path.name)) and not SCRIPT_ENDING.search(path.name))


def declared_needs(plugin: Plugin, root: Path, hooks: Iterable[tuple[Hook, str]]) -> list[Need]:
    """Return the files that a plugin's parts need, by reading. `root` is its author's folder, and hooks have names."""

    def original(path: str | Path) -> Path:
        return Path(os.path.normpath(root / os.path.relpath(path, plugin.root)))

    profile = profile_for(plugin.cli)
    review, needs = Review(plugin, profile.load_layout(), profile.load_hooks(), ReviewRules()), []
    scripts = _Scripts(root)
    for hook, name in hooks:
        if hook.plugin_root and hook.place:
            need = Need(original(hook.place.file), f"the {hook.event} hook", name, hook.place)
            commands = [[hook.command, *hook.args]] if hook.args is not None else simple_commands(hook.command[:20_000])
            is_certain = not _HAS_FALLBACK.search(hook.command)
            needs += [
                need,
                *scripts.needs(commands if hook.kind == "command" else (), need._replace(is_certain=is_certain)),
            ]
    for server in plugin.mcp_servers:
        if server.scope == "plugin" and server.place:
            need = Need(original(server.place.file), f"the MCP server {server.name!r}", server.name, server.place)
            needs += [need, *scripts.needs([_server_words(plugin, server.config)], need)]
            for module in _server_modules(plugin, server.config, root):
                needs += scripts.closure(need._replace(path=module))
    for mod in plugin.mods:
        needs += scripts.closure(Need(original(mod.path), f"the mod {mod.name}", mod.name, mod.place))
    for kind, component in plugin.components("plugin"):
        need = Need(original(component.path), f"the {kind} {component.name}", component.name, place_of(component.path))
        # A component that git ignores as a whole may be its author's own.
        needs.append(need._replace(is_certain=False))
        file = ComponentText(review, kind, component, component.body)
        for reference in references_in(file):
            if not is_optional(file, reference):
                place = place_in_body(component, reference.offset)
                needs += scripts.closure(need._replace(path=original(reference.target), place=place, is_certain=False))
    if manifest := profile.load_layout().find_manifest(root):
        needs.append(Need(manifest, "the plugin", "", place_of(manifest)))
    return needs


def _server_words(plugin: Plugin, config: dict[str, Any]) -> list[str]:
    """Return a server's command, with the variable back in place of the plugin's folder."""
    words = [config.get("command", ""), *as_list(config.get("args", []))]
    written = [str(word).replace(str(plugin.root), PLUGIN_ROOT) for word in words]
    # Codex starts a server in the plugin's folder if it is asked to.
    is_in_root = config.get("cwd") in (".", "./")
    return [f"{PLUGIN_ROOT}/{word}" if is_in_root and os.path.isfile(plugin.root / word) else word for word in written]


def _server_modules(plugin: Plugin, config: dict[str, Any], root: Path) -> list[Path]:
    """Return the files of the module that `python -m` finds in the plugin through PYTHONPATH."""
    arguments, search_path = config.get("args", []), str(config.get("env", {}).get("PYTHONPATH", "")).split(":")
    own = (root / os.path.relpath(path, plugin.root) for path in search_path if Path(path).is_relative_to(plugin.root))
    folders = [folder for folder in own if ".." not in folder.parts]
    names = [arguments[arguments.index("-m") + 1]] if "-m" in arguments[:-1] else []
    return [
        load.path for name in names for end in ("", ".__main__") for load in python_module(folders, root, name + end)
    ]


class _Scripts:
    """Follows commands to the code that they load. Each script is read once, and only in the plugin's folder."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._loads = functools.cache(lambda script: code_loaded_by(script, root, _ROOT_VARIABLE))

    def needs(self, commands: Iterable[list[str]], need: Need) -> Iterator[Need]:
        for words in commands:
            script = script_position(words)
            for index, word in enumerate(words):
                start = _ROOT.match(word)
                path = Path(os.path.normpath(f"{self._root}{word[start.end() :]}")) if start else None
                # A command that itself reaches above the plugin's folder has its own finding.
                if path and path != self._root and path.is_relative_to(self._root) and os.path.exists(path):
                    is_code = index == script or bool(SCRIPT_ENDING.search(word))
                    is_certain = need.is_certain and is_code
                    yield from self.closure(need._replace(path=path, is_certain=is_certain, is_started=index == 0))

    def closure(self, need: Need) -> list[Need]:
        found = {need.path: need}
        pending = [need.path]
        for script in pending:
            for load in self._loads(script) if script.is_relative_to(self._root) else ():
                if load.path not in found and len(found) < _MAX_SCRIPTS:
                    place = place_of(script, load.line)
                    is_certain = found[script].is_certain and load.is_certain
                    found[load.path] = need._replace(
                        path=load.path, place=place, is_certain=is_certain, is_started=False, is_by_name=load.is_by_name
                    )
                    pending.append(load.path)
        return list(found.values())
