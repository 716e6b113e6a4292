"""The `hook:` and `agent:` sections, which hold the arguments of `run_hook` and `run_agent`.

Paths in them are relative to the case file.
"""

from __future__ import annotations

import dataclasses
import functools
import inspect
import os
import shlex
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import msgspec

from dryrig.agents.api import run_agent_spec
from dryrig.agents.command_lines import started_script
from dryrig.agents.dependencies.api import run_for_case
from dryrig.agents.hooks.api import run_hook
from dryrig.agents.hooks.guard import run_guard
from dryrig.agents.hooks.spec import hook_spec
from dryrig.agents.loader.api import load_plugin
from dryrig.agents.plugin import Plugin
from dryrig.agents.registry import skill_use
from dryrig.agents.sources import is_remote
from dryrig.agents.spec import ARGUMENTS, AgentSpec, agent_spec
from dryrig.cases.experiment import ArmSpec, Experiment
from dryrig.cases.hook_tables import read_rows, run_table
from dryrig.checks.agents.files import FileCheck
from dryrig.checks.agents.guards import GuardStops, validate_kinds
from dryrig.checks.agents.pins import Pinned
from dryrig.checks.framework.base import Check, Name, as_tuple, map_leaves, with_nested
from dryrig.core.batch import once_per_batch
from dryrig.core.errors import InvalidInput
from dryrig.core.placeholders import fill_placeholder
from dryrig.core.trace import Trace
from dryrig.files.documents import display_path
from dryrig.files.validation import as_json, convert, inside, reject_unknown_keys
from dryrig.sandbox.trees import TooManyEntries, walk

HOOK_ARGUMENTS = ("plugin", "only", "without", "inputs", *inspect.signature(run_hook).parameters)
AGENT_ARGUMENTS = (*ARGUMENTS, "skills", "live", "describe")
SCRIPT_ARGUMENTS = ("script", "subagents", "verdict", "strict")
# The arguments that name folders, and those that may hold command lines.
FOLDER_ARGUMENTS = ("plugin", "plugin_dir", "skills", "cwd", "project")
# `transcript` names a file, unless it is a list.
PATH_ARGUMENTS = (*FOLDER_ARGUMENTS, "transcript")
COMMAND_ARGUMENTS = ("command", "settings", "mcp_servers", "cli_args", "env")
_ADVICE = {"project": "here a project is given as `plugin`"}
_MAX_SKILL_FILES = 5000
_MAX_SKILL_BYTES = 64 * 2**20

_load_once = once_per_batch(load_plugin)


def parse_hook(section: dict[str, Any], folder: Path, checks: Sequence[Check]) -> Callable[[], Trace]:
    """Validate a `hook:` section, and return a function that runs it."""
    reject_unknown_keys(section, HOOK_ARGUMENTS, advice=_ADVICE)
    if "inputs" in section:
        return _parse_table(section, folder, checks)
    arguments = expand_here(section, folder)
    if "event" not in arguments:
        raise InvalidInput("a hook case needs `event`")
    if ("command" in arguments) == ("plugin" in arguments):
        raise InvalidInput("a hook case needs either `command`, or `plugin` to run that plugin's hooks")
    for name in arguments.keys() & {"cwd", "transcript"}:
        arguments[name] = resolve_source(arguments[name], folder)
    if any(isinstance(check, FileCheck | Pinned) for check in with_nested(checks)):
        arguments.setdefault("watch_files", True)
    run = _choose_runner(arguments, checks)
    if "plugin" in arguments:
        return _run_plugin_hooks(run, resolve_source(arguments.pop("plugin"), folder), arguments)
    if name := next((name for name in ("only", "without") if name in arguments), None):
        raise InvalidInput(f"{name} chooses among the hooks of a `plugin`", path=(name,))
    spec = hook_spec(**arguments)
    if "cwd" not in arguments:
        script = started_script(arguments["command"])
        uses_folder = not spec.world.needs_a_copy or spec.world.needs_folder(arguments["command"], folder)
        if uses_folder and not spec.is_sandboxed():
            arguments["cwd"] = folder
        elif script and os.path.normpath(script) not in spec.world.project_files and (folder / script).is_file():
            arguments["command"] = with_absolute_script(arguments["command"], script, folder)
    return functools.partial(run_for_case, folder, run, **arguments)


