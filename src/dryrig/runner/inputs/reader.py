"""Hashes of the arguments and files that decide what a case runs. Its checks and thresholds are not among them."""

from __future__ import annotations

import functools
import json
import os
import re
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from dryrig.agents.loader.api import load_plugin
from dryrig.agents.registry import CLIS, DEFAULT_CLI, profile_for
from dryrig.agents.world.git_rules import inherited_rules
from dryrig.cases.case import Case, ExperimentCase, FixtureCase
from dryrig.cases.target_sections import COMMAND_ARGUMENTS, FOLDER_ARGUMENTS, resolve_source
from dryrig.config import Config
from dryrig.core.errors import DryrigError
from dryrig.files.git import repository_root
from dryrig.runner.inputs.addresses import Address
from dryrig.runner.inputs.files import FileHasher, FolderHashes, hash_file, json_safe_name
from dryrig.runner.inputs.installs import hash_installed
from dryrig.runner.inputs.references import ReferenceFinder
from dryrig.runs.hashes import digest

# Ends the name of a folder's hashes if they cover only what `install` takes.
AS_INSTALLED = " as installed"
# These arguments change nothing that the model sees.
_UNHASHED_ARGUMENTS = ("timeout", "keep")
# A plugin's folder is hashed whole, so only this much of its code is searched for files outside it.
_MAX_PLUGIN_BYTES = 2**18
# A path that starts with `{here}/` or `./`, in JSON text. The capture may run past the path, which may have spaces.
_RELATIVE_PATH = re.compile(r"""(?:(\{here\})(?:\\"|')?|(?<![\w./}])\.)/(?=([^"'\\;|&<>()]{1,500}))""")


@dataclass
class Inputs:
    """The hashes of one case's inputs. The lock stores the keys of these tables."""

    settings: dict[str, str] = field(default_factory=dict)
    folders: dict[str, FolderHashes] = field(default_factory=dict)
    # The files outside `folders` that the case's commands use.
    sources: FolderHashes = field(default_factory=lambda: FolderHashes(Path(), {}))
    # The names of the models, as far as they are known.
    models: dict[str, str] = field(default_factory=dict)
    addresses: dict[str, Address] = field(default_factory=dict)

    @property
    def digest(self) -> str:
        """The hash that the evals of dryrig 0.1 stored as each trial's setup."""
        return digest([self.models, self.settings, {name: folder.files for name, folder in self.folders.items()}])


