"""The files' side of a sync."""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dryrig.cases.case import Case
from dryrig.cases.discovery import case_files
from dryrig.cases.fixtures import FixtureReader
from dryrig.cases.parser import read_cases, refuse_duplicates
from dryrig.config import Config
from dryrig.core.errors import DryrigError, InvalidInput
from dryrig.files.documents import Document, display_path, parse_documents, read_bytes, read_text
from dryrig.files.storage import write_whole, writing
from dryrig.history.fixture_folder import folder_for_new
from dryrig.integrations.sync.editor import as_json_text, cases_in, edited
from dryrig.integrations.sync.model import CHANGED_MEANWHILE, Fixture, same

_SAFE_NAME = re.compile(r"(?!(?:con|prn|aux|nul|com\d|lpt\d)$)\w[\w-]{0,79}", re.ASCII | re.IGNORECASE)
_KEY_ORDER = ("id", "description", "tags", "class_expected", "min_results", "input", "asserts")


@dataclass(frozen=True)
class Filed:
    file: Path
    case: Case

    @property
    def content(self) -> Fixture:
        data = self.case.document.data
        fixture: Fixture = data[self.case.path[0]] if self.case.path else data
        return fixture


class Files:
    """Any invalid file stops the sync, since its fixtures would look deleted."""

    def __init__(self, config: Config, paths: Sequence[Path], recorded: Iterable[str]) -> None:
        self._reader = FixtureReader(lambda: config)
        self.folder = folder_for_new(config, paths)
        chosen = case_files(paths, config)
        if not paths and self.folder.is_dir():
            chosen = {**case_files([self.folder], config), **chosen}
        earlier = [file for name in set(recorded) if (file := config.root / name).is_file()]
        known = {**(case_files(earlier, config) if earlier else {}), **(case_files([], config) if paths else {})}
        # The fixtures to sync; and the project's other cases, whose rows are not to be taken for new or deleted.
        self.fixtures: dict[str, Filed] = {}
        self.others: dict[str, Case] = {}
        cases: list[Case] = []
        for real, (file, may_be_other) in {**known, **chosen}.items():
            for case in read_cases(file, may_be_other=may_be_other, fixtures=self._reader):
                cases += [case] if real in chosen else []
                if real in chosen and case.turn:
                    self.fixtures[case.id] = Filed(Path(real), case)
                else:
                    self.others[case.id] = case
        refuse_duplicates(cases)
        self._links = {Path(real): file for real, (file, _) in chosen.items() if file.is_symlink()}
        self._taken = {name.casefold() for name in os.listdir(self.folder)} if self.folder.is_dir() else set()

    def check(self, name: str, content: Any) -> Case:
        """Read a row as `dryrig run` would read it from its file. Only a pipeline fixture passes, never a command."""
        if not isinstance(content, dict):
            raise InvalidInput("it is not a JSON object")
        folder = self.fixtures[name].file.parent if name in self.fixtures else self.folder
        case = self._reader.read(content, folder, Document(name, content, dict), ())
        if case.id != name:
            raise InvalidInput(f"its fixture has another id, {case.id!r}")
        return case

    def new_file(self, name: str) -> Path:
        """A free name that is safe on every file system, those that ignore case included."""
        stem, tag = name, hashlib.sha256(name.encode()).hexdigest()[:8]
        if not _SAFE_NAME.fullmatch(name):
            stem = f"{re.sub('[^A-Za-z0-9_]+', '-', name)[:60].strip('-') or 'fixture'}-{tag}"
        while f"{stem}.json".casefold() in self._taken:
            stem += f"-{tag}"
        self._taken.add(f"{stem}.json".casefold())
        return self.folder / f"{stem}.json"

    def write(self, file: Path, changes: Mapping[str, Fixture | None]) -> dict[str, str]:
        """None removes a fixture. Returns why, for each change that was not made."""
        try:
            if not changes.keys().isdisjoint(self.fixtures.keys()):
                return self._edit(file, changes)
            if os.path.lexists(file):
                return dict.fromkeys(changes, CHANGED_MEANWHILE)
            with writing(file.parent):
                file.parent.mkdir(parents=True, exist_ok=True)
            (fixture,) = filter(None, changes.values())
            ordered = {key: fixture[key] for key in (*_KEY_ORDER, *fixture) if key in fixture}
            write_whole(file, as_json_text(ordered, 2).encode(), b"\n")
        except DryrigError as error:
            return dict.fromkeys(changes, str(error))
        return {}

    def _edit(self, file: Path, changes: Mapping[str, Fixture | None]) -> dict[str, str]:
        raw, text = read_bytes(file), read_text(file)
        cases = cases_in([document.data for document in parse_documents(text, file)])
        now = {str(case.get("id")): case for case in cases if isinstance(case, dict)}
        refused = {name: CHANGED_MEANWHILE for name in changes if not same(now.get(name), self.fixtures[name].content)}
        changes = {name: fixture for name, fixture in changes.items() if name not in refused}
        if (result := edited(text, file, changes)) is None:
            result = text
            for name, fixture in changes.items():
                if (step := edited(result, file, {name: fixture})) is None:
                    cause = "cannot be changed without touching another value, as when they share a YAML anchor"
                    refused[name] = f"{display_path(file)} {cause}; edit it by hand"
                else:
                    result = step
        if read_bytes(file) != raw:
            return {**refused, **dict.fromkeys(changes, CHANGED_MEANWHILE)}
        with writing(file):
            if not result:
                # The link first: one that leads nowhere would stop every run.
                self._links.get(file, file).unlink()
                file.unlink(missing_ok=True)
            elif result != text:
                mode = file.stat().st_mode
                write_whole(file, _encoded_like(raw, result))
                with contextlib.suppress(OSError):
                    file.chmod(mode)
        return refused


def _encoded_like(raw: bytes, text: str) -> bytes:
    encoding = json.detect_encoding(raw)
    windows = "\r\n" in raw.decode(encoding)
    return (text.replace("\n", "\r\n") if windows else text).encode(encoding)
