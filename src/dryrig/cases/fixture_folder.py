"""The folder for a new fixture, whether it was captured or synced from the table."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path

from dryrig.cases.discovery import DEFAULT_FOLDERS
from dryrig.config import Config
from dryrig.files.documents import display_path


def new_fixture_folder(config: Config, paths: Sequence[Path] = ()) -> Path:
    """Return the first folder in `paths`, or else the first that `dryrig run` reads, or else `fixtures/`."""
    folders = (path for path in (*paths, *_default_paths(config)) if path.is_dir())
    return Path(os.path.realpath(next(folders, config.root / "fixtures")))


def unread_folder_warning(folder: Path, config: Config) -> str:
    """Return a warning if `dryrig run` would not find a fixture in `folder`, and otherwise an empty string."""
    if any(Path(os.path.realpath(folder)).is_relative_to(path) for path in _default_paths(config)):
        return ""
    return f"`dryrig run` does not read {display_path(folder)} by default; add it to `paths` in dryrig.toml"


def _default_paths(config: Config) -> list[Path]:
    return [config.resolve(path) for path in config.settings.paths or DEFAULT_FOLDERS]
