"""The files' side of a sync."""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from dryrig.cases.case import Case
from dryrig.cases.discovery import case_files, new_fixture_folder
from dryrig.cases.fixtures import FixtureReader
from dryrig.cases.parser import read_cases, reject_duplicate_ids
from dryrig.config import Config
from dryrig.core.errors import DryrigError, InvalidInput
from dryrig.files.documents import Document, display_path, read_bytes, read_text
from dryrig.files.storage import write_atomically, writing
from dryrig.integrations.sync.editor import as_json_text, edit_fixtures, fixtures_in
from dryrig.integrations.sync.state import CONCURRENT_CHANGE, FixtureData, same_json

_SAFE_NAME = re.compile(r"(?!(?:con|prn|aux|nul|com\d|lpt\d)$)\w[\w-]{0,79}", re.ASCII | re.IGNORECASE)
_KEY_ORDER = ("id", "description", "tags", "class_expected", "min_results", "input", "asserts")


class FixtureFiles:
    """The project's case files. Reading raises if any file is invalid, since its fixtures would look deleted."""

    def __init__(self, config: Config, paths: Sequence[Path], recorded_files: Iterable[str]) -> None:
        self._reader = FixtureReader(lambda: config)
        self._folder = new_fixture_folder(config, paths)
        selected = case_files(paths, config)
        if not paths and self._folder.is_dir():
            selected = case_files([self._folder], config) | selected
        recorded = [file for name in set(recorded_files) if (file := config.root / name).is_file()]
        unselected = case_files(recorded, config) if recorded else {}
        if paths:
            unselected |= case_files([], config)

        # The fixtures to sync and their real files. The other cases' rows must not be mistaken for new or deleted ones.
        self.fixtures: dict[str, Case] = {}
        self.paths: dict[str, Path] = {}
        self.other_cases: dict[str, Case] = {}
        selected_cases: list[Case] = []
        for real_path, (file, may_be_other) in (unselected | selected).items():
            cases = read_cases(file, may_be_other=may_be_other, fixtures=self._reader)
            if real_path in selected:
                selected_cases += cases
            for case in cases:
                if real_path in selected and case.kind == "pipeline":
                    self.fixtures[case.id], self.paths[case.id] = case, Path(real_path)
                else:
                    self.other_cases[case.id] = case
        reject_duplicate_ids(selected_cases)
        self._symlinks = {Path(real_path): file for real_path, (file, _) in selected.items() if file.is_symlink()}
        self._used_names = {name.casefold() for name in os.listdir(self._folder)} if self._folder.is_dir() else set()

    def content(self, name: str) -> FixtureData | None:
        """Return a fixture as it is written in its file, or None if no selected file has it."""
        if not (case := self.fixtures.get(name)):
            return None
        fixture: FixtureData = case.document.data[case.path[0]] if case.path else case.document.data
        return fixture

    def parse_row(self, name: str, content: Any) -> Case:
        """Parse a row as `dryrig run` would parse its file. Only a pipeline fixture is valid, never a command."""
        if not isinstance(content, dict):
            raise InvalidInput("it is not a JSON object")
        folder = self.paths[name].parent if name in self.paths else self._folder
        case = self._reader.read(content, folder, Document(name, content, dict), ())
        if case.id != name:
            raise InvalidInput(f"its fixture has another id, {case.id!r}")
        return case

    def reserve_path(self, name: str) -> Path:
        """Return an unused path for a new fixture that is safe on every file system, case-insensitive ones included."""
        stem, suffix = name, hashlib.sha256(name.encode()).hexdigest()[:8]
        if not _SAFE_NAME.fullmatch(name):
            stem = f"{re.sub('[^A-Za-z0-9_]+', '-', name)[:60].strip('-') or 'fixture'}-{suffix}"
        while f"{stem}.json".casefold() in self._used_names:
            stem += f"-{suffix}"
        self._used_names.add(f"{stem}.json".casefold())
        return self._folder / f"{stem}.json"

    def write(self, file: Path, changes: Mapping[str, FixtureData | None]) -> dict[str, str]:
        """Write fixtures to a file, or remove them for None. Return the reason for each change that was skipped."""
        try:
            if not changes.keys().isdisjoint(self.fixtures):
                return self._edit(file, changes)
            if os.path.lexists(file):
                return dict.fromkeys(changes, CONCURRENT_CHANGE)
            with writing(file.parent):
                file.parent.mkdir(parents=True, exist_ok=True)
            (fixture,) = filter(None, changes.values())
            ordered = {key: fixture[key] for key in (*_KEY_ORDER, *fixture) if key in fixture}
            write_atomically(file, as_json_text(ordered, 2).encode(), b"\n")
        except DryrigError as error:
            return dict.fromkeys(changes, str(error))
        return {}

    def _edit(self, file: Path, changes: Mapping[str, FixtureData | None]) -> dict[str, str]:
        raw, text = read_bytes(file), read_text(file)
        current = fixtures_in(text, file)
        skipped = {name: CONCURRENT_CHANGE for name in changes if not same_json(current.get(name), self.content(name))}
        changes = {name: fixture for name, fixture in changes.items() if name not in skipped}
        new_text = edit_fixtures(text, file, changes)
        if new_text is None:
            # Apply the changes one by one, so that only those that cannot be made are skipped.
            new_text = text
            for name, fixture in changes.items():
                if (edited := edit_fixtures(new_text, file, {name: fixture})) is None:
                    cause = "cannot be changed without affecting another value, such as one that shares a YAML anchor"
                    skipped[name] = f"{display_path(file)} {cause}; edit it by hand"
                else:
                    new_text = edited
        if read_bytes(file) != raw:
            return skipped | dict.fromkeys(changes, CONCURRENT_CHANGE)
        with writing(file):
            if not new_text:
                # Remove a symlink first, since a dangling one would stop every run.
                self._symlinks.get(file, file).unlink()
                file.unlink(missing_ok=True)
            elif new_text != text:
                mode, encoding = file.stat().st_mode, json.detect_encoding(raw)
                newline = "\r\n" if "\r\n" in raw.decode(encoding) else "\n"
                write_atomically(file, new_text.replace("\n", newline).encode(encoding))
                with contextlib.suppress(OSError):
                    file.chmod(mode)
        return skipped
