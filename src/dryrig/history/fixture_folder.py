"""Where a new fixture's file goes, whether it was captured or came from the table."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path

from dryrig.config import Config
from dryrig.files.documents import display_path


def folder_for_new(config: Config, given: Sequence[Path] = ()) -> Path:
    """The first of those given, or else of those that `dryrig run` reads."""
    usual = config.root / "fixtures"
    return Path(os.path.realpath(next((path for path in (*given, *_read_by_run(config)) if path.is_dir()), usual)))


def never_run(folder: Path, config: Config) -> str:
    """A warning, if a fixture in `folder` would silently be left out of every run."""
    if any(Path(os.path.realpath(folder)).is_relative_to(path) for path in _read_by_run(config)):
        return ""
    return f"`dryrig run` does not read {display_path(folder)} unless it is named; add it to `paths` in dryrig.toml"


def _read_by_run(config: Config) -> list[Path]:
    return [config.resolve(path) for path in config.settings.paths or ("fixtures", "docs/fixtures")]
