"""Hashes of the arguments and files that decide what a case runs. Its checks and thresholds are not among them."""

from __future__ import annotations

import contextlib
import json
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dryrig.agents.loader.api import load_plugin
from dryrig.agents.registry import DEFAULT_CLI
from dryrig.agents.sources import is_remote
from dryrig.cases.case import Case
from dryrig.cases.target_sections import located
from dryrig.checks.embedder import model_name
from dryrig.checks.graded import Similar, graded_among
from dryrig.config import Config
from dryrig.core.errors import DryrigError
from dryrig.evals.digests import digest
from dryrig.evals.listings import Folder, Lister, as_text, hash_of
from dryrig.evals.sources import SourceFinder
from dryrig.runner.trial import folder_of

if TYPE_CHECKING:
    from dryrig.evals.addresses import Address
    from dryrig.evals.models import Models

PROMPTS = "prompts"
_NEVER_SHOWN = ("timeout", "keep")
# A plugin's folder is watched whole, so only so much of its code is searched for files outside it.
_PLUGIN_BYTES = 2**18
_PLUGIN_ARGUMENTS = ("plugin", "plugin_dir")
_FOLDER_ARGUMENTS = (*_PLUGIN_ARGUMENTS, "skills", "cwd")
_COMMAND_ARGUMENTS = ("command", "settings", "mcp_servers", "cli_args", "env")
# In JSON text. What it captures may go on past the path, which may have spaces in it.
_BESIDE_THE_CASE = re.compile(r"""(?:(\{here\})(?:\\"|')?|(?<![\w./}])\.)/(?=([^"'\\;|&<>()]{1,500}))""")


@dataclass
class Inputs:
    """`models` holds those that are known. `sources` are the files outside `folders` that commands come to."""

    models: dict[str, str] = field(default_factory=dict)
    settings: dict[str, str] = field(default_factory=dict)
    folders: dict[str, Folder] = field(default_factory=dict)
    sources: Folder = field(default_factory=lambda: Folder(Path(), {}))
    addresses: dict[str, Address] = field(default_factory=dict)

    @property
    def digest(self) -> str:
        """Of the parts that the first release knew, whose runs hold it as each trial's `setup`."""
        return digest([self.models, self.settings, {name: one.files for name, one in self.folders.items()}])


