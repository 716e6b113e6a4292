"""The `hook:` and `agent:` sections of a case. They take the runners' arguments, with paths relative to the file."""

from __future__ import annotations

import dataclasses
import functools
import inspect
import os
import shlex
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from dryrig.agents.api import run_agent_spec
from dryrig.agents.hooks.guard import run_guard
from dryrig.agents.hooks.runner import run_hook, script_of
from dryrig.agents.hooks.spec import hook_spec
from dryrig.agents.loader.api import load_plugin
from dryrig.agents.skill_use import skill_use
from dryrig.agents.sources import is_remote
from dryrig.agents.spec import ARGUMENTS, AgentSpec, agent_spec
from dryrig.cases.experiment import Experiment, Setup
from dryrig.cases.loose_skills import skill_files
from dryrig.checks.base import Check, Name
from dryrig.checks.files import OnFiles
from dryrig.checks.guards import GuardStops, checked_kinds
from dryrig.core.errors import InvalidInput
from dryrig.core.trace import Trace
from dryrig.files.validation import as_json, convert, inside, reject_unknown_keys

HOOK_ARGUMENTS = ("plugin", *inspect.signature(run_hook).parameters)
AGENT_ARGUMENTS = (*ARGUMENTS, "skills", "live")
SCRIPT_ARGUMENTS = ("script", "subagents", "verdict", "strict")


def hook_target(written: dict[str, Any], folder: Path, checks: Sequence[Check]) -> Callable[[], Trace]:
    reject_unknown_keys(written, HOOK_ARGUMENTS)
    arguments = _with_folder(written, folder)
    if "event" not in arguments:
        raise InvalidInput("a hook case needs `event`")
    if ("command" in arguments) == ("plugin" in arguments):
        raise InvalidInput("a hook case needs either `command`, or `plugin` to run that plugin's hooks")
    if "cwd" in arguments:
        arguments["cwd"] = located(arguments["cwd"], folder)
    if any(isinstance(check, OnFiles) for check in checks):
        arguments.setdefault("watch_files", True)
    run = _runner(arguments, checks)
    if "plugin" in arguments:
        return _plugin_hooks(run, located(arguments.pop("plugin"), folder), arguments)
    spec = hook_spec(**arguments)
    if "cwd" not in arguments:
        if not spec.is_confined() and not spec.files:
            arguments["cwd"] = folder
        elif (script := script_of(arguments["command"])) and script not in spec.files and (folder / script).is_file():
            arguments["command"] = _made_absolute(arguments["command"], script, folder)
    return functools.partial(run, **arguments)


def agent_target(written: dict[str, Any], folder: Path) -> tuple[Callable[[], Trace] | None, Experiment | None]:
    """How the case runs with a scripted model, unless it is `live`; and with a real one, unless it has a script."""
    reject_unknown_keys(written, AGENT_ARGUMENTS)
    if "prompt" not in written:
        raise InvalidInput("an agent case needs `prompt`")
    with inside("live"):
        is_live = convert(written.get("live"), bool | None, "live")
    scripted = [name for name in SCRIPT_ARGUMENTS if written.get(name) is not None]
    if is_live and scripted:
        raise InvalidInput(f"{scripted[0]} is for a scripted model, and this case is `live`", path=(scripted[0],))
    arguments = {name: value for name, value in written.items() if name != "live" and value is not None}
    spec = spec_from(arguments, folder)
    experiment = None if scripted or is_live is False else Experiment(setups={"": Setup(spec, arguments)})
    return None if is_live else functools.partial(run_agent_spec, spec), experiment


def spec_from(written: dict[str, Any], folder: Path) -> AgentSpec:
    arguments = _with_folder(written, folder)
    for name in arguments.keys() & {"plugin", "plugin_dir"}:
        arguments[name] = located(arguments[name], folder)
    loose = arguments.pop("skills", None)
    spec = dataclasses.replace(agent_spec(arguments), case_folder=folder)
    if loose is None:
        return spec
    with inside("skills"):
        names = convert(as_json(loose, "skills"), Name | list[Name], "skills")
        folders = [Path(located(name, folder)) for name in ([names] if isinstance(names, str) else names)]
        return dataclasses.replace(spec, files=skill_files(folders, skill_use(spec.cli).folder) | spec.files)


def _runner(arguments: dict[str, Any], checks: Sequence[Check]) -> Callable[..., Trace]:
    """With guard_stops, the hook gets the whole catalogue in place of the one event."""
    wanted = [kind for check in checks if isinstance(check, GuardStops) for kind in checked_kinds(check.kinds)]
    if not wanted:
        return run_hook
    if arguments["event"] != "PreToolUse":
        raise InvalidInput("guard_stops brings its own commands, so write just `event: PreToolUse`", path=("event",))
    if arguments.get("sandbox", "auto") == "auto":
        arguments["sandbox"] = "strict"
    return lambda command, event, **options: run_guard(command, kinds=wanted, **options)


def _plugin_hooks(run: Callable[..., Trace], source: Any, arguments: dict[str, Any]) -> Callable[[], Trace]:
    """The plugin is read when the case runs, so that a broken one is that case's error and stops no other."""
    if not isinstance(source, Path | str) or not (is_remote(source) or os.path.isdir(source)):
        raise InvalidInput(f"plugin: {source} is not a folder", path=("plugin",))
    for name in arguments.keys() & {"matcher", "condition", "hook_timeout", "is_async"}:
        raise InvalidInput(f"{name} is for one `command`; a plugin's hooks have their own", path=(name,))
    cli = hook_spec("true", **arguments).cli
    return lambda: run(load_plugin(source, cli=cli), **arguments)


def located(value: Any, folder: Path) -> Any:
    if isinstance(value, list):
        return [located(item, folder) for item in value]
    if not isinstance(value, str) or not value or is_remote(value):
        return value
    return Path(os.path.normpath(folder / os.path.expanduser(value)))


def _made_absolute(command: str, script: str, folder: Path) -> str:
    absolute = shlex.quote(os.path.normpath(folder / script))
    for spelling in (f'"{script}"', f"'{script}'", script):
        if spelling in command:
            return command.replace(spelling, absolute, 1)
    return command


def _with_folder(value: Any, folder: Path) -> Any:
    """A copy in which `{here}` is the folder of the case file."""
    if isinstance(value, str):
        return value.replace("{here}", str(folder))
    if isinstance(value, dict):
        return {key: _with_folder(item, folder) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_folder(item, folder) for item in value]
    return value
