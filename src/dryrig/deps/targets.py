"""`Target`: the code whose dependencies go into one entry of the cache, and how the arguments name it."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import json
import os
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from dryrig.agents.command_lines import SCRIPT_ENDING, started_script
from dryrig.agents.dependencies.api import run_for_case
from dryrig.agents.dependencies.entries import Kind
from dryrig.agents.hooks.api import run_hook
from dryrig.agents.hooks.matching import sample_event
from dryrig.agents.inline_scripts import inline_commands
from dryrig.agents.loader.api import load_plugin
from dryrig.agents.loader.common_format import PLUGIN_ROOT
from dryrig.agents.plugin import Hook, Plugin
from dryrig.agents.registry import CLIS, profile_for
from dryrig.agents.sources import is_remote, resolve_source
from dryrig.agents.spec import AgentSpec
from dryrig.audit.components import read_marketplace
from dryrig.cases import target_sections
from dryrig.cases.case import Case, ExperimentCase
from dryrig.cases.discovery import case_files, is_named_as_cases
from dryrig.cases.parser import read_cases
from dryrig.cases.permission_tables import table_spec
from dryrig.config import find_config
from dryrig.core.errors import InvalidInput
from dryrig.core.placeholders import fill_placeholder
from dryrig.core.trace import Trace
from dryrig.deps.needs import Needs

# How long one hook may run without downloading anything.
PROBE_SECONDS = 15.0
# Of the cases that send one kind of event to the same hooks, this many are run.
MAX_CASES = 5

_ANY_EVENT = "SessionStart"
_SANDBOXED: dict[str, Any] = {"sandbox": "strict", "timeout": 2 * PROBE_SECONDS, "watch_files": False}
_MANIFESTS = ("package.json", "requirements.txt", "pyproject.toml")


class Probe(NamedTuple):
    """One sandboxed run of a command, which downloads what it needs as it would for a user."""

    name: str
    run: Callable[[], Trace]


@dataclasses.dataclass
class Target:
    """A plugin or project, or the inline hooks of the cases in one folder.

    Attributes:
        folder: The real path of the source, or of the cases.
        texts: For each folder that holds some of the code, the command lines that lead into it.
        probes: The runs, each under a text that describes all of its inputs.
        is_mixed: Whether a probe runs a plugin's code, which must not leave anything for other plugins' runs.
        has_parts: Whether a CLI would load anything from the folder.
    """

    kind: Kind
    folder: Path
    is_project: bool = True
    texts: dict[Path, list[str]] = dataclasses.field(default_factory=dict)
    probes: dict[str, Probe] = dataclasses.field(default_factory=dict)
    is_mixed: bool = False
    has_parts: bool = False

    def needs(self) -> list[Needs]:
        return [Needs(root, texts, is_project=self.is_project) for root, texts in self.texts.items()]


class TargetFinder:
    """Collects the targets that sources, case files and command lines name."""

    def __init__(self, warn: Callable[[str], None]) -> None:
        self._warn = warn
        self._targets: dict[tuple[Kind, Path], Target] = {}
        self._cases_run: Counter[str] = Counter()

    @property
    def targets(self) -> list[Target]:
        return [target for target in self._targets.values() if target.probes]

    def add_argument(self, argument: str) -> None:
        """Add a case file, a source, or a folder of case files."""
        if not is_remote(argument) and os.path.isfile(path := Path(argument).expanduser()):
            self.add_cases([path])
            return
        known = len(self._targets)
        folder = self._add_source(argument)
        is_marketplace = len(self._targets) > known + 1
        # Case files are code, which can name any folder or remote source. Those that come with a plugin do not count.
        is_source = is_marketplace or is_remote(argument) or self._target("source", folder).has_parts
        if not is_source or folder.resolve() == find_config().root.resolve():
            self.add_cases([folder])

    def add_current_project(self) -> None:
        root = find_config().root
        self._add_source(root)
        self.add_cases([])

    def add_command(self, command: str, cwd: Path | None) -> None:
        """Add a command line that a test in Python gives to `run_hook` or `run_agent`."""
        target = self._target("inline", find_config().root)
        self._add_text(target, command, cwd or Path.cwd())
        # A relative script is found only in a copy of its folder.
        script = started_script(command) or ""
        folder = cwd or (Path.cwd() if not os.path.isabs(script) and os.path.isfile(script) else None)
        run = functools.partial(run_hook, command, _ANY_EVENT, cwd=folder, hook_timeout=PROBE_SECONDS, **_SANDBOXED)
        target.probes[f"{command} {folder}"] = Probe(command, run)

    def _target(self, kind: Kind, folder: Path) -> Target:
        real = folder.resolve()
        return self._targets.setdefault((kind, real), Target(kind, real))

    def _add_source(self, source: str | Path) -> Path:
        folder = resolve_source(source)
        if ("source", folder.resolve()) in self._targets:
            return folder
        target, errors = self._target("source", folder), []
        for cli in CLIS:
            try:
                self._add_plugin(target, load_plugin(folder, cli=cli))
            except InvalidInput as error:
                errors.append(error)
            market = read_marketplace(folder, cli)
            for entry in market.entries if market else ():
                if isinstance(entry.source, Path):
                    try:
                        self._add_source(entry.source)
                    except InvalidInput as error:
                        self._warn(f"the plugin {entry.name} is left out: {error}")
        if errors and not target.probes:
            raise errors[0]
        return folder

    def _add_plugin(self, target: Target, plugin: Plugin) -> None:
        target.is_project &= plugin.kind == "project"
        commands = [*plugin.hooks, *plugin.status_lines, *_server_commands(plugin)]
        target.has_parts |= bool(commands or plugin.manifest or plugin.settings or any(plugin.components()))
        dialect = profile_for(plugin.cli).load_hooks()
        for declared in commands:
            line = " ".join([declared.command, *(declared.args or ())])
            key = f"{declared.event} {line}"
            if declared.kind != "command" or key in target.probes:
                continue
            name = declared.event if declared.event in dialect.events else _ANY_EVENT
            event = sample_event(dialect, dataclasses.replace(declared, event=name)) or name
            hook = dataclasses.replace(declared, event=name, matcher=None, condition=None, timeout=PROBE_SECONDS)
            target.probes[key] = Probe(line, functools.partial(run_hook, hook, event, cli=plugin.cli, **_SANDBOXED))
            target.texts.setdefault(target.folder, []).append(line)

    def add_cases(self, paths: Sequence[Path]) -> None:
        """Add the cases in these files and folders, or with none those that `dryrig run` would find."""
        for file, may_be_other in case_files(paths, find_config()).values():
            try:
                cases = read_cases(file, may_be_other=may_be_other)
            except InvalidInput as error:
                if file in paths:
                    raise
                if is_named_as_cases(file.name):
                    self._warn(f"a case file is left out: {error}")
                continue
            for case in cases:
                self._add_case(case)

    def _add_case(self, case: Case) -> None:
        if isinstance(case, ExperimentCase):
            for arm in case.experiment.arms.values():
                self._add_agent(arm.spec, case.folder)
        elif case.kind == "agent":
            section = {name: value for name, value in case.section.items() if name != "live" and value is not None}
            self._add_agent(target_sections.parse_agent_spec(section, case.folder), case.folder)
        elif case.kind == "permissions":
            self._add_agent(table_spec(case.section, case.folder, size=0), case.folder)
        elif case.kind == "hook":
            if source := case.section.get("plugin"):
                self._add_source(target_sections.resolve_source(source, case.folder))
            self._add_hook_case(case)

    def _add_hook_case(self, case: Case) -> None:
        section = {name: value for name, value in case.section.items() if name not in ("egress", "trusted")}
        section |= _SANDBOXED
        if "command" in section:
            name = fill_placeholder(section["command"], "here", str(case.folder))
            cwd = target_sections.resolve_source(section.get("cwd"), case.folder)
            target = self._owner(name, cwd) or self._target("inline", case.folder)
            self._add_text(target, name, cwd or case.folder, section.get("files"))
            section["hook_timeout"] = PROBE_SECONDS
            if not cwd and not section.get("files") and case.section.get("sandbox") != "strict":
                section["cwd"] = "."  # As a trusted command, it would see the files beside it.
        else:
            source = resolve_source(target_sections.resolve_source(section["plugin"], case.folder))
            target, name = self._target("source", source), f"the case {case.id}"
        event = section.get("event")
        event_name = event.get("hook_event_name") if isinstance(event, dict) else ""
        kind = f"{target.folder} {section.get('command')} {event_name}"
        key = json.dumps(section, default=repr)
        if key not in target.probes and (self._cases_run[kind] < MAX_CASES or section.get("files")):
            self._cases_run[kind] += 1
            target.probes[key] = Probe(name, target_sections.parse_hook(section, case.folder, ()))

    def _owner(self, command: str, cwd: Path | None) -> Target | None:
        """Return the plugin or project in `cwd` if the command starts its script. A run finds its cache that way."""
        script = started_script(command)
        if cwd and script and SCRIPT_ENDING.search(script) and (cwd / script).resolve().is_relative_to(cwd.resolve()):
            with contextlib.suppress(InvalidInput):
                target = self._target("source", self._add_source(cwd))
                return target if target.has_parts else None
        return None

    def _add_agent(self, spec: AgentSpec, folder: Path) -> None:
        folders = [self._add_source(source) for source in spec.sources]
        cwd = folders[0] if spec.plugin else None
        for command in inline_commands(spec):
            target = self._target("inline", folder)
            target.is_mixed |= cwd is not None
            self._add_text(target, command, cwd or folder, spec.files)
            options = {"cwd": cwd, "files": spec.files, "env": spec.env, "hook_timeout": PROBE_SECONDS, **_SANDBOXED}
            run = functools.partial(run_for_case, folder, run_hook, command=command, event=_ANY_EVENT, **options)
            target.probes[repr((command, options))] = Probe(command, run)

    def _add_text(self, target: Target, command: str, cwd: Path, files: dict[str, Any] | None = None) -> None:
        """Add an inline command, and the files that come with it, under the folder that holds its script."""
        root = cwd.resolve()
        script = Path(os.path.realpath(cwd / (started_script(command) or "")))
        with contextlib.suppress(OSError):
            if script.is_file() and not script.is_relative_to(root) and not script.is_relative_to("/usr"):
                above = (
                    folder for folder in script.parents[:3] if any((folder / name).exists() for name in _MANIFESTS)
                )
                root = next(above, script.parent)
        scripts = [text for text in (files or {}).values() if isinstance(text, str)]
        texts = target.texts.setdefault(root, [])
        texts += [text for text in (command, *scripts) if text not in texts]


def _server_commands(plugin: Plugin) -> Iterator[Hook]:
    """Yield the commands of the local MCP servers as hooks, which start with the same variables."""
    hook = functools.partial(Hook, event=_ANY_EVENT, origin=plugin.root, cli=plugin.cli)
    for server in plugin.mcp_servers:
        config, root = server.config, plugin.root if server.scope == "plugin" else None
        if not isinstance(config.get("command"), str):
            continue
        variables = [f"{name}={value}" for name, value in (config.get("env") or {}).items()]
        words = [*(["env", *variables] if variables else []), config["command"], *config.get("args", ())]
        line = " ".join(map(_double_quoted, words))
        if config.get("cwd"):
            line = f"cd {_double_quoted(os.path.join(root or '', config['cwd']))} && {line}"
        # The input of a server ends at once, and most then exit.
        yield hook(command=f"{line.replace(str(root), PLUGIN_ROOT) if root else line} </dev/null", plugin_root=root)


def _double_quoted(word: object) -> str:
    """Quote a word so that a shell expands only `${NAME}` in it, as the CLIs do."""
    text = str(word)
    return text if re.fullmatch(r"[\w@=.:-]+", text) else '"' + re.sub(r'(["`\\]|\$(?!\{))', r"\\\1", text) + '"'