class InputReader:
    """Reads the settings, folders and sources of cases. `lock` is given for an eval."""

    def __init__(self, config: Config, lock: Path | None = None) -> None:
        self._config = config
        self._hasher = FileHasher(lock, config.settings.eval.lock_ignore if lock else ())
        self._checkout = repository_root(config.root) or config.root
        self._finder = ReferenceFinder(self._checkout)
        self._used_by_commands = functools.cache(self._finder.files_used_by)
        self._hash_installed = functools.cache(functools.partial(hash_installed, self._hasher))
        self._used_by_plugin = functools.cache(self._find_files_used_by_plugin)

    def read(self, case: Case) -> Inputs:
        """Return the case's inputs, without its models and addresses."""
        inputs = Inputs()
        used: dict[Path, bool] = {}
        if isinstance(case, FixtureCase):
            inputs.settings["input"] = digest([case.written["input"], case.after])
            # The rest of the fingerprint covers the settings that shape the request and read the response.
            if wiring := case.input_fingerprint.partition("+")[2]:
                inputs.settings["[pipeline]"] = wiring
        elif isinstance(case, ExperimentCase):
            for name, arm in case.experiment.arms.items():
                self._add_arguments(case, f"{case.kind}.arms.{name}" if name else case.kind, arm.arguments, inputs)
                used |= self._files_used_by(case, arm.arguments)
            if case.experiment.cells:
                inputs.settings["prompts"] = digest(sorted({cell.prompt for cell in case.experiment.cells}))
            if case.kind == "ab":
                inputs.settings["arms"] = digest(sorted(case.experiment.arms))
            if case.experiment.stop_at_selection:
                inputs.settings[f"{case.kind}.stop_at_selection"] = digest(sorted(case.experiment.skills))
        else:
            self._add_arguments(case, case.kind, case.written[case.kind], inputs)
            used = self._files_used_by(case, case.section)
        inputs.sources = self._hash_sources(case.folder, used, inputs)
        return inputs

    def cli_versions(self, case: Case) -> dict[str, str | None]:
        """Return the installed version of each CLI that the case starts. A hook case starts none."""
        if case.kind == "hook":
            return {}
        sections = [case.section]
        if isinstance(case, ExperimentCase):
            sections = [arm.arguments for arm in case.experiment.arms.values()]
        return {cli: installed_version(cli) for cli in {section.get("cli") or DEFAULT_CLI for section in sections}}

    def _add_arguments(self, case: Case, prefix: str, arguments: dict[str, Any], inputs: Inputs) -> None:
        """Add the hashes of the arguments, of the folders that they name, and of the scripts beside the case."""
        here, case_file = case.folder, os.path.abspath(case.document.file)

        def add_folder(label: str, folder: Path) -> None:
            inputs.folders[label] = self._hasher.hash_folder(folder).without(case_file.removeprefix(f"{folder}/"))

        for key, value in arguments.items():
            if key == "files" and isinstance(value, dict):
                inputs.settings |= {f"{prefix}.files: {name}": digest(content) for name, content in value.items()}
            elif key not in _UNHASHED_ARGUMENTS:
                inputs.settings[f"{prefix}.{key}"] = digest(value)
            if key in FOLDER_ARGUMENTS:
                for index, folder in _local_folders(value, here).items():
                    add_folder(f"{prefix}.{key}[{index}]", folder)
                    if arguments.get("install") and key in ("plugin", "plugin_dir"):
                        cli = case.cli if isinstance(arguments.get("cli"), list) else arguments.get("cli")
                        installed = self._hash_installed(folder, cli or DEFAULT_CLI)
                        own_name = os.path.relpath(case_file, installed.path)
                        inputs.folders[f"{prefix}.{key}[{index}]{AS_INSTALLED}"] = installed.without(own_name)
        if rules := ignore_rules(arguments, here):
            inputs.settings[f"{prefix}.git: inherited .gitignore"] = digest(list(rules.values()))
        scripts = {}
        if isinstance(transcript := resolve_source(arguments.get("transcript"), here), Path):
            scripts[os.path.relpath(transcript, here)] = hash_file(transcript)
        others = [value for key, value in arguments.items() if key not in FOLDER_ARGUMENTS]
        for name, starts_with_here in _possible_paths(others):
            if os.path.isfile(here / name):
                scripts[os.path.normpath(name)] = hash_file(here / name)
            elif starts_with_here and os.path.isdir(here / name):
                add_folder(f"{prefix} folder {name}", Path(os.path.normpath(here / name)))
        if scripts:
            inputs.folders[f"{prefix} scripts"] = self._mark_git_ignored(here, scripts, set())

    def _files_used_by(self, case: Case, arguments: dict[str, Any]) -> dict[Path, bool]:
        """Return the files that the commands and plugins in `arguments` use, and whether by an absolute path."""
        here = case.folder
        folders = {key: [*_local_folders(arguments.get(key), here).values()] for key in FOLDER_ARGUMENTS}
        commands = [*_strings_in([arguments.get(key) for key in COMMAND_ARGUMENTS])]
        # The workspace's own files can refer to the project only through `{here}`.
        for text in _strings_in([arguments.get(key) for key in ("files", "git", "home")]):
            commands += [line for line in text.splitlines() if "{here}" in line]
        projects = folders["plugin"] + folders["project"]
        used = dict(self._used_by_commands(tuple(commands), (here, *folders["cwd"], *projects)))
        for folder in projects + folders["plugin_dir"]:
            used |= self._used_by_plugin(folder, arguments.get("cli") or DEFAULT_CLI)
        return used

    def _find_files_used_by_plugin(self, folder: Path, cli: str) -> dict[Path, bool]:
        try:
            plugin = load_plugin(folder, cli=cli)
        except DryrigError:
            return {}  # The case reports this when it runs.
        hooks = [[hook.command, hook.args] for hook in plugin.hooks if hook.kind == "command"]
        texts = _strings_in([hooks, [server.config for server in plugin.mcp_servers]])
        commands = [text.replace(str(plugin.root), "${ROOT}") for text in texts]
        return self._finder.files_used_by(commands, [folder], _MAX_PLUGIN_BYTES)

    def _hash_sources(self, here: Path, used: dict[Path, bool], inputs: Inputs) -> FolderHashes:
        """Hash the used files that no folder covers. Each is named as the case refers to it, to match in any clone."""
        covered = [folder.path for label, folder in inputs.folders.items() if not label.endswith(" scripts")]
        files, local = {}, set()
        for path, is_absolute in sorted(used.items()):
            if any(map(path.is_relative_to, covered)) and not is_absolute:
                continue
            is_watched = self._hasher.is_watched(os.path.relpath(path, self._config.root))
            if is_watched and (hashed := self._hasher.hash(path)):
                name = json_safe_name(str(path) if is_absolute else os.path.relpath(path, here))
                files[name] = hashed
                if is_absolute or not path.is_relative_to(self._checkout):
                    local.add(name)
        return self._mark_git_ignored(here, files, local)

    def _mark_git_ignored(self, here: Path, files: dict[str, str], local: set[str]) -> FolderHashes:
        root = self._checkout
        ignored = {name for name in files if self._hasher.is_git_ignored(root, os.path.relpath(here / name, root))}
        return FolderHashes(here, files, frozenset(local | ignored))