class InputReader:
    """Without `models` and `lock`, it reads the cases of `dryrig run`."""

    def __init__(self, config: Config, models: Models | None = None, lock: Path | None = None) -> None:
        self._config, self._models = config, models
        self._lister = Lister(lock, config.settings.eval.lock_ignore if lock else ())
        folders = (config.root, *config.root.parents)
        self._checkout = next((folder for folder in folders if os.path.exists(folder / ".git")), config.root)
        self._finder = SourceFinder(self._checkout)
        self._reached: dict[Any, dict[Path, bool]] = {}

    def read(self, case: Case) -> Inputs:
        inputs, experiment, models = Inputs(), case.experiment, self._models
        if models and case.judged and models.judge_name:
            inputs.models["judge model"] = models.judge_name
        if any(isinstance(check, Similar) for check in graded_among(case.every_check)):
            inputs.models["semantic model"] = model_name(self._config)
        reached: dict[Path, bool] = {}
        if case.turn:
            inputs.settings["input"] = digest([case.written["input"], case.after])
            # The rest of a fixture's fingerprint stands for the settings that shape its request and read its response.
            if shaping := case.input_fingerprint.partition("+")[2]:
                inputs.settings["[pipeline]"] = shaping
        elif not experiment:
            self._add(case, case.kind, case.written[case.kind], inputs)
            reached |= self._sources_of(case, case.section)
        for arm, setup in experiment.setups.items() if experiment else ():
            if models and (name := models.name_for(setup)):
                inputs.models[f"model of {arm}" if arm else "model"] = name
            self._add(case, f"{case.kind}.arms.{arm}" if arm else case.kind, setup.written, inputs)
            reached |= self._sources_of(case, setup.written)
        if experiment and experiment.cells:
            inputs.settings[PROMPTS] = digest(sorted({cell.prompt for cell in experiment.cells}))
            inputs.settings |= {"arms": digest(sorted(experiment.setups))} if case.kind == "ab" else {}
            if experiment.stop_at_selection:
                inputs.settings[f"{case.kind}.stop_at_selection"] = digest(sorted(experiment.skills))
        inputs.sources = self._listed_sources(folder_of(case), reached, inputs)
        return inputs

    def _add(self, case: Case, prefix: str, written: dict[str, Any], inputs: Inputs) -> None:
        here, own_file = folder_of(case), os.path.abspath(case.document.file)

        def watch(label: str, folder: Path) -> None:
            inputs.folders[label] = self._lister.folder(folder).without(own_file.removeprefix(f"{folder}/"))

        for key, value in written.items():
            if key == "files" and isinstance(value, dict):
                inputs.settings |= {f"{prefix}.files: {name}": digest(content) for name, content in value.items()}
            elif key not in _NEVER_SHOWN:
                inputs.settings[f"{prefix}.{key}"] = digest(value)
            for index, folder in _folders_in(value, here) if key in _FOLDER_ARGUMENTS else ():
                watch(f"{prefix}.{key}[{index}]", folder)
        scripts = {}
        for name, by_here in _paths_in([value for key, value in written.items() if key not in _FOLDER_ARGUMENTS]):
            if os.path.isfile(here / name):
                scripts[os.path.normpath(name)] = hash_of(here / name)
            elif by_here and os.path.isdir(here / name):
                watch(f"{prefix} folder {name}", Path(os.path.normpath(here / name)))
        if scripts:
            inputs.folders[f"{prefix} scripts"] = self._with_local(here, scripts, set())

    def _sources_of(self, case: Case, written: dict[str, Any]) -> dict[Path, bool]:
        here = folder_of(case)
        named = {key: [folder for _, folder in _folders_in(written.get(key), here)] for key in _FOLDER_ARGUMENTS}
        commands = [*_texts([written.get(key) for key in _COMMAND_ARGUMENTS]), *_texts_with_here(written.get("files"))]
        starts = (here, *named["cwd"], *named["plugin"])
        if (alike := (tuple(commands), starts)) not in self._reached:
            self._reached[alike] = self._finder.reached(commands, starts) if commands else {}
        reached = dict(self._reached[alike])
        # A plugin's scripts may use files that lie outside it.
        cli = written.get("cli") or DEFAULT_CLI
        for folder in (folder for key in _PLUGIN_ARGUMENTS for folder in named[key]):
            if (folder, cli) not in self._reached:
                self._reached[folder, cli] = self._finder.reached(_commands_of(folder, cli), [folder], _PLUGIN_BYTES)
            reached |= self._reached[folder, cli]
        return reached

    def _listed_sources(self, here: Path, reached: dict[Path, bool], inputs: Inputs) -> Folder:
        """A file is named as the case comes to it, so that the name holds in a clone elsewhere."""
        wholes = [one.path for label, one in inputs.folders.items() if not label.endswith(" scripts")]
        files, local = {}, set()
        for path, is_absolute in sorted(reached.items()):
            if any(map(path.is_relative_to, wholes)) and not is_absolute:
                continue
            if self._lister.is_watched(os.path.relpath(path, self._config.root)) and (one := self._lister.hashed(path)):
                name = as_text(str(path) if is_absolute else os.path.relpath(path, here))
                files[name] = one
                if is_absolute or not path.is_relative_to(self._checkout):
                    local.add(name)
        return self._with_local(here, files, local)

    def _with_local(self, here: Path, files: dict[str, str], local: set[str]) -> Folder:
        root = self._checkout
        ignored = {name for name in files if self._lister.is_git_ignored(root, os.path.relpath(here / name, root))}
        return Folder(here, files, frozenset(local | ignored))


def _folders_in(value: Any, here: Path) -> Iterator[tuple[int, Path]]:
    for index, source in enumerate(value if isinstance(value, list) else [value]):
        if isinstance(source, str) and source and not is_remote(source):
            yield index, located(source.replace("{here}", str(here)), here)


def _commands_of(folder: Path, cli: str) -> list[str]:
    """A plugin that does not load is its case's error, once that runs."""
    with contextlib.suppress(DryrigError):
        plugin = load_plugin(folder, cli=cli)
        entries = [[hook.command, hook.args] for hook in plugin.hooks if hook.kind == "command"]
        texts = _texts([entries, [server.config for server in plugin.mcp_servers]])
        return [text.replace(str(plugin.root), "${ROOT}") for text in texts]
    return []


def _texts(value: Any) -> Iterator[str]:
    """Each text in `value`, at any depth."""
    if isinstance(value, str):
        # In quotes, so that a path with spaces is seen whole.
        yield from (value, f'"{value}"') if " " in value and "\n" not in value else (value,)
    elif isinstance(value, dict):
        # A rule names a command in order to refuse or allow it.
        yield from _texts([item for key, item in value.items() if key not in ("permissions", "matcher", "if")])
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _texts(item)


def _texts_with_here(files: Any) -> Iterator[str]:
    """The workspace's own files can reach those of the project only through `{here}`."""
    return (line for text in _texts(files) for line in text.splitlines() if "{here}" in line)


def _paths_in(arguments: list[Any]) -> list[tuple[str, bool]]:
    """What may be paths beside the case file, in settings, servers and the like; and whether `{here}` starts each."""
    found = set()
    for start, rest in _BESIDE_THE_CASE.findall(json.dumps(arguments, ensure_ascii=False, default=repr)):
        ends = (end.start() for end in re.finditer(r"[\s:,]|$", rest))
        found |= {(rest[:end], bool(start)) for end in ends if end}
    return sorted(found)
