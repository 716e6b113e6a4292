"""A run folder that is made from others, which stay as they are."""

from __future__ import annotations

import contextlib
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

import msgspec

from dryrig.core.version import __version__
from dryrig.files.storage import STATE_FOLDER
from dryrig.runs.folder import RunFolder, Selection


def moved_to(project: Path, folder: RunFolder) -> Selection:
    """What the run would select, had it been made in `project`."""
    home, stored = project / STATE_FOLDER / "runs" / folder.path.name, folder.header.selection
    return msgspec.structs.replace(stored, paths=tuple(os.path.normpath(home / path) for path in stored.paths))


@contextlib.contextmanager
def new_folder(project: Path, selection: Selection, under: str) -> Iterator[RunFolder]:
    """It is removed again if filling it fails."""
    folder = RunFolder.create(project, selection, __version__, under)
    try:
        yield folder
    except BaseException:
        shutil.rmtree(folder.path, ignore_errors=True)
        raise
