"""Finds and reads case files for pytest, which collects them one at a time."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from dryrig.cases.case import Case, FixtureCase
from dryrig.cases.discovery import DEFAULT_FOLDERS, case_files, is_named_as_cases
from dryrig.cases.fixtures import FixtureReader
from dryrig.cases.parser import CASE_KEYS, FIXTURE_KEYS, TARGET_KEYS, read_cases, read_entries
from dryrig.config import Config, find_config
from dryrig.core.errors import InvalidInput, Place
from dryrig.core.typos import is_same_name
from dryrig.files.documents import display_path, read_text


class CaseFiles:
    """A cache of the case files in one or more projects. Each file is identified by its real path, and read once."""

    def __init__(self) -> None:
        # Why a project's files could not be listed.
        self.faults: list[str] = []
        self._projects: dict[Path, dict[str, Path]] = {}
        self._configs: dict[str, Config] = {}
        self._cases: dict[str, list[Case]] = {}
        self._collected: set[str] = set()
        self._fixtures: dict[Path, list[Case]] = {}

    def of_project(self, root: Path) -> list[Path]:
        """Return the case files under the project's configured `paths`, or else in the default folders."""
        if root not in self._projects:
            self._projects[root] = {}
            try:
                config = find_config(root)
                files = self._configured(config) if config.settings.paths else self._in_default_folders(config)
                self._projects[root] = {os.path.realpath(file): file for file in files}
            except InvalidInput as error:
                self.faults.append(str(error))
        return list(self._projects[root].values())

    def holds(self, root: Path, file: Path) -> bool:
        """Return whether `file` is one of the case files of the project at `root`."""
        if root not in self._projects:
            self.of_project(root)
        return os.path.realpath(file) in self._projects[root]

    def mark_collected(self, file: Path) -> None:
        self._collected.add(os.path.realpath(file))

    def is_collected(self, file: Path) -> bool:
        return os.path.realpath(file) in self._collected

    def config_of(self, file: Path) -> Config:
        if (real := os.path.realpath(file)) not in self._configs:
            self._configs[real] = find_config(file.parent)
        return self._configs[real]

    def read(self, file: Path, *, may_be_other: bool = False) -> list[Case]:
        """Return the cases in a file. With `may_be_other`, a file of other data has none, and is no error."""
        if not self._cases.get(real := os.path.realpath(file)):
            config = self.config_of(file)
            self._cases[real] = read_cases(file, may_be_other=may_be_other, fixtures=FixtureReader(lambda: config))
        return self._cases[real]

    def fixtures_around(self, file: Path) -> list[Case]:
        """Return the fixtures in the folder of `file`, collected or not, and those read elsewhere in its project."""
        if file.parent not in self._fixtures:
            for sibling in sorted(file.parent.iterdir()):
                if is_named_as_cases(sibling.name) and not sibling.name.startswith("."):
                    self.read(sibling)
            config = self.config_of(file).file
            own = (cases for real, cases in self._cases.items() if self._configs[real].file == config)
            self._fixtures[file.parent] = [case for cases in own for case in cases if isinstance(case, FixtureCase)]
        return self._fixtures[file.parent]

    def _configured(self, config: Config) -> Iterator[Path]:
        for root in map(config.resolve, config.settings.paths):
            found = case_files([root], config).values()
            files = [file for file, may_be_other in found if self._may_hold_cases(file, config, may_be_other)]
            if not files:
                raise InvalidInput("no cases found here; take it out of the paths", Place(display_path(root)))
            yield from files

    def _in_default_folders(self, config: Config) -> Iterator[Path]:
        """Yield the files of each default folder that shows signs of cases. Many projects keep other data there."""
        for folder in (config.root / name for name in DEFAULT_FOLDERS if (config.root / name).is_dir()):
            files = [file for file, _ in case_files([folder], config).values() if not _is_other_data(file)]
            files = [file for file in files if self._may_hold_cases(file, config, may_be_other=False)]
            if any(self._cases.get(os.path.realpath(file)) or _is_meant_as_cases(file, config) for file in files):
                yield from files

    def _may_hold_cases(self, file: Path, config: Config, may_be_other: bool) -> bool:
        """Return whether a file has cases or is invalid. An invalid file is reported when it is collected."""
        # A path outside the project has no configuration above it to find.
        if not Path(os.path.realpath(file)).is_relative_to(os.path.realpath(config.root)):
            self._configs[os.path.realpath(file)] = config
        try:
            return bool(self.read(file, may_be_other=may_be_other))
        except InvalidInput:
            return True


def _is_other_data(file: Path) -> bool:
    """Return whether no entry has two keys of a case. Unlike for `may_be_other`, an `id` is not enough."""
    try:
        mappings = [data for _, _, data in read_entries(file) if isinstance(data, dict)]
    except InvalidInput:
        return False
    return all(len(data.keys() & {*CASE_KEYS, *TARGET_KEYS}) < 2 for data in mappings)


def _has_dryrig_keys(data: dict[str, Any]) -> bool:
    """Return whether an entry has a key that only dryrig uses, in any spelling."""
    has_target = any(isinstance(data.get(key), dict) for key in ("input", "hook", "agent"))
    if isinstance(table := data.get("permissions"), dict) and "id" in data and table.keys() & {"project", "deny"}:
        return True
    our_keys = (*FIXTURE_KEYS - {"input"}, "checks") if has_target else ("class_expected",)
    return any(is_same_name(str(key), known) for key in data for known in our_keys)


def _is_meant_as_cases(file: Path, config: Config) -> bool:
    """Return whether an invalid file was probably meant to hold cases."""
    # A project that configures a pipeline has fixtures somewhere.
    if config.settings.pipeline.url:
        return True
    with contextlib.suppress(InvalidInput):
        return any(_has_dryrig_keys(data) for _, _, data in read_entries(file) if isinstance(data, dict))
    try:
        return "class_expected" in read_text(file)
    except InvalidInput:
        return False