def ignore_rules(arguments: Mapping[str, Any], here: Path) -> dict[Path, str]:
    """Return the ignore rules that `git` takes from above each folder that may become the case's workspace."""
    if arguments.get("git") in (None, False):
        return {}
    named = [
        folder for key in ("cwd", "plugin", "project") for folder in _local_folders(arguments.get(key), here).values()
    ]
    folders = named or ([here] if "command" in arguments else [])
    return {folder: rules for folder in map(Path.resolve, folders) if (rules := inherited_rules(folder))}


def installed_version(cli: str) -> str | None:
    """Return the version of a built-in CLI, or None if it is not installed or does not say."""
    try:
        program = profile_for(cli).find_program() if cli in CLIS else None
        return _ask_version(program, program.stat().st_mtime_ns) if program else None
    except (DryrigError, OSError, subprocess.SubprocessError):
        return None


@functools.cache
def _ask_version(program: Path, _modified_at: int) -> str | None:
    with tempfile.TemporaryDirectory(prefix="dryrig-version-") as home:
        env = {"PATH": os.environ.get("PATH", os.defpath), "HOME": home}
        process = subprocess.run(
            [program, "--version"], cwd=home, env=env, stdin=subprocess.DEVNULL, capture_output=True, timeout=20
        )
    match = re.search(rb"\d+\.\d+[\w.+-]*", process.stdout)
    return match[0].decode() if match and process.returncode == 0 else None


def _local_folders(value: Any, here: Path) -> dict[int, Path]:
    """Return the local folders that an argument names, by their position in it."""
    if value is None:
        return {}
    sources = resolve_source(value if isinstance(value, list) else [value], here)
    return {index: source for index, source in enumerate(sources) if isinstance(source, Path)}


def _strings_in(value: Any) -> Iterator[str]:
    """Yield every string in `value` that may be a command."""
    if isinstance(value, str):
        yield value
        if " " in value and "\n" not in value:
            yield f'"{value}"'  # So that a path with spaces is also seen whole.
    elif isinstance(value, dict):
        # A rule names a command only to allow or block it.
        yield from _strings_in([item for key, item in value.items() if key not in ("permissions", "matcher", "if")])
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _strings_in(item)


def _possible_paths(arguments: list[Any]) -> list[tuple[str, bool]]:
    """Return whatever may be a path relative to the case file, and whether it starts with `{here}`."""
    paths = set()
    for here, rest in _RELATIVE_PATH.findall(json.dumps(arguments, ensure_ascii=False, default=repr)):
        ends = [match.start() for match in re.finditer(r"[\s:,]|$", rest)]
        paths |= {(rest[:end], bool(here)) for end in ends if end}
    return sorted(paths)
