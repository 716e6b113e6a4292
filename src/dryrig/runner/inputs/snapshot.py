"""The state of every file that a selection of cases depends on, for `run --watch` to compare."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from dryrig.agents.world.own_folder import git_folder
from dryrig.cases.case import Case, FixtureCase
from dryrig.cases.discovery import case_files, find_cases, is_named_as_cases, select
from dryrig.config import Config, find_config
from dryrig.core.errors import DryrigError
from dryrig.files.git import repository_root
from dryrig.runner.inputs.files import FolderHashes, TooManyFiles
from dryrig.runner.inputs.reader import AS_INSTALLED, InputReader
from dryrig.runs.hashes import digest
from dryrig.runs.selection import Selection

_CONFIG_NAMES = ("dryrig.toml", "pyproject.toml")
_UNWATCHED_FOLDERS = (".git", ".dryrig", "node_modules", "__pycache__")


@dataclass
class InputSnapshot:
    """The inputs of some cases at one moment."""

    # The time, size and mode of each file that exists.
    files: dict[Path, tuple[int, int, int]] = field(default_factory=dict)
    # The files that `install` takes, and whether each is executable. `git add` changes this, and no file.
    installed: set[tuple[Path, bool]] = field(default_factory=set)
    # The case files and the configuration, which are among `files`.
    definitions: set[Path] = field(default_factory=set)
    # A hash of the cases' checks, which covers the schemas and ban lists that they read, or why there are no cases.
    checks: str = ""
    # The folders in which a change can alter the snapshot.
    folders: set[Path] = field(default_factory=set)

    def changed_files(self, earlier: InputSnapshot) -> set[Path]:
        edited = {path for path in self.files | earlier.files if self.files.get(path) != earlier.files.get(path)}
        return edited | {path for path, _ in self.installed ^ earlier.installed}


def take_snapshot(selection: Selection, earlier: InputSnapshot) -> InputSnapshot:
    """Read the inputs as they are now. While the cases are invalid, the files of the `earlier` snapshot stand in."""
    paths, here = [Path(path) for path in selection.paths], Path.cwd()
    snapshot = InputSnapshot(definitions={folder / name for folder in (here, *here.parents) for name in _CONFIG_NAMES})
    files, trees = set[Path](), {here, *paths}
    try:
        config = find_config()
        trees |= {config.root, *map(config.resolve, config.settings.paths)}
        snapshot.definitions.update(map(config.resolve, config.settings.pipeline.tone.files))
        candidates = (Path(real) for real in case_files(paths, config))
        snapshot.definitions |= {path for path in candidates if is_named_as_cases(path.name)}
        found = find_cases(paths, config, lambda _: None)
        snapshot.definitions |= {Path(os.path.realpath(file)) for file in {case.document.file for case in found}}
        cases = [case for case in select(found, selection.filters, None) if not case.needs_a_model]
        distinct_checks = {id(case.checks): case.checks for case in cases}.values()
        snapshot.checks = digest([[named.check for named in checks] for checks in distinct_checks])
        _add_installed(_add_inputs(cases, config, files, trees), snapshot)
    except DryrigError as error:
        snapshot.checks = str(error)
        snapshot.definitions |= earlier.definitions
        files, snapshot.folders = set(earlier.files), set(earlier.folders)
        snapshot.installed = earlier.installed
    for path in files | snapshot.definitions:
        with contextlib.suppress(OSError):
            status = path.stat()
            snapshot.files[path] = status.st_mtime_ns, status.st_size, status.st_mode
    snapshot.folders |= {Path(os.path.realpath(path)).parent for path in snapshot.files}
    snapshot.folders |= {path.parent for path in (*snapshot.files, *paths)}
    snapshot.folders = {folder for folder in (*snapshot.folders, *_folders_in(trees)) if folder.is_dir()}
    return snapshot


def _add_inputs(cases: Iterable[Case], config: Config, files: set[Path], trees: set[Path]) -> list[FolderHashes]:
    """Add the files that the cases run against, and the folders of which every file counts. Return those installed."""
    reader, installed = InputReader(config), list[FolderHashes]()
    # Most cases share their plugin's folder.
    names: dict[Path, set[str]] = {}
    for case in cases:
        if not isinstance(case, FixtureCase):
            with contextlib.suppress(TooManyFiles):
                inputs = reader.read(case)
                for folder in (*inputs.folders.values(), inputs.sources):
                    names.setdefault(folder.path, set()).update(folder.files)
                trees.update(folder.path for folder in inputs.folders.values())
                installed += (folder for name, folder in inputs.folders.items() if name.endswith(AS_INSTALLED))
    files.update(Path(os.path.abspath(folder / name)) for folder, within in names.items() for name in within)
    return installed


def _add_installed(plugins: Iterable[FolderHashes], snapshot: InputSnapshot) -> None:
    """Add the files of installed plugins, and watch the index that decides which those are."""
    for plugin in {(plugin.path, plugin.shared_digest): plugin for plugin in plugins}.values():
        for name, hashed in plugin.files.items():
            snapshot.installed.add((Path(os.path.abspath(plugin.path / name)), "+x" in hashed))
        if top := repository_root(plugin.path.resolve()):
            snapshot.folders.add(git_folder(top))


def _folders_in(trees: Iterable[Path]) -> Iterator[Path]:
    for tree in trees:
        for folder, subfolders, names in os.walk(os.path.abspath(tree)):
            if "pyvenv.cfg" in names:
                subfolders.clear()
            else:
                subfolders[:] = [name for name in subfolders if name not in _UNWATCHED_FOLDERS]
                yield Path(folder)