def _parse_table(section: dict[str, Any], folder: Path, checks: Sequence[Check]) -> Callable[[], Trace]:
    if unfit := next((check.key for check in with_nested(checks) if isinstance(check, FileCheck | GuardStops)), ""):
        raise InvalidInput(f"{unfit} needs a case with one input", path=("inputs",))
    rows, runs = read_rows(section), []
    for index, row in enumerate(rows):
        try:
            runs.append(parse_hook({"watch_files": True, **row.section}, folder, ()))
        except InvalidInput as error:
            # A mistake that the first row has is more likely the section's own.
            key = str(error.path[0]) if error.path else ""
            is_shared = not index and row.section.get(key) == section.get(key)
            raise error if is_shared else InvalidInput(error.cause, path=("inputs", index)) from None
    return functools.partial(run_table, rows, runs)


def parse_agent(section: dict[str, Any], folder: Path) -> tuple[Callable[[], Trace] | None, Experiment | None]:
    """Validate an `agent:` section, and return its scripted run and its experiment.

    A `live` case has no scripted run, and a case with a script has no experiment.
    """
    reject_unknown_keys(section, AGENT_ARGUMENTS, advice=_ADVICE)
    if "prompt" not in section:
        raise InvalidInput("an agent case needs `prompt`")
    with inside("live"):
        is_live = convert(section.get("live"), bool | None, "live")
    scripted = [name for name in (*SCRIPT_ARGUMENTS, "describe") if section.get(name) is not None]
    if is_live and scripted:
        raise InvalidInput(f"{scripted[0]} is for a scripted model, and this case is `live`", path=(scripted[0],))
    arguments = {name: value for name, value in section.items() if name != "live" and value is not None}
    spec = parse_agent_spec(arguments, folder)
    run: Callable[[], Trace] | None = None if is_live else functools.partial(run_agent_spec, spec)
    if run and "describe" in arguments:
        from dryrig.cases.descriptions import describing

        run = describing(arguments["describe"], spec, run)
    if scripted or is_live is False:
        return run, None
    return run, Experiment(arms={"": ArmSpec(spec, arguments)})


def parse_agent_spec(section: dict[str, Any], folder: Path) -> AgentSpec:
    """Return the spec for an agent's arguments, with their paths resolved and any loose skills among its files."""
    arguments = expand_here(section, folder)
    for name in arguments.keys() & {"plugin", "plugin_dir", "transcript"}:
        arguments[name] = resolve_source(arguments[name], folder)
    skills = arguments.pop("skills", None)
    arguments.pop("describe", None)
    spec = dataclasses.replace(agent_spec(arguments), case_folder=folder)
    if skills is None:
        return spec
    with inside("skills"):
        names = as_tuple(convert(as_json(skills, "skills"), Name | list[Name], "skills"))
        folders = [Path(resolve_source(name, folder)) for name in names]
        files = _skill_files(folders, skill_use(spec.cli).folder) | spec.files
    return dataclasses.replace(spec, world=msgspec.structs.replace(spec.world, files=files))


def resolve_source(value: Any, folder: Path) -> Any:
    """Resolve a local path, or a list of them, against `folder`. Remote sources and other values are unchanged."""
    if isinstance(value, list):
        return [resolve_source(item, folder) for item in value]
    if not isinstance(value, str) or not value or is_remote(value):
        return value
    return Path(os.path.normpath(folder / os.path.expanduser(expand_here(value, folder))))


def _choose_runner(arguments: dict[str, Any], checks: Sequence[Check]) -> Callable[..., Trace]:
    """Return `run_hook`, or for a case with `guard_stops` a function that sends the hook the whole catalogue."""
    kinds = [kind for check in checks if isinstance(check, GuardStops) for kind in validate_kinds(check.kinds)]
    if not kinds:
        return run_hook
    if arguments["event"] != "PreToolUse":
        raise InvalidInput("guard_stops brings its own commands, so write just `event: PreToolUse`", path=("event",))
    if arguments.get("sandbox", "auto") == "auto":
        arguments["sandbox"] = "strict"
    return lambda command, event, **options: run_guard(command, kinds=kinds, **options)


def _run_plugin_hooks(run: Callable[..., Trace], source: Any, arguments: dict[str, Any]) -> Callable[[], Trace]:
    if not isinstance(source, Path | str) or not (is_remote(source) or os.path.isdir(source)):
        raise InvalidInput(f"plugin: {source} is not a folder", path=("plugin",))
    for name in ("matcher", "condition", "hook_timeout", "is_async"):
        if name in arguments:
            raise InvalidInput(f"{name} is for one `command`; a plugin's hooks have their own", path=(name,))
    only, without = (_selectors(arguments, name) for name in ("only", "without"))
    # A command line would have nothing to install.
    others = {name: value for name, value in arguments.items() if not (name == "install" and value is True)}
    cli = hook_spec("true", **others).cli
    # The plugin is loaded when the case runs, so that a broken one is an error of this case and stops no other.
    return lambda: run(selected_hooks(_load_once(source, cli=cli), only, without), **arguments)


def _selectors(arguments: dict[str, Any], name: str) -> tuple[str, ...]:
    with inside(name):
        if name in arguments and arguments.get("install"):
            raise InvalidInput(f"{name} cannot be used with install, which runs the plugin as it is installed")
        return as_tuple(convert(arguments.pop(name, []), Name | list[Name], name))


def selected_hooks(plugin: Plugin, only: Sequence[str], without: Sequence[str]) -> Plugin:
    """Return a plugin with the hooks whose command has a text of `only`, if there is any, and none of `without`."""
    if not (only or without):
        return plugin
    hooks = [hook for hook in plugin.hooks if not any(text in hook.command_text for text in without)]
    if only:
        # A hook that is chosen by name runs as if its skill or agent were active.
        chosen = (hook for hook in hooks if any(text in hook.command_text for text in only))
        hooks = [dataclasses.replace(hook, owner=None) for hook in chosen]
    return dataclasses.replace(plugin, hooks=hooks)


def with_absolute_script(command: str, script: str, folder: Path) -> str:
    absolute = shlex.quote(os.path.normpath(folder / script))
    for spelling in (f'"{script}"', f"'{script}'", script):
        if spelling in command:
            return command.replace(spelling, absolute, 1)
    return command


def expand_here(value: Any, folder: Path) -> Any:
    """Return a copy in which `{here}` is replaced by the folder of the case file."""
    here = str(folder)
    return map_leaves(lambda leaf: fill_placeholder(leaf, "here", here) if isinstance(leaf, str) else leaf, value)


def _skill_files(folders: list[Path], into: str) -> dict[str, bytes]:
    """Return the files of the skills in `folders`, by their path below `into`. A folder is a skill or holds several."""
    files, size = {}, 0
    for name, skill in find_skills(folders).items():
        try:
            for path, entry in walk(str(skill), _MAX_SKILL_FILES, lambda entry: entry.name in (".git", ".dryrig")):
                if entry.is_symlink() and not Path(entry.path).resolve().is_relative_to(skill.resolve()):
                    raise InvalidInput(f"skills: {display_path(entry.path)} is a link that leads out of its skill")
                if entry.is_file():
                    size += entry.stat().st_size
                    if size > _MAX_SKILL_BYTES:
                        raise TooManyEntries
                    files[f"{into}/{name}/{path}"] = Path(entry.path).read_bytes()
        except TooManyEntries:
            limits = f"{_MAX_SKILL_FILES:,} files or {_MAX_SKILL_BYTES // 2**20} MiB"
            raise InvalidInput(f"skills: {display_path(skill)} is over the limit of {limits}") from None
        except (OSError, RuntimeError) as error:
            raise InvalidInput(f"skills: {display_path(skill)} cannot be read: {error}") from None
    return files


def find_skills(folders: list[Path]) -> dict[str, Path]:
    skills: dict[str, Path] = {}
    for folder in folders:
        is_skill = (folder / "SKILL.md").is_file()
        found = [folder] if is_skill else sorted(file.parent for file in folder.glob("*/SKILL.md"))
        if not found:
            raise InvalidInput(f"skills: {display_path(folder)} has no SKILL.md, and no folder with one")
        for skill in found:
            if skills.setdefault(skill.name, skill) != skill:
                raise InvalidInput(f"skills: two folders are named {skill.name}, so one would hide the other")
    return skills
